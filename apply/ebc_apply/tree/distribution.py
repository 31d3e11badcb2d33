"""Which distribution a tree holds, going by its os-release file."""

import re
from typing import NamedTuple

from ebc_apply.tree.view import Tree


class Distribution(NamedTuple):
    id: str  # Empty if the tree does not say.
    is_debian: bool  # These two hold for a whole family, such as Ubuntu or Amazon Linux.
    is_red_hat: bool


def identify(tree: Tree) -> Distribution:
    text = tree.read("/etc/os-release") or tree.read("/usr/lib/os-release") or ""
    fields = dict(re.findall(r"""(?m)^(ID|ID_LIKE)=["']?([\w. -]*)""", text))
    name = fields.get("ID", "").strip()
    family = {name, *fields.get("ID_LIKE", "").split()}
    return Distribution(
        name, bool(family & {"debian", "ubuntu"}), bool(family & {"fedora", "rhel", "centos"})
    )
