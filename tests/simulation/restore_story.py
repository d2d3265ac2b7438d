"""A real ledger goes back to a backup, and its users follow the runbook through another storm."""

from functools import partial

import trio

from chain.address import parse_address
from chain.transaction import Cancel, Hold
from tests.simulation import calls
from tests.simulation.books import is_same_order, slot_of
from tests.simulation.oracle import check_history
from tests.simulation.story import (
    BANK,
    CALM_TIMEOUT,
    HOMES,
    PAYEE,
    PAYER,
    PLENTY,
    RECIPIENTS,
    Story,
)
from tests.support.signing import address, transfer
from wallet import NodeChanged, Refused
from wallet.delivery import review
from wallet.journal.records import LOST, MAY_HAVE_PAID, OWED
from wallet.keys.signer import Signer
from wallet.orders.replay import make_again

SHOP = RECIPIENTS[0]


class RestoreStory(Story):
    def __init__(self, world):
        super().__init__(world)
        self.backup = None
        self.credits = []  # The shop's books.
        self.before = None  # The history up to the restore.
        self.restored_ms = 0  # The chain's time after it, before anything is made again.
        self.never_heard = set()  # The slots that a home lists as "may have paid".
        self.lost = {}  # The home and the effect of all that the restore undid, by slot.

    async def tell(self):
        world = self.world
        await self.move_once_up(BANK, PAYER, 30)
        extra = partial(self.chance.choice([self.market, self.operator]), HOMES[0])
        await self.storm([*self.pick_people(), extra, self.archivist, self.shop])
        if self.chance.random() < 0.4:  # Otherwise the restore finds payments in doubt.
            await self.finish()
        if self.chance.random() < 0.5:
            await self.run(self.chance.choice(HOMES), calls.cancel, "unwanted", CALM_TIMEOUT)
        await self.move_once_up(BANK, SHOP, 7)  # So the shop always has a credit to reverse.
        await self.run("shop", self.credit_deposits)
        for home in HOMES:
            if self.chance.random() < 0.5:
                world.cut_power(home)
        await self.restore()

        # One who knows nothing of the past pays first, so that old positions hold something else.
        await self.move(BANK, PAYER, PLENTY)
        await self.move(BANK, PAYEE, 20)
        for _ in range(self.chance.choice([0, 2, 6])):
            await self.move(BANK, SHOP, 100)
        self.restored_ms = world.books.moments[-1].time_ms
        for home in (*HOMES, "shop"):
            await self.run(home, self.accept)
        await self.storm([*(partial(self.recover, home) for home in HOMES), self.shop])
        for home in HOMES * 2:  # A settle may have to wait for the other home's hold.
            await self.replay(home, self.is_lost)
        for home in HOMES * 2:
            await self.replay(home, self.had_paid)
        await self.check_all_is_made_again()
        await self.run("shop", self.credit_deposits)
        balance = world.books.moments[-1].balances.get(SHOP.public, 0)
        assert sum(each.amount for each in self.credits) == balance, "the shop's books are wrong"
        check_history(world.history)

    async def move_once_up(self, *payment):
        await self.world.until_up()
        await self.move(*payment)

    async def archivist(self):
        await trio.sleep(self.chance.expovariate(1))
        self.backup = await self.world.back_up()

    async def restore(self):
        self.before = before = self.world.history
        await self.world.restore(self.backup)
        homes = {at: call.process.home for call in before.calls[::-1] for at in call.left}
        for slot, effect in before.books.effects.items():
            home = homes.get(effect.transaction.hash.hex())
            if home and slot not in self.world.books.effects:
                self.lost[slot] = home, effect

    def heard_cancels(self, home):
        """Returns the keys that the restore has freed, after this home was told that it had not."""
        ours = (call for call in self.before.calls if call.process.home == home)
        heard = (call for call in ours if getattr(call.verdict, "state", "") == "cancelled")
        return [call.order.key for call in heard if call.slot in self.lost]

    async def accept(self, process):
        """Follows `audit --accept`, which must list each payment of this home that is lost."""
        client, home = process.wallet.client, process.home
        if self.heard_cancels(home):  # Those are synced, and so is the checkpoint that proved them.
            try:
                await client.audit()
            except NodeChanged:
                pass
            else:
                raise AssertionError("a node that went back passed an audit")
        losses = await client.accept()
        self.never_heard |= {slot_of_item(each) for each in losses.may_have_paid}
        listed = [*losses.queued, *losses.may_have_paid, *(each for each, _ in losses.overtaken)]
        slots = {slot_of_item(each) for each in listed}
        for slot, (its_home, effect) in self.lost.items():
            if its_home == home and not isinstance(effect.body, Cancel):
                assert slot in slots, f"{effect.body.key} was lost in a restore, and not listed"

    async def recover(self, home):
        """Pays before it replays. Its own cancels must hold all the same."""
        for key in self.heard_cancels(home)[:1]:
            await self.run(home, calls.pay, transfer(SHOP, key=key), self.pick_timeout())
        await self.replay(home, self.is_lost)

    def is_lost(self, payment):
        return payment.reason == LOST

    def had_paid(self, payment):
        """Decides on what may have paid, as a person would who asks the payee."""
        _, effect = self.lost.get(slot_of(PAYER.public, payment.body), (None, None))
        is_queued = payment.reason in (LOST, MAY_HAVE_PAID)
        return is_queued and effect and is_same_order(effect.body, payment.body)

    async def replay(self, home, is_chosen):
        async def make(process):
            chain = await process.wallet.client.chain()
            keys = {address(key): Signer(key.public, process.watch(key)) for key in (PAYER, PAYEE)}
            if chosen := [each for each in review.queued(chain.journal) if is_chosen(each)]:
                self.world.note("made again")
                await make_again(chain, keys, chosen, 3 if self.world.is_stormy else CALM_TIMEOUT)

        await self.run(home, make)

    async def check_all_is_made_again(self):
        books, owed = self.world.books, set()
        for home in HOMES:
            owed |= await self.run(home, self.owed)
            for key in self.heard_cancels(home):
                effect = books.effects.get(("key", PAYER.public, key))
                assert effect and isinstance(effect.body, Cancel), f"{key} is no longer cancelled"
        for slot, (_, was) in self.lost.items():
            now, key = books.effects.get(slot), was.body.key
            if isinstance(was.body, Cancel) or slot in owed:
                continue
            assert now and is_same_order(now.body, was.body), f"{key} was not made again"
            if isinstance(was.body, Hold) and slot not in self.never_heard:
                self.check_hold_keeps_its_end(was, now)

    def check_hold_keeps_its_end(self, was, now):
        """Its bytes may be late, so only the time that they ask for can be checked."""
        left_ms = was.time_ms + was.body.ttl_ms - self.restored_ms
        assert now.body.ttl_ms <= max(1, left_ms), "a hold that was made again ends later"

    async def owed(self, process):
        journal = (await process.wallet.client.chain()).journal
        queue = (each for each in review.queued(journal) if each.reason == OWED)
        return {slot_of(PAYER.public, each.body) for each in queue}

    async def shop(self):
        await self.run("shop", self.credit_deposits)

    async def credit_deposits(self, process):
        """Runs the loop of the library's guide."""
        client, kept = process.wallet.client, len(self.credits)
        await client.audit()
        while True:
            try:
                after = self.credits[kept - 1].cursor if kept else None
                found = [each async for each in client.deposits(address(SHOP), after)]
                break
            except Refused as refusal:
                if refusal.code != "unknown_cursor":
                    raise
                self.world.note("credit reversed")
                kept -= 1
        self.credits[kept:] = found


def slot_of_item(item):
    if item.payer:
        return "hold", parse_address(item.payer), item.key
    return "key", PAYER.public, item.key
