"""A journal whose end was torn by a power cut, or lost by a bad disk."""

import os
from pathlib import Path

from tests.support.signing import stranger
from tests.support.stand_ins import journal_of
from wallet import Client, Wallet
from wallet.journal.index import SAVE_BYTES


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
