"""The durable record of unsettled payments. The chain is the truth, and this only a record.

It is a set of append-only journals, one for each payout run or call to send. A database would
need a write lock, and a runner that froze while holding it would block the one that takes over.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from chain.transaction import Transaction
from wallet.delivery.errand import Payment, payment_of
from wallet.files import append, decode_versioned, make_directory, sync_directory

FORMAT_VERSION = 1

DecisionKind = Literal["cancelled", "replayed", "corrected", "not_paid", "signed_again"]


class Decision(Struct, frozen=True):
    id: str
    key: str
    decision: DecisionKind
    reason: str
    time_ms: int


class _Line(Struct, omit_defaults=True):
    version: int
    payments: Sequence[Payment] = ()
    closed: Sequence[str] = ()
    decisions: Sequence[Decision] = ()


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, payments: Sequence[Payment]) -> None:
        """Synced before it returns."""
        if payments:
            self.write(_Line(FORMAT_VERSION, payments=payments), sync=True)

    def close(self, payments: Sequence[Payment]) -> None:
        """Not synced: if this is lost, the ledger settles them again."""
        if payments:
            self.write(_Line(FORMAT_VERSION, closed=[each.id for each in payments]), sync=False)

    def payments(self) -> dict[str, Payment]:
        """Each as it was last recorded, with every attempt that any process recorded."""
        found: dict[str, Payment] = {}
        for line in self.read():
            for payment in line.payments:
                if earlier := found.get(payment.id):
                    if _is_from_fenced_out_runner(payment, earlier):
                        continue
                    payment.learn_attempts(earlier.attempts)
                found[payment.id] = payment
            for closed in line.closed:
                found.pop(closed, None)
        return found

    def delete_if_empty(self) -> None:
        with suppress(FileNotFoundError):
            size = self._path.stat().st_size
            if not self.payments() and self._path.stat().st_size == size:
                self._path.unlink()

    def write(self, line: _Line, sync: bool) -> None:
        make_directory(self._path.parent)
        # It begins with a line end, so that it never joins what a kill left half written.
        append(self._path, b"\n" + msgspec.json.encode(line), sync)
        if sync:
            sync_directory(self._path.parent)

    def read(self) -> Iterator[_Line]:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in filter(_is_whole, file):
                yield decode_versioned(line, _Line, FORMAT_VERSION, self._path)


class Outbox:
    """Of one chain."""

    def __init__(self, home: Path, chain_id: bytes) -> None:
        self._directory = home / "outbox" / chain_id.hex()
        self._decisions = Journal(self._directory / "decisions.jsonl")

    def journal_of_run(self, sender: str, run: str) -> Journal:
        return Journal(self._directory / f"run-{run}-{_digest([sender])}.jsonl")

    def journal_of(self, payments: Sequence[Payment]) -> Journal:
        """The same for the same payments, so that sending them again finds their attempts."""
        return Journal(self._directory / f"send-{_digest(each.id for each in payments)}.jsonl")

    def unsettled(self) -> list[tuple[Journal, Payment]]:
        journals = map(Journal, sorted(self._directory.glob("*-*.jsonl")))
        return [(journal, each) for journal in journals for each in journal.payments().values()]

    def file_away(self, payments: Sequence[Payment], journal: Journal) -> None:
        """After sending: only what is not known yet stays."""
        unknown = [each for each in payments if not each.is_settled and each.times_sent]
        kept = {payment.id for payment in unknown}
        journal.record(unknown)
        journal.close([payment for payment in payments if payment.id not in kept])
        journal.delete_if_empty()
        self.decide([each for each in payments if each.state == "failed"], "not_paid")

    def close_everywhere(self, payments: Sequence[Payment]) -> None:
        ids = {payment.id for payment in payments}
        holding: dict[Journal, list[Payment]] = {}
        for journal, payment in self.unsettled() if ids else ():
            if payment.id in ids:
                holding.setdefault(journal, []).append(payment)
        for journal, settled in holding.items():
            journal.close(settled)
            journal.delete_if_empty()

    def decide(self, payments: Sequence[Payment], kind: DecisionKind) -> None:
        time_ms = time.time_ns() // 1_000_000
        made = [Decision(each.id, each.key, kind, each.reason, time_ms) for each in payments]
        if made:
            self._decisions.write(_Line(FORMAT_VERSION, decisions=made), sync=True)

    def last_decision(self, identity: str) -> Decision | None:
        return next((each for each in reversed([*self.decisions()]) if each.id == identity), None)

    def decisions(self) -> Iterator[Decision]:
        return (decision for line in self._decisions.read() for decision in line.decisions)


def note_signed(home: Path, signed: Transaction) -> None:
    """New bytes could pay under this key, so an earlier "not paid" no longer speaks for it."""
    outbox, payment = Outbox(home, signed.chain_id), payment_of(signed)
    if payment and (last := outbox.last_decision(payment.id)) and last.decision == "not_paid":
        outbox.decide([payment], "signed_again")


def all_outboxes(home: Path) -> list[Outbox]:
    chains = sorted((home / "outbox").glob("[0-9a-f]" * 64))
    return [Outbox(home, bytes.fromhex(chain.name)) for chain in chains]


def _is_from_fenced_out_runner(later: Payment, earlier: Payment) -> bool:
    if later.source and later.fence and earlier.fence:
        return later.fence.token < earlier.fence.token
    return False


def _is_whole(line: bytes) -> bool:
    """A torn line was never synced, so nothing in it was ever sent."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True


def _digest(texts: Iterable[str]) -> str:
    return sha256("".join(texts).encode()).hexdigest()[:16]
