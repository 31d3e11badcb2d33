"""CD images."""

import io
import os
import sys
from collections.abc import Sequence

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


def image(data: bytes, as_ovf: bool) -> bytes:
    label, name, short_name = "USER_DATA", "user-data", "USER_DAT."
    if as_ovf:
        label, name, short_name = "OVF ENV", "ovf-env.xml", "OVF_ENV.XML"
        data = _ENVIRONMENT.format(namespace=_NAMESPACE, value=payload.packed(data)).encode()
    disc = pycdlib.PyCdlib()
    disc.new(vol_ident=label, joliet=3, rock_ridge="1.09")
    disc.add_fp(
        io.BytesIO(data),
        len(data),
        f"/{short_name};1",
        rr_name=name,
        joliet_path=f"/{name}",
        file_mode=0o100400,
    )
    result = io.BytesIO()
    disc.write_fp(result)
    return result.getvalue()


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
