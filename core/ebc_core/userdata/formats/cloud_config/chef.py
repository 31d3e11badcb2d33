"""The key `chef`."""

import json
import posixpath
import re

from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of, plain, words, writing
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

# The fields that go into client.rb, with their defaults.
_PATHS = {
    "log_location": "/var/log/chef/client.log",
    "validation_key": "/etc/chef/validation.pem",
    "client_key": "/etc/chef/client.pem",
    "json_attribs": "/etc/chef/firstboot.json",
    "file_cache_path": "/var/chef/cache",
    "file_backup_path": "/var/chef/backup",
    "pid_file": "/var/run/chef/client.pid",
    "encrypted_data_bag_secret": "",
}
_SYMBOLS = {"log_level": ":info", "ssl_verify_mode": ":verify_none"}
_TEXTS = {"chef_license": "", "validation_name": "", "server_url": "", "environment": "_default"}
_IN_RUBY = {"validation_name": "validation_client_name", "server_url": "chef_server_url"}
_FIELDS = (
    *(*_PATHS, *_SYMBOLS, *_TEXTS, "node_name", "show_time", "validation_cert", "directories"),
    *("config_path", "firstboot_path", "run_list", "initial_attributes", "install_type"),
    *("force_install", "omnibus_url", "omnibus_url_retries", "omnibus_version", "version"),
    *("ruby_version", "exec", "exec_arguments", "delete_validation_post_exec"),
)
_FOLDERS = ("/var/log/chef", "/var/lib/chef", "/var/chef/cache", "/var/chef/backup", "/run/chef")


def chef(config: Fields, out: Translation) -> None:
    if not (fields := fields_of(config, "chef", *_FIELDS)):
        return
    module = Module("chef", config["chef"], out)
    kind = fields["install_type"].choice("packages", "omnibus", "gems")
    _install(fields, module, kind)
    attributes = {"run_list": fields["run_list"].texts()} if fields["run_list"].is_given else {}
    attributes |= {k: plain(item) for k, item in fields["initial_attributes"].entries().items()}
    path = fields["firstboot_path"].text() or _PATHS["json_attribs"]
    module.file(fields["run_list"], path, json.dumps(attributes), is_secret=True)
    paths = {name: fields[name].text() or usual for name, usual in _PATHS.items()}
    paths["json_attribs"] = fields["json_attribs"].text() or path
    folders = [
        *(fields["directories"].texts() or _FOLDERS),
        *map(posixpath.dirname, paths.values()),
    ]
    make_folders, key = (
        words("mkdir", "-p", *dict.fromkeys(folders)),
        words(paths["validation_key"]),
    )
    lines = [make_folders, _client_rb(fields, paths)]
    if (certificate := fields["validation_cert"].text()) not in ("", "system"):
        lines.append(writing(certificate, key, 0o600))
    module.script(*lines)
    if fields["exec"].flag(default=kind == "gems"):
        arguments = fields["exec_arguments"].texts() or ["-d", "-i", "1800", "-s", "20"]
        remove = f"rm -f {key}" * fields["delete_validation_post_exec"].flag()
        run = words("chef-client", *arguments)
        module.script(make_folders, run, remove, verb="start", every_boot=True)


def _install(fields: Fields, module: Module, kind: str) -> None:
    unless = "" if fields["force_install"].flag() else "chef-client"
    version = fields["omnibus_version" if kind == "omnibus" else "version"].text()
    pinned = ["-v", version] if version else []
    if kind == "packages":
        module.install(["chef"], unless)
    elif kind == "omnibus":
        source = fields["omnibus_url"].text() or "https://www.chef.io/chef/install.sh"
        module.command("install", script={"source": source}, arguments=pinned, unless=unless)
    else:
        ruby = f"ruby{fields['ruby_version'].text()}"
        module.install([ruby, f"{ruby}-dev|ruby-devel"], unless, verb="add-ruby-for")
        run = ["gem", "install", "chef", *pinned, "--no-document", "--bindir", "/usr/bin", "-q"]
        module.command("install", run=run, unless=unless)


def _client_rb(fields: Fields, paths: dict[str, str]) -> str:
    """Return shell lines that write client.rb. The node's usual name is known only there."""
    fields.required("server_url")
    lines = []
    for name, usual in _SYMBOLS.items():
        if not re.fullmatch(r":?\w+", symbol := fields[name].text() or usual):
            raise fields[name].error(f"must be one word, such as {usual}")
        lines.append(f"{name} :{symbol.lstrip(':')}")
    if not fields["ssl_verify_mode"].text():
        fields.whole.advise("does not verify the server; add `ssl_verify_mode: :verify_peer`")
    texts = {name: fields[name].text() or usual for name, usual in _TEXTS.items()} | paths
    if not (fields["validation_cert"].text() or fields["validation_key"].text()):
        del texts["validation_key"]
    for name, text in (texts | {"node_name": fields["node_name"].text()}).items():
        if text:  # In double quotes, as in cloud-init, so that #{...} works.
            lines.append(f"{_IN_RUBY.get(name, name)} {json.dumps(text, ensure_ascii=False)}")
    lines += ["Chef::Log::Formatter.show_time = true"] * fields["show_time"].flag(default=True)
    path = words(fields["config_path"].text() or "/etc/chef/client.rb")
    write = writing("".join(f"{line}\n" for line in lines), path)
    if fields["node_name"].text():
        return write
    return f"""{write}\n[ -z "$INSTANCE_ID" ] || echo "node_name \\"$INSTANCE_ID\\"" >>{path}"""


AFTER = ("files",)
KEYS = {chef: "chef"}
