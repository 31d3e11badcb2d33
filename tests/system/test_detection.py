"""On the same machine, we detect the platforms that cloud-init's ds-identify does."""

import json
import re
import sys

import pytest

from ebc_core import state
from ebc_core.state import REPORTS
from support.node import REPOSITORY
from support.platforms import PLATFORMS, URL
from system.rig.cache import unpacked

# cloud-init's name for each platform, and ours in 35-NAME-facts. Version 22.4 does not know Akamai.
SAME_NAME = "Azure CloudStack DigitalOcean Exoscale Hetzner LXD NoCloud OpenNebula OpenStack Oracle"
NAMES = {
    name: name.lower() for name in f"{SAME_NAME} Scaleway UpCloud Vultr Ec2 GCE VMware".split()
}
NAMES |= {"AliYun": "alibaba", "ConfigDrive": "openstack"}
SEED = {"meta-data": "instance-id: a", "user-data": ""}
EC2_UUID = "ec2e1916-9099-7caf-fd21-012345abcdef"


def machine(platform=None, cmdline="", label="", files=None, virt="kvm", **dmi):
    """`files` are on the disc with this label, or in the root if there is none."""
    name = f"{platform}-{cmdline}{label}{'-'.join(dmi.values())}"
    return pytest.param(platform, cmdline, label, files or {}, virt, dmi, id=name)


MACHINES = [
    *(
        machine(row.module or name, **row.dmi)
        for name, row in PLATFORMS.items()
        if name not in ("akamai", "aws", "ec2-compatible", "lxd")
    ),
    machine("ec2", sys_vendor="Amazon EC2", product_uuid=EC2_UUID, product_serial=EC2_UUID),
    machine(
        "ec2",
        virt="xen",
        sys_vendor="Xen",
        files={"/sys/hypervisor/uuid": f"{EC2_UUID}\n"},
        product_uuid=EC2_UUID,
    ),
    machine("ec2", product_serial="srv-1.gb1.brightbox.com"),
    machine("ec2", chassis_asset_tag="vm.zstack.io"),
    machine("ec2", sys_vendor="e24cloud"),
    machine("gce", product_serial="GoogleCloud-0A1B"),
    machine("azure", virt="microsoft", label="rd_rdfe_stable.1", files={"ovf-env.xml": "<a/>"}),
    machine("vultr", cmdline="vultr"),
    machine("scaleway", cmdline="scaleway"),
    machine("vmware", virt="vmware", product_name="VMware7,1"),
    machine("nocloud", label="cidata", files=SEED),
    machine("nocloud", label="CIDATA", files=SEED),
    machine("nocloud", files={f"/var/lib/cloud/seed/nocloud/{n}": t for n, t in SEED.items()}),
    machine("nocloud", cmdline="ds=nocloud;i=a"),
    machine("nocloud", cmdline="ds=nocloud-net;i=a"),
    machine("nocloud", product_serial="ds=nocloud;i=a"),
    machine("openstack", product_name="OpenStack Nova"),
    machine("openstack", product_name="OpenStack Compute"),
    *(
        machine("openstack", chassis_asset_tag=tag)
        for tag in ("OpenStack Nova", "OpenTelekomCloud", "SAP CCloud VM", "HUAWEICLOUD")
    ),
    machine("openstack", label="config-2", files={"openstack/latest/meta_data.json": "{}"}),
    machine("opennebula", label="CONTEXT", files={"context.sh": "SET_HOSTNAME='a'"}),
    machine(
        "lxd",
        board_name="LXD",
        files={"/sys/class/virtio-ports/vport0p1/name": "org.linuxcontainers.lxd"},
    ),
    # Near misses.
    machine(sys_vendor="QEMU", product_name="Standard PC (Q35 + ICH9, 2009)"),
    machine(files={"/sys/class/virtio-ports/vport0p1/name": "org.qemu.guest_agent.0"}),
    machine(virt="microsoft", sys_vendor="Microsoft Corporation", product_name="Virtual Machine"),
    machine(virt="xen", sys_vendor="Xen", files={"/sys/hypervisor/uuid": f"0{EC2_UUID[1:]}\n"}),
    machine(virt="oracle", sys_vendor="Oracle Corporation", product_name="VirtualBox"),
    machine(virt="none", sys_vendor="Google", product_name="Eve"),
    machine(sys_vendor="Hetzner Online", product_name="Alibaba Cloud"),
    machine(cmdline="vultr.debug=1 noscaleway odds=nocloud"),
    machine(label="cidata2", files=SEED),
]


