"""On a running machine: `plan --exit-code` finds drift, and services follow their files."""

import json

import pytest

from support.credentials import KEY
from support.network import NETWORKD, add_manager
from support.node import USER_DATA

EVERYTHING = f"""#cloud-config
hostname: web1
fqdn: web1.example.org
manage_etc_hosts: true
timezone: Europe/Paris
keyboard: {{layout: de}}
ssh_deletekeys: true
ssh_pwauth: true
growpart: {{mode: auto}}
groups: [{{web: [ann]}}]
users:
  - {{name: ann, sudo: 'ALL=(ALL) ALL', groups: [adm], ssh_authorized_keys: [{KEY}]}}
chpasswd: {{users: [{{name: ann, password: secret, type: text}}]}}
network: {{version: 2, ethernets: {{lan: {{match: {{name: 'en*'}}, dhcp4: true}}}}}}
mounts: [[tmpfs, /srv/tmp, tmpfs, size=1m], [/dev/absent, /srv/none]]
packages: [hello]
package_upgrade: true
write_files:
  - {{path: /etc/app.conf, content: one}}
  - {{path: /etc/motd, content: more, append: true}}
  - {{path: /etc/late.conf, content: one, defer: true}}
  - {{path: /etc/late.list, content: one, defer: true, append: true}}
bootcmd: [echo boot >>/trace]
runcmd: [echo run >>/trace]
power_state: {{mode: reboot, condition: 'false'}}
"""
PLAN = "early-boot-config --variant metal plan --exit-code"
RERUN = "early-boot-config --variant metal rerun"
DRIFTS = {
    "/etc/app.conf": "echo two >/etc/app.conf",
    "/etc/late.conf": "chmod 666 /etc/late.conf",
    "/home/ann/.ssh/authorized_keys": "rm /home/ann/.ssh/authorized_keys",
    "adjust  user ann": "gpasswd --delete ann adm",
    "10-early-boot-config-lan": "rm /etc/systemd/network/10-early-boot-config-lan.*",
    "tmpfs at /srv/tmp": "umount /srv/tmp",
}


def test_a_plan_has_changes_only_after_drift(machine):
    add_manager(machine, NETWORKD)
    for tool in ("apt-get", "setupcon"):
        machine.write(f"/stand-ins/{tool}", "#!/bin/sh\n", 0o755)
    machine.write(USER_DATA, EVERYTHING)
    printed = machine.sh(
        f"""set -e; export EARLY_BOOT_CONFIG_TIMEOUT=2; {RERUN}; {PLAN}; early-boot-config status
        {"; ".join(DRIFTS.values())}
        early-boot-config status >/status && exit 9
        {PLAN} >/drift || [ $? = 3 ]
        {RERUN}; {PLAN}"""
    )
    assert printed.count("No changes.") == 2
    drift = (machine / "/drift").read_text()
    assert [what for what in DRIFTS if what not in drift] == [], drift
    assert machine.trace() == ["boot", "run"]


SYSTEMCTL = """#!/bin/sh
case "$*" in
  show*stopped.service) echo ActiveState=inactive ;;
  show*.service) echo ActiveState=active ;;
  *try-restart*) [ -e /kill ] && rm /kill && kill -9 $PPID || echo "$4 $(cat /etc/$4)" >>/trace ;;
esac
"""


@pytest.mark.parametrize("defer", ["false", "true"])
def test_a_service_is_restarted_after_its_file_has_changed(machine, defer):
    def give(text):
        restarts = '["app.service", "stopped.service"]'
        entry = f'{{ contents = "{text}", defer = {defer}, restarts = {restarts} }}'
        machine.provision(f'files."/etc/app.service" = {entry}')

    machine.write("/stand-ins/systemctl", SYSTEMCTL, 0o755)
    (machine / "/run/systemd/system").mkdir(parents=True)
    give("one")
    machine.sh(f"{RERUN} && {RERUN}")
    assert machine.trace() == ["app.service one"]
    give("two")
    units = json.loads(machine.sh(f"{PLAN} --format json 2>/dev/null", code=3))["sections"]["units"]
    assert units[0] == {"action": "restart", "what": "app.service", "detail": "if it runs"}
    machine.sh(f"touch /kill; {RERUN}", code=1)
    assert (machine / "/etc/app.service").read_text() == "two" and not machine.trace()
    machine.sh(RERUN)
    assert machine.trace() == ["app.service two"]
    machine.sh(f"echo edited >/etc/app.service; {RERUN}")
    assert machine.trace() == ["app.service two"]


def test_what_a_plan_cannot_read_is_no_drift_while_it_is_as_it_was_written(node):
    def changes(code):
        return node.ebc("plan", "--exit-code", code=code).stdout

    node.link_providers("20-local-user-data")
    node.write("/etc/credstore/db", "one", 0o600)
    given = 'files."/etc/db".contents.source = "credential:db"\ngrow-root = true'
    node.write(USER_DATA, f"[settings.provision]\n{given}")
    assert "/etc/db" in (first := changes(3)) and "the root" in first
    node.ebc("boot")
    changes(0)
    node.write("/etc/db", "two", 0o600)
    assert "/etc/db" in changes(3)
    node.ebc("rerun")
    node.write(USER_DATA, f'[settings.provision]\n{given}\nswap."/swap".size = "1G"')
    assert "/swap" in changes(3)
