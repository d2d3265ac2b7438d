"""The durable record of unsettled payments. The chain is the truth, and this only a record.

It takes no lock, because a runner that froze while holding one would block the one that takes over.
Its files are whole and never change. Any process may delete one, once it has stored all in it that
still matters, so the outbox holds only what is unsettled.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

from chain.address import parse_address
from chain.transaction import Cancel
from wallet.delivery.outbox.decisions import Decisions
from wallet.delivery.outbox.records import (
    ANY_PAYMENT,
    SUFFIX,
    Record,
    encode_record,
    merged,
    read_record,
    token_of,
)
from wallet.delivery.payment import KEY_DIGITS, Errand, payment_id
from wallet.delivery.states import LOST, State
from wallet.files import write_whole
from wallet.remote.runtime import Runtime
from wallet.trust.bound_chain import BoundChain

SENDS = "send-"
RUNS = "run-"
EVERYTHING = (SENDS, RUNS)


class Outbox:
    """The unsettled payments of one chain. It remembers what it has read, so is for one task.

    Files stand on shelves, by the start of their names: one for each run, and one for all else.
    """

    def __init__(self, home: Path, chain_id: bytes, runtime: Runtime) -> None:
        self.directory = home / "outbox" / chain_id.hex()
        self.decisions = Decisions(self.directory / "decisions.jsonl", runtime)
        self._chain_id = chain_id
        self._runtime = runtime
        self._records: dict[str, Record] = {}  # By file name.
        self._entries: dict[str, dict[str, Errand]] = {}  # By id, and then file name.

    def unsettled(self, shelves: Sequence[str] = EVERYTHING) -> list[Errand]:
        self._refresh(shelves)
        prefixes = tuple(shelves)
        held = (
            {name: entry for name, entry in each.items() if name.startswith(prefixes)}
            for each in self._entries.values()
        )
        return [_merged(each) for each in held if each]

    def find(self, errand: Errand) -> Errand | None:
        """What is on record under the same key."""
        self._refresh(_shelves_to_search([errand]))
        return _merged(held) if (held := self._entries.get(errand.id)) else None

    def lost(self, shelves: Sequence[str] = EVERYTHING) -> dict[str, Path]:
        """The ids whose records are damaged, each with its file. One may be `ANY_PAYMENT`."""
        self._refresh(shelves)
        damaged = [(name, each) for name, each in self._records.items() if each.lost]
        return {
            identity: self.directory / name
            for name, record in damaged
            for identity in record.lost
            if name.startswith(tuple(shelves))
        }

    def lost_keys(self, sender: str, keys: Collection[str]) -> set[str]:
        """Those of a sender's keys whose records are damaged, or may be."""
        shelves = shelves_of_keys((sender, key) for key in keys)
        lost = {identity[:KEY_DIGITS] for identity in self.lost(shelves)}
        id_of = partial(payment_id, self._chain_id, parse_address(sender))
        return {key for key in keys if lost and lost & {id_of(key)[:KEY_DIGITS], ANY_PAYMENT}}

    def teach(self, errands: Sequence[Errand]) -> None:
        """Tells each payment of the attempts that any process has recorded under its key."""
        payments = [errand for errand in errands if errand.is_payment]
        lost = self.lost(_shelves_to_search(payments)) if payments else {}
        now_ms = self._runtime.wall_ms()
        for payment in payments:
            for entry in self._entries.get(payment.id, {}).values():
                payment.learn_attempts(entry.attempts)
                if entry.tended_until_ms != payment.own_until_ms:
                    payment.tended_until_ms = max(payment.tended_until_ms, entry.tended_until_ms)
                payment.has_lost_attempts |= entry.reason == LOST
            if payment.tended_until_ms <= now_ms:
                payment.tended_until_ms = 0
            is_exposed = ANY_PAYMENT in lost and not payment.is_key_new and not payment.own
            payment.has_lost_attempts |= payment.id in lost or is_exposed

    def lost_cancels(self, sender: str) -> list[Errand]:
        """Cancellations that a restore has undone, ready to be made again."""
        self._refresh([SENDS])
        cancels = (each for each in self._sends_of(sender) if isinstance(each.body, Cancel))
        return [*{each.id: Errand(each.id, sender, each.body) for each in cancels}.values()]

    def unattended(self, sender: str) -> list[Errand]:
        """As of the last look at the disk. They are the outbox's own: change only a copy."""
        return [entry for entry in self._sends_of(sender) if entry.is_unattended]

    async def record(self, payments: Sequence[Errand]) -> None:
        """Synced before it returns."""
        await self._replace(payments, kept=payments)

    async def file_away(self, errands: Sequence[Errand]) -> None:
        """Keeps only the payments that are parked, or unsettled with an attempt that may arrive."""
        errands = [each for each in errands if not _is_left_to_another(each)]
        failed = [each for each in errands if each.is_payment and each.state is State.FAILED]
        await self.decisions.add(failed, "not_paid")
        unsettled = [each for each in errands if each.is_payment and not each.is_settled]
        kept = [each for each in unsettled if each.may_arrive or each.state is State.PARKED]
        await self._replace(errands, kept)

    async def forget(self, rows: Sequence[Errand]) -> None:
        """For rows whose attempts a newer lease has killed."""
        await self._replace(rows, kept=())

    async def park_in_place_of_damage(self, shelf: str, rows: Sequence[Errand]) -> None:
        """`rows` are all the unpaid rows that the damaged files of a run's shelf may have held."""
        await self.record(rows)
        self._refresh([shelf])
        damaged = [
            name for name, each in self._records.items() if each.lost and name.startswith(shelf)
        ]
        entries = [entry for name in damaged for entry in self._records[name].entries]
        await self._swap(damaged, {shelf: Record(entries)})

    def _sends_of(self, sender: str) -> Iterator[Errand]:
        records = (each for name, each in self._records.items() if name.startswith(SENDS))
        return (entry for each in records for entry in each.entries if entry.sender == sender)

    async def _replace(self, errands: Sequence[Errand], kept: Sequence[Errand]) -> None:
        if not (by_id := {errand.id: errand for errand in errands if errand.id}):
            return
        self._refresh(_shelves_to_search(errands))
        taken = {identity for identity, errand in by_id.items() if _is_key_taken(errand)}
        old = {name for identity in by_id for name in self._entries.get(identity, ())}
        old |= {name for name, record in self._records.items() if record.lost & taken}
        entries, lost = defaultdict[str, list[Errand]](list), defaultdict[str, set[str]](set)
        for name in sorted(old):
            record, shelf = self._records[name], _shelf_of_file(name)
            entries[shelf] += [
                each for each in record.entries if not _supersedes(by_id.get(each.id), each)
            ]
            lost[shelf] |= record.lost - taken
        for errand in kept:
            entries[_shelf_of(errand)].append(errand.kept())
        await self._swap(
            old, {shelf: Record(held, frozenset(lost[shelf])) for shelf, held in entries.items()}
        )

    async def _swap(self, old: Iterable[str], by_shelf: dict[str, Record]) -> None:
        new = {
            f"{shelf}{self._runtime.unique_name()}{SUFFIX}": record
            for shelf, record in by_shelf.items()
            if record.entries or record.lost
        }
        if new:
            await self._runtime.offload(lambda: self._write(new))
        for name, record in new.items():
            self._remember(name, record)
        for name in old:  # Not synced: if one comes back, the ledger settles it again.
            (self.directory / name).unlink(missing_ok=True)
            self._drop(name)

    def _write(self, records: dict[str, Record]) -> None:
        for name, record in records.items():
            write_whole(self.directory / name, encode_record(record), overwrite=True)

    def _refresh(self, shelves: Sequence[str]) -> None:
        while True:
            try:
                names = set(os.listdir(self.directory))  # noqa: PTH208
            except FileNotFoundError:
                names = set()
            for gone in self._records.keys() - names:
                self._drop(gone)
            with suppress(FileNotFoundError):  # Replaced meanwhile, so its successor is there.
                for name in sorted(names - self._records.keys()):
                    if name.startswith(tuple(shelves)) and name.endswith(".jsonl"):
                        self._remember(name, read_record(self.directory / name))
                return

    def _remember(self, name: str, record: Record) -> None:
        self._records[name] = record
        for entry in record.entries:
            held = self._entries.setdefault(entry.id, {})
            held[name] = merged([held[name], entry]) if name in held else entry

    def _drop(self, name: str) -> None:
        for identity in {entry.id for entry in self._records.pop(name).entries}:
            del self._entries[identity][name]
            if not self._entries[identity]:
                del self._entries[identity]


