"""The subpackages that follow from data-providers.d, in terms that suit any package format.

Each provider is in exactly one package: `local` if metal has it, the variant's own if only one
variant has it, and otherwise `provider-NAME`, which each of those variants requires.

generic has every provider, but none of the other projects' packages that one platform alone needs.
So a variant that names such packages keeps its files in `provider-VARIANT`, and generic takes that.

CONTRIBUTING.md describes the optional files in packaging/variants and packaging/providers.
"""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

# Where a file is installed. Each package format knows the directory for each place.
Place = Literal["providers", "links", "systemd", "udev", "libexec"]
# Another project's package: its name, or its name in each format.
Requirement = str | dict[str, str]

_VARIANTS = Path("data-providers.d")
_LAUNCHERS = Path("providers/bin")
_VARIANT_EXTRAS = Path("packaging/variants")
_PROVIDER_EXTRAS = Path("packaging/providers")
_EXTRA_PLACES: tuple[Place, ...] = ("systemd", "udev", "libexec")
_NOT_VARIANTS = r"local|apply|cloud|cluster|publish|provider-.*"
_DISC_CONDITION = rb"ebc-when:\s*file\s+/run/early-boot-config/media/"
_DISC_TOOLS: list[Requirement] = [
    {"rpm": "util-linux", "deb": "mount"},
    {"rpm": "systemd-udev", "deb": "udev"},
]


class LayoutError(Exception):
    """The source tree cannot be packaged. The message names the file and the fix."""


@dataclass(frozen=True)
class File:
    place: Place
    name: str  # Relative to the place.
    source: Path  # For a link, this is the launcher: link to the installed copy of that.

    @property
    def executable(self) -> bool:
        return self.place in ("providers", "libexec")


@dataclass
class Subpackage:
    name: str  # Without "early-boot-config-".
    summary: str
    description: str
    is_variant: bool = False
    # Our other subpackages that it needs, at its own version. All of them need the base package.
    siblings: list[str] = field(default_factory=list)
    requires: list[Requirement] = field(default_factory=list)
    recommends: list[Requirement] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    suggested_siblings: list[str] = field(default_factory=list)
    taken_from: str | None = None  # The subpackage that an earlier release had these files in.


def describe() -> list[Subpackage]:
    """`local`, the variants and the shared providers of the source tree that we are run in."""
    variants = {folder.name: set(os.listdir(folder)) for folder in sorted(_VARIANTS.iterdir())}
    launchers = _launchers(variants)
    _check_extras_are_used(_VARIANT_EXTRAS, set(variants))
    _check_extras_are_used(_PROVIDER_EXTRAS, set(launchers))
    packages = {"local": _local()} | {name: _variant(name, variants) for name in variants}

    # generic gets a provider by requiring a variant that has it, wherever there is one.
    for name, links in variants.items():
        if name != "generic" and variants["metal"] < links <= variants["generic"]:
            packages["generic"].siblings.append(name)
    inherited = (variants[name] for name in packages["generic"].siblings if name != "local")
    variants["generic"] = variants["generic"].difference(*inherited)

    heavy = [
        n for n in packages["generic"].siblings if packages[n].requires + packages[n].recommends
    ]
    for name in heavy:
        packages[f"provider-{name}"] = _split(packages[name], packages["generic"])
        variants[f"provider-{name}"] = variants.pop(name)

    for link, launcher in sorted(launchers.items()):
        users = [name for name, links in variants.items() if link in links]
        if "metal" in users:
            owner = packages["local"]
        elif len(users) == 1:
            owner = packages[users[0]]
        else:
            owner = _shared(link)
            if packages.setdefault(owner.name, owner) is not owner:
                raise LayoutError(f"{link} and another shared link differ only in number")
            for name in users:
                packages[name].siblings.append(owner.name)
        owner.files += [File("providers", launcher.name, launcher), File("links", link, launcher)]
        if re.search(_DISC_CONDITION, launcher.read_bytes()):
            owner.requires += _DISC_TOOLS
        _add_extras(owner, _PROVIDER_EXTRAS / link, ("requires", "recommends"))
    _check_files(list(packages.values()))
    return list(packages.values())


def drop_in_folders(packages: list[Subpackage]) -> set[str]:
    """Folders in the place "systemd". The base package owns them, since several may fill one."""
    files = (file for package in packages for file in package.files if file.place == "systemd")
    return {os.path.dirname(file.name) for file in files} - {""}


def names_in(package_format: Literal["rpm", "deb"], requirements: list[Requirement]) -> list[str]:
    """A table without the format's key is a requirement of other formats only."""
    names = (each if isinstance(each, str) else each.get(package_format) for each in requirements)
    return sorted({name for name in names if name})


