"""One seed's story: people pay through a storm of faults, and then all their work must finish."""

from contextlib import suppress
from functools import partial

import trio
from msgspec.structs import replace

from chain.encoding import encode
from chain.transaction import Release, Settle, Transfer
from tests.simulation import calls
from tests.simulation.books import FEE, is_same_order
from tests.simulation.custody import Custody
from tests.simulation.drills import DRILLS
from tests.simulation.oracle import check_history
from tests.support.signing import address, hold, key_of, signed, split, transfer
from wallet import LullError
from wallet.delivery import recorded, review
from wallet.payout import run as payout_run
from wallet.payout.plan import compare
from wallet.payout.rows import read_payout
from wallet.remote.deadline import Deadline

PAYER, PAYEE, BANK, FLOODER = map(key_of, ("payer", "payee", "bank", "flooder"))
RECIPIENTS = [key_of(number) for number in range(3)]
HOMES = ("here", "there")
PLENTY = 10_000
TOO_MUCH = 1_000_000  # More than all the coins that there are.
POOL_CAPACITY = 6
CUSTODY_EVERY = 5
CALM_TIMEOUT = 60


def pick_balances(chance):
    payee = chance.choice([{}, {PAYEE.public: 1}, {PAYEE.public: 20}])
    return {BANK.public: 10 * PLENTY, PAYER.public: chance.choice([3, 10, 25, 200]), **payee}


