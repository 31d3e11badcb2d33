"""Guests that boot from seeds shaped like those of Proxmox and of Cluster API."""

import pytest

from support.cloud_config import HASH
from support.node import SETTINGS
from system.rig.commands import run
from system.rig.guest import iso

pytestmark = pytest.mark.long

PROXMOX = """#cloud-config
hostname: vm-100
manage_etc_hosts: true
fqdn: vm-100.example.test
user: ann
password: {hash}
ssh_authorized_keys:
  - {key}
chpasswd:
  expire: False
users:
  - default
package_upgrade: true
"""
PROXMOX_NETWORK = """version: 1
config:
    - type: physical
      name: eth0
      mac_address: '52:54:00:00:00:01'
      subnets:
      - type: static
        address: '192.0.2.2'
        netmask: '255.255.255.0'
        gateway: '192.0.2.1'
    - type: nameserver
      address:
      - '192.0.2.1'
      search:
      - 'example.test'
"""
CLUSTER_API = """## template: jinja
#cloud-config

write_files:
-   path: /etc/kubernetes/pki/ca.key
    owner: root:root
    permissions: '0600'
    content: |
      CANARY
-   path: /run/kubeadm/kubeadm.yaml
    owner: root:root
    permissions: '0640'
    content: |
      ---
      kind: InitConfiguration
      name: '{{ ds.meta_data.local_hostname }}'
      providerID: 'test://{{ ds.meta_data.instance_id }}'
-   path: /run/cluster-api/placeholder
    owner: root:root
    permissions: '0640'
    content: "A placeholder"
bootcmd:
  - "echo bootcmd $INSTANCE_ID >>/trace"
runcmd:
  - "false"
  - 'kubeadm init --config /run/kubeadm/kubeadm.yaml  && echo success > /run/cluster-api/done'
ntp:
  enabled: true
  servers:
    - 192.0.2.1
users:
  - name: capi
    sudo: ALL=(ALL) NOPASSWD:ALL
    lock_passwd: false
    plain_text_passwd: PLAIN-PASSWORD
disk_setup:
  /dev/disk/by-id/virtio-etcd:
    table_type: gpt
    layout: true
    overwrite: false
fs_setup:
  - label: etcd_disk
    filesystem: ext4
    device: /dev/disk/by-id/virtio-etcd
    extra_opts:
      - -E
      - lazy_itable_init=1,lazy_journal_init=1
mounts:
  - - LABEL=etcd_disk
    - /var/lib/etcddisk
"""
KUBEADM = '#!/bin/sh\n{ tail -2 "$3"; findmnt -no LABEL /var/lib/etcddisk; } >>/trace\n'
WAIT = "early-boot-config status --wait\n"


def seed(folder, files):
    return iso(folder / "seed.iso", files, "-R", "-V", "cidata")


def test_proxmox(new_guest, private, tmp_path):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    user_data = PROXMOX.format(hash=HASH, key=(tmp_path / "key.pub").read_text().strip())
    files = {"meta-data": "instance-id: 0a1b\n", "vendor-data": ""}
    disc = seed(tmp_path, files | {"user-data": user_data, "network-config": PROXMOX_NETWORK})
    guest = new_guest("nocloud", "cloud", files={"/etc/apt/sources.list": ""})
    guest.systemctl("enable", "ssh.service")
    private.add_tap("192.0.2.1/24")
    ssh = (
        *("ssh", "-F", "none", "-i", tmp_path / "key", "-oBatchMode=yes", "-oIdentitiesOnly=yes"),
        *(f"-oUserKnownHostsFile={tmp_path}/known", "-oStrictHostKeyChecking=accept-new"),
        *(
            "ann@192.0.2.2",
            "hostname; hostname -f; sudo -n getent shadow ann | cut -d: -f2; ls /home",
        ),
    )
    answers = []
    boot = guest.boot(
        f"{WAIT}section log; cat /var/log/early-boot-config/commands.log",
        cdroms=[disc],
        network=private,
        while_up=lambda: answers.extend(private.run(*ssh).splitlines()),
    )
    assert answers == ["vm-100", "vm-100.example.test", HASH, "ann"]
    assert "0 upgraded" in boot.section("log")


def test_cluster_api(new_guest, tmp_path):
    """kubeadm and chronyd are stand-ins."""
    meta_data = "instance-id: i-7\nlocal-hostname: cp-1.example.test\n"
    disc = seed(tmp_path, {"meta-data": meta_data, "user-data": CLUSTER_API})
    tools = {"/usr/bin/kubeadm": KUBEADM, "/usr/sbin/chronyd": "#!/bin/sh\n"}
    guest = new_guest("nocloud", "cloud", files=tools, disks={"etcd": 64})
    boot = guest.boot(
        f"""{WAIT}
        section trace; cat /trace /run/cluster-api/done
        section modes; stat -c %a /etc/kubernetes/pki/ca.key /run/kubeadm/kubeadm.yaml
        section users; ls /home; passwd -S capi | cut -d' ' -f2
        section stored; cat {SETTINGS}
        section logs; journalctl; cat /var/log/early-boot-config/*
        """,
        cdroms=[disc],
    )
    assert boot.section("trace").splitlines() == [
        *("bootcmd i-7", "name: 'cp-1.example.test'", "providerID: 'test://i-7'"),
        *("etcd_disk", "success"),
    ]
    assert boot.section("modes").split() == ["600", "640"]
    assert boot.section("users").split() == ["capi", "P"]
    assert "PLAIN-PASSWORD" not in boot.output + boot.console
    assert "CANARY" not in boot.section("logs") + boot.console
