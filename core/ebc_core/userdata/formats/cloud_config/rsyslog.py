"""The key `rsyslog`."""

import posixpath
import re
import shlex

from ebc_core import state
from ebc_core.settings.tree import lookup
from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_FIELDS = (
    *("configs", "remotes", "config_dir", "config_filename", "service_reload_command"),
    *("install_rsyslog", "check_exe", "packages"),
)
_REMOTE = r"(?:(\S++) ++)?(@{0,2}+)(\[[\w:.%]++\]|[^\s:@\[]++)(:[0-9]++)?"
_RELOAD = "! command -v rsyslogd >/dev/null || systemctl try-reload-or-restart rsyslog"


def rsyslog(config: Fields, out: Translation) -> None:
    value = config["rsyslog"]
    fields = value.as_field("configs") if value.is_list else fields_of(config, "rsyslog", *_FIELDS)
    for name, old in (("config_dir", "rsyslog_dir"), ("config_filename", "rsyslog_filename")):
        fields[name] = fields[name] if fields[name].is_given else config[old]
    module, files = Module("rsyslog", value, out), _files(fields)
    if fields["install_rsyslog"].flag():
        packages = fields["packages"].texts() or ["rsyslog"]
        module.install(packages, unless=fields["check_exe"].text() or "rsyslogd")
    elif files and out.context.origin.on_node and not state.exists("/usr/sbin/rsyslogd"):
        if "rsyslog" not in (lookup(out.provision, "packages", "install") or ()):
            value.advise("takes effect only once rsyslog is installed; add `install_rsyslog: true`")
    for path, text in files.items():
        module.file(value, path, text, is_secret=bool(re.search("(?i)pwd|passw|token", text)))
    reload = fields["service_reload_command"]
    if files and reload.is_list:
        module.script(shlex.join(reload.texts()))
    elif files:
        module.script(_RELOAD if reload.text() in ("", "auto") else reload.text())


def _files(fields: Fields) -> dict[str, str]:
    """Return the text of each file, by its path."""
    usual = fields["config_filename"].text().strip() or "20-cloud-config.conf"
    parts = []
    for item in fields["configs"].one_or_more():
        entry = item.fields("filename", "content") if item.is_mapping else item.as_field("content")
        parts.append((entry["filename"].text().strip() or usual, entry.required("content").text()))
    if remotes := [_remote(*each) for each in fields["remotes"].entries().items() if each[1].raw]:
        parts.append((usual, "\n".join(["# begin remotes", *remotes, "# end remotes"])))
    files: dict[str, list[str]] = {}
    for name, text in parts:
        path = posixpath.join(fields["config_dir"].text() or "/etc/rsyslog.d", name)
        files.setdefault(path, []).append(text.removesuffix("\n") + "\n")
    return {path: "".join(texts) for path, texts in files.items()}


def _remote(name: str, value: Value) -> str:
    if not (found := re.fullmatch(_REMOTE, value.text().partition("#")[0].strip())):
        raise value.error('must be a host, such as 192.0.2.1 or "*.* @@logs.example.com:514"')
    selector, protocol, host, port = found.groups("")
    return f"{selector or '*.*'} {protocol or '@'}{host}{port} # {' '.join(name.split())}"


AFTER = ("files", "packages")
KEYS = {rsyslog: "rsyslog rsyslog_dir rsyslog_filename"}
