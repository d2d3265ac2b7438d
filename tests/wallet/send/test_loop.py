"""Paid, not paid and not known yet, through the library."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import pytest

from chain.api import wire
from tests.support.stand_ins import (
    hurried_client,
    hurried_wallet,
    journal_of,
    unsettled,
)
from wallet import (
    BadInput,
    Client,
    Fence,
    NotKnownYet,
    NotPaid,
    Order,
    Refused,
    ReviewQueue,
    Unreachable,
    Wallet,
)
from wallet.errors import NoReply
from wallet.remote.blocking import drive
from wallet.review.queue import queued
from wallet.send.policy import RETRY_LIMIT

AFTER_ONE_PAYMENT = Decimal("999998.9999")
SEND = "send 1 --from alice --to bob"


def queue_of(wallet):
    return [item.key for item in ReviewQueue(wallet.client).refresh().items]


def test_two_equal_payments_are_both_made_and_one_key_pays_once(lull):
    assert lull.alice.send("bob", 1).hash != lull.alice.send("bob", 1).hash
    first, again = (lull.carol.send("bob", 1, key="order-7") for _ in range(2))
    assert (first.already_paid, again.already_paid, again.hash) == (False, True, first.hash)
    with pytest.raises(NotPaid) as conflict:
        lull.carol.send("bob", 2, key="order-7")
    assert conflict.value.code == "key_conflict"
    assert (lull.carol.balance(), lull.bob.balance()) == (AFTER_ONE_PAYMENT, 1_000_003)
    assert unsettled(lull.alice) == []


@pytest.mark.parametrize("fault", ["lose_reply", "forget", "pool_full"])
def test_a_passing_fault_costs_one_fee(lull, fault):
    lull.faults(fault, 3)
    assert hurried_wallet(lull)[0].send("bob", 1).outcome == "ok"
    assert lull.alice.balance() == AFTER_ONE_PAYMENT


def test_a_request_that_arrives_late_costs_one_fee(lull):
    held = []

    def deliver_the_first_just_before_the_second(send, body):
        if not held:
            held.append(send)
            raise NoReply
        held[0]()
        return send()

    assert (
        hurried_wallet(lull, deliver_the_first_just_before_the_second)[0].send("bob", 1).outcome
        == "ok"
    )
    assert lull.alice.balance() == AFTER_ONE_PAYMENT


def test_an_attempt_that_expires_is_signed_again(lull):
    def hold_the_first_for_an_hour(send, body):
        if transport.submissions == 1:
            lull.time(3600)
        return send()

    alice, transport = hurried_wallet(lull, hold_the_first_for_an_hour)
    assert (alice.send("bob", 1).outcome, transport.submissions) == ("ok", 2)


def test_other_payments_of_the_account_never_cost_a_payment_its_attempt(lull):
    def let_others_go_first(send, body):
        lull.alice.send("carol", 1)
        lull.alice.lease("job")
        return send()

    alice, transport = hurried_wallet(lull, let_others_go_first)
    assert (alice.send("bob", 1).outcome, transport.submissions) == ("ok", 1)


@pytest.mark.parametrize("fault", ["lose_reply", "forget", "pool_full"])
def test_after_any_silence_the_same_bytes_are_sent(lull, fault):
    lull.faults(fault, 3)
    copies = set()
    alice, _ = hurried_wallet(lull, lambda send, body: copies.add(body) or send())
    assert (alice.send("bob", 1).outcome, len(copies)) == ("ok", 1)


def test_retries_stop_at_their_limit_and_a_full_pool_kills_no_attempt(lull):
    lull.faults("pool_full", 1000)
    copies = []
    alice, _ = hurried_wallet(lull, lambda send, body: copies.append(body) or send())
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k", timeout=3600)
    assert (len(copies), queue_of(alice)) == (RETRY_LIMIT, ["k"])
    lull.faults("pool_full", 0)
    assert lull.client.api.submit(copies[:1], wait=60)[0].outcome == "ok"
    assert queue_of(alice) == []


def test_bytes_that_no_node_would_take_are_not_paid(lull):
    def garble(send, body):
        return drive(
            lull.client.core.transport.post("/v1/transactions", body[:-1], "application/cbor")
        )

    with pytest.raises(NotPaid, match="malformed"):
        hurried_wallet(lull, garble)[0].send("bob", 1)


def test_forgotten_attempts_are_not_known_yet_until_a_stored_block_expires_them(lull):
    lull.faults("forget", 1000)
    alice, transport = hurried_wallet(lull)
    with pytest.raises(NotKnownYet) as error:
        alice.send("bob", 1, key="k", timeout=3600)
    assert (error.value.key, transport.submissions) == ("k", RETRY_LIMIT)
    lull.pause()
    lull.time(3600)
    assert queue_of(alice) == ["k"]
    for _ in range(3):
        lull.step()
    assert queue_of(alice) == []
    with pytest.raises(NotPaid):
        alice.payment("k")


@pytest.mark.parametrize("is_refusal", [True, False])
def test_an_unknown_code_parks_instead_of_retrying(lull, is_refusal):
    def answer_from_the_future(send, body):
        if is_refusal:
            raise Refused(
                wire.Problem(title="", status=503, code="moon_phase", detail="", retryable=True)
            )
        return json.dumps({"hash": "00", "state": "final", "outcome": "moon_phase"}).encode()

    alice, transport = hurried_wallet(lull, answer_from_the_future)
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k")
    assert transport.submissions == 1
    assert [each.reason for each in ReviewQueue(alice.client).unchecked()] == ["moon_phase"]


def test_it_is_on_record_before_it_is_sent(lull):
    def check_the_journal(send, body):
        (recorded,) = queued(journal_of(alice))
        assert [each.raw for each in recorded.attempts.values()] == [body]
        return send()

    alice, transport = hurried_wallet(lull, check_the_journal)
    alice.send("bob", 1)
    assert transport.submissions == 1


def test_a_node_that_goes_away_is_unreachable_only_if_no_attempt_left(lull):
    def never_leaves(send, body):
        raise Unreachable("Connection refused.")

    def dies_after_taking_it(send, body):
        send()
        lull.kill()
        raise NoReply

    with pytest.raises(Unreachable):
        hurried_wallet(lull, never_leaves)[0].send("bob", 1)
    alice, _ = hurried_wallet(lull, dies_after_taking_it)
    with pytest.raises(NotKnownYet) as doubt:
        alice.send("bob", 1)
    lull.start()
    assert alice.send("bob", 1, key=doubt.value.key).hash == doubt.value.hash
    assert (lull.alice.balance(), queue_of(alice)) == (AFTER_ONE_PAYMENT, [])


def test_a_refusal_is_not_a_failure_while_an_earlier_attempt_is_queued(lull):
    lull.pause()
    alice, _ = hurried_wallet(lull)
    alice.send_batch([Order("bob", 1, key="k"), Order("bob", 2)], wait=False)
    lull.faults("pool_full", 1000)
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k", timeout=1)


def test_a_batch_reports_each_order_and_one_bad_order_stops_all(lull):
    results = lull.alice.send_batch([Order("bob", 1), Order("bob", 10**9), Order("carol", 2)])
    assert [getattr(each, "outcome", None) or each.code for each in results] == [
        "ok",
        "insufficient_funds",
        "ok",
    ]
    for bad in (Order("nobody", 1), Order("bob", 1, key="k"), Order("bob", 1, memo="m" * 257)):
        with pytest.raises(BadInput):
            lull.dave.send_batch([Order("bob", 1, key="k"), bad])
    assert lull.dave.balance() == 1_000_000


def test_threads_can_share_a_wallet(lull):
    with ThreadPoolExecutor(8) as threads:
        receipts = list(threads.map(lambda _: lull.alice.send("bob", 1, timeout=100), range(24)))
    assert len({receipt.hash for receipt in receipts}) == 24
    assert lull.bob.balance() == 1_000_024


def test_a_key_is_not_called_unpaid_while_a_signed_file_could_pay_it(cli, lull):
    cli("sign 2000000 --from alice --to bob --key k --nonce 1 --out k.tx")
    cli("send 2000000 --from alice --to bob --key k", code=3)
    lull.faucet("alice", 2_000_000)
    lull.alice.lease("job")
    cli("submit k.tx")
    assert "Paid" in cli("payment k --from alice").out


def lost_on_its_way(lull, *order, **options):
    """Leaves an attempt of alice's in doubt, and returns its bytes."""

    def hold_it(send, body):
        held.append(body)
        raise NoReply

    held = []
    with pytest.raises(NotKnownYet):
        hurried_wallet(lull, hold_it)[0].send(*order, timeout=0, **options)
    return held[0]


