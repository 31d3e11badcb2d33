"""A node that booted with release 0.1.0 gets today's RPMs, and -cloud with them."""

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
    cat /etc/hostname /etc/edited /etc/passwd /etc/shadow /etc/fstab
    find /home /root/.ssh /etc/sudoers.d /etc/ssh/sshd_config.d /etc/systemd/network \
        /var/lib/bottlerocket /var/lib/early-boot-config -type f -printf '%p %T@\\n' 2>&1 | sort
}
"""
UPGRADE = f"""{SNAPSHOT}
echo "by hand" >/etc/edited
snapshot before
section upgrade; rpm --upgrade --nodeps /opt/rpms/*; {NAME} --version
snapshot after
"""
NEXT_BOOT = f"""{SNAPSHOT}
snapshot after
section name; hostname
section ran; systemctl list-units --all --plain --no-legend '{NAME}*.service' 'ebc-*.service' |
    while read unit rest; do
        [ "$(systemctl show -P ExecMainStartTimestampMonotonic $unit)" = 0 ] || echo $unit
    done
section status; {NAME} status --wait
"""


def test_an_upgrade_runs_nothing_again_and_opens_no_door(new_guest, released, repository, tmp_path):
    files = {USER_DATA: SETTINGS} | {
        f"/opt/rpms/{rpm.name}": rpm.read_bytes()
        for rpm in repository.folder.glob(f"RPMS/*/{NAME}*")
        if "-cluster-" not in rpm.name and "-publish-" not in rpm.name
    }
    guest = new_guest("generic", packages=released, files=files)
    first = guest.boot(UPGRADE)
    assert "0.1.0" not in first.section("upgrade").splitlines()[-1]
    assert "/home/core/.ssh/authorized_keys" in first.section("before")
    assert first.section("after") == first.section("before")

    meta_data = f"instance-id: new\nlocal-hostname: new-name\npublic-keys: [{OTHER_KEY}]\n"
    seed = seed_makers.cloud_localds(tmp_path / "seed", "#!/bin/sh\nrm /etc/edited", meta_data, "")
    second = guest.boot(NEXT_BOOT, cdroms=[seed])
    assert second.section("after") == first.section("before")
    assert second.section("name") == "old-name"
    # This image lacks two host keys. Making those is the one thing that -cloud does here.
    assert second.section("ran").split() == ["ebc-host-keys.service"]
