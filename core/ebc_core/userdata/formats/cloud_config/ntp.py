"""The key `ntp`."""

from ebc_core.userdata.formats.cloud_config import modules
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_LISTS = ("servers", "pools", "peers", "allow")
_CONFIG = ("template", "confpath", "packages", "check_exe", "service_name")
# Each client's program, package and service, its file on Debian, and its file elsewhere.
_CLIENTS = {
    "chrony": ("chronyd", "chrony", "chronyd", "/etc/chrony/chrony.conf", "/etc/chrony.conf"),
    "ntp": ("ntpd", "ntpsec", "ntpd", "/etc/ntpsec/ntp.conf", "/etc/ntp.conf"),
    "systemd-timesyncd": (
        *("systemd-timesyncd", "systemd-timesyncd", "systemd-timesyncd"),
        *["/etc/systemd/timesyncd.conf.d/early-boot-config.conf"] * 2,
    ),
}


def ntp(config: Fields, out: Translation) -> None:
    fields = config["ntp"].fields(*_LISTS, "enabled", "ntp_client", "config")
    own, is_enabled = fields["config"].fields(*_CONFIG), fields["enabled"].flag(default=True)
    if is_enabled and own["template"].text():
        out.table(config["ntp"], "ntp")["enabled"] = False  # Nor is a vendor's to count.
        _from_template(fields, own, out)
        return
    out.table(config["ntp"], "ntp")["enabled"] = is_enabled
    for key in ("servers", "pools"):
        out.put(fields[key], "ntp", key, to=_time_servers(fields[key]))
    client = fields["ntp_client"]
    if client.text() in ("", "auto", "chrony", "systemd-timesyncd"):
        out.put(client, "ntp", "client", to=client.text() or "auto")
    else:
        client.ignore("chrony is configured if the image has it, and otherwise systemd-timesyncd")
    for key, items in (("peers", _time_servers), ("allow", Value.names)):
        if fields[key].raw and client.text() == "systemd-timesyncd":
            fields[key].ignore("systemd-timesyncd serves no time; use chrony")
        elif fields[key].raw:
            out.put(fields[key], "ntp", key, to=items(fields[key]))
            out.put(fields[key], "ntp", "client", to="chrony")
    if is_enabled:
        module = modules.Module("ntp", fields["config"], out)
        module.install(own["packages"].texts(), unless=own["check_exe"].text())
    if own["confpath"].text() not in ("", *(path for x in _CLIENTS.values() for path in x[3:])):
        own["confpath"].ignore("without a template, the client's usual file gets the servers")


def _time_servers(value: Value) -> list[str]:
    """Return the servers' names, without the options that cloud-init lets follow them."""
    names = []
    for item in value.one_or_more():
        for name, *options in map(str.split, item.names()):
            names.append(name)
            if options and options != ["iburst"]:
                item.warn("has words after the server's name, and they are left out")
    return list(dict.fromkeys(names))


def _from_template(fields: Fields, own: Fields, out: Translation) -> None:
    """Install any client, give it the rendered template as its whole file, and restart it."""
    if (client := fields["ntp_client"].text()) in ("", "auto"):
        client = "systemd-timesyncd" if "[Time]" in own["template"].text() else "chrony"
    if client not in _CLIENTS:
        own.required("confpath")
    program, package, service, on_debian, elsewhere = _CLIENTS.get(client, ("", "", client, "", ""))
    lists = {key: fields[key].texts() for key in _LISTS}
    if not (lists["servers"] or lists["pools"]):
        lists["pools"] = [f"{number}.pool.ntp.org" for number in range(4)]
    module = modules.Module("ntp", fields.whole, out)
    packages = own["packages"].texts() if own["packages"].is_given else package.split()
    module.install(packages, unless=own["check_exe"].text() or program)
    path = modules.words(own["confpath"].text())
    module.script(
        f"file={path}" if path else f"file={on_debian}; [ -e $file ] || file={elsewhere}",
        '[ ! -e "$file" ] || [ -e "$file.dist" ] || cp -p "$file" "$file.dist"',
        modules.writing(modules.rendered(own["template"], lists, out), '"$file"'),
        f"systemctl reload-or-restart {modules.words(own['service_name'].text() or service)}",
    )


KEYS = {ntp: "ntp"}
