"""A cloud-config's keys and its mistakes. The differential test compares whole machines."""

import json
import re
import subprocess
import sys
from urllib.parse import parse_qs

import pytest

from ebc_core.logins import sha512_crypt
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import lookup
from ebc_core.userdata.formats.cloud_config import keys
from ebc_core.userdata.origin import Origin
from support.cloud_config import HASH, provision, translated
from support.node import REPOSITORY

GO_ON = {"on-failure": "continue"}
PGP = "-----BEGIN PGP PUBLIC KEY BLOCK-----"

# The text, a path under `provision`, and the value there. None of these gives a warning.
KEYS = [
    ("users: [a]", "default-user enabled", False),
    ("users: [a]", "users a", {"lock-password": True}),
    ("users: [default]", "default-user", {"enabled": True}),
    ("user: a\nusers: [b]", "default-user", {"name": "a", "enabled": True}),
    ("users: [{name: a, groups: 'x, y'}]", "users a extra-groups", ["x", "y"]),
    ("ssh_import_id: [a, 'gh:b']", "default-user ssh-import-ids", ["a", "gh:b"]),
    ("ssh_authorized_keys: [k]", "ssh root-keys", "refuse"),
    (f"password: {HASH}", "default-user expire-password", True),
    ("ssh_pwauth: unchanged", "ssh", None),
    ("ssh_genkeytypes: [rsa]", "ssh", {"host-key-types": ["rsa"], "delete-host-keys": True}),
    ("hostname: 007", "hostname", {"short": "007"}),
    ("manage_etc_hosts: template", "hosts", {"own-name": True, "replace": True}),
    ("locale: false", "locale", None),
    ("locale: nb_NO.UTF-8 UTF-8", "locale", "nb_NO.UTF-8"),
    ("locale: C\nlocale_configfile: /l", "files /l contents", "LANG=C\n"),
    ("ca-certs: {remove-defaults: yes}", "ca-certificates", {"remove-defaults": True}),
    ("ntp: {pools: [a.test], ntp_client: chrony}", "ntp pools", ["a.test"]),
    (
        "manage_resolv_conf: true\nresolv_conf: {nameservers: ['::1'], options: {a: true, b: 1}}",
        "files /etc/resolv.conf contents",
        "nameserver ::1\noptions a b:1\n",
    ),
    ("packages: [a, [b, 1.10], {apt: [c]}]", "packages install", ["a", "b=1.10", "c"]),
    ("apt_upgrade: true", "packages", {"upgrade": True, **GO_ON}),
    ("apt_reboot_if_required: on", "packages reboot-if-required", True),
    ("apt_proxy: http://p.test", "packages apt http-proxy", "http://p.test"),
    (
        "apt_sources: [{source: 'ppa:a/b'}]",
        "packages apt sources cloud-config-001 source",
        "ppa:a/b",
    ),
    (f"apt: {{sources: {{a: {{key: {PGP}}}}}}}", "packages apt sources a", {"key": PGP}),
    (
        "apt: {sources: {a: {keyid: 0012345670123456}}}",
        "packages apt sources a key-id",
        "0012345670123456",
    ),
    (
        "apt: {primary: [{arches: [default], uri: 'http://m.test'}]}",
        "packages apt",
        {"mirror": "http://m.test", "security-mirror": "http://m.test"},
    ),
    (
        "yum_repos: {a: {baseurl: u, gpg-check: no}}",
        "packages dnf repos a",
        {"baseurl": "u", "gpg_check": False},
    ),
    (
        "power_state: {mode: poweroff, delay: +5, condition: [test, 1]}",
        "power",
        {"mode": "poweroff", "delay": 5, "condition": ["test", "1"]},
    ),
    (
        'yum_repos: {a: {baseurl: "u\\n", gpgkey: "k\\n l\\n"}}',
        "packages dnf repos a",
        {"baseurl": "u", "gpgkey": ["k", "l"]},
    ),
    ("ntp: {servers: [a.test iburst, b.test]}", "ntp servers", ["a.test", "b.test"]),
    ("runcmd: ''\nwrite_files: {}\napt: []\npower_state: {}\nlocale: C", "", {"locale": "C"}),
    (
        "runcmd:\n- echo \"it's\" # it's fine\n- tr -d '\"' # no \"\n- echo \\' # a '",
        "commands 50-runcmd script",
        "#!/bin/sh\necho \"it's\"\ntr -d '\"'\necho \\'\n",
    ),
    ("ca_certs: {trusted: ['']}", "ca-certificates trusted", []),
    ("apt: {primary: [{uri: ''}]}\napt_mirror: ''\nlocale: C", "", {"locale": "C"}),
    ("bootcmd: [a]", "commands 20-bootcmd every-boot", True),
    ("runcmd: [a, [b, c d]]", "commands 50-runcmd", {"script": "#!/bin/sh\na\nb 'c d'\n", **GO_ON}),
    (
        "runcmd: [a]\ncloud_final_modules: [[scripts-user, always]]",
        "commands 50-runcmd every-boot",
        True,
    ),
    ("write_files: [{path: /a, permissions: 420}]", "files /a mode", 0o644),
    ("write_files: [{path: /var/lib/cloud/scripts/per-boot/a}]", "script-folders", True),
    ("fan: {config: a}\nearly_boot_config: {skip_keys: [fan]}\nlocale: C", "locale", "C"),
]
REFUSED = [
    ("runcmd:\n\t- CANARY", "line 3.*tab"),
    ("runcmd:\n- ok\n- echo CANARY: b", r"line 4: runcmd\[1\] .*put quotes around it"),
    ("runcmd:\n- [ -f CANARY ] && y", "line 3.*quotes"),
    ('runcmd:\n- echo "CANARY #b"', "line 3.*starts a comment"),
    ("runcmd:\n- echo \"it's\" 'CANARY #b'", "line 3.*starts a comment"),
    ("hostname:\xa0CANARY\nlocale: C", "line 2.*no-break.*U.00A0"),
    ("runcmd: echo CANARY", "line 2: runcmd must be a list"),
    (
        "runcmd: [CANARY]\nlocale: C\nruncmd: [b]",
        'line 4: the key "runcmd" was already given at line 2',
    ),
    ("write_files:\n- path: /a\n  permissions: 644", "line 4.*write '0644'"),
    ("write_files:\n- content: CANARY", "line 3.*has no path"),
    ("write_files:\n- {path: /a, encoding: b64, content: CANARY!}", "line 3.*not base64"),
    ("users:\n- name: a\n  shell: CANARY", r"line 4: users\[0\].shell .*absolute path"),
    ("users:\n  name: CANARY", "line 2.*start each user with `- name:`"),
    ("chpasswd: {list: CANARY}", "line 2.*NAME:PASSWORD"),
    ("password: *CANARY", "line 2.*put quotes around"),
    ("password: !CANARY", "line 2.*put quotes around"),
    ("hostname: {{ CANARY }}", "line 2.*placeholder"),
    ("power_state: {mode: CANARY}", "one of reboot, poweroff, halt"),
    (
        "ca_certs:\n  trusted: -----BEGIN CERTIFICATE----- <CANARY> -----END CERTIFICATE-----",
        "cut short or garbled",
    ),
    ("apt: {sources: {a b: {source: CANARY}, a_b: {source: x}}}", "a_b has the file name.*rename"),
    ("a: 1\n---\nb: CANARY", "line 4.*second document"),
    ("locale: C\nfan: {config: CANARY}", 'line 3: fan is not supported.*skip-keys = ."fan"'),
    ("zypper: {repos: CANARY}", "zypper is not supported"),
    ("a: " + "[" * 100, "limit of 64"),
    (
        "a0: &a0 CANARY\n"
        + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "over the limit",
    ),
]
WARNED = [
    ("runcmds: [CANARY]", "line 2: runcmds is unknown.*did you mean runcmd"),
    ("grub_dpkg: {enabled: CANARY}", "line 2: grub_dpkg is ignored"),
    ("locale: C\nlocale: POSIX", 'line 3: the key "locale" was already given at line 2'),
    ("users:\n- name: a\n  ssh_pwauth: true", "line 4.*belongs at the top level"),
    ("users: [a]\nssh_authorized_keys: [CANARY]", "line 3.*add `- default`"),
    ("users: [{name: a, passwd: CANARY}]", "not a hash.*plain_text_passwd"),
    ("chpasswd: {list: ['root:RANDOM']}", "leaves no password"),
    ("hostname: a_b", "gets a hyphen"),
    ("hostname: <CANARY>", "hostname is ignored"),
    ("runcmd: [[chmod, 0755, CANARY]]", "passed as written"),
    ("runcmd:\n- echo a #CANARY", "line 3.*starts a comment"),
    ("runcmd: [cloud-init status --wait]", "waits for the end of the boot"),
    ("packages: [a CANARY]", "is one name"),
    ("ssh_keys: {rsa_private: '', rsa_public: CANARY}", "rsa_private is ignored: it is empty"),
    ("timezone: CANARY+05:30", "line 2: timezone is ignored"),
    ("ntp: {pools: [a.test CANARY]}", "words after the server's name"),
    ("mounts:\n- [sdb, /a]\n- [sdc, /a/]", "line 3.*line 4 has the same mount point"),
    ("users:\n- {name: a, uid: 7}\n- {name: a, uid: 8}", r"line 4: users\[1\].uid is ignored"),
]


