"""A client with no home, as each replica of a service has."""

import gc
import logging
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import trio

from chain.address import format_address, parse_address
from tests.support.signing import stranger
from tests.support.stand_ins import Hurried, Meddled, journal_of
from wallet import (
    AsyncClient,
    AsyncWallet,
    BadInput,
    Client,
    InteractiveWallet,
    Keychain,
    NodeChanged,
    NotKnownYet,
    NotPaid,
    Order,
    Payout,
    ReviewQueue,
    Wallet,
)
from wallet.errors import NoReply

PHRASE = "abandon " * 11 + "about"
SHOP = stranger(1)

_opened = []
sys.addaudithook(lambda event, given: _opened and _note_file(event, given))


def _note_file(event, given):
    is_import = str(given and given[0]).endswith((".py", ".pyc"))
    if event in ("open", "os.mkdir", "os.scandir") and not is_import:
        _opened.append(given[0])


@contextmanager
def opening_no_file():
    _opened.append("watching")
    try:
        yield
        assert _opened == ["watching"]
    finally:
        _opened.clear()


@pytest.fixture
def real(lull_factory):
    return lull_factory(dev=False)


def replica(lull, meddle=None, **options):
    options.setdefault("chain_id", lull.client.status().chain_id)
    transport = Meddled(lull.url, meddle, Hurried()) if meddle else None
    return Client(lull.url, stateless=True, transport=transport, **options)


def test_a_keychain_s_first_key_is_the_one_that_key_import_makes(lull):
    keys = Keychain(PHRASE.upper())
    assert keys.address(0) == lull.client.create_key("first", "secret", PHRASE).address
    assert len({keys[number].public for number in (0, 1, 2**31 - 1)}) == 3


@pytest.mark.parametrize("number", [-1, 2**31, "7", 1.0, True, slice(2), PHRASE])
def test_a_keychain_refuses_any_other_number_and_shows_no_secret(number):
    with pytest.raises(BadInput) as refusal:
        (keys := Keychain(PHRASE))[number]
    with pytest.raises(BadInput) as typo:
        Keychain(PHRASE.replace("about", "abuot"))
    shown = f"{keys!r} {keys[0]!r} {refusal.value!r} {typo.value!r}"
    assert "aband" not in shown and "abuot" not in shown


def test_it_pays_refuses_and_proves_without_a_file(real):
    chain_id, key = real.client.status().chain_id, real.alice.key
    with opening_no_file(), Client(real.url, stateless=True, chain_id=chain_id) as client:
        wallet = Wallet(client, key)
        assert wallet.send(SHOP, 1, key="k").hash == wallet.payment("k").hash
        with pytest.raises(NotPaid):
            wallet.send(SHOP, 10**9, key="too much")
        assert wallet.cancel("other").state == "cancelled" and client.audit()
        assert client.contacts() == [] and client.saved is None
    assert not journal_of(wallet).unsettled()


def test_the_async_client_can_be_stateless_too(real):
    async def pay():
        async with AsyncClient(real.url, stateless=True, chain_id=chain_id) as client:
            orders = [Order(SHOP, 1, key=f"k{number}") for number in range(20)]
            return await AsyncWallet(client, real.alice.key).send_batch(orders)

    chain_id = real.client.status().chain_id
    assert {each.outcome for each in trio.run(pay)} == {"ok"}


def test_what_needs_a_key_a_chain_id_or_a_home_says_so(lull):
    wallet = Wallet(client := replica(lull), lull.alice.key)
    for ask, word in [
        (lambda: Client(lull.url, stateless=True), "chain_id"),
        (lambda: replica(lull, home="somewhere"), "home"),
        (lambda: wallet.send("bob", 1), "`key`"),
        (lambda: wallet.send_all("bob"), "`key`"),
        (lambda: wallet.split({"bob": 1, "carol": 1}), "`key`"),
        (lambda: wallet.send_batch([Order("bob", 1, key="k"), Order("bob", 1)]), "`key`"),
        (lambda: client.create_key("name", "secret"), "home"),
        (lambda: client.add_contact("name", SHOP), "home"),
        (client.use, "home"),
        (lambda: ReviewQueue(client), "home"),
        (lambda: Payout(wallet, "rows.csv", "run"), "home"),
    ]:
        with pytest.raises(BadInput, match=word):
            ask()
    assert lull.bob.balance() == 1_000_000


