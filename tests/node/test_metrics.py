import re
import select
import shutil

import trio.testing
from prometheus_client.parser import text_string_to_metric_families

from node.consensus.proposer import Proposer
from node.consensus.wakeup import Wakeup
from node.metrics import REPORT_DELAY_SECONDS, Reporter
from tests.support.signing import key_of


async def test_metrics_give_the_time_of_the_last_block_and_the_free_disk(node, tmp_path):
    await node.submit(node.sign())
    families = text_string_to_metric_families((await node.get("/metrics")).body.decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    newest = (await node.blocks())[-1]
    assert round(1000 * values["lull_last_block_timestamp_seconds"]) == newest["time_ms"]
    assert 0 < values["lull_disk_free_bytes"] <= shutil.disk_usage(tmp_path).total


async def test_a_block_that_is_made_before_the_reporter_runs_is_logged_at_once(
    node, tmp_path, nursery, caplog
):
    parts = node.parts
    reporter = Reporter(parts.ledger, parts.pool, Wakeup(), parts.clock, tmp_path)
    proposer = Proposer(key_of("validator"), parts.clock)
    heartbeat = proposer.propose(parts.ledger.tip_at_final(), [], even_if_empty=True)
    reporter.committed([heartbeat], [])
    with caplog.at_level("INFO"):
        nursery.start_soon(reporter.run)
        await trio.testing.wait_all_tasks_blocked()
    assert "block 1" in caplog.text


async def test_commits_in_quick_succession_are_logged_whole_and_in_few_writes(
    node, mock_clock, caplog
):
    with caplog.at_level("INFO"):
        for nonce in range(30):
            await node.submit(node.sign(nonce))
        mock_clock.jump(REPORT_DELAY_SECONDS)
        await trio.testing.wait_all_tasks_blocked()
    writes = [each.getMessage() for each in caplog.records if each.name == "node.metrics"]
    heights = re.findall(r"block (\d+) ", "\n".join(writes))
    assert heights == [str(height) for height in range(1, 91)]
    assert 1 < len(writes) < 30 and max(map(len, writes)) < select.PIPE_BUF
