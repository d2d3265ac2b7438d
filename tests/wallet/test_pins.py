from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from chain.checkpoint import check_checkpoint
from tests.support.signing import stranger
from wallet import CheckFailed, Client, NotKnownYet, Wallet, verify_receipt
from wallet.remote.api import Api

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
    assert len(list(Path("home/pins").rglob("*.note"))) == 1


def test_a_payment_that_the_node_cannot_prove_is_not_reported_as_paid(ledger, monkeypatch):
    wallet = treasury(ledger.url)
    first = wallet.send(stranger(1), 1)
    receipt = wallet.client.api.receipt_file(first.hash)
    assert verify_receipt(receipt, wallet.client.genesis.chain_id.hex()) == first
    for route, lie in (("receipt_file", receipt), ("block_proof", [bytes(32)])):
        with monkeypatch.context() as patch, pytest.raises(NotKnownYet, match="has not proved"):
            patch.setattr(Api, route, lambda *arguments, lie=lie: lie)
            wallet.send(stranger(1), 1)
    monkeypatch.setattr(Api, "checkpoint", lambda api: "a note\n\nof nothing\n")
    with pytest.raises(CheckFailed):
        wallet.send(stranger(1), 1)


def test_a_dev_chain_is_not_pinned(lull):
    snapshot = lull.snapshot()
    lull.alice.send("bob", 1)
    lull.revert(snapshot)
    assert lull.client.audit() is None
    assert not (lull.home / "pins").exists()
