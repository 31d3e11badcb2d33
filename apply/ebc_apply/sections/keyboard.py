"""The keyboard's layout, in the files that the distribution reads it from."""

from collections.abc import Sequence

import msgspec

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.tree import distribution
from ebc_core.runtime import systemd
from ebc_core.schema.provision import place
from ebc_core.schema.settings import Settings
from ebc_core.sections.files import File

_DEBIAN = "/etc/default/keyboard"
_CONSOLE = "/etc/vconsole.conf"
_X11 = "/etc/X11/xorg.conf.d/00-keyboard.conf"
WATCHES = (_DEBIAN, _CONSOLE)


def plan(settings: Settings, files: HostFiles) -> None:
    keyboard, planner = settings.provision.keyboard, files.planner
    assert keyboard
    values = msgspec.structs.asdict(keyboard)
    lines = [f'XKB{name.upper()}="{value}"' for name, value in values.items()]
    if distribution.identify(planner.tree).is_debian:
        planner.lines(planner.tree.resolve(_DEBIAN, follow=True), lines, File(), r"\s*XKB\w+=")
        return
    # The console has one map, which is named after the first layout and its variant.
    first = (text.partition(",")[0] for text in (keyboard.layout, keyboard.variant))
    lines.append(f'KEYMAP="{"-".join(filter(None, first))}"')
    planner.lines(
        planner.tree.resolve(_CONSOLE, follow=True), lines, File(), r"\s*(XKB\w+|KEYMAP)="
    )
    options = (f'    Option "Xkb{name.title()}" "{x}"\n' for name, x in values.items() if x)
    head = 'Section "InputClass"\n    Identifier "system-keyboard"\n    MatchIsKeyboard "on"\n'
    files.keep(place("keyboard"), _X11, f"{head}{''.join(options)}EndSection\n")


def activate(changed: Sequence[str]) -> None:
    unit = "keyboard-setup" if _DEBIAN in changed else "systemd-vconsole-setup"
    systemd.queue_if_up("try-restart", f"{unit}.service")
