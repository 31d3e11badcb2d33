"""A scratch root, and the executables run against it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SETTINGS = "/var/lib/early-boot-config/settings.json"
MARKER = "/var/lib/bottlerocket/early-boot-config.ran"
USER_DATA = "/var/lib/bottlerocket/user-data.toml"
DEFAULTS = "/local/user-data-defaults.toml"
OVERRIDES = "/local/user-data-overrides.toml"
OK = b'settings.motd="hi"'
HI = {"motd": "hi"}
TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}
TIMEOUT = 150

_INHERITED = ("AWS_", "GCE_", "GOOGLE_", "GOVC_", "STORAGE_", "EARLY_BOOT_CONFIG_", "NOTIFY_")


def guarded_environment(root):
    """Under a root other than / the product contacts no default address."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_INHERITED) and not name.lower().endswith("_proxy")
    }
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {
        "EARLY_BOOT_CONFIG_ROOT": str(root),
        "EARLY_BOOT_CONFIG_TIMEOUT": "30",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "PATH": f"{BIN}:{os.environ['PATH']}",
    }


def wait_for(condition, seconds=30):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.02)
    return result


class Node:
    forks = None  # Under pytest, the `Forks` that make `run` cheap.

    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.env = {}

    def __truediv__(self, name):
        return self.root / name.lstrip("/")

    def write(self, name, content, mode=0o644):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return path

    def dmi(self, **fields):
        for name, value in fields.items():
            self.write(f"/sys/class/dmi/id/{name}", f"{value}\n")

    def tool(self, name, script):
        """Put a stand-in shell script first on PATH."""
        path = self.root.parent / f"{self.root.name}-tools" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        self.env["PATH"] = f"{path.parent}:{BIN}:{os.environ['PATH']}"
        return path

    def shell_provider(self, name, script, folder="/etc"):
        name = f"{folder}/early-boot-config/data-providers.d/{name}"
        return self.write(name, f"#!/bin/sh\n{script}\n", 0o755)

    def link_providers(self, *names):
        """Give the node these providers of the generic variant, beside its shell providers."""
        folder = self / "/etc/early-boot-config/data-providers.d"
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).symlink_to((REPOSITORY / "data-providers.d/generic" / name).resolve())

    def environment(self, extra=None):
        return guarded_environment(self.root) | self.env | (extra or {})

    def start(self, *command, env=None, **options):
        """Start the real executable."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = pipes | TEXT | options
        return subprocess.Popen(list(map(str, command)), env=self.environment(env), **options)

    def run(self, *command, code=0, stdin="", env=None, **options):
        """Run to the end, and insist on the exit code and on there being no traceback."""
        words, environment = list(map(str, command)), self.environment(env)
        forked = self.forks and self.forks.run(words, stdin, environment, **options)
        returncode, stdout, stderr = forked or self._run_for_real(words, stdin, env, **options)
        assert "Traceback" not in stderr, stderr
        assert code is None or returncode == code, stderr
        return subprocess.CompletedProcess(command, returncode, stdout, stderr)

    def _run_for_real(self, command, stdin, env, **options):
        with self.start(*command, env=env, **options) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=TIMEOUT)
            finally:
                process.kill()
        return process.returncode, stdout, stderr

    def ebc(self, *arguments, **options):
        return self.run("early-boot-config", *arguments, **options)

    def provide(self, name, **options):
        """A provider's settings, or None for no data."""
        stdout = self.run(f"{name}-user-data-provider", **options).stdout
        return json.loads(stdout)["json"] if stdout.strip() else None

    def refusal(self, name, **options):
        """A provider's error."""
        done = self.run(f"{name}-user-data-provider", code=1, **options)
        assert done.stdout == ""
        return done.stderr

    def settings(self):
        return json.loads((self / SETTINGS).read_text())
