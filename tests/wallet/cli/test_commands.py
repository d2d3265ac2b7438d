import csv
import io
import os
from pathlib import Path

import pytest

from tests.support.commands import finish
from tests.support.signing import ALICE, BOB, address, signed, stranger, transfer


def test_send_and_payment_report_in_the_api_s_names_and_units(cli):
    sent = cli("send 1.5 --from Alice --to bob --key k --json").json
    assert (
        sent.items()
        >= {
            "state": "final",
            "outcome": "ok",
            "height": 1,
            "fee": "10000",
            "amount": "150000000",
        }.items()
    )
    assert cli("payment k --from alice --json").json["hash"] == sent["hash"]
    assert cli("tx", sent["hash"].upper(), "--json").json["transaction"]["to"] == address(BOB)
    assert cli("block 1 --json").json["transactions"][0]["hash"] == sent["hash"]
    assert "Already paid" in cli("send 1.5 --from alice --to bob --key k").out


def test_not_known_yet_is_exit_3_with_the_hash_the_key_and_a_command_that_finds_out(cli):
    cli("dev pause")
    ran = cli("send 1 --from alice --to bob --key 'my key' --timeout 0.05 --json", code=3)
    assert ran.json["payment"] == "not_known_yet" and ran.json["hash"] in ran.err
    find_out = ran.err.partition("Find out with: lull-wallet ")[2].splitlines()[0]
    cli(find_out, code=3)
    cli("tx", ran.json["hash"], code=3)
    (item,) = cli("review list --json").json
    assert (item["key"], item["state"]) == ("my key", "not_known_yet")
    cli("dev resume")
    cli("tx --wait", ran.json["hash"])
    assert "Paid 1 from alice to bob" in cli(find_out).out
    assert cli("review list --json").json == []


def fail_on_the_chain(cli):
    """Sends a payment under the key k that loses the race for alice's coins."""
    cli("dev faults forget")
    cli("send 600000 --from alice --to bob --key k --no-wait")
    cli("send 600000 --from alice --to carol --home rival")
    return cli("send 600000 --from alice --to bob --key k --json", code=1).json


def test_a_payment_that_is_refused_unsent_is_exit_1_and_leaves_no_record(cli):
    failed = cli("send 2000000 --from alice --to bob --key k --json", code=1).json
    assert (failed["payment"], failed["outcome"]) == ("not_paid", "insufficient_funds")
    assert "no record" in cli("payment k --from alice", code=3).err


def test_not_paid_is_exit_1_and_payment_remembers_it(cli):
    failed = fail_on_the_chain(cli)
    assert (failed["payment"], failed["outcome"]) == ("not_paid", "insufficient_funds")
    assert "insufficient_funds" in cli("payment k --from alice", code=1).err
    cli("payment never-used --from alice", code=3)
    cli("review cancel --key never-used --from alice")
    assert "key_cancelled" in cli("payment never-used --from alice", code=1).err
    assert cli("review log --json").json[-1]["key"] == "never-used"


@pytest.mark.parametrize("home", ["home", "elsewhere"])
def test_new_bytes_under_a_key_void_an_earlier_not_paid(cli, home):
    fail_on_the_chain(cli)
    cli(f"sign 1 --from alice --to bob --key k --out k.tx --home {home}")
    cli("payment k --from alice", code=3 if home == "home" else 1)
    cli("dev pause")
    cli("submit k.tx --no-wait")
    cli("payment k --from alice", code=3)


def test_of_two_orders_under_one_key_the_first_to_arrive_wins(cli):
    cli("dev pause")
    cli("send 5 --from alice --to bob --key k --no-wait")
    cli("send 6 --from alice --to bob --key k --timeout 0.1", code=3)
    cli("dev resume")
    assert cli("send 6 --from alice --to bob --key k --json", code=1).json["code"] == "key_conflict"
    assert "Paid 5" in cli("payment k --from alice").out


def test_neither_a_bad_key_file_nor_a_closed_pipe_makes_a_payment_look_unpaid(cli, commands):
    Path("home/keys").mkdir(parents=True)
    Path("home/keys/old.json").write_text("{}")
    reader, writer = os.pipe()
    os.close(reader)
    send = commands.spawn("lull-wallet send 7 --from alice --to bob", stdout=writer)
    os.close(writer)
    assert finish(send).code == 0
    assert cli("balance bob").out == "1000007\n"


def test_a_send_that_was_never_heard_of_can_be_replayed_or_cancelled(cli):
    cli("dev faults forget 2")
    for key in ("replay me", "cancel me"):
        cli("send 1 --from alice --to bob --no-wait --key", key)
    ids = {item["key"]: item["id"] for item in cli("review list --json").json}
    cli("review replay", ids["replay me"][:8])
    assert cli("balance bob").out == "1000001\n"
    cli("review cancel", ids["cancel me"])
    assert "was cancelled" in cli("review replay", ids["cancel me"], code=2).err
    assert [each["decision"] for each in cli("review log --json").json] == ["replayed", "cancelled"]


