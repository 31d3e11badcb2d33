"""Telling an empty NTFS from one with files. Most cloud kernels cannot mount either."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

_FILE_NAME, _DATA, _END = 0x30, 0x80, 0xFFFFFFFF
_ROOT_FOLDER, _FIRST_OWN_RECORD, _SHORT_NAME = 5, 16, 2
_LARGEST_EMPTY_TABLE = 16 << 20
_FROM_AZURE = ("dataloss_warning_readme.txt", "system volume information")


def is_empty(path: str) -> bool:
    """Tell whether the top folder holds only what Azure puts there. A damaged one is not empty."""
    with suppress(OSError, ValueError, IndexError, struct.error), open(path, "rb") as device:
        return all(name.lower() in _FROM_AZURE for name in _top_names(device))
    return False


def _top_names(device: BinaryIO) -> Iterator[str]:
    """Yield the names in the top folder, from the master file table."""
    sector, sectors, first_cluster, length = struct.unpack("<11xHB34xQ8xb", device.read(65))
    cluster = sector * (sectors if sectors <= 128 else 1 << (256 - sectors))
    size = length * cluster if length > 0 else 1 << -length
    if not 512 <= size <= 4096:
        raise ValueError
    device.seek(first_cluster * cluster)
    (data,) = _attributes(_mended(device.read(size)), _DATA)
    table = b""
    for start, count in _runs(data[struct.unpack_from("<H", data, 32)[0] :]):
        if len(table) + count * cluster > _LARGEST_EMPTY_TABLE:
            raise ValueError
        device.seek(start * cluster)
        table += device.read(count * cluster)
    if len(table) < (used := struct.unpack_from("<Q", data, 56)[0]):
        raise ValueError
    for place in range(_FIRST_OWN_RECORD * size, used, size):
        record = table[place : place + size]
        is_in_use = record.startswith(b"FILE") and record[22] & 1
        for attribute in _attributes(_mended(record), _FILE_NAME) if is_in_use else ():
            name = attribute[struct.unpack_from("<H", attribute, 20)[0] :]
            if int.from_bytes(name[:6], "little") == _ROOT_FOLDER and name[65] != _SHORT_NAME:
                yield name[66 : 66 + 2 * name[64]].decode("utf-16-le")


def _mended(record: bytes) -> bytes:
    """Put back the last two bytes of each sector, which a record keeps in its header."""
    place, whole = struct.unpack_from("<H", record, 4)[0], b""
    for start in range(0, len(record), 512):
        place += 2
        whole += record[start : start + 510] + record[place : place + 2]
    return whole


def _attributes(record: bytes, wanted: int) -> Iterator[bytes]:
    place = struct.unpack_from("<H", record, 20)[0]
    while (kind := struct.unpack_from("<I", record, place)[0]) != _END:
        if not (length := struct.unpack_from("<I", record, place + 4)[0]):
            raise ValueError
        if kind == wanted:
            yield record[place : place + length]
        place += length


def _runs(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the first cluster and the number of clusters of each piece of a file."""
    start = 0
    while data[0]:
        middle = 1 + data[0] % 16
        end = middle + data[0] // 16
        start += int.from_bytes(data[middle:end], "little", signed=True)
        yield start, int.from_bytes(data[1:middle], "little")
        data = data[end:]
