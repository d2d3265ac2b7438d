"""One seed's story: people pay through a storm of faults, and then all their work must finish."""

from functools import partial

import trio
from msgspec.structs import replace

from chain.encoding import encode
from chain.transaction import Release, Settle, Transfer
from tests.simulation import calls, insides
from tests.simulation.books import FEE, is_same_order
from tests.simulation.cast import (
    BANK,
    CALM_TIMEOUT,
    CLERK,
    FLOODER,
    HOMES,
    PAYEE,
    PAYER,
    PLENTY,
    RECIPIENTS,
    REPLICAS,
    THIEF,
)
from tests.simulation.custody import Custody
from tests.simulation.oracle import check_history, check_is_no_false_accusation
from tests.support.signing import address, hold, signed, split, transfer
from wallet import LullError, OperationFailed

TOO_MUCH = 1_000_000  # More than all the coins that there are.
PRICE = 10
HOLD_TTLS_MS = (500, 4000, 30_000, 3_000_000)
POOL_CAPACITY = 6
CUSTODY_EVERY = 5


def pick_balances(chance):
    payee = chance.choice([{}, {PAYEE.public: 1}, {PAYEE.public: 20}])
    return {BANK.public: 10 * PLENTY, PAYER.public: chance.choice([3, 10, 25, 200]), **payee}


