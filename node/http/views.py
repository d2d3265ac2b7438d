"""Converts the node's values to the API's responses."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from chain.address import format_address
from chain.api import described, wire
from chain.api.described import format_place
from chain.block import Block, Entry
from chain.execution import fee_charged
from chain.genesis import KINDS_WITH_FEES
from chain.moves import Move, moves_of, payments_of
from chain.outcome import FREE_FAILURES, Outcome
from chain.proofs.checkpoint import origin
from chain.proofs.notes import verifier_key
from chain.state import HoldName, HoldRecord, LeaseRecord, State
from chain.transaction import Settle
from node.http.access import FULL, Access
from node.http.cursors import cursor_of
from node.http.parties import sees_hold, without_others
from node.http.routing import Call
from node.mempool import CAPACITY
from node.store import queries
from node.store.chain_store import Store
from node.store.damage import Damaged
from node.store.indexing import positioned
from node.store.ledger import Ledger
from node.tracking.context import context_of
from node.tracking.refunded import refunded_payment
from node.tracking.submission import Submission
from node.wiring import Parts

T = TypeVar("T")


def page(items: Sequence[T], limit: int, cursor: Callable[[T], object]) -> wire.Page[T]:
    """Returns a page. Pass up to `limit + 1` items: the extra one shows that a next page exists."""
    following = str(cursor(items[limit - 1])) if len(items) > limit else None
    return wire.Page(list(items[:limit]), following)


def page_of_entries(
    ledger: Ledger,
    places: Sequence[queries.Placed],
    limit: int,
    reader: bytes | None = None,
    access: Access = FULL,
) -> wire.Page[wire.Entry]:
    entries = [entry(each, ledger, reader, access) for each in places]
    return page(entries, limit, lambda each: each.cursor)


def status(node: Parts) -> wire.Status:
    ledger, genesis = node.ledger, node.ledger.genesis
    new_key = ledger.store.identity.validator
    return wire.Status(
        chain_id=ledger.chain_id.hex(),
        name=genesis.name,
        dev=bool(genesis.dev),
        decimals=genesis.decimals,
        fees={kind: str(fee) for kind, fee in zip(KINDS_WITH_FEES, genesis.fees, strict=True)},
        fee_account=format_address(genesis.fee_account) if genesis.fee_account else None,
        supply=str(genesis.supply),
        tip_height=ledger.newest.header.height,
        final_height=ledger.final.header.height,
        time_ms=node.clock.now_ms(),
        final_time_ms=ledger.final.header.time_ms,
        next_heartbeat_ms=node.heartbeat.due_ms,
        paused=bool(node.dev and node.dev.is_paused),
        pool=wire.PoolLevel(size=len(node.pool), capacity=CAPACITY),
        verifier_key=verifier_key(origin(ledger.chain_id), ledger.store.validator),
        clock_lead_ms=(lead_ms := node.clock.lead_ms()) or None,
        misdated_after_ms=_misdated_after_ms(node, lead_ms) if lead_ms > 0 else None,
        mirror=node.role.status() if node.role else None,
        validator=new_key.hex() if new_key else None,
    )


def account(node: Parts, public: bytes) -> wire.Account:
    found, height = node.ledger.store.account(public), node.ledger.final.header.height
    return wire.Account(
        address=format_address(public),
        balance=str(found.balance if found else 0),
        held=str(queries.held(node.ledger.store, found.slot, height) if found else 0),
        nonce=found.nonce if found else 0,
        next_nonce=node.tracker.next_nonce(public),
        opening_balance=str(queries.opening_balance(node.ledger.store, public)),
        height=height,
        signers=signers(node.ledger.store, public),
        key_replaced_by=key_replaced_by(node.ledger.store, public),
        pending=node.tracker.count_sent_by(public),
    )


def key_replaced_by(store: Store, key: bytes) -> list[str] | None:
    return [*map(format_address, store.replaced_keys.replaced_by(key))] or None


def signers(state: State, account: bytes) -> wire.Signers | None:
    """Returns an account's signers, or None if it has never set any."""
    return described.shown_signers(record.signers) if (record := state.signers(account)) else None


def receipt(submission: Submission) -> wire.Receipt:
    """Returns a submission's receipt, with its transaction's fields."""
    shown = submission.receipt()
    shown.transaction = described.decoded(submission.transaction)
    return shown


def receipt_in_context(call: Call, submission: Submission) -> wire.Receipt:
    """Returns a submission's receipt, with its transaction's fields and its context."""
    node = call.node
    shown, context = receipt(submission), context_of(node.ledger, submission, node.clock.now_ms())
    context.refund_of = refunded_payment(node.ledger.store, submission)
    shown.context = context
    if without_others(call, shown).context == wire.Context():
        shown.context = None
    return shown


