"""The key `salt_minion`."""

import yaml

from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of, plain, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

_FIELDS = ("pkg_name", "service_name", "config_dir", "conf", "grains", "pki_dir")
_KEY_FILES = {"public_key": "minion.pub", "private_key": "minion.pem"}


def salt_minion(config: Fields, out: Translation) -> None:
    fields = fields_of(config, "salt_minion", *_FIELDS, *_KEY_FILES)
    if not config["salt_minion"].is_mapping:
        return
    module = Module("salt-minion", config["salt_minion"], out)
    module.install([fields["pkg_name"].text() or "salt-minion"])
    folder = fields["config_dir"].text() or "/etc/salt"
    for field, name in (("conf", "minion"), ("grains", "grains")):
        if fields[field].entries():
            text = yaml.safe_dump(plain(fields[field]))
            module.file(fields[field], f"{folder}/{name}", text, is_secret=True)
    if any(fields[field].text() for field in _KEY_FILES):
        # They are there before the package starts a minion, which would make and send its own.
        keys = fields["pki_dir"].text() or f"{folder}/pki/minion"
        out.put(config["salt_minion"], "directories", keys.rstrip("/"), to={"mode": 0o700})
        for field, name in _KEY_FILES.items():
            text = fields.required(field).text()
            module.file(fields[field], f"{keys}/{name}", text, is_secret=True)
    is_masterless = (plain(fields["conf"]) or {}).get("file_client") == "local"
    service = words(fields["service_name"].text() or "salt-minion")
    verbs = ("disable", "stop") if is_masterless else ("enable", "restart")
    lines = [f"systemctl {verb} {service}" for verb in verbs]
    module.script(*lines, "salt-call --local state.apply" * is_masterless)


AFTER = ("files",)
KEYS = {salt_minion: "salt_minion"}
