"""What an earlier Lull stored must open in this one, and what a later one stored must be let be.

`tests/samples/N` was written by format version N. Never change one: add another beside it.

The validator's key of sample 4 was replaced twice, so its `chain-id` is a full one, and
`replaced-chain-id` names the key in between. Its `checkpoint` is from before both.
"""

import re
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest

from chain.address import format_address
from chain.identity import parse_identity
from chain.proofs.receipts import check_balance
from node.store import database
from tests.support.vectors import SAMPLES
from wallet import BadInput, Client, Losses
from wallet.journal.lines import joined, line_of
from wallet.journal.on_disk import FileJournal
from wallet.journal.records import CANCELLED, FORMAT, PAID, record_in
from wallet.remote.blocking import BLOCKING


@pytest.fixture(params=sorted(path.name for path in SAMPLES.glob("?")))
def chain_id(request, commands):
    shutil.copytree(SAMPLES / request.param, ".", dirs_exist_ok=True)
    return Path("chain-id").read_text().strip()


def text_of(name):
    return Path(name).read_text("utf-8").strip()


def bare(chain_id):
    return chain_id.partition(".")[0]


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_store_keystore_outbox_pins_and_payout_keys_still_work(commands, chain_id):
    commands.node(f"verify chain --chain-id {chain_id}")
    commands.start("--data chain --promote --accept-clock")
    assert commands.wallet("balance friend").out == "12.5\n"
    (parked,) = [each for each in commands.wallet("review list --json").json if each["run"]]
    assert (parked["reason"], parked["line"], parked["memo"]) == (
        "insufficient_funds",
        4,
        "too much",
    )
    plan = commands.wallet("payout rows.csv --from treasury --run sample --dry-run --json").json
    assert (plan["paid"], plan["parked"], plan["due"]) == (2, 1, 0)
    assert commands.wallet("lease show pay/sample --from treasury --json").json["token"] in (1, 2)
    commands.wallet("send 1 --from treasury --to friend --password-file password")
    commands.wallet(
        "hold place 1 --from treasury --to friend --ttl 9 --key new --password-file password"
    )
    assert commands.wallet("status --json").json["chain_id"] == bare(chain_id)


@pytest.mark.parametrize("chain_id", ["4-labelled"], indirect=True)
def test_the_labels_of_paid_rows_are_still_known(commands, chain_id):
    commands.start("--data chain --promote --accept-clock")
    payout = "payout rows.csv --from treasury --run sample --dry-run"
    assert commands.wallet(f"{payout} --json").json["paid"] == 2
    Path("rows.csv").write_text(text_of("rows.csv").replace("INV-2", "INV-3"))
    assert "was paid as 'INV-2'" in commands.wallet(payout, code=2).err


@pytest.mark.parametrize("chain_id", ["2"], indirect=True)
def test_holds_contacts_settings_cursors_and_the_record_of_what_paid_still_work(commands, chain_id):
    client = Client(commands.start("--data chain --promote --accept-clock").url)
    assert client.saved.sender == "treasury" and client.balance("maria garcía") == 1
    assert [(each.key, each.held) for each in client.holds("friend")] == [("open", 7)]
    cursor = Path("cursor").read_text().strip()
    assert [each.key for each in client.deposits("friend", cursor)] == ["sale", "settled"]
    kinds = [record_in(line).body.kind for line in client.chain().journal.scan(PAID, CANCELLED)]
    assert kinds == [0, 0, 0, 5, 6, 6, 7, 1] and client.accept() == Losses([], [])
    for name, amount in (("split", "2"), ("settle", "3.0001")):
        commands.wallet(
            f"verify {name}.receipt --chain-id {chain_id} --to friend --amount {amount}"
        )


@pytest.mark.parametrize("chain_id", ["3"], indirect=True)
def test_the_journal_signers_refund_parts_and_a_kept_checkpoint_still_work(commands, chain_id):
    url = commands.start("--data chain --promote --accept-clock").url
    client, pay = Client(url), "--password-file password --json"
    assert Client(url, stateless=True, chain_id=chain_id, checkpoint=text_of("checkpoint")).audit()
    assert [each.key for each in client.deposits("friend", text_of("cursor"))] == [
        "sale",
        "settled",
    ]
    assert client.accept().queued == [] and client.balance("maria garcía") == 1
    assert commands.wallet(f"refund {text_of('refunded')} 2 --part 2 {pay}").json["already_paid"]
    commands.wallet(f"send 99 --from rotated --to friend --key in-a-file {pay}", code=3)
    commands.wallet("submit signed.tx")
    commands.wallet(f"send 1 --from rotated --to friend {pay}")
    for name, payee, amount in (("split", "friend", 2), ("rotated", "treasury", 4)):
        commands.wallet(
            f"verify {name}.receipt --chain-id {chain_id} --to {payee} --amount {amount}"
        )


@pytest.mark.parametrize("chain_id", ["4"], indirect=True)
def test_a_rekeyed_ledger_keeps_its_balances_signers_and_effect_keys(commands, chain_id):
    url = commands.start("--data chain --promote --accept-clock").url
    client, pay = Client(url), "--to friend --password-file password --json"
    assert Client(url, stateless=True, chain_id=chain_id, checkpoint=text_of("checkpoint")).audit()
    assert client.full_chain_id() == chain_id and client.accept() == Losses([], [])
    assert commands.wallet(f"send 2.5 --key first {pay}").json["already_paid"]
    assert commands.wallet(f"send 5 --from rotated --key second {pay}").json["already_paid"]
    assert commands.wallet(f"send 1 --key never {pay}", code=1).json["code"] == "key_cancelled"
    balances = [client.balance(name) for name in ("treasury", "friend", "rotated")]
    assert balances == [*map(Decimal, ("9999999975.5002", "12.5", "4.9998"))]
    assert [(each.key, each.held) for each in client.holds("rotated")] == [("open", 7)]
    assert client.signers("rotated").keys == [client.keystore.key_address("rotated")]


