"""How each envelope and format is recognised. A new one is a module and a row.

The module has a function `read(piece, context)`, which returns the items inside the piece, lowest
priority first. It is imported only when user data needs it, since most boots need one or two.
"""

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple

from ebc_core.userdata.pieces import Context, Item, Piece

# What an editor or a heredoc may put before the first word.
_LEAD = rb"(?:\xef\xbb\xbf)?\s*+"


class _Kind(NamedTuple):
    module: str
    start: bytes  # A pattern for the start of the data.
    types: str = ""  # A pattern for the MIME types that mean this kind, where no start matches.
    noun: str = ""  # Only the formats of cloud-init have one.


_ENVELOPES = (
    _Kind("envelopes.gzip", rb"\x1f\x8b"),
    _Kind("envelopes.mime", _LEAD + rb"(?:From [^\n=]*\n)?(?i:content-[a-z-]+|mime-version):"),
    _Kind("envelopes.signed", _LEAD + rb"-----BEGIN SIGNED USER DATA-----"),
    _Kind("envelopes.age", rb"age-encryption\.org/|" + _LEAD + rb"-----BEGIN AGE ENCRYPTED FILE-"),
)
_OF_CLOUD_INIT = (
    _Kind("envelopes.template", rb"## *template: *jinja", "jinja2?", "a cloud-config template"),
    _Kind(
        "formats.cloud_config.archive",
        rb"#cloud-config-archive",
        "cloud-config-archive",
        "an archive",
    ),
    _Kind(
        "formats.plug_ins",
        rb"#cloud-config-jsonp|#part-handler|#upstart-job",
        "cloud-config-jsonp|part-handler|upstart-job",
        "a cloud-init directive",
    ),
    _Kind(
        "formats.cloud_config.reader",
        rb"(?:---\s++)?#cloud-config(?!-archive|-jsonp)",  # YAML's formatters put --- first.
        "cloud-config",
        "a cloud-config",
    ),
    _Kind(
        "envelopes.include",
        rb"#include(?:-once)?(?!\S)",
        "x-include(-once)?-url",
        "a cloud-init directive",
    ),
    _Kind(
        "formats.script",
        rb"#!|#cloud-boothook",
        "x-shellscript(-per-(boot|instance|once))?|cloud-boothook",
        "a shell script",
    ),
)
# A part of any other type may be for another program, as application/node.eks.aws is.
_OUR_TYPES = r"|text/plain|.*(toml|json|ignition|butane|gzip|gunzip|compress|octet-stream).*"
_OTHER_TYPE = _Kind("formats.other_type", b"", noun="a part for another program")


def reader_for(piece: Piece, context: Context) -> Callable[[Piece, Context], Sequence[Item]]:
    module = next((kind.module for kind in _ENVELOPES if re.match(kind.start, piece.data)), None)
    if not module and context.origin.signers and not piece.is_trusted:
        is_not_ours = _kind_of_cloud_init(piece) is _OTHER_TYPE
        module = _OTHER_TYPE.module if is_not_ours else "formats.unsigned"
    if not module and (kind := _kind_of_cloud_init(piece)):
        from ebc_core.userdata.formats import foreign

        if not foreign.is_toml_or_json_of_ours(piece):
            if context.origin.at_boot:
                foreign.leave_to_cloud_init(piece, kind.noun)
            module = kind.module
    if not module and _is_butane(piece.data):
        module = "formats.butane.reader"
    if not module:
        module = "formats.json" if re.match(_LEAD + rb"\{", piece.data) else "formats.toml"
    read: Callable[[Piece, Context], Sequence[Item]] = import_module(f"{__package__}.{module}").read
    return read


def is_last_resort(read: Callable[[Piece, Context], Sequence[Item]]) -> bool:
    """Tell whether this reader gets all the data that no other has recognised."""
    return read.__module__.endswith(("formats.json", "formats.toml", "formats.unsigned"))


def _is_butane(data: bytes) -> bool:
    """Tell whether this is YAML with Butane's `variant` among its outermost keys."""
    if b"variant" not in data:
        return False
    data = data.removeprefix(b"\xef\xbb\xbf")
    first = re.search(rb"(?m)^( *+)(?!---|%YAML)([^#\s].*)", data)
    if not first or not re.match(rb"[\"']?[\w-]++[\"']? *+:", first[2]):
        return False
    key = rb"(?mi)^%s[\"']?(?:%s)[\"']? *+:"
    variant = key % (first[1], b"variant")
    if re.search(variant + rb"[ \t\"']*+(fcos|flatcar|openshift|r4e|fiot)\b", data):
        return True
    section = key % (first[1], b"passwd|systemd|ignition")  # With these, the variant is a typo.
    return bool(re.search(variant, data) and re.search(section, data))


def _kind_of_cloud_init(piece: Piece) -> _Kind | None:
    """Return which of cloud-init's formats a piece has, or None.

    The first line counts for more than the declared type, which is often wrong.
    """
    if re.match(_LEAD + rb"(?:#(?![ \t#\r\n])|(?i:## *template)|---)", piece.data):
        for kind in _OF_CLOUD_INIT:
            if re.match(_LEAD + b"(?i:%s)" % kind.start, piece.data):
                return kind
    if not piece.declared_type:
        return None
    for kind in _OF_CLOUD_INIT:
        if re.fullmatch(f"text/(?:{kind.types})", piece.declared_type):
            return kind
    return None if re.fullmatch(_OUR_TYPES, piece.declared_type) else _OTHER_TYPE
