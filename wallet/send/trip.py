"""One trip to the node: read a briefing, sign attempts, submit them, and act on the answers."""

from collections.abc import Callable, Sequence
from itertools import count

from chain.api import wire
from chain.encoding import Malformed
from chain.transaction import ACCOUNT_NONCE_VERSION, KEY_NONCE_VERSION, Transaction
from wallet.errors import CheckFailed, LullError, NoReply
from wallet.home.signer import Signer
from wallet.remote.deadline import Deadline
from wallet.send import recorded
from wallet.send.authority import refusal_of, signers_in
from wallet.send.endings import record_decided
from wallet.send.policy import Covers, Guard, Veto
from wallet.send.preflight import preflight
from wallet.send.progress import Progress
from wallet.send.reading import act_on_receipts, read
from wallet.send.reasons import REFUSED_FOR_GOOD, Refusal, Stage, reason_of
from wallet.send.ruling_out import conclude
from wallet.send.states import Event, State
from wallet.trust.bound_chain import BoundChain
from wallet.trust.pins import Pinned

ATTEMPT_LIFETIME_MS = 10 * 60 * 1000
TRIP_PAYMENTS = wire.MAX_BATCH_TRANSACTIONS
WAIT_SECONDS = 0.25  # A trip waits only this long for finality, so that other callers get a turn.

_EXPIRY_SPREAD_MS = 30_000
_MAY_BE_SENT = State.OPEN, State.DOOMED
_MAY_END = State.DOOMED, State.STOPPING
_DECIDED = State.MADE, State.TAKEN


async def make_trip(
    chain: BoundChain,
    signer: Signer,
    batch: Sequence[Progress],
    deadline: Deadline,
    on_signed: Callable[[], None] = lambda: None,
) -> None:
    """Makes one trip for a batch. If the trip fails, each of its instructions gets the `error`.

    It calls `on_signed` just before it sends. It may be cancelled at any moment, since each attempt
    is in the journal before it is sent.
    """
    failure: LullError | None = None
    try:
        with deadline.in_force():
            await _read_and_send(chain, signer, batch, min(WAIT_SECONDS, deadline.left), on_signed)
    except LullError as error:
        failure = error
    except Malformed as error:  # Each instruction was checked before, so the fault is the node's.
        failure = CheckFailed(f"The node's answer cannot be used: {error}.")
    finally:
        record_decided(chain.journal, [each.verdict() for each in batch if each.state in _DECIDED])
    if failure:
        for progress in batch:
            if not progress.is_over:
                progress.error = failure


async def _read_and_send(
    chain: BoundChain,
    signer: Signer,
    batch: Sequence[Progress],
    wait: float,
    on_signed: Callable[[], None],
) -> None:
    # Read the journal before the chain. "Not paid" needs a briefing that is newer than every known
    # attempt, and shows them all to be dead.
    ending, is_all_waiting = [], True
    for progress in batch:
        is_all_waiting &= progress.state is State.ACCEPTED
        if progress.state in _MAY_END:
            ending.append(progress)
    if ending:
        _load_attempts(chain, ending)
    briefing = await read(chain, batch, wait if is_all_waiting else 0)
    for progress in ending:
        if progress.state is State.STOPPING:
            conclude(progress, briefing)

    if not (ready := [each for each in batch if each.state in _MAY_BE_SENT]):
        return
    pinned = await chain.pins.read()  # Again, since the node may have taken long to answer.
    ready = _allowed(chain, signer, ready, briefing)
    worthwhile = preflight(chain, ready, briefing)
    if joined := [each for each in ready if each.state is State.ACCEPTED]:
        await _record_joined(chain, signer, joined, briefing)
    if signed := await _sign(chain, signer, worthwhile, briefing):
        on_signed()
        is_awaited = not briefing.paused or any(each.policy.waits_for_finality for each in signed)
        await _send(chain, signed, pinned, wait if is_awaited else 0)


def _load_attempts(chain: BoundChain, batch: Sequence[Progress]) -> None:
    """Adds to each payment the attempts that other calls have recorded under its effect key."""
    batch = [each for each in batch if each.instruction.moves_coins]
    batch = [each for each in batch if each.policy.covers is not Covers.NOTHING]
    unsettled = chain.journal.unsettled() if batch else {}
    for progress in batch:
        attempts, is_complete = recorded.attempts_at(chain.id, unsettled, progress.instruction)
        others = {at: each for at, each in attempts.items() if at not in progress.own}
        progress.attempts = others | progress.attempts
        progress.has_lost_attempts |= not is_complete


def _allowed(
    chain: BoundChain, signer: Signer, batch: Sequence[Progress], briefing: wire.Briefing
) -> list[Progress]:
    """Returns the instructions that pass their veto, their account's signers and their guard."""
    by_veto: dict[Veto | None, list[Progress]] = {}
    by_guard: dict[Guard, list[Progress]] = {}
    for progress in batch:
        by_veto.setdefault(progress.policy.veto, []).append(progress)
        if guard := progress.policy.guard:
            by_guard.setdefault(guard, []).append(progress)
    for veto, sharing in by_veto.items():
        if veto and (errors := veto(chain, [each.instruction for each in sharing], briefing)):
            for progress in sharing:
                if progress.instruction in errors:
                    progress.error = errors[progress.instruction]
                    progress.on(Event.VETOED)

    if briefing.signers or not signer.is_own_key:
        signers = signers_in(briefing, signer.account)
        for progress in batch:
            body = progress.instruction.body
            refusal = refusal_of(chain, signer.account, signers, signer.publics, body)
            progress.error = progress.error or refusal

    for guard, sharing in by_guard.items():
        if passed := [each for each in sharing if not each.error]:
            _run_guard(guard, passed, briefing)
    return [each for each in batch if not each.error]


