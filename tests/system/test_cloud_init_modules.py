"""For each module, we and the real cloud-init call the same programs and write the same files."""

import configparser
import difflib
import json
import re
import sys

import pytest
import yaml

from support.node import wait_for
from system.rig import peers, recorder
from system.rig.twin_machines import SEED, Machine

pytestmark = pytest.mark.long

PROGRAMS = """
    apt-get apt-cache systemctl snap ip pro subscription-manager landscape-config lxd lxc puppet
    ubuntu-drivers debconf-set-selections ansible-pull ansible-galaxy ansible-playbook git salt-call
    ansible lsmod rsyslogd reload-logs probe mark pollinate lsb_release
"""
ANSWERS = {
    "apt-cache": (
        "rsyslog-gnutls\nwireguard-tools\njq\nlandscape-client\nzfsutils-linux\nlvm2\npuppet\n"
        "puppet-agent\nsalt-minion\nmy-ntp\nchef",
        0,
    ),
    "snap create-user": ('{"username": "a"}', 0),
    "lsmod": ("wireguard", 0),
    "pro enable": ('{"errors": [{"message_code": "service-already-enabled", "service": "a"}]}', 1),
    "landscape-config .*--is-registered": ("", 5),
    "subscription-manager identity": ("", 1),
    "subscription-manager register": ("It has the ID: 7", 0),
    "subscription-manager list --available": ("pool1", 0),
    "subscription-manager repos --list-enabled": ("Repo ID:   old", 0),
    "subscription-manager repos --list-disabled": ("Repo ID:   new", 0),
    "ansible-pull --version": ("ansible-pull [core 2.14.3]", 0),
    "puppet config print config": ("/etc/puppet/puppet.conf", 0),
    "puppet config print ssldir": ("/srv/ssl", 0),
    "puppet config print csr": ("/etc/puppet/csr.yaml", 0),
}
STAGES = {
    "cloud_init_modules": "bootcmd seed_random write_files rsyslog users_groups",
    "cloud_config_modules": (
        "wireguard snap ubuntu_pro rh_subscription ntp disable_ec2_metadata runcmd"
    ),
    "cloud_final_modules": (
        "package_update_upgrade_install landscape lxd ubuntu_drivers write_files_deferred "
        "puppet chef ansible salt_minion scripts_user"
    ),
}
# Calls that only ask, or that wait.
QUESTIONS = re.compile(
    r"apt-cache|apt-get .*update|lsmod|lsb_release|snap wait|pro api|puppet config"
    r"|subscription-manager (identity|list|repos --list)|ansible-pull --version|debconf|ip -6"
    r"|apt-get .* landscape-client"  # We do not install what is there already.
    r"|systemctl (show|is-)|ip (--|-o|addr)"
)
# What we say in other words on purpose, mostly to keep a secret out of a command line.
SAME = {
    r"apt-get .* install (?=\w)": "install ",
    r"snap ack .*": "snap ack",
    r"ip route (add|replace)": "ip route add",
    r"(pro attach.*) (SECRET|--attach-config -)": r"\1",
    r" --registration-key SECRET| --import \S+| --trust-password=SECRET": "",
    r"reload-or-try-restart": "try-reload-or-restart",
    r"/usr/bin/": "",
    r"--private_key": "--private-key",
}

