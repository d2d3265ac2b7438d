import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from chain.api import wire
from chain.proofs.checkpoint import check_checkpoint
from tests.support.signing import stranger
from tests.support.stand_ins import hurried_client
from wallet import CheckFailed, Client, NotKnownYet, NotPaid, Order, Wallet, verify_receipt
from wallet.errors import NodeChanged, NoReply
from wallet.journal.lines import line_of
from wallet.journal.records import Pin
from wallet.remote.blocking import drive
from wallet.trust import pins

SEND = f"send 1 --from treasury --to {stranger(1)}"


@pytest.fixture
def ledger(commands):
    commands.real_ledger()
    return commands.start("--data ledger")


def treasury(url):
    return Wallet.open(Client(url), "treasury", "correct horse")


def restore_to_before_one_payment(commands, ledger):
    commands.wallet(SEND)
    commands.node("backup copy --data ledger")
    commands.wallet(SEND)
    ledger.kill()
    return commands.start("--data copy --promote", ledger.listen)


def test_a_restored_node_is_caught_by_a_wallet_that_made_one_payment_after_the_backup(
    commands, ledger
):
    restored = restore_to_before_one_payment(commands, ledger)
    Path("rows.csv").write_text(f"to,amount\n{stranger(1)},1\n")
    paying = [
        SEND,
        SEND.replace("send", "sign") + " --out x",
        "payout rows.csv --from treasury --run r --yes",
    ]
    for line in ["audit", *paying, "lease acquire job --from treasury"]:
        ran = commands.wallet(f"{line} --json", code=1)
        assert ran.json["code"] == "went_back" and "audit --accept" in ran.err
    client = Client(restored.url)
    assert client.status().tip_height == 3
    (case,) = Path("home/evidence").iterdir()
    sizes = [
        check_checkpoint((case / name).read_text(), client.genesis).size
        for name in ("pinned.note", "offered.note")
    ]
    assert sizes == [5, 2]
    commands.wallet("audit --accept")
    commands.wallet(SEND)


@pytest.mark.parametrize("payments_since", [1, 2])
def test_a_fork_is_caught_however_far_it_has_grown(commands, ledger, payments_since):
    restore_to_before_one_payment(commands, ledger)
    for _ in range(payments_since):
        commands.wallet(f"lease acquire job-{_} --from treasury --home {clone_keys()}")
    assert commands.wallet("audit --json", code=1).json["code"] == "forked"


def test_a_payee_who_saved_a_receipt_notices_a_restore(commands, ledger):
    commands.node("backup copy --data ledger")
    commands.wallet("receipt --out r --home payee", commands.wallet(f"{SEND} --json").json["hash"])
    ledger.kill()
    commands.start("--data copy --promote", ledger.listen)
    assert commands.wallet("audit --home payee --json", code=1).json["code"] == "went_back"


def clone_keys():
    Path("other/keys").mkdir(parents=True, exist_ok=True)
    Path("other/keys/treasury.json").write_bytes(Path("home/keys/treasury.json").read_bytes())
    return "other"


@pytest.mark.parametrize("replacement", ["--data second", "--dev --data dev"])
def test_another_chain_at_the_same_address_is_caught_even_if_it_is_dev(
    commands, ledger, replacement
):
    commands.wallet("audit")
    commands.real_ledger("second")
    ledger.kill()
    commands.start(replacement, ledger.listen)
    assert commands.wallet(f"{SEND} --json", code=1).json["code"] == "other_chain"
    commands.wallet("audit --accept")
    commands.wallet("audit")


def test_wallets_that_share_a_home_never_accuse_an_honest_node(ledger):
    key = treasury(ledger.url).key

    def pay_and_audit(_):
        wallet = Wallet(Client(ledger.url), key)
        for _ in range(5):
            wallet.send(stranger(1), 1, timeout=100)
            wallet.client.audit()

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(pay_and_audit, range(6)))
    client = Client(ledger.url)
    assert client.balance(stranger(1)) == 30
    assert client.audit().size == client.status().final_height + 1
    assert len(drive(client.chain().pins.read()).checkpoints) == 1


def lie_about(answer, lie):
    told = json.loads(answer)
    lie(told.get("evidence") or told)
    return json.dumps(told).encode()


