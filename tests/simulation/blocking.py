"""Runs the wallet's blocking classes, such as `ReviewQueue`, within a task on the virtual clock.

A thread would make a seed unrepeatable. So the blocking code runs in a greenlet, which hands each
of its waits to the task that started it.
"""

from functools import partial, wraps

from greenlet import getcurrent, greenlet


class _BlockingCode(greenlet):
    pass


async def run_blocking(function, *arguments, **options):
    code = _BlockingCode(partial(function, *arguments, **options))
    code.gr_context = getcurrent().gr_context
    handed_over = code.switch()
    while not code.dead:
        try:
            result = await handed_over
        except BaseException as error:
            handed_over = code.throw(error)
        else:
            handed_over = code.switch(result)
    return handed_over


def may_block(wait):
    """Makes an async function block, and never suspend, when blocking code awaits it."""

    @wraps(wait)
    async def either_way(*arguments, **options):
        waiting, code = wait(*arguments, **options), getcurrent()
        return code.parent.switch(waiting) if isinstance(code, _BlockingCode) else await waiting

    return either_way
