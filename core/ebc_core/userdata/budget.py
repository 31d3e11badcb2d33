"""The size limit that all the documents of one source share."""

from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits

GZIP_MAGIC = b"\x1f\x8b"


class Budget:
    def __init__(self) -> None:
        self.room = limits.USER_DATA
        self._unpacked = 0

    def charge(self, size: int, source: str) -> None:
        self.room -= size
        if self.room < 0:
            raise Failure(f"{source}: {limits.TOO_LARGE}")

    def gunzip(self, data: bytes, source: str) -> bytes:
        """Decompress data that has been charged, and charge the result in its place."""
        import gzip
        import io
        import zlib

        self.room += len(data)
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(self.room + 1)
        except (OSError, EOFError, zlib.error):
            raise Failure(
                f"{source}: the gzip data is damaged or cut short; "
                "was it passed through something that takes only text?"
            ) from None
        self.charge(len(data), source)
        self._unpacked += len(data)
        if self._unpacked > limits.UNPACKED:
            raise Failure(
                f"{source}: its layers of gzip are together over the limit of "
                f"{limits.UNPACKED >> 20} MiB; compress it once"
            )
        return data
