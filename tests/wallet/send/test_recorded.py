"""The journal's lines are read back as what is known of each instruction."""

import pytest

from tests.support.sending import CHAIN, attempt
from tests.support.signing import ALICE, BOB, address, signers
from wallet.journal import records as kinds
from wallet.journal.lines import line_of
from wallet.journal.memory import MemoryJournal
from wallet.journal.records import Loss, Record, record_line
from wallet.remote.blocking import BLOCKING
from wallet.send import recorded
from wallet.send.instruction import instruction_in

PAYMENT = instruction_in(attempt())


def entry_after(*lines):
    journal = MemoryJournal(CHAIN, BLOCKING)
    journal.append(lines)
    (entry,) = recorded.unsettled(journal)
    return entry


def signed(nonce, time_ms=1, in_file=False):
    return recorded.signed_line(PAYMENT, attempt(nonce=nonce), time_ms, in_file)


def test_a_payment_can_have_been_made_ever_since_its_first_attempt():
    assert entry_after(signed(0, time_ms=5), signed(1, time_ms=9)).earliest_ms == 5


@pytest.mark.parametrize(
    ("earlier", "was_refused"),
    [([], True), ([signed(0, in_file=True)], False), ([signed(0)], False)],
    ids=["alone", "after a file", "after another attempt"],
)
def test_a_refusal_speaks_only_for_a_payment_s_only_attempt(earlier, was_refused):
    entry = entry_after(*earlier, signed(1), line_of(kinds.LEFT, PAYMENT.id, "malformed"))
    assert entry.was_refused == was_refused


def test_what_format_3_queued_is_read_as_a_loss():
    record = Record(address(ALICE), signers(1, BOB), reason=Loss.LOST, height=3, time_ms=70)
    entry = entry_after(record_line(kinds.UNCANCELLED, "ab", record))
    assert entry.instruction.body == record.body
    assert entry.parked == recorded.Parked(Loss.MAY_HAVE_BEEN_MADE, time_ms=71, height=3)
