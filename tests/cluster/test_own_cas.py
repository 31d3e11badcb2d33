"""CAs that an operator hands us, with `openssl verify` as the oracle."""

import ssl
import subprocess
import time

import pytest

from cluster.test_scenarios import EC, own_ca
from ebc_cluster.datastore.envelope import StoredValue
from ebc_cluster.pki import chain, issue, pem, shared
from ebc_cluster.sync.merge import examined
from ebc_cluster.sync.record import KEY, File, Record
from ebc_core.sections.profile import Authority
from support.cluster import OURS, SMALL, TOKEN, backend, flip_a_bit, openssl
from support.datastores import stored

pytestmark = pytest.mark.in_process
CA = shared.Group("ca", Authority("test"))


def intermediate(folder, options="", root_options="-days 3650", with_root=True):
    """ca.crt and ca.key, signed by root.crt."""
    openssl(folder, f"req -x509 {EC} -keyout root.key -out root.crt -subj /CN=root {root_options}")
    signed = f"-CA root.crt -CAkey root.key -days 3650 {options}"
    openssl(folder, f"req -x509 {EC} -keyout ca.key -out ca.crt -subj /CN=sub {signed}")
    if with_root:
        append(folder / "ca.crt", (folder / "root.crt").read_bytes())


def append(path, data):
    path.write_bytes(path.read_bytes() + data)


def verifies_against_the_root(folder, leaf):
    command = f"openssl verify -purpose sslserver -CAfile root.crt -untrusted {leaf} {leaf}"
    return subprocess.run(command.split(), cwd=folder, capture_output=True).returncode == 0


@pytest.mark.parametrize("holder", ["options", "root_options"])
@pytest.mark.parametrize(
    "extension, objection",
    [
        ("keyUsage=keyCertSign", None),
        ("keyUsage=digitalSignature", "keyCertSign"),
        ("extendedKeyUsage=serverAuth", None),
        ("extendedKeyUsage=clientAuth", "extendedKeyUsage"),
        ("nameConstraints=permitted;DNS:.Example.test", None),
        ("nameConstraints=permitted;DNS:api.example.test,permitted;IP:10.0.0.0/255.0.0.0", None),
        ("nameConstraints=permitted;DNS:.api.example.test", "forbid api.example.test"),
        ("nameConstraints=permitted;DNS:ample.test", "nameConstraints"),
        ("nameConstraints=excluded;DNS:test", "nameConstraints"),
        ("nameConstraints=permitted;IP:192.0.2.0/255.255.255.0", "forbid 10.0.0.1"),
        ("nameConstraints=permitted;IP:fd00::/ff00::", "forbid 10.0.0.1"),
        ("1.2.3.4=ASN1:NULL", None),
        ("1.2.3.4=critical,ASN1:NULL", "unknown critical extension 1.2.3.4"),
    ],
)
@pytest.mark.slow
def test_we_object_exactly_where_openssl_does(tmp_path, holder, extension, objection):
    intermediate(tmp_path, **{holder: f"-addext {extension}"})
    found = chain.of(pem.certificates((tmp_path / "ca.crt").read_bytes()))
    name, now = issue.subject("a"), time.time()
    names = [issue.alternative_name(text) for text in ("api.example.test", "10.0.0.1")]
    issuer = found[0], pem.private_key((tmp_path / "ca.key").read_bytes())
    leaf = issue.leaf(name, issue.new_key("ecdsa"), issuer, issue.span(now, 1), ["server"], names)
    (tmp_path / "leaf.crt").write_bytes(b"".join(map(pem.dump_certificate, (leaf, found[0]))))
    said = [
        *chain.objections(found, now),
        *chain.objections_to_leaf(found, name, names, ["server"]),
    ]
    assert verifies_against_the_root(tmp_path, "leaf.crt") == (not said) == (objection is None)
    assert all(objection in text for text in said)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"options": "-addext nameConstraints=permitted;DNS:.example.test"}, "name constraints"),
        ({"options": "-addext keyUsage=digitalSignature"}, "keyCertSign"),
        ({"root_options": "-addext basicConstraints=CA:TRUE,pathlen:0"}, "path length"),
    ],
)
def test_an_unfit_ca_is_refused_before_it_is_shared(new_server, store, options, message):
    server = new_server(extra_sans=["kubernetes"])
    intermediate(server.pki, **options)
    before = server.everything()
    assert message in server.reconcile(code=1)
    assert (server.everything(), stored(store)) == (before, None)


@pytest.mark.parametrize(
    "key", ["-newkey ed25519 -nodes", "-newkey rsa:2048 -nodes -sigopt rsa_padding_mode:pss"]
)
def test_roots_with_less_usual_signatures_are_sound(tmp_path, key):
    openssl(tmp_path, f"req -x509 {key} -keyout ca.key -out ca.crt -subj /CN=a")
    files = {name: File((tmp_path / name).read_bytes(), 0) for name in CA.paths}
    assert examined(CA, files).problem is None


