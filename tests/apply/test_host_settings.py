"""The host's own settings, sudo rules and templates, as files. A guest shows their effect."""

import os
import subprocess

import pytest

from ebc_apply.accounts import access
from ebc_apply.files import key_imports
from ebc_apply.run import run
from ebc_apply.tree.view import Item, Tree
from ebc_core.runtime.errors import Failure
from support.credentials import HASH, KEY
from support.snapshot import snapshot

PEM = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
DEBIAN = {"/etc/os-release": "ID=ubuntu\nID_LIKE=debian\n"}
RED_HAT = {"/usr/lib/os-release": 'ID="rocky"\nID_LIKE="rhel centos fedora"\n'}
SSHD, SUDO = "/etc/ssh/sshd_config", "/etc/sudoers.d/90-early-boot-config-"
INSTALL = "[Install]\nWantedBy=multi-user.target\n"
FACTS = '\n[settings.platform]\nhostname = "p.cloud.test"\nregion = "{platform.name}"\ntags.a = 1'


@pytest.fixture
def applied(node, tmp_path, monkeypatch):
    """applied(text) applies one settings file, in this process."""
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))
    users = (f"{n}:x:{os.getuid()}:{os.getgid()}::/home/{n}:/bin/sh\n" for n in ("a.b", "ALL"))
    node.write("/etc/passwd", "".join(users))

    def apply(text, dry_run=False):
        (file := tmp_path / "settings.toml").write_text(f"[settings.provision]\n{text}")
        run(str(file), dry_run=dry_run)

    return apply


def content(path):
    if path.is_symlink():
        return f"-> {path.readlink()}"
    return path.read_text() if path.exists() else None


