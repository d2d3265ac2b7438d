"""A second storm, in which the payer's signers change while old keys, new keys and a thief pay."""

from functools import partial

import trio

from chain.encoding import encode
from chain.transaction import parse_transaction
from tests.simulation import calls
from tests.simulation.cast import ANA, BANK, BEN, CALM_TIMEOUT, CARA, CLERK, HOMES, PAYER, THIEF
from tests.simulation.oracle import check_history
from tests.support.signing import approved, signers, transfer

KEYS = [PAYER, ANA, BEN, CARA]


class Custody:
    def __init__(self, story):
        self.story, self.world, self.chance = story, story.world, story.chance

    async def tell(self):
        story, first_call = self.story, len(self.world.history.calls)
        await story.move(BANK, PAYER, 1000)
        story.orders = {f"custody/{n}": [story.pick_transfer(f"custody/{n}")] for n in range(4)}
        self.world.on_attempt = self.get_ahead
        people = self.treasurer, self.payer, self.payer, self.officers
        await story.storm([self.thief, *(partial(at, home) for at in people for home in HOMES)])
        await trio.sleep(1300)  # A change that is still on its way expires.
        await self.change_by_hand(1, [last := ANA])
        ours = self.world.history.calls[first_call:]
        for call in {each.order.key: each for each in ours if each.kind == "pay"}.values():
            await story.run(call.process.home, calls.pay, call.order, CALM_TIMEOUT, signer=last)
        check_history(self.world.history)

    def present(self):
        """Returns how many signers the payer needs, and their keys."""
        need, publics = self.world.books.signers_of(PAYER.public)
        return need, [key for key in KEYS if key.public in publics]

    def pick_key(self):
        return self.chance.choice(self.present()[1] if self.chance.random() < 0.8 else KEYS)

    def pick_signers(self):
        keys = self.chance.sample(KEYS, self.chance.randint(1, 3))
        return self.chance.choice([1, 1, 1, min(2, len(keys))]), keys

    async def change_by_hand(self, need, keys):
        if self.world.app:
            nonce = self.world.parts.tracker.next_nonce(PAYER.public)
            await self.send(nonce, signers(need, *keys), [*self.present()[1], *keys])

    async def send(self, nonce, body, keys, version=1):
        chain_id = self.world.genesis.chain_id
        await self.story.submit(approved(chain_id, nonce, body, keys, PAYER, version=version))

    async def get_ahead(self, attempt):
        """Acts just before an attempt arrives: changes the signers, or sends it in another form."""
        if self.world.strikes("signers changed just ahead", 0.1):
            need, keys = self.pick_signers()
            nonce = self.world.parts.tracker.next_nonce(PAYER.public)
            approvers = [*self.present()[1], *keys]
            change = approved(attempt.chain_id, nonce, signers(need, *keys), approvers, PAYER)
            await self.story.submit(change, attempt)
        elif not attempt.approvals and self.world.strikes("attempt sent in another form", 0.4):
            listed = [*attempt.approvers.items()]
            await self.story.submit(parse_transaction(encode([attempt.payload, listed])))

    async def treasurer(self, home):
        need, keys = self.pick_signers()
        await self.story.run(home, calls.set_signers, need, keys, 3, signer=self.pick_key())

    async def payer(self, home):
        for _ in range(self.chance.randint(1, 3)):
            (order,) = self.chance.choice(list(self.story.orders.values()))
            timeout = self.story.pick_timeout()
            await self.story.run(home, calls.pay, order, timeout, signer=self.pick_key())

    async def officers(self, home):
        """Signs in one home and approves in another. A clerk submits the file."""
        run = self.story.run
        await trio.sleep(self.chance.expovariate(1))
        order = transfer(BANK, key=f"officers/{home}")
        if file := await run(home, calls.sign_file, order, signer=self.pick_key()):
            other = self.chance.choice(HOMES)
            file = await run(other, calls.approve, file, signer=self.pick_key()) or file
            await self.story.hand_in(file, CLERK)

    async def thief(self):
        """Has every key that is no signer, and one too few of those that are.

        With those it tries to pay, and to make its own keys the signers.
        """
        for number in range(4):
            await trio.sleep(self.chance.expovariate(1))
            need, present = self.present()
            keys = [THIEF, *(key for key in KEYS if key not in present), *present[: need - 1]]
            some = self.chance.sample(keys, self.chance.randint(1, min(2, len(keys))))
            if self.chance.random() < 0.5:
                await self.send(0, transfer(THIEF, key=f"theft/{number}"), some, version=2)
            elif self.world.app:
                nonce = self.world.parts.tracker.next_nonce(PAYER.public)
                await self.send(nonce, signers(1, *some), some)
