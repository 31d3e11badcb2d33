"""The image's /etc/cloud, as a layer."""

import os

import pytest

from ebc_core.runtime import log
from ebc_core.settings.tree import lookup
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Origin
from ebc_providers.sources import local, nocloud
from support.node import REPOSITORY

CLOUD = "/usr/lib/early-boot-config/user-data.d/10-cloud.toml"
SITE = "/etc/cloud/cloud.cfg.d/90-site.cfg"
# It has each kind of line that the distributions' files have.
STOCK = """
users: [default]
disable_root: true
ssh_pwauth: false
preserve_hostname: false
mount_default_fields: [~, ~, auto, 'defaults,nofail', '0', '2']
apt: {preserve_sources_list: true}
datasource_list: [NoCloud, Ec2, None]
_log: [&base a]
log_cfgs: [[*base]]
output: {all: '| tee -a /var/log/cloud-init-output.log'}
cloud_init_modules: [bootcmd, write-files, growpart, set_hostname, users-groups, ssh,
  update_etc_hosts]
cloud_config_modules: [timezone, runcmd, [locale, always]]
cloud_final_modules: [scripts-user]
system_info:
  distro: acme
  paths: {cloud_dir: /var/lib/cloud/}
  default_user:
    {name: acme, lock_passwd: True, groups: [adm, lxd], sudo: ["ALL=(ALL) NOPASSWD:ALL"],
     shell: /bin/bash}
"""


@pytest.fixture(autouse=True)
def image(node):
    node.write(CLOUD, (REPOSITORY / "packaging/user-data.d/10-cloud.toml").read_text())
    node.write("/etc/cloud/cloud.cfg", STOCK)


def provision(read=lambda: local.drop_ins().settings):
    with log.collecting_warnings() as warnings:
        return (read() or {}).get("provision", {}), warnings


def test_a_stock_file_gives_the_user_no_work_and_no_warning(node):
    found, warnings = provision()
    assert warnings == []
    usual = {"usual-name": "acme", "usual-groups": ["adm", "lxd"]}
    assert found["default-user"] == {"enabled": True, **usual}
    assert found.keys().isdisjoint(("packages", "commands", "mounts"))


def test_it_is_not_read_without_the_setting(node):
    node.write(CLOUD, "settings.provision.cloud-init-interface = false")
    assert provision() == ({"cloud-init-interface": False}, [])


@pytest.mark.parametrize(
    ("text", "path", "value", "warned"),
    [
        ("network: {config: disabled}", "network", {"fallback": False, "from-platform": False}, ""),
        (
            "network: {version: 2, ethernets: {a: {dhcp4: true}}}",
            "network.from-platform",
            False,
            "",
        ),
        ("system_info: {default_user: {name: ops}}", "default-user.usual-name", "ops", ""),
        (
            "system_info: {default_user: {name: ops}}",
            "default-user.usual-groups",
            ["adm", "lxd"],
            "",
        ),
        ("users: [{name: ops}]", "default-user.enabled", False, ""),
        ("preserve_hostname: true", "platform-hostname", False, ""),
        ("manual_cache_clean: true", "follow-instance", False, ""),
        ("\ufefftimezone: UTC\r\n", "timezone", "UTC", ""),
        ("## template: jinja\ntimezone: {{ 'utc' | upper }}", "timezone", "UTC", ""),
        ("cloud_init_modules: [ssh, users_groups]", "grow-root", False, ""),
        ("timezone: UTC\nruncmd: 7", "timezone", "UTC", "runcmd must be a list"),
        ("timezone: UTC\nautoinstall: {a: b}", "timezone", "UTC", "skipping autoinstall"),
        ("timezone: [", "default-user.usual-name", "acme", "leaving out a file"),
        ("system_info: {default_user: {name: 'a b'}}", "default-user", {"enabled": True}, "name"),
        ("allow_userdata: false", "safe-mode", True, "allow_userdata is ignored"),
    ],
)
def test_a_file_in_cloud_cfg_d(node, text, path, value, warned):
    node.write(SITE, text)
    node.write(f"{SITE}.bak", "timezone: Europe/Oslo")
    found, warnings = provision()
    assert lookup(found, *path.split(".")) == value
    assert [warned in each for each in warnings] == [True] * bool(warned), warnings


def test_our_own_drop_ins_are_above_it(node):
    node.write(SITE, "timezone: UTC")
    node.write("/etc/early-boot-config/user-data.d/20-a.toml", 'settings.provision.timezone="GMT"')
    assert provision()[0]["timezone"] == "GMT"


