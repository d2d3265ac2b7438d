"""What the node's commands show while they run."""

import os
import shlex
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager

import click

from chain import wire
from chain.display import printable
from node.audit.replay import Progress
from node.store.directory import DataDirectory
from node.wiring import Parts


def announce(node: Parts, directory: DataDirectory, url: str) -> None:
    genesis = node.ledger.genesis
    lines = [
        f"Lull is listening on {url}",
        f"  chain     {printable(genesis.name)}, at height {node.ledger.newest.header.height}",
        f"  chain id  {node.ledger.chain_id.hex()}",
        f"  data      {directory.path}",
    ]
    if genesis.dev:
        is_default = url == f"http://{wire.DEFAULT_ADDRESS}" and "LULL_NODE" not in os.environ
        option = "" if is_default else f" --node {shlex.quote(url)}"
        lines += ["", "Open that address in a browser, and pay from another terminal:"]
        lines += [f"  {_wallet_command()} send 1.5 --from alice --to bob{option}", ""]
    click.echo("\n".join(lines))


def _wallet_command() -> str:
    """With its whole path, since the other terminal may not have this environment active."""
    beside = shutil.which("lull-wallet", path=sysconfig.get_path("scripts"))
    return shlex.quote(beside or "lull-wallet")


@contextmanager
def progress_shown(label: str) -> Iterator[Progress]:
    """A bar on a terminal, and elsewhere a line for each tenth."""
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)

    def report(height: int, tip_height: int) -> None:
        bar.update(task, completed=height, total=tip_height)
        if not console.is_terminal and height * 10 // tip_height > (height - 1) * 10 // tip_height:
            click.echo(f"{label}: height {height:,} of {tip_height:,}", err=True)

    with rich.progress.Progress(
        console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=None)
        yield report
