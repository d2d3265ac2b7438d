"""This is the `lull-node` command. Each subcommand parses options, makes one call, and prints."""

import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

import apsw
import click
import trio

from chain.amounts import MAX_DECIMALS
from chain.api import described
from chain.api.wire import DEFAULT_ADDRESS
from chain.encoding import Malformed
from chain.finality import final_height
from chain.identity import Identity, identity_of, parse_identity
from chain.text.display import counted, printable
from chain.tip import BadBlock
from node.audit import maintenance
from node.audit.catch_up import catch_up
from node.audit.export import read_export, save_export, write_export
from node.audit.rekey import rekey
from node.audit.replay import check_identity, transcript_of, verify_transcript
from node.config import read_config, usual_config
from node.console import announce, fixed_facts, progress_shown
from node.errors import BadInput, NodeError
from node.lifecycle import create_chain, open_node, run_until_signalled
from node.log import start_logging
from node.mirror.verify import mirror_url, verify_mirror
from node.store.damage import explained
from node.store.directory import DataDirectory, default_path
from node.store.queries import quarantined

_PATH = click.Path(path_type=Path)
_data_option = click.option(
    "--data",
    type=_PATH,
    metavar="DIR",
    help="The directory that holds the chain.  [default: lull/ledger in your user's data folder]",
)


def main() -> None:
    """Runs the command. An error that the operator can fix is one line, not a traceback."""
    try:
        cli(prog_name="lull-node")
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error := explained(error), apsw.Error):
            error = NodeError(
                f"Stopped, because the store failed: {error}. Everything that the node confirmed "
                "is stored. Make room on the disk or repair it, then try again."
            )
        if not isinstance(error, NodeError | BadBlock | OSError):
            raise
        prefix = "The chain is bad at " if isinstance(error, BadBlock) else ""
        click.echo(f"Error: {prefix}{printable(str(error))}", err=True)
        sys.exit(error.exit_code if isinstance(error, NodeError) else 1)


def _with_directory(command: Callable[..., None]) -> Callable[..., None]:
    @_data_option
    @click.option("--dev", is_flag=True, help="Use the dev chain's directory in place of --data.")
    @wraps(command)
    def run(data: Path | None, dev: bool, **options: Any) -> None:
        command(DataDirectory(data or default_path(dev)), **options)

    return run


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="lullchain")
def cli() -> None:
    """Create, run and look after a Lull chain.

    To try one at once, with accounts that already have coins: lull-node start --dev
    """


@cli.command()
@click.option(
    "--name", metavar="NAME", help="The chain's name, which wallets and the explorer show."
)
@click.option(
    "--treasury",
    metavar="ADDRESS",
    help="The account that starts with all the coins, and receives the fees.",
)
@click.option(
    "--fee",
    metavar="AMOUNT",
    help="The fee for each transaction, in coins. It may be 0.  "
    "[default: 0.0001, or the smallest amount if that is more]",
)
@click.option(
    "--decimals",
    type=click.IntRange(0, MAX_DECIMALS),
    metavar="N",
    help="How many decimal places an amount has, such as 2 for cents. "
    "Each one above 8 makes the default supply ten times smaller.  [default: 8]",
)
@click.option(
    "--supply",
    metavar="AMOUNT",
    help="How many coins there will ever be. The treasury gets them all.  [default: 10000000000]",
)
@click.option(
    "--config",
    "config_file",
    type=_PATH,
    metavar="FILE",
    help="Read the chain's name, fees and opening balances from a TOML file, "
    "in place of --name, --fee, --decimals and --supply.",
)
@_data_option
def init(
    name: str | None,
    treasury: str | None,
    fee: str | None,
    decimals: int | None,
    supply: str | None,
    config_file: Path | None,
    data: Path | None,
) -> None:
    """Create a new chain in a new directory.

    The name, fees, decimals and supply can never be changed afterwards. An existing chain is never
    overwritten. `lull-wallet key new treasury` makes a key, and prints its address for --treasury.
    """
    if config_file and name is not None:
        raise BadInput("Give --name or --config, not both: a config names its own chain.")
    if config_file and (fee, decimals, supply) != (None, None, None):
        raise BadInput("With --config, set the fees, decimals and balances in that file.")
    if config_file:
        config = read_config(config_file)
    elif name is not None and treasury:
        config = usual_config(name, treasury, fee, decimals, supply)
    else:
        raise BadInput(
            "Give --name NAME and --treasury ADDRESS, or else --config FILE. "
            "`lull-wallet key new treasury` makes a key and prints its address."
        )
    directory = DataDirectory(data or default_path(config.chain.dev))
    genesis = create_chain(directory, config, treasury)
    option = f" --data {shlex.quote(str(data))}" if data else " --dev" if genesis.dev else ""
    click.echo(f"Created {printable(genesis.name)} in {directory.path}")
    click.echo(f"Chain id: {genesis.chain_id.hex()}")
    with directory.reading() as store:
        click.echo("\n".join(fixed_facts(genesis, store.openings())))
    click.echo(f"Start it with: lull-node start{option}")


