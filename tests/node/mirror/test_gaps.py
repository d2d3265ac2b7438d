"""Blocks that were deleted from the middle of a mirror."""

import pytest

from node.mirror import gaps, history
from tests.node.mirror.nodes import A, B, active, pay_with_mirror, refusal_of
from tests.support.ledgers import SHOP

pytestmark = pytest.mark.usefixtures("a_chain_and_its_backup")


@pytest.mark.parametrize(
    ("harm", "height"),
    [("TRUNCATE lull_blocks", 1), ("DELETE FROM lull_blocks WHERE height IN (5, 8)", 5)],
)
async def test_deleted_blocks_are_noticed_at_a_start_and_promote_puts_them_back(
    postgres, monkeypatch, harm, height
):
    await pay_with_mirror(A, range(3))
    postgres.run(harm)
    monkeypatch.setattr(gaps, "HEIGHTS_PER_COUNT", 4)
    monkeypatch.setattr(history, "PAGE_BLOCKS", 3)
    for path, promote in ((A, False), (B, True)):
        assert f"damaged at height {height}: the block is missing" in await refusal_of(
            path, promote=promote
        )
    await pay_with_mirror(A, [], promote=True)
    async with active(B) as node:
        assert await node.balance(SHOP) == 300
