"""The JSON types that the node writes and the wallet reads. Their docstrings go into OpenAPI.

Hashes are hex. Amounts are strings of base units, since JavaScript cannot hold them as numbers.
Codes are plain strings, so that an old client can read a code that is new to it.
"""

from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct, field

MAX_BATCH_TRANSACTIONS = 2000
MAX_PAGE_ITEMS = 1000
CURSOR_PATTERN = "^[0-9]{1,19}(-[0-9a-f]{16})?$"
MAX_WAIT_SECONDS = 60
MAX_LOOK_UPS = 100
MIN_PREFIX_DIGITS = 12
MAX_STEPS = 1000
DEFAULT_ADDRESS = "127.0.0.1:7711"

Units = Annotated[str, Meta(pattern="^[0-9]{1,40}$", description="Whole base units, in decimal.")]
FaultKind = Literal["lose_reply", "pool_full", "forget", "fail_read", "delay", "drop_stream"]

T = TypeVar("T")


class Answer(Struct, omit_defaults=True, kw_only=True, gc=False):
    """The base of the API's JSON objects. A field that has its default value is left out."""


class Page(Struct, Generic[T]):
    """One page of a list. `next` is the cursor of the following page, or null on the last."""

    items: list[T]
    next: str | None


class PoolLevel(Answer):
    """How many transactions the mempool holds, and how many it can hold."""

    size: int
    capacity: int


class MirrorStatus(Answer):
    """The role of a node that has a mirror, `active` or `standby`, and how many blocks it lacks."""

    role: str
    blocks_behind: int


class Status(Answer):
    """The chain's identity, settings, heights and clock.

    `clock_lead_ms` is present if the chain's clock is ahead of the wall clock, or behind it. If it
    is ahead, blocks dated after `misdated_after_ms` were made earlier than they say.
    `validator` is the key that signs the blocks, in hex, if that is not the one in genesis.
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
    mirror: MirrorStatus | None = None
    validator: str | None = None


class Fence(Answer):
    resource: str
    token: int


class Leg(Answer):
    to: str
    amount: Units


class Signers(Answer):
    """The keys that sign for an account, as addresses. `need` of them must approve."""

    need: int
    keys: list[str]


class Move(Answer):
    """Coins that moved. Each end is an address, or a hold as `hold:PAYER:KEY`."""

    source: str = field(name="from")
    to: str
    amount: Units


class Fields(Answer, kw_only=True):
    """A decoded transaction. Of the optional fields, it has those of its kind.

    Only a transfer has `to` and `amount`. A split has `legs`, a hold `payee` and `held`, and a
    settle `payer` and `taken`. With `version` 1 the `nonce` is the account's, and with 2 the key's.
    `approvals` names the keys that signed, unless it has just the signature of the sender's own.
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
    signers: Signers | None = None
    approvals: list[str] | None = None

    @property
    def nonce_owner(self) -> str:
        """Returns what the nonce belongs to: "key" for an effect key, or "account"."""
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
        """Returns how much its moves changed an account's balance, without the fee."""
        return sum(
            int(move.amount) * ((move.to == address) - (move.source == address))
            for move in self.moves
        )

    def fee_for(self, address: str) -> int:
        """Returns the fee that this address paid for the entry, which is 0 unless it signed."""
        return int(self.fee) if (self.signer or self.sender) == address else 0


class LogHead(Answer):
    """The newest checkpoint, with a consistency proof from each `pinned` size of the log."""

    checkpoint: str
    consistency: dict[str, list[str]]


class Inclusion(Answer):
    """A transaction's index and outcome in a block.

    `transaction` is left out in the answer to the request that submitted it.
    """

    hash: str
    index: int
    outcome: str
    transaction: str | None = None


class BlockEvidence(Answer):
    """The proof that a final block holds these entries.

    `others` are the Merkle roots of the subtrees between the entries. `log_path` is the Merkle path
    from the block to the checkpoint's root.
    """

    headers: list[tuple[str, str]]
    entries: list[Inclusion]
    others: list[str]
    log_path: list[str]


class Evidence(Answer):
    """The proof that transactions are final. It covers only those that used their nonce.

    For each sender whose `transaction` is given with approvals, `changes` has the transactions
    that changed its signers up to that block, oldest first and in hex.
    """

    chain_id: str
    head: LogHead
    blocks: list[BlockEvidence]
    changes: dict[str, list[str]] = field(default_factory=dict)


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
    """What would happen if a transaction with an unused nonce were submitted again.

    `obstacle` is a failure that it can no longer avoid. `original` is the transaction that used its
    effect key, or settled its hold. With `needs_approvals`, it cannot succeed unless the account's
    present signers approve it.
    """

    next_nonce: int
    obstacle: str | None = None
    original: str | None = None
    needs_approvals: bool = False


