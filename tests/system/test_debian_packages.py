"""What apt makes of the Debian packages, beside Debian 13's real ones."""

import os
import re

import pytest

from support.node import REPOSITORY, USER_DATA, Node
from system.rig import debian13, releases
from system.rig.commands import run
from system.rig.debs import AptRepository
from system.rig.rpms import NAME

# Each format has its own places and ways for these.
NOT_COMPARED = r"__pycache__|\.dist-info|/share/(doc|licenses|lintian|python3|zsh)/"

# A package that depends on cloud-init, and the mask that removing an older cloud-init leaves.
BEFORE_THE_SWAP = """mkdir -p /tmp/a/DEBIAN
printf '%s\\n' 'Package: needs-cloud-init' 'Version: 1' 'Architecture: all' 'Maintainer: a' \\
    'Description: a' 'Depends: cloud-init (>= 22)' >/tmp/a/DEBIAN/control
dpkg-deb --build /tmp/a; dpkg -i /tmp/a.deb
DPKG_MAINTSCRIPT_PACKAGE=cloud-init deb-systemd-helper mask cloud-final.service"""


def files_by_package(archives, list_files):
    return {
        re.sub(r"[-_]\d.*", "", archive.name): {
            path for path in list_files(archive) if not re.search(NOT_COMPARED, path)
        }
        for archive in archives
    }


def files_of_deb(archive):
    rows = [line.split() for line in run("dpkg-deb", "--contents", archive).splitlines()]
    return [row[5].removeprefix(".") for row in rows if not row[0].startswith("d")]


def files_of_rpm(archive):
    listing = run("rpm", "-qp", "--queryformat", "[%{FILEMODES:perms} %{FILENAMES}\n]", archive)
    return [line.split()[1] for line in listing.splitlines() if not line.startswith("d")]


def installed(root):
    listing = debian13.inside(root, "dpkg-query -Wf '${db:Status-Status} ${Package}\\n'")
    return set(re.findall(r"(?m)^installed (\S+)", listing))


def our_files(root):
    found = (path for top in ("etc", "usr") for path in (root / top).rglob("*"))
    return [path for path in found if re.match(r"(\d+-)?early.boot.config|ebc[-_]", path.name)]


def test_the_packages_are_clean_and_hold_what_the_rpms_hold(debs, repository):
    assert debs.run("lintian --allow-root --fail-on error,warning debs/*.changes") == ""
    rpms = repository.folder.glob(f"RPMS/*/{NAME}*")
    assert files_by_package(debs.built, files_of_deb) == files_by_package(rpms, files_of_rpm)
    for archive in debs.built:
        scripts = run("sh", "-c", 'dpkg-deb --ctrl-tarfile "$0" | tar -xO', archive)
        assert not re.search(r"deb-systemd-invoke (stop|start|restart)", scripts), archive.name


def test_the_packages_replace_cloud_init_then_upgrade_and_purge(debs, debian_image, tmp_path):
    root = debian13.copy(debian_image / "root", tmp_path / "image")
    debian13.inside(root, BEFORE_THE_SWAP)
    assert f"Inst {NAME}-generic" not in debs.install(root, "-s", f"{NAME}-cloud", f"{NAME}-aws")
    debs.install(root, f"{NAME}-cloud")
    assert installed(root) & {"cloud-init", "needs-cloud-init"} == {"needs-cloud-init"}
    asked = "cloud-init --version; cloud-id --version; systemctl is-enabled cloud-final cloud-init"
    said = debian13.inside(root, asked)
    assert said.count(" 25.1+") == 2 and said.split()[-2:] == ["enabled", "alias"]
    assert {f"{NAME}-apply", "python3-msgspec"} <= installed(root)
    assert not installed(root) & {"open-vm-tools", "python3-botocore"}
    assert (root / f"etc/{NAME}/user-data.d").is_dir()
    asked_for = debs.install(root, "-s", f"{NAME}-aws", f"{NAME}-vmware")
    assert "Inst open-vm-tools" in asked_for and "Inst python3-botocore" in asked_for
    links = sorted(os.listdir(root / f"usr/share/{NAME}/data-providers.d"))
    assert links == sorted(os.listdir(REPOSITORY / "data-providers.d/generic"))
    debs.install(root, "--no-install-recommends", f"{NAME}-cluster", f"{NAME}-publish")
    commands = f"{NAME} ebc-apply ebc-cluster ebc-publish /usr/libexec/{NAME}/bin/*"
    versions = debian13.inside(root, f"for command in {commands}; do $command --version; done")
    assert len(versions.splitlines()) == 4 + len(links)

    # Outside a guest, the commands get a scratch root, which has no platform.
    scratch = Node(root / "srv/scratch")
    scratch.write(USER_DATA, "#cloud-config\nwrite_files: [{path: /hello, content: hi}]\n")
    provider = f"/usr/libexec/{NAME}/bin/local-file-user-data-provider"
    output = debian13.inside(root, f"EARLY_BOOT_CONFIG_ROOT=/srv/scratch {provider}")
    assert '"/hello"' in output

    wants = root / f"etc/systemd/system/{NAME}.target.wants"
    assert (wants.with_name("multi-user.target.wants") / f"{NAME}.target").is_symlink()
    assert {f"{NAME}.service", "ebc-apply.service"} <= set(os.listdir(wants))
    debian13.inside(root, "systemctl disable ebc-apply.service")
    enabled = sorted(os.listdir(wants))
    (state := root / f"var/lib/{NAME}/settings.json").write_text("{}")
    assert state.parent.stat().st_mode & 0o777 == 0o700

    debs.with_version("9.0", tmp_path / "later").apt(root, f"install --only-upgrade '{NAME}*'")
    assert set(debian13.inside(root, f"dpkg-query -Wf '${{Version}} ' '{NAME}*'").split()) == {
        "9.0"
    }
    assert sorted(os.listdir(wants)) == enabled, "the administrator's choice stands"

    debs.apt(root, f"purge '{NAME}*' needs-cloud-init")
    assert our_files(root) == []
    assert state.read_text() == "{}"


@pytest.mark.long
def test_an_upgrade_keeps_the_tools_that_generic_once_brought(debs, debian_image, tmp_path):
    root = debian13.copy(debian_image / "root", tmp_path / "image")
    released = AptRepository(tmp_path / "released", releases.LAST)
    released.install(root, f"{NAME}-generic", f"{NAME}-cloud")
    debs.install(root, f"--only-upgrade '?installed?name(^{NAME})'")
    debs.apt(root, "autoremove")
    assert {f"{NAME}-provider-vmware", "open-vm-tools", "python3-botocore"} <= installed(root)
    links = sorted(os.listdir(root / f"usr/share/{NAME}/data-providers.d"))
    assert links == sorted(os.listdir(REPOSITORY / "data-providers.d/generic"))
