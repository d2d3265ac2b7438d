"""The review queue: parked rows, and single payments that are not known yet."""

import shlex
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from chain.address import format_address, parse_address
from chain.transaction import check_text
from wallet.client import Client
from wallet.delivery.errand import Payment, by_sender, payment_id
from wallet.delivery.outbox import Outbox
from wallet.delivery.states import what_would_help
from wallet.delivery.verdict import ask_ledger, judge
from wallet.errors import BadInput, NotKnownYet, checking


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
    # A parked row stays until the operator decides, however dead its attempts are.
    for rows in by_sender([payment for payment in payments if payment.source]):
        ask_ledger(client, rows)
    for singles in by_sender([payment for payment in payments if not payment.source]):
        judge(client, singles)
    outbox = Outbox(client.home, client.genesis.chain_id)
    outbox.decide([payment for payment in payments if payment.state == "failed"], "not_paid")
    outbox.close_everywhere([payment for payment in payments if payment.is_settled])


def look_up(client: Client, sender: str, key: str) -> Payment:
    """A payment by its key, as far as the chain and this wallet's own records tell."""
    outbox = Outbox(client.home, client.genesis.chain_id)
    bare = known_by_key_alone(client, sender, key)
    if recorded := [payment for _, payment in outbox.unsettled() if payment.id == bare.id]:
        settle(client, recorded[:1])
        if recorded[0].state != "conflict":  # Then the ledger knows better what the key means.
            return recorded[0]
    if effect := client.api.effects(sender, [key]).get(key):
        to = parse_address(effect.to) if effect.to else b""
        ask_ledger(client, [payment := replace(bare, to=to, amount=int(effect.amount or 0))])
        return payment
    if (last := outbox.last_decision(bare.id)) and last.decision == "not_paid":
        return replace(bare, state="failed", reason=last.reason)
    raise NotKnownYet(
        f"Not known yet. The ledger does not hold the key {key}, so it has not paid so far. This "
        "wallet has no record of it, and cannot rule out an attempt that is still on its way.",
        f"To send it again under the same key is safe. To rule it out for good: "
        f"lull-wallet review cancel --key={shlex.quote(key)} --from WHO",
        key=key,
    )


def known_by_key_alone(client: Client, sender: str, key: str) -> Payment:
    with checking("The key"):
        check_text("key", key)
    identity = payment_id(client.genesis.chain_id, parse_address(sender), key)
    return Payment(identity, sender, key, to=b"", amount=0)


def find(outbox: Outbox, identity: str) -> Payment:
    """By its id, or by a start of it that no other has."""
    start = identity.strip().lower()
    found = [payment for payment in queued(outbox) if start and payment.id.startswith(start)]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(f"{len(found)} ids begin with {start}. Give more of it.")
    last = outbox.last_decision(start)
    fate = f": it was {last.decision.replace('_', ' ')}" if last else ""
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
