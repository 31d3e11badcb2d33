"""The key `keyboard`."""

from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields


def keyboard(config: Fields, out: Translation) -> None:
    value = config["keyboard"]
    fields = value.fields("layout", "model", "variant", "options")
    if not fields["layout"].text():
        value.ignore("it names no layout")
        return
    for name, field in fields.items():
        # As written, since YAML would take Norway's layout, no, for false.
        out.put(field, "keyboard", name, to="".join(field.text().split()))


KEYS = {keyboard: "keyboard"}
