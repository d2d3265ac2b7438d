"""`dev`: the controls of a dev chain."""

from typing import get_args

import click

from chain import wire
from chain.display import counted
from wallet.cli.options import Seconds, with_session
from wallet.cli.session import Session


@click.group()
def dev() -> None:
    """Pause a dev chain, move its clock, revert it, or make it fail."""


@dev.command()
@with_session
def pause(session: Session) -> None:
    """Stop rounds and heartbeats. The door stays open."""
    _show(session, "Paused", session.client.dev.pause())


@dev.command()
@with_session
def resume(session: Session) -> None:
    """Start rounds and heartbeats again."""
    _show(session, "Resumed", session.client.dev.resume())


@dev.command()
@click.argument("count", metavar="[N]", type=click.IntRange(1, wire.MAX_STEPS), default=1)
@with_session
def step(session: Session, count: int) -> None:
    """While paused, run exactly one round, or N."""
    rounds = "one round" if count == 1 else f"{count:,} rounds"
    _show(session, f"Ran {rounds}", session.client.dev.step(count))


@dev.command()
@with_session
def reorg(session: Session) -> None:
    """Replace the two blocks that are not final with empty ones."""
    after = session.client.dev.reorg()
    replaced = counted(after.tip_height - after.final_height, "block")
    done = f"Replaced {replaced}, and forgot {counted(len(after.forgotten), 'transaction')}"
    _show(session, done, after, *(f"  {each}" for each in after.forgotten))


@dev.command()
@click.argument("seconds", type=Seconds())
@with_session
def time(session: Session, seconds: float) -> None:
    """Move the chain's clock forward."""
    status = session.client.dev.time(seconds)
    _show(session, f"It is now {session.time(status.time_ms)}", status)


@dev.command()
@click.argument("amount")
@click.option("--to", metavar="WHO", required=True)
@with_session
def faucet(session: Session, amount: str, to: str) -> None:
    """Pay AMOUNT coins from the faucet."""
    receipt = session.client.dev.faucet(to, amount)
    session.show(receipt, [f"The faucet's {amount} to {to} is {receipt.state}: {receipt.hash}"])


@dev.command()
@with_session
def snapshot(session: Session) -> None:
    """Save the blocks, state, pool and clock."""
    number = session.client.dev.snapshot()
    session.show(
        {"id": number},
        [f"Saved snapshot {number}. Restore it with: lull-wallet dev revert {number}"],
    )


@dev.command()
@click.argument("number", metavar="ID", type=click.IntRange(1))
@with_session
def revert(session: Session, number: int) -> None:
    """Restore a snapshot."""
    _show(session, f"Reverted to snapshot {number}", session.client.dev.revert(number))


@dev.command()
@with_session
def reset(session: Session) -> None:
    """Go back to genesis, with no pause, fault or snapshot left over."""
    _show(session, "Reset", session.client.dev.reset())


@dev.command()
@click.argument("kind", type=click.Choice(get_args(wire.FaultKind)))
@click.argument("count", type=click.IntRange(0), default=1)
@click.option("--seconds", type=Seconds(), help="How late a delay makes an answer.  [default: 1]")
@with_session
def faults(session: Session, kind: wire.FaultKind, count: int, seconds: float | None) -> None:
    """Make the next COUNT submissions, reads or streams meet a fault. 0 clears it."""
    left = session.client.dev.faults(kind, count, seconds=seconds)
    listed = ", ".join(f"{number} {name}" for name, number in left.items())
    session.show(left, [f"Faults to come: {listed or 'none'}."])


def _show(session: Session, done: str, status: wire.Status, *more: str) -> None:
    heights = f"Height {status.tip_height}, final to {status.final_height}"
    session.show(status, [f"{done}. {heights}, with {status.pool.size:,} in the pool.", *more])