@pytest.mark.parametrize("chain_id", ["4"], indirect=True)
def test_a_home_still_knows_which_of_the_validator_s_keys_were_replaced(commands, chain_id):
    use = f"use {commands.start('--data chain --promote --accept-clock').url} --chain-id"
    refusal = commands.wallet(f"{use} {text_of('replaced-chain-id')} --json", code=1).json
    assert refusal["code"] == "other_validator" and "has been replaced" in refusal["detail"]
    assert commands.wallet("audit --json").json["chain_id"] == chain_id
    assert commands.wallet("audit --home untold --json", code=1).json["code"] == "other_validator"

    (told,) = Path("home/pins").glob("validator-*.json")
    told.write_bytes(newer := told.read_bytes().replace(b'"version":1', b'"version":99'))
    assert "newer Lull" in commands.wallet(f"{use} {chain_id}", code=2).err
    assert told.read_bytes() == newer


@pytest.mark.parametrize("chain_id", ["4"], indirect=True)
def test_rekeyed_proofs_hold_under_the_present_key_alone(commands, chain_id):
    receipt = "verify rotated.receipt --amount 5 --chain-id"
    commands.wallet(f"{receipt} {chain_id} --to friend")
    for other in (bare(chain_id), text_of("replaced-chain-id")):
        assert "key" in commands.wallet(f"{receipt} {other} --home untold", code=1).err
        assert "key" in commands.node(f"verify export.cbor --chain-id {other}", code=1).err


@pytest.mark.parametrize("chain_id", ["4"], indirect=True)
def test_each_access_token_still_reads_just_its_own_accounts(commands, chain_id):
    settings = Path("chain/node.toml")
    settings.write_text(settings.read_text().replace('token_file = ""', 'token_file = "../tokens"'))
    commands.start("--data chain --promote --accept-clock")

    def can_read(token, name):
        ran = commands.wallet(f"balance {name} --token-file {token} --json", code=None)
        assert ran.code == 0 or ran.json["code"] == "forbidden"
        return ran.code == 0

    for token, names in (
        ("the-treasurer-s-token", ["treasury", "friend", "rotated"]),
        ("the-friend-s-own-token", ["friend"]),
        ("the-clerk-s-own-token", ["friend", "rotated"]),
    ):
        Path(token).write_text(token)
        assert [at for at in ("treasury", "friend", "rotated") if can_read(token, at)] == names


def test_the_balance_proof_still_verifies(commands, chain_id):
    identity = parse_identity(chain_id)
    proved = check_balance(
        Path("balance.proof").read_bytes(), identity.chain_id, identity.validator
    )
    friend = commands.wallet("key address friend").out.strip()
    assert (format_address(proved.account.public), proved.account.balance) == (
        friend,
        1_250_000_000,
    )


def test_the_phrase_receipt_and_export_still_verify(commands, chain_id):
    commands.start("--data chain --promote --accept-clock")  # An import asks who signs.
    restored = commands.wallet(
        "key import again --phrase-file phrase --password-file password --json"
    )
    assert restored.json["address"] == commands.wallet("key address treasury").out.strip()
    assert "paid 2.5 to" in commands.wallet(f"verify payment.receipt --chain-id {chain_id}").out
    commands.node(f"verify export.cbor --chain-id {chain_id}")


def test_a_newer_format_is_refused_and_left_untouched(commands, chain_id):
    def bump(path, old, new):
        path.write_bytes(path.read_bytes().replace(old, new))

    is_checked = Path("chain/chain.mark").exists()
    connect = partial(database._connect, flags=database._WRITE) if is_checked else sqlite3.connect
    with closing(connect("chain/chain.db")) as db:
        db.execute("PRAGMA user_version = 99")
        db.execute("PRAGMA journal_mode = DELETE").fetchall()  # As a backup is.
    bump(Path("home/keys/treasury.json"), b'"version": 1', b'"version": 99')
    for path in Path("home/outbox").rglob("run-*"):
        bump(path, b'{"version":', b'{"version":9')
        bump(path, b'"crc":', b'"crc":9')
    for path in Path("home/journal").rglob("log"):
        path.write_bytes(path.read_bytes() + joined([line_of(FORMAT, "-", 99)]))
    for path in (Path("payment.receipt"), Path("export.cbor")):
        path.write_bytes(re.sub(rb"(lull (receipt|export)).", b"\\1\x17", path.read_bytes()))
    before = everything()
    for line in (
        "start --data chain --promote",
        "rebuild --data chain",
        "backup copy --data chain",
        "verify export.cbor",
    ):
        assert "newer Lull" in commands.node(line, code=1).err
    assert "newer Lull" in commands.wallet("key list", code=2).err
    assert (
        "newer Lull" in commands.wallet(f"verify payment.receipt --chain-id {chain_id}", code=1).err
    )
    with pytest.raises(BadInput, match="newer Lull"):
        FileJournal(Path("home"), bytes.fromhex(bare(chain_id)), BLOCKING).unsettled()
    assert everything() == before
