"""User data as people and their tools really write it."""

import base64
import json
import tomllib

import pytest

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Origin
from ebc_providers.framework import facts
from ebc_providers.framework.results import Facts, from_platform
from support.node import REPOSITORY

CLOUD = (REPOSITORY / "packaging/user-data.d/10-cloud.toml").read_text()


def read(data, **options):
    return decode(data if isinstance(data, bytes) else data.encode(), "U", **options)


def mime(*parts, end="--B--\n"):
    """Each part is its type, with any further headers, and its content."""
    body = "".join(f"--B\nContent-Type: {kind}\n\n{text}\n" for kind, text in parts)
    return f"Content-Type: multipart/mixed; boundary=B\n\n{body}{end}"


def scripts(data):
    return [each["script"] for _, each in sorted(read(data)["provision"]["commands"].items())]


@pytest.mark.parametrize("end", ["--B", "--B\n", "--B\r\n\r\n", "--B-", "--B--x\n"])
def test_an_envelope_whose_last_line_starts_with_the_boundary_is_whole(end):
    parts = ("text/plain", "settings.a = 1"), ("text/plain", "settings.b = 2")
    assert read(mime(*parts, end=end)) == {"a": 1, "b": 2}


def test_a_script_part_needs_no_interpreter_and_no_body():
    texts = "export A=1\necho first", "echo second", "#!/bin/bash\necho third"
    data = mime(*(("text/x-shellscript", text) for text in (*texts, "#!/bin/bash", "")))
    assert scripts(data) == [f"#!/bin/sh\n{texts[0]}", f"#!/bin/sh\n{texts[1]}", texts[2]]


@pytest.mark.parametrize(
    "names", [("a" * 60 + "1", "a" * 60 + "2"), ("a b", "ab"), ("æ.sh", "ø.sh")]
)
def test_scripts_with_similar_names_are_both_kept(names):
    parts = [(f'text/x-shellscript; name="{name}"', f"#!/bin/sh\necho {name}") for name in names]
    assert scripts(mime(*parts)) == [text for _, text in parts]


@pytest.mark.parametrize(
    "script", [b"#!/bin/sh\n# caf\xe9\necho\n", b"#!/bin/sh\nexit\n\x1f\x8b\0\r\n\xff \n"]
)
def test_a_script_that_is_not_utf8_keeps_its_bytes(script):
    assert scripts(script) == [{"source": f"data:;base64,{base64.b64encode(script).decode()}"}]


@pytest.mark.parametrize("start", [b"#include", b"## template: jinja", b"#cloud-config", b"a=1"])
def test_text_that_is_not_utf8_is_refused_with_its_name(start):
    with pytest.raises(Failure, match=r"^U: line 2 is not UTF-8"):
        read(start + b"\n# caf\xe9\nb: 1")


@pytest.mark.parametrize(
    "text",
    [
        "password: &CANARY9",
        "password: &CANARY9 rest",
        "password: #CANARY9",
        "password: ab #CANARY9",
        "write_files:\n- path: /a\n  content: #!/CANARY9\n    echo",
        "users: [{name: ops, plain_text_passwd: ab,CANARY9}]",
        "users: [{ name: ops, plain_text_passwd: ab,cd,CANARY9 }]",
        "users: [{name: ops, plain_text_passwd: ,CANARY9}]",
        "chpasswd: {users: [{name: ops, password: ab,CANARY9, type: text}]}",
    ],
)
def test_text_lost_for_want_of_quotes_gets_a_warning_without_the_text(capfd, text):
    read(f"#cloud-config\n{text}")
    log = capfd.readouterr().err
    assert "put quotes around the whole value" in log
    assert "CANARY" not in log


def test_a_password_after_a_users_name_is_not_shown():
    with pytest.raises(Failure, match="must be a name") as refusal:
        read("#cloud-config\nusers:\n- ops:CANARY")
    assert "CANARY" not in str(refusal.value)


def test_a_cloud_config_may_start_with_a_document_marker():
    assert read("---\n#cloud-config\nlocale: C") == {"provision": {"locale": "C"}}


def test_text_from_several_parts_is_appended_in_order():
    rules = "merge_how: dict(recurse_str)+str(append)"
    data = mime(*(("text/cloud-config", f"{rules}\nhostname: {part}") for part in "abc"))
    assert read(data) == {"provision": {"hostname": {"short": "abc"}}}


def test_comments_anchors_and_nulls_that_are_meant_get_no_warning(capfd):
    text = "hostname: &h web #prod\nruncmd: #these\n- *h\nusers: [{name: ops, sudo: , uid: 7}]"
    assert read(f"#cloud-config\n{text}")["provision"]["users"]["ops"]["sudo"] is False
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "text",
    ["users:\n~~- name: ops", "users:\n  -~ops", "users:\n- name: ops\n~~sudo: x", "hostname: ~a"],
)
@pytest.mark.parametrize("space", "\u00a0\u3000")
def test_a_special_space_is_named(text, space):
    with pytest.raises(Failure, match="no-break"):
        read("#cloud-config\n" + text.replace("~", space))


