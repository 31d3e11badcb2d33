"""What dnf makes of the RPMs."""

import json
import os
import sys
from collections import Counter

import pytest

from support.node import HI, MARKER, OK, REPOSITORY, SETTINGS, USER_DATA, Node
from support.packaging import add_acme, copy_of_source
from system.rig.commands import run
from system.rig.rpms import NAME, Repository, installed

VARIANTS = REPOSITORY / "data-providers.d"
BIN = f"usr/libexec/{NAME}/bin"
LINKS = f"usr/share/{NAME}/data-providers.d"
EMPTY = "--setopt=tsflags=noscripts"  # An empty root has no shell for the scriptlets.


def dangling(root):
    targets = {path: os.readlink(path) for path in root.rglob("*") if path.is_symlink()}
    return {
        link
        for link, target in targets.items()
        if not os.path.lexists(f"{root}{target}" if target[0] == "/" else link.parent / target)
    }


def assert_has_exactly_the_providers(node, variant_folder):
    expected = {link.name: link.resolve().name for link in variant_folder.iterdir()}
    links = list((node / LINKS).iterdir())
    assert {link.name: link.resolve(strict=True) for link in links} == {
        name: node / BIN / program for name, program in expected.items()
    }
    assert not any(link.readlink().is_absolute() for link in links)
    assert sorted(os.listdir(node / BIN)) == sorted(expected.values())
    assert len(node.ebc("providers").stdout.splitlines()) == len(expected)


def assert_each_file_has_one_owner(rpms):
    owners = Counter(run("rpm", "-qp", "--queryformat", "[%{FILENAMES}\n]", *rpms).split())
    assert set(owners.values()) == {1}


@pytest.mark.parametrize("variant", sorted(os.listdir(VARIANTS)))
@pytest.mark.parametrize("by_platform", [False, True])
def test_a_variant_brings_exactly_its_providers(repository, node, variant, by_platform):
    wanted = [NAME, f"platform-{variant}"] if by_platform else [f"{NAME}-{variant}"]
    repository.dnf(node.root, "install", EMPTY, *wanted)
    assert_has_exactly_the_providers(node, VARIANTS / variant)

    packages = installed(node.root)
    assert {f"{NAME}-{variant}", f"{NAME}-apply"} <= packages
    assert not packages & {"python3-cryptography", "python3-pyvmomi"}
    assert ("open-vm-tools" in packages) == (variant == "vmware")
    assert ("python3-botocore" in packages) == (variant == "aws")


def test_one_command_puts_the_cloud_package_in_the_place_of_cloud_init(repository, node):
    repository.dnf(node.root, "install", EMPTY, "cloud-init", "needs-cloud-init")
    repository.dnf(node.root, "install", EMPTY, "--allowerasing", f"{NAME}-aws", f"{NAME}-cloud")
    assert installed(node.root) & {"cloud-init", f"{NAME}-cloud"} == {f"{NAME}-cloud"}
    assert installed(node.root) & {"needs-cloud-init", f"{NAME}-generic"} == {"needs-cloud-init"}
    assert (node / "usr/bin/cloud-init").resolve(strict=True).name == "ebc-cloud-init"


def test_the_cloud_package_alone_brings_the_generic_variant(repository, node):
    repository.dnf(node.root, "install", EMPTY, f"{NAME}-cloud")
    assert_has_exactly_the_providers(node, VARIANTS / "generic")
    assert not installed(node.root) & {"open-vm-tools", "python3-botocore"}
    repository.dnf(node.root, "install", EMPTY, f"{NAME}-aws", f"{NAME}-vmware")
    assert {"open-vm-tools", "python3-botocore"} <= installed(node.root)


def test_the_base_package_has_no_providers(repository, node):
    repository.dnf(node.root, "install", EMPTY, NAME)
    assert installed(node.root) == {NAME, "python3-toml", "distribution"}
    for prefix in ("usr/share", "usr/libexec", "etc"):
        assert os.listdir(node / f"{prefix}/{NAME}/data-providers.d") == []
    assert os.listdir(node / BIN) == os.listdir(node / f"etc/{NAME}/user-data.d") == []
    assert os.listdir(node / "usr/bin") == [NAME]