@pytest.mark.parametrize(
    ("image", "text", "expected"),
    [
        (DEBIAN, 'hostname.fqdn = "a.b.test"', {"/etc/hostname": "a\n"}),
        (RED_HAT, 'hostname = { short = "x", fqdn = "a.b.test" }', {"/etc/hostname": "a.b.test\n"}),
        (DEBIAN, FACTS, {"/etc/hostname": None}),
        (DEBIAN, "platform-hostname = true" + FACTS, {"/etc/hostname": "p\n"}),
        (RED_HAT, "platform-hostname = true" + FACTS, {"/etc/hostname": "p.cloud.test\n"}),
        (RED_HAT, f'platform-hostname = true{FACTS}\nname = "gcp"', {"/etc/hostname": "p\n"}),
        (
            DEBIAN,
            'platform-hostname = true\nfiles."/etc/hostname".contents = "mine"' + FACTS,
            {"/etc/hostname": "mine"},
        ),
        (
            DEBIAN | {"/etc/hosts": "127.0.0.1 localhost\n127.0.1.1\tbuild\n127.0.1.10 kept\n"},
            'hostname.fqdn = "a.b.test"\nhosts = { own-name = true, entries."::2" = ["d", "e"] }',
            {"/etc/hosts": "127.0.0.1 localhost\n127.0.1.10 kept\n::2 d e\n127.0.1.1 a.b.test a\n"},
        ),
        (
            {"/etc/hosts": "192.0.2.1 build\n", "/etc/hostname": "# image\nimg\n"},
            "hosts = { own-name = true, replace = true }",
            {
                "/etc/hosts": "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
                "ff02::1 ip6-allnodes\nff02::2 ip6-allrouters\n127.0.1.1 img\n"
            },
        ),
        (
            DEBIAN | {"/usr/share/zoneinfo/Etc/GMT+1": "TZif", "/etc/localtime": "TZif"},
            'timezone = "Etc/GMT+1"',
            {"/etc/localtime": "-> /usr/share/zoneinfo/Etc/GMT+1", "/etc/timezone": "Etc/GMT+1\n"},
        ),
        (
            DEBIAN
            | {"/etc/locale.gen": "# all\n", "/usr/share/i18n/SUPPORTED": "de_DE.UTF-8 UTF-8\n"},
            'locale = "de_DE.utf8"',
            {
                "/etc/default/locale": "LANG=de_DE.utf8\n",
                "/etc/locale.gen": "# all\nde_DE.UTF-8 UTF-8\n",
            },
        ),
        (
            RED_HAT | {"/etc/locale.conf": 'LANG="en_US"\nLC_TIME=C\n'},
            'locale = "C.UTF-8"',
            {"/etc/locale.conf": "LC_TIME=C\nLANG=C.UTF-8\n"},
        ),
        (
            DEBIAN | {"/etc/ca-certificates.conf": "# x\nmozilla/a.crt\n!b.crt\n"},
            f"ca-certificates = {{ trusted = ['''  {PEM}  {PEM}'''], remove-defaults = true }}",
            {
                "/usr/local/share/ca-certificates/early-boot-config-2.crt": PEM,
                "/etc/ca-certificates.conf": "# x\n!mozilla/a.crt\n!b.crt\n",
            },
        ),
        (
            RED_HAT | {"/usr/share/pki/ca-trust-source/ca-bundle.trust.p11-kit": "all"},
            f"ca-certificates = {{ trusted = ['''{PEM}'''], remove-defaults = true }}",
            {
                "/etc/pki/ca-trust/source/anchors/early-boot-config-1.crt": PEM,
                "/usr/share/pki/ca-trust-source/ca-bundle.trust.p11-kit": None,
            },
        ),
        (
            {
                "/etc/chrony.conf": "pool old iburst\nrtcsync\n",
                "/usr/lib/systemd/system/chronyd.service": INSTALL,
            },
            'ntp = { servers = ["192.0.2.1"], pools = ["p.test"] }',
            {
                "/etc/chrony.conf": "rtcsync\nserver 192.0.2.1 iburst\npool p.test iburst\n",
                "/etc/systemd/system/multi-user.target.wants/chronyd.service": (
                    "-> /usr/lib/systemd/system/chronyd.service"
                ),
            },
        ),
        (
            {},
            'ntp.servers = ["a", "b"]',
            {"/etc/systemd/timesyncd.conf.d/early-boot-config.conf": "[Time]\nNTP=\nNTP=a b\n"},
        ),
        (
            {SSHD: f"Include {SSHD}.d/*.conf\nPasswordAuthentication no\n"},
            'ssh = { password-login = true, host-key-types = ["ecdsa"] }',
            {
                f"{SSHD}.d/00-early-boot-config.conf": (
                    "HostKey /etc/ssh/ssh_host_ecdsa_key\nPasswordAuthentication yes\n"
                )
            },
        ),
        (
            {SSHD: "PasswordAuthentication yes\n"},
            "ssh.password-login = false",
            {
                SSHD: "# Set by early-boot-config:\nPasswordAuthentication no\n"
                "KbdInteractiveAuthentication no\n"
                "# End of early-boot-config's lines.\nPasswordAuthentication yes\n"
            },
        ),
        (
            {"/etc/sudoers": "root ALL=(ALL) ALL\n"},
            'users = { ALL.sudo = true, "a.b".sudo = ["ALL=/bin/id", "ALL=/bin/ls"] }',
            {
                f"{SUDO}ALL": '"ALL" ALL=(ALL) NOPASSWD:ALL\n',
                f"{SUDO}a+b": "a.b ALL=/bin/id\na.b ALL=/bin/ls\n",
                "/etc/sudoers": "root ALL=(ALL) ALL\n#includedir /etc/sudoers.d\n",
            },
        ),
        ({f"{SUDO}ALL": "old"}, "users.ALL.sudo = false", {f"{SUDO}ALL": None}),
        (
            {},
            """files."/t".template = true
            files."/t".contents = "{{platform.tags.a}} ${x} {platform.region}"
            files."/u".contents = "{platform.region}" """
            + FACTS,
            {"/t": "{1} ${x} {platform.name}", "/u": "{platform.region}"},
        ),
    ],
)
def test_a_setting_gives_its_files_once(node, applied, capfd, image, text, expected):
    for path, before in image.items():
        node.write(path, before)
    untouched = snapshot(node.root)
    applied(text, dry_run=True)
    assert snapshot(node.root) == untouched
    applied(text)
    assert {path: content(node / path) for path in expected} == expected
    capfd.readouterr()
    applied(text)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezone = "Europe/Olso"', "did you mean Europe/Oslo"),
        ('timezone = "../../etc/shadow"', "must be a time zone"),
        ('users.ALL.sudo = "ALL=/bin/id\\nALL ALL=ALL"', "one sudoers rule"),
        ("users.ALL.sudo = ['ALL=/bin/id \\']", "one sudoers rule"),
        ('users.ALL.expires = "2031-02-30"', "not a day"),
        ('hosts.entries.db = ["192.0.2.1"]', "must be an IP address"),
        ('ntp.servers = ["a\\nallow all"]', "one host name or address"),
        (f"ca-certificates.trusted = ['''{PEM[:32]}''']", "cut short"),
        ('files."/t" = { template = true, contents = "{platform.zoen}" }', "are .*platform.zone"),
        (
            'files."/t" = { template = true, contents = "{platform.zone}" }' + FACTS,
            "facts are: platform.hostname, platform.region, platform.tags.a",
        ),
        ('files."/t" = { template = true, contents.source = "data:,x" }', "given as text"),
    ],
)
def test_a_bad_setting_changes_nothing(node, applied, text, message):
    node.write("/usr/share/zoneinfo/Europe/Oslo", "TZif")
    with pytest.raises(Failure, match=message):
        applied(f'files."/first" = {{}}\n{text}')
    assert not (node / "/first").exists()


