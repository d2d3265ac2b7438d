from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256

import cbor2
import pytest

from tests.support.signing import signed, transfer
from tests.support.stand_ins import hurried_wallet
from wallet import (
    BadInput,
    Client,
    LullError,
    NotKnownYet,
    NotPaid,
    ReviewQueue,
    Wallet,
)
from wallet.errors import NoReply

FEE = Decimal("0.0001")


def test_a_refund_pays_once_from_any_machine(lull, cli, tmp_path):
    paid = lull.alice.send("bob", 10, key="order-17")
    assert "only 10" in cli(f"refund {paid.hash} 10.5 --from bob", code=2).err
    first = cli(f"refund {paid.hash} 4 --from bob --json").json
    named = sha256(cbor2.dumps([lull.alice.key.public, "order-17"])).hexdigest()[:32]
    assert (first["key"], first["to"]) == (f"refund/{named}", lull.alice.address)
    elsewhere = Wallet.open(Client(lull.url, home=tmp_path / "elsewhere"), "bob")
    assert elsewhere.refund(paid.hash, 4).already_paid
    with pytest.raises(NotPaid, match="already refunded 4"):
        elsewhere.refund(paid.hash)
    assert lull.bob.balance() == 1_000_006 - FEE


def test_only_what_this_account_received_can_be_refunded(lull):
    split = lull.alice.split({"bob": 95, "carol": 5, "alice": 1})
    held = lull.alice.hold("bob", 50, ttl=60, key="h")
    settled = lull.bob.settle("alice", "h", 35)
    assert (lull.carol.refund(split.hash).amount, lull.bob.refund(split.hash).amount) == (5, 95)
    refund = lull.bob.refund(settled.hash)
    assert (refund.to, refund.amount) == (lull.alice.address, 35)
    chain_id = lull.client.genesis.chain_id
    (failed,) = lull.client.api.submit(
        [signed(chain_id, 0, transfer(amount=2**62), lull.erin.key).raw], 9
    )
    for wallet, of in [
        (lull.dave, split.hash),
        (lull.alice, split.hash),
        (lull.bob, held.hash),
        (lull.alice, settled.hash),
        (lull.bob, failed.hash),
        (lull.bob, "0" * 64),
    ]:
        with pytest.raises(BadInput):
            wallet.refund(of)


def test_payments_with_no_key_are_refunded_each_and_a_repeat_with_its_original(lull):
    bodies = [transfer(), transfer(), transfer(key="k"), transfer(key="k")]
    raws = [signed(lull.client.genesis.chain_id, *each).raw for each in enumerate(bodies)]
    refunds = [lull.bob.refund(each.hash) for each in lull.client.api.submit(raws, 9)]
    assert [each.already_paid for each in refunds] == [False, False, False, True]


def test_a_refund_that_is_in_doubt_is_not_denied_while_the_node_is_down(lull, cli):
    line = f"refund {lull.alice.send('bob', 1).hash} --from bob --timeout 0"
    lull.pause()
    cli(line, code=3)
    lull.kill()
    cli(line, code=3)


def test_a_payment_that_is_made_again_after_a_restore_keeps_its_refund_key(lull):
    snapshot = lull.snapshot()
    keys = set()
    for _ in range(2):
        keys.add(lull.bob.refund(lull.alice.send("bob", 1, key="k").hash).key)
        lull.revert(snapshot)
        lull.time(1)
    assert len(keys) == 1


@pytest.mark.parametrize("digits", [12, 64])
def test_a_refund_of_a_mistyped_hash_is_bad_input(cli, digits):
    assert "Nothing was refunded" in cli(f"refund {'ab' * (digits // 2)} --from bob", code=2).err


def code_of(ask):
    with pytest.raises(LullError) as caught:
        ask()
    return caught.value.code


