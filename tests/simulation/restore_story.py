"""A real ledger goes back to a backup, and its users follow the runbook through another storm."""

from contextlib import suppress
from functools import partial

import trio
from msgspec.structs import replace

from chain.address import parse_address
from chain.transaction import Cancel, Debit, Hold, Settle
from tests.simulation import asks, calls
from tests.simulation.books import is_same_order, slot_of
from tests.simulation.cast import (
    BANK,
    CALM_TIMEOUT,
    HOMES,
    PAYEE,
    PAYER,
    PLENTY,
    RECIPIENTS,
    REPLICAS,
    SENDERS,
)
from tests.simulation.oracle import check_history
from tests.simulation.story import HOLD_TTLS_MS, Story
from tests.support.signing import address, transfer
from wallet import LullError, NodeChanged, Refused

SHOP = RECIPIENTS[0]
AUDITORS = "auditors"
SLOW_SECONDS = 1


class RestoreStory(Story):
    may_be_on_a_dev_chain = False

    def __init__(self, world, drill=None):
        super().__init__(world, drill)
        self.backup = None
        self.credits = []  # The shop's books.
        self.pinned_sizes = []  # Of the checkpoints that the auditors have kept.
        self.before = None  # The history up to the restore.
        self.restored_ms = 0  # The chain's time after it, before anything is made again.
        self.never_heard = set()  # The slots that a home lists as "may have been made".
        self.lost = {}  # The effects that the restore undid, by slot.

    async def tell(self):
        world = self.world
        await self.move_once_up(BANK, PAYER, 30)
        extra = partial(self.chance.choice([self.market, self.operator, self.refunder]), HOMES[0])
        await self.storm([*self.pick_people(), extra, self.archivist, self.shop])
        if self.chance.random() < 0.4:  # Otherwise the restore finds payments in doubt.
            await self.finish()
        if self.chance.random() < 0.5:
            await self.run(self.chance.choice(HOMES), calls.cancel, "unwanted", CALM_TIMEOUT)
        if self.chance.random() < 0.5:
            await self.learn_late_that_it_paid()
        await self.move_once_up(BANK, SHOP, 7)  # So the shop always has a credit to reverse.
        await self.run("shop", self.credit_deposits)
        for home in HOMES:
            if self.chance.random() < 0.3:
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
        await self.replay_all()
        if any(slot[0] == "hold" and slot not in world.books.effects for slot in self.lost):
            # A hold that was in doubt got its whole duration again, and its return must wait.
            await trio.sleep(max(HOLD_TTLS_MS) / 1000)
            await self.replay_all()
        await self.check_all_is_made_again()
        await self.run("shop", self.credit_deposits)
        balance = world.books.moments[-1].balances.get(SHOP.public, 0)
        assert sum(each.amount for each in self.credits) == balance, "the shop's books are wrong"
        check_history(world.history)

    async def move_once_up(self, *payment):
        await self.world.until_up()
        await self.move(*payment)

    async def archivist(self):
        """Takes the backup between two audits, of which neither knows of the other's pin."""
        await trio.sleep(self.chance.expovariate(1))
        async with trio.open_nursery() as auditors:
            for _ in range(2):
                auditors.start_soon(self.audit_slowly)
                await trio.sleep(0.4 * SLOW_SECONDS)
            await trio.sleep(0.4 * SLOW_SECONDS)
            self.backup = await self.world.back_up()
            await self.move(BANK, SHOP, 1)

    async def audit_slowly(self):
        with self.world.process(AUDITORS, PAYER) as process, suppress(LullError):
            process.link.answer_seconds = SLOW_SECONDS
            self.pinned_sizes.append((await process.wallet.client.audit()).size)

    async def learn_late_that_it_paid(self):
        """Pays with no reply, and only a later look finds the payment."""
        world, home, order = self.world, self.chance.choice(HOMES), transfer(SHOP, key="late")
        await self.move(BANK, PAYER, 2)
        with world.staging("attempt lost"):
            await self.run(home, calls.pay, order, 0.1)
        await self.submit(*world.history.calls[-1].left.values())
        await self.run(home, calls.look_up, order.key, CALM_TIMEOUT)

    async def restore(self):
        world = self.world
        self.before = world.history
        check_history(self.before)
        await world.restore(self.backup)
        effects = self.before.books.effects.items()
        self.lost = {slot: each for slot, each in effects if slot not in world.books.effects}
        size = world.books.height + 1
        if max(self.pinned_sizes, default=0) > size and not world.may_have_forgotten(AUDITORS):
            await self.run(AUDITORS, self.fail_an_audit)
        if self.checkpoint and int(self.checkpoint.splitlines()[1]) > size:
            await self.run(REPLICAS, self.fail_an_audit)

    async def fail_an_audit(self, process):
        try:
            await process.wallet.client.audit()
        except NodeChanged:
            return
        raise AssertionError("a node that went back passed an audit")

    def lost_by(self, home):
        """Returns the slots whose lost transaction this home had signed, approved or submitted."""
        left = {at for call in self.calls_of(home) for at in call.left}
        return {slot for slot, each in self.lost.items() if each.transaction.hash.hex() in left}

    def seen_made(self, home):
        """Returns the lost slots of which a call of this home was told that it had made them."""
        ours = (call for call in self.calls_of(home) if call.kind in ("pay", "cancel"))
        lost = (call for call in ours if call.slot in self.lost)
        made = (call for call in lost if getattr(call.verdict, "height", None))
        return {call.slot for call in made if call.verdict.hash in call.left}

    def heard_cancels(self, home):
        """Returns the keys that the restore has freed, after this home was told that it had not."""
        heard = (
            at for at in self.calls_of(home) if getattr(at.verdict, "state", "") == "cancelled"
        )
        return [call.order.key for call in heard if call.slot in self.lost]

    def synced_cancels(self, home):
        """A cancel's verdict is synced, so it outlasts a power cut, though not a full disk."""
        return [] if self.world.has_had_a_short_write(home) else self.heard_cancels(home)

    def calls_of(self, home):
        return [call for call in self.before.calls if call.process.home == home]

    async def accept(self, process):
        """Follows `audit --accept`, which must list all that the home has lost, and truly."""
        home = process.home
        has_every_verdict = not self.world.may_have_forgotten(home)
        if self.synced_cancels(home):  # The checkpoint that proved them was synced with them.
            await self.fail_an_audit(process)
        losses = await calls.accept(process)
        lost = {
            slot_of_item(each) for each in (*losses.queued, *(at for at, _ in losses.overtaken))
        }
        doubts = {slot_of_item(each) for each in losses.may_have_paid}
        self.never_heard |= doubts
        for slot in self.lost_by(home):
            assert slot in lost | doubts, f"{slot[2]} was lost in a restore, and not listed"
        for item in losses.queued:
            assert self.was_made(item), f"{item.key} is listed as lost, and was never made"
        for slot in self.seen_made(home) if has_every_verdict else ():
            assert slot in lost, f"{slot[2]} was seen to succeed, and is not listed as lost"

    def was_made(self, item):
        effect = self.lost.get(slot_of_item(item))
        return effect and asks.has_terms_of(item, effect.transaction)

    async def recover(self, home):
        """Pays before it replays. Its own cancels must hold all the same."""
        for key in self.heard_cancels(home)[:1]:
            await self.run(home, calls.pay, transfer(SHOP, key=key), self.pick_timeout())
        await self.run(home, self.replay_lost)

    async def replay_all(self):
        """The homes take turns, since a settle or a refund may wait for the other's payment."""
        made = None
        while made != len(self.world.books.effects):
            made = len(self.world.books.effects)
            for home in HOMES:
                await self.run(home, self.drop_what_is_in_the_way)
                await self.run(home, self.replay_lost)
                await self.run(home, self.replay_what_was_made)

    async def drop_what_is_in_the_way(self, process):
        """Payments wait behind a settle whose hold is gone, and a cancel that lost its race."""
        for item in await calls.list_queue(process):
            slot = slot_of_item(item)
            is_lost_settle = item.kind == "settle" and item.reason == "lost_in_restore"
            was_beaten = item.kind == "cancel" and slot in self.lost and not self.was_made(item)
            if (is_lost_settle and self.is_hold_gone(slot)) or was_beaten:
                await calls.drop(process, item)

    def is_hold_gone(self, settle_slot):
        """A stateless client placed it, and has no record to replay."""
        recorded = {at for home in HOMES for at in self.lost_by(home)}
        return ("key", *settle_slot[1:]) not in {*recorded, *self.world.books.effects}

    async def replay_lost(self, process):
        if items := await calls.list_lost(process):
            self.world.note("made again")
            await calls.make_again(process, items, 3 if self.world.is_stormy else CALM_TIMEOUT)
            self.check_order_is_kept(process.calls[-1])

    async def replay_what_was_made(self, process):
        """Decides on what may have been made, as a person would who asks the payee."""
        for item in await calls.list_queue(process):
            slot = slot_of_item(item)
            if slot in self.never_heard and self.was_made(item):
                await calls.make_again(process, [item], CALM_TIMEOUT)
            elif slot in self.never_heard & self.lost_by(process.home) and item.kind != "cancel":
                await self.order_by_hand(process.home, item, self.lost[slot].transaction)

    async def order_by_hand(self, home, item, made):
        """Of several orders that a home has sent under one key, the queue shows only the last."""
        is_a_rival = made.sender == parse_address(item.sender) and not isinstance(made.body, Cancel)
        if is_a_rival:
            order = replace(made.body, fence=None) if isinstance(made.body, Debit) else made.body
            await self.run(home, calls.pay, order, CALM_TIMEOUT, key=SENDERS[made.sender])

    def check_order_is_kept(self, replay):
        """A cancel may go ahead, and a hold that has run out is returned at once."""
        last_heights, seen = {}, set()
        for each in replay.sent.values():
            slot = slot_of(each.sender, each.body)
            is_return = isinstance(each.body, Settle) and not each.body.amount
            if not (slot in seen or is_return or isinstance(each.body, Cancel)):
                height = self.lost[slot].height
                assert height >= last_heights.get(each.sender, 0), "a replay changed the order"
                last_heights[each.sender] = height
            seen.add(slot)

    async def check_all_is_made_again(self):
        books, owed = self.world.books, set()
        for home in HOMES:
            queue = await self.run(home, calls.list_queue)
            owed |= {slot_of_item(each) for each in queue if each.is_owed}
            for key in self.synced_cancels(home):
                effect = books.effects.get(("key", PAYER.public, key))
                assert effect and isinstance(effect.body, Cancel), f"{key} is no longer cancelled"
        recorded = {at for home in HOMES for at in self.lost_by(home)}
        for slot in sorted(recorded - owed):
            was, now = self.lost[slot], books.effects.get(slot)
            if isinstance(was.body, Settle) and self.is_hold_gone(slot):
                continue
            assert now and is_same_order(now.body, was.body), f"{slot[2]} was not made again"
            if isinstance(was.body, Hold) and slot not in self.never_heard:
                self.check_hold_keeps_its_end(was, now)

    def check_hold_keeps_its_end(self, was, now):
        """Its bytes may be late, so only the time that they ask for can be checked."""
        left_ms = was.time_ms + was.body.ttl_ms - self.restored_ms
        assert now.body.ttl_ms <= max(1, left_ms), "a hold that was made again ends later"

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
    return "key", parse_address(item.sender), item.key
