import pytest

from chain.encoding import encode
from chain.proofs.receipts import check_balance, check_receipt
from node.audit.maintenance import verify_directory
from node.consensus.loop import Consensus
from node.store.directory import DataDirectory
from tests.support.live import live_node, until_parked
from tests.support.signing import ALICE, BOB, CAROL, OPENING, address, key_of, transfer

CBOR = {"content-type": "application/cbor"}


async def include(node, *transactions):
    await node.batch(transactions, wait=0)
    await node.dev("step")


@pytest.mark.parametrize(
    ("blocks", "reasons"),
    [
        ("", []),
        ("T", ["heartbeat"]),
        ("TT", ["heartbeat", "heartbeat"]),
        ("TTT", ["transactions", "finality", "finality"]),
        ("T-TT", ["transactions", "finality", "finality", "heartbeat"]),
        ("T--T-", ["transactions", "finality", "finality", "heartbeat", "heartbeat"]),
    ],
)
async def test_a_reorg_empties_what_is_not_final_and_leaves_a_sound_chain(
    tmp_path, blocks, reasons
):
    async with live_node(tmp_path / "chain") as node:
        await node.dev("pause")
        for height, content in enumerate(blocks):
            paid = node.sign(blocks[:height].count("T"), transfer(to=key_of(height)))
            await include(node, *([paid] if content == "T" else []))
        before, checkpoint = await node.blocks(), (await node.get("/v1/checkpoint")).body
        lost = [each["hash"] for block in before[-2:] for each in block["transactions"]]

        assert (await node.dev("reorg"))["forgotten"] == lost
        after = await node.blocks()
        assert after[:-2] == before[:-2] and await node.reasons() == reasons
        assert (await node.get("/v1/checkpoint")).body == checkpoint
        for each in lost:
            assert (await node.get(f"/v1/transactions/{each}"))["code"] == "unknown"
        account = await node.get(f"/v1/accounts/{address(ALICE)}")
        assert account["next_nonce"] == account["nonce"] == blocks[:-2].count("T")

    async with live_node(tmp_path / "chain") as node:
        assert await node.blocks() == after
    *_, height = await verify_directory(DataDirectory(tmp_path / "chain"), lambda *progress: None)
    assert height == len(blocks)


async def test_forgotten_bytes_pay_once_if_sent_again_and_what_was_final_is_still_proved(node):
    await node.dev("pause")
    await include(node, kept := node.sign(0))
    await include(node, lost := node.sign(1, transfer(to=key_of("new"))))
    await node.dev("step")
    await node.dev("reorg")
    proof = (await node.get(f"/v1/transactions/{kept.hash.hex()}/proof"))["proof"]
    assert check_receipt(bytes.fromhex(proof), node.chain_id).transaction == kept
    proof = (await node.get(f"/v1/accounts/{address(BOB)}/proof"))["proof"]
    assert check_balance(bytes.fromhex(proof), node.chain_id).account.balance == OPENING + 1

    await node.dev("resume")
    assert (await node.submit(lost))["outcome"] == "ok"
    assert (await node.submit(lost))["code"] == "duplicate"
    assert await node.balance(key_of("new")) == 1


async def test_a_reorg_tells_only_those_who_wait_for_what_it_forgets(node):
    await node.dev("pause")
    lost, queued = node.sign(0), node.sign(0, sender=CAROL)
    told = [await node.begin("POST", "/v1/batches?wait=60", encode([lost.raw]), CBOR)]
    await until_parked(node, 1)
    await node.dev("step")
    spared = await node.begin("POST", "/v1/transactions?wait=60", queued.raw, CBOR)
    await until_parked(node, 2)
    both = f"hash={lost.hash.hex()}&hash={queued.hash.hex()}"
    told += [
        await node.begin("GET", f"/v1/transactions/{lost.hash.hex()}?wait=60"),
        await node.begin("GET", f"/v1/accounts/{address(ALICE)}/briefing?{both}&wait=60"),
    ]
    deposits = await node.begin("GET", f"/v1/accounts/{address(BOB)}/deposits?wait=60")
    stream = await node.begin("GET", "/v1/events?after=0")
    await until_parked(node, 6)

    await node.dev("reorg")
    assert [(await each.reply())["code"] for each in told] == ["reverted"] * 3
    await node.dev("resume")
    assert (await spared.reply())["outcome"] == "ok"
    assert [each["hash"] for each in (await deposits.reply())["items"]] == [queued.hash.hex()]
    await stream.next()
    events = b""
    while queued.hash.hex().encode() not in events:
        events += (await stream.next()).data
    assert b"reverted" not in events and lost.hash.hex().encode() not in events


async def test_a_free_failure_that_is_queued_again_stays_queued(node):
    await node.dev("pause")
    await include(node, early := node.sign(1))
    await node.batch([node.sign(0), early], wait=0)
    await node.dev("reorg")
    assert (await node.look_up(early))["state"] == "pending"
    await node.dev("step", count=3)
    assert (await node.look_up(early))["outcome"] == "ok"


async def test_snapshots_restore_either_side_of_a_reorg(node):
    await node.dev("pause")
    await include(node, node.sign())
    before = (await node.dev("snapshots"))["id"]
    await node.dev("reorg")
    after = (await node.dev("snapshots"))["id"]
    for number, paid in ((before, 1), (after, 0)):
        await node.dev(f"snapshots/{number}/revert")
        await node.dev("step", count=2)
        assert await node.balance(BOB) == OPENING + paid


async def test_a_faucet_payment_that_a_reorg_forgets_is_told_so(node, monkeypatch):
    def include_and_reorg(consensus):
        run_pass(consensus, max_rounds=1)
        node.parts.dev.reorg()

    run_pass = Consensus.run_pass
    monkeypatch.setattr(Consensus, "run_pass", include_and_reorg)
    assert (await node.dev("faucet", to=address(BOB), amount="1"))["code"] == "reverted"
