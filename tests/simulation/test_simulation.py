from dataclasses import replace

import pytest

from tests.simulation.planting import SEEDS
from tests.simulation.plants import PLANTS
from tests.simulation.seeds import ROUND, simulate
from wallet.send.preparing import untidy_key


@pytest.mark.parametrize("first", range(2))
def test_each_story_and_drill_passes_once(first):
    for seed in range(first, len(ROUND), 2):
        assert simulate(seed)["block: ok"]


@pytest.mark.parametrize("seed", [0, len(ROUND) - 1])
def test_a_seed_replays_exactly(seed):
    first, again, other = [], [], []
    assert simulate(seed, first) == simulate(seed, again) != simulate(seed + 1, other)
    assert first == again != other


@pytest.mark.slow
@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.name)
def test_a_planted_fault_is_caught_and_its_seed_is_printed(plant):
    seed, error = plant.first_catch([plant.seed, *SEEDS])
    assert seed in SEEDS
    assert f"Replay it with: make simulate ARGS='--seed {seed}'" in error.__notes__


def test_a_plant_in_code_that_never_runs_fails():
    with pytest.raises(AssertionError, match="no longer applies"):
        replace(PLANTS[0], target=untidy_key).first_catch([0])


def test_a_plant_that_only_crashes_is_not_called_caught():
    def crash(real, *arguments):
        raise TypeError("Its arguments have changed.")

    with pytest.raises(AssertionError, match=r"No seed caught crash.*arguments have changed"):
        replace(PLANTS[0], fault=crash).first_catch([0])
