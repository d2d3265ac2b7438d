"""The format of the journal's lines, which tells a torn write from later damage.

    KIND ID LENGTH DATA_CRC HEAD_CRC JSON

The first four fields, the line's head, have a checksum of their own. So damage to the JSON is known
to concern only that id.
"""

import re
from binascii import hexlify
from collections.abc import Iterable, Iterator
from zlib import crc32

import msgspec
from msgspec import Struct

UNREADABLE = "unreadable"  # The kind and the id of a line whose head is damaged.

_START_OF_A_HEAD = re.compile(rb"[a-z]*( [0-9a-f-]*){0,4}")
_encode = msgspec.json.Encoder().encode


class Line(Struct, frozen=True, gc=False):
    """One line of the journal. `data` is its JSON, or None if that is damaged."""

    kind: str
    id: str
    data: bytes | None
    raw: bytes


def line_of(kind: str, identity: str, value: object = None) -> bytes:
    data = _encode(value)
    head = f"{kind} {identity} {len(data)} ".encode() + checksum(data)
    return b" ".join([head, checksum(head), data])


def checksum(data: bytes) -> bytes:
    """Returns the CRC-32 as eight hex digits."""
    return hexlify(crc32(data).to_bytes(4))


def joined(lines: Iterable[bytes]) -> bytes:
    """Returns the bytes of one write. A leading newline keeps them apart from any torn line."""
    return b"\n%b\n" % b"\n".join(lines)


def pattern_of(*kinds: str) -> re.Pattern[bytes]:
    """Returns a pattern that finds the lines of these kinds, or every line if none is given."""
    start = b"(?:%b) " % "|".join(kinds).encode() if kinds else rb"[^\n]"
    return re.compile(rb"\n(%b.*)" % start)


def parse_lines(data: bytes, pattern: re.Pattern[bytes]) -> Iterator[Line]:
    """Yields the matching lines. It skips a torn line, which was never synced or relied on."""
    for raw in pattern.findall(data):
        if line := _parse(raw.rstrip(b"\0")):  # A power cut may leave zeros for unsynced bytes.
            yield line


def _parse(raw: bytes) -> Line | None:
    fields = raw.split(b" ", 5)
    if len(fields) == 6:
        kind, identity, length, data_crc, head_crc, data = fields
        if head_crc == checksum(b" ".join(fields[:4])):
            if len(data) < int(length):
                return None
            if len(data) == int(length):
                is_sound = data_crc == checksum(data)
                return Line(kind.decode(), identity.decode(), data if is_sound else None, raw)
    return None if _START_OF_A_HEAD.fullmatch(raw) else Line(UNREADABLE, UNREADABLE, None, raw)
