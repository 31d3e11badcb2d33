"""A server whose `ebc-cluster` commands run inside the test's process.

That spares each command Python's start, and with a fixed salt a scrypt, so a test can afford many.
Only one thread may use it. Whatever a test starts in the background is still the real executable.
"""

import io
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from unittest import mock

from ebc_cluster.cli import cli
from ebc_cluster.host import tokens
from ebc_core.runtime import entry
from support.cluster import Server


@contextmanager
def _redirected(descriptor, name):
    saved = os.dup(descriptor)
    with tempfile.TemporaryFile("w+", buffering=1) as file, mock.patch(f"sys.{name}", file):
        os.dup2(file.fileno(), descriptor)
        written = io.StringIO()
        try:
            yield written
        finally:
            os.dup2(saved, descriptor)
            os.close(saved)
            file.seek(0)
            written.write(file.read())


class InProcessServer(Server):
    def do(self, *arguments, days=0, code=0, stdin="", env=None):
        real_time = time.time
        tokens.warn_if_example.cache_clear()
        with (
            mock.patch.dict(os.environ, self.environment(env), clear=True),
            mock.patch("time.time", lambda: real_time() + days * 86400),
            mock.patch("ebc_cluster.datastore.envelope.new_salt", lambda: bytes(16)),
            mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
            _redirected(1, "stdout") as stdout,
            _redirected(2, "stderr") as stderr,
        ):
            result = entry.exit_code(lambda: cli.main(list(map(str, arguments)), "ebc-cluster"))
        done = subprocess.CompletedProcess(arguments, result, stdout.getvalue(), stderr.getvalue())
        assert code is None or result == code, done.stderr
        assert "CANARY" not in done.stdout + done.stderr
        return done
