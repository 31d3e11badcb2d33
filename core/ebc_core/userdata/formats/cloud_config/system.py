"""The keys for the host's names, clock, language, trust and SSH server."""

import re

from ebc_core import state
from ebc_core.runtime import node
from ebc_core.schema.host import HOSTNAME_PATTERN
from ebc_core.sections.timezone import TIMEZONE_PATTERN
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_KEY_TYPES = ("ed25519", "ecdsa", "rsa")
_KEY_PARTS = ("private", "public", "certificate")
_ZONES = "/usr/share/zoneinfo"
_NO_DSA = "OpenSSH no longer accepts DSA keys"


def hostname(config: Fields, out: Translation) -> None:
    short, full = config["hostname"], config["fqdn"]
    if config["preserve_hostname"].flag():
        out.put(config["preserve_hostname"], "platform-hostname", to=False)
        short.ignore("preserve_hostname is true")
        full.ignore("preserve_hostname is true")
        return
    if "." in short.text() and not full.text():
        short, full = full, short
    for value, key in ((short, "short"), (full, "fqdn")):
        if name := _host_name(value):
            out.put(value, "hostname", key, to=name)
    prefer = config["prefer_fqdn_over_hostname"]
    out.put(prefer, "hostname", "prefer-fqdn", to=prefer.flag())


def _host_name(value: Value) -> str:
    """A machine works with another name, so a bad one is not worth a failed boot."""
    name = value.text().strip().removesuffix(".")
    if name and not re.fullmatch(HOSTNAME_PATTERN, name.replace("_", "-")):
        value.ignore("a host name has only letters, digits, hyphens and dots")
        return ""
    if "_" in name:
        value.advise("cannot have an underscore, so it gets a hyphen in its place; write that")
    return name.replace("_", "-")


def resolv_conf(config: Fields, out: Translation) -> None:
    value = config["resolv_conf"]
    if not config["manage_resolv_conf"].flag():
        value.ignore("it counts only with `manage_resolv_conf: true`")
        return
    fields = value.fields("nameservers", "searchdomains", "domain", "sortlist", "options")
    options = [
        name if option.raw is True else f"{name}:{option.text()}"
        for name, option in fields["options"].entries().items()
        if option.raw is not False
    ]
    lines = [
        *(["nameserver", address] for address in fields["nameservers"].names()),
        ["domain", *fields["domain"].names()],
        ["search", *fields["searchdomains"].names()],
        ["sortlist", *fields["sortlist"].names()],
        ["options", *options],
    ]
    if text := "".join(" ".join(" ".join(words).split()) + "\n" for words in lines if words[1:]):
        out.put(value, "files", "/etc/resolv.conf", to={"contents": text})
    else:
        config["manage_resolv_conf"].ignore("resolv_conf gives nothing to write")


def hosts(config: Fields, out: Translation) -> None:
    value = config["manage_etc_hosts"]
    if value.as_flag() or (value.is_given and value.as_flag() is None):
        kind = "true" if value.as_flag() else value.choice("true", "false", "localhost", "template")
        out.put(value, "hosts", to={"own-name": True, "replace": kind != "localhost"})
    if not config["create_hostname_file"].flag(default=True):
        config["create_hostname_file"].ignore("a host name is always written to /etc/hostname")


def locale(config: Fields, out: Translation) -> None:
    value, file = config["locale"], config["locale_configfile"]
    if not value.text() or value.as_flag() is not None:
        file.ignore("no locale is named")
        return
    name = value.text().strip().partition(" ")[0]  # Some copy a whole line of locale.gen.
    out.put(value, "locale", to=name)
    if file.text() not in ("", "/etc/default/locale", "/etc/locale.conf"):
        out.put(file, "files", file.text(), to={"contents": f"LANG={name}\n"})


def timezone(config: Fields, out: Translation) -> None:
    value = config["timezone"]
    if not (name := value.text().strip()):
        return
    if len(name) > 100 or not re.fullmatch(TIMEZONE_PATTERN, name):
        value.ignore("it is not the name of a time zone; write one such as America/New_York")
        return
    if state.exists(f"{_ZONES}/UTC") and not _is_zone(name):
        value.warn(f"is not in {_ZONES}, and a boot ignores that; write one such as Europe/Oslo")
        return
    out.put(value, "timezone", to=name)


def _is_zone(name: str) -> bool:
    """The folder also holds the areas, such as Europe, and tables such as leapseconds."""
    try:
        with open(node.path(f"{_ZONES}/{name}"), "rb") as file:
            return not file.read(1).startswith(b"#")
    except OSError:
        return False


def ca_certs(config: Fields, out: Translation) -> None:
    fields = config.first("ca_certs", "ca-certs").fields("trusted", "remove_defaults")
    trusted = [text for text in fields["trusted"].texts() if text.strip()]
    out.put(fields["trusted"], "ca-certificates", "trusted", to=trusted)
    remove = fields["remove_defaults"]
    out.put(remove, "ca-certificates", "remove-defaults", to=remove.flag())


def ssh_server(config: Fields, out: Translation) -> None:
    login = config["ssh_pwauth"]
    if login.text().lower() not in ("", "unchanged"):
        out.put(login, "ssh", "password-login", to=login.flag())
    names = [f"{kind}_{part}" for kind in (*_KEY_TYPES, "dsa") for part in _KEY_PARTS]
    given = config["ssh_keys"].fields(*names)
    for name, value in given.items():
        kind, _, part = name.partition("_")
        if kind == "dsa":
            value.ignore(_NO_DSA)
        elif not value.text().strip():
            value.ignore("it is empty")
        elif not given[f"{kind}_private"].text().strip():
            value.ignore(f"there is no {kind}_private")
        else:
            out.put(value, "ssh", "host-keys", kind, part, to=value.text())
    types = config["ssh_genkeytypes"]
    if "dsa" in types.names():
        types.warn(f"lists dsa, which is left out: {_NO_DSA}")
    if not given:  # cloud-init generates none beside keys that are given.
        out.put(types, "ssh", "host-key-types", to=[t for t in types.names() if t != "dsa"])
    delete = config["ssh_deletekeys"]
    if given or types.is_given or delete.is_given:
        out.table(delete, "ssh")["delete-host-keys"] = delete.flag(default=True)
    if not (allow := config["allow_public_ssh_keys"]).flag(default=True):
        out.refuse(allow.holding(True), "allow_public_ssh_keys")


AFTER = ("files", "passwords")
KEYS = {
    ssh_server: "ssh_pwauth ssh_keys ssh_genkeytypes ssh_deletekeys allow_public_ssh_keys",
    hostname: "hostname fqdn prefer_fqdn_over_hostname preserve_hostname",
    hosts: "manage_etc_hosts create_hostname_file",
    resolv_conf: "manage_resolv_conf resolv_conf",
    locale: "locale locale_configfile",
    timezone: "timezone",
    ca_certs: "ca_certs ca-certs",
}
