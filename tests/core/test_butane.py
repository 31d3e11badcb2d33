"""Butane configs, held against the Ignition configs that they stand for."""

import gzip
import json
import os

import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from ebc_core.userdata.named_files import load_files
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.salvage.reading import salvage
from ebc_publish import payload
from support.node import USER_DATA

HEAD = "variant: fcos\nversion: 1.7.0\n"
KEY = f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43} ops"
LOGIN = f"passwd:\n  users:\n    - name: ops\n      ssh_authorized_keys:\n        - {KEY}\n"


def provision(text):
    return decode(text.encode(), "node.bu")["provision"]


SAME = {
    "accounts": (
        "passwd: {users: [{name: no, uid: 1500, home_dir: /h, no_create_home: yes, groups: [27]}]}",
        {"passwd": {"users": [{"name": "no", "uid": 1500, "homeDir": "/h", "noCreateHome": True,
                               "groups": ["27"]}]}},
    ),
    "modes and inline text": (
        "storage: {files: [{path: /a, mode: 0640, contents: {inline: 1.10}, append: [inline: é]},"
        " {path: /b, mode: 0o4755, contents: {inline: !!binary /wA=}}, {path: /c, mode: 420}]}",
        {"storage": {"files": [
            {"path": "/a", "mode": 416, "contents": {"source": "data:,1.10"},
             "append": [{"source": "data:,%C3%A9"}]},
            {"path": "/b", "mode": 2541, "contents": {"source": "data:,%FF%00"}},
            {"path": "/c", "mode": 420}]}},
    ),
    "partitions": (
        "storage: {disks: [{device: /dev/b, wipe_table: true,"
        " partitions: [{label: x, size_mib: 64, start_mib: 2}]}]}",
        {"storage": {"disks": [{"device": "/dev/b", "wipeTable": True,
                                "partitions": [{"label": "x", "sizeMiB": 64, "startMiB": 2}]}]}},
    ),
    "a child and a proxy": (
        """ignition: {proxy: {http_proxy: "p.test:1"}, config: {merge: [inline: '{"ignition":"""
        """ {"version": "3.0.0"}, "passwd": {"groups": [{"name": "g"}]}}']}}""",
        {"ignition": {"version": "3.6.0", "proxy": {"httpProxy": "p.test:1"}},
         "passwd": {"groups": [{"name": "g"}]}},
    ),
}  # fmt: skip


@pytest.mark.parametrize(("butane", "ignition"), SAME.values(), ids=SAME)
def test_it_gives_what_its_ignition_config_gives(butane, ignition):
    whole = {"ignition": {"version": "3.6.0"}} | ignition
    assert provision(HEAD + butane) == provision(json.dumps(whole))


@pytest.mark.parametrize(
    ("variant", "specs"), [("fcos", "0 1 2 2 3 4 5 6"), ("flatcar", "3 4")], ids=str
)
def test_each_version_is_published_as_its_spec(tmp_path, variant, specs):
    for minor, spec in enumerate(specs.split()):
        (path := tmp_path / "a.bu").write_text(f"variant: {variant}\nversion: 1.{minor}.0\n{LOGIN}")
        assert json.loads(payload.load([str(path)]).data) == {
            "ignition": {"version": f"3.{spec}.0"},
            "passwd": {"users": [{"name": "ops", "sshAuthorizedKeys": [KEY]}]},
        }


def test_it_is_recognised_however_it_was_saved():
    text = HEAD + LOGIN
    users = {"users": [{"name": "ops", "ssh_authorized_keys": [KEY]}]}
    for data in (
        f"\ufeff# A node\n---\n{text}".replace("\n", "\r\n").encode(),
        f'{LOGIN}"variant": "flatcar"\n"version": "1.0.0"\n'.encode(),
        f"\n{text}".replace("\n", "\n    ").encode(),
        json.dumps({"variant": "fcos", "version": "1.5.0", "passwd": users}).encode(),
        gzip.compress(text.encode()),
        f"Content-Type: text/x-butane\n\n{text}".encode(),
    ):
        assert decode(data, "x") == {
            "provision": {"users": {"ops": {"ssh-authorized-keys": [KEY]}}}
        }
    assert decode(f"[settings]\nmotd = '''\n{text}'''".encode(), "x") == {"motd": text}


