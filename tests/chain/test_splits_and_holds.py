import pytest

from chain.encoding import MAX_UINT, Malformed, encode
from chain.merkle import leaf_hash
from chain.state import Account, HoldName
from chain.transaction import Cancel, Fence, Leg, Split, check_fits, parse_transaction
from tests.support.memory_chain import FEE_KEY, MemoryChain
from tests.support.signing import ALICE, BOB, CAROL, hold, key_of, settle, signed, split, transfer

DAVE = key_of("dave")


@pytest.fixture
def chain():
    return MemoryChain({ALICE: 1000, DAVE: 100})


def balances(chain):
    return [chain.balance(key) for key in (ALICE, BOB, CAROL, FEE_KEY)]


def test_a_split_pays_every_leg_or_none_for_one_fee(chain):
    assert chain.outcome(split({BOB: 980, CAROL: 11})) == "insufficient_funds"
    assert balances(chain) == [990, 0, 0, 10]
    assert chain.outcome(split({CAROL: 5, BOB: 975})) == "ok"
    assert balances(chain) == [0, 975, 5, 20]
    assert chain.state.account(CAROL.public).slot + 1 == chain.state.account(BOB.public).slot


def test_a_leg_to_oneself_counts_towards_the_total(chain):
    assert chain.outcome(split({ALICE: 990, BOB: 1})) == "insufficient_funds"


@pytest.mark.parametrize(
    "legs",
    [
        [[BOB.public, 1]],
        [[key_of(number).public, 1] for number in range(17)],
        [[BOB.public, 1], [BOB.public, 2]],
        [[BOB.public, 0], [CAROL.public, 2]],
        [[BOB.public, MAX_UINT], [CAROL.public, 1]],
        [[BOB.public, 1, 1], [CAROL.public, 1]],
    ],
)
def test_a_split_with_bad_legs_is_malformed(legs):
    payload = encode([1, bytes(32), ALICE.public, 0, 0, 5, [legs, "", "", None]])
    with pytest.raises(Malformed):
        parse_transaction(encode([payload, bytes(64)]))


def test_whatever_is_said_to_fit_can_be_signed_and_one_byte_more_cannot():
    legs = tuple(Leg(key_of(number).public, 2**40) for number in range(16))
    longest = max(size for size in range(257) if fits(Split(legs, "m" * size, "k", None)))
    assert len(signed(bytes(32), MAX_UINT, Split(legs, "m" * longest, "k", None)).raw) == 1024


def fits(body):
    try:
        check_fits(body)
    except Malformed:
        return False
    return True


TAKERS = {
    "transfer": transfer(BOB, 50, key="k"),
    "split": split({BOB: 50, CAROL: 1}, key="k"),
    "hold": hold(BOB, 50, key="k"),
}


@pytest.mark.parametrize("first", TAKERS)
@pytest.mark.parametrize("second", TAKERS)
def test_all_kinds_share_a_sender_s_keys(chain, first, second):
    chain.run(TAKERS[first])
    original, before = chain.last.hash, chain.balance(ALICE)
    result = chain.run(TAKERS[second])
    assert result.outcome == ("already_applied" if first == second else "key_conflict")
    assert (result.original, result.moves) == (original, ())
    assert (chain.outcome(Cancel("k")), chain.balance(ALICE)) == ("already_applied", before - 30)


@pytest.mark.parametrize(
    ("first", "again", "outcome"),
    [
        (TAKERS["split"], split({CAROL: 1, BOB: 50}, "other memo", "k"), "already_applied"),
        (TAKERS["split"], split({CAROL: 50, BOB: 1}, key="k"), "key_conflict"),
        (TAKERS["hold"], hold(BOB, 50, "k", ttl_ms=7), "already_applied"),
        (TAKERS["hold"], hold(CAROL, 50, "k"), "key_conflict"),
        (Cancel("k"), TAKERS["split"], "key_cancelled"),
        (Cancel("k"), TAKERS["hold"], "key_cancelled"),
        (Cancel("k"), hold(key="k", fence=Fence("none", 1)), "no_lease"),
        (Cancel("k"), split({BOB: 1, CAROL: 1}, key="k", fence=Fence("none", 1)), "no_lease"),
        (Cancel("k"), hold(amount=971), "insufficient_funds"),
    ],
)
def test_they_have_a_transfer_s_outcomes(chain, first, again, outcome):
    chain.run(first)
    assert chain.outcome(again) == outcome