def test_one_that_loses_the_race_for_the_last_coins_is_not_paid_at_once(lull):
    def let_a_rival_empty_the_account(send, body):
        lull.alice.send_all("carol")
        return send()

    with pytest.raises(NotPaid) as error:
        hurried_wallet(lull, let_a_rival_empty_the_account)[0].send("bob", 1, key="k")
    assert (error.value.code, error.value.receipt.outcome) == ("insufficient_funds", "fee_unpaid")
    with pytest.raises(NotPaid, match="insufficient_funds"):
        hurried_wallet(lull)[0].payment("k")


def test_a_failure_that_was_charged_shows_its_hash_and_fee(cli, lull):
    charged = cli("send 1 --from alice --to bob --fence job:9", code=1).err
    (entry,) = lull.alice.history()
    assert f"  hash  {entry.hash}\n  fee   0.0001, which was charged" in charged
    assert "  fee " not in cli("send 2000000 --from alice --to bob", code=1).err


def test_another_attempt_s_failure_is_never_this_payment_s_verdict(lull):
    def let_another_order_fail_first(send, body):
        if transport.submissions == 1:
            with pytest.raises(NotPaid, match="no_lease"):
                hurried_wallet(lull)[0].send("bob", 1, key="k", fence=Fence("job", 9))
        return send()

    alice, transport = hurried_wallet(lull, let_another_order_fail_first)
    assert (alice.send("bob", 1, key="k").outcome, transport.submissions) == ("ok", 2)
    assert unsettled(alice) == []


