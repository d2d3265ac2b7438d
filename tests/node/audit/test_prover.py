"""Where the prover finds a block's transactions."""

from tests.support.live import watch_statements


async def test_the_newest_final_block_is_proved_from_memory_just_as_from_the_store(node):
    receipts = await node.batch([node.sign(nonce) for nonce in range(5)])
    path, prover = f"/v1/transactions/{receipts[3]['hash']}/proof", node.parts.prover
    header = node.parts.ledger.final.header
    statements = []
    watch_statements(node.parts.ledger.store.db, statements.append)
    assert prover._transactions_tree(header)[0].size == 5 and not statements
    from_memory = await node.get(path)

    await node.submit(node.sign(5))
    prover._trees.clear()
    assert (await node.get(path))["proof"] == from_memory["proof"]
