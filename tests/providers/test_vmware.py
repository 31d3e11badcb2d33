import base64
import gzip
import json
import re

import pytest

from support import seeds
from support.node import BIN, HI, OK
from support.vmware import guestinfo, ovf

KEY, ENCODING, OVF = "guestinfo.userdata", "guestinfo.userdata.encoding", "guestinfo.ovfEnv"
B64 = base64.b64encode(OK).decode()
PACKED = base64.encodebytes(gzip.compress(OK + b"\n#" + bytes(range(33, 127)))).decode()
OTHER = base64.b64encode(b'settings.motd="other"').decode()
GZIP_NAMES = ["gzip+base64", "Gz+B64", "GzipBase64", "gzip+b64", "gz+base64", "B64", " base64\n"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, None),
        ({KEY: ""}, None),
        ({KEY: OK}, HI),
        ({KEY: OK, ENCODING: "Raw"}, HI),
        *(({KEY: PACKED, ENCODING: name}, HI) for name in GZIP_NAMES),
        ({KEY: "---", ENCODING: " "}, None),
        ({KEY: "e30K", ENCODING: "base64"}, None),
        ({OVF: ovf([(KEY, B64), (ENCODING, "base64")])}, HI),
        ({OVF: ovf([("user-data", B64)])}, HI),
        ({KEY: OK, OVF: ovf([("user-data", OTHER)])}, HI),
    ],
)
def test_guestinfo(node, values, expected):
    guestinfo(node, values)
    assert node.provide("vmware-guestinfo") == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({KEY: OK, ENCODING: "rot13"}, "unknown encoding"),
        ({KEY: OK, ENCODING: "base64"}, "must be base64"),
        ({KEY: B64}, "encoding is not set"),
    ],
)
def test_wrong_encodings(node, values, message):
    guestinfo(node, values)
    assert message in node.refusal("vmware-guestinfo")


def test_denied_is_not_unset_and_vmtoolsd_is_the_fallback(node):
    node.dmi(sys_vendor="VMware, Inc.")
    assert "install open-vm-tools" in node.refusal("vmware-guestinfo", env={"PATH": str(BIN)})
    node.tool("vmware-rpctool", "echo 'Permission denied' >&2; exit 1")
    assert "Permission denied" in node.refusal("vmware-guestinfo")
    guestinfo(node, {KEY: OK}, tool="vmtoolsd")
    assert node.provide("vmware-guestinfo") == HI


def test_a_stalled_tool_fails_and_is_not_called_on_other_platforms(node):
    node.tool("vmware-rpctool", "exec sleep 60")
    assert node.provide("vmware-guestinfo") is None
    env = {"EARLY_BOOT_CONFIG_PLATFORM": "vmware", "EARLY_BOOT_CONFIG_TIMEOUT": "0.3"}
    assert "no answer" in node.refusal("vmware-guestinfo", env=env)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        *((name, OK, HI) for name in ["user-data", "user_data", "user_dat", "USER_DAT.;1"]),
        ("README", OK, None),
        ("ovf-env.xml", ovf([("user-data", PACKED)]), HI),
        ("OVF_ENV.XML;1", "\ufeff" + ovf([("user-data", B64)], prefix=""), HI),
        ("ovf_env.xml", ovf([("user-data", B64)], [("user-data", OTHER)], "ovfenv"), HI),
        ("ovf-env.xml", ovf([], sibling=[("user-data", OTHER)]), None),
        ("ovf-env.xml", "", None),
    ],
)
def test_cd_rom(node, name, content, expected):
    node.write(f"/media/cdrom/{name}", content)
    assert node.provide("vmware-cd-rom") == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"user-data": OK, "ovf_env.xml": ovf([])}, "only one"),
        ({"ovf-env.xml": '<!DOCTYPE a [<!ENTITY b "c">]><Environment/>'}, "DTD"),
        ({"ovf-env.xml": ovf([])[:-9]}, "not valid XML"),
        ({"ovf-env.xml": "<Envelope/>"}, "not an OVF environment"),
        ({"ovf-env.xml": ovf([("user-data", B64), ("user-data", OTHER)])}, "twice"),
        ({"ovf-env.xml": ovf([(KEY, "# note settings.a=1")])}, "one comment line"),
    ],
)
def test_cd_rom_refusals(node, files, message):
    for name, content in files.items():
        node.write(f"/media/cdrom/{name}", content)
    assert message in node.refusal("vmware-cd-rom")


def test_a_nocloud_disc_for_cloud_init_is_no_data(node):
    seeds.enable_cloud_init(node)
    node.write("/media/cdrom/user-data", "#cloud-config\nhostname: a\n")
    assert "a cloud-config" in node.refusal("vmware-cd-rom")
    node.write("/media/cdrom/meta-data", "")
    done = node.run("vmware-cd-rom-user-data-provider")
    assert (done.stdout, "is a NoCloud disc" in done.stderr) == ("", True)
    node.write("/media/cdrom/user-data", "[settings")
    assert "TOML error" in node.refusal("vmware-cd-rom")
    node.write("/media/cdrom/user-data", OK)
    assert node.provide("vmware-cd-rom") == HI


def test_a_labelled_disc_is_read_once_and_only_if_the_cd_rom_has_no_payload(node):
    provider, media = "vmware-cd-rom-user-data-provider", "/run/early-boot-config/media"
    node.write(f"{media}/other/user-data", OK)
    assert node.provide("vmware-cd-rom") is None
    node.write(f"{media}/ovf env/ovf-env.xml", ovf([("user-data", OTHER)]))
    node.write("/media/cdrom/README", "an installer")
    assert node.provide("vmware-cd-rom") == {"motd": "other"}
    node.write(f"{media}/user_data/user-data", OK)
    node.write("/media/cdrom/user-data", OK)
    done = node.run(provider)
    assert json.loads(done.stdout) == {"json": HI, "desc": "/media/cdrom/user-data"}
    assert re.findall(r"warn: (.*) is not read", done.stderr) == [f"{media}/ovf env/ovf-env.xml"]


def test_a_key_or_property_that_is_not_read_gets_a_warning(node):
    guestinfo(
        node, {f"guestinfo.{name}.config.data": f"#{name}" for name in ("ignition", "coreos")}
    )
    assert "coreos.config.data is ignored" in node.run("vmware-guestinfo-user-data-provider").stderr
    node.write("/media/cdrom/ovf-env.xml", ovf([("userData", B64)]))
    assert "userData is not read" in node.run("vmware-cd-rom-user-data-provider").stderr
