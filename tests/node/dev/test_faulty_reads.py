import h11
import pytest

from tests.support.live import until_parked
from tests.support.signing import BOB, OPENING, address

ACCOUNT = f"/v1/accounts/{address(BOB)}"


async def assert_is_cut(exchange):
    with pytest.raises(h11.RemoteProtocolError):
        await exchange.reply()


async def test_fail_read_strikes_reads_alone_and_as_often_as_asked(node):
    await node.dev("faults", kind="fail_read", count=3)
    assert (await node.submit(node.sign()))["outcome"] == "ok"
    assert (await node.dev("faucet", to=address(BOB), amount=1))["outcome"] == "ok"
    for spared in ("/v1/genesis", "/metrics", "/"):
        assert (await node.get(spared)).status == 200
    for path in (ACCOUNT, "/v1/blocks/1", "/v1/events"):
        reply = await node.get(path)
        assert (reply.status, reply["code"], reply["retryable"]) == (503, "storage_failed", True)
    assert await node.balance(BOB) == OPENING + 2


async def test_a_read_leaves_the_faults_of_submissions_alone(node):
    await node.dev("faults", kind="pool_full")
    assert (await node.get(ACCOUNT)).status == 200
    assert (await node.submit(node.sign()))["code"] == "pool_full"


async def test_a_delayed_answer_is_stale_and_holds_up_no_other(node, mock_clock):
    await node.dev("faults", kind="delay", count=2, seconds=5)
    late = [await node.begin("GET", path) for path in (ACCOUNT, "/v1/blocks/1")]
    await until_parked(node, 2)
    await node.submit(node.sign())
    assert (await node.get("/v1/blocks/1")).status == 200
    mock_clock.jump(5)
    assert (await late[0].reply())["balance"] == str(OPENING)
    assert (await late[1].reply())["code"] == "unknown"


async def test_only_a_delay_takes_seconds(node):
    for body in ({"kind": "forget", "seconds": 1}, {"kind": "delay", "seconds": 61}):
        assert (await node.dev("faults", **body))["code"] == "malformed"


@pytest.mark.parametrize("path", ["/v1/events", f"{ACCOUNT}/deposits?wait=60"])
async def test_drop_stream_cuts_an_open_stream_and_then_the_next(node, path):
    first = await node.begin("GET", path)
    await until_parked(node, 1)
    assert (await node.dev("faults", kind="drop_stream", count=2)).json == {"drop_stream": 1}
    await assert_is_cut(first)
    assert (await node.get(f"{ACCOUNT}/deposits")).status == 200
    await assert_is_cut(await node.begin("GET", path))

    third = await node.begin("GET", path)
    await until_parked(node, 1)
    await node.submit(paid := node.sign())
    assert (await third.next()).status_code == 200
    heard = b""
    while paid.hash.hex().encode() not in heard:
        heard += (await third.next()).data