def test_the_publish_package_is_for_a_workstation(node, repository):
    repository.dnf(node.root, "install", "--setopt=tsflags=noscripts", f"{NAME}-publish")
    libraries = {"python3-cryptography", "python3-pyvmomi", "python3-toml"}
    assert installed(node.root) == {NAME, f"{NAME}-publish", "distribution", *libraries}
    assert (node / "usr/bin/ebc-publish").is_file()


def test_the_publish_package_installs_where_toml_is_retired(node, repository):
    options = ("--setopt=tsflags=noscripts", "--exclude=python3-toml")
    repository.dnf(node.root, "install", *options, f"{NAME}-publish")
    assert (node / "usr/bin/ebc-publish").is_file()


def test_an_image_without_weak_dependencies_says_what_it_lacks(repository, node):
    repository.dnf(node.root, "install", EMPTY, "--setopt=install_weak_deps=False", f"{NAME}-metal")
    assert "python3-toml" not in installed(node.root)
    node.write(USER_DATA, OK)
    assert f"{NAME}-apply" in node.ebc().stderr
    assert f"{NAME}-apply" in node.ebc("status", code=1).stdout
    site = {"PYTHONPATH": str(node / "/usr/lib/python3/dist-packages")}
    hidden = "import sys; sys.modules['toml'] = None; import ebc_cli.main as m; m.main()"
    command = (sys.executable, "-c", hidden, "show", "--delivered", "--format=toml")
    assert node.run(*command, env=site, code=1).stderr.endswith("the package python3-toml\n")


def test_the_spec_parses_without_python_and_stops_only_the_watcher(tmp_path):
    text = run(sys.executable, "packaging/rpm_spec.py", cwd=REPOSITORY)
    (spec := tmp_path / "a.spec").write_text(text.replace("/usr/bin/python3", "/no/python3"))
    fedora = ("_unitdir /units", "systemd_preun() disable --now %*")
    parsed = run("rpmspec", "--parse", *(f"--define={each}" for each in fedora), spec)
    stopping = [line.strip() for line in parsed.splitlines() if "--now" in line]
    assert stopping == ["disable --now ebc-cluster-watch.service"]


def test_each_file_has_one_owner(repository):
    assert_each_file_has_one_owner(repository.folder.glob(f"RPMS/*/{NAME}*"))


def test_a_new_platform_is_new_files_only(tmp_path):
    source = copy_of_source(tmp_path / "source")
    add_acme(source)
    repository = Repository(tmp_path / "repository", source=source)
    assert_each_file_has_one_owner(repository.folder.glob(f"RPMS/*/{NAME}*"))
    for variant in ("acme", "aws", "generic"):
        node = Node(tmp_path / variant)
        repository.dnf(node.root, "install", EMPTY, NAME, f"platform-{variant}")
        assert_has_exactly_the_providers(node, source / "data-providers.d" / variant)
        has_acme = variant != "aws"
        assert ("acme-tools" in installed(node.root)) == has_acme
        assert (node / f"usr/lib/systemd/system/{NAME}.target.d/acme.conf").exists() == has_acme
    check_in = node / f"usr/libexec/{NAME}/acme-check-in"
    assert os.access(check_in, os.X_OK) and check_in.read_text() == "#!/usr/bin/python3 -I\n"

    # The source RPM needs neither the source tree nor make.
    (srpm,) = repository.folder.glob("SRPMS/*")
    run("rpmbuild", "--rebuild", "--nodeps", "--define", f"_topdir {tmp_path}/again", srpm)
    rebuilt = {rpm.name for rpm in tmp_path.glob("again/RPMS/*/*")}
    assert rebuilt == {rpm.name for rpm in repository.built} - {srpm.name}


