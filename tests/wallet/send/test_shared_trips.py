"""One key, paid through by threads, tasks and processes at once."""

import asyncio
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from decimal import Decimal

import anyio
import pytest
import trio

from tests.support.signing import stranger
from tests.support.stand_ins import hurried_client, hurried_wallet, unsettled
from wallet import (
    AsyncClient,
    AsyncWallet,
    Client,
    Fence,
    LeaseHeld,
    NotKnownYet,
    NotPaid,
    Order,
    Refused,
    Wallet,
)
from wallet.remote.blocking import BLOCKING
from wallet.remote.evented import EventedRuntime
from wallet.remote.transport import Transport
from wallet.send.policy import RETRY_LIMIT
from wallet.send.shared_trips import Sender

FEE = Decimal("0.0001")


@pytest.fixture(params=["trio", "asyncio"])
def run(request, lull):
    """Runs `work(client, alice)` on each kind of loop."""

    async def with_wallet(work):
        async with AsyncClient(lull.url, home=lull.home) as client:
            return await work(client, await AsyncWallet.open(client, "alice"))

    return lambda work: anyio.run(with_wallet, work, backend=request.param)


def nonces_spent(lull):
    blocks = map(lull.client.api.block, range(lull.client.status().tip_height + 1))
    return [entry.outcome for block in blocks for entry in block.transactions]


@pytest.mark.parametrize("wait", [True, False])
def test_threads_with_clients_of_their_own_never_race(lull, wait):
    def pay(_):
        return Wallet.open(Client(lull.url), "alice").send("bob", 1, wait=wait)

    with ThreadPoolExecutor(25) as threads:
        receipts = list(threads.map(pay, range(200)))
    assert len({receipt.hash for receipt in receipts}) == 200
    assert (nonces_spent(lull), lull.bob.balance()) == (["ok"] * 200, 1_000_200)


def test_one_of_the_threads_that_send_a_key_pays_it_and_all_get_the_chain_s_memo(lull):
    start = threading.Barrier(8)

    def pay(number):
        start.wait()
        return lull.alice.send("bob", 1, key="k", memo=f"memo {number}")

    with ThreadPoolExecutor(8) as threads:
        receipts = list(threads.map(pay, range(8)))
    assert sorted(each.already_paid for each in receipts) == [False] + [True] * 7
    assert {each.memo for each in receipts} == {next(lull.bob.history()).memo}
    assert lull.alice.balance() == 999_999 - FEE


def pay_from_threads(url):
    alice = Wallet.open(Client(url), "alice")
    with ThreadPoolExecutor(10) as threads:
        return len(list(threads.map(lambda _: alice.send("bob", 1, timeout=100), range(50))))


def refused(url):
    return Client(url).api.block(10**9)


def test_processes_that_race_on_one_key_all_get_through_and_errors_cross_between_them(lull):
    with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as processes:
        assert sum(processes.map(pay_from_threads, [lull.url] * 3)) == 150
        error = processes.submit(refused, lull.url).exception()
    assert (type(error), error.code, error.problem.status, error.retryable) == (
        Refused,
        "unknown",
        404,
        False,
    )
    assert "no block 1000000000" in str(error) and lull.bob.balance() == 1_000_150


def test_after_a_fork_each_process_reads_its_own_answers(lull):
    lull.alice.send_batch([Order(stranger(number), number) for number in (1, 2, 3)])

    def is_always_right(number):
        return all(lull.client.balance(stranger(number)) == number for _ in range(200))

    children = []
    for number in (1, 2):
        if not (child := os.fork()):
            os._exit(0 if is_always_right(number) and lull.alice.send("bob", 1, timeout=100) else 1)
        children.append(child)
    assert is_always_right(3)
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]


