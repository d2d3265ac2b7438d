"""The review queue: parked rows, and single payments that are not known yet."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from chain import described, wire
from chain.outcome import Outcome
from chain.transaction import KINDS
from wallet.delivery.outbox import Outbox
from wallet.delivery.outbox.paid_log import PaidLog
from wallet.delivery.payment import Errand
from wallet.delivery.states import LOST, News, State, news_of
from wallet.delivery.verdict import close_if_dead, consult, live_attempts
from wallet.errors import BadInput
from wallet.trust.bound_chain import BoundChain

_TERMS = ("to", "amount", "legs", "payee", "held", "payer", "taken")
_TOP_UP = "Top up the sender, then replay it."
_NEW_LEASE = "Its lease is gone. Do not retry under that token."
_HELP: dict[str, str] = {
    Outcome.INSUFFICIENT_FUNDS: _TOP_UP,
    Outcome.FEE_UNAFFORDABLE: _TOP_UP,
    Outcome.STALE_TOKEN: _NEW_LEASE,
    Outcome.LEASE_ENDED: _NEW_LEASE,
    "signed": "It was signed into a file. Submit that, or cancel it so that it never pays.",
    "poison": "The node could not execute it. See `lull-node quarantine`, then fix or cancel it.",
    LOST: "A restore of the ledger undid it. Replay it, to make it again under its old key.",
    "damaged_record": "Its record is damaged, and it may have been parked. Replay or cancel it.",
}


class Item(Struct, frozen=True):
    """A payment in the queue, as `review list --json` shows it. Amounts are in base units."""

    id: str
    kind: str
    state: str
    key: str
    sender: str
    to: str | None
    amount: str | None
    memo: str
    attempts: int
    hash: str | None
    reason: str
    help: str
    run: str | None
    file: str | None
    line: int | None
    legs: list[wire.Leg] | None
    payee: str | None
    held: str | None
    payer: str | None
    taken: str | None


def queued(outbox: Outbox) -> list[Errand]:
    """A row that is merely on its way is its run's business, and is left out."""
    return [each for each in outbox.unsettled() if each.state is State.PARKED or not each.origin]


async def settle(chain: BoundChain, outbox: Outbox, payments: Sequence[Errand]) -> None:
    """Asks the chain about payments on record, and takes out those that it settles."""
    for own in by_sender(payments).values():
        briefing = await consult(chain, outbox, own)
        # One whose caller is still at work may get another attempt, however dead its last is.
        idle = [each for each in own if not (each.is_settled or each.tended_until_ms)]
        close_if_dead(outbox, idle, briefing)
    with suppress(OSError):  # The verdict stands, and a later look tidies up.
        await put_away(chain, outbox, [payment for payment in payments if payment.is_settled])


async def put_away(chain: BoundChain, outbox: Outbox, errands: Sequence[Errand]) -> None:
    """For errands whose callers have their answer. What has paid is logged before it leaves."""
    revealed = [paid for each in errands if (paid := _paid_instead(outbox, each))]
    await PaidLog(chain).add([*errands, *revealed])
    await outbox.file_away(errands)


def _paid_instead(outbox: Outbox, errand: Errand) -> Errand | None:
    """The payment on record that holds the key which this errand found taken."""
    if errand.state is not State.CONFLICT or not errand.effect:
        return None
    recorded = outbox.find(errand)
    if not (recorded and (paid := recorded.attempt_with(errand.effect.hash))):
        return None
    recorded.body = paid.body
    recorded.take(News.PROVED)
    return recorded


async def give_up(chain: BoundChain, outbox: Outbox, entry: Errand) -> None:
    """Takes a settle out of the queue. It has no key to cancel, so its attempts must be dead."""
    briefing = await consult(chain, outbox, [entry])
    if entry.is_settled or live_attempts(entry.attempts, briefing):
        raise BadInput(
            "A settle has no key of its own to cancel. It leaves the queue once its hold is "
            "settled, or else when its attempts have expired."
        )
    await outbox.decisions.add([entry], "cancelled")
    await outbox.forget([entry])


def by_sender(errands: Sequence[Errand]) -> dict[str, list[Errand]]:
    groups = defaultdict(list)
    for errand in errands:
        groups[errand.sender].append(errand)
    return groups


def find(outbox: Outbox, identity: str) -> Errand:
    """By its id, or by a start of it that no other has."""
    start = identity.strip().lower()
    found = [payment for payment in queued(outbox) if start and payment.id.startswith(start)]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(f"{len(found)} ids begin with {start}. Give more of it.")
    last = outbox.decisions.last(start)
    fate = f": it was {last.decision.replace('_', ' ')}" if last else ""
    raise BadInput(f"{identity:.40} is not in the queue{fate}.")


def item_of(payment: Errand) -> Item:
    origin, body = payment.origin, payment.body
    fields = described.body_fields(body)
    return Item(
        id=payment.id,
        kind=KINDS[body.kind],
        state="parked" if origin or payment.reason == LOST else "not_known_yet",
        key=payment.key,
        sender=payment.sender,
        memo=fields.get("memo", ""),
        attempts=payment.times_sent,
        hash=payment.last_hash,
        reason=payment.reason,
        help=_what_would_help(payment.reason),
        run=origin.run if origin else None,
        file=origin.path if origin else None,
        line=origin.line if origin else None,
        **{name: fields.get(name) for name in _TERMS},
    )


def _what_would_help(reason: str) -> str:
    if reason in _HELP:
        return _HELP[reason]
    if news_of(reason) in (News.ACCEPTED, News.SILENCE):
        return "Wait for the node, then look again. Cancel it to be sure that it never pays."
    if news_of(reason) is News.DEAD_END:
        return "The wallet does not guess at this cause. Look into it, then decide."
    return "Replay it once the node is well, or cancel it."
