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
from wallet.journal.records import FOUND, record_in
from wallet.journal.records import PAID as PAID_LINE
from wallet.review import queue
from wallet.send.recorded import damaged_ids


class WalletTrial:
    state = "home"

    def __init__(self, scene, place, chance):
        self._scene, self._chance = scene, chance
        self._chain = shutil.copytree(scene.root / "stopped", place / "chain")
        self._home = shutil.copytree(scene.root / "home", place / "home")
        files = sorted(path for path in self._home.rglob("*") if path.is_file())
        # The journal's log holds nearly all that the home knows, so it gets most of the trials.
        path = chance.choices(files, [len(files) if at.name == "log" else 1 for at in files])[0]
        folder = path.relative_to(self._home).parts[0]
        self.file = f"journal {path.name.rpartition('.')[2]}" if folder == "journal" else folder
        self.harm = f"{path.name}: {harm(chance, path)}"
        self._copy = shutil.copytree(self._home, place / "copy")

    def run(self):
        """Returns the kind of ending."""
        with rig.opened(self._chain) as node:
            ending = rig.run(self._use, node)
            check_payments(node.store)
        return ending

    async def _use(self, node):
        async with rig.serving(node, began_seconds=70) as link:
            await self._check_record_of_payments(link.client(self._copy))
            try:
                return await self._go_on(link.client(self._home))
            except BadInput as refusal:
                check_names_the_damage(refusal)
                may_stop = self.file in ("keys", "pins") or refusal.code == "damaged_pin"
                require(may_stop, f"One line stops the home: {refusal}")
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
        is_named = self._check_queue(chain.journal)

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

    def _check_queue(self, journal):
        """Returns whether the journal says that it is damaged."""
        queued = {each.instruction.body.amount for each in queue.queued(journal)}
        right, is_named = {REPLY_LOST, REQUEST_LOST, *PARKED_ROWS}, bool(damaged_ids(journal))
        require(queued == right or is_named, f"The queue has silently become {queued}")
        # A payment whose outcome is lost is in doubt again. The settle's amount is 0.
        require(queued <= {*right, *PAID.values(), 0}, f"The queue holds {queued}")
        return is_named

    async def _check_record_of_payments(self, client):
        """After a restore, `audit --accept` must know each payment, or say that it may not."""
        journal = (await client.chain()).journal
        lines = [line for line in journal.scan(PAID_LINE, FOUND) if line.data]
        kept, right = {record_in(line).body.amount for line in lines}, {*PAID.values(), *PAID_ROWS}
        require(kept <= {*right, 0}, f"The journal says that {kept - right} were paid.")
        losses = await client.accept()
        require(kept >= right or losses.damaged_lines, "Payments have silently left the record.")


async def _end_of(asking):
    try:
        return (await asking).outcome
    except BadInput:
        raise
    except LullError as error:
        return next((kind for kind in (NotKnownYet, NotPaid) if isinstance(error, kind)), error)
