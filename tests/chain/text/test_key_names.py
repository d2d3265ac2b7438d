import pytest

from chain.text.key_names import KeyFacts, key_in_words
from chain.text.phrases import Account, Key

NAMED = {"ana", "fund", "mallory", "vault"}


@pytest.mark.parametrize(
    ("key", "account", "signs_for", "replaced_by", "expected"),
    [
        ("ana", "vault", {"ana": ["ana"], "vault": ["ana", "b"]}, [], "ana"),
        ("ana", "vault", {"ana": ["ana", "b"]}, [], "ana"),
        ("ana", "vault", {"vault": ["ana", "b"]}, ["ana"], "ana's replaced key"),
        ("ana", "vault", {"mallory": ["ana"]}, ["ana", "fund"], "ana's replaced key"),
        ("k", "vault", {"k": ["k"], "mallory": ["k"]}, ["x", "ana"], "ana's replaced key"),
        ("ana", "vault", {"ana": ["ana"]}, ["fund"], "ana (also fund's replaced key)"),
        ("k", "vault", {"k": ["k"], "ana": ["k"], "vault": ["k", "b"]}, [], "ana"),
        ("k", "vault", {"ana": ["k"], "fund": ["k"]}, [], "the key of ana and fund"),
        ("k", "vault", {"ana": ["k", "b"]}, [], "a signer of ana"),
        ("k", "ana", {"k": ["k"], "ana": ["k"]}, [], "ana's present key"),
        ("ana", "fund", {"ana": ["ana"], "fund": ["ana"]}, [], "ana"),
        ("k", "vault", {"k": ["k"], "x": ["k"], "vault": ["k", "b"]}, [], ""),
    ],
)
def test_a_key_goes_by_a_name_only_while_it_signs_for_that_account(
    key, account, signs_for, replaced_by, expected
):
    words = key_in_words(Key(key, account), KeyFacts(signs_for, replaced_by), NAMED.__contains__)
    assert "".join(at.address if isinstance(at, Account) else at for at in words) == expected
