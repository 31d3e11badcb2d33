"""`settings.platform` in a gather: platform.env, the API, `status`, and a release's user data."""

import json

import pytest

from ebc_cli.masking import masked
from ebc_core.schema.validation import validated
from ebc_core.settings import platform
from ebc_core.settings.settings_json import Layer
from support.node import USER_DATA

ENV = "/var/lib/early-boot-config/platform.env"


def test_facts_reach_platform_env_but_not_the_api_and_need_no_apply(node, serve, tmp_path):
    odd = 'a "b" $HOME `id` \\ #'
    facts = f"instance-id = 7\ntags.'cost centre' = {json.dumps(odd)}\nzone = \"a\\nB=c\""
    node.write(USER_DATA, f"[settings]\nother = 1\n[settings.platform]\n{facts}")
    api = serve(lambda request: (204, ""), address=str(tmp_path / "api"))
    node.ebc("--variant", "metal", "--socket-path", tmp_path / "api")
    assert [json.loads(request.body) for request in api.requests] == [{"other": 1}]
    script = f'. {node / ENV}; printf %s "$PLATFORM_INSTANCE_ID|$PLATFORM_TAG_COST_CENTRE|$B"'
    assert node.run("sh", "-c", script).stdout == f"7|{odd}|"
    node.ebc("status")
    node.ebc("reset")
    assert not (node / ENV).exists()


@pytest.mark.parametrize(
    "value", ["rack 3", [1], {"rack": 3, "hostname": [], "ssh-keys": "x", "users": {"a": 1}}]
)
def test_what_a_release_passed_on_under_platform_is_still_valid(value):
    settings = {"platform": value, "motd": "hi"}
    assert validated([Layer("old", "old", settings)]) == settings
    assert platform.read(value) == platform.Facts({}, [], {})


def test_the_default_users_password_hash_is_hidden():
    assert masked(("provision", "default-user", "password-hash"), "$6$x") == "<hidden>"


def test_the_summary_names_a_failed_step_and_the_addresses(node):
    node.write(USER_DATA, "settings.provision.timezone = 1")
    node.ebc("--variant", "metal", code=1)
    local = "".join(f"  |-- {a}\n     /32 host LOCAL\n" for a in ("127.0.0.1", "192.0.2.7") * 2)
    node.write("/proc/net/fib_trie", f"  |-- 192.0.2.255\n     /32 link BROADCAST\n{local}")
    node.write("/proc/net/if_inet6", f"fe80{1:028} 02\n20010db8{7:024} 02\n")
    _, *rows, outcome = node.run("ebc-apply", "--summary").stdout.splitlines()
    assert "failed: the gather has failed" in outcome and "timezone" not in outcome
    assert " ".join(" ".join(rows).split()) == (
        "addresses 192.0.2.7 2001:db8::7 logins nobody can log in host keys none"
    )
