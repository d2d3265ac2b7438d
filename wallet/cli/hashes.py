"""A transaction's hash as it is typed: whole, or only its start."""

import re

from chain.sentences import WHY_UNKNOWN
from chain.wire import MIN_PREFIX_DIGITS
from wallet.cli.session import Session
from wallet.errors import BadInput, NotKnownYet


def whole_hash(session: Session, text: str) -> str:
    """Raises `BadInput` if it fits several transactions, and `NotKnownYet` if it fits none."""
    digits = text.strip().lower().removeprefix("0x")
    if not re.fullmatch(f"[0-9a-f]{{{MIN_PREFIX_DIGITS},64}}", digits):
        raise BadInput(f"A hash is 64 hex digits. Give at least its first {MIN_PREFIX_DIGITS}.")
    if len(digits) == 64:
        return digits
    found = [
        each
        for each in session.client.api.hashes(digits)
        if re.fullmatch("[0-9a-f]{64}", each) and each.startswith(digits)
    ]
    if len(found) > 1:
        raise BadInput(
            f"{len(found)} transactions begin with {digits}: {', '.join(found)}. Give more digits."
        )
    if not found:
        raise NotKnownYet(
            f"The node has no record of a transaction that begins with {digits}. {WHY_UNKNOWN}",
            code="unknown",
        )
    return found[0]
