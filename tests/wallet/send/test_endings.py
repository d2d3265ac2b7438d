"""What a verdict takes out of the journal, and what it must leave there."""

import pytest

from chain.api import wire
from tests.support.sending import CHAIN, attempt
from tests.support.signing import ALICE, address, key_of, signers
from wallet.journal.memory import MemoryJournal
from wallet.journal.records import Loss
from wallet.remote.blocking import BLOCKING
from wallet.send.endings import parked_line, record_decided
from wallet.send.instruction import instruction_in
from wallet.send.recorded import Parked, queued_safeguards
from wallet.send.verdict import Made


def change_to(name, nonce=0):
    return instruction_in(attempt(signers(1, key_of(name)), nonce, version=1))


@pytest.mark.parametrize(
    ("name", "outcome", "left"),
    [("a", "ok", "bc"), ("b", "ok", "c"), ("new", "ok", ""), ("a", "fee_unpaid", "abc")],
)
def test_a_change_of_signers_leaves_queued_only_those_that_came_after_it(name, outcome, left):
    journal = MemoryJournal(CHAIN, BLOCKING)
    for time_ms, lost in enumerate("abc", start=1):
        journal.append([parked_line(change_to(lost), Parked(Loss.LOST, time_ms))])
    receipt = wire.Receipt("", "final", height=9, time_ms=50, outcome=outcome)
    record_decided(journal, [Made(change_to(name, nonce=1), receipt)])
    queued = queued_safeguards(journal, address(ALICE))
    assert [each.instruction.id for each in queued] == [change_to(each).id for each in left]
