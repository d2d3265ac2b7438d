"""Lull's own client and command, on a chain that takes back what was only included."""

from decimal import Decimal
from functools import partial

import pytest
import trio

from tests.support.live import until_parked
from wallet import AsyncClient, AsyncWallet, NotKnownYet

FEE = Decimal("0.0001")

# What is sent, and what then has left alice and reached bob. A hold of 9 comes before the settle.
KINDS = {
    "transfer": (lambda alice, bob: partial(alice.send, "bob", 5, key="k"), 5, 5),
    "split": (lambda alice, bob: partial(alice.split, {"bob": 5, "carol": 2}, key="k"), 7, 5),
    "hold": (lambda alice, bob: partial(alice.hold, "bob", 5, ttl=600, key="k"), 5, 0),
    "settle": (lambda alice, bob: partial(bob.settle, "alice", "k", 5), 5, 5 - FEE),
}


async def include_what_comes(client, rounds=1):
    while not (await client.status()).pool.size:
        await trio.lowlevel.checkpoint()
    await client.dev.step(rounds)


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("kind", KINDS)
async def test_each_kind_pays_exactly_once_through_reorgs(lull, kind, wait):
    async with AsyncClient(lull.url, home=lull.home) as client:
        alice, bob = AsyncWallet(client, lull.alice.key), AsyncWallet(client, lull.bob.key)
        prepare, spent, received = KINDS[kind]
        pay = partial(prepare(alice, bob), timeout=100)
        if kind == "settle":
            await alice.hold("bob", 9, ttl=600, key="k")
        await client.dev.pause()
        async with trio.open_nursery() as nursery:
            if wait:
                nursery.start_soon(pay)
            for rounds in (1, 2):
                if not wait:
                    assert (await pay(wait=False)).state == "pending"
                await include_what_comes(client, rounds)
                assert len((await client.dev.reorg()).forgotten) == 1
                assert await bob.balance() == 1_000_000
            await client.dev.resume()
        if not wait:
            await pay()
        assert await alice.balance() == 1_000_000 - spent - FEE
        await pay()
        assert await alice.balance() == 1_000_000 - spent - FEE
        assert await bob.balance() == 1_000_000 + received


def test_forgotten_bytes_that_come_back_do_not_pay_beside_their_successor(lull, cli):
    lull.pause()
    cli("sign 5 --from alice --to bob --key k --out first.tx")
    cli("submit first.tx --no-wait")
    lull.step()
    lull.reorg()
    cli("payment k --from alice", code=3)
    cli("send 5 --from alice --to bob --key k --no-wait")
    cli("submit first.tx --no-wait")
    lull.resume()
    cli("send 5 --from alice --to bob --key k")
    # The file and the send use different nonces, so the later of them pays a fee as a repeat.
    assert (lull.alice.balance(), lull.bob.balance()) == (999_995 - 2 * FEE, 1_000_005)


def test_a_payment_that_was_queued_behind_a_forgotten_one_still_pays_once(lull):
    lull.pause()
    lull.alice.send("bob", 1, key="first", wait=False)
    lull.step()
    lull.alice.send("bob", 2, key="second", wait=False)
    lull.reorg()
    lull.resume()
    lull.alice.send("bob", 2, key="second")
    lull.alice.send("bob", 1, key="first")
    assert (lull.alice.balance(), lull.bob.balance()) == (999_997 - 2 * FEE, 1_000_003)


async def test_to_wait_for_a_forgotten_attempt_ends_in_doubt_and_not_in_failure(node):
    async def wait(transaction_hash):
        with pytest.raises(NotKnownYet) as doubt:
            await client.wait(transaction_hash, timeout=100)
        assert (doubt.value.code, doubt.value.hash) == ("reverted", transaction_hash)

    await node.dev("pause")
    await node.submit(lost := node.sign(), wait=0)
    await node.dev("step")
    url = f"http://127.0.0.1:{node.port}"
    async with AsyncClient(url) as client, trio.open_nursery() as nursery:
        nursery.start_soon(wait, lost.hash.hex())
        await until_parked(node, 1)
        await node.dev("reorg")


def test_the_command_steps_reorgs_and_shows_nonces(lull, cli):
    cli("send 1 --from alice --to bob --nonce 0")
    cli("dev pause")
    sent = cli("send 1 --from alice --to bob --nonce 1 --no-wait --json").json
    cli("dev step")
    assert f"{sent['hash']}  account nonce 1  ok" in cli("block latest").out
    shown = cli("status alice --json").json
    assert (shown["nonce"], shown["next_nonce"], shown["tip_height"]) == (1, 2, 4)
    assert "next nonce  2" in cli("status alice").out and "nonce" not in cli("status").out

    out = cli("dev reorg").out
    assert "Replaced 2 blocks, and forgot 1 transaction." in out and sent["hash"] in out
    assert "Ran 3 rounds. Height 7" in cli("dev step 3").out
    assert "latest" in cli("block newest", code=2).err
    cli("dev step 0", code=2)
    cli("status nobody", code=2)