def _run_guard(guard: Guard, batch: Sequence[Progress], briefing: wire.Briefing) -> None:
    try:
        guard.check(briefing)
    except LullError as error:
        for progress in batch:
            progress.error = error


async def _record_joined(
    chain: BoundChain, signer: Signer, batch: Sequence[Progress], briefing: wire.Briefing
) -> None:
    """Records the payments that rely on an attempt which the node already had.

    That attempt may be another home's. This home must not call the payment failed while it lives,
    so it records bytes with the same nonce and expiry, which die together with it.
    """
    lines = []
    for progress in batch:
        if theirs := progress.receipt and progress.receipt.transaction:
            instruction = progress.instruction
            twin = signer.sign(
                chain.id, theirs.nonce, theirs.expires_ms, instruction.body, KEY_NONCE_VERSION
            )
            progress.attempts[twin.hash.hex()] = progress.own[twin.hash.hex()] = twin
            lines.append(recorded.signed_line(instruction, twin, recorded.earliest_ms(briefing)))
    await chain.journal.append_synced(lines)


async def _sign(
    chain: BoundChain, signer: Signer, batch: Sequence[Progress], briefing: wire.Briefing
) -> dict[Progress, Transaction]:
    """Returns an attempt for each instruction that fits in a request, after syncing the new."""
    # A random expiry keeps two processes from signing identical bytes, and both claiming them.
    spread_ms = round(chain.runtime.between(0, _EXPIRY_SPREAD_MS))
    usual_ms = briefing.time_ms + ATTEMPT_LIFETIME_MS - spread_ms
    account_nonces, earliest_ms = count(briefing.next_nonce), recorded.earliest_ms(briefing)

    def sign(progress: Progress) -> Transaction:
        instruction, expiry = progress.instruction, progress.policy.expires_ms
        if instruction.key:
            nonce, version = instruction.nonce_in(briefing), KEY_NONCE_VERSION
        else:
            nonce, version = next(account_nonces), ACCOUNT_NONCE_VERSION
        expires_ms = expiry() if expiry else usual_ms
        return signer.sign(chain.id, nonce, expires_ms, instruction.body, version)

    signed: dict[Progress, Transaction] = {}
    lines, room = [], chain.api.batch_bytes
    for progress in batch:
        attempt = progress.attempt or sign(progress)
        room -= len(attempt.raw) + 3
        if room < 0 and signed:
            break
        signed[progress] = attempt
        if progress.instruction.id and not progress.attempt:
            lines.append(recorded.signed_line(progress.instruction, attempt, earliest_ms))
    await chain.journal.append_synced(lines)
    for progress, attempt in signed.items():
        if not progress.attempt:
            progress.attempt = progress.own[attempt.hash.hex()] = attempt
    return signed


async def _send(
    chain: BoundChain, signed: dict[Progress, Transaction], pinned: Pinned, wait: float
) -> None:
    """Submits the attempts, and acts on each answer.

    Each counts as sent from the start. That is undone only if it is certain that it never arrived.
    """
    first_copies, sent, raws = set(), [], []
    for progress, attempt in signed.items():
        if (attempt_hash := attempt.hash.hex()) in progress.attempts:
            progress.was_repeated = True
        else:
            first_copies.add(progress)
        progress.attempts[attempt_hash], progress.receipt = attempt, None
        progress.on(Event.SENT, Stage.REPLY_LOST)
        # A caller in another thread sets `is_abandoned` and then reads `attempts`. Here the order
        # is the reverse, so either this sends nothing or that caller sees the attempt.
        if not progress.is_abandoned:
            sent.append(progress)
            raws.append(attempt.raw)
    if not sent:
        return
    try:
        answers, evidence = await chain.api.submit_for_evidence(raws, wait, pinned.sizes)
    except LullError as error:
        if not isinstance(error, NoReply):
            for progress in first_copies:
                del progress.attempts[signed[progress].hash.hex()]
                progress.reason = Stage.UNREACHABLE
        raise
    is_too_large = len(raws) > 1 and reason_of(answers[0]) is Refusal.TOO_LARGE
    if is_too_large:
        chain.api.batch_bytes = sum(map(len, raws)) // 2  # A proxy limits the size of a request.
    receipts = {}
    for progress, answer in zip(sent, answers, strict=True):
        if isinstance(answer, wire.Receipt):
            receipts[progress] = answer
            continue
        reason = reason_of(answer)
        if reason in REFUSED_FOR_GOOD and progress in first_copies:
            del progress.attempts[signed[progress].hash.hex()]
        progress.on_refusal(Refusal.BATCH_TOO_LARGE if is_too_large else reason)
    await act_on_receipts(chain, receipts, (pinned, evidence) if evidence else None)
