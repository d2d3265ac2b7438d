"""Clients that stall, leave, stop reading or ask for too much. The clock moves only by hand."""

import socket
from contextlib import suppress

import pytest
import trio

from chain.encoding import encode
from node.http import limits
from tests.support.live import live_node, settle

CBOR = {"content-type": "application/cbor"}


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in {
        "MAX_WAITERS": 2,
        "MAX_STREAMS": 2,
        "MAX_REQUEST_BYTES": 100_000,
        "MAX_BATCH_ITEMS": 150,
    }.items():
        monkeypatch.setattr(limits, name, value)


async def test_a_body_past_the_limit_is_refused_before_it_is_sent(node, mock_clock):
    exchange = await node.begin(
        "POST", "/v1/batches", headers={**CBOR, "content-length": str(10**10)}
    )
    assert (await exchange.next()).status_code == 413


async def test_a_client_that_sends_all_of_a_huge_body_still_reads_its_refusal(node, mock_clock):
    assert (await node.post("/v1/batches", bytes(20 * 2**20)))["code"] == "too_large"


async def test_a_chunked_body_is_cut_off_at_the_limit(node, mock_clock):
    stream = await trio.open_tcp_stream("127.0.0.1", node.port)
    head = (
        b"POST /v1/transactions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/cbor\r\n"
    )
    await stream.send_all(
        head + b"transfer-encoding: chunked\r\n\r\n" + (b"200\r\n" + bytes(512) + b"\r\n") * 5
    )
    assert (await stream.receive_some()).startswith(b"HTTP/1.1 413")


async def test_the_largest_batch_fits(node, mock_clock):
    results = (await node.post("/v1/batches", encode([bytes(1024)] * 2000)))["results"]
    assert [each["code"] for each in results] == ["malformed"] * 2000


async def test_a_stalled_body_and_stalled_headers_are_dropped(node, mock_clock):
    body = await node.begin("POST", "/v1/transactions", b"\x82", {**CBOR, "content-length": "200"})
    headers = await trio.open_tcp_stream("127.0.0.1", node.port)
    await headers.send_all(b"GET /v1/status HTTP/1.1\r\nhost: loc")
    await settle()
    mock_clock.jump(limits.BODY_SECONDS)
    assert (await body.next()).status_code == 408
    assert await headers.receive_some() == b""


@pytest.mark.parametrize("path", ["/v1/events", "/v1/transactions/{}?wait=60"])
async def test_waiters_and_streams_are_limited_and_freed_when_their_client_leaves(
    small_limits, tmp_path, mock_clock, path
):
    async with live_node(tmp_path / "chain") as node:
        await node.dev("pause")
        await node.submit(transaction := node.sign(), wait=0)
        path = path.format(transaction.hash.hex())
        for _ in range(2):
            held = [await node.begin("GET", path) for _ in range(2)]
            await settle()
            assert (await node.get(path))["code"] == "busy"
            assert (await node.get("/v1/status")).status == 200
            await held[0].stream.send_all(b"GET /v1/status HTTP/1.1\r\n")  # Pipelined.
            await settle()
            for exchange in held:
                await exchange.stream.aclose()
            await settle()
            mock_clock.jump(1)
            await settle()
        waiting = await node.begin("GET", path)
        await node.dev("resume")
        assert (await waiting.next()).status_code == 200


async def test_large_bodies_share_a_cap_that_a_lone_payment_never_meets(
    small_limits, tmp_path, mock_clock
):
    async with live_node(tmp_path / "chain") as node:
        hog = await node.begin(
            "POST", "/v1/batches", bytes(99_000), {**CBOR, "content-length": "200000"}
        )
        await settle()
        batch = encode([node.sign(nonce).raw for nonce in range(1, 100)])
        assert (await node.post("/v1/batches", batch))["code"] == "busy"
        assert (await node.submit(node.sign(0)))["outcome"] == "ok"
        await hog.stream.aclose()
        await settle()
        assert (await node.post("/v1/batches", batch)).status == 200


async def test_tiny_batches_of_many_items_share_a_cap_too(small_limits, tmp_path, mock_clock):
    async with live_node(tmp_path / "chain") as node:
        await node.dev("pause")
        batch = encode([node.sign().raw] + [b""] * 99)
        waiting = await node.begin("POST", "/v1/batches?wait=60", batch, CBOR)
        await settle()
        assert (await node.post("/v1/batches", batch))["code"] == "busy"
        await node.dev("resume")
        await waiting.reply()
        assert (await node.post("/v1/batches", batch)).status == 200


async def test_neither_a_payment_nor_its_proof_waits_for_a_crowd_of_readers(
    node, mock_clock, monkeypatch
):
    await node.submit(node.sign(0))
    reads, read = [], node.parts.ledger.block

    def slow_read(height):
        reads.append(height)
        mock_clock.jump(0.02)
        return read(height)

    monkeypatch.setattr(node.parts.ledger, "block", slow_read)
    crowd = [await node.begin("GET", "/v1/blocks/1") for _ in range(20)]
    assert (await node.submit(lone := node.sign(1)))["outcome"] == "ok"
    assert (await node.get(f"/v1/transactions/{lone.hash.hex()}/proof")).status == 200
    assert len(reads) == 1

    await node.batch(large := [node.sign(nonce) for nonce in range(2, 102)])
    mock_clock.autojump_threshold = 0.01
    assert (await node.get(f"/v1/transactions/{large[0].hash.hex()}/proof")).status == 200
    assert len(reads) <= 3
    assert {(await reader.reply()).status for reader in crowd} == {200}


