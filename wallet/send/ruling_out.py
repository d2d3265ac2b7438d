"""Decides whether an instruction whose effect key is free has failed, or is still in doubt.

A wrong "failed" is dangerous, because the caller may then pay again under a new key.
"""

from typing import assert_never

from chain.api import wire
from chain.outcome import Outcome
from chain.transaction import Transaction
from wallet.send.instruction import Instruction, fence_of
from wallet.send.policy import Covers
from wallet.send.progress import Progress
from wallet.send.reasons import REFUSED_FOR_GOOD
from wallet.send.states import Event


def conclude(progress: Progress, briefing: wire.Briefing) -> None:
    """Gives the verdict. The journal's attempts must have been loaded before the briefing."""
    progress.on(Event.RULED_OUT if _is_ruled_out(progress, briefing) else Event.NOT_RULED_OUT)


def _is_ruled_out(progress: Progress, briefing: wire.Briefing) -> bool:
    was_called_paid = progress.effect or progress.reason is Outcome.OK
    if was_called_paid or progress.has_lost_attempts or live_attempts(progress, briefing):
        return False
    match covers := progress.policy.covers:
        case Covers.JOURNAL:
            return True
        case Covers.NONCE:
            return _is_nonce_dead(progress, briefing)
        case Covers.NOTHING:
            return False
        case _:
            assert_never(covers)


def _is_nonce_dead(progress: Progress, briefing: wire.Briefing) -> bool:
    """Returns whether the nonce that this call saw is used, or no other call could have used it."""
    nonce = progress.instruction.nonce_in(briefing)
    is_used = any(each.nonce < nonce for each in progress.own.values())
    return is_used or not briefing.has_account or progress.reason in REFUSED_FOR_GOOD


def live_attempts(progress: Progress, briefing: wire.Briefing) -> list[Transaction]:
    attempts = progress.attempts.values()
    return [each for each in attempts if not is_dead(each, progress.instruction, briefing)]


def is_dead(attempt: Transaction, instruction: Instruction, briefing: wire.Briefing) -> bool:
    """Returns whether an attempt can never succeed from now on.

    That is so once its nonce is used, a final block is later than its expiry, or its lease is over.
    """
    nonce = instruction.nonce_in(briefing) if attempt.nonce_key else briefing.nonce
    if attempt.nonce < nonce or attempt.expires_ms < briefing.final_time_ms:
        return True
    fence = fence_of(attempt.body)
    if fence and (lease := briefing.leases.get(fence.resource)):
        has_ended = fence.token == lease.token and lease.expires_ms <= briefing.final_time_ms
        return fence.token < lease.token or has_ended
    return False
