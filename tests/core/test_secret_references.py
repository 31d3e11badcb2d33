"""References to secrets, against stand-ins. tests/system has the real stores."""

import json
import re
import tomllib

import pytest

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.userdata.envelopes import age
from support.cluster import TOKEN
from support.ignition import config, file, refers
from support.node import REPOSITORY, SETTINGS, USER_DATA, wait_for
from support.secret_stores import SCHEMES, file_from, store_for
from support.servers import site
from support.snapshot import snapshot

PATH = "/etc/app/secret"
VALUE = "CANARY é\r\n"
BRIEF = {"EARLY_BOOT_CONFIG_TIMEOUT": "0.4"}
slow = pytest.mark.slow
PERMISSIONS = {
    "aws-secretsmanager": "secretsmanager:GetSecretValue",
    "aws-ssm": "ssm:GetParameter",
    "gcp": "secretmanager.versions.access",
    "azure": "Key Vault Secrets User",
}


def apply(node, user_data, **options):
    return node.run("ebc-apply", "-", stdin=user_data, **options).stderr


def mode(path):
    return path.stat().st_mode & 0o7777


@pytest.fixture
def machine(node):
    node.link_providers("20-local-user-data")
    node.write("/etc/credstore/db", "CANARY-1\n", 0o600)
    return node


@pytest.mark.parametrize(
    "store", [pytest.param(each, marks=[slow] * ("aws" in each)) for each in SCHEMES]
)
def test_a_secret_is_written_as_it_is_and_only_for_root(node, serve, store):
    clouds = store_for(node, serve, store, {"db": VALUE, "json": '{"a": "b\\n", "pin": 1.10}'})
    node.write(PATH, "old", 0o640)
    source = SCHEMES[store].format
    apply(
        node,
        file_from(source("db"))
        + file_from(source("json?key=a"), "/a", "mode = 0o640")
        + file_from(source("json?key=pin"), "/pin"),
    )
    assert (node / PATH).read_bytes() == VALUE.encode() and mode(node / PATH) == 0o600
    assert ((node / "/a").read_text(), mode(node / "/a")) == ("b\n", 0o640)
    assert (node / "/pin").read_text() == "1.10"
    assert sum("json" in f"{each.path}{each.body}" for each in clouds.server.requests) == 1


@slow
@pytest.mark.parametrize("store", SCHEMES)
def test_a_role_and_a_grant_are_waited_for(node, serve, store):
    clouds = store_for(node, serve, store, {"db": VALUE})
    clouds.without_identity = clouds.denials = 1
    apply(node, file_from(SCHEMES[store].format("db")))
    assert (node / PATH).read_bytes() == VALUE.encode()


@slow
@pytest.mark.parametrize("store", SCHEMES)
@pytest.mark.parametrize("fault", ["denials", "without_identity", "missing"])
def test_an_error_names_the_reference_and_the_permission(node, serve, store, fault):
    clouds = store_for(node, serve, store, {} if fault == "missing" else {"db": VALUE})
    setattr(clouds, fault, 1000)
    node.write(PATH, "old")
    before, source = snapshot(node / "/etc"), SCHEMES[store].format("db")
    user_data = 'settings.motd = "hi"\n' + file_from(source)
    log = apply(node, user_data, code=1, env={"EARLY_BOOT_CONFIG_TIMEOUT": "1.5"})
    assert source in log and PERMISSIONS[store] in log and "CANARY" not in log
    assert ("gave up" in log) == (fault != "missing")
    assert snapshot(node / "/etc") == before


@slow
@pytest.mark.parametrize("store", SCHEMES)
def test_a_machine_on_another_platform_does_not_wait(node, store):
    log = apply(node, file_from(SCHEMES[store].format("db")), code=1)
    assert "this machine is not on" in log and "gave up" not in log


@slow
def test_without_botocore_the_package_is_named(node, serve):
    store_for(node, serve, "aws-ssm", {"db": VALUE})
    hidden = node.write("/libraries/botocore.py", "raise ImportError")
    with node.start("ebc-apply", "-", env={"PYTHONPATH": str(hidden.parent)}) as process:
        log = process.communicate(file_from("aws-ssm://db"))[1]
    assert process.returncode == 1 and "needs botocore; install" in log


