"""The usual mistakes in a sudoers file. A workstation may have no visudo, or another version."""

import re

_NOT_A_RULE = re.compile(
    r"#|$|@include(dir)?\s+\S|Defaults[\s:@>!]|(User|Runas|Host|Cmn?d)_Alias\s"
)
_WHO_AND_WHERE = re.compile(r"[^\s=]++\s++[^\s=][^=]*+=\s*+")
_TAG = r"(?:(?:NO)?(?:PASSWD|EXEC|FOLLOW|MAIL|SETENV|INTERCEPT)|(?:NO)?LOG_(?:IN|OUT)PUT)"
# Up to the first command: whom to run as, options such as CWD=/, and tags.
_BEFORE_COMMAND = re.compile(rf"(?:\([^()]*\)\s*)?(?:[A-Z]+=\S+\s+)*(?:{_TAG}\s*:\s*)*[!\s]*")
_COMMAND = re.compile(
    rf"/|\^|sha\d+\s*:|(?:sudoedit|list)\b|(?!{_TAG}\b)[A-Z][A-Z0-9_]*+\s*+(?:$|[,#]|:[^=]*+=)"
)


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
    if _NOT_A_RULE.match(text):
        return True
    start = _WHO_AND_WHERE.match(text)
    before = start and _BEFORE_COMMAND.match(text, start.end())
    return bool(before and _COMMAND.match(text, before.end()))
