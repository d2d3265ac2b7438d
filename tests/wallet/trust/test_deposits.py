"""`follow_deposits` yields only what is proved, whatever a node's list of deposits says."""

import json
from copy import deepcopy
from itertools import islice
from types import SimpleNamespace

import pytest

from tests.support.signing import key_of, stranger
from tests.support.stand_ins import Hurried, Meddled
from wallet import CheckFailed, Client, Order, Wallet
from wallet.remote.blocking import drive
from wallet.testing import fixtures

KEYS = ["first", "second", "split", "hold", "other hold", "rotated"]


@pytest.fixture(scope="module")
def ledger(request):
    """A real chain on which bob has had a deposit of each kind, among things that are none."""
    with fixtures._temporary_node() as node:
        keys = fixtures._create_chain(node, dev=False)
        node.start()
        with fixtures._lull_on(node, keys, request.node) as lull:
            alice, bob, carol = lull.alice, lull.bob, lull.carol
            alice.send_batch(
                [Order(bob.address, 1, "one", "first"), Order(bob.address, 2, "two", "second")]
            )
            alice.split({carol.address: 30, bob.address: 3}, key="split", memo="three")
            alice.hold(bob.address, 40, ttl=600, key="hold", memo="four")
            alice.hold(bob.address, 50, ttl=600, key="other hold", memo="five")
            bob.settle(alice.address, "hold", 4)
            bob.settle(alice.address, "other hold", 5)
            carol.set_signers([key_of("new")])
            Wallet(lull.client, key_of("new"), carol.address).send(bob.address, 6, key="rotated")

            alice.send(carol.address, 7, key="to another")
            alice.hold(bob.address, 7, ttl=600, key="returned")
            bob.settle(alice.address, "returned", 0)
            bob.send(bob.address, 7, key="to itself")
            alice.cancel("cancelled")
            lull.client.submit(alice.sign(bob.address, 10**7, key="failed"))
            entries = json.loads(_get(lull, "/v1/entries"))["items"]
            yield SimpleNamespace(lull=lull, entries=entries)


def _get(lull, path):
    return drive(lull.client.core.transport.get(path))


def follow(ledger, lie=lambda told: None, route="/deposits", after=None):
    """Follows bob's deposits through a node whose answers on one route `lie` has edited."""

    def on_answer(path, answer):
        told = json.loads(answer)
        if route in path:
            lie(told)
        return json.dumps(told).encode()

    lull = ledger.lull
    transport = Meddled(lull.url, None, Hurried())
    transport.on_answer = on_answer
    client = Client(transport=transport, stateless=True, chain_id=lull.client.status().chain_id)
    return client.follow_deposits(lull.bob.address, after)


def test_every_kind_of_deposit_is_proved_and_yielded(ledger):
    found = list(islice(follow(ledger), 6))
    assert found == list(ledger.lull.client.deposits(ledger.lull.bob.address))
    assert [(each.key, each.amount) for each in found] == list(zip(KEYS, range(1, 7), strict=True))
    assert [each.memo for each in found] == ["one", "two", "three", "four", "five", ""]
    assert next(follow(ledger, after=found[0].cursor)) == found[1]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(
    ("field", "falsify"),
    [
        ("hash", lambda true: "ab" * 32),
        ("amount", lambda true: str(int(true) * 10)),
        ("sender", lambda true: stranger(1)),
        ("memo", lambda true: "another customer"),
        ("key", lambda true: "another key"),
        ("height", lambda true: true + 1),
        ("time_ms", lambda true: true + 1),
        ("cursor", lambda true: f"{int(true[:-17]) + 1}{true[-17:]}"),
        ("cursor", lambda true: true[:-16] + "0" * 16),
        ("cursor", lambda true: true[:-17]),
    ],
)
def test_a_page_with_one_false_field_yields_nothing(ledger, key, field, falsify):
    def lie(told):
        item = told["items"][KEYS.index(key)]
        item[field] = falsify(item.get(field))

    with pytest.raises(CheckFailed):
        next(follow(ledger, lie))


@pytest.mark.parametrize(
    ("key", "kind"),
    [
        ("to another", "transfer"),
        ("to itself", "transfer"),
        ("failed", "transfer"),
        ("returned", "hold"),
        ("returned", "settle"),
        ("cancelled", "cancel"),
    ],
)
def test_a_genuine_transaction_that_paid_the_account_nothing_is_no_deposit(ledger, key, kind):
    (entry,) = (at for at in ledger.entries if (at.get("key"), at["kind"]) == (key, kind))
    false = entry | {"to": ledger.lull.bob.address, "outcome": "ok"}
    false["amount"] = entry.get("amount") or entry.get("held") or "0"
    false["sender"] = entry.get("payer") or entry["sender"]
    with pytest.raises(CheckFailed):
        next(follow(ledger, lambda told: told.update(items=[false])))


@pytest.mark.parametrize("order", [[0, 0], [0, 1, 0], [1, 0], [3, 2], [3, 3]])
def test_no_deposit_comes_twice_or_out_of_order_in_a_page(ledger, order):
    def lie(told):
        told["items"] = [told["items"][index] for index in order]

    with pytest.raises(CheckFailed, match="repeated, or out of order"):
        next(follow(ledger, lie))


def test_no_deposit_comes_again_in_a_later_page_or_after_a_resume(ledger):
    pages = []

    def repeat_the_first(told):
        pages.append(deepcopy(told["items"]))
        told["items"] = pages[0][:1]

    first = next(deposits := follow(ledger, repeat_the_first))
    for stream in (deposits, follow(ledger, repeat_the_first, after=first.cursor)):
        with pytest.raises(CheckFailed, match="repeated"):
            next(stream)


@pytest.mark.parametrize("trick", ["edit", "swap", "swap and rename", "hide"])
def test_a_settles_memo_is_that_of_its_own_proved_hold(ledger, trick):
    def lie(told):
        if "items" in told:
            told["items"][3]["memo"] = "five"
        if holds := told.get("holds"):
            (name, own), (_, other) = holds.items()
            holds[name] = {
                "edit": own | {"memo": "five"},
                "swap": other,
                "swap and rename": other | {"key": "hold"},
                "hide": None,
            }[trick]
            told["holds"] = {name: hold for name, hold in holds.items() if hold}

    with pytest.raises(CheckFailed):
        next(follow(ledger, lie, route="/accounts/"))


def test_a_deposit_needs_its_payers_changes_of_signers(ledger):
    with pytest.raises(CheckFailed, match="not shown to be its account's signers"):
        next(follow(ledger, lambda told: told.pop("changes", None), route="/evidence"))


def test_a_deposit_needs_a_block_under_the_checkpoint(ledger):
    def lie(told):
        for block in told["blocks"]:
            block["log_path"][0] = "ab" * 32

    with pytest.raises(CheckFailed, match="does not hold its own block"):
        next(follow(ledger, lie, route="/evidence"))


@pytest.mark.slow
def test_deposits_are_proved_across_pages_and_after_a_free_failure(lull_factory):
    lull = lull_factory(dev=False)
    alice, to = lull.alice, lull.bob.address
    early = alice.sign(to, 1, nonce=1, key="early")
    assert lull.client.submit(early).code == "nonce_too_high"
    lull.client.submit([alice.sign(to, 1, nonce=0, key="on time"), early])
    alice.send_batch([Order(to, 1, key=str(number)) for number in range(2100)])
    lull.crash()
    listed = list(lull.client.deposits(to))
    assert len(listed) == 2102 and list(islice(lull.client.follow_deposits(to), 2102)) == listed
