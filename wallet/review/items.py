"""An item of the review queue, as a caller sees it, with advice on what to do."""

from typing import Any

from msgspec import Struct

from chain.api import described, wire
from chain.outcome import Outcome
from chain.transaction import KINDS, Body, Cancel, Signers
from wallet.journal.records import Loss
from wallet.send.instruction import Instruction
from wallet.send.reasons import NO_END_HEARD, WORTH_A_RETRY, Reason, Refusal, Stage
from wallet.send.recorded import Unsettled

_TERMS = ("to", "amount", "legs", "payee", "held", "payer", "taken", "signers")
_TOP_UP = "Top up the sender, then replay it."
_NEW_LEASE = "Its lease has ended. Do not retry with that fencing token."
_NEVER_LEARNT = "This wallet cannot tell whether it was made, and the ledger lacks it."
_FOR_A_PAYMENT: dict[Loss | Reason, str] = {
    Outcome.NOT_AUTHORIZED: "Have the account's present signers approve or send it, or cancel it.",
    Outcome.INSUFFICIENT_FUNDS: _TOP_UP,
    Outcome.FEE_UNAFFORDABLE: _TOP_UP,
    Outcome.FEE_UNPAID: _TOP_UP,
    Outcome.STALE_TOKEN: _NEW_LEASE,
    Outcome.LEASE_ENDED: _NEW_LEASE,
    Refusal.FORBIDDEN: "Your access token does not list its account. Use one that does.",
    Stage.SIGNED: "It was signed into a file. Submit that, or cancel it so that it never pays.",
    Stage.POISON: "The node could not execute it. See `lull-node quarantine`. Fix or cancel it.",
    Loss.LOST: "A restore of the ledger undid it. Replay it, to make it again under its old key.",
    Loss.MAY_HAVE_BEEN_MADE: f"{_NEVER_LEARNT} Check your own records, then replay or cancel it.",
    Loss.OWED: "Its hold has ended, so the payer owes this. Ask them to send it, then drop it.",
    Stage.RECORD_DAMAGED: "Its record is damaged. It may have been parked. Replay or cancel it.",
}


class ReviewItem(Struct, frozen=True):
    """An item of the queue, as `review list --json` shows it. Amounts are in base units."""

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
    is_all: bool  # It was meant to empty the account.
    signers: wire.Signers | None = None
    command: str | None = None  # What the present signers must run, if this home cannot sign it.

    @property
    def is_from_a_restore(self) -> bool:
        """Whether `audit --accept` put it in the queue, because the ledger lacks it."""
        return self.reason in list(Loss)

    @property
    def is_lost(self) -> bool:
        """Whether this home saw it succeed before a restore undid it."""
        return self.reason == Loss.LOST

    @property
    def is_owed(self) -> bool:
        """Whether it is a settle whose hold has ended, so that the payer owes what it took."""
        return self.reason == Loss.OWED


def item_of(entry: Unsettled, command: str | None = None) -> ReviewItem:
    instruction, origin = entry.instruction, entry.instruction.origin
    why = entry.parked.why if entry.parked else entry.reason
    advice = _what_would_help(instruction, why)
    if why is Loss.MAY_HAVE_BEEN_MADE and _has_rival_orders(entry):
        advice += (
            " This home also sent a different payment under this key, and a replay makes only the "
            "one shown. If the other was the one made, send that again under the same key."
        )
    if command:
        advice += (
            " This home stores no key that signs for its account. If you have none, have its "
            "signers run the command, or drop it."
        )
    return ReviewItem(
        id=instruction.id,
        kind=KINDS[instruction.body.kind],
        state="parked" if entry.parked else "not_known_yet",
        key=instruction.key,
        sender=instruction.sender,
        memo=described.body_fields(instruction.body).get("memo", ""),
        attempts=entry.times_sent,
        hash=entry.last_hash,
        reason=str(why),
        help=advice,
        run=origin.run if origin else None,
        file=origin.path if origin else None,
        line=origin.line if origin else None,
        is_all=instruction.is_all,
        command=command,
        **_terms_of(instruction.body),
    )


def _has_rival_orders(entry: Unsettled) -> bool:
    shown = _terms_of(entry.instruction.body)
    return any(_terms_of(attempt.body) != shown for attempt in entry.attempts.values())


def _terms_of(body: Body) -> dict[str, Any]:
    fields = described.body_fields(body)
    return {name: fields.get(name) for name in _TERMS}


def _what_would_help(instruction: Instruction, why: Loss | Reason) -> str:
    if isinstance(instruction.body, Signers):
        if why is Loss.LOST:
            return "A restore undid it, so the keys that it replaced can sign. Replay it at once."
        return f"{_NEVER_LEARNT} Replay it if those should be the signers, and otherwise drop it."
    if isinstance(instruction.body, Cancel):
        cause = "A restore of the ledger undid it." if why is Loss.LOST else _NEVER_LEARNT
        return f"{cause} Replay it so that its key can never pay, or drop it to free the key."
    if why in _FOR_A_PAYMENT:
        return _FOR_A_PAYMENT[why]
    if why in NO_END_HEARD or why is Outcome.OK:
        return "Wait for the node, then look again. Cancel it to be sure that it never pays."
    if why in WORTH_A_RETRY:
        return "Replay it once the node is working again, or cancel it."
    return "The wallet has no advice for this cause. Find out why, then replay or cancel it."
