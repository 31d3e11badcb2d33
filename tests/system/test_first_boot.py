"""The RPMs and their units, booted."""

import base64
import gzip
import json

import pytest

from support.node import DEFAULTS, MARKER, OVERRIDES, REPOSITORY, SETTINGS, USER_DATA
from system.rig.guest import iso

FW_CFG = "opt/com.coreos/config"
UNITS = "/etc/systemd/system"
DROPIN = f"{UNITS}/early-boot-config.service.d/test.conf"
REPORT = f"""
section settings; cat {SETTINGS} || true
section marker; ls {MARKER} 2>/dev/null || true
section status; early-boot-config status || true
section failed; systemctl list-units --failed --plain --no-legend | cut -d' ' -f1
section started; started
"""
FOLLOWER = f"""
[Unit]
Wants=early-boot-config.target
After=early-boot-config.target
[Service]
Type=oneshot
ExecStart=cp {SETTINGS} /run/followed
[Install]
WantedBy=multi-user.target
"""


def delivered(boot):
    assert (boot.section("failed"), boot.section("marker")) == ("", MARKER), boot.console
    return json.loads(boot.section("settings"))


def layers(*names):
    """User data for each name, and the settings that only merging in this order gives."""
    data = {
        name: "".join(f'settings.order.{key} = "{name}"\n' for key in names[max(at - 1, 0) :])
        for at, name in enumerate(names)
    }
    return data, {"order": dict(zip(names, [*names[1:], names[-1]], strict=True))}


def services(data):
    """Stand-ins for three platforms. The servers, on the guest's loopback, start after the run."""
    packed = base64.b64encode(gzip.compress(data["gce"].encode()))
    files = {
        f"/opt/{name}": (REPOSITORY / "tests/support" / name).read_text()
        for name in ("servers.py", "gce.py")
    }
    files["/opt/serve"] = f"""#!/usr/bin/python3
import signal, gce, servers
servers.Server(servers.imds({data["imds"]!r}), ("127.0.0.1", 8001))
servers.Server(gce.metadata({packed!r}, "base64"), ("::1", 8002))
signal.pause()
"""
    files[f"{UNITS}/serve.service"] = """
    [Service]
    ExecStartPre=sh -c 'until journalctl -u early-boot-config | grep -q waiting; do sleep 4; done'
    ExecStart=/opt/serve
    TimeoutStartSec=infinity
    """
    files["/usr/bin/vmware-rpctool"] = f"""#!/bin/sh
    [ "$1" != "info-get guestinfo.userdata" ] || exec echo '{data["guestinfo"]}'
    echo "No value found" >&2; exit 1
    """
    files[DROPIN] = """
    [Unit]
    Wants=serve.service
    [Service]
    Environment=AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:8001
    Environment=GCE_METADATA_HOST=[::1]:8002 EARLY_BOOT_CONFIG_PLATFORM=vmware
    Environment=PYTHONHOME=/nowhere
    """
    return files


def test_only_a_first_boot_reads_user_data_and_its_providers_cannot_write(new_guest, tmp_path):
    order = "defaults", "file", "cd", "imds", "gce", "fw_cfg", "guestinfo", "overrides"
    data, expected = layers(*order)
    files = {DEFAULTS: data["defaults"], USER_DATA: data["file"], OVERRIDES: data["overrides"]}
    files["/etc/early-boot-config/data-providers.d/50-writer"] = "#!/bin/sh\n! touch /etc/written"
    files[f"{UNITS}/follower.service"] = FOLLOWER
    guest = new_guest("generic", files=files | services(data))
    guest.systemctl("enable", "follower.service")
    disc = iso(tmp_path / "cd.iso", {"user-data": data["cd"]})
    followed = f"cmp {SETTINGS} /run/followed\n"
    checks = """
    section verify; units=$(find /usr/lib/systemd/system -maxdepth 1 -type f \\
        '(' -name 'early-boot-config*' -o -name 'ebc-*' ')')
    systemd-analyze verify --man=no $units
    section compiled; find /usr/lib/python3/dist-packages/ebc_* -newer /proc/1
    section stranger; setpriv --reuid 65534 cat /media/cdrom/user_dat || true
    section settled; settle
    """
    first = guest.boot(followed + REPORT + checks, cdroms=[disc], fw_cfg={FW_CFG: data["fw_cfg"]})
    settings = delivered(first)
    assert settings.pop("platform")["name"] == "vmware"  # The last of the three.
    assert settings == expected | {"aws": {"region": "eu-west-1"}}
    assert "'/etc/written': Read-only file system" in first.console
    assert first.section("started") != ""
    assert (first.section("verify"), first.section("compiled")) == ("", "")
    assert "Permission denied" in first.section("stranger")
    assert "moved" not in first.section("status")

    # The disk is cloned to a machine with user data of its own.
    clone = {"machine": 2, "cdroms": [disc], "fw_cfg": {FW_CFG: 'settings.motd = "clone"'}}
    reset = f"""
    section reset; early-boot-config reset; rm {DROPIN}; systemctl daemon-reload
    systemctl restart early-boot-config.service ebc-apply.service
    section settings-again; cat {SETTINGS}
    section status-again; early-boot-config status --wait
    """
    second = guest.boot(followed + REPORT + reset, **clone)
    assert delivered(second) == delivered(first)
    assert second.section("started") == ""
    assert "This disk has moved to another machine" in second.section("status")
    assert json.loads(second.section("settings-again"))["motd"] == "clone"
    assert "moved" not in second.section("status-again")


@pytest.mark.long
def test_metal_waits_for_no_network(new_guest):
    never = "[Service]\nType=oneshot\nExecStart=sleep infinity\n[Unit]\nDefaultDependencies=no\n"
    never += "Before=network-online.target\n[Install]\nWantedBy=network-online.target\n"
    files = {USER_DATA: 'settings.motd = "hi"', f"{UNITS}/never-online.service": never}
    guest = new_guest("metal", files=files)
    guest.systemctl("enable", "never-online.service")
    script = f"{REPORT}section jobs; systemctl list-jobs"
    on = guest.boot(script, kernel_args="systemd.wants=network-online.target")
    assert delivered(on) == {"motd": "hi"}
    assert "network-online.target" in on.section("jobs")
