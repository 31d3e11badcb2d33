"""CD images."""

import hashlib
import io
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from unittest import mock

import pycdlib

from ebc_core.runtime import files
from ebc_core.runtime.errors import BadUsage
from ebc_publish import payload

# Only base64 is put into this, and base64 needs no escaping.
_ENVIRONMENT = """\
<?xml version="1.0" encoding="UTF-8"?>
<Environment xmlns="{namespace}" xmlns:oe="{namespace}" oe:id="">
  <PropertySection>
    <Property oe:key="user-data" oe:value="{value}"/>
  </PropertySection>
</Environment>
"""
_NAMESPACE = "http://schemas.dmtf.org/ovf/environment/1"
_DATE = 946_684_800.0  # 2000-01-01. Every date on a disc is this one, so that images are the same.


def plain(data: bytes) -> bytes:
    return _image("USER_DATA", {"user-data": data})


def ovf_environment(data: bytes) -> bytes:
    environment = _ENVIRONMENT.format(namespace=_NAMESPACE, value=payload.packed(data))
    return _image("OVF ENV", {"ovf-env.xml": environment.encode()})


def nocloud_seed(data: bytes) -> bytes:
    """The instance ID follows from the user data, so cloud-init takes other data as new."""
    meta_data = f"instance-id: iid-{hashlib.sha256(data).hexdigest()[:16]}\n"
    return _image("cidata", {"meta-data": meta_data.encode(), "user-data": data})


def _image(label: str, contents: dict[str, bytes]) -> bytes:
    disc, result = pycdlib.PyCdlib(), io.BytesIO()
    with _stopped_clock():
        disc.new(vol_ident=label, app_ident_str="ebc-publish", joliet=3, rock_ridge="1.09")
        for name, data in contents.items():
            stem, _, extension = name.upper().replace("-", "_").partition(".")
            disc.add_fp(
                io.BytesIO(data),
                len(data),
                f"/{stem[:8]}.{extension};1",
                rr_name=name,
                joliet_path=f"/{name}",
                file_mode=0o100400,
            )
        disc.write_fp(result)
    return result.getvalue()


@contextmanager
def _stopped_clock() -> Iterator[None]:
    """pycdlib stamps each record with the local time, and has no option for another."""
    with (
        mock.patch("time.time", return_value=_DATE),
        mock.patch("time.localtime", return_value=time.gmtime(_DATE)),
    ):
        yield


def save(content: bytes, path: str, inputs: Sequence[str]) -> None:
    if path == "-":
        if sys.stdout.isatty():
            raise BadUsage("--output - would write the image to a terminal; redirect it")
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise BadUsage(f"--output: there is no folder {folder}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadUsage(f"--output: {path} is not a regular file; for stdout, give -")
    if target in map(os.path.realpath, inputs):
        raise BadUsage(f"--output: {path} is one of the input files; name another")
    with files.lock(folder):
        files.write(target, content)
