"""The life of a transaction, over a real socket. The clock is frozen unless a test moves it."""

import pytest
import trio
import trio.testing

from node.admission.admitter import _Request
from node.consensus.loop import Consensus
from node.store.chain_store import Store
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


async def test_one_idle_hour_gives_exactly_six_blocks(node, mock_clock):
    for _ in range(3600):
        mock_clock.jump(1)
        await trio.testing.wait_all_tasks_blocked()
    blocks = await node.blocks()
    assert [block["reason"] for block in blocks] == ["heartbeat"] * 6
    assert blocks[-1]["time_ms"] - blocks[0]["time_ms"] == 5 * 600_000
    assert b'lull_wakeups_total{trigger="heartbeat"} 6.0' in (await node.get("/metrics")).body


async def test_the_heartbeat_counts_from_the_last_block(node, mock_clock):
    mock_clock.jump(500)
    await node.submit(node.sign())
    for seconds, reasons in ((599, ONE_PAYMENT), (1, [*ONE_PAYMENT, "heartbeat"])):
        mock_clock.jump(seconds)
        await settle()
        assert await node.reasons() == reasons


def admit_at_once(admitter, transaction):
    """Admits a transaction without yielding to Trio, as no client could."""
    return admitter._admit(_Request([transaction], admitter.enter), b"\x01")


class Interrupter(trio.abc.Instrument):
    """Admits a transaction at the loop's nth stop: around each of its steps, and in each commit."""

    def __init__(self, node, stop):
        self.node, self.stops_left, self.attempt = node, stop, None

    def reach_stop(self):
        if self.stops_left == 0:
            admitter = self.node.parts.dev._real_admitter
            late = self.node.sign(sender=CAROL)
            (self.attempt,) = admit_at_once(admitter, late)
        self.stops_left -= 1

    def before_task_step(self, task):
        if task.name.endswith("DevChain.run"):
            self.reach_stop()

    after_task_step = before_task_step


async def states_of_late_submissions(directory, monkeypatch):
    states, finalize = [], Store.finalize
    for stop in range(100):
        async with live_node(directory / str(stop)) as node:
            interrupter = Interrupter(node, stop)

            def finalize_and_interrupt(*arguments, interrupter=interrupter):
                finalize(*arguments)
                interrupter.reach_stop()

            monkeypatch.setattr(Store, "finalize", finalize_and_interrupt)
            trio.lowlevel.add_instrument(interrupter)
            await node.submit(node.sign())
            await settle()
            trio.lowlevel.remove_instrument(interrupter)
        if not interrupter.attempt:
            return states
        states.append(interrupter.attempt.state)
    raise AssertionError("the loop never came to rest")


async def test_no_submission_is_stranded_wherever_it_interrupts_the_loop(
    tmp_path, mock_clock, monkeypatch
):
    assert await states_of_late_submissions(tmp_path, monkeypatch) == ["final"] * 5


async def test_without_the_loop_s_last_check_a_submission_is_stranded(
    tmp_path, mock_clock, monkeypatch
):
    async def run_without_last_check(self):
        while True:
            if self.is_round_due():
                self.run_pass()
                await trio.lowlevel.checkpoint()
            await self.wakeup.sleep()

    monkeypatch.setattr(Consensus, "run", run_without_last_check)
    assert "pending" in await states_of_late_submissions(tmp_path, monkeypatch)


async def test_the_same_transaction_is_a_duplicate_at_every_stage(node, mock_clock, monkeypatch):
    transaction, during_commit, finalize = node.sign(), [], Store.finalize

    def finalize_and_resubmit(*arguments):
        finalize(*arguments)
        admitter = node.parts.dev._real_admitter
        during_commit.extend(admit_at_once(admitter, transaction))

    monkeypatch.setattr(Store, "finalize", finalize_and_resubmit)
    await node.dev("pause")
    await node.submit(transaction, wait=0)
    for state in ("pending", "included", "included", "final"):
        reply = await node.submit(transaction)
        assert (reply.status, reply["code"], reply["receipt"]["state"]) == (409, "duplicate", state)
        await node.dev("step")
    assert [refusal.code for refusal in during_commit] == ["duplicate"] * 4
    assert (reply["receipt"]["height"], reply["receipt"]["outcome"]) == (1, "ok")
    assert await node.balance(BOB) == OPENING + 1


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


async def test_entry_10_001_is_refused_and_blocks_keep_arrival_order(node, mock_clock):
    await node.dev("pause")
    sent = [node.sign(nonce) for nonce in range(10_003)]
    for at in range(0, 8000, 2000):
        await node.batch(sent[at : at + 2000], wait=0)
    await node.batch(sent[8000:9999], wait=0)
    last = await node.batch([sent[9999], sent[10_000], sent[0], sent[10_001]], wait=0)
    assert [each.get("code") for each in last] == [None, "pool_full", "duplicate", "pool_full"]
    refused = await node.submit(sent[10_002])
    assert (refused.status, refused["retryable"], refused.headers["retry-after"]) == (
        503,
        True,
        "1",
    )
    assert (await node.get("/v1/status"))["pool"] == {"size": 10_000, "capacity": 10_000}

    await node.dev("resume")
    assert (await node.look_up(sent[9999], wait=60))["outcome"] == "ok"
    blocks = [block["transactions"] for block in await node.blocks()]
    assert [len(entries) for entries in blocks] == [2000] * 5 + [0, 0]
    assert [entry["hash"] for entries in blocks for entry in entries] == [
        each.hash.hex() for each in sent[:10_000]
    ]


async def test_a_restart_forgets_the_pool_and_a_waiter_hears_unknown_at_once(tmp_path, mock_clock):
    async with live_node(tmp_path / "chain") as node:
        await node.dev("pause")
        await node.submit(transaction := node.sign(), wait=0)
    async with live_node(tmp_path / "chain") as node:
        reply = await node.look_up(transaction, wait=60)
        assert (reply.status, reply["code"]) == (404, "unknown")
        assert (await node.submit(transaction))["outcome"] == "ok"
