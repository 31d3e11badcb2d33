"""The key `landscape`."""

import re

from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of, is_for, piped, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

# Each counts unless the cloud-config or the image's client.conf has it.
_DEFAULTS = {
    "data_path": "/var/lib/landscape/client",
    "log_level": "info",
    "ping_url": "http://landscape.canonical.com/ping",
    "url": "https://landscape.canonical.com/message-system",
}


def landscape(config: Fields, out: Translation) -> None:
    value = config["landscape"]
    client = fields_of(config, "landscape", "client")["client"].entries()
    given = {key.replace("-", "_"): ",".join(item.texts()) for key, item in client.items()}
    if not given or not is_for(value, out, "ubuntu"):
        return
    lines, secrets = ["landscape-config --silent --is-registered && exit || [ $? = 5 ]"], []
    for name, text in sorted((_DEFAULTS | given).items()):
        add = f'set -- "$@" {words("--" + name.replace("_", "-"), text)}'
        if name not in given:
            lines.append(f"grep -qs '^ *{name} *=' /etc/landscape/client.conf || {add}")
        elif re.search("_key$|password|token|code", name) or re.search("//.*@", text[:2000]):
            if "\n" in text.strip():
                raise value.error("has a key or a login with a line break in it")
            secrets.append(f"{name} = {text.strip()}\n")
        elif text:
            lines.append(add)
    if secrets:
        lines += ["file=$(mktemp)", """trap 'rm -f "$file"' EXIT"""]
        lines.append(piped("".join(["[client]\n", *secrets])) + ' >"$file"')
        lines.append('set -- "$@" --import "$file"')
    module = Module("landscape", value, out)
    module.install(["landscape-client"], unless="landscape-config")
    module.script(*lines, 'landscape-config --silent "$@"')


KEYS = {landscape: "landscape"}
