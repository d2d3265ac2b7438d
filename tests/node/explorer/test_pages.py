"""Short hashes, bad links and whatever else of the pages needs no browser."""

import re
from functools import partial
from urllib.parse import quote

import trio
from msgspec.structs import replace

from chain.transaction import Cancel
from node.explorer import front, paging
from node.http import views
from tests.support.signing import ALICE, address, approved, signers


def test_the_commands_take_the_start_of_a_hash_wherever_its_transaction_is(cli, lull):
    lull.pause()
    whole = lull.alice.send("bob", 1, wait=False).hash
    for state in ("pending", "included"):
        assert cli(f"tx {whole[:12]} --json", code=3).json["state"] == state
        lull.step()
    lull.step()
    assert cli(f"tx 0x{whole[:13].upper()} --json").json["hash"] == whole
    assert cli(f"explain {whole[:63]}").out == cli(f"explain {whole}").out
    assert cli(f"receipt {whole[:12]} --out r --json").json["hash"] == whole
    assert "at least its first 12" in cli(f"tx {whole[:11]}", code=2).err
    other = whole[:12] + ("0" if whole[12] != "0" else "1")
    assert "no record" in cli(f"tx {other}", code=3).err


async def test_an_ambiguous_start_is_never_guessed(node, commands):
    await node.submit(paid := node.sign(0))
    # A true twin takes 2^48 tries to find, so one is planted.
    twin = paid.hash[:6] + bytes(26)
    query = "INSERT INTO quarantine (hash, raw, reason, height) VALUES (?, ?, 'poison', 0)"
    node.parts.ledger.store.db.execute(query, (twin, paid.raw))
    start, both = twin.hex()[:12], [twin.hex(), paid.hash.hex()]
    assert (await node.get(f"/v1/hashes/{start}"))["items"] == both
    assert (await node.get(f"/v1/hashes/{both[1][:40]}"))["items"] == both[1:]
    choice = await node.get(f"/search?q={start}")
    assert choice.status == 200 and all(f'"/tx/{each}"' in choice.body.decode() for each in both)
    line = f"tx {start} --node http://127.0.0.1:{node.port}"
    refused = await trio.to_thread.run_sync(partial(commands.wallet, line, code=2))
    assert all(each in refused.err for each in both)


async def test_a_bad_link_gets_a_page_and_the_api_keeps_its_json(node):
    account = f"/account/{address(ALICE)}"
    for path in (
        *("/block/abc", "/block/", "/block/-1", "/block/0?start=x", "/pool?start=-1", "/tx/abc"),
        *(f"/tx/{'0' * 64}/receipt", "/account/x", f"{account}/x", f"{account}?before=99999999"),
    ):
        reply = await node.get(path)
        assert reply.status == 404 and b"<h1>Not found</h1>" in reply.body, path
    assert (await node.get("/v1/blocks/abc", accept="text/html"))["code"] == "malformed"
    assert (await node.get("/block/abc", origin="http://elsewhere"))["code"] == "foreign_origin"


async def test_a_page_that_stops_counting_or_searching_says_so(node, monkeypatch):
    monkeypatch.setattr(paging, "MAX_COUNTED", 10)
    monkeypatch.setattr(front, "MAX_SEARCHED", 60)
    await node.batch([node.sign(0), *(node.sign(n, Cancel(str(n))) for n in range(1, 100))])
    account = f"/account/{address(ALICE)}"
    for path, words in [
        ("/", "None of the latest 60 transactions is a payment."),
        (account, "1 to 50 of at least 60"),
        (f"{account}?after=0", "50 to 1 from the end, of at least 60"),
        (f"{account}?before=10075", "50 of at least 70"),
    ]:
        assert words in (await node.get(path)).body.decode()


async def test_search_takes_what_people_paste(node):
    await node.submit(paid := node.sign(0))
    digits, site = paid.hash.hex(), "https://0123456789abcdef.example:7711"
    tx, account = f"/tx/{digits}", f"/account/{address(ALICE)}"
    for text, path in [
        *((form.format(digits), tx) for form in ('"{}"', "“{}”.", "`0x{}`,", "hash  {}", "({})")),
        (f"{digits[:12].upper()}…", tx),
        (f"<{site}{tx[:16]}>.", tx),
        (f"[receipt]({site}{tx}/receipt)", tx),
        (f"{site}/v1/transactions/{digits}?wait=1", tx),
        (f"{site}{account}?before=10000-0123456789abcdef#rows", account),
        (f"'{address(ALICE)}'.", account),
        (f"{site}/block/2.", "/block/2"),
        ('"block 1,002".', "/block/1002"),
        ('"Alice"', account),
    ]:
        assert (await node.get(f"/search?q={quote(text)}")).headers.get("location") == path, text
    assert (await node.get(f"{tx}.")).headers["location"] == tx
    for text in (f"{digits}0", "-1", "1.5", "..."):
        assert (await node.get(f"/search?q={text}")).status == 404, text


async def test_a_change_of_signers_is_listed_and_priced_under_its_own_name(node):
    receipt = await node.submit(approved(node.chain_id, 0, signers(1, ALICE), [ALICE]))
    _, _, others = (await node.get("/")).body.decode().partition("changes of signers</h2>")
    assert f'href="/tx/{receipt["hash"]}"' in others
    fee = r'>0\.0001</span> <span class="quiet">for transfer[^<]* signers<'
    assert receipt["fee"] == "10000" and re.search(fee, (await node.get("/block/0")).body.decode())


async def test_a_page_says_once_that_it_must_not_be_stored(node):
    head = await (await node.begin("GET", "/")).next()
    assert [value for name, value in head.headers if name == b"cache-control"] == [b"no-store"]


async def test_the_block_that_a_reorg_makes_is_not_put_down_to_idleness(node):
    await node.dev("pause")
    await node.submit(node.sign(0), wait=0)
    await node.dev("step")
    await node.dev("reorg")
    page = (await node.get("/block/1")).body.decode()
    assert "a reorg also puts empty blocks" in page and "made to show" not in page


async def test_pages_give_the_full_chain_id_once_the_validator_has_a_new_key(node, monkeypatch):
    paid, chain_id = await node.submit(node.sign(0)), node.chain_id.hex()
    assert f"--chain-id {chain_id}<" in (await node.get(f"/tx/{paid['hash']}")).body.decode()
    status = replace(views.status(node.parts), validator="ab" * 32)
    monkeypatch.setattr(views, "status", lambda *_: status)
    page = (await node.get(f"/tx/{paid['hash']}")).body.decode()
    assert page.count(f"{chain_id}.{'ab' * 32}<") == 2  # In the command, and in the footer.
    assert "Validator's first key" in (await node.get("/block/0")).body.decode()
