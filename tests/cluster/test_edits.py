"""An operator's edits of the PKI's files, and the system that those files are written to."""

import base64
import hashlib
import os
import re

import pytest

from cluster.test_scenarios import EC
from ebc_cluster.datastore import envelope
from ebc_cluster.pki import disk, kubeconfig, pem
from ebc_core.runtime import node as runtime_node
from ebc_core.runtime.errors import Failure
from support.cluster import OURS, PKI, SMALL, openssl

pytestmark = pytest.mark.in_process
PROFILE = SMALL | {"kubeconfigs": {"admin.conf": {"issuer": "ca", "common-name": "admin"}}}
OTHER_USER = (
    "- name: aaron\n  user:\n    client-certificate-data: YQ==\n    client-key-data: YQ==\n"
)
OTHER_CLUSTER = "- cluster:\n    certificate-authority-data: YQ==\n    server: x\n  name: a\n"


def trusted(server):
    text = (server.pki / "admin.conf").read_text()
    return base64.b64decode(re.findall(r"certificate-authority-data: (\S+)", text)[-1])


def test_edits_of_a_bundle_reach_every_server_and_kubeconfig(new_server, tmp_path):
    a, b = new_server(profile=PROFILE), new_server(profile=PROFILE)
    for server in (a, b):
        server.reconcile()
    for name in ("x", "y"):
        openssl(tmp_path, f"req -x509 {EC} -keyout {name}.key -out {name}.crt -subj /CN={name}")
    first = b"# ----------\n----------\n" + a.shared()["ca.crt"]
    x, y = ((tmp_path / name).read_bytes() for name in ("x.crt", "y.crt"))
    for bundle in (first + x + y, first + x):
        (a.pki / "ca.crt").write_bytes(bundle)
        for server in (a, b):
            server.reconcile()
            assert server.shared()["ca.crt"] == trusted(server) == bundle
    (a.pki / "ca.crt").write_bytes(y + first)
    assert "ca.crt does not start with the certificate of ca.key" in a.reconcile()


def test_renewal_changes_only_our_values_in_a_kubeconfig(new_server):
    server = new_server(profile=PROFILE)
    server.reconcile()
    path = server.pki / "admin.conf"
    edited = "# mine\n" + path.read_text().replace("192.0.2.10", "lb.example.test")
    edited = edited.replace("users:\n", f"users:\n{OTHER_USER}")
    edited = edited.replace("clusters:\n", f"clusters:\n{OTHER_CLUSTER}")
    path.write_text(edited.replace("  context:\n", "  context:\n    namespace: mine\n"))
    before = path.read_text().splitlines()
    assert server.report("reconcile")["steps"] == []
    server.do("certs", "rotate")
    lines = zip(before, path.read_text().splitlines(), strict=True)
    changed = [old.split(":")[0].strip() for old, new in lines if old != new]
    assert changed == ["client-certificate-data", "client-key-data"]
    renewed = pem.certificate(kubeconfig.load(path.read_bytes(), "admin").certificate)
    assert pem.is_signed_by(renewed, server.certificate("ca"))
    server.configure(endpoint="new.example.test")
    server.reconcile()
    assert "new.example.test" in path.read_text() and OTHER_USER in path.read_text()

    own_login = re.sub(r"client-(certificate|key)-data: .*", r"client-\1: /mine", edited)
    for text in (own_login, '{"kind": "Config", "users": []}'):
        path.write_text(text)
        assert "so it is left alone" in server.reconcile()
        assert path.read_text() == text


def test_links_stay_links_and_resolve_inside_the_root(new_server, tmp_path):
    server, outside = new_server(profile=PROFILE), tmp_path / "outside"
    outside.mkdir()
    server.pki.parent.mkdir(parents=True)
    server.pki.symlink_to(outside)
    server.reconcile()
    link = server / f"{outside}/admin.conf"
    old = link.rename(server / "/mine.conf").read_bytes()
    link.symlink_to("/mine.conf")
    server.do("certs", "rotate")
    assert link.is_symlink() and (server / "/mine.conf").read_bytes() != old
    assert not list(outside.iterdir())


@pytest.mark.parametrize("damage", ['"cluster": []', '"agreed": {"ca": 5}'])
def test_a_damaged_memory_is_named(new_server, damage):
    server = new_server()
    server.write(f"{OURS}/sync.json", f'{{"version": 1, {damage}}}')
    for command in ("status", "reconcile"):
        assert "sync.json is damaged" in server.do(command, code=1).stderr


def test_a_forbidden_scrypt_is_not_taken_for_damage(monkeypatch):
    def forbidden(*_, **__):
        raise ValueError("[digital envelope routines] unsupported")

    sealed = envelope.seal(b"1", "pki", "one token", os.urandom(16))
    monkeypatch.setattr(hashlib, "scrypt", forbidden)
    with pytest.raises(Failure, match="FIPS") as caught:
        envelope.unseal(sealed, "pki", "a token whose key is not cached", int)
    assert not re.search("damaged|delete", str(caught.value))


def test_new_files_and_folders_are_relabelled(node, tmp_path, monkeypatch):
    tool = node.write("/bin/restorecon", f"#!/bin/sh\ncat >{tmp_path}/asked\n", 0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    monkeypatch.setenv(runtime_node.ROOT_VARIABLE, str(node.root))
    (node / "/etc").mkdir(exist_ok=True)
    writer = disk.Writer(dry_run=False, marker=None)
    writer.write(f"{PKI}/ca.crt", b"a")
    writer.relabel()
    assert not (tmp_path / "asked").exists()
    monkeypatch.setattr(runtime_node, "is_live", lambda: True)
    writer.relabel()
    expected = [str(node / path) for path in (f"{PKI}/ca.crt", PKI, "/etc/kubernetes")]
    assert (tmp_path / "asked").read_text().split("\0") == [*expected, ""]


def test_invalid_stored_settings_are_named(new_server):
    message = new_server(role="chief").do("status", code=1).stderr
    assert "settings.json is damaged: settings.cluster.role must be" in message
