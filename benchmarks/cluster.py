"""An idle reconcile, and the watcher's speed and cost. Needs root, for a private network."""

import os
import time
from pathlib import Path

from benchmarks._measure import Result, medians
from support.cluster import Server
from support.watching import Watching
from system.rig.namespaces import Namespace

IDLE = 30


def processor_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def until(condition):
    while not condition():
        time.sleep(0.002)
    return time.perf_counter()


def run(scratch):
    with Namespace() as private:
        server = Server(scratch, node_ip=None)
        server.prefix = private.prefix
        private.ip("addr add 192.0.2.10/24 dev eth0", "addr add 198.51.100.7/24 dev eth0")
        server.reconcile()
        before = server.everything()
        yield Result("reconcile with nothing to do", *medians(server.reconcile), "s", 0.5)
        after = server.everything()
        yield Result("files that it writes", sum(before.get(p) != after[p] for p in after), "", 0)

        with Watching(server) as watch:
            watch.wait_for_log("in step")
            time.sleep(2)
            pid = watch.process.pid
            spent = processor_seconds(pid)
            time.sleep(IDLE)
            share = (processor_seconds(pid) - spent) / IDLE
            yield Result(f"watcher, idle for {IDLE} s", 100 * share, "%", 0.1)
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            yield Result("watcher, memory", pages * os.sysconf("SC_PAGESIZE") / 1e6, "MB", 60)
            changed = time.perf_counter()
            private.ip("addr del 192.0.2.10/24 dev eth0")
            noticed, restarted = until(lambda: "changed from" in watch.log()), until(watch.restarts)
        yield Result("a new address is noticed in", noticed - changed, "s", 0.1)
        yield Result("its restart starts in", restarted - changed, "s", 2)
