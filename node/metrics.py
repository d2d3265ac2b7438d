"""Logs a line for each block, and serves the Prometheus metrics."""

import logging
import select
import shutil
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import trio
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from chain.block import Block
from chain.execution import Result
from chain.finality import final_height
from chain.text.display import format_time, printable
from node.consensus.clock import Clock
from node.consensus.wakeup import Wakeup
from node.log import dropped_lines
from node.mempool import Mempool
from node.store.ledger import Ledger
from node.tracking.proposal import Proposal
from node.tracking.submission import Submission

# The waiting clients are answered first, and the commits that follow share one write to the log.
REPORT_DELAY_SECONDS = 0.02

_FINALITY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

log = logging.getLogger(__name__)


class Reporter(Collector):
    """Logs and counts what was committed, in a task of its own so that no payment waits for it."""

    def __init__(
        self, ledger: Ledger, pool: Mempool, wakeup: Wakeup, clock: Clock, data_directory: Path
    ) -> None:
        self._data_directory = data_directory
        self._clock = clock
        self._ledger = ledger
        self._pool = pool
        self._wakeup = wakeup
        self.refusals: Counter[str] = Counter()
        self._outcomes: Counter[str] = Counter()
        self._drops: Counter[str] = Counter()
        self._finality = [0] * (len(_FINALITY_BUCKETS) + 1)
        self._finality_seconds = 0.0
        self._unreported: list[tuple[Sequence[Proposal], Sequence[Submission], float]] = []
        self._writer = trio.lowlevel.ParkingLot()

    def committed(self, proposals: Sequence[Proposal], settled: Sequence[Submission]) -> None:
        """Notes a pass for `run` to report. Never waits."""
        self._unreported.append((proposals, settled, trio.current_time()))
        if self._writer:
            self._writer.unpark()

    async def run(self) -> None:
        """Reports until it is cancelled, and then reports what is left."""
        try:
            while True:
                self._report()  # First, since the loop may have committed before this task began.
                await self._writer.park()
                await trio.sleep(REPORT_DELAY_SECONDS)
        finally:
            self._report()

    def metrics(self) -> bytes:
        """Returns the metrics up to the last commit, in Prometheus's text format."""
        self._report()
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        newest, final, wakeup = self._ledger.newest.header, self._ledger.final.header, self._wakeup
        yield _gauge("tip_height", "Newest block.", newest.height)
        yield _gauge("final_height", "Newest final block.", final.height)
        meaning = "The time in the newest block, since 1970."
        yield _gauge("last_block_timestamp_seconds", meaning, newest.time_ms / 1000)
        with suppress(OSError):  # The other metrics matter most when the disk is failing.
            free = shutil.disk_usage(self._data_directory).free
            yield _gauge("disk_free_bytes", "Free space on the data directory's disk.", free)
        yield _gauge("pool_size", "Transactions in the mempool.", len(self._pool))
        meaning = "How far the chain is ahead of the wall clock. Below 0, it has ignored a jump."
        yield _gauge("clock_lead_seconds", meaning, self._clock.lead_ms() / 1000)
        meaning = "Log lines dropped because the log's reader was too slow."
        yield CounterMetricFamily("lull_log_lines_dropped", meaning, dropped_lines())
        yield _counter("refusals", "Refusals.", "code", self.refusals.items())
        yield _counter("outcomes", "Outcomes in blocks.", "code", self._outcomes.items())
        yield _counter("dropped", "Transactions left out of blocks.", "cause", self._drops.items())
        yield _counter("signals", "Signals to the loop.", "trigger", wakeup.signals.items())
        yield _counter("wakeups", "Signals that woke the loop.", "trigger", wakeup.wakeups.items())
        bounds = [*map(floatToGoString, _FINALITY_BUCKETS), "+Inf"]
        yield HistogramMetricFamily(
            "lull_finality_seconds",
            "Time from admission to the mempool until final.",
            list(zip(bounds, accumulate(self._finality), strict=True)),
            self._finality_seconds,
        )

    def _report(self) -> None:
        unreported, self._unreported = self._unreported, []
        self._report_blocks([each for proposals, _, _ in unreported for each in proposals])
        for _, settled, now in unreported:
            admissions = Counter(each.admitted_at for each in settled if each.state == "final")
            for since, count in admissions.items():
                if since is not None:
                    self._finality[bisect_left(_FINALITY_BUCKETS, now - since)] += count
                    self._finality_seconds += (now - since) * count

    def _report_blocks(self, proposals: Sequence[Proposal]) -> None:
        lines = []
        for proposal in proposals:
            if proposal.round:
                lines.append(_describe(proposal.round.block, self._count(proposal.round.results)))
            for drop in proposal.dropped:
                self._drops["over_budget" if drop.result else "poison"] += 1
                if not drop.result:
                    name = drop.submission.transaction.hash.hex()
                    log.warning("Dropped %s as %s", name, printable(drop.reason))
        for text in _in_writes(lines):
            log.info(text)

    def _count(self, results: Sequence[Result]) -> str:
        """Adds a block's outcomes to the metrics, and returns them in words."""
        if not results:
            return "empty"
        counts = Counter([result.outcome for result in results]).items()
        for outcome, count in counts:
            self._outcomes[outcome] += count
        return ", ".join([f"{count:,} {outcome}" for outcome, count in counts])


def _describe(block: Block, content: str) -> str:
    height, reason = block.header.height, block.header.reason
    which = f"{format_time(block.header.time_ms)}  block {height}  {block.hash[:4].hex()}"
    return f"{which}  {reason:<12}  final to {final_height(height)}  {content}"


def _in_writes(lines: Sequence[str]) -> Iterator[str]:
    """Joins lines into texts that each fit one write to a pipe, since the log cuts longer ones."""
    text = ""
    for line in lines:
        if text and len(text) + len(line) + 2 > select.PIPE_BUF:
            yield text
            text = ""
        text += f"\n{line}" if text else line
    if text:
        yield text


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"lull_{name}", meaning, value)


def _counter(name: str, meaning: str, label: str, counts: Iterable[tuple[str, int]]) -> Metric:
    family = CounterMetricFamily(f"lull_{name}", meaning, labels=[label])
    for value, count in sorted(counts):
        family.add_metric([value], count)
    return family
