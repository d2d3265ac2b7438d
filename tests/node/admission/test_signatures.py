import os
import select
import signal
from unittest.mock import Mock

import psutil
import pytest
import trio
import trio.testing

from chain.encoding import encode
from node.admission import signatures
from tests.support.live import settle
from tests.support.signing import BOB, CAROL


def forged(transaction):
    return encode([transaction.payload, transaction.signature[:-2] + b"\x01\x00"])


def workers():
    children = psutil.Process().children()
    return [
        each
        for each in children
        if each.status() != "zombie" and "node.admission.signature_worker" in each.cmdline()
    ]


async def test_the_worker_finds_each_bad_signature_in_a_large_batch(node):
    sent = [node.sign(nonce) for nonce in range(300)]
    bad = {0, 99, 100, 299}
    results = await node.batch([forged(each) if each.nonce in bad else each for each in sent])
    assert {at for at, each in enumerate(results) if each.get("code") == "bad_signature"} == bad
    assert workers()


async def test_verdicts_reach_their_own_checks_in_any_order_and_in_any_pieces(node):
    await node.batch([node.sign(nonce) for nonce in range(300)])
    worker = node.parts.admitter._admitter._signatures._worker
    first, second, third = (signatures.Check([None] * size) for size in (2, 1, 3))
    worker._written |= {70: [first, second], 71: [third]}
    answers = bytearray()
    for byte in (71).to_bytes(8) + b"\0\1\1" + (70).to_bytes(8) + b"\1\0\1":
        answers.append(byte)
        worker._take_verdicts(answers)
    assert [each.verdicts for each in (first, second, third)] == [b"\1\0", b"\1", b"\0\1\1"]
    assert not answers and not worker._written


async def test_a_small_request_cannot_overtake_a_batch_that_is_still_being_checked(node):
    await node.batch([node.sign(nonce, sender=BOB) for nonce in range(300)])
    await node.dev("pause")
    for worker in (frozen := workers()):
        worker.suspend()
    batch, lone = [node.sign(nonce) for nonce in range(200)], node.sign(sender=CAROL)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(node.batch, batch, 0)
        await settle()
        nursery.start_soon(node.submit, lone, 0)
        await settle()
        assert len(node.parts.pool) == 0
        for worker in frozen:
            worker.resume()
    assert [attempt.transaction for attempt in node.parts.pool] == [*batch, lone]


@pytest.mark.parametrize("mishap", ["dies", "stalls"])
async def test_a_lost_worker_loses_no_transaction_and_is_replaced(node, mock_clock, mishap):
    await node.batch([node.sign(nonce) for nonce in range(300)])
    for worker in (first := workers()):
        worker.suspend()
    results = []

    async def send():
        results.extend(await node.batch([node.sign(nonce) for nonce in range(300, 600)]))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send)
        await settle()
        if mishap == "stalls":
            mock_clock.jump(signatures.STALL_SECONDS)
        for worker in first if mishap == "dies" else ():
            os.kill(worker.pid, signal.SIGKILL)
    assert [each["outcome"] for each in results] == ["ok"] * 300
    await node.batch([node.sign(nonce) for nonce in range(600, 900)])
    assert workers() and not set(workers()) & set(first)


async def test_the_checks_of_a_cancelled_request_are_dropped(node, monkeypatch):
    raws, given = [node.sign(nonce).raw for nonce in range(2000)], []
    monkeypatch.setattr(signatures, "FRAME_LIMIT", 50)
    monkeypatch.setattr(signatures, "usable_cores", lambda: 2)
    give = signatures._Worker.give
    monkeypatch.setattr(signatures._Worker, "give", lambda *to: given.extend(to[1]) or give(*to))
    with trio.CancelScope() as request:
        request.cancel()
        await node.parts.admitter.submit(raws)
    assert [each["outcome"] for each in await node.batch(raws[:300])] == ["ok"] * 300
    assert sum(len(check.claims) for check in given if check.verdicts) == 300 + 3 * 50


async def test_the_worker_starts_for_a_large_batch_and_stops_when_idle(node, mock_clock):
    await node.batch([node.sign(nonce) for nonce in range(signatures.INLINE_LIMIT)])
    assert not workers()
    await node.batch([node.sign(nonce, sender=BOB) for nonce in range(2000)])
    assert len(started := workers()) == 1
    mock_clock.jump(signatures.IDLE_SECONDS)
    await settle()
    assert await trio.to_thread.run_sync(lambda: psutil.wait_procs(started, timeout=30)[1]) == []


async def test_a_stream_of_small_groups_starts_the_worker_and_lone_transfers_do_not(
    node, monkeypatch
):
    monkeypatch.setattr(signatures, "START_UP_CLAIMS", 6)
    for nonce in range(10):
        await node.submit(node.sign(nonce))
    for nonce in range(10, 16, 2):
        await node.batch([node.sign(nonce), node.sign(nonce + 1)])
    assert not workers()
    await node.batch([node.sign(16), node.sign(17)])
    assert len(workers()) == 1


async def test_a_long_commit_is_not_taken_for_a_stalled_worker(node, mock_clock, monkeypatch):
    await node.batch([node.sign(nonce) for nonce in range(300)])
    first, give = workers(), signatures._Worker.give

    def long_commit(worker):
        select.select([worker._socket], [], [])  # Its answer comes meanwhile.
        mock_clock.jump(2 * signatures.STALL_SECONDS)

    monkeypatch.setattr(
        signatures._Worker, "give", lambda *given: (give(*given), long_commit(given[0]))
    )
    await node.batch([node.sign(nonce) for nonce in range(300, 600)])
    assert workers() == first


async def test_a_lone_signature_goes_to_the_worker_only_just_after_a_group(node, monkeypatch):
    await node.batch([node.sign(nonce) for nonce in range(signatures.START_UP_CLAIMS + 1)])
    async with trio.open_nursery() as nursery:
        for nonce in (0, 1):
            nursery.start_soon(node.parts.admitter.submit, [node.sign(nonce, sender=CAROL).raw])
    inline = Mock(wraps=signatures.is_signed_by)
    monkeypatch.setattr(signatures, "is_signed_by", inline)
    for nonce, checked_inline in enumerate([0, 1, 2]):
        assert (await node.submit(node.sign(nonce, sender=BOB)))["outcome"] == "ok"
        assert inline.call_count == checked_inline


async def test_the_worker_gets_many_small_requests_before_it_has_answered_one(node, monkeypatch):
    await node.batch([node.sign(nonce) for nonce in range(signatures.START_UP_CLAIMS + 1)])
    worker, ahead = node.parts.admitter._admitter._signatures._worker, []
    take = worker._take_verdicts
    monkeypatch.setattr(worker, "_threads", 1)
    monkeypatch.setattr(
        worker, "_take_verdicts", lambda answers: (ahead.append(worker._unanswered), take(answers))
    )
    async with trio.open_nursery() as nursery:
        for nonce in range(200):
            nursery.start_soon(node.parts.admitter.submit, [node.sign(nonce, sender=BOB).raw])
    assert (ahead[0], worker._unanswered) == (signatures.LEAST_CLAIMS_AHEAD, 0)


async def test_a_burst_of_small_requests_starts_the_worker(node):
    async with trio.open_nursery() as nursery:
        for nonce in range(signatures.INLINE_LIMIT + 1):
            nursery.start_soon(node.parts.admitter.submit, [node.sign(nonce).raw])
    assert len(workers()) == 1
