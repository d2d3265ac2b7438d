"""The JSON that the node writes and the wallet reads. The OpenAPI description is made from it.

Hashes are hex. Amounts are strings of base units, since JavaScript cannot hold them as numbers.
Codes are plain text, so that a reader survives one that it has never seen.
"""

from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct, field

MAX_BATCH_TRANSACTIONS = 2000
MAX_PAGE_ITEMS = 1000
MAX_WAIT_SECONDS = 60
MAX_LOOK_UPS = 100
MIN_PREFIX_DIGITS = 12
MAX_STEPS = 1000
DEFAULT_ADDRESS = "127.0.0.1:7711"

Units = Annotated[str, Meta(description="Whole base units, in decimal.")]
FaultKind = Literal["lose_reply", "pool_full", "forget", "fail_read", "delay", "drop_stream"]

T = TypeVar("T")


class Answer(Struct, omit_defaults=True, kw_only=True, gc=False):
    pass


class Page(Struct, Generic[T]):
    """`next` is the cursor of the following page, or null on the last."""

    items: list[T]
    next: str | None


class PoolLevel(Answer):
    size: int
    capacity: int


class Status(Answer):
    """`clock_lead_ms` is there if the chain's clock is ahead of the wall clock, or behind it.

    Blocks dated after `misdated_after_ms` were then made earlier than they say.
    """

    chain_id: str
    name: str
    dev: bool
    decimals: int
    fees: dict[str, Units]
    fee_account: str | None
    supply: Units
    tip_height: int
    final_height: int
    time_ms: int
    final_time_ms: int
    next_heartbeat_ms: int
    paused: bool
    pool: PoolLevel
    verifier_key: str
    clock_lead_ms: int | None = None
    misdated_after_ms: int | None = None


class Fence(Answer):
    resource: str
    token: int


class Leg(Answer):
    to: str
    amount: Units


class Move(Answer):
    """Either end is an address, or a hold as `hold:PAYER:KEY`."""

    source: str = field(name="from")
    to: str
    amount: Units


class Fields(Answer, kw_only=True):
    """A decoded transaction. Of the optional fields, it has those of its kind.

    Only a transfer has `to` and `amount`. A split has `legs`, a hold `payee` and `held`, and a
    settle `payer` and `taken`. With `version` 1 the `nonce` is the account's, and with 2 the key's.
    """

    hash: str
    version: int
    kind: str
    sender: str
    nonce: int
    expires_ms: int
    to: str | None = None
    amount: Units | None = None
    memo: str | None = None
    key: str | None = None
    fence: Fence | None = None
    resource: str | None = None
    holder: str | None = None
    ttl_ms: int | None = None
    lease_id: str | None = None
    legs: list[Leg] | None = None
    payee: str | None = None
    held: Units | None = None
    payer: str | None = None
    taken: Units | None = None

    @property
    def nonce_owner(self) -> str:
        """The word for what its nonce belongs to."""
        return "key" if self.version == 2 else "account"


class Entry(Fields, kw_only=True):
    """A transaction at one position in a block, with its outcome there and what it moved.

    In the history of an account that it paid, it reads as a transfer would: `sender` is who paid,
    with `to` and `amount`. A settle then has `signer`, who paid the fee.
    """

    outcome: str
    permanent: bool
    fee: Units
    height: int
    time_ms: int
    cursor: str
    moves: list[Move]
    signer: str | None = None

    def net_for(self, address: str) -> int:
        """What its moves did to an account's balance, fee apart."""
        return sum(
            int(move.amount) * ((move.to == address) - (move.source == address))
            for move in self.moves
        )

    def fee_for(self, address: str) -> int:
        return int(self.fee) if (self.signer or self.sender) == address else 0


class LogHead(Answer):
    """A checkpoint, and its consistency proof from each pinned size that the log has reached."""

    checkpoint: str
    consistency: dict[str, list[str]]


class Inclusion(Answer):
    """`transaction` is left out in the answer to the request that brought it."""

    hash: str
    index: int
    outcome: str
    transaction: str | None = None


class BlockEvidence(Answer):
    """`others` are the roots of the subtrees between the entries. `log_path` leads to the head."""

    headers: list[tuple[str, str]]
    entries: list[Inclusion]
    others: list[str]
    log_path: list[str]


class Evidence(Answer):
    """Proves transactions final under a checkpoint. It leaves out any that are not permanent."""

    chain_id: str
    head: LogHead
    blocks: list[BlockEvidence]


class HoldStatus(Answer):
    """A hold as it stands now. `hash` is that of the transaction which placed it.

    It is `settling` while its settle, `settled_by`, is in a block that is not final.
    """

    hash: str
    state: Literal["live", "expired", "settling", "settled"]
    payer: str
    key: str
    payee: str
    held: Units
    memo: str
    end_ms: int
    taken: Units | None = None
    settled_by: str | None = None


class Outlook(Answer):
    """What would become of bytes that have not used their nonce, if they were submitted again.

    `obstacle` is a failure that they can no longer avoid. `original` is the transaction that took
    their effect key, or settled their hold.
    """

    next_nonce: int
    obstacle: str | None = None
    original: str | None = None


