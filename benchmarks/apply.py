"""ebc-apply beside Debian's Ignition."""

import shutil
import time

from benchmarks._measure import Result, medians, megabytes, ratio
from support.ignition import config, digest, file
from support.node import Node
from support.servers import Server
from system.rig import peers

MEBIBYTE = bytes(range(256)) * 4096


def slow(request):
    time.sleep(0.1)
    return 200, request.path


def gibibyte(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**30)
    request.wfile.writelines([MEBIBYTE] * 1024)


def run(scratch):
    node, path = Node(scratch / "root"), scratch / "config.ign"
    ignition = peers.ignition() / "ignition-apply"

    def empty():
        shutil.rmtree(node.root)
        node.root.mkdir()

    def compare(name, files, limit, rounds=5):
        path.write_text(config(files=files))
        ours, theirs = ("ebc-apply", path), (ignition, "--root", node.root, path)
        times = medians(
            lambda: node.run(*ours), lambda: node.run(*theirs), rounds=rounds, before=empty
        )
        return ratio(f"{name} / Ignition", *times, limit)

    with Server(slow) as server:
        files = [file(f"/f{n}", {"source": f"{server.url}/{n}"}) for n in range(20)]
        yield compare("20 remote files at 100 ms", files, 0.25)
    yield compare("ten local files", [file(f"/f{n}", "text") for n in range(10)], 4, rounds=31)
    with Server(gibibyte) as server:
        source = {"source": server.url, "verification": {"hash": digest(MEBIBYTE * 1024)}}
        path.write_text(config(files=[file("/large", source)]))
        yield Result("a 1 GiB file, memory", megabytes(node, "ebc-apply", path), "MB", 80)