def block(node: Parts, shown: Block) -> wire.Block:
    header = shown.header
    places = (
        queries.Placed(position, header, shown.hash, each) for position, each in positioned(shown)
    )
    return wire.Block(
        height=header.height,
        hash=shown.hash.hex(),
        parent=header.parent.hex() if header.height else None,
        reason=header.reason,
        final=header.height <= node.ledger.final.header.height,
        time_ms=header.time_ms,
        transactions_root=header.transactions_root.hex(),
        state_root=header.state_root.hex(),
        transactions=[entry(placed, node.ledger) for placed in places],
    )


def entry(
    placed: queries.Placed, ledger: Ledger, reader: bytes | None = None, access: Access = FULL
) -> wire.Entry:
    """Returns an entry as a block shows it, or as the history of the account `reader` does."""
    transaction, outcome = placed.entry.transaction, placed.entry.outcome
    hold, is_ok = settled_hold(placed.entry, ledger), outcome is Outcome.OK
    if hold and not sees_hold(access, hold):  # Anyone may return a hold that has run out.
        hold = None
    moves = moves_of(transaction, hold) if is_ok else ()
    shown = wire.Entry(
        **described.fields_of(transaction),
        outcome=outcome,
        permanent=outcome not in FREE_FAILURES,
        fee=str(fee_charged(transaction, outcome, ledger.genesis)),
        height=placed.header.height,
        time_ms=placed.header.time_ms,
        cursor=cursor_of(placed),
        moves=[*map(_move, moves)],
    )
    if hold:
        shown.payee = format_address(hold.to)
        if reader:
            shown.memo = effect(queries.entry_of_key(ledger.store, hold.payer, hold.key)).memo
    for paid in payments_of(transaction) if is_ok and reader and not shown.to else ():
        if paid.target == reader:
            shown.to, shown.amount = format_place(paid.target), str(paid.amount)
            if hold:
                shown.sender, shown.signer = format_place(paid.source), shown.sender
    return shown


def settled_hold(entry: Entry, ledger: Ledger) -> HoldRecord | None:
    """Returns the hold that an entry settled, or None if it is no successful settle."""
    if entry.outcome is Outcome.OK and isinstance(body := entry.transaction.body, Settle):
        return ledger.hold(HoldName(body.payer, body.key))
    return None


def effect(placed: queries.Placed) -> wire.Effect:
    """Returns an entry's effect as of its own block, without any later settlement."""
    return described.effect_of(
        placed.entry.transaction, placed.header.height, placed.header.time_ms
    )


def effects(store: Store, places: Iterable[queries.Placed]) -> list[wire.Effect]:
    """Returns the entries' effects as they are now, with the settlement of each settled hold."""
    return [_with_settlement(store, effect(each), each.entry.transaction.sender) for each in places]


def open_hold(store: Store, hold: HoldRecord, time_ms: int) -> wire.OpenHold:
    placed = effect(queries.entry_of_key(store, hold.payer, hold.key))
    return wire.OpenHold(
        payer=format_address(hold.payer),
        key=hold.key,
        payee=format_address(hold.to),
        held=str(hold.amount),
        memo=placed.memo or "",
        end_ms=hold.end_ms,
        live=time_ms < hold.end_ms,
        hash=placed.hash,
        height=placed.height,
        time_ms=placed.time_ms,
    )


def lease(shown: LeaseRecord, time_ms: int) -> wire.Lease:
    return wire.Lease(
        resource=shown.resource,
        holder=shown.holder,
        lease_id=shown.lease_id.hex(),
        token=shown.token,
        expires_ms=shown.expires_ms,
        live=shown.is_live(time_ms),
    )


def _move(move: Move) -> wire.Move:
    source, target = format_place(move.source), format_place(move.target)
    return wire.Move(source=source, to=target, amount=str(move.amount))


def _with_settlement(store: Store, shown: wire.Effect, sender: bytes) -> wire.Effect:
    hold = queries.hold_named(store, sender, shown.key) if shown.state == "held" else None
    if not hold or not hold.settled_by:
        return shown
    if not (settle := queries.find_entry(store, hold.settled_by)):
        raise Damaged("in its hashes table, which lacks a settle")
    header = settle.header
    settlement = wire.Settlement(
        hash=hold.settled_by.hex(), height=header.height, time_ms=header.time_ms
    )
    return replace(shown, state="settled", amount=str(hold.taken), settlement=settlement)


def _misdated_after_ms(node: Parts, lead_ms: int) -> int:
    """Returns the time after which blocks may be dated later than they were made."""
    store, wall_ms = node.ledger.store, node.clock.wall_ms()
    height = queries.last_height_before(store, wall_ms, node.ledger.newest.header.height)
    time_ms = store.header(height).header.time_ms
    is_newest = height == node.ledger.newest.header.height
    # A long enough gap between blocks, around the present, is the jump that put the chain ahead.
    if not is_newest and store.header(height + 1).header.time_ms - time_ms >= lead_ms:
        return min(time_ms, wall_ms)
    return wall_ms - lead_ms
