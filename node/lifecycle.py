"""This module creates a chain, and runs a node on it until the node is told to stop."""

import dataclasses
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import trio
from msgspec.structs import replace

from chain.genesis import Genesis
from chain.keys import PrivateKey
from node.audit.maintenance import rebuild
from node.config import DEV_CONFIG, Config, Settings, plan_genesis, read_settings, with_environment
from node.consensus.clock import Clock, check_not_long_after
from node.console import progress_shown
from node.dev.snapshots import Snapshots
from node.errors import BadInput, NodeError
from node.explorer.names import PublishedNames
from node.hangups import deliver_hangups, has_lost_terminal, ignore_hangups
from node.http.app import Application
from node.http.endpoint import Endpoint
from node.http.limits import MAX_CONNECTIONS
from node.http.server import Server
from node.mirror.database import Database
from node.mirror.failover import run_with_mirror
from node.mirror.history import mirror_makes_good
from node.mirror.standby import Standby
from node.mirror.tables import Tables
from node.mirror.takeover import Consent
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from node.store.ledger import Ledger
from node.store.mark import read_mark
from node.store.schema import FORMAT_VERSION
from node.wiring import Parts

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Opened:
    """This holds all that a node needs to run: its open store, signing key, settings and socket."""

    directory: DataDirectory
    store: Store
    key: PrivateKey
    settings: Settings
    endpoint: Endpoint
    names: PublishedNames
    standby: Standby | None  # None if the node has no mirror.

    def start_parts(self, clock: Clock, nursery: trio.Nursery) -> Parts:
        seconds, snapshots = self.settings.heartbeat_seconds, self.directory.snapshots
        return Parts(
            nursery, self.store, self.key, clock, seconds, snapshots, self.names, self.standby
        )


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
    leave_mirror: bool = False,
    clear_halt: str | None = None,
) -> Iterator[Opened]:
    """Locks the directory, binds the port, and resets, migrates or promotes the store as needed.

    If the node may not start, this raises `NodeError` before it has changed anything.
    """
    with ExitStack() as stack:
        endpoint = None
        if dev and not directory.has_chain:
            _check_dev_has_no_mirror(settings := with_environment(DEV_CONFIG.node))
            endpoint = stack.enter_context(closing(Endpoint(settings, listen)))
            create_chain(directory, DEV_CONFIG)
        stack.enter_context(directory.locked())
        settings = with_environment(read_settings(directory.settings_file))
        consent = Consent(promote, accept_clock, clear_halt, leave_mirror)
        if not settings.mirror:
            _check_needs_no_mirror(directory, consent)
        mirror, mark = None, read_mark(directory.mark_file)
        if settings.mirror:
            mirror = Tables(stack.enter_context(closing(Database(settings.mirror))))
        loss = directory.loss() if promote or mirror else None
        # Blocks that the mirror has are not lost, since the node will fetch them again.
        accepts_loss = promote or bool(
            loss and mirror and mark and mirror_makes_good(mirror, directory, mark)
        )
        reading = directory.reading if accepts_loss else directory.reading_all_that_was_synced
        with reading(past_checksums=bool(loss and accepts_loss)) as store:
            # With a mirror, a backup may follow, and the clock is checked at each takeover.
            _check_may_start(directory, store.genesis, dev, promote or bool(mirror))
            if store.genesis.dev:
                _check_dev_has_no_mirror(settings)
            elif not (accept_clock or mirror):
                check_not_long_after(store.header(store.tip_height()).header.time_ms, _now_ms())
            key, is_old = directory.validator_key(store.validator), store.version < FORMAT_VERSION
        endpoint = endpoint or stack.enter_context(closing(Endpoint(settings, listen)))
        if reset:
            _start_afresh(directory)
        elif is_old:
            with progress_shown(f"Migrating to format {FORMAT_VERSION}") as progress:
                trio.run(rebuild, directory, progress, accepts_loss)
        elif loss:
            verb = "Promoting" if promote else "Repairing"
            log.warning("%s a store that is behind its mark: %s.", verb, loss)
            # Part of the lost log may be in the database already, so its tables may disagree.
            with progress_shown("Rebuilding what is left") as progress:
                trio.run(rebuild, directory, progress, accepts_loss)
        directory.replace_snapshots()
        directory.adopt_new_key(key.public)
        store = stack.enter_context(directory.writing())
        standby = None
        if mirror:
            standby = Standby(mirror, directory, store, consent, mark)
        elif promote:
            Ledger(store)  # A directory that cannot run keeps its labels.
            directory.promote()
            directory.leave_mirror()
        names = PublishedNames(settings.names_file)
        yield Opened(directory, store, key, settings, endpoint, names, standby)


async def run_node(
    opened: Opened, clock: Clock, stop: trio.Event, on_ready: Callable[[Parts], None]
) -> None:
    """Serves requests until `stop` is set. Cancelling it acts like a kill: synced blocks stay."""
    async with trio.open_nursery() as nursery:
        node = opened.start_parts(clock, nursery)
        server = Server(Application(node, opened.endpoint.guard).answer, opened.endpoint)
        async with trio.open_nursery() as serving:
            serving.start_soon(server.serve, stop)
            on_ready(node)
            await stop.wait()
            node.waiters.close()
        nursery.cancel_scope.cancel()


async def run_until_signalled(
    opened: Opened, on_ready: Callable[[Ledger], None], stop_with_stdin: bool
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
                return
            if opened.settings.token_file or not opened.settings.names_file:
                await opened.endpoint.guard.reload()
            if opened.settings.names_file:
                await opened.names.reload()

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
            if standby := opened.standby:
                on_ready(standby.ledger)
                start = partial(opened.start_parts, Clock())
                await run_with_mirror(standby, opened.endpoint, start, stop)
                if standby.has_left and not stop.is_set():
                    alone = dataclasses.replace(opened, standby=None)
                    await run_node(alone, Clock(), stop, lambda node: None)
            else:
                await run_node(opened, Clock(), stop, lambda node: on_ready(node.ledger))
            nursery.cancel_scope.cancel()
    ignore_hangups()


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


def _check_needs_no_mirror(directory: DataDirectory, consent: Consent) -> None:
    set_url = "Set LULL_MIRROR, or `mirror` in node.toml"
    if consent.clear_halt is not None:
        raise BadInput(f"--clear-halt ends a mirror's halt, and no mirror is set. {set_url}.")
    if directory.has_had_mirror and not (consent.leave_mirror and consent.promote):
        raise NodeError(
            f"{directory.path} has used a mirror, and none is set now. The mirror may hold newer "
            f"payments, and running without it would fork the chain. {set_url}. To stop using a "
            "mirror, start this once with --leave-mirror while its URL is still set. Only if the "
            "database is gone for good, give --leave-mirror --promote with no URL."
        )


def _check_dev_has_no_mirror(settings: Settings) -> None:
    if settings.mirror:
        raise BadInput(
            "A dev chain cannot have a mirror, because its blocks can be reverted. Unset "
            "LULL_MIRROR or `mirror` in node.toml, or create a real chain with `lull-node init`."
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
