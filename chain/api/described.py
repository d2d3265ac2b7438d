"""Converts the chain's values to the API's JSON types, and back, for the node and the wallet."""

from typing import Any, assert_never

from chain.address import format_address, parse_address
from chain.api import wire
from chain.authority import own_key
from chain.encoding import Malformed
from chain.moves import Place
from chain.state import HoldName, HoldRecord
from chain.transaction import (
    KINDS,
    Acquire,
    Body,
    Cancel,
    Debit,
    Hold,
    Leg,
    NonceKey,
    Release,
    Renew,
    Settle,
    Signers,
    Split,
    Transaction,
    Transfer,
    check_text,
)

HOLD_PREFIX = "hold:"

_EFFECT_STATES = {"transfer": "paid", "split": "paid", "hold": "held", "cancel": "cancelled"}
_EFFECT_FIELDS = ("to", "amount", "memo", "legs", "payee", "held")


def decoded(transaction: Transaction) -> wire.Fields:
    """Returns a transaction's fields as the API shows them."""
    return wire.Fields(**fields_of(transaction))


def fields_of(transaction: Transaction) -> dict[str, Any]:
    """Returns a transaction's fields as keyword arguments for `wire.Fields` or `wire.Entry`."""
    body, approvals = transaction.body, transaction.approvals
    return {
        "hash": transaction.hash.hex(),
        "version": transaction.version,
        "kind": KINDS[body.kind],
        "sender": format_address(transaction.sender),
        "nonce": transaction.nonce,
        "expires_ms": transaction.expires_ms,
        "approvals": [format_address(each.key) for each in approvals] if approvals else None,
        **body_fields(body),
    }


def body_fields(body: Body) -> dict[str, Any]:
    match body:
        case Transfer():
            return {"to": format_address(body.to), "amount": str(body.amount), **_terms(body)}
        case Split():
            return {"legs": [*map(_leg, body.legs)], **_terms(body)}
        case Hold(to, amount, ttl_ms=ttl_ms):
            held = {"payee": format_address(to), "held": str(amount), "ttl_ms": ttl_ms}
            return held | _terms(body)
        case Settle(payer, key, amount):
            return {"payer": format_address(payer), "key": key, "taken": str(amount)}
        case Cancel(key):
            return {"key": key}
        case Acquire(resource, holder, ttl_ms):
            return {"resource": resource, "holder": holder, "ttl_ms": ttl_ms}
        case Renew(resource, lease_id, ttl_ms):
            return {"resource": resource, "lease_id": lease_id.hex(), "ttl_ms": ttl_ms}
        case Release(resource, lease_id):
            return {"resource": resource, "lease_id": lease_id.hex()}
        case Signers():
            return {"signers": shown_signers(body)}
        case _:
            assert_never(body)


def shown_signers(signers: Signers) -> wire.Signers:
    """Returns a set of signers as the API shows it."""
    return wire.Signers(need=signers.need, keys=[*map(format_address, signers.keys)])


def signers_of(account: bytes, shown: wire.Signers | None) -> Signers:
    """Returns the signers that the API shows for an account. Raises `Malformed`."""
    return Signers(shown.need, tuple(map(parse_address, shown.keys))) if shown else own_key(account)


def _leg(leg: Leg) -> wire.Leg:
    return wire.Leg(to=format_address(leg.to), amount=str(leg.amount))


def _terms(body: Debit) -> dict[str, Any]:
    fence = body.fence and wire.Fence(resource=body.fence.resource, token=body.fence.token)
    return {"memo": body.memo, "key": body.key, "fence": fence}


def effect_of(transaction: Transaction, height: int, time_ms: int) -> wire.Effect:
    """Returns the effect of a transaction that used an effect key, as of its own block.

    A hold is shown as `held`, even if it was settled later.
    """
    fields = body_fields(body := transaction.body)
    return wire.Effect(
        key=fields.get("key", ""),
        state=_EFFECT_STATES.get(KINDS[body.kind], ""),
        hash=transaction.hash.hex(),
        height=height,
        time_ms=time_ms,
        end_ms=time_ms + body.ttl_ms if isinstance(body, Hold) else None,
        **{name: fields.get(name) for name in _EFFECT_FIELDS},
    )


def body_of(effect: wire.Effect) -> Body:
    """Returns the body of the transaction that had this effect, without its fence."""
    memo, key = effect.memo or "", effect.key
    if effect.payee:
        ttl_ms = (effect.end_ms or 0) - effect.time_ms
        return Hold(parse_address(effect.payee), int(effect.held or 0), memo, key, None, ttl_ms)
    if effect.legs:
        legs = tuple(Leg(parse_address(leg.to), int(leg.amount)) for leg in effect.legs)
        return Split(legs, memo, key, None)
    if effect.to:
        return Transfer(parse_address(effect.to), int(effect.amount or 0), memo, key, None)
    return Cancel(key)


def hold_of(payer: bytes, effect: wire.Effect) -> HoldRecord:
    """Returns the hold that an effect describes. Its slot is 0, since the API shows no slots."""
    placed = parse_address(effect.payee or ""), int(effect.held or 0), effect.end_ms or 0
    if not effect.settlement:
        return HoldRecord(0, payer, effect.key, *placed)
    ended = int(effect.amount or 0), bytes.fromhex(effect.settlement.hash)
    return HoldRecord(0, payer, effect.key, *placed, *ended)


def format_place(place: Place) -> str:
    """Returns an account as its address, or a hold as `hold:PAYER:KEY`."""
    if isinstance(place, bytes):
        return format_address(place)
    return f"{HOLD_PREFIX}{format_address(place.payer)}:{place.key}"


def nonce_name(nonce_key: NonceKey) -> str:
    """Returns a key nonce's name in a briefing: the effect key, or for a settle the hold."""
    _, payer, key = nonce_key
    return format_place(HoldName(payer, key)) if payer else key


def parse_hold_name(text: str) -> HoldName:
    """Returns the hold named by `hold:PAYER:KEY`. Raises `Malformed` for other text."""
    if not text.startswith(HOLD_PREFIX):
        raise Malformed(f"a hold is named as {HOLD_PREFIX}PAYER:KEY")
    payer, _, key = text.removeprefix(HOLD_PREFIX).partition(":")
    check_text("key", key)
    return HoldName(parse_address(payer), key)
