"""Running our own executables without paying for Python's start and the imports each time.

Each run is still a process of its own, which runs the installed script with its own environment,
folder, pipes and exit code. Only its modules were imported earlier, under another scratch root.
"""

import marshal
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from support.node import BIN, TEXT, TIMEOUT, guarded_environment

# The interpreter and its libraries read these as they load.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "OPENSSL_")


class Forks(ExitStack):
    """One fork server for each package that has executables, started when it is first needed."""

    def __init__(self, scratch_root):
        super().__init__()
        self._env = guarded_environment(scratch_root)
        self._fixed = _fixed_at_start(self._env)
        self._channels = {}
        self._busy = threading.Lock()

    def run(self, command, stdin, env, cwd=None, umask=None, **other_options):
        """Return the exit code, stdout and stderr, or None if the run needs a real start."""
        if other_options or not (ours := _our_program(command, env)):
            return None
        if _fixed_at_start(env) != self._fixed or not self._busy.acquire(False):
            return None
        package, request = ours
        request |= {"cwd": os.path.abspath(cwd or "."), "umask": umask}
        request["env"] = {name: os.fspath(value) for name, value in env.items()}
        try:
            channel = self._channels.pop(package, None) or self._start_server()
            result = _exchange(channel, request, stdin or "")
            self._channels[package] = channel  # After an error, it might be out of step.
            return result
        finally:
            self._busy.release()

    def _start_server(self):
        ours, theirs = socket.socketpair()
        with theirs:
            script = Path(__file__).with_name("fork_server.py")
            command = [sys.executable, "-P", script, str(theirs.fileno())]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            server = subprocess.Popen(command, env=self._env, pass_fds=[theirs.fileno()], **pipes)
        self.enter_context(server)
        self.callback(server.kill)
        ours.settimeout(TIMEOUT)
        return self.enter_context(ours)


def _our_program(command, env):
    """Return the package and the program, for an installed script of ours.

    That may be wrapped, as in `python -c WRAPPER ... SCRIPT ARGUMENTS`.
    """
    if wrapper := command[:2] == [sys.executable, "-c"] and command[2]:
        argv = ["-c", *command[3:]]
        script = next((word for word in argv if word.startswith(f"{BIN}/")), "")
    else:
        script = shutil.which(command[0], path=env["PATH"]) or ""
        argv = [script, *command[1:]]
    source = Path(script).read_bytes() if Path(script).parent == BIN else b""
    if found := re.search(rb"(?m)^from (ebc_\w+)", source[:4096]):
        return found[1], {"program": wrapper or source, "argv": argv}
    return None


def _fixed_at_start(env):
    """Return what a fork has from its server, and a real run would have from this thread."""
    variables = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
    return variables, os.readlink("/proc/thread-self/ns/net"), os.geteuid()


def _exchange(channel, request, stdin):
    (in_read, in_write), (out_read, out_write), (err_read, err_write) = (os.pipe() for _ in "012")
    socket.send_fds(channel, [b"."], theirs := [in_read, out_write, err_write])
    for stream in theirs:
        os.close(stream)
    channel.sendall(marshal.dumps(request))
    threads = ThreadPoolExecutor(3)
    threads.submit(_write, in_write, stdin)
    outputs = [threads.submit(_read, stream) for stream in (out_read, err_read)]
    threads.shutdown(wait=False)
    with channel.makefile("rb") as replies:
        child = marshal.load(replies)
        try:
            code = marshal.load(replies)
        except BaseException:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
            raise
    return code, *(output.result(TIMEOUT) for output in outputs)


def _write(stream, text):
    with suppress(BrokenPipeError), open(stream, "w", **TEXT) as pipe:
        pipe.write(text)


def _read(stream):
    with open(stream, **TEXT) as pipe:
        return pipe.read()
