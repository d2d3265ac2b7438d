import shutil

from prometheus_client.parser import text_string_to_metric_families


async def test_metrics_give_the_time_of_the_last_block_and_the_free_disk(node, tmp_path):
    await node.submit(node.sign())
    families = text_string_to_metric_families((await node.get("/metrics")).body.decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    newest = (await node.blocks())[-1]
    assert round(1000 * values["lull_last_block_timestamp_seconds"]) == newest["time_ms"]
    assert 0 < values["lull_disk_free_bytes"] <= shutil.disk_usage(tmp_path).total
