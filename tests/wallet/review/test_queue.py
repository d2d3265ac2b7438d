"""What `audit --accept` queues, what the queue then forbids, and how an item leaves it."""

import base64
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.support.office import PASSWORD
from tests.support.signing import address, key_of, stranger
from tests.support.stand_ins import damage, full_disk, hurried_client
from wallet import (
    BadInput,
    Client,
    InteractiveWallet,
    NotAuthorized,
    NotKnownYet,
    Order,
    ReviewQueue,
    Unreachable,
    Wallet,
)
from wallet.errors import NoReply

ANA, BEN, SPARE = map(key_of, ("ana", "ben", "spare"))
MARIA = stranger(1)

pytestmark = pytest.mark.usefixtures("quick_passwords")


@pytest.fixture
def ledger(lull_factory):
    return lull_factory(dev=False)


def replay(queue, items, *wallets):
    return queue.make_again(items, {each.address: each for each in wallets}.get, timeout=10)


def height(office):
    return office.run("status --json").json["tip_height"]


def test_a_change_that_was_only_signed_is_never_made_unasked(office):
    run, pay = office.run, f"send 1 --from treasury --to {MARIA}"
    run("key new spare")
    Wallet.open(Client(office.url), "treasury", PASSWORD).sign_signers(["spare"])
    assert run("review list --json").json == []
    accepted = run("audit --accept").out
    assert "may have been made" in accepted and "restore" not in accepted
    assert not run("audit --accept --json").json["was_restored"]

    before, refused = height(office), run(pay, code=2).err
    assert "never learnt whether it was made" in refused and "restore" not in refused
    assert "wait for your decision" in run("review replay --lost").err
    assert (height(office), office.signers()) == (before, [office.treasury])

    dropped = run(re.search(r"`lull-wallet (review drop \w+)`", refused)[1]).out
    assert "signers stay as they are" in dropped and "signed file" in dropped
    run(pay)
    assert "WARNING" not in run("audit --accept").out


def test_no_command_but_a_replay_sends_a_lost_rotation(office):
    office.back_up()
    office.run("key rotate treasury")
    assert office.restore().out.startswith("WARNING: the restore has undone")
    before = height(office)
    Path("rows.csv").write_text(f"to,amount\n{MARIA},2\n")
    for line in (
        f"sign 1 --to {MARIA} --out pay.tx",
        f"send 1 --to {MARIA}",
        "payout rows.csv --run may --yes",
        "lease acquire job",
    ):
        assert "review replay" in office.run(f"{line} --from treasury", code=2).err
    assert height(office) == before
    office.run("review cancel --key never --from treasury")  # A cancel pays nobody.
    assert office.signers() == [office.treasury]


def test_a_cancel_that_officers_only_signed_still_guards_its_key(ledger, tmp_path):
    vault = ledger.alice
    vault.set_signers([ANA, BEN], 2)
    ana, ben = (
        Wallet(Client(ledger.url, home=tmp_path / name), key, account=vault.address)
        for name, key in (("ana", ANA), ("ben", BEN))
    )
    payment = ben.approve(ana.sign(MARIA, 5, key="rent"))
    backup = ledger.backup()
    cancel = ben.approve(ana.sign_cancel("rent"))
    assert Client(ledger.url, home=tmp_path / "clerk").submit(cancel).outcome == "ok"
    ledger.restore(backup)

    for officer in (ana, ben):
        losses = officer.client.accept()
        assert [each.kind for each in losses.may_have_paid] == ["transfer", "cancel"]
        for act in (officer.client.submit, officer.approve):
            with pytest.raises(BadInput, match="may have cancelled the key rent") as refusal:
                act(payment)
            assert refusal.value.code == "cancel_undone"
    assert ana.client.balance(MARIA) == 0

    queue = ReviewQueue(ana.client)
    assert "The key rent is free" in queue.drop(queue.may_have_been_made()[1])
    assert [each.kind for each in ana.client.accept().may_have_paid] == ["transfer"]
    assert ana.client.submit(payment).outcome == "ok"


