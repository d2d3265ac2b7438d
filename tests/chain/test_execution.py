from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chain.execution import fee_charged
from chain.moves import Move
from chain.outcome import FREE_FAILURES
from chain.transaction import Acquire, Cancel, Fence, Hold, Release, Renew, Settle
from tests.support.memory_chain import FEE_KEY, MemoryChain
from tests.support.signing import ALICE, BOB, CAROL, split, transfer

KEYS = st.sampled_from([ALICE, BOB, CAROL, FEE_KEY])
PUBLICS = KEYS.map(lambda key: key.public)
NAMES = st.sampled_from(["a", "b"])
BODIES = st.one_of(
    st.builds(transfer, KEYS, st.integers(1, 400)),
    st.builds(
        transfer,
        KEYS,
        st.integers(1, 400),
        key=NAMES,
        fence=st.none() | st.builds(Fence, NAMES, st.integers(0, 4)),
    ),
    st.builds(split, st.dictionaries(KEYS, st.integers(1, 200), min_size=2), key=NAMES),
    st.builds(Hold, PUBLICS, st.integers(1, 400), st.just(""), NAMES, st.none(), st.integers(1, 9)),
    st.builds(Settle, PUBLICS, NAMES, st.sampled_from([0, 1, 20, 400])),
    st.builds(Renew, NAMES, st.just(bytes(32)), st.integers(1, 3)),
    st.builds(Cancel, NAMES),
    st.builds(Acquire, NAMES, NAMES, st.integers(1, 3)),
    st.builds(Release, NAMES, st.just(bytes(32))),
)


@pytest.fixture
def chain():
    return MemoryChain({ALICE: 1000, CAROL: 9})


def test_a_transfer_moves_its_amount_and_pays_its_fee(chain):
    result = chain.run(transfer(amount=990))
    assert (result.outcome, result.fee) == ("ok", 10)
    assert [chain.balance(key) for key in (ALICE, BOB, FEE_KEY)] == [0, 990, 10]


def test_a_fee_of_zero_creates_no_fee_account():
    chain = MemoryChain({ALICE: 1000}, fees=(0, 0, 0, 0, 0))
    assert chain.outcome(transfer()) == "ok"
    assert (chain.state.account(FEE_KEY.public), chain.state.size) == (None, 2)


def test_the_fee_that_a_receipt_states_is_the_fee_that_was_taken(chain):
    for body, options, outcome, fee in [
        (Cancel("k"), {}, "ok", 20),
        (transfer(amount=5000), {}, "insufficient_funds", 10),
        (transfer(), {"nonce": 9}, "nonce_too_high", 0),
        (transfer(key="k"), {"sender": CAROL, "version": 2}, "fee_unpaid", 0),
    ]:
        result = chain.run(body, **options)
        assert (result.outcome, result.fee) == (outcome, fee)
        assert fee_charged(chain.last, result.outcome, chain.genesis) == fee


def test_only_a_success_takes_its_key_and_its_result_names_it(chain):
    assert chain.run(transfer(amount=5000, key="k")).key == ""
    assert chain.state.effects == {}
    assert [chain.run(body).key for body in (transfer(key="k"), Cancel("c"))] == ["k", "c"]


def test_paying_oneself_costs_the_fee(chain):
    assert chain.outcome(transfer(to=ALICE, amount=500)) == "ok"
    assert chain.balance(ALICE) == 990


def test_charged_failures_apply_in_order_as_one_field_at_a_time_is_mended(chain):
    chain.run(transfer(amount=7, key="paid"))
    chain.run(Cancel("cancelled"))
    chain.run(Acquire("old", "h", 1))
    chain.time_ms += 1
    chain.run(Acquire("job", "h", 1000))
    steps = [
        ("no_lease", Fence("none", 1), "paid", 5000),
        ("stale_token", Fence("old", 2), "paid", 5000),
        ("unknown_token", Fence("old", 4), "paid", 5000),
        ("lease_ended", Fence("old", 3), "paid", 5000),
        ("key_conflict", Fence("job", 4), "paid", 5000),
        ("already_applied", Fence("job", 4), "paid", 7),
        ("key_cancelled", Fence("job", 4), "cancelled", 5000),
        ("insufficient_funds", Fence("job", 4), "new", 5000),
    ]
    for outcome, fence, key, amount in steps:
        balance, nonce = chain.balance(ALICE), chain.nonce(ALICE)
        assert chain.outcome(transfer(amount=amount, key=key, fence=fence)) == outcome
        assert (chain.balance(ALICE), chain.nonce(ALICE)) == (balance - 10, nonce + 1)
    assert chain.outcome(transfer(amount=5, key="new", fence=Fence("job", 4))) == "ok"
    assert chain.balance(BOB) == 12


