"""A user's `doas`: rules in /etc/doas.conf."""

import re

from ebc_core.runtime import limits
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Value

_PATH = "/etc/doas.conf"
_HEADER = "# Written by early-boot-config.\n"
# One faulty line makes doas refuse everyone.
_RULE = (
    r"(?:permit|deny)(?: +(?:nopass|nolog|persist|keepenv|setenv *\{[^}\n]*\}))* +([\w.-]+)"
    r"(?: +as +[\w.-]+)?(?: +cmd +\S+(?: +args(?: .*)?)?)?"
)


def add(rules: Value, user: str, out: Translation) -> None:
    """Add the rules of a user, whose name is "" if only the node knows it."""
    text = ""
    for rule in rules.one_or_more():
        found = re.fullmatch(_RULE, line := rule.text().strip()[:1000])
        if not found or found[1] != (user or found[1]) or line != rule.text().strip():
            raise rule.error("must be a rule for this user, such as `permit nopass NAME as root`")
        text += f"{line}\n"
    # A file that is all ours can be taken back. The image's own rules must stay.
    old = limits.read_node_file(_PATH) if out.context.origin.on_node else None
    file = out.table(rules, "files", _PATH)
    if old and not old.startswith(_HEADER.encode()):
        file.setdefault("append", []).append(text)
    else:
        file |= {"contents": file.get("contents", _HEADER) + text, "mode": 0o440}
