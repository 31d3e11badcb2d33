"""The logins to other services that the modules and the package settings leave on a disk."""

import os
import re
import stat
from collections.abc import Iterator

from ebc_cli import masking
from ebc_cli.sealing.sources import Sources
from ebc_core import state
from ebc_core.runtime import node
from ebc_core.runtime.plain_files import lines, read
from ebc_core.settings.tree import lookup

KIND = "service login"
# Each file or folder, with what shows that a file there holds a login.
_OF_AGENTS = {
    "/var/lib/ubuntu-advantage/private/machine-token.json": r"\S",
    "/etc/landscape/client.conf": r"(?m)^\s*registration_key *= *\S",
    "/etc/puppet/csr_attributes.yaml": r"\S",
    "/etc/puppetlabs/puppet/csr_attributes.yaml": r"\S",
    "/var/lib/puppet/ssl/private_keys": r"\S",
}
# ebc-apply hides one of these from other users if it puts a login or a token there.
_OF_PACKAGES = (
    *("/etc/apt/apt.conf.d", "/etc/apt/sources.list", "/etc/apt/sources.list.d"),
    "/etc/yum.repos.d",
)


def logins(sources: Sources) -> Iterator[str]:
    """Yield the files that hold one. They are never removed, since they hold other settings too."""
    for place, sign in _OF_AGENTS.items():
        yield from (path for path in _files_at(place) if re.search(sign, read(path) or ""))
    if not _are_the_images_repositories(sources):
        for path in (path for place in _OF_PACKAGES for path in _files_at(place)):
            is_private = not os.stat(node.path(path)).st_mode & stat.S_IROTH
            if is_private and any(masking.masked_message(x) != x for x in lines(path)):
                yield path


def _are_the_images_repositories(sources: Sources) -> bool:
    """Tell whether the image's layers give repositories, and the user data has added none."""
    own, *given = (
        [lookup(table, "provision", "packages", tool) for tool in ("apt", "dnf")]
        for table in (sources.image, *sources.tables)
    )
    return any(own) and all(each == own or not any(each) for each in given)


def _files_at(place: str) -> list[str]:
    return [path for path in state.files_in(place) or [place] if os.path.isfile(node.path(path))]
