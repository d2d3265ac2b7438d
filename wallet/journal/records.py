"""The kinds of line in the journal, and what each holds. An instruction's lines share its id."""

from collections.abc import Sequence
from enum import StrEnum
from hashlib import sha256
from typing import Any, Final

import msgspec
from msgspec import Struct, field

from chain.transaction import BODIES, Body, Cancel, Settle
from wallet.journal.lines import Line, line_of

FORMAT_VERSION = 4
NOTICE_FILE = "send-moved-to-the-journal.record.jsonl"  # In the outbox that it has replaced.
ID_DIGITS = 16
KEY_DIGITS = 8  # This many leading digits of an id depend only on the chain, sender and key.

FORMAT: Final = "format"  # The version of the lines that follow. It is the first line.
IMPORTED: Final = "imported"  # The lines above came from an older Lull, which had these pins.
PIN: Final = "pin"  # A `Pin`.
ACCEPT: Final = "accept"  # The user has accepted the node as it is, so the older pins are void.
SIGNED: Final = "signed"  # An `Attempt`. It is synced before the attempt is sent.
LEFT: Final = "left"  # The caller stopped waiting, with no verdict. It holds the last reason.
PENDING: Final = "pending"  # As `LEFT`, but the node had accepted it, which is all that was asked.
SWEPT: Final = "swept"  # A sweep has begun to ask about all earlier `LEFT` and `PENDING` lines.
PARKED: Final = "parked"  # A `Record` that waits for a person.
UNDONE: Final = "undone"  # As `PARKED`, for a cancel or a change of signers. Payments read it.
DROPPED: Final = "dropped"  # It has left the queue unmade. Its attempts stay on record.
UNLISTED: Final = "unlisted"  # Attempts that no line lists may be live, so it cannot have failed.
PAID: Final = "paid"  # A `Record` that its own call saw paid.
FOUND: Final = "found"  # A `Record` that a later look found paid.
CANCELLED: Final = "cancelled"  # The `Record` of a cancel that was made.
CHANGED: Final = "changed"  # The `Record` of a change of signers that was made.
FAILED: Final = "failed"  # A `Failure`.
CLOSED: Final = "closed"  # Its key did something else, its row was corrected, or damage accepted.
DECIDED: Final = "decided"  # A `Decision` that a person made.
DAMAGED: Final = "damaged"  # Lines were lost. The id is the payment's, or `UNREADABLE`.
CHECKED: Final = "checked"  # This run has parked the rows that unreadable lines may have held.

MADE = (PAID, FOUND, CANCELLED, CHANGED)

# Only format 3 wrote these two. `format_3.py` reads them.
UNCANCELLED: Final = "uncancelled"
SIGNERS: Final = "signers"

Labels = tuple[tuple[str, str], ...]  # A row's references, dates and periods, each after its kind.


class Loss(StrEnum):
    """Why `audit --accept` has parked an instruction whose effect the ledger lacks."""

    LOST = "lost_in_restore"  # This home saw it succeed.
    MAY_HAVE_BEEN_MADE = "may_have_paid"  # This home never learnt how it ended.
    OWED = "owed_by_payer"  # It is a lost settle, and its hold has ended since.


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a payout's row came from, and the options with which its file was read."""

    run: str
    path: str
    line: int
    options: dict[str, Any] = field(default_factory=dict)
    labels: Labels = ()


class Record(Struct, eq=False, omit_defaults=True):
    """An instruction. Once it is made, `height` and `time_ms` are those of its block.

    If it may have been made, `time_ms` is the earliest time at which that can have happened.
    """

    sender: str
    body: Body
    origin: Origin | None = None
    is_all: bool = False  # It was meant to empty the account.
    reason: str = ""
    height: int = 0
    time_ms: int = 0


class Attempt(Struct, omit_defaults=True, gc=False):
    """A signed transaction. If it is `in_file`, anyone who has the file may send it."""

    raw: bytes
    origin: Origin | None = None
    is_all: bool = False
    in_file: bool = False
    time_ms: int = 0  # No block before this time can hold it.


class Decision(Struct, frozen=True):
    """What became of the instruction `id`, and the `reason` for which it had not been made."""

    id: str
    key: str
    decision: str
    reason: str
    time_ms: int


class Failure(Decision, frozen=True):
    """A payment that was not paid. `dead` holds the hashes of the attempts that it rules out."""

    dead: Sequence[str] = ()


class Pin(Struct, gc=False):
    """A signed checkpoint, and the ids of the pins that it was proved to extend."""

    note: str
    extends: Sequence[str] = ()


# For each kind of transaction, a record whose body is known to be of that kind.
_RECORDS: list[msgspec.json.Decoder[Any]] = [
    msgspec.json.Decoder(msgspec.defstruct("Record", [("body", body)], bases=(Record,)))
    for body in BODIES
]


def record_line(kind: str, identity: str, record: Record) -> bytes:
    return line_of(kind, identity, (record.body.kind, record))


def record_in(line: Line) -> Record:
    kind, data = msgspec.json.decode(line.data or b"", type=tuple[int, msgspec.Raw])
    record: Record = _RECORDS[kind].decode(data)
    return record


def decision_in(line: Line) -> str | None:
    """Returns what a person decided, such as "dropped", or None for any other line."""
    if line.kind != DECIDED or not line.data:
        return None
    return msgspec.json.decode(line.data, type=Decision).decision


def payment_id(chain_id: bytes, sender: bytes, key: str) -> str:
    return sha256(chain_id + sender + key.encode()).hexdigest()[:ID_DIGITS]


def id_of(chain_id: bytes, sender: bytes, body: Body) -> str:
    """Returns the id that all attempts at a body share, or "" if it has no effect key."""
    if not (key := getattr(body, "key", "")):
        return ""
    identity = payment_id(chain_id, sender, key)
    if isinstance(body, Settle):  # Two payers' holds may have the same key, so add the payer.
        return identity[:KEY_DIGITS] + sha256(identity.encode() + body.payer).hexdigest()[:16]
    if isinstance(body, Cancel):  # A cancel and the payment that it races may both be in doubt.
        return sha256(b"cancel" + identity.encode()).hexdigest()[:ID_DIGITS]
    return identity