@pytest.fixture(scope="module")
def ds_identify():
    return unpacked("cloud-init") / "usr/lib/cloud-init/ds-identify"


@pytest.mark.parametrize(("platform", "cmdline", "label", "files", "virt", "dmi"), MACHINES)
def test_ds_identify_agrees(node, serve, ds_identify, platform, cmdline, label, files, virt, dmi):
    fields = ("sys_vendor", "product_name", "product_serial", "product_uuid", "board_name")
    node.dmi(**dict.fromkeys((*fields, "chassis_asset_tag"), "Unset") | dmi)
    node.write("/proc/cmdline", f"ro {cmdline}\n")
    for name, content in files.items():
        node.write(f"{state.MEDIA}/{label.lower()}/{name}" if label else name, content)
    node.write("/etc/cloud/cloud.cfg", f"datasource_list: [ {', '.join(NAMES)} ]\n")
    node.tool("systemd-detect-virt", f"echo {virt}")
    node.tool("uname", "echo Linux host 6.1.0 '#1' x86_64 GNU/Linux")
    node.tool("blkid", f"printf 'DEVNAME=/dev/vdb\\nLABEL={label or 'root'}\\nTYPE=iso9660\\n'")
    node.tool(
        "vmware-rpctool",
        """[ "$1" = 'info-get guestinfo.metadata' ] && exec echo 'instance-id: a'
        echo 'No value found' >&2; exit 1""",
    )

    node.run("sh", ds_identify, env={"PATH_ROOT": str(node.root)}, code=None)
    assert "[up " in (node / "/run/cloud-init/ds-identify.log").read_text()
    theirs = re.findall(r"\w+", (node / "/run/cloud-init/cloud.cfg").read_text())

    # A provider that takes the machine for its own has data, or asks this server and fails.
    env = {URL: serve(lambda _: (400, "")).url, "AWS_EC2_METADATA_DISABLED": ""}
    node.ebc("--variant", "generic", env=env, code=None)
    runs = json.loads((node / REPORTS["gather"]).read_text())["providers"]
    active = [run["name"] for run in runs if run["outcome"] != "no data"]
    ours = {name[3:-6].removesuffix("-compatible") for name in active if name.endswith("-facts")}
    assert ours == {NAMES[name] for name in theirs if name in NAMES} == {platform} - {None}


FIND_ROUTER = """
import sys
from ebc_core.runtime.retry import Unreachable
from ebc_providers.sources import cloudstack
from support import platforms, servers

for last in "123":
    real = platforms.PLATFORMS["cloudstack"].service(None)
    servers.Server(real if last in sys.argv[1] else servers.site({}), (f"192.0.2.{last}", 80))
try:
    print(cloudstack._router())
except Unreachable:
    print("not yet")
"""


def test_cloudstack_is_found_by_name_lease_or_route_and_no_other_router_is_believed(node, private):
    private.ip(*(f"address add 192.0.2.{last}/32 dev lo" for last in "123"))
    private.run("mount", "--bind", node.write("/hosts", "192.0.2.1 data-server\n"), "/etc/hosts")
    node.write("/run/systemd/netif/leases/2", "SERVER_ADDRESS=192.0.2.2\n")
    private.ip("route add default via 192.0.2.9 dev eth0 onlink metric 9")
    private.ip("address add 192.0.2.3/24 dev eth0", "route add default via 192.0.2.3 metric 1")
    node.write("/proc/net/route", private.run("cat", "/proc/net/route"))
    node.env["PYTHONPATH"] = str(REPOSITORY / "tests")
    found = [
        node.run(*private.prefix, sys.executable, "-c", FIND_ROUTER, serving).stdout.strip()
        for serving in ("123", "23", "3", "none")
    ]
    assert found == ["192.0.2.1", "192.0.2.2", "192.0.2.3", "not yet"]
