"""Turns a verdict into the error, and the message, that its caller sees."""

from typing import assert_never

from chain.api import wire
from chain.outcome import UNCHARGED, Outcome, in_plain_words
from chain.refunds import REFUND_PREFIX, split_part
from chain.text.display import format_time
from chain.transaction import KINDS, Debit, Signers
from wallet.errors import (
    BadInput,
    LullError,
    NotKnownYet,
    NotPaid,
    OperationFailed,
    Unreachable,
    is_transient,
)
from wallet.send.instruction import Instruction
from wallet.send.reasons import NO_END_HEARD, WORTH_A_RETRY, Reason, Refusal, Stage
from wallet.send.verdict import Failed, InDoubt, Taken, Unsent
from wallet.trust.bound_chain import BoundChain

_WORDS: dict[Reason, str] = {
    Stage.UNSENT: "Its time ran out before it was sent.",
    Stage.SIGNED: "It was signed into a file, which can still be submitted.",
    Stage.UNREACHABLE: "The node could not be reached.",
    Stage.REPLY_LOST: "It was sent, and no reply came.",
    Stage.PENDING: "It is waiting in the mempool.",
    Stage.INCLUDED: "It is in a block that is not final.",
    Stage.FORGOTTEN: "The node has no record of it, though it may yet arrive.",
    Stage.POISON: "The node dropped it, because executing it raised an error.",
    Stage.RECORD_DAMAGED: "Its record is damaged.",
    Refusal.POOL_FULL: "The node's mempool stayed full, and its signed bytes are still valid.",
    Refusal.BUSY: "The node stayed too busy to take it.",
    Refusal.STANDBY: "It was sent, but only a standby answered.",
    Refusal.TOO_LARGE: "The node, or a proxy before it, answered 413: the request is too large.",
    Outcome.NOT_AUTHORIZED: (
        "It lacked approvals, or the account's signers had changed. It cannot succeed unless the "
        "present signers approve it."
    ),
    Outcome.OK: "The node calls it paid, but has not proved that.",
}


def error_for(chain: BoundChain, verdict: Taken | Failed | InDoubt | Unsent) -> LullError:
    """Returns the error for an instruction that was neither made nor accepted.

    This is the only place that chooses between `NotPaid`, `NotKnownYet` and "nothing was sent".
    """
    instruction = verdict.instruction
    match verdict:
        case Taken() | Failed():
            return (not_paid if instruction.moves_coins else _not_made)(chain, verdict)
        case InDoubt(trouble=OperationFailed() as decided):
            return decided  # A lease's guard has seen from a briefing how this must end.
        case InDoubt():
            return (not_known_yet if instruction.moves_coins else _operation_in_doubt)(verdict)
        case Unsent():
            trouble = verdict.trouble or Unreachable(in_words(verdict.reason))
            return nothing_sent(trouble, instruction.key or None)
        case _:
            assert_never(verdict)


def not_paid(chain: BoundChain, verdict: Taken | Failed) -> NotPaid:
    receipt = verdict.receipt
    why = _why_taken(chain, verdict) if isinstance(verdict, Taken) else _why_failed(chain, verdict)
    error = NotPaid(
        f"Not paid ({code_of(verdict)}). {why}",
        *_charge_lines(chain, verdict),
        code=code_of(verdict),
        key=verdict.instruction.key,
        sender=verdict.instruction.payer,
        transaction=verdict.hash,
        receipt=receipt if receipt and receipt.is_settled else None,
    )
    error.retryable = verdict.reason in WORTH_A_RETRY
    return error


def not_known_yet(doubt: InDoubt, why: str = "", code: str | None = None) -> NotKnownYet:
    receipt, key = doubt.receipt, doubt.instruction.key
    why = why or f"{_why_in_doubt(doubt)} {doubt.trouble or ''}".strip()
    return NotKnownYet(
        f"Not known yet. {why} Send it again only with the same effect key.",
        f"  hash  {doubt.hash or 'none'}",
        f"  key   {key}",
        code=code,
        key=key,
        sender=doubt.instruction.payer,
        transaction=doubt.hash,
        receipt=receipt if receipt and not receipt.is_settled else None,
    )


def nothing_sent(trouble: LullError, key: str | None = None) -> LullError:
    """Returns the error for an instruction that was never sent."""
    if is_transient(trouble):
        return Unreachable(f"Nothing was sent. {trouble}", key=key)
    if trouble.code == "file_error":
        return BadInput(f"Nothing was sent. {trouble}", code=trouble.code, key=key)
    return trouble


def code_of(verdict: Taken | Failed) -> str:
    """Returns the error code of an unpaid payment, ignoring a stale reason such as `pending`."""
    if verdict.reason in NO_END_HEARD:
        return "attempts_dead"
    if verdict.reason is Outcome.FEE_UNPAID:
        return Outcome.INSUFFICIENT_FUNDS.value
    return str(verdict.reason) or "timeout"