def test_mount_units():
    units = provision(
        f"{HEAD}storage: {{filesystems: ["
        "{device: /dev/disk/by-label/a, format: xfs, path: /srv/my-data, with_mount_unit: true,"
        " mount_options: [noatime, x-size=5%]},"
        "{device: /dev/c, format: swap, with_mount_unit: true}]}\n"
        "systemd: {units: [{name: dev-c.swap, enabled: false}]}"
    )["units"]
    assert {name: unit["enabled"] for name, unit in units.items()} == {
        "dev-c.swap": False,
        r"srv-my\x2ddata.mount": True,
    }
    assert "[Swap]\nWhat=/dev/c\n" in units["dev-c.swap"]["contents"]
    assert set(units[r"srv-my\x2ddata.mount"]["contents"].split()) >= {
        r"After=systemd-fsck@dev-disk-by\x2dlabel-a.service",
        *("What=/dev/disk/by-label/a", "Where=/srv/my-data", "Type=xfs"),
        *("Options=noatime,x-size=5%%", "RequiredBy=local-fs.target"),
    }


def test_grub_users_and_quadlets():
    found = provision(
        f"{HEAD}grub: {{users: [{{name: ops, password_hash: grub.pbkdf2.AB}}]}}\n"
        "systemd: {quadlets: [{name: web@.container, rootful: true, contents: A},"
        " {name: web@1.container, rootful: true, dropins: [{name: x.conf, contents: B}]}]}"
    )
    folder, files = "/etc/containers/systemd", found["files"]
    assert files["/boot/grub2/user.cfg"]["append"] == [
        'set superusers="ops"\npassword_pbkdf2 ops grub.pbkdf2.AB\n'
    ]
    assert files[f"{folder}/web@.container"]["contents"] == "A"
    assert files[f"{folder}/web@1.container.d/x.conf"]["contents"] == "B"
    assert found["links"][f"{folder}/web@1.container"]["target"] == "web@.container"


def test_a_volume_with_the_tpm_pin():
    volume = {"name": "v", "device": "/dev/b", "clevis": {"tpm2": True, "threshold": 1}}
    ignition = json.dumps({"ignition": {"version": "3.2.0"}, "storage": {"luks": [volume]}})
    for text in (ignition, f"{HEAD}storage: {{luks: [{json.dumps(volume)}]}}"):
        assert provision(text) == {"luks": {"v": {"device": "/dev/b", "tpm2": True}}}


