"""Which of the enabled units need the packages or the deferred files."""

import re
from collections.abc import Collection
from contextlib import suppress

from ebc_apply.tree.view import Tree
from ebc_apply.units.unit_install import Name, find
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision

_PROGRAM = r"(?m)^[ \t]*Exec(?:Start|StartPre|Condition)[ \t]*=[ \t]*[-@:+!\"]*([^\s\"]+)"
_PROGRAM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


def enabled(provision: Provision) -> list[str]:
    return [name for name, unit in provision.units.items() if unit.enabled and not unit.mask]


def waiting(provision: Provision) -> set[str]:
    """Return the units that name a deferred file, or lack a program while packages are to come."""
    deferred = [path for path, file in provision.files.items() if file.defer]
    found = naming(provision, deferred)
    if provision.has("packages") and provision.packages.install:
        tree = Tree()
        for name in enabled(provision):
            programs = re.findall(_PROGRAM, _text(name, tree))
            if not all(_is_installed(program, tree) for program in programs):
                found.add(name)
    return found


def naming(provision: Provision, paths: Collection[str]) -> set[str]:
    """Return the enabled units that have one of these paths in their text."""
    tree = Tree()
    return {
        name
        for name in (enabled(provision) if paths else ())
        if not set(re.findall(r"/[^\s\"';:,]+", _text(name, tree))).isdisjoint(paths)
    }


def following(provision: Provision, changed: Collection[str]) -> set[str]:
    """Return the units under `restarts` of the files at these resolved paths."""
    found, tree, paths = set[str](), Tree(), set(changed)
    for path, file in provision.files.items():
        if file.restarts:
            with suppress(Failure):  # Nothing is written through a link that is not followed.
                if tree.resolve(path) in paths or tree.resolve(path, follow=True) in paths:
                    found.update(file.restarts)
    return found


def _text(name: str, tree: Tree) -> str:
    """Return a unit's text with its drop-ins, and that of the service which it would start."""
    names = [name]
    if name.endswith((".timer", ".socket", ".path")):
        names.append(str(Name.of(name)._replace(kind="service")))
    with suppress(Failure):
        return "\n".join(text for n in names if (unit := find(n, tree)) for text in unit.texts)
    return ""


def _is_installed(program: str, tree: Tree) -> bool:
    paths = [program] if "/" in program else [f"{folder}/{program}" for folder in _PROGRAM_FOLDERS]
    with suppress(Failure):  # A link of a user's is not followed here, but systemd follows it.
        return "%" in program or any(tree.get(tree.resolve(path, follow=True)) for path in paths)
    return True
