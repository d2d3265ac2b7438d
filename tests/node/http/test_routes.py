from urllib.parse import quote

import apsw.ext
import pytest

from chain.merkle import Tree
from chain.proofs.receipts import check_balance
from chain.transaction import Acquire, Cancel, Release
from node.store import chain_store, indexing, queries
from tests.support.live import watch_statements
from tests.support.signing import (
    ALICE,
    BOB,
    CAROL,
    address,
    hold,
    key_of,
    settle,
    stranger,
    transfer,
)

ALICE_PATH = f"/v1/accounts/{address(ALICE)}"


async def every_page(node, path, cursor, **first):
    items, query = [], "".join(f"&{name}={value}" for name, value in first.items())
    while True:
        page = await node.get(f"{path}limit=2{query}")
        items += page["items"]
        if page["next"] is None:
            return items
        query = f"&{cursor}={quote(page['next'])}"


async def test_a_new_address_has_zeros(node):
    account = await node.get(f"/v1/accounts/{stranger(1)}")
    assert (account["balance"], account["nonce"], account["next_nonce"]) == ("0", 0, 0)
    assert (await node.get(f"/v1/accounts/{stranger(1)}/history")).json == {
        "items": [],
        "next": None,
    }


async def test_history_pages_both_ways_and_shows_a_recipient_only_what_arrived(node):
    bodies = [
        transfer(amount=1),
        transfer(amount=2**62),
        transfer(to=ALICE, amount=3),
        transfer(amount=4),
    ]
    await node.batch([node.sign(9), *(node.sign(nonce, body) for nonce, body in enumerate(bodies))])
    await node.submit(node.sign(0, transfer(to=ALICE, amount=5), sender=CAROL))
    oldest_first = await every_page(node, f"{ALICE_PATH}/history?", "after", after=0)
    assert [int(each["amount"]) for each in oldest_first] == [1, 2**62, 3, 4, 5]
    assert await every_page(node, f"{ALICE_PATH}/history?", "before") == oldest_first[::-1]
    received = await every_page(node, f"/v1/accounts/{address(BOB)}/history?", "before")
    assert [each["amount"] for each in received] == ["4", "1"]


async def test_effects_are_found_by_key_and_by_prefix(node):
    keys = ["a", "a/1", "a/%", "a/\x00", "a/\U0010ffff!", "a0", "b"]
    await node.batch([node.sign(nonce, transfer(key=key)) for nonce, key in enumerate(keys)])
    await node.submit(node.sign(len(keys), Cancel("a/2")))
    found = await every_page(node, f"{ALICE_PATH}/effects?prefix=a/&", "after")
    assert [each["key"] for each in found] == ["a/\x00", "a/%", "a/1", "a/2", "a/\U0010ffff!"]
    named = (await node.get(f"{ALICE_PATH}/effects?key=b&key=a/2&key=none"))["items"]
    assert [(each["key"], each["state"]) for each in named] == [("a/2", "cancelled"), ("b", "paid")]


async def test_a_repeated_key_names_its_original_also_in_a_later_look_up(node):
    first, again = node.sign(0, transfer(key="k")), node.sign(1, transfer(key="k"))
    assert (await node.batch([first, again]))[1]["original"] == first.hash.hex()
    assert (await node.look_up(again))["original"] == first.hash.hex()


async def test_a_lease_shows_its_holder_token_and_end(node):
    acquire = node.sign(0, Acquire("job", "me", 5000))
    receipt = await node.submit(acquire)
    assert (receipt["lease_id"], receipt["token"]) == (acquire.hash.hex(), 1)
    (lease,) = (await node.get(f"{ALICE_PATH}/leases?resource=job"))["items"]
    assert (lease["holder"], lease["expires_ms"], lease["live"]) == (
        "me",
        receipt["time_ms"] + 5000,
        True,
    )
    await node.batch(
        [node.sign(1, Release("job", acquire.hash)), node.sign(2, Acquire("job", "you", 1))]
    )
    grants = (await node.get(f"{ALICE_PATH}/grants?resource=job"))["items"]
    assert [(each["holder"], each["token"]) for each in grants] == [("you", 3), ("me", 1)]


