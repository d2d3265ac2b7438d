from tests.support.signing import address, key_of
from wallet import Wallet

FIRST, SECOND, OFFICE = map(key_of, ("first", "second", "office"))


def replaced_by(lull, key):
    return lull.client.api.account(address(key)).key_replaced_by


def alice_with(lull, key):
    return Wallet(lull.client, key, account=lull.alice.address)


def test_a_key_is_replaced_until_it_is_taken_back_or_the_change_is_reverted(lull):
    lull.alice.set_signers([FIRST])
    assert replaced_by(lull, FIRST) is None
    before = lull.client.dev.snapshot()
    alice_with(lull, FIRST).set_signers([SECOND])
    assert replaced_by(lull, FIRST) == [lull.alice.address]
    alice_with(lull, SECOND).set_signers([FIRST])
    assert (replaced_by(lull, FIRST), replaced_by(lull, SECOND)) == (None, [lull.alice.address])
    lull.client.dev.revert(before)
    assert replaced_by(lull, SECOND) is None


def test_changes_from_before_a_start_are_read(lull):
    lull.alice.set_signers([FIRST])
    alice_with(lull, FIRST).set_signers([SECOND])
    lull.kill()
    lull.start()
    assert replaced_by(lull, FIRST) == [lull.alice.address]


def test_a_key_that_only_leaves_is_not_replaced(lull):
    lull.alice.set_signers([FIRST, OFFICE], need=1)
    alice_with(lull, FIRST).set_signers([FIRST])
    assert replaced_by(lull, OFFICE) is None


def test_a_key_that_once_signed_alone_is_replaced_when_several_signers_drop_it(lull):
    lull.alice.set_signers([FIRST])
    alice_with(lull, FIRST).set_signers([FIRST, OFFICE], need=2)
    change = alice_with(lull, FIRST).sign_signers([SECOND, OFFICE], need=2)
    assert lull.client.submit(change).outcome == "ok"
    assert replaced_by(lull, FIRST) == [lull.alice.address]


def test_a_handover_in_two_steps_replaces_the_key_also_after_a_start(lull):
    lull.alice.set_signers([FIRST])
    alice_with(lull, FIRST).set_signers([FIRST, SECOND], need=1)
    lull.kill()
    lull.start()
    alice_with(lull, SECOND).set_signers([SECOND])
    assert replaced_by(lull, FIRST) == [lull.alice.address]
