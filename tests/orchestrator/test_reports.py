"""The report to provision.report.url, the metrics, and `collect`."""

import json
import tarfile

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support import canaries
from support.node import OK, REPOSITORY, SETTINGS, USER_DATA
from support.servers import RESET

DUE = "/var/lib/early-boot-config/report.due"
DROP_IN = "/etc/early-boot-config/user-data.d/50-site.toml"
FACTS = """echo '{"json": {"platform": {"instance-id": "i-7"}}, "desc": "facts"}'"""
IN_THE_WAY = 'settings.provision.files."/etc/passwd/x".contents = "x"\n'


@pytest.fixture
def image(node):
    node.link_providers("05-local-drop-ins", "20-local-user-data")
    node.shell_provider("35-acme-facts", FACTS)
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    return node


@pytest.fixture
def fleet(serve):
    return serve(lambda request: (204, ""))


def url(address):
    return f'settings.provision.report.url = "{address}"\n'


def heard(server):
    reports = (json.loads(request.body) for request in server.requests)
    return [(report["instance_id"], report["verdict"]) for report in reports]


def test_the_images_url_gets_the_status_once(image, fleet):
    token = 'settings.provision.report.headers.X-Fleet = "abc"\n'
    image.write(DROP_IN, url(f"{fleet.url}/{{platform.instance-id}}/{{platform.zone}}") + token)
    image.write(USER_DATA, OK)
    image.ebc("boot")
    image.ebc("boot")
    (request,) = fleet.requests
    assert (request.command, request.path) == ("POST", "/i-7/unknown")
    assert (request.headers["Content-Type"], request.headers["X-Fleet"]) == (
        "application/json",
        "abc",
    )
    status = json.loads(image.ebc("status", "--format", "json").stdout)
    for provider in status["gather"]["providers"]:
        provider["desc"] = provider["desc"] and "<hidden>"
    assert json.loads(request.body) == status
    assert heard(fleet) == [("i-7", "ok")] and not (image / DUE).exists()


FAILURES = {
    "the image's URL": ("URL", "[settings"),
    "a broken drop-in beside it": ("URL", None),
    "a bad URL in the user data": ("URL", url("ftp://elsewhere")),
    "damaged TOML": ("", "URLsettings.motd = \n"),
    "an invalid setting": ("", "URLsettings.provision.timezone = 3\n"),
    "a failed phase": ("", f"URL{IN_THE_WAY}"),
    "damaged YAML": (
        "",
        "#cloud-config\nreporting: {a: {type: webhook, endpoint: 'HOOK'}}\nb: [\n",
    ),
    "damaged JSON": ("", '{"settings": {"provision": {"report": {"url": "HOOK"}}, "motd": }}'),
}


@pytest.mark.parametrize("case", FAILURES)
@pytest.mark.parametrize("verdict", [pytest.param("failed", marks=pytest.mark.slow), "safe mode"])
def test_a_failed_first_boot_is_reported(image, fleet, case, verdict):
    own, given = (
        text and text.replace("URL", url("HOOK")).replace("HOOK", fleet.url)
        for text in FAILURES[case]
    )
    image.write(DROP_IN, own + "settings.provision.safe-mode = true\n" * (verdict != "failed"))
    image.write(*((USER_DATA, given) if given else (DROP_IN.replace("50", "60"), "[settings")))
    image.ebc("boot", code=1)
    assert heard(fleet) == [("i-7", verdict)]


@pytest.mark.slow
def test_after_a_rollback_the_old_and_the_new_url_hear(image, fleet):
    image.write(USER_DATA, url(f"{fleet.url}/old"))
    image.ebc("boot")
    for text, code, paths in (
        (IN_THE_WAY, 1, ["/old"]),
        (url(f"{fleet.url}/new") + IN_THE_WAY, 1, ["/old", "/new"]),
        (url(f"{fleet.url}/new"), 0, ["/new"]),
        (OK, 0, []),
    ):
        fleet.requests.clear()
        image.write(USER_DATA, text)
        image.ebc("rerun", code=code)
        assert [request.path for request in fleet.requests] == paths
        assert heard(fleet) == [("i-7", "failed" if code else "ok")] * len(paths)
        assert not any(b"/etc/passwd" in request.body for request in fleet.requests)
    assert not (image / DUE).exists()