FIRST = r"""
random_seed: {file: /seed, data: AAEC, encoding: b64, command: [pollinate, -q]}
rsyslog:
  remotes: {a: 192.0.2.1, b: "auth.* @@[2001:db8::1]:514", c: "@logs.test:10514 # why"}
  configs: ["*.* /var/log/all", {filename: 10-a.conf, content: "a\n"}, {content: b}]
wireguard:
  interfaces: [{name: wg0, config_path: /etc/wireguard/wg0.conf, content: "PrivateKey = SECRET\n"}]
  readinessprobe: ["probe $((1 + 1))"]
snap:
  assertions: [one, "two\n"]
  commands: {10: mark ten, 2: [install, "a b"], 3: [snap, refresh], 4: [null, mark, four]}
ubuntu_pro:
  token: SECRET
  enable: [esm-infra, fips]
  features: {disable_auto_attach: true}
  config: {http_proxy: "http://a:SECRET@proxy.test", https_proxy: null}
rh_subscription:
  activation-key: SECRET
  org: 123
  auto-attach: true
  service-level: self-support
  add-pool: [pool1]
  enable-repo: [new]
  disable-repo: [old, absent]
  server-hostname: rhsm.test
disable_ec2_metadata: true
packages: [jq, {snap: [[juju, --edge]]}]
landscape: {client: {account_name: "Joe's", computer_title: a b, registration_key: SECRET}}
lxd:
  init: {storage_backend: zfs, storage_create_loop: 10, network_port: 8443}
  bridge:
    {mode: new, ipv4_address: 10.0.8.1, ipv4_netmask: 24, ipv4_dhcp_first: 10.0.8.2,
     ipv4_dhcp_last: 10.0.8.9, ipv6_address: "fd98::1", ipv6_netmask: 64, ipv6_nat: "true",
     domain: lxd, mtu: 9000}
drivers: {nvidia: {license-accepted: true, version: 535-server}}
puppet:
  version: "7.1"
  exec: true
  exec_args: [--test, --noop]
  conf: {agent: {server: puppet.test, certname: "%i.Test"}, ca_cert: "a certificate\n"}
  csr_attributes: {custom_attributes: {1.2.840.113549.1.9.7: SECRET}}
chef:
  server_url: https://chef.test
  validation_name: validator
  validation_cert: SECRET
  run_list: ["role[db]"]
  initial_attributes: {a: {b: 1, c: false}}
  chef_license: accept
  exec: true
ansible:
  install_method: distro
  package_name: ansible-core
  galaxy: {actions: [[ansible-galaxy, collection, install, a.b]]}
  pull: {url: "https://git.test/a", playbook_name: a.yml, full: true, diff: false, tags: "a b"}
  setup_controller:
    repositories: [{source: "https://git.test/b", path: /srv/b}]
    run_ansible: [{playbook_dir: /srv, playbook_name: b.yml, forks: 1, private_key: /key}]
salt_minion:
  conf: {master: salt.test, master_port: 4506}
  grains: {role: [web]}
  pki_dir: /etc/salt/pki/minion
  public_key: public
  private_key: SECRET
runcmd: [mark last]
"""
SECOND = r"""
users: [{name: ann, doas: [permit nopass ann, deny ann as root]}, {snapuser: a@b.test, name: a}]
rsyslog:
  {install_rsyslog: true, packages: [rsyslog-gnutls], check_exe: absent, config_dir: /srv/logs,
   config_filename: a.conf, configs: [a], service_reload_command: [reload-logs, now]}
ubuntu_advantage: {token: SECRET, features: {disable_auto_attach: true}}
rh_subscription: {username: ann, password: "SECRET $a'b", rhsm-baseurl: "https://cdn.test"}
ntp:
  ntp_client: my-ntp
  servers: [a.test]
  peers: [b.test]
  allow: [192.0.2.0/24]
  config:
    {confpath: /etc/my/ntp.conf, check_exe: my-ntpd, packages: [my-ntp], service_name: my-ntp,
     template: "## template:jinja\n{% for s in servers + peers %}\nuse {{ s }}\n{% endfor %}\n\
       {{ allow[0] }}\n"}
lxd: {preseed: "storage_pools:\n- {name: a, driver: lvm}\n"}
puppet: {package_name: puppet, start_service: false, conf: {main: {a: b}}}
chef:
  {install_type: omnibus, omnibus_url: "http://127.0.0.1/install", omnibus_version: "18.1",
   force_install: true, server_url: "https://chef.test", validation_name: a, node_name: b,
   ssl_verify_mode: ":verify_peer", show_time: false}
salt_minion: {conf: {file_client: local}, pkg_name: salt-minion, service_name: salt}
"""


def ini(text):
    (parser := configparser.ConfigParser(interpolation=None)).read_string(text)
    return {name: sorted(section.items()) for name, section in parser.items()}


def statements(text):
    return sorted(" ".join(x.split()) for x in text.splitlines() if x.strip() and x[0] != "#")


