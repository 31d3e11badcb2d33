"""Units, and the links that enable them."""

import pytest

from support.snapshot import snapshot

ETC, USR = "/etc/systemd/system", "/usr/lib/systemd/system"
WANTED = "[Install]\nWantedBy=m.target\n"


def links(node):
    found = snapshot(node.root).items()
    return {n.removeprefix(f"{ETC}/"): e[3] for n, e in found if e[0][0] == "l" and ETC in n}


@pytest.mark.parametrize(
    "shipped, unit, expected",
    [
        ({"a.service": WANTED}, "a.service", {"m.target.wants/a.service": "a.service"}),
        ({"a@.service": WANTED}, "a@x.service", {"m.target.wants/a@x.service": "a@.service"}),
        (
            {"a@.service": WANTED + "DefaultInstance=d"},
            "a@.service",
            {"m.target.wants/a@d.service": "a@.service"},
        ),
        (
            {"a@.service": "[Install]\r\nRequiredBy = b@%i.target \\\r\n# no\r\n c.target\r\n"},
            "a@x.service",
            {
                "b@x.target.requires/a@x.service": "a@.service",
                "c.target.requires/a@x.service": "a@.service",
            },
        ),
        (
            {
                "a.service": "[Install]\nAlias=b.service\nAlso=a.socket",
                "a.socket": WANTED + "Also=a.service",
            },
            "a.service",
            {"b.service": "a.service", "m.target.wants/a.socket": "a.socket"},
        ),
        (
            {"a.service": WANTED, "a.service.d/x.conf": "[Install]\nWantedBy=\nWantedBy=n.target"},
            "a.service",
            {"n.target.wants/a.service": "a.service"},
        ),
    ],
)
def test_enable_and_disable(node, apply, shipped, unit, expected):
    for name, text in shipped.items():
        node.write(f"{USR}/{name}", text)
    apply(f'units."{unit}".enabled = true')
    assert links(node) == {link: f"{USR}/{target}" for link, target in expected.items()}
    apply(f'units."{unit}".enabled = false')
    assert links(node) == {}
    assert (node / "/etc/systemd/system-preset/20-ignition.preset").read_text().count("able") == 1


@pytest.mark.parametrize(
    "unit, warning",
    [
        ('"gone.service" = { enabled = true }', "it does not exist"),
        ('"a.service" = { enabled = true, contents = "[Unit]" }', "it has no [Install]"),
        (
            '"a@.service" = { enabled = true, contents = "[Install]\\nWantedBy=m.target" }',
            "name an instance",
        ),
        (
            '"a.service" = { enabled = true, contents = "[Install]\\nWantedBy=../../m.target" }',
            "ignored",
        ),
    ],
)
def test_what_cannot_be_enabled_is_a_warning(node, apply, unit, warning):
    assert warning in apply(f"units.{unit}").stderr
    assert links(node) == {}


def test_an_alias_enables_the_real_unit(node, apply):
    node.write(f"{USR}/ssh.service", WANTED)
    (node / f"{USR}/sshd.service").symlink_to("ssh.service")
    apply('units."sshd.service".enabled = true')
    assert links(node) == {"m.target.wants/ssh.service": f"{USR}/ssh.service"}


def test_mask_unmask_and_drop_ins(node, apply):
    node.write(f"{USR}/a.service", WANTED)
    assert "it is masked" in apply('units."a.service" = { mask = true, enabled = true }').stderr
    assert links(node) == {"a.service": "/dev/null"}
    apply('units."a.service" = { mask = false, enabled = true, dropins."x.conf" = "X" }')
    assert links(node) == {"m.target.wants/a.service": f"{USR}/a.service"}
    assert (node / f"{ETC}/a.service.d/x.conf").read_text() == "X"


def test_many_units_are_enabled_and_disabled_together(node, apply):
    names = [f"u{n}.service" for n in range(300)]
    for name in names:
        node.write(f"{USR}/{name}", WANTED)
    apply("\n".join(f'units."{name}".enabled = true' for name in names))
    apply("\n".join(f'units."{name}".enabled = false' for name in names[1:]))
    assert list(links(node)) == ["m.target.wants/u0.service"]


@pytest.mark.parametrize("has_record", [True, False], ids=["now", "after 0.1.0"])
def test_links_that_the_unit_no_longer_asks_for_are_removed(node, apply, has_record):
    unit = 'units."a.service" = {{ enabled = true, contents = "[Install]\\n{}" }}'.format
    apply(unit("WantedBy=m.target\\nAlias=b.service"))
    (node / f"{ETC}/m.target.wants/by-hand.service").symlink_to("../a.service")
    if not has_record:
        (node / "/var/lib/early-boot-config/unit-links.json").unlink()
    apply(unit("WantedBy=n.target"))
    assert set(links(node)) == {"n.target.wants/a.service", "m.target.wants/by-hand.service"}


def test_a_vendor_link_that_defeats_disabling_is_named(node, apply):
    node.write(f"{USR}/v.service", WANTED)
    (node / f"{USR}/m.target.wants").mkdir()
    (node / f"{USR}/m.target.wants/v.service").symlink_to("../v.service")
    warning = apply('units."v.service".enabled = false').stderr
    assert f"{USR}/m.target.wants/v.service still starts v.service; set mask" in warning
    assert "still" not in apply('units."v.service" = { enabled = false, mask = true }').stderr


def test_the_preset_disables_an_instance_by_its_full_name(node, apply):
    apply('units = { "a@x.service".enabled = false, "a@y.service".enabled = true }')
    preset = node / "/etc/systemd/system-preset/20-ignition.preset"
    assert preset.read_text() == "disable a@x.service\nenable a@.service y\n"


@pytest.mark.slow
def test_a_long_chain_of_also_is_followed(node, apply):
    for n in range(1100):
        node.write(f"{USR}/u{n}.service", f"[Install]\nAlso=u{n + 1}.service")
    node.write(f"{USR}/u1100.service", WANTED)
    apply('units."u0.service".enabled = true')
    assert list(links(node)) == ["m.target.wants/u1100.service"]
    apply('units."u0.service".enabled = false')
    assert links(node) == {}


def test_a_unit_that_is_masked_and_disabled_loses_its_links(node, apply):
    node.write(f"{USR}/a.service", WANTED)
    apply('units."a.service".enabled = true')
    apply('units."a.service" = { enabled = false, mask = true }')
    assert links(node) == {"a.service": "/dev/null"}
