"""Which facts may go into signed user data. Nobody has signed them, so they must not be syntax."""

import re

REFUSAL = "is not signed, so it can be used only if it is one word of letters, digits and . _ : -"
_WORD = r"(?a)(?![.-])[\w.:-]*+(?:/\d{1,3})?"  # An address may have a prefix length.


def is_plain(text: str) -> bool:
    """Tell whether this stays one value in YAML, TOML, a path and a shell."""
    return re.fullmatch(_WORD, text) is not None
