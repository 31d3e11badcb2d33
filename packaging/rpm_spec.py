"""Prints the whole RPM spec: packaging/rpm/early-boot-config.spec, with its generated parts.

Run it in the source tree. The result needs only the source archive, so plain rpmbuild rebuilds it.
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import subpackages
from subpackages import File, Place, Subpackage, names_in

_TEMPLATE = Path("packaging/rpm/early-boot-config.spec")
_DIRECTORIES: dict[Place, str] = {
    "providers": "%{provider_bin}",
    "links": "%{provider_links}",
    "systemd": "%{_unitdir}",
    "udev": "%{_udevrulesdir}",
    "libexec": "%{_libexecdir}/%{name}",
}


def render(template: str, packages: list[Subpackage]) -> str:
    """Replace each line `# generated: PART` of the template."""
    parts = {
        "variant-platforms": [
            f"Requires(meta): (%{{name}}-{package.name} if variant-platform({package.name}))"
            for package in packages
            if package.is_variant
        ],
        "packages": [line for package in packages for line in _package(package)],
        "install": [_install(file) for package in packages for file in package.files],
        "drop-in-folders": [
            f"%dir %{{_unitdir}}/{name}" for name in sorted(subpackages.drop_in_folders(packages))
        ],
        "files": [line for package in packages for line in _files(package)],
    }
    return re.sub(r"(?m)^# generated: (.*)$", lambda mark: "\n".join(parts[mark[1]]), template)


def _package(package: Subpackage) -> Iterator[str]:
    yield f"%package {package.name}"
    yield f"Summary:        {package.summary.replace('%', '%%')}"
    for ours in [f"%{{name}}-{name}" for name in package.siblings] or ["%{name}"]:
        yield f"Requires:       {ours} = %{{version}}-%{{release}}"
    yield from (f"Requires:       {name}" for name in names_in("rpm", package.requires))
    if package.name == "generic":  # If -cloud required a variant, dnf would pick any.
        yield "Supplements:    (%{name}-cloud unless %{name}-variant)"
    elif package.is_variant:
        yield "Provides:       %{name}-variant = %{version}-%{release}"
    if package.is_variant:
        yield "Recommends:     %{name}-apply = %{version}-%{release}"
    yield from (f"Recommends:     {name}" for name in names_in("rpm", package.recommends))
    yield from (f"Suggests:       %{{name}}-{name}" for name in package.suggested_siblings)
    description = textwrap.fill(package.description, 78).replace("%", "%%")
    yield f"\n%description {package.name}\n{description}\n"


def _install(file: File) -> str:
    target = f"%{{buildroot}}{_path(file)}"
    if file.place == "links":
        return f"ln -sr %{{buildroot}}{_DIRECTORIES['providers']}/{file.source.name} {target}"
    return f"install -Dpm {'0755' if file.executable else '0644'} {file.source} {target}"


def _files(package: Subpackage) -> Iterator[str]:
    yield f"%files {package.name}"
    if package.name == "local":
        yield "%{python3_sitelib}/ebc_providers/"
    yield from map(_path, package.files)
    yield ""


def _path(file: File) -> str:
    return f"{_DIRECTORIES[file.place]}/{file.name}"


if __name__ == "__main__":
    try:
        print(render(_TEMPLATE.read_text(), subpackages.describe()), end="")
    except subpackages.LayoutError as error:
        sys.exit(f"error: {error}")
