import csv
import io
from collections import Counter
from decimal import Decimal
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.signing import stranger
from tests.support.stand_ins import hurried_client, unsettled
from wallet import (
    AsyncClient,
    AsyncWallet,
    BadInput,
    CheckFailed,
    Client,
    NotKnownYet,
    NotPaid,
    Wallet,
    verify_receipt,
)

FEE = Decimal("0.0001")
COIN = 10**8


def code_of(call, *arguments, **options):
    with pytest.raises((NotPaid, NotKnownYet, CheckFailed)) as raised:
        call(*arguments, **options)
    return raised.value.exit_code, raised.value.code


def do_one_of_each(lull):
    lull.alice.split({"bob": 95, "carol": 5, "alice": 1}, key="sale", memo="order 17")
    for key in ("part", "whole", "none", "open"):
        lull.alice.hold("bob", 50, ttl=60, key=key, memo=f"room {key}")
    lull.bob.settle("alice", "part", 35)
    lull.bob.settle("alice", "whole", 50)
    lull.time(61)
    lull.carol.settle("alice", "none", 0)


def test_a_split_is_paid_once_and_whole_or_not_at_all(lull):
    seller = lull.new_wallet(97)
    assert code_of(seller.split, {"bob": 95, "carol": 5}) == (1, "insufficient_funds")
    first = lull.alice.split({"bob": 95, "carol": 5}, key="sale")
    again = lull.alice.split([("carol", 5), ("bob", "95")], key="sale")
    assert (first.already_paid, again.already_paid, again.hash) == (False, True, first.hash)
    assert (first.to, first.amount) == ("", 100)
    assert lull.alice.payment("sale").legs == {lull.bob.address: 95, lull.carol.address: 5}
    assert code_of(lull.alice.send, "bob", 95, key="sale") == (1, "key_conflict")
    assert lull.alice.cancel("sale").state == "paid"
    assert (seller.balance(), lull.bob.balance()) == (97, 1_000_095)


