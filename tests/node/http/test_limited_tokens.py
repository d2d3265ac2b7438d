"""A limited token learns nothing of strangers' transactions, on any route or page."""

import itertools
from urllib.parse import quote, urlencode

import pytest

from chain.dev_accounts import dev_key
from chain.encoding import encode
from chain.transaction import Acquire, Cancel, Fence, Release, Renew
from node.http.access import Limited
from node.http.app import Application
from node.http.guard import Guard
from tests.support.live import live_node
from tests.support.signing import (
    ALICE,
    BOB,
    CAROL,
    address,
    approved,
    hold,
    key_of,
    settle,
    signers,
    split,
    transfer,
)

MEMBER, DAVE = CAROL, dev_key("dave")  # Alice and Bob are the strangers.
LIMITED, FULL = "member-0123456789abcdef", "operator-0123456789abcdef"
HOUR_MS = 3_600_000
AMOUNTS = iter(itertools.count(7_654_321_000, 1111))  # Each is easy to find in an answer.


class Club:
    """A node with a limited token and a full one, and the secrets of two strangers."""

    def __init__(self, node):
        self.node, self.secrets, self.hashes = node, set(), []
        self._nonces = {}

    async def ask(self, method, target, token=LIMITED, body=b"", kind="application/cbor"):
        headers = {"authorization": f"Bearer {token}", "content-type": kind}
        return await self.node.request(method, target, body, headers)

    async def get(self, target, token=LIMITED):
        return await self.ask("GET", target, token)

    def sign(self, body, sender):
        nonce = self._nonces[sender.public] = self._nonces.get(sender.public, -1) + 1
        return self.node.sign(nonce, body, sender)

    async def run(self, signed, token=FULL, wait=60):
        return await self.ask("POST", f"/v1/transactions?wait={wait}", token, signed.raw)

    async def keep_secret(self, signed, outcome="ok"):
        assert (await self.run(signed, wait=60 if outcome else 0)).json.get("outcome") == outcome
        self.hashes.append(signed.hash.hex())
        self.secrets.add(signed.hash.hex()[:16])
        return signed

    def amount(self):
        self.secrets.add(str(units := next(AMOUNTS)))
        self.secrets.add(f"{units / 10**8:.8f}".rstrip("0"))  # As a page shows it.
        return units

    def text(self, label):
        self.secrets.add(text := f"secret-{label}")
        return text

    def terms(self, label):
        return {"memo": self.text(f"memo-{label}"), "key": self.text(f"key-{label}")}

    async def add_strangers(self):
        async def by(sender, body, outcome="ok"):
            return await self.keep_secret(self.sign(body, sender), outcome)

        await by(ALICE, transfer(BOB, self.amount(), **self.terms("paid")))
        await by(ALICE, split({BOB: self.amount(), DAVE: self.amount()}, **self.terms("split")))
        for label in ("open", "settled"):
            await by(ALICE, hold(BOB, self.amount(), ttl_ms=HOUR_MS, **self.terms(label)))
        await by(BOB, settle(1, ALICE, "secret-key-settled"))
        await by(ALICE, hold(BOB, self.amount(), ttl_ms=1, **self.terms("expired")))
        await by(ALICE, Cancel(self.text("key-cancelled")))
        lease = await by(ALICE, Acquire(self.text("job"), self.text("holder"), HOUR_MS))
        await by(ALICE, Renew("secret-job", lease.hash, HOUR_MS))
        await by(ALICE, Release("secret-job", lease.hash))
        await by(BOB, transfer(ALICE, self.amount(), fence=Fence("secret-job", 1)), "no_lease")
        change = approved(self.node.chain_id, 0, signers(1, key_of(1)), [DAVE, key_of(1)], DAVE)
        await self.keep_secret(change)
        for stranger in (ALICE, BOB):
            self.secrets.add((await self.get(f"/v1/accounts/{address(stranger)}", FULL))["balance"])

    def leaks_in(self, reply, asked):
        """Returns the secrets in an answer, apart from any that the request itself named."""
        shown = f"{reply.headers} {reply.body.decode(errors='replace')}"
        found = (each for each in self.secrets if each in shown or each.encode().hex() in shown)
        return [each for each in found if each not in asked]


@pytest.fixture
async def club(tmp_path, monkeypatch):
    (tokens := tmp_path / "tokens").write_text(f"{LIMITED} {address(MEMBER)} Carol\n{FULL} all\n")
    monkeypatch.setenv("LULL_NODE_TOKEN_FILE", str(tokens))
    async with live_node(tmp_path / "chain") as node:
        await (club := Club(node)).add_strangers()
        yield club


def routes_of(club):
    return Application(club.node.parts, Guard()).routes


def targets_of(route, club):
    """Yields requests that aim each of a route's arguments at the strangers."""
    holds = [f"hold:{address(ALICE)}:secret-key-{each}" for each in ("open", "settled", "queued")]
    prefixes = [each[:12] for each in club.hashes]
    values = {
        "address": [address(each) for each in (MEMBER, ALICE, BOB, DAVE)],
        "hash": club.hashes,
        "ahead_of": club.hashes[:1],
        "prefix": prefixes,
        "height": [1, 4],
        "hold": holds,
        "key": ["secret-key-paid"],
        "resource": ["secret-job"],
        "q": [*prefixes, address(ALICE), 1],
        "name": ["live.js", "holds", "leases", "statement.csv"],
        "side": ["payer", "payee"],
        "fees": ["true"],
        "pinned": [1],
        "from": [1],
        "to": [2],
        "id": [1],
    }
    in_path = list(route.pattern.groupindex)
    in_query = [each for each in route.query.__struct_encode_fields__ if each not in in_path]
    terms = [(name, each) for name in in_query for each in values.get(name, ())]
    for chosen in itertools.product(*(values[name] for name in in_path)):
        path = route.path.format(**dict(zip(in_path, map(quote, map(str, chosen)), strict=True)))
        yield path
        yield from (f"{path}?{urlencode([term])}" for term in terms)


