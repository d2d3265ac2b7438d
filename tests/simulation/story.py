"""One seed's story: people pay through a storm, the storm ends, and the work must finish."""

from collections import Counter
from contextlib import suppress
from functools import partial

import trio
import trio.testing

from chain.address import parse_address
from chain.encoding import encode
from chain.transaction import Transfer
from tests.simulation.oracle import Oracle
from tests.support.signing import address, key_of, signed, transfer
from wallet import AsyncWallet, LullError, NotPaid, Order, Unreachable
from wallet.delivery import review
from wallet.delivery.outbox import outbox_of
from wallet.payout import run as payout_run
from wallet.payout.plan import compare
from wallet.payout.rows import read_payout
from wallet.remote.deadline import Deadline

PAYER, PAYEE, FLOODER = key_of("payer"), key_of("payee"), key_of("flooder")
RECIPIENTS = [address(key_of(number)) for number in range(3)]
HOMES = ("here", "there")
FUNDS = 100_000
POOL_CAPACITY = 6


class Story:
    def __init__(self, world):
        self.world, self.chance = world, world.chance
        self.open_books()
        self.splits, self.holds = {}, {}
        self.orders = {}
        self.not_paid = set()
        self.calls, self.firsts = Counter(), Counter()
        self.path = world.directory / "rows.csv"
        rows = [self.pick_payment() for _ in range(self.chance.randint(1, 9))]
        self.path.write_text("to,amount\n" + "".join(f"{to},{amount}\n" for to, amount in rows))

    def open_books(self):
        self.oracle = Oracle(self.world.genesis, self.world.balances)
        self.world.on_commit, self.world.on_answer = self.oracle.see_commit, self.oracle.see_answer

    async def tell(self):
        self.world.nursery.start_soon(self.flood)
        await self.storm(
            self.shopper,
            self.service,
            self.runner,
            self.worker,
            self.operator,
            self.careless,
            self.market,
        )
        await self.finish()

    async def storm(self, *people):
        self.world.is_stormy = True
        async with trio.open_nursery() as weather:
            weather.start_soon(self.world.run_weather)
            async with trio.open_nursery() as crowd:
                for person in people:
                    for home in HOMES:
                        crowd.start_soon(person, home)
            weather.cancel_scope.cancel()
        self.world.is_stormy = False
        await trio.sleep(60)  # Whatever is still in the network arrives.

    def pick_payment(self):
        return self.chance.choice(RECIPIENTS), self.chance.choice([1, 1, 2, 3, 5, 8, 2 * FUNDS])

    async def process(self, home, work, key=PAYER):
        """One run of a program, which may fail or be killed."""
        client = self.world.client(home)
        await trio.sleep(self.chance.expovariate(1 / 2))
        with client.runtime.life, suppress(LullError):
            await work(AsyncWallet(client, key))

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

    async def market(self, home):
        """A split, or a hold that its payee and its payer then race to settle."""
        key, timeout = f"{home}/market", self.chance.choice([0.1, 2, 10])
        if self.chance.random() < 0.5:
            self.splits[key] = {to: self.pick_payment()[1] for to in RECIPIENTS}
            await self.process(home, lambda wallet: self.split(wallet, key, timeout))
            return
        self.holds[key] = self.chance.choice([1, 4, 30])
        await self.process(home, lambda wallet: self.hold(wallet, key, timeout))
        async with trio.open_nursery() as rivals:
            for signer, amount in ((PAYEE, self.chance.choice([0, 7, 10, 11])), (PAYER, 0)):
                settle = partial(self.settle, key=key, amount=amount, timeout=timeout)
                rivals.start_soon(self.process, home, settle, signer)

    async def split(self, wallet, key, timeout):
        if key not in self.not_paid:
            self.calls[key] += 1
            await self.hear(key, wallet.split(self.splits[key], key=key, timeout=timeout), True)

    async def hold(self, wallet, key, timeout):
        held = await wallet.hold(address(PAYEE), 10, ttl=self.holds[key], key=key, timeout=timeout)
        self.oracle.told_paid(PAYER.public, key)
        assert held.end_ms == self.oracle.holds[key][2] and held.taken in (
            None,
            self.oracle.taken.get(key),
        )
        return held

    async def settle(self, wallet, key, amount, timeout):
        try:
            await wallet.settle(address(PAYER), key, amount, timeout=timeout)
        except NotPaid as error:
            self.world.note(f"settle {error.code}")
            if amount:  # Either party may yet settle for 0.
                self.oracle.told_not_settled(wallet.key.public, key, amount)
        else:
            self.world.note("settle done")
            assert self.oracle.taken[key] == amount, f"{key} was settled for another amount"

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
            if queue := [
                each
                for each in review.queued(outbox_of(await wallet.client.chain()))
                if not each.hold_name and each.key not in self.holds
            ]:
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
                (to, amount), *_ = (
                    self.oracle.paid.get((PAYER.public, key)) or {FLOODER.public: 1}
                ).items()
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
            assert "is false" not in str(error), "an honest node's proof was refused"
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
        # In the calm, it must be able to outwait the longest lease that a dead runner can leave.
        timeout = 20 if self.world.is_stormy else 2 * payout_run.LONGEST_LEASE_MS / 1000
        chain = await Deadline(wallet.client.runtime, 10).retry(wallet.client.chain)
        file = read_payout(self.path, "run", chain.names, decimals=0)
        run = payout_run.Run(chain, PAYER, file, timeout=timeout, released=released)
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

    async def close_the_market(self, wallets):
        for key, legs in self.splits.items():
            await self.split(wallet := wallets[key.partition("/")[0]], key, timeout=60)
            if (PAYER.public, key) not in self.oracle.paid:
                await self.cancel(wallet, key)
            meant = {parse_address(to): amount for to, amount in legs.items()}
            assert self.oracle.paid.get((PAYER.public, key)) in (None, meant)
        for key, ttl in self.holds.items():
            held = await self.hold(wallet := wallets[key.partition("/")[0]], key, timeout=60)
            assert held.state == "settled" or key not in self.oracle.taken, (
                "ended, and not said to be"
            )
            await trio.sleep(2 * ttl)  # The chain's clock may be running slow.
            await self.settle(wallet, key, 0, timeout=60)
            assert key in self.oracle.taken, f"{key} could not be taken back"

    async def finish(self):
        """With no more faults, every payment must end paid, not paid, cancelled or parked."""
        wallets = {home: AsyncWallet(self.world.client(home), PAYER) for home in HOMES}
        for key, order in self.orders.items():
            wallet = wallets[key.partition("/")[0]]
            await self.try_order(wallet, order, timeout=60)
            if key not in self.not_paid and (PAYER.public, key) not in self.oracle.paid:
                await self.cancel(wallet, key)
            meant = {parse_address(order.to): order.amount}
            assert self.oracle.paid.get((PAYER.public, key)) in (None, meant)

        await self.close_the_market(wallets)
        for wallet in wallets.values():
            file, run = await self.pay_file(wallet)
            outbox = outbox_of(chain := await wallet.client.chain())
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
                    assert self.oracle.paid[PAYER.public, row.key] == {row.to: row.amount}
            left = {each.key for each in outbox_of(chain).unsettled()}
            assert left == {key for key, each in run.results.items() if each.state == "parked"}

        for recipient in RECIPIENTS:
            paid = self.oracle.paid.values()
            owed = sum(legs.get(parse_address(recipient), 0) for legs in paid)
            assert await wallets["here"].client.balance(recipient) == owed
        assert not list(self.world.directory.glob("*/evidence")), "an honest node was accused"
