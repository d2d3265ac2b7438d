"""The kinds of line in the journal, and what each holds. A payment's lines share its id."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Final

import msgspec
from msgspec import Struct, field

from chain.encoding import encode
from chain.transaction import BODIES, Body, Settle
from wallet.journal.lines import Line, line_of

FORMAT_VERSION = 3
ID_DIGITS = 16
KEY_DIGITS = 8  # This many leading digits of an id depend only on the chain, sender and key.

FORMAT: Final = "format"  # The journal's version. It is the first line.
IMPORTED: Final = "imported"  # The lines above came from an older Lull, which had these pins.
PIN: Final = "pin"  # A `Pin`.
ACCEPT: Final = "accept"  # The user has accepted the node as it is, so the older pins are void.
SIGNED: Final = "signed"  # An `Attempt`. It is synced before the attempt is sent.
LEFT: Final = "left"  # The caller stopped waiting, with no verdict. It holds the last reason.
PENDING: Final = "pending"  # As `LEFT`, but the node had accepted it, which is all that was asked.
SWEPT: Final = "swept"  # A sweep has begun to ask about all earlier `LEFT` and `PENDING` lines.
PARKED: Final = "parked"  # A `Record` that waits for a person.
UNCANCELLED: Final = "uncancelled"  # The `Record` of a cancel or of signers that a restore undid.
SIGNERS: Final = "signers"  # The `Record` of a change of signers that this home signed or sent.
PAID: Final = "paid"  # A `Record` that its own call saw paid.
FOUND: Final = "found"  # A `Record` that a later look found paid.
CANCELLED: Final = "cancelled"  # The `Record` of a cancel that was made.
FAILED: Final = "failed"  # A `Failure`.
CLOSED: Final = "closed"  # Its key did something else, its row was corrected, or damage accepted.
DECIDED: Final = "decided"  # A `Decision` that a person made.
DAMAGED: Final = "damaged"  # Lines were lost. The id is the payment's, or `UNREADABLE`.
CHECKED: Final = "checked"  # This run has parked the rows that unreadable lines may have held.

# Why a payment is parked, beside the outcomes and refusals that the node gives.
LOST = "lost_in_restore"
MAY_HAVE_PAID = "may_have_paid"
OWED = "owed_by_payer"
AFTER_A_RESTORE = frozenset({LOST, MAY_HAVE_PAID, OWED})


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a payout's row came from, and the options with which its file was read."""

    run: str
    path: str
    line: int
    options: dict[str, Any] = field(default_factory=dict)


class Record(Struct, eq=False, omit_defaults=True):
    """An order. Once it is done, `height` and `time_ms` are those of its block."""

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


class Decision(Struct, frozen=True):
    """What became of the payment `id`, and the `reason` for which it had not paid."""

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


def payment_id(chain_id: bytes, sender: bytes, key: str) -> str:
    return sha256(chain_id + sender + key.encode()).hexdigest()[:ID_DIGITS]


def change_id(chain_id: bytes, account: bytes) -> str:
    """Returns the id of an account's changes of signers. No payment has the empty effect key."""
    return payment_id(chain_id, account, "")


def signed_change_id(identity: str, body: Body) -> str:
    """Returns the queue's id for a change that was only signed. An account may have several."""
    return sha256(encode([identity, body])).hexdigest()[:ID_DIGITS]


def id_of(chain_id: bytes, sender: bytes, body: Body) -> str:
    """Returns the id that all of a payment's attempts share, or "" if it has no effect key."""
    if not (key := getattr(body, "key", "")):
        return ""
    identity = payment_id(chain_id, sender, key)
    if isinstance(body, Settle):  # Two payers' holds may have the same key, so add the payer.
        return identity[:KEY_DIGITS] + sha256(identity.encode() + body.payer).hexdigest()[:16]
    return identity
