import pytest

from ebc_core.runtime import cloud_init

ETC, LIB = "/etc/systemd/system", "/usr/lib/systemd/system"
WANTS = f"{ETC}/cloud-init.target.wants"
OLD, NEW = "cloud-init.service", "cloud-init-network.service"
MASK = "-> /dev/null"
NO_GENERATOR = {"/etc/systemd/system-generators/cloud-init-generator": MASK}


def enabled(unit=OLD, wants=WANTS):
    return {f"{LIB}/{unit}": "[Service]\n", f"{wants}/{unit}": f"-> {LIB}/{unit}"}


CASES = {
    "only its folder": ({"/etc/cloud/cloud.cfg": "users: []"}, False),
    "installed, not enabled": ({f"{LIB}/{OLD}": "[Service]\n"}, False),
    "removed, with links left": ({f"{WANTS}/{OLD}": f"-> {LIB}/{OLD}"}, False),
    "the old name": (enabled(), True),
    "the new name": (enabled(NEW), True),
    "enabled by the package": (enabled(wants=f"{LIB}/cloud-init.target.wants"), True),
    "the marker file": (enabled() | {"/etc/cloud/cloud-init.disabled": ""}, False),
    "the kernel argument": (enabled() | {"/proc/cmdline": "ro cloud-init=disabled\n"}, False),
    "masked by the kernel": (enabled() | {"/proc/cmdline": f"systemd.mask={OLD}"}, False),
    "a masked service": (enabled() | {f"{ETC}/{OLD}": MASK}, False),
    "one of two masked": (enabled() | enabled(NEW) | {f"{ETC}/{OLD}": MASK}, True),
    "a masked target": (enabled() | {f"{ETC}/cloud-init.target": ""}, False),
    "a masked generator": (enabled() | NO_GENERATOR, False),
    "no need of the generator": (
        enabled(wants=f"{ETC}/multi-user.target.wants") | NO_GENERATOR,
        True,
    ),
}


@pytest.mark.parametrize(("tree", "expected"), CASES.values(), ids=CASES)
def test_cloud_init_counts_only_where_systemd_would_start_it(node, tree, expected):
    for name, content in tree.items():
        path = node.write(name, content)
        if content.startswith("-> "):
            path.unlink()
            path.symlink_to(content[3:])
    assert cloud_init.is_enabled() is expected
