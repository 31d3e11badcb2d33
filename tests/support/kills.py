"""Running a real command, and killing it or filling the disk at its Nth change to the disk."""

import itertools
import signal
import sys

from support.node import BIN

_KILLER = """
import errno, os, runpy, signal, sys
left, full_folder = int(sys.argv.pop(1)), sys.argv.pop(1)
def audit(event, arguments):
    global left
    is_write = event == "open" and arguments[2] & os.O_CREAT
    if is_write or event in (
        "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.chown", "os.link",
        "os.symlink", "sqlite3.connect",
    ):
        left -= 1
        if left < 0 and not full_folder:
            os.kill(os.getpid(), signal.SIGKILL)
        if left < 0 and is_write and isinstance(path := arguments[0], str):
            # Only files outside the state are opened by a relative name.
            if os.path.join("/", path).startswith(full_folder) and not path.startswith("/dev/"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
sys.dont_write_bytecode = True
sys.addaudithook(audit)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def cut_short(node, count, command, *arguments, full_folder=""):
    """After `count` changes, kill each process, or let it make no more files in `full_folder`."""
    program = (sys.executable, "-c", _KILLER, count, full_folder, BIN / command)
    return node.run(*getattr(node, "prefix", ()), *program, *arguments, code=None)


def killed_runs(make_node, command, *arguments, step=1):
    """For each write in turn, a fresh node whose run was killed just before that write."""
    for count in itertools.count(0, step):
        node = make_node(count)
        done = cut_short(node, count, command, *arguments)
        if done.returncode != -signal.SIGKILL:
            assert count, done.stderr
            return
        yield node
