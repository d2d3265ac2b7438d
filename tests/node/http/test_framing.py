"""Where one request ends and the next begins. Answers are read by h11, another parser."""

import json

import h11
import pytest
import trio

from node.http import limits
from tests.support.live import settle

STATUS = b"GET /v1/status HTTP/1.1\r\nhost: localhost\r\n\r\n"


def post(*headers, path=b"/v1/transactions?wait=60", content_type=b"application/cbor"):
    lines = [b"POST %b HTTP/1.1" % path, b"host: localhost", b"content-type: " + content_type]
    return b"\r\n".join([*lines, *headers, b"", b""])


def submission(transaction, *headers):
    return post(b"content-length: %d" % len(transaction.raw), *headers) + transaction.raw


class Wire:
    def __init__(self, stream):
        self.send, self._stream, self._unread = stream.send_all, stream, b""

    async def answer(self, method="GET"):
        """The status, the headers and the body; or None if the node closes instead."""
        http, body = h11.Connection(h11.CLIENT), b""
        http.send(h11.Request(method=method, target="/", headers=[("host", "-")]))
        if not (data := self._unread or await self._stream.receive_some()):
            return None
        http.receive_data(data)
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                http.receive_data(await self._stream.receive_some())
            elif isinstance(event, h11.Data):
                body += event.data
            elif isinstance(head := event, h11.InformationalResponse):
                break
        self._unread = http.trailing_data[0]
        return head.status_code, dict(head.headers), body

    async def field(self, name):
        return json.loads((await self.answer())[2])[name]


@pytest.fixture
async def wire(node, mock_clock):
    async with await trio.open_tcp_stream("127.0.0.1", node.port) as stream:
        yield Wire(stream)


async def test_pipelined_requests_are_answered_in_order(node, wire):
    sent = [node.sign(nonce) for nonce in range(40)]
    await wire.send(b"".join(submission(each) + STATUS for each in sent))
    for number, each in enumerate(sent):
        assert await wire.field("hash") == each.hash.hex()
        assert await wire.field("final_height") == 3 * number + 1


async def test_a_request_may_arrive_byte_by_byte(node, wire):
    for byte in submission(node.sign()):
        await wire.send(bytes([byte]))
        await trio.lowlevel.checkpoint()
    assert await wire.field("outcome") == "ok"


async def test_a_chunked_body_is_joined_and_its_trailers_are_not_headers(node, wire):
    raw = node.sign().raw
    chunks = b"5;note=x\r\n%b\r\n%x\r\n%b\r\n" % (raw[:5], len(raw) - 5, raw[5:])
    trailers = b"0\r\norigin: http://evil.example\r\n\r\n"
    await wire.send(post(b"transfer-encoding: Chunked") + chunks + trailers + STATUS)
    assert await wire.field("outcome") == "ok"
    assert await wire.field("tip_height") == 3


