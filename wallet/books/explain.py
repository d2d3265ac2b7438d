"""Explains why a transaction ended as it did, from evidence on the chain."""

from functools import partial

from msgspec import Struct

from chain.api import wire
from chain.outcome import KEY_TAKEN, Outcome, in_plain_words
from chain.text.sentences import notes
from wallet.errors import BadInput, Refused, is_forbidden
from wallet.home.wording import as_text
from wallet.remote.api import AsyncApi
from wallet.trust.bound_chain import BoundChain

_TOP_UP = "Top up the sender, then send it again."
_NEXT_CHECK: dict[str, str] = {
    Outcome.OK: "There is nothing to do.",
    Outcome.INSUFFICIENT_FUNDS: _TOP_UP,
    Outcome.FEE_UNPAID: _TOP_UP,
    Outcome.LEASE_ENDED: "Renew sooner or ask for a longer lease. Acquire anew before any write.",
    Outcome.NO_LEASE: "Check the resource's spelling, and that this sender acquired it.",
    Outcome.UNKNOWN_TOKEN: "Use the token in the receipt of the acquire.",
    Outcome.NO_HOLD: "Check the payer and the key, and that the hold is final.",
    Outcome.HOLD_EXPIRED: "Return it with a settle of 0, and ask the payer for a new hold.",
    Outcome.NOT_PAYEE: "Ask its payee to settle it, or wait for its end and settle it for 0.",
    Outcome.OVER_HOLD: "Settle it for no more than it holds.",
    Outcome.NOT_HOLDER: "Use the lease id in the receipt of the acquire.",
}


class LeaseEvidence(Struct):
    """The lease that a transaction named, and its resource's highest tokens around it."""

    resource: str
    lease_id: str | None
    token: int | None
    highest_before: int | None
    highest_after: int | None


class Explanation(Struct):
    """Why a transaction ended as it did. `case` is for programs, and `story` is for people."""

    hash: str
    outcome: str | None
    case: str
    story: str
    next_check: str
    lease: LeaseEvidence | None = None
    original: str | None = None


async def explain(chain: BoundChain, receipt: wire.Receipt) -> Explanation:
    """Returns why a transaction ended as it did. The receipt must come with its transaction."""
    if not (fields := receipt.transaction):
        raise BadInput("This receipt lacks its transaction. Give one that `wait` returned.")
    explanation = Explanation(receipt.hash, receipt.outcome, "", "", "", original=receipt.original)
    if receipt.state != "final" or not receipt.outcome:
        finding = _unsettled(receipt)
    elif not receipt.permanent:
        finding = _free_failure(chain, receipt, fields)
    else:
        try:
            explanation.lease, of_lease = await _lease_case(chain.api, receipt, fields)
            finding = of_lease or await _other_case(chain, receipt, fields)
        except Refused as refusal:
            if not is_forbidden(refusal):
                raise
            finding = _payee_case(chain, receipt, fields)
    explanation.case, explanation.story, explanation.next_check = finding
    return explanation


# The case's name, what happened, and the next thing to check.
_Finding = tuple[str, str, str]


def _unsettled(receipt: wire.Receipt) -> _Finding:
    if receipt.state == "dropped":
        story = f"The node left it out of its block ({receipt.reason}). It changed nothing."
        return "dropped", story, "Ask the operator to look at `lull-node quarantine`."
    story = f"It is {receipt.state}, so its end is not known yet."
    return receipt.state, story, "Wait until it is final, and ask again."


def _free_failure(chain: BoundChain, receipt: wire.Receipt, fields: wire.Fields) -> _Finding:
    """Explains a failure that cost no fee and used no nonce."""
    outcome = receipt.outcome or ""
    story = " ".join(
        as_text(note, chain.names, chain.genesis.decimals) for note in notes(fields, receipt)
    )
    context = receipt.context or wire.Context()
    if context.succeeded_as:
        return outcome, story, f"Treat {context.succeeded_as} as the result. Do not send it again."
    if not (outlook := context.outlook):
        return outcome, story, "Read the receipt."
    if outlook.obstacle in (Outcome.EXPIRED, Outcome.NONCE_TOO_LOW):
        return outcome, story, "These bytes can never succeed. Sign anew, under the same key."
    if outlook.obstacle:
        advice = _NEXT_CHECK.get(outlook.obstacle, "Do not send them again.")
        return outcome, story, f"These bytes can never succeed. {advice}"
    if outlook.needs_approvals:
        return outcome, story, "Look at the account's signers, and have them approve it."
    is_early = fields.nonce > outlook.next_nonce
    first = "Send the nonces before it" if is_early else "Once it can pay its fee"
    return outcome, story, f"These bytes can still succeed. {first}, submit them again."


