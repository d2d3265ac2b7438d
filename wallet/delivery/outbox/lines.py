"""Lines of JSON, each with a length and a checksum, so that a torn one differs from a damaged one.

Format 1 had neither. Its lines begin with `{"version":1,`, and are read as they stand.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar
from zlib import crc32

import msgspec

from wallet.files import newer_format

FORMAT_VERSION = 2

_START = re.compile(rb'\{"version":(\d+),"length":(\d+),"crc":(\d+),"data":')

T = TypeVar("T")


class Bad(Enum):
    """Why a line cannot be read."""

    TORN = auto()  # A kill cut it short before it was synced, so nothing ever relied on it.
    DAMAGED = auto()


class _Version(msgspec.Struct):
    version: int


def line_of(value: object) -> bytes:
    """It begins with a line end, so that it never joins what a kill left half written."""
    data = msgspec.json.encode(value)
    return b'\n{"version":%d,"length":%d,"crc":%d,"data":%b}' % (
        FORMAT_VERSION,
        len(data),
        crc32(data),
        data,
    )


def read_lines(path: Path, shape: type[T], format_1: type[T]) -> Iterator[T | Bad]:
    """Raises `BadInput` for a newer format, and `FileNotFoundError`."""
    with path.open("rb") as file:
        for line in file:
            if line := line.rstrip(b"\n"):
                yield _decode(line, shape, format_1, path)


def _decode(line: bytes, shape: type[T], format_1: type[T], path: Path) -> T | Bad:
    try:
        if start := _START.match(line):
            data, length = line[start.end() : -1], int(start[2])
            # Whatever its version says, which may be the damage. So a later format must sum anew.
            if crc32(data) == int(start[3]):
                return msgspec.json.decode(data, type=shape)
            if int(start[1]) == FORMAT_VERSION:
                return Bad.TORN if len(line) - start.end() <= length else Bad.DAMAGED
        version = msgspec.json.decode(line, type=_Version).version
        if version == 1:
            return msgspec.json.decode(line, type=format_1)
    except (msgspec.ValidationError, UnicodeDecodeError):
        return Bad.DAMAGED
    except msgspec.DecodeError:
        is_cut = line.startswith(b'{"version":1,') or b"}" not in line
        return Bad.TORN if is_cut else Bad.DAMAGED
    if version <= FORMAT_VERSION:
        return Bad.DAMAGED
    raise newer_format(path, version, FORMAT_VERSION)
