"""Writes ./debian: a copy of packaging/debian, with the parts that follow from data-providers.d.

Run it in an unpacked source archive. The result builds with plain dpkg-buildpackage.
"""

import posixpath
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import subpackages
from subpackages import Place, Subpackage

_NAME = "early-boot-config"
_DIRECTORIES: dict[Place, str] = {
    "providers": f"usr/libexec/{_NAME}/bin",
    "links": f"usr/share/{_NAME}/data-providers.d",
    "systemd": "usr/lib/systemd/system",
    "udev": "usr/lib/udev/rules.d",
    "libexec": f"usr/libexec/{_NAME}",
}
# Every Debian system has these, and its policy forbids depending on them.
_ESSENTIAL = {"coreutils", "util-linux"}


def write(folder: Path, packages: list[Subpackage]) -> None:
    shutil.copytree("packaging/debian", folder)
    paragraphs = "\n\n".join("\n".join(_paragraph(package)) for package in packages)
    template = (folder / "control").read_text().replace("# generated: packages", paragraphs)
    (folder / "control").write_text(re.sub(r"(?m)^#.*\n", "", template))
    for package in packages:
        for file in package.files:
            path = f"{_DIRECTORIES[file.place]}/{file.name}"
            if file.place == "links":
                kind, line = "links", f"{_DIRECTORIES['providers']}/{file.source.name} {path}"
            else:
                kind, line = "install", f"{file.source} {posixpath.dirname(path)}"
            with open(folder / f"{_NAME}-{package.name}.{kind}", "a") as listing:
                print(line, file=listing)


def _paragraph(package: Subpackage) -> Iterator[str]:
    ours = [f"{_NAME}-{name}" for name in package.siblings] or [_NAME]
    depends = [f"{name} (= ${{source:Version}})" for name in ours]
    required = subpackages.names_in("deb", package.requires)
    depends += [name for name in required if name not in _ESSENTIAL]
    if any(file.executable for file in package.files):
        depends.append("python3:any")
    recommends = [f"{_NAME}-apply"] if package.is_variant else []
    recommends += subpackages.names_in("deb", package.recommends)
    yield f"Package: {_NAME}-{package.name}"
    yield "Architecture: all"
    yield f"Depends: {', '.join(depends)}, ${{misc:Depends}}, ${{python3:Depends}}"
    if package.is_variant:
        yield f"Provides: {_NAME}-variant"
    if recommends:
        yield f"Recommends: {', '.join(recommends)}"
    if suggests := [f"{_NAME}-{name}" for name in package.suggested_siblings]:
        yield f"Suggests: {', '.join(suggests)}"
    for relation in ("Breaks", "Replaces") if package.taken_from else ():
        yield f"{relation}: {_NAME}-{package.taken_from} (<< 0.3.0)"
    yield f"Description: {package.summary}"
    kind = "package" if package.files else "metapackage"
    description = f"{package.description} This {kind} is part of {_NAME}, a first-boot suite."
    yield textwrap.fill(description, 78, initial_indent=" ", subsequent_indent=" ")


if __name__ == "__main__":
    try:
        write(Path("debian"), subpackages.describe())
    except subpackages.LayoutError as error:
        sys.exit(f"error: {error}")
