"""Submits already signed transactions once, with no retry, and reports on each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec import Struct

from chain.address import format_address
from chain.api import described, wire
from chain.moves import payments_of
from chain.outcome import Outcome, in_plain_words
from chain.text.display import format_time
from chain.text.sentences import outlook_in_words
from chain.transaction import Signers, Transaction, has_good_signature
from wallet.errors import LullError, NoReply, unless_forbidden
from wallet.home.wording import as_text
from wallet.journal.lines import line_of
from wallet.journal.protocol import Journal
from wallet.journal.records import LEFT, PENDING
from wallet.orders.merging import merge_copies
from wallet.remote.api import Answer
from wallet.remote.deadline import Deadline
from wallet.remote.waiting import settled_receipt
from wallet.send import recorded
from wallet.send.instruction import Instruction, instruction_in
from wallet.send.look_up import by_sender, look_up
from wallet.send.reasons import NO_ROOM, REFUSED_FOR_GOOD, Refusal, Stage, reason_of
from wallet.send.vetoes import queue_veto
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import Claim, prove

_REFUSED = {*REFUSED_FOR_GOOD, *NO_ROOM, Refusal.DUPLICATE, Outcome.NOT_AUTHORIZED}
_UNLESS_APPROVED = "It cannot succeed unless the account's present signers approve it."
_NOT_ALLOWED = {Refusal.FORBIDDEN, Refusal.UNAUTHORIZED}
_WITH_ANOTHER_TOKEN = (
    "That is no verdict on these bytes, which may have been submitted by someone else. "
    "Submit them with a full access token, or with that of their account."
)

# "not_allowed" is about the access token, and says nothing of the transaction.
Verdict = Literal["ok", "accepted", "failed", "not_allowed", "not_known_yet"]


class SubmitResult(Struct, frozen=True):
    """The result of submitting one signed transaction.

    `answer` is the node's receipt or its refusal, or None if no answer came. `words` says the same
    for a person.
    """

    transaction: Transaction
    answer: Answer | None
    verdict: Verdict
    words: str

    @property
    def hash(self) -> str:
        """The transaction's hash."""
        return self.transaction.hash.hex()

    @property
    def outcome(self) -> str | None:
        """Its outcome in a block, such as "ok" or "nonce_too_high", once that is settled."""
        is_settled = isinstance(self.answer, wire.Receipt) and self.verdict in ("ok", "failed")
        return self.code if is_settled else None

    @property
    def code(self) -> str:
        """Its outcome, or the refusal's code such as "duplicate", or how far it has come."""
        if self.verdict == "not_known_yet" or not self.answer:
            return "not_known_yet"
        return str(reason_of(self.answer))


async def put_on_record(
    journal: Journal, transactions: Sequence[Transaction], in_file: bool, time_ms: int
) -> None:
    """Records signed bytes, since anyone who has them can send them. Lease operations are left out.

    `time_ms` is the earliest time of a block that can hold them.
    """
    await journal.append_synced(
        [
            recorded.signed_line(instruction, signed, time_ms, in_file)
            for signed in transactions
            if (instruction := instruction_in(signed)).id
        ]
    )


async def submit_once(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline, wait: bool = True
) -> list[SubmitResult]:
    """Records the transactions in the journal, submits them once, and returns their results.

    Copies of one transaction with different approvals are sent as one, and share its result.
    """
    merged, indexes = await merge_copies(chain, transactions, deadline)
    results = await _submit(chain, merged, deadline, wait)
    return [results[index] for index in indexes]


async def _submit(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline, wait: bool
) -> list[SubmitResult]:
    on_record = await _check_and_record(chain, transactions, deadline)
    answers: Sequence[Answer | None] = [None] * len(transactions)
    doubt = None
    with deadline.in_force():
        try:
            raws = [each.raw for each in transactions]
            answers = await chain.api.submit(raws, deadline.long_poll if wait else 0)
        except NoReply:
            pass
        except LullError:
            with suppress(LullError):
                unsent = (line_of(LEFT, each, Stage.UNREACHABLE) for each in on_record.values())
                chain.journal.append([*unsent])
            raise
        pairs = list(zip(transactions, answers, strict=True))
        if wait:
            pairs = [(sent, await _waited(chain, sent, answer, deadline)) for sent, answer in pairs]
        for sent, answer in pairs:
            if isinstance(answer, wire.Receipt):  # Another payment's receipt must prove nothing.
                answer.hash = sent.hash.hex()
        try:
            receipts = [each for _, each in pairs if isinstance(each, wire.Receipt)]
            await prove(chain, [Claim(each) for each in receipts if _is_success(each)])
        except LullError as error:
            doubt = str(error)
        results = [SubmitResult(*pair, *await _judge(chain, *pair, wait, doubt)) for pair in pairs]
        with suppress(LullError):  # They are on record, and a later review settles them.
            await _record_answers(chain, results, on_record)
        return results


