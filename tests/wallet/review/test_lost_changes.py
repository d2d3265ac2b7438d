import re

import pytest

from chain.api import wire
from tests.support.office import PASSWORD
from tests.support.signing import address, key_of, stranger
from wallet import (
    Client,
    Wallet,
)
from wallet.errors import LullError, Unreachable
from wallet.remote.api import AsyncApi

ANA, BEN, CARA = map(key_of, ("ana", "ben", "cara"))
SHOP = stranger(1)
pytestmark = pytest.mark.usefixtures("quick_passwords")


def test_what_a_restore_undid_is_written_for_the_others_to_approve(office):
    run, ana = office.run, office.key("ana")
    office.back_up()
    run(f"send 3 --from treasury --to {SHOP}")
    run("review cancel --key never --from treasury")
    run(f"signers set treasury {ana} --need 2 --from treasury --out change.tx")
    run("approve change.tx --with ana --home ana --yes")
    run("submit change.tx --home courier")
    office.restore("ana", "courier")
    for home in ("ana", "courier"):
        assert [each["kind"] for each in run(f"review list --json --home {home}").json] == [
            "signers"
        ]
    (change,) = [each["id"] for each in run("review list --json").json if each["signers"]]
    assert "Made 2 of 2" in run("review replay --lost").out  # It never saw the change succeed.
    assert run(f"balance {SHOP}").out.strip() == "3" and office.signers() == [office.treasury]
    (file,) = re.findall(r"\S+\.tx", run(f"review replay {change}", code=3).err)
    run(f"approve {file} --with ana --home ana --yes")
    waiting = run(f"review replay {change}", code=3).err
    assert file in waiting  # The approval is kept.
    assert "treasury: It cannot be made yet" in waiting
    run(f"submit {file}")
    for home in ("home", "ana", "courier"):
        assert run(f"review list --json --home {home}").json == []


def test_what_a_vault_has_lost_is_written_for_its_signers_to_approve(office):
    run, ana = office.run, office.key("ana")
    run(f"signers set treasury {ana} --need 2 --from treasury --out change.tx")
    office.approve_and_submit("change.tx", "ana")
    office.back_up()
    run("review cancel --key never --from treasury --out cancel.tx")
    office.approve_and_submit("cancel.tx", "ana")
    run(f"sign 3 --from treasury --to {SHOP} --out pay.tx")
    office.approve_and_submit("pay.tx", "ana")
    office.restore("ana")
    cancel, payment = re.findall(r"\S+\.tx", run("review replay --lost", code=3).err)
    office.approve_and_submit(cancel, "ana")
    run(f"approve {payment} --with ana --home ana --yes")
    run(f"submit {payment} --home ana")
    assert "Made 1 of 1" in run("review replay --lost").out
    assert run("review list --json").json == [] and run(f"balance {SHOP}").out.strip() == "3"
    assert run("review list --json --home ana").json == []


def test_a_lost_change_does_not_overwrite_a_later_one(office):
    run, client = office.run, Client(office.url, home="elsewhere")
    elsewhere = Wallet(client, Wallet.open(Client(office.url), "treasury", PASSWORD).key)
    office.back_up()
    run("key rotate treasury")
    office.restore()
    elsewhere.set_signers([elsewhere.key, ANA], 1)
    assert "changed them since" in run("review replay --lost", code=3).err
    run(f"send 1 --from treasury --to {SHOP}", code=2)
    (item,) = run("review list --json").json
    run(f"review cancel {item['id']}")
    run(f"send 1 --from treasury --to {SHOP}")
    assert address(ANA) in office.signers() and "WARNING" not in run("audit --accept").out


@pytest.mark.parametrize("was_submitted", [True, False])
def test_a_restore_that_undid_two_changes_reports_both(office, was_submitted):
    run, ana, pay = office.run, office.key("ana"), f"send 1 --from treasury --to {SHOP}"
    office.back_up()
    run("key rotate treasury")
    rotated = office.signers()
    run(f"signers set {ana} --from treasury --out change.tx")
    if was_submitted:  # This home cannot tell.
        run("approve change.tx --with ana --home ana --yes")
        run("submit change.tx --home ana")
    assert ana in office.restore("ana").out
    older, newer = run("review list --json").json
    assert (older["signers"]["keys"], newer["signers"]["keys"]) == (rotated, [ana])

    assert (older["reason"], newer["reason"]) == ("lost_in_restore", "may_have_paid")
    replayed = run("review replay --lost --json").json
    assert replayed["made_again"] == 1 and office.signers() == rotated
    assert f"drop {newer['id']}" in run(pay, code=2).err
    if was_submitted:
        (file,) = re.findall(r"\S+\.tx", run(f"review replay {newer['id']}", code=3).err)
        office.approve_and_submit(file, "ana")
        assert office.signers() == [ana]
    else:
        run(f"review drop {newer['id']}")
        run(pay)
    assert run("review list --json").json == [] and "WARNING" not in run("audit --accept").out


def test_a_home_that_submits_a_change_and_does_not_wait_still_notices_its_loss(office):
    run, ana = office.run, office.key("ana")
    office.back_up()
    run(f"signers set {ana} --from treasury --out change.tx")
    run("submit change.tx --home courier", code=1)  # Ana has not approved it.
    run("approve change.tx --with ana --home ana --yes")
    run("submit change.tx --no-wait --home clerk")
    run("submit change.tx --home late", code=1)  # Its nonce is used by now.
    office.restore("clerk", "courier", "late")
    (lost,) = run("review list --json --home clerk").json
    assert lost["signers"]["keys"] == [ana]
    assert [run(f"review list --json --home {at}").json for at in ("courier", "late")] == [[], []]


def test_a_change_that_failed_is_not_made_after_a_restore(office, monkeypatch):
    treasury = Wallet.open(Client(office.url), "treasury", PASSWORD)
    office.back_up()
    treasury.set_signers([ANA])

    async def refuse(self, raws, *rest):
        return [
            wire.Problem(title="", status=400, code="malformed", detail="", retryable=False)
        ], None

    with monkeypatch.context() as patched, pytest.raises(LullError):
        patched.setattr(AsyncApi, "submit_for_evidence", refuse)
        Wallet(treasury.client, ANA, account=treasury.address).set_signers([BEN])
    office.restore()
    (lost,) = office.run("review list --json").json
    assert lost["signers"]["keys"] == [address(ANA)]


def test_a_submitted_change_that_never_left_is_not_called_undone(office, monkeypatch):
    treasury = Wallet.open(Client(office.url), "treasury", PASSWORD)
    change, courier = treasury.sign_signers([ANA]), Client(office.url, home="courier")
    office.back_up()

    async def fail(*arguments):
        raise Unreachable("No connection.")

    with monkeypatch.context() as patched, pytest.raises(Unreachable):
        patched.setattr(AsyncApi, "submit", fail)
        courier.submit(change)
    office.restore("courier")
    assert office.run("review list --json --home courier").json == []
