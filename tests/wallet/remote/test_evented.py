"""The signal on which a task waits for another's trip."""

import math

import anyio
import pytest

from wallet.remote.evented import EventedRuntime


@pytest.fixture(params=["trio", "asyncio"])
def run(request):
    async def with_a_signal(steps):
        with anyio.fail_after(30):
            await steps(EventedRuntime().signal())

    return lambda steps: anyio.run(with_a_signal, steps, backend=request.param)


async def start_waiting(group, signal, seconds=math.inf):
    """Returns an event that is set once the wait has ended."""

    async def wait():
        await signal.wait(seconds)
        ended.set()

    ended = anyio.Event()
    group.start_soon(wait)
    await anyio.wait_all_tasks_blocked()
    return ended


@pytest.mark.parametrize("seconds", [math.inf, 3600])
def test_setting_it_twice_ends_one_wait(run, seconds):
    async def steps(signal):
        async with anyio.create_task_group() as group:
            for _ in range(2):
                ended = await start_waiting(group, signal, seconds)
                assert not ended.is_set()
                signal.set()
                signal.set()
                await ended.wait()

    run(steps)


def test_a_wait_that_timed_out_or_was_cancelled_leaves_it_usable(run):
    async def steps(signal):
        await signal.wait(0)
        async with anyio.create_task_group() as group:
            cancelled = await start_waiting(group, signal)
            group.cancel_scope.cancel()
        signal.set()  # Nobody is waiting, so the next wait ends at once.
        async with anyio.create_task_group() as group:
            assert (await start_waiting(group, signal)).is_set() and not cancelled.is_set()

    run(steps)
