"""One seed's story: people pay through a storm, the storm ends, and the work must finish."""

import random
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import trio
import trio.testing

from chain.address import format_address, parse_address
from chain.encoding import encode
from chain.transaction import Transfer
from node.admission import mempool, signatures
from node.audit.maintenance import verify_store
from tests.simulation.oracle import Oracle
from tests.simulation.world import World
from tests.support.signing import address, key_of, signed, transfer
from wallet import AsyncWallet, LullError, NotPaid, Order, Unreachable
from wallet.delivery import review
from wallet.payout import run as payout_run
from wallet.payout.plan import compare
from wallet.payout.rows import read_payout
from wallet.remote.patience import Patience

PAYER, FLOODER = key_of("payer"), key_of("flooder")
RECIPIENTS = [address(key_of(number)) for number in range(3)]
HOMES = ("here", "there")
FUNDS = 100_000
POOL_CAPACITY = 6
WINDOW = 3
LONGEST_STORY_SECONDS = 100_000


def simulate(seed):
    """Returns the trace and the outcomes, which are the same each time for the same seed."""
    # Trio shuffles its tasks. These two private switches are how it lets a seed decide that.
    with (
        patch("trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING", True),
        patch("trio._core._run._r", random.Random(seed)),
        patch.object(mempool, "CAPACITY", POOL_CAPACITY),
        patch.object(payout_run, "WINDOW", WINDOW),
        patch.object(signatures, "INLINE_LIMIT", 10**6),
        TemporaryDirectory() as directory,
    ):
        try:
            clock = trio.testing.MockClock(autojump_threshold=0)
            return trio.run(_tell, seed, Path(directory), clock=clock)
        except Exception as error:
            error.add_note(f"Replay it with: make simulate ARGS='--seed {seed}'")
            raise


async def _tell(seed, directory):
    with trio.fail_after(LONGEST_STORY_SECONDS):
        async with trio.open_nursery() as background:
            world = World(seed, directory, background, {PAYER.public: FUNDS})
            story = Story(world)
            background.start_soon(world.run_node)
            background.start_soon(world.run_weather)
            background.start_soon(story.flood)
            async with trio.open_nursery() as people:
                for person in (
                    story.shopper,
                    story.service,
                    story.runner,
                    story.worker,
                    story.operator,
                    story.careless,
                ):
                    for home in HOMES:
                        people.start_soon(person, home)
            world.is_stormy = False
            await trio.sleep(60)  # Whatever is still in the network arrives.
            await story.finish()
            await verify_store(world.parts.ledger.store, lambda *progress: None)
            background.cancel_scope.cancel()
    return world.trace, story.oracle.outcomes


