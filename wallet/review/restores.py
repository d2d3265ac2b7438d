"""Finds what a restored ledger has lost of this home's payments, and queues that for review."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct, field

from chain import wire
from chain.address import parse_address
from chain.checkpoint import check_checkpoint
from chain.described import body_fields
from chain.merkle import is_consistent
from chain.proofs import BadProof
from chain.transaction import Body, Settle
from wallet.delivery import recorded
from wallet.delivery.authority import signers_in
from wallet.delivery.endings import is_owed, parked_line
from wallet.delivery.payment import Payment, State, is_effect_of
from wallet.delivery.review import ReviewItem, by_sender, item_of
from wallet.delivery.verdict import questions
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE, Line
from wallet.journal.on_disk import Journal
from wallet.journal.records import LOST, MAY_HAVE_PAID, OWED, Decision, record_in
from wallet.orders.signers import changes_since
from wallet.trust.bound_chain import BoundChain

_KEYS_AT_A_TIME = 2000


class Losses(Struct):
    """The payments and cancels of this home that a restored ledger no longer holds."""

    queued: list[ReviewItem]  # Payments and cancels to make again, in the order they were made.
    overtaken: list[tuple[ReviewItem, wire.Effect]]  # Their keys were since used for other orders.
    damaged_lines: int = 0  # Damaged lines in the journal, which may hide further losses.
    may_have_paid: list[ReviewItem] = field(default_factory=list)  # They were in doubt.
    predates_journal: bool = False  # Blocks from before the journal began were lost too.


async def accept_node(chain: BoundChain) -> Losses:
    """Trusts the node as it is now, and parks what it has lost.

    Both are one write to the journal, so that nothing is paid ahead of a lost cancel.
    """
    losses, lost, doubts = Losses([], []), list[Payment](), list[Payment]()
    # A dev chain is expected to lose blocks, and a stateless client has no queue.
    if not (chain.genesis.dev or chain.journal.is_stateless):
        lost = [*await _find_lost_changes(chain), *await _find_lost(chain, losses)]
        in_doubt = [p for p in recorded.unsettled(chain.journal) if p.state is not State.PARKED]
        listed = {each.id for each in lost}
        for own in by_sender([each for each in in_doubt if each.id not in listed]).values():
            effects = await _effects_of(chain, own)
            doubts += [payment for payment in own if not effects[payment]]
    for payment in doubts:
        payment.transition(State.PARKED, MAY_HAVE_PAID)
    await chain.pins.accept([parked_line(each, each.reason) for each in (*lost, *doubts)])
    losses.queued, losses.may_have_paid = [*map(item_of, lost)], [*map(item_of, doubts)]
    return losses


async def _find_lost_changes(chain: BoundChain) -> list[Payment]:
    """Returns this home's newest changes of each account's signers that the ledger lacks."""
    lost = []
    for sender, changes in by_sender(_newest_changes(chain.journal)).items():
        signers: Body = signers_in(await chain.api.account(sender), parse_address(sender))
        for change in changes:
            since = await changes_since(chain, sender, change.was_made[1])
            is_sent = change.reason != kinds.SIGNED
            is_undone = body_fields(change.body)["signers"] not in since if is_sent else not since
            if is_undone and change.body != signers:
                change.transition(State.PARKED, LOST)
                lost.append(change)
                signers = change.body
    return lost


def _newest_changes(journal: Journal) -> list[Payment]:
    """Returns the last change that this home sent for each account, and all that it signed since.

    Any that it only signed may have been submitted by another home, or else abandoned.
    """
    accounts = defaultdict[str, list[Payment]](list)
    for line in journal.scan(kinds.SIGNERS, kinds.DECIDED):
        if _is_given_up(line):
            accounts.pop(line.id, None)
            for changes in accounts.values():
                changes[:] = (each for each in changes if each.id != line.id)
        elif line.data and line.kind == kinds.SIGNERS:
            change, state = recorded.order_in(line), record_in(line).reason
            if state == kinds.SIGNED:
                change.id, change.reason = kinds.signed_change_id(line.id, change.body), state
            if state == kinds.FAILED:
                _drop_last(accounts[line.id], change.body)  # The one before it still stands.
            else:
                accounts[line.id].append(change)
    newest: dict[str, Payment] = {}
    for identity, changes in accounts.items():
        last_sent = max((at for at, each in enumerate(changes) if each.id == identity), default=0)
        newest |= {each.id: each for each in changes[last_sent:]}
    return [*newest.values()]


def _drop_last(changes: list[Payment], body: Body) -> None:
    if failed := [each for each in changes if each.body == body and each.reason != kinds.SIGNED]:
        changes.remove(failed[-1])


def _is_given_up(line: Line) -> bool:
    if line.kind != kinds.DECIDED or not line.data:
        return False
    return msgspec.json.decode(line.data, type=Decision).decision == "cancelled"


async def _find_lost(chain: BoundChain, losses: Losses) -> list[Payment]:
    """Returns the payments to make again, and notes in `losses` whatever else it finds."""
    unasked, queued = defaultdict[str, list[Payment]](list), list[Payment]()
    lost: dict[str, tuple[Payment, wire.Effect | None]] = {}
    given_up = set[str]()  # A settle has no key to cancel, so only its decision is on record.

    async def ask(sender: str) -> None:
        for payment, effect in (await _effects_of(chain, unasked.pop(sender))).items():
            lost.pop(payment.id, None)  # Only the latest record of a key counts.
            if not (effect and is_effect_of(payment.body, effect)):
                lost[payment.id] = payment, effect

    losses.damaged_lines += chain.journal.log.is_cut_short()  # No line says so until an append.
    for line in chain.journal.scan():
        is_made = line.kind in (kinds.PAID, kinds.FOUND, kinds.CANCELLED)
        if line.kind == kinds.IMPORTED:
            notes = msgspec.json.decode(line.data or b'[""]', type=list[str])
            losses.predates_journal = not await _still_holds(chain, notes)
        elif _is_given_up(line):
            given_up.add(line.id)
        elif line.data in (None, b"null"):
            may_be_any = line.id == UNREADABLE and line.kind != kinds.CLOSED
            losses.damaged_lines += is_made or may_be_any or line.kind == kinds.SIGNERS
        elif is_made:
            given_up.discard(line.id)
            unasked[(payment := recorded.order_in(line)).sender].append(payment)
            if len(unasked[payment.sender]) >= _KEYS_AT_A_TIME:
                await ask(payment.sender)
    for sender in list(unasked):
        await ask(sender)

    for payment, effect in sorted(lost.values(), key=lambda each: each[0].was_made[0]):
        if isinstance(payment.body, Settle) and payment.id in given_up:
            continue
        if effect and not is_owed(payment.body, effect):
            losses.overtaken.append((item_of(payment), effect))
        else:
            payment.transition(State.PARKED, OWED if effect else LOST)
            queued.append(payment)
    return queued


async def _effects_of(
    chain: BoundChain, payments: Sequence[Payment]
) -> dict[Payment, wire.Effect | None]:
    """Returns what each payment's key holds. It skips the audit, which a restored node fails."""
    keys, holds = questions(payments)
    briefing = await chain.api.briefing(payments[0].sender, keys=keys, holds=holds)
    chain.check_id(briefing.chain_id)
    return {payment: payment.effect_in(briefing) for payment in payments}


async def _still_holds(chain: BoundChain, notes: Sequence[str]) -> bool:
    """Returns whether the node still has every block that these checkpoints cover."""
    with suppress(BadProof):
        now = check_checkpoint(await chain.api.checkpoint(), chain.genesis)
        for old in (check_checkpoint(note, chain.genesis) for note in notes):
            proof = await chain.api.consistency(old.size, now.size) if old.size < now.size else []
            if not is_consistent(old.size, old.root, now.size, now.root, proof):
                return False
        return True
    return False
