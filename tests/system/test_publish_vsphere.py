"""ebc-publish against govmomi's simulator, whose extraConfig goes to the guestinfo provider."""

import base64
import gzip
import os
import shutil
import ssl
from urllib.parse import quote

import pytest
from pyVim.connect import SmartConnect
from pyVmomi import vim

from support import servers, vmware
from support.ignition import config, file
from support.node import HI, OK
from support.publishing import PROGRAM, refusal
from system.rig import publishing
from system.rig.publishing import PASSWORD, USER

pytestmark = pytest.mark.long

NAME = "DC0_H0_VM0"
PATH = f"/DC0/vm/{NAME}"
IGNITION = config(files=[file("/a", "b")])
PROVISIONED = {"provision": {"files": {"/a": {"contents": "b", "overwrite": False}}}}


@pytest.fixture
def find(node, tmp_path):
    """find(path) gives a VM of a simulator that the node's environment names."""
    with publishing.vcenter(tmp_path) as server:
        node.env |= {"GOVC_URL": server.url, "GOVC_TLS_CA_CERTS": str(server.ca)}
        node.env |= {"GOVC_USERNAME": USER, "GOVC_PASSWORD": PASSWORD}
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(server.ca)
        login = {"user": USER, "pwd": PASSWORD, "sslContext": tls}
        service = SmartConnect(host="127.0.0.1", port=server.port, **login)
        yield service.content.searchIndex.FindByInventoryPath


def publish(node, *arguments, vm=NAME, data=OK, **options):
    return node.run(PROGRAM, "vsphere", "--vm", vm, *arguments, stdin=data.decode(), **options)


def guestinfo(vm):
    """The simulator appends where vSphere replaces, and keeps the blanks that vSphere removes."""
    latest = {option.key: option.value for option in vm.config.extraConfig}
    return {key: value for key, value in latest.items() if value and key.startswith("guestinfo.")}


def set_by_hand(vm, values):
    options = [vim.option.OptionValue(key=key, value=value) for key, value in values.items()]
    assert vm.ReconfigVM_Task(vim.vm.ConfigSpec(extraConfig=options)).info.state == "success"


def boot(node, vm):
    shutil.rmtree(node / "guestinfo", ignore_errors=True)
    vmware.guestinfo(node, guestinfo(vm))
    return node.provide("vmware-guestinfo")


def test_each_format_replaces_the_other(node, find):
    vm, unrelated = find(PATH), {"guestinfo.metadata": "kept"}
    set_by_hand(vm, unrelated | {"guestinfo.coreos.config.data": IGNITION})
    rounds = [
        (OK, "guestinfo.userdata", HI),
        (IGNITION.encode(), "guestinfo.ignition.config.data", PROVISIONED),
        (OK, "guestinfo.userdata", HI),
    ]
    for data, key, settings in rounds:
        assert publish(node, node.write("/in.gz", gzip.compress(data))).stdout == f"{PATH}\n"
        values = guestinfo(vm)
        assert gzip.decompress(base64.b64decode(values.pop(key))) == data
        assert values == unrelated | {f"{key}.encoding": "gzip+base64"}
        assert boot(node, vm) == settings
        assert publish(node, "--show").stdout == data.decode()
    assert vm.runtime.powerState == "poweredOff"

    publish(node, "--clear")
    assert guestinfo(vm) == unrelated
    assert boot(node, vm) is None
    assert publish(node, "--show").stdout == ""


def test_show_gives_both_layers_that_a_guest_would_read(node, find):
    vm = find(PATH)
    set_by_hand(vm, {"guestinfo.ignition.config.data": IGNITION, "guestinfo.userdata": OK.decode()})
    node.write("/media/cdrom/user-data", publish(node, "--show").stdout)
    assert node.provide("vmware-cd-rom") == boot(node, vm) == HI | PROVISIONED


def test_power_on_and_the_warnings(node, find):
    assert "warn" not in publish(node, "--power-on").stderr
    assert find(PATH).runtime.powerState == "poweredOn"
    large = f'settings.motd = "{os.urandom(70_000).hex()}"'.encode()
    again = publish(node, "--power-on", data=large)
    assert "is running" in again.stderr
    assert "only 65,536 are sure" in again.stderr


def test_finding_a_vm(node, find):
    vm = find(PATH)
    for wanted in (PATH, f"vm/{NAME}", vm.config.uuid.upper(), vm.config.instanceUuid):
        assert publish(node, vm=wanted).stdout == f"{PATH}\n"
    for wanted in ("a/b <&>", "DC0_C0_APP0_VM0"):
        path = publish(node, vm=wanted).stdout.strip()
        assert path == f"/DC0/vm/{wanted.replace('/', '%2f')}"
        assert publish(node, "--show", vm=path).stdout == OK.decode()

    twins = ["/DC0/vm/twin", "/F0/DC1/vm/F0/twin"]
    message = refusal(node, "vsphere", "--vm=twin", stdin=OK.decode())
    assert all(f"{path} ({find(path).config.instanceUuid})" in message for path in twins)
    assert [guestinfo(find(path)) for path in twins] == [{}, {}]
    assert publish(node, vm="twin", env={"GOVC_DATACENTER": "DC1"}).stdout == f"{twins[1]}\n"
    assert "sees no VM 'H0_VM0'" in refusal(node, "vsphere", "--vm=H0_VM0", "--show")


def test_tls_is_verified_unless_told_otherwise(node, find):
    del node.env["GOVC_TLS_CA_CERTS"]
    for env in ({}, {"GOVC_INSECURE": "false"}):
        assert "is not trusted" in refusal(node, "vsphere", "--vm", NAME, "--clear", env=env)
    publish(node, "--insecure")
    assert publish(node, "--show", env={"GOVC_INSECURE": "1"}).stdout == OK.decode()


def test_a_login_in_the_url(node, find):
    url = node.env["GOVC_URL"].replace("https://", f"{USER}:{quote(PASSWORD)}@") + "/sdk"
    publish(node, env={"GOVC_URL": url, "GOVC_USERNAME": "", "GOVC_PASSWORD": ""})
    assert boot(node, find(PATH)) == HI


def test_each_failure_is_one_line(node, find, serve):
    def failure(*arguments, vm=NAME, code=1, **env):
        return refusal(node, "vsphere", "--vm", vm, "--clear", *arguments, env=env, code=code)

    down = f"127.0.0.1:{servers.free_port()}"
    assert "does not accept the login" in failure(GOVC_PASSWORD="WRONG-CANARY")
    assert "grant VirtualMachine.Config.AdvancedConfig" in failure(vm="forbidden")
    assert f"cannot reach {down}: Connection refused" in failure(GOVC_URL=f"u:CANARY@{down}")
    assert "no reply in time" in failure("--timeout=1", GOVC_URL=serve(lambda _: servers.HANG).url)
    for reply in ((404, ""), (200, "Welcome")):
        other = serve(lambda _, reply=reply: reply)
        assert "does not answer as vSphere does" in failure(GOVC_URL=other.url)
    assert "set GOVC_URL" in failure(GOVC_URL="", code=2)
    assert "set GOVC_USERNAME and GOVC_PASSWORD" in failure(GOVC_PASSWORD="", code=2)
