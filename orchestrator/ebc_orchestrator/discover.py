"""Finding the providers. The file system is the registry."""

import os
import sys
from typing import NamedTuple

from ebc_core.runtime import log, node
from ebc_core.runtime.errors import BadUsage, Failure

_FOLDERS = [
    f"{prefix}/early-boot-config/data-providers.d"
    for prefix in ("/usr/share", "/usr/libexec", "/etc")
]
_LEFTOVERS = ("~", "#", ".bak", ".orig", ".swp", ".rpmnew", ".rpmsave", ".rpmorig")


class Provider(NamedTuple):
    name: str
    path: str
    target: str
    built_in: bool

    @property
    def masked(self) -> bool:
        return self.target == os.devnull

    @property
    def command(self) -> list[str]:
        # A built-in launcher's `env python3` may not be the Python that we are installed in.
        if self.built_in:
            return [sys.executable, "-P", self.path]
        # Run by the link's name where we can: one program may serve several links.
        return [self.path if os.path.realpath(self.path) == self.target else self.target]

    @property
    def problem(self) -> str | None:
        if self.masked or self.built_in:
            return None
        if not os.path.exists(self.target):
            return f"{self.path} links to {self.target}, which does not exist; fix or remove it"
        if not os.path.isfile(self.target) or not os.access(self.target, os.X_OK):
            return f"{self.path} is not an executable file; chmod +x it, or remove it"
        return None


def discover(variant: str | None = None, folder: str | None = None) -> list[Provider]:
    """The providers in the order of merging, masked ones included."""
    if variant is not None:
        folders = [_variant_folder(variant)]
    elif folder is not None:
        folders = [os.path.abspath(folder)]
    else:
        folders = [path for path in map(node.path, _FOLDERS) if os.path.lexists(path)]
    on_node = variant is None and folder is None
    found = {}
    for each in folders:
        for name in os.listdir(each):
            path = os.path.join(each, name)
            if name.startswith(".") or name.endswith(_LEFTOVERS) or ".dpkg-" in name:
                log.debug(f"skipping the leftover {path}")
            else:
                target = _target(path) if on_node else os.path.realpath(path)
                found[name] = Provider(name, path, target, built_in=variant is not None)
    if all(provider.masked for provider in found.values()):
        places = ", ".join(map(node.path, _FOLDERS) if on_node else folders)
        raise Failure(
            f"there are no providers in {places}; "
            "install a variant's package, or pass --variant or --providers-dir"
        )
    return [found[name] for name in sorted(found, key=os.fsencode)]


def _target(path: str) -> str:
    """An absolute link in an image means a file of that image, where it has one."""
    link = os.readlink(path) if os.path.islink(path) else ""
    if link.startswith("/") and link != os.devnull and os.path.lexists(node.path(link)):
        path = node.path(link)
    return os.path.realpath(path)


def _variant_folder(name: str) -> str:
    package = os.path.dirname(__file__)
    # A wheel holds a copy of data-providers.d; a checkout holds the original.
    for base in (f"{package}/variants", os.path.normpath(f"{package}/../../data-providers.d")):
        if os.path.isdir(base):
            variants = sorted(os.listdir(base))
            if name not in variants:
                raise BadUsage(f"there is no variant {name}; choose from {', '.join(variants)}")
            return f"{base}/{name}"
    raise BadUsage("this installation has no built-in variants; leave out --variant")
