"""Our command and files for cloud-init's users, beside those of the real cloud-init."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.servers import Server, site
from system.platform_inputs import CASES, LINKS, UUID
from system.rig import peers
from system.rig.twin_machines import SEED, Machine
from system.rig.twin_platforms import OnPlatform

pytestmark = pytest.mark.long

OUR_COMMAND = """#!/bin/sh
export PYTHONPATH=/opt/core:/opt/providers:/opt/orchestrator:/opt/apply:/opt/cli
exec python3 -c 'from ebc_cli.cloud_init.main import main; main()' "$@"
"""
THEIR_COMMAND = """#!/bin/sh
PYTHONPATH=/opt/usr/lib/python3/dist-packages exec python3 /opt/usr/bin/cloud-init "$@"
"""
# Each boot has a /run of its own, so the questions follow in the same shell.
QUESTIONS = """
set +e
ask() { name=$1; shift; "$@" >/tmp/$name 2>/dev/null; echo $? >/tmp/$name.code; }
ask short cloud-init status --wait
ask long cloud-init status --long
ask json cloud-init status --format json
ask nobody setpriv --reuid 65534 cloud-init status --format json
ask query cloud-init query -f '{{ v1.instance_id }} {{ ds.meta_data.local_hostname }} {{platform}}'
ask missing cloud-init query v1.nothing
ask userdata cloud-init query userdata
ask id cat /var/lib/cloud/data/instance-id
ask finished test -s /var/lib/cloud/instance/boot-finished
for name in status result instance-data; do ask $name.file cat /run/cloud-init/$name.json; done
"""
MEANWHILE = """
runcmd:
- cloud-init status >/tmp/meanwhile; echo $? >/tmp/meanwhile.code
- ls /var/lib/cloud/instance/boot-finished /run/cloud-init/result.json >>/tmp/meanwhile || true
"""
SEEDS = {
    "done": (f"#cloud-config{MEANWHILE}", 0),
    "degraded": (f"## template: jinja\n#cloud-config{MEANWHILE}# {{{{ unknown }}}}\n", 2),
    "failed": (f"#cloud-config{MEANWHILE}- exit 3\n", 1),
}
# What describes cloud-init's own workings, or the Python and the kernel that ran it.
NOT_OURS = {"features", "merged_cfg", "merged_system_cfg", "system_info", "_doc", "dsmode"}
DIFFERS = {"subplatform", "python_version", "system_platform", "kernel_release"}
DIFFERS |= {"_metadata_api_version", "instance-data"}  # GCE's has the user data in it.
# cloud-init takes these from the running system, and our side boots under --root.
OF_THE_HOST = {
    "proxmox": "v1/local.hostname",
    "vmware-guestinfo": "data/(local_)?hostname|interfaces",
}


@pytest.fixture(scope="module", autouse=True)
def _download_before_the_guard_drops_the_proxies():
    peers.cloud_init()


def shape(value):
    return {key: shape(x) for key, x in value.items()} if isinstance(value, dict) else None


def answers(machine):
    def text(name):
        return machine.read(f"/tmp/{name}")

    found = {name: text(f"{name}.code") for name in ("long", "json", "nobody", "missing")}
    for name in ("short", "meanwhile", "query", "userdata", "id", "finished"):
        found[name] = text(name).lstrip("."), text(f"{name}.code")
    lines = [line for line in text("long").splitlines() if line[:1] not in "\t"]
    found["long's keys"] = [line.partition(":")[0] for line in lines]
    for name in ("json", "nobody"):
        report = json.loads(text(name))
        words = [report[key] for key in ("status", "extended_status", "datasource", "stage")]
        found[f"{name}'s keys"] = sorted(report), sorted(report["init"]), words
    found["status.json"] = sorted(json.loads(text("status.file"))["v1"])
    result = json.loads(text("result.file"))
    found["result.json"] = shape(result), bool(result["v1"]["errors"])
    data = json.loads(text("instance-data.file"))
    found["instance-data.json"] = data.keys() - NOT_OURS, shape(data["v1"]), shape(data["sys_info"])
    return found


@pytest.mark.parametrize("name", SEEDS)
def test_the_same_words_keys_exit_codes_and_files(private, base_system, tmp_path, name):
    found, (user_data, code) = [], SEEDS[name]
    for is_ours in (False, True):
        machine = Machine(private, base_system, tmp_path / str(is_ours), is_ours)
        machine.write(f"{SEED}/user-data", user_data)
        machine.write("/usr/bin/cloud-init", OUR_COMMAND if is_ours else THEIR_COMMAND, 0o755)
        if is_ours:
            switch = "settings.provision.cloud-init-interface = true"
            machine.write("/etc/early-boot-config/user-data.d/20-a.toml", switch)
        else:  # That module writes boot-finished.
            config = json.loads(machine.read("/etc/cloud/cloud.cfg"))
            config["cloud_final_modules"].append("final_message")
            machine.write("/etc/cloud/cloud.cfg", json.dumps(config))
        print(machine.boot(then=QUESTIONS))
        found.append(answers(machine))
    theirs, ours = found
    assert theirs["json"] == f"{code}\n" and theirs["meanwhile"][0] == "status: running\n"
    assert not (other := {key: (theirs[key], x) for key, x in ours.items() if x != theirs[key]}), (
        other
    )


def leaves(value, path=()):
    if not isinstance(value, dict):
        return {path: value}
    inner = ((key, x) for key, x in value.items() if key not in NOT_OURS | DIFFERS)
    return {p: leaf for key, x in inner for p, leaf in leaves(x, (*path, key)).items()}


@pytest.mark.parametrize("name", CASES)
def test_v1_and_ds_hold_what_they_hold_there(private, base_system, tmp_path, name):
    case, found = CASES[name], []
    with ThreadPoolExecutor(1, initializer=private.move_this_thread_inside) as inside:
        server = private.enter_context(inside.submit(Server, case.service or site({})).result())
    for is_ours in (False, True):
        machine = OnPlatform(private, base_system, tmp_path / str(is_ours), is_ours)
        machine.prepare(case, LINKS, UUID)
        machine.boot_on(case, server.url)
        data = json.loads(machine.read(machine.instance_data))
        found.append(leaves({key: data[key] for key in ("v1", "ds")}))
    theirs, ours = found
    differences = [
        f"{'/'.join(path)}: cloud-init gives {value!r}, and we give {ours.get(path, 'nothing')!r}"
        for path, value in theirs.items()
        if ours.get(path) != value and not re.search(OF_THE_HOST.get(name, "^$"), "/".join(path))
    ]
    assert not differences, "\n".join(differences)
