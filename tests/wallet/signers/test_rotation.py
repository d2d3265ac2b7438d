from pathlib import Path

import pytest

from tests.support.commands import finish
from tests.support.office import PASSWORD
from tests.support.signing import address, key_of, stranger
from wallet import (
    Client,
    InteractiveWallet,
    NotAuthorized,
    Wallet,
)

ANA, BEN, CARA = map(key_of, ("ana", "ben", "cara"))
SHOP = stranger(1)
pytestmark = pytest.mark.usefixtures("quick_passwords")


def test_a_rotation_keeps_the_account_and_outlasts_a_restore(office):
    run, pay = office.run, f"send 1 --from treasury --to {SHOP}"
    leaked = Wallet.open(Client(office.url), "treasury", PASSWORD)
    paid = run(f"{pay} --key before --json").json
    office.back_up()
    phrase = (rotated := run("key rotate treasury --json")).json["phrase"]
    assert " ".join(phrase.split()[:8]) not in rotated.err
    assert run("key address treasury").out.strip() == office.treasury
    assert run(f"{pay} --key before --json").json["hash"] == paid["hash"]
    with pytest.raises(NotAuthorized, match="Nothing was sent"):
        leaked.send(SHOP, 1)
    Path("rows.csv").write_text(f"to,amount\n{SHOP},2\n")
    run("payout rows.csv --from treasury --run may --yes")
    assert "signs for treasury" in run("key remove treasury --yes", code=2).err

    assert office.treasury in run("key import bare --home other", stdin=phrase).err
    assert office.treasury in run("balance bare --home other").err
    run(f"send 1 --from {office.treasury} --to {SHOP} --home other --key by-address")
    run(f"key import mine --account {office.treasury} --home third", stdin=phrase)
    assert (
        "Already paid" in run(f"send 1 --from mine --to {SHOP} --home third --key by-address").out
    )

    (new,) = office.signers()
    assert office.restore().out.startswith("WARNING: the restore has undone these changes")
    assert office.signers() == [office.treasury]
    with pytest.raises(NotAuthorized, match="restore has undone"):
        Wallet.open(Client(office.url), "treasury", PASSWORD).send(SHOP, 1)
    assert "review replay" in run(pay, code=2).err
    run("review replay --lost")
    assert office.signers() == [new]
    run(pay)
    assert "WARNING" not in run("audit --accept").out
    run("key remove treasury.old1 --yes")


def test_a_rotation_that_is_cut_short_leaves_the_account_usable(office):
    def die(new):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        InteractiveWallet(Client(office.url), "treasury", lambda why: PASSWORD).rotate(die)
    assert "not finished" in office.run(f"send 1 --from treasury --to {SHOP}").err
    assert Wallet.open(Client(office.url), "treasury", PASSWORD).send(SHOP, 1).outcome == "ok"
    office.run("key rotate treasury")
    assert office.signers() == [Client(office.url).keystore.key_address("treasury")]


def test_an_accounts_address_does_not_bring_its_replaced_key_back(office):
    office.run("key rotate treasury")
    before = office.signers()
    for others in ("treasury", f"{address(ANA)} --out change.tx"):
        change = f"signers set {office.treasury} {others} --need 1 --from treasury"
        assert "treasury has replaced it" in office.run(change, code=2).err
    assert office.signers() == before and not Path("change.tx").exists()


def test_a_rotation_whose_phrase_was_not_shown_says_to_rotate_again(lull, commands):
    Path("password").write_text(PASSWORD)
    options = f"--json --password-file password --node {lull.url}"
    lull.faucet(commands.wallet(f"key new shop {options}").json["address"], 1)
    with Path("/dev/full").open("w") as full:
        failed = finish(commands.spawn(f"lull-wallet key rotate shop {options}", stdout=full))
    assert failed.code == 1 and "key rotate` again" in failed.err
    lull.pause()
    failed = commands.wallet(f"key rotate shop --timeout 0.3 {options}", code=None)
    assert failed.code and "key rotate` again" in failed.json["detail"]
