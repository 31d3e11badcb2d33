"""`rotate-token`. The system tests show that Kubernetes refuses the old join token."""

import json

import pytest

from ebc_cluster.datastore import envelope
from ebc_cluster.host import tokens
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import join_tokens
from ebc_cluster.kubernetes.api import NotFound, Object
from ebc_core.schema.base import convert
from ebc_core.sections.cluster import Cluster
from support.cluster import TOKEN
from support.datastores import all_stored
from support.kills import killed_runs

pytestmark = pytest.mark.in_process
NEW = "CANARY-the-new-token"


def rotate(server, *more, token=NEW, **options):
    return server.do("rotate-token", "--new-token-file=-", *more, stdin=token, **options)


def opened_by(store, token):
    names = set()
    for key, value in all_stored(store).items():
        try:
            if value:
                envelope.unseal(value, key, token, object)
                names.add(key)
        except envelope.WrongToken:
            pass
    return names


@pytest.fixture
def with_every_record(named_servers):
    def make(names, **settings):
        servers = named_servers(names, restart_command=["true"], **settings)
        servers[0].do("adopt", "--force")
        servers[0].do("restart")
        return servers

    return make


def test_only_the_new_token_opens_the_records(with_every_record, new_server, store):
    a, _ = with_every_record("ab")
    done = rotate(a, token=f"\ufeff{NEW}\r\n")
    assert "known servers: a, b" in done.stdout and "put it in cluster.token" in done.stderr
    assert (opened_by(store, NEW), opened_by(store, TOKEN)) == (set(all_stored(store)), set())
    inside = envelope.unseal(all_stored(store)["pki"], "pki", NEW, object)[0]
    assert inside.pop("retired_tokens") == [TOKEN] and TOKEN not in json.dumps(inside)
    newcomer = new_server(token=NEW)
    newcomer.reconcile()
    assert newcomer.shared() == a.shared()


@pytest.mark.slow
def test_a_server_with_the_old_token_changes_nothing(with_every_record, store):
    a, b = with_every_record("ab")
    rotate(a)
    files, records = b.shared(), all_stored(store)
    for command in ("reconcile", "reconcile --push", "certs rotate ca", "restart", "remove a"):
        assert "set cluster.token to the new token" in b.do(*command.split(), code=1).stderr
    assert "another token" in b.do("forget", code=1).stderr
    assert (b.shared(), all_stored(store)) == (files, records)
    store.empty()
    for server in (a, b):
        assert "is not refilled" in server.reconcile(code=1)
    assert not any(all_stored(store).values())
    b.configure(token=NEW)
    b.reconcile()
    assert "pki" in {key for key, value in all_stored(store).items() if value}


def test_the_settings_may_get_the_new_token_first(named_servers, store):
    (server,) = named_servers("a")
    server.configure(token=NEW)
    assert "another token" in rotate(server, code=1).stderr
    rotate(server, f"--token-file={server.write('/old', TOKEN)}")
    server.reconcile()


def test_two_changes_in_a_row(with_every_record, store):
    (server,) = with_every_record("a")
    rotate(server)
    server.configure(token=NEW)
    rotate(server, token=TOKEN)
    server.configure(token=TOKEN)
    server.reconcile()
    assert opened_by(store, TOKEN) == set(all_stored(store))


@pytest.mark.parametrize(
    "token, flags, code, message",
    [
        (NEW, ["--dry-run"], 0, "would encrypt the records"),
        (TOKEN, [], 1, "token already"),
        ("CANARY", [], 1, "16 characters"),
        (tokens.EXAMPLE, [], 2, "the example's"),
    ],
)
def test_what_changes_nothing(named_servers, store, token, flags, code, message):
    (server,) = named_servers("a")
    before = all_stored(store), server.everything()
    done = rotate(server, *flags, token=token, code=code)
    assert message in done.stdout + done.stderr
    assert (all_stored(store), server.everything()) == before


@pytest.mark.slow
def test_a_join_token_that_could_not_be_replaced_is_not_forgotten(named_servers):
    (server,) = named_servers("a", profile="kubeadm", endpoint="127.0.0.1:1")
    server.write("/etc/kubernetes/manifests/kube-apiserver.yaml", "")
    assert "the old join token may still work" in rotate(server, code=1).stderr
    server.configure(token=NEW)
    assert "the old join token may still work" in server.reconcile()
    assert "old join token has yet to be deleted" in server.do("health").stdout


class Secrets(dict):
    """The part of the Kubernetes API that holds join tokens."""

    def create(self, path, content):
        self[f"{path}/{content['metadata']['name']}"] = Object(None, content["data"])

    def get(self, path):
        if path not in self:
            raise NotFound(path)
        return self[path]


@pytest.mark.parametrize(
    "steps, is_made",
    [
        ({"join-command": ["join", "--token={join-token}"]}, True),
        ({"join-command": ["join", "{config-file}"], "config": "token: {join-token}"}, True),
        ({"join-command": ["join"]}, False),
    ],
)
def test_the_new_join_token_when_the_old_one_was_deleted_by_hand(steps, is_made):
    settings = {"token": NEW, "endpoint": "api.test", "datastore": "sqlite:///unused"}
    api, member = Secrets(), Member(convert(settings | {"bootstrap": steps}, Cluster, ()), None)
    assert join_tokens.replace(api, member, ["oldold"]) == is_made
    assert [path[-6:] for path in api] == [join_tokens.token_id(NEW)] * is_made


@pytest.mark.long
def test_after_a_kill_at_any_write_one_token_opens_everything(
    with_every_record, new_store, tmp_path
):
    (tmp_path / "new").write_text(NEW)

    def prepared(_):
        store = new_store()
        (server,) = with_every_record("a", datastore=store.url)
        server.store = store
        return server

    outcomes = set()
    arguments = "rotate-token", f"--new-token-file={tmp_path}/new"
    for server in killed_runs(prepared, "ebc-cluster", *arguments):
        has_changed = "pki" in opened_by(server.store, NEW)
        outcomes.add((has_changed, len(opened_by(server.store, TOKEN))))
        server.configure(token=NEW if has_changed else TOKEN)
        server.do("health")
        assert "would clear" in server.do("forget", "--dry-run", "--force").stdout
        server.reconcile() if has_changed else rotate(server)
        assert len(opened_by(server.store, NEW)) == 4
    assert outcomes == {(False, 4), (True, 3), (True, 2), (True, 1), (True, 0)}
