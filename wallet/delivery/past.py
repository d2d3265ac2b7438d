"""What a home knows of a key when the ledger cannot be asked. An error must not deny that."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from chain.transaction import check_text
from wallet.delivery.outbox import Outbox, all_outboxes, shelves_of_keys
from wallet.delivery.outbox.paid_log import ALL, ONCE_IN_DOUBT, paid_among
from wallet.delivery.payment import REFUND_PREFIX, Errand
from wallet.delivery.report import not_known_yet, nothing_sent, trouble_in_words
from wallet.errors import BadInput, CheckFailed, LullError, NotKnownYet, NotPaid, checking
from wallet.remote.runtime import Runtime


@contextmanager
def doubting(
    home: Path, runtime: Runtime, sender: str, keys: Sequence[str | None]
) -> Iterator[None]:
    """For the time before the chain is known, so the records of every chain count."""
    try:
        yield
    except (NotKnownYet, NotPaid, BadInput):
        raise
    except (LullError, OSError) as error:
        with checking("The key"):
            for key in (named := {key for key in keys if key}):
                check_text("key", key)
        if doubts := recall(home, all_outboxes(home, runtime), sender, named, error):
            raise doubts[min(doubts)] from None
        if isinstance(error, OSError):
            raise nothing_sent(error) from None
        raise


def recall(
    home: Path,
    outboxes: Iterable[Outbox],
    sender: str,
    keys: Collection[str],
    trouble: Exception | None,
) -> dict[str, NotKnownYet]:
    """Those of the keys that may have paid, or may yet. `REFUND_PREFIX` stands for any refund's."""
    if not keys:
        return {}
    recorded, unsure = list[Errand](), set[str]()
    try:
        for outbox in outboxes:
            recorded += outbox.unsettled(shelves_of_keys((sender, key) for key in keys))
            unsure |= outbox.lost_keys(sender, keys)
        for logs in (ALL, ONCE_IN_DOUBT) if _is_lasting(trouble) else (ONCE_IN_DOUBT,):
            unsure |= paid_among(home / logs, sender, keys)
    except OSError as error:
        unsure, trouble = set(keys), error
    doubts = {key: _unsure(sender, key, trouble) for key in unsure}
    for payment in recorded:
        is_refund = payment.key.startswith(REFUND_PREFIX) and REFUND_PREFIX in keys
        if payment.sender == sender and (payment.key in keys or is_refund) and payment.may_arrive:
            doubts[payment.key] = not_known_yet(payment, trouble)
    return doubts


def _is_lasting(trouble: Exception | None) -> bool:
    return isinstance(trouble, CheckFailed | OSError)


def _unsure(sender: str, key: str, trouble: Exception | None) -> NotKnownYet:
    words = f"Not known yet. Nothing was sent now, but the key {key} may have paid before."
    code = getattr(trouble, "code", "file_error") if _is_lasting(trouble) else None
    return NotKnownYet(
        f"{words} {trouble_in_words(trouble)}".strip(), code=code, key=key, sender=sender
    )
