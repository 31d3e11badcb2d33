"""The key `wireguard`."""

import re

from ebc_core.userdata.formats.cloud_config.modules import Module, each_of, fields_of, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields


def wireguard(config: Fields, out: Translation) -> None:
    fields = fields_of(config, "wireguard", "interfaces", "readinessprobe")
    module, lines = Module("wireguard", config["wireguard"], out), []
    for item in fields["interfaces"].items():
        interface = item.fields("name", "config_path", "content")
        if not re.fullmatch(r"(?a)[\w=+.-]{1,15}", name := interface.required("name").text()):
            raise interface["name"].error("must be a name of up to 15 characters, such as wg0")
        path = interface["config_path"].text() or f"/etc/wireguard/{name}.conf"
        module.file(item, path, interface.required("content").text(), is_secret=True)
        lines += [f"systemctl {verb} {words(f'wg-quick@{name}')}" for verb in ("enable", "restart")]
    if lines:
        module.install(["wireguard-tools"], unless="wg")
    if lines := lines + each_of(fields["readinessprobe"].texts()):
        module.script(*lines)  # The kernel loads its module for the first interface.


AFTER = ("files",)
KEYS = {wireguard: "wireguard"}
