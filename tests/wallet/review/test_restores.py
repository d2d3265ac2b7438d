import pytest

from tests.support.signing import stranger
from tests.support.stand_ins import hurried_client
from wallet import NotKnownYet, ReviewQueue, Wallet
from wallet.errors import NoReply


@pytest.fixture
def ledger(lull_factory):
    return lull_factory(dev=False)


def test_a_payment_that_only_a_later_look_found_paid_is_listed_as_lost(ledger):
    held_up = []

    def hold_up(send, body):
        held_up.append(body)
        raise NoReply("No reply.")

    backup, (client, _) = ledger.backup(), hurried_client(ledger.url, hold_up)
    alice = Wallet(client, ledger.alice.key)
    with pytest.raises(NotKnownYet):
        alice.send(stranger(1), 5, key="rent", timeout=1)
    ledger.client.api.submit(held_up[:1], wait=5)
    assert alice.payment("rent").amount == 5
    ledger.restore(backup)
    assert [each.key for each in client.accept().queued] == ["rent"]
    assert [each.key for each in ReviewQueue(client).lost()] == ["rent"]