def test_a_payment_that_waits_on_a_paused_chain_holds_up_no_other(lull, until):
    lull.pause()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(lull.alice.send, "bob", 1, timeout=100)
        until(lambda: lull.client.status().pool.size)
        assert lull.alice.send("bob", 2, wait=False).state == "pending"
        with pytest.raises(NotKnownYet):
            lull.alice.send("bob", 4, timeout=0)
        lull.resume()
    assert (waiting.result().outcome, lull.bob.balance()) == ("ok", 1_000_007)


def test_accepted_payments_are_settled_without_being_asked_for(lull):
    lull.pause()
    for _ in range(100):
        lull.alice.send("bob", 1, wait=False)
    assert len(unsettled(lull.alice)) == 100
    lull.resume()
    lull.alice.send("bob", 1)
    lull.alice.send("bob", 1, wait=False)
    assert unsettled(lull.alice) == []


def test_whatever_waits_shares_one_sync_and_one_batch(lull, until, monkeypatch):
    def callers():
        senders = (each for each in [*runtime.shared().values()] if isinstance(each, Sender))
        return sum(len(each.callers) for each in senders)

    def hold_the_first_two(send, body):
        if transport.submissions <= 2:
            until(lambda: callers() == 12 or transport.submissions > 2)
        return send()

    runtime, syncs = type(BLOCKING)(), []
    hurried_wallet(lull)[0].send("bob", 1)
    alice, transport = hurried_wallet(lull, hold_the_first_two, runtime=runtime)
    monkeypatch.setattr(os, "fsync", syncs.append)
    with ThreadPoolExecutor(12) as threads:
        for number in range(12):
            threads.submit(alice.send, "bob", 1)
            until(lambda: transport.submissions > min(number, 1))  # noqa: B023
    assert (lull.bob.balance(), transport.submissions, len(syncs)) == (1_000_013, 3, 3)
    assert not any(isinstance(each, Sender) for each in runtime.shared().values())


def test_cancelled_sends_that_then_pay_are_settled_without_being_asked_for(lull, run):
    async def work(client, alice):
        await client.dev.pause()
        async with anyio.create_task_group() as tasks:
            for _ in range(100):
                tasks.start_soon(lambda: alice.send("bob", 1, timeout=100))
            while (await client.status()).pool.size < 100:
                pass
            tasks.cancel_scope.cancel()
        assert len(unsettled(lull.alice)) == 100
        await client.dev.resume()
        await alice.send("bob", 1)

    run(work)
    assert (lull.bob.balance(), unsettled(lull.alice)) == (1_000_101, [])


def test_tasks_share_a_sender(lull, run):
    async def work(client, alice):
        async with anyio.create_task_group() as tasks:
            for _ in range(200):
                tasks.start_soon(alice.send, "bob", 1)
        return await client.balance("bob"), (await client.status()).tip_height

    balance, height = run(work)
    assert (balance, nonces_spent(lull)) == (1_000_200, ["ok"] * 200) and height <= 18


def test_the_async_kind_does_what_the_blocking_one_does(lull, run):
    async def work(client, alice):
        events = client.events(after=0)
        paid = await alice.send("bob", "1.5", key="order-17", memo="m")
        assert (
            (await alice.payment("order-17")).hash
            == paid.hash
            == (await anext(events)).transactions[0].hash
        )
        assert (await client.wait(paid.hash)).outcome == "ok"
        assert [(each.key, each.height, each.amount) async for each in client.deposits("bob")] == [
            ("order-17", 1, Decimal("1.5"))
        ]
        async with alice.lease("job") as lease:
            await lease.keep()
            await alice.send("bob", 1, fence=lease.fence)
            with pytest.raises(LeaseHeld):
                await alice.lease("job", wait=False)
        assert (await alice.cancel("never")).state == "cancelled"
        with pytest.raises(NotPaid):
            await alice.payment("never")
        assert [item.kind async for item in alice.history()] == [
            "cancel",
            "release",
            "transfer",
            "acquire",
            "transfer",
        ]
        assert (await client.names()).name(alice.address) == "alice"
        assert await client.genesis() == lull.client.genesis
        made = await client.create_key("shop", "secret")
        await client.dev.faucet("shop", 5)
        shop = await AsyncWallet.open(client, "shop", "secret")
        assert (await shop.send_all("bob")).amount == 5 - FEE and await shop.balance() == 0
        assert (
            (await client.create_key("copy", "other", made.phrase)).address
            == made.address
            == shop.address
        )
        assert made.phrase not in repr(made)
        await events.aclose()

    run(work)


