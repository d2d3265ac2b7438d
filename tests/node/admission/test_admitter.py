import socket
import time

import cbor2
import pytest
import trio
import trio.testing

from chain.encoding import encode
from node.admission import signatures
from node.admission.admitter import SHORT_QUEUE
from node.store.chain_store import Store
from tests.support.live import admit_at_once, settle, watch_statements
from tests.support.signing import ALICE, BOB, OPENING, address, key_of, signed, transfer


def forged(transaction):
    return encode([transaction.payload, transaction.signature[:-2] + b"\x01\x00"])


async def test_the_first_refusal_that_applies_is_the_answer(node):
    good = node.sign()
    await node.submit(good)
    await node.dev("faults", kind="pool_full", count=99)
    cases = [
        (b"\xff" * 1025, 413, "too_large"),
        (forged(signed(bytes(32))) + b"\x00", 400, "malformed"),
        (forged(signed(bytes(32))), 400, "wrong_chain"),
        (forged(good), 400, "bad_signature"),
        (good.raw, 409, "duplicate"),
        (node.sign(1).raw, 503, "pool_full"),
    ]
    for raw, status, code in cases:
        reply = await node.submit(raw)
        assert (reply.status, reply["code"], reply["retryable"]) == (status, code, status == 503)
        assert reply.headers["content-type"] == "application/problem+json"
    results = await node.batch([raw for raw, _, _ in cases])
    assert [each["code"] for each in results] == [code for _, _, code in cases]
    assert b'lull_refusals_total{code="wrong_chain"} 2.0' in (await node.get("/metrics")).body


async def test_the_door_never_judges_nonces_or_balances(node):
    await node.dev("pause")
    assert (await node.submit(node.sign(99, transfer(amount=2**62)), wait=0)).status == 202


async def test_a_transaction_twice_in_one_batch_enters_once(node):
    first, second = await node.batch([node.sign()] * 2)
    assert (first["outcome"], second["code"]) == ("ok", "duplicate")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (encode([b""] * 2001), "too_large"),
        (b"\x9b" + b"\xff" * 8, "too_large"),
        (b"", "malformed"),
        (encode(["text"]), "malformed"),
        (encode([[[]]]), "malformed"),
        (cbor2.dumps({}), "malformed"),
    ],
    ids=range(6),
)
async def test_a_bad_batch_is_refused_whole(node, body, code):
    assert (await node.post("/v1/batches", body))["code"] == code


async def test_next_nonce_steps_over_exactly_the_queued_run(node):
    await node.dev("pause")
    await node.submit(node.sign(0), wait=0)
    await node.dev("step")
    await node.batch([node.sign(2), node.sign(1), node.sign(2, sender=BOB), node.sign(4)], wait=0)
    account = await node.get(f"/v1/accounts/{address(ALICE)}")
    assert (account["nonce"], account["next_nonce"]) == (0, 2)


async def test_the_same_transaction_is_a_duplicate_at_every_stage(node, mock_clock, monkeypatch):
    transaction, during_commit, finalize = node.sign(), [], Store.finalize

    def finalize_and_resubmit(*arguments):
        finalize(*arguments)
        admitter = node.parts.dev._real_admitter
        during_commit.extend(admit_at_once(admitter, transaction))

    monkeypatch.setattr(Store, "finalize", finalize_and_resubmit)
    await node.dev("pause")
    await node.submit(transaction, wait=0)
    for state in ("pending", "included", "included", "final"):
        reply = await node.submit(transaction)
        assert (reply.status, reply["code"], reply["receipt"]["state"]) == (409, "duplicate", state)
        await node.dev("step")
    assert [refusal.code for refusal in during_commit] == ["duplicate"] * 4
    assert (reply["receipt"]["height"], reply["receipt"]["outcome"]) == (1, "ok")
    assert await node.balance(BOB) == OPENING + 1


def count_commits(node):
    def trace(sql):
        if sql == "COMMIT":
            commits.append(sql)
            time.sleep(0.01)  # A slow disk.

    commits = []
    watch_statements(node.parts.ledger.store.db, trace)
    return commits


async def test_400_payments_that_arrive_during_one_sync_share_a_few_commits(node, mock_clock):
    commits, crowd = count_commits(node), []
    for number in range(400):  # With no checkpoint, as if the node were waiting for its disk.
        raw = node.sign(sender=key_of(number)).raw
        client = socket.create_connection(("127.0.0.1", node.port))
        client.sendall(
            b"POST /v1/transactions?wait=60 HTTP/1.1\r\nhost: localhost\r\n"
            b"content-type: application/cbor\r\ncontent-length: %d\r\n\r\n%b" % (len(raw), raw)
        )
        crowd.append(trio.SocketStream(trio.socket.from_stdlib_socket(client)))
    for stream in crowd:
        async with stream:
            assert b'"state":"final"' in await stream.receive_some()
    assert len(commits) <= 10


async def test_a_group_enters_in_the_order_of_its_arrival_and_shares_one_commit(node, mock_clock):
    commits, called = count_commits(node), []

    async def submit(transaction):
        called.append(transaction.hash.hex())
        await node.parts.admitter.submit([transaction.raw])

    async with trio.open_nursery() as nursery:
        for nonce in range(signatures.INLINE_LIMIT // 2):
            for sender in (ALICE, BOB):
                nursery.start_soon(submit, node.sign(nonce, sender=sender))
    (first, *_) = await node.blocks()
    assert [entry["hash"] for entry in first["transactions"]] == called
    assert len(commits) == 1


async def test_a_group_is_already_final_when_its_requests_wake(node):
    states = []

    async def submit(nonce):
        (submission,) = await node.parts.admitter.submit([node.sign(nonce).raw])
        states.append(submission.state)

    await settle()
    async with trio.open_nursery() as nursery:
        for nonce in range(20):
            nursery.start_soon(submit, nonce)
    assert states == ["final"] * 20


@pytest.mark.parametrize(("behind", "entered"), [(SHORT_QUEUE - 1, 0), (SHORT_QUEUE, 1)])
async def test_a_checked_request_waits_for_the_others_only_in_a_short_queue(
    node, monkeypatch, behind, entered
):
    await node.dev("pause")
    checks, admitter = [], node.parts.dev._real_admitter
    monkeypatch.setattr(admitter._signatures, "start", lambda some, _: checks.extend(some))

    async def finish(some):
        for check in some:
            check.finish_inline()
        admitter._signatures._on_progress()
        await settle()

    async with trio.open_nursery() as nursery:
        for nonces in (range(1), range(1, 1 + behind)):
            nursery.start_soon(admitter.submit, [node.sign(nonce).raw for nonce in nonces])
            await settle()
        await finish(checks[:1])
        assert len(node.parts.pool) == entered
        await finish(checks[1:])
    assert len(node.parts.pool) == 1 + behind
