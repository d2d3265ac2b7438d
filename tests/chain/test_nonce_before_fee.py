"""The nonce is checked at block time, before any fee, so a replayed transaction costs nothing."""

import pytest

from chain.transaction import Fence
from tests.support.memory_chain import MemoryChain
from tests.support.signing import ALICE, BOB, CAROL, transfer


@pytest.fixture
def chain():
    return MemoryChain({ALICE: 1000, CAROL: 9})


@pytest.mark.parametrize("version", [1, 2])
def test_replaying_a_transaction_cannot_drain_its_sender(chain, version):
    paid = chain.run(transfer(amount=100, key="k"), nonce=0, version=version)
    replays = [chain.run(transfer(amount=100, key="k"), nonce=0, version=version) for _ in range(3)]
    assert (paid.outcome, paid.fee) == ("ok", 10)
    assert {(each.outcome, each.fee) for each in replays} == {("nonce_too_low", 0)}
    assert chain.balance(ALICE) == 1000 - 100 - 10


def test_free_failures_apply_in_order_and_touch_nothing(chain):
    chain.run(transfer(amount=990))
    before = dict(chain.state.accounts), chain.state.size
    body = transfer(amount=5000, fence=Fence("none", 1))
    assert chain.outcome(body, nonce=0, expires_ms=999) == "expired"
    assert chain.outcome(body, nonce=0, expires_ms=1000) == "nonce_too_low"
    assert chain.outcome(body, nonce=2) == "nonce_too_high"
    assert chain.outcome(body, nonce=1) == "fee_unaffordable"
    assert (chain.state.accounts, chain.state.size) == before


def test_a_free_failure_creates_no_account(chain):
    assert chain.outcome(transfer(), sender=BOB) == "fee_unaffordable"
    assert chain.state.account(BOB.public) is None