@pytest.mark.parametrize(
    "request_bytes",
    [
        post(b"content-length: 5", b"transfer-encoding: chunked") + b"0\r\n\r\n",
        post(b"transfer-encoding: chunked", b"content-length: 5") + b"0\r\n\r\n",
        post(b"content-length: 0", b"content-length: 0"),
        post(b"content-length: 0", b"content-length: %d" % len(STATUS)),
        post(b"content-length: 0, 0"),
        post(b"content-length: +0"),
        post(b"content-length : 0"),
        post(b"transfer-encoding: gzip, chunked") + b"0\r\n\r\n",
        post(b"transfer-encoding: chunked", b"transfer-encoding: chunked") + b"0\r\n\r\n",
        post(b"transfer-encoding: chunked") + b"zz\r\n",
        post(b"transfer-encoding: chunked").replace(b"1.1", b"1.0") + b"0\r\n\r\n",
        post(b"host: evil.example"),
        b"GET /v1/status HTTP/1.1\r\n\r\n",
        b"GET http://[ HTTP/1.1\r\nhost: localhost\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\nhost: localhost\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    ],
    ids=range(16),
)
async def test_what_is_framed_in_two_ways_or_none_is_refused_and_nothing_after_it_is_read(
    wire, mock_clock, request_bytes
):
    await wire.send(STATUS + request_bytes + STATUS)
    assert (await wire.answer())[0] == 200
    status, headers, body = await wire.answer()
    assert (status, headers[b"connection"], json.loads(body)["code"]) == (
        400,
        b"close",
        "malformed",
    )
    mock_clock.autojump_threshold = 0.01
    assert await wire.answer() is None


@pytest.mark.parametrize("protocol", [b"h2c", b"websocket"])
async def test_an_upgrade_is_declined_and_its_body_is_still_a_body(node, wire, protocol):
    upgrade = b"connection: Upgrade", b"upgrade: " + protocol
    await wire.send(b"".join(submission(node.sign(nonce), *upgrade) for nonce in range(2)) + STATUS)
    assert [await wire.field("outcome") for _ in range(2)] == ["ok", "ok"]
    assert await wire.field("tip_height") == 6


@pytest.mark.parametrize(
    "flood",
    [
        b"GET /" + b"a" * 80_000,
        b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 14_000,
        b"\r\n" * 40_000,
        post(b"transfer-encoding: chunked") + b"0\r\nx: " + b"a" * 80_000,
    ],
    ids=range(4),
)
async def test_headers_past_the_limit_are_refused(wire, flood):
    await wire.send(flood)
    assert (await wire.answer())[0] == 431


async def test_headers_within_the_limit_are_read_again_and_again(wire):
    for _ in range(3):
        await wire.send(STATUS[:-2] + b"x: %b\r\n\r\n" % (b"a" * (limits.MAX_HEADER_BYTES - 100)))
        assert (await wire.answer())[0] == 200


async def test_a_client_that_expects_100_gets_it_and_then_its_answer(node, wire):
    raw = node.sign().raw
    await wire.send(post(b"expect: 100-continue", b"content-length: %d" % len(raw)))
    assert (await wire.answer())[0] == 100
    await wire.send(raw)
    assert await wire.field("outcome") == "ok"


@pytest.mark.parametrize(
    ("headers", "content_type", "status"),
    [
        ([b"content-length: 99999"], b"application/cbor", 413),
        ([b"content-length: 9"], b"text/plain", 415),
        ([b"content-length: 9", b"origin: null"], b"application/cbor", 403),
    ],
)
async def test_a_client_that_expects_100_hears_an_early_refusal_instead(
    wire, headers, content_type, status
):
    await wire.send(post(b"expect: 100-continue", *headers, content_type=content_type))
    found, headers, body = await wire.answer()
    assert (found, json.loads(body)["status"], headers[b"connection"]) == (status, status, b"close")


async def test_a_refusal_of_a_whole_request_keeps_the_connection(wire):
    await wire.send(post(b"content-length: 2", content_type=b"text/plain") + b"{}" + STATUS)
    assert [(await wire.answer())[0] for _ in range(2)] == [415, 200]


async def test_head_has_no_body_and_is_allowed_wherever_get_is(wire):
    for path in (b"/v1/status", b"/v1/events", b"/none"):
        await wire.send(STATUS.replace(b"GET /v1/status", b"HEAD " + path))
        assert (await wire.answer("HEAD"))[2] == b""
    await wire.send(post(path=b"/v1/status"))
    status, headers, _ = await wire.answer()
    assert (status, headers[b"allow"]) == (405, b"GET, HEAD")


async def test_a_target_in_absolute_form_is_served_and_its_host_is_guarded(wire):
    for host, status in ((b"localhost:7711", 200), (b"evil.example", 403)):
        await wire.send(STATUS.replace(b"/v1/status", b"http://%b/v1/pool?limit=1" % host))
        assert (await wire.answer())[0] == status


async def test_a_stream_is_not_chunked_for_http_1_0_and_asks_not_to_be_buffered(node, wire):
    await wire.send(b"GET /v1/events?after=0 HTTP/1.0\r\nhost: localhost\r\n\r\n")
    await settle()
    node.stop.set()
    _, headers, body = await wire.answer()
    assert body.startswith(b": open\n") and b"transfer-encoding" not in headers
    assert headers[b"x-accel-buffering"] == b"no"