@pytest.mark.parametrize(("text", "path", "expected"), KEYS)
def test_a_key_becomes_its_setting(capfd, text, path, expected):
    assert lookup(translated(text), *path.split()) == expected
    assert "warn" not in capfd.readouterr().err


@pytest.mark.parametrize(("text", "message"), REFUSED)
def test_what_cannot_have_been_meant_is_refused_at_its_line(text, message):
    with pytest.raises(Failure, match=f"^in.*{message}") as caught:
        translated(text)
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(("text", "message"), WARNED)
def test_the_other_mistakes_are_warnings(capfd, text, message):
    translated(text)
    warnings = capfd.readouterr().err
    assert re.search(f"warn: in.*{message}", warnings) and "CANARY" not in warnings


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n    ").rstrip(),
        lambda text: text.replace("#cloud-config\n", "#Cloud-Config  \n---\n"),
    ],
)
def test_how_the_file_was_saved_makes_no_difference(saved):
    text = "#cloud-config\npassword: a\nruncmd:\n- |\n  a\n  b\n- c\n"
    assert provision(saved(text)) == provision(text)


def test_lines_that_end_in_cr_alone_are_named():
    with pytest.raises(Failure, match="lines end in CR alone"):
        provision("#cloud-config\rlocale: C\r")


@pytest.mark.parametrize("length", [1, 63, 64, 200])
def test_the_password_hash_is_that_of_openssl(length):
    password = ("pä$s " * 50).encode()[:length]
    ours = sha512_crypt.crypt(password, bytes(range(length, length + 16)))
    command = ["openssl", "passwd", "-6", "-salt", ours.split("$")[2], "-stdin"]
    assert subprocess.check_output(command, input=password).decode().strip() == ours