@pytest.mark.slow
def test_a_report_is_retried_and_fails_no_boot(image, serve):
    replies = [(404, ""), (503, ""), RESET, (200, "")]
    fleet = serve(lambda request: replies.pop(0))
    image.write(USER_DATA, url(f"{fleet.url}/hook"))
    log = image.ebc("boot").stderr
    assert "the report has not reached" in log and "/hook" not in log
    assert "not been delivered" in image.ebc("status", "--strict").stdout
    image.ebc("boot")
    assert not replies and not (image / DUE).exists()
    assert heard(fleet) == [("i-7", "ok")] * 4


@pytest.mark.slow
def test_a_newer_outcome_replaces_one_that_is_being_retried(image, serve):
    def answer(request):
        if len(fleet.requests) == 1:
            image.write(USER_DATA, url(fleet.url) + IN_THE_WAY)
            image.ebc()
        return 200, ""

    fleet = serve(answer)
    image.write(USER_DATA, url(fleet.url))
    image.ebc()
    image.run("ebc-apply")
    assert image.start("early-boot-config", "report").communicate()
    assert heard(fleet) == [("i-7", "ok"), ("i-7", "failed")]


def test_a_damaged_state_is_reported(image, fleet):
    image.write(USER_DATA, url(fleet.url))
    image.ebc()
    image.write(SETTINGS, "{")
    image.ebc("report")
    assert heard(fleet) == [("i-7", "failed")]
    assert 'verdict="failed"} 1' in image.ebc("status", "--format=prometheus", code=1).stdout


@pytest.mark.parametrize("rest", ["", "[settings"])
def test_with_allowed_signers_unsigned_data_names_no_url(image, fleet, rest):
    image.write("/etc/early-boot-config/allowed-signers", "")
    image.write(DROP_IN, url(f"{fleet.url}/image"))
    table = json.dumps({"provision": {"report": {"url": f"{fleet.url}/unsigned"}}})
    image.shell_provider("36-other-facts", f"""echo '{{"json": {table}, "desc": "a"}}'""")
    image.shell_provider("40-failing", f"""echo '{{"salvaged": {table}}}'; exit 1""")
    image.link_providers("25-systemd-credential")
    given = image.write("/credentials/early-boot-config.user-data", url(f"{fleet.url}/no") + rest)
    image.ebc("boot", code=1, env={"CREDENTIALS_DIRECTORY": str(given.parent)})
    assert [request.path for request in fleet.requests] == ["/image"]


def test_cloud_configs_webhook_becomes_the_url(node):
    text = """#cloud-config
reporting:
  logging: {type: log}
  gone: null
  fleet: {type: webhook, endpoint: 'https://example.com/a', retries: 3, token_key: k}
  other: {type: webhook, endpoint: 'https://example.com/b'}
"""
    done = node.ebc("convert", "--format=json", "-", stdin=text)
    report = json.loads(done.stdout)["settings"]["provision"]["report"]
    assert report == {"url": "https://example.com/a"}
    assert "without OAuth" in done.stderr and "only the first webhook" in done.stderr
    assert "must start with https" in node.ebc("check", "-", stdin=url("s3://a/b"), code=1).stderr


