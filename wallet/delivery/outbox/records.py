"""A file of the outbox: some payments as they stood at one moment. It is never changed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from chain.transaction import BODIES, Fence, Transfer
from wallet.delivery.outbox.lines import Bad, line_of, read_lines
from wallet.delivery.payment import Attempt, Errand, Fate, Origin
from wallet.delivery.states import LOST, State

SUFFIX = ".record.jsonl"
ANY_PAYMENT = "any"  # In `lost`, where not even the ids are left.

# For each kind, an errand whose body is known to be of that kind.
_DECODERS: list[msgspec.json.Decoder[Any]] = [
    msgspec.json.Decoder(msgspec.defstruct("Entry", [("body", body)], bases=(Errand,)))
    for body in BODIES
]


class Record(Struct, frozen=True):
    """`lost` holds the ids of the payments whose lines are damaged or missing."""

    entries: Sequence[Errand]
    lost: frozenset[str] = frozenset()


class _Line(Struct, omit_defaults=True, gc=False):
    """The first has only `ids`, so that damage to any other is known to concern just its own."""

    ids: Sequence[str] | None = None
    kind: int = 0
    entry: msgspec.Raw = msgspec.Raw(b"null")


def token_of(entry: Errand) -> int:
    """Of the runner that wrote it, if it is a row. A higher one has fenced that runner out."""
    return entry.fence.token if entry.origin and entry.fence else 0


def merged(entries: Sequence[Errand]) -> Errand:
    """One payment's entries, oldest first, as the newest with every attempt that any holds.

    What a restore has lost stays that, however later attempts at it have gone.
    """
    newest, attempts = entries[0], dict[str, Attempt]()
    for entry in entries:
        if newest.reason != LOST and not 0 < token_of(entry) < token_of(newest):
            newest = entry
        attempts |= {attempt.hash: attempt for attempt in entry.attempts}
    return newest if len(entries) == 1 else replace(newest, attempts=(*attempts.values(),))


def encode_record(record: Record) -> bytes:
    ids = [*(entry.id for entry in record.entries), *sorted(record.lost)]
    lines = ({"kind": entry.body.kind, "entry": entry} for entry in record.entries)
    return line_of({"ids": ids}) + b"".join(map(line_of, lines))


def read_record(path: Path) -> Record:
    """Raises `BadInput` for a newer format, and `FileNotFoundError`."""
    if not path.name.endswith(SUFFIX):
        return _read_journal(path)
    lines = list(read_lines(path, _Line, _Line))
    sound = [line for line in lines if not isinstance(line, Bad)]
    entries = [_DECODERS[line.kind].decode(line.entry) for line in sound if line.ids is None]
    if (ids := next((line.ids for line in sound if line.ids is not None), None)) is not None:
        return Record(entries, frozenset(ids) - {entry.id for entry in entries})
    return Record(entries, frozenset([ANY_PAYMENT]))


# Format 1: a journal, in which later lines amend and close the payments of earlier ones.


class _JournalAttempt(Struct):
    raw: bytes
    hash: str
    nonce: int
    expires_ms: int
    copies: int = 0
    refusals: int = 0

    def attempt(self) -> Attempt:
        fate: Fate = "sent" if self.copies else "refused" if self.refusals else "unsent"
        times = max(1, self.copies + self.refusals)
        return Attempt(self.raw, self.hash, self.nonce, self.expires_ms, fate, times)


class _JournalPayment(Struct):
    id: str
    sender: str
    key: str
    to: bytes
    amount: int
    memo: str = ""
    fence: Fence | None = None
    source: Origin | None = None
    state: str = "open"
    reason: str = ""
    attempts: Sequence[_JournalAttempt] = ()

    def entry(self) -> Errand:
        body = Transfer(self.to, self.amount, self.memo, self.key, self.fence)
        state = State.PARKED if self.state == "parked" else State.IN_DOUBT
        attempts = tuple(each.attempt() for each in self.attempts)
        return Errand(self.id, self.sender, body, self.source, state, self.reason, attempts)


class _JournalLine(Struct):
    payments: Sequence[_JournalPayment] = ()
    closed: Sequence[str] = ()


def _read_journal(path: Path) -> Record:
    held: dict[str, list[Errand]] = {}
    is_damaged = False
    for line in read_lines(path, _JournalLine, _JournalLine):
        if isinstance(line, Bad):
            is_damaged |= line is Bad.DAMAGED
            continue
        for payment in line.payments:
            held.setdefault(payment.id, []).append(payment.entry())
        for closed in line.closed:
            held.pop(closed, None)
    return Record([*map(merged, held.values())], frozenset([ANY_PAYMENT] if is_damaged else []))
