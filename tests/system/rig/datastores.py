"""Real PostgreSQL, MariaDB and etcd on loopback. Each gives `empty(name)`, a fresh store."""

import base64
import glob
import json
import shutil
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pymysql

from support.datastores import SqlStore
from support.node import wait_for
from support.servers import free_port
from system.rig.commands import listening, run

PASSWORD = "CANARY@/#:"  # As people paste it: not escaped.


@contextmanager
def postgres(_):
    programs, port = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1], free_port()
    nobody = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")

    def connect(database="postgres"):
        login = {"user": "ebc", "password": PASSWORD, "dbname": database}
        return psycopg.connect(host="127.0.0.1", port=port, autocommit=True, **login)

    def is_up():
        with suppress(psycopg.OperationalError), connect():
            return True

    def empty(name):
        with connect() as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {name}")
        url = f"postgres://ebc:{PASSWORD}@127.0.0.1:{port}/{name}"
        return SqlStore(url, lambda: connect(name), "BYTEA", "%s")

    with tempfile.TemporaryDirectory() as name:  # pytest's folder is closed to other users.
        shutil.chown(folder := Path(name), "nobody")
        (folder / "password").write_text(PASSWORD)
        login = ("--username=ebc", "--auth=scram-sha-256", "--pwfile=password")
        run(*nobody, f"{programs}/initdb", "--no-sync", *login, "data", cwd=folder)
        server = (
            f"{programs}/postgres",
            "-D",
            "data",
            "-F",
            "-k",
            "",
            "-h",
            "127.0.0.1",
            "-p",
            port,
        )
        with listening(folder, port, *nobody, *server):
            wait_for(is_up)
            yield empty


@contextmanager
def mysql(folder):
    port, common = free_port(), ("--no-defaults", "--user=root", f"--datadir={folder}/data")
    run("mariadb-install-db", *common, "--skip-test-db")
    (folder / "init.sql").write_text(
        f"GRANT ALL ON *.* TO ebc@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
    )

    def connect(database=None):
        login = {"user": "ebc", "password": PASSWORD, "database": database}
        return pymysql.connect(host="127.0.0.1", port=port, autocommit=True, **login)

    def empty(name):
        SqlStore("", connect).execute(f"CREATE OR REPLACE DATABASE {name}")
        # k3s's form for one, and the usual for the other.
        place = f"tcp(127.0.0.1:{port})" if name == "first" else f"127.0.0.1:{port}"
        return SqlStore(
            f"mysql://ebc:{PASSWORD}@{place}/{name}", lambda: connect(name), "MEDIUMBLOB", "%s"
        )

    local = ("--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket")
    start = ("--skip-name-resolve", f"--init-file={folder}/init.sql")
    with listening(folder, port, "mariadbd", *common, *local, *start):
        yield empty


class EtcdStore:
    def __init__(self, port):
        self._endpoint = f"http://127.0.0.1:{port}"
        self.url = f"http://127.0.0.1:1,{self._endpoint}"  # The first is dead.

    def _post(self, method, **fields):
        request = json.dumps({name: base64.b64encode(v).decode() for name, v in fields.items()})
        with urllib.request.urlopen(f"{self._endpoint}/v3/kv/{method}", request.encode()) as reply:
            return json.load(reply)

    def empty(self):
        self._post("deleterange", key=b"\0", range_end=b"\0")
        return self

    def put_k3s(self, name, value):
        if value is None:
            self._post("deleterange", key=name.encode())
        else:
            self._post("put", key=name.encode(), value=value)

    def k3s_state(self):
        return self._post("range", key=b"/bootstrap/", range_end=b"/bootstrap0")["kvs"]


def etcd_command(client_url, peer_port):
    peer = f"http://127.0.0.1:{peer_port}"
    return (
        *("etcd", "--data-dir=etcd", "--heartbeat-interval=20", "--election-timeout=200"),
        *(f"--listen-client-urls={client_url}", f"--advertise-client-urls={client_url}"),
        *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        f"--initial-cluster=default={peer}",
    )


@contextmanager
def etcd(folder):
    ports = {}
    with ExitStack() as stack:
        for name in ("first", "other"):
            (folder / name).mkdir()
            ports[name] = port = free_port()
            command = etcd_command(f"http://127.0.0.1:{port}", free_port())
            stack.enter_context(listening(folder / name, port, *command))
        yield lambda name: EtcdStore(ports[name]).empty()
