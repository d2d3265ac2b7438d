"""The nine kinds of transaction, and every check that needs no state."""

from collections.abc import Container, Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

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
    encode_plain,
    plain,
)
from chain.keys import Claim, PrivateKey, is_signed_by

ACCOUNT_NONCE_VERSION = 1  # The payload's nonce is checked against its sender's account.
KEY_NONCE_VERSION = 2  # It is checked against the nonce of its effect key.
SIGNING_PREFIX = b"lull/tx\x00"
MAX_TRANSACTION_BYTES = 1024  # With one signature.
MAX_APPROVED_BYTES = 2048  # With a list of approvals.
MAX_SIGNERS = 7
MAX_APPROVALS = 2 * MAX_SIGNERS  # A change may need all of the old keys and all of the new.
MAX_MEMO_BYTES = 256
MAX_NAME_BYTES = 128
MAX_LEGS = 16
MAX_TTL_MS = 30 * 24 * 60 * 60 * 1000

_TOO_LARGE = f"a transaction has at most {MAX_TRANSACTION_BYTES:,} bytes"

KINDS = ("transfer", "cancel", "acquire", "renew", "release", "split", "hold", "settle", "signers")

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


class Signers(Record, frozen=True):
    """The keys that sign for an account, of which `need` must approve each transaction.

    As a body, it is the request to make these the sender's signers.
    """

    kind: ClassVar[int] = 8
    need: Uint
    keys: tuple[Bytes32, ...]

    def __post_init__(self) -> None:
        _check_keys("signers", self.keys, MAX_SIGNERS)
        if type(self.need) is not int or not 1 <= self.need <= len(self.keys):
            raise Malformed(f"it can need 1 to {len(self.keys)} signers, and not {self.need!r:.20}")


class Approval(Record, frozen=True):
    """One key's signature of a payload."""

    key: Bytes32
    signature: Bytes64


Debit = Transfer | Split | Hold  # Each takes `amount` from its sender, once for its `key`.
_KEYED = Debit | Cancel
Body = Debit | Cancel | Acquire | Renew | Release | Settle | Signers
BODIES: tuple[type[Body], ...] = (
    Transfer,
    Cancel,
    Acquire,
    Renew,
    Release,
    Split,
    Hold,
    Settle,
    Signers,
)

# Identifies a key's nonce: the sender, the hold's payer (empty except in a settle), the effect key.
NonceKey = tuple[bytes, bytes, str]


