"""Reading sudoers files. `visudo` cannot read a planned tree, and a workstation may lack it."""

import re
from collections.abc import Callable

from ebc_core.logins.files import Files

MAIN, FOLDER = "/etc/sudoers", "/etc/sudoers.d"
_INCLUDEDIR = rf"(?m)^[ \t]*[@#]includedir\s+{FOLDER}/?\s*$"
_FOR_EVERY_COMMAND = r"\s*(\(\s*(ALL|root)\b[^)]*\))?\s*(\w+\s*:\s*)*ALL\s*"
_RULE = r"(?m)^[ \t]*([^\s,=#]+(?:[ \t]*,[ \t]*[^\s,=]+)*)[ \t]+[^\s=]+[ \t]*=(.*)"
_NOT_A_RULE = r"#|$|@include(dir)?\s+\S|Defaults[\s:@>!]|(User|Runas|Host|Cmn?d)_Alias\s"
_WHO_AND_WHERE = r"[^\s=]++\s++[^\s=][^=]*+=\s*+"
_TAG = r"(?:(?:NO)?(?:PASSWD|EXEC|FOLLOW|MAIL|SETENV|INTERCEPT)|(?:NO)?LOG_(?:IN|OUT)PUT)"
# Up to the first command: whom to run as, options such as CWD=/, and tags.
_BEFORE_COMMAND = rf"(?:\([^()]*\)\s*)?(?:[A-Z]+=\S+\s+)*(?:{_TAG}\s*:\s*)*[!\s]*"
_COMMAND = (
    rf"/|\^|sha\d+\s*:|(?:sudoedit|list)\b|(?!{_TAG}\b)[A-Z][A-Z0-9_]*+\s*+(?:$|[,#]|:[^=]*+=)"
)


def includes_the_folder(main: str) -> bool:
    return bool(re.search(_INCLUDEDIR, main))


def is_passed_over(name: str) -> bool:
    """Tell whether sudo ignores a file of this name in the folder."""
    return "." in name or name.endswith("~")


class Sudoers:
    """Whom each rule is for, and what it allows, in the order that sudo reads them."""

    def __init__(self, files: Files, is_trusted: Callable[[str], bool]) -> None:
        def read(path: str) -> str:
            return files.read(path) or "" if is_trusted(path) else ""

        names = (name for name in files.names(FOLDER) if not is_passed_over(name))
        text = "\n".join(read(f"{FOLDER}/{name}") for name in names)
        if files.read(MAIN):  # Without it, sudo is still to be installed, and will read the folder.
            text = f"\n{text}\n".join(re.split(_INCLUDEDIR, read(MAIN)))
        self._rules = [(set(re.split(r"[\s,]+", who)), x) for who, x in re.findall(_RULE, text)]

    def in_force(self, user: str, groups: set[str]) -> list[str]:
        """Return a user's rules. One for every command overrides all before it."""
        names = {"ALL", user, f'"{user}"', *(f"%{each}" for each in groups)}
        own: list[str] = []
        for who, rule in self._rules:
            if who & names:
                own = [rule] if re.fullmatch(_FOR_EVERY_COMMAND, rule) else [*own, rule]
        return own


def is_only_for(user: str, text: str) -> bool:
    """Tell whether a file has rules, and all of them are for this user alone."""
    lines = map(str.strip, text.split("\n"))
    rules = [line for line in lines if line and not re.match("#(?!include)", line)]
    own = rf'(Defaults:)?"?{re.escape(user)}"?\s+[^\s,]'
    return bool(rules) and all(re.match(own, rule) for rule in rules)


def first_bad_line(text: str) -> int | None:
    """The number of the first line that sudo would surely reject."""
    statement, start = "", 1
    for number, line in enumerate(text.split("\n"), 1):
        line = line.removesuffix("\r")
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            statement += line[:-1]
            continue
        if not _is_statement((statement + line).strip()):
            return start
        statement, start = "", number + 1
    return None


def _is_statement(text: str) -> bool:
    if re.compile(_NOT_A_RULE).match(text):
        return True
    start = re.compile(_WHO_AND_WHERE).match(text)
    before = start and re.compile(_BEFORE_COMMAND).match(text, start.end())
    return bool(before and re.compile(_COMMAND).match(text, before.end()))
