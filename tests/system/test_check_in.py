"""Azure and Scaleway from the packages, in a guest with no network device."""

import json

import pytest

from support.azure import environment
from support.node import HI, OK, REPOSITORY, SETTINGS, USER_DATA
from support.platforms import PLATFORMS, URL
from system.rig.guest import iso

pytestmark = pytest.mark.long

# One stand-in for both platforms, on the guest's loopback. It logs what it is told.
SERVE = f"""#!/usr/bin/python3
import os, signal, azure, platforms, servers
wire = azure.WireServer(platforms.PLATFORMS["azure"].service(None))
scaleway = platforms.PLATFORMS["scaleway"].service({OK!r})

def handle(request):
    reply = (wire if request.path.startswith("/m") else scaleway)(request)
    if request.command == "GET":
        return reply
    told = wire.reports[-1][0] if request.command == "POST" else request.body.decode()
    with open("/run/told", "a") as log:
        print(told, "after apply" if os.path.exists("/etc/motd") else "before apply", file=log)
    return 200, ""

servers.Server(handle, ("127.0.0.1", 8001))
signal.pause()
"""
REPORT = f"""
settle
section settings; cat {SETTINGS}
section started; started | grep check-in || true
section told; cat /run/told
section failed; systemctl --failed --no-legend
"""


def test_each_platform_hears_how_the_boot_went(new_guest, tmp_path):
    files = {
        f"/opt/{name}": (REPOSITORY / "tests/support" / name).read_text()
        for name in ("servers.py", "platforms.py", "azure.py")
    }
    files["/opt/serve"] = SERVE
    files["/etc/systemd/system/serve.service"] = "[Service]\nExecStart=/opt/serve\n"
    guest = new_guest("generic", "apply", files=files)
    arguments = f"systemd.wants=serve.service systemd.setenv={URL}=http://127.0.0.1:8001"
    label = "rd_rdfe_stable.161212-1209"
    disc = iso(tmp_path / "azure.iso", {"ovf-env.xml": environment(OK)}, "-udf", "-V", label)
    script = f"""{REPORT}
    section stranger; cd /run/early-boot-config
    setpriv --reuid 65534 cat media/{label}/ovf-env.xml || true
    section journal; journalctl -b
    early-boot-config reset; echo broken >{USER_DATA}; rm /etc/motd
    systemctl restart early-boot-config || true
    systemctl restart $(started | grep check-in)
    section again; tail -n 1 /run/told; rm {USER_DATA}
    """
    tag = PLATFORMS["azure"].dmi["chassis_asset_tag"]
    azure = guest.boot(script, cdroms=[disc], smbios=[f"type=3,asset={tag}"], kernel_args=arguments)
    assert azure.section("stranger").count("Permission denied") == 1
    assert "CANARY" not in azure.output + azure.console
    assert azure.section("again") == "NotReady before apply"

    scaleway = guest.boot(REPORT, smbios=["type=1,manufacturer=Scaleway"], kernel_args=arguments)
    for name, boot, told in [
        ("azure", azure, "Ready"),
        ("scaleway", scaleway, '{"state_detail": "booted"}'),
    ]:
        settings = json.loads(boot.section("settings"))
        assert settings.items() >= HI.items()
        facts = {"name": name, **PLATFORMS[name].facts}
        if name == "azure":  # A VM of the first generation goes by its UUID.
            facts["instance-id"] = "00000000-0000-4000-8000-000000000001"
        assert settings["platform"].items() >= facts.items()
        assert len(boot.section("started").split()) == 1, "no other platform's check-in"
        assert boot.section("told") == f"{told} after apply"
        assert boot.section("failed") == ""
