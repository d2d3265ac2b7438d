"""Reads the outbox, the logs and the pins of Lull 0.1.0 and 0.2.0, as lines for a new journal."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from chain.address import parse_address
from chain.transaction import BODIES, Body, Cancel, Fence, Transfer
from wallet.files import make_directory, newer_format, write_whole
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE, line_of
from wallet.journal.records import Attempt, Decision, Loss, Origin, Pin, Record, id_of, record_line

_LAST_VERSION = 2
_RECORD_SUFFIX = ".record.jsonl"
_START = re.compile(rb'\{"version":(\d+),"length":(\d+),"crc":(\d+),"data":')


class _Attempt(Struct):
    raw: bytes
    fate: str = ""  # Format 2.
    copies: int = 0  # Format 1.


class _Entry(Struct):
    """A payment in the outbox. Format 1 has `to` and the fields after it in place of `body`."""

    id: str
    sender: str
    state: str = ""
    reason: str = ""
    attempts: Sequence[_Attempt] = ()
    body: Any = None
    origin: dict[str, Any] | None = None
    to: bytes = b""
    amount: int = 0
    memo: str = ""
    key: str = ""
    fence: Fence | None = None
    source: dict[str, Any] | None = None


class _Line(Struct):
    """Any line of any of the older files."""

    version: int = 0
    ids: Sequence[str] | None = None  # Of all the entries in its file.
    kind: int = 0
    entry: _Entry | None = None
    payments: Sequence[_Entry] = ()
    closed: Sequence[str] = ()
    decisions: Sequence[Decision] = ()
    sender: str = ""
    origin: dict[str, Any] | None = None
    items: Sequence[tuple[int, Raw, int]] = ()  # What was paid: a kind, a body and a row's line.


def shut_out_older_versions(home: Path, chain_id: bytes) -> None:
    """Writes a file that older versions refuse, since they cannot see the journal's attempts."""
    notice = b'{"version":%d}\n' % kinds.FORMAT_VERSION
    write_whole(home / "outbox" / chain_id.hex() / kinds.NOTICE_FILE, notice, overwrite=True)


def move_doubts(home: Path, chain_id: bytes, directory: Path) -> None:
    """Moves the records of commands that ended in doubt. Their key is now part of their name."""
    for path in (home / "outbox" / chain_id.hex() / "doubts").glob("[0-9a-f]*"):
        with suppress(FileNotFoundError):  # Another process is moving them too.
            if (key := path.read_bytes()).isalnum():
                make_directory(directory)
                path.rename(directory / f"{path.name}-{key.decode()}")


def older_lines(home: Path, chain_id: bytes) -> Iterator[bytes]:
    """Yields the old records as lines. Settled ones come first, so they close no later doubt."""
    name = chain_id.hex()
    yield from _paid(home / "paid" / f"{name}.jsonl", chain_id, kinds.PAID)
    for line in _read(home / "outbox" / name / "decisions.jsonl"):
        for made in line.decisions if line else ():
            yield line_of(
                kinds.FAILED if made.decision == "not_paid" else kinds.DECIDED, made.id, made
            )
    yield from _paid(home / "paid" / "once-in-doubt" / f"{name}.jsonl", chain_id, kinds.FOUND)
    files = (
        path
        for path in (home / "outbox" / name).glob("[sr][eu]n*-*")
        if path.name != kinds.NOTICE_FILE
    )
    for path in sorted(files, key=lambda path: (_RECORD_SUFFIX in path.name, path.name)):
        yield from _unsettled(path, chain_id) if path.suffix == ".jsonl" else ()
    notes = sorted((home / "pins" / name).glob("*.note"))
    texts = [path.read_bytes().decode(errors="replace") for path in notes]
    for number, text in enumerate(texts):
        yield line_of(kinds.PIN, f"0-{number}", Pin(text))
    yield line_of(kinds.IMPORTED, "-", texts)


