"""A client's audit against a checkpoint that another client has seen."""

import subprocess
import sys

import pytest

import wallet as library
from wallet import (
    AsyncClient,
    BadInput,
    Client,
    NodeChanged,
    Order,
    Refused,
    Unreachable,
    Wallet,
)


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


def test_a_client_s_timeout_bounds_a_read(lull):
    lull.faults("delay", seconds=60)
    with pytest.raises(Unreachable):
        Client(lull.url, timeout=0.05).status()


def test_bad_arguments_are_bad_input(lull, lull_factory):
    for wrong in (
        lambda: Client(lull.url, timeout=float("inf")),
        lambda: Client(lull.url, checkpoint="junk"),
        lambda: Wallet(lull.client, "a phrase"),
        lambda: list(lull.alice.history(before="\ud800")),
        lambda: list(lull.alice.history(limit=0)),
        lambda: lull_factory(fees=[0]),
    ):
        with pytest.raises(BadInput):
            wrong()


def test_events_begin_at_the_call_and_end_at_a_revert(lull):
    snapshot, events = lull.snapshot(), lull.client.events()
    paid = lull.alice.send("bob", 1)
    assert [entry.hash for entry in next(events).transactions] == [paid.hash]
    lull.revert(snapshot)
    with pytest.raises(Refused, match="reverted"):
        next(events)


def test_so_is_one_in_any_other_call(lull):
    alice, client = lull.alice, lull.client
    for call, *arguments in [
        (alice.refund, None),
        (alice.send_batch, [("bob", 1)]),
        (alice.send_batch, Order("bob", 1)),
        (alice.split, None),
        (client.create_key, 17, "secret"),
        (client.create_key, "shop", 17),
        (Wallet.open, client, None),
    ]:
        with pytest.raises(BadInput):
            call(*arguments)


def test_what_a_call_returns_can_be_named(lull):
    assert all(getattr(library, name) for name in library.__all__)
    assert isinstance(lull.client.wait(lull.alice.send("bob", 1).hash), library.AttemptReceipt)
    assert isinstance(lull.client.genesis, library.Genesis)


def test_a_client_with_no_address_takes_the_variable(lull, monkeypatch):
    monkeypatch.setenv("LULL_NODE", lull.url)
    assert Client().url == AsyncClient().url == lull.url


def test_the_blocking_client_and_the_command_import_no_event_loop(lull):
    code = (
        "import sys, wallet.cli.paying; from wallet import Client, Wallet\n"
        f"Wallet.open(Client({lull.url!r}), 'alice').send('bob', 1)\n"
        "sys.exit(any(name in sys.modules for name in ('trio', 'anyio', 'asyncio')))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_commands_that_only_read_import_nothing_that_sends():
    code = "import sys, wallet.cli.queries; sys.exit('wallet.send' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