def test_a_lost_cancel_stops_its_own_key_and_no_other(ledger):
    alice, backup = ledger.alice, ledger.backup()
    alice.cancel("never")
    ledger.restore(backup)
    assert ledger.client.accept().was_restored
    refused, paid = alice.send_batch([Order(MARIA, 1, key="never"), Order(MARIA, 2)])
    assert (refused.code, refused.key, paid.outcome) == ("cancel_undone", "never", "ok")
    offline = {"nonce": 0, "chain_id": ledger.client.genesis.chain_id.hex(), "decimals": 8}
    for terms in ({}, offline):
        with pytest.raises(BadInput, match="review replay"):
            alice.sign(MARIA, 1, key="never", **terms)
    assert ledger.client.api.effects(alice.address, ["never"]) == {}

    queue = ReviewQueue(ledger.client)
    assert replay(queue, queue.lost(), alice) == []
    assert alice.cancel("never").state == "cancelled" and queue.refresh().items == []


def test_a_cancel_from_a_home_that_cannot_be_written_is_refused(office, monkeypatch):
    office.run("audit")
    before = height(office)
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "Nothing was sent" in office.run("review cancel --key k --from treasury", code=2).err
    assert height(office) == before


def test_someone_else_s_payment_can_be_dropped_and_is_then_never_called_unpaid(office):
    run = office.run
    office.back_up()
    run(f'sign 5 --from treasury --to {MARIA} --key rent --memo "Ana\'s rent" --out pay.tx')
    run("submit pay.tx --home clerk")
    office.restore("clerk")
    (item,) = run("review list --json --home clerk").json
    assert item["command"] in run("review replay --lost --home clerk", code=3).err
    dropped = run(f"review drop {item['id']} --home clerk").out
    assert "not cancelled" in dropped and "may still pay" in dropped
    assert run("audit --accept --json --home clerk").json["lost"] == []
    run(f"payment rent --from {office.treasury} --home clerk", code=3)

    run(shlex.join(shlex.split(item["command"])[1:]))
    paid = run(f"payment rent --from {office.treasury} --home clerk --json").json
    assert (paid["memo"], run(f"balance {MARIA}").out) == ("Ana's rent", "5\n")


def test_a_payment_that_this_home_could_cancel_is_not_dropped(office):
    office.run(f"sign 5 --from treasury --to {MARIA} --out pay.tx")
    (item,) = office.run("review list --json").json
    assert f"review cancel {item['id']}" in office.run(f"review drop {item['id']}", code=2).err


def test_the_command_for_each_kind_makes_that_very_item(office):
    run, ana = office.run, office.key("ana")
    treasury = Wallet.open(Client(office.url), "treasury", PASSWORD)
    office.back_up()
    treasury.split({MARIA: 1, stranger(2): 2}, key="-split", memo="two of them")
    treasury.hold(treasury.address, 7, ttl=3600, key="-hold")
    treasury.settle(treasury.address, "-hold", 3)
    treasury.cancel("--never")
    office.restore()
    handover = Wallet(Client(office.url, home="elsewhere"), treasury.key).sign_signers([ana])
    Path("handover.tx").write_bytes(handover)
    office.run("approve handover.tx --with ana --home ana --yes")
    office.run("submit handover.tx --home ana")

    items = run("review list --json").json
    assert [each["kind"] for each in items] == ["split", "hold", "settle", "cancel"]
    for item in items:
        words = shlex.split(item["command"])[1:]
        at = words.index("--") if "--" in words else len(words)
        run(shlex.join([*words[:at], "--home=ana", *words[at:]]))
    assert run("review list --json").json == []
    assert run(f"balance {stranger(2)}").out == "2\n"


def test_a_payment_is_made_again_before_the_handover_that_followed_it(office):
    run, new = office.run, office.run("key new successor --json").json["address"]
    office.back_up()
    run(f"send 5 --from treasury --to {MARIA}")
    run("signers set successor --from treasury")
    office.restore()
    assert "Made 2 of 2" in run("review replay --lost").out
    assert (run(f"balance {MARIA}").out, office.signers()) == ("5\n", [new])
    kinds = [each["kind"] for each in run("history treasury --json").json]
    assert kinds == ["signers", "transfer"]


def test_a_change_passes_a_payment_that_must_wait_and_its_command_is_shown(ledger, tmp_path):
    client = Client(ledger.url, home=tmp_path / "leaver")
    client.create_key("leaver", PASSWORD)
    client.create_key("next", PASSWORD)
    leaver = InteractiveWallet(client, "leaver", lambda purpose: PASSWORD)
    ledger.alice.send(leaver.address, 1)
    backup = ledger.backup()
    ledger.alice.send(leaver.address, 50)
    leaver.send(MARIA, 40, key="wages")
    leaver.cancel("never")
    leaver.set_signers(["next"])
    ledger.restore(backup)
    client.accept()

    queue = ReviewQueue(client)
    (waiting,) = replay(queue, queue.lost(), leaver)
    assert (type(waiting), waiting.key) == (NotKnownYet, "wages")
    assert client.signers("leaver").keys == [client.keystore.address("next")]
    assert client.api.effects(leaver.address, ["never"])["never"].state == "cancelled"
    client.remove_key("next", force=True)
    (item,) = queue.refresh().items
    assert item.command.startswith("lull-wallet send 40 ") and "--key=wages" in item.command


