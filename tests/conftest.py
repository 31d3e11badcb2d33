import itertools
import os
import signal
from contextlib import ExitStack

import pytest

from support import datastores, servers
from support.bootstrap import Rig
from support.cluster import SMALL, Server
from support.forks import Forks
from support.in_process import InProcessServer
from support.node import Node, guarded_environment


def pytest_configure():
    """Undo what `&` and nohup ignore, since the commands that tests interrupt would inherit it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--no-forks", action="store_true", help="start every executable for real")
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_runtest_setup(item):
    if item.get_closest_marker("as_root") and os.geteuid():
        pytest.skip("it needs root, or fakeroot and user namespaces")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("no_skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nerror: a test was skipped, and --no-skips allows none", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def forks(tmp_path_factory, pytestconfig):
    with Forks(tmp_path_factory.mktemp("forks")) as made:
        yield None if pytestconfig.getoption("no_forks") else made


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch, forks):
    """The guard around every test: a scratch root, and no inherited endpoint or credential."""
    monkeypatch.setattr(Node, "forks", forks)
    scratch = Node(tmp_path / "root")
    guarded = guarded_environment(scratch.root)
    for name in set(os.environ) - set(guarded):
        monkeypatch.delenv(name)
    for name, value in guarded.items():
        monkeypatch.setenv(name, value)
    return scratch


@pytest.fixture
def serve():
    """serve(handler, ...) starts a loopback HTTP server that ends with the test."""
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(servers.Server(*args, **kwargs))


@pytest.fixture
def new_store(tmp_path):
    """Each call gives an empty datastore. The system tests put the real servers in its place."""
    numbers = itertools.count()
    return lambda: datastores.sqlite(tmp_path / f"{next(numbers)}.db")


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture
def new_server(tmp_path, store, request):
    """new_server(**settings): a server on `store`, by default with one CA and one leaf."""
    numbers = itertools.count()
    mark = request.node.get_closest_marker("in_process")
    kind = InProcessServer if mark and mark.args != (False,) else Server

    def make(**settings):
        defaults = {"datastore": store.url, "profile": SMALL}
        return kind(tmp_path / f"server-{next(numbers)}", **defaults | settings)

    return make


@pytest.fixture
def pair(new_server):
    servers = new_server(), new_server()
    for server in servers:
        server.reconcile()
    return servers


@pytest.fixture
def named_servers(new_server):
    """named_servers("abc", **settings): reconciled servers with these names."""

    def make(names, **settings):
        made = [new_server(node_name=name, **settings) for name in names]
        for server in made:
            server.reconcile()
        return made

    return make


@pytest.fixture
def rig(new_server, tmp_path):
    with Rig(new_server, tmp_path) as made:
        yield made
