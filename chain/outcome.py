"""The outcomes that a transaction can have in a block."""

from enum import StrEnum


class Outcome(StrEnum):
    """The outcome of a transaction. Failures are listed in the order in which they are checked."""

    OK = "ok"
    EXPIRED = "expired"
    NOT_AUTHORIZED = "not_authorized"
    NONCE_TOO_LOW = "nonce_too_low"
    NONCE_TOO_HIGH = "nonce_too_high"
    FEE_UNAFFORDABLE = "fee_unaffordable"
    FEE_UNPAID = "fee_unpaid"  # Version 2 only, if the sender has an account. Uses the nonce.
    NO_LEASE = "no_lease"
    STALE_TOKEN = "stale_token"
    UNKNOWN_TOKEN = "unknown_token"
    ALREADY_APPLIED = "already_applied"
    KEY_CONFLICT = "key_conflict"
    KEY_CANCELLED = "key_cancelled"
    INSUFFICIENT_FUNDS = "insufficient_funds"
    LEASE_HELD = "lease_held"
    NOT_HOLDER = "not_holder"
    LEASE_ENDED = "lease_ended"  # Also checked for a fence, right after UNKNOWN_TOKEN.
    NO_HOLD = "no_hold"
    HOLD_SETTLED = "hold_settled"
    HOLD_EXPIRED = "hold_expired"
    NOT_PAYEE = "not_payee"
    OVER_HOLD = "over_hold"


# A free failure uses no nonce and pays no fee, so the same transaction may be submitted again and
# succeed. Every other outcome is permanent.
FREE_FAILURES = frozenset(
    {
        Outcome.EXPIRED,
        Outcome.NOT_AUTHORIZED,
        Outcome.NONCE_TOO_LOW,
        Outcome.NONCE_TOO_HIGH,
        Outcome.FEE_UNAFFORDABLE,
    }
)
UNCHARGED = FREE_FAILURES | {Outcome.FEE_UNPAID}
FENCE_FAILURES = frozenset(
    {Outcome.NO_LEASE, Outcome.STALE_TOKEN, Outcome.UNKNOWN_TOKEN, Outcome.LEASE_ENDED}
)
KEY_TAKEN = frozenset({Outcome.ALREADY_APPLIED, Outcome.KEY_CONFLICT, Outcome.KEY_CANCELLED})

_PLAIN_WORDS: dict[str, str] = {
    Outcome.OK: "It succeeded.",
    Outcome.EXPIRED: "It reached a block after its expiry time. Nothing was charged.",
    Outcome.NOT_AUTHORIZED: "Its approvals were not those of its account's signers. It was free.",
    Outcome.NONCE_TOO_LOW: "Another transaction had already used its nonce. Nothing was charged.",
    Outcome.NONCE_TOO_HIGH: "It came before the nonces below its own. Nothing was charged.",
    Outcome.FEE_UNAFFORDABLE: "The sender could not afford the fee. Nothing was charged.",
    Outcome.FEE_UNPAID: "The sender could not afford the fee. It used its nonce, at no charge.",
    Outcome.NO_LEASE: "Its fence names a resource that never had a lease.",
    Outcome.STALE_TOKEN: "Its fencing token is older than the resource's newest lease.",
    Outcome.UNKNOWN_TOKEN: "Its fencing token is higher than any that the resource has had.",
    Outcome.ALREADY_APPLIED: "Its key had already taken effect, so nothing moved a second time.",
    Outcome.KEY_CONFLICT: "Its key had already been used for another recipient, amount or kind.",
    Outcome.KEY_CANCELLED: "Its key had been cancelled.",
    Outcome.INSUFFICIENT_FUNDS: "After the fee, the sender's balance was below the amount.",
    Outcome.LEASE_HELD: "The resource already had a live lease.",
    Outcome.NOT_HOLDER: "It did not name the resource's newest lease.",
    Outcome.LEASE_ENDED: "Its lease had run out or been released.",
    Outcome.NO_HOLD: "The payer had no hold under that key.",
    Outcome.HOLD_SETTLED: "The hold had already been settled.",
    Outcome.HOLD_EXPIRED: "The hold had run out, so it could only be returned, by a settle of 0.",
    Outcome.NOT_PAYEE: "The hold was live, and until it runs out only its payee may settle it.",
    Outcome.OVER_HOLD: "It asked for more than the hold held.",
}


def in_plain_words(outcome: str) -> str:
    """Returns a sentence that explains an outcome code."""
    return _PLAIN_WORDS.get(outcome, "This version of Lull does not know that outcome.")
