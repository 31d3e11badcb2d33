"""Servers whose commands are small scripts that say when they run."""

import os
import signal
from contextlib import ExitStack

from support.cluster import OURS, backend
from support.node import wait_for


class Rig(ExitStack):
    def __init__(self, new_server, folder):
        super().__init__()
        self._new_server, self.folder = new_server, folder
        self.blocking = f"until [ -e {folder}/go ]; do sleep 0.05; done"
        self.callback(self.go)

    def go(self):
        """End the blocking scripts."""
        (self.folder / "go").touch()

    def script(self, name, body=""):
        return ["sh", "-ec", f"echo {name} >>{self.folder}/steps\n{body}"]

    def steps(self):
        path = self.folder / "steps"
        return path.read_text().split() if path.exists() else []

    def server(self, init="", join="", mode="auto", cluster=None, **steps):
        """`init` and `join` are what those scripts do, or None for no such command."""
        bodies = {"init": init, "join": join, "cleanup": "", "reboot": ""}
        table = {f"{n}-command": self.script(n, b) for n, b in bodies.items() if b is not None}
        table |= {"init": mode, "claim-timeout": 2, "reboot-delay": 0}
        table |= {key.replace("_", "-"): value for key, value in steps.items()}
        return self._new_server(bootstrap=table, **{"endpoint": "127.0.0.1:1"} | (cluster or {}))

    def start(self, server, *arguments):
        command = (*server.prefix, "ebc-cluster", *(arguments or ["bootstrap"]))
        process = self.enter_context(server.start(*command))
        self.callback(process.kill)
        return process

    def wait_for_note(self, server, text):
        history = server / f"{OURS}/bootstrap/history.json"
        wait_for(lambda: history.exists() and text in history.read_text(), 60)

    def wait_for_renewals(self, server, count, key="bootstrap"):
        store, seen = backend(server.cluster["datastore"]), set()
        wait_for(lambda: seen.add(store.get(key)) or len(seen) > count, 60)

    def freeze(self, process, server):
        """Just after a renewal, so that it holds no lock in the datastore."""
        self.wait_for_renewals(server, 1)
        os.kill(process.pid, signal.SIGSTOP)