def test_a_dropped_setting_takes_its_rights_back(node, applied):
    applied(f"users.ALL.sudo = true\nca-certificates.trusted = ['''{PEM}''']")
    written = [node / f"{SUDO}ALL", *node.root.glob("usr/local/share/ca-certificates/*")]
    assert [path.stat().st_mode & 0o777 for path in written] == [0o440, 0o644]
    applied("users.ALL = {}")
    assert not any(path.exists() for path in written)


def test_host_keys_are_given_or_deleted_once_but_never_made_under_a_root(node, applied, tmp_path):
    subprocess.run(["ssh-keygen", "-qt", "ecdsa", "-N", "", "-f", tmp_path / "key"], check=True)
    private = (tmp_path / "key").read_text()
    indented = private.strip().replace("\n", "\n  ")
    text = f"ssh = {{ delete-host-keys = true, host-keys.ecdsa.private = '''{indented}''' }}"
    images = node.write("/etc/ssh/ssh_host_rsa_key", "the image's")
    applied(text)
    assert not images.exists()
    given = node / "/etc/ssh/ssh_host_ecdsa_key"
    assert (given.read_text(), given.stat().st_mode & 0o777) == (private, 0o600)
    images.write_text("the machine's")
    applied(text)
    assert images.exists()
    node.ebc("reset")
    applied(text)
    shown = node.run("ebc-apply", "--host-keys", "--summary").stdout
    assert sorted(node.root.glob("etc/ssh/*key")) == [given]
    assert node.run("ssh-keygen", "-lf", tmp_path / "key.pub").stdout.split()[1] in shown
    with pytest.raises(Failure, match="not a key of the type rsa"):
        applied(text.replace("ecdsa", "rsa"))


def test_imported_keys_are_added_and_a_failed_source_is_a_warning(node, applied, serve, capfd):
    pages = {"/good": (200, f"{KEY}\r\n\n"), "/page": (200, "<html>")}
    url = serve(lambda request: pages.get(request.path, (404, ""))).url
    applied(f'users."a.b".ssh-import-ids = ["{url}/none", "{url}/page", "{url}/good"]')
    assert content(node / "/home/a.b/.ssh/authorized_keys") == f"{KEY} # from {url}/good\n"
    assert capfd.readouterr().err.count("keys are missing") == 2
    assert key_imports.url("gh:al") == "https://github.com/al.keys"
    assert key_imports.url("al") == key_imports.url("lp:al") == "https://launchpad.net/~al/+sshkeys"


@pytest.mark.parametrize(
    ("status", "stays"), [(503, True), (403, True), (404, False), (200, False)]
)
def test_an_outage_of_a_key_source_costs_no_key(node, applied, serve, monkeypatch, status, stays):
    answer = [200, KEY]
    url = serve(lambda _: tuple(answer)).url
    text = f'users."a.b".ssh-import-ids = ["{url}/keys?token=canary"]\n'
    applied(f'{text}users."a.b".ssh-authorized-keys = ["dropped"]')
    answer[:] = status, ""
    monkeypatch.setenv("EARLY_BOOT_CONFIG_TIMEOUT", "0.1" if status == 503 else "30")
    applied(text)
    assert content(node / "/home/a.b/.ssh/authorized_keys") == f"{KEY} # from {url}/keys\n" * stays


