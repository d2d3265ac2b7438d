"""The review queue: parked rows, and single payments that are not known yet."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from chain.address import format_address, parse_address
from wallet.client import Client
from wallet.errors import BadInput, NotKnownYet
from wallet.outbox import Outbox
from wallet.payment import Payment, payment_id
from wallet.reasons import what_would_help
from wallet.verdict import ask_ledger, judge


class Item(Struct, frozen=True):
    id: str
    state: str
    key: str
    sender: str
    to: str
    amount: str
    memo: str
    attempts: int
    hash: str | None
    reason: str
    help: str
    run: str | None
    file: str | None
    line: int | None


def queued(outbox: Outbox) -> list[Payment]:
    """A row that is merely on its way is its run's business, and is left out."""
    found: dict[str, Payment] = {}
    for _, payment in outbox.unsettled():
        if payment.state == "parked" or not payment.source:
            found.setdefault(payment.id, payment).learn_attempts(payment.attempts)
    return list(found.values())


def settle(client: Client, payments: Sequence[Payment]) -> None:
    """Asks the chain about each, and takes out of the outbox those that it settles."""
    by_sender = defaultdict(list)
    for payment in payments:
        by_sender[payment.sender].append(payment)
    for own in by_sender.values():
        # A parked row stays until the operator decides, however dead its attempts are.
        ask_ledger(client, [payment for payment in own if payment.source])
        judge(client, [payment for payment in own if not payment.source])
    outbox = Outbox(client.home, client.genesis.chain_id)
    outbox.decide([payment for payment in payments if payment.state == "failed"], "not_paid")
    outbox.close_everywhere([payment for payment in payments if payment.is_settled])


def look_up(client: Client, sender: str, key: str) -> Payment:
    """A payment by its key, as far as the chain and this wallet's own records tell."""
    outbox = Outbox(client.home, client.genesis.chain_id)
    identity = payment_id(client.genesis.chain_id, parse_address(sender), key)
    if recorded := [payment for _, payment in outbox.unsettled() if payment.id == identity]:
        settle(client, recorded[:1])
        return recorded[0]
    if effect := client.api.effects(sender, [key]).get(key):
        to = parse_address(effect.to) if effect.to else b""
        ask_ledger(client, [payment := Payment(identity, sender, key, to, int(effect.amount or 0))])
        return payment
    past = [decision for decision in outbox.decisions() if decision.id == identity]
    if past and past[-1].decision == "not_paid":
        return Payment(identity, sender, key, b"", 0, state="failed", reason=past[-1].reason)
    raise NotKnownYet(
        f"Not known yet. The ledger does not hold the key {key}, so it has not paid so far. This "
        "wallet has no record of it, and cannot rule out an attempt that is still on its way.",
        f"To send it again under the same key is safe. To rule it out for good: "
        f"lull-wallet review cancel --key={shlex.quote(key)} --from WHO",
        key=key,
    )


def find(outbox: Outbox, identity: str) -> Payment:
    """By its id, or by a start of it that no other has."""
    start = identity.strip().lower()
    found = [payment for payment in queued(outbox) if start and payment.id.startswith(start)]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(f"{len(found)} ids begin with {start}. Give more of it.")
    past = [each.decision for each in outbox.decisions() if each.id == start]
    fate = f": it was {past[-1].replace('_', ' ')}" if past else ""
    raise BadInput(f"{identity:.40} is not in the queue{fate}. `lull-wallet review list` shows it.")


def item_of(payment: Payment) -> Item:
    source = payment.source
    return Item(
        id=payment.id,
        state="parked" if source else "not_known_yet",
        key=payment.key,
        sender=payment.sender,
        to=format_address(payment.to),
        amount=str(payment.amount),
        memo=payment.memo,
        attempts=payment.times_sent,
        hash=payment.last_hash,
        reason=str(payment.reason),
        help=what_would_help(payment.reason),
        run=source.run if source else None,
        file=source.path if source else None,
        line=source.line if source else None,
    )
