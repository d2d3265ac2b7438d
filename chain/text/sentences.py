"""Says what happened to the money of a transaction, for the explorer and the wallet's `tx` alike.

`headline` is the one sentence, `notes` are those that follow it, and `in_short` is for a row of a
list. All take a receipt as the API's look-up gives it, with its `transaction` and its `context`.
"""

import shlex
from typing import Literal, assert_never

from chain.api import wire
from chain.outcome import Outcome, in_plain_words
from chain.refunds import is_refund_key
from chain.text.display import LAST_DATE_MS, exact_duration, printable
from chain.text.phrases import (
    Account,
    Coins,
    Key,
    Link,
    Marked,
    Phrase,
    Time,
    UserText,
    listed,
    phrase,
)

Verdict = Literal["not_known_yet", "succeeded", "failed"]

WHY_UNKNOWN = (
    "Either it never arrived, or its block was removed by a reorg, a revert or a restore from a "
    "backup, or it was still queued when the node stopped."
)

_NO_CONTEXT = wire.Context()
_NOUNS = {"transfer": "payment", "acquire": "request", "renew": "renewal", "signers": "change"}
# Another transaction took the key or the hold, so "nobody was paid" could be false.
_PAID_OTHERWISE = {Outcome.ALREADY_APPLIED, Outcome.KEY_CONFLICT, Outcome.HOLD_SETTLED}
_OBSTACLES: dict[str, str] = {
    Outcome.ALREADY_APPLIED: "Its effect key has been used",
    Outcome.KEY_CONFLICT: "Its effect key has been used for something else",
    Outcome.KEY_CANCELLED: "Its effect key has been cancelled",
    Outcome.HOLD_SETTLED: "The hold has been settled",
    Outcome.HOLD_EXPIRED: "The hold has expired",
    Outcome.NOT_PAYEE: "Its sender is not the hold's payee",
    Outcome.OVER_HOLD: "It asks for more than is held",
    Outcome.STALE_TOKEN: "A newer lease has replaced the one that it names",
    Outcome.NOT_HOLDER: "It does not name the newest lease",
    Outcome.LEASE_ENDED: "The lease that it names has ended",
}


def verdict_of(receipt: wire.Receipt) -> Verdict:
    """Returns how an attempt ended. An outcome in a block that is not final decides nothing."""
    if not receipt.is_settled:
        return "not_known_yet"
    return "succeeded" if receipt.state == "final" and receipt.outcome == Outcome.OK else "failed"


def headline(tx: wire.Fields, receipt: wire.Receipt) -> Phrase:
    """Returns the one sentence on what happened to the money."""
    context = receipt.context or _NO_CONTEXT
    match verdict := verdict_of(receipt):
        case "succeeded":
            return phrase("{}.", _success(tx, context))
        case "not_known_yet":
            return phrase("Not known yet: {} {}.", _request(tx, context), _progress(receipt))
        case "failed" if context.succeeded_as:
            pattern = "This attempt at {} paid nobody, but the attempt {} succeeded."
            return phrase(pattern, _request(tx, context), Link(context.succeeded_as))
        case "failed":
            return phrase("{} {}.", _request(tx, context), _failure(receipt))
        case _:
            assert_never(verdict)


def notes(tx: wire.Fields, receipt: wire.Receipt) -> list[Phrase]:
    """Returns the sentences that follow the headline: why it failed, and what may still happen."""
    context, why = receipt.context or _NO_CONTEXT, in_plain_words(receipt.outcome or "")
    match verdict := verdict_of(receipt):
        case "succeeded" if context.replaced_by:
            pattern = "The later change {} has replaced these signers."
            return [phrase(pattern, Link(context.replaced_by))]
        case "succeeded":
            return []
        case "not_known_yet" if not receipt.outcome:
            return []
        case "not_known_yet" if receipt.outcome == Outcome.OK:
            return [phrase("It will succeed if that block becomes final.")]
        case "not_known_yet":
            return [phrase("It will fail if that block becomes final. {}", why)]
        case "failed":
            said = [phrase("{}", why)] if receipt.outcome else []
            if receipt.reason:
                said.append(phrase("The node dropped it: {}.", UserText(receipt.reason)))
            if fee := int(receipt.fee or 0):
                said.append(phrase("It cost {} a fee of {}.", Account(tx.sender), Coins(fee)))
            if outlook := context.outlook:
                said.append(outlook_in_words(tx, outlook))
            elif receipt.permanent:
                said.append(phrase("It has used its nonce, so it can never succeed."))
            return said
        case _:
            assert_never(verdict)


