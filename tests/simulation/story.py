"""One seed's story: people pay through a storm, the storm ends, and the work must finish."""

import random
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import greenback
import trio
import trio.testing

from chain.address import format_address
from chain.encoding import encode
from chain.transaction import Transfer
from node.admission import mempool, signatures
from node.audit.maintenance import verify_store
from tests.simulation.oracle import Oracle
from tests.simulation.world import Killed, World
from tests.support.signing import address, key_of, signed, transfer
from wallet import LullError, NotPaid, Wallet
from wallet.delivery import review
from wallet.payout import run as payout_run
from wallet.payout.plan import compare
from wallet.payout.rows import read_payout
from wallet.wallet import Order, prepare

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
                    story.runner,
                    story.worker,
                    story.operator,
                    story.careless,
                ):
                    for home in HOMES:
                        people.start_soon(greenback.with_portal_run_sync, person, home)
            world.is_stormy = False
            await trio.sleep(60)  # Whatever is still in the network arrives.
            await greenback.with_portal_run_sync(story.finish)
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
        self.path = world.directory / "rows.csv"
        rows = [self.pick_payment() for _ in range(self.chance.randint(1, 9))]
        self.path.write_text("to,amount\n" + "".join(f"{to},{amount}\n" for to, amount in rows))

    def pick_payment(self):
        return self.chance.choice(RECIPIENTS), self.chance.choice([1, 1, 2, 3, 5, 8, 2 * FUNDS])

    def process(self, home, work):
        """One run of a command, which may fail or be killed."""
        client = self.world.client(home)
        client.timing.sleep(self.chance.expovariate(1 / 2))
        with suppress(LullError, Killed):
            work(Wallet(client, PAYER))

    def shopper(self, home):
        for _ in range(self.chance.randint(1, 3)):
            self.process(home, lambda wallet: self.send(wallet, home))

    def runner(self, home):
        for _ in range(self.chance.randint(1, 2)):
            self.process(home, self.pay_file)

    def worker(self, home):
        def work_under_a_lease(wallet):
            with wallet.lease("job", ttl=self.chance.choice([0.2, 2, 20])) as lease:
                wallet.client.timing.sleep(self.chance.choice([0, 0, 3]))
                self.send(wallet, home, lease.fence)

        self.process(home, work_under_a_lease)

    def operator(self, home):
        def decide(wallet):
            wallet.client.timing.sleep(self.chance.uniform(0, 15))
            wallet.client.audit()
            if queue := review.queued(wallet.outbox):
                payment = self.chance.choice(queue)
                if self.chance.random() < 0.5:
                    self.world.note("cancel")
                    self.cancel(wallet, payment.key)
                elif payment.source:
                    self.world.note("replay")
                    self.pay_file(wallet, released={payment.id})

        for _ in range(2):
            self.process(home, decide)

    def careless(self, home):
        """Signs a settled payment again without asking the ledger, which alone must stop it."""

        def repeat(wallet):
            wallet.client.timing.sleep(self.chance.uniform(0, 15))
            if taken := sorted(key for _, key in [*self.oracle.paid, *self.oracle.cancelled]):
                key, api = self.chance.choice(taken), wallet.client.api
                to, amount = self.oracle.paid.get((PAYER.public, key), (FLOODER.public, 1))
                body = Transfer(to, amount + self.chance.choice([0, 0, 1]), "", key, None)
                nonce = api.account(wallet.address).next_nonce
                api.submit([signed(self.world.genesis.chain_id, nonce, body, PAYER).raw])

        self.process(home, repeat)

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

    def send(self, wallet, home, fence=None):
        key = f"{home}/{len(self.orders)}"
        self.orders[key] = order = Order(*self.pick_payment(), key=key, fence=fence)
        self.try_order(wallet, order, timeout=self.chance.choice([0.1, 2, 10]))

    def try_order(self, wallet, order, timeout):
        (result,) = wallet.send_batch([order], timeout=timeout)
        self.world.note(order.key, type(result).__name__)
        if isinstance(result, NotPaid):
            self.oracle.told_not_paid(PAYER.public, order.key)
            self.not_paid.add(order.key)
        elif not isinstance(result, LullError):
            self.oracle.told_paid(PAYER.public, order.key)

    def cancel(self, wallet, key):
        if wallet.cancel(key).state == "cancelled":
            self.oracle.told_not_paid(PAYER.public, key)
        else:
            self.oracle.told_paid(PAYER.public, key)

    def pay_file(self, wallet, released=()):
        client = wallet.client
        client.patience(10).retry(client.audit)
        file = read_payout(self.path, "run", client.names, decimals=0)
        run = payout_run.Run(wallet, file, timeout=20, released=released)
        try:
            run.pay(compare(client, wallet.address, file, client.patience(20), released))
        except LullError as error:
            self.world.note("run stopped", error.code)
            assert error.code not in ("went_back", "forked", "check_failed", "file_changed"), error
            raise
        finally:
            for key, result in run.results.items():
                if result.state == "paid":
                    self.oracle.told_paid(PAYER.public, key)
        return file, run

    def finish(self):
        """With no more faults, every payment must end paid, not paid, cancelled or parked."""
        wallets = {home: Wallet(self.world.client(home), PAYER) for home in HOMES}
        for key, order in self.orders.items():
            wallet = wallets[key.partition("/")[0]]
            if key not in self.not_paid:
                self.try_order(wallet, order, timeout=60)
            if key not in self.not_paid and (PAYER.public, key) not in self.oracle.paid:
                self.cancel(wallet, key)
            payment = prepare(wallet.client, PAYER.public, order)
            assert self.oracle.paid.get((PAYER.public, key)) in (None, (payment.to, payment.amount))

        for wallet in wallets.values():
            file, run = self.pay_file(wallet)
            review.settle(wallet.client, queue := review.queued(wallet.outbox))
            waiting = {payment.key for payment in queue if not payment.is_settled}
            parked = {row.key for row in file.rows if run.results[row.key].state == "parked"}
            assert waiting == parked, "the queue holds more or less than the parked rows"
            file, run = self.pay_file(wallet, released={payment.id for payment in queue})
            for row in file.rows:
                if (PAYER.public, row.key) in self.oracle.cancelled:
                    assert run.results[row.key].state == "cancelled"
                elif row.amount > FUNDS:
                    assert run.results[row.key].state == "parked"
                else:
                    assert self.oracle.paid[PAYER.public, row.key] == (row.to, row.amount)

        for recipient in RECIPIENTS:
            paid = self.oracle.paid.values()
            owed = sum(amount for to, amount in paid if format_address(to) == recipient)
            assert wallets["here"].client.balance(recipient) == owed
        assert not list(self.world.directory.glob("*/evidence")), "an honest node was accused"
