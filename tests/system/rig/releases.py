"""The source of earlier releases, taken from this clone's history."""

import subprocess

from support.node import REPOSITORY
from system.rig.commands import run

COMMITS = {"0.1.0": "df47a38", "0.2.0": "31e1ffd"}
*EARLIER, LAST = COMMITS


def unpack(version, folder):
    """Write a release's source into `folder`, and return that."""
    archive = folder / "source.tar"
    command = ("git", "-C", REPOSITORY, "archive", "--output", archive, COMMITS[version])
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, (
        f"{done.stderr}This test needs release {version} from git's history. "
        "In a shallow clone, run `git fetch --unshallow`."
    )
    run("tar", "-xf", archive, "-C", folder)
    archive.unlink()
    return folder
