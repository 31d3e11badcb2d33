"""A boothook writes the file that an include names, as in Cluster API's user data for AWS."""

import gzip

import pytest

from support.credentials import KEY
from support.node import SETTINGS

# No disc is looked for in a container.
BOOT = "install -D /dev/null /run/systemd/container; early-boot-config --variant nocloud boot"
SEED, FETCHED = "/var/lib/cloud/seed/nocloud", "/etc/secret-userdata.txt"
# Like Cluster API's, it can have the secret only once.
BOOTHOOK = """#cloud-boothook
#!/bin/bash
set -o errexit
echo boothook >>/trace
test -f /etc/secret-userdata.txt && exit
umask 006
mv /store.gz /etc/secret-userdata.txt.gz
gunzip /etc/secret-userdata.txt.gz
systemctl restart cloud-init
"""
SECRET = f"""## template: jinja
#cloud-config
users: [{{name: capi, ssh_authorized_keys: ["{KEY}"]}}]
write_files:
  - path: /etc/kubeadm/join.yaml
    permissions: '0640'
    content: "CANARY {{{{ ds.meta_data.local_hostname }}}}"
runcmd: [echo joined >>/trace]
"""


def seed(machine, secret=SECRET, id="i-1", path=FETCHED):
    parts = (("cloud-boothook", BOOTHOOK), ("x-include-url", "file:///etc/secret-userdata.txt\n"))
    body = "".join(f"--b\r\ncontent-type: text/{kind}\r\n\r\n{text}\r\n" for kind, text in parts)
    body = body.replace(FETCHED, path)
    header = 'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="b"\n\n'
    machine.write(f"{SEED}/user-data", f"{header}{body}--b--\r\n")
    machine.write(f"{SEED}/meta-data", f"instance-id: {id}\nlocal-hostname: node1\n")
    machine.write("/stand-ins/systemctl", '#!/bin/sh\necho "systemctl $*" >>/trace\n', 0o755)
    if secret:
        machine.write("/store.gz", gzip.compress(secret.encode()))


def test_one_boot_applies_what_the_boothook_has_fetched(machine):
    seed(machine)
    said = machine.sh(f"{BOOT} && early-boot-config status")
    assert machine.trace() == ["boothook", "joined"]
    assert (machine / "/etc/kubeadm/join.yaml").read_text() == "CANARY node1"
    assert KEY in (machine / "/home/capi/.ssh/authorized_keys").read_text()
    assert "CANARY" not in said and (machine / SETTINGS).stat().st_mode & 0o077 == 0
    machine.sh(f"rm -r /run/early-boot-config*; {BOOT}")
    assert machine.trace() == ["boothook"]


def test_without_the_file_the_boot_fails_and_the_next_tries_again(machine):
    seed(machine, secret=None)
    assert "which no boothook has written" in machine.sh(BOOT, code=1)
    seed(machine)
    machine.sh(f"rm -r /run/early-boot-config*; {BOOT}")
    assert machine.trace() == ["boothook", "boothook", "joined"]


def test_a_fault_in_the_file_fails_the_boot(machine):
    seed(machine, SECRET + "bootcmd: [")
    said = machine.sh(BOOT, code=1)
    assert "/etc/secret-userdata.txt" in said and "CANARY" not in said
    assert machine.trace() == ["boothook"]


@pytest.mark.parametrize("path", [FETCHED, "/etc/fetched"])
def test_seal_removes_what_the_boothook_has_fetched(machine, path):
    seed(machine, path=path)
    machine.sh(f"{BOOT} && early-boot-config reset; early-boot-config seal; true")
    assert machine.trace() == ["boothook", "joined"] and not (machine / path).exists()


@pytest.mark.parametrize("before", ["true", "early-boot-config reset"])
def test_a_clone_fetches_its_own_user_data(machine, before):
    follow = "settings.provision.follow-instance = true"
    machine.write("/etc/early-boot-config/user-data.d/follow.toml", follow)
    seed(machine, path="/etc/fetched")
    machine.sh(f"{BOOT} && {before}")
    machine.trace()
    seed(machine, "#cloud-config\nruncmd: [echo own >>/trace]", "i-2", "/etc/fetched")
    machine.sh(f"rm -r /run/early-boot-config*; {BOOT}")
    assert machine.trace() == ["boothook", "own"]
    assert KEY not in (machine / "/home/capi/.ssh/authorized_keys").read_text()
