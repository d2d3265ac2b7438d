"""Reads what format 3 wrote about changes of signers, in the terms of today's journal.

Format 3 recorded that a change was signed, was about to be sent, or had failed. It never recorded
a success. Its `time_ms` is that of the last block before the change.
"""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256

from msgspec.structs import replace

from chain.address import parse_address
from chain.encoding import encode
from chain.transaction import Signers
from wallet.journal import records as kinds
from wallet.journal.lines import Line
from wallet.journal.records import ID_DIGITS, Loss, Record, decision_in, payment_id, record_in

_SIGNED, _FAILED = "signed", "failed"


def queued_record(chain_id: bytes, line: Line) -> Record:
    """Returns the record in an `UNCANCELLED` line.

    Format 3 called a change lost even if the home had only signed it. Such a change has an id of
    its own, and one that the home had sent has the id of its account.
    """
    record = record_in(line)
    if not isinstance(record.body, Signers):
        return record
    was_sent = line.id == payment_id(chain_id, parse_address(record.sender), "")
    loss = Loss.LOST if was_sent else Loss.MAY_HAVE_BEEN_MADE
    return replace(record, reason=loss, time_ms=record.time_ms + 1)


def changes_in_doubt(lines: Iterable[Line]) -> dict[str, Record]:
    """Returns, by id, the last change that was sent for each account, and all signed since."""
    accounts = defaultdict[str, list[tuple[str, Record]]](list)
    for line in lines:
        if decision_in(line) in ("cancelled", "dropped"):
            accounts.pop(line.id, None)
            for changes in accounts.values():
                changes[:] = [each for each in changes if each[0] != line.id]
        elif line.data and line.kind == kinds.SIGNERS:
            _add(accounts[line.id], line.id, record_in(line))
    newest: dict[str, Record] = {}
    for account_id, changes in accounts.items():
        sent = [at for at, (identity, _) in enumerate(changes) if identity == account_id]
        for identity, record in changes[max(sent, default=0) :]:
            newest[identity] = replace(record, time_ms=record.time_ms + 1)
    return newest


def _add(changes: list[tuple[str, Record]], account_id: str, record: Record) -> None:
    if record.reason == _SIGNED:
        identity = sha256(encode([account_id, record.body])).hexdigest()[:ID_DIGITS]
        changes.append((identity, record))
    elif record.reason != _FAILED:
        changes.append((account_id, record))
    elif sent := [at for at in changes if at[0] == account_id and at[1].body == record.body]:
        changes.remove(sent[-1])  # The one before it still stands.
