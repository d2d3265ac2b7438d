"""Finds what a restored ledger has lost of this home's payments, and queues it for review."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from chain import wire
from chain.keys import PrivateKey
from wallet.delivery.call import Call
from wallet.delivery.errand import Errand, is_effect_of, questions
from wallet.delivery.paid_log import PaidLog
from wallet.delivery.report import failure_of
from wallet.delivery.review import outbox_of
from wallet.delivery.sender import deliver
from wallet.delivery.states import LOST, State
from wallet.errors import LullError
from wallet.remote.patience import Patience
from wallet.trust.bound_chain import BoundChain

_KEYS_AT_A_TIME = 2000


class Losses(Struct):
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
            losses.queued.append(replace(errand, state=State.PARKED, reason=LOST))
    await outbox_of(chain).record(losses.queued)
    return losses


async def make_again(
    chain: BoundChain, key: PrivateKey, lost: Sequence[Errand], patience: Patience
) -> list[LullError]:
    """One sender's lost cancels and payments, in their old order. Returns what did not succeed.

    A row needs no lease for this, since its key and its amount are on record.
    """
    errands = [Errand(each.id, each.sender, each.body) for each in lost]
    await deliver(key, call := Call(chain, errands, patience))
    await outbox_of(chain).decisions.add(lost, "replayed")
    failures = (failure_of(chain, each, call.trouble) for each in errands)
    return [failure for failure in failures if failure]