def test_a_change_does_not_pass_a_payment_that_this_replay_can_still_fund(ledger):
    poor = ledger.new_wallet(1)
    poor.send(MARIA, "0.1")
    backup = ledger.backup()
    poor.send(MARIA, "0.1")
    ledger.alice.send(poor.address, 50)
    poor.send(MARIA, 40)
    poor.set_signers([poor.key, SPARE], 1)
    ledger.restore(backup)
    ledger.client.accept()
    queue = ReviewQueue(ledger.client)
    (needs_spare,) = replay(queue, queue.lost(), poor, ledger.alice)
    assert "other signers approve" in str(needs_spare)
    assert str(ledger.client.balance(MARIA)) == "40.2"


def test_a_payment_that_the_node_refused_is_not_said_to_have_maybe_paid(ledger):
    def change_first(send, body):
        Wallet(Client(ledger.url, home=ledger.client.home / "other"), ledger.alice.key).set_signers(
            [ANA]
        )
        return send()

    backup, (client, _) = ledger.backup(), hurried_client(ledger.url, change_first)
    with pytest.raises(NotKnownYet):
        Wallet(client, ledger.alice.key).send(MARIA, 1, key="k")
    ledger.restore(backup)
    losses = client.accept()
    assert (losses.queued, losses.may_have_paid) == ([], [])
    (item,) = ReviewQueue(client).refresh().items
    assert (item.state, item.reason) == ("not_known_yet", "not_authorized")


def test_every_accept_names_what_may_have_been_made(ledger):
    ledger.alice.sign(MARIA, 1, key="k")
    for _ in range(2):
        losses = ledger.client.accept()
        assert ([each.key for each in losses.may_have_paid], losses.was_restored) == (["k"], False)


@pytest.mark.parametrize(("second_amount", "is_warned"), [(1, False), (2, True)])
def test_an_item_says_if_its_key_had_another_payment(ledger, second_amount, is_warned):
    ledger.alice.sign(MARIA, 1, key="k")
    ledger.alice.sign(MARIA, second_amount, key="k", memo="again")
    (item,) = ledger.client.accept().may_have_paid
    assert ("a different payment under this key" in item.help) == is_warned


def test_a_restore_that_lost_only_a_pinned_block_is_still_evidence(ledger, tmp_path):
    watcher, backup = Client(ledger.url, home=tmp_path / "watcher"), ledger.backup()
    ledger.alice.send(MARIA, 1)
    watcher.audit()
    ledger.restore(backup)
    losses = watcher.accept()
    assert (losses.queued, losses.was_restored) == ([], True)


def test_setting_the_signers_anew_ends_the_wait(ledger):
    alice, backup = ledger.alice, ledger.backup()
    alice.set_signers([alice.key, ANA], 1)
    ledger.restore(backup)
    ledger.client.accept()
    with pytest.raises(NotAuthorized) as refusal:
        alice.send_batch([Order(MARIA, 1), Order(MARIA, 2)])
    assert refusal.value.code == "signers_undone"
    elsewhere = Wallet(Client(ledger.url, home=ledger.client.home / "other"), alice.key)
    offline = {"nonce": 0, "chain_id": ledger.client.genesis.chain_id.hex(), "decimals": 8}
    with pytest.raises(NotAuthorized, match="restore has undone"):
        alice.approve(elsewhere.sign(MARIA, 1))
    with pytest.raises(NotAuthorized, match="restore has undone"):
        alice.sign(MARIA, 1, **offline)
    alice.set_signers([alice.key, BEN], 1)
    assert alice.send(MARIA, 1).outcome == "ok"
    assert ledger.client.accept().queued == []
    assert address(ANA) not in ledger.client.signers(alice.address).keys


