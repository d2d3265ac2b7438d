import pytest

from tests.support.stand_ins import (
    hurried_wallet,
    journal_of,
)
from wallet import (
    Fence,
    NotKnownYet,
    NotPaid,
    ReviewQueue,
)
from wallet.errors import NoReply


def test_the_whole_balance_burns_no_fee_and_all_sends_what_can_be(cli, lull):
    ran = cli("send 1000000 --from alice --to bob --json", code=1)
    assert (
        ran.json["code"] == "insufficient_funds" and "999999.9999" in ran.err and "--all" in ran.err
    )
    assert lull.client.status().tip_height == 0
    line = "send --all --from alice --to bob --key sweep"
    assert "Paid 999999.9999" in cli(line).out and lull.alice.balance() == 0
    lull.faucet("alice", 5)
    assert "Already paid 999999.9999" in cli(line).out and lull.alice.balance() == 5
    assert "Already paid" in cli("send 999999.9999 --from alice --to bob --key sweep").out


def test_money_that_is_on_its_way_may_be_spent(lull):
    lull.pause()
    new = lull.new_wallet(5)
    accepted = new.send("bob", 4, wait=False)
    lull.resume()
    assert lull.client.wait(accepted.hash).outcome == "ok"


def test_a_balance_that_its_own_attempt_will_empty_is_no_reason_to_call_it_unpaid(cli, lull):
    lull.faults("forget")
    cli("send 999999 --from alice --to bob --key k --no-wait")
    cli("sign 999999 --from alice --to carol --nonce 0 --out other.tx --home elsewhere")
    cli("sign 999999 --from alice --to bob --key k --nonce 1 --out later.tx")
    cli("submit other.tx --home elsewhere")
    cli("send 999999 --from alice --to bob --key k", code=3)


def queue_of(wallet):
    return [item.key for item in ReviewQueue(wallet.client).refresh().items]


def test_sending_again_while_it_is_queued_signs_nothing_new(lull):
    lull.pause()
    hashes = {lull.alice.send("bob", 1, key="k", wait=False).hash for _ in range(3)}
    assert len(hashes) == lull.client.status().pool.size == 1


def test_too_little_money_is_not_paid_and_leaves_nothing_alive(lull):
    poor, broke = lull.new_wallet("1"), lull.new_wallet()
    for wallet, code in ((poor, "insufficient_funds"), (broke, "fee_unaffordable")):
        with pytest.raises(NotPaid) as error:
            wallet.send("bob", 1)
        assert (error.value.code, queue_of(wallet)) == (code, [])
    assert error.value.hash is None


def lost_on_its_way(lull, *order, **options):
    """Leaves an attempt of alice's in doubt, and returns its bytes."""

    def hold_it(send, body):
        held.append(body)
        raise NoReply

    held = []
    with pytest.raises(NotKnownYet):
        hurried_wallet(lull, hold_it)[0].send(*order, timeout=0, **options)
    return held[0]


def test_a_refusal_is_sent_all_the_same_if_its_failure_kills_an_earlier_attempt(lull):
    late = lost_on_its_way(lull, "bob", 900_000, key="k")
    lull.alice.send("carol", 500_000)
    with pytest.raises(NotPaid) as error:
        hurried_wallet(lull)[0].send("bob", 900_000, key="k")
    assert (error.value.code, error.value.receipt.permanent) == ("insufficient_funds", True)
    lull.faucet("alice", 1_000_000)
    assert lull.client.api.submit([late], wait=60)[0].outcome == "nonce_too_low"
    assert lull.alice.send("bob", 900_000, key="k").outcome == "ok"


def test_a_key_that_was_refused_unsent_leaves_no_record(lull):
    lull.alice.send("bob", 1)
    size = journal_of(lull.alice).log.size()
    with pytest.raises(NotPaid):
        lull.alice.send("bob", 10**9, key="k")
    with pytest.raises(NotKnownYet, match="no record"):
        lull.alice.payment("k")
    assert journal_of(lull.alice).log.size() == size


@pytest.mark.parametrize("other", [{"to": "carol"}, {"amount": 2}, {"fence": Fence("job", 9)}])
def test_an_order_never_takes_another_s_attempt_for_its_own(lull, other):
    lull.pause()
    order = {"to": "bob", "amount": 1, "key": "k", "wait": False}
    assert lull.alice.send(**order | other).hash != lull.alice.send(**order).hash
