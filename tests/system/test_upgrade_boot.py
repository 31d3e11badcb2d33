"""A node that booted with an earlier release gets all of today's RPMs, -cloud among them."""

from ebc_core import __version__
from support.node import USER_DATA
from support.seeds import KEY, OTHER_KEY
from system.rig import seed_makers
from system.rig.rpms import NAME

SETTINGS = f"""[settings.provision]
files."/etc/hostname" = {{ contents = "old-name", overwrite = true }}
files."/etc/edited".contents = "from user data"
users.core.ssh-authorized-keys = ["{KEY}"]
"""
SNAPSHOT = """
snapshot() {
    section $1
    cat /etc/hostname /etc/edited /etc/passwd /etc/shadow /etc/fstab /etc/ssh/ssh_host_rsa_key.pub
    find /home /root/.ssh /etc/sudoers.d /etc/ssh/sshd_config.d /etc/systemd/network \
        /var/lib/bottlerocket /var/lib/early-boot-config -type f \
        ! -name host-key-owner ! -name instance.json ! -name disks-seen.json \
        -printf '%p %T@\\n' 2>&1 | sort
}
"""
UPGRADE = f"""{SNAPSHOT}
settle
echo "by hand" >/etc/edited
snapshot before
section upgrade; rpm --upgrade --nodeps /opt/rpms/*
section version; rpm --query --queryformat '%{{VERSION}}-%{{RELEASE}} ' {NAME}; {NAME} --version
snapshot after
"""
NEXT_BOOT = f"""{SNAPSHOT}
settle
snapshot after
section name; hostname
section keys; ls /etc/ssh/ssh_host_*_key
section failed; systemctl list-units --failed --plain --no-legend
section status; {NAME} status --wait
"""


def test_an_upgrade_runs_nothing_again_and_opens_no_door(new_guest, released, repository, tmp_path):
    files = {USER_DATA: SETTINGS} | {
        f"/opt/rpms/{rpm.name}": rpm.read_bytes()
        for rpm in repository.folder.glob(f"RPMS/*/{NAME}*")
        if "-cluster-" not in rpm.name and "-publish-" not in rpm.name
    }
    cloud = ["cloud"] if any("-cloud-" in rpm.name for rpm in released.built) else []
    guest = new_guest("generic", *cloud, packages=released, files=files)
    first = guest.boot(UPGRADE)
    package, *_, program = first.section("version").split()
    assert (package, program) == (f"{__version__}-1", __version__)
    assert "/home/core/.ssh/authorized_keys" in first.section("before")
    assert first.section("after") == first.section("before")

    meta_data = f"instance-id: new\nlocal-hostname: new-name\npublic-keys: [{OTHER_KEY}]\n"
    seed = seed_makers.cloud_localds(tmp_path / "seed", "#!/bin/sh\nrm /etc/edited", meta_data, "")
    second = guest.boot(NEXT_BOOT, cdroms=[seed])
    assert second.section("after") == first.section("before")
    assert second.section("name") == "old-name"
    assert len(second.section("keys").split()) == 3, "-cloud makes the host keys that are missing"
    assert second.section("failed") == ""
