"""A canary as token, password, file content and URL signature shows in no log and no report.

The last tests search a whole root for where it has ended up.
"""

import json

import pytest

from ebc_core import state
from support import canaries, gce, publishing, servers, vmware
from support.cluster import OURS, SMALL, TOKEN
from support.credentials import KEY, hash_with
from support.ignition import config, digest, file, refers
from support.instances import SEED, Machine
from support.keys import IDENTITIES, SIGNERS, Identity, Signer, mime
from support.node import SETTINGS, USER_DATA
from support.secret_stores import SCHEMES, file_from, store_for

LOUD = {"EARLY_BOOT_CONFIG_LOG_LEVEL": "trace", "EARLY_BOOT_CONFIG_TIMEOUT": "1"}
REPORTS = ("last-run.json", "last-apply.json", "applied.json", "history.json", "sync.json")
METAL = ("early-boot-config", "--variant=metal")
LOGIN = "user:CANARY-password@"
SIGNED = "?X-Amz-Signature=CANARY-signature"
SECRETS = f"""[settings]
kubernetes.bootstrap-token = "CANARY-token"
cluster = {{ token = "{TOKEN}", datastore = "postgres://{LOGIN}127.0.0.1:1/a?password=CANARY" }}
[settings.provision]
users.core.password-hash = "{hash_with("CANARY")}"
units."a.service" = {{ contents = "CANARY-unit", dropins."a.conf" = "CANARY-dropin" }}
fetch.https-proxy = "http://{LOGIN}127.0.0.1:1"
files."/a" = {{ contents = "CANARY-content", append = [{{ source = "data:,CANARY-content" }}] }}
files."/b".contents = {{ source = "http://{LOGIN}127.0.0.1:1/b{SIGNED}", headers.A = "CANARY" }}
"""


def run(node, *command, code=1, env=None, **options):
    """Everything that the command printed. Neither that nor a report on disk holds a canary."""
    done = node.run(*command, code=code, env=LOUD | (env or {}), **options)
    reports = [path.read_text() for name in REPORTS for path in node.root.rglob(name)]
    for text in (done.stdout, done.stderr, *reports):
        assert "canary" not in text.lower(), text
    return done.stdout + done.stderr


def echo(status):
    """A server that quotes the whole request, as S3 does for a wrong signature."""
    return lambda r: (status, f"<Error><Message>{r.path} {r.headers} {r.body}</Message></Error>")


def provision(text):
    return f"[settings.provision]\n{text}"


BAD_USER_DATA = {
    "unquoted": "settings.cluster.token = CANARY-token",
    "unclosed": 'settings.cluster.token = "CANARY-token',
    "escape": r'settings.cluster.token = "a\CANARY-token"',
    "pasted": "[settings]\nCANARY/token+CANARY==\n",
    "twice": 'settings.a = { token = "CANARY", token = "CANARY-2" }',
    "short token": 'settings.cluster.token = "CANARY"',
    "datastore": f'settings.cluster = {{ token = "{TOKEN}", datastore = "redis://{LOGIN}a" }}',
    "role": f'settings.cluster.role = "{TOKEN}"',
    "type": provision('files."/a".contents = ["CANARY-content"]'),
    "password": provision('users.a.password-hash = "CANARY:password"'),
    "proxy": provision(f'fetch.http-proxy = "socks5://{LOGIN}a"'),
    "port": provision(f'files."/a".contents.source = "http://{LOGIN}a:CANARY/{SIGNED}"'),
    "no scheme": provision('files."/a".contents.source = "CANARY-content"'),
    "content as source": provision('files."/a".contents.source = "CANARY:password"'),
    "script": "#!/bin/sh echo CANARY",
    "cloud-config": "#cloud-config\nruncmd:\n- echo CANARY: b",
    "not UTF-8": b'settings.a = "CANARY\xff"',
    "JSON": '{"ignition": {"version": "3.3.0"}, "a": CANARY}',
    "hash": config(
        files=[file("/a", {"source": "data:,CANARY", "verification": {"hash": digest("")}})]
    ),
    "base64": config(files=[file("/a", {"source": "data:;base64,CANARY!"})]),
    "child": refers("data:,CANARY-content"),
    "MIME": "Content-Type: multipart/mixed; boundary=b\n\n--b\nsettings.a='CANARY:'\n",
}