def test_the_fee_comes_before_the_amount_even_for_the_fee_account():
    chain = MemoryChain({ALICE: 100}, fee_key=ALICE)
    assert chain.outcome(transfer(amount=91)) == "insufficient_funds"
    assert chain.outcome(transfer(amount=90)) == "ok"
    assert chain.balance(ALICE) == 10


def test_a_taken_key_names_its_original_and_belongs_to_one_sender(chain):
    chain.run(transfer(to=CAROL, amount=100, key="k"))
    original = chain.last.hash
    assert chain.run(transfer(to=CAROL, amount=100, key="k", memo="other")).original == original
    assert chain.outcome(transfer(to=BOB, amount=100, key="k")) == "key_conflict"
    assert chain.outcome(transfer(key="k"), sender=CAROL) == "ok"


def test_transfers_without_a_key_never_collide(chain):
    assert [chain.outcome(transfer()) for _ in range(2)] == ["ok", "ok"]


def test_cancel_takes_only_a_free_key(chain):
    chain.run(transfer(key="paid"))
    outcomes = [chain.outcome(Cancel(key)) for key in ("paid", "free", "free")]
    assert outcomes == ["already_applied", "ok", "key_cancelled"]


def test_a_lease_is_live_until_block_time_reaches_its_end(chain):
    chain.run(Acquire("job", "first", 100))
    first = chain.last.hash
    chain.time_ms += 99
    assert chain.outcome(Acquire("job", "second", 100)) == "lease_held"
    assert chain.outcome(Renew("job", first, 50)) == "ok"
    chain.time_ms += 50
    assert chain.outcome(Renew("job", first, 50)) == "lease_ended"
    assert chain.outcome(Acquire("job", "second", 100)) == "ok"
    assert chain.state.lease(ALICE.public, "job").token == 5


def test_an_old_handle_never_touches_a_new_lease(chain):
    chain.run(Acquire("job", "first", 100))
    first = chain.last.hash
    assert [chain.outcome(Release("job", first)) for _ in range(2)] == ["ok", "lease_ended"]
    chain.run(Acquire("job", "second", 100))
    second = chain.state.lease(ALICE.public, "job")
    assert chain.outcome(Release("job", first)) == "not_holder"
    assert chain.outcome(Renew("job", first, 1)) == "not_holder"
    assert chain.outcome(Release("other", first)) == "not_holder"
    assert chain.state.lease(ALICE.public, "job") == second


def test_nobody_can_take_another_account_s_lease():
    chain = MemoryChain({ALICE: 1000, BOB: 1000})
    chain.run(Acquire("job", "alice", 100))
    assert chain.outcome(Release("job", chain.last.hash), sender=BOB) == "not_holder"
    assert chain.outcome(Acquire("job", "bob", 100), sender=BOB) == "ok"
    assert chain.state.lease(ALICE.public, "job").holder == "alice"


@given(
    st.lists(st.tuples(KEYS, BODIES, st.sampled_from([0, 0, 0, 1, -1])), min_size=20, max_size=60)
)
def test_supply_is_conserved_and_moves_and_fees_add_up_over_any_sequence(steps):
    chain = MemoryChain({ALICE: 1000, BOB: 300, CAROL: 9})
    state = chain.state
    books = Counter({each.public: each.balance for each in state.accounts.values()})
    for sender, body, skew in steps:
        nonce = chain.nonce(sender)
        result = chain.run(body, sender, max(0, nonce + skew))
        chain.time_ms += 1
        for move in [*result.moves, Move(sender.public, FEE_KEY.public, result.fee)]:
            books[move.source] -= move.amount
            books[move.target] += move.amount
        places = {each.public: each.balance for each in state.accounts.values()}
        places |= {name: hold.still_held for name, hold in state.holds.items()}
        assert sum(places.values()) == chain.genesis.supply and min(places.values()) >= 0
        assert Counter(places) == books
        assert chain.nonce(sender) == nonce + (result.outcome not in FREE_FAILURES)
        assert sorted(state.leaves()) == list(range(state.size))