def test_another_chain_is_refused(lull, real):
    with pytest.raises(NodeChanged):
        Wallet(replica(lull, chain_id=real.client.status().chain_id), lull.alice.key).send(
            SHOP, 1, key="k"
        )
    assert lull.client.balance(SHOP) == 0


def test_not_paid_holds_for_the_attempts_of_every_replica(lull):
    def delay(send, body):
        delayed.append(send)
        raise NoReply

    delayed, customer = [], lull.new_wallet(3)
    with pytest.raises(NotKnownYet):
        Wallet(replica(lull, delay), customer.key).send(SHOP, 2, key="k", timeout=0)
    customer.send("bob", 2)
    with pytest.raises(NotPaid, match="insufficient_funds"):
        Wallet(replica(lull), customer.key).send(SHOP, 2, key="k")
    lull.faucet(customer.address, 100)
    delayed[0]()
    assert lull.client.balance(SHOP) == 0


def test_an_account_that_does_not_exist_is_not_paid_and_nothing_is_sent(lull):
    client = replica(lull, lambda send, body: pytest.fail("It was sent."))
    with pytest.raises(NotPaid):
        Wallet(client, Keychain(PHRASE)[5]).send(SHOP, 1, key="k")


def test_attempts_that_have_only_expired_rule_out_no_other_replica_s(lull):
    def expire_first(send, body):
        lull.time(3600)
        return send()

    wallet = Wallet(replica(lull, expire_first), lull.alice.key)
    with pytest.raises(NotKnownYet):
        wallet.send(SHOP, 1, key="k", timeout=0)
    with pytest.raises(NotKnownYet):
        wallet.payment("k")


def test_a_kept_checkpoint_catches_a_rollback(real):
    backup, first = real.backup(), replica(real)
    assert first.checkpoint is None
    Wallet(first, real.alice.key).send(SHOP, 1, key="lost")
    kept = first.checkpoint
    assert replica(real, checkpoint=kept.strip()).audit().note == kept
    real.restore(backup)
    later = replica(real, checkpoint=kept)
    with pytest.raises(NodeChanged, match="went back"):
        Wallet(later, real.alice.key).send(SHOP, 1, key="next")
    assert later.checkpoint == kept and real.client.balance(SHOP) == 0
    later.accept()
    assert Wallet(later, real.alice.key).send(SHOP, 1, key="lost") and later.checkpoint
    with pytest.raises(BadInput, match="checkpoint"):
        replica(real, checkpoint=kept.replace("\n", "\n9", 1)).audit()


def test_memory_stays_flat_over_many_customers_and_threads(lull):
    client, keys = replica(lull), Keychain(PHRASE)
    lull.alice.send_batch([Order(keys.address(number), 1) for number in range(300)])

    def charge(number):
        Wallet(client, keys[number]).send(SHOP, "0.5", key="k")

    def memory_after(numbers):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(charge, numbers))
        format_address.cache_clear()  # These two are bounded, but far from full.
        parse_address.cache_clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    warm, later = memory_after(range(100)), memory_after(range(100, 300))
    tracemalloc.stop()
    assert later - warm < 200 * 250 and not client.chain().journal.unsettled()


def test_retries_and_verdicts_are_logged(lull, caplog):
    caplog.set_level(logging.INFO, "lull")
    lull.faults("pool_full")
    lull.alice.send("bob", 1, key="a")
    with pytest.raises(NotPaid):
        lull.alice.send("bob", 10**9, key="b")
    retry, paid, refused = (each.message for each in caplog.records if each.name == "lull")
    assert "'a'" in retry and "pool_full" in retry and "as ok" in paid and "Not paid" in refused


def test_guarding_needs_a_home(lull):
    client = Client(lull.url, stateless=True, chain_id=lull.client.genesis.chain_id.hex())
    wallet = InteractiveWallet(client, "alice", lambda purpose: "")
    with pytest.raises(BadInput, match="needs a home"), wallet.guarding():
        pass
    assert wallet.send("bob", 1, key="k").outcome == "ok"