def test_submit_reports_that_attempt_and_what_its_bytes_can_still_do(cli):
    for nonce in (0, 1):
        cli(f"sign 1 --from alice --to bob --nonce {nonce} --out {nonce}.tx")
    assert "could still succeed" in cli("submit 1.tx", code=1).out
    assert [each["outcome"] for each in cli("submit 0.tx 1.tx --json").json["results"]] == [
        "ok",
        "ok",
    ]
    assert "already paid" in cli("submit 1.tx", code=1).out
    assert "can never succeed" in cli("send 1 --from alice --to bob --nonce 0", code=1).out
    assert "send 2 to 6" in cli("send 1 --from alice --to bob --nonce 7", code=1).out
    assert len(cli("review list --json").json) == 1
    cli("dev faults pool_full")
    assert cli("send 1 --from alice --to bob --nonce 2 --json", code=1).json["code"] == "pool_full"
    cli("dev faults lose_reply")
    cli("send 1 --from alice --to bob --nonce 2")
    assert cli("balance bob").out == "1000003\n"


def test_sign_needs_no_node_given_the_chain_id_nonce_and_decimals(cli, lull):
    chain_id = cli("status --json").json["chain_id"]
    lull.kill()
    line = f"sign 1 --from alice --to bob --chain-id {chain_id} --nonce 0 --decimals 8 --out pay.tx"
    assert "100,000,000" in cli(line).out  # The base units, which give wrong decimals away.
    assert "never overwritten" in cli(line, code=2).err
    lull.start()
    cli("submit pay.tx")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"send 1 --from alice --to {address(BOB)[:-1]}q", "checksum"),
        (f"send 1 --from alice --to {address(BOB)[:-1]}", "63 characters"),
        ("send 1 --from alice --to bobb", "key list"),
        (
            "send 1 --from alice --to lull1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq",
            "lull1",
        ),
        ("send -1 --from alice --to bob", "negative"),
        ("send 0 --from alice --to bob", "above zero"),
        ("send 1e3 --from alice --to bob", "plain positive decimal"),
        ("send 0.000000001 --from alice --to bob", "8 decimal places"),
        (f"send 1 --from alice --to bob --memo {'m' * 257}", "257 bytes"),
        ("send 1 --from alice --to bob --memo \udcff", "UTF-8"),
        ("send 1 --from alice --to bob --key ''", "key has 0 bytes"),
        ("send 1 --from alice --to bob --fence job", "RESOURCE:TOKEN"),
        ("send 1 --from alice --to bob --timeout nan", "seconds"),
        ("sign 1 --from alice --to bob --out x --expires-in 1e308", "century"),
        ("send 1 --from alice", "--to"),
        ("submit none.tx", "none.tx"),
        ("tx abc", "64 hex digits"),
        ("lease acquire job --from alice --ttl 0", "millisecond"),
        ("history bob --since 01/02/2027", "2027-01-31"),
        ("status --node ftp://x", "URL"),
    ],
    ids=lambda value: value[:30].encode(errors="replace").decode(),
)
def test_bad_input_gets_one_line_and_exit_2_and_sends_nothing(cli, line, named):
    ran = cli(f"{line} --json", code=2)
    assert named in ran.err and ran.err.count("\n") == 1
    assert ran.json["code"] == "bad_input"
    assert cli("status --json").json["tip_height"] == 0


def test_on_a_real_ledger_dev_accounts_and_a_wrong_password_are_refused(commands):
    commands.real_ledger()
    commands.start("--data ledger")
    for who in ("bob", address(BOB)):
        assert "dev account" in commands.wallet(f"send 1 --from treasury --to {who}", code=2).err
    commands.wallet(f"send 1 --from treasury --to {stranger(1)}")
    Path("password").write_text("wrong")
    assert (
        "Wrong password"
        in commands.wallet(f"send 1 --from treasury --to {stranger(1)}", code=2).err
    )
    assert commands.wallet(f"balance {stranger(1)}").out == "1\n"


def test_text_from_the_chain_cannot_steer_a_terminal(cli, lull):
    nasty = "\x1b[2J\nPaid\x9b\u202e\x07"
    body = transfer(amount=10**8, memo=nasty, key=nasty)
    lull.client.api.submit([signed(lull.client.genesis.chain_id, 0, body).raw], wait=60)
    sent = cli("send 1 --from alice --to bob --key", nasty, "--json")
    cli("lease acquire --from alice --holder", nasty, nasty)
    cli("receipt --out r", transaction := sent.json["hash"])
    chain_id = cli("status --json").json["chain_id"]
    lines = [
        "history alice",
        "history alice --csv",
        "history alice --json",
        "block 1",
        "lease show --from alice",
    ]
    lines += [f"tx {transaction}", f"explain {transaction}", f"verify r --chain-id {chain_id}"]
    outputs = [
        sent.text,
        *(cli(line).text for line in lines),
        cli("lease acquire --from alice", nasty, code=1).text,
    ]
    for output in outputs:
        assert output.replace("\n", "").isprintable() and "\nPaid" not in output


def statement(cli, line):
    return list(csv.DictReader(io.StringIO(cli(f"history {line} --csv").out)))