class Context(Answer):
    """What else the chain knows of a transaction.

    `hold` is the one that it placed, or names. `refund_of` is the payment that it pays back. After
    a failure, `succeeded_as` is the final attempt that did the same thing.
    """

    hold: HoldStatus | None = None
    refund_of: str | None = None
    succeeded_as: str | None = None
    outlook: Outlook | None = None


class Receipt(Answer):
    """`state` is pending, included, final or dropped. `reason` says why it was dropped.

    Only a look-up by hash gives `context`, and only if there is something in it.
    """

    hash: str
    state: str
    height: int | None = None
    time_ms: int | None = None
    outcome: str | None = None
    permanent: bool | None = None
    fee: Units | None = None
    original: str | None = None
    lease_id: str | None = None
    token: int | None = None
    reason: str | None = None
    transaction: Fields | None = None
    context: Context | None = None
    evidence: Evidence | None = None

    @property
    def is_settled(self) -> bool:
        return self.state in ("final", "dropped")


class Problem(Answer):
    """A refusal, as in RFC 9457. A `duplicate` carries the first attempt's receipt."""

    title: str
    status: int
    code: str
    detail: str
    retryable: bool
    receipt: Receipt | None = None


_RECEIPT_OR_PROBLEM = [{"$ref": f"#/components/schemas/{name}"} for name in ("Receipt", "Problem")]


class BatchResults(Answer):
    results: list[Annotated[Any, Meta(extra_json_schema={"oneOf": _RECEIPT_OR_PROBLEM})]]
    evidence: Evidence | None = None


class Account(Answer):
    """Final state at `height`. `next_nonce` is a hint that also counts what is on its way.

    Both nonces are the account's own, for version 1. `held` is what its open holds have taken out
    of `balance`.
    """

    address: str
    balance: Units
    held: Units
    nonce: int
    next_nonce: int
    opening_balance: Units
    height: int


class Moment(Answer):
    """The end of a final block. `cursor` stands after all of its entries."""

    height: int
    time_ms: int
    cursor: str


class Balance(Answer):
    address: str
    balance: Units
    held: Units


class Settlement(Answer):
    hash: str
    height: int
    time_ms: int


class Effect(Answer):
    """A key that is `paid`, `cancelled`, `held` or `settled`, and the transaction that took it.

    A hold has `payee`, `held` and `end_ms`. Once it is settled, `amount` is what was taken.
    """

    key: str
    state: str
    hash: str
    height: int
    time_ms: int
    to: str | None = None
    amount: Units | None = None
    memo: str | None = None
    legs: list[Leg] | None = None
    payee: str | None = None
    held: Units | None = None
    end_ms: int | None = None
    settlement: Settlement | None = None


class OpenHold(Answer):
    """`live` is by the chain's clock now. One that is not can only be returned."""

    payer: str
    key: str
    payee: str
    held: Units
    memo: str
    end_ms: int
    live: bool
    hash: str
    height: int
    time_ms: int


class Lease(Answer):
    """A resource's newest lease. `live` is by the chain's clock now."""

    resource: str
    holder: str
    lease_id: str
    token: int
    expires_ms: int
    live: bool


class Briefing(Answer):
    """All that a sender must know before it signs, as it stood at one moment.

    `incoming` is what transactions that are not final yet may bring the account. `holds` are the
    effects of the holds that were named, and `pending_holds` those that are not final yet.

    The last two are by the keys and holds that were named. `key_nonces` has their final nonces,
    where those are not 0. `attempts` has the first transaction on its way with such a nonce.
    """

    chain_id: str
    time_ms: int
    final_time_ms: int
    paused: bool
    balance: Units
    incoming: Units
    nonce: int
    next_nonce: int
    effects: dict[str, Effect]
    receipts: dict[str, Receipt]
    leases: dict[str, Lease]
    holds: dict[str, Effect] = field(default_factory=dict)
    pending_holds: list[str] = field(default_factory=list)
    head: LogHead | None = None
    has_account: bool = True
    key_nonces: dict[str, int] = field(default_factory=lambda: {})  # noqa: PIE807  Sent if empty.
    attempts: dict[str, Receipt] = field(default_factory=dict)


class Grant(Answer):
    """A lease as it was acquired."""

    resource: str
    holder: str
    lease_id: str
    token: int
    height: int


class Block(Answer):
    height: int
    hash: str
    parent: str | None
    reason: str
    final: bool
    time_ms: int
    transactions_root: str
    state_root: str
    transactions: list[Entry]


class Genesis(Answer):
    """`header` is the CBOR that hashes to `chain_id`."""

    chain_id: str
    header: str


class Proof(Answer):
    """`proof` is the bytes of a receipt file or a balance proof."""

    height: int
    proof: str


class BlockProof(Answer):
    """`proof` leads from the block's hash to the root of the log of `size` blocks."""

    height: int
    hash: str
    header: str
    signature: str
    size: int
    proof: list[str]


class Consistency(Answer):
    proof: list[str]


class Snapshot(Answer):
    id: int


class Reorg(Status, kw_only=True):
    """The status after a reorg, and the hashes of what stood in the blocks that it replaced."""

    forgotten: list[str]
