"""Payments, cancels and changes of signers meet a restore, and one rule must hold for them all.

What a home saw succeed is lost, and `review replay --lost` makes it again. What it only signed or
sent may have been made, and waits for a person. Nothing else sends either. The story has no storm,
so it knows just what each home has heard.
"""

from contextlib import ExitStack, suppress
from dataclasses import dataclass

import trio

from chain.api.described import signers_of
from chain.transaction import Cancel, Debit, Signers, Transaction
from tests.simulation import asks, calls
from tests.simulation.cast import (
    ANA,
    BANK,
    BEN,
    CALM_TIMEOUT,
    CARA,
    CLERK,
    PAYEE,
    PAYER,
    PLENTY,
    THIEF,
)
from tests.simulation.custody import KEYS
from tests.simulation.drills import just_ahead
from tests.simulation.oracle import check_history
from tests.simulation.story import TOO_MUCH, Story
from tests.support.signing import approved, signers, transfer
from wallet import LullError, NodeChanged, NotAuthorized, Receipt

OWNER, SUCCESSOR = "here", "there"
OWNER_S_KEYS = {"payer": PAYER, "ana": ANA, "ben": BEN}
FEES = 20  # Enough for every cancel and change, and for no payment.
AMOUNT = 50


@dataclass(frozen=True)
class Deed:
    """A transaction that a home has signed, approved or sent, as it stood before any restore."""

    transaction: Transaction
    was_sent: bool
    was_made: bool
    was_seen_made: bool
    is_open: bool  # It could still be made.

    @property
    def body(self):
        return self.transaction.body

    def is_among(self, items):
        return any(asks.has_terms_of(each, self.transaction) for each in items)