class Story:
    def __init__(self, world):
        self.world, self.chance = world, world.chance
        self.oracle = Oracle(world.genesis)
        world.on_commit, world.on_answer = self.oracle.see_commit, self.oracle.see_answer
        self.orders = {}
        self.not_paid = set()
        self.calls, self.firsts = Counter(), Counter()
        self.path = world.directory / "rows.csv"
        rows = [self.pick_payment() for _ in range(self.chance.randint(1, 9))]
        self.path.write_text("to,amount\n" + "".join(f"{to},{amount}\n" for to, amount in rows))

    def pick_payment(self):
        return self.chance.choice(RECIPIENTS), self.chance.choice([1, 1, 2, 3, 5, 8, 2 * FUNDS])

    async def process(self, home, work):
        """One run of a program, which may fail or be killed."""
        client = self.world.client(home)
        await trio.sleep(self.chance.expovariate(1 / 2))
        with client.runtime.life, suppress(LullError):
            await work(AsyncWallet(client, PAYER))

    async def shopper(self, home):
        for _ in range(self.chance.randint(1, 2)):
            await self.process(home, lambda wallet: self.send(wallet, home))

    async def service(self, home):
        """Many callers share a sender. Some give up, and some repeat another's key."""

        async def caller(wallet, keys):
            await trio.sleep(self.chance.choice([0, 0, 0.01, 0.3]))
            with trio.move_on_after(self.chance.choice([0.005, 0.02, 0.3, 99, 99, 99])) as caring:
                with suppress(LullError):
                    if keys and self.chance.random() < 0.25:
                        key = self.chance.choice(keys)
                        await self.try_order(wallet, self.orders[key], timeout=5)
                    else:
                        keys.append(f"{home}/{len(self.orders)}")
                        await self.send(wallet, home)
            if caring.cancelled_caught:
                self.world.note("caller cancelled")

        async def serve(wallet):
            keys = []
            async with trio.open_nursery() as callers:
                for _ in range(self.chance.randint(2, 6)):
                    callers.start_soon(caller, wallet, keys)

        await self.process(home, serve)

    async def runner(self, home):
        for _ in range(self.chance.randint(1, 2)):
            await self.process(home, self.pay_file)

    async def worker(self, home):
        async def work_under_a_lease(wallet):
            async with wallet.lease("job", ttl=self.chance.choice([0.2, 2, 20])) as lease:
                await trio.sleep(self.chance.choice([0, 0, 3]))
                await self.send(wallet, home, lease.fence)

        await self.process(home, work_under_a_lease)

    async def operator(self, home):
        async def decide(wallet):
            await trio.sleep(self.chance.uniform(0, 15))
            await wallet.client.audit()
            if queue := review.queued(review.outbox_of(await wallet.client.chain())):
                payment, whim = self.chance.choice(queue), self.chance.random()
                if whim < 0.4:
                    self.world.note("cancel")
                    await self.cancel(wallet, payment.key)
                elif payment.origin:
                    self.world.note("replay")
                    await self.pay_file(wallet, released={payment.id})
                else:
                    await self.hear(payment.key, wallet.payment(payment.key))

        for _ in range(2):
            await self.process(home, decide)

    async def careless(self, home):
        """Signs a settled payment again without asking the ledger, which alone must stop it."""

        async def repeat(wallet):
            await trio.sleep(self.chance.uniform(0, 15))
            if taken := sorted(key for _, key in [*self.oracle.paid, *self.oracle.cancelled]):
                key, api = self.chance.choice(taken), wallet.client.api
                to, amount = self.oracle.paid.get((PAYER.public, key), (FLOODER.public, 1))
                body = Transfer(to, amount + self.chance.choice([0, 0, 1]), "", key, None)
                nonce = (await api.account(wallet.address)).next_nonce
                await api.submit([signed(self.world.genesis.chain_id, nonce, body, PAYER).raw])

        await self.process(home, repeat)

    async def flood(self):
        """Keeps the pool full for a while, with transactions that fail for free."""
        chain_id = self.world.genesis.chain_id
        junk = [signed(chain_id, nonce, transfer(), FLOODER) for nonce in range(POOL_CAPACITY)]
        while self.world.is_stormy:
            await trio.sleep(self.chance.expovariate(1 / 4))
            if self.world.app and self.world.parts.dev and self.world.strikes("pool full", 0.3):
                parts = self.world.parts
                await self.world.serve("POST", "/v1/dev/pause", b"{}", "application/json")
                raws = encode([each.raw for each in junk[: self.chance.randint(3, POOL_CAPACITY)]])
                await self.world.serve("POST", "/v1/batches", raws, "application/cbor")
                await trio.sleep(self.chance.choice([0.5, 4, 12]))
                if self.chance.random() < 0.5:  # Leave a block that is not final to a crash.
                    await self.world.serve("POST", "/v1/dev/step", b"{}", "application/json")
                    await trio.sleep(1)
                parts.dev.resume()

    async def send(self, wallet, home, fence=None):
        key = f"{home}/{len(self.orders)}"
        self.orders[key] = order = Order(*self.pick_payment(), key=key, fence=fence)
        timeout, wait = self.chance.choice([0.1, 2, 10]), self.chance.random() < 0.8
        await self.try_order(wallet, order, timeout, wait)

    async def try_order(self, wallet, order, timeout, wait=True):
        if order.key in self.not_paid:  # To send it again would be a new decision.
            return
        self.calls[order.key] += 1
        options = {"key": order.key, "fence": order.fence, "timeout": timeout, "wait": wait}
        await self.hear(order.key, wallet.send(order.to, order.amount, **options), is_sender=True)

    async def hear(self, key, asking, is_sender=False):
        calls = self.calls[key]
        try:
            receipt = await asking
        except LullError as error:
            self.world.note(key, type(error).__name__)
            # "Not paid" speaks of the attempts so far, and not of a second caller's next one.
            if isinstance(error, NotPaid) and self.calls[key] == calls == 1:
                self.oracle.told_not_paid(PAYER.public, key)
                self.not_paid.add(key)
            if isinstance(error, Unreachable) and is_sender and self.calls[key] == 1:
                self.oracle.told_not_paid(PAYER.public, key)
                self.not_paid.add(key)
            return
        self.world.note(key, receipt.state)
        if receipt.outcome:
            self.oracle.told_paid(PAYER.public, key)
            self.firsts[key] += not receipt.already_paid
            assert self.firsts[key] <= 1, f"two callers each took {key} for their own"

    async def cancel(self, wallet, key):
        if (await wallet.cancel(key)).state == "cancelled":
            self.oracle.told_not_paid(PAYER.public, key)
        else:
            self.oracle.told_paid(PAYER.public, key)

    async def pay_file(self, wallet, released=()):
        chain = await Patience(wallet.client.runtime, 10).retry(wallet.client.chain)
        file = read_payout(self.path, "run", chain.names, decimals=0)
        run = payout_run.Run(chain, PAYER, file, timeout=20, released=released)
        try:
            await run.pay(await compare(chain, wallet.address, file, 20, released))
        except LullError as error:
            self.world.note("run stopped", error.code)
            assert error.code not in ("went_back", "forked", "check_failed", "file_changed"), error
            raise
        finally:
            for key, result in run.results.items():
                if result.state == "paid":
                    self.oracle.told_paid(PAYER.public, key)
        return file, run

    async def finish(self):
        """With no more faults, every payment must end paid, not paid, cancelled or parked."""
        wallets = {home: AsyncWallet(self.world.client(home), PAYER) for home in HOMES}
        for key, order in self.orders.items():
            wallet = wallets[key.partition("/")[0]]
            await self.try_order(wallet, order, timeout=60)
            if key not in self.not_paid and (PAYER.public, key) not in self.oracle.paid:
                await self.cancel(wallet, key)
            meant = parse_address(order.to), order.amount
            assert self.oracle.paid.get((PAYER.public, key)) in (None, meant)

        for wallet in wallets.values():
            file, run = await self.pay_file(wallet)
            outbox = review.outbox_of(chain := await wallet.client.chain())
            await review.settle(chain, outbox, queue := review.queued(outbox))
            waiting = {payment.key for payment in queue if not payment.is_settled}
            parked = {row.key for row in file.rows if run.results[row.key].state == "parked"}
            assert waiting == parked, "the queue holds more or less than the parked rows"
            file, run = await self.pay_file(wallet, released={payment.id for payment in queue})
            for row in file.rows:
                if (PAYER.public, row.key) in self.oracle.cancelled:
                    assert run.results[row.key].state == "cancelled"
                elif row.amount > FUNDS:
                    assert run.results[row.key].state == "parked"
                else:
                    assert self.oracle.paid[PAYER.public, row.key] == (row.to, row.amount)
            left = {each.key for each in review.outbox_of(chain).unsettled()}
            assert left == {key for key, each in run.results.items() if each.state == "parked"}

        for recipient in RECIPIENTS:
            paid = self.oracle.paid.values()
            owed = sum(amount for to, amount in paid if format_address(to) == recipient)
            assert await wallets["here"].client.balance(recipient) == owed
        assert not list(self.world.directory.glob("*/evidence")), "an honest node was accused"