@pytest.mark.parametrize(
    "source, message",
    [
        ("aws-secretmanager://a", "starts with aws-secretsmanager"),
        ("aws-secretsmanager://", "write aws-secretsmanager://NAME"),
        ("aws-secretsmanager://a#password", "?key=FIELD picks"),
        ("aws-secretsmanager://a?field=b", "only these options"),
        ("aws-secretsmanager://a?key=b&key=c", "once each"),
        ("aws-secretsmanager://a?key=", "key must be"),
        ("aws-ssm:///a?region=a.example/", "a region's name"),
        ("gcp-secretmanager://a", "PROJECT/NAME"),
        ("azure-keyvault://a/db_password", "letters, digits and -"),
        ("azure-keyvault://a.example.test/b", "VAULT/NAME"),
        ("vault://kv/%2E%2E/sys", "MOUNT/PATH"),
        ("vault://kv/a?address=https://me:CANARY@a", "with no password"),
        ("vault://kv/a?namespace=a%0D%0AX:%20b", "one line"),
        ("credential:../shadow", "write credential:NAME"),
        ("credential:{platform.id}", "is not a fact"),
        ("https://a.test/{platform.instance_id}", "is not a fact"),
    ],
)
def test_a_bad_reference_is_refused(source, message):
    with pytest.raises(Failure, match=re.escape(message)) as refusal:
        parse({"provision": {"files": {"/a": {"contents": {"source": source}}}}})
    assert "CANARY" not in str(refusal.value)


@pytest.mark.parametrize(
    "source, fact, expected",
    [
        ("https://a.test/{}?b={}", "a/b?c&d#é", "https://a.test/X?b=X"),
        ("https://{}.test/", "a/b?c&d#é", "https://X.test/"),
        ("vault://kv/{}?key=a", "a/b?c&d#é", "vault://kv/X?key=a"),
        ("http://[{}]/", "2001:db8::1", "http://[2001:db8::1]/"),
        ("s3://{}/{}", "web", "s3://web/web"),
        ("https://a.test/{}/b", "..", "https://a.test/{platform.tags.a}/b"),
        ("data:,{}", "web", "data:,{platform.tags.a}"),
    ],
)
def test_a_fact_stays_text_in_a_source(source, fact, expected):
    entry = {"contents": {"source": source.replace("{}", "{platform.tags.a}")}}
    parsed = parse({"platform": {"tags": {"a": fact}}, "provision": {"files": {"/a": entry}}})
    found = parsed.provision.files["/a"].contents.source
    assert found == expected.replace("X", "a%2Fb%3Fc%26d%23%C3%A9")


def test_a_fact_that_the_machine_lacks_is_named(node, serve):
    server = serve(site({}))
    log = apply(node, file_from(server.url + "/{platform.zone}?CANARY"), code=1)
    assert "{platform.zone} is not known" in log and "CANARY" not in log and not server.requests


@slow
@pytest.mark.parametrize(
    "user_data",
    [
        f"#cloud-config\nwrite_files:\n- path: {PATH}\n  source: {{uri: 'credential:db'}}\n",
        file_from("credential:db", more="defer = true"),
        config(files=[{"path": PATH, "contents": {"source": "credential:db"}}]),
        config(files=[file(PATH, {"source": "credential:db"}) | {"overwrite": False}]),
        file_from("credential:db", more="overwrite = false"),
        f'settings.provision.files."{PATH}".append = [{{ source = "credential:db" }}]',
    ],
)
def test_rerun_rotates_a_secret(machine, user_data):
    machine.write(USER_DATA, user_data)
    machine.ebc("boot")
    assert ((machine / PATH).read_text(), mode(machine / PATH)) == ("CANARY-1\n", 0o600)
    assert "differs" not in machine.ebc("blame", PATH).stdout
    machine.write("/etc/credstore/db", "CANARY-two\n")
    machine.ebc("rerun")
    assert (machine / PATH).read_text() == "CANARY-two\n"
    machine.write(PATH, "CANARY-3\n", 0o600)
    assert "content differs" in machine.ebc("blame", PATH, code=None).stdout


@slow
def test_a_failed_rotation_keeps_the_secret(machine):
    machine.write(USER_DATA, file_from("credential:db"))
    machine.ebc("boot")
    (machine / "/etc/credstore/db").unlink()
    assert "credential:db: there is no such" in machine.ebc("rerun", code=1).stderr
    assert (machine / PATH).read_text() == "CANARY-1\n"
    assert "credential:db" in machine.ebc("status", code=1).stdout


