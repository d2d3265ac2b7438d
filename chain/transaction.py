"""The eight kinds of transaction, and every check that needs no state."""

from hashlib import sha256
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from chain.encoding import (
    MAX_UINT,
    Bytes32,
    Bytes64,
    Malformed,
    Record,
    Uint,
    conform,
    decode,
    encode,
    plain,
)
from chain.keys import Claim, PrivateKey, is_signed_by

ACCOUNT_NONCE_VERSION = 1  # The payload's nonce is checked against its sender's account.
KEY_NONCE_VERSION = 2  # It is checked against the nonce of its effect key.
SIGNING_PREFIX = b"lull/tx\x00"
MAX_TRANSACTION_BYTES = 1024
MAX_MEMO_BYTES = 256
MAX_NAME_BYTES = 128
MAX_LEGS = 16
MAX_TTL_MS = 30 * 24 * 60 * 60 * 1000

_TOO_LARGE = f"a transaction has at most {MAX_TRANSACTION_BYTES:,} bytes"

KINDS = ("transfer", "cancel", "acquire", "renew", "release", "split", "hold", "settle")

Amount = Annotated[int, Meta(ge=1, le=MAX_UINT)]
TtlMs = Annotated[int, Meta(ge=1, le=MAX_TTL_MS)]


class Fence(Record, frozen=True):
    """A condition on a payment: the lease on `resource` must be live, with this fencing token."""

    resource: str
    token: Uint

    def __post_init__(self) -> None:
        check_text("resource", self.resource)
        if type(self.token) is not int or not 0 <= self.token <= MAX_UINT:
            raise Malformed(f"a fence's token is a whole number below 2^63, and not {self.token!r}")


class Transfer(Record, frozen=True):
    """A payment to one account. With an effect key (idempotency key), it pays at most once."""

    kind: ClassVar[int] = 0
    to: Bytes32
    amount: Amount
    memo: str
    key: str
    fence: Fence | None

    def __post_init__(self) -> None:
        check_memo(self.memo)
        check_text("key", self.key, shortest=0)


class Cancel(Record, frozen=True):
    """A request that uses up an effect key and moves nothing, so that no payment can use it."""

    kind: ClassVar[int] = 1
    key: str

    def __post_init__(self) -> None:
        check_text("key", self.key)


class Acquire(Record, frozen=True):
    """A request for a lease on one of the sender's resources. It fails if one is live."""

    kind: ClassVar[int] = 2
    resource: str
    holder: str
    ttl_ms: TtlMs

    def __post_init__(self) -> None:
        check_text("resource", self.resource)
        check_text("holder", self.holder)


class Renew(Record, frozen=True):
    """A request to make a live lease end `ttl_ms` after the time of its block."""

    kind: ClassVar[int] = 3
    resource: str
    lease_id: Bytes32
    ttl_ms: TtlMs

    def __post_init__(self) -> None:
        check_text("resource", self.resource)


class Release(Record, frozen=True):
    """A request to end a live lease at once."""

    kind: ClassVar[int] = 4
    resource: str
    lease_id: Bytes32

    def __post_init__(self) -> None:
        check_text("resource", self.resource)


class Leg(Record, frozen=True):
    """One recipient of a split, and the amount that it gets."""

    to: Bytes32
    amount: Amount


class Split(Record, frozen=True):
    """A payment to several accounts, which pays all of them or none."""

    kind: ClassVar[int] = 5
    legs: tuple[Leg, ...]
    memo: str
    key: str
    fence: Fence | None

    def __post_init__(self) -> None:
        check_memo(self.memo)
        check_text("key", self.key, shortest=0)
        if not 2 <= len(self.legs) <= MAX_LEGS:
            raise Malformed(f"a split has 2 to {MAX_LEGS} recipients, and not {len(self.legs):,}")
        if len({leg.to for leg in self.legs}) < len(self.legs):
            raise Malformed("a split names one recipient twice")
        if self.amount > MAX_UINT:
            raise Malformed("a split's total must be below 2^63 units")

    @property
    def amount(self) -> int:
        return sum(leg.amount for leg in self.legs)


class Hold(Record, frozen=True):
    """A request to set an amount aside for `to`, who can collect it within `ttl_ms`."""

    kind: ClassVar[int] = 6
    to: Bytes32
    amount: Amount
    memo: str
    key: str
    fence: Fence | None
    ttl_ms: TtlMs

    def __post_init__(self) -> None:
        check_memo(self.memo)
        check_text("key", self.key)


class Settle(Record, frozen=True):
    """A request to end a hold: `amount` goes to its payee, and the rest back to its payer."""

    kind: ClassVar[int] = 7
    payer: Bytes32
    key: str  # The effect key with which the payer placed the hold.
    amount: Uint

    def __post_init__(self) -> None:
        check_text("key", self.key)


Debit = Transfer | Split | Hold  # Each takes `amount` from its sender, once for its `key`.
Body = Debit | Cancel | Acquire | Renew | Release | Settle
BODIES: tuple[type[Body], ...] = (Transfer, Cancel, Acquire, Renew, Release, Split, Hold, Settle)

# Identifies a key's nonce: the sender, the hold's payer (empty except in a settle), the effect key.
NonceKey = tuple[bytes, bytes, str]


