"""The key `ubuntu_pro`, and its older names."""

import json

from ebc_core.userdata.formats.cloud_config.modules import (
    PRIVATELY,
    Module,
    fields_of,
    is_for,
    piped,
    words,
)
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_NAMES = ("ubuntu_pro", "ubuntu_advantage", "ubuntu-advantage")
_API = "pro api u.pro.attach.auto"
# It reads an answer in JSON, and fails for any error but the one that it is given.
_JUDGE = """\
allowing() {
    python3 -c 'import json, sys
errors = [e for e in json.load(sys.stdin).get("errors", []) if sys.argv[1] not in e.values()]
sys.exit("\\n".join(e.get("message") or e["title"] for e in errors) or 0)' "$1"
}"""


def ubuntu_pro(config: Fields, out: Translation) -> None:
    value = config.first(*_NAMES)
    fields = fields_of(
        config, str(value.path[-1]), "token", "enable", "enable_beta", "features", "config"
    )
    features = fields["features"].fields("disable_auto_attach")
    is_automatic = not features["disable_auto_attach"].flag()
    settings = [_setting(*each) for each in sorted(fields["config"].entries().items())]
    lines = _with_token(fields)
    if is_automatic:
        lists = {k: fields[k].names() for k in ("enable", "enable_beta") if fields[k].is_given}
        lines = [
            f"""if {_API}.should_auto_attach.v1 | grep '"should_auto_attach": *true'; then""",
            f"{_API}.full_auto_attach.v1 --data {words(json.dumps(lists))} |",
            "allowing already-attached; exit; fi",
            *lines,
        ]
    if value.is_mapping and (settings or lines) and is_for(value, out, "ubuntu"):
        module = Module("ubuntu-pro", value, out)
        module.install(["ubuntu-advantage-tools"], unless="pro")
        hides = any(line.startswith("privately") for line in settings)
        module.script(PRIVATELY * hides, _JUDGE, *settings, *lines)


def _setting(name: str, value: Value) -> str:
    if not value.is_given:
        return words("pro", "config", "unset", name)
    has_login = "@" in value.text()
    return words("privately" * has_login, "pro", "config", "set", f"{name}={value.text()}")


def _with_token(fields: Fields) -> list[str]:
    services, token = fields["enable"].names(), fields["token"].text().strip()
    if not token:
        needs_one = services or fields["enable_beta"].names()
        return ["echo 'ubuntu_pro needs a token on this machine' >&2; exit 1"] if needs_one else []
    fields["enable_beta"].ignore("it counts only on an Ubuntu Pro image, which needs no token")
    attach = words("pro", "attach", "--no-auto-enable" * bool(services), "--attach-config", "-")
    lines = [f"{piped(json.dumps({'token': token}))} | {attach} || [ $? = 2 ]  # It was attached."]
    if services:
        enable = words("pro", "enable", "--assume-yes", "--format", "json", *services)
        lines.append(f"{enable} | allowing service-already-enabled")
    return lines


KEYS = {ubuntu_pro: " ".join(_NAMES)}