def test_a_cancelled_send_returns_disturbs_nobody_and_is_settled_by_its_key(lull, run):
    async def work(client, alice):
        async def send_until_cancelled(scope):
            with scope:
                await alice.send("bob", 1, key="k", timeout=100)

        async def until_queued(count):
            while (await client.status()).pool.size < count:
                pass

        await client.dev.pause()
        async with anyio.create_task_group() as tasks:
            async with anyio.create_task_group() as doomed:
                doomed.start_soon(send_until_cancelled, scope := anyio.CancelScope())
                await until_queued(1)
                tasks.start_soon(lambda: alice.send("bob", 2, timeout=100))
                scope.cancel()
            assert "k" in [each.key for each in unsettled(lull.alice)]
            await until_queued(2)
            await client.dev.resume()
        return await alice.send("bob", 1, key="k")

    assert run(work).already_paid
    assert (lull.alice.balance(), unsettled(lull.alice)) == (999_997 - 2 * FEE, [])


def test_asyncio_s_own_cancellation_at_any_step_loses_and_doubles_nothing(lull):
    async def main():
        alice = await AsyncWallet.open(client := AsyncClient(lull.url), "alice")
        for steps in range(60):
            doomed = asyncio.create_task(alice.send("bob", 1, key=str(steps)))
            other = asyncio.create_task(alice.send("carol", 1))
            for _ in range(steps * 3):
                await asyncio.sleep(0)
            doomed.cancel()
            await other
            await alice.send("bob", 1, key=str(steps))
        await client.aclose()

    asyncio.run(main())
    assert (lull.bob.balance(), lull.carol.balance()) == (1_000_060, 1_000_060)


def test_a_leader_that_is_cancelled_at_any_step_leaves_the_others_their_answers(lull, monkeypatch):
    async def main():
        alice = await AsyncWallet.open(client := AsyncClient(lull.url), "alice")
        await alice.send("bob", 1, key="paid")
        for fatal_step in range(1, 8):
            doomed = asyncio.create_task(alice.send("dave", 1))
            others = asyncio.gather(
                alice.send("bob", 1, key="paid"),
                alice.send("carol", 1),
                alice.send("carol", 10**8),
                return_exceptions=True,
            )
            fuse[:] = [doomed.cancel, *[lambda: None] * (fatal_step - 1)]
            repeated, paid, unpaid = await others
            assert (repeated.already_paid, paid.outcome, type(unpaid)) == (True, "ok", NotPaid)
            fuse.clear()
            await asyncio.gather(doomed, return_exceptions=True)
        await client.aclose()

    def burning(step):
        async def burn_and_step(*arguments, **options):
            if fuse:
                fuse.pop()()
            return await step(*arguments, **options)

        return burn_and_step

    fuse = []
    for owner, name in [(Transport, "get"), (Transport, "post"), (EventedRuntime, "offload")]:
        monkeypatch.setattr(owner, name, burning(getattr(owner, name)))
    asyncio.run(main())
    assert (lull.bob.balance(), lull.carol.balance()) == (1_000_001, 1_000_007)