# The files whose layout may differ, and how each is read.
READERS = {
    r"/etc/salt/(minion|grains)|.*\.(yaml|json)": yaml.safe_load,
    r".*/puppet\.conf": ini,
    r".*/(client\.rb|doas\.conf)": statements,
}
NOT_COMPARED = r"/(calls|answers|etc/apt/.*|home/.*|.*\.old)"


@pytest.fixture(scope="module", autouse=True)
def _download_before_the_guard_drops_the_proxies():
    peers.cloud_init()


def prepared(machine, text, is_ours):
    recorder.install(machine, PROGRAMS.split(), ANSWERS)
    recorder.install(machine, ["chef-client"], ANSWERS, "/usr/bin")
    machine.write(f"{SEED}/user-data", f"#cloud-config\n{text}")
    machine.write("/usr/lib/os-release", 'ID=ubuntu\nID_LIKE="debian rhel"\n')
    machine.write("/etc/puppet/puppet.conf", "[main]\n  logdir = /var/log/puppet\n")
    with (machine / "/etc/passwd").open("a") as file:
        file.write("puppet:x:900:900::/:/bin/sh\n")
    if not is_ours:
        config = json.loads((machine / "/etc/cloud/cloud.cfg").read_text())
        config |= {stage: names.split() for stage, names in STAGES.items()}
        config |= {"unverified_modules": " ".join(STAGES.values()).split()}
        config |= {"bootcmd": ["mkdir -p /run/systemd/system"]}
        machine.write("/etc/cloud/cloud.cfg", json.dumps(config))
        name = "etc/cloud/templates/chef_client.rb.tmpl"
        machine.write(name, (peers.cloud_init() / name).read_text())
        debconf = "import unittest.mock\nDebconfCommunicator = unittest.mock.MagicMock()"
        machine.write("/usr/lib/python3/dist-packages/debconf.py", debconf)
    return machine


def actions(machine):
    found = [line for line in recorder.lines(machine) if not QUESTIONS.match(line)]
    for pattern, replacement in SAME.items():
        found = [re.sub(pattern, replacement, line) for line in found]
    return found


def files(machine):
    found = {}
    for path, state in machine.state().items():
        is_file = path[0] == "/" and state[0][0] == "-" and "debconf" not in path
        if is_file and not re.fullmatch(NOT_COMPARED, path):
            read = next((f for pattern, f in READERS.items() if re.fullmatch(pattern, path)), str)
            found[path] = (*state[1:3], read(state[3].decode()))
    return found


@pytest.mark.parametrize("text", [FIRST, SECOND], ids=["first", "second"])
def test_the_same_calls_in_the_same_order_and_the_same_files(private, base_system, tmp_path, text):
    (tmp_path / "install").write_text('#!/bin/sh\nmark installer "$@"\n')
    private.start(tmp_path, sys.executable, "-m", "http.server", "-b", "127.0.0.1", "80")
    wait_for(lambda: ":80 " in private.run("ss", "-ltn"))
    theirs, ours = (
        prepared(Machine(private, base_system, tmp_path / side, side == "b"), text, side == "b")
        for side in "ab"
    )
    print(said := theirs.boot(), (theirs / "/var/log/cloud-init.log").read_text())
    assert "Running module" not in said
    print(said := ours.boot())
    assert "failed" not in said and "SECRET" not in said
    accounts = ([*actions(each), *map(str, sorted(files(each).items()))] for each in (theirs, ours))
    differences = "\n".join(difflib.unified_diff(*accounts, n=0))
    assert not differences, differences
    assert len(actions(ours)) > 10 and len(files(ours)) > 5

    def given(machine, start):
        return [call["input"] for call in recorder.calls(machine) if call["line"].startswith(start)]

    assert given(ours, ("snap ack", "lxd init")) == given(theirs, ("snap ack", "lxd init"))
    assert [yaml.safe_load(*each) for each in given(ours, "pro attach")] == [{"token": "SECRET"}]
    assert any("SECRET" in call["shown"] for call in recorder.calls(theirs))
    assert not any("SECRET" in call["shown"] for call in recorder.calls(ours))
    for path, (mode, *_, content) in ((k, v) for k, v in ours.state().items() if k[0] == "/"):
        assert path == "/calls" or b"SECRET" not in (content or b"") or mode == "-rw-------", path
