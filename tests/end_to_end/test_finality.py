"""The life of a transaction, over a real socket. The clock is frozen unless a test moves it."""

import pytest

from tests.support.live import live_node, settle, watch_statements
from tests.support.signing import ALICE, BOB, CAROL, FEE, OPENING, address, transfer

ONE_PAYMENT = ["transactions", "finality", "finality"]


async def test_lone_transfer_is_final_without_a_heartbeat_also_after_a_restart(
    tmp_path, mock_clock
):
    for nonce in range(2):
        async with live_node(tmp_path / "chain") as node:
            reply = await node.submit(node.sign(nonce, transfer(amount=5)))
            assert (reply.status, reply["state"], reply["outcome"]) == (200, "final", "ok")
            await settle()
            assert await node.reasons() == ONE_PAYMENT * (nonce + 1)
            assert await node.balance(ALICE) == OPENING - (nonce + 1) * (5 + FEE)
    assert mock_clock.current_time() == 0


async def test_a_lone_transfer_costs_one_commit(node, mock_clock):
    statements = []
    watch_statements(node.parts.ledger.store.db, statements.append)
    await node.submit(node.sign())
    assert statements.count("COMMIT") == 1
    assert node.parts.ledger.store.db.execute("PRAGMA synchronous").fetchone() == (2,)


async def test_stepping_shows_each_state_and_the_balance_moves_only_at_final(node, mock_clock):
    await node.dev("pause")
    transaction = node.sign(body=transfer(amount=5))
    assert (await node.submit(transaction, wait=0)).status == 202
    seen = []
    for _ in range(4):
        history = (await node.get(f"/v1/accounts/{address(BOB)}/history"))["items"]
        seen.append(
            ((await node.look_up(transaction))["state"], await node.balance(BOB), len(history))
        )
        await node.dev("step")
    before, after = (OPENING, 0), (OPENING + 5, 1)
    assert seen == [
        ("pending", *before),
        ("included", *before),
        ("included", *before),
        ("final", *after),
    ]
    assert await node.reasons() == [*ONE_PAYMENT, "heartbeat"]


@pytest.mark.parametrize("steps", [1, 2])
async def test_a_node_killed_between_rounds_finishes_them_unasked(tmp_path, mock_clock, steps):
    async with live_node(tmp_path / "chain") as node:
        await node.dev("pause")
        await node.submit(transaction := node.sign(), wait=0)
        for _ in range(steps):
            await node.dev("step")
    async with live_node(tmp_path / "chain") as node:
        assert node.parts.ledger.final.header.height == 1
        assert (await node.look_up(transaction))["state"] == "final"
        assert await node.reasons() == ONE_PAYMENT


async def test_of_swapped_nonces_the_early_one_fails_for_free_and_later_succeeds(node, mock_clock):
    first, early = node.sign(0, transfer(to=CAROL)), node.sign(1, transfer(amount=7))
    results = await node.batch([early, first])
    assert [(each["outcome"], each["permanent"], each["fee"]) for each in results] == [
        ("nonce_too_high", False, "0"),
        ("ok", True, str(FEE)),
    ]
    assert (await node.look_up(early))["outcome"] == "nonce_too_high"
    assert (await node.submit(early))["outcome"] == "ok"
    assert ((found := await node.look_up(early))["outcome"], found["height"]) == ("ok", 4)
    places = [
        (block["height"], entry["outcome"])
        for block in await node.blocks()
        for entry in block["transactions"]
        if entry["hash"] == early.hash.hex()
    ]
    assert places == [(1, "nonce_too_high"), (4, "ok")]
    history = (await node.get(f"/v1/accounts/{address(BOB)}/history"))["items"]
    assert [entry["amount"] for entry in history] == ["7"]


async def test_a_submission_waits_for_its_own_attempt_and_not_an_earlier_failure(node, mock_clock):
    await node.dev("pause")
    await node.batch([early := node.sign(1), node.sign(0)], wait=0)
    await node.dev("step")
    second_try = await node.begin(
        "POST", "/v1/transactions?wait=60", early.raw, {"content-type": "application/cbor"}
    )
    await settle()
    assert (await node.look_up(early))["state"] == "pending"
    await node.dev("resume")
    assert (await second_try.reply())["outcome"] == "ok"
