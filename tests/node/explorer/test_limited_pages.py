"""The explorer as a member sees it, with an access token that is limited to their accounts."""

import html
import re
from urllib.parse import quote, urljoin

import pytest

from chain.refunds import refund_key
from chain.transaction import Acquire
from node.config import ChainConfig, Config, Settings
from node.lifecycle import create_chain
from node.store.directory import DataDirectory
from tests.support.live import live_node
from tests.support.signing import address, approved, hold, key_of, settle, signers, split, transfer

ANA, SHOP, BEN, CARA, FEES = KEYS = [*map(key_of, ["ana", "shop", "ben", "cara", "fees"])]
NAMES = {"Ana Silva": ANA, "Ben Silva": BEN, "Cara Silva": CARA}
TOKENS = {"ana": [ANA], "both": [ANA, SHOP], "fees": [FEES]}
OPENING, HOUR_MS = 987_654_000, 3_600_000


def bearer(name):
    return {"authorization": f"Bearer {name * 8}"}


@pytest.fixture
async def club(tmp_path):
    """Ana has dealt with Ben and Cara. `club.secrets` tell of what they did without her."""
    tokens, names = tmp_path / "tokens", tmp_path / "names.csv"
    lines = [f"{name * 8} {' '.join(map(address, keys))}" for name, keys in TOKENS.items()]
    tokens.write_text("\n".join([*lines, f"{'full' * 8} all"]))
    names.write_text("name,address\n" + "\n".join(f"{n},{address(k)}" for n, k in NAMES.items()))
    balances = {address(ANA): 5000, address(BEN): OPENING, address(CARA): OPENING}
    chain = ChainConfig(name="club", decimals=0, fee_account=address(FEES), balances=balances)
    settings = Settings(token_file=str(tokens), names_file=str(names))
    create_chain(DataDirectory(tmp_path / "chain"), Config(chain, settings))
    async with live_node(tmp_path / "chain", dev=False) as node:

        async def run(signed):
            headers = bearer("full") | {"content-type": "application/cbor"}
            reply = await node.request("POST", "/v1/transactions?wait=60", signed.raw, headers)
            assert reply.status == 200, reply.body
            return signed.hash

        shared = await run(node.sign(0, split({ANA: 5, CARA: 6}), BEN))
        node.shared, refund = shared.hex(), refund_key(BEN.public, "", shared)
        for signed in [
            node.sign(0, transfer(BEN, 1, key=refund), ANA),
            node.sign(1, hold(BEN, 9, key="tab", ttl_ms=HOUR_MS), ANA),
            node.sign(1, settle(4, payer=ANA, key="tab"), BEN),
            node.sign(2, hold(ANA, 8, key="open", ttl_ms=HOUR_MS), BEN),
            node.sign(2, Acquire("job", "me", HOUR_MS), ANA),
            node.sign(3, transfer(CARA, 10**6), ANA),
        ]:
            await run(signed)
        others = [
            node.sign(0, transfer(BEN, 3, "secret memo", refund), CARA),
            node.sign(1, hold(BEN, 777_111, key="h", memo="secret hold", ttl_ms=HOUR_MS), CARA),
            node.sign(3, settle(1, payer=ANA, key="tab"), BEN),
        ]
        node.secrets = ["secret", "987,6", "777,111", *[(await run(s)).hex()[:12] for s in others]]
        await run(node.sign(4, settle(1, payer=CARA, key="h"), ANA))  # It names a hold of others.
        await run(approved(node.chain_id, 5, signers(1, ANA, BEN), [ANA, BEN], account=ANA))
        yield node


async def crawl(node, token):
    """Returns each page that links lead to from the front page. None may be refused."""
    pages, waiting = {}, {"/"}
    while waiting:
        reply = await node.get(path := waiting.pop(), **bearer(token))
        assert reply.status in (200, 303), path
        pages[path] = text = reply.body.decode(errors="replace")
        links = [*re.findall(r'href="([^"]*)"', text), reply.headers.get("location", "")]
        waiting |= {urljoin(path, html.unescape(each)).partition("#")[0] for each in links}
        waiting -= pages.keys()
    return pages


@pytest.mark.parametrize("token", ["ana", "both"])
async def test_every_link_opens_and_no_page_tells_of_others(club, token):
    pages = await crawl(club, token)
    assert {f"/account/{address(key)}" for key in TOKENS[token]} <= pages.keys()
    assert sum(bool(re.fullmatch(r"/tx/\w+", path)) for path in pages) == 9
    assert "1</span> went back to the payer" in pages[f"/tx/{club.shared}"]  # Not Cara's 3.
    del pages["/openapi.json"]
    assert [(path, s) for path, text in pages.items() for s in club.secrets if s in text] == []
    everything = "".join((await crawl(club, "full")).values())
    assert all(secret in everything for secret in club.secrets)


async def test_the_fee_account_s_rows_link_to_nothing_that_its_token_cannot_open(club):
    pages = await crawl(club, "fees")
    assert "fee from" in pages[f"/account/{address(FEES)}"]


async def test_the_explorer_opens_at_the_token_s_accounts(club):
    assert (await club.get("/", **bearer("ana"))).headers["location"] == f"/account/{address(ANA)}"
    assert b"Your accounts" in (await club.get("/", **bearer("both"))).body


async def test_search_finds_only_what_the_token_can_open(club):
    async def search(text):
        return await club.get(f"/search?q={quote(text)}", **bearer("ana"))

    async def answer(text):
        reply = await search(text)
        return reply.status, reply.body.partition(b"<main>")[2]

    assert (await search("silva")).headers["location"] == f"/account/{address(ANA)}"
    nothing, ben = await answer("Nobody"), address(BEN)
    block = (await club.get("/v1/blocks/1", **bearer("full")))["hash"]
    for text in ("Ben Silva", "ben", f"{ben[:10]}…{ben[-4:]}", club.secrets[-1], block):
        assert await answer(text) == nothing, text
    assert nothing[0] == (await search(ben)).status == (await search("1")).status == 404


async def test_a_refused_page_and_its_refresh_tell_nothing_of_the_chain(club):
    for path in ("/block/0", "/block/1", "/pool", f"/account/{address(BEN)}/holds"):
        for headers in ({"accept": "text/html"}, {"lull-seen": "x", "lull-if-new-block": "1"}):
            reply = await club.get(path, **bearer("ana"), **headers)
            assert reply.status == 403 and b"Back to your accounts" in reply.body
            assert b"club" not in reply.body and b"Silva" not in reply.body
