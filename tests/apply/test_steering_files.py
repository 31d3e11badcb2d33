"""Entries that decide what an earlier step does, and entries that must leave a file as it is."""

import json

import pytest

from ebc_apply.run import run
from support import tls
from support.credentials import HASH

TOML, YAML = "[settings.provision]\n", "#cloud-config\n"
DISABLED = "/etc/growroot-disabled"


@pytest.fixture
def applied(node, tmp_path, monkeypatch, capfd):
    """applied(text) applies user data in this process, and returns what it prints."""
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))

    def apply(text):
        (file := tmp_path / "user-data").write_text(text)
        run(str(file))
        return capfd.readouterr().out

    return apply


@pytest.fixture
def accounts(node):
    """The real account tools work on this image."""
    for name, text in (("passwd", "root:x:0:0::/root:/bin/sh"), ("shadow", "root:*:1::::::")):
        node.write(f"/etc/{name}", f"{text}\n")
    node.write("/etc/group", "root:x:0:\n")
    node.write("/etc/login.defs", "USERGROUPS_ENAB yes\n")

    def rows(name):
        lines = (node / f"/etc/{name}").read_text().splitlines()
        return {line.split(":")[0]: line.split(":") for line in lines}

    return rows


@pytest.mark.parametrize(
    ("in_image", "text", "grows"),
    [
        (False, YAML + "growpart: {mode: auto}", True),
        (
            False,
            YAML + f"growpart: {{devices: [/, /srv]}}\nwrite_files: [{{path: {DISABLED}}}]",
            False,
        ),
        (False, TOML + f'grow-root = true\nlinks."/{DISABLED}".target = "/dev/null"', False),
        (True, TOML + "grow-root = true", False),
        (True, TOML + f'grow-root = true\nfiles."{DISABLED}".should-exist = false', True),
    ],
)
def test_growroot_disabled_counts_before_it_is_written(node, applied, in_image, text, grows):
    if in_image:
        node.write(DISABLED, "")
    assert ("grow " in applied(text)) == grows


@pytest.mark.as_root
def test_users_are_made_with_the_given_defaults_skeleton_and_groups(node, applied, accounts, serve):
    url = serve(lambda request: (200, "downloaded")).url
    text = f"""{TOML}
    users.ops = {{ groups = ["staff"], ssh-authorized-keys = ["k"] }}
    files."/etc/login.defs".append = ["UID_MIN 3000\\n"]
    files."/etc/default/useradd".contents = "HOME=/srv\\nSKEL=/etc/other\\n"
    files."/etc/other/.profile".contents.source = "{url}"
    files."/etc/group".contents = "root:x:0:\\nstaff:x:50:\\n"
    """
    applied(text)
    assert applied(text) == ""
    assert accounts("passwd")["ops"][2] == "3000"
    assert accounts("group")["staff"][3] == "ops" and "ops" in accounts("group")
    assert (node / "/srv/ops/.profile").read_text() == "downloaded"
    assert (node / "/srv/ops/.profile").stat().st_uid == 3000
    assert (node / "/srv/ops/.ssh/authorized_keys").read_text() == "k\n"
    assert (node / "/etc/login.defs").read_text().count("UID_MIN") == 1


@pytest.mark.as_root
def test_a_password_is_locked_so_that_the_given_sshd_still_takes_keys(node, applied, accounts):
    node.write("/etc/ssh/sshd_config", "UsePAM yes\n")
    applied(f"""{TOML}
    users.ops = {{ password-hash = "{HASH}", lock-password = true }}
    files."/etc/ssh/sshd_config".contents = "UsePAM no\\n"
    """)
    assert accounts("shadow")["ops"][1] == f"*{HASH}"


