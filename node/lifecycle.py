"""This module creates a chain, and runs a node on it until the node is told to stop."""

import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from chain.display import format_duration, format_time
from chain.genesis import Genesis
from chain.keys import PrivateKey
from node.audit.maintenance import rebuild
from node.config import DEV_CONFIG, Config, Settings, plan_genesis, read_settings, with_environment
from node.consensus.clock import DAY_MS, Clock
from node.console import progress_shown
from node.dev.snapshots import Snapshots
from node.errors import BadInput, NodeError
from node.hangups import deliver_hangups, has_lost_terminal, ignore_hangups
from node.http.app import Application
from node.http.endpoint import Endpoint, open_endpoint
from node.http.limits import MAX_CONNECTIONS
from node.http.reloading import reload_tokens
from node.http.server import Server
from node.names import PublishedNames
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from node.store.ledger import Ledger
from node.store.schema import FORMAT_VERSION
from node.wiring import Parts, start_parts

LONGEST_GAP_DAYS = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opened:
    """This holds all that a node needs to run: its open store, signing key, settings and socket."""

    directory: DataDirectory
    store: Store
    key: PrivateKey
    settings: Settings
    endpoint: Endpoint
    names: PublishedNames


def create_chain(directory: DataDirectory, config: Config, treasury: str | None = None) -> Genesis:
    """Creates a data directory with a new validator's key. Raises `BadInput` if it is in use."""
    seed = os.urandom(32)
    genesis, balances = plan_genesis(config.chain, PrivateKey(seed).public, _now_ms(), treasury)
    with closing(Store.at_genesis(genesis, balances)) as store:
        directory.create(store, seed, config.node.as_file())
    return genesis


@contextmanager
def open_node(
    directory: DataDirectory,
    *,
    listen: str | None,
    dev: bool,
    reset: bool,
    promote: bool,
    accept_clock: bool = False,
) -> Iterator[Opened]:
    """Locks the directory, binds the port, and resets, migrates or promotes the store as needed.

    If the node may not start, this raises `NodeError` before it has changed anything.
    """
    with ExitStack() as stack:
        endpoint = None
        if dev and not directory.has_chain:
            endpoint = open_endpoint(with_environment(DEV_CONFIG.node), listen)
            stack.enter_context(endpoint.socket)
            create_chain(directory, DEV_CONFIG)
        stack.enter_context(directory.locked())
        loss = directory.loss() if promote else None
        reading = directory.reading if promote else directory.reading_all_that_was_synced
        with reading(past_checksums=bool(loss)) as store:
            _check_may_start(directory, store.genesis, dev, promote)
            if not (store.genesis.dev or accept_clock):
                _check_clock(store.header(store.tip_height()).header.time_ms)
            key, is_old = directory.validator_key(store.genesis), store.version < FORMAT_VERSION
        settings = with_environment(read_settings(directory.settings_file))
        if not endpoint:
            endpoint = open_endpoint(settings, listen)
            stack.enter_context(endpoint.socket)
        if reset:
            _start_afresh(directory)
        elif is_old:
            with progress_shown(f"Migrating to format {FORMAT_VERSION}") as progress:
                trio.run(rebuild, directory, progress, promote)
        elif loss:
            log.warning("Promoting a store that is behind its mark: %s.", loss)
            # Part of the lost log may be in the database already, so its tables may disagree.
            with progress_shown("Rebuilding what is left") as progress:
                trio.run(rebuild, directory, progress, promote)
        directory.replace_snapshots()
        store = stack.enter_context(directory.writing())
        if promote:
            Ledger(store)  # A backup that cannot run stays a backup.
            directory.promote()
        yield Opened(directory, store, key, settings, endpoint, PublishedNames(settings.names_file))


