"""Getting every file's content, in parallel, into nameless files that a kill leaves no trace of."""

import io
import os
import queue
import resource as rlimits
import tempfile
import threading
from collections.abc import Iterator
from functools import partial
from typing import IO
from urllib.parse import unquote

from ebc_apply.tree.content import Span
from ebc_apply.tree.view import Tree, ancestors
from ebc_core import state
from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.runtime import log, node, planning
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import place
from ebc_core.sections.fetch import Fetch, Resource
from ebc_core.sections.files import Download
from ebc_core.settings.tree import KeyPath

_AT_ONCE = 32
_SECONDS_BEFORE_FALLBACK = 30


def fetch_all(
    jobs: list[tuple[KeyPath, Resource]], options: Fetch, beside_targets: bool
) -> dict[int, Span]:
    """Download and verify each Resource, and return the contents by its id.

    The first failure ends all.
    """
    _, most_files = rlimits.getrlimit(rlimits.RLIMIT_NOFILE)
    rlimits.setrlimit(rlimits.RLIMIT_NOFILE, (most_files, most_files))
    client, tree = Client(options.for_download()), Tree()
    waiting = iter(jobs)
    results: queue.SimpleQueue[tuple[int, Span] | Exception] = queue.SimpleQueue()

    is_plan = planning.is_on()

    def fetch(path: KeyPath, part: Resource) -> Span:
        file: IO[bytes]  # It lasts as long as the run.
        if is_secret := part.is_secret():  # Only its own file is to have it on a disk.
            file = open(os.memfd_create("secret"), "w+b")  # noqa: SIM115
        else:
            folder = _nearest_directory(tree, str(path[1])) if beside_targets else None
            file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        return fill(file, path, part)._replace(is_secret=is_secret)

    def fill(file: IO[bytes], path: KeyPath, part: Resource) -> Span:
        if is_plan and resource.needs_the_machine(part.source):
            return _store(file, _inline(f"<the content of {resource.shown(part.source)}>\n"))
        if resource.is_inline(part.source):
            return _store(file, _inline(part))
        fallback = part.fallback if isinstance(part, Download) else None
        seconds = None if fallback is None else min(node.timeout(), _SECONDS_BEFORE_FALLBACK)
        try:
            if resource.is_local_file(part.source):
                return _copy(file, part)
            return client.stream(part.for_download(), partial(_store, file), Deadline(seconds))
        except Failure as failure:
            if fallback is None:
                raise
            log.advise(f"{place(*path)}: its fallback is used: {failure}")
            return _store(file, _inline(fallback))

    def work() -> None:
        for path, part in waiting:
            try:
                results.put((id(part), fetch(path, part)))
            except (Failure, OSError) as error:
                reason = error.strerror if isinstance(error, OSError) else None
                results.put(Failure(f"{place(*path)}: {reason or describe_error(error)}"))
            except Exception as bug:  # noqa: BLE001 - raised again below, or the run would hang
                results.put(bug)

    for _ in jobs[:_AT_ONCE]:
        threading.Thread(target=work, daemon=True).start()
    fetched = []
    for _ in jobs:
        if isinstance(result := results.get(), Exception):
            raise result
        fetched.append(result)
    if beside_targets and any(span.is_secret for _, span in fetched):
        from ebc_core.state import secret_digests  # Most downloads are no secret.

        with state.turn():
            secret_digests.make_key()
    return dict(fetched)


def _copy(file: IO[bytes], part: Resource) -> Span:
    name = unquote("/" + part.source.split("/", 3)[3])
    if "\0" in name or not os.path.isfile(path := node.path(name)):
        raise Failure(
            f"there is no file {name}; if a package or these settings bring it, defer this"
        )
    with open(path, "rb") as source:
        return _store(file, resource.unpacked(source, part.for_download()))


def _inline(part: str | Resource) -> Iterator[bytes]:
    if isinstance(part, str):
        return iter([part.encode()])
    return resource.unpacked(io.BytesIO(resource.payload(part.source)), part.for_download())


def _nearest_directory(tree: Tree, path: str) -> str:
    """Return the folder in which a download waits.

    It is on the target's filesystem, since /tmp may be memory.
    """
    for folder in ancestors(tree.resolve(path)):
        if (item := tree.get(folder)) and item.kind == "directory":
            return node.path(folder)
    return node.root()


def _store(file: IO[bytes], chunks: Iterator[bytes]) -> Span:
    file.truncate(file.seek(0))
    file.writelines(chunks)
    file.flush()
    return Span(file, 0, file.tell())
