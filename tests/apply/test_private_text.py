"""Keys, passwords and the reasons for a failure are for root, and users' text stays in its line."""

import json
import os

import pytest

from ebc_apply.run import run
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from support.credentials import HASH
from support.node import USER_DATA

PEM = "-----BEGIN EC PRIVATE KEY-----\nQUJD\n-----END EC PRIVATE KEY-----\n"
TOML, YAML = "[settings.provision]\n", "#cloud-config\n"


@pytest.fixture
def applied(node, tmp_path, monkeypatch):
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))

    def apply(text):
        (file := tmp_path / "user-data").write_text(text)
        run(str(file))

    return apply


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        (TOML + 'files."/k".contents = PEM', 0o600),
        (TOML + 'files."/k".append = [PEM]', 0o600),
        (TOML + 'files."/k".contents.source = "URL"', 0o600),
        (TOML + 'files."/k".contents = "[default]\\naws_secret_access_key = x"', 0o600),
        (TOML + 'files."/k" = { contents = PEM, mode = 0o644 }', 0o644),
        (TOML + 'files."/k".contents = "-----BEGIN CERTIFICATE-----"', 0o644),
        (TOML + 'files."/k".contents.source = "data:,PRIVATE%20KEY-----%00"', 0o644),
        (YAML + "write_files: [{path: /k, content: PEM}]", 0o600),
        (YAML + "write_files: [{path: /k, source: {uri: 'URL'}}]", 0o600),
        (
            YAML + "write_files: [{path: /k, content: PEM}, {path: /k, content: x, append: 1}]",
            0o600,
        ),
        (YAML + "write_files: [{path: /k, content: PEM, permissions: '0640'}]", 0o640),
    ],
)
def test_a_private_key_without_a_mode_is_for_its_owner(node, applied, serve, text, mode):
    url = serve(lambda request: (200, PEM)).url if "URL" in text else ""
    for _ in range(2):
        applied(text.replace("PEM", json.dumps(PEM)).replace("URL", url))
        assert (node / "/k").stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("account", ["users.a", "groups.a", "default-user"])
@pytest.mark.parametrize("given", ["hunter2", "!hunter2", "hunter2hunter", "$hunter2", HASH[:-1]])
def test_a_password_hash_that_is_none_is_refused(applied, account, given):
    with pytest.raises(Failure, match="is not a whole password hash") as refusal:
        applied(f'{TOML}{account}.password-hash = "{given}"')
    assert given not in str(refusal.value)


def test_stored_settings_with_such_a_hash_still_open(node, applied):
    user = {"password-hash": "hunter2", "create": False}
    node.write(state.SETTINGS, json.dumps({"motd": "hi", "provision": {"users": {"a": user}}}))
    run()
    assert (node / "/etc/motd").read_text() == "hi\n"


@pytest.mark.parametrize("address", ["fe80::1%x\\n203.0.113.9 a #", "fe80::1%x a", "fe80::1%#"])
def test_the_zone_of_an_address_cannot_add_to_etc_hosts(applied, address):
    with pytest.raises(Failure, match="must be an IP address"):
        applied(f'{TOML}hosts.entries."{address}" = ["b"]')


def test_only_root_learns_why_the_boot_failed(node, serve):
    url = serve(lambda request: (404, "")).url
    node.link_providers("05-local-drop-ins", "20-local-user-data")
    node.write("/etc/early-boot-config/user-data.d/a.toml", f"{TOML}safe-mode = true")
    node.write(USER_DATA, f'{TOML}files."/a".contents.source = "{url}/CANARY"')
    node.ebc()
    node.run("ebc-apply", "--phase=files", code=1)
    shown = node.run("ebc-apply", "--safe-mode", "--summary")
    files = [path for path in node.root.glob("etc/**/*") if path.is_file()]
    texts = [shown.stdout, shown.stderr, *(f.read_text() for f in files if not f.is_symlink())]
    assert sum("the files phase" in text for text in texts) == 4
    assert "CANARY" not in "".join(texts)
    assert "CANARY" in node.ebc("status", code=1).stdout


def test_the_journal_and_the_console_get_no_path_of_a_url(monkeypatch, capfd):
    log.error("https://a.test/CANARY: 404")
    assert "CANARY" in capfd.readouterr().err
    monkeypatch.setenv("JOURNAL_STREAM", f"{os.fstat(2).st_dev}:{os.fstat(2).st_ino}")
    log.error("https://a.test/x/CANARY: 404, and s3://b/CANARY")
    assert capfd.readouterr().err == "error: https://a.test/...: 404, and s3://b/...\n"