@pytest.mark.parametrize("name", BAD_USER_DATA)
def test_user_data_that_is_refused(node, name):
    node.write(USER_DATA, BAD_USER_DATA[name])
    assert "20-local-user-data" in run(node, *METAL)


@pytest.mark.parametrize(
    "command",
    [
        ("early-boot-config", "check", "-"),
        ("ebc-apply", "-"),
        ("ebc-publish", "iso", "-o", "-"),
        ("ebc-publish", "bucket", "--name=a", "--store=s3", "--endpoint-url=http://127.0.0.1:1"),
        ("ebc-publish", "vsphere", "--vm=a"),
    ],
)
def test_each_reader_of_user_data(node, command):
    assert "bad is unknown" in run(node, *command, stdin=f'{SECRETS}bad = "CANARY"')


def test_the_reports_of_good_settings(node):
    node.write("/local/user-data-defaults.toml", SECRETS.replace("CANARY", "CANARY-overridden"))
    node.write(USER_DATA, SECRETS)
    run(node, *METAL, code=0)
    assert "CANARY" in (node / SETTINGS).read_text()
    for flags in ((), ("--format=json",), ("--delivered",)):
        assert "<hidden>" in run(node, *METAL, "show", "--explain", *flags, code=0)
    run(node, "early-boot-config", "check", node / USER_DATA, code=0)
    assert "gave up" in run(node, "ebc-apply")
    for flags in ((), ("--format=json",)):
        assert "gave up" in run(node, "early-boot-config", "status", *flags)
    run(node, "early-boot-config", "reset", code=0)


REPLIES = {
    "refused": echo(403),
    "busy": echo(503),
    "reset": lambda _: servers.RESET,
    "wrong content": lambda _: (200, "CANARY-content"),
    "not HTTP": lambda request: request.wfile.write(b"CANARY-content\r\n") and None,
    "loop": lambda _: (302, "", {"Location": f"/again{SIGNED}"}),
    "bad redirect": lambda _: (302, "", {"Location": f"http://[{LOGIN}/{SIGNED}"}),
}


@pytest.mark.parametrize("name", REPLIES)
def test_downloads_that_fail(node, serve, name):
    server = serve(REPLIES[name])
    wanted = {
        "source": f"http://{LOGIN}{server.host}/a{SIGNED}",
        "httpHeaders": [{"name": "Authorization", "value": "CANARY-token"}],
        "verification": {"hash": digest("")},
    }
    node.write(USER_DATA, refers(wanted))
    assert f"{server.host}/a" in run(node, *METAL)
    assert f"{server.host}/a" in run(node, "early-boot-config", "status")
    assert f"{server.host}/a" in run(
        node, "ebc-apply", "-", stdin=config(files=[file("/a", wanted)])
    )


def test_the_desc_of_a_signed_reference(node, serve):
    server = serve(lambda _: (200, SECRETS))
    node.write(USER_DATA, refers(f"http://{LOGIN}{server.host}/a{SIGNED}"))
    run(node, *METAL, code=0)
    assert "user-data.toml" in run(node, "early-boot-config", "status")  # Not applied yet.


def test_providers_that_fail(node, serve):
    bad = BAD_USER_DATA["unclosed"]
    vmware.guestinfo(node, {"guestinfo.userdata": "CANARY!", "guestinfo.userdata.encoding": "b64"})
    node.write("/media/cdrom/ovf-env.xml", vmware.ovf([("user-data", "CANARY!")]))
    env = {
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": serve(servers.imds(None, get=[(400, bad)] * 3)).url,
        gce.HOST: serve(gce.metadata(bad)).host,
    }
    output = run(node, "early-boot-config", "--variant=generic", env=env)
    assert "error: 6 of " in output


