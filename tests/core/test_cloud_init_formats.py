"""Scripts, includes, archives, templates, and how their parts join."""

import re

import pytest

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Facts, Origin
from ebc_providers.framework.results import from_bytes, from_platform
from support import seeds
from support.cloud_config import APPEND, mime, provision, script
from support.servers import site

JINJA = "## template: jinja\n#cloud-config\n"
FIRST = "#cloud-config\npackages: [a]\nlocale: C\nntp: {servers: [a]}\n"
SECOND = "#cloud-config\npackages: [b]\nlocale: POSIX\nntp: {pools: [b]}\n"
FACTS = Facts(
    {"name": "aws", "instance-id": "i-7", "hostname": "web.example.test"},
    {"placement": {"availability-zone": "z"}},
)


def test_json_gives_settings_without_its_nulls():
    text = b'{"settings": {"motd": "hi", "a": null, "b": {"c": [1], "d": null}}}'
    assert decode(text, "in") == {"motd": "hi", "b": {"c": [1]}}


@pytest.mark.parametrize("line", ["#cloud-config", "#!/bin/sh", "#include"])
def test_toml_may_start_with_any_comment(line):
    assert decode(f'{line}\n[settings]\nmotd = "hi"'.encode(), "in") == {"motd": "hi"}


def test_scripts_get_the_order_and_frequency_of_cloud_init():
    found = provision(
        mime(
            (script("z"), "text/x-shellscript", "Content-Disposition: attachment; filename=z.sh"),
            "#cloud-config\nruncmd: [echo runcmd]\nbootcmd: [echo bootcmd]",
            script("unnamed").replace("\n", "\r\n"),
            (script("boot"), "text/x-shellscript-per-boot"),
            "#cloud-boothook\necho hook\n",
        )
    )
    assert [
        (command["script"].split()[2], command.get("when"), command.get("every-boot"))
        for _, command in sorted(found["commands"].items())
    ] == [
        *(("hook", "early", True), ("bootcmd", "early", True), ("boot", None, True)),
        *(("unnamed", None, None), ("runcmd", None, None), ("z", None, None)),
    ]


@pytest.mark.parametrize(
    ("second", "packages", "locale", "has_servers", "warning"),
    [
        (SECOND, ["b"], "POSIX", False, "packages replaces all of that in .*merge_how"),
        (f"{SECOND}merge_how: {APPEND}", ["a", "b"], "C", True, "locale is ignored"),
        ((SECOND, "text/cloud-config", f"Merge-Type: {APPEND}"), ["a", "b"], "C", True, "locale"),
    ],
)
def test_merge_rules(capfd, second, packages, locale, has_servers, warning):
    found = provision(mime(FIRST, script("between"), second))
    assert (found["packages"]["install"], found["locale"]) == (packages, locale)
    assert ("servers" in found["ntp"]) == has_servers
    assert re.search(warning, capfd.readouterr().err)


def test_toml_layers_over_a_cloud_config():
    found = provision(mime(FIRST, "settings.provision.packages.install.b = true"))
    assert found["packages"]["install"] == {"a": True, "b": True}


def test_an_archive_and_its_includes(node, serve):
    server = serve(site({"/first": FIRST}))
    node.write("/etc/more", script("local"))
    text = f'#cloud-config-archive\n- "#include\\n{server.url}/first\\nfile:///etc/more"\n'
    found = from_bytes(f"{text}- content: 'timezone: UTC'".encode(), "in").settings["provision"]
    assert (found["locale"], found["timezone"]) == ("C", "UTC")
    assert [command["script"] for command in found["commands"].values()] == [script("local")]


def test_a_template_sees_the_platform_and_the_image(node, capfd):
    node.write("/etc/os-release", "ID=debian\n")
    names = "v1.local_hostname ds.meta_data.local_hostname instance_id v1.distro v1.regoin"
    names += " ds.meta_data.placement.availability_zone"
    line = " ".join(f"{{{{ {name} }}}}" for name in names.split())
    text = f"{JINJA}write_files: [{{path: /a, content: '{line}'}}]"
    found = provision(text, Origin(lambda: FACTS, on_node=True))["files"]["/a"]["contents"]
    assert found == "web web.example.test i-7 debian CI_MISSING_JINJA_VAR/regoin z"
    assert re.search("regoin is not known.*did you mean region", capfd.readouterr().err)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JINJA + "a: {{ CANARY", "template error at line 3"),
        (JINJA + "a: {{ ''.__class__ }}", "line 3: the sandbox"),
        (JINJA + "a: {{ 'a' * 10**10 }}", "limit of 256 MiB"),
        (JINJA + "{% for a in range(99) %}{{ 'a' * 10**6 }}{% endfor %}", "limit of 16 MiB"),
        (
            JINJA
            + "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "processor",
        ),
        (JINJA + "\nruncmd: CANARY", "as rendered, line 4: runcmd must be a list"),
        ("#include\nfile:///gone", "line 2: there is no file /gone"),
        ("#include\nCANARY", "line 2"),
        ("#part-handler\ndef list_types(): CANARY", "part-handler is not supported"),
        ("#!/bin/sh; echo CANARY", "on one line"),
        ("#!/bin/sh echo CANARY", "on one line"),
        ("#cloud-config password: CANARY", "on one line"),
        ("# cloud-config\npassword: CANARY", "must be exactly #cloud-config"),
    ],
)
def test_refusals(monkeypatch, text, message):
    if message == "processor":
        monkeypatch.setattr(limits, "TEMPLATE_SECONDS", 0.05)
    with pytest.raises(Failure, match=message) as caught:
        provision(text, Origin(on_node=True))
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(
    "text", [FIRST, script("a"), JINJA + "locale: C", mime("settings.a = 1", FIRST)]
)
def test_an_enabled_cloud_init_keeps_its_formats(node, text):
    seeds.enable_cloud_init(node)
    with pytest.raises(Failure, match="for as long as cloud-init is enabled"):
        from_bytes(text.encode(), "in")
    assert decode(text.encode(), "in")  # `check` on such a workstation still reads them.


def provided(user, vendor):
    return from_platform(
        {"U": user.encode()}, lambda: FACTS, lambda: {"V": vendor.encode()}
    ).settings


def test_a_vendor_runs_first_and_its_faults_cost_only_themselves(capfd):
    faulty = FIRST + "fan: {config: a}\nruncmd: text\n"
    found = provided(script("user"), mime(faulty, script("vendor"), "#cloud-config\n\ta"))[
        "provision"
    ]
    scripts = [command["script"] for _, command in sorted(found["commands"].items())]
    assert (found["locale"], scripts) == ("C", [script("vendor"), script("user")])
    assert capfd.readouterr().err.count("skipping") == 3


def test_user_data_can_turn_vendor_data_off():
    user = "#cloud-config\nvendor_data: {enabled: false}\ntimezone: UTC"
    assert provided(user, FIRST) == {"provision": {"timezone": "UTC"}}
