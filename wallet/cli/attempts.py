"""`tx` and `explain`: one attempt, by its hash."""

import click

from chain import wire
from wallet.books import explain as explaining
from wallet.cli.hashes import whole_hash
from wallet.cli.options import timeout_option, with_session
from wallet.cli.output import facts
from wallet.cli.session import Session
from wallet.errors import CheckFailed, NotKnownYet
from wallet.orders.direct import failure_in_words
from wallet.remote.blocking import drive


@click.command()
@click.argument("transaction_hash", metavar="HASH")
@click.option("--wait", is_flag=True, help="Until it is final.")
@timeout_option()
@with_session
def tx(session: Session, transaction_hash: str, wait: bool, timeout: float) -> None:
    """Show one attempt. Exit 0 if it succeeded, 1 if it failed, and 3 if that is not known yet."""
    receipt, fields = _look_up(session, transaction_hash, timeout if wait else 0)
    if not receipt.is_settled:
        words, exit_code = f"Not known yet: it is {receipt.state}.", 3
    elif receipt.outcome == "ok":
        words, exit_code = "Final, with the outcome ok.", 0
    else:
        words, exit_code = drive(failure_in_words(session.chain, receipt, fields)), 1
    details = {
        "what": session.summary(fields),
        "hash": receipt.hash,
        "key": fields.key,
        "nonce": f"{fields.nonce}, of its {fields.nonce_owner}",
        "fence": fields.fence and f"{fields.fence.resource}:{fields.fence.token}",
        "token": receipt.token,
        "state": receipt.state,
        "block": receipt.time_ms and f"{receipt.height}, at {session.time(receipt.time_ms)}",
        "fee": session.coins(receipt.fee),
    }
    session.conclude(receipt, [words, *facts(details)], exit_code)


@click.command()
@click.argument("transaction_hash", metavar="HASH")
@with_session
def explain(session: Session, transaction_hash: str) -> None:
    """Tell why a transaction ended as it did, and what to check next."""
    receipt, fields = _look_up(session, transaction_hash, 0)
    told = explaining.explain(session.chain, receipt, fields)
    details: dict[str, object] = {
        "what": session.summary(fields),
        "outcome": told.outcome,
        "block": receipt.height,
    }
    if lease := told.lease:
        before, after = lease.highest_before or "none", lease.highest_after or "none"
        details |= {"resource": lease.resource, "lease id": lease.lease_id, "token": lease.token}
        details["highest token"] = f"{before} before, {after} after"
    details["case"] = told.case.replace("_", " ")
    session.show(told, [told.story, *facts(details), f"Next: {told.next_check}"])


def _look_up(session: Session, text: str, timeout: float) -> tuple[wire.Receipt, wire.Fields]:
    try:
        receipt = session.client.wait(whole_hash(session, text), timeout)
    except NotKnownYet as doubt:
        if not doubt.receipt:
            raise
        receipt = doubt.receipt
    if not receipt.transaction:
        raise CheckFailed("The node's answer lacks the transaction.")
    return receipt, receipt.transaction