@cli.command()
@_data_option
@click.option(
    "--dev",
    is_flag=True,
    help="Run a chain for development, whose accounts such as alice and bob have public keys. "
    "It is created on first use, and kept between runs.",
)
@click.option("--reset", is_flag=True, help="With --dev: delete the dev chain's blocks first.")
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help="Where to accept requests. Port 0 picks a free port.  "
    f"[default: `listen` in node.toml, which starts as {DEFAULT_ADDRESS}]",
)
@click.option(
    "--promote",
    is_flag=True,
    help="Run a backup, or a chain that has lost its newest blocks, as the real chain. "
    "Payments that it lacks are lost, so use this only when the original is gone. "
    "With a mirror: upload this directory's blocks to a mirror that is empty or has lost some.",
)
@click.option(
    "--leave-mirror",
    is_flag=True,
    help="Catch up with the mirror, retire it so that no node can use it again, and run without "
    "it. Stop the other nodes first, and keep the mirror's URL set for this start. "
    "If the database is gone for good, remove the URL and add --promote.",
)
@click.option(
    "--clear-halt",
    metavar="ID",
    help="End the mirror's halt that has this id: accept a copy as the mirror, or give up blocks "
    "that the mirror has lost. The node's log gives the id, and says what would be given up.",
)
@click.option(
    "--accept-clock",
    is_flag=True,
    help="Confirm that this machine's date is right, when the last block is over 30 days old.",
)
@click.option(
    "--stop-with-stdin",
    is_flag=True,
    help="Stop when standard input is closed, so that the node ends with the program that ran it.",
)
def start(data: Path | None, dev: bool, reset: bool, stop_with_stdin: bool, **options: Any) -> None:
    """Run the node until Ctrl-C or SIGTERM.

    The node reads its settings from node.toml in the data directory. An environment variable
    overrides each one: LULL_LISTEN for `listen`, LULL_ALLOWED_HOSTS for `allowed_hosts`, and so
    on. The variable for `token_file` is LULL_NODE_TOKEN_FILE.

    With a PostgreSQL URL in `mirror` or LULL_MIRROR, the node commits each block to that database
    first. A second node with the same mirror is a standby, and takes over when the first is gone.
    """
    if reset and not dev:
        raise BadInput("--reset goes with --dev: a real chain is never reset.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start_logging()
    directory = DataDirectory(data or default_path(dev))
    with suppress(KeyboardInterrupt), open_node(directory, dev=dev, reset=reset, **options) as node:
        on_ready = partial(announce, directory=directory, url=node.endpoint.url)
        trio.run(run_until_signalled, node, on_ready, stop_with_stdin)


@cli.command()
@click.argument("path", type=_PATH, required=False)
@click.option(
    "--chain-id",
    metavar="HEX",
    help="Fail unless the chain has this id. After a `rekey`, give the full CHAIN_ID.KEY.",
)
@click.option(
    "--mirror",
    is_flag=True,
    help="Also run the blocks in the directory's mirror, and compare them with the directory's.",
)
@_with_directory
def verify(directory: DataDirectory, path: Path | None, chain_id: str | None, mirror: bool) -> None:
    """Check a whole chain, by running every block again.

    PATH is a data directory, a backup, or a file from `export`. This checks every signature and
    every balance, changes nothing, and may be used while the node runs.
    """
    path, expected = path or directory.path, None if chain_id is None else _parse_id(chain_id)
    url = mirror_url(DataDirectory(path)) if mirror else None
    with progress_shown("Verifying") as progress:
        if path.is_file():
            with path.open("rb") as file:
                transcript = read_export(file)
                trio.run(verify_transcript, transcript, progress)
                genesis, validator, height = (
                    transcript.genesis,
                    transcript.validator,
                    transcript.tip_height,
                )
            # Anyone can sign an export again, so the key that it names is never taken on trust.
            expected = expected or Identity(genesis.chain_id)
        else:
            genesis, validator, height = trio.run(
                maintenance.verify_directory, DataDirectory(path), progress
            )
            try:
                DataDirectory(path).validator_key(validator)
            except (NodeError, OSError):
                click.echo("Warning: it lacks its validator's key, so it cannot run.", err=True)
    if expected:
        check_identity(expected, genesis, validator)
    found = identity_of(genesis, validator)
    click.echo(f"Verified {printable(genesis.name)} from genesis to height {height}.")
    click.echo(f"Chain id: {found}")
    if found.validator and not expected:
        click.echo(
            "Anyone can sign a copy with a key of their own, so compare the part after the dot too."
        )
    if url:
        with progress_shown("Verifying the mirror") as progress:
            name, height = trio.run(verify_mirror, DataDirectory(path), url, progress)
        click.echo(f"Verified the mirror at {name} to height {height}, with the same blocks.")


@cli.command()
@click.argument("destination", metavar="DEST", type=_PATH)
@_with_directory
def backup(directory: DataDirectory, destination: Path) -> None:
    """Copy the chain into the new directory DEST.

    The node may keep running. The copy includes the validator's signing key, so keep it private.
    """
    directory.back_up_to(copy := DataDirectory(destination))
    height = final_height(_tip_height(copy))
    click.echo(f"Backed up to {destination}, final to height {height}.")
    click.echo("It holds the validator's key, so keep it private. `lull-node verify` checks it.")


@cli.command()
@click.option(
    "--out", type=_PATH, metavar="FILE", help="The file to create.  [default: standard output]"
)
@_with_directory
def export(directory: DataDirectory, out: Path | None) -> None:
    """Write all blocks to one file, for an auditor.

    The file holds no signing key. Anyone can check it with `lull-node verify FILE --chain-id ID`.
    """
    if out.exists() if out else sys.stdout.isatty():
        raise BadInput("An export is binary and never overwrites. Name a new file with --out.")
    with directory.reading_all_that_was_synced() as store:
        transcript = transcript_of(store)
        if out:
            save_export(transcript, out)
        else:
            # With a buffer of our own, a failed write raises here, and not when Python exits.
            with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                write_export(transcript, stdout)
    click.echo(f"Exported the blocks to height {transcript.tip_height}.", err=True)


@cli.command("catch-up")
@click.argument("path", metavar="EXPORT", type=click.Path(True, dir_okay=False, path_type=Path))
@_with_directory
def catch_up_command(directory: DataDirectory, path: Path) -> None:
    """Add an export's later blocks to a backup.

    Use this before you restore a backup, with the newest export that anyone has, so that the
    restore loses fewer payments. Name the backup with --data. Every added block is verified, and
    if one is bad, none is added.
    """
    with directory.locked(), path.open("rb") as file, progress_shown("Catching up") as progress:
        added = trio.run(catch_up, directory, read_export(file), progress)
    height = final_height(_tip_height(directory))
    click.echo(f"Added {counted(added, 'block')}. {directory.path} is final to height {height}.")


@cli.command()
@_with_directory
def rebuild(directory: DataDirectory) -> None:
    """Repair the balances and indexes, from the blocks.

    Use this when `verify` tells you to. Stop the node first. No block is changed.
    """
    with directory.locked(), progress_shown("Rebuilding") as progress:
        trio.run(maintenance.rebuild, directory, progress)
    click.echo(f"Rebuilt the tables from genesis to height {_tip_height(directory)}.")


@cli.command("rekey")
@click.option(
    "--lost-key",
    is_flag=True,
    help="Go ahead although validator.key is missing or wrong. "
    "Use this only on the newest copy of the chain.",
)
@_with_directory
def rekey_command(directory: DataDirectory, lost_key: bool) -> None:
    """Replace the validator's key, after it has leaked.

    Stop the node first. This checks every block, and signs it with a new key. Balances, signers,
    history and the chain id stay as they are. Every wallet then stops until it is given the full
    chain id that this prints.
    """
    with directory.locked(), progress_shown("Rekeying") as progress:
        identity = trio.run(rekey, directory, progress, lost_key)
    click.echo(f"Signed the blocks to height {_tip_height(directory)} with a new key.")
    click.echo(f"Chain id: {identity}")
    if directory.backup_label.exists():
        click.echo("Only this backup has the new key. Its original, and other copies, do not.")
    click.echo(
        "Give the whole of that id to every member and verifier, through a channel that they "
        "trust. Until they have it, the old key can still fool them. Each wallet runs:\n"
        f"  lull-wallet use --chain-id {identity}\n"
        "Then take a new backup, and fetch receipts and exports again."
    )


@cli.command()
@_with_directory
def quarantine(directory: DataDirectory) -> None:
    """List the transactions that hit a bug in the node.

    When running a transaction raises an error, the node leaves it out of the block and records it
    here. Such a transaction has changed nothing.
    """
    with directory.reading() as store:
        rows = quarantined(store)
    click.echo(f"{counted(len(rows), 'transaction')} in quarantine.")
    for poison in rows:
        fields, raw = described.decoded(poison.transaction), poison.transaction.raw
        click.echo(f"\n{fields.hash}  near height {poison.height}  {printable(poison.reason)}")
        click.echo(f"  {fields.kind} from {fields.sender}, nonce {fields.nonce}\n  {raw.hex()}")


def _parse_id(text: str) -> Identity:
    try:
        return parse_identity(text)
    except Malformed as error:
        raise BadInput(str(error)) from None


def _tip_height(directory: DataDirectory) -> int:
    with directory.reading() as store:
        return store.tip_height()
