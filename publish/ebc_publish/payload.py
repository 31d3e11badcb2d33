"""The files on the command line as one document, which a node decodes to what `check` gives."""

import base64
import codecs
import gzip
import hashlib
import json
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ebc_core.runtime import limits, log
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.settings import toml_writer
from ebc_core.settings.tree import KeyPath, Table, dotted, lookup
from ebc_core.userdata import unverified
from ebc_core.userdata.decode import decode
from ebc_core.userdata.envelopes.gzip import GZIP_MAGIC, gunzip
from ebc_core.userdata.formats.ignition.config import is_empty
from ebc_core.userdata.named_files import load_files
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import SEPARATOR
from ebc_publish import stub
from ebc_publish.wrapping import Wrapping

_TOGETHER = "the files together"


class Payload(NamedTuple):
    data: bytes
    generation: int | None  # 2 or 3 for a document that Ignition itself can read.


def load(
    names: Sequence[str], files_dir: str | None = None, wrapping: Wrapping | None = None
) -> Payload:
    inputs, settings = load_files(names, origin=(origin := Origin(files_dir=files_dir)))
    inputs = [(name, origin.as_ignition.get(name, data)) for name, data in inputs]
    with log.errors_only():  # Decoding again would repeat each warning.
        blank = [each for each in inputs if decode(each[1], each[0], fetch=False) is None]
        documents = [_without_bom(each[1]) for each in inputs if each not in blank]
        absence = f"there is no user data in {', '.join(name for name, _ in blank)}"
        if not documents:
            raise Failure(f"{absence}, so nothing was published")
        data = documents[0] if len(documents) == 1 else _layered(documents, settings)
    if blank:
        log.warn(absence)  # As when a command earlier in the pipeline has failed.
    if wrapping and any(wrapping):
        for fault in unverified.find(parse(settings)) if wrapping.key else ():
            log.warn(f"an image with allowed signers refuses this: {fault}")
        return Payload(wrapping.around(data), None)
    payload = Payload(data, _generation(data))
    if not payload.generation and all(map(_generation, documents)):
        log.warn(
            "Ignition's own rules may combine these configs otherwise than `check` does, "
            "so they are published in a form that only early-boot-config reads"
        )
    return payload


def packed(data: bytes) -> str:
    """Return the data as gzip+base64. It is unpacked first, since other readers undo one gzip."""
    return base64.b64encode(gzip.compress(unpacked(data), mtime=0)).decode()


def unpacked(data: bytes, source: str = "the user data") -> bytes:
    budget = Budget()
    budget.charge(len(data), source)
    for _ in range(limits.NESTING):
        if not data.startswith(GZIP_MAGIC):
            break
        data = gunzip(data, source, budget)
    return data


def envelope(documents: Sequence[bytes]) -> bytes:
    """MIME parts that layer in order."""
    boundary = hashlib.sha256(b"".join(documents)).hexdigest()[:32].encode()
    lines = [b"MIME-Version: 1.0", b'Content-Type: multipart/mixed; boundary="%s"' % boundary, b""]
    for part in [each for data in documents for each in (SEPARATOR, unpacked(data))][1:]:
        # Text stays legible, and compresses, unless MIME would take its end for a line break.
        encoding, body = (b"base64", base64.encodebytes(part)) if b"\r" in part else (b"8bit", part)
        lines += [b"--" + boundary, b"Content-Transfer-Encoding: " + encoding, b"", body]
    return b"\n".join([*lines, b"--%s--\n" % boundary])


def _without_bom(data: bytes) -> bytes:
    """Take an editor's byte order mark off an Ignition config, since Ignition refuses it."""
    plain = unpacked(data)
    has_mark = plain.startswith(codecs.BOM_UTF8) and _ignition(data)
    return plain.removeprefix(codecs.BOM_UTF8) if has_mark else data


def _layered(documents: list[bytes], settings: Table) -> bytes:
    """One document for all of them: the first form that decodes back to `settings`."""
    for form in _portable_forms(documents, settings):
        with suppress(Failure):
            if not _first_difference(decode(form, _TOGETHER, fetch=False), settings):
                return form
    form = envelope(documents)
    if path := _first_difference(decode(form, _TOGETHER, fetch=False), settings):
        raise Failure(
            f"{dotted(path)} would not layer on the machine as it does in `check`; "
            "set it in only one of the files"
        )
    return form


def _portable_forms(documents: list[bytes], settings: Table) -> Iterator[bytes]:
    """Forms that Ignition or Bottlerocket read too. Neither can carry a reference to a URL."""
    if not all(map(_has_no_references, documents)):
        return
    generations = set(map(_generation, documents))
    if len(generations) == 1 and (generation := generations.pop()):
        yield stub.parent(generation, [unpacked(data) for data in documents]).encode()
    toml_writer.require()  # Going on to MIME would make the output depend on what is installed.
    with suppress(Failure):
        yield toml_writer.dumps({"settings": settings}).encode()


def _has_no_references(data: bytes) -> bool:
    """Whether it is certain that a valid document refers to no other."""
    if config := _ignition(data):
        return is_empty(lookup(config, "ignition", "config"))
    for loads in (tomllib.loads, json.loads):
        with suppress(ValueError):
            return "settings" in loads(unpacked(data).decode("utf-8-sig"))
    return False  # An envelope, an include or a template may hold anything.


def _ignition(data: bytes) -> Table | None:
    try:
        config: Table = json.loads(unpacked(data))
    except ValueError:
        return None
    return config if "ignition" in config else None


def _generation(data: bytes) -> int | None:
    config = _ignition(data)
    return int(config["ignition"]["version"][0]) if config else None


def _first_difference(one: object, other: object, path: KeyPath = ("settings",)) -> KeyPath:
    """The first key at which two values differ, or nothing."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return () if one == other else path
    found = (_first_difference(one.get(key), other.get(key), (*path, key)) for key in one | other)
    return next(filter(None, found), ())