@slow
def test_check_and_plan_ask_no_store(machine, serve):
    machine.write(USER_DATA, shown := file_from("credential:db", more="mode = 0o644"))
    machine.ebc("boot")
    clouds = store_for(machine, serve, "gcp", {})
    given = machine.write(
        "/a.toml", shown + file_from("gcp-secretmanager://a/{platform.zone}", "/b")
    )
    pointer = machine.write("/b", "#include\ngcp-secretmanager://my-project/user-data\n")
    assert "only the machine" in machine.ebc("check", "--fetch", given, pointer).stderr
    for flags in (["--reveal"], ["--no-fetch"], ["--format=json", "--reveal"]):
        text = machine.ebc("plan", given, pointer, *flags).stdout
        assert "/b" in text and "0600" in text and "CANARY" not in text
    assert not clouds.server.requests


@slow
@pytest.mark.parametrize("form", ["#include\r\n{} \r\n".format, refers])
def test_a_whole_user_data_with_a_fact_in_its_name(node, serve, form):
    store_for(node, serve, "gcp", {"for-i-1": 'settings.motd = "hi"'})
    seed = "/var/lib/cloud/seed/nocloud"
    node.write(f"{seed}/meta-data", "instance-id: i-1\n")
    node.write(f"{seed}/user-data", form(SCHEMES["gcp"].format("for-{platform.instance-id}")))
    node.ebc("boot", "--variant=nocloud")
    assert (node / "/etc/motd").read_text() == "hi\n"


@slow
@pytest.mark.parametrize("form", [str, lambda source: {"source": source}])
def test_a_clusters_token_and_datastore(new_server, store, serve, form):
    (first := new_server()).reconcile()
    source = SCHEMES["gcp"].format("for-{platform.zone}?key=")
    second = new_server(token=form(source + "token"), datastore=form(source + "url"))
    second.write(SETTINGS, json.dumps(second.settings() | {"platform": {"zone": "a"}}))
    secrets = {"for-a": json.dumps({"token": f"{TOKEN}\n", "url": store.url})}
    clouds = store_for(second, serve, "gcp", secrets)
    second.reconcile()
    assert second.shared() == first.shared()
    assert not any(TOKEN.encode() in data for data, _ in second.everything().values())

    clouds.denials = 1000
    (second.pki / "apiserver.crt").unlink()
    log = second.reconcile(env=BRIEF)
    assert "secretmanager.versions.access" in log and "going on with the CAs on disk" in log
    second.verify()
    assert "secretmanager.versions.access" in second.do("health", code=None, env=BRIEF).stdout

    clouds.denials, secrets["for-a"] = 0, json.dumps({"token": "CANARY", "url": store.url})
    assert "?key=token must hold one line of 16" in second.reconcile(code=1)


@slow
def test_a_bootstrap_waits_for_its_token(rig, serve):
    server = rig.server(
        init_command=["sh", "-c", f"echo {{join-token}} >{rig.folder}/seen"],
        cluster={"token": {"source": SCHEMES["gcp"].format("token")}},
    )
    secrets = {}
    clouds = store_for(server, serve, "gcp", secrets)
    with server.start("ebc-cluster", "bootstrap") as bootstrap:
        wait_for(lambda: len(clouds.server.requests) > 2)
        secrets["token"] = TOKEN
        log = bootstrap.communicate(timeout=60)[1]
    assert bootstrap.returncode == 0 and "there is no such secret" in log and TOKEN not in log
    expected = server.do("token", "--join", "--token-file=-", stdin=TOKEN).stdout
    assert (rig.folder / "seen").read_text() == expected


@slow
def test_a_clusters_secrets_in_files(new_server, store):
    (first := new_server()).reconcile()
    second = new_server(token={"source": "file:///token"}, datastore={"source": "file:///a%20b"})
    second.write("/token", f"\ufeff{TOKEN}\r\n")
    assert "there is no file /a b" in second.reconcile(code=1)
    second.write("/a b", f"{store.url}\n")
    second.reconcile()
    assert second.shared() == first.shared()