FILE = "storage:\n  files:\n    - path: /a\n      "
REFUSED = {
    "variant: fcos\nversion: 1.5\n": 'line 2: version is "1.5"; the versions of fcos are 1.0.0 to',
    "variant: flatcar\nversion: 1.1.0\ngrub: {users: [name: a]}": "line 3: grub is not part of",
    f"variant: fcso\nversion: 1.5.0\n{LOGIN}": 'line 1: Butane\'s variant "fcso" is not read',
    f"variant:\u00a0fcos\nversion: 1.5.0\n{LOGIN}": "YAML error at line",
    LOGIN: "if it is Butane, add `variant: fcos`",
    HEAD + LOGIN.replace("ssh_authorized_keys", "sshAuthorizedKeys"): (
        "line 6: passwd.users[0].sshAuthorizedKeys is not part of Butane's fcos; "
        "did you mean ssh_authorized_keys?"
    ),
    f"{HEAD}{FILE}mode: 400": "line 6: storage.files[0].mode is decimal without its leading 0",
    f"{HEAD}{FILE}overwrite: CANARY": "line 6: storage.files[0].overwrite must be true or false",
    f"{HEAD}{FILE}contents:\n        source: data:,\n        inline: CANARY": (
        "line 8: storage.files[0].contents.inline is not the only one"
    ),
    f"{HEAD}{FILE}contents: {{local: a}}": "line 6: storage.files[0].contents.local needs files",
    f"{HEAD}storage: {{trees: [local: a]}}": "line 3: storage.trees[0].local needs files",
    f"{HEAD}storage:\n  filesystems:\n  - device: /dev/b\n    with_mount_unit: true": (
        "line 6: storage.filesystems[0].with_mount_unit needs a device, a format"
    ),
    f"{HEAD}\nkernel_arguments: {{should_exist: [a]}}": "line 4: kernel_arguments would need an",
    f"{HEAD}boot_device: {{luks: {{tpm2: true}}}}": "line 3: boot_device would need an initramfs",
    f"{HEAD}passwd: [": "YAML error at line",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_errors_name_its_own_lines_and_keys(text, message):
    with pytest.raises(Failure) as raised:
        provision(text)
    assert message in str(raised.value)
    assert "CANARY" not in str(raised.value)


def test_safe_mode_finds_the_keys_beside_a_fault():
    for fault in ("storage: {trees: [local: a]}\n", "systemd: [\n", "boot_device: 1\n"):
        found = salvage({Origin(at_boot=True): {"x": (HEAD + fault + LOGIN).encode()}}, False)
        assert list(found["provision"]["users"]["ops"]["ssh-authorized-keys"]) == [KEY]


WITH_FILES = f"""{HEAD}
passwd: {{users: [{{name: ops, ssh_authorized_keys_local: [keys.pub]}}]}}
systemd: {{units: [{{name: a.service, contents_local: a.service}}]}}
storage:
  trees: [{{local: tree, path: /opt/t}}, {{local: tree/bin, path: /opt/u, dir_mode: 0700}}]
  files:
    - {{path: /opt/t/secret, mode: 0600}}
    - {{path: /opt/copy, contents: {{local: tree/secret}}}}
"""


@pytest.fixture
def folder(tmp_path):
    (top := tmp_path / "conf").joinpath("tree/bin").mkdir(parents=True)
    (top / "node.bu").write_text(WITH_FILES)
    (top / "keys.pub").write_bytes(f"\ufeff# ours\r\n{KEY}\r\n\r\n".encode())
    (top / "a.service").write_text("[Service]\nExecStart=/bin/true\n")
    (top / "tree/secret").write_text("hush")
    (top / "tree/bin/run").write_text("#!/bin/sh\n")
    (top / "tree/bin/run").chmod(0o700)
    (top / "tree/out").symlink_to("../../outside")
    (tmp_path / "outside").write_text("CANARY")
    return top


def test_local_files_are_embedded(folder):
    settings = load_files([str(folder / "node.bu")])[1]
    found = settings["provision"]
    assert {path: (x["contents"], x.get("mode")) for path, x in found["files"].items()} == {
        "/opt/t/secret": ("hush", 0o600),
        "/opt/copy": ("hush", None),
        "/opt/t/bin/run": ("#!/bin/sh\n", 0o755),
        "/opt/u/run": ("#!/bin/sh\n", 0o755),
    }
    assert found["links"]["/opt/t/out"]["target"] == "../../outside"
    assert found["directories"] == {"/opt/u": {"mode": 0o700}}
    assert found["users"]["ops"]["ssh-authorized-keys"] == [KEY]
    assert found["units"]["a.service"]["contents"] == "[Service]\nExecStart=/bin/true\n"
    published = payload.load([str(folder / "node.bu")]).data
    assert decode(published, "x", origin=Origin(at_boot=True)) == settings


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("files: [{path: /a, contents: {local: ../outside}}]", "leads out of the folder"),
        ("files: [{path: /a, contents: {local: tree/out}}]", "leads out of the folder"),
        ("files: [{path: /a, contents: {local: /etc/passwd}}]", "which is no file in"),
        ("files: [{path: /a, contents: {local: pipe}}]", "which is no file in"),
        ("files: [{path: /a, contents: {local: huge}}]", "over the limit of 16 MiB"),
        ("trees: [local: ..]", "leads out of the folder"),
        ("trees: [local: tree, local: tree]", "which another entry gives too"),
    ],
)
def test_local_files_that_are_refused(folder, entry, message):
    os.mkfifo(folder / "pipe")
    with open(folder / "huge", "wb") as file:
        file.truncate(1 << 30)
    (folder / "node.bu").write_text(f"{HEAD}storage: {{{entry}}}")
    with pytest.raises(Failure, match=f"node.bu, line 3: storage.*{message}"):
        load_files([str(folder / "node.bu")])


def test_only_the_named_file_has_local_files(folder):
    child = f"{HEAD}storage: {{trees: [local: tree]}}"
    parent = f"{HEAD}ignition: {{config: {{merge: [inline: {json.dumps(child)}]}}}}"
    for text in (parent, f"Content-Type: text/plain\n\n{child}"):
        (folder / "node.bu").write_text(text)
        with pytest.raises(Failure, match="needs files beside the config"):
            load_files([str(folder / "node.bu")])


@pytest.mark.slow
def test_the_commands(node, folder, tmp_path):
    config = (folder / "node.bu").rename(tmp_path / "node.bu")
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\n")
    assert "give --files-dir" in node.ebc("check", config, code=1).stderr
    given = (config, "--files-dir", folder)
    assert "Valid" in node.ebc("check", *given).stdout
    assert "hush" in node.ebc("convert", *given).stdout
    assert "/opt/t/bin/run" in node.ebc("plan", "--variant=metal", *given).stdout
    node.run("ebc-publish", "iso", *given, "--output", tmp_path / "seed.iso")
    assert b"data:;base64,aHVzaA==" in (tmp_path / "seed.iso").read_bytes()
    node.write(USER_DATA, WITH_FILES)
    assert "ssh_authorized_keys_local needs files" in node.refusal("local-file")
    config.write_text(f"{HEAD}passwd:\n  users:\n    - name: ops\n\n      home_dir: home\n")
    assert "node.bu, line 7: " in node.ebc("check", config, code=1).stderr