async def _other_case(chain: BoundChain, receipt: wire.Receipt, fields: wire.Fields) -> _Finding:
    api, outcome = chain.api, receipt.outcome or ""
    story = in_plain_words(outcome)
    if outcome in KEY_TAKEN:
        effect = (await api.effects(fields.sender, [fields.key or ""]))[fields.key or ""]
        story += f" The original is {effect.hash}, in block {effect.height}."
        if outcome == Outcome.ALREADY_APPLIED:
            story = f"It is a duplicate of an operation that already happened. {story}"
            return "duplicate", story, "Treat the original as the result. Do not send it again."
        return outcome, story, "Look at the original. A new payment needs a new key."
    if receipt.original:
        return outcome, f"{story} That was by {receipt.original}.", "Look at that settle."
    next_check = _NEXT_CHECK.get(outcome, "Read the receipt.")
    if fields.memo is None:
        return outcome, story, next_check
    story = _payment_story(chain, receipt, fields)
    if fields.fence:
        return outcome, story, next_check
    uses_leases = await api.grant(fields.sender, None, after=None, ahead_of=fields.hash)
    if uses_leases:
        story += " It carried no fence, so no lease could have stopped it."
        if outcome == Outcome.OK:
            next_check = "If only a lease's holder may make this write, give it a fence."
    return "unfenced", story, next_check


def _payee_case(chain: BoundChain, receipt: wire.Receipt, fields: wire.Fields) -> _Finding:
    """Explains a payment from its receipt alone, for a token that cannot read its sender."""
    outcome, story = receipt.outcome or "", _payment_story(chain, receipt, fields)
    if outcome == Outcome.OK:
        return outcome, story, _NEXT_CHECK[outcome]
    if outcome == Outcome.ALREADY_APPLIED and receipt.original:
        return "duplicate", story, f"Treat the original, {receipt.original}, as the result."
    return outcome, story, "Ask its sender, who can see more."


def _payment_story(chain: BoundChain, receipt: wire.Receipt, fields: wire.Fields) -> str:
    """Returns what happened to the money of a transfer, split or hold that used its nonce."""
    only = wire.Leg(to=fields.to or fields.payee or "", amount=fields.amount or fields.held or "0")
    name, word = chain.names.name, "for" if fields.payee else "to"
    legs = [f"{chain.coins(leg.amount):f} {word} {name(leg.to)}" for leg in fields.legs or [only]]
    what, sender = ", ".join(legs), name(fields.sender)
    cost = f"in block {receipt.height}, for a fee of {chain.coins(receipt.fee or 0):f}"
    if receipt.outcome != Outcome.OK:
        why, verb = in_plain_words(receipt.outcome or ""), "hold" if fields.payee else "pay"
        return f"{sender} tried to {verb} {what} {cost}, and nobody was paid. {why}"
    once = f" The key {fields.key} is now taken, so a repeat moves nothing." if fields.key else ""
    return f"{sender} {'held' if fields.payee else 'paid'} {what} {cost}. That is final.{once}"


async def _lease_case(
    api: AsyncApi, receipt: wire.Receipt, fields: wire.Fields
) -> tuple[LeaseEvidence | None, _Finding | None]:
    """Returns the leases as they were when a transaction ran, and whether they explain its end."""
    if not (resource := fields.fence.resource if fields.fence else fields.resource):
        return None, None
    grant = partial(api.grant, fields.sender, ahead_of=fields.hash)
    newest, named = await grant(resource, after=None), await _named_grant(api, fields)
    before = newest.token if newest else None
    evidence = LeaseEvidence(
        resource=resource,
        lease_id=named.lease_id if named else receipt.lease_id or fields.lease_id,
        token=fields.fence.token if fields.fence else named.token if named else receipt.token,
        highest_before=before,
        highest_after=receipt.token or before,
    )
    finding = None
    if named and named.resource != resource:
        story = f"Its token, {named.token}, belongs to another resource: {named.resource}."
        finding = "other_resource", story, "Look for code that mixes up two leases' handles."
    elif named and newest and named.token < newest.token:
        taker = await grant(resource, after=named.token) or newest
        takeover = f"{taker.holder} took over at block {taker.height}, with token {taker.token}"
        find_why = f"Do not retry. Find why {named.holder}"
        if fields.fence:
            story = f"Its lease had been replaced. {takeover}, so it moved nothing."
            finding = "stale_generation", story, f"{find_why} kept working."
        else:
            story = f"It is a {fields.kind} by an old handle. {takeover}, and was left alone."
            finding = "old_handle", story, f"{find_why} outlived its lease."
    elif newest and receipt.outcome == Outcome.LEASE_HELD:
        story = f"{newest.holder} held {resource}, since block {newest.height}."
        advice = "Wait by reading the lease, since each acquire costs a fee."
        finding = receipt.outcome, story, advice
    return evidence, finding


async def _named_grant(api: AsyncApi, fields: wire.Fields) -> wire.Grant | None:
    """Returns the lease that the transaction names, by fencing token or by id."""
    token = fields.fence.token if fields.fence else 0
    if fields.lease_id and (acquire := await api.transaction(fields.lease_id)):
        is_own = acquire.transaction and acquire.transaction.sender == fields.sender
        token = (acquire.token or 0) if is_own else 0
    grant = await api.grant(fields.sender, None, token - 1, ahead_of=fields.hash) if token else None
    return grant if grant and grant.token == token else None
