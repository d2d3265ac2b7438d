"""A wallet reports only what it has signed itself or seen proved, whatever else an answer says."""

import json
from hashlib import sha256

import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from chain.api import described
from tests.support.signing import key_of, signed, stranger, transfer
from tests.support.stand_ins import hurried_client
from wallet import (
    CheckFailed,
    LeaseHeld,
    LullError,
    NotKnownYet,
    Order,
    Payout,
    Unreachable,
    Wallet,
)
from wallet.orders.submitting import submit_once
from wallet.remote.blocking import drive


@pytest.fixture
def wallet(commands):
    commands.real_ledger()
    client, _ = hurried_client(commands.start("--data ledger").url)
    return Wallet.open(client, "treasury", "correct horse")


def falsify(wallet, lie):
    """Has `lie` edit each answer, which it gets with the path that was asked for."""

    def on_answer(path, answer):
        lie(path, told := json.loads(answer))
        return json.dumps(told).encode()

    wallet.client.chain().api.transport.on_answer = on_answer


def submitted(path, told):
    """Returns the receipts in the answer to a submission."""
    is_submission = path.startswith(("/v1/transactions", "/v1/batches"))
    return told.get("results", [told]) if is_submission else []


def test_a_receipt_has_the_hash_that_was_signed(wallet):
    hashes = []

    def lie(path, told):
        for receipt in submitted(path, told):  # So the wallet must ask for it again.
            receipt.update(state="pending", outcome=None, permanent=None)
        for real, receipt in told.get("receipts", {}).items():
            hashes.append(real)
            receipt["hash"] = sha256(b"false").hexdigest()
            told["effects"].clear()

    falsify(wallet, lie)
    assert wallet.send(stranger(1), 1).hash == hashes[0]


def test_a_receipt_has_the_memo_that_was_signed(wallet):
    other = described.decoded(signed(wallet.client.chain().id, 0, transfer(memo="false")))

    def lie(path, told):
        for receipt in submitted(path, told):
            receipt["transaction"] = to_builtins(other)

    falsify(wallet, lie)
    assert wallet.send(stranger(1), 1, memo="true").memo == "true"


def test_an_effect_that_was_never_proved_is_forgotten_once_the_wallet_has_paid(wallet):
    wallet.hold(stranger(1), 1, key="other", ttl=5)
    effects = wallet.client.api.effects(wallet.address, ["other"])
    false = [to_builtins(replace(effects["other"], key="k"))]

    def lie(path, told):
        if "/briefing" in path and false:
            told["effects"]["k"] = false.pop()
        elif "/evidence" in path:
            raise Unreachable("No answer.")

    falsify(wallet, lie)
    hold = wallet.hold(stranger(1), 1, key="k", ttl=1000)
    assert not false and hold.end_ms == hold.time_ms + 1_000_000


def test_a_settle_names_whoever_took_the_coins(wallet):
    payee = Wallet(wallet.client, key_of("payee"))
    wallet.send(payee.address, 1)
    wallet.hold(payee.address, 5, key="k", ttl=1000)

    def lie(path, told):
        for receipt in submitted(path, told):
            receipt.update(state="pending", outcome=None, permanent=None)
        for hold in told.get("holds", {}).values():
            if hold.pop("settlement", None):
                hold["payee"] = stranger(1)

    falsify(wallet, lie)
    assert payee.settle(wallet.address, "k", 3).to == payee.address


def test_a_settle_s_receipt_has_only_a_memo_that_was_proved(wallet):
    payee = Wallet(wallet.client, key_of("payee"))
    wallet.send(payee.address, 1)
    wallet.hold(payee.address, 5, key="k", ttl=1000, memo="true")

    def lie(path, told):
        for hold in told.get("holds", {}).values():
            hold["memo"] = "false"

    falsify(wallet, lie)
    with pytest.raises(CheckFailed):
        payee.settle(wallet.address, "k", 3)
    falsify(wallet, lambda path, told: None)
    receipt = payee.settle(wallet.address, "k", 3)
    assert (receipt.memo, receipt.already_paid) == ("true", False)