class Transaction(Struct, frozen=True, gc=False):
    """A parsed transaction. `hash` is of `payload` alone, so no second signature can change it.

    `nonce_key` names the counter that `nonce` must equal. None means the account's own nonce.
    """

    raw: bytes
    payload: bytes
    signature: bytes
    hash: bytes
    chain_id: bytes
    sender: bytes
    nonce: int
    expires_ms: int
    body: Body
    nonce_key: NonceKey | None = None

    @property
    def version(self) -> int:
        return KEY_NONCE_VERSION if self.nonce_key else ACCOUNT_NONCE_VERSION


class _Payload(Record, frozen=True):
    version: Literal[1, 2]
    chain_id: Bytes32
    sender: Bytes32
    nonce: Uint
    expires_ms: Uint
    kind: Literal[0, 1, 2, 3, 4, 5, 6, 7]
    body: list[Any]


def parse_transaction(raw: bytes) -> Transaction:
    """Returns a decoded transaction. Raises `Malformed` if its format is wrong.

    The signature is left to `has_good_signature`, which costs twenty times more.
    """
    if len(raw) > MAX_TRANSACTION_BYTES:
        raise Malformed(_TOO_LARGE)
    payload, signature = _open_envelope(raw)
    return _transaction_of(raw, payload, signature, decode(payload, _Payload))


def _transaction_of(raw: bytes, payload: bytes, signature: bytes, fields: _Payload) -> Transaction:
    if len(raw) > MAX_TRANSACTION_BYTES:
        raise Malformed(_TOO_LARGE)
    body = conform(fields.body, BODIES[fields.kind])
    return Transaction(
        raw,
        payload,
        signature,
        sha256(payload).digest(),
        fields.chain_id,
        fields.sender,
        fields.nonce,
        fields.expires_ms,
        body,
        nonce_key_of(fields.sender, body) if fields.version == KEY_NONCE_VERSION else None,
    )


def nonce_key_of(sender: bytes, body: Body) -> NonceKey:
    """Returns which nonce a version-2 transaction uses. Raises `Malformed` if it has none.

    Each sender has its own nonce for settling a hold, so that nobody can use up another's.
    """
    if isinstance(body, Acquire | Renew | Release) or not body.key:
        raise Malformed("version 2 needs an effect key, or a hold to settle")
    return sender, body.payer if isinstance(body, Settle) else b"", body.key


def _open_envelope(raw: bytes) -> tuple[bytes, bytes]:
    """Returns the payload and the signature of an encoded transaction.

    Strict CBOR has one encoding for the pair, so slicing finds them faster than decoding would.
    """
    start = 3 if len(raw) < 256 + 3 + 66 else 4
    payload, signature = raw[start:-66], raw[-64:]
    if encode([payload, signature]) != raw or len(signature) != 64:
        decode(raw, tuple[bytes, Bytes64])  # Raises with a more exact message, if it can.
        raise Malformed("its payload is too short")
    return payload, signature


def is_repeat(one: Body, other: Body) -> bool:
    """Returns whether two bodies ask for the same thing, ignoring memo, fence and `ttl_ms`."""
    if isinstance(one, Split) and isinstance(other, Split):
        return set(one.legs) == set(other.legs)
    if isinstance(one, Transfer | Hold) and isinstance(other, type(one)):
        return (one.to, one.amount) == (other.to, other.amount)
    return one == other


def check_fits(body: Body) -> None:
    """Raises `Malformed` if the body, with the largest nonce and expiry, would be too large."""
    payload = encode([KEY_NONCE_VERSION, bytes(32), bytes(32), MAX_UINT, MAX_UINT, body.kind, body])
    if (excess := len(encode([payload, bytes(64)])) - MAX_TRANSACTION_BYTES) > 0:
        raise Malformed(f"it is {excess:,} bytes too large; shorten its memo or its key")


def has_good_signature(transaction: Transaction) -> bool:
    return is_signed_by(*sender_claim(transaction))


def sender_claim(transaction: Transaction) -> Claim:
    """Returns the sender's signature, in the form that `is_signed_by` checks."""
    return transaction.sender, transaction.signature, SIGNING_PREFIX + transaction.payload


def sign_transaction(
    key: PrivateKey,
    chain_id: bytes,
    nonce: int,
    expires_ms: int,
    body: Body,
    version: int = ACCOUNT_NONCE_VERSION,
) -> Transaction:
    """Returns a signed transaction. Raises `Malformed` if its body, nonce or expiry is invalid."""
    values = plain([version, chain_id, key.public, nonce, expires_ms, body.kind, body])
    fields, payload = conform(values, _Payload), encode(values)
    signature = key.sign(SIGNING_PREFIX + payload)
    return _transaction_of(encode([payload, signature]), payload, signature, fields)


def check_memo(memo: str) -> None:
    check_text("memo", memo, shortest=0, longest=MAX_MEMO_BYTES)


def check_text(field: str, text: str, shortest: int = 1, longest: int = MAX_NAME_BYTES) -> None:
    """Raises `Malformed`, naming `field`, unless the text's size in UTF-8 is within the bounds."""
    if not isinstance(text, str):
        raise Malformed(f"the {field} must be text, and not {type(text).__name__}")
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise Malformed(f"the {field} is not valid UTF-8") from None
    if not shortest <= size <= longest:
        raise Malformed(f"the {field} has {size:,} bytes, and must have {shortest} to {longest}")
