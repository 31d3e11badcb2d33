"""Twin machines on a platform's stand-in. Each is told its loopback address, and knows no other."""

import json
import shutil

from support.node import BIN, REPOSITORY, SETTINGS
from support.platforms import URL
from system.rig.twin_machines import SEED, Machine

_CLOUD = REPOSITORY / "packaging/user-data.d/10-cloud.toml"
_WITH_A_URL = ("Ec2", "GCE", "OpenStack")
_RPCTOOL = """#!/bin/sh
set -- $1
[ "$1" = info-get ] || exit 0
cat "$(dirname "$0")/../../../guestinfo/$2" 2>/dev/null && exit
echo "No value found" >&2; exit 1
"""
# cloud-init has no setting for some of its addresses, and these machines have no DHCP server.
_THEIR_BOOT = """
import json, re, requests, sys, types, yaml
from cloudinit import distros, stages
from cloudinit.cmd.main import main
from cloudinit.net import ephemeral, netplan, network_state
from cloudinit.sources import DataSourceAzure, DataSourceEc2, DataSourceGCE, DataSourceOpenStack
from cloudinit.sources import DataSourceCloudStack, DataSourceDigitalOcean, DataSourceOpenNebula
from cloudinit.sources.azure import imds

url = sys.argv[1]
send = requests.Session.request
requests.Session.request = lambda self, **given: send(
    self, **given | {"url": re.sub("^http://[^/]+", url, given["url"])}
)
for kind in (ephemeral.EphemeralDHCPv4, ephemeral.EphemeralIPNetwork):
    kind.__enter__, kind.__exit__ = lambda _: {"fixed-address": "192.0.2.7"}, lambda *_: None
DataSourceCloudStack.get_vr_address = lambda _: "127.0.0.1"
DataSourceCloudStack.CloudStackPasswordServerClient._do_request = lambda _, asked: (
    requests.get(url, headers={"DomU_Request": asked}).text  # It would run wget.
)
DataSourceCloudStack.DataSourceCloudStack._get_domainname = lambda _: ""
DataSourceDigitalOcean.BUILTIN_DS_CONFIG["use_ip4LL"] = False
DataSourceOpenNebula.DEFAULT_PARSEUSER = None
imds.IMDS_URL = f"{url}/metadata"
DataSourceGCE.GUEST_ATTRIBUTES_URL = f"{url}/guest-attributes"
DataSourceEc2.DataSourceEc2.metadata_urls = DataSourceOpenStack.DEF_MD_URLS = [url]
DataSourceEc2.DataSourceEc2Local.perform_dhcp_setup = False
DataSourceGCE.DataSourceGCELocal.perform_dhcp_setup = False
DataSourceOpenStack.DataSourceOpenStackLocal.perform_dhcp_setup = False
azure = DataSourceAzure.DataSourceAzure
azure._setup_ephemeral_networking = azure._report_ready = azure._report_failure = lambda *a, **k: []
azure._is_ephemeral_networking_up = lambda _: True
distros.Distro.network_renderer = netplan.Renderer()
lease = {"routers": "10.0.1.1"}
distros.Distro.dhcp_client = types.SimpleNamespace(dhcp_discovery=lambda *a, **k: lease)
for stage in ("init --local", "init", "modules --mode config", "modules --mode final"):
    sys.argv = ["cloud-init", *stage.split()]
    try:
        main()
    except SystemExit:
        pass
source, network = stages.Init().fetch(existing="trust"), {}
if given := source.network_config:
    parsed = network_state.parse_net_config_data(given)
    network = yaml.safe_load(netplan.Renderer({"features": []})._render_content(parsed))["network"]
with open("/tmp/found.json", "w") as file:
    json.dump([source.get_instance_id(), network], file)
"""


class OnPlatform(Machine):
    instance_data = "/run/cloud-init/instance-data-sensitive.json"

    def prepare(self, case, links, uuid):
        shutil.rmtree(self._root / SEED.lstrip("/"))
        for name, value in ({"product_uuid": uuid} | case.dmi).items():
            self.write(f"/sys/class/dmi/id/{name}", f"{value}\n")
        for name, mac in links.items():
            facts = {"address": mac, "type": "1", "carrier": "1", "addr_assign_type": "0"}
            for key, value in (facts | {"operstate": "up", "device/device": "0x1"}).items():
                self.write(f"/sys/class/net/{name}/{key}", f"{value}\n")
            for link in ("driver", "driver/module"):
                path = self._root / f"sys/class/net/{name}/device/{link}"
                (path.parent / case.driver).mkdir()
                path.symlink_to(case.driver)
        for path, content in case.files.items():
            self.write(path if isinstance(path, str) else path[self._is_ours], content)
        self.write("/usr/local/bin/vmware-rpctool", _RPCTOOL)
        (self._root / "usr/local/bin/vmware-rpctool").chmod(0o755)

    def boot_on(self, case, url):
        """Return the boot's output, the instance id, and the network in version 2."""
        return self._our_boot(case, url) if self._is_ours else self._their_boot(case, url)

    def _our_boot(self, case, url):
        self.write("/etc/early-boot-config/user-data.d/10-cloud.toml", _CLOUD.read_text())
        shutil.rmtree(self._root / "etc/early-boot-config/data-providers.d")
        root = self._folder / "root"
        variables = (f"{URL}={url}", f"PATH={root}/usr/local/bin:{BIN}:/usr/sbin:/usr/bin")
        command = ("early-boot-config", "--root", root, "--variant", case.variant, "boot")
        output = self._private.run("env", "-u", "AWS_EC2_METADATA_DISABLED", *variables, *command)
        settings = json.loads((self._root / SETTINGS.lstrip("/")).read_text())
        return output, settings["platform"]["instance-id"], settings["provision"]["network"]

    def _their_boot(self, case, url):
        config = json.loads((self._root / "etc/cloud/cloud.cfg").read_text())
        own = {"metadata_urls": [url], "metadata_url": f"{url}/computeMetadata/v1/", "max_wait": 9}
        config["datasource"].setdefault(case.source, own if case.source in _WITH_A_URL else {})
        config |= {"datasource_list": [case.source], "ssh_pwauth": False}
        self.write("/etc/cloud/cloud.cfg", json.dumps(config))
        self.write("/tmp/boot.py", _THEIR_BOOT)
        python = "PYTHONPATH=/opt/usr/lib/python3/dist-packages python3"
        output = self._sh(f"exec 2>&1; {python} /tmp/boot.py {url}; cp -r /run/cloud-init /tmp")
        self.instance_data = self.instance_data.replace("/run/", "/tmp/")
        return output, *json.loads((self._root / "tmp/found.json").read_text())