def outlook_in_words(tx: wire.Fields, outlook: wire.Outlook) -> Phrase:
    """Returns whether a transaction with an unused nonce could still succeed, and how."""
    if outlook.obstacle:
        return phrase("{}, so it can never succeed.", _obstacle(tx, outlook))
    is_endless = tx.expires_ms > LAST_DATE_MS
    until = phrase("at any time") if is_endless else phrase("until {}", Time(tx.expires_ms))
    still = phrase("It could still succeed if anyone submits it again, {}.", until)
    if outlook.needs_approvals:
        pattern = (
            "It cannot succeed unless the account's present signers approve it, as they may {}."
        )
        still = phrase(pattern, until)
    if (first := outlook.next_nonce) == tx.nonce:
        return still
    gap = str(first) if tx.nonce == first + 1 else f"{first} to {tx.nonce - 1}"
    nonces = f"Its nonce is {tx.nonce}, and the {tx.nonce_owner}'s next is {first}"
    return phrase("{} {}: send {} first.", still, nonces, gap)


def in_short(tx: wire.Fields, receipt: wire.Receipt, reader: str | None = None) -> Phrase:
    """Returns the headline in a few words, for a row that shows the amount beside them.

    `reader` is the address of the account whose history the row is in. It is never spelled out.
    """
    context = receipt.context or _NO_CONTEXT
    match verdict := verdict_of(receipt):
        case "succeeded":
            words = _own_success(tx, context, reader) or _short_success(tx, context)
            words += (", since replaced",) if context.replaced_by else ()
        case "not_known_yet":
            words = phrase("not known yet: {}", _short_request(tx, context, reader))
        case "failed" if context.succeeded_as:
            pattern = "{} paid nobody in this attempt, but another attempt succeeded"
            words = phrase(pattern, _short_request(tx, context, reader))
        case "failed":
            words = phrase("{} {}", _short_request(tx, context, reader), _failure(receipt))
        case _:
            assert_never(verdict)
    return tuple("this account" if part == Account(reader or "") else part for part in words)


def fee_in_short(tx: wire.Fields) -> Phrase:
    """Returns the words for a row in which the fee account only received the fee."""
    return phrase(
        "fee from {}, for a {}{}", Account(tx.sender), _noun(tx), _object(tx, _NO_CONTEXT)
    )


def hold_in_short(hold: wire.HoldStatus) -> Phrase:
    """Returns a hold's state, in words that can follow "held for bob, "."""
    match hold.state:
        case "live":
            return phrase("until {}", Time(hold.end_ms))
        case "expired":
            return phrase("expired unpaid, and locked until it is returned")
        case "settling":
            return phrase("with a settle that is not final yet")
        case "settled" if taken := int(hold.taken or 0):
            return phrase("since settled for {}", Coins(taken))
        case "settled":
            return phrase("since returned unpaid")
        case _:
            assert_never(hold.state)


def signers_in_words(signers: wire.Signers, account: str) -> Phrase:
    """Returns a set of signers in words, such as "2 of ana, ben and cara"."""
    keys = listed([Key(address, account) for address in signers.keys])
    return keys if len(signers.keys) == 1 else phrase("{} of {}", str(signers.need), keys)


def return_command(
    hold: wire.HoldStatus | wire.OpenHold, payer: str, signer: str, node_option: str
) -> str:
    """Returns the shell command that gives an expired hold back to its payer."""
    key = shlex.quote(hold.key)
    if printable(key) != key:  # Shown with escapes, it would name another key.
        key = "$'" + "".join(f"\\x{byte:02x}" for byte in hold.key.encode()) + "'"
    options = f"--payer {shlex.quote(payer)} --from {shlex.quote(signer)}{node_option}"
    return f"lull-wallet hold settle {options} -- {key} 0"


def amount_of(tx: wire.Fields) -> int | None:
    """Returns the amount that a transaction names, whether or not it succeeded."""
    if tx.legs:
        return sum(int(leg.amount) for leg in tx.legs)
    units = tx.taken or tx.held or tx.amount
    return int(units) if units else None


