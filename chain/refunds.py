"""Derives a refund's effect key from the payment that it pays back, so none is refunded twice."""

import re
from hashlib import sha256

from chain.encoding import encode

REFUND_PREFIX = "refund/"

_REFUND_KEY = re.compile(REFUND_PREFIX + "[0-9a-f]{32}")


def refund_key(payer: bytes, key: str, transaction_hash: bytes) -> str:
    """Returns the effect key for a payment's refund. It is stored on chains, so never change it.

    It is derived from the payment's effect key, if there is one. After a restore from a backup, a
    payment that is made again has the same effect key but a new hash.
    """
    named = encode([payer, key or transaction_hash])
    return REFUND_PREFIX + sha256(named).hexdigest()[:32]


def is_refund_key(key: str) -> bool:
    return bool(_REFUND_KEY.fullmatch(key))
