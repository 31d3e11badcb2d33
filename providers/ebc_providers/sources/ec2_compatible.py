"""The clouds that copy EC2's metadata service, without its token and its identity document."""

from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import instance_data
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.results import Found
from ebc_providers.sources import ec2

_SERVICE = Service("the EC2-compatible metadata service")
_NAMES = ("brightbox", "e24cloud", "outscale", "zstack")
_VERSIONS = ("/latest", "/2009-04-04")


def facts() -> Found | None:
    """Set settings.platform from a metadata service that is a copy of EC2's."""
    return ec2.facts_of(*found) if (found := _find()) else None


def user_data() -> Found | None:
    """Read user data from a metadata service that is a copy of EC2's."""
    return found[0].user_data() if (found := _find()) else None


def _find() -> tuple[cloud.Cloud, ec2.Tree] | None:
    if not (session := _SERVICE.session()):
        return None
    items = ec2.Tree(session, version := _version(session), has_identity=False)
    row = ec2.CLOUD._replace(
        variant="ec2-compatible",
        title="EC2-compatible",
        service=_SERVICE,
        user_data_path=f"{version}/user-data",
        document=lambda _: items.whole_document(),
        ds=lambda _, document: _ds(items, document),
    )
    return row, items


def _ds(items: ec2.Tree, document: Table) -> Table:
    """Return the whole tree, with the name that cloud-init has for this cloud, and its region."""
    signs = " ".join(map(node.dmi, ("sys_vendor", "product_serial", "chassis_asset_tag"))).lower()
    name = next((each for each in _NAMES if each in signs), "")
    v1 = instance_data.named(name, "ec2")["v1"] if name else {}
    if zone := document["placement"]["availability-zone"]:
        v1["region"] = document["placement"]["region"] or zone[:-1]
    return {"meta-data": cloud.whole_tree(items.session, f"{items.version}/meta-data"), "v1": v1}


def _version(session: Session) -> str:
    for version in _VERSIONS:
        if session.get(f"{version}/meta-data/instance-id"):
            return version
    raise Failure(f"{session.name} has no meta-data/instance-id, which every instance has")
