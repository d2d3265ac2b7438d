"""What must hold after any damage."""

import re
from collections import Counter

from chain.outcome import Outcome
from chain.transaction import Transfer
from tests.damage.scene import CANCELLED, FAILED, PAID, PAID_ROWS, PARKED_ROWS, REPLY_LOST

_NAMES_THE_DAMAGE = re.compile(
    r"is damaged|is behind its mark|is not this chain's key|node\.toml is not", re.IGNORECASE
)


class Wrong(AssertionError):
    """A wrong answer, a second payment, or a refusal that blames something else."""


def require(condition, what):
    if not condition:
        raise Wrong(what)


def check_names_the_damage(refusal):
    require(_NAMES_THE_DAMAGE.search(str(refusal)), f"A refusal names no damage: {refusal!r}")


def check_payments(store):
    paid = Counter(_amounts_paid(store))
    require(max(paid.values()) == 1, f"Paid twice: {paid.most_common(1)[0][0]}")
    require(not paid.keys() & {*PARKED_ROWS, CANCELLED, FAILED}, "Paid what was held back.")
    require(paid.keys() >= {*PAID.values(), *PAID_ROWS, REPLY_LOST}, "A payment is gone.")


def _amounts_paid(store):
    heights = range(1, store.tip_height() + 1)
    entries = (entry for height in heights for entry in store.block(height).entries)
    bodies = (entry.transaction.body for entry in entries if entry.outcome is Outcome.OK)
    return [body.amount for body in bodies if isinstance(body, Transfer)]