def test_the_parts_of_a_refund_come_in_order_and_never_exceed_the_payment(lull):
    paid, refund = lull.alice.send("bob", 10).hash, lull.bob.refund
    assert code_of(lambda: refund(paid, 1, part=2)) == "refund_part_missing"
    first, second = refund(paid, 3), refund(paid, 4, part=2)
    assert second.key == f"{first.key}/2" and refund(paid, 4, part=2).already_paid
    with pytest.raises(NotPaid, match="part 3"):
        refund(paid, 2, part=2)
    assert code_of(lambda: refund(paid, 4, part=3)) == "over_refund"
    assert refund(paid, part=3).amount == 3 and refund(paid, part=3).already_paid
    assert code_of(lambda: refund(paid, part=4)) == "over_refund"
    assert lull.client.wait(second.hash).context.refund_of == paid


@pytest.mark.parametrize("part", [0, -1, "2", True, 10_000])
def test_a_part_is_a_small_whole_number(lull, part):
    with pytest.raises(BadInput):
        lull.bob.refund(lull.alice.send("bob", 10).hash, 1, part=part)


def test_machines_that_refund_at_once_never_refund_too_much(lull, tmp_path):
    def refund_all_it_can(amount):
        bob = Wallet(Client(lull.url, home=tmp_path / str(amount)), lull.bob.key)
        for part in range(1, 6):
            with suppress(NotPaid, BadInput):
                bob.refund(paid, amount, part=part)

    paid = lull.alice.send("bob", 10).hash
    with ThreadPoolExecutor() as machines:
        list(machines.map(refund_all_it_can, (3, 4, 5, 6)))
    assert 6 <= sum(each.amount for each in lull.client.deposits("alice")) <= 10


def test_a_replayed_part_must_still_fit(lull_factory, tmp_path):
    lull = lull_factory(dev=False)
    paid, backup = lull.alice.send(lull.bob.address, 10).hash, lull.backup()
    for part, amount in enumerate((2, 3, 5), 1):
        lull.bob.refund(paid, amount, part=part)
    lull.restore(backup)
    Wallet(Client(lull.url, home=tmp_path / "other"), lull.bob.key).refund(paid, 4)
    lost = lull.client.accept().queued
    (waiting,) = ReviewQueue(lull.client).make_again(lost, lambda address: lull.bob, 5)
    assert waiting.key.endswith("/3") and "7 of it is refunded" in str(waiting)
    assert [each.amount for each in lull.client.deposits(lull.alice.address)] == [4, 3]


def test_the_command_says_how_to_refund_more(cli):
    paid = cli("send 10 --from alice --to bob --json").json["hash"]
    cli(f"refund {paid} 3 --from bob")
    assert "--part 2" in cli(f"refund {paid} 3 --from bob").text
    assert "--part 2" in cli(f"refund {paid} 4 --from bob", code=1).text
    assert cli(f"refund {paid} --part 2 --from bob --json").json["amount"] == "700000000"


def test_every_expired_hold_comes_back_even_to_an_empty_account(cli, lull):
    payer = lull.new_wallet("6.0003")
    for key, amount, ttl in (("a", 1, 10), ("b", 2, 20), ("live", 3, 9000)):
        payer.hold("bob", amount, ttl=ttl, key=key)
    assert payer.return_expired() == [] and payer.balance() == 0
    lull.time(60)
    assert [(each.key, each.held) for each in payer.return_expired()] == [("a", 1), ("b", 2)]
    assert [each.key for each in lull.client.holds(payer.address)] == ["live"]

    lull.alice.hold("bob", 5, ttl=1, key="c")
    lull.time(60)
    assert "Returned 5" in cli("hold return --from alice").out
    assert cli("hold return --from alice --json").json == []


@pytest.mark.parametrize("is_payment_lost", [False, True])
def test_a_part_that_is_retried_across_a_rollback_is_checked_again(lull, is_payment_lost):
    def roll_back_once(send, body):
        if transport.submissions > 1:
            return send()
        lull.revert(empty if is_payment_lost else only_paid)
        if not is_payment_lost:
            lull.bob.refund(paid, 10)
        raise NoReply

    empty, paid, only_paid = lull.snapshot(), lull.alice.send("bob", 10).hash, lull.snapshot()
    lull.bob.refund(paid, 3)
    bob, transport = hurried_wallet(lull, roll_back_once, "bob")
    with pytest.raises(NotKnownYet):
        bob.refund(paid, 7, part=2)
    assert sum(each.amount for each in lull.client.deposits("alice")) == 10 * (not is_payment_lost)
