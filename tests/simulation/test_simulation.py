import pytest

from chain import execution
from node.store.chain_store import Store
from tests.simulation.story import simulate
from wallet.delivery import verdict


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_a_quick_set_of_seeds(first):
    for seed in range(first, first + 10):
        _, outcomes = simulate(seed)
        assert outcomes["ok"]


def test_a_seed_replays_exactly():
    assert simulate(3) == simulate(3) != simulate(4)


def ignore_fences(monkeypatch):
    monkeypatch.setattr(execution, "_fence_failure", lambda *arguments: None)


def forget_stored_keys(monkeypatch):
    monkeypatch.setattr(Store, "effect", lambda *arguments: None)


def take_silence_for_failure(monkeypatch):
    monkeypatch.setattr(verdict, "is_dead", lambda *arguments: True)


@pytest.mark.parametrize("plant", [ignore_fences, forget_stored_keys, take_silence_for_failure])
def test_a_planted_bug_is_caught_and_its_seed_is_printed(monkeypatch, plant):
    plant(monkeypatch)
    with pytest.raises(Exception, match=r"make simulate ARGS='--seed \d+'"):
        for seed in range(200):
            simulate(seed)
