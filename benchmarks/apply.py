"""ebc-apply beside Debian's Ignition."""

import shutil
import time

from benchmarks._measure import Result, as_installed, beside_a_peer, medians, megabytes, ratio
from support.ignition import config, digest, file
from support.node import Node
from support.servers import Server
from system.rig import peers

MEBIBYTE = bytes(range(256)) * 4096
FLOOR = "import hashlib, json, typing, msgspec"


def slow(request):
    time.sleep(0.1)
    return 200, request.path


def gibibyte(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**30)
    request.wfile.writelines([MEBIBYTE] * 1024)


def run(scratch):
    node, path = Node(scratch / "root"), scratch / "config.ign"
    ignition, python = peers.ignition() / "ignition-apply", as_installed(scratch)

    def empty():
        shutil.rmtree(node.root)
        node.root.mkdir()

    jobs = (
        lambda: node.run(python.with_name("ebc-apply"), path),
        lambda: node.run(ignition, "--root", node.root, path),
    )
    with Server(slow) as server:
        files = [file(f"/f{n}", {"source": f"{server.url}/{n}"}) for n in range(20)]
        path.write_text(config(files=files))
        times = medians(*jobs, rounds=5, before=empty)
        yield ratio("20 remote files at 100 ms / Ignition", *times, 0.25)
    path.write_text(config(files=[file(f"/f{n}", "text") for n in range(10)]))
    jobs += (lambda: node.run(python, "-c", FLOOR),)
    yield from beside_a_peer("ten local files / Ignition", *jobs, 4, rounds=31, before=empty)
    with Server(gibibyte) as server:
        source = {"source": server.url, "verification": {"hash": digest(MEBIBYTE * 1024)}}
        path.write_text(config(files=[file("/large", source)]))
        yield Result("a 1 GiB file, memory", megabytes(node, "ebc-apply", path), "MB", 80)
