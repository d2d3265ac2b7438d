import os

import pytest

from tests.support.signing import key_of
from tests.support.stand_ins import (
    full_disk,
    hurried_wallet,
    unsettled,
)
from wallet import (
    BadInput,
    NotKnownYet,
    NotPaid,
    Unreachable,
)
from wallet.errors import NoReply

ANA = key_of("ana")


def test_a_payee_is_not_told_paid_of_another_payment(lull, cli):
    lull.alice.send("alice", "0.01", key="rent")
    lull.alice.split({"bob": 95, "carol": 5}, key="sale")
    assert "0.01 from alice to alice" in cli("payment rent --from alice").out
    assert "paid 0.01" in cli("payment rent --from alice --to bob", code=1).err
    cli("payment rent --from alice --to alice --amount 500", code=1)
    cli("payment sale --from alice --to carol --amount 95", code=1)
    cli("payment sale --from alice --to carol --amount 5.00")
    assert lull.client.payment("alice", "sale", to="bob", amount=95).amount == 100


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


def test_a_cancel_takes_its_payment_out_of_the_queue(lull):
    lull.faults("forget")
    lull.alice.send("bob", 1, key="k", wait=False)
    assert lull.alice.cancel("k").state == "cancelled"
    assert unsettled(lull.alice) == []