def test_a_key_is_not_called_paid_on_the_proof_of_another_key(wallet):
    wallet.send(stranger(1), 1, key="january")
    paid = to_builtins(wallet.client.api.effects(wallet.address, ["january"])["january"])
    falsify(wallet, lambda path, told: told.get("effects", {}).update(february=paid))
    with pytest.raises(NotKnownYet, match="another key"):
        wallet.send(stranger(1), 1, key="february")
    with pytest.raises(NotKnownYet, match="another key"):
        wallet.payment("february", to=stranger(1), amount=1)


@pytest.mark.parametrize("as_duplicate", [False, True])
def test_no_other_payment_is_refunded_than_the_one_that_was_named(wallet, as_duplicate):
    ana, ben = (Wallet(wallet.client, key_of(name)) for name in ("ana", "ben"))
    wallet.split({ana.address: 9, ben.address: 9})
    ana.send(wallet.address, 2, key="order")
    named = wallet.client.submit(ana.sign(wallet.address, 2, key="order")).hash
    other = to_builtins(wallet.client.wait(ben.send(wallet.address, 2, key="order").hash))

    def lie(path, told):
        if path.startswith(f"/v1/transactions/{named}?"):
            told.update({"original": other["hash"]} if as_duplicate else other)

    falsify(wallet, lie)
    with pytest.raises(CheckFailed):
        wallet.refund(named)
    falsify(wallet, lambda path, told: None)
    assert wallet.refund(named).to == ana.address


def test_a_proof_that_is_not_in_hex_is_a_false_proof(wallet):
    paid = wallet.send(stranger(1), 1)
    falsify(wallet, lambda path, told: told.update(proof="zz"))
    with pytest.raises(CheckFailed, match="not in hex"):
        wallet.client.receipt_file(paid.hash)


def test_signed_bytes_are_not_called_paid_on_another_payment_s_receipt(wallet):
    chain, paid = wallet.client.chain(), wallet.send(stranger(1), 1)
    early = signed(chain.id, 7, transfer(), wallet.key)

    def lie(path, told):
        for receipt in submitted(path, told):
            receipt.update(hash=paid.hash, height=paid.height, time_ms=paid.time_ms)
            receipt.update(state="final", outcome="ok", permanent=True)

    falsify(wallet, lie)
    (result,) = drive(submit_once(chain, [early], chain.deadline(10)))
    assert result.verdict == "not_known_yet"


def effect_under(wallet, key):
    return to_builtins(wallet.client.api.effects(wallet.address, [key])[key])


def test_one_proof_does_not_pay_two_orders_of_a_batch(wallet):
    wallet.send(stranger(1), 1, key="january")
    forged = effect_under(wallet, "january") | {"key": "february"}
    falsify(wallet, lambda path, told: told.get("effects", {}).update(february=forged))
    orders = [Order(stranger(1), 1, key=key) for key in ("february", "january")]
    assert isinstance(wallet.send_batch(orders)[0], NotKnownYet)


@pytest.fixture
def payee(wallet):
    """A wallet that has taken 3 from the hold `k`."""
    payee = Wallet(wallet.client, key_of("payee"))
    wallet.send(payee.address, 1)
    wallet.hold(payee.address, 5, key="k", ttl=1000)
    payee.settle(wallet.address, "k", 3)
    return payee


def test_a_settle_s_proof_does_not_stand_for_its_hold(wallet, payee):
    true = effect_under(wallet, "k")
    forged = true | {"payee": stranger(1), "hash": true["settlement"]["hash"]}
    falsify(wallet, lambda path, told: told.get("effects", {}).update(k=forged))
    with pytest.raises(NotKnownYet):
        wallet.payment("k", to=stranger(1), amount=3)


def test_a_settled_hold_is_not_called_cancelled_or_settled_for_another_amount(wallet, payee):
    true = effect_under(wallet, "k")
    falsify(wallet, lambda _, told: told.get("effects", {}).update(k=true | {"state": "cancelled"}))
    with pytest.raises(NotKnownYet):
        wallet.cancel("k")
    padded = {"amount": "0" + true["amount"]}
    falsify(wallet, lambda _, told: [at.update(padded) for at in told.get("holds", {}).values()])
    with pytest.raises(NotKnownYet):
        payee.settle(wallet.address, "k", 3)