class Story:
    """Two homes pay from one account, under a few keys that they share."""

    may_be_on_a_dev_chain = True

    def __init__(self, world, drill=None):
        self.world, self.chance, self.drill = world, world.chance, drill
        self.orders = {}  # By key. Any but the first is a rival, which wants something else.
        self.has_run = False
        self.checkpoint = None  # The newest that a stateless client has handed on.
        self.path = world.directory / "rows.csv"
        rows = [self.pick_transfer("") for _ in range(self.chance.randint(1, 5))]
        names = {each.public: address(each) for each in RECIPIENTS}
        lines = [f"{names[row.to]},{row.amount}\n" for row in rows]
        self.path.write_text("".join(["to,amount\n", *lines]))

    async def tell(self):
        await self.storm(self.pick_people())
        await self.finish()
        await self.drill(self)
        check_history(self.world.history)
        if self.world.seed % CUSTODY_EVERY == 1:
            await Custody(self).tell()

    def pick_people(self):
        """Returns a few, so that a seed is cheap and each of them often has the stage."""
        others = [self.service, self.signer, self.market, self.runner, self.worker, self.operator]
        others += [self.refunder, self.replica, self.auditor]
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
        with self.world.process(home, key, signer, self.checkpoint) as process:
            result = None
            try:
                result = await work(process, *arguments)
            except LullError as error:
                check_is_no_false_accusation(process, error)
                if self.world.is_calm:
                    raise
            if process.is_stateless:
                self.checkpoint = process.wallet.client.checkpoint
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
        await self.submit(sent := signed(self.world.genesis.chain_id, 0, body, source, version=2))
        return sent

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

    async def replica(self, home):
        """Pays as a service does, each time through a new stateless client."""
        await self.chance.choice([self.shopper, self.shopper, self.service])(REPLICAS)
        if self.chance.random() < 0.3:
            await self.run(REPLICAS, calls.look_up, self.pick_order().key, self.pick_timeout())

    async def signer(self, home):
        """Makes a version-1 attempt at an order that others send with version 2."""
        order, ahead = self.pick_order(), self.chance.choice([0, 0, 1])
        lifetime = self.chance.choice([1, 600, 10_000])
        if isinstance(order, Transfer):
            file = await self.run(home, calls.sign_file, order, lifetime, ahead)
        else:
            file = await self.sign_elsewhere(order, lifetime, ahead)
        if self.chance.random() < 0.6:
            await self.run(home, calls.pay, order, self.pick_timeout())
        if file and self.chance.random() < 0.7:
            await self.hand_in(file, self.chance.choice([*HOMES, CLERK]))

    async def sign_elsewhere(self, order, lifetime, nonces_ahead):
        """Signs as a program with no wallet would."""
        await self.world.until_up()
        nonce = self.world.parts.tracker.next_nonce(PAYER.public) + nonces_ahead
        expires_ms = self.world.books.moments[-1].time_ms + 1000 * lifetime
        return signed(self.world.genesis.chain_id, nonce, order, PAYER, expires_ms)

    async def hand_in(self, file, home):
        signer = THIEF if home == CLERK else None  # Any key that is not the payer's.
        await self.run(home, calls.submit_file, file, self.pick_timeout(), signer=signer)
        if self.chance.random() < 0.5:
            await self.run(home, calls.look_up, file.body.key, self.pick_timeout(), signer=signer)

    async def refunder(self, home):
        """Refunds a purchase, whole or in parts, while the other home does so too."""
        purchase = transfer(PAYER, PRICE, key="purchase")
        await self.run(home, calls.pay, purchase, self.pick_timeout(), key=BANK)
        part = 1
        for _ in range(self.chance.randint(1, 3)):
            if paid := self.world.books.effects.get(("key", BANK.public, purchase.key)):
                wanted = calls.Refund(paid.transaction, part, self.chance.choice([None, 3, 3, 6]))
                verdict = await self.run(home, calls.refund, wanted, self.pick_timeout())
                part += bool(getattr(verdict, "outcome", None) or self.chance.random() < 0.4)

    async def auditor(self, home):
        """Accepts a node that nobody has restored, while payments are on their way."""
        await trio.sleep(self.chance.expovariate(1))
        await self.run(home, calls.accept)
        await self.run(home, self.review)

    async def market(self, home):
        """Places a hold, which its payee and its payer then race to settle."""
        key = f"hold/{self.chance.randrange(2)}"
        order = hold(PAYEE, 4, key, ttl_ms=self.chance.choice(HOLD_TTLS_MS))
        self.orders.setdefault(key, []).append(order)
        await self.run(home, calls.pay, order, self.pick_timeout(), self.chance.random() < 0.7)

        async def settler(signer, amounts):
            for _ in range(self.chance.randint(1, 2)):
                settle = Settle(PAYER.public, key, self.chance.choice(amounts))
                await self.run(home, calls.pay, settle, self.pick_timeout(), key=signer)

        async with trio.open_nursery() as rivals:
            rivals.start_soon(settler, PAYEE, [0, 3, 3, 4, 5])
            rivals.start_soon(settler, PAYER, [0])
        if self.chance.random() < 0.3:
            await self.run(home, calls.return_expired, self.pick_timeout())

    async def worker(self, home):
        async def work_under_a_lease(process):
            ttl = self.chance.choice([0.2, 2, 20])
            async with calls.lease(process, "job", ttl) as lease:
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
        queue, timeout = await calls.list_queue(process), self.pick_timeout()
        if not (items := [each for each in queue if each.sender == address(PAYER)]):
            return
        item = self.chance.choice(items)
        if item.kind != "settle" and self.chance.random() < 0.4:
            await calls.cancel(process, item.key, timeout)
        elif item.is_from_a_restore:
            await calls.make_again(process, [item], timeout)
        elif item.run:
            await self.pay_file(process, [item])
        else:
            await calls.resend(process, item, timeout)

    async def pay_file(self, process, rows=(), name="run"):
        # In the calm, it must be able to outwait the longest lease that a dead runner can leave.
        timeout = 5 if self.world.is_stormy else 2 * insides.LONGEST_LEASE_SECONDS
        return await calls.pay_file(process, self.path, name, timeout, rows)

    def unfinished_calls(self):
        """Returns the last call with an order for each home, sender and key that is still free."""
        history = self.world.history
        ordering = (call for call in history.calls if call.kind in ("pay", "sign", "submit"))
        ours = (call for call in ordering if call.process.home != CLERK)
        last = {(call.process.home, call.sender, call.slot): call for call in ours}
        return [call for call in last.values() if call.slot not in history.books.effects]

    async def repeat(self, call):
        home, key = call.process.home, call.process.key
        if call.refund:
            await self.run(home, calls.refund, call.refund, CALM_TIMEOUT)
        else:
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
        books, parked = self.world.books, set()
        if self.has_run:
            rows = [each for each in await calls.list_queue(process) if each.run]
            run = await self.pay_file(process, rows)
            for row in run.rows:
                effect = books.effects.get(("key", PAYER.public, row.key))
                if run.results[row.key].state == "parked":
                    assert row.amount == TOO_MUCH, "a row stayed parked, with the coins there"
                    parked.add(row.key)
                elif run.results[row.key].state == "paid":
                    meant = Transfer(row.to, row.amount, "", row.key, None)
                    assert is_same_order(effect.body, meant), "a row paid something else"
        for item in await calls.list_queue(process):
            if not (item.run or item.kind == "settle"):
                await calls.cancel(process, item.key, CALM_TIMEOUT)
        left = await insides.unsettled_keys(process.wallet.client)
        left -= self.open_cancels(process.home) - parked
        assert left == parked, "the journal holds more or less than the parked rows"

    def open_cancels(self, home):
        """Returns the keys of a home's cancels whose end it never heard, if they are still free.

        No queue lists those. They stay on record, since a restore may have undone them unnoticed.
        """
        books = self.world.books
        ours = (call for call in self.world.history.calls if call.process.home == home)
        cancels = [call for call in ours if call.kind == "cancel" and call.signed]
        if not self.world.may_have_forgotten(home):
            cancels = [call for call in cancels if not isinstance(call.verdict, OperationFailed)]
        return {call.order.key for call in cancels if call.slot not in books.effects}