class Context(Answer):
    """Other facts that the chain has about a transaction.

    `hold` is the one that it placed, or names. `refund_of` is the payment that it pays back. After
    a failure, `succeeded_as` is the final attempt that did the same thing. `replaced_by` is the
    change of signers that came after this one.
    """

    hold: HoldStatus | None = None
    refund_of: str | None = None
    succeeded_as: str | None = None
    outlook: Outlook | None = None
    replaced_by: str | None = None


class Receipt(Answer):
    """The progress of a submitted transaction, and its outcome once it has one.

    `state` is pending, included, final or dropped. `reason` says why it was dropped. Only a look-up
    by hash returns `context`, and only if it is not empty.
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
        """Whether it is final or dropped, so that nothing more will happen to it."""
        return self.state in ("final", "dropped")


class Problem(Answer):
    """A refusal, as in RFC 9457. A `duplicate` carries the first attempt's receipt."""

    title: str
    status: int
    code: str
    detail: str
    retryable: bool
    receipt: Receipt | None = None
    mirror: MirrorStatus | None = None


_RECEIPT_OR_PROBLEM = [{"$ref": f"#/components/schemas/{name}"} for name in ("Receipt", "Problem")]


class BatchResults(Answer):
    """A receipt or a problem for each transaction of a batch, in order."""

    results: list[Annotated[Any, Meta(extra_json_schema={"oneOf": _RECEIPT_OR_PROBLEM})]]
    evidence: Evidence | None = None


class Account(Answer):
    """An account's final state, at `height`.

    `nonce` is the account's own, which version-1 transactions use. `next_nonce` is a hint that also
    counts those that are not final yet. `held` is what open holds have taken out of `balance`.
    `signers` is left out if the account has never set any, so that its own key signs for it.
    `key_replaced_by` has up to 10 other accounts that have dropped the key with this address: it
    was once their only signer, or it could sign alone until they put another key in its place.
    `pending` counts the transactions that it has sent and that are not final yet.
    """

    address: str
    balance: Units
    held: Units
    nonce: int
    next_nonce: int
    opening_balance: Units
    height: int
    signers: Signers | None = None
    key_replaced_by: list[str] | None = None
    pending: int = 0


class AccountSigners(Answer):
    """What every access token may know of an account. The fields are those of `Account`.

    `is_unused` says that the address has never had coins, and that no open hold is for it.
    """

    address: str
    is_unused: bool
    signers: Signers | None = None
    key_replaced_by: list[str] | None = None


class Moment(Answer):
    """The point just after a final block. `cursor` comes after all of its entries."""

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
    """An effect key that has been used, and the transaction that used it.

    `state` is `paid`, `cancelled`, `held` or `settled`. A hold has `payee`, `held` and `end_ms`.
    Once it is settled, `amount` is what the payee collected.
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
    """A hold that is not settled. If it is not `live`, it has expired and can only be returned."""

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
    """A resource's newest lease. `live` says whether it is in force, by the chain's clock."""

    resource: str
    holder: str
    lease_id: str
    token: int
    expires_ms: int
    live: bool


class Briefing(Answer):
    """Everything that a sender needs to know before it signs, read at one moment.

    `incoming` is the most that transactions which are not final yet may pay the account. `holds`
    has the requested holds that are final, and `pending_holds` names those that are not final yet.

    `key_nonces` has the final nonce of each requested effect key and hold, unless that is 0.
    `attempts` has the first pending or included transaction that uses such a nonce.
    `signers` are those of the newest block, final or not, if the account has ever set any.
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
    signers: Signers | None = None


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
    """The genesis header. `header` is the CBOR, in hex, that hashes to `chain_id`.

    `validator` is the key that signs the blocks, in hex, if that is not the one in the header. It
    is only the node's word, so a client must never trust a key because it stands here.
    """

    chain_id: str
    header: str
    validator: str | None = None


class Proof(Answer):
    """A receipt file or a balance proof, in hex, and the height of its block."""

    height: int
    proof: str


class BlockProof(Answer):
    """A signed header, with the Merkle path from its hash to the root of the log at `size`."""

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
    """The status after a reorg, with the hashes of the transactions that it removed."""

    forgotten: list[str]
