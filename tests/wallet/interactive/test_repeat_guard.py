"""A command with no `--key` that ended in doubt is not repeated by mistake."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from wallet.interactive.repeat_guard import GUARD_SECONDS

SEND = "send 1 --from alice --to bob"


@pytest.fixture
def doubt(cli, lull):
    """The key of a `send` that named none, and ended with exit 3."""
    lull.pause()
    return cli(f"{SEND} --timeout 0 --json", code=3).json["key"]


@pytest.mark.parametrize(("has_paid", "stands"), [(True, "has paid"), (False, "not known yet")])
def test_every_repeat_of_a_line_that_ended_in_doubt_is_refused(cli, lull, doubt, has_paid, stands):
    if has_paid:
        lull.resume()
        cli("review list")
    for _ in range(3):
        error = cli(SEND, code=2).err
        assert all(word in error for word in (stands, f"--key={doubt}", "--again"))
    lull.resume()
    assert lull.bob.balance() == 1_000_001


def test_the_refusal_ends_after_a_day(cli, lull, doubt):
    lull.resume()
    (record,) = Path("home/journal").glob("*/commands/*")
    os.utime(record, (0, record.stat().st_mtime - GUARD_SECONDS + 60))
    cli(SEND, code=2)
    os.utime(record, (0, record.stat().st_mtime - 120))
    cli(SEND)
    assert not record.exists()


def test_it_also_ends_once_the_first_is_known_not_to_have_paid(cli, lull, doubt):
    lull.crash()
    lull.time(3600)
    lull.carol.send("dave", 1)
    cli(SEND)
    assert lull.bob.balance() == 1_000_001


def start_send(lull):
    line = [sys.executable, "-m", "wallet", *SEND.split(), "--timeout", "100"]
    return subprocess.Popen(line, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_line_that_was_killed_while_it_waited_is_not_repeated(cli, lull, until, ending):
    lull.pause()
    with start_send(lull) as first:
        until(lambda: lull.client.status().pool.size)
        first.send_signal(ending)
    lull.resume()
    assert "has paid" in cli(SEND, code=2).err
    assert lull.bob.balance() == 1_000_001


def test_equal_lines_that_run_at_once_all_pay(cli, lull, until):
    lull.pause()
    with start_send(lull) as first:
        until(lambda: lull.client.status().pool.size)
        cli(f"{SEND} --no-wait")
        lull.resume()
    cli(SEND)
    assert (first.returncode, lull.bob.balance()) == (0, 1_000_003)


def test_a_line_that_was_killed_before_it_signed_holds_back_no_other(cli, lull, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("wallet.send.trip.preflight", lambda *arguments: 1 / 0)
        cli(SEND)
    assert list(Path("home/journal").glob("*/commands/*"))
    cli(SEND)


def test_its_key_sees_a_doubt_through_and_again_pays_anew(cli, lull, doubt):
    lull.resume()
    cli(f"{SEND} --key {doubt}")
    cli(SEND)
    lull.pause()
    cli(f"{SEND} --timeout 0", code=3)
    lull.resume()
    cli(f"{SEND} --again")
    cli(SEND)
    assert lull.bob.balance() == 1_000_005


def test_payments_that_differ_or_were_meant_are_not_held_back(cli, lull, doubt):
    for line in (f"{SEND} --memo other", "send 2 --from alice --to bob") * 2:
        cli(f"{line} --no-wait")
    lull.resume()
    assert lull.bob.balance() == 1_000_007
