import pytest

from tests.support.signing import stranger
from tests.support.stand_ins import hurried_client
from wallet import Client, NodeChanged


@pytest.fixture
def ledger(lull_factory):
    return lull_factory(dev=False)


@pytest.mark.parametrize("is_newer_stored_last", [True, False])
def test_a_restore_to_between_two_pins_that_were_made_at_once_is_noticed(
    ledger, is_newer_stored_last
):
    """Two processes of one home audit, and each reads the pins before the other has stored one."""
    (slow, transport), quick, backups = hurried_client(ledger.url), Client(ledger.url), []
    quick.audit()
    ledger.alice.send(stranger(1), 1)
    get = transport.get

    def back_up_and_pay():
        backups.append(ledger.backup())
        ledger.alice.send(stranger(1), 1)

    async def get_beside_another_audit(path, *arguments):
        if not path.startswith("/v1/evidence") or backups:
            return await get(path, *arguments)
        if is_newer_stored_last:
            quick.audit()
            back_up_and_pay()
            return await get(path, *arguments)
        answer = await get(path, *arguments)
        back_up_and_pay()
        quick.audit()
        return answer

    transport.get = get_beside_another_audit
    slow.audit()
    ledger.restore(backups[0])
    with pytest.raises(NodeChanged):
        Client(ledger.url).audit()
