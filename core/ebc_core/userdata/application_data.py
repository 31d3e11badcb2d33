"""User data that is meant for a program on the machine, such as ROLE=web, and not for us."""

import re

from ebc_core.runtime.encoding import from_base64
from ebc_core.settings import index

# Signs of one of our formats with a mistake in it, or of a server's error page in its place.
_SIGNS = (
    r"(?im)\A\x1f\x8b|^\W{0,8}?(#!|#\s*(cloud[-_ ]?(conf|boot|init)|include)|#+ *template:)",
    r"(?im)^[ \t]*+(content-type|mime-version):|<!doctype html|<html",
    r"-(BEGIN|END) (SIGNED USER DATA|SSH SIGNATURE|AGE ENCRYPTED FILE)-|age-encryption\.org/",
    r"(?m)^variant: *(fcos|flatcar|openshift|r4e|fiot)",
    r"""(?m)^[ \t\[]*+(motd[ \t]*=|(provision|kernel|kubernetes|cluster)[.\]]|network\.\w)""",
    r'"(provision|motd|passwd|systemd|runcmd|write_files|ssh_authorized_keys)"\s*:',
)
_KEY = r"""(?m)(?:^|[{,])[ \t\["'\u201c]*+(\w{6,10})["'\u201d]?[ \t]*+(?:[\].=:]|$)"""


def is_for_an_application(data: bytes) -> bool:
    """Tell whether data that could not be read shows no sign of having been meant for us."""
    start = data[:65536].replace(b"\0", b"").decode("latin-1").lstrip("\xef\xbb\xbf\xff\xfe")
    if any(re.search(sign, start) for sign in _SIGNS) or _has_key_of_ours(start):
        return False
    sample = "".join(start.split())
    try:
        inner = from_base64(sample[: len(sample) // 4 * 4].encode())
    except ValueError:
        return True
    return not inner or is_for_an_application(inner)


def _has_key_of_ours(text: str) -> bool:
    """Look for a word like `settings` or `ignition`, or for our keys without their heading."""
    import difflib

    from ebc_core.userdata.formats.cloud_config.keys import REFUSED, TRANSLATED

    words = {word.lower() for word in re.findall(_KEY, text)}
    if any(difflib.get_close_matches(ours, words, cutoff=0.8) for ours in ("settings", "ignition")):
        return True
    yaml_keys = set(re.findall(r"(?m)^([\w-]++):(?!\S)", text))
    toml_keys = set(re.findall(r"(?m)^\[?([\w-]++) *+[.=\]]", text))
    pairs = ((yaml_keys, TRANSLATED | REFUSED), (toml_keys, index.SECTION_OF))
    return any(2 * len(keys.intersection(ours)) > len(keys) for keys, ours in pairs)