def test_a_failure_is_no_verdict_if_the_key_has_since_paid_this_order(lull):
    def pay_it_from_elsewhere(send, body):
        answer = send()
        lull.alice.send("bob", 1, key="k")
        return answer

    alice, _ = hurried_wallet(lull, pay_it_from_elsewhere)
    assert alice.send("bob", 1, key="k", fence=Fence("job", 9)).already_paid


def test_between_calls_the_first_order_to_arrive_takes_the_key(lull):
    late = lost_on_its_way(lull, "bob", 1, key="k")
    assert lull.alice.send("carol", 2, key="k").amount == 2
    assert lull.client.api.submit([late], wait=60)[0].outcome == "nonce_too_low"
    with pytest.raises(NotPaid, match="key_conflict"):
        lull.alice.send("bob", 1, key="k")


def test_one_whose_attempts_all_expired_is_not_paid_and_worth_another_try(lull):
    def hold_it_for_an_hour(send, body):
        lull.time(3600)
        return send()

    alice, _ = hurried_wallet(lull, hold_it_for_an_hour)
    with pytest.raises(NotPaid) as late:
        alice.send("bob", 1, timeout=0.2)
    with pytest.raises(NotPaid) as short:
        alice.send("bob", 10**9)
    assert (late.value.code, late.value.retryable, short.value.retryable) == (
        "expired",
        True,
        False,
    )


def test_a_repeat_of_a_pending_key_has_the_memo_that_was_signed(lull):
    lull.pause()
    for pay in (partial(lull.alice.send, key="s"), partial(lull.alice.hold, key="h", ttl=60)):
        assert [pay("bob", 1, memo=memo, wait=False).memo for memo in "ab"] == ["a", "a"]


def test_an_order_in_doubt_from_a_batch_is_known_to_a_later_send_of_its_key(lull):
    lull.pause()
    _, doubt = lull.alice.send_batch([Order("bob", 1), Order("bob", 2, key="k")], timeout=0)
    assert lull.alice.send("bob", 2, key="k", wait=False).hash == doubt.hash
    assert lull.client.status().pool.size == 2


def test_a_call_that_joined_another_home_s_attempt_is_not_denied_while_that_lives(lull, tmp_path):
    def keep_a_copy(send, body):
        copies.append(send)
        return send()

    copies, customer = [], lull.new_wallet(3)
    other = Client(home=tmp_path / "other", transport=hurried_client(lull.url, keep_a_copy)[1])
    lull.pause()
    theirs = Wallet(other, customer.key).send("bob", 2, key="k", wait=False)
    assert customer.send("bob", 2, key="k", wait=False).hash == theirs.hash
    lull.crash()
    customer.send("carol", 2)
    with pytest.raises(NotPaid):
        customer.send("bob", 2, key="k")
    lull.faucet(customer.address, 9)
    copies[0]()
    assert lull.bob.balance() == 1_000_000


def test_a_send_makes_one_sync(lull_factory, monkeypatch):
    ledger, syncs = lull_factory(dev=False), []
    ledger.alice.send(ledger.bob.address, 1)
    monkeypatch.setattr(os, "fsync", syncs.append)
    for number in range(3):
        ledger.alice.send(ledger.bob.address, 1, key=f"order/{number}")
    assert len(syncs) == 3
    ledger.alice.client.close()
    assert len(syncs) == 4  # For the last outcome and pin.


def test_an_item_that_has_died_is_not_called_pending(cli, lull):
    lull.faults("forget")
    cli(f"{SEND} --no-wait --key k")
    lull.time(3600)
    lull.carol.send("dave", 1)
    said = cli("review list").err + cli("payment k --from alice", code=1).err
    assert "not paid" in said and "pending" not in said


def leave_a_block_that_is_not_final(lull, seconds_later):
    lull.step()
    lull.time(seconds_later)


def test_an_attempt_has_not_expired_while_a_block_from_before_its_expiry_is_not_final(lull):
    lull.pause()
    lull.alice.send("bob", 5, key="rent", wait=False)
    leave_a_block_that_is_not_final(lull, seconds_later=3600)
    with pytest.raises(NotKnownYet):
        lull.alice.payment("rent")
    lull.step(2)
    assert lull.alice.payment("rent").amount == 5
