"""Further nodes from `lull_factory`, and the faults of reading as the wallet meets them."""

from decimal import Decimal

import pytest

from wallet import BadInput, NodeChanged, Refused


def test_a_real_chain_is_funded_pinned_and_can_be_rolled_back(lull_factory, lull):
    ledger = lull_factory(dev=False, decimals=2, fees={"transfer": Decimal("0.05")})
    status = ledger.client.status()
    assert (status.dev, status.decimals, status.fees["transfer"]) == (False, 2, "5")
    assert ledger.alice.balance() == 1_000_000 and ledger.alice.address != lull.alice.address
    payer = ledger.new_wallet("10")
    assert ledger.treasury.balance() == 1_000_000_000 - 10
    for control in (ledger.pause, ledger.reorg, lambda: ledger.faults("fail_read")):
        with pytest.raises(Refused, match="Only a dev chain has dev controls"):
            control()

    backup = ledger.backup()
    for _ in range(2):
        payer.send(ledger.bob.address, 1, key="lost")
        assert payer.balance() == Decimal("8.95")
        ledger.restore(backup)
        assert payer.balance() == 10
        with pytest.raises(NodeChanged, match="went back"):
            payer.send(ledger.bob.address, 1)
        ledger.client.accept()
    with pytest.raises(BadInput, match="did not come from this node"):
        lull.restore(backup)
    assert lull.alice.send("bob", 1).height == 1


def test_a_further_dev_chain_has_its_own_settings_and_keeps_them_through_a_crash(lull_factory):
    other = lull_factory(decimals=0, fees={"transfer": 2}, heartbeat_seconds=5000)
    other.crash()
    status = other.client.status()
    assert status.next_heartbeat_ms - status.final_time_ms == 5_000_000
    assert other.new_wallet(5).send("bob", 1).fee == 2


def test_an_option_that_the_node_refuses_is_explained(lull_factory):
    with pytest.raises(BadInput, match=r"chain\.fees\.transfer"):
        lull_factory(dev=False, decimals=18, fees={"transfer": 0.01})
    with pytest.raises(BadInput, match="0 to 18 decimals"):
        lull_factory(dev=False, decimals=19)


def test_the_client_pays_and_follows_through_the_faults_of_reading(lull):
    blocks, deposits = lull.client.events(), lull.client.follow_deposits("bob")
    lull.faults("fail_read", 2)
    lull.faults("delay", 1, seconds=0)
    paid = lull.alice.send("bob", 1)
    assert lull.faults("drop_stream", 2) == {"drop_stream": 2}
    assert next(deposits).hash == paid.hash
    assert lull.faults("forget", 0) == {}
    lull.faults("drop_stream", 2)
    assert next(blocks).height == paid.height
    assert lull.faults("forget", 0) == {}


def test_the_dev_commands_work_while_every_read_fails(lull, cli):
    cli("dev faults fail_read 5")
    cli("dev faults delay --seconds 0")
    cli("dev faucet 1 --to bob")
    assert "block 1" in lull.log() and lull.new_wallet(1).address
    assert cli("dev faults forget 0 --json").json == {"fail_read": 5, "delay": 1}
    assert "fail_read" in cli("balance bob", code=4).err
    assert "only the fault `delay`" in cli("dev faults forget --seconds 1", code=2).err
