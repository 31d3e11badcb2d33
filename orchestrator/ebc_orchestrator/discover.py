"""Finding the providers: each file in a data-providers.d folder is one."""

import os
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ebc_core.runtime import conditions, drop_ins, log, node
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_orchestrator import launchers

_FOLDERS = [
    f"{prefix}/early-boot-config/data-providers.d"
    for prefix in ("/usr/share", "/usr/libexec", "/etc")
]
_IMAGE_LAYERS = ("local-drop-ins", "local-defaults", "local-overrides")


class Choice(NamedTuple):
    """Which providers to use: a built-in variant's, one folder's, or by default the node's."""

    variant: str | None = None
    folder: str | None = None


class Provider:
    def __init__(self, name: str, path: str, target: str, own_copy: str | None = None) -> None:
        """`own_copy` is this installation's launcher, if that runs in the target's place."""
        self.name, self.path, self.target, self._own_copy = name, path, target, own_copy
        self.masked = target == os.devnull

    @cached_property
    def header(self) -> conditions.Header:
        return conditions.read(self._own_copy or self.target)

    @cached_property
    def role(self) -> str | None:
        """Return "image" for the image's own layers, "facts" for a platform's facts, or None."""
        with suppress(Failure, OSError):  # The gather reports a provider that cannot be read.
            if role := self.header.role:
                return str(role)
        if self.name.endswith("-facts"):
            return "facts"
        return "image" if self.name.partition("-")[2] in _IMAGE_LAYERS else None

    @cached_property
    def launcher(self) -> str | None:
        """The launcher to fork and call, or None for a provider that has to be executed."""
        if self._own_copy or launchers.is_launcher(self.target):
            return (self._own_copy or self.target) if launchers.are_installed() else None
        return None

    @property
    def program(self) -> str:
        """The link's name where that can be used, since one program may serve several links."""
        return self.path if os.path.realpath(self.path) == self.target else self.target

    def reason_to_skip(self) -> str | None:
        """Return why it need not be started, if that is so. Raises Failure if it cannot be."""
        if not self._own_copy:
            self._check_executable()
        return conditions.reason_to_skip(self.header.conditions)

    def _check_executable(self) -> None:
        if not os.path.exists(self.target):
            raise Failure(
                f"{self.path} links to {self.target}, which does not exist; fix or remove it"
            )
        if not os.path.isfile(self.target) or not os.access(self.target, os.X_OK):
            raise Failure(f"{self.path} is not an executable file; chmod +x it, or remove it")
        if not (node.is_live() or self.launcher) and launchers.is_launcher(self.target):
            raise Failure(
                f"{self.path} cannot run here; install early-boot-config-local on this machine"
            )


def discover(choice: Choice) -> list[Provider]:
    """Return the providers in the order of merging, masked ones included."""
    variant, folder = choice
    on_node = variant is None and folder is None
    if variant is not None:
        folders = [_variant_folder(variant)]
    elif folder is not None:
        folders = [os.path.abspath(folder)]
    else:
        folders = [each for each in _FOLDERS if os.path.lexists(node.path(each, follow=False))]
    found = {}
    for each in folders:
        for name in os.listdir(node.path(each) if on_node else each):
            path = os.path.join(each, name)
            if drop_ins.is_leftover(name):
                log.debug(f"skipping the leftover {path}")
            elif on_node and not node.is_live():
                found[name] = _in_image(name, path)
            else:
                found[name] = Provider(
                    name, path, os.path.realpath(path), path if variant else None
                )
    if all(provider.masked for provider in found.values()):
        places = ", ".join(map(node.path, _FOLDERS) if on_node else folders)
        raise Failure(
            f"there are no providers in {places}; "
            "install a variant's package, or pass --variant or --providers-dir"
        )
    return [found[name] for name in sorted(found, key=os.fsencode)]


def _in_image(name: str, path: str) -> Provider:
    """Return the provider at a path of the image, whose links lead to files of that image."""
    link, target = node.path(path, follow=False), node.path(path)
    if target == node.path(os.devnull):
        return Provider(name, link, os.devnull)
    if not os.path.exists(target) and (launcher := launchers.own_copy(os.path.realpath(link))):
        return Provider(name, link, launcher, launcher)  # A scratch root, linked to our launchers.
    return Provider(name, link, target, launchers.own_copy(target))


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
