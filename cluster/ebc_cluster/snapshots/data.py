"""A member's data on this server's disk: building it from a snapshot, and setting it aside."""

import errno
import os
import shutil
import subprocess
from collections.abc import Iterable

from ebc_cluster.kubernetes import etcd
from ebc_core.runtime import erase, files, node, tools
from ebc_core.runtime.errors import Failure

# Clients have cached later revisions than the snapshot's, and would miss changes below those.
_NEW_REVISIONS = ("--bump-revision=1000000000", "--mark-compacted")
_WORK = ".ebc-restore"  # In etcd's folder, so that the result can be renamed into place.


def folder(manifest: bytes) -> str:
    return etcd.flag("data-dir", manifest) or "/var/lib/etcd"


def restore_command() -> list[str] | None:
    """Return the installed program that makes a member's data. etcd 3.6 has only etcdutl do it."""
    for program in filter(None, map(tools.find, ("etcdutl", "etcdctl"))):
        usage = _run([program, "snapshot", "restore", "--help"]).stdout
        if "--initial-cluster-token" in usage:
            return [program, "snapshot", "restore", *_NEW_REVISIONS * ("--bump-revision" in usage)]
    return None


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    """Run etcd's tool, which an operator's ETCDCTL_ variables would only confuse."""
    return subprocess.run(
        command,
        env={"ETCDCTL_API": "3", "PATH": os.environ.get("PATH", os.defpath)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def build(command: list[str], manifest: bytes, database: Iterable[bytes]) -> None:
    """Make the data of a new cluster with this one member, beside the data in use."""
    name, urls = (etcd.flag(each, manifest) for each in ("name", "initial-advertise-peer-urls"))
    if not (name and urls):
        raise Failure(f"{etcd.MANIFEST} needs --name and --initial-advertise-peer-urls")
    tidy(manifest)
    files.make_directory(work := _work(manifest), 0o700)
    try:
        files.write(f"{work}/snapshot.db", database, is_durable=False)
        done = _run(
            [
                *(*command, f"{work}/snapshot.db", f"--data-dir={work}/new", f"--name={name}"),
                f"--initial-cluster={','.join(f'{name}={url}' for url in urls.split(','))}",
                f"--initial-advertise-peer-urls={urls}",
                # A new id, so that no member of the old cluster can talk to this one.
                f"--initial-cluster-token={os.urandom(16).hex()}",
            ]
        )
        if done.returncode:
            reason = done.stdout.strip().rpartition("\n")[2][-400:]
            raise Failure(f"{command[0]} cannot restore the snapshot: {reason}")
        os.unlink(f"{work}/snapshot.db")
        tools.run("sync", "--file-system", work)
    except BaseException:
        tidy(manifest)
        raise


def _work(manifest: bytes) -> str:
    return node.path(f"{folder(manifest)}/{_WORK}")


def is_built(manifest: bytes) -> bool:
    return os.path.isdir(f"{_work(manifest)}/new/member")


def put_in_place(manifest: bytes) -> None:
    place = node.path(folder(manifest))
    os.rename(f"{_work(manifest)}/new/member", f"{place}/member")
    files.sync_directory(place)


def tidy(manifest: bytes) -> None:
    _erase(_work(manifest))


def _erase(path: str) -> None:
    if os.path.lexists(path):
        with files.opened_directory(os.path.dirname(path)) as parent:
            erase.remove(parent, os.path.basename(path))


def set_aside(manifest: bytes, kept: str) -> None:
    """Move the member's data into the folder `kept`. It is whole in one place at every moment."""
    source, keeping = node.path(f"{folder(manifest)}/member"), node.path(kept)
    copied = f"{source}.ebc-copied"
    _erase(copied)
    if not os.path.isdir(source):
        return
    files.make_directory(keeping, 0o700)
    target = f"{keeping}/member"
    while os.path.lexists(target):  # From a run that was killed just after its copy.
        target += "+"
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(source, target)
        os.rename(source, copied)
        _erase(copied)
    for each in (keeping, os.path.dirname(source)):
        files.sync_directory(each)


def _copy(source: str, target: str) -> None:
    _erase(unfinished := f"{os.path.dirname(target)}/{files.temporary_name('member')}")
    try:
        shutil.copytree(source, unfinished, symlinks=True)
    except shutil.Error as error:
        _erase(unfinished)
        raise Failure(f"cannot keep etcd's old data in {target}: {error.args[0][0][2]}") from None
    tools.run("sync", "--file-system", unfinished)
    os.rename(unfinished, target)
    files.sync_directory(os.path.dirname(target))
