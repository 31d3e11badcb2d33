"""The key `rpi`: the interfaces of a Raspberry Pi."""

from collections.abc import Iterator

from ebc_core import state
from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_CONFIG = "raspi-config nonint"
_REBOOT = "shutdown -r now 'Rebooting for the changes to config.txt'"


def rpi(config: Fields, out: Translation) -> None:
    value, lines = config["rpi"], list[str]()
    for key, item in fields_of(config, "rpi", "interfaces", "enable_usb_gadget").items():
        if key == "interfaces":
            lines += _interfaces(item.fields("spi", "i2c", "onewire", "serial"))
        elif item.is_given:
            lines.append(f"timeout 30 rpi-usb-gadget {'on' if item.flag() else 'off'} -f")
    origin = out.context.origin
    if lines and not origin.uses_examples and not state.exists("/usr/bin/raspi-config"):
        value.ignore("it is only for Raspberry Pi OS, and this system has no raspi-config")
    elif lines:  # What has been changed counts after a reboot, even if another part has failed.
        tried = (f"{line} && changed=1 || failed=$?" for line in lines)
        end = (f'[ -z "$changed" ] || {_REBOOT}', "exit $failed")
        Module("rpi", value, out).script("changed= failed=0", *tried, *end)


def _interfaces(interfaces: Fields) -> Iterator[str]:
    """Yield the commands. To raspi-config, 0 is on and 1 is off."""
    for name, value in interfaces.items():
        if name == "serial" and value.is_given:
            yield from _serial(value)
        elif value.is_given:
            yield f"{_CONFIG} do_{name} {int(not value.flag())}"


def _serial(value: Value) -> Iterator[str]:
    serial = value.fields("console", "hardware") if value.is_mapping else value.as_field("console")
    has_console, port = serial["console"].flag(), str(int(not serial["hardware"].flag()))
    if has_console and port == "1":  # Only a Pi 5 has a console without the port on its pins.
        port = f"$({_CONFIG} is_pifive >/dev/null && echo 1 || echo 0)"
    yield f"{_CONFIG} do_serial_cons {int(not has_console)}"
    yield f"{_CONFIG} do_serial_hw {port}"


KEYS = {rpi: "rpi"}