def in_words(reason: Reason) -> str:
    if reason in _WORDS:
        return _WORDS[reason]
    return in_plain_words(reason) if isinstance(reason, Outcome) else f"The node answered {reason}."


def noun_for(instruction: Instruction) -> str:
    body = instruction.body
    return "change of signers" if isinstance(body, Signers) else KINDS[body.kind]


def _charge_lines(chain: BoundChain, verdict: Taken | Failed) -> list[str]:
    """Returns the hash and the fee of the last attempt, if that failed in a block at a cost."""
    receipt, fee = verdict.receipt, chain.genesis.fee(verdict.instruction.body.kind)
    if not (fee and receipt and receipt.state == "final") or receipt.outcome in UNCHARGED:
        return []
    return [f"  hash  {receipt.hash}", f"  fee   {chain.coins(fee):f}, which was charged"]


def _not_made(chain: BoundChain, verdict: Taken | Failed) -> LullError:
    noun, reason = noun_for(verdict.instruction), verdict.reason
    if reason in (Stage.UNSENT, Stage.UNREACHABLE):
        return Unreachable(f"The {noun} was not sent before its time ran out.")
    why = f"the node answered {reason}"
    if reason in (Outcome.FEE_UNAFFORDABLE, Outcome.FEE_UNPAID):
        fee = chain.coins(chain.genesis.fee(verdict.instruction.body.kind))
        reason, why = Outcome.FEE_UNAFFORDABLE, f"the sender lacks its fee of {fee:f}"
    return OperationFailed(f"The {noun} was not made: {why}.", code=str(reason))


def _operation_in_doubt(doubt: InDoubt) -> NotKnownYet:
    words = f"It is not known yet whether the {noun_for(doubt.instruction)} went through."
    return NotKnownYet(f"{words} {doubt.trouble or ''}".strip(), transaction=doubt.hash)


def _why_in_doubt(doubt: InDoubt) -> str:
    cause = in_words(doubt.reason)
    if doubt.hash and doubt.reason is Stage.UNSENT:
        cause = "An earlier attempt at it may have arrived, or may yet."
    if doubt.has_lost_attempts:
        lost = "Its record is damaged or predates a restore, so an earlier attempt may still pay."
        return f"{cause} {lost}"
    if doubt.is_doomed:
        return f"{cause} Nothing was sent now, but an earlier attempt may yet arrive."
    return cause


def _why_taken(chain: BoundChain, taken: Taken) -> str:
    key, effect, cause = taken.instruction.key, taken.effect, in_words(taken.reason)
    if taken.instruction.hold_name:
        return f"{cause} {_terms_of(chain, effect)}"
    if key.startswith(REFUND_PREFIX) and effect.to:
        paid = f"{chain.coins(effect.amount or 0):f} to {chain.names.name(effect.to)}"
        more = f"To refund more, ask for part {split_part(key)[1] + 1}."
        return f"This part has already refunded {paid}, and each part pays once. {more}"
    if taken.reason is Outcome.KEY_CONFLICT:
        return f"{cause} If this is a new payment, give it a new key."
    return cause


def _why_failed(chain: BoundChain, failed: Failed) -> str:
    body, code, balance = failed.instruction.body, code_of(failed), failed.balance
    fee = chain.genesis.fee(body.kind)
    if code in ("attempts_dead", Refusal.POOL_FULL):
        return "It is not in the ledger, and every attempt at it has expired or lost its nonce."
    is_short = code in (Outcome.INSUFFICIENT_FUNDS, Outcome.FEE_UNAFFORDABLE)
    if is_short and failed.instruction.is_all and balance is not None and balance <= fee:
        left = f"only {chain.coins(balance):f}, which the fee would take" if balance else "no coins"
        return f"There is nothing to send: the sender has {left}."
    if is_short and isinstance(body, Debit):
        needed = chain.coins(body.amount + fee)
        return f"With its fee it takes {needed:f}. {_shortfall(chain, balance, fee)}"
    if failed.hold:
        return f"{in_words(failed.reason)} {_terms_of(chain, failed.hold)}"
    return in_words(failed.reason)


def _terms_of(chain: BoundChain, hold: wire.Effect) -> str:
    held = f"{chain.coins(hold.held or 0):f} for {chain.names.name(hold.payee or '')}"
    if hold.settlement:
        return f"Of {held}, {chain.coins(hold.amount or 0):f} was taken, by {hold.settlement.hash}."
    return f"The hold is {held}, and its end is {format_time(hold.end_ms or 0)}."


def _shortfall(chain: BoundChain, balance: int | None, fee: int) -> str:
    if balance is None:
        return "The sender had less. Top it up, and send again."
    return (
        f"The sender has {chain.coins(balance):f}, so the most that it can send is "
        f"{chain.coins(max(0, balance - fee)):f}. Nothing was sent, and no fee was charged."
    )
