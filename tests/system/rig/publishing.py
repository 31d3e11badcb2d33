"""The servers that ebc-publish is tested against, each on a loopback port."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from support import tls
from support.node import wait_for
from support.servers import free_port
from system.rig.cache import cached, conda
from system.rig.commands import listening, run

USER, PASSWORD = "publisher", "SECRET-CANARY"


def _tls_server(folder):
    """A port, and a CA file for the certificate and key in server.pem."""
    (folder / "ca.pem").write_text(tls.authority(folder)[0])
    port = free_port()
    return SimpleNamespace(port=port, url=f"https://127.0.0.1:{port}", ca=folder / "ca.pem")


@contextmanager
def minio(folder):
    server = _tls_server(folder)
    certificate, mark, key = (folder / "server.pem").read_text().partition("-----BEGIN PRIVATE")
    (folder / "public.crt").write_text(certificate)
    (folder / "private.key").write_text(mark + key)
    command = (conda("minio-server") / "minio", "server", folder / "data", "--certs-dir", folder)
    offline = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    login = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
    address = f"--address=127.0.0.1:{server.port}"
    with listening(folder, server.port, *command, address, **offline, **login):
        wait_for(lambda: "API: " in (folder / "log").read_text(), 120)
        yield server


@contextmanager
def gcs_emulator(folder):
    def build(target):
        run(sys.executable, "-m", "pip", "install", "--target", target, "gcp-storage-emulator")

    library, port = cached("gcs-emulator", sys.version, build), free_port()
    command = (sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory")
    with listening(folder, port, *command, "-H", "127.0.0.1", "--port", port, PYTHONPATH=library):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def vcenter(folder):
    source = Path(__file__).with_name("vcsim.go")

    def build(target):
        go = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}
        run("/usr/bin/go", "build", "-o", target / "vcsim", source, env=os.environ | go)

    program, server = cached("vcsim", source.read_text(), build) / "vcsim", _tls_server(folder)
    arguments = (f"127.0.0.1:{server.port}", folder / "server.pem", USER, PASSWORD)
    with listening(folder, server.port, program, *arguments):
        yield server


@contextmanager
def tinyproxy(folder):
    """A proxy that wants a password. It logs each request to `log` in the folder."""
    folder.mkdir()
    port = free_port()
    (folder / "conf").write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth node CANARY\n")
    with listening(folder, port, "tinyproxy", "-d", "-c", folder / "conf"):
        yield f"http://node:CANARY@127.0.0.1:{port}"
