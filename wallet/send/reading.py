"""Reads a briefing on one sender's instructions, and acts on what it proves."""

from collections.abc import Iterable, Mapping, Sequence

from chain.api import wire
from chain.outcome import Outcome
from chain.transaction import Signers, Transaction
from wallet.errors import CheckFailed
from wallet.send.instruction import Instruction, fence_of, is_effect_of
from wallet.send.policy import Guard
from wallet.send.progress import Progress
from wallet.send.reasons import Stage, reason_of
from wallet.send.states import Event, State
from wallet.trust.bound_chain import BoundChain
from wallet.trust.pins import Pinned
from wallet.trust.proving import Claim, claims_of, prove


async def read(chain: BoundChain, batch: Sequence[Progress], wait: float = 0) -> wire.Briefing:
    """Returns a briefing, and settles the instructions whose effect key is taken.

    The account is read no later than the keys. So if the account's nonce or the chain's time shows
    an attempt to be dead, and the ledger lacks its key, that attempt will never pay.
    """
    keys, holds = questions(
        [each.instruction for each in batch if each.own or not each.instruction.is_key_new]
    )
    hashes: list[str] = []
    changes: list[Progress] = []
    resources: set[str] = set()
    guards: dict[Guard, None] = {}
    is_all_open = True
    for progress in batch:
        is_all_open &= progress.state is State.OPEN
        resources.update(_resources_of(progress))
        if progress.attempt:
            hashes.append(progress.attempt.hash.hex())
        if isinstance(progress.instruction.body, Signers):
            changes.append(progress)
            hashes += progress.attempts
        if progress.policy.guard:
            guards[progress.policy.guard] = None
    for guard in guards:
        keys += guard.keys
        hashes += guard.hashes
    briefing = await chain.briefing(
        batch[0].instruction.sender,
        keys=keys,
        holds=holds,
        hashes=hashes,
        resources=sorted(resources),
        wait=wait,
        moves_pins=not is_all_open,
    )
    for progress in batch:
        progress.briefing = briefing
    if briefing.effects or briefing.holds:
        await _settle_taken_keys(chain, batch, briefing)
    if changes:
        await _settle_changes(chain, changes, briefing)
    if briefing.holds:
        await _prove_holds(chain, [each for each in batch if each.state is State.OPEN], briefing)
    if attempted := {each: each.attempt for each in batch if each.attempt and not each.is_over}:
        await _follow_attempts(chain, attempted, briefing)
    return briefing


async def briefing_on(chain: BoundChain, instruction: Instruction) -> wire.Briefing:
    """Returns a briefing that covers an instruction's key. Unlike `read`, it decides nothing."""
    keys, holds = questions([instruction])
    return await chain.briefing(instruction.sender, keys=keys, holds=holds)


def questions(instructions: Iterable[Instruction]) -> tuple[list[str], list[str]]:
    """Returns the effect keys and the holds that a briefing on these instructions must cover."""
    keys: dict[str, None] = {}
    holds: dict[str, None] = {}
    for instruction in instructions:
        if name := instruction.hold_name:
            holds[name] = None
        elif key := instruction.key:
            keys[key] = None
    return [*keys], [*holds]


def claims_for(chain: BoundChain, instruction: Instruction, effect: wire.Effect) -> list[Claim]:
    """Returns what must be proved of the effect that the node shows under an instruction's key."""
    if effect.key != instruction.key:  # An equal order under another key has a valid proof too.
        raise CheckFailed(f"Asked about the key {instruction.key}, the node shows another key.")
    return claims_of(chain, instruction.payer, effect)


