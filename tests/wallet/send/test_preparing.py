from decimal import Decimal

import pytest

from tests.support.signing import signed, transfer
from wallet import (
    BadInput,
    KeyInUse,
    NotPaid,
    Order,
)

SEND = "send 1 --from alice --to bob"


@pytest.mark.parametrize(
    "key", ["INV-9\r", "INV-9 ", " INV-9", "INV\t9", "\ufeffINV-9", "INV-9\xa0"]
)
def test_a_key_that_only_looks_like_another_is_refused(cli, lull, key):
    cli(f"{SEND} --key INV-9")
    assert "spaces at its ends or control" in cli(f"{SEND} --key", key, code=2).err
    cli("sign 1 --from alice --to bob --out x --key", key, code=2)
    assert lull.bob.balance() == 1_000_001


def test_an_untidy_key_that_has_paid_is_still_found(cli, lull):
    body = transfer(amount=10**8, key="old ")
    lull.client.api.submit([signed(lull.client.genesis.chain_id, 0, body).raw], wait=60)
    assert "Already paid" in cli(f"{SEND} --key", "old ").out


def test_a_send_of_everything_is_still_one_after_a_replay(cli, lull):
    lull.pause()
    cli("send --all --from alice --to bob --key sweep --timeout 0", code=3)
    (item,) = cli("review list --json").json
    cli(f"review replay {item['id']} --timeout 0", code=3)
    (item,) = cli("review list --json").json
    assert (item["is_all"], item["attempts"]) == (True, 2)


def test_all_of_an_empty_account_is_nothing_to_send(lull):
    for coins in (None, "0.0001"):
        with pytest.raises(NotPaid, match="nothing to send"):
            (lull.new_wallet(coins) if coins else lull.new_wallet()).send_all("bob")


@pytest.mark.parametrize(
    "amount",
    [1.5, True, None, Decimal("NaN"), Decimal("1e-9"), Decimal("1e999999"), -1, 10**5000],
    ids=range(8),
)
def test_an_amount_that_is_not_exact_coins_is_refused(lull, amount):
    with pytest.raises(BadInput):
        lull.alice.send("bob", amount)


def test_decimal_int_and_text_are_the_same_coins(lull):
    amounts = [lull.alice.send("bob", amount).amount for amount in (Decimal("1E+2"), 100, "100.0")]
    assert amounts == [100] * 3


def test_two_different_orders_under_one_key_stop_their_batch(lull):
    with pytest.raises(KeyInUse):
        lull.alice.send_batch([Order("bob", 1, key="k"), Order("carol", 1, key="k")])
    assert lull.client.status().tip_height == 0


def test_a_batch_may_be_any_iterable(lull):
    results = lull.alice.send_batch(Order("bob", amount) for amount in (1, 2))
    assert [each.amount for each in results] == [1, 2]


@pytest.mark.parametrize(
    "wrong", [{"key": 17}, {"memo": None}, {"to": None}, {"fence": "job:1"}, {"timeout": None}]
)
def test_an_argument_of_the_wrong_type_is_bad_input(lull, wrong):
    with pytest.raises(BadInput):
        lull.alice.send(**{"to": "bob", "amount": 1, **wrong})
