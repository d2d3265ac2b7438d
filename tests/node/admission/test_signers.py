"""Signers at the door, in the mempool, in the store and in proofs."""

import pytest

from chain.encoding import encode
from chain.proofs.receipts import MAX_PROOF_BYTES, check_balance, check_receipt
from chain.transaction import MAX_APPROVED_BYTES
from node.audit.maintenance import verify_store
from node.tracking.submission import Submission
from tests.support.live import live_node
from tests.support.signing import ALICE, BOB, address, approved, key_of, signers, transfer

ANA, BEN, THIEF = map(key_of, ("ana", "ben", "thief"))


def sign(node, nonce, body, *keys, **options):
    return approved(node.chain_id, nonce, body, keys, **options)


async def proof_of(node, path):
    return bytes.fromhex((await node.get(f"/v1/{path}/proof"))["proof"])


async def test_a_stranger_cannot_occupy_a_hash(node):
    await node.dev("pause")
    refusal = await node.submit(sign(node, 0, transfer(), THIEF), wait=0)
    assert (refusal.status, refusal["code"]) == (400, "not_authorized")
    assert (await node.submit(sign(node, 0, transfer(), ALICE), wait=0))["state"] == "pending"
    assert (await node.submit(sign(node, 0, transfer(), THIEF), wait=0))["code"] == "duplicate"


async def test_every_approval_is_verified_and_counts_towards_a_batch(node):
    change = sign(node, 0, signers(2, ANA, BEN), ALICE, ANA, BEN)
    spoiled = [change.raw.replace(each.signature, bytes(64)) for each in change.approvals]
    results = await node.batch([*spoiled, change, node.sign(0, sender=BOB)])
    assert [each.get("code") or each["outcome"] for each in results] == [
        *["bad_signature"] * 3,
        *["ok"] * 2,
    ]
    assert (await node.post("/v1/batches", encode([change.raw] * 667)))["code"] == "too_large"


async def test_a_replaced_key_cannot_pay_from_behind_the_change(node):
    late = node.sign(0, transfer(THIEF, 5, key="k"), version=2)
    results = await node.batch([sign(node, 0, signers(1, ANA), ALICE, ANA), late])
    assert [(each["outcome"], each["permanent"]) for each in results] == [
        ("ok", True),
        ("not_authorized", False),
    ]
    assert (await node.submit(late))["code"] == "not_authorized"
    assert await node.balance(THIEF) == 0
    assert "present signers" in (await node.get(f"/tx/{late.hash.hex()}")).body.decode()


async def test_the_door_follows_a_block_that_is_not_final_and_a_reorg_of_it(node):
    await node.submit(sign(node, 0, signers(1, ANA), ALICE, ANA))
    await node.dev("pause")
    await node.submit(sign(node, 1, signers(1, BEN), ANA, BEN), wait=0)
    await node.dev("step")
    assert (await node.submit(sign(node, 2, transfer(), ANA), wait=0))["code"] == "not_authorized"
    assert (await node.get(f"/v1/accounts/{address(ALICE)}"))["signers"]["keys"] == [address(ANA)]
    assert check_balance(await proof_of(node, f"accounts/{address(BOB)}"), node.chain_id)
    await node.dev("reorg")
    assert (await node.submit(sign(node, 1, transfer(), ANA), wait=0))["state"] == "pending"


async def test_a_revert_gives_an_account_back_to_its_own_key(node):
    snapshot = (await node.dev("snapshots"))["id"]
    await node.submit(sign(node, 0, signers(1, ANA), ALICE, ANA))
    await node.dev(f"snapshots/{snapshot}/revert")
    assert (await node.submit(node.sign(0)))["outcome"] == "ok"


async def test_signers_outlast_a_restart_and_are_listed_and_shown(tmp_path):
    async with live_node(tmp_path / "chain") as node:
        first = sign(node, 0, signers(1, THIEF), ALICE, THIEF)
        await node.submit(first)
        await node.submit(second := sign(node, 1, signers(2, ANA, BEN), THIEF, ANA, BEN))
    async with live_node(tmp_path / "chain") as node:
        assert (await node.submit(sign(node, 2, transfer(), ANA, BEN)))["outcome"] == "ok"
        await verify_store(node.parts.ledger.store, lambda *progress: None)
        changes = (await node.get(f"/v1/accounts/{address(ALICE)}/signer-changes"))["items"]
        assert [each["hash"] for each in changes] == [second.hash.hex(), first.hash.hex()]
        for key, accounts in ((ANA, [address(ALICE)]), (THIEF, [])):
            assert (await node.get(f"/v1/accounts/{address(key)}/signs-for"))["items"] == accounts
        for path, words in (
            (f"account/{address(ALICE)}", "approval of 2 of these keys"),
            (f"account/{address(ANA)}", "Its key signs for"),
            (f"tx/{second.hash.hex()}", "changed its signers to 2 of"),
        ):
            assert words in (await node.get(f"/{path}")).body.decode()


@pytest.mark.parametrize("count", [0, 200])
async def test_a_receipt_carries_the_changes_before_it(node, count):
    keys = [ALICE, *map(key_of, range(count + 1))]
    changes = [sign(node, n, signers(1, keys[n + 1]), *keys[n : n + 2]) for n in range(count + 1)]
    for change in changes:
        node.parts.admitter._admitter.enter(Submission(change))
    await node.submit(node.sign(0, sender=BOB))
    receipt = await proof_of(node, f"transactions/{changes[-1].hash.hex()}")
    assert check_receipt(receipt, node.chain_id).transaction == changes[-1]
    assert receipt.endswith(encode([each.raw for each in changes[:-1]]))
    assert len(receipt) + sum(MAX_APPROVED_BYTES - len(at.raw) for at in changes) < MAX_PROOF_BYTES