def test_cancelled_leaders_use_up_none_of_another_caller_s_retries(lull, monkeypatch):
    async def lost_with_its_leader(*arguments):
        if (leader := asyncio.current_task()) in doomed:
            doomed.remove(leader)
            leader.cancel()
            await asyncio.Event().wait()
        return await post(*arguments)

    async def main():
        async with AsyncClient(lull.url) as client:
            alice = await AsyncWallet.open(client, "alice")
            for _ in range(RETRY_LIMIT + 5):
                doomed.append(asyncio.create_task(alice.send("dave", 1)))
            await asyncio.sleep(0)
            return await alice.send("bob", 1, timeout=100)

    doomed, post = [], Transport.post
    monkeypatch.setattr("wallet.send.shared_trips._SMALLEST_SHARE", 100)
    monkeypatch.setattr(Transport, "post", lost_with_its_leader)
    assert asyncio.run(main()).outcome == "ok"
    assert lull.bob.balance() == 1_000_001


@pytest.mark.parametrize(("refusals", "kinds"), [(0, ["release", "acquire"]), (1, ["acquire"])])
def test_a_holder_that_asyncio_cancels_tries_once_to_release(lull, refusals, kinds):
    async def work(alice):
        async def hold():
            async with alice.lease("job"):
                held.set()
                await anyio.sleep_forever()

        held = anyio.Event()
        task = asyncio.create_task(hold())
        await held.wait()
        lull.faults("pool_full", refusals)
        task.cancel()
        await asyncio.wait([task])

    async def main():
        async with AsyncClient(lull.url) as client:
            await work(await AsyncWallet.open(client, "alice"))

    asyncio.run(main())
    assert [each.kind for each in lull.alice.history()] == kinds


@pytest.mark.parametrize("token", ["1", -1, 2**70, 1.0])
def test_a_fence_that_could_not_be_signed_never_reaches_a_shared_sender(token):
    with pytest.raises(ValueError, match="token"):
        Fence("job", token)


async def test_deposits_are_followed_across_a_restart_until_the_client_is_closed(lull):
    async with AsyncClient(lull.url) as client:
        alice, seen = await AsyncWallet.open(client, "alice"), []
        await alice.send("bob", 1)
        async for deposit in client.follow_deposits("bob", after=None):
            seen.append(deposit.amount)
            if deposit.amount == 1:
                await trio.to_thread.run_sync(lull.crash)
            if deposit.amount < 3:
                await alice.send("bob", deposit.amount + 1)
            else:
                client.close()
    assert seen == [1, 2, 3]


@pytest.mark.parametrize("stream", [Client.events, lambda client: client.follow_deposits("bob")])
def test_close_from_another_thread_ends_a_blocked_stream(lull, until, stream):
    with ThreadPoolExecutor() as threads:
        items = threads.submit(list, stream(lull.client))
        until(lambda: lull.client.core.transport._waiting)
        lull.client.close()
        assert items.result() == []


def test_a_close_between_two_reads_of_a_stream_ends_it_too(lull):
    client, transport = hurried_client(lull.url)
    answered = []

    def close_after_the_audit(path, answer):
        answered.append(path)
        if "evidence" in path:
            transport.end_waits()
        return answer

    transport.on_answer = close_after_the_audit
    assert list(client.follow_deposits("bob")) == [] and "evidence" in answered[-1]


def test_a_caller_never_finds_a_queue_with_no_room_and_no_leader(lull):
    """Another thread may arrive whenever the lock is free, and would have nobody to wait for."""

    class WatchedLock:
        def __enter__(self):
            pass

        def __exit__(self, *error):
            senders = [each for each in runtime.shared().values() if isinstance(each, Sender)]
            seen.update((each.has_room, bool(each.leaders)) for each in senders)

    runtime, seen = type(BLOCKING)(), set()
    runtime.shared()[Sender] = WatchedLock()
    alice, _ = hurried_wallet(lull, runtime=runtime)
    alice.send("bob", 1, key="k")
    assert alice.send("bob", 1, key="k").already_paid  # This trip signs nothing.
    assert seen == {(True, False), (False, True), (True, True)}
