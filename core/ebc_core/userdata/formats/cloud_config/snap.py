"""The key `snap`, and the snaps that `packages` and `users` ask for."""

import shlex

from ebc_core.userdata.formats.cloud_config.modules import Module, each_of, fields_of, piped, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

WAIT = "! command -v snap >/dev/null || snap wait system seed.loaded"


def snap(config: Fields, out: Translation) -> None:
    fields = fields_of(config, "snap", "assertions", "commands")
    given, lines = fields["assertions"], []
    assertions = given.entries().values() if given.is_mapping else given.one_or_more()
    if text := "\n".join(each.text() for each in assertions):
        lines += ["file=$(mktemp)", """trap 'rm -f "$file"' EXIT""", f'{piped(text)} >"$file"']
        lines.append('snap ack "$file"')
    if lines := lines + each_of(map(_line, _in_order(fields["commands"]))):
        Module("snap", config["snap"], out).script(WAIT, *lines)


def _in_order(commands: Value) -> list[Value]:
    """Return the commands. Those of a mapping go by their keys, which may be numbers."""
    if not commands.is_mapping:
        return commands.items()
    entries = commands.entries()
    width = max(map(len, entries), default=0) * all(map(str.isdecimal, entries))
    return [entries[key] for key in sorted(entries, key=lambda key: key.zfill(width))]


def _line(command: Value) -> str:
    """Return a shell line. A list gets `snap` as its first word, unless that is null."""
    if not command.is_list:
        return command.text()
    given = command.texts()
    if not given or not command.all_items()[0].is_given or given[0] == "snap":
        return shlex.join(given)
    return shlex.join(["snap", *given])


def install(source: Value, snaps: list[Value], out: Translation) -> None:
    """Install snaps, each given as NAME, NAME=OPTION or [NAME, OPTION...]."""
    given = (each.texts() if each.is_list else each.text().split("=", 1) for each in snaps)
    lines = each_of(words("snap", "install", *each) for each in given)
    Module("snaps", source, out).script(WAIT, *lines)


def create_users(source: Value, users: list[Fields], out: Translation) -> None:
    known = (("--known" * user["known"].flag(), user["snapuser"].text()) for user in users)
    lines = each_of(words("snap", "create-user", "--sudoer", "--json", *each) for each in known)
    Module("snap-users", source, out).script(WAIT, *lines)


KEYS = {snap: "snap"}