def test_a_hold_s_leaf_stands_between_its_sender_and_the_fee_account_and_it_creates_no_payee(chain):
    chain.run(hold())
    fields = [2, ALICE.public, "h", BOB.public, 50, 1100]
    assert chain.state.leaves()[2] == leaf_hash(encode([*fields, None]))
    assert (chain.state.account(FEE_KEY.public).slot, chain.state.account(BOB.public)) == (3, None)
    chain.run(settle(35), BOB)
    assert chain.state.leaves()[2] == leaf_hash(encode([*fields, 35]))
    assert balances(chain) == [955, 25, 0, 20]


@pytest.mark.parametrize(
    ("is_settled", "is_expired", "sender", "body", "outcome"),
    [
        (True, True, DAVE, settle(51, key="other"), "no_hold"),
        (True, True, DAVE, settle(51, payer=DAVE), "no_hold"),
        (True, True, DAVE, settle(51), "hold_settled"),
        (True, False, BOB, settle(50), "hold_settled"),
        (False, True, DAVE, settle(51), "hold_expired"),
        (False, True, BOB, settle(1), "hold_expired"),
        (False, False, DAVE, settle(51), "not_payee"),
        (False, False, ALICE, settle(0), "not_payee"),
        (False, False, BOB, settle(51), "over_hold"),
        (False, False, BOB, settle(50), "ok"),
        (False, False, BOB, settle(0), "ok"),
        (False, True, DAVE, settle(0), "ok"),
    ],
)
def test_a_settle_has_the_first_outcome_that_applies(
    chain, is_settled, is_expired, sender, body, outcome
):
    chain.run(transfer(BOB, 100))
    chain.run(hold())
    if is_settled:
        chain.run(settle(50), BOB)
    settler = chain.last.hash
    chain.time_ms += 100 if is_expired else 99
    nonce, result = chain.nonce(sender), chain.run(body, sender)
    assert (result.outcome, result.fee, chain.nonce(sender)) == (outcome, 10, nonce + 1)
    assert result.original == (settler if outcome == "hold_settled" else None)
    assert sum(move.amount for move in result.moves) == (50 if outcome == "ok" else 0)


def test_only_a_settle_that_would_be_ok_pays_its_fee_out_of_what_it_brings(chain):
    chain.run(hold(amount=990))
    assert [chain.outcome(settle(units), sender=BOB) for units in (991, 9)] == [
        "fee_unaffordable"
    ] * 2
    assert chain.outcome(settle(0)) == "fee_unaffordable"
    assert chain.state.account(BOB.public) is None
    chain.time_ms += 100
    assert (chain.outcome(settle(0)), chain.balance(ALICE)) == ("ok", 980)


def test_a_settle_that_brings_just_its_fee_opens_its_payee_s_account_in_the_next_slot(chain):
    chain.run(hold())
    slot = chain.state.size
    assert chain.outcome(settle(10), sender=BOB) == "ok"
    assert chain.state.account(BOB.public) == Account(slot, BOB.public, balance=0, nonce=1)
    assert chain.state.size == slot + 1


@pytest.mark.parametrize("delay_ms", [98, 99, 100, 101])
@pytest.mark.parametrize("is_payer_first", [True, False])
def test_a_settle_that_races_the_expiry_ends_in_just_one_way(chain, delay_ms, is_payer_first):
    chain.run(transfer(BOB, 100))
    chain.run(hold())
    chain.time_ms += delay_ms
    rivals = [(settle(0), ALICE), (settle(35), BOB)][:: 1 if is_payer_first else -1]
    assert [chain.run(*rival).outcome for rival in rivals].count("ok") == 1
    taken = 35 if delay_ms < 100 else 0
    assert chain.state.hold(HoldName(ALICE.public, "h")).taken == taken
    assert balances(chain)[:2] == [870 - taken, 90 + taken]
