"""What the commands of cloud-init's modules do beyond a first, plain run, and keys with no source.

apt is real. The modules' own programs are stand-ins, and so are `ip` and `shutdown`.
"""

import json

import pytest

from support.node import USER_DATA
from system.rig import apt_repository, recorder

APPLY = "early-boot-config --variant metal && ebc-apply && ebc-apply --phase commands"
REBOOT = "rm -r /run/early-boot-config; ebc-apply --phase commands"
SERVE = "python3 -m http.server -d /srv/repo 80 >/dev/null 2>&1 &\n"
SERVE += "until ss -ltn | grep -q ':80 '; do sleep 0.1; done\n"
LONG = pytest.mark.long
GLOBAL = "/etc/apt/trusted.gpg.d/lone.gpg"


def prepare(machine, text, programs="", answers=None):
    machine.write(USER_DATA, f"#cloud-config\n{text}\n")
    (machine / "/etc/os-release").unlink()
    machine.write("/etc/os-release", "ID=ubuntu\nID_LIKE=debian\nVERSION_CODENAME=noble\n")
    recorder.install(machine, programs.split(), answers, "/stand-ins")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return apt_repository.build(tmp_path_factory.mktemp("apt"))


def serve(machine, packages):
    for name, content in packages.files.items():
        machine.write(f"/srv/repo/{name}", content)


@pytest.mark.parametrize(
    "source, more, is_global",
    [
        ("deb http://ann:pw@127.0.0.1/ ./", "", False),
        pytest.param("Types: deb\nURIs: http://127.0.0.1\nSuites: ./", "", False, marks=LONG),
        pytest.param(f"deb [signed-by={GLOBAL}] http://127.0.0.1 ./", "", True, marks=LONG),
        ("deb http://127.0.0.1 ./", "runcmd: [': add-apt-repository']", True),
    ],
)
def test_a_key_with_no_source_is_trusted_where_it_is_needed(
    machine, packages, source, more, is_global
):
    serve(machine, packages)
    sources = {"lone": {"key": packages.key}, "a": {"source": source}}
    prepare(machine, f"apt: {json.dumps({'sources': sources})}\npackages: [greeter]\n{more}")
    assert machine.sh(f"{SERVE}{APPLY} && greeter").endswith("greeter 2.0\n")
    assert (machine / GLOBAL).exists() == is_global
    machine.write("/etc/apt/sources.list.d/other.list", "deb http://192.0.2.1 ./\n")
    said = machine.sh(f"{SERVE}apt-get update", code=0 if is_global else 100)
    assert ("NO_PUBKEY" in said) != is_global


def test_a_key_that_no_source_needs_yet_is_trusted_for_later_ones(machine, packages):
    prepare(machine, f"apt: {json.dumps({'sources': {'lone': {'key': packages.key}}})}")
    machine.sh(APPLY)
    assert (machine / GLOBAL).exists()


def test_commands_come_before_the_step_that_they_name(machine, packages):
    serve(machine, packages)
    machine.write("/etc/apt/sources.list", "deb [trusted=yes] http://127.0.0.1 ./\n")
    seen = "echo $1 $(ls /etc/apt/apt.conf.d/94* /usr/bin/greeter /late /folder 2>&-) >>/trace"
    steps = ("script-folders", "deferred-files", "packages", "repositories")
    lines = (
        f'commands.{n} = {{ script = "{seen}", arguments = ["{n}"], before = "{step}" }}'
        for n, step in enumerate(steps)
    )
    machine.provision("\n".join(lines) + """
    packages.apt.conf = "// ours"
    script-folders = true
    files."/late".defer = true
    files."/var/lib/cloud/scripts/per-once/a" = { contents = "touch /folder", mode = 0o700 }
    commands.11 = { install = ["absent|greeter=1.0|other"], before = "deferred-files" }
    commands.00 = { install = ["absent"], unless = "greeter" }
    commands.01.script = "greeter >>/trace; ls /folder >>/trace"
    """)  # fmt: skip
    machine.sh(SERVE + APPLY)
    conf = "/etc/apt/apt.conf.d/94early-boot-config"
    last = [f"0 {conf} /late /usr/bin/greeter", "greeter 1.0", "/folder"]
    assert machine.trace() == ["3", f"2 {conf}", f"1 {conf}", *last]