async def test_the_pool_is_paged_in_order(node):
    await node.submit(node.sign(sender=BOB))
    await node.dev("pause")
    await node.batch([node.sign(nonce) for nonce in (4, 2, 0, 1, 3)], wait=0)
    assert [each["nonce"] for each in await every_page(node, "/v1/pool?", "after")] == [
        4,
        2,
        0,
        1,
        3,
    ]


async def test_hashes_that_share_a_prefix_are_told_apart(node, monkeypatch):
    for module in (chain_store, indexing, queries):
        monkeypatch.setattr(module, "hash_prefix", lambda full_hash: 7)
    sent = [node.sign(nonce) for nonce in range(3)]
    for transaction in sent:
        assert (await node.submit(transaction))["outcome"] == "ok"
    assert [(await node.look_up(each))["height"] for each in sent] == [1, 4, 7]


async def test_nothing_on_a_transaction_s_path_scans_a_table(node):
    db, statements = node.parts.ledger.store.db, []
    watch_statements(db, statements.append)
    await node.batch(
        [node.sign(0, Acquire("r", "h", 9)), transaction := node.sign(1, transfer(key="k"))]
    )
    await node.batch([node.sign(0, body, version=2) for body in (hold(), settle(0, key="none"))])
    await node.look_up(transaction)
    for route in (
        "",
        "/history",
        "/effects?key=k",
        "/effects?prefix=k",
        "/leases",
        "/grants?resource=r",
    ):
        await node.get(ALICE_PATH + route)
    watch_statements(db, None)

    def plan_of(read):
        terms = [0] * apsw.ext.query_info(db, read).bindings_count
        return db.execute(f"EXPLAIN QUERY PLAN {read}", terms)

    reads = [each for each in statements if each.startswith("SELECT")]
    plans = [row[3] for read in reads for row in plan_of(read)]
    assert len(plans) > 20
    scans = {plan.split()[1] for plan in plans if plan.startswith("SCAN")}
    assert scans <= {"wanted", "CONSTANT"}  # A query's own list of positions, or its one row.


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/v1/blocks/1", "unknown"),
        ("/v1/blocks/-1", "malformed"),
        (f"/v1/blocks/{2**63}", "malformed"),
        ("/v1/transactions/abc", "malformed"),
        (f"/v1/transactions/{'0' * 64}?wait=61", "malformed"),
        (f"/v1/transactions/{'0' * 64}?wait=nan", "malformed"),
        ("/v1/accounts/lull1abc", "malformed"),
        ("/v1/pool?limit=1001", "malformed"),
        ("/v1/consistency?from=1&to=2", "unknown"),
        ("/v1/consistency?from=0&to=1", "malformed"),
        ("/v1/transactions", "wrong_method"),
        ("/v2/status", "not_found"),
    ],
)
async def test_a_bad_request_is_refused_by_name(node, path, code):
    assert (await node.get(path))["code"] == code


async def test_a_balance_proof_beside_blocks_that_are_not_final_changes_nothing(node, monkeypatch):
    await node.submit(node.sign(0))
    await node.dev("pause")
    await node.batch([node.sign(1, transfer(to=key_of("new"))), node.sign(sender=BOB)], wait=0)
    await node.dev("step")
    monkeypatch.delattr(Tree, "update")
    for key, nonce in ((ALICE, 1), (BOB, 0), (CAROL, 0)):
        proof = (await node.get(f"/v1/accounts/{address(key)}/proof"))["proof"]
        assert check_balance(bytes.fromhex(proof), node.chain_id).account.nonce == nonce


async def test_a_final_hold_is_not_called_pending_because_a_repeat_is_queued(node):
    await node.submit(node.sign(0, hold(key="old")))
    await node.dev("pause")
    await node.batch([node.sign(1, hold(key="old")), node.sign(2, hold(key="new"))], wait=0)
    old, new = (f"hold:{address(ALICE)}:{key}" for key in ("old", "new"))
    briefing = await node.get(f"/v1/accounts/{address(BOB)}/briefing?hold={old}&hold={new}")
    assert (list(briefing["holds"]), briefing["pending_holds"]) == ([old], [new])