LIES = {
    "no receipt": lambda evidence: evidence["blocks"].clear(),
    "another position": lambda evidence: evidence["blocks"][0]["entries"][0].update(index=1),
    "another outcome": lambda evidence: evidence["blocks"][0]["entries"][0].update(
        outcome="no_lease"
    ),
    "no header": lambda evidence: evidence["blocks"][0]["headers"].clear(),
    "another header": lambda evidence: evidence["blocks"][0]["headers"].pop(0),
    "unsigned": lambda evidence: evidence["head"].update(
        checkpoint=evidence["head"]["checkpoint"][:-10] + "AAAAAAAA=\n"
    ),
    "outside the log": lambda evidence: evidence["blocks"][0].update(log_path=["00" * 32]),
    "not hex": lambda evidence: evidence["blocks"][0].update(others=["?"]),
    "no checkpoint": lambda evidence: evidence["head"].update(checkpoint="a note\n\nof nothing\n"),
}


def test_a_payment_that_the_node_cannot_prove_is_not_reported_as_paid(ledger):
    client, transport = hurried_client(ledger.url)
    wallet = Wallet.open(client, "treasury", "correct horse")
    first = wallet.send(stranger(1), 1)
    assert (
        verify_receipt(client.api.receipt_file(first.hash), client.genesis.chain_id.hex()) == first
    )
    for name, lie in LIES.items():
        transport.on_answer = lambda path, answer, lie=lie: (
            lie_about(answer, lie) if b'"blocks":[{' in answer else answer
        )
        for ask in (partial(wallet.send, stranger(1), 1, key=name),) * 2 + (
            partial(wallet.payment, name),
        ):
            with pytest.raises(NotKnownYet):
                ask()
    transport.on_answer = lambda path, answer: lie_about(answer, LIES["no checkpoint"])
    with pytest.raises(CheckFailed):
        wallet.send(stranger(1), 1)


@pytest.mark.parametrize("field", ["to", "amount", "memo", "hash"])
def test_a_key_is_not_taken_for_paid_on_the_receipt_of_something_else(ledger, field):
    client, transport = hurried_client(ledger.url)
    wallet = Wallet.open(client, "treasury", "correct horse")
    other = wallet.send(stranger(2), 2, memo="other", key="other")
    wallet.send(stranger(1), 1, key="k")
    false = {"to": other.to, "amount": "200000000", "memo": other.memo, "hash": other.hash}[field]

    def lie(told):
        told.get("effects", {}).get("k", {})[field] = false

    transport.on_answer = lambda path, answer: lie_about(answer, lie)
    with pytest.raises(NotKnownYet, match="receipt is false"):
        wallet.payment("k")


def test_a_payment_takes_two_requests_with_its_proofs(ledger):
    client, transport = hurried_client(ledger.url)
    wallet = Wallet.open(client, "treasury", "correct horse")
    client.chain()
    transport.requests.clear()
    paid = wallet.send(stranger(1), 1, key="k")
    assert len(transport.requests) == 2
    assert drive(client.chain().pins.read()).sizes == [paid.height + 1]


def test_a_payment_is_never_signed_for_a_chain_that_takes_the_ledger_s_address(commands, ledger):
    def replace_the_ledger(send, body):
        if transport.submissions > 1:
            return send()
        ledger.kill()
        commands.start("--dev --data dev", ledger.listen)
        Client(ledger.url).dev.faucet(wallet.address, 100)
        with pytest.raises(NodeChanged):  # As another thread would find.
            client.audit()
        raise NoReply

    client, transport = hurried_client(ledger.url, replace_the_ledger)
    wallet = Wallet.open(client, "treasury", "correct horse")
    with pytest.raises(NotKnownYet, match="another chain"):
        wallet.send(stranger(1), 1)
    with pytest.raises(NodeChanged):
        wallet.send(stranger(1), 1)
    assert (transport.submissions, Client(ledger.url).balance(stranger(1))) == (1, 0)


def test_a_client_follows_a_dev_chain_that_is_begun_again(commands):
    node = commands.start()
    alice = Wallet.open(Client(), "alice")
    alice.send("bob", 1)
    node.kill()
    commands.start("--dev --reset --data chain", node.listen)
    assert alice.send("bob", 1).height == 1


