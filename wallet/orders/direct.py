"""Sends signed bytes once, exactly as told, and reports on that attempt alone."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from chain import described, wire
from chain.address import format_address
from chain.display import format_time
from chain.moves import payments_of
from chain.outcome import Outcome, in_plain_words
from chain.transaction import Transaction, has_good_signature
from wallet.delivery.outbox import Outbox, outbox_of
from wallet.delivery.payment import Errand, Fate, errand_for
from wallet.delivery.review import settle
from wallet.delivery.states import REFUSED_FOR_GOOD, News, State, news_of, reason_of
from wallet.errors import BadInput, LullError, NoReply
from wallet.remote.api import Answer
from wallet.remote.deadline import Deadline
from wallet.remote.waiting import settled_receipt
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import Claim, prove


class Told(Struct, frozen=True):
    """How one attempt stands. `answer` is None if none came."""

    transaction: Transaction
    answer: Answer | None
    verdict: Literal["ok", "accepted", "failed", "not_known_yet"]
    words: str


async def put_on_record(
    outbox: Outbox, transactions: Sequence[Transaction], fate: Fate
) -> dict[bytes, Errand]:
    """A payment with a key stays in the outbox for as long as its bytes could still pay."""
    payments = {}
    for signed in transactions:
        if (payment := errand_for(signed.chain_id, signed.sender, signed.body)).is_payment:
            payment.add_attempt(signed, fate)
            payments[signed.hash] = payment
    await outbox.record(list(payments.values()))
    return payments


async def submit_once(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline, wait: bool = True
) -> list[Told]:
    outbox = outbox_of(chain)
    valid = [
        each for each in transactions if each.chain_id == chain.id and has_good_signature(each)
    ]
    for sender in {format_address(each.sender) for each in valid}:
        if cancels := outbox.lost_cancels(sender):
            raise BadInput(
                f"Nothing was sent. A restore has undone this sender's cancellation of "
                f"{cancels[0].key}, which must be replayed from the review queue first."
            )
    payments = await put_on_record(outbox, valid, "sent")
    answers: Sequence[Answer | None] = [None] * len(transactions)
    doubt, heard = None, []
    with deadline.in_force():
        with suppress(NoReply):
            raws = [each.raw for each in transactions]
            answers = await chain.api.submit(raws, deadline.long_poll if wait else 0)
        pairs = list(zip(transactions, answers, strict=True))
        if wait:
            pairs = [(sent, await _waited(chain, sent, answer, deadline)) for sent, answer in pairs]
        try:
            receipts = [each for _, each in pairs if isinstance(each, wire.Receipt)]
            await prove(chain, [Claim(each) for each in receipts if _is_success(each)])
        except (LullError, OSError) as error:
            doubt = str(error)
        with suppress(LullError, OSError):  # They are on record, and a later review settles them.
            for sent, answer in pairs:
                if answer and (payment := payments.pop(sent.hash, None)):
                    payment.hear(reason_of(answer))
                    payment.is_unattended = payment.state is State.ACCEPTED and not wait
                    heard.append(payment)
            await settle(chain, outbox, heard)
            await outbox.record([payment for payment in heard if not payment.is_settled])
        return [await _tell(chain, sent, answer, wait, doubt) for sent, answer in pairs]


async def failure_in_words(chain: BoundChain, receipt: wire.Receipt, fields: wire.Fields) -> str:
    if receipt.outcome:
        words = f"Failed ({receipt.outcome}). {in_plain_words(receipt.outcome)}"
    else:
        words = f"Dropped ({receipt.reason}). It changed nothing."
    if receipt.permanent:
        original = f" The original is {receipt.original}." if receipt.original else ""
        return f"{words}{original} These bytes have used their nonce, and can never succeed."
    with suppress(LullError):
        return f"{words} {await _outlook(chain, fields)}"
    return f"{words} These bytes may still succeed."


async def _outlook(chain: BoundChain, fields: wire.Fields) -> str:
    """What may still become of bytes that have not used their nonce."""
    briefing = await chain.api.briefing(fields.sender)
    nonce, name = briefing.nonce, chain.names.name(fields.sender)
    if fields.expires_ms < briefing.final_time_ms:
        return f"These bytes expired at {format_time(fields.expires_ms)}, and can never succeed."
    nonces = f"Its nonce is {fields.nonce}, and {name}'s next is {nonce}."
    if fields.nonce < nonce:
        return f"{nonces} These bytes can never succeed."
    still = f"These bytes could still succeed until {format_time(fields.expires_ms)}"
    if fields.nonce > nonce:
        gap = str(nonce) if fields.nonce == nonce + 1 else f"{nonce} to {fields.nonce - 1}"
        return f"{nonces} {still}: send {gap}, then submit them again."
    return f"{still}, if they are submitted again."


async def _waited(
    chain: BoundChain, sent: Transaction, answer: Answer | None, deadline: Deadline
) -> Answer | None:
    if isinstance(answer, wire.Problem) or (answer and answer.is_settled) or deadline.is_over:
        return answer
    with suppress(LullError):
        receipt = await settled_receipt(chain.api, sent.hash.hex(), deadline)
        # With no reply, a free failure on record may be that of an earlier attempt.
        return receipt if answer or receipt.permanent else None
    return answer


async def _tell(
    chain: BoundChain, sent: Transaction, answer: Answer | None, wait: bool, doubt: str | None
) -> Told:
    if isinstance(answer, wire.Problem) and (
        answer.code in {*REFUSED_FOR_GOOD, "duplicate"} or news_of(answer.code) is News.NO_ROOM
    ):
        words = f"Refused ({answer.code}). {answer.detail} {_after_refusal(sent, answer)}"
        return Told(sent, answer, "failed", words.strip())
    if not isinstance(answer, wire.Receipt):
        why = answer.detail if answer else "No reply came."
        return Told(sent, answer, "not_known_yet", f"Not known yet. {why}")
    if not answer.is_settled and not wait:
        return Told(sent, answer, "accepted", f"Accepted, and {answer.state}.")
    if answer.is_settled and not _is_success(answer):
        words = await failure_in_words(chain, answer, described.decoded(sent))
        return Told(sent, answer, "failed", words)
    if not answer.is_settled:
        return Told(sent, answer, "not_known_yet", f"Not known yet. It is {answer.state}.")
    if doubt:
        words = f"Not known yet. The node has not proved it: {doubt}"
        return Told(sent, answer, "not_known_yet", words)
    verb = "Paid" if payments_of(sent) else "Done"
    return Told(sent, answer, "ok", f"{verb}, and final in block {answer.height}.")


def _after_refusal(sent: Transaction, refusal: wire.Problem) -> str:
    if not (first := refusal.receipt):
        return "These bytes could still succeed if submitted again." if refusal.retryable else ""
    if not first.is_settled:
        return "These bytes could still succeed."
    if first.outcome == Outcome.OK:
        verb = "paid" if payments_of(sent) else "succeeded"
        return f"These bytes have already {verb}, in block {first.height}."
    return f"These bytes have already failed for good ({first.outcome})."


def _is_success(receipt: wire.Receipt) -> bool:
    return receipt.state == "final" and receipt.outcome == Outcome.OK
