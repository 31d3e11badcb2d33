"""A Debian 13 that the real cloud-init has set up, before and after the swap."""

import shutil
from types import SimpleNamespace

import pytest

from system.rig.guest import PATIENT
from system.rig.logins import owners_seed, ssh_as

PACKAGES = "early-boot-config-nocloud early-boot-config-cloud"
MAC, DATA = "52:54:00:00:00:01", "/dev/disk/by-id/virtio-data"
USER_DATA = f"""
ssh_genkeytypes: [ed25519]
bootcmd: ['echo boot >>/var/boots']
runcmd: ['cat /var/lib/cloud/data/instance-id >>/srv/data/runs']
write_files: [{{path: /etc/app.conf, content: "from user data\\n"}}]
fs_setup: [{{device: {DATA}, filesystem: ext4, label: data, overwrite: true}}]
mounts: [[LABEL=data, /srv/data]]
"""
REPORT = """
section runs; cat /srv/data/runs
section boots; wc -l </var/boots
section identity; cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub
section files; cat /etc/app.conf /etc/hostname /etc/passwd /etc/shadow /etc/fstab
find /home /root/.ssh /etc/sudoers.d /etc/ssh /etc/netplan /etc/systemd/network -type f \
    -printf '%p %T@\\n' | sort
"""
SWAP = f"""
cloud-init status --wait || :
echo "by hand" >/etc/app.conf
{REPORT}
section swap
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /opt/debs/*.deb
"""
LATER = f"""
section status; early-boot-config status --wait || :
{REPORT}
section failed; systemctl list-units --failed --plain --no-legend
section log; journalctl -b -o short-monotonic -u ebc-apply -u early-boot-config
"""


@pytest.mark.long
def test_nothing_runs_again_until_the_id_changes(debs, debian_image, new_guest, private, tmp_path):
    def prepare(root):
        """Leave our packages in /opt/debs, with what they need of Debian's installed."""
        plan = debs.apt(root, f"install --no-install-recommends --simulate {PACKAGES}").splitlines()
        names = {line.split()[1] for line in plan if line.startswith("Inst ")}
        ours = [deb for deb in debs.built if deb.name.partition("_")[0] in names]
        debs.install(root, *(name for name in names if not name.startswith("early-boot-config")))
        (root / "opt/debs").mkdir()
        for deb in ours:
            shutil.copy(deb, root / "opt/debs")

    files = {"/etc/cloud/cloud.cfg.d/90-rig.cfg": "datasource_list: [NoCloud]\n"} | PATIENT
    packages = SimpleNamespace(install=prepare)
    guest = new_guest(base=debian_image, packages=packages, files=files, disks={"data": 100})
    private.add_tap("192.0.2.1/24")

    def boot(script, id, owner, address):
        seed, opened = owners_seed(tmp_path, id, owner, MAC, address, USER_DATA), []

        def log_in():
            opened.extend(
                each for each in ("alice", "bob") if ssh_as(private, tmp_path, each, address)
            )

        done = guest.boot(script, cdroms=[seed], network=private, while_up=log_in, timeout=600)
        print(done.output)
        assert opened == [owner]
        return done

    before, after = (boot(script, "one", "alice", "192.0.2.2") for script in (SWAP, LATER))
    for name in ("runs", "identity", "files"):
        assert after.section(name) == before.section(name)
    assert (before.section("runs"), after.section("boots")) == ("one", "2")
    assert after.section("status").startswith("ok") and not after.section("failed")

    edited = boot(LATER, "two", "bob", "192.0.2.3")
    assert edited.section("status").startswith("ok")
    assert edited.section("runs").split() == ["one", "two"]
    assert edited.section("identity") == before.section("identity")
