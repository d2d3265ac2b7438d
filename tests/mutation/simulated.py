"""The seeds that `make test` simulates, as a test each, so that some fit in a mutant's budget."""

import pytest

from tests.simulation.seeds import ROUND, simulate


@pytest.mark.parametrize("seed", range(len(ROUND)))
def test_a_seed_passes(seed):
    assert simulate(seed)["block: ok"]
