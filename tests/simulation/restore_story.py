"""A real ledger goes back to a backup, and its users follow the runbook through another storm."""

import trio

from tests.simulation.story import HOMES, PAYER, RECIPIENTS, Story
from wallet import AsyncWallet, Refused
from wallet.delivery import review
from wallet.delivery.outbox import outbox_of
from wallet.delivery.states import LOST
from wallet.orders import restores
from wallet.payout.rows import read_payout

SHOP = RECIPIENTS[0]


class RestoreStory(Story):
    def __init__(self, world):
        super().__init__(world)
        self.backup = None
        self.credits = []  # The shop's books.
        self.cancelled = set()

    async def tell(self):
        await self.storm(self.shopper, self.market, self.second_thoughts, self.shop, self.archivist)
        await self.finish()
        await self.credit_deposits(self.world.client("shop"))
        before = self.oracle
        self.open_books()
        await self.world.restore(self.backup)
        self.oracle.see_commit(self.world.parts.ledger.store)
        for key in self.cancelled:
            self.oracle.told_not_paid(PAYER.public, key)

        # One who knows nothing of the past pays first, so that old positions hold something else.
        newcomer = AsyncWallet(self.world.client("newcomer"), PAYER)
        for number in range(self.chance.choice([0, 3, 12])):
            await newcomer.send(SHOP, 100, key=f"new/{number}")
        for home in (*HOMES, "shop"):
            await self.world.client(home).accept()
        await self.storm(self.recover, self.shop)
        for home in HOMES:
            await self.replay_losses(AsyncWallet(self.world.client(home), PAYER))
        for home in HOMES:
            await self.pay_file(AsyncWallet(self.world.client(home), PAYER))

        kept = {key: legs for key, legs in self.oracle.paid.items() if key[1][:4] != "new/"}
        assert kept == before.paid, "what was paid before the restore is not what is paid after it"
        assert {(PAYER.public, key) for key in self.cancelled} <= self.oracle.cancelled
        await self.credit_deposits(shop := self.world.client("shop"))
        assert sum(each.amount for each in self.credits) == await shop.balance(SHOP)

    async def second_thoughts(self, home):
        """The first home cancels a row that could be paid, and both run the file."""

        async def cancel_a_row(wallet):
            file = read_payout(self.path, "run", (await wallet.client.chain()).names, decimals=0)
            await self.cancel(wallet, self.chance.choice(file.rows).key)

        if home == HOMES[0]:
            await self.process(home, cancel_a_row)
        await trio.sleep(self.chance.uniform(0, 5))
        await self.runner(home)

    async def cancel(self, wallet, key):
        await super().cancel(wallet, key)
        if (PAYER.public, key) in self.oracle.cancelled:
            self.cancelled.add(key)

    async def finish(self):
        await super().finish()
        # A cancel whose end its home never heard of is made again, as its exit code asks.
        for _, key in sorted(self.oracle.cancelled):
            if key not in self.cancelled:
                await self.cancel(AsyncWallet(self.world.client(HOMES[0]), PAYER), key)

    async def archivist(self, home):
        if home == HOMES[0]:
            await trio.sleep(self.chance.uniform(0, 6))
            self.backup = await self.world.back_up()

    async def recover(self, home):
        """Only the home that cancelled may run the file before it has replayed its losses."""
        if home == HOMES[0] and self.chance.random() < 0.5:
            await self.process(home, self.pay_file)
        await self.process(home, self.replay_losses)

    async def replay_losses(self, wallet):
        outbox = outbox_of(chain := await wallet.client.chain())
        lost = [each for each in review.queued(outbox) if not each.hold_name]
        lost = [each for each in lost if each.sender == wallet.address]
        if lost := [each for each in lost if each.reason == LOST or not each.origin]:
            self.world.note("made again")
            await restores.make_again(chain, {wallet.address: PAYER}, lost, 60)

    async def shop(self, home):
        for _ in range(2 * (home == HOMES[0])):
            await self.process("shop", lambda wallet: self.credit_deposits(wallet.client))

    async def credit_deposits(self, client):
        """The loop of the library's guide."""
        await client.audit()
        kept = len(self.credits)
        while True:
            try:
                after = self.credits[kept - 1].cursor if kept else None
                found = [each async for each in client.deposits(SHOP, after)]
                break
            except Refused as refusal:
                if refusal.code != "unknown_cursor":
                    raise
                self.world.note("credit reversed")
                kept -= 1
        self.credits[kept:] = found
