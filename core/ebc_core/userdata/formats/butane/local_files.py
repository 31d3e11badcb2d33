"""The files on a workstation that a Butane config names, all of which lie in one folder."""

import os
import stat
from collections.abc import Iterator

from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import quote

_COST_OF_AN_ENTRY = 100  # About what its path and its keys take in an Ignition config.


class LocalFiles:
    """Reads files from the folder. A failure's text is worded to follow the name of a key."""

    def __init__(self, folder: str | None, budget: Budget) -> None:
        self._folder, self._budget = folder, budget
        self.are_used = False

    def read(self, name: str) -> bytes:
        path = self._inside(name)
        if not os.path.isfile(path):
            raise self._absent(name, "file")
        with open(path, "rb") as file:
            data = file.read(max(self._budget.room, 0) + 1)
        self._budget.charge(len(data) * 4 // 3, "is too large")  # It travels as base64.
        return data

    def walk(self, name: str) -> Iterator[tuple[str, int, str]]:
        """Yield a folder and all below it: each relative path, its mode, and a link's target."""
        if not os.path.isdir(top := self._inside(name)):
            raise self._absent(name, "folder")
        waiting = [""]
        while waiting:
            path = os.path.join(top, relative := waiting.pop())
            self._budget.charge(_COST_OF_AN_ENTRY + len(relative), "is too large")
            mode = os.lstat(path).st_mode
            target = os.readlink(path) if stat.S_ISLNK(mode) else ""
            if any("\udc80" <= letter <= "\udcff" for letter in relative + target):
                raise Failure(f"holds {relative!a}, whose name or target is not UTF-8; rename it")
            if stat.S_ISDIR(mode):
                inner = sorted(os.listdir(path), reverse=True)
                waiting += [os.path.join(relative, each) for each in inner]
            yield relative, mode, target

    def _inside(self, name: str) -> str:
        if self._folder is None:
            raise Failure(
                "needs files beside the config, which a boot does not have; give the Butane file "
                "by name to `ebc-publish` or `early-boot-config convert`, which embed them"
            )
        if not name or "\0" in name:
            raise Failure("must name a file or a folder")
        self.are_used = True
        top = os.path.realpath(self._folder)
        path = os.path.realpath(f"{top}/{name}")
        if os.path.commonpath([top, path]) != top:
            raise Failure(
                f"leads out of the folder {self._folder}; copy it there, or give --files-dir"
            )
        return path

    def _absent(self, name: str, kind: str) -> Failure:
        return Failure(
            f"names {quote(name[:200])}, which is no {kind} in {self._folder}; "
            "if it is in another folder, give --files-dir"
        )
