"""Damages a file of the data directory, and does what an operator and a client would."""

import json
import logging
import shutil
from contextlib import contextmanager, redirect_stderr
from io import StringIO

import trio

from node.audit import maintenance
from node.errors import NodeError
from node.store.damage import REBUILD, explained
from node.store.directory import DataDirectory
from node.store.ledger import WAL_CHECKPOINT_SECONDS
from node.store.queries import quarantined
from tests.damage import rig
from tests.damage.harm import harm
from tests.damage.oracle import check_names_the_damage, check_payments, require
from tests.damage.scene import CANCELLED, PAID, PAYER, SHOP, STATES
from tests.support.signing import address, signed, transfer

# The database and its log hold nearly all the bytes, so they get most of the trials.
_WEIGHTS = {"chain.db": 12, "chain.db-wal": 8}
_NEW_AMOUNT = 401


class NodeTrial:
    def __init__(self, scene, place, chance):
        self._scene, self._place, self._chance = scene, place, chance
        state = chance.choice([*STATES, "running"])
        self._is_running = state == "running"
        self._path = shutil.copytree(
            scene.root / ("stopped" if self._is_running else state), place / "chain"
        )
        self._refusals = []
        self._has_paid = False
        self.state, self.file, self.harm = state, None, None

    def run(self):
        """Returns the kind of ending."""
        if not self._is_running:
            self._damage()
        directory = DataDirectory(self._path)
        self._start_and_use(damage_midway=self._is_running)
        if not self._refusals:
            self._check_what_was_signed(directory)
            return "right answers"
        verdict = _verdict_on(directory)
        if not verdict and self.file in ("validator.key", "node.toml"):
            return "refused: the key or the settings"
        if not verdict:
            require(self._is_running, "The node refused a store that verifies.")
            ending = "refused; sound after a restart"
        elif REBUILD in str(verdict):
            rig.run(maintenance.rebuild, directory, _unseen)
            ending = "refused; mended by rebuild"
        else:
            return self._beyond_mending(directory, verdict)
        self._refusals.clear()
        self._start_and_use()
        require(not self._refusals, f"What was called sound is refused: {self._refusals}")
        return ending

    def _damage(self):
        files = sorted(path for path in self._path.iterdir() if path.stat().st_size)
        if self._is_running:  # It has read the others, and the log's index is its own memory.
            files = [path for path in files if path.name in (*_WEIGHTS, "chain.mark")]
        (path,) = self._chance.choices(files, [_WEIGHTS.get(path.name, 1) for path in files])
        self.file = path.name
        self.harm = harm(self._chance, path)

    def _start_and_use(self, damage_midway=False):
        def start():
            with rig.opened(self._path) as node:
                rig.run(self._use, node, damage_midway)

        with _logged() as self._log:
            if refusal := _refusal_of(start):
                self._refusals.append(refusal)

    async def _use(self, node, damage_midway):
        async with rig.serving(node, began_seconds=3600) as link:
            if not self._has_paid:
                await self._ask_all(link, self._scene.answers)
            await self._pay_again(link, node.store)
            if damage_midway:
                answers = {path: await link.ask("GET", path) for path in self._scene.answers}
                self._damage()
                node.store.db.release_memory()  # As in a store that is larger than its cache.
                await self._ask_all(link, answers)
                await trio.sleep(WAL_CHECKPOINT_SECONDS + 1)
            require(not quarantined(node.store), "Damage was taken for poison.")

    async def _ask_all(self, link, answers):
        for path, right in answers.items():
            if not self._is_refusal(answer := await link.ask("GET", path)):
                require(answer == right, f"A wrong answer to {path}: {answer}")

    async def _pay_again(self, link, store):
        """With no wallet to ask first, so that only the store stands before a second payment."""
        key = self._chance.choice(list(PAID))
        expected = {
            transfer(SHOP, PAID[key], key=key): {"already_applied"},
            transfer(SHOP, CANCELLED, key="cancelled"): {"key_cancelled"},
            transfer(SHOP, _NEW_AMOUNT, key="new"): {"ok", "already_applied"},
        }
        for body, outcomes in expected.items():
            if self._is_refusal(account := await link.ask("GET", f"/v1/accounts/{address(PAYER)}")):
                return
            raw = signed(store.genesis.chain_id, json.loads(account[1])["nonce"], body, PAYER).raw
            answer = await link.ask("POST", "/v1/transactions?wait=9", raw, "application/cbor")
            self._has_paid = True
            if not self._is_refusal(answer):
                require(json.loads(answer[1]).get("outcome") in outcomes, f"{body} gave {answer}")

    def _is_refusal(self, answer):
        status, body = answer
        if status == 503 and json.loads(body)["code"] == "storage_failed":
            check_names_the_damage(self._log[-1])
            self._refusals.append(self._log[-1])
            return True
        return False

    def _check_what_was_signed(self, directory):
        """Damage that the node never met may stop a backup, and must never get into one."""
        copy = DataDirectory(self._place / "copy")
        if not _refusal_of(lambda: directory.back_up_to(copy)):
            verdict = _verdict_on(copy)
            require(not verdict, f"A backup was made, and is unsound: {verdict}")
            with copy.reading() as store:
                check_payments(store)

    def _beyond_mending(self, directory, verdict):
        def promote():
            with redirect_stderr(StringIO()), rig.opened(self._path, promote=True):
                pass

        is_behind = "behind its mark" in str(verdict)
        require(not is_behind or self.file == "chain.db-wal", f"The log is blamed: {verdict}")
        if is_behind and not (verdict := _refusal_of(promote)):
            require(not _verdict_on(directory), "What was promoted is unsound.")
            return "refused: behind its mark; sound once promoted"
        require("restore a backup" in str(verdict).lower(), f"No remedy: {verdict}")
        return "refused: only a backup mends it"


def _verdict_on(directory):
    return _refusal_of(lambda: rig.run(maintenance.verify_directory, directory, _unseen))


def _refusal_of(work):
    """The error that the command would print, which must name the damage."""
    try:
        work()
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if not isinstance(refusal := explained(cause), NodeError):
            raise
        check_names_the_damage(refusal)
        return refusal
    return None


@contextmanager
def _logged():
    lines, handler, log = [], logging.Handler(), logging.getLogger("node")
    handler.emit = lambda record: lines.append(record.getMessage())
    log.addHandler(handler)
    try:
        yield lines
    finally:
        log.removeHandler(handler)


def _unseen(height, tip_height):
    pass
