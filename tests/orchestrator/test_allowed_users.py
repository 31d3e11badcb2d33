"""`plan` counts no SSH login for an account that sshd's lists keep out."""

import pytest

from support.credentials import KEY

USER = (
    f'settings.provision.users.ops = {{ extra-groups = ["adm"], ssh-authorized-keys = ["{KEY}"] }}'
)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("AllowUsers admin", "AllowUsers"),
        ("AllowUsers admin\nAllowUsers o?s@192.0.2.*", None),
        ("AllowUsers ops\nDenyUsers op*", "DenyUsers"),
        ("DenyUsers ops@192.0.2.1", None),
        ("AllowGroups wheel", "AllowGroups"),
        ("AllowGroups wheel adm", None),
        ("DenyGroups ops", "DenyGroups"),
    ],
)
def test_the_lists(node, lines, reason):
    node.write("/etc/ssh/sshd_config", f"UsePAM yes\n{lines}\n")
    shown = node.ebc("--variant", "metal", "plan", "-", stdin=USER).stdout
    assert ("ops (1 SSH key)" in shown) == (reason is None)
    assert (f"because of {reason}" in shown) == (reason is not None)