async def act_on_receipts(
    chain: BoundChain,
    receipts: Mapping[Progress, wire.Receipt],
    offered: tuple[Pinned, wire.Evidence] | None = None,
) -> None:
    """Passes each instruction its attempt's receipt, after proving any permanent outcome."""
    claims = {}
    for progress, receipt in receipts.items():
        if progress.attempt:  # A proof of the wallet's own bytes does not check the node's hash.
            receipt.hash = progress.attempt.hash.hex()
        if progress.attempt and receipt.state == "final" and receipt.permanent:
            claims[progress] = Claim(receipt, progress.attempt.raw)
            progress.reason = reason_of(receipt)  # For the error, if the proof then fails.
        else:
            progress.on_receipt(receipt)
    await prove(chain, list(claims.values()), offered)
    for progress, claim in claims.items():
        progress.on_receipt(claim.receipt, is_proved=True)


async def _settle_taken_keys(
    chain: BoundChain, batch: Sequence[Progress], briefing: wire.Briefing
) -> None:
    taken = {}
    for progress in batch:
        if effect := progress.instruction.effect_in(briefing):
            progress.effect = effect  # Even if the proof fails, never report "nothing was sent".
            taken[progress] = effect, claims_for(chain, progress.instruction, effect)
    await prove(chain, [claim for _, claims in taken.values() for claim in claims])
    for progress, (effect, claims) in taken.items():
        if is_effect_of(progress.instruction.body, effect):
            # A settled hold has two claims: the hold's own, and then the settle's.
            progress.receipt = claims[-1 if progress.instruction.hold_name else 0].receipt
            progress.on(Event.PROVED, Outcome.OK)
        else:
            progress.on(Event.KEY_TAKEN)


async def _settle_changes(
    chain: BoundChain, changes: Sequence[Progress], briefing: wire.Briefing
) -> None:
    """A change of signers has no effect key. It is made if any of its attempts has succeeded."""
    claims = {}
    for progress in changes:
        for attempt_hash, attempt in progress.attempts.items():
            receipt = briefing.receipts.get(attempt_hash)
            if receipt and receipt.state == "final" and receipt.outcome == Outcome.OK:
                receipt.hash, progress.reason = attempt_hash, Outcome.OK
                claims[progress] = Claim(receipt, attempt.raw)
    await prove(chain, list(claims.values()))
    for progress, claim in claims.items():
        progress.on_receipt(claim.receipt, is_proved=True)


async def _prove_holds(
    chain: BoundChain, batch: Sequence[Progress], briefing: wire.Briefing
) -> None:
    """Proves the hold that each settle names, since its receipt shows that payee and memo."""
    claims, holds = [], {}
    for progress in batch:
        hold = briefing.holds.get(progress.instruction.hold_name or "")
        if hold and not (progress.hold and progress.hold.hash == hold.hash):
            claims += claims_for(chain, progress.instruction, hold)
            holds[progress] = hold
    await prove(chain, claims)
    for progress, hold in holds.items():
        progress.hold = hold


async def _follow_attempts(
    chain: BoundChain, attempts: Mapping[Progress, Transaction], briefing: wire.Briefing
) -> None:
    """Acts on what the briefing says about each instruction's current attempt."""
    receipts = {}
    for progress, attempt in attempts.items():
        receipt = briefing.receipts.get(attempt.hash.hex())
        if not receipt:
            if progress.state is State.ACCEPTED:
                progress.receipt = None
                progress.on_setback(Stage.FORGOTTEN)
        elif progress.state is State.STOPPING and not (receipt.permanent and receipt.is_settled):
            progress.receipt, progress.reason = receipt, reason_of(receipt)
        elif _is_news(progress, receipt):
            receipts[progress] = receipt
    await act_on_receipts(chain, receipts)


def _is_news(progress: Progress, receipt: wire.Receipt) -> bool:
    if progress.state is State.STOPPING:
        return receipt != progress.receipt
    # A failure that used no nonce may belong to an earlier submission, which was already handled.
    return progress.state is State.ACCEPTED or not receipt.is_settled or bool(receipt.permanent)


def _resources_of(progress: Progress) -> list[str]:
    body = progress.instruction.body
    if resource := getattr(body, "resource", None):
        return [resource]
    fence = fence_of(body)
    resources = [fence.resource] if fence else []
    for attempt in progress.attempts.values():
        if fence := fence_of(attempt.body):
            resources.append(fence.resource)
    return resources