class Transaction(Struct, frozen=True, gc=False):
    """A parsed transaction. `hash` is of `payload` alone, so no second signature can change it.

    `nonce_key` names the counter that `nonce` must equal. None means the account's own nonce.
    It has either a `signature`, by the key that is its sender's address, or else `approvals`.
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
    approvals: tuple[Approval, ...] = ()

    @property
    def approvers(self) -> dict[bytes, bytes]:
        """The signature of each key that approves it, in either form."""
        listed = {each.key: each.signature for each in self.approvals}
        return listed or {self.sender: self.signature}

    @property
    def version(self) -> int:
        return KEY_NONCE_VERSION if self.nonce_key else ACCOUNT_NONCE_VERSION


class _Envelope(Record, frozen=True):
    payload: bytes
    signed: Bytes64 | tuple[Approval, ...]


class _Payload(Record, frozen=True):
    version: Literal[1, 2]
    chain_id: Bytes32
    sender: Bytes32
    nonce: Uint
    expires_ms: Uint
    kind: Literal[0, 1, 2, 3, 4, 5, 6, 7, 8]
    body: list[Any]


def parse_transaction(raw: bytes) -> Transaction:
    """Returns a decoded transaction. Raises `Malformed` if its format is wrong.

    The signature is left to `has_good_signature`, which costs twenty times more.
    """
    if len(raw) > MAX_TRANSACTION_BYTES and len(raw) > (limit := size_limit(raw)):
        raise Malformed(f"a transaction has at most {limit:,} bytes")
    # Strict CBOR has one encoding for the pair, so slicing finds them faster than decoding would.
    start = 3 if len(raw) < 256 + 3 + 66 else 4
    payload, signature = raw[start:-66], raw[-64:]
    if encode_plain([payload, signature]) != raw or len(signature) != 64:
        return _parse_approved(raw)
    return _transaction_of(raw, payload, signature, decode(payload, _Payload))


def size_limit(raw: bytes) -> int:
    """Returns how large these bytes may be. That is more if an array follows their payload."""
    end = 3 + int.from_bytes(raw[2:3]) if raw[1:2] == b"\x58" else 4 + int.from_bytes(raw[2:4])
    has_approvals = raw[:1] == b"\x82" and b"\x80" <= raw[end : end + 1] <= b"\x9b"
    return MAX_APPROVED_BYTES if has_approvals else MAX_TRANSACTION_BYTES


def _parse_approved(raw: bytes) -> Transaction:
    payload, approvals = astuple(decode(raw, _Envelope))
    if isinstance(approvals, bytes):
        raise Malformed("its payload is too short")
    _check_keys("approvals", [each.key for each in approvals], MAX_APPROVALS)
    # The payload must fit the first form, so it is parsed as that would be.
    single = parse_transaction(encode([payload, bytes(64)]))
    return replace(single, raw=raw, signature=b"", approvals=approvals)


def _check_keys(what: str, keys: Sequence[bytes], most: int) -> None:
    if not 1 <= len(keys) <= most:
        raise Malformed(f"there must be 1 to {most} {what}, and not {len(keys):,}")
    if any(one >= other for one, other in pairwise(keys)):
        raise Malformed(f"the keys of its {what} must all differ, and be in ascending order")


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
    if isinstance(body, _KEYED) and body.key:
        return sender, b"", body.key
    if isinstance(body, Settle):
        return sender, body.payer, body.key
    raise Malformed("version 2 needs an effect key, or a hold to settle")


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
    """Returns whether every signature is valid, whether or not its key is a signer."""
    return all(is_signed_by(*claim) for claim in signature_claims([transaction]))


def signature_claims(transactions: Iterable[Transaction]) -> list[Claim]:
    """Returns every signature of these transactions, in the form that `is_signed_by` checks."""
    claims: list[Claim] = []
    for each in transactions:
        message = SIGNING_PREFIX + each.payload
        if each.approvals:
            claims += [(approval.key, approval.signature, message) for approval in each.approvals]
        else:
            claims.append((each.sender, each.signature, message))
    return claims


def verdict_of_each(transactions: Sequence[Transaction], verdicts: Sequence[int]) -> Sequence[int]:
    """Returns whether each transaction is well signed, given the verdicts on `signature_claims`."""
    if len(verdicts) == len(transactions):
        return verdicts
    ends = accumulate((len(each.approvals) or 1 for each in transactions), initial=0)
    return [all(verdicts[start:end]) for start, end in pairwise(ends)]


def sign_transaction(
    key: PrivateKey,
    chain_id: bytes,
    nonce: int,
    expires_ms: int,
    body: Body,
    version: int = ACCOUNT_NONCE_VERSION,
    sender: bytes | None = None,
) -> Transaction:
    """Returns a signed transaction. Raises `Malformed` if its body, nonce or expiry is invalid.

    `sender` is the account that the key signs for, by default the key's own.
    """
    values = plain([version, chain_id, sender or key.public, nonce, expires_ms, body.kind, body])
    fields, payload = conform(values, _Payload), encode_plain(values)
    signature = key.sign(SIGNING_PREFIX + payload)
    signed = _transaction_of(encode_plain([payload, signature]), payload, signature, fields)
    return signed if signed.sender == key.public else _with(signed, {key.public: signature})


def approved_by(
    keys: Iterable[PrivateKey], transaction: Transaction, dropping: Container[bytes] = ()
) -> Transaction:
    """Returns the transaction with these keys' approvals added, and those of `dropping` removed."""
    kept = {key: each for key, each in transaction.approvers.items() if key not in dropping}
    message = SIGNING_PREFIX + transaction.payload
    return _with(transaction, kept | {key.public: key.sign(message) for key in keys})


def _with(transaction: Transaction, approvers: Mapping[bytes, bytes]) -> Transaction:
    """Returns the transaction with just these approvals, in the shorter form if that will do."""
    own = approvers.get(transaction.sender) if len(approvers) == 1 else None
    return parse_transaction(encode([transaction.payload, own or sorted(approvers.items())]))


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
