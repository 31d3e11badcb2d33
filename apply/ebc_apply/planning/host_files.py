"""The files that the host settings write, and their removal once a setting is gone."""

from collections.abc import Iterable
from typing import NamedTuple

from ebc_apply.planning.planner import Planner
from ebc_apply.tree import content
from ebc_apply.tree.view import Item
from ebc_core.runtime import log
from ebc_core.schema.settings import Settings
from ebc_core.settings import setting_files

_MARK = "setting"
_HOSTNAME_KEYS = [
    ("network", "hostname"),
    ("provision", "hostname"),
    ("provision", "platform-hostname"),
    ("platform", "hostname"),
]


class HostFiles(NamedTuple):
    """Plans the files of host settings, and removes those that a setting no longer asks for.

    `origin` is the file that the settings came from, or None for a stream. A run removes only
    the files that its own origin wrote.
    """

    planner: Planner
    origin: str | None

    def keep(
        self, name: str, path: str, text: str | None, mode: int = 0o644, withdrawn: str = ""
    ) -> None:
        """Write the file of the setting `name` or, if there is no text, take it back."""
        planner = self.planner
        if text is not None:
            written = planner.setting(name, path, Item("file", mode, content=(text.encode(),)))
            digest = content.digest_to_store(written.content)
            marks = [f"{digest}:{self.origin}"] if self.origin else []
            planner.journal.record(planner.tree.resolve(path), _MARK, marks)
        elif withdrawn or self.has_written():
            _take_back(name, path, withdrawn, planner, self.origin)

    def has_written(self) -> bool:
        """Tell whether an earlier run wrote any such file."""
        return self.planner.journal.has_any(_MARK)


def plan(settings: Settings, files: HostFiles) -> None:
    motd, modules = settings.motd, settings.kernel.modules
    hostname = settings.network.kernel_hostname()
    sysctls = "".join(f"{name} = {value}\n" for name, value in settings.kernel.sysctls().items())
    loaded = _loading(name for name, each in modules.items() if each.is_loaded())
    barred = _barring(name for name, each in modules.items() if not each.allowed)
    for name, path, text, withdrawn in (
        ("settings.motd", setting_files.MOTD, motd and motd.removesuffix("\n") + "\n", ""),
        ("the host name setting", setting_files.HOSTNAME, hostname and f"{hostname}\n", ""),
        ("settings.kernel.sysctl", setting_files.SYSCTL, sysctls or None, ""),
        ("settings.kernel.modules", setting_files.MODULES_LOAD, loaded or None, _loading(modules)),
        ("settings.kernel.modules", setting_files.MODPROBE, barred or None, _barring(modules)),
    ):
        keys = _HOSTNAME_KEYS if path == setting_files.HOSTNAME else [tuple(name.split(".")[1:])]
        files.planner.tree.now_planning(*keys)
        files.keep(name, path, text, withdrawn=withdrawn)


def _loading(modules: Iterable[str]) -> str:
    return "".join(f"{name}\n" for name in modules)


def _barring(modules: Iterable[str]) -> str:
    return "".join(f"blacklist {name}\ninstall {name} /bin/false\n" for name in modules)


def _take_back(name: str, path: str, withdrawn: str, planner: Planner, origin: str | None) -> None:
    """Remove what a setting wrote at this path.

    `withdrawn` has the lines that the settings now forbid, whoever wrote them.
    """
    tree, journal = planner.tree, planner.journal
    path = tree.resolve(path)
    marks = [mark.partition(":") for mark in journal.recorded(path, _MARK)]
    if digests := [digest for digest, _, source in marks if source == origin]:
        journal.record(path, _MARK, [])
    found = tree.on_disk(path)
    if found is None or found.kind != "file" or planner.gives_contents(path):
        return
    if digests and content.has_digest(*digests)(found.content):
        planner.withdraw(path)
        return
    if withdrawn and path not in tree.planned:
        unwanted = set(withdrawn.encode().splitlines())
        lines = content.whole(found.content).splitlines(keepends=True)
        kept = [line for line in lines if line.strip() not in unwanted]
        if kept != lines:
            tree.put(path, found._replace(content=(b"".join(kept),)) if kept else None)
            return
    if digests:
        log.advise(f"{path} stays, although {name} no longer asks for it: it has been edited since")
