"""Gets errands of any kind through, and says how much is known of each."""

from collections.abc import Sequence

from chain import wire
from chain.keys import PrivateKey
from wallet.delivery.call import Call, Guard
from wallet.delivery.outbox import outbox_of
from wallet.delivery.past import recall
from wallet.delivery.payment import Errand
from wallet.delivery.report import failure_of
from wallet.delivery.sender import sender_of
from wallet.errors import LullError
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain


async def deliver(
    chain: BoundChain,
    key: PrivateKey,
    errand: Errand,
    deadline: Deadline,
    wait: bool = True,
    guard: Guard | None = None,
) -> wire.Receipt:
    """Raises unless it is done or accepted. A lease operation is done whatever its outcome."""
    (failure,) = await deliver_all(chain, key, [errand], deadline, wait, guard)
    if failure:
        raise failure
    return errand.told


async def deliver_all(
    chain: BoundChain,
    key: PrivateKey,
    errands: Sequence[Errand],
    deadline: Deadline,
    wait: bool = True,
    guard: Guard | None = None,
) -> list[LullError | None]:
    """For each errand, the error that says how much is known, unless it is done or accepted."""
    if not errands:
        return []
    await sender_of(chain, key).serve(call := Call(chain, errands, deadline, wait, guard))
    doubts = {}
    if unheard := {each.key for each in errands if each.is_payment and each.is_unheard_of}:
        doubts = recall(chain.home, [outbox_of(chain)], errands[0].sender, unheard, call.trouble)
    return [doubts.get(each.key) or failure_of(chain, each, call.trouble, wait) for each in errands]
