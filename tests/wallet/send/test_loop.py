"""Paid, not paid and not known yet, through the library."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import pytest

import wallet as library
from chain import wire
from tests.support.signing import key_of, transfer
from tests.support.stand_ins import (
    damage,
    full_disk,
    hurried_client,
    hurried_wallet,
    journal_of,
    unsettled,
)
from wallet import (
    AsyncClient,
    BadInput,
    Client,
    Fence,
    FencedOut,
    KeyInUse,
    LeaseHeld,
    LeaseLapsed,
    NotKnownYet,
    NotPaid,
    Order,
    Refused,
    ReviewQueue,
    Unreachable,
    Wallet,
)
from wallet.errors import NoReply
from wallet.journal.records import Loss
from wallet.remote.blocking import drive
from wallet.review.queue import queued
from wallet.send.endings import parked_line
from wallet.send.instruction import instruction_for
from wallet.send.policy import RETRY_LIMIT
from wallet.send.recorded import Parked

ANA = key_of("ana")
AFTER_ONE_PAYMENT = Decimal("999998.9999")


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


def test_a_lease_s_nonce_races_count_against_the_deadline_and_not_the_retry_limit(lull):
    def lose_the_race(send, body):
        if transport.submissions <= RETRY_LIMIT + 5:
            lull.alice.lease(f"other {transport.submissions}")
        return send()

    alice, transport = hurried_wallet(lull, lose_the_race)
    assert alice.lease("job").token == RETRY_LIMIT + 6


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


@pytest.mark.parametrize("cancel_is_first", [True, False])
def test_a_cancel_that_races_a_late_delivery_ends_with_exactly_one_of_the_two(
    lull, cancel_is_first
):
    late = []

    def hold_it(send, body):
        late.append(body)
        raise NoReply

    def race(send, body):
        if not cancel_is_first:
            lull.client.api.submit(late, wait=60)
        return send()

    with pytest.raises(NotKnownYet):
        hurried_wallet(lull, hold_it)[0].send("bob", 1, key="k", timeout=0)
    effect = hurried_wallet(lull, race)[0].cancel("k")
    lull.client.api.submit(late, wait=60)
    expected = ("cancelled", 1_000_000) if cancel_is_first else ("paid", 1_000_001)
    assert (effect.state, lull.bob.balance()) == expected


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


def test_a_lease_is_held_renewed_and_released(lull):
    with lull.alice.lease("job", ttl=100) as lease:
        assert lull.alice.send("bob", 1, fence=lease.fence).outcome == "ok"
        with pytest.raises(LeaseHeld, match=lease.holder):
            lull.alice.lease("job", wait=False)
        for _ in range(3):
            lull.time(60)
            lease.keep()
    assert lull.alice.lease("job", wait=False).token > lease.token


def test_a_worker_that_was_replaced_moves_and_releases_nothing(lull):
    with lull.alice.lease("job", ttl=10) as old:
        lull.time(10)
        with pytest.raises(LeaseLapsed):
            old.keep()
        new = lull.alice.lease("job", ttl=1000)
        with pytest.raises(FencedOut):
            old.keep()
        with pytest.raises(NotPaid) as error:
            lull.alice.send("bob", 1, fence=old.fence)
    assert (error.value.code, lull.bob.balance()) == ("stale_token", 1_000_000)
    new.keep()


@pytest.mark.parametrize("fault", ["lose_reply", "forget"])
def test_a_doubtful_acquire_takes_the_lease_once(lull, fault):
    lull.faults(fault, 2)
    assert hurried_wallet(lull)[0].lease("job").token == 1
    assert lull.alice.balance() == Decimal("999999.9999")


def test_events_begin_at_the_call_and_end_at_a_revert(lull):
    snapshot, events = lull.snapshot(), lull.client.events()
    paid = lull.alice.send("bob", 1)
    assert [entry.hash for entry in next(events).transactions] == [paid.hash]
    lull.revert(snapshot)
    with pytest.raises(Refused, match="reverted"):
        next(events)


@pytest.mark.parametrize("is_new_process", [False, True])
def test_a_key_in_doubt_is_never_called_unreachable(lull, cli, is_new_process):
    lull.pause()
    alice, _ = hurried_wallet(lull)
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k", timeout=0)
    lull.resume()
    alice.send("carol", 1)
    lull.kill()
    alice = Wallet(hurried_client(lull.url)[0], alice.key) if is_new_process else alice
    for ask in (lambda: alice.send("bob", 1, key="k"), lambda: alice.payment("k")):
        with pytest.raises(NotKnownYet):
            ask()
    cli("send 1 --from alice --to bob --key k --timeout 0", code=3)
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="other")


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("review list", 0),
        ("send 1 --from alice --to bob --key k", 0),
        ("send 2 --from alice --to bob --key k", 1),
        ("review cancel --from alice --key k", 1),
    ],
)
def test_nor_is_one_that_another_program_has_since_found_paid(lull, cli, line, code):
    lull.pause()
    alice, _ = hurried_wallet(lull)
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k", timeout=0)
    lull.resume()
    cli(line, code=code)
    assert unsettled(alice) == []
    lull.kill()
    with pytest.raises(NotKnownYet, match="may have paid"):
        alice.send("bob", 1, key="k")
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="other")


def test_nor_is_a_settle_whose_record_is_damaged(lull):
    lull.alice.hold("bob", 5, ttl=3600, key="k")
    lull.pause()
    bob, _ = hurried_wallet(lull, name="bob")
    bob.settle("alice", "k", 5, wait=False)
    damage(bob, b'"raw"')
    lull.kill()
    with pytest.raises(NotKnownYet):
        Wallet(hurried_client(lull.url)[0], bob.key).settle(lull.alice.address, "k", 5)


@pytest.mark.parametrize("is_new_process", [False, True])
@pytest.mark.parametrize("record", ["damaged", "lost in a restore"])
def test_nor_is_a_key_whose_attempts_are_not_all_on_record(lull, record, is_new_process):
    alice, _ = hurried_wallet(lull)
    lost = instruction_for(alice.client.genesis.chain_id, alice.key.public, transfer(key="k"))
    journal_of(alice).append([parked_line(lost, Parked(Loss.LOST))])
    if record == "damaged":
        damage(alice, b"lost_in_restore")
    lull.kill()
    alice = Wallet(hurried_client(lull.url)[0], alice.key) if is_new_process else alice
    for ask in (lambda: alice.send("bob", 1, key="k"), lambda: alice.payment("k")):
        with pytest.raises(NotKnownYet):
            ask()
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="other")


def test_a_key_that_never_left_is_not_paid_and_the_node_is_not_blamed(lull):
    def never_leaves(send, body):
        raise Unreachable("Connection refused.")

    alice, _ = hurried_wallet(lull, never_leaves)
    with pytest.raises(Unreachable):
        alice.send("bob", 1, key="k", timeout=60)
    with pytest.raises(NotPaid):
        alice.payment("k")


def test_a_key_stays_not_paid_when_its_caller_leaves_after_another_has_found_that(lull):
    def no_answer(path, answer):
        raise Unreachable("No answer.")

    def let_it_expire(send, body):
        lull.time(3600)
        lull.carol.send("dave", 1)
        with pytest.raises(NotPaid):
            hurried_wallet(lull)[0].payment("k")
        transport.on_answer = no_answer
        raise NoReply("No reply.")

    alice, transport = hurried_wallet(lull, let_it_expire)
    with pytest.raises(NotKnownYet):
        alice.send("bob", 1, key="k")
    with pytest.raises(NotPaid):
        hurried_wallet(lull)[0].payment("k")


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


def test_a_refusal_is_sent_all_the_same_if_its_failure_kills_an_earlier_attempt(lull):
    late = lost_on_its_way(lull, "bob", 900_000, key="k")
    lull.alice.send("carol", 500_000)
    with pytest.raises(NotPaid) as error:
        hurried_wallet(lull)[0].send("bob", 900_000, key="k")
    assert (error.value.code, error.value.receipt.permanent) == ("insufficient_funds", True)
    lull.faucet("alice", 1_000_000)
    assert lull.client.api.submit([late], wait=60)[0].outcome == "nonce_too_low"
    assert lull.alice.send("bob", 900_000, key="k").outcome == "ok"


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


def test_a_key_that_was_refused_unsent_leaves_no_record(lull):
    lull.alice.send("bob", 1)
    size = journal_of(lull.alice).log.size()
    with pytest.raises(NotPaid):
        lull.alice.send("bob", 10**9, key="k")
    with pytest.raises(NotKnownYet, match="no record"):
        lull.alice.payment("k")
    assert journal_of(lull.alice).log.size() == size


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


@pytest.mark.parametrize("other", [{"to": "carol"}, {"amount": 2}, {"fence": Fence("job", 9)}])
def test_an_order_never_takes_another_s_attempt_for_its_own(lull, other):
    lull.pause()
    order = {"to": "bob", "amount": 1, "key": "k", "wait": False}
    assert lull.alice.send(**order | other).hash != lull.alice.send(**order).hash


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


def test_two_different_orders_under_one_key_stop_their_batch(lull):
    with pytest.raises(KeyInUse):
        lull.alice.send_batch([Order("bob", 1, key="k"), Order("carol", 1, key="k")])
    assert lull.client.status().tip_height == 0


def test_a_repeat_of_a_pending_key_has_the_memo_that_was_signed(lull):
    lull.pause()
    for pay in (partial(lull.alice.send, key="s"), partial(lull.alice.hold, key="h", ttl=60)):
        assert [pay("bob", 1, memo=memo, wait=False).memo for memo in "ab"] == ["a", "a"]


def test_a_batch_may_be_any_iterable(lull):
    results = lull.alice.send_batch(Order("bob", amount) for amount in (1, 2))
    assert [each.amount for each in results] == [1, 2]


def test_a_cancel_whose_result_cannot_be_logged_is_still_reported(lull, monkeypatch):
    def fill_the_disk(send, body):
        monkeypatch.setattr(os, "fsync", full_disk)
        return send()

    assert hurried_wallet(lull, fill_the_disk)[0].cancel("k").state == "cancelled"


@pytest.mark.parametrize("act", [lambda it: it.cancel("k"), lambda it: it.set_signers([ANA])])
def test_a_cancel_or_a_change_that_cannot_be_recorded_is_not_sent(lull, monkeypatch, act):
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(BadInput, match="Nothing was sent"):
        act(lull.alice)
    assert lull.client.status().tip_height == 0


def test_an_order_in_doubt_from_a_batch_is_known_to_a_later_send_of_its_key(lull):
    lull.pause()
    _, doubt = lull.alice.send_batch([Order("bob", 1), Order("bob", 2, key="k")], timeout=0)
    assert lull.alice.send("bob", 2, key="k", wait=False).hash == doubt.hash
    assert lull.client.status().pool.size == 2


@pytest.mark.parametrize("after", [None, "", "0"])
def test_deposits_run_oldest_first_however_the_start_is_named(lull, after):
    for amount in (1, 2, 3):
        lull.alice.send("bob", amount)
    lull.bob.send("alice", 9)
    assert [each.amount for each in lull.client.deposits("bob", after=after)] == [1, 2, 3]


def test_an_empty_look_for_deposits_reads_no_withdrawal(lull):
    lull.alice.send_batch([Order("bob", 1)] * 1500)
    alice, transport = hurried_wallet(lull)
    answers = []
    transport.on_answer = lambda path, answer: answers.append(answer) or answer
    assert list(alice.client.deposits("alice")) == []
    assert answers == [b'{"items":[],"next":null}']


def test_a_request_that_a_proxy_repeats_takes_and_releases_a_lease_once(lull):
    alice, _ = hurried_wallet(lull, lambda send, body: send() and send())
    lease = alice.lease("job", holder="w1")
    lease.release()
    assert not alice.send("bob", 1).already_paid
    assert [each.kind for each in alice.history()] == ["transfer", "release", "acquire"]


def test_a_cancel_takes_its_payment_out_of_the_queue(lull):
    lull.faults("forget")
    lull.alice.send("bob", 1, key="k", wait=False)
    assert lull.alice.cancel("k").state == "cancelled"
    assert unsettled(lull.alice) == []


@pytest.mark.parametrize(
    "wrong", [{"key": 17}, {"memo": None}, {"to": None}, {"fence": "job:1"}, {"timeout": None}]
)
def test_an_argument_of_the_wrong_type_is_bad_input(lull, wrong):
    with pytest.raises(BadInput):
        lull.alice.send(**{"to": "bob", "amount": 1, **wrong})


def test_so_is_one_in_any_other_call(lull):
    alice, client = lull.alice, lull.client
    for call, *arguments in [
        (alice.refund, None),
        (alice.send_batch, [("bob", 1)]),
        (alice.send_batch, Order("bob", 1)),
        (alice.split, None),
        (client.create_key, 17, "secret"),
        (client.create_key, "shop", 17),
        (Wallet.open, client, None),
    ]:
        with pytest.raises(BadInput):
            call(*arguments)


def test_what_a_call_returns_can_be_named(lull):
    assert all(getattr(library, name) for name in library.__all__)
    assert isinstance(lull.client.wait(lull.alice.send("bob", 1).hash), library.AttemptReceipt)
    assert isinstance(lull.client.genesis, library.Genesis)


def test_a_client_with_no_address_takes_the_variable(lull, monkeypatch):
    monkeypatch.setenv("LULL_NODE", lull.url)
    assert Client().url == AsyncClient().url == lull.url


def test_the_blocking_client_and_the_command_import_no_event_loop(lull):
    code = (
        "import sys, wallet.cli.paying; from wallet import Client, Wallet\n"
        f"Wallet.open(Client({lull.url!r}), 'alice').send('bob', 1)\n"
        "sys.exit(any(name in sys.modules for name in ('trio', 'anyio', 'asyncio')))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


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
