"""cloud-init's modules as settings. tests/system has their commands at work, and the comparison."""

import subprocess

import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import lookup
from ebc_core.userdata.origin import Origin
from support.cloud_config import provision, translated
from support.node import USER_DATA

WITH_SECRETS = """#cloud-config
wireguard: {interfaces: [{name: wg0, content: "PrivateKey CANARY"}]}
ubuntu_pro: {token: CANARY, config: {http_proxy: "http://a:CANARY@b"}}
rh_subscription: {username: a, password: CANARY}
landscape: {client: {registration_key: CANARY}}
lxd: {init: {trust_password: CANARY}}
snap: {commands: [canonical-livepatch enable CANARY]}
puppet: {csr_attributes: {a: CANARY}}
chef: {server_url: a, validation_cert: CANARY, initial_attributes: {a: CANARY}}
salt_minion: {conf: {a: CANARY}, grains: {a: CANARY}, public_key: a, private_key: CANARY}
rsyslog: ['action(type="ommysql" pwd="CANARY")']
ansible: {pull: {url: "https://CANARY@a", playbook_name: b}}
random_seed: {data: CANARY}
"""
FS = "fs_setup: [{device: sdb, filesystem: xfs, label: a, cmd: '%s'}]"
SETTINGS = [
    (FS % "mkfs -t %(filesystem)s -L %(label)s %(device)s", {"format": "xfs", "label": "a"}),
    (FS % "/sbin/mkfs.ext4 -F -m 0 %(device)s", {"format": "ext4", "options": ["-m", "0"]}),
    (FS % "mkswap %(device)s", {"format": "swap", "mount": False}),
    (FS % "wipefs -a %(device)s; mkfs.xfs %(device)s", None),
]
REFUSED = {
    "wireguard: {interfaces: [{name: 'a;CANARY', content: b}]}": "name must be a name",
    "wireguard: {interfaces: [{name: a}]}": "has no content",
    "rsyslog: {remotes: {a: CANARY b c}}": "remotes.a must be a host",
    "ansible: {pull: {url: CANARY}}": "has no playbook_name",
    "chef: {server_url: a, log_level: CANARY b}": "must be one word",
    "salt_minion: {private_key: CANARY}": "has no public_key",
    "rh_subscription: {activation_key: CANARY}": "has no org",
    "lxd: {preseed: CANARY, init: {storage_pool: a}}": "keep one",
    "random_seed: {data: CANARY!, encoding: b64}": "is not base64",
    'snap: {commands: ["CANARY\\0"]}': "NUL",
    "users: [{name: a, doas: [permit CANARY]}]": "must be a rule for this user",
    'users: [{name: a, doas: ["permit a\\npermit CANARY"]}]': "must be a rule for this user",
    "ntp: {ntp_client: a, config: {template: CANARY}}": "has no confpath",
    "ntp: {allow: ['CANARY;']}": "subnet",
}


@pytest.mark.parametrize("text", REFUSED)
def test_a_mistake_is_refused_at_its_line(text):
    with pytest.raises(Failure, match=f"^in, line 2.*{REFUSED[text]}") as caught:
        translated(text)
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize("text, expected", SETTINGS)
def test_a_plain_mkfs_command_becomes_a_file_system(text, expected):
    assert lookup(translated(text), "filesystems", "/dev/sdb") == expected


@pytest.mark.parametrize("value", ["false", "null"])
def test_a_module_that_is_turned_off_does_nothing(value):
    keys = [line.partition(":")[0] for line in WITH_SECRETS.splitlines()[1:]]
    keys += ["rpi", "drivers", "disable_ec2_metadata"]
    found = translated("\n".join(f"{key}: {value}" for key in keys))
    assert not found.keys() & {"commands", "files"}


def test_a_module_of_another_distribution_is_skipped_with_a_warning(node, capfd):
    node.write("/etc/os-release", 'ID="rocky"\nID_LIKE="rhel centos"\n')
    names = " ".join(provision(WITH_SECRETS, Origin(on_node=True))["commands"])
    assert "rh-subscription" in names and "ubuntu-pro" not in names and "landscape" not in names
    assert (
        "ubuntu_pro is ignored: it is only for ubuntu, and this is rocky" in capfd.readouterr().err
    )


def test_a_changed_file_changes_the_command_that_follows_it():
    one, two = (translated(f"rsyslog: [{text}]")["commands"] for text in "ab")
    assert one.keys() == two.keys() and one != two


def test_a_template_for_ntp_works_inside_a_template():
    inner = '{% raw %}"## template:jinja\\nuse {{ servers[0] }}"{% endraw %}'
    text = "## template: jinja\n#cloud-config\nntp: {servers: [a{{ 1 }}], config: {template: %s}}"
    assert "'use a1'" in provision(text % inner)["commands"]["20-set-up-ntp"]["script"]


def test_secrets_are_in_no_report_and_no_file_that_others_can_read(node):
    path = node.write(USER_DATA, WITH_SECRETS, 0o600)
    commands = (f"check {path}", "plan", "plan --format json", "boot", "show --explain", "status")
    runs = [node.ebc("--variant", "metal", *command.split()) for command in commands]
    assert "wg0.conf" in runs[1].stdout and "set-up-ubuntu-pro" in runs[4].stdout
    assert not [run.args for run in runs if "CANARY" in run.stdout + run.stderr]
    files = [p for p in node.root.rglob("*") if p.is_file() and b"CANARY" in p.read_bytes()]
    assert len(files) > 6 and {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_each_script_is_valid_whatever_the_values_hold():
    text = (
        WITH_SECRETS.replace('"', "").replace("CANARY", "X").replace(": X", ': "a\'b $(c `d\\nEND"')
    )
    commands = provision(text.replace("registration_key", "tags"))["commands"].values()
    for script in filter(None, (command.get("script") for command in commands)):
        subprocess.run(["sh", "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize("has_chrony", [True, False])
def test_peers_and_allow_reach_chrony(node, has_chrony):
    node.write("/etc/os-release", "ID=debian\n")
    if has_chrony:
        node.write("/etc/chrony/chrony.conf", "pool image\n")
    node.write(USER_DATA, "#cloud-config\nntp: {peers: [a], allow: [192.0.2.0/24]}\n")
    node.ebc("--variant", "metal", "boot")
    path = "chrony.conf" if has_chrony else "conf.d/early-boot-config.conf"
    expected = "pool image\n" * has_chrony + "peer a\nallow 192.0.2.0/24\n"
    assert (node / f"/etc/chrony/{path}").read_text() == expected


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize("before", ["", "permit :wheel\n"])
def test_doas_rules_are_added_to_the_images_and_replaced(node, before):
    for name, text in (("passwd", "root:x:0:0::/root:/bin/sh\n"), ("group", "root:x:0:\n")):
        node.write(f"/etc/{name}", text)
    node.write("/etc/shadow", "root:*:1::::::\n")
    if before:
        node.write("/etc/doas.conf", before)
    for rule in ("permit nopass root", "deny root as a"):
        node.write(USER_DATA, f"#cloud-config\nusers: [{{name: root, doas: [{rule}]}}]\n")
        node.ebc("--variant", "metal", "rerun")
        lines = (node / "/etc/doas.conf").read_text().splitlines(True)
        assert "".join(line for line in lines if line[0] != "#") == f"{before}{rule}\n"
    if not before:
        node.write(USER_DATA, "#cloud-config\nusers: [root]\n")
        node.ebc("--variant", "metal", "rerun")
        assert not (node / "/etc/doas.conf").exists()