def test_a_plain_password_goes_no_further_and_each_account_has_its_own_salt():
    found = translated(
        "users: [{name: a, plain_text_passwd: CANARY}, b, c]\n"
        "chpasswd: {list: ['b:CANARY'], users: [{name: c, password: CANARY, type: text}]}"
    )
    assert "CANARY" not in json.dumps(found)
    assert len({user["password-hash"] for user in found["users"].values()}) == 3


def test_what_the_image_lacks_does_not_cost_the_logins(node, capfd):
    node.write("/etc/passwd", "daemon:x:1:1::/:/bin/sh\n")
    node.write("/usr/share/zoneinfo/UTC", "")
    files = ", ".join(f"{{path: /{name}, owner: {name}}}" for name in ("daemon", "ann", "nginx"))
    text = f"#cloud-config\ntimezone: Europa/Oslo\nusers: [ann]\nwrite_files: [{files}]"
    found = provision(text, Origin(on_node=True))
    assert [path for path, file in found["files"].items() if file.get("defer")] == ["/nginx"]
    assert "timezone" not in found and "line 2: timezone is not in" in capfd.readouterr().err


def run_command(node, text, name, *interpreter):
    script = node.write("/script", translated(text)["commands"][name]["script"])
    return node.run(*interpreter, script, env={"INSTANCE_ID": "i 7"}, cwd=node.root).stdout


def test_the_final_message_stays_text(node):
    text = "final_message: up $UPTIME, `id` $(id) '$HOME' \\n %s"
    printed = run_command(node, text, "90-final-message", "sh")
    assert re.fullmatch(r"up [\d.]+" + re.escape(", `id` $(id) '$HOME' \\n %s\n"), printed)


@pytest.mark.parametrize(("target", "printed"), [(">> log", ""), ("| tee -a log", "a\nb\n")])
def test_output_redirects_both_streams(node, target, printed):
    text = f"output: {{all: '{target}'}}\nruncmd: [echo a, echo b >&2]"
    assert run_command(node, text, "50-runcmd", "sh") == printed
    assert (node / "log").read_text() == "a\nb\n"


def test_phone_home_posts_the_facts(node, serve):
    requests = []
    server = serve(lambda request: requests.append(request) or (200, ""))
    text = f"phone_home: {{url: '{server.url}/$INSTANCE_ID/', post: [instance_id]}}"
    run_command(node, text, "80-phone-home", sys.executable)
    (request,) = requests
    assert (request.path, parse_qs(request.body.decode())) == ("/i%207/", {"instance_id": ["i 7"]})


def test_the_manual_names_every_key():
    page = (REPOSITORY / "docs/reference/cloud-init.md").read_text()
    words = set(re.findall(r"`([\w-]+)`", page))
    assert not keys.KNOWN - words
