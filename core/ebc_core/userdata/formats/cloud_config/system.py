"""The keys for the host's names, clock, language, trust and SSH server."""

from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

_KEY_TYPES = ("ed25519", "ecdsa", "rsa")
_KEY_PARTS = ("private", "public", "certificate")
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
        if name := value.text().strip().removesuffix("."):
            out.put(value, "hostname", key, to=name)
    prefer = config["prefer_fqdn_over_hostname"]
    out.put(prefer, "hostname", "prefer-fqdn", to=prefer.flag())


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
    out.put(value, "locale", to=value.text().strip())
    if file.text() not in ("", "/etc/default/locale", "/etc/locale.conf"):
        out.put(file, "files", file.text(), to={"contents": f"LANG={value.text().strip()}\n"})


def timezone(config: Fields, out: Translation) -> None:
    if name := config["timezone"].text().strip():
        out.put(config["timezone"], "timezone", to=name)


def ca_certs(config: Fields, out: Translation) -> None:
    fields = config.first("ca_certs", "ca-certs").fields("trusted", "remove_defaults")
    out.put(fields["trusted"], "ca-certificates", "trusted", to=fields["trusted"].texts())
    remove = fields["remove_defaults"]
    out.put(remove, "ca-certificates", "remove-defaults", to=remove.flag())


def ntp(config: Fields, out: Translation) -> None:
    fields = config["ntp"].fields(
        "servers", "pools", "enabled", "ntp_client", "peers", "allow", "config"
    )
    out.table(config["ntp"], "ntp")["enabled"] = fields["enabled"].flag(default=True)
    for key in ("servers", "pools"):
        out.put(fields[key], "ntp", key, to=fields[key].names())
    client = fields["ntp_client"]
    if client.text() in ("", "auto", "chrony", "systemd-timesyncd"):
        out.put(client, "ntp", "client", to=client.text() or "auto")
    else:
        client.ignore("chrony is configured if the image has it, and otherwise systemd-timesyncd")
    for key in ("peers", "allow", "config"):
        out.refuse(fields[key], f"ntp.{key}")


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
        elif not given[f"{kind}_private"].is_given:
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
