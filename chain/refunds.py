"""The effect key of a refund, which follows from the payment that it pays back."""

import re
from hashlib import sha256

from chain.encoding import encode

REFUND_PREFIX = "refund/"

_REFUND_KEY = re.compile(REFUND_PREFIX + "[0-9a-f]{32}")


def refund_key(payer: bytes, key: str, transaction_hash: bytes) -> str:
    """Returns the key that refunds a payment. This is a stored format.

    It outlives a restore, after which a payment is made again under its key with a new hash.
    """
    named = encode([payer, key or transaction_hash])
    return REFUND_PREFIX + sha256(named).hexdigest()[:32]


def is_refund_key(key: str) -> bool:
    return bool(_REFUND_KEY.fullmatch(key))