def test_who_can_log_in_to_a_tree(node, applied):
    hashes = {"root": HASH, "key": "*", "locked": f"!{HASH}", "forced": "*", "over": HASH}
    hashes["garbled"] = "hunter2"
    rows = [f"{name}:x:{n}:{n}::/{name}:/bin/sh\n" for n, name in enumerate(hashes)]
    node.write("/etc/passwd", "".join(rows) + "daemon:x:9:9::/key:/sbin/nologin\n")
    shadow = (f"{n}:{h}:1:::::{'1' * (n == 'over')}:\n" for n, h in hashes.items())
    node.write("/etc/shadow", "".join(shadow))
    node.write("/etc/group", "wheel:x:10:key\n")
    node.write("/etc/sudoers", "# key ALL=NOPASSWD:ALL\n%wheel\tALL=(ALL:ALL) ALL\n")
    node.write("/etc/sudoers.d/ignored.conf", "key ALL=NOPASSWD:ALL\n")
    node.write(SSHD, "Match User x\n UsePAM yes\n")
    for name, line in (("key", KEY), ("locked", KEY), ("forced", f'command="x" {KEY}')):
        node.write(f"/{name}/.ssh/authorized_keys", f"# {KEY}2\n{line}\n")
    node.write("/garbled/.ssh/authorized_keys", KEY.replace("AAAAI", "AAAA"))
    assert list(map(str, access.logins(Tree()))) == [
        "root (password on the console only)",
        "key (1 SSH key, no password to give sudo)",
    ]


RULE = "ops ALL=(ALL) NOPASSWD:ALL\n"
KEYS, RULES = "/home/ops/.ssh/authorized_keys", "/etc/sudoers.d/ops"


@pytest.mark.parametrize(
    ("path", "changes", "expected"),
    [
        (KEYS, {}, "ops (1 SSH key, sudo without a password)"),
        (KEYS, {"uid": 0, "mode": 0o644}, "ops (1 SSH key, sudo without a password)"),
        (KEYS, {"mode": 0o666}, f"since every user can write to {KEYS}."),
        (KEYS, {"uid": 0}, f"since ops may not read {KEYS}."),
        ("/home/ops/.ssh", {"uid": 0}, "since ops may not read /home/ops/.ssh."),
        ("/home/ops", {"mode": 0o777}, "since every user can write to /home/ops."),
        ("/home/ops", {"uid": 8}, "since /home/ops belongs to another user."),
        ("/bin/zsh", None, "ops cannot log in until its shell /bin/zsh is installed."),
        (RULES, {"mode": 0o666}, "ops (1 SSH key)"),
        (RULES, {"uid": 7}, "ops (1 SSH key)"),
        ("/etc/sudoers", {"content": (b"root ALL=(ALL) ALL\n",)}, "ops (1 SSH key)"),
        (
            "/etc/sudoers",
            {"content": (b"@includedir /etc/sudoers.d\nops ALL=(ALL:ALL) ALL\n",)},
            "ops (1 SSH key, no password to give sudo)",
        ),
    ],
)
def test_what_sshd_or_sudo_would_ignore_is_no_way_in(node, applied, path, changes, expected):
    node.write("/etc/passwd", "ops:x:7:7::/home/ops:/bin/zsh\n")
    items = dict.fromkeys(("/bin/sh", "/bin/zsh"), Item("file", 0o755, 0, 0))
    items |= dict.fromkeys(("/home/ops", "/home/ops/.ssh"), Item("directory", 0o700, 7, 7))
    items[KEYS] = Item("file", 0o600, 7, 7, (KEY.encode(),))
    items[RULES] = Item("file", 0o440, 0, 0, (RULE.encode(),))
    items["/etc/sudoers"] = Item("file", 0o440, 0, 0, (b"#includedir /etc/sudoers.d\n",))
    items[path] = None if changes is None else items[path]._replace(**changes)
    tree = Tree()
    for each in items.items():
        tree.put(*each)
    logins, obstacles = access.examine(tree)
    (found,) = [*map(str, logins), *obstacles]
    assert found.endswith(expected) and not any(each.password_over_ssh for each in logins)
    assert any(each.can_use_sudo() for each in logins) == ("without a password" in expected)


@pytest.mark.parametrize(
    ("release", "name"), [("ID=debian", "debian"), ('ID="amzn"', "ec2-user"), ("", "cloud-user")]
)
def test_the_default_user_has_the_distributions_name(node, applied, capfd, release, name):
    node.write("/etc/os-release", release)
    node.write("/etc/group", "")
    applied(f'default-user.enabled = true\n[settings.platform]\nssh-keys = ["{KEY}"]', dry_run=True)
    planned = capfd.readouterr().out
    for change in (f"user {name}\n", f"{SUDO}{name}\n", f"/home/{name}/.ssh/authorized_keys\n"):
        assert change in planned
