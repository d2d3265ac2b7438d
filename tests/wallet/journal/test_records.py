from chain.transaction import Cancel, Release
from tests.support.sending import CHAIN
from tests.support.signing import ALICE, BOB, settle, signers, transfer
from wallet.journal.records import id_of


def id_for(body):
    return id_of(CHAIN, ALICE.public, body)


def test_all_attempts_under_a_key_share_an_id_that_nothing_else_has():
    assert id_for(transfer(amount=1, key="h")) == id_for(transfer(amount=2, key="h"))
    others = transfer(key="other"), Cancel("h"), settle(1, ALICE), settle(1, BOB)
    assert len({id_for(each) for each in (transfer(key="h"), *others)}) == 5


def test_a_body_with_no_key_has_no_id():
    assert id_for(signers(1, BOB)) == id_for(Release("job", bytes(32))) == id_for(transfer()) == ""