@pytest.mark.as_root
def test_ids_are_handed_out_in_the_order_given(applied, accounts):
    applied(f"""{TOML}
    groups = {{ z = {{}}, y.gid = 1000, x.gid = 7000 }}
    users = {{ ops = {{}}, two = {{}}, low.uid = 1001, svc.uid = 5000 }}
    """)
    assert [accounts("group")[name][2] for name in "zyx"] == ["1001", "1000", "7000"]
    uids = [accounts("passwd")[name][2] for name in ("ops", "two", "low", "svc")]
    assert uids == ["1000", "1002", "1001", "5000"]


@pytest.mark.parametrize(
    ("listed", "uid"), [("", "1000"), (", ops", "1000"), (", {name: a, uid: 1000}", "1001")]
)
@pytest.mark.as_root
def test_a_high_uid_does_not_move_the_default_user(applied, accounts, listed, uid):
    applied(f"{YAML}user: core\nusers: [{{name: svc, uid: 5000}}{listed}]")
    assert accounts("passwd")["core"][2] == uid


def test_a_given_fstab_keeps_the_mounts_and_their_password_comes_first(node, applied):
    ours = "//a/b /mnt/b cifs nofail,x-early-boot-config 0 0\n"
    node.write("/etc/fstab", f"/dev/old / ext4 defaults 0 1\n{ours}")
    text = f"""{TOML}
    mounts."/mnt/b" = {{ device = "//a/b", options = ["ro,credentials=/etc/b.cred"] }}
    files."/etc/b.cred".contents = "password=x"
    files."/etc/fstab".contents = "/dev/new / xfs defaults 0 0\\n/dev/c /mnt/b xfs ro 0 0\\n"
    """
    printed = applied(text)
    assert printed.index("/etc/b.cred") < printed.index("listed")
    assert (node / "/etc/fstab").read_text() == f"/dev/new / xfs defaults 0 0\n{ours}"
    assert "/etc/" not in applied(text)


def test_a_download_trusts_the_authorities_that_the_system_is_given(node, applied, serve, tmp_path):
    authority, context = tls.authority(tmp_path)
    url = serve(lambda request: (200, "private"), tls=context).url
    trusted = json.dumps([authority])
    applied(f'{TOML}ca-certificates.trusted = {trusted}\nfiles."/a".contents.source = "{url}"')
    assert (node / "/a").read_text() == "private"


def spec_2(*files):
    entries = [{"filesystem": "root", "path": "/etc/a", **file} for file in files]
    return json.dumps({"ignition": {"version": "2.3.0"}, "storage": {"files": entries}})


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (spec_2({"mode": 0o600}), "old"),
        (spec_2({"mode": 0o600, "contents": {"source": "", "verification": {}}}), "old"),
        (spec_2({"contents": {"source": "data:,new"}}, {"mode": 0o600}), "new"),
        (spec_2({"mode": 0o600, "contents": {"source": "data:,"}}), ""),
        (YAML + "write_files: [{path: /etc/a, permissions: '0600'}]", "old"),
        (YAML + "write_files: [{path: /etc/a, permissions: '0600', content: ''}]", ""),
    ],
)
def test_an_entry_without_contents_does_not_empty_a_file(node, applied, text, left):
    path = node.write("/etc/a", "old")
    applied(text)
    assert (path.read_text(), path.stat().st_mode & 0o777) == (left, 0o600)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("net.ipv4.conf.eth0.7.rp_filter", "net/ipv4/conf/eth0.7/rp_filter"),
        ("net.ipv6.neigh.bond0.7.8.gc_stale_time", "net/ipv6/neigh/bond0.7.8/gc_stale_time"),
        ("net.ipv4.conf.eth0/7.rp_filter", "net.ipv4.conf.eth0/7.rp_filter"),
        ("net.ipv4.conf.all.rp_filter", "net.ipv4.conf.all.rp_filter"),
    ],
)
def test_a_sysctl_keeps_the_dots_of_a_links_name(node, applied, name, written):
    applied(f'settings.kernel.sysctl."{name}" = 2')
    assert (node / "/etc/sysctl.d/99-zz-early-boot-config.conf").read_text() == f"{written} = 2\n"
