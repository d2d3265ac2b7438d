"""An idle node makes one block every ten minutes, and does nothing else."""

import trio
import trio.testing

from tests.support.live import settle

ONE_PAYMENT = ["transactions", "finality", "finality"]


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
