"""What a home pins, and what it refuses, with a node in this process."""

import errno
import json
import os
from hashlib import sha256

import pytest

from chain.api import wire
from tests.support.signing import stranger
from wallet import AsyncClient, AsyncWallet, BadInput, CheckFailed, NodeChanged
from wallet.journal.lines import line_of
from wallet.journal.records import PIN, Pin
from wallet.trust import pins


async def forged(chain):
    """Returns the node's checkpoint with another size, which its signature does not cover."""
    origin, _, rest = (await chain.api.checkpoint()).split("\n", 2)
    return f"{origin}\n99\n{rest}"


def url_pin(chain):
    """Released versions have stored it under this name."""
    return chain.home / "pins" / f"node-{sha256(chain.url.encode()).hexdigest()[:16]}.json"


def pinned_notes(chain):
    heads = (line for line, *_ in chain.journal.head().values())
    return [json.loads(line.data)["note"] for line in heads if line.kind == PIN]


def journal_bytes(chain):
    (log,) = chain.home.glob("journal/*/log")
    return log.read_bytes()


async def answer_after_a_payment_elsewhere(payer, chain):
    """Returns the home's pins, and the node's answer to them once another home has paid."""
    pinned = await chain.pins.read()
    async with AsyncClient(chain.url, home=chain.home.with_name("elsewhere")) as client:
        await AsyncWallet(client, payer.key).send(stranger(1), 1)
    return pinned, (await chain.api.evidence([], pinned.sizes)).head


async def test_a_url_is_pinned_to_its_chain_once_and_not_at_every_read(chain):
    await chain.audit()
    assert json.loads(url_pin(chain).read_text())["chain_id"] == chain.id.hex()
    url_pin(chain).unlink()
    await chain.briefing(stranger(1))
    assert not url_pin(chain).exists()


async def test_a_url_s_pin_that_names_no_chain_is_damaged(chain):
    await chain.audit()
    url_pin(chain).write_text(url_pin(chain).read_text().replace(chain.id.hex(), "zz"))
    with pytest.raises(BadInput) as raised:
        await chain.audit()
    assert raised.value.code == "damaged_pin"


async def test_a_checkpoint_that_the_validator_did_not_sign_is_never_pinned(chain):
    note = await forged(chain)
    with pytest.raises(CheckFailed, match="checkpoint is false"):
        await chain.pins.advance(await chain.pins.read(), wire.LogHead(note, {}))
    with pytest.raises(BadInput) as raised:
        chain.pins.start_from(note)
    assert (raised.value.code, pinned_notes(chain)) == ("damaged_pin", [])


async def test_a_pin_that_the_validator_did_not_sign_is_no_evidence_against_the_node(chain):
    chain.journal.append([line_of(PIN, "99-00", Pin(await forged(chain)))])
    with pytest.raises(BadInput) as raised:
        await chain.audit()
    assert raised.value.code == "damaged_pin" and chain.journal.name in str(raised.value)


async def test_an_accept_replaces_every_pin_with_the_node_s_checkpoint(chain):
    chain.journal.append([line_of(PIN, "99-00", Pin(await forged(chain)))])
    await chain.pins.accept([])
    assert pinned_notes(chain) == [await chain.api.checkpoint()]


async def test_a_node_that_went_back_leaves_the_same_evidence_each_time(payer, chain):
    older = await chain.api.checkpoint()
    await payer.send(stranger(1), 1)
    (newer,) = pinned_notes(chain)
    for _ in range(2):
        with pytest.raises(NodeChanged, match="are kept in"):
            chain.pins.check(await chain.pins.read(), wire.LogHead(older, {}))
    (case,) = chain.home.glob("evidence/went_back-*")
    kept = {path.name: path.read_text() for path in case.iterdir()}
    assert kept == {"pinned.note": newer, "offered.note": older}


async def test_callers_that_race_never_leave_more_pins_than_the_limit(payer, chain, monkeypatch):
    monkeypatch.setattr(pins, "MOST_PINS", 2)
    heads, counts = [], []
    for _ in range(3):
        await payer.send(stranger(1), 1)
        heads.append(wire.LogHead(await chain.api.checkpoint(), {}))
    async with AsyncClient(chain.url, home=chain.home.with_name("racers")) as client:
        racers = await client.chain()
        none = await racers.pins.read()
        for head in heads:  # Each had read the pins before any of them stored one.
            await racers.pins.advance(none, head)
            counts.append(len(pinned_notes(racers)))
    assert counts == [1, 2, 1]


async def test_a_checkpoint_replaces_the_pin_that_it_extends_and_is_written_once(payer, chain):
    await chain.audit()
    pinned, head = await answer_after_a_payment_elsewhere(payer, chain)
    assert (await chain.pins.advance(pinned, head)).note == head.checkpoint
    assert pinned_notes(chain) == [head.checkpoint]
    written = journal_bytes(chain)
    await chain.pins.advance(pinned, head)  # As for a caller that had asked at the same time.
    await chain.audit()
    assert journal_bytes(chain) == written


async def test_a_late_answer_leaves_the_newer_pin_that_it_was_not_checked_against(payer, chain):
    await chain.audit()
    pinned, late = await answer_after_a_payment_elsewhere(payer, chain)
    await payer.send(stranger(1), 1)
    newer = await chain.api.checkpoint()
    await chain.pins.advance(pinned, late)
    assert newer in pinned_notes(chain) and payer.client.checkpoint == newer


async def test_a_read_only_home_keeps_its_pin_and_fails_only_if_it_must_store(
    payer, chain, monkeypatch
):
    older = (await chain.audit()).note
    pinned, head = await answer_after_a_payment_elsewhere(payer, chain)
    real_open = os.open

    def open_read_only(path, flags, *rest, **options):
        if flags & (os.O_WRONLY | os.O_RDWR) and str(path).startswith(str(chain.home)):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)
        return real_open(path, flags, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_read_only)
        assert (await chain.pins.advance(pinned, head)).note == head.checkpoint
        with pytest.raises(BadInput) as raised:
            await chain.pins.advance(pinned, head, must_store=True)
    assert (raised.value.code, pinned_notes(chain)) == ("file_error", [older])
