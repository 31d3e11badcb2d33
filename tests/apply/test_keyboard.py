import pytest

from support.node import USER_DATA

CONFIG = "#cloud-config\nkeyboard: {layout: no, variant: nodeadkeys, options: 'compose:rwin'}\n"


def boot(node, system, user_data=CONFIG, **options):
    node.write("/etc/os-release", f"ID={system}\n")
    node.write(USER_DATA, user_data)
    return node.ebc("--variant", "metal", "boot", **options)


def test_debian_keeps_its_other_lines(node):
    node.write("/etc/default/keyboard", 'XKBLAYOUT="us"\nBACKSPACE="guess"\n')
    assert "warn" not in boot(node, "debian").stderr
    assert (node / "/etc/default/keyboard").read_text().splitlines() == [
        *('BACKSPACE="guess"', 'XKBLAYOUT="no"', 'XKBMODEL="pc105"'),
        *('XKBVARIANT="nodeadkeys"', 'XKBOPTIONS="compose:rwin"'),
    ]
    assert "provision.keyboard" in node.ebc("blame", "/etc/default/keyboard").stdout


def test_other_systems_get_the_console_and_x(node):
    node.write("/etc/vconsole.conf", "KEYMAP=us\nFONT=eurlatgr\n")
    boot(node, "fedora")
    lines = (node / "/etc/vconsole.conf").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("FONT=eurlatgr", 'KEYMAP="no-nodeadkeys"')
    assert 'Option "XkbLayout" "no"' in (node / "/etc/X11/xorg.conf.d/00-keyboard.conf").read_text()


@pytest.mark.parametrize("layout", ['us"; reboot', "$(id)", ""])
def test_a_layout_stays_a_name(node, layout):
    error = boot(node, "debian", f"settings.provision.keyboard.layout = '{layout}'", code=1).stderr
    assert "settings.provision.keyboard" in error
