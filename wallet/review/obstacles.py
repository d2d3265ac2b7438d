"""Says why this home cannot make a queued instruction by itself, and what others must do."""

from contextlib import suppress
from pathlib import Path

from chain.address import parse_address
from chain.api import wire
from chain.encoding import Malformed
from chain.transaction import Signers, is_repeat, parse_transaction
from wallet.errors import NeedsApprovals, NotAuthorized, OperationFailed
from wallet.files import write_whole
from wallet.journal.on_disk import using_home
from wallet.journal.protocol import Journal
from wallet.orders.signing import next_nonce
from wallet.remote.deadline import DAY_SECONDS, Deadline
from wallet.review.commands import command_for
from wallet.review.lost_changes import changes_on_the_ledger, since
from wallet.send import recorded
from wallet.send.authority import refusal_of, signers_in
from wallet.send.instruction import Instruction
from wallet.send.reading import briefing_on
from wallet.send.recorded import Unsettled, place_of
from wallet.send.vetoes import queue_veto
from wallet.signers.approvals import Keys
from wallet.signers.changes import check_can_change, sign_for_approval
from wallet.trust.bound_chain import BoundChain


async def obstacle_to(
    chain: BoundChain,
    entry: Unsettled,
    repeat: Instruction,
    keys: Keys,
    now: wire.Briefing,
    deadline: Deadline,
) -> str | None:
    """Returns why `keys` cannot send an entry's `repeat`, and what to do. It is None if they can.

    If it only lacks the approvals of other signers, this signs it into a file for them.
    """
    account = parse_address(repeat.sender)
    signers = signers_in(now, account)
    try:
        if isinstance(repeat.body, Signers):
            if await deadline.retry(lambda: _has_a_rival(chain, entry)):
                return _rival_in_words(chain, repeat)
            if later := _later_change_sent(chain.journal, entry):
                return _later_in_words(chain, later.instruction)
            check_can_change(chain, repeat, now, keys)
        elif refusal := refusal_of(chain, account, signers, keys):
            raise refusal
    except NeedsApprovals:
        if veto := queue_veto(chain, [repeat], now).get(repeat):
            return str(veto)  # This home would refuse to submit the file.
        path = await _write_for_approval(chain, repeat, keys, deadline)
        return f"Have the account's other signers approve {path}, and then submit it."
    except NotAuthorized:
        return (
            f"This wallet has no key that signs for {chain.names.name(repeat.sender)}. Its present "
            f"signers must run: {command_for(chain, repeat, signers)}"
        )
    except OperationFailed as error:
        return str(error)
    return None


async def _has_a_rival(chain: BoundChain, change: Unsettled) -> bool:
    """Another change may be the newer one, and this one could then bring a leaked key back."""
    on_the_ledger = await changes_on_the_ledger(chain, change.instruction.sender)
    return bool(since(on_the_ledger, place_of(change)))


def _later_change_sent(journal: Journal, change: Unsettled) -> Unsettled | None:
    """Returns a later change in the queue that this home has sent. It may replace a leaked key."""
    for later in recorded.queued_safeguards(journal, change.instruction.sender):
        if isinstance(later.instruction.body, Signers) and place_of(later) > place_of(change):
            whole = recorded.find(journal, later.instruction.id)
            if whole and whole.times_sent:
                return later
    return None


def _later_in_words(chain: BoundChain, later: Instruction) -> str:
    return (
        f"This wallet sent a later change of {chain.names.name(later.sender)}'s signers, which may "
        f"have replaced this one. Make that with `lull-wallet review replay {later.id}`, or drop "
        "it first."
    )


def _rival_in_words(chain: BoundChain, change: Instruction) -> str:
    return (
        f"This is a change of {chain.names.name(change.sender)}'s signers, and someone has changed "
        "them since. Check them with `lull-wallet signers show`. Then set them as they should be, "
        f"or keep them with `lull-wallet review drop {change.id}`."
    )


async def _write_for_approval(
    chain: BoundChain, instruction: Instruction, keys: Keys, deadline: Deadline
) -> Path:
    """Signs an instruction into a file in the home, and returns its path.

    A file that can still be submitted is kept, since others may have approved it by now.
    """
    path = chain.home / "approvals" / f"{instruction.id}.tx"
    now = await deadline.retry(lambda: briefing_on(chain, instruction))
    with suppress(OSError, Malformed):
        kept = parse_transaction(path.read_bytes())
        is_live = kept.nonce == next_nonce(instruction, now)[1] and kept.expires_ms > now.time_ms
        if is_live and is_repeat(kept.body, instruction.body):
            return path
    signed = await sign_for_approval(chain, instruction, keys, now, DAY_SECONDS)
    with using_home(chain.home):
        write_whole(path, signed, overwrite=True)
    return path
