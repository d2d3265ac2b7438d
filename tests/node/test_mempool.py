"""The mempool is first in, first out, refuses when it is full, and is lost at a restart."""

from node.mempool import Mempool
from tests.support.live import live_node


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


def test_a_full_mempool_refuses_and_evicts_nothing():
    pool = Mempool()
    assert all(pool.offer(number) for number in range(10_000))
    assert not pool.offer("one too many")
    assert pool.drain(3) == [0, 1, 2]
    assert pool.offer("now there is room")
    assert pool.drain(20_000) == [*range(3, 10_000), "now there is room"]