def kind_of(tx: wire.Fields) -> str:
    """Returns what to call a transaction. A refund is a transfer under a refund's key."""
    return "refund" if tx.to and is_refund_key(tx.key or "") else tx.kind


def _success(tx: wire.Fields, context: wire.Context) -> Phrase:
    sender, amount, hold = Account(tx.sender), Coins(amount_of(tx) or 0), context.hold
    if tx.to:
        paid = phrase("{} paid {} {}", sender, Account(tx.to), amount)
        if context.refund_of:
            return phrase("{}, as a refund of the payment {}", paid, Link(context.refund_of))
        return phrase("{}, marked as a refund", paid) if kind_of(tx) == "refund" else paid
    if tx.legs:
        return phrase("{} paid {} in a split: {}", sender, amount, _legs(tx.legs))
    if hold:
        return _hold_sentence(hold)
    if tx.payee or tx.payer:  # Only a look-up gives a receipt with the hold.
        return phrase("{} succeeded", _request(tx, context))
    return phrase("{} {}, and nobody was paid", sender, _act(tx))


def _hold_sentence(hold: wire.HoldStatus) -> Phrase:
    # No verb agrees with an amount, since only the reader's side knows whether that shows as 1.
    payer, payee, held = Account(hold.payer), Account(hold.payee), Coins(int(hold.held))
    taken = Coins(int(hold.taken or 0))
    match hold.state:
        case "live":
            pattern = "{} has {} held for {} until {}, and nobody has been paid yet"
            return phrase(pattern, payer, held, payee, Time(hold.end_ms))
        case "expired":
            pattern = "{} was paid nothing, and {}'s hold of {} stays locked until it is returned"
            return phrase(pattern, payee, payer, held)
        case "settling":
            pattern = "{} still has {} held for {}: a settle for {} is not final yet"
            return phrase(pattern, payer, held, payee, taken)
        case "settled" if not taken.units:
            pattern = "{} was paid nothing, and the whole hold of {} went back to {}"
            return phrase(pattern, payee, held, payer)
        case "settled" if taken == held:
            return phrase("{} paid {} {}, which is all that was held", payer, payee, taken)
        case "settled":
            pattern = "{} paid {} {}, and the other {} went back to {}"
            return phrase(pattern, payer, payee, taken, Coins(held.units - taken.units), payer)
        case _:
            assert_never(hold.state)


def _short_success(tx: wire.Fields, context: wire.Context) -> Phrase:
    sender, hold = Account(tx.sender), context.hold
    if tx.to:
        verb = "refunded" if kind_of(tx) == "refund" else "paid"
        return phrase("{} {} {}", sender, verb, Account(tx.to))
    if tx.legs:
        return phrase("{} paid {}", sender, _legs(tx.legs))
    if hold:
        payer, payee, held = Account(hold.payer), Account(hold.payee), Coins(int(hold.held))
        if tx.payee:
            return phrase("{} held {} for {}, {}", payer, held, payee, hold_in_short(hold))
        if taken := amount_of(tx):
            return phrase("{} paid {} {}, of {} held", payer, payee, Coins(taken), held)
        return _hold_sentence(hold)
    return _success(tx, context) if tx.payee or tx.payer else phrase("{} {}", sender, _act(tx))


def _own_success(tx: wire.Fields, context: wire.Context, reader: str | None) -> Phrase | None:
    """Returns the words for an account that took part in the transaction, and else None."""
    sender, hold = Account(tx.sender), context.hold
    refund = "refund " if kind_of(tx) == "refund" else ""
    if hold and tx.payer:
        payer, payee, held = Account(hold.payer), Account(hold.payee), Coins(int(hold.held))
        taken = Coins(amount_of(tx) or 0)
        if reader == hold.payer:
            paid = taken if taken.units else "nothing"
            return phrase("paid {} to {}, of {} held", paid, payee, held)
        if reader == hold.payee and taken.units:
            return phrase("from {}, of {} held", payer, held)
        return phrase("returned {} held to {}", held, payer) if reader == tx.sender else None
    if reader == tx.sender:
        if tx.to:
            return phrase("{}to {}", refund, Account(tx.to))
        if tx.legs:
            return phrase("split: {}", _legs(tx.legs, reader))
        if hold:
            return phrase("held for {}, {}", Account(hold.payee), hold_in_short(hold))
        return None if tx.payee or tx.payer else _act(tx)
    if reader and reader == tx.to:
        return phrase("{}from {}", refund, sender)
    if tx.legs and any(leg.to == reader for leg in tx.legs):
        return phrase("from {}, in a split: {}", sender, _legs(tx.legs, reader))
    return None


