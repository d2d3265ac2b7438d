"""Homes of format 3 whose ledger was restored.

In `tests/samples/3-restored`, the treasury paid `friend` 5 under the key `lost`, cancelled the key
`never`, and rotated its key. The shop signed a change to the key `spare`, and never sent it. The
chain is from before all that. `home` has run `audit --accept` since, and `unaccepted` has not.
"""

from pathlib import Path

import pytest

from tests.support.sending import CHAIN
from tests.support.signing import ALICE, address, key_of, signers
from wallet import Client
from wallet.journal.format_3 import changes_in_doubt, queued_record
from wallet.journal.lines import joined, parse_lines, pattern_of
from wallet.journal.records import SIGNERS, UNCANCELLED, Loss, Record, payment_id, record_line

ACCOUNT_ID = payment_id(CHAIN, ALICE.public, "")


@pytest.fixture
def run(start_restored):
    return start_restored("3-restored")


def queue(run, home="home"):
    items = run(f"review list --json --home {home}").json
    return [(each["kind"], each["reason"]) for each in items]


def signs_with(name):
    client = Client()
    return client.names.keys[client.signers(name).keys[0]]


def test_what_was_queued_is_kept_and_only_what_was_sent_is_made_again(run):
    lost = [(kind, "lost_in_restore") for kind in ("transfer", "cancel", "signers")]
    assert queue(run) == [*lost, ("signers", "may_have_paid")]
    run("audit --accept")
    assert queue(run) == [*lost, ("signers", "may_have_paid")]
    assert "review drop" in run("send 1 --from treasury --to friend", code=2).err

    assert "Made 3 of 3" in run("review replay --lost").out
    assert (signs_with("treasury"), signs_with("shop")) == ("treasury", "shop")
    assert run("balance friend").out == "5\n"
    assert run("send 1 --from treasury --to friend --key never --json", code=1).json["code"] == (
        "key_cancelled"
    )
    (unsent,) = run("review list --json").json
    run(f"review drop {unsent['id']}")
    run("send 1 --from shop --to friend")
    assert "WARNING" not in run("audit --accept").out and queue(run) == []


def test_a_change_of_format_3_waits_for_a_person_since_its_success_was_never_recorded(run):
    assert "WARNING" in run("audit --accept --home unaccepted").out
    assert "Made 2 of 2" in run("review replay --lost --home unaccepted").out
    assert queue(run, "unaccepted") == [("signers", "may_have_paid")] * 2
    rotation, _ = run("review list --json --home unaccepted").json
    run(f"review replay {rotation['id']} --home unaccepted")
    assert (signs_with("treasury"), signs_with("shop")) == ("treasury", "shop")


def test_the_first_write_tells_an_older_lull_to_keep_out(run):
    (log,) = Path("home/journal").glob("*/log")
    before = log.read_bytes()
    run("audit --accept")
    after = log.read_bytes()
    assert after.startswith(before)
    assert after[len(before) :].split(b"\n")[1].split()[::5] == [b"format", b"4"]


def line_about(name, reason, kind=SIGNERS, identity=ACCOUNT_ID):
    """Returns a line about a change of Alice's signers to one key, after a block at time 70."""
    record = Record(address(ALICE), signers(1, key_of(name)), reason=reason, time_ms=70)
    return next(parse_lines(joined([record_line(kind, identity, record)]), pattern_of()))


@pytest.mark.parametrize(
    ("identity", "loss"), [(ACCOUNT_ID, Loss.LOST), ("ab", Loss.MAY_HAVE_BEEN_MADE)]
)
def test_a_queued_change_counts_as_lost_only_if_it_was_sent(identity, loss):
    record = queued_record(CHAIN, line_about("a", Loss.LOST, UNCANCELLED, identity))
    assert (record.body, record.reason, record.time_ms) == (signers(1, key_of("a")), loss, 71)


@pytest.mark.parametrize(
    ("history", "in_doubt"),
    [
        ("a: b:", "b"),
        ("a:signed b:signed", "ab"),
        ("a:signed b: c:signed d:signed", "bcd"),
        ("a: b: b:failed", "a"),
        ("a: b:failed", "a"),
        ("a:signed a:failed", "a"),
        ("a: a:failed", ""),
    ],
)
def test_the_last_change_that_was_sent_is_in_doubt_with_all_that_were_signed_since(
    history, in_doubt
):
    records = changes_in_doubt(line_about(*each.split(":")) for each in history.split())
    assert [(each.body, each.time_ms) for each in records.values()] == [
        (signers(1, key_of(name)), 71) for name in in_doubt
    ]