def test_a_cloud_config_in_json_may_say_settings():
    config = {"merge_how": [{"name": "dict", "settings": ["no_replace"]}], "hostname": "web"}
    settings = read(mime(("text/cloud-config", json.dumps(config))))
    assert settings == {"provision": {"hostname": {"short": "web"}}}


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("## template: jinja\n#cloud-config\nruncmd: [{{ 'a,' * 7000000 }}]", "keys and values"),
        (mime(*[("text/cloud-config", f"runcmd: [{'a,' * 60}]")] * 2), "keys and values"),
        (f"settings.a = [{'1,' * limits.VALUES}]", "1,000,000 values"),
        (f'{{"settings": {{"a": [{"1," * limits.VALUES}1]}}}}', "1,000,000 values"),
    ],
    ids=["template", "parts", "toml", "json"],
)
@pytest.mark.slow
def test_too_many_values_are_refused(monkeypatch, text, limit):
    monkeypatch.setattr(limits, "YAML_VALUES", 100)
    with pytest.raises(Failure, match=limit):
        read(text)


@pytest.mark.slow
def test_many_templates_are_rendered_apart_from_each_other():
    text = "## template: jinja\n#!/bin/sh\necho {{ v1.x | default(1) }}{% do v1.update(x=2) %}"
    assert scripts(mime(*[("text/jinja2", text)] * 600)) == ["#!/bin/sh\necho 1"] * 600


@pytest.mark.parametrize("name", ["Europe", "leapseconds", "Europe/Oslo/x"])
def test_what_is_no_time_zone_is_ignored(node, capfd, name):
    for path, text in {"UTC": "TZif", "Europe/Oslo": "TZif", "leapseconds": "# A table"}.items():
        node.write(f"/usr/share/zoneinfo/{path}", text)
    assert read(f"#cloud-config\ntimezone: {name}", origin=Origin(on_node=True)) == {}
    assert "timezone is not in" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("key", "quoted"),
    [
        ("files./etc/a.contents", 'files."/etc/a".contents'),
        ("files./etc/a.conf.contents.source", 'files."/etc/a.conf".contents.source'),
        ("provision.files./etc/a.conf", 'provision.files."/etc/a.conf"'),
        ("/etc/a.conf.mode", '"/etc/a.conf".mode'),
        ("example.com/role", '"example.com/role"'),
    ],
)
def test_the_hint_quotes_only_the_path(key, quoted):
    with pytest.raises(Failure) as refusal:
        read(f'[settings]\n{key} = "x"')
    assert str(refusal.value).endswith(f"{quoted} = ...")
    assert tomllib.loads(f"{quoted} = 1")


def test_an_underscore_in_the_platforms_host_name_becomes_a_hyphen():
    assert facts.table("vultr", hostname="my_vm.example.")["hostname"] == "my-vm.example"


def of_platform(data, **options):
    documents = {"U": data, "more": b"settings.motd = 'hi'"}
    return from_platform(documents, lambda: Facts({}, {}), **options).settings


@pytest.mark.parametrize(
    "data",
    [
        b'{"role": "web", "db": {"host": "a"}}',
        b"ROLE=web\nHOSTNAME=a",
        b'role = "web"',
        b"role: web\nversion: 2",
        b"web",
        b"[1, 2]",
        b"<powershell>dir</powershell>",
        b"PK\3\4\xff\0",
        base64.b64encode(b"ROLE=web"),
        mime(("application/json", '{"role": "web"}')).encode(),
    ],
)
def test_an_applications_data_is_passed_over_under_cloud(node, capfd, data):
    with pytest.raises(Failure, match="skip-application-data"):
        of_platform(data)
    assert of_platform(data, optional="U") == {"motd": "hi"}
    node.write("/usr/lib/early-boot-config/user-data.d/10-cloud.toml", CLOUD)
    assert of_platform(data) == {"motd": "hi"}
    assert "in none of our formats" in capfd.readouterr().err


@pytest.mark.parametrize(
    "data",
    [
        b'[setings]\nkey = "x"',
        b'[settings\nkey = "x"',
        b"[Settings]\nkey = x",
        b'motd = "x"',
        b"[provision.users.ops]",
        b'provision.timezone = "UTC"',
        b'timezone = "UTC"\n[users.ops]',
        b'{"ignitoin": {"version": "3.0.0"}}',
        b'{"settings": {"motd": "x",}}',
        b"users: [ops]\nruncmd: [ls]",
        b"# cloud-config\nrole: x",
        b"# set up\n#!/bin/sh\nls",
        b"variant: fcos\nversion: 9.9.0",
        b"<!DOCTYPE html><title>502</title>",
        "[settings]\nmotd = 'x'".encode("utf-16"),
        base64.b64encode(b"#cloud-config\nhostname: a"),
        b"#include data:,ROLE=web",
    ],
)
def test_a_mistake_in_one_of_our_formats_still_fails(node, data):
    node.write("/usr/lib/early-boot-config/user-data.d/10-cloud.toml", CLOUD)
    with pytest.raises(Failure):
        of_platform(data)
