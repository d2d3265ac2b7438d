"""The rules of the journal's three indexes, which say what each keeps and when it drops a line."""

import re

import msgspec

from chain.transaction import Cancel, Signers, parse_transaction
from wallet.journal import records as kinds
from wallet.journal.index import LinesById
from wallet.journal.lines import UNREADABLE, Line, pattern_of
from wallet.journal.records import Attempt, Failure, Loss, Pin

# It names the common kinds that it can skip, so that it still finds a line whose kind is damaged.
HEAD_LINES = re.compile(rf"\n(?!{kinds.SIGNED} |{kinds.PAID} )(.+)".encode())
UNSETTLED_LINES = pattern_of()
VERDICT_LINES = pattern_of(kinds.LEFT, kinds.FOUND, kinds.FAILED, kinds.UNLISTED)

_NOTES = (kinds.LEFT, kinds.PENDING)  # They only say how an attempt last stood.
# If a line's kind cannot be read, its JSON still shows whether it is one that payments rely on.
_IN_A_PIN = b'"extends":['
_IN_A_LOSS = re.compile(f'"({Loss.LOST}|{Loss.MAY_HAVE_BEEN_MADE})"'.encode())
_IN_A_PAYMENT = re.compile(rf" \[(?!{Cancel.kind},|{Signers.kind},)\d,{{\"sender\"".encode())
_decode_pin = msgspec.json.Decoder(Pin).decode


def keep_head(lines: LinesById, line: Line) -> None:
    """Keeps the pins, the queued cancels and changes of signers, and the `LEFT` flag.

    If a pin is damaged, it is kept under `PIN`. If a queued line is, under `UNREADABLE`.
    """
    match line.kind:
        case kinds.PIN:
            for identity in (kinds.PIN, *_decode_pin(line.data).extends) if line.data else ():
                lines.pop(identity, None)
            lines[line.id] = (line,)
        case kinds.ACCEPT:
            for identity in [key for key, (held,) in lines.items() if held.kind == kinds.PIN]:
                del lines[identity]
        case kinds.UNDONE | kinds.UNCANCELLED:
            lines[line.id if line.data else UNREADABLE] = (line,)
        case _ if line.kind == UNREADABLE:
            if _IN_A_LOSS.search(line.raw) and not _IN_A_PAYMENT.search(line.raw):
                lines[UNREADABLE] = (line,)
            elif _IN_A_PIN in line.raw:
                lines[kinds.PIN] = (Line(kinds.PIN, kinds.PIN, None, line.raw),)
        case kinds.CANCELLED | kinds.CHANGED | kinds.CLOSED | kinds.DROPPED:
            lines.pop(line.id, None)
        case kinds.FORMAT:
            lines[kinds.FORMAT] = (line,)
        case kinds.LEFT | kinds.PENDING:
            lines[kinds.LEFT] = (line,)
        case kinds.SWEPT:
            lines.pop(kinds.LEFT, None)


def keep_unsettled(lines: LinesById, line: Line) -> None:
    """Keeps the instructions that have no verdict yet, and any damage that may hide one."""
    held = lines.get(line.id, ())
    match line.kind:
        case kinds.PAID | kinds.FOUND | kinds.CLOSED:
            lines.pop(line.id, None)
        case kinds.CANCELLED | kinds.CHANGED if line.data:  # Otherwise only its attempts tell.
            lines.pop(line.id, None)
        case kinds.DAMAGED if line.id == UNREADABLE:
            lines[UNREADABLE] = (line,)
        case kinds.SIGNED | kinds.PARKED | kinds.UNDONE | kinds.UNCANCELLED:
            lines[line.id] = (*held, line)
        case kinds.DAMAGED | kinds.UNLISTED:
            lines[line.id] = (*held, line)
        case kinds.DROPPED:
            if attempts := [each for each in held if each.kind in (kinds.SIGNED, kinds.UNLISTED)]:
                lines[line.id] = (*attempts, line)
            else:
                lines.pop(line.id, None)
        case kinds.LEFT | kinds.PENDING if held and line.data:
            lines[line.id] = (*(each for each in held if each.kind not in _NOTES), line)
        case kinds.FAILED if held and line.data:
            dead = msgspec.json.decode(line.data, type=Failure).dead
            lines[line.id] = rest = tuple(each for each in held if _hash_in(each) not in dead)
            if all(each.kind in (*_NOTES, kinds.DROPPED) for each in rest):
                del lines[line.id]
        case kinds.CHECKED if UNREADABLE in lines:
            lines[UNREADABLE] += (line,)
        case _ if line.id == UNREADABLE:
            lines[UNREADABLE] = (line,)


def keep_verdicts(lines: LinesById, line: Line) -> None:
    """Keeps the latest line of each payment that has failed, or was once in doubt.

    One caller may write `LEFT` after another has shown its attempts dead, so that failure is kept.
    """
    failures = (each for each in lines.get(line.id, ()) if each.kind == kinds.FAILED)
    lines[line.id] = (*failures, line) if line.kind == kinds.LEFT else (line,)


def _hash_in(line: Line) -> str | None:
    if line.kind != kinds.SIGNED or not line.data:
        return None
    return parse_transaction(msgspec.json.decode(line.data, type=Attempt).raw).hash.hex()
