from tests.support.sending import CHAIN
from wallet.journal.index import SAVE_BYTES
from wallet.journal.lines import line_of
from wallet.journal.memory import MemoryJournal
from wallet.journal.records import CLOSED
from wallet.remote.blocking import BLOCKING


def test_a_sweep_is_due_each_time_that_the_journal_has_grown_a_lot():
    journal, due = MemoryJournal(CHAIN, BLOCKING), []
    for _ in range(6):
        journal.append([line_of(CLOSED, "ab", "x" * (SAVE_BYTES // 3))])
        journal.append([line_of(CLOSED, "ab")])
        due.append(journal.has_grown)
        journal.save_indexes()
    assert due == [False, False, True] * 2
