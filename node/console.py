"""Prints the node's start-up message, a new chain's settings, and progress bars."""

import os
import shlex
import shutil
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import click

from chain.address import format_address
from chain.amounts import format_coins
from chain.api import wire
from chain.dev_accounts import ALL_NAMES, dev_key
from chain.genesis import KINDS_WITH_FEES, Genesis
from chain.text.display import counted, printable
from node.audit.replay import Progress
from node.store.directory import DataDirectory
from node.store.ledger import Ledger


def announce(ledger: Ledger, directory: DataDirectory, url: str) -> None:
    """Prints that the node is ready. Programs read its URL from the first line."""
    genesis = ledger.genesis
    lines = [
        f"Lull is listening on {url}",
        f"  chain     {printable(genesis.name)}, at height {ledger.newest.header.height}",
        f"  chain id  {ledger.store.identity}",
        f"  data      {directory.path}",
    ]
    if genesis.dev:
        is_default = url == f"http://{wire.DEFAULT_ADDRESS}" and "LULL_NODE" not in os.environ
        option = "" if is_default else f" --node {shlex.quote(url)}"
        lines += ["", "Funded accounts, with their balances:", *_dev_accounts(ledger)]
        lines += ["", "Open the URL above in a browser, and pay from another terminal:"]
        lines += [f"  {_wallet_command()} send 1.5 --from alice --to bob{option}", ""]
    click.echo("\n".join(lines))


def fixed_facts(genesis: Genesis, balances: Mapping[bytes, int]) -> list[str]:
    """Returns lines about the settings that can never change, to show when a chain is created."""
    first, *others = [public for public, units in balances.items() if units]
    owners = counted(len(balances), "account") if others else format_address(first)
    fees = (
        f"{kind} {format_coins(fee, genesis.decimals)}"
        for kind, fee in zip(KINDS_WITH_FEES, genesis.fees, strict=True)
    )
    fee_account = format_address(genesis.fee_account) if genesis.fee_account else "none"
    return [
        "These are fixed for ever:",
        f"  supply       {format_coins(genesis.supply, genesis.decimals)}, in {owners}",
        f"  decimals     {genesis.decimals}",
        f"  fees         {', '.join(fees)}",
        f"  fee account  {fee_account}",
    ]


def _dev_accounts(ledger: Ledger) -> Iterator[str]:
    """Yields a line for each dev account, with its name, its address and its final balance."""
    for name in ALL_NAMES:
        account = ledger.store.account(public := dev_key(name).public)
        coins = format_coins(account.balance if account else 0, ledger.genesis.decimals)
        yield f"  {name:<8}  {format_address(public)}  {coins}"


def _wallet_command() -> str:
    """Returns the full path of `lull-wallet`, since another terminal may not have it on PATH."""
    beside = shutil.which("lull-wallet", path=sysconfig.get_path("scripts"))
    return shlex.quote(beside or "lull-wallet")


@contextmanager
def progress_shown(label: str) -> Iterator[Progress]:
    """Yields a callback that draws a bar on a terminal, and otherwise prints every 10%."""
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)

    def report(height: int, tip_height: int) -> None:
        bar.update(task, completed=height, total=tip_height)
        if not console.is_terminal and height * 10 // tip_height > (height - 1) * 10 // tip_height:
            click.echo(f"{label}: height {height:,} of {tip_height:,}", err=True)

    bar = rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal)
    with bar:
        task = bar.add_task(label, total=None)
        yield report
