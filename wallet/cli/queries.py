"""The commands that only read: `status`, `pool`, `block`, `balance` and `watch`."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import click
import msgspec

from chain.api import wire
from chain.encoding import MAX_UINT
from chain.text.display import counted, format_duration
from wallet.cli import options
from wallet.cli.command import command
from wallet.cli.other_accounts import note_other_accounts
from wallet.cli.output import columns, facts, note
from wallet.cli.session import Session
from wallet.errors import Refused, is_forbidden


@command()
@click.argument("who", required=False)
def status(session: Session, who: str | None) -> None:
    """Show the chain's id, height, mempool and fees.

    With WHO, a name or an address, also show that account's balance and nonce.
    """
    now = session.client.status()
    fees = ", ".join(f"{kind} {session.coins(fee)}" for kind, fee in now.fees.items())
    title = f"{now.name}{' (a dev chain)' if now.dev else ''} at {session.client.url}"
    details = {
        "chain id": now.chain_id,
        "height": f"{now.tip_height}, final to {now.final_height}",
        "role": now.mirror and f"{now.mirror.role}, with a mirror in PostgreSQL",
        "rounds": "paused" if now.paused else None,
        "pool": f"{now.pool.size:,} of {now.pool.capacity:,}",
        "time": session.time(now.time_ms),
        "clock": _clock_in_words(now.clock_lead_ms or 0),
        "decimals": now.decimals,
        "fees": fees,
    }
    fields = msgspec.to_builtins(now)
    if who is not None:
        account = session.client.api.account(session.client.names.address(who))
        fields |= msgspec.to_builtins(account)
        details |= {
            "account": account.address,
            "balance": session.coins(account.balance),
            "held": session.coins(account.held) if account.held != "0" else None,
            "nonce": f"{account.nonce}, in final state",
            "next nonce": f"{account.next_nonce}, counting what is not final yet",
        }
    session.show(fields, [title, *facts(details)])


@command()
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    metavar="N",
    help="List at most N transactions.",
)
def pool(session: Session, limit: int) -> None:
    """List the transactions that are waiting in the mempool, in order."""
    size = session.client.status().pool.size
    queued = list(islice(session.client.api.pool(min(limit, wire.MAX_PAGE_ITEMS)), limit))
    rows = [
        ("", each.hash, f"{each.nonce_owner} nonce {each.nonce}", session.summary(each))
        for each in queued
    ]
    session.show(queued, [f"{counted(size, 'transaction')} in the mempool.", *columns(rows)])


def _height_or_latest(ctx: click.Context, param: click.Parameter, text: str) -> int | None:
    if text.lower() == "latest":
        return None
    with suppress(ValueError):
        if 0 <= (height := int(text)) <= MAX_UINT:
            return height
    raise click.BadParameter("It must be a block's height, or `latest`.")


@command()
@click.argument("height", callback=_height_or_latest)
def block(session: Session, height: int | None) -> None:
    """Show a block and its transactions.

    HEIGHT is the block's number, or `latest`. The newest two blocks are not final yet.
    """
    if height is None:
        height = session.client.status().tip_height
    found = session.client.api.block(height)
    title = f"Block {height} ({found.reason}, {'final' if found.final else 'not yet final'})"
    details = {"hash": found.hash, "parent": found.parent, "time": session.time(found.time_ms)}
    rows = [
        ("", tx.hash, f"{tx.nonce_owner} nonce {tx.nonce}", tx.outcome, session.summary(tx))
        for tx in found.transactions
    ]
    session.show(found, [title, *facts(details), counted(len(rows), "transaction"), *columns(rows)])


@command()
@options.who()
@click.option(
    "--prove",
    is_flag=True,
    help="Verify the balance with a Merkle proof, instead of trusting the node.",
)
def balance(session: Session, who: str, prove: bool) -> None:
    """Show an account's balance, in coins.

    WHO is a name or an address. By default it is the sender that `lull-wallet use` saved. Only
    final blocks count.
    """
    address = session.client.names.address(who)
    if prove:
        proved = session.client.prove_balance(who)
        held, header = proved.account, proved.block.header
        fields = {"address": address, "balance": str(held.balance), "nonce": held.nonce}
        fields |= {"height": header.height, "proved": True}
        at = f"height {header.height}, {session.time(header.time_ms)}"
        session.show(fields, [session.coins(held.balance), f"Proved by the signed state at {at}."])
    account = session.client.api.account(address)
    if not prove:
        session.show(account, [session.coins(account.balance)])
    if account.held != "0":
        from wallet.cli.receipts import expired_hold_lines  # Most balances show sooner without it.

        note(f"A further {session.coins(account.held)} is held. See `lull-wallet hold list`.")
        note(*expired_hold_lines(session, address))
    if account.balance == "0" and who in session.client.keystore:
        note_other_accounts(session, who)


@command()
@click.argument("who", required=False)
@click.option(
    "--after",
    type=click.IntRange(0, MAX_UINT),
    metavar="HEIGHT",
    help="Start after this block. By default, start now.",
)
def watch(session: Session, who: str | None, after: int | None) -> None:
    """Print payments as they become final, until Ctrl-C.

    With WHO, a name or an address, print only that account's payments. With --json, print one JSON
    value on each line.
    """
    address = session.client.names.address(who) if who is not None else None
    with suppress(KeyboardInterrupt):
        for entry in _final_entries(session, address, after):
            parties = {end for move in entry.moves for end in (move.source, move.to)}
            if parties and address in (None, entry.payer, entry.payee, *parties):
                when = f"{session.time(entry.time_ms)}  block {entry.height}"
                session.show(entry, [f"{when}  {entry.hash}  {session.summary(entry)}"])


def _clock_in_words(lead_ms: int) -> str | None:
    gap = format_duration(abs(lead_ms))
    if lead_ms < 0:
        return f"the node's wall clock has jumped {gap} ahead, and the chain keeps its own time"
    return f"{gap} ahead of the node's wall clock, and slowed until they meet" if lead_ms else None


def _final_entries(
    session: Session, address: str | None, after: int | None
) -> Iterator[wire.Entry]:
    try:
        for block in _blocks(session, after):
            after = block.height
            yield from block.transactions
    except Refused as refusal:
        if not is_forbidden(refusal):
            raise
        if not address:
            refusal.add_note("To watch an account of your own, name it: `lull-wallet watch WHO`.")
            raise
        after = session.client.status().final_height if after is None else after
        note(f"Watching {session.client.url} for this account's final payments.")
        yield from session.client.follow_history(address, after)


def _blocks(session: Session, after: int | None) -> Iterator[wire.Block]:
    is_dev = session.client.genesis.dev
    blocks = session.client.events(after)
    note(f"Watching {session.client.url} for final payments.")
    while True:
        try:
            yield from blocks
        except Refused as refusal:
            if not is_dev or refusal.code not in ("reverted", "unknown_block"):
                raise
            blocks = session.client.events()
            note("The dev chain was reverted. Watching on from where it is now.")
