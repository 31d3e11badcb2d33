"""The key `rh_subscription`."""

from collections.abc import Iterator

from ebc_core.userdata.formats.cloud_config.modules import (
    PRIVATELY,
    Module,
    fields_of,
    is_for,
    option,
    words,
)
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

_FIELDS = (
    *("username", "password", "activation_key", "org", "rhsm_baseurl", "server_hostname"),
    *("auto_attach", "service_level", "add_pool", "enable_repo", "disable_repo", "release_version"),
)
_TOOL = "subscription-manager"


def rh_subscription(config: Fields, out: Translation) -> None:
    value = config["rh_subscription"]
    if not (fields := fields_of(config, "rh_subscription", *_FIELDS)):
        return
    if fields["activation_key"].text():
        login = {"activationkey": fields["activation_key"], "org": fields.required("org")}
    else:
        login = {name: fields.required(name) for name in ("username", "password")}
    login |= {"org": fields["org"], "baseurl": fields["rhsm_baseurl"]}
    login["serverurl"] = fields["server_hostname"]
    register = words("privately", _TOOL, "register", *(option(*each) for each in login.items()))
    lines = [f"{_TOOL} identity >/dev/null 2>&1 || {register}", *_once_registered(fields)]
    if is_for(value, out, "rhel", "fedora"):
        Module("rh-subscription", value, out).script(PRIVATELY, *lines)


def _once_registered(fields: Fields) -> Iterator[str]:
    if fields["auto_attach"].flag():
        yield words(_TOOL, "attach", "--auto", option("servicelevel", fields["service_level"]))
    else:
        fields["service_level"].ignore("it counts only with `auto_attach: true`")
    for pool in fields["add_pool"].names():
        has_it = f"{_TOOL} list --consumed --pool-only | {words('grep', '-Fx', '-e', pool)}"
        yield f"{has_it} || {words(_TOOL, 'attach', f'--pool={pool}')}"
    if unwanted := fields["disable_repo"].names():
        # The tool fails for a repository that does not exist, which is as good as disabled.
        yield f"enabled=$({_TOOL} repos --list-enabled); set --"
        yield """for id in $(printf %s "$enabled" | sed -n 's/^Repo ID: *//p'); do"""
        patterns = "|".join("*".join(map(words, name.split("*"))) for name in unwanted)
        yield f'    case $id in {patterns}) set -- "$@" "--disable=$id" ;; esac; done'
    wanted = words(*(f"--enable={name}" for name in fields["enable_repo"].names()))
    if unwanted or wanted:
        yield f'set -- "$@" {wanted}; [ $# = 0 ] || {_TOOL} repos "$@"'
    if release := option("set", fields["release_version"]):
        yield words(_TOOL, "release", release)
        yield "rm -rf /var/cache/dnf /var/cache/yum"


KEYS = {rh_subscription: "rh_subscription"}
