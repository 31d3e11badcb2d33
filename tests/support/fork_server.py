"""An interpreter that runs each script in a fork of itself. `forks.py` is its client.

After each run it imports what that run imported, so the next fork has those modules already.
"""

import atexit
import gc
import marshal
import os
import socket
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module


def serve(channel):
    """Answer each request with a process id and then with an exit code, until the client goes."""
    requests = channel.makefile("rb")
    while streams := socket.recv_fds(channel, 1, 3)[1]:
        request = marshal.load(requests)
        with open(os.memfd_create("imported"), "w+") as imported:
            if not (child := os.fork()):
                requests.close()
                channel.close()
                _become(streams, imported, **request)
            for stream in streams:
                os.close(stream)
            channel.sendall(marshal.dumps(child))
            channel.sendall(marshal.dumps(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
            imported.seek(0)
            _import(imported.read().split())


class _ImportLog:
    """A finder that finds nothing. It writes each name at once, since the run may be killed."""

    def __init__(self, file):
        # By name, because the forks of a run close every file they were not given.
        self._path = f"/proc/{os.getppid()}/fd/{file.fileno()}"

    def find_spec(self, name, *_):
        with suppress(OSError), open(self._path, "a") as file:
            print(name, file=file)


def _become(streams, imported, program, argv, env, cwd, umask):
    code = 1
    try:
        sys.meta_path.insert(0, _ImportLog(imported))
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.environ.clear()
        os.environ.update(env)
        os.chdir(cwd)
        if umask is not None:
            os.umask(umask)
        sys.argv = argv
        code = _run(program)
        # What a real exit does, without the slow part: freeing every module.
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


def _run(program):
    try:
        exec(compile(program, sys.argv[0], "exec"), {"__name__": "__main__"})
    except SystemExit as done:
        return done.code or 0
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
        return 1
    return 0


def _import(names):
    for name in names:
        try:
            import_module(name)
        except Exception:  # noqa: BLE001
            pass  # The run could not import it either, and neither will the next.
    gc.freeze()  # So that no fork copies pages only to collect them.


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
