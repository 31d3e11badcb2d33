"""User data in cloud-init's formats."""

from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.userdata.decode import decode

APPEND = "list(append)+dict(no_replace,recurse_list)+str()"
# Of the password "first".
HASH = "$6$s$d43/SDP./grcXc37Bthc8aA2FrEVTDpSWUE2LaVCKY1YzBFKTDBrMbd7SPTNLRtyasGtg5Qox8GwK.rwAwY141"


def script(word):
    return f"#!/bin/sh\necho {word} >>/trace\n"


def mime(*parts):
    """Each part is its text, or a tuple of the text, its type and more headers."""
    lines = ['Content-Type: multipart/mixed; boundary="b"', "MIME-Version: 1.0", ""]
    for part in parts:
        text, kind, *headers = (part, "text/plain") if isinstance(part, str) else part
        lines += ["--b", f"Content-Type: {kind}", *headers, "", text]
    return "\n".join([*lines, "--b--\n"])


def provision(text, origin=None):
    """What user data gives under `provision`, once it has been validated."""
    settings = decode(text.encode(), "in", fetch=False, origin=origin) or {}
    return validated([Layer("in", "in", settings)]).get("provision", {})


def translated(text):
    """The same for the body of a cloud-config. Its first line is line 2."""
    return provision(f"#cloud-config\n{text}\n")
