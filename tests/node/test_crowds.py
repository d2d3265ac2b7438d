"""Many clients at once, each with one transfer."""

import socket
import time

import trio

from node.admission import signatures
from tests.support.live import watch_statements
from tests.support.signing import ALICE, BOB, key_of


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