def _launchers(variants: dict[str, set[str]]) -> dict[str, Path]:
    """The launcher for each link's name. An image has all its links in one folder."""
    launchers: dict[str, Path] = {}
    for variant, links in variants.items():
        for link in sorted(links):
            path = _VARIANTS / variant / link
            launcher = _LAUNCHERS / path.resolve().name
            if not launcher.is_file() or launcher.resolve() != path.resolve():
                raise LayoutError(f"{path} must be a link to a launcher in {_LAUNCHERS}")
            if launchers.setdefault(link, launcher) != launcher:
                raise LayoutError(f"{path}: another variant's {link} is {launchers[link]}")
            if twins := [name for name in launchers if launchers[name] == launcher][1:]:
                raise LayoutError(f"{launcher} is also linked as {twins[0]}; use one name for it")
    return launchers


def _local() -> Subpackage:
    return Subpackage(
        "local",
        "Providers of user data from files in the image",
        "Reads the image's defaults, its user data and its overrides. "
        "Every variant includes these providers.",
    )


def _variant(name: str, variants: dict[str, set[str]]) -> Subpackage:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name) or re.fullmatch(_NOT_VARIANTS, name):
        raise LayoutError(f"{_VARIANTS / name}: name it in lower case, and unlike other packages")
    if missing := sorted(variants["metal"] - variants[name]):
        raise LayoutError(f"{_VARIANTS / name} lacks {missing[0]}; every variant has metal's links")
    package = Subpackage(
        name,
        f"First-boot configuration for {name}",
        f"The variant that also reads user data from the platform {name}.",
        is_variant=True,
        siblings=["local"],
    )
    keys = ("summary", "description", "requires", "recommends")
    _add_extras(package, _VARIANT_EXTRAS / name, keys)
    return package


def _split(variant: Subpackage, generic: Subpackage) -> Subpackage:
    """Move a variant's files into a new package, which generic requires in the variant's place."""
    part = Subpackage(
        f"provider-{variant.name}",
        f"Providers of first-boot settings for {variant.name}",
        f"The variants {variant.name} and generic share these providers. "
        "Install a variant's package to get them.",
        siblings=variant.siblings,
        files=variant.files,
        taken_from=variant.name,
    )
    variant.siblings, variant.files = [part.name], []
    generic.siblings[generic.siblings.index(variant.name)] = part.name
    # apt does not remove what is suggested, so a machine that has the variant keeps it.
    generic.suggested_siblings.append(variant.name)
    return part


def _shared(link: str) -> Subpackage:
    name = re.sub(r"^\d+-", "", link)
    return Subpackage(
        f"provider-{name}",
        f"Provider of first-boot settings: {name}",
        f"Several variants share the provider {name}. Install a variant's package to get it.",
        siblings=["local"],
    )


def _add_extras(package: Subpackage, folder: Path, keys: tuple[str, ...]) -> None:
    """Add what FOLDER.toml says, and the files in the folder. Both are optional."""
    table = Path(f"{folder}.toml")
    try:
        given = tomllib.loads(table.read_text("utf-8-sig")) if table.exists() else {}
    except ValueError as error:
        raise LayoutError(f"{table}: {error}") from None
    for key, value in given.items():
        if key not in keys:
            raise LayoutError(f"{table}: {key} is unknown; the keys are {', '.join(keys)}")
        default = getattr(package, key)
        if not isinstance(value, type(default)):
            raise LayoutError(
                f"{table}: {key} must be {'a list' if type(default) is list else 'text'}"
            )
        setattr(package, key, default + value if type(value) is list else " ".join(value.split()))
    for path in sorted(path for path in folder.rglob("*") if not path.is_dir()):
        top, _, name = str(path.relative_to(folder)).partition("/")
        if top not in _EXTRA_PLACES or not name:
            raise LayoutError(f"{path} must be in one of the folders {', '.join(_EXTRA_PLACES)}")
        package.files.append(File(top, name, path))


def _check_extras_are_used(folder: Path, names: set[str]) -> None:
    for path in folder.glob("*"):
        if path.name.removesuffix(".toml") not in names:
            raise LayoutError(f"{path} is named after nothing in {_VARIANTS}")


def _check_files(packages: list[Subpackage]) -> None:
    seen: dict[tuple[Place, str], File] = {}
    for file in (file for package in packages for file in package.files):
        # The names are written into build scripts.
        if not re.fullmatch(r"[\w@./-]+", file.name, re.ASCII):
            raise LayoutError(f"{file.name}: use only letters, digits and _ @ . - in a file's name")
        if (first := seen.setdefault((file.place, file.name), file)) is not file:
            raise LayoutError(f"{first.source} and {file.source} would be installed as one file")