STATUS = b"GET /v1/status HTTP/1.1\r\nhost: localhost\r\n\r\n"


async def answers(stream):
    with suppress(trio.BrokenResourceError):
        await stream.send_all(STATUS)
        return (await stream.receive_some()).startswith(b"HTTP/1.1 200")
    return False


async def test_busy_connections_past_the_limit_are_told_so_and_closed_ones_make_room(
    node, mock_clock, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_CONNECTIONS", 3)
    busy = [await node.begin("GET", "/v1/events") for _ in range(3)]
    await settle()
    assert (await node.get("/v1/status"))["code"] == "busy"
    await busy[0].stream.aclose()
    await settle()
    mock_clock.jump(1)
    for _ in range(10):
        await settle()
        assert (await node.get("/v1/status")).status == 200


async def test_at_the_limit_the_longest_idle_connection_gives_way(node, mock_clock, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONNECTIONS", 3)
    first, second, third = [await trio.open_tcp_stream("127.0.0.1", node.port) for _ in range(3)]
    for stream in (first, second, third, first):
        assert await answers(stream)
    assert (await node.submit(node.sign()))["outcome"] == "ok"
    assert [await answers(each) for each in (first, second, third)] == [True, False, True]


async def test_a_kept_connection_may_idle_for_over_a_minute_but_not_dawdle_in_a_request(
    node, mock_clock
):
    kept, begun = [await trio.open_tcp_stream("127.0.0.1", node.port) for _ in range(2)]
    assert await answers(kept) and await answers(begun)
    mock_clock.jump(61)
    assert await answers(kept)
    await begun.send_all(STATUS[:5])
    await settle()
    mock_clock.jump(limits.HEADERS_SECONDS)
    assert await begun.receive_some() == b""
    mock_clock.jump(limits.IDLE_SECONDS)
    assert await kept.receive_some() == b""


async def test_a_busy_connection_is_held_to_its_latest_deadline_and_to_no_earlier_one(
    node, mock_clock
):
    stream = await trio.open_tcp_stream("127.0.0.1", node.port)
    for _ in range(4):
        assert await answers(stream) and await answers(stream)
        mock_clock.jump(limits.IDLE_SECONDS - 1)
        await settle()
    mock_clock.jump(1)
    assert await stream.receive_some() == b""


async def reader_that_has_stopped(node):
    await node.batch([node.sign(nonce) for nonce in range(2000)])
    stream = await trio.open_tcp_stream("127.0.0.1", node.port)
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    await stream.send_all(b"GET /v1/blocks/1 HTTP/1.1\r\nhost: localhost\r\n\r\n" * 12)
    await settle()
    return stream


async def test_a_client_that_stops_reading_is_dropped(node, mock_clock, monkeypatch):
    stream = await reader_that_has_stopped(node)
    monkeypatch.setattr(limits, "MAX_CONNECTIONS", 1)
    assert (await node.get("/v1/status")).status == 503
    mock_clock.jump(limits.SEND_SECONDS)
    await settle()
    assert (await node.get("/v1/status")).status == 200
    await stream.aclose()


async def test_no_client_can_delay_shutdown_and_waiters_are_answered(node, mock_clock):
    stream = await reader_that_has_stopped(node)
    await node.dev("pause")
    waiter = await node.begin("POST", "/v1/transactions?wait=60", node.sign(2000).raw, CBOR)
    stalled = await node.begin(
        "POST", "/v1/transactions", b"\x82", {**CBOR, "content-length": "200"}
    )
    await settle()
    node.stop.set()
    assert (await waiter.reply())["state"] == "pending"
    await settle()
    mock_clock.jump(limits.SHUTDOWN_SECONDS)
    await node.stopped.wait()
    assert await stalled.stream.receive_some() == b""
    await stream.aclose()


@pytest.mark.parametrize(
    "junk",
    [
        b"\x16\x03\x01\x02\x00" + bytes(50) + b"\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 50,
        b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n",
        b"GET / HTTP/1.1\r\nhost: localhost\r\nupgrade: h2c\r\nhttp2-settings: \xff\r\n\r\n",
        b"GET /%ff%00?\xff HTTP/1.1\r\nhost: localhost\r\n\r\n",
        b"GET / HTTP/1.0\r\n\r\n",
        b"HEAD /v1/events HTTP/1.1\r\nhost: localhost\r\n\r\n",
        b"GET / HTTP/1.1\r\nx: " + b"a" * 100_000,
    ],
    ids=range(8),
)
async def test_junk_on_the_socket_gives_no_500_and_no_traceback(node, mock_clock, junk, caplog):
    async with await trio.open_tcp_stream("127.0.0.1", node.port) as stream:
        await stream.send_all(junk)
        with suppress(trio.BrokenResourceError):
            assert b" 500 " not in await stream.receive_some()
    await settle()
    assert (await node.get("/v1/status")).status == 200
    assert "Traceback" not in caplog.text
