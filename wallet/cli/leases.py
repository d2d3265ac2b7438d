"""`lease`: acquire, renew, release and show."""

import shlex

import click

from chain.outcome import Outcome, in_plain_words
from chain.transaction import Release, Renew, check_text
from wallet.cli.options import Seconds, sender_option, timeout_option, with_session
from wallet.cli.output import facts
from wallet.cli.session import Session
from wallet.delivery.deliver import deliver
from wallet.delivery.payment import payment_for
from wallet.errors import OperationFailed, checking
from wallet.orders.lease import describe, ttl_ms_of
from wallet.remote.blocking import drive
from wallet.trust.receipts import parse_hash

_ttl_option = click.option("--ttl", type=Seconds(), default=30, show_default=True)
_id_option = click.option("--lease-id", metavar="HEX", required=True, help="From `lease acquire`.")


@click.group()
def lease() -> None:
    """Hold a named resource, so that only its newest holder can pay."""


@lease.command()
@click.argument("resource")
@sender_option()
@_ttl_option
@click.option("--holder", help="Must be unique to this worker, as the default is.")
@click.option("--wait", is_flag=True, help="For another holder, up to the timeout.")
@timeout_option()
@with_session
def acquire(
    session: Session,
    resource: str,
    sender: str,
    ttl: float,
    holder: str | None,
    wait: bool,
    timeout: float,
) -> None:
    """Take the lease, and print its id and its fencing token."""
    left = session.connect(timeout)
    wallet = session.wallet(sender)
    held = wallet.lease(resource, ttl, holder=holder, wait=wait, timeout=left)
    fields = {
        name: getattr(held, name)
        for name in ("resource", "holder", "lease_id", "token", "expires_ms")
    }
    details = {
        "lease id": held.lease_id,
        "token": held.token,
        "holder": held.holder,
        "until": session.time(held.expires_ms),
        "pay with": f"--fence {shlex.quote(f'{resource}:{held.token}')}",
    }
    session.conclude(
        {"hash": held.lease_id, "outcome": "ok", **fields},
        [f"Acquired {resource}", *facts(details)],
    )


@lease.command()
@click.argument("resource")
@sender_option()
@_id_option
@_ttl_option
@timeout_option()
@with_session
def renew(
    session: Session, resource: str, sender: str, lease_id: str, ttl: float, timeout: float
) -> None:
    """Make the lease last for another --ttl from now."""
    with checking("The lease"):
        body = Renew(resource, parse_hash(lease_id), ttl_ms_of(ttl))
    _change(session, sender, body, timeout, f"Renewed {resource} for {ttl:g} s")


@lease.command()
@click.argument("resource")
@sender_option()
@_id_option
@timeout_option()
@with_session
def release(session: Session, resource: str, sender: str, lease_id: str, timeout: float) -> None:
    """End the lease now."""
    with checking("The lease"):
        body = Release(resource, parse_hash(lease_id))
    _change(session, sender, body, timeout, f"Released {resource}")


@lease.command()
@click.argument("resource", required=False)
@sender_option("The account whose leases these are.")
@with_session
def show(session: Session, resource: str | None, sender: str) -> None:
    """Show a resource's newest lease, or those of all an account's resources."""
    if resource is not None:
        with checking("The lease"):
            check_text("resource", resource)
    found = list(session.client.api.leases(session.client.names.address(sender), resource))
    lines = [line for each in found for line in (describe(each), f"  lease id  {each.lease_id}")]
    value = found if resource is None else next(iter(found), None)
    session.show(value, lines or ["There has been no such lease."])


def _change(
    session: Session, sender: str, body: Renew | Release, timeout: float, done: str
) -> None:
    left = session.connect(timeout)
    chain, key = session.chain, session.wallet(sender).key
    payment = payment_for(chain.id, key.public, body)
    receipt = drive(deliver(chain, key, payment, chain.deadline(left)))
    if receipt.outcome != Outcome.OK:
        raise OperationFailed(
            f"It failed ({receipt.outcome}). {in_plain_words(receipt.outcome or '')}",
            f"For more: lull-wallet explain {receipt.hash}",
            code=receipt.outcome,
            receipt=receipt,
        )
    session.conclude(receipt, [done, *facts({"hash": receipt.hash, "block": receipt.height})])