class Story:
    """Two homes pay from one account, under a few keys that they share."""

    def __init__(self, world):
        self.world, self.chance = world, world.chance
        self.orders = {}  # By key. Any but the first is a rival, which wants something else.
        self.has_run = False
        self.path = world.directory / "rows.csv"
        rows = [self.pick_transfer("") for _ in range(self.chance.randint(1, 5))]
        names = {each.public: address(each) for each in RECIPIENTS}
        lines = [f"{names[row.to]},{row.amount}\n" for row in rows]
        self.path.write_text("".join(["to,amount\n", *lines]))

    async def tell(self):
        await self.storm(self.pick_people())
        await self.finish()
        await DRILLS[self.world.seed % len(DRILLS)](self)
        check_history(self.world.history)
        if self.world.seed % CUSTODY_EVERY == 1:
            await Custody(self).tell()

    def pick_people(self):
        """Returns a few, so that a seed is cheap and each of them often has the stage."""
        others = self.service, self.signer, self.market, self.runner, self.worker, self.operator
        chosen = [self.shopper, *self.chance.sample(others, self.chance.randint(1, 2))]
        return [self.banker, self.flood, *(partial(each, at) for each in chosen for at in HOMES)]

    async def storm(self, people):
        self.world.is_stormy = True
        async with trio.open_nursery() as weather:
            weather.start_soon(self.world.run_weather)
            async with trio.open_nursery() as crowd:
                for person in people:
                    crowd.start_soon(person)
            weather.cancel_scope.cancel()
        self.world.is_stormy, self.world.on_attempt = False, None
        await trio.sleep(60)  # Whatever is still in the network arrives.
        check_history(self.world.history)

    def pick_transfer(self, key):
        amount = self.chance.choice([1, 1, 2, 3, 5, 8, 8, 13, 13, TOO_MUCH])
        return transfer(self.chance.choice(RECIPIENTS), amount, key=key)

    def pick_order(self):
        """Returns a new order, or one that was made before, or another under a used key."""
        if self.orders and self.chance.random() < 0.6:
            key = self.chance.choice(list(self.orders)[-3:])
            if self.chance.random() < 0.8:
                return self.chance.choice(self.orders[key])
        else:
            key = f"order/{len(self.orders)}"
        order = self.pick_transfer(key)
        if self.chance.random() < 0.15:
            order = split({each: self.chance.randint(1, 3) for each in RECIPIENTS[:2]}, key=key)
        self.orders.setdefault(key, []).append(order)
        return order

    def pick_timeout(self):
        return self.chance.choice([0.1, 0.1, 2, 10])

    async def run(self, home, work, *arguments, key=PAYER, signer=None):
        """Runs a program, which may fail or be killed. Returns its result, if it has one."""
        if self.world.is_stormy:
            await trio.sleep(self.chance.choice([0, 0.02, 0.5, 2]) * self.chance.random())
        with self.world.process(home, key, signer) as process:
            result = None
            with suppress(*([LullError] if self.world.is_stormy else [])):
                result = await work(process, *arguments)
            if self.chance.random() < 0.5:
                await process.wallet.client.aclose()
            return result
        return None

    async def submit(self, *transactions):
        """Sends bytes straight to the node, as a program with no wallet would."""
        body = encode([each.raw for each in transactions])
        await self.world.serve("POST", "/v1/batches?wait=1", body, "application/cbor")

    async def move(self, source, target, amount):
        body = transfer(target, amount, key=f"bank/{next(self.world.serials)}")
        await self.submit(signed(self.world.genesis.chain_id, 0, body, source, version=2))

    async def drain(self, left):
        if (amount := self.world.books.moments[-1].balances[PAYER.public] - FEE - left) > 0:
            await self.move(PAYER, BANK, amount)

    async def banker(self):
        """Empties the account and tops it up, also just ahead of a payment that counts on it."""

        async def race(attempt):
            if self.world.strikes("race for funds lost", 0.06):
                await self.drain(self.chance.choice([0, 1]))
            elif getattr(attempt.body, "fence", None) and self.world.strikes("lease broken", 0.1):
                await self.break_lease(attempt.body.fence.resource)

        self.world.on_attempt = race
        for _ in range(self.chance.randint(1, 3)):
            await trio.sleep(self.chance.expovariate(1))
            if self.chance.random() < 0.3:
                await self.drain(self.chance.choice([0, 1, 4]))
            else:
                await self.move(BANK, PAYER, self.chance.choice([5, 15, 40]))

    async def break_lease(self, resource):
        if self.world.app:
            parts = self.world.parts
            body = Release(resource, parts.ledger.store.lease(PAYER.public, resource).lease_id)
            nonce = parts.tracker.next_nonce(PAYER.public)
            await self.submit(signed(self.world.genesis.chain_id, nonce, body, PAYER))

    async def flood(self):
        """Pauses a dev chain, and fills its pool with transactions that fail for free."""
        world = self.world
        await trio.sleep(self.chance.expovariate(1))
        if world.app and (dev := world.parts.dev) and world.strikes("pool full", 0.7):
            count, chain_id = self.chance.randint(1, POOL_CAPACITY), world.genesis.chain_id
            await world.serve("POST", "/v1/dev/pause", b"{}", "application/json")
            await self.submit(*(signed(chain_id, at, transfer(), FLOODER) for at in range(count)))
            await trio.sleep(self.chance.choice([0, 1, 4]))
            if self.chance.random() < 0.5:  # Leave a block that is not final to a crash.
                await world.serve("POST", "/v1/dev/step", b"{}", "application/json")
                await trio.sleep(1)
            dev.resume()

    async def shopper(self, home):
        """Makes one call from each process, and often repeats an order that has not paid."""
        order = self.pick_order()
        for _ in range(self.chance.randint(1, 4)):
            wait = self.chance.random() < 0.85
            verdict = await self.run(home, calls.pay, order, self.pick_timeout(), wait)
            if getattr(verdict, "outcome", None) or self.chance.random() < 0.3:
                order = self.pick_order()

    async def service(self, home):
        """Has many callers in one process. Some give up, and some send a batch."""

        async def caller(process):
            await trio.sleep(self.chance.choice([0, 0, 0.01, 0.3]))
            with trio.move_on_after(self.chance.choice([0.01, 0.02, 0.03, 0.3, 99, 99, 99])):
                if self.chance.random() < 0.8:
                    await calls.pay(process, self.pick_order(), self.pick_timeout())
                    return
                orders = {each.key: each for each in (self.pick_order() for _ in range(3))}
                if batch := [each for each in orders.values() if isinstance(each, Transfer)]:
                    await calls.pay_batch(process, batch, self.pick_timeout())

        async def serve(process):
            async with trio.open_nursery() as callers:
                for _ in range(self.chance.randint(2, 5)):
                    callers.start_soon(caller, process)

        await self.run(home, serve)

    async def signer(self, home):
        """Makes a version-1 attempt at an order that others send with version 2."""
        order, ahead = self.pick_order(), self.chance.choice([0, 0, 1])
        if self.chance.random() < 0.4:
            await self.run(home, calls.send_with_nonce, order, ahead, self.pick_timeout())
            return
        lifetime_ms = self.chance.choice([1000, 600_000, 10**7])
        file = await self.run(home, calls.sign_file, order, ahead, lifetime_ms)
        await self.run(home, calls.pay, order, self.pick_timeout())
        if file and self.chance.random() < 0.5:
            await self.run(self.chance.choice(HOMES), calls.submit_file, file, self.pick_timeout())

    async def market(self, home):
        """Places a hold, which its payee and its payer then race to settle."""
        key = f"hold/{self.chance.randrange(2)}"
        order = hold(PAYEE, 4, key, ttl_ms=self.chance.choice([500, 4000, 30_000, 3_000_000]))
        self.orders.setdefault(key, []).append(order)
        await self.run(home, calls.pay, order, self.pick_timeout(), self.chance.random() < 0.7)

        async def settler(signer, amounts):
            for _ in range(self.chance.randint(1, 2)):
                settle = Settle(PAYER.public, key, self.chance.choice(amounts))
                await self.run(home, calls.pay, settle, self.pick_timeout(), key=signer)

        async with trio.open_nursery() as rivals:
            rivals.start_soon(settler, PAYEE, [0, 3, 3, 4, 5])
            rivals.start_soon(settler, PAYER, [0])

    async def worker(self, home):
        async def work_under_a_lease(process):
            ttl = self.chance.choice([0.2, 2, 20])
            async with process.wallet.lease("job", ttl=ttl, timeout=3) as lease:
                await trio.sleep(self.chance.choice([0, 0, 3]))
                order = replace(self.pick_order(), fence=lease.fence)
                await calls.pay(process, order, self.pick_timeout())

        await self.run(home, work_under_a_lease)

    async def runner(self, home):
        self.has_run = True
        await self.run(home, self.pay_file)
        if self.chance.random() < 0.5:
            await self.run(home, self.review)

    async def operator(self, home):
        for _ in range(2):
            key, whim = self.pick_order().key, self.chance.random()
            action = calls.cancel if whim < 0.4 else calls.look_up
            await self.run(home, action, key, self.pick_timeout())
        await self.run(home, self.review)

    async def review(self, process):
        """Lists the review queue, and cancels or replays something in it."""
        chain = await process.wallet.client.chain()
        await review.settle(chain, queue := review.queued(chain.journal))
        if queue := [each for each in queue if not (each.is_settled or each.hold_name)]:
            payment = self.chance.choice(queue)
            if payment.origin and self.chance.random() < 0.6:
                await self.pay_file(process, released={payment.id})
            else:
                await calls.cancel(process, payment.key, self.pick_timeout())

    async def pay_file(self, process, released=(), name="run"):
        # In the calm, it must be able to outwait the longest lease that a dead runner can leave.
        timeout = 5 if self.world.is_stormy else 2 * payout_run.LONGEST_LEASE_MS / 1000
        wallet = process.wallet
        chain = await Deadline(process, 10).retry(wallet.client.chain)
        file = read_payout(self.path, name, chain.names, decimals=0)
        run = payout_run.Run(chain, await wallet.signer(), file, timeout=timeout, released=released)
        try:
            await run.pay(await compare(chain, wallet.address, file, 20, released))
        except LullError as error:
            self.world.note("run stopped", error.code)
            is_accused = error.code in ("went_back", "forked", "check_failed")
            assert process.was_lied_to or not is_accused, "an honest node's proof was refused"
            assert error.code != "file_changed", "a file that is the same was said to have changed"
            raise
        finally:
            results = run.results.items()
            process.history.row_results += [(("key", PAYER.public, at), it) for at, it in results]
        return run

    def unfinished_calls(self):
        """Returns the last call with an order for each home, sender and key that is still free."""
        history = self.world.history
        ordering = (call for call in history.calls if call.kind in ("pay", "attempt"))
        last = {(call.process.home, call.process.key.public, call.slot): call for call in ordering}
        return [call for call in last.values() if call.slot not in history.books.effects]

    async def repeat(self, call):
        home, key = call.process.home, call.process.key
        await self.run(home, calls.pay, call.order, CALM_TIMEOUT, key=key)

    async def finish(self):
        """With no more faults, every payment must end paid, not paid, cancelled or parked."""
        world = self.world
        if self.chance.random() < 0.2:
            await trio.sleep(1300)  # Attempts expire, and a heartbeat makes that final.
        if self.chance.random() < 0.5:
            await self.drain(self.chance.choice([0, 1]))
        for call in self.unfinished_calls():
            if not isinstance(call.order, Settle) and self.chance.random() < 0.4:
                await self.run(call.process.home, calls.look_up, call.order.key, CALM_TIMEOUT)
            if self.chance.random() < 0.6:
                await self.repeat(call)
        await self.move(BANK, PAYER, PLENTY)
        await self.resubmit_everything()
        for call in self.unfinished_calls():
            if call.slot not in world.books.effects:
                await self.repeat(call)
        for home in HOMES:
            await self.run(home, self.empty_the_queue)
        check_history(world.history)
        assert not list(world.directory.glob("*/evidence")), "an honest node was accused"

    async def resubmit_everything(self):
        """Sends again all bytes that have left and have no outcome, now that coins are there."""
        books, history = self.world.books, self.world.history
        left = {at: each for call in history.calls for at, each in call.left.items()}
        again = [each for at, each in left.items() if at not in books.permanent]
        again = [each for each in again if getattr(each.body, "key", "")]
        self.chance.shuffle(again)
        for at in range(0, len(again), POOL_CAPACITY):
            await self.submit(*again[at : at + POOL_CAPACITY])

    async def empty_the_queue(self, process):
        """Does as `review list` advises, until only the rows that nobody could pay are left."""
        chain, books, parked = await process.wallet.client.chain(), self.world.books, set()
        if self.has_run:
            released = {each.id for each in review.queued(chain.journal)}
            run = await self.pay_file(process, released)
            for row in run.rows:
                effect = books.effects.get(("key", PAYER.public, row.key))
                if run.results[row.key].state == "parked":
                    assert row.amount == TOO_MUCH, "a row stayed parked, with the coins there"
                    parked.add(row.key)
                elif run.results[row.key].state == "paid":
                    meant = Transfer(row.to, row.amount, "", row.key, None)
                    assert is_same_order(effect.body, meant), "a row paid something else"
        await review.settle(chain, queue := review.queued(chain.journal))
        for payment in queue:
            if not (payment.is_settled or payment.origin or payment.hold_name):
                await calls.cancel(process, payment.key, CALM_TIMEOUT)
        left = {each.key for each in recorded.unsettled(chain.journal) if not each.hold_name}
        assert left == parked, "the journal holds more or less than the parked rows"