def _request(tx: wire.Fields, context: wire.Context) -> Phrase:
    """Returns what was asked for, as the subject of a sentence."""
    amount = amount_of(tx)
    of_amount = () if amount is None else phrase(" of {}", Coins(amount))
    return phrase("{}'s {}{}{}", Account(tx.sender), _noun(tx), of_amount, _object(tx, context))


def _short_request(tx: wire.Fields, context: wire.Context, reader: str | None) -> Phrase:
    word = "from" if tx.to or tx.legs or tx.payee else "by"
    sender = () if reader == tx.sender else phrase(" {} {}", word, Account(tx.sender))
    return phrase("{}{}{}", _noun(tx), sender, _object(tx, context))


def _noun(tx: wire.Fields) -> str:
    return _NOUNS.get(kind := kind_of(tx), kind)


def _object(tx: wire.Fields, context: wire.Context) -> Phrase:
    if tx.to:
        of = phrase(", for the payment {},", Link(context.refund_of)) if context.refund_of else ()
        return phrase(" to {}{}", Account(tx.to), of)
    if tx.legs:
        return phrase(" to {}", listed([Account(leg.to) for leg in tx.legs]))
    if tx.payee:
        return phrase(" for {}", Account(tx.payee))
    if tx.payer:
        return phrase(" on a hold from {}", Account(tx.payer))
    if tx.signers:
        return phrase(" of signers to {}", signers_in_words(tx.signers, tx.sender))
    if tx.resource:
        return phrase(" {} the lease {}", "for" if tx.holder else "of", UserText(tx.resource))
    return phrase(" of the effect key {}", UserText(tx.key or ""))


def _act(tx: wire.Fields) -> Phrase:
    """Returns what a transaction that moves no coins did, without its subject."""
    if tx.signers:
        return phrase("changed its signers to {}", signers_in_words(tx.signers, tx.sender))
    if not tx.resource:
        return phrase("cancelled the effect key {}", UserText(tx.key or ""))
    if not tx.ttl_ms:
        return phrase("released the lease {}", UserText(tx.resource))
    verb = "acquired" if tx.holder else "renewed"
    return phrase("{} the lease {} for {}", verb, UserText(tx.resource), exact_duration(tx.ttl_ms))


def _legs(legs: list[wire.Leg], reader: str | None = None) -> Phrase:
    return listed(
        [
            Marked(phrase("{} to this account", Coins(int(leg.amount))))
            if leg.to == reader
            else phrase("{} to {}", Coins(int(leg.amount)), Account(leg.to))
            for leg in legs
        ]
    )


def _progress(receipt: wire.Receipt) -> str:
    if receipt.state == "included":
        return f"is included in block {receipt.height}, which is not final"
    return f"is {receipt.state}"


def _failure(receipt: wire.Receipt) -> str:
    outlook = receipt.context.outlook if receipt.context else None
    obstacle = outlook.obstacle if outlook else None
    verb = "was dropped" if receipt.state == "dropped" else "failed"
    if {receipt.outcome, obstacle} & _PAID_OTHERWISE:
        return f"{verb}, and moved no money itself"
    is_over = receipt.permanent or obstacle
    return f"{verb}, and nobody {'was paid' if is_over else 'has been paid so far'}"


def _obstacle(tx: wire.Fields, outlook: wire.Outlook) -> Phrase:
    if outlook.obstacle == Outcome.EXPIRED:
        return phrase("Its signature expired at {}", Time(tx.expires_ms))
    if outlook.obstacle == Outcome.NONCE_TOO_LOW:
        return (f"Nonce {tx.nonce} of its {tx.nonce_owner} has gone to another transaction",)
    words = _OBSTACLES.get(outlook.obstacle or "", "Something stands in its way")
    return phrase("{} by {}", words, Link(outlook.original)) if outlook.original else (words,)