def test_a_dev_chain_is_not_pinned(lull):
    snapshot = lull.snapshot()
    lull.alice.send("bob", 1)
    lull.revert(snapshot)
    assert lull.client.audit() is None
    assert not (lull.home / "pins").exists()


def test_a_wallet_that_began_on_a_dev_chain_never_goes_on_to_spend_real_coins(commands):
    commands.real_ledger()
    dev = commands.start()
    wallet = treasury(dev.url)
    Wallet.open(wallet.client, "alice").send(wallet.address, 5)
    wallet.send(stranger(1), 1, key="test")
    dev.kill()
    ledger = commands.start("--data ledger", dev.listen)
    for _ in range(2):
        with pytest.raises(NodeChanged):
            wallet.send(stranger(1), 1, key="test")
    assert Client(ledger.url).balance(stranger(1)) == 0


def test_a_key_that_this_home_paid_is_not_denied_by_a_node_that_fails_its_audit(commands, ledger):
    commands.wallet(f"{SEND} --key k")
    restore_to_before_one_payment(commands, ledger)
    assert commands.wallet(f"{SEND} --key k --json", code=3).json["code"] == "went_back"
    commands.wallet(f"{SEND} --key new", code=1)


def test_a_batch_in_which_one_payment_fails_for_good_still_proves_the_others(lull_factory):
    ledger = lull_factory(dev=False)
    alice, bob = ledger.alice, ledger.bob.address
    with alice.lease("job") as lease:
        ended = lease.fence
    paid, failed = alice.send_batch([Order(bob, 1), Order(bob, 2, fence=ended)])
    assert paid.outcome == "ok"
    assert isinstance(failed, NotPaid) and failed.code == "lease_ended"


def test_a_pin_whose_letters_have_changed_case_is_damaged_and_accuses_no_node(commands, ledger):
    commands.wallet("audit")
    (pin,) = Path("home/pins").glob("node-*")
    chain_id = json.loads(pin.read_text())["chain_id"]
    pin.write_text(pin.read_text().replace(chain_id, chain_id.upper()))
    assert commands.wallet("audit --json", code=2).json["code"] == "damaged_pin"


def pins_of(client):
    return [line for line, *_ in client.chain().journal.head().values() if line.kind == "pin"]


def late_answers(ledger, count):
    """What `count` callers hold, if each read the pins before any of them had its answer."""
    chain, elsewhere = ledger.client.chain(), Client(ledger.url, home=ledger.client.home / "other")
    pinned, payer, heads = drive(chain.pins.read()), Wallet(elsewhere, ledger.bob.key), []
    for _ in range(count):
        payer.send(stranger(1), 1)
        heads.append(drive(chain.api.evidence([], pinned.sizes)).head)
    return pinned, heads


def test_the_pins_have_a_bound_however_many_answers_come_late(lull_factory, monkeypatch):
    monkeypatch.setattr(pins, "MOST_PINS", 4)
    ledger = lull_factory(dev=False)
    pinned, heads = late_answers(ledger, 11)
    for head in heads:
        assert drive(ledger.client.chain().pins.advance(pinned, head)).note == head.checkpoint
        assert len(pins_of(ledger.client)) <= 4
    assert ledger.client.checkpoint == heads[-1].checkpoint


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_home_with_more_pins_than_a_request_takes_checks_them_all(lull_factory, is_restored):
    ledger = lull_factory(dev=False)
    backup, notes = ledger.backup(), []
    if is_restored:  # Only the oldest of the pins then shows the fork.
        notes += [each.checkpoint for each in late_answers(ledger, 1)[1]]
        ledger.restore(backup)
        Client(ledger.url, home=ledger.client.home / "other").accept()
    notes += [each.checkpoint for each in late_answers(ledger, wire.MAX_LOOK_UPS + 5)[1]]
    lines = [line_of("pin", f"0-{number}", Pin(note)) for number, note in enumerate(notes)]
    ledger.client.chain().journal.append(lines)
    if is_restored:
        with pytest.raises(NodeChanged, match="has forked"):
            ledger.alice.send(stranger(1), 1)
    else:
        assert ledger.alice.send(stranger(1), 1).outcome == "ok"
        assert len(pins_of(ledger.client)) == 1
