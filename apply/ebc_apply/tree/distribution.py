"""Which distribution a tree holds, going by its os-release file."""

from typing import NamedTuple

from ebc_apply.tree.view import Tree
from ebc_core.runtime import node


class Distribution(NamedTuple):
    id: str  # Empty if the tree does not say.
    is_debian: bool  # These two hold for a whole family, such as Ubuntu or Amazon Linux.
    is_red_hat: bool


def identify(tree: Tree) -> Distribution:
    fields = node.parse_os_release(next(filter(None, map(tree.read, node.OS_RELEASE)), ""))
    name = fields.get("ID", "")
    family = {name, *fields.get("ID_LIKE", "").split()}
    return Distribution(
        name, bool(family & {"debian", "ubuntu"}), bool(family & {"fedora", "rhel", "centos"})
    )
