"""This module reports a node's role, active or standby, in its status, metrics and log."""

import logging
import math
import time
from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from chain.api import wire
from chain.text.display import counted
from node.store.ledger import Ledger

PROGRESS_SECONDS = 2

log = logging.getLogger(__name__)


class Role(Collector):
    """This is what a node with a mirror is doing, and how far it is behind the mirror."""

    def __init__(self, ledger: Ledger) -> None:
        self.is_active = self.is_connected = self.is_halted = False
        self.mirror_height = 0  # As it was last read.
        self.activity = "It has not reached the mirror yet."
        self._ledger = ledger
        self._logged_at = -math.inf

    @property
    def blocks_behind(self) -> int:
        lag = self.mirror_height - self._ledger.newest.header.height
        return 0 if self.is_active else max(0, lag)

    def activate(self, epoch: int) -> None:
        self.is_active, self.is_halted, self.activity = True, False, ""
        height = self._ledger.newest.header.height
        log.info("Active: this node holds the lease in epoch %d, at height %d.", epoch, height)

    def stand_by(self, activity: str) -> None:
        """Notes what the standby is doing or waiting for, and logs that if it is new."""
        self.is_active = False
        if activity != self.activity:
            self.activity = activity
            log.info("Standby, %s. %s", self._position(), activity)

    def show_progress(self, verb: str, height: int, end: int) -> None:
        """Notes how far a long upload or catch-up has come, and logs that now and then."""
        self.activity = f"It is {verb}: height {height:,} of {end:,}."
        if time.monotonic() - self._logged_at >= PROGRESS_SECONDS:
            self._logged_at = time.monotonic()
            log.info("Standby. %s", self.activity)

    def refusal_detail(self) -> str:
        """Returns the words of a 503. The log has the cause, which may name private hosts."""
        standby = f"This node is a standby, {self._position()}"
        if self.is_halted:
            return f"{standby}, and its mirror is halted. Its log tells the operator what to do."
        cut_off = "" if self.is_connected else ", and cannot use its mirror"
        return f"{standby}{cut_off}. Try again shortly."

    def status(self, is_serving: bool = True) -> wire.MirrorStatus:
        role = "active" if is_serving else "standby"
        return wire.MirrorStatus(role=role, blocks_behind=self.blocks_behind)

    def metrics(self) -> bytes:
        """Returns the mirror's metrics in Prometheus's text format."""
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        for name, meaning, value in (
            ("active", "1 on the active node, and 0 on a standby.", self.is_active),
            ("connected", "1 if the last call to the mirror succeeded.", self.is_connected),
            ("halted", "1 if the mirror is halted, and needs its operator.", self.is_halted),
            ("blocks_behind", "Blocks of the mirror that this node lacks.", self.blocks_behind),
        ):
            yield GaugeMetricFamily(f"lull_mirror_{name}", meaning, value)

    def _position(self) -> str:
        behind = counted(self.blocks_behind, "block")
        return f"at height {self._ledger.newest.header.height:,} and {behind} behind"