def test_a_release_upgrades_though_files_have_moved(released, repository, tmp_path):
    for variant in os.listdir(released.source / "data-providers.d"):
        node = Node(tmp_path / variant)
        released.dnf(node.root, "install", EMPTY, f"{NAME}-{variant}")
        before = installed(node.root)
        repository.dnf(node.root, "upgrade", EMPTY, f"{NAME}-{variant}")
        assert before <= installed(node.root)
        assert_has_exactly_the_providers(node, VARIANTS / variant)
        assert run("rpm", "--root", node.root, "--verify", "--all", "--nouser", "--nogroup") == ""


def test_the_changelogs_step_keeps_the_tools_that_generic_once_brought(released, repository, node):
    released.dnf(node.root, "install", EMPTY, f"{NAME}-generic")
    repository.dnf(node.root, "upgrade", EMPTY, f"{NAME}*")
    repository.dnf(node.root, "mark", "install", f"{NAME}-aws", f"{NAME}-vmware")
    repository.dnf(node.root, "autoremove", EMPTY)
    assert "open-vm-tools" in installed(node.root)


def test_python_is_compiled_and_isolated(repository, node):
    repository.dnf(node.root, "install", EMPTY, f"{NAME}-*")
    sources = list(node.root.rglob("*.py"))
    assert sources
    for source in sources:
        (compiled,) = (source.parent / "__pycache__").glob(f"{source.stem}.cpython-*.pyc")
        flags = compiled.read_bytes()[4:8]
        assert flags == b"\3\0\0\0", "checked by hash, and not by the source's time"
    launchers = [*(node / "usr/bin").iterdir(), *(node / BIN).iterdir()]
    assert {path.read_text().splitlines()[0] for path in launchers} == {"#!/usr/bin/python3 -I"}
    assert all(os.access(path, os.X_OK) for path in launchers)


def test_rpmlint_finds_nothing(repository):
    config = REPOSITORY / "packaging/rpm/rpmlint.toml"
    report = run("rpmlint", "--strict", "--config", config, *repository.built)
    assert f"{len(repository.built)} packages and 0 specfiles checked; 0 errors, 0 warn" in report


def test_upgrade_and_removal(new_guest, repository, node, tmp_path):
    """In the guest's tree, where the scriptlets find a shell and systemctl."""
    guest = new_guest("generic", files={USER_DATA: OK})
    root = guest.root
    node.ebc("--root", root, "--variant", "metal")
    guest.write(f"/etc/{NAME}/data-providers.d/50-site", "#!/bin/sh\n")
    kept = [root / name.lstrip("/") for name in (SETTINGS, MARKER, USER_DATA)]
    kept.append(root / f"etc/{NAME}/data-providers.d/50-site")
    before = [path.read_bytes() for path in kept]
    assert json.loads(before[0]) == HI
    units = root / "etc/systemd/system"
    target = units / f"multi-user.target.wants/{NAME}.target"
    service = units / f"{NAME}.target.wants/{NAME}.service"
    assert target.is_symlink() and service.is_symlink()
    guest.systemctl("disable", f"{NAME}.service")
    broken = dangling(root)  # The distribution's own, such as those into /proc.

    newer = Repository(tmp_path / "newer", dist=".1")
    newer.dnf(root, "upgrade")
    assert run("rpm", "--root", root, "-q", "--queryformat", "%{RELEASE}", NAME) == "1.1"
    assert [path.read_bytes() for path in kept] == before
    assert target.is_symlink() and not service.is_symlink(), "the administrator's choice stands"
    assert dangling(root) == broken

    guest.systemctl("enable", f"{NAME}.service")
    newer.dnf(root, "remove", "--noautoremove", f"{NAME}-provider-vmware")
    assert not (root / LINKS / "40-vmware-guestinfo").is_symlink()
    assert (root / LINKS / "30-vmware-cd-rom").exists(), "qemu shares it"
    assert (root / LINKS / "40-ec2-imds").exists()
    assert dangling(root) == broken

    newer.dnf(root, "remove", NAME)
    assert not [name for name in installed(root) if name.startswith(NAME)]
    assert dangling(root) == broken
    assert not [*(root / "usr").rglob(f"*{NAME}*"), *(root / "usr").rglob("ebc[-_]*")]
    assert [path.read_bytes() for path in kept] == before