@pytest.mark.parametrize(
    ("site", "user_data", "key", "module"),
    [
        ("", "#cloud-config\nntp: {servers: [a]}", "ntp", "ntp"),
        ("", "#cloud-config\nlocale: C", "locale", ""),
        ("", "#!/bin/sh\nid\n", "commands", ""),
        ("cloud_final_modules: []", "#!/bin/sh\nid\n", "commands", "scripts_user"),
        ("cloud_final_modules: []", "#cloud-config\nruncmd: [id]", "commands", "scripts_user"),
        (
            "cloud_final_modules: []",
            "#cloud-config\nruncmd: [id]\ncloud_final_modules: [[scripts-user, always]]",
            "commands",
            "",
        ),
    ],
)
def test_a_module_that_the_lists_leave_out_is_off(node, site, user_data, key, module):
    node.write(SITE, site)
    found, warnings = provision(
        lambda: decode(user_data.encode(), "a", False, Origin(at_boot=True))
    )
    assert (key in found) == (not module)
    assert [each.split()[-1] for each in warnings] == [module] * bool(module)


def test_a_nocloud_seed(node):
    seed = 'meta-data: {instance-id: 007}, user-data: "#cloud-config\\nlocale: C"'
    node.write(SITE, f"datasource:\n  NoCloud: {{{seed}}}")
    assert node.provide("nocloud") == {"provision": {"locale": "C"}}
    assert nocloud.facts().settings["platform"]["instance-id"] == "007"

    node.write(
        SITE, "datasource: {NoCloud: {seedfrom: 'file:///srv/seed/'}}\nvendor_data: {enabled: no}"
    )
    node.write("/srv/seed/meta-data", "instance-id: far")
    node.write("/srv/seed/user-data", 'settings.motd = "far"')
    node.write("/srv/seed/vendor-data", "settings.vendor = 1")
    assert nocloud.user_data().settings == {"motd": "far"}
    assert nocloud.facts().settings["platform"]["instance-id"] == "far"


@pytest.mark.parametrize(
    ("template", "first"),
    [
        ("## template:jinja\n{# a\n{{x}} -#}\n127.0.0.1 {{fqdn}} {{ hostname }} localhost\n", None),
        ("127.0.0.1 $fqdn ${hostname} localhost\r\n", None),
        ("{% if fqdn %}\n127.0.0.1 {{fqdn}} {{hostname}} localhost\n{% endif %}\n", None),
        (None, "127.0.0.1 localhost"),
    ],
)
def test_the_template_of_etc_hosts(node, template, first):
    path = "/etc/cloud/templates/hosts.debian.tmpl"
    node.write("/etc/os-release", "ID=ubuntu\n")
    node.write("/etc/passwd", f"root:x:{os.getuid()}:{os.getgid()}::/root:/bin/sh\n")
    if template:
        node.write(path, template)
    added = f'[{{path: {path}, append: true, content: "192.0.2.5 db"}}]'
    text = f"#cloud-config\nfqdn: a.example\nmanage_etc_hosts: true\nwrite_files: {added}"
    node.run("ebc-apply", "-", stdin=text)
    lines = (node / "/etc/hosts").read_text().splitlines()
    assert (lines[0], lines[-1]) == (first or "127.0.0.1 a.example a localhost", "192.0.2.5 db")


@pytest.mark.parametrize(
    ("line", "is_installed", "warned"),
    [
        ("echo $(cloud-init query v1.region) >/etc/region", True, ""),
        ("echo $(cloud-init query v1.region) >/etc/region", False, "add early-boot-config-cloud"),
        ("[cloud-id]", False, "add early-boot-config-cloud"),
        ("true && cloud-init single -n ntp", True, "has no such command"),
        ("cloud-init status --wait", True, "waits for the end of the boot"),
        ("(cloud-init status --wait; reboot) &", True, ""),
        ("echo see the cloud-init modules", False, ""),
    ],
)
def test_a_call_of_cloud_inits_command(node, line, is_installed, warned):
    if is_installed:
        node.write("/usr/bin/cloud-init", "")
    text = f"#cloud-config\nruncmd:\n- {line}\n".encode()
    warnings = provision(lambda: decode(text, "a", False, Origin(at_boot=True)))[1]
    assert [warned in each for each in warnings] == [True] * bool(warned), warnings


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize(
    ("user_data", "name", "groups"),
    [
        ("", "acme", {"adm", "lxd"}),
        ("#cloud-config\nuser: {name: ops, groups: [dip]}", "ops", {"dip"}),
        ("settings.provision.default-user.sudo = false", "acme", set()),
    ],
)
def test_the_default_users_groups(node, user_data, name, groups):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nadm:x:4:\nsudo:x:27:\n")
    node.write("/var/lib/cloud/seed/nocloud/user-data", user_data)
    node.ebc("--variant", "nocloud", "boot")
    rows = [line.split(":") for line in (node / "/etc/group").read_text().splitlines()]
    assert {row[0] for row in rows if row[3] == name} == groups
    assert "replaces" not in node.ebc("status").stdout
