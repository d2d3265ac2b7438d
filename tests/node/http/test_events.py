import json

from tests.support.live import settle


async def read_events(stream, count):
    assert (await stream.next()).status_code == 200
    assert (await stream.next()).data.startswith(b": open\n")
    text, seen = bytearray(), 0
    while seen < count:
        text += (await stream.next()).data
        seen += text.endswith(b"\n\n")
    events = [
        dict(line.split(": ", 1) for line in each.split("\n"))
        for each in text.decode().split("\n\n")[:count]
    ]
    return [(event["id"], json.loads(event["data"])) for event in events]


async def test_each_final_block_comes_once_and_in_order(node):
    await node.submit(node.sign(0))
    live, from_start = (
        await node.begin("GET", "/v1/events"),
        await node.begin("GET", "/v1/events?after=0"),
    )
    await settle()
    await node.submit(node.sign(1))
    final = [
        (f"{block['height']}:{block['hash']}", block)
        for block in await node.blocks()
        if block["final"]
    ]
    assert await read_events(from_start, 4) == final
    assert await read_events(live, 3) == final[1:]


async def test_a_stream_from_now_says_where_that_is_in_an_event_that_no_client_ignores(node):
    stream, here = await node.begin("GET", "/v1/events"), f"0:{node.chain_id.hex()}"
    await stream.next()
    event = f'event: position\nid: {here}\ndata: {{"after":"{here}"}}\n\n'
    assert (await stream.next()).data.decode() == f": open\n{event}"


async def test_a_stream_that_is_given_a_position_begins_with_no_event(node):
    for query, headers in (("?after=0", {}), ("", {"last-event-id": "0"})):
        stream = await node.begin("GET", f"/v1/events{query}", headers=headers)
        await stream.next()
        assert (await stream.next()).data == b": open\n\n"


async def test_a_stream_resumes_only_from_an_id_that_the_chain_has(node):
    for nonce in range(2):
        await node.submit(node.sign(nonce))
    second = (await node.blocks())[1]["hash"]
    stream = await node.begin("GET", "/v1/events?after=0", headers={"last-event-id": f"2:{second}"})
    assert [block["height"] for _, block in await read_events(stream, 2)] == [3, 4]
    for event_id, code in (
        (f"3:{second}", "unknown_block"),
        ("5", "unknown_block"),
        ("x", "malformed"),
    ):
        assert (await node.get(f"/v1/events?after={event_id}"))["code"] == code


async def test_a_reader_that_stalls_holds_up_nothing_and_catches_up_from_the_store(node):
    stream = await node.begin("GET", "/v1/events")
    await settle()
    for batch in range(8):  # About 8 MB of events, which no socket buffer holds.
        results = await node.batch([node.sign(2000 * batch + at) for at in range(2000)])
        assert results[-1]["state"] == "final"
    assert [block["height"] for _, block in await read_events(stream, 22)] == list(range(1, 23))


async def test_metrics_count_what_happened(node):
    await node.batch([node.sign(0), node.sign(5)])
    lines = (await node.get("/metrics")).body.decode().splitlines()
    assert {
        "lull_tip_height 3.0",
        "lull_final_height 1.0",
        "lull_pool_size 0.0",
        'lull_outcomes_total{code="ok"} 1.0',
        'lull_outcomes_total{code="nonce_too_high"} 1.0',
        'lull_wakeups_total{trigger="submit"} 1.0',
        "lull_finality_seconds_count 2.0",
    } <= set(lines)