def test_the_metadata_service_is_blocked_in_each_boot_and_by_no_file(machine):
    prepare(machine, "disable_ec2_metadata: true\nsnap: {commands: [[refresh]]}", "ip snap")
    machine.sh(f"{APPLY} && {REBOOT}")
    block = [
        "ip route replace prohibit 169.254.169.254",
        "ip -6 route replace prohibit fd00:ec2::254",
    ]
    calls = [line for line in recorder.lines(machine) if "prohibit" in line or "refresh" in line]
    assert calls == ["snap refresh", *block, *block]


@pytest.mark.parametrize("is_pi_5", [True, False])
def test_a_raspberry_pi_reboots_once_for_its_interfaces(machine, is_pi_5):
    text = "rpi: {interfaces: {spi: true, i2c: false, serial: true}, enable_usb_gadget: true}"
    answers = {".*is_pifive": ("", int(not is_pi_5)), "rpi-usb-gadget": ("", 3)}
    prepare(machine, text, "raspi-config rpi-usb-gadget", answers)
    machine.write("/usr/bin/raspi-config", "")
    assert "rpi failed: exit code 3" in machine.sh(f"{APPLY}; {REBOOT}", code=1)
    calls = [line.removeprefix("raspi-config nonint ") for line in recorder.lines(machine)]
    serial = ["do_serial_cons 0", "is_pifive", f"do_serial_hw {int(is_pi_5)}"]
    assert calls == ["do_spi 0", "do_i2c 1", *serial, "rpi-usb-gadget on -f"]
    assert [line[:15] for line in machine.trace()] == ["shutdown -r now"]


def test_a_failure_shows_and_costs_only_its_own_module(machine):
    text = """
snap: {commands: [exit 4, "false; mark snap"]}
ubuntu_pro: {token: SECRET, enable: [fips]}
ansible: {install_method: pip, run_user: nobody, ansible_config: /a.cfg,
  galaxy: {actions: [[sh, -c, 'mark $(id -un) $ANSIBLE_CONFIG']]},
  pull: [{url: u, playbook_names: [a, b]}]}
puppet: {install_type: aio, aio_install_url: "data:,mark%20%24*", version: 8, exec: true}
"""
    answers = {
        "pro enable": ('{"errors": [{"message_code": "a", "message": "No FIPS here"}]}', 1),
        "ansible-pull --version": ("ansible-pull 2.10.8", 0),
        "puppet agent": ("", 2),
    }
    prepare(machine, text, "pro puppet systemctl mark", answers)
    recorder.install(machine, ["mark", "pip3", "ansible-pull"], answers)
    machine.write("/usr/local/bin/python3", '#!/bin/sh\nmark "$@"\n', 0o755)  # For the user.
    said = machine.sh(f"{APPLY}; early-boot-config status", code=1)
    assert "snap failed: exit code 4" in said and "No FIPS here" in said and "SECRET" not in said
    assert "puppet failed" not in said and "ansible failed" not in said
    assert [x for x in recorder.lines(machine) if x.startswith(("mark", "ansible-pull --url"))] == [
        *("mark snap", "mark -v 8 --cleanup", "mark -m pip list --user"),
        *("mark -m pip install --user ansible", "mark nobody /a.cfg"),
        *("ansible-pull --url=u a", "ansible-pull --url=u b"),
    ]


def test_an_ubuntu_pro_image_attaches_without_a_token(machine):
    answers = {
        ".*should_auto": ('{"data": {"attributes": {"should_auto_attach": true}}}', 0),
        ".*full_auto": ('{"errors": [{"code": "already-attached", "title": "a"}]}', 1),
    }
    prepare(machine, "ubuntu_pro: {enable: [esm], enable_beta: []}", "pro", answers)
    machine.sh(APPLY)
    assert recorder.lines(machine)[-1].endswith('.v1 --data {"enable": ["esm"], "enable_beta": []}')


def test_a_command_for_a_file_system_runs_only_on_a_blank_device(machine):
    rest = "filesystem: ext4, label: l, cmd: 'mark && mkfs.ext4 -qL %(label)s %(device)s'"
    items = ", ".join(f"{{device: {name}, {rest}}}" for name in ("sdb.1", "sdc", "sdd"))
    prepare(machine, f"fs_setup: [{items}]", "mark mount")
    disks = (
        "cd /dev; truncate -s 2M sdb sdb1 sdc sdd; mkfs.ext4 -q -L mine sdc; mkswap -q sdd; cd /"
    )
    said = machine.sh(f"{disks}; {APPLY}; e2label /dev/sdb1; e2label /dev/sdc; false", code=1)
    assert "/dev/sdd is not blank, and stays" in said and said.endswith("\nl\nmine\n")
    assert recorder.lines(machine) == ["mark", "mount -a"]
