"""A log whose end was torn, cut short or only partly written."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from tests.support.signing import stranger
from tests.support.stand_ins import journal_of
from tests.support.vectors import SAMPLES
from wallet import BadInput, Client, Wallet
from wallet.journal.index import SAVE_BYTES
from wallet.journal.log import Log


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_an_attempt_whose_record_was_cut_short_is_not_sent(lull, monkeypatch, share):
    lull.alice.send("bob", 1)
    before, write = lull.bob.balance(), os.write
    with monkeypatch.context() as patch, pytest.raises(BadInput) as raised:
        patch.setattr(os, "write", lambda file, data: write(file, data[: int(share * len(data))]))
        lull.alice.send("bob", 5)
    assert raised.value.code == "file_error"
    assert lull.bob.balance() == before
    lull.alice.send("bob", 7)
    assert lull.bob.balance() == before + 7


def test_a_long_run_of_zeros_at_the_end_is_read_past(lull):
    before = Wallet.open(Client(lull.url), "alice")
    before.send(stranger(1), 1, key="first")
    log = Path(journal_of(before).log.path)
    os.truncate(log, log.stat().st_size + 3 * SAVE_BYTES)  # Only its size reached the disk.
    after = Wallet.open(Client(lull.url), "alice")
    assert after.send(stranger(1), 1, key="second").outcome == "ok"
    assert not journal_of(after).unsettled()


def test_accept_says_that_its_list_may_be_incomplete_if_the_journal_was_cut_short(commands):
    commands.real_ledger()
    wallet = Wallet.open(Client(commands.start("--data ledger").url), "treasury", "correct horse")
    wallet.send(stranger(1), 1)
    size = (log := Path(journal_of(wallet).log.path)).stat().st_size
    wallet.send(stranger(1), 2)
    os.truncate(log, size)
    assert commands.wallet("audit --accept --json").json["may_be_incomplete"]


def test_a_short_write_is_reported_as_a_full_disk(tmp_path, monkeypatch):
    (tmp_path / "log").touch()
    log, write = Log(tmp_path), os.write
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left") as raised:
        patch.setattr(os, "write", lambda file, data: write(file, data[:-1]))
        log.append(b"\nline\n", is_synced=True)
    assert (raised.value.errno, raised.value.filename) == (errno.ENOSPC, log.path)


def test_a_flush_adds_no_line_and_makes_a_later_loss_show(tmp_path):
    (path := tmp_path / "log").touch()
    log = Log(tmp_path)
    log.append(b"\nline\n", is_synced=False)
    log.flush()
    assert path.read_bytes().split() == [b"line"] and not log.is_cut_short()
    os.truncate(path, 3)
    assert log.is_cut_short()


@pytest.mark.parametrize("version", ["3", "4"])
def test_a_stored_mark_still_shows_a_loss(tmp_path, version):
    (stored,) = SAMPLES.glob(f"{version}/home/journal/*")
    log = Log(shutil.copytree(stored, tmp_path / "journal"))
    assert not log.is_cut_short()
    os.truncate(log.path, 100)
    assert log.is_cut_short()


def test_a_mark_that_cannot_be_written_fails_no_append(tmp_path):
    (path := tmp_path / "log").touch()
    (tmp_path / "mark").mkdir()
    assert Log(tmp_path).append(b"\nline\n", is_synced=True) == len(path.read_bytes()) == 6
