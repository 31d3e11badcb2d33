"""Running this machine's tools."""

import os
import socket
import subprocess
from contextlib import contextmanager

from support.node import wait_for


def run(*command, timeout=900, **options):
    """The stdout of a command that must succeed."""
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


@contextmanager
def listening(folder, port, *command, **environment):
    """A server in the background, once its port is open. It logs to `log` in the folder."""

    def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    environment |= {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, cwd=folder, env=environment
        )
    try:
        wait_for(is_up, 120)
        yield
    finally:
        process.kill()
        process.wait()