def outbox_of(chain: BoundChain) -> Outbox:
    return Outbox(chain.home, chain.id, chain.runtime)


def shelf_of_run(sender: str, run: str) -> str:
    return f"{RUNS}{run}-{sha256(sender.encode()).hexdigest()[:16]}"


def shelves_of_keys(keys: Iterable[tuple[str, str]]) -> list[str]:
    """Given senders and keys. One of the form `pay/RUN/...` may be a row's, however it is sent."""
    runs = {(sender, key.split("/")[1]) for sender, key in keys if key.startswith("pay/")}
    return [SENDS, *(shelf_of_run(*run) for run in runs)]


def all_outboxes(home: Path, runtime: Runtime) -> Iterator[Outbox]:
    for chain in sorted((home / "outbox").glob("[0-9a-f]" * 64)):
        yield Outbox(home, bytes.fromhex(chain.name), runtime)


def _merged(held: dict[str, Errand]) -> Errand:
    # A journal of format 1 is older than any record.
    oldest_first = sorted(held, key=lambda name: (SUFFIX in name, name))
    return merged([held[name] for name in oldest_first]).kept()


def _shelf_of(errand: Errand) -> str:
    return shelf_of_run(errand.sender, errand.origin.run) if errand.origin else SENDS


def _shelf_of_file(name: str) -> str:
    if name.startswith(SENDS):
        return SENDS
    return name.removesuffix(SUFFIX)[:-32] if SUFFIX in name else name.removesuffix(".jsonl")


def _shelves_to_search(errands: Iterable[Errand]) -> list[str]:
    return shelves_of_keys((each.sender, each.key) for each in errands)


def _is_left_to_another(errand: Errand) -> bool:
    """This order has failed, but the record is also that of a call which is still at work."""
    return errand.state is State.FAILED and bool(errand.tended_until_ms)


def _is_key_taken(errand: Errand) -> bool:
    return errand.is_settled and errand.state is not State.FAILED


def _supersedes(errand: Errand | None, entry: Errand) -> bool:
    if not errand or _is_key_taken(errand):
        return bool(errand)
    if entry.reason == LOST or not errand.is_payment:
        return errand.reason == LOST and errand.body == entry.body
    if errand.fence and errand.fence.token < token_of(entry):
        return False
    return {each.hash for each in entry.attempts} <= {each.hash for each in errand.attempts}
