"""Turns at an account's next nonce. The clock stands still unless a test moves it."""

import json

import pytest

from node.tracking.turns import TURN_SECONDS
from tests.support.live import settle
from tests.support.signing import ALICE, BOB, address, key_of


async def begin(node, route="turn", who=ALICE, **body):
    path, content = f"/v1/accounts/{address(who)}/{route}", json.dumps(body).encode()
    exchange = await node.begin("POST", path, content, {"content-type": "application/json"})
    await settle()
    return exchange


async def answer(exchange):
    async with exchange.stream:
        return (await exchange.reply()).json


async def take(node, who=ALICE):
    return await answer(await begin(node, who=who, wait=60))


async def are_waiting(*exchanges):
    await settle()
    return not any(each.stream.socket.is_readable() for each in exchanges)


@pytest.mark.parametrize("is_paused", [False, True])
async def test_turns_come_in_order_each_once_the_last_nonce_is_used(node, mock_clock, is_paused):
    if is_paused:
        await node.dev("pause")
    assert await take(node) == {"nonce": 0}
    line = [await begin(node, wait=60) for _ in range(3)]
    assert await take(node, BOB) == {"nonce": 0}
    for nonce in range(3):
        assert await are_waiting(*line)
        await node.submit(node.sign(nonce), wait=0)
        assert await answer(line.pop(0)) == {"nonce": nonce + 1}


async def test_only_its_own_nonce_ends_a_turn_and_the_door_asks_for_none(node, mock_clock):
    await node.submit(node.sign(0))
    assert await take(node) == {"nonce": 1}
    second = await begin(node, wait=60)
    assert (await node.submit(node.sign(7)))["outcome"] == "nonce_too_high"
    assert await answer(await begin(node, "turn/pass", nonce=0)) == {}
    assert await are_waiting(second)
    await answer(await begin(node, "turn/pass", nonce=1))
    assert await answer(second) == {"nonce": 1}


async def test_a_turn_lapses_and_one_who_runs_out_of_time_takes_none(node, mock_clock):
    await take(node)
    hasty, patient = [await begin(node, wait=wait) for wait in (TURN_SECONDS / 2, 60)]
    mock_clock.jump(TURN_SECONDS * 0.75)
    assert await answer(hasty) == {} and await are_waiting(patient)
    mock_clock.jump(TURN_SECONDS)
    assert await answer(patient) == {"nonce": 0}


async def test_nothing_is_kept_of_lapsed_turns(node, mock_clock):
    for number in range(50):
        await node.parts.turns.take(key_of(number).public, 1)
    mock_clock.jump(TURN_SECONDS)
    await take(node)
    assert ([*node.parts.turns._given], [*node.parts.turns._lines]) == ([ALICE.public], [])


async def test_a_line_does_not_hold_up_a_stop(node, mock_clock):
    await take(node)
    line = [await begin(node, wait=60) for _ in range(3)]
    node.stop.set()
    assert [await answer(each) for each in line] == [{"nonce": 0}] * 3
    await node.stopped.wait()
