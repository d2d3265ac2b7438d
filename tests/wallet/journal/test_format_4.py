"""Homes of format 4 whose ledger was restored.

In `tests/samples/4-restored`, the shop had 10, and paid `rows.csv` with `--only Status=pending`,
`--ignore-column Note` and a yes to ignoring `Colour`. That paid `friend` 1, and parked a row of 30.
The chain is from then.

Next the treasury paid `friend` 5 under the key `lost`, and cancelled the keys `never` and
`given-up`. It signed a payment of 7 under `in-a-file` and a cancel of `unsent`, and sent neither.
Then it rotated its key. The shop signed a change to the key `spare`, and never sent it.

`unaccepted` is the home as it was then. `home` has since run `audit --accept`, and dropped the
cancel of `given-up`.
"""

from pathlib import Path

import pytest

from wallet import Client

ROW = ("transfer", "pay/sample/row/2f6b2b87652b9af01f58503aad635fb5", "insufficient_funds")
DROPPED = ("cancel", "given-up", "lost_in_restore")
LOST = [
    ("transfer", "lost", "lost_in_restore"),
    ("cancel", "never", "lost_in_restore"),
    ("signers", "", "lost_in_restore"),
]
IN_DOUBT = [
    ("transfer", "in-a-file", "may_have_paid"),
    ("cancel", "unsent", "may_have_paid"),
    ("signers", "", "may_have_paid"),
]


@pytest.fixture
def run(start_restored):
    return start_restored("4-restored")


def queue(run, home="home"):
    """Returns the ids of the items, by their kind, effect key and reason."""
    items = run(f"review list --json --home {home}").json
    ids = {(each["kind"], each["key"], each["reason"]): each["id"] for each in items}
    assert len(ids) == len(items)
    return ids


def signs_with(name):
    client = Client()
    return client.names.keys[client.signers(name).keys[0]]


def refusal(run, options, code):
    return run(f"send --to friend --json {options}", code=code).json["code"]


def test_the_queue_is_kept_and_only_what_was_seen_made_is_made_again(run):
    assert queue(run).keys() == {ROW, *LOST, *IN_DOUBT}
    assert refusal(run, "1 --from treasury", code=2) == "signers_undone"
    assert "Made 3 of 3" in run("review replay --lost").out
    assert queue(run).keys() == {ROW, *IN_DOUBT}
    assert (signs_with("treasury"), signs_with("shop")) == ("treasury", "shop")

    assert run("send 5 --from treasury --to friend --key lost --json").json["already_paid"]
    assert refusal(run, "1 --from treasury --key never", code=1) == "key_cancelled"
    assert refusal(run, "1 --from treasury --key unsent", code=2) == "cancel_undone"
    assert refusal(run, "1 --from shop", code=2) == "signers_undone"
    assert run("balance friend").out == "6\n"

    for item in IN_DOUBT:
        run(f"review replay {queue(run)[item]}")
    assert queue(run).keys() == {ROW} and signs_with("shop") == "spare"
    assert run("balance friend").out == "13\n"


def test_what_was_dropped_stays_out_of_the_queue_and_frees_its_key(run):
    decisions = [(each["key"], each["decision"]) for each in run("review log --json").json]
    assert decisions == [("never", "cancelled"), ("given-up", "cancelled"), ("given-up", "dropped")]
    run("audit --accept")
    assert queue(run).keys() == {ROW, *LOST, *IN_DOUBT}
    run(f"review drop {queue(run)[LOST[-1]]}")
    # The restore may have revived attempts that the cancel had killed, so no failure is certain.
    run("send 90000000000 --from treasury --to friend --key given-up", code=3)
    run("send 2 --from treasury --to friend --key given-up")
    assert run("balance friend").out == "3\n"


def test_a_later_accept_tells_what_was_made_from_what_was_only_signed(run):
    assert run("audit --json --home unaccepted", code=1).json["code"] == "went_back"
    run("audit --accept --home unaccepted")
    assert queue(run, "unaccepted").keys() == {ROW, DROPPED, *LOST, *IN_DOUBT}


def test_a_parked_row_is_replayed_with_its_run_s_options_and_answers(run):
    run(f"review drop {queue(run)[IN_DOUBT[-1]]}")
    run(f"review drop {queue(run)[LOST[-1]]}")
    run("send 100 --from treasury --to shop")
    rows = Path("rows.csv").read_text()
    Path("rows.csv").write_text(rows.replace("blue", "stopped"))
    assert run("review replay --run sample --json", code=2).json["code"] == "unread_columns"
    Path("rows.csv").write_text(rows)
    run("review replay --run sample")
    assert ROW not in queue(run) and run("balance friend").out == "31\n"
