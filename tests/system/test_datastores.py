"""The scenarios and the election, on the real datastores. `make test-long` runs the slow ones."""

import itertools

import pytest

from cluster.test_election import *  # noqa: F403
from cluster.test_scenarios import *  # noqa: F403
from system.rig import datastores


@pytest.fixture(scope="module", params=["postgres", "mysql", "etcd"])
def empty(request, tmp_path_factory):
    with getattr(datastores, request.param)(tmp_path_factory.mktemp(request.param)) as maker:
        yield maker


@pytest.fixture
def new_store(empty):
    """After the first, each call empties the store that the call before it gave."""
    names = itertools.chain(["first"], itertools.repeat("other"))
    return lambda: empty(next(names))


def test_a_wrong_login_is_final(new_server, store):
    wrong = (
        store.url.replace("CANARY", "CANARY2")
        if "@" in store.url
        else "http://u:CANARY@127.0.0.1:1"
    )
    message = new_server(datastore=wrong).reconcile(code=1)
    assert "gave up" not in message
    assert any(
        word in message for word in ("authentication failed", "Access denied", "not supported")
    )
