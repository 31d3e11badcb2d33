"""Running the system's own tools."""

import os

from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure


def find(name: str) -> str | None:
    """Return a tool's path. `shutil.which` is slow to load: it imports three compressors."""
    folders = (*os.get_exec_path(), "/usr/sbin", "/sbin", "/usr/lib/systemd", "/lib/systemd")
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def run(name: str, *arguments: str, stdin: str = "", also_fine: int | tuple[int, ...] = 0) -> str:
    """The tool's stdout. Secrets go through stdin, since anyone can read arguments."""
    import subprocess

    if (program := find(name)) is None:
        raise Failure(f"{name} is not installed; add it to the image")
    log.debug(f"running {name}")
    try:
        done = subprocess.run(
            [program, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=node.timeout(),
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{name} did not finish in {node.timeout():g} s") from None
    fine = also_fine if isinstance(also_fine, tuple) else (also_fine,)
    if done.returncode not in (0, *fine):
        raise Failure(f"{name} failed (exit {done.returncode}): {done.stderr.strip()[-1000:]}")
    return done.stdout


def run_or_warn(name: str, *arguments: str) -> None:
    try:
        run(name, *arguments)
    except Failure as failure:
        log.warn(str(failure))