def test_a_flipped_bit_anywhere_in_a_root_is_damage():
    files = shared.create(CA._replace(spec=Authority("test", algorithm="ecdsa")), None, time.time())
    size = len(ssl.PEM_cert_to_DER_cert(files["ca.crt"].decode()))
    damaged = {n: files | {"ca.crt": flip_a_bit(files["ca.crt"], n)} for n in range(size)}
    assert [
        n for n, each in damaged.items() if not shared.examine(CA, each, 0, False).problem
    ] == []


def test_damage_to_an_intermediate_is_found_without_its_root(new_server, store):
    server = new_server()
    intermediate(server.pki, with_root=False)
    server.reconcile()
    good, record = server.shared(), stored(store)
    (server.pki / "ca.crt").write_bytes(flip_a_bit(good["ca.crt"]))
    assert "ca.crt is damaged" in server.reconcile("--push")
    assert (server.shared(), stored(store)) == (good, record)


def test_damage_in_the_datastore_is_not_taken_and_push_mends_it(pair, store):
    a, b = pair
    good, slot = a.shared(), StoredValue(backend(store.url), KEY, TOKEN, Record)
    record = slot.read()
    record.entries["ca"].files["ca.crt"].content = flip_a_bit(good["ca.crt"])
    assert slot.swap(record)
    assert "in the datastore, ca.crt is damaged" in b.reconcile(code=1)
    a.reconcile("--push")
    b.reconcile()
    assert a.shared() == b.shared() == good


@pytest.mark.parametrize("options", [{"options": "-days 99"}, {"root_options": "-days 99"}])
def test_a_leaf_carries_its_chain_and_ends_with_it(new_server, options):
    server = new_server()
    intermediate(server.pki, **options)
    server.reconcile()
    assert verifies_against_the_root(server.pki, "apiserver.crt")
    end = chain.end(pem.certificates(server.shared()["ca.crt"]))
    assert pem.validity(server.certificate("apiserver"))[1] == end
    late = server.report("reconcile", days=98)
    assert (late["steps"], late["next_red"]) == ([], end)
    before = server.everything()
    assert "expired on" in server.reconcile(days=100, code=1)
    assert server.everything() == before


def test_an_external_ca_is_left_alone(new_server, new_store):
    profile = SMALL | {"kubeconfigs": {"admin.conf": {"issuer": "ca", "common-name": "a"}}}
    server = new_server(profile=profile, datastore=new_store().url)
    own_ca(server)
    server.reconcile()
    (server.pki / "ca.key").unlink()
    (server / f"{OURS}/sync.json").unlink()
    newcomer = new_server(profile=profile)
    server.configure(datastore=newcomer.cluster["datastore"])
    before = {path: path.read_bytes() for path in server.pki.iterdir()}
    server.reconcile()
    assert "only the external CA ca can" in server.reconcile(days=300)
    assert "apiserver.crt has expired" in server.reconcile(days=400, code=1)
    assert "external CA" in server.do("certs", "rotate", "ca", code=1).stderr
    assert {path: path.read_bytes() for path in server.pki.iterdir()} == before
    # It must not make a CA of its own, which the first server would then take.
    assert "external CA" in newcomer.reconcile(code=1)
    assert not newcomer.pki.exists()


@pytest.mark.parametrize("lost", ["nothing", "its memory", "its files"])
def test_a_finished_server_takes_another_clusters_cas_only_with_pull(new_server, new_store, lost):
    server, stranger = new_server(datastore=new_store().url), new_server()
    server.reconcile()
    stranger.reconcile()
    mark = '{"version": 1, "phase": "finished", "attempt": "a"}'
    server.write(f"{OURS}/bootstrap/mark.json", mark)
    server.configure(datastore=stranger.cluster["datastore"])
    if lost == "its memory":
        (server / f"{OURS}/sync.json").unlink()
    elif lost == "its files":
        server.delete_pki()
    before = server.everything()
    assert "another cluster's CAs" in server.reconcile(code=1)
    assert server.everything() == before
    server.reconcile("--pull")
    assert server.shared() == stranger.shared()


def test_a_cluster_that_we_did_not_start_keeps_its_cas_until_pull(new_server):
    server, stranger = new_server(), new_server()
    stranger.reconcile()
    own_ca(server)
    server.write("/etc/kubernetes/kubelet.conf", "")
    before = server.everything()
    assert "another cluster's CAs" in server.reconcile(code=1)
    assert server.everything() == before
    status = server.report("status", code=1)
    assert "/etc/kubernetes/kubelet.conf" in status["note"]
    assert "another cluster's CAs" in status["problems"][0]
    server.reconcile("--pull")
    assert server.shared() == stranger.shared()
    assert server.report("status")["problems"] == []
