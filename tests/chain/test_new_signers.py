"""A key that a change would make a signer must approve it, but is no signer yet."""

import pytest

from chain.authority import is_authorized
from tests.support.signing import approved, key_of, signers

ANA, BEN, CARA, THIEF, FRIEND = map(key_of, ("ana", "ben", "cara", "thief", "friend"))
VAULT = key_of("vault")


@pytest.mark.parametrize(
    ("need", "present_approvers", "is_enough"),
    [(1, [], False), (1, [ANA], True), (2, [], False), (2, [ANA], False), (2, [ANA, BEN], True)],
)
def test_new_keys_do_not_count_towards_what_a_change_needs(need, present_approvers, is_enough):
    new = [THIEF, FRIEND]
    change = approved(bytes(32), 0, signers(1, *new), [*new, *present_approvers], VAULT)
    assert is_authorized(change, signers(need, ANA, BEN, CARA)) == is_enough
