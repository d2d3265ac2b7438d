"""Compares a file with the ledger and the outbox, to see what is left to pay."""

from collections.abc import Callable, Collection

from msgspec import Struct

from chain import wire
from chain.address import format_address
from chain.display import counted
from wallet.client import Client
from wallet.delivery.errand import Payment
from wallet.delivery.outbox import Outbox
from wallet.errors import BadInput
from wallet.payout.rows import PayoutFile, Row, lease_resource
from wallet.remote.patience import Patience


class Plan(Struct):
    """Every row's key is in `taken`, in `parked` or among `due`."""

    taken: dict[str, wire.Effect]
    parked: dict[str, Payment]
    due: list[Row]
    recorded: dict[str, Payment]  # What the outbox holds of this run.
    corrected: list[Payment]  # Of those, the ones that the file no longer holds as they were.


def compare(
    client: Client,
    sender: str,
    file: PayoutFile,
    patience: Patience,
    released: Collection[str] = (),
    between_pages: Callable[[], object] = lambda: None,
) -> Plan:
    """`released` holds the ids of parked rows to try again."""
    effects = _effects(client, sender, file.run, patience, between_pages)
    rows = {row.key: row for row in file.rows}
    _check_nothing_paid_is_gone(client, file, rows, effects)
    journal = Outbox(client.home, client.genesis.chain_id).journal_of_run(sender, file.run)
    plan = Plan({}, {}, [], {each.key: each for each in journal.payments().values()}, [])
    for key, payment in plan.recorded.items():
        row = rows.get(key)
        if key in effects:
            continue
        if not row or (row.to, row.amount, row.memo) != (payment.to, payment.amount, payment.memo):
            plan.corrected.append(payment)
        elif payment.state == "parked" and payment.id not in released:
            plan.parked[key] = payment
    plan.taken = {key: effect for key, effect in effects.items() if key in rows}
    _check_no_row_inherits_a_cancellation(plan, rows)
    plan.due = [row for row in file.rows if row.key not in effects and row.key not in plan.parked]
    return plan


def _effects(
    client: Client, sender: str, run: str, patience: Patience, between_pages: Callable[[], object]
) -> dict[str, wire.Effect]:
    effects: dict[str, wire.Effect] = {}
    after = ""

    def next_page() -> wire.Page[wire.Effect]:
        between_pages()
        return client.api.effects_page(sender, f"{lease_resource(run)}/", after)

    while True:
        page = patience.retry(next_page)
        effects.update({effect.key: effect for effect in page.items})
        if page.next is None:
            return effects
        after = page.next
        patience.renew()


def _check_nothing_paid_is_gone(
    client: Client, file: PayoutFile, rows: dict[str, Row], effects: dict[str, wire.Effect]
) -> None:
    """Otherwise an edited row would be paid a second time, as if it were new."""
    gone = []
    for key, effect in effects.items():
        row = rows.get(key)
        if not effect.amount or (row and _is_payment_of(row, effect)):
            continue
        paid = f"{client.coins(effect.amount):f} to {effect.to} in block {effect.height}"
        now = f"line {row.line} now says otherwise" if row else "no line holds it"
        gone.append(f"  {paid} (key {key}): {now}")
    if gone:
        raise BadInput(
            f"Run {file.run} has made {counted(len(gone), 'payment')} that {file.path} "
            "no longer holds, so nothing more was paid.",
            *gone,
            "Put those rows back as they were, and add a row for any difference. "
            "If this is a new payout, give it a new --run name.",
            code="file_changed",
        )


def _check_no_row_inherits_a_cancellation(plan: Plan, rows: dict[str, Row]) -> None:
    """Equal rows with no id differ only in order, so deleting one gives its key to the next."""
    gone = {(each.to, each.amount) for each in plan.corrected if each.key not in rows}
    for key, effect in plan.taken.items():
        row = rows[key]
        if effect.state == "cancelled" and row.id is None and (row.to, row.amount) in gone:
            raise BadInput(
                f"Line {row.line} now has the key of an equal row that was cancelled, so it would "
                "never be paid. Put the cancelled row back above it. Nothing more was paid.",
                code="file_changed",
            )


def _is_payment_of(row: Row, effect: wire.Effect) -> bool:
    return (effect.to, effect.amount) == (format_address(row.to), str(row.amount))