class ReviewStory(Story):
    may_be_on_a_dev_chain = False

    def __init__(self, world, drill=None):
        super().__init__(world, drill)
        self.files = {}  # A signed payment under each key that is then cancelled.
        self.refused = []
        self.unaware_homes = []  # They have looked at the restored ledger, and noticed nothing.
        self.has_other_signers = False  # Someone has changed them since the restore.

    async def tell(self):
        world, chance = self.world, self.chance
        world.is_stormy = False
        await world.until_up()
        await self.move(BANK, PAYER, PLENTY)
        steps = [self.pay, self.cancel, self.change_signers, self.sign_a_file, self.fail]
        for step in chance.choices(steps, k=chance.randint(0, 2)):
            await step()
        backup = await world.back_up()
        for step in chance.choices(steps, [3, 3, 3, 3, 1], k=chance.randint(1, 5)):
            await step()
        if chance.random() < 0.6:
            await chance.choice([self.rotate, self.rotate, self.hand_over])()
        check_history(world.history)
        deeds = {home: self.deeds_of(home) for home in (OWNER, SUCCESSOR, CLERK)}

        if chance.random() < 0.8:
            before = self.present_signers()
            await world.restore(backup)
            if chance.random() < 0.3:
                await self.look_before_the_accept()
            if chance.random() < (0.2 if self.present_signers() == before else 0.5):
                await self.change_signers_elsewhere()
        for home in deeds:
            self.check_losses(await self.call(home, calls.accept), home, deeds[home])
        await self.go_on_as_if_nothing_had_happened()
        for home in (SUCCESSOR, CLERK):
            await self.drop_everything(home)
        if chance.random() < 0.3:
            await self.drain(FEES)
        await self.work_through_the_queue(deeds[OWNER])
        if self.can_sign():
            verdict = await self.call(OWNER, calls.pay, self.new_order(), CALM_TIMEOUT)
            assert isinstance(verdict, Receipt), "a home with an empty queue did not pay"
        check_history(world.history)

    async def call(self, home, work, *arguments):
        """Makes one call. The owner's wallet finds its keys in its home, as the command's does."""

        async def program(process):
            if home == OWNER:
                process.use_stored_keys(*OWNER_S_KEYS)
            return await work(process, *arguments)

        return await self.run(home, program, signer=CARA if home == SUCCESSOR else THIEF)

    def new_order(self, amount=AMOUNT):
        return transfer(PAYEE, amount, key=f"order/{next(self.world.serials)}")

    def present_signers(self):
        need, keys = self.world.books.signers_of(PAYER.public)
        return Signers(need, tuple(sorted(keys)))

    def can_sign(self, change=None):
        """Whether the owner's keys are enough to pay, or to make this change."""
        held = {key.public for key in OWNER_S_KEYS.values()}
        has_new_keys = not change or held.issuperset(change.keys)
        return has_new_keys and not held.isdisjoint(self.present_signers().keys)

    # Before the restore

    async def pay(self):
        await self.hear_or_not(calls.pay, self.new_order())

    async def cancel(self):
        order = self.new_order()
        self.files[order.key] = await self.sign_elsewhere(order, 10_000, 0)
        if self.chance.random() < 0.6:
            await self.hear_or_not(calls.cancel, order.key)
        else:
            await self.pass_on(await self.call(OWNER, calls.sign_file, Cancel(order.key)))

    async def change_signers(self):
        keys = self.chance.sample([*OWNER_S_KEYS.values()], self.chance.randint(1, 2))
        if self.chance.random() < 0.7:
            await self.hear_or_not(calls.set_signers, 1, keys)
        elif PAYER in keys and PAYER.public not in self.present_signers().keys:
            await self.call(OWNER, self.name_the_replaced_key, keys)
        else:
            await self.pass_on(await self.call(OWNER, calls.sign_signers, 1, keys))

    async def name_the_replaced_key(self, process, keys):
        """The account's address means its first key, which a list of addresses cannot bring back.

        The owner's other keys can come back, since they were not made for this account.
        """
        try:
            await calls.sign_signers(process, 1, keys)
        except NotAuthorized as refusal:
            assert refusal.code == "replaced_key", f"a change was refused as {refusal.code}"
        assert not process.calls[-1].signed, "it signed the account over to a replaced key"

    async def sign_a_file(self):
        await self.pass_on(await self.call(OWNER, calls.sign_file, self.new_order()))

    async def fail(self):
        """The owner orders too much, and the node refuses a file of the clerk's."""
        await self.call(OWNER, calls.pay, hopeless := self.new_order(TOO_MUCH), CALM_TIMEOUT)
        file = approved(self.world.genesis.chain_id, 0, self.new_order(), [THIEF], PAYER, version=2)
        await self.call(CLERK, calls.submit_file, file, CALM_TIMEOUT)
        self.refused += [hopeless.key, file.body.key]

    async def rotate(self):
        first, second = self.chance.sample([ANA, BEN], 2)
        await self.call(OWNER, calls.set_signers, 1, [first], CALM_TIMEOUT)
        if self.chance.random() < 0.4:
            await self.hear_or_not(calls.set_signers, 1, [second])

    async def hand_over(self):
        file = await self.call(OWNER, calls.sign_signers, 1, [CARA])
        file = await self.call(SUCCESSOR, calls.approve, file)
        await self.call(self.chance.choice([OWNER, CLERK]), calls.submit_file, file, CALM_TIMEOUT)

    async def hear_or_not(self, work, *arguments):
        """The owner hears how a call ends. Or it hears nothing, and its attempt may arrive."""
        if self.chance.random() < 0.6:
            await self.call(OWNER, work, *arguments, CALM_TIMEOUT)
            return
        with self.world.staging("attempt lost"), ExitStack() as later:

            async def refuse_the_next_copy():
                later.enter_context(self.world.staging("proxy refuses"))

            if self.chance.random() < 0.4:  # That refusal says nothing of the first copy.
                just_ahead(self, refuse_the_next_copy)
            await self.call(OWNER, work, *arguments, 0.1)
        self.world.on_attempt = None
        if (left := self.world.history.calls[-1].left) and self.chance.random() < 0.6:
            await self.submit(*left.values())

    async def pass_on(self, file):
        if self.chance.random() < 0.6:
            await self.call(CLERK, calls.submit_file, file, CALM_TIMEOUT)

    def deeds_of(self, home):
        books, deeds = self.world.books, {}
        for call in (each for each in self.world.history.calls if each.process.home == home):
            is_heard = call.verdict is not None and not isinstance(call.verdict, LullError)
            for at, each in call.left.items():
                was_made = books.permanent.get(at, ("",))[0] == "ok"
                is_refused = getattr(each.body, "key", None) in self.refused
                is_open = books.can_pay_after(each, books.height) and not is_refused
                deeds[at] = Deed(each, at in call.sent, was_made, was_made and is_heard, is_open)
        return [*deeds.values()]

    # After it

    async def look_before_the_accept(self):
        """A home whose pins are older than the backup notices nothing, and sees attempts expire."""
        await trio.sleep(self.chance.choice([0, 1300]))
        for home in (OWNER, CLERK):
            with self.world.process(home, PAYER) as process, suppress(NodeChanged):
                await calls.list_queue(process)
                self.unaware_homes.append(home)

    async def change_signers_elsewhere(self):
        """A thief uses a key that the restore has brought back, or else a colleague does."""
        new, present = self.chance.choice([THIEF, ANA, BEN]), self.present_signers().keys
        keys = [new, *(key for key in KEYS if key.public in present)]
        nonce = self.world.parts.tracker.next_nonce(PAYER.public)
        chain_id = self.world.genesis.chain_id
        await self.submit(approved(chain_id, nonce, signers(1, new), keys, PAYER))
        self.has_other_signers = True

    def check_losses(self, losses, home, deeds):
        lost, doubts, books = losses.queued, losses.may_have_paid, self.world.books
        lacking = [each for each in deeds if each.transaction.hash.hex() not in books.permanent]
        for item in lost:
            is_true = any(each.was_made and each.is_among([item]) for each in lacking)
            assert is_true, f"a {item.kind} is listed as lost, and was never made or never lost"
        for item in doubts:
            is_true = any(each.is_among([item]) for each in lacking)
            assert is_true and item.key not in self.refused, f"a {item.kind} is listed in vain"
        changes = [each for each in deeds if isinstance(each.body, Signers)]
        for deed in (each for each in lacking if each not in changes[:-1]):
            what = type(deed.body).__name__
            if deed.body == self.present_signers():
                continue
            is_dead = not books.can_pay_after(deed.transaction, books.height)
            if is_dead and isinstance(deed.body, Debit) and home in self.unaware_homes:
                continue  # It was rightly told that this can never pay.
            if deed.was_seen_made:
                assert deed.is_among(lost), f"a {what} was seen made, and is not listed as lost"
            elif deed.was_made or deed.is_open:
                assert deed.is_among([*lost, *doubts]), f"a {what} may be lost, and is not listed"

    async def go_on_as_if_nothing_had_happened(self):
        """The oracle checks that none of these calls repairs anything."""
        queue = await self.call(OWNER, calls.list_queue)
        queue = [each for each in queue if each.is_from_a_restore]
        cancelled = [each.key for each in queue if each.kind == "cancel"]
        order, first_call = self.new_order(1), len(self.world.history.calls)
        errands = [
            (calls.pay, order, 1),
            (calls.sign_file, self.new_order(1)),
            (calls.cancel, self.new_order().key, 1),
            (calls.look_up, order.key, 1),
            (calls.pay_file, self.path, "run", 1),
        ]
        errands = self.chance.sample(errands, 2)
        for key in cancelled[:1]:
            errands.append((calls.pay, self.files[key].body, 1))
            errands.append((calls.submit_file, self.files[key], 1))
        for errand in errands:
            with suppress(LullError):
                await self.call(OWNER, *errand)
        sent = (at for call in self.world.history.calls[first_call:] for at in call.sent.values())
        for payment in (each.body for each in sent if isinstance(each.body, Debit)):
            assert payment.key not in cancelled, "it paid a key whose cancel was in the queue"
            assert not any(each.signers for each in queue), "it paid with a change in the queue"

    async def drop_everything(self, home):
        """The home has no key that signs, so its replay can make nothing."""
        if self.present_signers().keys != (CARA.public,):
            with suppress(LullError):
                await self.call(home, self.replay_lost)
        for item in await self.call(home, calls.list_queue):
            if item.is_from_a_restore:
                await self.call(home, calls.drop, item)
        left = await self.call(home, calls.list_queue)
        assert not any(each.is_from_a_restore for each in left), "an item could not be dropped"

    async def replay_lost(self, process):
        if lost := await calls.list_lost(process):
            await calls.make_again(process, lost, CALM_TIMEOUT)

    async def work_through_the_queue(self, deeds):
        lost, before = await self.call(OWNER, calls.list_lost), self.present_signers()
        queue = await self.call(OWNER, calls.list_queue)
        doubts = [each for each in queue if each.signers and not each.is_lost]
        sent = (each for each in deeds if each.was_sent and not each.was_seen_made)
        may_be_outdated = self.has_other_signers or any(each.is_among(doubts) for each in sent)
        await self.call(OWNER, self.replay_lost)
        changes = [each for each in lost if each.signers]
        if may_be_outdated or not changes:
            assert self.present_signers() == before, "a replay undid a newer change of signers"
        elif self.can_sign(last := signers_of(PAYER.public, changes[-1].signers)):
            assert self.present_signers() == last, "a lost change of signers was not made again"
        self.check_made([each for each in lost if each.kind == "cancel"])

        await self.move(BANK, PAYER, PLENTY)
        for item in await self.call(OWNER, calls.list_queue):
            if item.signers:
                await self.decide_on(item)
        await self.call(OWNER, self.replay_lost)
        self.check_made([each for each in lost if not each.signers])
        for item in await self.call(OWNER, calls.list_queue):
            await self.decide_on(item)
        left = await self.call(OWNER, calls.list_queue)
        assert not any(each.is_from_a_restore for each in left), "an item stayed in the queue"

    async def decide_on(self, item):
        """Replays an item by its id. Or it cancels a payment, and drops anything else."""

        async def decide(process):
            if self.chance.random() < 0.5 and await is_queued(process):
                await calls.make_again(process, [item], CALM_TIMEOUT)
                self.check_made([] if item.signers else [item])
            if not await is_queued(process):
                return
            if item.kind == "transfer" and self.can_sign():
                await calls.cancel(process, item.key, CALM_TIMEOUT)
            else:
                await calls.drop(process, item)

        async def is_queued(process):
            return item.id in {each.id for each in await calls.list_queue(process)}

        if item.is_from_a_restore:
            await self.call(OWNER, decide)

    def check_made(self, items):
        for item in items if self.can_sign() else ():
            effect = self.world.books.effects.get(("key", PAYER.public, item.key))
            is_made = effect and asks.has_terms_of(item, effect.transaction)
            assert is_made, f"a {item.kind} was replayed, and not made again"
