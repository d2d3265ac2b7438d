import pytest

from wallet import BadInput


def test_the_same_bytes_are_a_duplicate(lull):
    signed = lull.alice.sign("bob", 5)
    assert lull.bob.balance() == 1_000_000
    first, again = lull.client.submit(signed), lull.client.submit(signed)
    assert (first.outcome, again.code, again.outcome) == ("ok", "duplicate", None)
    assert first.hash == again.hash and lull.bob.balance() == 1_000_005


def test_a_nonce_that_comes_early_fails_for_free_and_succeeds_later(lull):
    first, second = (lull.alice.sign("bob", 1, nonce=nonce) for nonce in (0, 1))
    assert [each.code for each in lull.client.submit([second, first])] == ["nonce_too_high", "ok"]
    assert lull.client.submit(second).verdict == "ok"


def test_bytes_that_are_only_queued_have_no_outcome(lull):
    lull.pause()
    queued = lull.client.submit(lull.alice.sign("bob", 1), wait=False)
    waited = lull.client.submit(lull.carol.sign("bob", 1), timeout=0)
    assert [(each.code, each.outcome) for each in (queued, waited)] == [
        ("pending", None),
        ("not_known_yet", None),
    ]


@pytest.mark.parametrize("wrong", [b"junk", "text", [], [None], None])
def test_so_is_what_cannot_be_submitted(lull, wrong):
    with pytest.raises(BadInput):
        lull.client.submit(wrong)