def test_a_statement_runs_from_the_opening_balance_to_the_balance(cli):
    cli("send 10 --from alice --to bob --memo '=cmd|calc'")
    cli("send 3 --from bob --to alice --memo ' @SUM(1), \"x\"'")
    cli("send 5 --from alice --to alice")
    cli("send 9999999 --from alice --to bob --nonce 0", code=1)
    cli("lease acquire job --from alice")
    cli("dev faucet 2 --to alice")
    rows = statement(cli, "alice")
    assert [row["amount"] for row in rows] == ["0", "-10", "3", "0", "0", "0", "2"]
    assert [row["fee"] == "0.0001" for row in rows] == [False, True, False, True, True, True, False]
    assert [row["memo"] for row in rows[1:3]] == ["'=cmd|calc", "' '@SUM(1), \"x\""]
    for who in ("alice", "bob", "carol", "faucet"):  # The faucet also collects the fees.
        assert statement(cli, who)[-1]["balance"] == cli(f"balance {who}").out.strip()


def test_a_period_begins_with_its_opening_balance(cli):
    for amount in (1, 2, 4):
        cli(f"send {amount} --from alice --to bob")
        cli("dev time 172800")
    days = [row["time"][:10] for row in statement(cli, "bob")[1:]]
    rows = statement(cli, f"bob --since {days[1]} --until {days[1]}")
    assert [(row["kind"], row["balance"]) for row in rows] == [
        ("opening balance", "1000001"),
        ("transfer", "1000003"),
    ]
    assert [row["balance"] for row in statement(cli, "bob --since 9999-01-01")] == ["1000007"]
    assert len(cli(f"history bob --since {days[1]} --json").json) == 2


def test_history_takes_a_time_as_it_prints_one(cli):
    for amount in (1, 2):
        cli("dev time 60")
        cli(f"send {amount} --from alice --to bob")
    printed = cli("history bob").out.partition("  ")[0]
    assert printed.endswith(" UTC")
    assert [each["amount"] for each in cli("history bob --json --since", printed).json] == [
        "200000000"
    ]


def test_verify_needs_no_node_or_home_and_a_failure_never_passes_for_a_payment(cli, lull):
    chain_id = cli("status --json").json["chain_id"]
    cli("receipt --out paid", cli("send 1.5 --from alice --to bob --json").json["hash"])
    cli(
        "receipt --out failed",
        cli("send 9999999 --from alice --to bob --nonce 0 --json", code=1).json["hash"],
    )
    lull.kill()
    out = cli(f"verify paid --chain-id {chain_id} --home nowhere").out
    assert f"{address(ALICE)} paid 1.5 to {address(BOB)}" in out
    assert "NOT A PAYMENT" in cli(f"verify failed --chain-id {chain_id}", code=1).out
    assert cli(f"verify paid --chain-id {'0' * 64}", code=1).out == ""
    assert not Path("nowhere").exists()


def test_a_balance_is_proved_at_a_height_and_absence_is_not(cli):
    cli("send 1 --from alice --to bob")
    assert (
        cli("balance bob --prove --json").json.items()
        >= {"balance": "100000100000000", "height": 1}.items()
    )
    assert "absence" in cli(f"balance {stranger(1)} --prove", code=1).err


def test_the_dev_controls_work_from_the_command_line(cli):
    snapshot = cli("dev snapshot --json").json["id"]
    cli(f"dev faucet 5 --to {stranger(1)}")
    cli("dev pause")
    assert cli("dev step --json").json["tip_height"] == 4
    assert cli(f"dev revert {snapshot} --json").json["tip_height"] == 0
    assert not cli("dev reset --json").json["paused"]
    cli(f"dev revert {snapshot}", code=1)


def test_a_slip_in_the_options_is_one_plain_line(commands):
    assert "Choose from: hledger, csv. See" in commands.wallet("journal", code=2).err
    assert "--json go after the command" in commands.wallet("--json status", code=2).err


def test_a_signed_file_is_in_review_as_that_until_it_is_submitted(cli):
    cli("sign 1 --from carol --to bob --out pay.tx")
    (item,) = cli("review list --json").json
    assert item["reason"] == "signed" and "Submit that" in item["help"]
    cli("submit pay.tx")
    assert cli("review list --json").json == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_error_does_not_change_a_payment_s_exit_code(cli, commands, lull):
    def run(line):
        with Path("/dev/full").open("w") as full:
            return finish(commands.spawn(f"lull-wallet {line} --json", stderr=full))

    refund = f"refund {lull.alice.send('bob', 5).hash} --from bob"
    cli(refund)
    repeated = run(refund)  # It has paid, and adds a note on refunding more.
    assert (repeated.code, repeated.json["payment"]) == (0, "paid")
    lull.pause()
    in_doubt = run("send 5 --from alice --to bob --timeout 0.2")
    assert (in_doubt.code, in_doubt.json["payment"]) == (3, "not_known_yet")


def test_an_empty_name_does_not_watch_everybody(cli):
    assert "'' cannot be used" in cli("watch ''", code=2).err
