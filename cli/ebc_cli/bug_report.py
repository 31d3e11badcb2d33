"""`collect`: an archive of what a bug report needs, with secrets hidden."""

import io
import os
import re
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ebc_cli import masking, show, status
from ebc_cli.masking import HIDDEN
from ebc_core import __version__, state
from ebc_core.runtime import files, log, node, report, systemd, tools
from ebc_core.runtime.errors import BadUsage, Failure, describe_error
from ebc_core.settings.tree import KeyPath
from ebc_core.state import reporting
from ebc_core.state.delivered import read_delivery
from ebc_orchestrator.discover import Choice, discover

_FOLDER = "early-boot-config-report"
_UNITS = ("early-boot-config*", "ebc-*")
_DMI = ("sys_vendor", "product_name", "product_version", "board_vendor", "bios_vendor")
_MOST_LINES, _MOST_BYTES = 5000, 1 << 20  # Of each log, from its end.
_SHORTEST_SECRET = 6  # A shorter one would be found in many an ordinary word.
# A line that systemd or we have logged. The others are the output of the user's commands.
_OWN_LINE = r"\S+ (systemd\[1\]: |\S+: (\[\S+\] )?(error|warn|info|debug|trace): |\S+: early-boot)"
_WORD = r"""[^\s"'`=:,;@&?()<>\[\]{}|]+"""


def collect(choice: Choice, output: str, with_output: bool) -> None:
    """Write the archive. A part that cannot be made holds the reason in its place."""
    if state.exists(state.DIRECTORY) and not os.access(node.path(state.DIRECTORY), os.R_OK):
        raise Failure("only root can read what a bug report needs; run this as root")
    if output == "-" or (os.path.lexists(output) and not os.path.isfile(output)):
        raise BadUsage(f"--output takes the name of a plain file, and {output} is none")
    parts: dict[str, Callable[[], str]] = {
        "status.txt": lambda: status.as_text(status.collect(), in_full=True),
        "settings.txt": _settings,
        "providers.txt": lambda: _providers(choice),
        "system.txt": _system,
    }
    if systemd.is_running():
        parts["units.txt"] = lambda: systemd.run("list-units", "--all", "--plain", *_UNITS)
        parts["journal.txt"] = _journal
    if with_output:
        parts["commands.log"] = lambda: _end_of(state.COMMANDS_LOG)
    secrets, packed = set(_secret_words()), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, make in parts.items():
            try:
                with log.errors_only():
                    text = make()
            except (Failure, OSError) as error:
                text = f"error: {describe_error(error)}"
            data = _hidden(text, secrets, is_ours=name != "commands.log").encode(errors="replace")
            entry = tarfile.TarInfo(f"{_FOLDER}/{name}")
            entry.size, entry.mode, entry.mtime = len(data), 0o600, int(time.time())
            archive.addfile(entry, io.BytesIO(data))
    files.write(os.path.realpath(output), packed.getvalue(), 0o600)
    log.info(f"wrote {output}, with {', '.join(parts)}; read them before you pass it on")


def _settings() -> str:
    settings, layers = show.delivered_settings(with_layers=True)
    return show.render(settings, layers, "", None, reveal=False)


def _providers(choice: Choice) -> str:
    return report.columns([(each.name, each.target) for each in discover(choice)])


def _system() -> str:
    lines = [f"early-boot-config {__version__}, Python {sys.version.split()[0]}"]
    lines += [f"kernel {os.uname().release} {os.uname().machine}"] * node.is_live()
    lines += [f"{name}: {node.dmi(name)}" for name in _DMI]
    lines += ["kernel arguments:", *(f"  {word}" for word in node.kernel_arguments())]
    with suppress(OSError):
        lines.append(_end_of("/etc/os-release"))
    return "\n".join(lines)


def _journal() -> str:
    units = (f"--unit={each}" for each in _UNITS)
    form = ("--no-pager", "--no-hostname", "--output=short-iso-precise", f"--lines={_MOST_LINES}")
    lines = tools.run("journalctl", *form, *units).split("\n")
    return "\n".join(line for line in lines if re.match(_OWN_LINE, line))


def _end_of(name: str) -> str:
    with open(node.path(name), "rb") as file:
        if start := max(0, os.fstat(file.fileno()).st_size - _MOST_BYTES):
            file.seek(start)
            file.readline()  # Half of a line may have lost the word that marks it as a secret.
        return file.read().decode(errors="replace")


def _secret_words() -> Iterator[str]:
    """Yield the words of each hidden setting that may be secrets, wherever they turn up."""
    tables: list[Any] = [{"provision": reporting.saved().recipient}]
    with suppress(Failure, OSError):
        tables.append(state.read_settings())
    with suppress(Failure, OSError):
        tables += read_delivery().tables()
    for table in tables:
        for path, text in _texts((), table):
            shown = set(re.findall(_WORD, _without_url_paths(masking.masked(path, text))))
            words = re.findall(_WORD, text)
            for word in set(words) - shown:
                # In a script or a file, a plain word or a path is most likely just that.
                is_plain = len(words) > 1 and re.fullmatch(r"[a-z._-]+|/[a-z./_-]+", word)
                if len(word) >= _SHORTEST_SECRET and not is_plain:
                    yield word


def _texts(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts((*path, key), item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(path, item)
    elif isinstance(value, str):
        yield path, value


def _without_url_paths(text: str) -> str:
    return re.sub(r"""(://[^/\s]++/)[^\s"]+""", rf"\1{HIDDEN}", text)


def _hidden(text: str, secrets: set[str], is_ours: bool) -> str:
    """Hide the settings' secrets, each URL's path, and whatever else looks like a secret."""

    def without_known(word: re.Match[str]) -> str:
        if word[0] in secrets or word[0].rstrip(".") in secrets:
            return HIDDEN
        return re.sub(r"[A-Za-z0-9]{16,}+", lambda x: x[0] if x[0].isalpha() else HIDDEN, word[0])

    lines = re.sub(_WORD, without_known, _without_url_paths(text)).split("\n")
    continued = set() if is_ours else masking.values_on_later_lines(lines)
    mask = masking.masked_message if is_ours else masking.masked_line
    return "".join(f"{log.printable(HIDDEN if x in continued else mask(x))}\n" for x in lines)
