"""Submits already signed transactions once, with no retry, and reports on each."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec import Struct

from chain import described, wire
from chain.address import format_address
from chain.authority import is_authorized
from chain.display import format_time
from chain.moves import payments_of
from chain.outcome import Outcome, in_plain_words
from chain.sentences import outlook_in_words
from chain.transaction import Cancel, Signers, Transaction, has_good_signature
from wallet.delivery import recorded
from wallet.delivery.authority import signers_in, undone_refusal
from wallet.delivery.endings import change_line, change_made_lines, made_line
from wallet.delivery.payment import NO_ROOM, REFUSED_FOR_GOOD, payment_for, reason_of
from wallet.delivery.review import settle
from wallet.errors import BadInput, LullError, NoReply
from wallet.journal.lines import line_of
from wallet.journal.on_disk import Journal
from wallet.journal.records import FAILED, LEFT, PAID, PENDING, SIGNED
from wallet.remote.api import Answer
from wallet.remote.deadline import Deadline
from wallet.remote.waiting import settled_receipt
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import Claim, prove
from wallet.wording import as_text

_REFUSED = {*REFUSED_FOR_GOOD, *NO_ROOM, "duplicate", Outcome.NOT_AUTHORIZED}

Verdict = Literal["ok", "accepted", "failed", "not_known_yet"]
_Lines = dict[bytes, bytes]  # Lines for the journal, by a transaction's hash.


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
        return reason_of(self.answer)


async def put_on_record(
    journal: Journal, transactions: Sequence[Transaction], in_file: bool, time_ms: int = 0
) -> dict[bytes, str]:
    """Records the payments that have a key, since their bytes could pay it. Returns ids by hash.

    A change of signers that goes into a file is recorded too, since any home may then submit it.
    `time_ms` is the time of the newest final block.
    """
    lines, ids = [], {}
    for each in dict.fromkeys(transactions):
        if (payment := payment_for(each.chain_id, each.sender, each.body)).moves_coins:
            lines.append(recorded.signed_line(payment, each, in_file))
            ids[each.hash] = payment.id
        elif in_file and isinstance(each.body, Signers):
            lines.append(change_line(each.chain_id, each.sender, each.body, time_ms, SIGNED))
    await journal.append_synced(lines)
    return ids


async def submit_once(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline, wait: bool = True
) -> list[SubmitResult]:
    """Records the transactions in the journal, submits them once, and returns their results."""
    valid = [
        each for each in transactions if each.chain_id == chain.id and has_good_signature(each)
    ]
    await _check_nothing_is_undone(chain, valid, deadline)
    changes = await _record_changes(chain, valid, deadline)
    ids = await put_on_record(chain.journal, valid, in_file=False)
    answers: Sequence[Answer | None] = [None] * len(transactions)
    doubt = None
    with deadline.in_force():
        try:
            raws = [each.raw for each in transactions]
            answers = await chain.api.submit(raws, deadline.long_poll if wait else 0)
        except LullError as error:
            if not isinstance(error, NoReply):  # Nothing was sent, so no restore can undo it.
                chain.journal.append([*changes.values()])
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
            await _record_answers(chain, results, ids, changes)
        return results


async def _check_nothing_is_undone(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline
) -> None:
    """Raises if a sender must first repeat a change of signers or a cancel that a restore undid."""
    head = chain.journal.head()
    others = [each for each in transactions if not isinstance(each.body, Signers | Cancel)]
    for sender in {format_address(each.sender) for each in others}:
        if recorded.lost_changes(head, sender):
            now = await deadline.retry(partial(chain.briefing, sender))
            if refusal := undone_refusal(chain, sender, now):
                raise refusal
        if cancels := recorded.lost_cancels(head, sender):
            raise BadInput(
                f"Nothing was sent. A restore has undone this sender's cancellation of "
                f"{cancels[0].key}, which must be replayed from the review queue first."
            )


async def _record_changes(
    chain: BoundChain, transactions: Sequence[Transaction], deadline: Deadline
) -> _Lines:
    """Records the changes of signers that may succeed, and returns their failure lines by hash.

    A restore that undoes one is then noticed, even if this home never hears that it was made. A
    stale file is left out, since making it again could bring a leaked key back.
    """
    lines, failures = {}, {}
    for each in transactions:
        if isinstance(body := each.body, Signers):
            now = await deadline.retry(partial(chain.briefing, format_address(each.sender)))
            is_live = each.nonce == now.nonce and now.time_ms <= each.expires_ms
            if is_live and is_authorized(each, signers_in(now, each.sender)):
                lines[each.hash] = change_line(chain.id, each.sender, body, now.final_time_ms)
                failures[each.hash] = change_line(chain.id, each.sender, body, 0, FAILED)
    await chain.journal.append_synced([*lines.values()])
    return failures


def _made_lines(chain: BoundChain, result: SubmitResult, changes: _Lines) -> list[bytes]:
    """Returns the record of how a cancel or a change of signers ended, for after a restore."""
    sent, told = result.transaction, result.answer
    has_failed = result.verdict == "failed" and result.code != "duplicate"
    if has_failed and sent.hash in changes:
        return [changes[sent.hash]]
    if result.verdict != "ok" or not isinstance(told, wire.Receipt):
        return []
    if isinstance(sent.body, Signers):
        line = change_line(chain.id, sent.sender, sent.body, (told.time_ms or 1) - 1)
        return [line, *change_made_lines(chain.journal, sent.sender, sent.body)]
    if isinstance(sent.body, Cancel):
        return [made_line(payment_for(chain.id, sent.sender, sent.body), sent.body, told, PAID)]
    return []


async def _record_answers(
    chain: BoundChain, results: Sequence[SubmitResult], ids: dict[bytes, str], changes: _Lines
) -> None:
    heard = {ids[each.transaction.hash]: each for each in results if each.transaction.hash in ids}
    lines = [line for each in results for line in _made_lines(chain, each, changes)]
    for identity, each in heard.items():
        kind = PENDING if each.verdict in ("ok", "accepted") else LEFT
        reason = reason_of(each.answer) if each.answer else "reply_lost"
        lines.append(line_of(kind, identity, reason))
    chain.journal.append(lines)
    found = (recorded.find(chain.journal, at) for at, each in heard.items() if each.answer)
    await settle(chain, [payment for payment in found if payment])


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
        if answer and answer.code in _REFUSED:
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
        return "Once approved it can succeed, unless it has expired or its nonce is used."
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
