"""The `lease` commands: acquire, renew, release and show."""

import shlex
from typing import Any

import click

from chain.transaction import check_text
from wallet import AttemptReceipt
from wallet.cli import options
from wallet.cli.command import group
from wallet.cli.output import facts
from wallet.cli.session import Session
from wallet.errors import checking
from wallet.home.wording import lease_in_words

_ttl_option = click.option(
    "--ttl", type=options.Seconds(), default=30, show_default=True, help="How long the lease lasts."
)
_id_option = click.option(
    "--lease-id", metavar="HEX", required=True, help="The id that `lease acquire` printed."
)


@group()
def lease() -> None:
    """Lock a named resource, so that only one worker at a time can pay.

    A lease is a lock that expires, and each lease has a higher fencing token than the one before.
    The chain rejects a payment whose --fence has an old token, so a stalled worker cannot pay after
    another has taken over.
    """


@lease.command()
@click.argument("resource")
@options.sender()
@_ttl_option
@click.option(
    "--holder",
    metavar="NAME",
    help="A name that is unique to this worker. By default, one is generated.",
)
@click.option("--wait", is_flag=True, help="If the lease is taken, wait for it, up to --timeout.")
@options.timeout()
def acquire(session: Session, resource: str, sender: str, **terms: Any) -> None:
    """Take the lease on RESOURCE, and print its id and fencing token.

    RESOURCE is any name that your workers agree on. Each account has its own resources.

    \b
    Example:
      lull-wallet lease acquire nightly --from alice --ttl 60
    """
    held = session.wallet(sender).lease(resource, **terms)
    names = "resource", "holder", "lease_id", "token", "expires_ms"
    fields = {"hash": held.lease_id, "outcome": "ok"} | {at: getattr(held, at) for at in names}
    details = {
        "lease id": held.lease_id,
        "token": held.token,
        "holder": held.holder,
        "until": session.time(held.expires_ms),
        "pay with": f"--fence {shlex.quote(f'{resource}:{held.token}')}",
    }
    session.conclude(fields, [f"Acquired {resource}", *facts(details)])


@lease.command()
@click.argument("resource")
@options.sender()
@_id_option
@_ttl_option
@options.timeout()
def renew(session: Session, resource: str, sender: str, ttl: float, **terms: Any) -> None:
    """Extend your lease on RESOURCE to --ttl seconds from now."""
    receipt = session.wallet(sender).renew_lease(resource, ttl=ttl, **terms)
    _show_change(session, receipt, f"Renewed {resource} for {ttl:g} s")


@lease.command()
@click.argument("resource")
@options.sender()
@_id_option
@options.timeout()
def release(session: Session, resource: str, sender: str, lease_id: str, timeout: float) -> None:
    """End your lease on RESOURCE now, so that another worker can take it."""
    receipt = session.wallet(sender).release_lease(resource, lease_id, timeout)
    _show_change(session, receipt, f"Released {resource}")


@lease.command()
@click.argument("resource", required=False)
@options.sender("The account that owns the leases.")
def show(session: Session, resource: str | None, sender: str) -> None:
    """Show the newest lease on RESOURCE, or on each of an account's resources."""
    if resource is not None:
        with checking("The lease"):
            check_text("resource", resource)
    found = list(session.client.api.leases(session.client.names.address(sender), resource))
    lines = [
        line for each in found for line in (lease_in_words(each), f"  lease id  {each.lease_id}")
    ]
    value = found if resource is None else next(iter(found), None)
    session.show(value, lines or ["There has been no such lease."])


def _show_change(session: Session, receipt: AttemptReceipt, done: str) -> None:
    session.conclude(receipt, [done, *facts({"hash": receipt.hash, "block": receipt.height})])
