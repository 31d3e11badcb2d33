"""A Debian 13 image in which one apt command has put this suite in cloud-init's place."""

from system.rig.commands import run
from system.rig.guest import iso

USER_DATA = """#cloud-config
users:
- default
- {name: deploy, sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [%s]}
timezone: Europe/Oslo
write_files:
- {path: /etc/hello, content: "from a file\\n"}
runcmd:
- sleep 5; echo from a command in $(cloud-init query v1.local_hostname) >>/etc/hello
- echo some output
"""
VENDOR_DATA = 'settings.provision.files."/etc/vendor".contents = "from vendor data\\n"'
NETWORK = """version: 2
ethernets:
  lan: {match: {macaddress: "52:54:00:00:00:01"}, addresses: [192.0.2.2/24]}
"""
# Each keeps what it finds when it starts. Units that wait for cloud-init are enabled in both ways.
AFTER = {"cloud-final.service": "multi-user.target", "cloud-init.target": "cloud-init.target"}
UNIT = """[Unit]
After={after}
[Service]
Type=oneshot
ExecStart=sh -c 'cat /etc/hello /var/lib/cloud/instance/boot-finished >/run/after-{after}'
"""
REPORT = """
section status; early-boot-config status --wait
systemctl start cloud-init.target
until [ -s /run/after-cloud-init.target ]; do sleep 1; done
section after; cat /run/after-cloud-*
section names; systemctl is-active cloud-init.service cloud-config.target cloud-final.service
section output; cat /var/log/cloud-init-output.log
section warnings; early-boot-config status --strict
section host-key; cat /etc/ssh/ssh_host_rsa_key.pub
section failed; systemctl list-units --failed --plain --no-legend
section units; journalctl -b -o cat _PID=1 |
    grep -E 'ordering cycle|(ebc-|early-boot).*:[0-9]+:' || :
"""


def test_the_owner_logs_in_and_finds_the_cloud_config_applied(
    debs, debian_image, new_guest, private, tmp_path
):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "owner", "-f", tmp_path / "key")
    key = (tmp_path / "key.pub").read_text().strip()
    files = {
        "user-data": USER_DATA % key,
        "meta-data": f"instance-id: one\nlocal-hostname: web-1\npublic-keys: [{key}]\nnote: a\n",
        "vendor-data": VENDOR_DATA,
        "network-config": NETWORK,
    }
    seed = iso(tmp_path / "seed.iso", files, "-volid", "cidata", "-joliet", "-rock")
    guest = new_guest("generic", "cloud", base=debian_image, packages=debs)
    images_key = (guest.root / "etc/ssh/ssh_host_rsa_key.pub").read_text().split()[1]
    for after, target in AFTER.items():
        unit = guest.root / f"etc/systemd/system/after-{after.partition('.')[0]}.service"
        unit.write_text(UNIT.format(after=after))
        (wants := unit.with_name(f"{target}.wants")).mkdir(exist_ok=True)
        (wants / unit.name).symlink_to(f"../{unit.name}")
    private.add_tap("192.0.2.1/24")
    ssh = (
        *("ssh", "-F", "none", "-i", tmp_path / "key", "-oBatchMode=yes", "-oIdentitiesOnly=yes"),
        *(f"-oUserKnownHostsFile={tmp_path}/known", "-oStrictHostKeyChecking=accept-new"),
    )
    answers = {}

    def log_in():
        for user in ("debian", "deploy"):
            command = "hostname; sudo -n id -un; date -d @0 +%Z; cat /etc/hello /etc/vendor"
            answers[user] = private.run(*ssh, f"{user}@192.0.2.2", command).splitlines()
        command = "cloud-init status --wait; cloud-id; cloud-init query ds.meta_data.note; groups"
        answers["cloud-init"] = private.run(*ssh, "debian@192.0.2.2", command).splitlines()

    boot = guest.boot(REPORT, cdroms=[seed], network=private, while_up=log_in)
    expected = ["web-1", "root", "CET", "from a file", "from a command in web-1"]
    *said, groups = answers.pop("cloud-init")
    expected.append("from vendor data")
    assert answers == {"debian": expected, "deploy": expected}
    assert [said[0].lstrip("."), *said[1:]] == [
        "status: done",
        "nocloud",
        "redacted for non-root user",
    ]
    assert {"adm", "sudo", "video"} <= set(groups.split()), "as the image's cloud.cfg says"
    assert boot.section("after").count("from a command") == boot.section("after").count("25.1") == 2
    assert boot.section("names").split() == ["active"] * 3
    assert "some output" in boot.section("output")
    assert boot.section("host-key").split()[1] != images_key
    assert (boot.section("failed"), boot.section("units")) == ("", "")
