"""`locale` and `ntp` install the package that the image lacks for them."""

import re

import pytest

APT, DNF = "/usr/bin/apt-get", "/usr/bin/dnf"


@pytest.mark.parametrize(
    ("in_image", "given", "installed"),
    [
        ([APT], "locale: nb_NO.UTF-8\nntp: {servers: [a.test]}", ["locales", "systemd-timesyncd"]),
        ([DNF], "locale: nb_NO.UTF-8\nntp: {}", ["glibc-langpack-nb", "chrony"]),
        ([APT], "ntp: {ntp_client: chrony}", ["chrony"]),
        ([APT], "ntp: {}\npackages: [chrony]", ["chrony"]),
        ([APT], "locale: C.UTF-8\nntp: {enabled: false}", []),
        ([APT, "/usr/sbin/locale-gen", "/usr/sbin/chronyd"], "locale: nb_NO\nntp: {}", []),
        ([], "locale: nb_NO.UTF-8\nntp: {}", []),
    ],
)
def test_only_what_is_missing_is_installed(node, in_image, given, installed):
    for path in in_image:
        node.write(path, "")
    done = node.run("ebc-apply", "--phase", "commands", "-", stdin=f"#cloud-config\n{given}")
    assert re.findall(r"install package (\S+)", done.stdout) == installed


def test_the_packages_find_their_configuration(node):
    node.write(APT, "")
    node.write("/etc/os-release", "ID=debian\n")
    given = "#cloud-config\nlocale: nb_NO.utf8\nntp: {servers: [a.test]}\npackages: [chrony]"
    node.run("ebc-apply", "-", stdin=given)
    assert (node / "/etc/locale.gen").read_text() == "nb_NO.UTF-8 UTF-8\n"
    assert "a.test" in (node / "/etc/chrony/sources.d/early-boot-config.sources").read_text()
