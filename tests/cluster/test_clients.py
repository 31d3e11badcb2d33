"""Replies that are cut short, slow or refusals, in each of ebc-cluster's network clients."""

import socket
import threading
from contextlib import suppress

import pytest
from msgspec import structs

from ebc_cluster import datastore
from ebc_cluster.bootstrap import caller, messages, mtls
from ebc_cluster.datastore import session
from ebc_cluster.host import endpoint
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_core.sections.cluster import Cluster
from support import tls
from support.cluster import TOKEN, backend
from support.servers import raw

OK = b"HTTP/1.1 200 OK\r\n"
EMPTY = '{"header": {}}'


@pytest.mark.parametrize(
    "reply",
    [
        OK + b"Content-Ty",
        OK + b"Content-Length: 99\r\n\r\n" + EMPTY.encode(),
        OK + b'\r\n{"header": {}, "kv',
        OK + b'Transfer-Encoding: chunked\r\n\r\ne\r\n{"header": {}}\r\n',
    ],
)
def test_a_cut_reply_from_etcd_is_tried_again(serve, reply):
    with pytest.raises(Transient):
        backend(serve(raw(reply)).url).get("pki")


@pytest.mark.parametrize("start", [OK + b"X: ", OK + b"Content-Length: 99999\r\n\r\n"])
@pytest.mark.slow
def test_an_etcd_that_trickles_gives_way_to_the_next(serve, monkeypatch, start):
    monkeypatch.setattr(session, "_TIMEOUT", 0.5)
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    slow, well = serve(raw(start, then_trickle=b"x")), serve(lambda _: (200, EMPTY))
    store = backend(f"{slow.url},{well.url}")
    assert datastore.call(store, lambda: store.get("pki"), 20) is None


@pytest.mark.parametrize(
    "reply, message",
    [
        ((400, '{"message": "etcdserver: user name is empty"}'), "authentication turned on"),
        ((400, "CommonName of client sending a request against gateway"), "authentication"),
        ((404, "404 page not found"), "enable-grpc-gateway"),
        ((200, '{"header": {}, "kvs": [5]}'), "not an answer of etcd"),
    ],
)
def test_etcds_refusals_are_final_and_explained(serve, reply, message):
    with pytest.raises(Failure, match=message) as caught:
        backend(serve(lambda _: reply).url).get("pki")
    assert not isinstance(caught.value, Transient)


def test_etcd_is_trusted_through_the_given_ca_alone(node, serve, tmp_path):
    (right, context), (wrong, _) = tls.authority(tmp_path), tls.authority(tmp_path)
    url = serve(lambda _: (200, EMPTY), tls=context).url
    settings = Cluster(token=TOKEN, datastore=url, datastore_cafile="/ca")
    node.write("/ca", right)
    assert datastore.backend(settings).get("pki") is None
    other_name = serve(lambda _: (200, EMPTY), ("127.0.0.2", 0), tls=context).url
    with pytest.raises(Transient, match="mismatch"):
        datastore.backend(structs.replace(settings, datastore=other_name)).get("pki")
    node.write("/ca", wrong)
    with pytest.raises(Transient, match="certificate verify failed"):
        datastore.backend(settings).get("pki")


@pytest.mark.parametrize(
    "profile, path, database",
    [
        ("k3s", "", b"kubernetes"),
        ("k3s", "/", b"kubernetes"),
        ("k3s", "/own", b"own"),
        ("kubeadm", "", b"app"),
    ],
)
def test_the_database_that_postgres_is_asked_for(profile, path, database):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"postgres://app:pw@127.0.0.1:{server.getsockname()[1]}{path}"
        url += "?sslmode=disable&gssencmode=disable"
        store, asked = datastore.backend(Cluster(token=TOKEN, datastore=url, profile=profile)), []

        def hear():
            with server.accept()[0] as connection:
                asked.append(connection.recv(999))

        threading.Thread(target=hear, daemon=True).start()
        with pytest.raises(Transient):
            store.get("pki")
    assert b"database\0" + database + b"\0" in asked[0]


def test_an_endpoint_that_stalls_does_not_answer(monkeypatch):
    monkeypatch.setattr(endpoint, "_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert not endpoint.answers(*silent.getsockname())


@pytest.mark.parametrize(
    "reply, trickle, message",
    [
        (b'{"outcome": "ok", "mess', b"", "inside a message"),
        (b"[]\n", b"", "cannot be read"),
        (b'{"progress": "', b"x", "timed out|no whole message"),
    ],
)
def test_the_operators_call_takes_only_whole_messages(monkeypatch, reply, trickle, message):
    monkeypatch.setattr(caller, "_LONGEST_SILENCE", 0.5)
    context, done = mtls.context(TOKEN, "server"), threading.Event()

    def answer():
        with suppress(OSError), context.wrap_socket(server.accept()[0], True) as connection:
            next(messages.lines(connection, 10))
            connection.sendall(reply)
            while trickle and not done.wait(0.05):
                connection.sendall(trickle)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(Failure, match=message):
            caller.call(f"127.0.0.1:{server.getsockname()[1]}", TOKEN)
    done.set()
