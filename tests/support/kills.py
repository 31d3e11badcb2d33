"""Running a real command, and killing it at its Nth change to the disk."""

import itertools
import signal
import sys

from support.node import BIN

_KILLER = """
import os, runpy, signal, sys
left = int(sys.argv.pop(1))
def audit(event, arguments):
    global left
    is_write = event == "open" and arguments[2] & os.O_CREAT
    if is_write or event in (
        "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.chown", "os.link",
        "os.symlink", "sqlite3.connect",
    ):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.dont_write_bytecode = True
sys.addaudithook(audit)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def killed_runs(make_node, command, *arguments, step=1):
    """For each write in turn, a fresh node whose run was killed just before that write."""
    for count in itertools.count(0, step):
        node = make_node(count)
        done = node.run(sys.executable, "-c", _KILLER, count, BIN / command, *arguments, code=None)
        if done.returncode != -signal.SIGKILL:
            assert count, done.stderr
            return
        yield node
