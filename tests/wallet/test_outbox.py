from msgspec.structs import replace

from chain.transaction import Fence
from wallet.delivery.errand import Attempt, Payment, Source
from wallet.delivery.outbox import Journal

PAYMENT = Payment("id", "sender", "key", bytes(32), 1)


def test_a_line_torn_at_any_byte_loses_nothing_else(tmp_path):
    journal = Journal(path := tmp_path / "journal")
    journal.record([PAYMENT])
    first = path.read_bytes()
    journal.record([replace(PAYMENT, id="torn", memo="é")])
    both = path.read_bytes()
    for end in range(len(first), len(both)):
        path.write_bytes(both[:end])
        journal.record([replace(PAYMENT, id="later")])
        assert list(journal.payments()) == ["id", "later"]


def test_attempts_from_two_processes_are_both_kept(tmp_path):
    journal = Journal(tmp_path / "journal")
    for name in ("first", "second"):
        journal.record([replace(PAYMENT, attempts=[Attempt(b"", name, 0, 0, copies=1)])])
    assert [attempt.hash for attempt in journal.payments()["id"].attempts] == ["first", "second"]


def test_a_fenced_out_runner_cannot_unpark_a_row(tmp_path):
    journal, row = Journal(tmp_path / "journal"), replace(PAYMENT, source=Source("run", "file", 2))
    journal.record([replace(row, fence=Fence("pay/run", 9), state="parked")])
    journal.record([replace(row, fence=Fence("pay/run", 1))])
    assert journal.payments()["id"].state == "parked"