async def test_every_route_says_how_it_is_limited(club):
    assert [each.path for each in routes_of(club) if not each.limited] == []


async def test_no_route_or_page_shows_anything_of_strangers(club):
    await club.run(club.sign(transfer(BOB, 5), MEMBER))
    await club.run(club.sign(transfer(MEMBER, 6), ALICE))
    await club.ask("POST", "/v1/dev/pause", FULL, kind="application/json")
    queued = hold(BOB, club.amount(), **club.terms("queued"))
    await club.keep_secret(club.sign(queued, ALICE), outcome=None)

    shown_in_full = set()
    for route in routes_of(club):
        for target in targets_of(route, club):
            reply = await club.ask(route.method, target, kind=route.body_type)
            assert club.leaks_in(reply, asked=target) == [], target
            if route.limited is Limited.CLOSED:
                assert reply.status == 403, target
            if route.method == "GET" and route.answer_type == "application/json":
                shown_in_full.update(club.leaks_in(await club.get(target, FULL), asked=target))
    # The same requests do find the secrets, so the walk can fail.
    assert {each for each in club.secrets if each.startswith("secret")} <= shown_in_full


async def test_a_strangers_transaction_or_hold_answers_as_an_unknown_one_does(club):
    mine = f"/v1/accounts/{address(MEMBER)}"

    async def answers(named, key):
        name = quote(f"hold:{address(ALICE)}:{key}")
        reads = [f"/v1/transactions/{named}", f"/v1/transactions/{named}/proof"]
        reads += [f"/v1/hashes/{named[:12]}", f"/v1/evidence?hash={named}"]
        reads += [f"{mine}/grants?ahead_of={named}"]
        briefing = (await club.get(f"{mine}/briefing?hash={named}&hold={name}")).json
        refusal = await club.run(club.node.sign(0, settle(0, ALICE, key), MEMBER), LIMITED)
        return (
            [(await club.get(each)).json for each in reads],
            briefing | {"time_ms": 0},
            refusal.json,
        )

    await club.ask("POST", "/v1/dev/pause", FULL, kind="application/json")
    await club.keep_secret(club.sign(hold(BOB, 1, key="queued"), ALICE), outcome=None)
    unknown = await answers("0" * 64, "unknown")
    assert await answers(club.hashes[0], "secret-key-open") == unknown
    assert await answers(club.hashes[-1], "queued") == unknown
    assert unknown[-1]["code"] == "forbidden"


async def test_a_strangers_bytes_are_forbidden_before_they_are_a_duplicate(club):
    await club.run(theirs := club.sign(transfer(MEMBER, 1), ALICE))
    assert (await club.run(theirs, LIMITED))["code"] == "forbidden"
    batch = encode([theirs.raw, club.sign(transfer(BOB, 1), MEMBER).raw])
    refused, paid = (await club.ask("POST", "/v1/batches?wait=60", body=batch))["results"]
    assert (refused["code"], "receipt" in refused, paid["outcome"]) == ("forbidden", False, "ok")


async def test_naming_a_hold_makes_nobody_a_party_to_it(club):
    await club.ask("POST", "/v1/dev/time", FULL, b'{"seconds": 1}', "application/json")
    outcomes = []
    for label in ("open", "settled", "expired"):
        signed = club.sign(settle(0, ALICE, key := f"secret-key-{label}"), MEMBER)
        outcomes.append((await club.run(signed))["outcome"])
        hashed, mine = signed.hash.hex(), f"/v1/accounts/{address(MEMBER)}"
        reads = [f"/v1/transactions/{hashed}", f"{mine}/briefing?hash={hashed}"]
        for target in (*reads, f"{mine}/history?limit=1"):
            reply = await club.get(target)
            assert (reply.status, club.leaks_in(reply, asked=key)) == (200, []), target
    assert outcomes == ["not_payee", "hold_settled", "ok"]

    await club.run(club.sign(hold(ALICE, 5, key="mine", ttl_ms=HOUR_MS), MEMBER))
    probe = await club.keep_secret(club.sign(settle(1, MEMBER, "mine"), BOB), "not_payee")
    assert (await club.get(f"/v1/transactions/{probe.hash.hex()}")).status == 404


async def test_a_payee_is_not_shown_the_other_payment_that_took_the_key(club):
    key = "secret-key-paid"
    conflict = club.sign(transfer(MEMBER, 1, key=key), ALICE)
    too_early = club.node.sign(999, transfer(MEMBER, 1, key=key), ALICE)
    for signed in (conflict, too_early):
        await club.run(signed)
        target = f"/v1/transactions/{signed.hash.hex()}"
        assert club.leaks_in(await club.get(target, FULL), asked=key)
        reply = await club.get(target)
        assert (reply.status, club.leaks_in(reply, asked=key)) == (200, [])


async def test_the_parties_to_a_hold_see_it_and_its_settle(club):
    placed = club.sign(hold(MEMBER, 9, key="for-me", ttl_ms=HOUR_MS), ALICE)
    await club.run(placed)
    taken = await club.run(club.sign(settle(4, ALICE, "for-me"), MEMBER), LIMITED)
    context = (await club.get(f"/v1/transactions/{placed.hash.hex()}"))["context"]
    assert (taken["outcome"], context["hold"]["settled_by"]) == ("ok", taken["hash"])
