"""A transaction wakes the loop, whenever it arrives."""

import trio
import trio.testing

from node.consensus.loop import Consensus
from node.store.chain_store import Store
from tests.support.live import admit_at_once, live_node, settle
from tests.support.signing import CAROL


class Interrupter(trio.abc.Instrument):
    """Admits a transaction at the loop's nth stop: around each of its steps, and in each commit."""

    def __init__(self, node, stop):
        self.node, self.stops_left, self.attempt = node, stop, None

    def reach_stop(self):
        if self.stops_left == 0:
            admitter = self.node.parts.dev._real_admitter
            late = self.node.sign(sender=CAROL)
            (self.attempt,) = admit_at_once(admitter, late)
        self.stops_left -= 1

    def before_task_step(self, task):
        if task.name.endswith("DevChain.run"):
            self.reach_stop()

    after_task_step = before_task_step


async def states_of_late_submissions(directory, monkeypatch):
    states, finalize = [], Store.finalize
    for stop in range(100):
        async with live_node(directory / str(stop)) as node:
            interrupter = Interrupter(node, stop)

            def finalize_and_interrupt(*arguments, interrupter=interrupter):
                finalize(*arguments)
                interrupter.reach_stop()

            monkeypatch.setattr(Store, "finalize", finalize_and_interrupt)
            trio.lowlevel.add_instrument(interrupter)
            await node.submit(node.sign())
            await settle()
            trio.lowlevel.remove_instrument(interrupter)
        if not interrupter.attempt:
            return states
        states.append(interrupter.attempt.state)
    raise AssertionError("the loop never came to rest")


async def test_no_submission_is_stranded_wherever_it_interrupts_the_loop(
    tmp_path, mock_clock, monkeypatch
):
    assert await states_of_late_submissions(tmp_path, monkeypatch) == ["final"] * 5


async def test_without_the_loop_s_last_check_a_submission_is_stranded(
    tmp_path, mock_clock, monkeypatch
):
    async def run_without_last_check(self):
        while True:
            if self.is_round_due():
                self.run_pass()
                await trio.lowlevel.checkpoint()
            await self.wakeup.sleep()

    monkeypatch.setattr(Consensus, "run", run_without_last_check)
    assert "pending" in await states_of_late_submissions(tmp_path, monkeypatch)
