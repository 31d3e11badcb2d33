"""The spec that is generated from data-providers.d. The system tests build and install it."""

import re
import shutil
import sys

import pytest

from support.node import REPOSITORY
from support.packaging import add_acme, link


@pytest.fixture
def source(node):
    for folder in ("data-providers.d", "packaging", "providers/bin"):
        shutil.copytree(REPOSITORY / folder, node / folder, symlinks=True)
    add_acme(node.root)
    return node


def generate(source, code=0):
    return source.run(sys.executable, "packaging/rpm_spec.py", cwd=source.root, code=code)


def test_each_provider_goes_to_one_package_that_its_variants_require(source):
    source.write("packaging/variants/acme.toml", '\ufeffsummary = "100% Acme"\r\n')
    spec = generate(source).stdout
    packages = dict(re.findall(r"(?ms)^%package (\S+)\n(.*?)^%description", spec))
    files = dict(re.findall(r"(?ms)^%files (\S+)\n(.*?)^$", spec))
    for name, owner in {
        "10-local-defaults": "local",
        "35-acme-facts": "acme",
        "40-ec2-imds": "provider-ec2-imds",
        "45-lonely": "generic",
    }.items():
        assert [package for package in files if f"/{name}\n" in files[package]] == [owner]
    assert re.findall(r"Requires: +(\S+)", packages["acme"]) == [
        *("%{name}-local", "%{name}-provider-ec2-imds"),
        *("acme-tools", "systemd-udev", "util-linux"),
    ]
    assert "100%% Acme" in packages["acme"]
    assert "%{name}-provider-ec2-imds =" in packages["provider-aws"]
    assert (
        "botocore" in packages["aws"] and "Requires:       %{name}-aws" not in packages["generic"]
    )
    assert "%{name}-acme =" in packages["generic"]
    assert "(%{name}-acme if variant-platform(acme))" in spec


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("packaging/variants/acne.toml", "", "acne.toml is named after nothing"),
        ("packaging/variants/acme.toml", "require = []", "require is unknown"),
        ("packaging/variants/acme.toml", "requires = 'a'", "requires must be a list"),
        ("packaging/variants/acme/a.conf", "", "a.conf must be in one of the folders"),
        ("packaging/variants/acme/libexec/acme-check-in", "", "would be installed as one file"),
        ("data-providers.d/acme/README", "", "README must be a link to a launcher"),
    ],
)
def test_a_mistake_is_named(source, name, content, message):
    source.write(name, content)
    assert message in generate(source, code=1).stderr


def test_a_launcher_has_one_link_name(source):
    link(source.root, "lonely-user-data-provider", "46-again", "generic")
    assert "also linked as 46-again" in generate(source, code=1).stderr
