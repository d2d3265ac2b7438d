"""A wallet reports only what it has signed itself or seen proved, whatever else an answer says."""

import json
from hashlib import sha256

import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from chain import described
from tests.support.signing import key_of, signed, stranger, transfer
from tests.support.stand_ins import hurried_client
from wallet import CheckFailed, NotKnownYet, Unreachable, Wallet
from wallet.orders.direct import submit_once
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