def test_a_change_that_has_failed_or_expired_keeps_no_key(cli, lull):
    (client := Client(lull.url)).create_key("spare", PASSWORD)
    spare = Wallet.open(client, "spare", PASSWORD)
    spare.approve(lull.alice.sign_signers([spare.address], expires_in=60))
    assert "would make it a signer" in cli("key remove spare --yes", code=2).err
    lull.time(120)
    lull.bob.send("carol", 1)
    cli("key remove spare --yes")


@pytest.mark.parametrize("mishap", ["its reply is lost", "its record is damaged"])
def test_a_lost_change_is_not_made_ahead_of_a_later_one_that_was_sent(ledger, mishap):
    def lose_the_reply(send, body):
        send()
        transport.on_answer = unreachable
        raise NoReply

    def unreachable(path, answer):
        raise Unreachable

    backup, alice = ledger.backup(), ledger.alice
    alice.set_signers([alice.key, ANA], 1)
    client, transport = hurried_client(ledger.url, lose_the_reply, home=ledger.client.home)
    if mishap == "its reply is lost":
        with pytest.raises(NotKnownYet):
            Wallet(client, alice.key).set_signers([alice.key, BEN], 1)
    else:
        alice.set_signers([alice.key, BEN], 1)
        damage(alice, base64.b64encode(BEN.public) + b'"')
    ledger.restore(backup)
    queue = ReviewQueue(client := Client(ledger.url, home=ledger.client.home))
    (older,), (later,) = client.accept().queued, queue.may_have_been_made()
    (waiting,) = replay(queue, [older], Wallet(client, alice.key))
    assert f"review replay {later.id}" in str(waiting)
    assert address(BEN) in later.signers.keys and client.status().tip_height < 3


@pytest.mark.parametrize("kind", ["cancel", "signers"])
def test_a_look_before_the_accept_does_not_erase_what_a_clerk_had_submitted(ledger, kind):
    alice, clerk = ledger.alice, Client(ledger.url, home=ledger.client.home / "clerk")
    backup = ledger.backup()
    signed = alice.sign_cancel("k") if kind == "cancel" else alice.sign_signers([alice.key, ANA], 1)
    assert clerk.submit(signed).outcome == "ok"
    ledger.restore(backup)
    alice.lease("uses the account's nonce")
    assert ReviewQueue(ledger.client).refresh().items == []
    assert [each.kind for each in ledger.client.accept().may_have_paid] == [kind]


def test_a_key_whose_cancel_is_dropped_is_not_called_unpaid_while_its_file_lives(ledger):
    poor = ledger.new_wallet(1)
    signed, backup = poor.sign(MARIA, 5, key="rent"), ledger.backup()
    poor.cancel("rent")
    ledger.restore(backup)
    (cancel,) = ledger.client.accept().queued
    ReviewQueue(ledger.client).drop(cancel)
    for ask in (lambda: poor.send(MARIA, 5, key="rent"), lambda: poor.payment("rent")):
        with pytest.raises(NotKnownYet):
            ask()
    ledger.alice.send(poor.address, 10)
    assert ledger.client.submit(signed).outcome == "ok"


def test_a_change_is_dropped_together_with_the_file_that_its_replay_wrote(ledger):
    alice, backup = ledger.alice, ledger.backup()
    alice.set_signers([ANA])
    ledger.restore(backup)
    queue, (lost,) = ReviewQueue(ledger.client), ledger.client.accept().queued
    assert "other signers approve" in str(replay(queue, [lost], alice)[0])
    assert "A signed file or a late request may still make it" in queue.drop(lost)
    losses = ledger.client.accept()
    assert (losses.queued, losses.may_have_paid) == ([], [])


def test_a_signed_cancel_whose_record_is_damaged_makes_the_list_incomplete(ledger):
    ledger.alice.sign_cancel("k")
    damage(ledger.alice, b'"in_file"')
    assert Client(ledger.url, home=ledger.client.home).accept().damaged_lines == 1


def test_a_change_that_merely_equals_the_present_signers_is_not_taken_for_made(ledger):
    alice = ledger.alice
    alice.sign_signers([ANA])
    alice.sign_signers([alice.key])
    first, _ = ledger.client.accept().may_have_paid
    ReviewQueue(ledger.client).drop(first)
    alice.send(MARIA, 1)
    elsewhere = Wallet(Client(ledger.url, home=ledger.client.home / "other"), alice.key)
    elsewhere.set_signers([alice.key, BEN], 1)
    losses = ledger.client.accept()
    assert (losses.queued, losses.was_restored) == ([], False)
