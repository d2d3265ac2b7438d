"""The `dev` commands, which control a dev chain."""

from typing import get_args

import click

from chain.api import wire
from chain.text.display import counted
from wallet.cli import options
from wallet.cli.command import group
from wallet.cli.session import Session


@group()
def dev() -> None:
    """Pause a dev chain, move its clock, revert it, or inject faults.

    These commands work only on a node that was started with `lull-node start --dev`. A round is one
    turn of the node's loop, which makes one block.
    """


@dev.command()
def pause(session: Session) -> None:
    """Stop making blocks. New transactions wait in the mempool."""
    _show(session, "Paused", session.client.dev.pause())


@dev.command()
def resume(session: Session) -> None:
    """Start making blocks again."""
    _show(session, "Resumed", session.client.dev.resume())


@dev.command()
@click.argument("count", metavar="[N]", type=click.IntRange(1, wire.MAX_STEPS), default=1)
def step(session: Session, count: int) -> None:
    """Run one round, or N rounds, while the chain is paused.

    Each round makes one block. A block is final once two more blocks follow it.
    """
    rounds = "one round" if count == 1 else f"{count:,} rounds"
    _show(session, f"Ran {rounds}", session.client.dev.step(count))


@dev.command()
def reorg(session: Session) -> None:
    """Replace the two blocks that are not final with empty ones.

    The node forgets their transactions. Use this to test that your code waits for finality.
    """
    after = session.client.dev.reorg()
    replaced = counted(after.tip_height - after.final_height, "block")
    done = f"Replaced {replaced}, and forgot {counted(len(after.forgotten), 'transaction')}"
    _show(session, done, after, *(f"  {each}" for each in after.forgotten))


@dev.command()
@click.argument("seconds", type=options.Seconds())
def time(session: Session, seconds: float) -> None:
    """Move the chain's clock forward by SECONDS.

    Use this to make leases, holds and signed transactions expire.
    """
    status = session.client.dev.time(seconds)
    _show(session, f"It is now {session.time(status.time_ms)}", status)


@dev.command()
@click.argument("amount")
@options.to
def faucet(session: Session, amount: str, to: str) -> None:
    """Send AMOUNT free coins to an account.

    \b
    Example:
      lull-wallet dev faucet 100 --to bob
    """
    receipt = session.client.dev.faucet(to, amount)
    session.show(receipt, [f"The faucet's {amount} to {to} is {receipt.state}: {receipt.hash}"])


@dev.command()
def snapshot(session: Session) -> None:
    """Save the blocks, state, mempool and clock, and print the snapshot's id."""
    number = session.client.dev.snapshot()
    session.show(
        {"id": number},
        [f"Saved snapshot {number}. Restore it with: lull-wallet dev revert {number}"],
    )


@dev.command()
@click.argument("number", metavar="ID", type=click.IntRange(1))
def revert(session: Session, number: int) -> None:
    """Go back to the snapshot with this ID, from `dev snapshot`."""
    _show(session, f"Reverted to snapshot {number}", session.client.dev.revert(number))


@dev.command()
def reset(session: Session) -> None:
    """Go back to the genesis block, and clear any pause, fault and snapshot."""
    _show(session, "Reset", session.client.dev.reset())


@dev.command()
@click.argument("kind", metavar="KIND", type=click.Choice(get_args(wire.FaultKind)))
@click.argument("count", type=click.IntRange(0), default=1)
@click.option(
    "--seconds", type=options.Seconds(), help="How long `delay` holds an answer back. By default 1."
)
def faults(session: Session, kind: wire.FaultKind, count: int, seconds: float | None) -> None:
    """Make the node misbehave for the next COUNT requests.

    COUNT is 1 by default, and 0 clears the fault. KIND is one of these:

    \b
      lose_reply   accept a transaction, and cut the connection
      forget       answer `pending`, but never queue the transaction
      pool_full    refuse a transaction, as if the mempool were full
      fail_read    answer a read with an error
      delay        answer a read late
      drop_stream  cut an event stream, or a wait for deposits
    """
    left = session.client.dev.faults(kind, count, seconds=seconds)
    listed = ", ".join(f"{number} {name}" for name, number in left.items())
    session.show(left, [f"Faults to come: {listed or 'none'}."])


def _show(session: Session, done: str, status: wire.Status, *more: str) -> None:
    heights = f"Height {status.tip_height}, final to {status.final_height}"
    session.show(status, [f"{done}. {heights}, with {status.pool.size:,} in the mempool.", *more])
