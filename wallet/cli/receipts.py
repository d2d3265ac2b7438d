"""Prints the result of a payment or a hold, and exits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import TYPE_CHECKING, NoReturn

import msgspec

from chain.outcome import Outcome
from chain.text.display import cut_short
from chain.text.sentences import return_command
from wallet import Holding, LullError, NotPaid, Receipt
from wallet.cli.output import facts, note
from wallet.cli.session import Session

if TYPE_CHECKING:
    from wallet import InteractiveWallet

_ACCEPTED = "Accepted, and not final yet:"
_MOST_HOLDS_NAMED = 5


@contextmanager
def paying(session: Session, sender: str, again: bool = False) -> Iterator["InteractiveWallet"]:
    """Yields the wallet for a paying command, and names expired holds if funds are short."""
    wallet = session.wallet(sender)
    try:
        with wallet.guarding(again):
            yield wallet
    except NotPaid as error:
        if error.code in (Outcome.INSUFFICIENT_FUNDS, Outcome.FEE_UNAFFORDABLE):
            for line in expired_hold_lines(session, wallet.address):
                error.add_note(line)
        raise
    finally:
        keys = session.client.keystore
        if sender in keys and wallet.key_name in keys.replaced_by(sender):
            note(
                f"Warning: the old key {wallet.key_name} still signs for {sender}, so its rotation "
                "is not finished. Submit that change, or run `lull-wallet key rotate` again."
            )


def show_receipt(session: Session, result: Receipt, seconds: float | None = None) -> NoReturn:
    """Shows a payment. `seconds` is how long it took, if this command set out to pay it."""
    took = None if seconds is None else f"{1000 * seconds:,.1f} ms"
    is_paid, already_paid = result.outcome == "ok", bool(took) and result.already_paid
    payer, verb = session.name(result.sender), "paid" if result.legs else "returned"
    if not result.legs:
        what = f"all of the hold {result.key} to {payer}"
    elif result.to:
        what = f"{result.amount:f} from {payer} to {session.name(result.to)}"
    else:
        legs = ", ".join(f"{coins:f} to {session.name(to)}" for to, coins in result.legs.items())
        what = f"{result.amount:f} from {payer}: {legs}"
    opening = f"Already {verb}" if already_paid else verb.capitalize() if is_paid else _ACCEPTED
    has_taken = is_paid and result.kind == "settle" and result.legs
    details = {
        "hash": result.hash,
        "key": result.key,
        "hold": "settled, and any rest returned" if has_taken else None,
        "block": result.height,
        "fee": None if result.fee is None else f"{result.fee:f}",
        "final in": took if is_paid and not already_paid else None,
    }
    fee = None if result.fee is None else session.units(result.fee)
    fields = {
        "hash": result.hash,
        "state": result.state,
        **({"height": result.height, "time_ms": result.time_ms} if result.height else {}),
        **({"outcome": "ok", "permanent": True, "fee": fee} if is_paid else {}),
        "payment": verb if is_paid else "not_known_yet",
        "kind": result.kind,
        "key": result.key,
        "sender": result.sender,
        **({"to": result.to, "amount": session.units(result.amount)} if result.to else {}),
        "legs": [{"to": to, "amount": session.units(coins)} for to, coins in result.legs.items()],
        "memo": result.memo,
        "already_paid": already_paid,
    }
    session.conclude(fields, [f"{opening} {what}", *facts(details)])


def show_holding(session: Session, hold: Holding, ttl_ms: int | None = None) -> NoReturn:
    """Shows a hold, and warns if it was placed earlier with another duration than `ttl_ms`."""
    what = f"{hold.held:f} of {session.name(hold.payer)}'s for {session.name(hold.payee)}"
    if hold.state == "pending":
        opening = f"{_ACCEPTED} a hold of {what}"
    elif hold.state == "live":
        opening = f"{'Already holding' if hold.already_placed else 'Holding'} {what}"
    else:
        opening = f"This hold has ended, and nothing was placed now. It was of {what}"
    details = {
        "state": state_in_words(session, hold),
        "hash": hold.hash,
        "key": hold.key,
        "block": hold.height,
    }
    lines = [opening, *facts(details)]
    placed_ms = (hold.end_ms or 0) - (hold.time_ms or 0)
    if hold.state == "live" and ttl_ms and ttl_ms != placed_ms:
        changed = "extended" if ttl_ms > placed_ms else "shortened"
        lines.append(
            f"The hold was not {changed}: it keeps the end that it was placed with. For another "
            "end, have it settled, and place a new one under a new --key."
        )
    session.conclude(holding_fields(session, hold), lines)


def expired_hold_lines(session: Session, payer: str) -> list[str]:
    """Returns a line for each expired hold whose coins the payer has not taken back."""
    expired, who = [], session.name(payer)
    with suppress(LullError):  # A failed lookup must not hide the payment's result.
        soonest_first = session.client.api.holds(payer, "payer")
        expired = list(takewhile(lambda hold: not hold.live, soonest_first))
    lines = [
        f"{session.coins(each.held)} is in the hold {each.key}, which has expired. Take it "
        f"back with: {return_command(each, who, who, session.node_option)}"
        for each in expired
    ]
    return cut_short(lines, _MOST_HOLDS_NAMED)


def state_in_words(session: Session, hold: Holding) -> str:
    end = session.time(hold.end_ms or 0)
    if hold.taken is not None:
        return f"settled for {hold.taken:f}"
    return {"live": f"live until {end}", "expired": f"expired at {end}"}.get(hold.state, hold.state)


def holding_fields(session: Session, hold: Holding) -> dict[str, object]:
    taken = None if hold.taken is None else session.units(hold.taken)
    return {**msgspec.to_builtins(hold), "held": session.units(hold.held), "taken": taken}
