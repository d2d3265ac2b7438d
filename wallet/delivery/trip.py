"""One trip to the node: read a briefing, sign attempts, submit them, and act on the answers."""

from collections.abc import Callable, Sequence
from itertools import count

from chain import wire
from chain.encoding import Malformed
from chain.transaction import ACCOUNT_NONCE_VERSION, KEY_NONCE_VERSION, Cancel, Signers, Transaction
from wallet.delivery import recorded
from wallet.delivery.authority import refusal_of, signers_in, undone_refusal
from wallet.delivery.endings import record_endings
from wallet.delivery.payment import AWAITING_A_VERDICT, REFUSED_FOR_GOOD, Payment, State, reason_of
from wallet.delivery.preflight import preflight
from wallet.delivery.verdict import act_on_receipts, conclude, read
from wallet.errors import CheckFailed, LullError, NoReply
from wallet.keys.signer import Signer
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain
from wallet.trust.pins import Pinned

ATTEMPT_LIFETIME_MS = 10 * 60 * 1000
TRIP_PAYMENTS = wire.MAX_BATCH_TRANSACTIONS
WAIT_SECONDS = 0.25  # A trip waits only this long for finality, so that other callers get a turn.

_EXPIRY_SPREAD_MS = 30_000


class CancelsFirst(LullError):
    """A restore has undone a cancel of this sender, which must be made again before it pays."""


async def submit(
    chain: BoundChain,
    signer: Signer,
    payments: Sequence[Payment],
    deadline: Deadline,
    on_signed: Callable[[], None] = lambda: None,
) -> None:
    """Makes one trip for these payments. If the trip fails, each payment gets the `error`.

    It calls `on_signed` just before it sends. It may be cancelled at any moment, since each attempt
    is in the journal before it is sent.
    """
    try:
        with deadline.in_force():
            await _make_trip(chain, signer, payments, min(WAIT_SECONDS, deadline.left), on_signed)
    except LullError as error:
        for payment in payments:
            payment.error = error
    except Malformed as error:  # Each order was checked before, so the fault is the node's.
        for payment in payments:
            payment.error = CheckFailed(f"The node's answer cannot be used: {error}.")
    finally:
        record_endings(chain.journal, [each for each in payments if each.is_over])


async def _make_trip(
    chain: BoundChain,
    signer: Signer,
    payments: Sequence[Payment],
    wait: float,
    on_signed: Callable[[], None],
) -> None:
    # Read the journal before the chain. "Not paid" needs a briefing that is newer than every known
    # attempt, and shows them all to be dead.
    if ending := [each for each in payments if each.state in AWAITING_A_VERDICT]:
        recorded.load_attempts(chain.journal, ending)
    is_all_waiting = all(each.state is State.ACCEPTED for each in payments)
    briefing = await read(chain, payments, wait if is_all_waiting else 0)
    for payment in ending:
        if payment.state is State.STOPPING:
            conclude(payment, briefing)

    if not (ready := [each for each in payments if each.state in (State.OPEN, State.REFUSED)]):
        return
    head = chain.journal.head()
    if briefing.signers or not signer.is_own_key or recorded.has_undone(head):
        _hold_back(chain, signer, ready, briefing)
    worthwhile = preflight(chain, ready, briefing)
    if joined := [each for each in ready if each.state is State.ACCEPTED]:
        await _record_joined(chain, signer, joined)
    if signed := await _sign(chain, signer, worthwhile, briefing):
        on_signed()
        is_awaited = any(each.is_awaited for each in signed) or not briefing.paused
        await _send(chain, signed, chain.pins.within(head), wait if is_awaited else 0)


def _hold_back(
    chain: BoundChain, signer: Signer, payments: Sequence[Payment], briefing: wire.Briefing
) -> None:
    """Gives an `error` to each payment that these keys may not send, or may not send yet."""
    sender, account = payments[0].sender, signer.account
    refusal = refusal_of(chain, account, signers_in(briefing, account), signer.publics)
    undone = undone_refusal(chain, sender, briefing)
    cancels_first = CancelsFirst() if recorded.lost_cancels(chain.journal.head(), sender) else None
    for payment in payments:
        if isinstance(payment.body, Signers):
            payment.error = refusal
        else:
            is_cancel = isinstance(payment.body, Cancel)
            payment.error = undone or refusal or (None if is_cancel else cancels_first)


