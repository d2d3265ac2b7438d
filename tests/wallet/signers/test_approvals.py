import re
from pathlib import Path

import pytest

from tests.support.signing import address, key_of, stranger
from wallet import (
    BadInput,
    NeedsApprovals,
    Wallet,
    decode,
)

ANA, BEN, CARA = map(key_of, ("ana", "ben", "cara"))
SHOP = stranger(1)
pytestmark = pytest.mark.usefixtures("quick_passwords")


def test_two_of_three_officers_pay_from_separate_homes(office):
    run, officers = office.run, [office.key(name) for name in ("ana", "ben", "cara")]
    change = f"signers set {' '.join(officers)} --need 2 --from treasury"
    assert "--out FILE" in run(change, code=2).err
    run(f"{change} --out change.tx")
    assert "not_authorized" in run("submit change.tx", code=1).out
    run("approve change.tx --with cara --home cara --yes")
    assert "would make it a signer" in run("key remove cara --home cara --yes", code=2).err
    office.approve_and_submit("change.tx", "ana", "ben")
    assert set(office.signers()) == set(officers)

    order = f"5 --from {office.treasury} --to {SHOP} --home ana"
    Path("rows.csv").write_text(f"to,amount\n{SHOP},2\n")
    height = run("status --json").json["tip_height"]
    assert "approve FILE" in run(f"send {order}", code=2).err
    run(f"send {order} --nonce 1", code=2)
    payout = f"payout rows.csv --from {office.treasury} --run may --yes --home ana"
    assert "top up" in run(payout, code=2).text
    assert "top up" in run(f"lease acquire x --from {office.treasury} --home ana", code=2).err
    assert "no key that signs" in run(f"send 5 --from treasury --to {SHOP}", code=2).err
    assert run("status --json").json["tip_height"] == height

    for name in "abc":
        signed = run(f"sign {order} --key {name} --memo rent --out {name}.tx").out
        assert "1 more approval, from" in signed and re.search(r"amount +5\n", signed)
    unapproved = Path("a.tx").read_bytes()
    declined = run("approve a.tx --with ben --home ben", stdin="n\n", code=1)
    assert all(words in declined.out for words in (SHOP, "5 from", "rent", "1 more approval, from"))
    run("approve a.tx --with treasury --yes", code=2)
    assert Path("a.tx").read_bytes() == unapproved
    run("submit a.tx --dry-run", code=1)
    run("submit a.tx --home ana", code=1)
    assert "lacked approvals" in run(f"payment a --from {office.treasury} --home ana", code=3).text
    listed = run("review list --home ana").out
    assert "present signers approve" in listed and "Fix a row" not in listed
    office.approve_and_submit("b.tx", "cara")
    paid = re.search(r"hash +(\w+)", office.approve_and_submit("a.tx", "ben").out)[1]
    run(f"review cancel --key c --from {office.treasury} --home ana --out cancel.tx")
    office.approve_and_submit("cancel.tx", "ben")
    assert run(f"balance {SHOP}").out.strip() == "10"

    chain_id = run(f"receipt {paid} --out a.receipt --json").json["chain_id"]
    run(f"verify a.receipt --chain-id {chain_id} --to {SHOP} --amount 5")
    assert "changes.0.approvals.3.signature" in run("decode a.receipt").out
    run(f"payment a --from {office.treasury} --to {SHOP} --home shop")
    assert "signs for" in run("key remove ben --home ben --yes", code=2).err


def test_approving_drops_the_approval_of_a_key_that_was_replaced(lull):
    client, account = lull.client, lull.alice.address
    ana, ben, cara = (Wallet(client, key, account=account) for key in (ANA, BEN, CARA))
    with pytest.raises(NeedsApprovals):
        lull.alice.set_signers([ANA, BEN, address(CARA)], 2)
    lull.alice.set_signers([ANA, BEN, CARA], 2)
    waiting = ana.sign("bob", 1)
    assert client.submit(ben.sign_signers([BEN, CARA], 2)).outcome == "ok"
    assert client.approvals(waiting).short == 2
    signed = cara.approve(ben.approve(waiting))
    assert client.approvals(signed).is_complete and not decode(signed).fault
    assert client.submit(signed).outcome == "ok"


def test_a_file_that_cannot_succeed_is_not_called_ready(lull):
    client, account = lull.client, lull.alice.address
    ana, ben, cara = (Wallet(client, key, account=account) for key in (ANA, BEN, CARA))
    lull.alice.set_signers([ANA, BEN, CARA], 2)
    by_all = cara.approve(ben.approve(ana.sign("bob", 1, key="k")))
    overtaken = ana.sign_signers([ANA], 1)
    client.submit(cara.approve(ben.sign_signers([BEN, CARA], 2)))
    assert not client.approvals(by_all).is_complete
    assert client.submit(ben.approve(by_all)).outcome == "ok"
    for void in (overtaken, by_all, ben.sign("bob", 2, key="k")):
        with pytest.raises(BadInput, match="has been used"):
            cara.approve(void)
