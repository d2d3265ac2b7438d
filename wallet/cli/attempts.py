"""The commands `tx` and `explain`, which look up one transaction by its hash."""

import click

from chain.api import wire
from chain.text import sentences
from chain.text.display import exact_duration
from wallet.cli import options
from wallet.cli.command import command
from wallet.cli.output import facts
from wallet.cli.session import Session
from wallet.cli.signers import approver_names
from wallet.errors import BadInput, CheckFailed, NotKnownYet

_EXIT_CODES: dict[sentences.Verdict, int] = {"succeeded": 0, "failed": 1, "not_known_yet": 3}


@command()
@click.argument("transaction_hash", metavar="HASH")
@click.option("--wait", is_flag=True, help="Wait until the transaction is final.")
@options.timeout("How long --wait waits.")
def tx(session: Session, transaction_hash: str, wait: bool, timeout: float) -> None:
    """Show a transaction, and what it did with the money.

    HASH is the transaction's hash, or its first 12 or more digits. The exit code is 0 if the
    transaction succeeded, 1 if it failed, and 3 if that is not known yet.

    The wallet may sign several transactions for one payment. To ask about the payment as a whole,
    use `lull-wallet payment`.
    """
    receipt, fields = _look_up(session, transaction_hash, timeout if wait else 0)
    said = [sentences.headline(fields, receipt), *sentences.notes(fields, receipt)]
    lines = [session.sentence(each) for each in said]
    hold = receipt.context.hold if receipt.context else None
    if hold and hold.state == "expired":
        payer, node = session.name(hold.payer), session.node_option
        signer = payer if _can_sign(session, payer) else "KEY"
        lines.append(f"To return the hold: {sentences.return_command(hold, payer, signer, node)}")
    if receipt.state == "final":
        lines.append(f"Final, with the outcome {receipt.outcome}.")
    details = {
        "kind": sentences.kind_of(fields),
        "memo": fields.memo or (hold and hold.memo),
        "approved by": approver_names(session, fields),
        "hash": receipt.hash,
        "key": fields.key,
        "duration": fields.ttl_ms and exact_duration(fields.ttl_ms),
        "its hold": hold.hash if hold and fields.payer else None,
        "its settle": hold.settled_by if hold and fields.payee else None,
        "original": receipt.original,
        "nonce": f"{fields.nonce}, of its {fields.nonce_owner}",
        "fence": fields.fence and f"{fields.fence.resource}:{fields.fence.token}",
        "token": receipt.token,
        "state": receipt.state,
        "block": receipt.time_ms and f"{receipt.height}, at {session.time(receipt.time_ms)}",
        "fee": session.coins(receipt.fee),
    }
    exit_code = _EXIT_CODES[sentences.verdict_of(receipt)]
    session.conclude(receipt, [*lines, *facts(details)], exit_code)


@command()
@click.argument("transaction_hash", metavar="HASH")
def explain(session: Session, transaction_hash: str) -> None:
    """Explain why a transaction succeeded or failed, and what to check next.

    HASH is the transaction's hash, or its first 12 or more digits.
    """
    receipt, fields = _look_up(session, transaction_hash, 0)
    explanation = session.client.explain(receipt)
    details: dict[str, object] = {
        "what": session.summary(fields),
        "outcome": explanation.outcome,
        "block": receipt.height,
    }
    if lease := explanation.lease:
        before, after = lease.highest_before or "none", lease.highest_after or "none"
        details |= {"resource": lease.resource, "lease id": lease.lease_id, "token": lease.token}
        details["highest token"] = f"{before} before, {after} after"
    details["case"] = explanation.case.replace("_", " ")
    session.show(
        explanation, [explanation.story, *facts(details), f"Next: {explanation.next_check}"]
    )


def _can_sign(session: Session, who: str) -> bool:
    try:
        return bool(session.client.names.signer(who))
    except BadInput:
        return False


def _look_up(session: Session, text: str, timeout: float) -> tuple[wire.Receipt, wire.Fields]:
    try:
        receipt = session.client.wait(text, timeout)
    except NotKnownYet as error:
        if not error.receipt:
            raise
        receipt = error.receipt
    if not receipt.transaction:
        raise CheckFailed("The node's answer lacks the transaction.")
    return receipt, receipt.transaction
