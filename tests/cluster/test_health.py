"""`health`, its metrics, and `kubeconfig`."""

import re
import time

import pytest

from cluster.test_scenarios import EC, own_ca
from ebc_cluster.pki import issue, kubeconfig, pem
from support.cluster import OURS, SMALL, openssl
from support.datastores import all_stored
from support.node import wait_for
from support.watching import Watching

pytestmark = pytest.mark.in_process
KUBELET = "/var/lib/kubelet/pki"


def metrics(text):
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    return {name: int(value) for name, value in samples}


@pytest.mark.parametrize(
    "days, problems",
    [
        (0, []),
        (200, []),
        (250, ["apiserver is in the red zone"]),
        (400, ["apiserver has expired"]),
        (3400, ["ca is in the red zone", "apiserver has expired"]),
    ],
)
def test_red_and_expired_are_problems(named_servers, store, days, problems):
    (server,) = named_servers("a")
    before, options = (
        (all_stored(store), server.everything()),
        {"days": days, "code": bool(problems)},
    )
    assert server.report("health", **options)["problems"] == problems
    found = metrics(server.do("health", "--format=prometheus", **options).stdout)
    left = found['ebc_certificate_expiry_seconds{name="apiserver"}']
    assert abs(left - (365 - days) * 86400) < 600
    assert (found["ebc_healthy"], found["ebc_datastore_up"]) == (not problems, 1)
    assert (all_stored(store), server.everything()) == before


@pytest.mark.parametrize(
    "settings, state",
    [({"datastore": "sqlite:///no/such/db"}, "unreachable"), ({"token": "x" * 16}, "unusable")],
)
def test_a_datastore_that_cannot_be_read_is_a_problem(named_servers, settings, state):
    (server,) = named_servers("a")
    server.configure(**settings)
    found = server.report("health", "--timeout=0.1", code=1)
    assert (found["datastore"], len(found["problems"])) == (state, 1)


def test_a_key_that_is_missing_or_wrong_is_a_problem(named_servers):
    (server,) = named_servers("a", profile=SMALL | {"keys": {"sa": {"algorithm": "ecdsa"}}})
    wrong = pem.dump_private(issue.new_key("ecdsa"))
    for name, content, problem in [
        ("ca.key", None, "ca.key is missing"),
        ("ca.key", wrong, "ca.crt does not match ca.key"),
        ("ca.crt", None, "ca is missing"),
        ("sa.key", b"", "sa.key is empty"),
        ("sa.pub", None, "sa.pub is missing"),
        ("apiserver.key", None, "the key of apiserver is missing"),
        ("apiserver.key", wrong, "the key of apiserver does not match"),
    ]:
        path = server.pki / name
        sound = path.read_bytes()
        path.unlink() if content is None else path.write_bytes(content)
        assert server.report("health", code=1)["problems"] == [problem]
        path.write_bytes(sound)


def test_a_key_that_the_cluster_has_dropped_is_a_problem(named_servers):
    a, off = named_servers("ab")
    for stage, code in (("trust", 0), ("sign", 0), ("drop", 1)):
        a.do("certs", "rekey", "ca", f"--stage={stage}", "--force")
        assert ("ca has another key" in off.do("health", code=code).stdout) == bool(code)


def test_kubelets_certificates_on_a_worker(new_server):
    worker = new_server(role="worker", token=None, datastore=None)
    own_ca(worker)
    for name, days in (("kubelet-client-current.pem", 100), ("kubelet.crt", 365)):
        openssl(
            worker / KUBELET, f"req -x509 {EC} -keyout key -out {name} -subj /CN=a -days {days}"
        )
    found = worker.report("health", days=85)  # kubelet may still renew by itself.
    assert [row["name"] for row in found["certificates"]] == [
        "ca",
        "kubelet-client",
        "kubelet-serving",
    ]
    assert "kubelet-client is in the red zone" in worker.do("health", days=95, code=1).stdout
    assert "kubelet-serving has expired" in worker.do("health", days=366, code=1).stdout


def test_an_external_ca_is_watched_and_never_used(named_servers, store):
    (server,) = named_servers("a")
    for path in (server.pki / "ca.key", server / f"{OURS}/sync.json"):
        path.unlink()
    store.empty()
    server.reconcile()
    server.do("health")
    assert "ca has expired" in server.do("health", days=3700, code=1).stdout
    for command in ("kubeconfig --user=a", "certs rekey ca --stage=trust"):
        assert "external CA" in server.do(*command.split(), code=1).stderr


@pytest.mark.slow
def test_the_watcher_keeps_the_metrics_file(named_servers):
    (server,) = named_servers("a", metrics_file="/metrics/ebc.prom")
    path = server / "/metrics/ebc.prom"
    with Watching(server):
        wait_for(path.exists)
    assert metrics(path.read_text())["ebc_healthy"] == 1
    assert {path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777} == {0o644, 0o755}


@pytest.mark.parametrize("flags, seconds", [([], 8 * 3600), (["--ttl=1h30m"], 5400)])
def test_a_kubeconfig_for_a_colleague(named_servers, flags, seconds):
    (server,) = named_servers("a", endpoint="api.test")
    before, user = server.everything(), 'zoë: "o" #1'
    text = server.do("kubeconfig", f"--user={user}", "--group=x", "--group=y", *flags).stdout
    certificate = pem.certificate(kubeconfig.load(text.encode(), user).certificate)
    assert certificate.subject == issue.subject(user, ["x", "y"])
    assert pem.is_signed_by(certificate, server.certificate("ca"))
    assert abs(pem.validity(certificate)[1] - time.time() - seconds) < 600
    assert re.search(r'server: "https://api.test:6443"', text) and server.everything() == before


@pytest.mark.parametrize("flag", ["--ttl=8", "--ttl=0s", "--ttl=366d", "--ttl=-1h", "--group=a\nb"])
def test_a_kubeconfig_that_is_refused(new_server, flag):
    assert flag[:5] in new_server().do("kubeconfig", "--user=a", flag, code=2).stderr
