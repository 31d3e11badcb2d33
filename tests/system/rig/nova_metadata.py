"""Nova's own metadata handler and config drive builder, for one instance and with no database.

Usage: python3 nova_metadata.py PORT FOLDER, inside a private network namespace, with Nova on
PYTHONPATH. FOLDER holds instance.json and vendor.json, and gets drive.iso once the port is open.
"""

import base64
import json
import sys
from pathlib import Path
from unittest import mock
from wsgiref.simple_server import make_server

from nova import conf, objects
from oslo_log import log

objects.register_all()  # The modules below use the classes as they load.

from nova.api.metadata import base, handler  # noqa: E402
from nova.network import model  # noqa: E402
from nova.virt import configdrive  # noqa: E402


def metadata(given):
    subnet = model.Subnet(cidr="192.0.2.0/24", ips=[model.FixedIP(address=given["address"])])
    port = model.VIF(
        id="port-1",
        address="52:54:00:00:00:01",
        type="ovs",
        network=model.Network(id="net-1", label="private", subnets=[subnet]),
    )
    user_data = given["user_data"]
    instance = objects.Instance(
        id=1,
        uuid=given["uuid"],
        project_id="project",
        launch_index=0,
        hostname=given["name"],
        display_name=given["name"],
        reservation_id="r-1",
        key_name="mine",
        key_data=given["key"],
        availability_zone="zone-1",
        metadata={"role": "web"},
        system_metadata={},
        device_metadata=None,
        numa_topology=None,
        user_data=user_data and base64.b64encode(user_data.encode()).decode(),
        flavor=objects.Flavor(name="m1.small"),
        keypairs=objects.KeyPairList(
            objects=[objects.KeyPair(name="mine", type="ssh", public_key=given["key"])]
        ),
        ec2_ids=objects.EC2Ids(instance_id="i-1", ami_id="ami-1", kernel_id=None, ramdisk_id=None),
    )
    with (
        mock.patch.object(base, "_format_instance_mapping", return_value={}),
        mock.patch.object(base.security_group_api, "get_instance_security_groups", return_value=[]),
    ):
        return base.InstanceMetadata(instance, network_info=model.NetworkInfo([port]))


def main(port, folder):
    log.register_options(conf.CONF)
    conf.CONF([], default_config_files=[])
    conf.CONF.set_override("vendordata_jsonfile_path", str(folder / "vendor.json"), "api")
    conf.CONF.set_override("metadata_cache_expiration", 0, "api")
    instance_file = folder / "instance.json"
    base.get_metadata_by_address = lambda _: metadata(json.loads(instance_file.read_text()))
    with make_server("127.0.0.1", port, handler.MetadataRequestHandler()) as server:
        with configdrive.ConfigDriveBuilder(base.get_metadata_by_address(None)) as builder:
            builder.make_drive(str(folder / "unfinished.iso"))
        (folder / "unfinished.iso").rename(folder / "drive.iso")
        server.serve_forever()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