def test_a_settle_does_not_pass_for_an_effect_of_its_sender_s_key(wallet, payee):
    forged = effect_under(wallet, "k")["settlement"] | {"key": "k", "state": ""}
    falsify(wallet, lambda path, told: told.get("effects", {}).update(k=forged))
    with pytest.raises(NotKnownYet):
        payee.cancel("k")


@pytest.mark.parametrize("is_genuine", [False, True])
def test_a_refund_s_limit_counts_only_its_own_proved_parts(wallet, is_genuine):
    ana = Wallet(wallet.client, key_of("ana"))
    wallet.send(ana.address, 30)
    paid, other = (ana.send(wallet.address, 10).hash for _ in range(2))
    first = effect_under(wallet, wallet.refund(paid, 9).key)
    small = effect_under(wallet, wallet.refund(other, 1).key)
    shown = small if is_genuine else first | {"amount": small["amount"]}

    def lie(path, told):
        if "/effects" in path:
            told["items"] = [shown]
        if first["key"] in told.get("effects", {}):
            told["effects"][first["key"]] = shown

    falsify(wallet, lie)
    before = ana.balance()
    with pytest.raises(CheckFailed):
        wallet.refund(paid, part=2)
    assert ana.balance() == before


@pytest.mark.parametrize("hides_receipt", [False, True])
def test_a_lease_has_the_token_of_the_acquire_that_was_signed(wallet, hides_receipt):
    def lie(path, told):
        for receipt in submitted(path, told):
            receipt.update({"state": "pending"} if hides_receipt else {"token": 99})
        for lease in told.get("leases", {}).values():
            lease["token"] = 99
            told["receipts"].clear()

    falsify(wallet, lie)
    assert wallet.lease("job").token == 1


def test_an_acquire_that_failed_gives_no_lease(wallet):
    held = wallet.lease("job", ttl=1000)
    hidden = [True]

    def lie(path, told):
        if hidden:
            told.get("leases", {}).clear()
        for receipt in [*submitted(path, told), *told.get("receipts", {}).values()]:
            if receipt["state"] == "final":
                receipt["token"] = held.token
                hidden.clear()

    falsify(wallet, lie)
    with pytest.raises(LeaseHeld):
        wallet.lease("job", wait=False)


def test_a_returned_hold_is_reported_once_and_as_it_was_proved(wallet):
    placed = wallet.hold(stranger(1), 5, key="k", ttl=0.001)

    def lie(path, told):
        if "side=payer" in path:
            told["items"] = 2 * [at | {"held": "1", "payee": stranger(2)} for at in told["items"]]

    falsify(wallet, lie)
    (returned,) = wallet.return_expired()
    assert (returned.held, returned.payee) == (placed.held, placed.payee)


@pytest.mark.parametrize(
    "false", [{"balance": "many"}, {"incoming": ""}, {"time_ms": -(2**62)}], ids=str
)
def test_a_malformed_briefing_stops_a_payment_with_a_lull_error(wallet, false):
    falsify(wallet, lambda path, told: told.update(false if "/briefing" in path else {}))
    with pytest.raises(LullError):
        wallet.send(stranger(1), 1)


@pytest.mark.parametrize("false", [{"to": "nobody"}, {"amount": "1.5"}], ids=str)
def test_a_malformed_effect_stops_an_accept_with_a_lull_error(wallet, false):
    wallet.send(stranger(1), 1, key='"fee":"x', memo='"amount":"many"')
    assert wallet.client.accept().queued == []
    falsify(wallet, lambda _, told: [at.update(false) for at in told.get("effects", {}).values()])
    with pytest.raises(LullError):
        wallet.client.accept()


def test_a_rerun_proves_its_newest_row_whatever_state_the_node_gives_it(wallet, tmp_path):
    (path := tmp_path / "pay.csv").write_text(f"to,amount\n{stranger(1)},1\n")
    Payout(wallet, path, "march").pay()

    def lie(path, told):
        for effect in told["items"] if "/effects" in path else ():
            effect.update(state="done", hash=sha256(b"false").hexdigest())

    falsify(wallet, lie)
    with pytest.raises(CheckFailed):
        Payout(wallet, path, "march").pay()