def _paid(path: Path, chain_id: bytes, kind: str) -> Iterator[bytes]:
    """Yields the old log of paid orders. It has no times, so the file's own time is used."""
    time_ms = path.stat().st_mtime_ns // 1_000_000 if path.exists() else 0
    for line in _read(path):
        if not line:
            yield line_of(kind, "-")  # It holds no record, so a restore counts it as damaged.
            continue
        for number, data, row in line.items:
            body: Body = msgspec.json.decode(data, type=BODIES[number])
            origin = _origin(line.origin and {**line.origin, "line": row})
            record = Record(line.sender, body, origin, time_ms=time_ms)
            identity = id_of(chain_id, parse_address(line.sender), body)
            is_cancel = isinstance(body, Cancel)
            yield record_line(kinds.CANCELLED if is_cancel else kind, identity, record)


def _unsettled(path: Path, chain_id: bytes) -> Iterator[bytes]:
    entries, listed, is_damaged = defaultdict[str, list[_Entry]](list), None, False
    for line in _read(path):
        if not line:
            is_damaged = True
            continue
        listed = listed if line.ids is None else line.ids
        if entry := line.entry:
            entry.body = msgspec.convert(entry.body, BODIES[line.kind])
            entries[entry.id].append(entry)
        for entry in line.payments:
            entry.body = Transfer(entry.to, entry.amount, entry.memo, entry.key, entry.fence)
            entries[entry.id].append(entry)
        for closed in line.closed:
            entries.pop(closed, None)
    for held in entries.values():  # Each version of an entry repeats the attempts before it.
        lines = (_lines_of(entry, chain_id, is_last=entry is held[-1]) for entry in held)
        yield from dict.fromkeys(chain.from_iterable(lines))
    lost = set(listed or ()) - entries.keys()
    is_unlisted = listed is None and (is_damaged or _RECORD_SUFFIX in path.name)
    for identity in sorted(lost | ({"any"} if is_unlisted else set())):
        # A settle's id has changed, so one that is lost can no longer be identified.
        yield line_of(kinds.DAMAGED, identity if len(identity) == 16 else UNREADABLE)


def _lines_of(entry: _Entry, chain_id: bytes, is_last: bool) -> Iterator[bytes]:
    identity = id_of(chain_id, parse_address(entry.sender), entry.body)
    origin = _origin(entry.origin or entry.source)
    for attempt in entry.attempts:
        if attempt.copies or attempt.fate in ("sent", "signed"):
            signed = Attempt(attempt.raw, origin, in_file=attempt.fate == "signed")
            yield line_of(kinds.SIGNED, identity, signed)
    if is_last and entry.state == "parked" and (origin or entry.reason == Loss.LOST):
        kind = kinds.UNDONE if isinstance(entry.body, Cancel) else kinds.PARKED
        record = Record(entry.sender, entry.body, origin, reason=entry.reason)
        yield record_line(kind, identity, record)
    elif is_last and not origin:
        yield line_of(kinds.LEFT, identity, entry.reason)


def _origin(fields: dict[str, Any] | None) -> Origin | None:
    if not fields:
        return None
    options = {name: value for name, value in fields.items() if value is not None}
    return Origin(options.pop("run"), options.pop("path"), options.pop("line"), options)


def _read(path: Path) -> Iterator[_Line | None]:
    """Yields a file's lines, with None for a damaged one. A torn line is skipped."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for raw in file:
            if (raw := raw.rstrip(b"\n")) and not _is_torn(raw):
                yield _decode(raw, path)


def _is_torn(raw: bytes) -> bool:
    if (start := _START.match(raw)) and int(start[1]) == _LAST_VERSION:
        is_sound = crc32(raw[start.end() : -1]) == int(start[3])
        return not is_sound and len(raw) - start.end() <= int(start[2])
    try:
        msgspec.json.decode(raw, type=Raw)
    except msgspec.DecodeError:
        return raw.startswith(b'{"version":1,') or b"}" not in raw
    return False


def _decode(raw: bytes, path: Path) -> _Line | None:
    start = _START.match(raw)
    is_summed = bool(start and crc32(raw[start.end() : -1]) == int(start[3]))
    data = raw[start.end() : -1] if start and is_summed else raw
    try:
        line = msgspec.json.decode(data, type=_Line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if line.version > _LAST_VERSION:
        raise newer_format(path, line.version, _LAST_VERSION)
    return line if is_summed or line.version == 1 else None