async def run_node(
    opened: Opened, clock: Clock, stop: trio.Event, on_ready: Callable[[Parts], None]
) -> None:
    """Serves requests until `stop` is set. Cancelling it acts like a kill: synced blocks stay."""
    seconds, snapshots = opened.settings.heartbeat_seconds, opened.directory.snapshots
    async with trio.open_nursery() as nursery:
        node = start_parts(
            nursery, opened.store, opened.key, clock, seconds, snapshots, opened.names
        )
        guard = opened.endpoint.guard
        server = Server(Application(node, guard), opened.endpoint.tls)
        guard.on_tokens_replaced = lambda: server.cut_off_unless(guard.has_token)
        async with trio.open_nursery() as serving:
            serving.start_soon(server.serve, opened.endpoint.socket, stop)
            on_ready(node)
            await stop.wait()
            node.waiters.close()
        nursery.cancel_scope.cancel()


async def run_until_signalled(
    opened: Opened, on_ready: Callable[[Parts], None], stop_with_stdin: bool
) -> None:
    """Runs the node until SIGINT or SIGTERM. SIGHUP reads the tokens and names again."""
    stop = trio.Event()

    async def stop_at_end_of_input() -> None:
        if sys.stdin:  # None if it was closed before the node started.
            async with trio.lowlevel.FdStream(os.dup(sys.stdin.fileno())) as stdin:
                async for _ in stdin:
                    pass
        stop.set()

    async def stop_on_signal() -> None:
        async for _ in signals:
            stop.set()

    async def reload_on_hangup() -> None:
        async for _ in hangups:
            if has_lost_terminal():
                stop.set()
            else:
                await _reload_files(opened)

    _tune_process()
    with (
        trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals,
        trio.open_signal_receiver(signal.SIGHUP) as hangups,
    ):
        deliver_hangups()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stop_on_signal)
            nursery.start_soon(reload_on_hangup)
            if stop_with_stdin:
                nursery.start_soon(stop_at_end_of_input)
            await run_node(opened, Clock(), stop, on_ready)
            nursery.cancel_scope.cancel()
    ignore_hangups()


async def _reload_files(opened: Opened) -> None:
    settings = opened.settings
    if settings.token_file or not settings.names_file:
        await reload_tokens(opened.endpoint.guard, settings.token_file)
    if settings.names_file:
        await opened.names.reload()


def _check_may_start(directory: DataDirectory, genesis: Genesis, dev: bool, promote: bool) -> None:
    if dev and not genesis.dev:
        raise BadInput(
            f"{directory.path} holds the real chain {genesis.name}, which --dev never touches. "
            "Start it without --dev, or choose another --data."
        )
    if directory.backup_label.exists() and not promote:
        raise NodeError(
            f"{directory.path} is a backup, and running a copy forks the chain. A restore loses "
            "all that came after the backup: later payments are gone, their effect keys can pay "
            "again, and their fencing tokens will be given out again. If the original is gone "
            "for good, start this once with --promote."
        )


def _check_clock(last_block_ms: int) -> None:
    now_ms = _now_ms()
    if (gap_ms := now_ms - last_block_ms) > LONGEST_GAP_DAYS * DAY_MS:
        raise NodeError(
            f"The clock says {format_time(now_ms)}, which is {format_duration(gap_ms)} after the "
            f"last block, of {format_time(last_block_ms)}. A block's date can never be taken "
            "back, so nothing was signed. If the clock is right, start once with --accept-clock."
        )


def _start_afresh(directory: DataDirectory) -> None:
    """Resets a dev chain to its opening balances, under a new chain id. The settings stay."""
    Snapshots(directory.snapshots).clear()
    with directory.reading() as store:
        genesis, openings = replace(store.genesis, time_ms=_now_ms()), store.openings()
    with closing(Store.at_genesis(genesis, openings)) as fresh:
        directory.prepare_replacement(fresh, directory.database)
    directory.replace_store()


def _tune_process() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, min(2 * MAX_CONNECTIONS, hard))
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    # A batch makes thousands of short-lived objects. The collector need not keep scanning them.
    gc.freeze()
    gc.set_threshold(20_000)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
