"""The journal keeps every synced attempt, or else says that it is damaged."""

import random
import shutil
import tracemalloc
from pathlib import Path

import pytest
from msgspec.structs import replace

from chain.outcome import Outcome
from chain.transaction import Fence
from tests.support.signing import signed, transfer
from wallet import BadInput, NotKnownYet, NotPaid
from wallet.journal import index
from wallet.journal.lines import UNREADABLE, line_of
from wallet.journal.log import Log
from wallet.journal.on_disk import FileJournal
from wallet.journal.records import CLOSED, FAILED, FORMAT, FORMAT_VERSION, LEFT, Failure, Origin
from wallet.remote.blocking import BLOCKING, drive
from wallet.send import recorded
from wallet.send.endings import parked_line
from wallet.send.instruction import instruction_in
from wallet.send.recorded import Parked

CHAIN = bytes(32)
ROW = Origin("march", "rows.csv", 2)


@pytest.fixture
def opened(tmp_path):
    """Opens the journal as a new process would."""
    return lambda: FileJournal(tmp_path / "home", CHAIN, BLOCKING)


def attempt(key, nonce=0, fence=None):
    transaction = signed(CHAIN, nonce, replace(transfer(key=key), fence=fence))
    payment = replace(instruction_in(transaction), origin=ROW if fence else None)
    return payment, transaction, recorded.signed_line(payment, transaction, time_ms=1)


def write(journal, *lines):
    drive(journal.append_synced(lines))
    return Path(journal.log.path)


def keys(journal):
    return [each.instruction.key for each in recorded.unsettled(journal)]


def failed_line(payment, *dead):
    hashes = [each.hash.hex() for each in dead]
    return line_of(FAILED, payment.id, Failure(payment.id, payment.key, "not_paid", "", 0, hashes))


@pytest.mark.parametrize("filler", [b"", bytes(40)])
def test_a_write_that_a_power_cut_tore_is_no_damage_and_harms_no_later_line(opened, filler):
    log = write(opened(), attempt("first")[2])
    synced, torn, mark = log.read_bytes(), attempt("torn")[2], log.with_name("mark").read_bytes()
    for length in range(len(torn)):
        log.write_bytes(synced + b"\n" + torn[:length] + filler)
        log.with_name("mark").write_bytes(mark)
        opened().append([attempt("later")[2]])
        assert keys(opened()) == ["first", "later"] and not recorded.damaged_ids(opened())


def test_no_flipped_bit_hides_an_attempt(opened):
    payment, transaction, line = attempt("k")
    log = write(opened(), line)
    sound, chance = log.read_bytes(), random.Random(1)
    for at in range(sound.index(line) - 2, len(sound)):
        flipped = bytearray(sound)
        flipped[at] ^= 1 << chance.randrange(8)
        log.write_bytes(flipped)
        found = recorded.find(opened(), payment.id)
        is_reported = {payment.id, UNREADABLE} & set(recorded.damaged_ids(opened()))
        assert is_reported or transaction.hash.hex() in found.attempts, at


def test_a_log_that_lost_synced_lines_stays_damaged_when_it_grows_again(opened):
    log = write(opened(), attempt("first")[2])
    length = log.stat().st_size
    write(opened(), attempt("second")[2])
    log.write_bytes(log.read_bytes()[:length])
    assert UNREADABLE in opened().unsettled()
    write(opened(), *(attempt(f"later {number}")[2] for number in range(3)))
    assert UNREADABLE in opened().unsettled()


def test_a_verdict_erases_only_the_attempts_that_it_knew_of(opened):
    (payment, known, first), (_, unknown, second) = attempt("k"), attempt("k", nonce=1)
    write(opened(), first, second, line_of(LEFT, payment.id, ""), failed_line(payment, known))
    assert list(recorded.find(opened(), payment.id).attempts) == [unknown.hash.hex()]
    write(opened(), failed_line(payment, unknown))
    assert not opened().unsettled()


def test_only_a_runner_with_a_newer_lease_releases_a_parked_row(opened):
    row, _, line = attempt("row", fence=Fence("pay/march", 5))
    write(opened(), line, parked_line(row, Parked(Outcome.INSUFFICIENT_FUNDS)))
    for token, is_parked in ((4, True), (5, True), (6, False)):
        write(opened(), attempt("row", fence=Fence("pay/march", token))[2])
        assert bool(recorded.find(opened(), row.id).parked) is is_parked