async def _record_joined(chain: BoundChain, signer: Signer, payments: Sequence[Payment]) -> None:
    """Records the payments that rely on an attempt which the node already had.

    That attempt may be another home's. This home must not call the payment failed while it lives,
    so it records bytes with the same nonce and expiry, which die together with it.
    """
    lines = []
    for payment in payments:
        if theirs := payment.known_receipt.transaction:
            terms = theirs.nonce, theirs.expires_ms, payment.body, KEY_NONCE_VERSION
            twin = signer.sign(chain.id, *terms)
            payment.attempts[twin.hash.hex()] = payment.own[twin.hash.hex()] = twin
            lines += [recorded.signed_line(payment, twin)] if payment.moves_coins else []
    await chain.journal.append_synced(lines)


async def _sign(
    chain: BoundChain, signer: Signer, payments: Sequence[Payment], briefing: wire.Briefing
) -> dict[Payment, Transaction]:
    """Returns an attempt for each payment that fits in a batch, after syncing the new ones."""
    # A random expiry keeps two processes from signing identical bytes, and both claiming them.
    spread_ms = round(chain.runtime.between(0, _EXPIRY_SPREAD_MS))
    usual_ms = briefing.time_ms + ATTEMPT_LIFETIME_MS - spread_ms
    account_nonces = count(briefing.next_nonce)

    def sign(payment: Payment) -> Transaction:
        # A payout's row expires with its lease, so that a late attempt fails without a fee.
        fence = payment.fence if payment.origin else None
        lease = briefing.leases.get(fence.resource) if fence else None
        expires_ms = lease.expires_ms - 1 if lease else usual_ms
        nonce = payment.nonce_in(briefing) if payment.id else next(account_nonces)
        version = KEY_NONCE_VERSION if payment.id else ACCOUNT_NONCE_VERSION
        return signer.sign(chain.id, nonce, expires_ms, payment.body, version)

    signed, room = dict[Payment, Transaction](), chain.api.batch_bytes
    for payment in payments:
        attempt = payment.attempt or sign(payment)
        if (room := room - len(attempt.raw) - 3) < 0 and signed:
            break
        signed[payment] = attempt
    new = {each: attempt for each, attempt in signed.items() if not each.attempt}
    lines = [recorded.signed_line(each, new[each]) for each in new if each.moves_coins]
    await chain.journal.append_synced(lines)
    for payment, attempt in new.items():
        payment.attempt = payment.own[attempt.hash.hex()] = attempt
    return signed


async def _send(
    chain: BoundChain, signed: dict[Payment, Transaction], pinned: Pinned, wait: float
) -> None:
    """Submits the attempts, and acts on each answer.

    Each counts as sent from the start. That is undone only if it is certain that it never arrived.
    """
    hashes = {payment: attempt.hash.hex() for payment, attempt in signed.items()}
    first_copies = {each for each in signed if hashes[each] not in each.attempts}
    for payment, attempt in signed.items():
        payment.attempts[hashes[payment]], payment.receipt = attempt, None
        payment.transition(State.OPEN, "reply_lost")
    # A caller in another thread sets `is_abandoned` and then reads `attempts`. Here the order is
    # the reverse, so either this sends nothing or that caller sees the attempt.
    if not (sent := [each for each in signed if not each.is_abandoned]):
        return
    raws = [signed[each].raw for each in sent]
    try:
        answers, evidence = await chain.api.submit_for_evidence(raws, wait, pinned.sizes)
    except LullError as error:
        for payment in () if isinstance(error, NoReply) else first_copies:
            del payment.attempts[hashes[payment]]
            payment.reason = "unreachable"
        raise
    if is_too_large := len(raws) > 1 and reason_of(answers[0]) == "too_large":
        chain.api.batch_bytes = sum(map(len, raws)) // 2  # A proxy limits the size of a request.
    receipts = {}
    for payment, answer in zip(sent, answers, strict=True):
        if isinstance(answer, wire.Receipt):
            answer.hash, receipts[payment] = hashes[payment], answer
            continue
        if answer.code in REFUSED_FOR_GOOD and payment in first_copies:
            del payment.attempts[hashes[payment]]
        payment.on_refusal("batch_too_large" if is_too_large else answer.code)
    await act_on_receipts(chain, receipts, (pinned, evidence) if evidence else None)
