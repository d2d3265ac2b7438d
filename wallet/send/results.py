"""Builds the `Receipt` or `Holding` that a caller gets for a payment."""

from typing import Literal

from chain.address import format_address
from chain.api import wire
from chain.outcome import Outcome
from chain.text.display import format_time
from chain.transaction import KINDS, Hold, Settle, Split, Transfer
from wallet.coins import Coins
from wallet.errors import LullError, NotKnownYet, NotPaid
from wallet.send.verdict import Made, Success
from wallet.trust.bound_chain import BoundChain
from wallet.trust.receipts import Holding, Receipt, mismatch_of


def answer(chain: BoundChain, made: Made, to: str | None, amount: Coins | None) -> Receipt:
    """Returns a lookup's receipt. Raises unless it paid, and matches any `to` and `amount`."""
    expected = None if to is None else chain.names.address(to)
    if isinstance(result := result_of(chain, made), LullError):
        raise result
    if mismatch := mismatch_of(result, expected, amount, chain.genesis.decimals, chain.names.name):
        raise NotPaid(
            f"Not that payment. Under this key, {mismatch}",
            code="other_payment",
            key=result.key,
            sender=result.sender,
            transaction=result.hash,
        )
    return result


def result_of(chain: BoundChain, made: Made) -> Receipt | LullError:
    """Returns a lookup's receipt or its error. A hold counts as paid once coins are taken."""
    if not isinstance(made.instruction.body, Hold):
        return receipt_of(chain, made)
    hold, effect = holding_of(chain, made), made.effect
    if hold.taken and effect and (settle := effect.settlement):
        what = settle.hash, hold.key, hold.payer, hold.payee, hold.taken, hold.memo
        when = "final", Outcome.OK.value, settle.height, settle.time_ms
        fee = chain.coins(chain.genesis.fee(Hold.kind))
        return Receipt(*what, *when, fee, kind="settle", legs={hold.payee: hold.taken})
    final_time_ms = made.briefing.final_time_ms if made.briefing else 0
    return _unpaid(hold, chain.names.name(hold.payee), final_time_ms)


def receipt_of(chain: BoundChain, success: Success) -> Receipt:
    payment, receipt, is_paid = success.instruction, success.receipt, isinstance(success, Made)
    body, memo = payment.body, _memo_of(success)
    if isinstance(body, Transfer):
        legs = {(to := format_address(body.to)): (amount := chain.coins(body.amount))}
    elif isinstance(body, Split):
        to, amount = "", chain.coins(body.amount)
        legs = {format_address(leg.to): chain.coins(leg.amount) for leg in body.legs}
    elif isinstance(body, Settle):
        hold, amount = _effect_of(success) or success.hold, chain.coins(body.amount)
        to, memo = (hold and hold.payee) or payment.sender, (hold and hold.memo) or ""
        legs = {to: amount} if amount else {}
    else:
        raise TypeError("Only a payment has a receipt.")
    return Receipt(
        hash=receipt.hash,
        key=payment.key,
        sender=payment.payer,
        to=to,
        amount=amount,
        memo=memo,
        state=receipt.state,
        outcome=receipt.outcome if is_paid else None,
        height=receipt.height,
        time_ms=receipt.time_ms,
        fee=chain.coins(chain.genesis.fee(body.kind)) if is_paid else None,
        already_paid=is_paid and not success.attempt,
        kind=KINDS[body.kind],
        legs=legs,
    )


def holding_of(chain: BoundChain, success: Success) -> Holding:
    if not isinstance(body := success.instruction.body, Hold):
        raise TypeError("Only a hold has a holding.")
    receipt, effect, end_ms = success.receipt, _effect_of(success), None
    state: Literal["pending", "live", "expired", "settled"] = "pending"
    if isinstance(success, Made) and receipt.time_ms is not None:
        end_ms = (effect and effect.end_ms) or receipt.time_ms + body.ttl_ms
        has_ended = bool(success.briefing and success.briefing.time_ms >= end_ms)
        state = "settled" if effect and effect.settlement else "expired" if has_ended else "live"
    return Holding(
        hash=receipt.hash,
        key=body.key,
        payer=success.instruction.sender,
        payee=format_address(body.to),
        held=chain.coins(body.amount),
        memo=_memo_of(success),
        state=state,
        end_ms=end_ms,
        height=receipt.height,
        time_ms=receipt.time_ms,
        taken=chain.coins(effect.amount) if effect and effect.amount else None,
        already_placed=state != "pending" and not success.attempt,
    )


def _effect_of(success: Success) -> wire.Effect | None:
    return success.effect if isinstance(success, Made) else None


def _memo_of(success: Success) -> str:
    """Returns the memo of the receipt's attempt, which another call may have signed."""
    theirs = None if success.attempt else _effect_of(success) or success.receipt.transaction
    return getattr(theirs or success.instruction.body, "memo", None) or ""


def _unpaid(hold: Holding, payee: str, final_time_ms: int) -> LullError:
    what, end_ms = f"It is a hold of {hold.held:f} for {payee}", hold.end_ms or 0
    kind: type[LullError] = NotKnownYet
    if hold.state == "live":
        code = "held"
        words = f"Not paid yet. {what}, who may take from it until {format_time(end_ms)}."
    elif hold.state == "settled":
        kind, code = NotPaid, Outcome.HOLD_SETTLED
        words = f"Not paid ({code}). {what}, and all of it was returned."
    elif end_ms <= final_time_ms:
        kind, code = NotPaid, Outcome.HOLD_EXPIRED
        words = f"Not paid ({code}). {what}, which ran out at {format_time(end_ms)}."
    else:  # A settle from just before its end could be in a block that is not final.
        code = "held"
        words = f"Not known yet. {what}, which has run out. Return it to make that final."
    return kind(words, code=code, key=hold.key, sender=hold.payer, transaction=hold.hash)
