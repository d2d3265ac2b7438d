"""Damages a file of the wallet's home, and goes on with all that the home had begun."""

import shutil

from tests.damage import rig
from tests.damage.harm import harm
from tests.damage.oracle import check_names_the_damage, check_payments, require
from tests.damage.scene import (
    CANCELLED,
    PAID,
    PAID_ROWS,
    PARKED_ROWS,
    PASSWORD,
    PAYER,
    REPLY_LOST,
    REQUEST_LOST,
    SHOP,
    pay_rows,
)
from tests.support.signing import address
from wallet import AsyncWallet, BadInput, LullError, NotKnownYet, NotPaid
from wallet.delivery import review
from wallet.delivery.outbox import outbox_of
from wallet.delivery.outbox.paid_log import PaidLog


class WalletTrial:
    state = "home"

    def __init__(self, scene, place, chance):
        self._scene, self._chance = scene, chance
        self._chain = shutil.copytree(scene.root / "stopped", place / "chain")
        self._home = shutil.copytree(scene.root / "home", place / "home")
        path = chance.choice(sorted(path for path in self._home.rglob("*") if path.is_file()))
        self.file = path.relative_to(self._home).parts[0]
        self.harm = f"{path.name}: {harm(chance, path)}"

    def run(self):
        """Returns the kind of ending."""
        with rig.opened(self._chain) as node:
            ending = rig.run(self._use, node)
            check_payments(node.store)
        return ending

    async def _use(self, node):
        async with rig.serving(node, began_seconds=70) as link:
            try:
                return await self._go_on(link.client(self._home))
            except BadInput as refusal:
                check_names_the_damage(refusal)
                require(self.file in ("keys", "pins"), f"One line stops the home: {refusal}")
            if self.file == "keys":
                return "refused: the key"
            await link.client(self._home).accept()
            await self._go_on(link.client(self._home))
            return "refused; mended by audit --accept"

    async def _go_on(self, client):
        wallet = await AsyncWallet.open(client, "payer", PASSWORD)
        require(wallet.key.public == PAYER.public, "Another key was unlocked.")
        require(client.keystore.address("shop") == address(SHOP), "A name has another address.")
        await client.audit()
        chain = await client.chain()
        is_named = self._check_queue(outbox_of(chain)) | self._check_paid_log(chain)

        # The request that was lost may still arrive, so it must not be called not paid.
        right = {"cut-after": {"ok"}, "cut-before": {NotKnownYet}, "failed": {NotPaid, NotKnownYet}}
        for key, endings in right.items():
            require((found := await _end_of(wallet.payment(key))) in endings, f"{key} is {found}")
        key = self._chance.choice(list(PAID))
        again = {key: PAID[key], "cut-after": REPLY_LOST, "cut-before": REQUEST_LOST}
        for key, amount in again.items():
            found = await _end_of(wallet.send("shop", amount, key=key))
            require(found in ("ok", "already_applied"), f"{key}, sent again, is {found}")
        found = await _end_of(wallet.send("shop", CANCELLED, key="cancelled"))
        require(found is NotPaid, f"A cancelled key is {found}")
        states = sorted(row.state for row in (await pay_rows(self._scene, client)).results.values())
        require(states == ["paid"] * len(PAID_ROWS) + ["parked"] * len(PARKED_ROWS), f"{states}")
        return "damage named; only its payments held back" if is_named else "right answers"

    def _check_queue(self, outbox):
        queued = sorted(each.body.amount for each in review.queued(outbox))
        right = sorted([REPLY_LOST, REQUEST_LOST, *PARKED_ROWS])
        require(set(queued) <= set(right), f"The queue holds {queued}")
        require(queued == right or outbox.lost(), f"The queue has silently become {queued}")
        return bool(outbox.lost())

    def _check_paid_log(self, chain):
        groups = list(PaidLog(chain).read())
        kept = {getattr(each.body, "amount", 0) for group in groups for each in group or ()}
        right = {*PAID.values(), *PAID_ROWS, 0}
        require(kept <= right, f"The paid log holds {kept - right}")
        # A log that is cut short is just what a kill leaves, so that alone cannot be told.
        is_cut = self.file == "paid" and "cut at" in self.harm
        require(kept == right or None in groups or is_cut, "The paid log has silently shrunk.")
        return None in groups


async def _end_of(asking):
    try:
        return (await asking).outcome
    except BadInput:
        raise
    except LullError as error:
        return next((kind for kind in (NotKnownYet, NotPaid) if isinstance(error, kind)), error)
