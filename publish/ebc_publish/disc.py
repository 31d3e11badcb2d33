"""CD images."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import pycdlib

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


def nocloud_seed(contents: dict[str, bytes]) -> bytes:
    return _image("cidata", contents)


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
    """Stop the clock, since pycdlib stamps each record with the time and has no option for it."""
    with (
        mock.patch("time.time", return_value=_DATE),
        mock.patch("time.localtime", return_value=time.gmtime(_DATE)),
    ):
        yield
