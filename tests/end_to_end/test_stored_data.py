"""What an earlier Lull stored must open in this one, and what a later one stored must be let be.

`tests/samples/N` was written by format version N. Never change one: add another beside it.
"""

import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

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
    assert commands.wallet("status --json").json["chain_id"] == chain_id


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


def test_the_phrase_receipt_and_export_still_verify(commands, chain_id):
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
    bump(Path("payment.receipt"), b"lull receipt\x01", b"lull receipt\x17")
    bump(Path("export.cbor"), b"lull export\x01", b"lull export\x17")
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
        FileJournal(Path("home"), bytes.fromhex(chain_id), BLOCKING).unsettled()
    assert everything() == before
