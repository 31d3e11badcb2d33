"""`bootstrap.config`: a file for the commands, such as kubeadm's, with placeholders filled in."""

import json

from ebc_cluster.host.member import Member
from ebc_cluster.pki.listing import ca_hash
from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.sections.cluster import COMMAND_PLACEHOLDERS

_PATH = f"{state.CLUSTER_BOOTSTRAP}/config"


def write(member: Member) -> str:
    """Write the file anew, and return its path. It may hold the join token, so it is private."""
    settings = member.settings
    text = settings.bootstrap.config or ""
    if "{ca-hash}" in text:
        text = text.replace("{ca-hash}", ca_hash(member))
    text = text.replace("{extra-sans}", json.dumps(settings.extra_sans))  # JSON is also YAML.
    text = text.replace("{service-cidr}", "".join(settings.service_cidr.split()))
    text = member.fill(text, (*COMMAND_PLACEHOLDERS, "cluster-domain"))
    files.make_directory(node.path(state.CLUSTER_DIRECTORY), 0o700)
    files.write(path := node.path(_PATH), text.encode(), 0o600)
    return path
