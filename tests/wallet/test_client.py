"""A client's audit against a checkpoint that another client has seen."""

import pytest

from wallet import BadInput, Client, NodeChanged


@pytest.mark.slow
def test_an_audit_holds_the_node_to_another_clients_checkpoint(lull_factory):
    ledger = lull_factory(dev=False)
    idle = Client(ledger.url, stateless=True, chain_id=ledger.client.status().chain_id)
    first, backup = idle.audit(), ledger.backup()
    ledger.alice.send(ledger.bob.address, 1)
    later = ledger.client.audit()
    assert ledger.client.audit(first.note) == later  # An older one moves no pin back.
    assert ledger.client.checkpoint == later.note

    ledger.restore(backup)
    forged = later.note.replace(f"\n{later.size}\n", f"\n{later.size + 1}\n")
    for false in (forged, "no checkpoint", later):
        with pytest.raises(BadInput):
            idle.audit(false)
    assert idle.audit() == first
    for checkpoint in (later.note, None):  # It stays pinned.
        with pytest.raises(NodeChanged, match="went back"):
            idle.audit(checkpoint)