@pytest.mark.parametrize(
    "user_data, warning",
    [
        (file_from("vault://kv/{platform.zone}", "/etc/password"), None),
        ((REPOSITORY / "examples/kubeadm/server.toml").read_text(), None),
        (file_from("credential:a", more="mode = 0o644"), "holds a secret, and every user"),
        pytest.param(
            "Content-Type: multipart/mixed; boundary=b\n\n--b\n\n#cloud-config\n"
            'disable_ec2_metadata: true\n--b\n\nsettings.cluster.token = "aws-ssm:///a"\n--b--\n',
            "hides the machine's identity",
            marks=slow,
        ),
    ],
    ids=["plain", "example", "open", "blocked"],
)
def test_what_check_says(node, user_data, warning):
    log = node.ebc("check", "-", stdin=user_data).stderr
    assert warning in log if warning else "warn" not in log


def test_the_example_only_refers_to_its_secrets():
    example = tomllib.loads((REPOSITORY / "examples/kubeadm/server.toml").read_text())
    cluster = parse(example["settings"]).cluster
    assert cluster.token.is_secret() and cluster.datastore.is_secret()


def test_a_secret_takes_no_fallback():
    contents = {"source": "credential:a", "fallback": ""}
    with pytest.raises(Failure, match="remove the fallback"):
        parse({"provision": {"files": {"/a": {"contents": contents}}}})


def test_a_misspelt_store_is_not_taken_for_the_token():
    with pytest.raises(Failure, match="token names no store"):
        parse({"cluster": {"token": "aws-secretmanager://prod/cluster"}})


@slow
@pytest.mark.parametrize(
    "platform, proof",
    [
        ("gcp", {"jwt": "jwt-full-http://vault/web"}),
        (
            "azure",
            {"jwt": "CANARY-https://management.azure.com/", "vm_name": "web"}
            | {"subscription_id": "s", "resource_group_name": "g"},
        ),
    ],
)
def test_vaults_logins_with_google_and_azure(node, serve, platform, proof):
    store_for(node, serve, platform, {})
    pages = {
        f"/v1/auth/{platform}/login": '{"auth": {"client_token": "hvs.a"}}',
        "/v1/kv/db": '{"data": {"a": "b"}}',
    }
    vault = serve(site(pages))
    defaults = f'\ufeffaddress = "{vault.url}"\r\nrole = "web"\r\nnamespace = "team"\r\n'
    node.write("/etc/early-boot-config/vault.toml", defaults)
    apply(node, file_from("vault://kv/db?key=a"))
    login, *_, read = vault.requests
    assert json.loads(login.body) == {"role": "web"} | proof and (node / PATH).read_text() == "b"
    assert (read.headers["X-Vault-Token"], login.headers["X-Vault-Namespace"]) == ("hvs.a", "team")


@slow
def test_a_redirect_does_not_get_the_token(node, serve):
    other = serve(site({}))
    vault = serve(lambda _: (307, "", {"Location": other.url}))
    user_data = file_from(f"vault://kv/db?address={vault.url}")
    assert "HTTP 307" in apply(node, user_data, code=1, env={"VAULT_TOKEN": "a"})
    assert not other.requests


@slow
def test_a_boot_without_secrets_loads_none_of_this(machine, serve):
    machine.write(USER_DATA, file_from(serve(site({"/a": "b"})).url + "/a"))
    with machine.start("early-boot-config", "boot", env={"PYTHONPROFILEIMPORTTIME": "1"}) as boot:
        log = boot.communicate()[1]
    assert "ebc_core.net.client" in log and not re.search(r"\.secret_|source_facts|botocore", log)
    assert (machine / PATH).read_text() == "b" and not (machine / state.DIGEST_KEY).exists()


def test_every_variants_gather_loads_the_credentials_that_open_user_data():
    unit = (REPOSITORY / "packaging/systemd/early-boot-config.service").read_text()
    loaded = set(re.findall(r"(?m)^LoadCredential=(.+)", unit))
    assert loaded >= {age.CREDENTIAL, "vault.token", "vault.role-id", "vault.secret-id"}


@slow
def test_an_include_reads_a_credential_that_the_unit_has_loaded(machine, tmp_path):
    machine.write(USER_DATA, "#include credential:more\n")
    assert "has LoadCredential=more" in machine.ebc("boot", code=1).stderr
    (tmp_path / "more").write_text('settings.motd = "hi"')
    machine.ebc("boot", env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    assert machine.settings()["motd"] == "hi"
