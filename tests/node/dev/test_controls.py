import h11
import pytest
import trio.testing

from chain.transaction import Acquire
from node.config import ChainConfig, Config
from node.lifecycle import create_chain
from node.store.directory import DataDirectory
from tests.support.live import live_node, settle
from tests.support.signing import ALICE, BOB, CAROL, OPENING, address, key_of, transfer


async def test_pause_stops_heartbeats_and_step_needs_it(node, mock_clock):
    assert (await node.dev("step"))["code"] == "not_paused"
    await node.dev("pause")
    mock_clock.jump(3600)
    await settle()
    assert await node.reasons() == []
    await node.dev("resume")
    await settle()
    assert await node.reasons() == ["heartbeat"]


async def test_step_runs_as_many_rounds_as_asked(node):
    await node.dev("pause")
    await node.submit(node.sign(), wait=0)
    assert (await node.dev("step", count=4))["final_height"] == 2
    assert await node.reasons() == ["transactions", "finality", "finality", "heartbeat"]
    for count in (0, 1001):
        assert (await node.dev("step", count=count))["code"] == "malformed"


async def test_time_moves_forward_makes_a_due_heartbeat_and_survives_a_restart(
    tmp_path, mock_clock
):
    async with live_node(tmp_path / "chain") as node:
        before = (await node.get("/v1/status"))["time_ms"]
        assert (await node.dev("time", seconds=86_400))["tip_height"] == 1
        assert (await node.dev("time", seconds=500))["time_ms"] == before + 86_900_000
        assert (await node.dev("time", seconds=-1))["code"] == "malformed"
        assert (await node.submit(node.sign(expires_ms=before + 60_000)))["outcome"] == "expired"
        await node.dev("time", seconds=300)
    async with live_node(tmp_path / "chain") as node:
        assert (await node.get("/v1/status"))["time_ms"] >= before + 87_200_000


async def test_the_faucet_pays_at_once_or_queues_while_paused(node):
    new = key_of("new")
    assert (await node.dev("faucet", to=address(new), amount="5"))["state"] == "final"
    assert (await node.dev("faucet", to=address(new), amount=str(2**62)))["code"] == "faucet_failed"
    await node.dev("pause")
    for _ in range(2):
        assert (await node.dev("faucet", to=address(new), amount=5))["state"] == "pending"
    await node.dev("resume")
    await settle()
    assert await node.balance(new) == 15


async def test_a_revert_restores_everything_any_number_of_times_in_any_order(node, mock_clock):
    async def picture():
        paths = ["", "/effects", "/leases", "/history"]
        reads = [f"/v1/accounts/{address(ALICE)}{path}" for path in paths]
        return [(await node.get(path)).body for path in [*reads, "/v1/status", "/v1/checkpoint"]]

    await node.dev("pause")
    await node.submit(node.sign(0, transfer(key="a")), wait=0)
    await node.dev("step")
    await node.submit(queued := node.sign(1, Acquire("job", "me", 60_000)), wait=0)
    early, early_picture = (await node.dev("snapshots"))["id"], await picture()
    for _ in range(3):
        await node.dev("step")
    await node.dev("time", seconds=3600)
    late, late_picture = (await node.dev("snapshots"))["id"], await picture()
    assert early_picture != late_picture
    for number, expected in ((early, early_picture), (late, late_picture), (early, early_picture)):
        await node.dev(f"snapshots/{number}/revert")
        assert await picture() == expected
    await node.dev("resume")
    assert (await node.look_up(queued, wait=60))["outcome"] == "ok"
    assert (await node.dev("snapshots/99/revert"))["code"] == "unknown"


async def test_a_revert_tells_open_waiters_and_streams(node):
    number = (await node.dev("snapshots"))["id"]
    await node.dev("pause")
    waiter = await node.begin(
        "POST", "/v1/transactions?wait=60", node.sign().raw, {"content-type": "application/cbor"}
    )
    stream = await node.begin("GET", "/v1/events")
    await settle()
    await node.dev(f"snapshots/{number}/revert")
    assert (await waiter.reply())["code"] == "reverted"
    assert b"\nevent: reverted\n" in (await stream.reply()).body


async def test_each_fault_strikes_as_often_as_asked(node):
    await node.dev("faults", kind="lose_reply", count=1)
    with pytest.raises(h11.RemoteProtocolError):
        await node.submit(lost := node.sign(0))
    assert (await node.look_up(lost, wait=60))["outcome"] == "ok"

    await node.dev("faults", kind="forget", count=1)
    assert (await node.submit(forgotten := node.sign(1)))["state"] == "pending"
    assert (await node.look_up(forgotten))["code"] == "unknown"

    await node.dev("faults", kind="pool_full", count=2)
    assert [(await node.submit(forgotten)).status for _ in range(3)] == [503, 503, 200]
    assert await node.balance(BOB) == OPENING + 2


async def test_a_real_chain_has_no_dev_route(tmp_path, mock_clock):
    owner = address(key_of("owner"))
    config = Config(ChainConfig(name="real", fee_account=owner, balances={owner: "5"}))
    create_chain(DataDirectory(tmp_path / "real"), config)
    async with live_node(tmp_path / "real", dev=False) as node:
        for control in (
            "pause",
            "resume",
            "step",
            "reorg",
            "time",
            "faucet",
            "snapshots",
            "snapshots/1/revert",
            "faults",
            "reset",
        ):
            assert (await node.dev(control)).status == 404
        assert b"/v1/dev" not in (await node.get("/openapi.json")).body
        assert await node.balance(CAROL) == 0


@pytest.mark.parametrize("control", ["reset", "reorg"])
async def test_a_wait_that_begins_just_after_its_transaction_is_undone_ends_at_once(node, control):
    await node.dev("pause")
    admitted = await node.parts.admitter.submit([node.sign().raw])
    await node.dev("step")
    await node.dev(control)
    with trio.testing.assert_no_checkpoints():
        await node.parts.waiters.until_settled(admitted, seconds=0)
    assert admitted[0].receipt().state == "pending"