@pytest.mark.slow
def test_neither_a_report_nor_an_archive_holds_a_secret(image, fleet, serve, tmp_path):
    names = ("hook", "login", "header", "path", "command", "key", "desc", "error", "argument")
    secret = {name: canaries.new(name) for name in names} | {"word": "opensesame"}
    missing = serve(lambda request: (404, ""))
    hook = f"http://me:{secret['login']}@{fleet.host}/{secret['hook']}"
    image.write(DROP_IN, url(hook) + f'settings.provision.report.headers.A = "{secret["header"]}"')
    image.write("/proc/cmdline", f"quiet url=http://host/{secret['argument']} password=hunter2\n")
    image.write(
        USER_DATA,
        f"""[settings.provision]
files."/etc/a".contents = "{secret["word"]}"
commands.{secret["command"]} = {{ run = ["true"], when = "early" }}
""",
    )
    said = f"echo 'warn: {secret['key']} and {secret['word']}' >&2"
    layer = json.dumps({"json": {"motd": "a"}, "desc": secret["desc"]})
    image.shell_provider("40-site", f"{said}; echo '{layer}'")
    image.write("/var/log/early-boot-config/commands.log", f"began\nit is {secret['word']}\n")
    shown = []

    def collect():
        image.ebc("collect", "--commands-log", "--output", archive := tmp_path / "a.tar.gz")
        assert archive.stat().st_mode & 0o777 == 0o600
        with tarfile.open(archive) as opened:
            parts = {x.name.split("/")[1]: opened.extractfile(x).read().decode() for x in opened}
        shown.extend(parts.values())
        return parts

    image.ebc("boot")
    parts = collect()
    assert parts["status.txt"].startswith("degraded") and "40-site" in parts["settings.txt"]
    assert "began" in parts["commands.log"] and "quiet" in parts["system.txt"]
    source = f'files."/etc/b".contents.source = "{missing.url}/{secret["path"]}"'
    image.write(USER_DATA, (image / USER_DATA).read_text() + source)
    image.ebc("rerun", code=1)
    assert "HTTP 404" in collect()["status.txt"]
    image.shell_provider("41-site", f"echo {secret['error']} >&2; exit 1")
    image.ebc("rerun", code=1)
    collect()

    assert [verdict for _, verdict in heard(fleet)] == ["degraded", "failed", "failed"]
    shown += [request.body.decode() for request in fleet.requests]
    shown.append(image.ebc("status", "--format=prometheus", code=1).stdout)
    everything = "\n".join(shown)
    assert [x for x in (*secret.values(), "hunter2") if x in everything] == []


def test_collect_works_before_any_boot_and_replaces_no_device(node, tmp_path):
    node.ebc("collect", "--output", archive := tmp_path / "a.tar.gz")
    with tarfile.open(archive) as opened:
        assert b"not been gathered" in opened.extractfile(opened.getmembers()[0]).read()
        assert not any(name.endswith("commands.log") for name in opened.getnames())
    assert "plain file" in node.ebc("collect", "--output", tmp_path, code=2).stderr


def test_prometheus_reads_the_metrics(image):
    odd = 'i-"7"\\'
    layer = json.dumps({"json": {"platform": {"instance-id": odd}}, "desc": "facts"})
    image.shell_provider("35-acme-facts", f"printf %s '{layer}'")
    image.write(USER_DATA, IN_THE_WAY)
    image.ebc("boot", code=1)
    text = image.ebc("status", "--format", "prometheus", code=1).stdout
    found = {
        (each.name.removeprefix("early_boot_config_"), *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    assert (found["verdict", "failed"], found["verdict", "ok"]) == (1, 0)
    assert (found["step_success", "gather"], found["step_success", "files"]) == (1, 0)
    assert found["step_start_time_seconds", "gather"] > 1e9
    assert [key[-1] for key in found if key[0] == "info"] == [odd]


def test_the_stored_recipient_opens(node, fleet):
    sample = (REPOSITORY / "tests/stored/0.3.0/report/report.json").read_text()
    node.write(DUE.replace(".due", ".json"), sample.replace("http://fleet.invalid", fleet.url))
    node.ebc("report")
    assert heard(fleet) == [("i-0abc", "failed")]
    assert fleet.requests[0].headers["X-Fleet"] == "abc"


@pytest.mark.slow
def test_user_data_can_name_another_server_or_none(image, fleet, serve):
    other = serve(lambda request: (200, ""))
    image.write(DROP_IN, url(fleet.url) + 'settings.provision.report.headers.X-Fleet = "abc"')
    for address in ("", other.url):
        image.ebc("reset")
        image.write(USER_DATA, url(address))
        image.ebc("boot")
    assert not fleet.requests
    assert [request.headers["X-Fleet"] for request in other.requests] == [None]
