from decimal import Decimal
from hashlib import sha256
from pathlib import Path

import cbor2
import pytest

from tests.support.signing import hold, settle, signed, transfer
from wallet import BadInput, Client, NotPaid, Wallet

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


def test_a_payee_is_not_told_paid_of_another_payment(lull, cli):
    lull.alice.send("alice", "0.01", key="rent")
    lull.alice.split({"bob": 95, "carol": 5}, key="sale")
    assert "0.01 from alice to alice" in cli("payment rent --from alice").out
    assert "paid 0.01" in cli("payment rent --from alice --to bob", code=1).err
    cli("payment rent --from alice --to alice --amount 500", code=1)
    cli("payment sale --from alice --to carol --amount 95", code=1)
    cli("payment sale --from alice --to carol --amount 5.00")
    assert lull.client.payment("alice", "sale", to="bob", amount=95).amount == 100


def test_a_dry_run_shows_what_the_chain_then_does_and_sends_nothing(lull, cli):
    lull.carol.send("bob", 1, key="used")
    chain_id, carol = lull.client.genesis.chain_id, lull.carol.key
    files = {
        "ok": signed(chain_id, 0, transfer(amount=10**8, memo="rent"), carol),
        "already_applied": signed(chain_id, 1, transfer(amount=10**8, key="used"), carol),
        "insufficient_funds": signed(chain_id, 2, transfer(amount=999_998 * 10**8), carol),
        "nonce_too_high": signed(chain_id, 5, transfer(), carol),
        "expired": signed(chain_id, 0, hold(), expires_ms=1),
        "no_hold": signed(chain_id, 0, settle(1)),
        "wrong_chain": signed(bytes(32)),
    }
    for name, transaction in files.items():
        Path(name).write_bytes(transaction.raw)
    assert '1 from carol to bob  "rent"' in cli("submit ok --dry-run").out
    results = cli("submit --dry-run --json", *files, code=1).json["results"]
    assert [each["would_be"] for each in results] == [*files]
    assert (lull.client.status().tip_height, cli("review list --json").json) == (3, [])
    results = cli("submit --json", *files, code=1).json["results"]
    assert [each.get("outcome") or each["code"] for each in results] == [*files]


def test_a_key_with_an_open_hold_is_not_removed(lull, cli, monkeypatch):
    Path("password").write_text("correct horse")
    monkeypatch.setenv("LULL_PASSWORD_FILE", "password")
    cli("key new shop")
    lull.alice.hold(cli("key address shop").out.strip(), 5, ttl=60, key="h")
    assert "hold" in cli("key remove shop", code=2).err


@pytest.mark.parametrize("digits", [12, 64])
def test_a_refund_of_a_mistyped_hash_is_bad_input(cli, digits):
    assert "Nothing was refunded" in cli(f"refund {'ab' * (digits // 2)} --from bob", code=2).err
