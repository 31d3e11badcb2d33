"""The network's name servers, on an image where nothing takes them from systemd-networkd."""

from ebc_apply.job import Job
from ebc_apply.tree import commit, history
from ebc_apply.tree.view import Change, Item, Tree
from ebc_core.runtime import log, network_files
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.sections.network_model import NetworkConfig

_PATH = "/etc/resolv.conf"


def write(network: NetworkConfig, job: Job) -> list[Change]:
    """Put the servers into resolv.conf, unless the settings give that file themselves.

    A failure is a warning, since the links are up and the logins are still to come.
    """
    given = [device.nameservers for _, _, device in network.devices()]
    servers = dict.fromkeys(address for each in given for address in each.addresses)
    provision = job.settings.provision
    if not servers or _PATH in provision.files or _PATH in provision.links:
        return []
    lines = [f"nameserver {address}\n" for address in servers]
    if domains := dict.fromkeys(domain for each in given for domain in each.search):
        lines.append(f"search {' '.join(domains)}\n")
    tree = Tree()
    try:
        path = tree.resolve(_PATH)
        if (old := tree.get(path)) and old.kind == "link" and tree.read(_PATH) is not None:
            raise Failure(f"{_PATH} is a link to another program's file; enable systemd-resolved")
        tree.now_planning(("provision", "network"))
        text = "".join([network_files.HEADER, *lines])
        tree.put(path, Item("file", 0o644, content=(text.encode(),)))
        history.note(job, changes := tree.changes())
        if not job.dry_run:
            commit.commit(changes)
    except (Failure, OSError) as error:
        log.warn(f"the network's nameservers have no effect: {describe_error(error)}")
        return []
    return changes
