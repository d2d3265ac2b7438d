"""Sends signed bytes once, exactly as told, and reports on that attempt alone."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from chain import wire
from chain.display import format_time
from chain.outcome import Outcome, in_plain_words
from chain.transaction import Transaction, Transfer
from wallet.client import Client
from wallet.delivery.errand import Payment, by_sender, payment_of
from wallet.delivery.outbox import Outbox
from wallet.delivery.sender import hear
from wallet.delivery.states import NO_ROOM, REFUSED_FOR_GOOD
from wallet.delivery.verdict import judge
from wallet.errors import LullError
from wallet.remote.patience import Patience
from wallet.remote.transport import NoReply


class Told(Struct, frozen=True):
    """`answer` is None if none came."""

    transaction: Transaction
    answer: wire.Receipt | wire.Problem | None
    verdict: Literal["ok", "accepted", "failed", "not_known_yet"]
    words: str


def submit_once(
    client: Client, transactions: Sequence[Transaction], patience: Patience, wait: bool = True
) -> list[Told]:
    """A transfer with a key stays in the outbox for as long as its bytes could still pay."""
    payments = [_as_attempt(client, sent) for sent in transactions]
    keyed = [payment for payment in payments if payment]
    outbox = Outbox(client.home, client.genesis.chain_id)
    journal = outbox.journal_of(keyed)
    journal.record(keyed)
    with patience.in_force():
        answers = _send(client, transactions, patience, wait)
        doubt = _prove_newest(client, answers)
        for payment, answer in zip(payments, answers, strict=True):
            if payment and answer:
                hear(payment, answer)
        with suppress(LullError, OSError):  # They are on record, and a later review settles them.
            for own in by_sender(keyed):
                judge(client, own)
            outbox.file_away(keyed, journal)
        return [
            _tell(client, *pair, wait, doubt) for pair in zip(transactions, answers, strict=True)
        ]


def outlook(client: Client, fields: wire.Fields) -> str:
    """What may still become of bytes that have not used their nonce."""
    final_time_ms = client.status().final_time_ms
    nonce, name = client.api.account(fields.sender).nonce, client.names.name(fields.sender)
    if fields.expires_ms < final_time_ms:
        return f"These bytes expired at {format_time(fields.expires_ms)}, and can never succeed."
    nonces = f"Its nonce is {fields.nonce}, and {name}'s next is {nonce}."
    if fields.nonce < nonce:
        return f"{nonces} These bytes can never succeed."
    still = f"These bytes could still succeed until {format_time(fields.expires_ms)}"
    if fields.nonce > nonce:
        gap = str(nonce) if fields.nonce == nonce + 1 else f"{nonce} to {fields.nonce - 1}"
        return f"{nonces} {still}: send {gap}, then submit them again."
    return f"{still}, if they are submitted again."


def _as_attempt(client: Client, sent: Transaction) -> Payment | None:
    if sent.chain_id != client.genesis.chain_id or not (payment := payment_of(sent)):
        return None
    payment.add_attempt(sent)
    return payment


def _send(
    client: Client, transactions: Sequence[Transaction], patience: Patience, wait: bool
) -> list[wire.Receipt | wire.Problem | None]:
    answers: list[wire.Receipt | wire.Problem | None] = [None] * len(transactions)
    with suppress(NoReply):
        raws = [each.raw for each in transactions]
        answers = [*client.api.submit(raws, patience.long_poll if wait else 0)]
    if not wait:
        return answers
    return [_waited(client, *pair, patience) for pair in zip(transactions, answers, strict=True)]


def _waited(
    client: Client,
    sent: Transaction,
    answer: wire.Receipt | wire.Problem | None,
    patience: Patience,
) -> wire.Receipt | wire.Problem | None:
    if isinstance(answer, wire.Problem) or (answer and answer.is_settled) or patience.is_over:
        return answer
    with suppress(LullError):
        receipt = client.wait(sent.hash.hex(), patience.left)
        # With no reply, a free failure on record may be that of an earlier attempt.
        return receipt if answer or receipt.permanent else None
    return answer


def _prove_newest(client: Client, answers: Sequence[object]) -> str | None:
    """Returns why the successes cannot be trusted, if so."""
    done = [each for each in answers if isinstance(each, wire.Receipt) and _is_success(each)]
    if done and not client.genesis.dev:
        try:
            newest = max(done, key=lambda receipt: receipt.height or 0)
            if client.pins.prove(client.genesis, newest.hash).outcome is not Outcome.OK:
                return "Its receipt shows a failure."
        except LullError as error:
            return str(error)
    return None


def _tell(
    client: Client,
    sent: Transaction,
    answer: wire.Receipt | wire.Problem | None,
    wait: bool,
    doubt: str | None,
) -> Told:
    find_out = f"Find out with: lull-wallet tx {sent.hash.hex()} --wait"
    refusals = REFUSED_FOR_GOOD | NO_ROOM | {"duplicate"}
    if isinstance(answer, wire.Problem) and answer.code in refusals:
        words = f"Refused ({answer.code}). {answer.detail} {_after_refusal(sent, answer)}"
        return Told(sent, answer, "failed", words.strip())
    if not isinstance(answer, wire.Receipt):
        why = answer.detail if answer else "No reply came."
        return Told(sent, answer, "not_known_yet", f"Not known yet. {why} {find_out}")
    if not answer.is_settled and not wait:
        return Told(sent, answer, "accepted", f"Accepted, and {answer.state}.")
    if answer.is_settled and not _is_success(answer):
        return Told(sent, answer, "failed", failure_in_words(client, answer, wire.decoded(sent)))
    if doubt or not answer.is_settled:
        why = (
            f"The node has not proved it: {doubt}"
            if answer.is_settled
            else f"It is {answer.state}."
        )
        return Told(sent, answer, "not_known_yet", f"Not known yet. {why} {find_out}")
    verb = "Paid" if isinstance(sent.body, Transfer) else "Done"
    return Told(sent, answer, "ok", f"{verb}, and final in block {answer.height}.")


def failure_in_words(client: Client, receipt: wire.Receipt, fields: wire.Fields) -> str:
    if receipt.outcome:
        words = f"Failed ({receipt.outcome}). {in_plain_words(receipt.outcome)}"
    else:
        words = f"Dropped ({receipt.reason}). It changed nothing."
    if receipt.permanent:
        original = f" The original is {receipt.original}." if receipt.original else ""
        return f"{words}{original} These bytes have used their nonce, and can never succeed."
    with suppress(LullError):
        return f"{words} {outlook(client, fields)}"
    return f"{words} These bytes may still succeed."


def _after_refusal(sent: Transaction, refusal: wire.Problem) -> str:
    if not (first := refusal.receipt):
        return "These bytes could still succeed if submitted again." if refusal.retryable else ""
    if not first.is_settled:
        return "These bytes could still succeed."
    if first.outcome == Outcome.OK:
        verb = "paid" if isinstance(sent.body, Transfer) else "succeeded"
        return f"These bytes have already {verb}, in block {first.height}."
    return f"These bytes have already failed for good ({first.outcome})."


def _is_success(receipt: wire.Receipt) -> bool:
    return receipt.state == "final" and receipt.outcome == Outcome.OK