@pytest.mark.parametrize("ending", ["exit 1", "echo more"])
def test_a_provider_that_fails_after_printing(node, ending):
    node.shell_provider("50-own", f"""echo '{{"json": {{"token": "CANARY"}}}}'; {ending}""")
    assert "50-own" in run(node, "early-boot-config")


def test_an_api_that_quotes_what_it_refuses(node, serve, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("api") / "sock")
    serve(lambda request: (400, request.body), path)
    node.write(USER_DATA, SECRETS)
    assert "the API refused" in run(node, *METAL, "--socket-path", path)


def test_a_system_tool_that_fails(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\n")
    node.tool("useradd", 'echo "$@" >&2; exit 1')
    node.write(SETTINGS, json.dumps({"provision": {"users": {"a": {"password-hash": "CANARY"}}}}))
    assert "useradd failed" in run(node, "ebc-apply")


@pytest.mark.parametrize(
    "url",
    [
        f"postgres://{LOGIN}HOST/a",
        "postgres://HOST/a?password=CANARY",
        "postgres://user:CANARY%zz@HOST/a",
        "postgres://user:CANARY/CANARY@HOST/a",
        "postgres://user:a@CANARY@HOST/a",
        f"postgres://{LOGIN}[HOST/a",
        f"mysql://{LOGIN}HOST/a",
        f"mysql://{LOGIN}tcp(HOST)/a?tls=CANARY",
        "mysql://user:CANARY/CANARY#@HOST/a",
        f"http://{LOGIN}HOST",
        "http://user:CANARY/CANARY@HOST",
        "sqlite:///absent/a?_auth_pass=CANARY",
    ],
)
def test_a_datastore_that_fails(new_server, private, url):
    """With no network at all, since a misread URL may name any host."""
    server = new_server(datastore=url.replace("HOST", "127.0.0.1:1"))
    printed = run(server, *private.prefix, "ebc-cluster", "reconcile")
    assert any(word in printed for word in ("datastore", "MySQL URL", "etcd endpoint"))


def test_the_other_cluster_commands(new_server):
    server = new_server(datastore=f"postgres://{LOGIN}127.0.0.1:1/a")
    assert "datastore" in run(server, "ebc-cluster", "forget")
    server.configure(restart_command=f"restart --token {TOKEN}")
    for command in (["watch"], ["certs", "list"]):
        assert "restart-command must be" in run(server, "ebc-cluster", *command)


def test_a_wrong_token(new_server, serve):
    new_server().reconcile()
    server = new_server(token=f"{TOKEN}-other")
    for command in (["reconcile"], ["certs", "rotate"]):
        assert "another token" in run(server, "ebc-cluster", *command)
    for command in (["token", "--join"], ["init", "127.0.0.1:1"]):
        assert "one line" in run(server, "ebc-cluster", *command, "--token-file=-", stdin="CANARY")
    host = serve(echo(400)).host
    assert host in run(server, "ebc-cluster", "init", host)


def test_a_bootstrap_that_fails(new_server):
    loud = ["sh", "-c", "echo CANARY-token {join-token}; echo CANARY >&2; exit 1"]
    steps = {f"{name}-command": loud for name in ("init", "cleanup", "reboot")}
    server = new_server(
        profile=SMALL, state={"path": "/state"}, bootstrap=steps | {"reboot-delay": 0}
    )
    assert "reboot-command exited" in run(server, "ebc-cluster", "bootstrap")
    assert "CANARY" in (server / f"{OURS}/logs/init.log").read_text()
    for flags in ((), ("--format=json",)):
        assert "init-command exited" in run(server, "ebc-cluster", "status", *flags)
    assert "wiped" in run(server, "ebc-cluster", "prepare", code=0)


@pytest.mark.parametrize("status", [400, 403])
def test_publishing_that_fails(node, serve, tmp_path, status):
    server = serve(echo(status))
    env = publishing.aws(tmp_path) | {"AWS_SESSION_TOKEN": "CANARY-token"}
    bucket = ("bucket", "--name=a", "--store=s3", f"--endpoint-url={server.url}")
    proxy = f"--proxy=http://{LOGIN}a.test"
    assert f"answers {status}" in run(node, "ebc-publish", *bucket, proxy, stdin=SECRETS, env=env)
    asked = len(server.requests)
    env = {"GOVC_URL": f"http://{LOGIN}{server.host}/sdk"}
    run(node, "ebc-publish", "vsphere", "--vm=a", stdin=SECRETS, env=env)
    assert 0 < asked < len(server.requests)


EVERY_COMMAND = [
    *(["status", *flags] for flags in ([], ["--format=json"])),
    *(["show", "--explain", *flags] for flags in ([], ["--delivered"], ["--format=json"])),
    *(["plan", *flags] for flags in ([], ["--format=json"])),
    ["blame", "/0"],
    ["providers"],
    ["seal", "--dry-run"],
]
CLOUD = "/etc/early-boot-config/user-data.d/10-cloud.toml"
BROKEN = 'settings.provision.files."/etc/passwd/a".contents = ""\n'


def printed_by(node, *commands):
    done = [
        node.ebc(*each, code=None, env={"EARLY_BOOT_CONFIG_LOG_LEVEL": "trace"})
        for each in commands
    ]
    assert all(each.returncode != 2 for each in done), [each.stderr for each in done]
    return "".join(each.stdout + each.stderr for each in done)


@pytest.fixture
def image(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\ncore:x:1000:1000::/home/core:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\ncore:x:1000:\n")
    node.write("/etc/shadow", "root:*:1::::::\ncore:*:1::::::\n", 0o600)
    node.write(CLOUD, provision("safe-mode = true\ncloud-init-interface = true"))
    node.link_providers("05-local-drop-ins", "20-local-user-data")
    return node


def test_a_referenced_secret_is_only_in_its_file(image, serve, tmp_path):
    values = [canaries.new(str(n)) for n in range(8)]
    sources = [SCHEMES[store].format(n) for n, store in enumerate(SCHEMES)]
    sources += [f"credential:{n}" for n in range(4, 8)]
    secrets = {str(n): value for n, value in enumerate(values)}
    for store in ("aws", "gcp", "azure"):
        store_for(image, serve, store, secrets)
    image.env["CREDENTIALS_DIRECTORY"] = str(tmp_path)  # Outside the root.
    for name, value in secrets.items():
        (tmp_path / name).write_text(value)
    paths = ["/0", "/1", "/2", "/3", "/4", "/etc/netplan/5.yaml", "/6", "/7"]
    more = {1: "overwrite = false", 2: "defer = true", 3: "mode = 0o644"}
    user_data = "".join(file_from(sources[n], paths[n], more.get(n, "")) for n in range(7))
    user_data += f'[settings.provision.files."/7"]\nappend = [{{ source = "{sources[7]}" }}]\n'
    revealing = [["plan", "--reveal"], ["show", "--delivered", "--reveal"]]

    def search(*commands):
        output = printed_by(image, *commands)
        for value, path in zip(values, paths, strict=True):
            assert canaries.places(value, image.root, with_hashes=True) == {path: 1}
            assert not any(
                each.decode() in output for both in canaries.spellings(value) for each in both
            )

    image.write(USER_DATA, user_data)
    search(["boot"], *EVERY_COMMAND, *revealing)
    image.write(USER_DATA, user_data.replace(sources[5], "data:,"))
    image.write("/etc/early-boot-config/user-data.d/20-broken.toml", BROKEN)
    search(["rerun"], ["status"])
    search(["reset"])
    printed_by(image, ["seal"])
    assert not (image / state.DIGEST_KEY).exists()


def test_an_inline_secret_is_in_its_file_and_once_in_the_state(image, tmp_path):
    names = ("file", "appended", "unit", "netplan", "hash", "proxy", "token", "overridden")
    value = {name: canaries.new(name) for name in names}
    value["hash"] = hash_with(canaries.new("")[:16])
    parts = [
        f"""#cloud-config
write_files:
- {{path: /file, content: {value["file"]}}}
- {{path: /appended, content: {value["appended"]}, append: true}}
- {{path: /etc/netplan/a.yaml, content: '# {value["netplan"]}'}}
""",
        f'settings.kubernetes.bootstrap-token = "{value["overridden"]}"',
        f"""[settings]
kubernetes.bootstrap-token = "{value["token"]}"
[settings.provision]
units."a.service".contents = "# {value["unit"]}"
users.core = {{ password-hash = "{value["hash"]}", ssh-authorized-keys = ["{KEY}"] }}
fetch.https-proxy = "http://user:{value["proxy"]}@127.0.0.1:1"
""",
    ]
    own = {
        "file": "/file",
        "appended": "/appended",
        "unit": "/etc/systemd/system/a.service",
        "netplan": "/etc/netplan/a.yaml",
        "hash": "/etc/shadow",
    }

    def give(*parts):
        body = "".join(f"--b\n\n{part}\n" for part in parts)
        image.write(USER_DATA, f"Content-Type: multipart/mixed; boundary=b\n\n{body}--b--\n")

    def search(*commands, in_state=1):
        output = printed_by(image, *commands)
        for name in names:
            found = canaries.places(value[name], image.root)
            for path in (USER_DATA, own.get(name), "/etc/shadow-"):
                found.pop(path, None)
            assert sum(found.values()) == in_state, (name, found)
            assert all(path.startswith(f"{state.DIRECTORY}/") for path in found)
            assert all((image / path).stat().st_mode & 0o777 == 0o600 for path in found)
            assert value[name] not in output or name in ("file", "appended", "unit"), name

    give(*parts, BROKEN)
    search(["boot"], ["boot"], ["status"])  # Safe mode, twice.
    give(*parts)
    search(["rerun"], ["rerun"], *EVERY_COMMAND)
    assert all(value[name] in (image / path).read_text() for name, path in own.items())
    give(*parts, BROKEN)
    search(["rerun"], ["status"])  # It goes back to the earlier settings.
    give(*parts, "settings.oops = ")
    search(["rerun"], ["status"])
    search(["reset"], in_state=0)


@pytest.mark.parametrize("how", ["rerun", "boot"])
def test_no_copy_outlives_a_change(node, how):
    """Until it is over, in-force/ has the earlier settings, and undo.json the earlier file."""
    machine, path = Machine(node), "/etc/ssh/sshd_config.d/secret.conf"
    old, new, failed = (canaries.new(name) for name in ("old", "new", "failed"))

    def change(secret, more="", code=0):
        text = f'files."{path}" = {{ contents = "# {secret}", mode = 0o600 }}\n{more}'
        node.write(f"{SEED}/meta-data", f"instance-id: {secret[-8:]}")
        node.write(f"{SEED}/user-data", provision(text) if secret != "none" else "settings.a = 1")
        machine.run(how, code)
        assert not list((node / state.IN_FORCE).glob("*"))

    def places(secret):
        found = canaries.places(secret, node.root)
        return {name: count for name, count in found.items() if not name.startswith(SEED)}

    change(old)
    change(new)
    assert (places(old), places(new)) == ({}, {path: 1, SETTINGS: 1})
    node.tool("useradd", "exit 1")
    for fault in ("users.a = {}", 'files."/etc/passwd/a".contents = ""', "oops = ["):
        change(failed, fault, code=1)
        assert (places(failed), places(new)) == ({}, {path: 1, SETTINGS: 1}), fault
    change("none")
    assert places(new) == {}


@pytest.mark.parametrize("is_one_part", [False, True])
def test_an_encrypted_secret_and_its_identity_show_nowhere_else(image, tmp_path, is_one_part):
    value, owner, identity = canaries.new(""), Signer(tmp_path / "a"), Identity(tmp_path / "b")
    private = identity.text.split()[-1]
    image.write(SIGNERS, owner.line)
    image.write(f"{IDENTITIES}/image", identity.text, 0o600)
    secret = provision(f'files."/0" = {{ contents = "{value}", mode = 0o600 }}')

    def search(text, *commands):
        flags = ("--sign", owner.path, "--encrypt-to", identity.recipient, "--log-level=trace")
        packed = image.run("ebc-publish", "pack", *flags, "-o-", stdin=secret)
        data = owner.sign(identity.encrypt(text)) if text else packed.stdout
        image.write(USER_DATA, mime(owner.sign("settings.a = 1"), data) if is_one_part else data)
        output = packed.stderr + printed_by(image, *commands)
        assert value not in output and private not in output
        assert canaries.places(private, image.root) == {f"{IDENTITIES}/image": 1}
        return canaries.places(value, image.root)

    check = ["check", image / USER_DATA, "--identity", identity.path]
    assert search(f"{secret}\n{value} = ", ["boot"], ["status"], check) == {}
    assert search(None, ["rerun"], check, *EVERY_COMMAND) == {"/0": 1, SETTINGS: 1}
    assert (image / SETTINGS).stat().st_mode & 0o777 == 0o600
    assert search(None, ["seal"]) == {}


SPY = """#!/bin/sh
cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ >>/processes 2>/dev/null
PATH=/usr/sbin:/usr/bin exec "${0##*/}" "$@"
"""
SYSTEMCTL = """#!/bin/sh
case "$*" in
  show*) echo ActiveState=active ;;
  *try-restart*) echo "$4 $(cat /etc/$4)" >>/trace ;;
esac
"""


@pytest.mark.parametrize("defer", ["false", "true"])
def test_on_a_live_system_no_process_shows_a_secret_and_rerun_rotates_it(machine, tmp_path, defer):
    old, new, script = (canaries.new(name) for name in ("old", "new", "script"))
    hashed = hash_with(canaries.new("")[:16])
    for name in ("useradd", "chpasswd", "usermod", "systemd-creds", "true"):
        machine.write(f"/stand-ins/{name}", SPY, 0o755)
    machine.write("/stand-ins/systemctl", SYSTEMCTL, 0o755)
    (machine / "/run/systemd/system").mkdir(parents=True)
    machine.write("/run/credstore/script", f"#!/bin/sh\n# {script}\n/stand-ins/true\n")
    machine.provision(f"""
    users.spied.password-hash = "{hashed}"
    commands.a.script.source = "credential:script"
    [settings.provision.files."/etc/app.service"]
    contents.source = "credential:db"
    restarts = ["app.service"]
    defer = {defer}
    """)

    def rerun_with(value):
        machine.write("/run/plain", value)
        seal = "mkdir -p /run/credstore.encrypted; systemd-creds encrypt --with-key=host /run/plain"
        rerun = "EARLY_BOOT_CONFIG_LOG_LEVEL=trace early-boot-config rerun --variant metal"
        return machine.sh(f"{seal} /run/credstore.encrypted/db && rm /run/plain && {rerun}")

    output = rerun_with(old) + rerun_with(old) + rerun_with(new)
    assert machine.trace() == [f"app.service {old}", f"app.service {new}"]
    processes = (machine / "/processes").read_text(errors="replace")
    assert all(word in processes for word in ("useradd", "decrypt", "/stand-ins/true"))
    assert not any(each in output + processes for each in (old, new, script, hashed))
    written = (f"{machine.root.parent}/upper", machine / "/run")
    found = [canaries.places(each, *written, with_hashes=True) for each in (old, new, script)]
    assert found == [{}, {"/etc/app.service": 1}, {"/credstore/script": 1}]
