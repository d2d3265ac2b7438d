import pytest

from chain import execution
from chain.moves import moves_of
from node.http.routes import accounts
from node.store.chain_store import Store
from tests.simulation.seeds import RESTORE_EVERY, simulate
from wallet.delivery import verdict
from wallet.delivery.outbox import Outbox
from wallet.delivery.outbox.paid_log import PaidLog


@pytest.mark.parametrize("first", range(0, 48, 8))
def test_a_quick_set_of_seeds(first):
    for seed in range(first, first + 8):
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


def pay_only_the_first_leg(monkeypatch):
    monkeypatch.setattr(execution, "moves_of", lambda *of: moves_of(*of)[: 2 if of[1] else 1])


def keep_no_record_of_what_paid(monkeypatch):
    monkeypatch.setattr(PaidLog, "read", lambda log: [])


def pay_before_cancelling_again(monkeypatch):
    monkeypatch.setattr(Outbox, "lost_cancels", lambda *arguments: [])


def take_any_cursor(monkeypatch):
    monkeypatch.setattr(accounts, "position_of", lambda _, cursor: int(cursor.split("-")[0]))


ANY, RESTORES = range(200), range(RESTORE_EVERY - 1, 800, RESTORE_EVERY)


@pytest.mark.parametrize(
    ("plant", "seeds"),
    [
        (ignore_fences, ANY),
        (forget_stored_keys, ANY),
        (take_silence_for_failure, range(115, 600)),  # Few seeds catch this, and 115 is one.
        (pay_only_the_first_leg, ANY),
        (keep_no_record_of_what_paid, RESTORES),
        (pay_before_cancelling_again, RESTORES[RESTORES.index(279) :]),
        (take_any_cursor, RESTORES),
    ],
)
def test_a_planted_bug_is_caught_and_its_seed_is_printed(monkeypatch, plant, seeds):
    plant(monkeypatch)
    with pytest.raises(Exception, match=r"make simulate ARGS='--seed \d+'"):
        for seed in seeds:
            simulate(seed)
