"""Derives a refund's effect key from the payment that it pays back, so none is refunded twice."""

import re
from hashlib import sha256

from chain.encoding import encode

REFUND_PREFIX = "refund/"
MAX_PARTS = 9999

_REFUND_KEY = re.compile(REFUND_PREFIX + "[0-9a-f]{32}(?:/([2-9]|[1-9][0-9]{1,3}))?")


def refund_key(payer: bytes, key: str, transaction_hash: bytes) -> str:
    """Returns the effect key for a payment's refund. It is stored on chains, so never change it.

    It is derived from the payment's effect key, if there is one. After a restore from a backup, a
    payment that is made again has the same effect key but a new hash.
    """
    named = encode([payer, key or transaction_hash])
    return REFUND_PREFIX + sha256(named).hexdigest()[:32]


def is_refund_key(key: str) -> bool:
    return bool(_REFUND_KEY.fullmatch(key))


def part_key(first: str, part: int) -> str:
    """Returns the key of a refund's part, from the key of its first. This is a stored format."""
    return first if part == 1 else f"{first}/{part}"


def split_part(key: str) -> tuple[str, int]:
    """Returns the first part's key, and this part's number, for a refund's key."""
    part = match[1] if (match := _REFUND_KEY.fullmatch(key)) else None
    return (key.rpartition("/")[0], int(part)) if part else (key, 1)
