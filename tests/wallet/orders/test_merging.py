"""Officers who each approve their own copy of one file."""

from pathlib import Path

import pytest

from chain.transaction import approved_by, parse_transaction
from tests.support.signing import key_of
from wallet import Wallet

KEYS = [key_of(name) for name in ("ana", "ben", "cara")]


@pytest.fixture
def officers(lull):
    lull.alice.set_signers(KEYS, 3)
    return [Wallet(lull.client, key, lull.alice.address) for key in KEYS]


def test_three_copies_are_sent_as_one(lull, cli):
    change = lull.alice.sign_signers([Wallet(lull.client, key).address for key in KEYS], 2)
    for number, key in enumerate(KEYS):
        Path(f"{number}.tx").write_bytes(Wallet(lull.client, key).approve(change))
    assert cli("submit 0.tx 1.tx", code=1).out.count("not_authorized") == 1
    assert cli("submit 0.tx 1.tx 2.tx --dry-run").out.count("It would succeed") == 1
    assert cli("submit 0.tx 1.tx 2.tx --json").json["outcome"] == "ok"
    assert lull.client.signers("alice").need == 2


def test_each_copy_has_the_result_of_its_own_transaction(lull, officers):
    ana, ben, cara = officers
    rent, wages = ana.sign("bob", 1, key="rent"), ana.sign("bob", 2, key="wages")
    copies = [ben.approve(rent), ben.approve(wages), cara.approve(rent), rent, cara.approve(wages)]
    results = lull.client.submit(copies)
    assert [each.hash for each in results] == [parse_transaction(at).hash.hex() for at in copies]
    assert {each.outcome for each in results} == {"ok"} and lull.bob.balance() == 1_000_003


def test_a_forged_copy_and_approvals_by_strangers_spoil_nothing(lull, officers):
    ana, ben, cara = officers
    signed = ana.sign("bob", 1, key="k")
    by_ben, parsed = ben.approve(signed), parse_transaction(signed)
    forged = by_ben.replace(parse_transaction(by_ben).approvers[KEYS[1].public], bytes(64))
    stuffed = approved_by(map(key_of, range(13)), parsed).raw
    results = lull.client.submit([stuffed, by_ben, cara.approve(signed), forged])
    assert [each.code for each in results[:3]] == ["ok"] * 3 and results[3].verdict == "failed"
    assert lull.client.payment("alice", "k").amount == 1 and lull.bob.balance() == 1_000_001
