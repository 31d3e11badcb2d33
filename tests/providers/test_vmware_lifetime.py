"""guestinfo over a VM's life: vendor data, erasing what is secret, and the boots after that."""

import base64
import json

import pytest

from ebc_core.logins import sha512_crypt
from support import clouds
from support.credentials import KEY
from support.servers import site
from support.vmware import guestinfo, ovf

pytestmark = [pytest.mark.slow, pytest.mark.as_root]
USER_DATA = f"#cloud-config\nssh_authorized_keys: [{KEY}]\nruncmd: [echo CANARY]\n"
ENCODED = base64.b64encode(USER_DATA.encode()).decode()
VENDOR_DATA = "settings.motd = 'vendor'"


@pytest.fixture(autouse=True)
def _vm(node):
    clouds.make_image(node)
    node.dmi(product_uuid="4210-AB")
    ipv4 = "".join(f"  |-- {x}\n     /32 host LOCAL\n" for x in ("172.17.0.1", "192.0.2.7"))
    node.write("/proc/net/fib_trie", ipv4)
    node.write("/proc/net/route", "Iface\nens192\t00000000\t010200C0\t0003\n")


def give(node, **values):
    guestinfo(node, {f"guestinfo.{key.replace('_', '.')}": x for key, x in values.items()})


def value(node, key):
    return (node / f"/guestinfo/guestinfo.{key}").read_text()


def boot(node, command="boot", code=0):
    log = node.ebc("--variant", "vmware", command, code=code).stderr
    node.run("vmware-check-in")
    return log


@pytest.mark.parametrize(
    ("redact", "erased"),
    [
        ("", {"userdata"}),
        ("redact: [vendordata, metadata]", {"userdata", "vendordata", "metadata"}),
        ("cleanup-guestinfo: vendordata", {"userdata", "vendordata"}),
        ("redact: []", set()),
        ("redact: false", set()),
    ],
)
def test_what_is_erased_stays_in_force(node, redact, erased):
    given = {"metadata": f"instance-id: vm-7\nlocal-hostname: web\n{redact}"}
    given |= {"userdata": ENCODED, "vendordata": VENDOR_DATA}
    give(node, **given, userdata_encoding="base64")
    boot(node)
    first = node.settings()
    assert first["motd"] == "vendor" and value(node, "local-ipv4") == "192.0.2.7"
    assert {key: value(node, key) for key in given} == given | dict.fromkeys(erased, "---")
    assert "new instance" not in boot(node)
    boot(node, "rerun")
    assert node.settings() == first and clouds.keys(node) == {"debian": [KEY]}


def test_a_clone_keeps_its_logins_and_says_why_it_has_no_user_data(node):
    give(node, userdata=USER_DATA)
    boot(node)
    node.dmi(product_uuid="4210-CD")
    assert "guestinfo.userdata was erased" in boot(node, code=1)
    assert clouds.keys(node) == {"debian": [KEY]}


def test_only_what_has_been_applied_is_erased(node):
    give(node, userdata=(broken := f"{USER_DATA}users: ["))
    boot(node, code=1)
    assert value(node, "userdata") == broken
    give(node, userdata=USER_DATA)
    boot(node, "rerun")
    assert value(node, "userdata") == "---"
    give(node, userdata=(newer := f"{USER_DATA}timezone: UTC"))
    boot(node)
    assert value(node, "userdata") == newer


def test_the_vapp_properties_give_a_password_and_keep_no_secret(node):
    own = [("hostname", "web"), ("password", "CANARY'>\""), ("user-data", ENCODED)]
    give(node, ovfEnv=ovf([*own, ("other", "x > y")], [("password", "CANARY of a sibling")]))
    for command in ("boot", "rerun"):
        boot(node, command)
        _, hashed, changed, *_ = clouds.rows(node, "shadow")["debian"]
        assert sha512_crypt.matches(b"CANARY'>\"", hashed) and changed == "0"
        assert clouds.keys(node) == {"debian": [KEY]}
    secret = [(key, "---") for key in ("password", "user-data")]
    assert value(node, "ovfEnv") == ovf([own[0], *secret, ("other", "x > y")], secret[:1]).strip()


def test_the_vapp_property_seedfrom_is_followed(node, serve):
    pages = {"/meta-data": "instance-id: far\n", "/user-data": USER_DATA}
    give(node, ovfEnv=ovf([("seedfrom", serve(site(pages)).url)]))
    boot(node)
    assert node.settings()["platform"]["instance-id"] == "far"
    assert clouds.keys(node) == {"debian": [KEY]}


@pytest.mark.parametrize(("family", "is_there"), [("ipv4", True), ("ipv6", False)])
def test_wait_on_network_waits_for_a_while(node, family, is_there):
    give(node, metadata=json.dumps({"wait-on-network": {family: True}}))
    done = node.run("vmware-facts-provider", env={"EARLY_BOOT_CONFIG_TIMEOUT": "0.6"})
    assert ("wait-on-network: gave up" in done.stderr) != is_there and "4210-ab" in done.stdout
