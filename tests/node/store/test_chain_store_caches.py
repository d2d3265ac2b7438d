"""The store's caches may be emptied at any moment, also in the middle of a commit."""

import pytest

from node.store import chain_store
from tests.support.signing import transfer


@pytest.mark.parametrize("size", [1, 2, 5])
async def test_commits_need_nothing_that_only_a_cache_holds(node, monkeypatch, size):
    for cache in ("MAX_CACHED_SUBTREES", "MAX_CACHED_ACCOUNTS", "MAX_CACHED_KEYS"):
        monkeypatch.setattr(chain_store, cache, size)
    for number in range(8):
        receipt = await node.submit(node.sign(0, transfer(key=str(number)), version=2))
        assert receipt["outcome"] == "ok"
    node.parts.ledger.store.check_log(node.parts.ledger.final)
