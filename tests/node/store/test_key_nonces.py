"""Key nonces in the store, admission, the briefing and the explorer."""

from functools import partial

import pytest

from node.audit.maintenance import verify_store
from node.consensus import proposer
from tests.support.live import live_node
from tests.support.signing import ALICE, BOB, FEE, address, hold, key_of, settle, transfer

POOR = key_of("poor")
HOLD = f"hold:{address(ALICE)}:h"


def keyed(node, nonce, body, sender=ALICE):
    return node.sign(nonce, body, sender, version=2)


async def key_nonces(node, sender, query):
    briefing = await node.get(f"/v1/accounts/{address(sender)}/briefing?{query}")
    return briefing.json.get("key_nonces", {})


async def test_nonces_outlive_a_restart_and_a_first_success_stores_none(tmp_path):
    async with live_node(tmp_path / "chain") as node:
        attempts = [
            (0, transfer(key="first")),
            (0, transfer(amount=2**62, key="second")),
            (1, transfer(key="second")),
            (0, transfer(amount=2**62, key="failed")),
            (0, hold(ttl_ms=10**6)),
            (0, settle(0)),
            (0, settle(35), BOB),
        ]
        signed = [keyed(node, *each) for each in attempts]
        await node.batch([*signed, node.sign(0, transfer(key="old"))])
    async with live_node(tmp_path / "chain") as node:
        keys = "&".join(f"key={key}" for key in ("first", "second", "failed", "h", "old", "new"))
        expected = {"first": 1, "second": 2, "failed": 1, "h": 1, HOLD: 1}
        assert await key_nonces(node, ALICE, f"{keys}&hold={HOLD}") == expected
        assert await key_nonces(node, BOB, f"key=h&hold={HOLD}") == {HOLD: 1}
        assert await key_nonces(node, POOR, f"hold={HOLD}") == {}
        store = node.parts.ledger.store
        rows = store.db.execute("SELECT key FROM key_nonces ORDER BY key").fetchall()
        assert rows == [("failed",), ("h",), ("second",)]
        assert {each["code"] for each in await node.batch(signed)} == {"duplicate"}
        await verify_store(store, lambda *progress: None)


@pytest.mark.parametrize(
    ("version", "amount", "nonces", "effects"),
    [(1, 1, {}, ["k"]), (2, 1, {"k": 1}, ["k"]), (2, 2**62, {"k": 1}, [])],
)
async def test_a_key_seen_unused_is_read_again_once_a_block_uses_it(
    node, version, amount, nonces, effects
):
    assert await key_nonces(node, ALICE, "key=k") == {}
    await node.batch([node.sign(0, transfer(amount=amount, key="k"), version=version)])
    briefing = await node.get(f"/v1/accounts/{address(ALICE)}/briefing?key=k")
    assert (briefing.json.get("key_nonces", {}), list(briefing["effects"])) == (nonces, effects)
    (again,) = await node.batch([keyed(node, nonces.get("k", 0), transfer(key="k", memo="2"))])
    assert again["outcome"] == ("already_applied" if effects else "ok")


async def test_a_briefing_names_the_attempt_on_its_way_and_next_nonce_ignores_it(node):
    await node.dev("pause")
    early, first, second = (
        keyed(node, nonce, transfer(amount=amount, key="k"))
        for nonce, amount in ((1, 1), (0, 2), (0, 3))
    )
    await node.batch([early, first, second], wait=0)
    briefing = await node.get(f"/v1/accounts/{address(ALICE)}/briefing?key=k&key=other")
    (named,) = briefing["attempts"].values()
    assert (named["hash"], named["transaction"]["version"]) == (first.hash.hex(), 2)
    assert briefing["next_nonce"] == 0


async def test_a_key_that_is_spelt_like_a_hold_is_not_answered_beside_it(node):
    answer = await node.get(f"/v1/accounts/{address(BOB)}/briefing?key={HOLD}&hold={HOLD}")
    assert answer["code"] == "malformed"


@pytest.fixture
async def unpaid(node):
    await node.submit(node.sign(0, transfer(POOR, FEE - 1)))
    return partial(keyed, node, sender=POOR)


async def test_an_unpaid_fee_is_permanent_and_stands_in_the_sender_s_history(node, unpaid):
    receipt = await node.submit(signed := unpaid(0, transfer(key="k")))
    assert (receipt["outcome"], receipt["permanent"], receipt["fee"]) == ("fee_unpaid", True, "0")
    assert (await node.submit(signed))["code"] == "duplicate"
    newest = (await node.get(f"/v1/accounts/{address(POOR)}/history"))["items"][0]
    assert (newest["outcome"], newest["version"]) == ("fee_unpaid", 2)


async def test_past_the_budget_it_is_dropped_before_it_uses_the_nonce(node, unpaid, monkeypatch):
    failing = unpaid(0, transfer(key="k"))
    with monkeypatch.context() as patch:
        patch.setattr(proposer.FreeFailureBudget, "spend", lambda budget: False)
        dropped, _ = await node.batch([failing, node.sign(1, transfer(POOR, FEE))])
    assert (dropped["state"], dropped["permanent"]) == ("dropped", False)
    assert (await node.submit(failing))["outcome"] == "ok"
    await verify_store(node.parts.ledger.store, lambda *progress: None)


async def test_the_explorer_judges_a_free_failure_by_its_key_s_nonce(node):
    await node.batch([node.sign(nonce) for nonce in range(3)])
    await node.submit(early := keyed(node, 1, transfer(key="k")))
    page = (await node.get(f"/tx/{early.hash.hex()}")).body.decode()
    assert "Its nonce is 1, and the key&#39;s next is 0: send 0 first." in page
    await node.batch([keyed(node, nonce, transfer(amount=2**62, key="k")) for nonce in (0, 1)])
    assert b"Nonce 1 of its key has gone" in (await node.get(f"/tx/{early.hash.hex()}")).body