@pytest.mark.parametrize("harm", [None, "deleted", "flipped", "cut"])
def test_an_index_is_only_a_shortcut(opened, harm):
    journal, (closed, _, closed_line) = opened(), attempt("closed")
    pair = [closed_line, line_of(CLOSED, closed.id)]
    write(journal, attempt("early")[2], *pair * (index.SAVE_BYTES // len(closed_line) + 1))
    journal.close()
    write(journal, attempt("late")[2])
    data = (saved := journal.directory / "unsettled.index").read_bytes()
    if harm == "deleted":
        saved.unlink()
    elif harm:
        saved.write_bytes(data[:-9] if harm == "cut" else data[:-9] + b"?" + data[-8:])
    assert keys(opened()) == ["early", "late"] and not recorded.damaged_ids(opened())


def test_a_journal_that_is_put_back_from_a_backup_is_read_anew(opened):
    journal = opened()
    backup = (log := write(journal, attempt("first")[2])).read_bytes()
    write(journal, attempt("second")[2])
    assert keys(journal) == ["first", "second"]
    log.write_bytes(backup)
    log.with_name("mark").unlink()
    write(opened(), attempt("third")[2], attempt("fourth")[2])
    assert keys(journal) == ["first", "third", "fourth"]


def test_a_newer_format_is_refused_and_left_untouched(opened):
    before = (log := write(opened(), line_of(FORMAT, "-", 99))).read_bytes()
    with pytest.raises(BadInput, match="newer Lull"):
        write(opened(), attempt("k")[2])
    assert log.read_bytes() == before


def test_refusals_leave_nothing_for_a_later_look_to_read(lull):
    poor = lull.new_wallet(1)
    for number in range(20):
        with pytest.raises(NotPaid):
            poor.send("bob", 5, key=f"refused/{number}")
    assert not [line for line in lull.client.chain().journal.scan() if line.kind != FORMAT]


def test_a_payment_reads_no_more_of_a_long_past_than_of_a_short_one(lull, monkeypatch):
    journal, (closed, _, line) = lull.client.chain().journal, attempt("closed")
    write(journal, *[line, line_of(CLOSED, closed.id)] * (8 * index.SAVE_BYTES // len(line)))
    lull.client.close()
    sizes, read = [], Log._read
    monkeypatch.setattr(Log, "_read", lambda *given: sizes.append(given[2]) or read(*given))
    lull.alice.send("bob", 1, key="paid")
    with pytest.raises(NotPaid):
        lull.alice.send("bob", 10**9, key="refused")
    with pytest.raises(NotKnownYet):
        lull.alice.payment("unknown")
    assert 0 < sum(sizes) < 10_000


def test_memory_does_not_grow_with_the_signing_keys_that_have_paid(lull):
    wallets = [lull.new_wallet(2) for _ in range(40)]
    write(lull.client.chain().journal, *(attempt(f"doubt {number}")[2] for number in range(300)))
    wallets[0].send("bob", 1)
    tracemalloc.start()
    for wallet in wallets[1:]:
        wallet.send("bob", 1, key="once")
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 200_000


def test_the_verdicts_hold_each_failure_and_nothing_that_was_only_signed(opened):
    payment, transaction, line = attempt("k")
    write(opened(), line, attempt("other")[2], failure := failed_line(payment, transaction))
    assert [[each.raw for each in held] for held in opened().verdicts().values()] == [[failure]]


def test_a_journal_that_was_deleted_while_open_is_made_anew(opened):
    journal = opened()
    write(journal, attempt("before")[2])
    shutil.rmtree(journal.directory)
    log = write(journal, attempt("after")[2])
    assert keys(opened()) == ["after"]
    assert int(log.with_name("mark").read_bytes().split()[0]) == log.stat().st_size


def test_the_refusal_of_a_newer_format_names_both_versions(opened):
    write(opened(), line_of(FORMAT, "-", 99))
    with pytest.raises(BadInput, match=f"version 99, and this Lull reads version {FORMAT_VERSION}"):
        opened().head()


def test_the_saved_indexes_have_the_names_that_the_docs_give(opened):
    write(journal := opened(), attempt("k")[2])
    journal.save_indexes()
    saved = {path.name for path in journal.directory.iterdir()} - {"log", "mark"}
    assert saved == {"head.index", "unsettled.index", "verdicts.index"}


@pytest.mark.parametrize(("in_file", "reason"), [(False, "reply_lost"), (True, "signed")])
def test_an_attempt_with_no_ending_says_whether_it_was_sent(opened, in_file, reason):
    payment, transaction, _ = attempt("k")
    write(opened(), recorded.signed_line(payment, transaction, time_ms=1, in_file=in_file))
    assert recorded.find(opened(), payment.id).reason == reason