@pytest.mark.parametrize(
    ("legs", "options", "words"),
    [
        ({"bob": 1}, {}, "2 to 16"),
        ({"bob": 1, "BOB": 2}, {}, "twice"),
        (["bob", "carol"], {}, "mapping"),
        ({"bob": 1, "carol": 0}, {}, "above zero"),
        ({stranger(each): 100 for each in range(16)}, {"memo": "m" * 256}, "shorten"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused_unsent(lull, legs, options, words):
    with pytest.raises(BadInput, match=words):
        lull.alice.split(legs, **options)
    assert lull.client.status().tip_height == 0


def test_an_empty_account_collects_and_repeats_say_how_the_hold_stands(lull):
    shop = lull.new_wallet()

    def place():
        return lull.alice.hold(shop.address, 50, ttl=3600, key="h", memo="room")

    assert [(each.state, each.already_placed) for each in (place(), place())] == [
        ("live", False),
        ("live", True),
    ]
    assert code_of(lull.alice.payment, "h") == (3, "held")
    first, again = (shop.settle("alice", "h", 35) for _ in range(2))
    assert (first.sender, first.to, first.memo) == (lull.alice.address, shop.address, "room")
    assert (again.already_paid, again.hash) == (True, first.hash)
    assert code_of(shop.settle, "alice", "h", 50) == (1, "hold_settled")
    assert (place().state, place().taken) == ("settled", 35)
    assert (lull.alice.payment("h").amount, lull.alice.payment("h").hash) == (35, first.hash)
    assert (lull.alice.balance(), shop.balance()) == (999_965 - FEE, 35 - FEE)


def test_a_settle_that_is_sure_to_fail_burns_no_fee(lull):
    lull.alice.hold("bob", 50, ttl=60, key="h")
    assert code_of(lull.bob.settle, "alice", "other", 1) == (1, "no_hold")
    assert code_of(lull.alice.settle, "alice", "h", 0) == (1, "not_payee")
    assert code_of(lull.bob.settle, "alice", "h", 51) == (1, "over_hold")
    lull.time(61)
    assert code_of(lull.bob.settle, "alice", "h", 1) == (1, "hold_expired")
    assert lull.alice.hold("bob", 50, ttl=60, key="h").state == "expired"
    assert lull.alice.settle("alice", "h", 0).legs == {}
    assert code_of(lull.alice.payment, "h") == (1, "hold_settled")
    assert (lull.alice.balance(), lull.bob.balance()) == (1_000_000 - 2 * FEE, 1_000_000)


def test_a_hold_that_is_still_in_the_pool_can_be_settled_behind_it(lull):
    lull.pause()
    assert lull.alice.hold("bob", 50, ttl=60, key="h", wait=False).state == "pending"
    assert lull.bob.settle("alice", "h", 35, wait=False).outcome is None
    lull.resume()
    assert lull.bob.settle("alice", "h", 35).outcome == "ok"
    assert lull.bob.balance() == 1_000_035 - FEE


def test_each_kind_that_is_in_doubt_is_in_review_and_safe_to_repeat(lull, cli):
    lull.alice.hold("bob", 50, ttl=3600, key="h")
    lines = [
        "split bob=95 carol=5 --from alice --key s",
        "hold place 7 --from alice --to bob --ttl 60 --key p",
        "hold settle h 35 --payer alice --from bob",
    ]
    lull.pause()
    for line in lines:
        cli(f"{line} --timeout 0", code=3)
    items = {item["kind"]: item["id"] for item in cli("review list --json").json}
    assert items.keys() == {"split", "hold", "settle"}
    assert "no key of its own" in cli(f"review cancel {items['settle']}", code=2).err
    lull.crash()
    cli(f"review replay {items['settle']}")
    for line in lines * 2:
        cli(line)
    assert cli("review list --json").json == []
    assert (lull.alice.balance(), lull.bob.balance()) == (999_858 - 3 * FEE, 1_000_130 - FEE)


def test_a_split_with_no_key_is_not_repeated_by_habit(lull, cli):
    lull.pause()
    cli("split bob=95 carol=5 --from alice --timeout 0", code=3)
    lull.resume()
    assert "--again" in cli("split carol=5 bob=95 --from alice", code=2).err


async def test_the_async_wallet_has_them_too(lull):
    async with AsyncClient(lull.url, home=lull.home) as client:
        alice, bob = [await AsyncWallet.open(client, name) for name in ("alice", "bob")]
        await alice.split({"bob": 2, "carol": 1})
        await alice.hold("bob", 5, ttl=60, key="h")
        assert [each.key async for each in client.holds("bob")] == ["h"]
        await bob.settle(alice.address, "h", 4)
        assert [each.amount async for each in client.deposits("bob")] == [2, 4]
    assert unsettled(lull.alice) == []


def test_a_program_that_credits_from_history_credits_just_what_arrived(lull):
    do_one_of_each(lull)
    alice, bob = lull.alice.address, lull.bob.address
    entries = list(lull.client.api.history(bob, after="0"))
    told = [(each.sender, each.to, each.amount, each.memo, each.signer) for each in entries]
    assert told == [
        (alice, bob, str(95 * COIN), "order 17", None),
        (alice, bob, str(35 * COIN), "room part", bob),
        (alice, bob, str(50 * COIN), "room whole", bob),
    ]
    assert [each.hash for each in lull.client.deposits("bob")] == [each.hash for each in entries]
    own = list(lull.client.api.history(alice, after="0"))
    assert [each.kind for each in own] == ["split", *["hold"] * 4, *["settle"] * 3]
    assert [each.amount for each in own] == [str(COIN), *[None] * 7]
    assert list(lull.client.deposits("alice")) == []


def test_moves_and_fees_add_up_to_every_balance_in_blocks_histories_and_statements(lull, cli):
    do_one_of_each(lull)
    status, books = lull.client.status(), Counter()
    for height in range(status.tip_height + 1):
        for entry in lull.client.api.block(height).transactions:
            books[entry.sender] -= int(entry.fee)
            for move in entry.moves:
                books[move.source] -= int(move.amount)
                books[move.to] += int(move.amount)
    for wallet in (lull.alice, lull.bob, lull.carol):
        gain = wallet.balance() - 1_000_000
        assert books[wallet.address] == gain * COIN
        assert sum(each.change for each in wallet.history()) == gain
        *_, last = csv.DictReader(io.StringIO(cli(f"history {wallet.address} --csv").out))
        assert Decimal(last["balance"]) == wallet.balance()
    held = lull.client.api.account(lull.alice.address).held
    assert books[f"hold:{lull.alice.address}:open"] == int(held) == 50 * COIN
    cli(f"history {status.fee_account} --csv")


def test_the_commands_and_pages_show_holds(lull, cli):
    do_one_of_each(lull)
    ran = cli("balance alice")
    assert Decimal(ran.out) == lull.alice.balance() and "50 is held" in ran.err
    assert [(each["key"], each["state"]) for each in cli("hold list bob --json").json] == [
        ("open", "expired")
    ]
    assert "has ended" in cli("hold place 50 --from alice --to bob --ttl 60 --key part").out
    assert "Paid 35 from alice to bob" in cli("payment part --from alice").out
    assert "95 to bob, 5 to carol" in cli("history carol").out
    lull.crash()
    for item in lull.alice.history():
        assert item.kind in cli(f"explain {item.hash}").out
        for page in (f"tx/{item.hash}", f"block/{item.height}", f"account/{item.sender}"):
            assert urlopen(f"{lull.url}/{page}").status == 200
    assert b"</span> returned" in urlopen(f"{lull.url}/account/{lull.alice.address}").read()
    assert "Returned all" in cli(ran.err.partition("with: lull-wallet ")[2]).out
    assert cli("balance alice").err == ""


def test_open_holds_are_paged_by_their_ends(lull):
    for number in (3, 1, 2):
        lull.alice.hold("bob", 1, ttl=100 * number, key=str(number))
    holds = lull.client.api.holds(lull.bob.address, "payee", limit=2)
    assert [each.key for each in holds] == ["1", "2", "3"]


def test_a_receipt_passes_only_for_just_what_it_paid(lull, cli):
    do_one_of_each(lull)
    chain_id = lull.client.status().chain_id
    for item in lull.alice.history():
        Path(f"{item.kind}-{item.key}").write_bytes(lull.client.api.receipt_file(item.hash))
    for line, code in [
        ("split-sale", 0),
        ("split-sale --to bob --amount 95", 0),
        ("split-sale --to bob --amount 101", 1),
        ("split-sale --to carol --amount 95", 1),
        ("split-sale --to dave", 1),
        ("settle-part --to bob --amount 35", 0),
        ("settle-part --to bob --amount 50", 1),
        ("settle-part --to alice --amount 15", 1),
        ("settle-none", 1),
        ("settle-none --to carol", 1),
        ("hold-whole", 1),
        ("hold-whole --to bob --amount 50", 1),
    ]:
        cli(f"verify {line} --chain-id {chain_id} --node http://127.0.0.1:1", code=code)
    paid = verify_receipt(Path("settle-part").read_bytes(), chain_id)
    assert (paid.sender, paid.to, paid.amount) == (lull.alice.address, lull.bob.address, 35)
    assert code_of(verify_receipt, Path("hold-whole").read_bytes(), chain_id) == (1, "no_payment")


def test_a_real_ledger_proves_them_verifies_and_is_caught_lying_about_a_settle(commands):
    commands.real_ledger()
    node = commands.start("--data ledger")
    treasury = Wallet.open(Client(node.url), "treasury", "correct horse")
    treasury.client.create_key("shop", "correct horse")
    shop = Wallet.open(treasury.client, "shop", "correct horse")
    for _ in range(2):
        treasury.split({stranger(1): 2, stranger(2): 1}, key="s")
        treasury.hold("shop", 50, ttl=3600, key="h")
        treasury.hold("shop", 1, ttl=3600, key="open")
        shop.settle("treasury", "h", 35)
    assert treasury.client.prove_balance("shop").account.balance == shop.client.units(
        shop.balance()
    )

    client, transport = hurried_client(node.url)
    taken, claimed = (b'"amount":"%d"' % client.units(coins) for coins in (35, 50))
    transport.on_answer = lambda path, answer: answer.replace(taken, claimed)
    assert code_of(Wallet(client, shop.key).settle, "treasury", "h", 50)[0] == 3
    assert code_of(Wallet(client, treasury.key).payment, "h")[0] == 3

    node.kill()
    for line in ("verify", "rebuild", "verify"):
        commands.node(f"{line} --data ledger")
    commands.start("--data ledger", node.listen)
    assert [each.key for each in treasury.client.holds("shop")] == ["open"]
