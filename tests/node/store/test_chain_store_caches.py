"""The store's caches may be emptied at any moment, also in the middle of a commit."""

import pytest

from node.store import chain_store
from tests.support.signing import ALICE, address, transfer


@pytest.mark.parametrize("size", [1, 2, 5])
async def test_commits_need_nothing_that_only_a_cache_holds(node, monkeypatch, size):
    for cache in ("MAX_CACHED_SUBTREES", "MAX_CACHED_ACCOUNTS", "MAX_CACHED_KEYS"):
        monkeypatch.setattr(chain_store, cache, size)
    for number in range(8):
        receipt = await node.submit(node.sign(0, transfer(key=str(number)), version=2))
        assert receipt["outcome"] == "ok"
    node.parts.ledger.store.check_log(node.parts.ledger.final)


async def test_a_key_that_is_too_long_to_be_used_is_not_remembered(node):
    reply = await node.get(f"/v1/accounts/{address(ALICE)}/briefing?key={'k' * 60_000}&key=short")
    assert reply.status == 200
    assert [len(key) for *_, key in node.parts.ledger.store._unused_keys] == [len("short")]