async def _check_and_record(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline
) -> dict[bytes, str]:
    """Raises if the review queue forbids any. Returns the journal's id of each, by its bytes."""
    senders = defaultdict[str, dict[Transaction, Instruction]](dict)
    for each in transactions:
        if each.chain_id == chain.id and has_good_signature(each):
            senders[format_address(each.sender)][each] = instruction_in(each)
    lines, ids = [], {}
    for sender, own in senders.items():
        time_ms = chain.runtime.wall_ms()
        has_change = any(isinstance(each.body, Signers) for each in own)
        if has_change or recorded.queued_safeguards(chain.journal, sender):
            now = await deadline.retry(partial(chain.briefing, sender))
            for refusal in queue_veto(chain, [*own.values()], now).values():
                raise refusal
            own = {signed: each for signed, each in own.items() if not _is_stale(signed, now)}
            time_ms = recorded.earliest_ms(now)
        for signed, instruction in own.items():
            if instruction.id:
                lines.append(recorded.signed_line(instruction, signed, time_ms))
                ids[signed.raw] = instruction.id
    await chain.journal.append_synced(lines)
    return ids


def _is_stale(signed: Transaction, now: wire.Briefing) -> bool:
    """Returns whether it is a change of signers whose nonce is used, so that it can do nothing.

    If it was made long ago, making it again after a restore could bring a leaked key back.
    """
    return isinstance(signed.body, Signers) and signed.nonce < now.nonce


async def _record_answers(
    chain: BoundChain, results: Sequence[SubmitResult], ids: Mapping[bytes, str]
) -> None:
    heard = {ids[each.transaction.raw]: each for each in results if each.transaction.raw in ids}
    lines = []
    for identity, each in heard.items():
        kind = PENDING if each.verdict in ("ok", "accepted") else LEFT
        reason = reason_of(each.answer) if each.answer else Stage.REPLY_LOST
        lines.append(line_of(kind, identity, str(reason)))
    chain.journal.append(lines)
    found = (recorded.find(chain.journal, at) for at, each in heard.items() if each.answer)
    for own in by_sender([entry for entry in found if entry]).values():
        with unless_forbidden():
            await look_up(chain, own)


async def _failure_in_words(chain: BoundChain, receipt: wire.Receipt, fields: wire.Fields) -> str:
    if receipt.outcome:
        words = f"Failed ({receipt.outcome}). {in_plain_words(receipt.outcome)}"
    else:
        words = f"Dropped ({receipt.reason}). It changed nothing."
    if receipt.permanent:
        original = f" The original is {receipt.original}." if receipt.original else ""
        return f"{words}{original} These bytes have used their nonce, and can never succeed."
    with suppress(LullError):
        found = await chain.api.transaction(receipt.hash)
        if found and found.context and (outlook := found.context.outlook):
            phrase = outlook_in_words(fields, outlook)
            return f"{words} {as_text(phrase, chain.names, chain.genesis.decimals)}"
    if receipt.outcome == Outcome.NOT_AUTHORIZED:
        return f"{words} {_UNLESS_APPROVED}"
    return f"{words} These bytes may still succeed until {format_time(fields.expires_ms)}."


async def _waited(
    chain: BoundChain, sent: Transaction, answer: Answer | None, deadline: Deadline
) -> Answer | None:
    if isinstance(answer, wire.Problem) or (answer and answer.is_settled) or deadline.is_over:
        return answer
    with suppress(LullError):
        receipt = await settled_receipt(chain.api, sent.hash.hex(), deadline)
        # If no reply came, a failure that used no nonce may belong to an earlier submission.
        return receipt if answer or receipt.permanent else None
    return answer


async def _judge(
    chain: BoundChain, sent: Transaction, answer: Answer | None, wait: bool, doubt: str | None
) -> tuple[Verdict, str]:
    if not isinstance(answer, wire.Receipt):
        if answer and reason_of(answer) in _NOT_ALLOWED:
            words = f"Not allowed ({answer.code}). {answer.detail} {_WITH_ANOTHER_TOKEN}"
            return "not_allowed", words
        if answer and reason_of(answer) in _REFUSED:
            words = f"Refused ({answer.code}). {answer.detail} {_after_refusal(sent, answer)}"
            return "failed", words.strip()
        return "not_known_yet", f"Not known yet. {answer.detail if answer else 'No reply came.'}"
    if not answer.is_settled:
        if wait:
            return "not_known_yet", f"Not known yet. It is {answer.state}."
        return "accepted", f"Accepted, and {answer.state}."
    if not _is_success(answer):
        return "failed", await _failure_in_words(chain, answer, described.decoded(sent))
    if doubt:
        return "not_known_yet", f"Not known yet. The node has not proved it: {doubt}"
    return "ok", f"{'Paid' if payments_of(sent) else 'Done'}, and final in block {answer.height}."


def _after_refusal(sent: Transaction, refusal: wire.Problem) -> str:
    if refusal.code == Outcome.NOT_AUTHORIZED:
        return _UNLESS_APPROVED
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
