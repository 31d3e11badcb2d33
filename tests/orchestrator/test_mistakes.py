"""The warnings of `check` and `plan` about commands, units and placeholders."""

import json

import pytest


def provision(**tables):
    return json.dumps({"settings": {"provision": tables}})


def command(**fields):
    return provision(commands={"a": fields})


def unit(text):
    return provision(units={"a.service": {"contents": text}})


def file(path, contents, **fields):
    return provision(files={path: {"contents": contents, **fields}})


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (command(run=["systemctl restart nginx"]), "a program with a space"),
        (command(run=["/usr/bin/systemctl restart nginx"]), "a program with a space"),
        (command(run=["echo", "a", ">", "/b"]), "passes > to the program"),
        ("#cloud-config\nruncmd: [[systemctl restart nginx]]", "a space in its name"),
        (
            "#cloud-config\nruncmd:\n- if true; then CANARY",
            "stdin, line 2: settings.provision.commands",
        ),
        ("#!/bin/bash\necho 'CANARY\n", "syntax error for bash"),
        (file("/usr/local/bin/a", "#!/bin/sh\ndone\n"), "line 2 of the script"),
        (unit("[Servce]\nExecStart=CANARY"), "[Servce] is none of Unit, Install, Service"),
        (unit("[Service]\nExecStrat=CANARY"), "did you mean ExecStart?"),
        (unit("[Service]\nWantedBy=a.target"), "WantedBy belongs in [Install]"),
        (unit("[Service]\nExecStart=/a\n  CANARY"), "number 3 of its text"),
        (file("/etc/systemd/system/a.service.d/b.conf", "User=a"), "before any [Section]"),
        (file("/a", {"source": "data:,{platform.instance-id}"}), "keeps {platform."),
        (file("/a", "{platform.region}"), "template = true"),
        ("#cloud-config\nruncmd: ['echo {{ v1.region }}']", "## template: jinja"),
    ],
)
def test_a_mistake_gets_a_warning_without_the_text(node, text, warning):
    stderr = node.ebc("check", "-", stdin=text).stderr
    assert warning in stderr and "CANARY" not in stderr


def test_what_only_looks_like_one_passes_and_no_script_is_run(node):
    service = "# a\n[Service]\nExecStart=/a \\\n# b\n  c\nRestartSteps=2\n[X-Own]\nAfter=a\n"
    commands = {
        "a": {"run": ["/opt/My App/run", "a b"]},
        "b": {"script": f"touch {node / 'ran'}\nprintf %s \\\n'a b'\nexit 0\n) payload"},
        "c": {"script": "#!/bin/bash\nshopt -s extglob\na=(!(b))"},
        "d": {"script": "#!/usr/bin/python3\nprint('a')"},
    }
    files = {"/a": {"contents": "{platform.region}", "template": True}}
    text = provision(commands=commands, files=files, units={"a.service": {"contents": service}})
    node.ebc("check", "--strict", "-", stdin=text)
    assert not (node / "ran").exists()


def test_a_reports_url_takes_facts_and_its_headers_do_not(node):
    report = {"url": "https://example.com/{platform.instance-id}"}
    node.ebc("check", "--strict", "-", stdin=provision(report=report))
    text = provision(report=report | {"headers": {"X-Zone": "{platform.zone}"}})
    assert "keeps {platform.zone}" in node.ebc("check", "-", stdin=text).stderr


def test_plan_warns_too(node):
    assert "[Servce]" in node.ebc("--variant=metal", "plan", "-", stdin=unit("[Servce]")).stderr
