"""Checks the journal for earlier attempts when the node cannot be asked.

An error such as `Unreachable` tells the caller that nothing was sent. That would mislead if an
earlier call with the same effect key may have paid, so the error becomes `NotKnownYet`.
"""

from collections.abc import Collection, Iterable

from chain.address import parse_address
from chain.refunds import REFUND_PREFIX
from chain.transaction import check_text
from wallet.errors import (
    BadInput,
    CheckFailed,
    LullError,
    NotAuthorized,
    NotKnownYet,
    NotPaid,
    checking,
)
from wallet.journal import records as kinds
from wallet.journal.lines import UNREADABLE
from wallet.journal.protocol import Journal
from wallet.journal.records import KEY_DIGITS, Loss, payment_id
from wallet.send import recorded
from wallet.send.recorded import Unsettled
from wallet.send.report import in_words, not_known_yet
from wallet.send.verdict import InDoubt

_LOSSES_IN_WORDS = {
    Loss.LOST: "It had paid, and a restore of the ledger undid that. It is in the review queue.",
    Loss.MAY_HAVE_BEEN_MADE: (
        "It was in doubt when this wallet accepted the node. It is in the review queue."
    ),
    Loss.OWED: "It had paid, but its hold ended before it could be made again after a restore.",
}


def doubt_or(
    error: LullError, journals: Iterable[Journal], sender: str, keys: Iterable[str | None]
) -> LullError:
    """Returns `NotKnownYet` if one of the keys may have paid, on any chain, and else the error."""
    is_verdict = isinstance(error, NotKnownYet | NotPaid | BadInput)
    if is_verdict and not (_is_lasting(error) or isinstance(error, NotAuthorized)):
        return error
    with checking("The key"):
        for key in (named := {key for key in keys if key}):
            check_text("key", key)
    doubts = recall(journals, sender, named, error) if named else {}
    return doubts[min(doubts)] if doubts else error


def recall(
    journals: Iterable[Journal], sender: str, keys: Collection[str], trouble: LullError | None
) -> dict[str, NotKnownYet]:
    """Returns `NotKnownYet` for each of the keys that may have paid, or may still pay.

    `REFUND_PREFIX` among the keys stands for the key of any refund.
    """
    unsettled, unsure = list[Unsettled](), set[str]()
    try:
        for journal in journals:
            unsettled += recorded.unsettled(journal)
            unsure |= _may_have_paid(journal, sender, keys, _is_lasting(trouble))
    except BadInput as error:
        unsure, trouble = set(keys), error
    doubts = {key: _unsure(sender, key, trouble) for key in unsure}
    for entry in unsettled:
        payment = entry.instruction
        is_refund = payment.key.startswith(REFUND_PREFIX) and REFUND_PREFIX in keys
        may_arrive = payment.moves_coins and (entry.attempts or entry.has_lost_attempts)
        if payment.sender == sender and (payment.key in keys or is_refund) and may_arrive:
            doubts[payment.key] = doubt_about(entry, trouble)
    for doubt in doubts.values():
        doubt.retryable = not (isinstance(trouble, NotAuthorized) or _is_file_error(trouble))
    return doubts


def doubt_about(entry: Unsettled, trouble: LullError | None = None) -> NotKnownYet:
    """Returns the error for a payment, from what the journal alone says of it."""
    doubt = InDoubt(
        entry.instruction,
        entry.reason,
        entry.last_hash,
        trouble=trouble,
        has_lost_attempts=entry.has_lost_attempts,
    )
    if not entry.parked:
        return not_known_yet(doubt)
    why = entry.parked.why
    if isinstance(why, Loss):
        words = _LOSSES_IN_WORDS[why]
    else:
        words = f"It is parked for review. {in_words(why)}"
    return not_known_yet(doubt, f"{words} {trouble or ''}".strip())


def _may_have_paid(
    journal: Journal, sender: str, keys: Collection[str], is_lasting: bool
) -> set[str]:
    """Returns the keys whose records are damaged, or that were once in doubt.

    If the error will not go away by itself, it also searches the whole journal for paid keys.
    """
    if UNREADABLE in (ids := set(recorded.damaged_ids(journal))):
        return set(keys)
    ids |= {line.id for *_, line in journal.verdicts().values() if line.kind != kinds.FAILED}
    is_real = any(line.kind == kinds.PIN for line, *_ in journal.head().values())
    if is_lasting and is_real:  # A dev chain has no pins, and what it paid is gone with it.
        ids |= {line.id for line in journal.scan(kinds.PAID, kinds.FOUND)}
    # A settle's id is longer, and only its start follows from the key.
    settles = {each[:KEY_DIGITS] for each in ids if len(each) > kinds.ID_DIGITS}
    named = {key: payment_id(journal.chain_id, parse_address(sender), key) for key in keys}
    return {key for key, each in named.items() if each in ids or each[:KEY_DIGITS] in settles}


def _is_lasting(trouble: LullError | None) -> bool:
    return _is_file_error(trouble) or isinstance(trouble, CheckFailed)


def _is_file_error(trouble: LullError | None) -> bool:
    return isinstance(trouble, BadInput) and trouble.code == "file_error"


def _unsure(sender: str, key: str, trouble: LullError | None) -> NotKnownYet:
    words = f"Not known yet. Nothing was sent now, but the key {key} may have paid before."
    code = trouble.code if trouble and _is_lasting(trouble) else None
    return NotKnownYet(f"{words} {trouble or ''}".strip(), code=code, key=key, sender=sender)
