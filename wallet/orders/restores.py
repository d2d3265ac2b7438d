"""Finds what a restored ledger has lost of this home's payments, and makes it again."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from chain import wire
from chain.address import parse_address
from chain.described import format_place
from chain.keys import PrivateKey
from chain.outcome import Outcome, in_plain_words
from chain.state import HoldName
from chain.transaction import Cancel, Hold, Settle
from wallet.delivery.deliver import deliver_all
from wallet.delivery.outbox import outbox_of
from wallet.delivery.outbox.paid_log import PaidLog
from wallet.delivery.payment import Errand, is_effect_of, questions
from wallet.delivery.review import by_sender
from wallet.delivery.states import LOST, State
from wallet.errors import LullError, NotKnownYet, NotPaid, OperationFailed
from wallet.orders.refunds import lacking_their_originals
from wallet.trust.bound_chain import BoundChain

_KEYS_AT_A_TIME = 2000


class Losses(Struct):
    """What a home had done, and a restored ledger no longer holds."""

    queued: list[Errand]  # Payments and cancels whose keys are free again.
    overtaken: list[tuple[Errand, wire.Effect]]  # Their keys have since done something else.
    damaged_lines: int = 0  # Of the home's own record, so more may have been lost.


async def queue_losses(chain: BoundChain) -> Losses:
    """Call it before the pins accept the node, so that nothing is paid ahead of a lost cancel."""
    losses, unasked = Losses([], []), defaultdict[str, list[Errand]](list)
    lost: dict[str, tuple[Errand, wire.Effect | None]] = {}

    async def ask(sender: str) -> None:
        errands = unasked.pop(sender)
        keys, holds = questions(errands)
        briefing = await chain.api.briefing(sender, keys=keys, holds=holds)
        chain.check_id(briefing.chain_id)
        for errand in errands:  # The last word on a key is the one that counts.
            lost.pop(errand.id, None)
            if not ((effect := errand.effect_in(briefing)) and is_effect_of(errand.body, effect)):
                lost[errand.id] = errand, effect

    for errands in PaidLog(chain).read():
        if not errands:
            losses.damaged_lines += 1
            continue
        unasked[errands[0].sender] += errands
        if len(unasked[errands[0].sender]) >= _KEYS_AT_A_TIME:
            await ask(errands[0].sender)
    for sender in list(unasked):
        await ask(sender)

    for errand, effect in lost.values():
        if effect:
            losses.overtaken.append((errand, effect))
        else:
            losses.queued.append(errand.parked(LOST))
    await outbox_of(chain).record(losses.queued)
    return losses


async def make_again(
    chain: BoundChain, keys: Mapping[str, PrivateKey], lost: Sequence[Errand], timeout: float
) -> list[LullError]:
    """Returns why each that is not made is not. Those stay queued. `keys` are by address.

    One may wait on another, as a settle does on its hold, so it goes round while any is made. A row
    needs no lease for this, since its key and its amount are on record.
    """
    await outbox_of(chain).decisions.add(lost, "replayed")
    returned = {
        each.hold_name for each in lost if isinstance(each.body, Settle) and not each.body.amount
    }
    while True:
        failures: dict[Errand, LullError] = {}
        for sender, own in by_sender(lost).items():
            errands = [_anew(each, returned) for each in own]
            failures |= await _try(chain, keys[sender], errands, timeout)
        if len(failures) in (0, len(lost)):
            return list(failures.values())
        lost = list(failures)


def _anew(lost: Errand, returned: Collection[str | None]) -> Errand:
    body, payer = lost.body, parse_address(lost.sender)
    if isinstance(body, Hold) and format_place(HoldName(payer, body.key)) in returned:
        body = replace(body, ttl_ms=1)  # So that it can be returned again at once.
    return Errand(lost.id, lost.sender, body)


async def _try(
    chain: BoundChain, key: PrivateKey, errands: Sequence[Errand], timeout: float
) -> dict[Errand, LullError]:
    early = await chain.deadline(timeout).retry(lambda: lacking_their_originals(chain, errands))
    failures: dict[Errand, LullError] = {
        each: _waiting(each, "The payment that it refunds has not been made again.")
        for each in early
    }
    due = [each for each in errands if each not in failures]
    ends = await deliver_all(chain, key, due, chain.deadline(timeout))
    for errand, failure in zip(due, ends, strict=True):
        if failure:
            failures[errand] = _in_its_own_words(chain, errand) or failure
            failures[errand].key = failures[errand].key or errand.key
    return failures


def _in_its_own_words(chain: BoundChain, errand: Errand) -> LullError | None:
    body, name = errand.body, chain.names.name
    if isinstance(body, Cancel) and errand.state is State.CONFLICT and errand.effect:
        words = f"It had been cancelled, and has since been paid, by {errand.effect.hash}."
        return OperationFailed(words, code=Outcome.ALREADY_APPLIED, key=errand.key)
    if isinstance(body, Settle) and errand.reason == Outcome.HOLD_EXPIRED:
        return NotPaid(
            f"It had paid {chain.coins(body.amount):f}, but the hold has since run out. Ask "
            f"{name(errand.payer)} to send that, and cancel this item.",
            code=errand.reason,
            key=errand.key,
        )
    if errand.state is State.PARKED and errand.reason in list(Outcome):
        return _waiting(errand, in_plain_words(errand.reason))
    return None


def _waiting(errand: Errand, why: str) -> NotKnownYet:
    """Its old signed bytes may still be valid, so it is never called not paid."""
    words = f"It cannot be made yet, and stays in the queue. {why}"
    return NotKnownYet(words, key=errand.key, sender=errand.payer)
