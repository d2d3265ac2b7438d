"""Kills a child process at a chosen step of its work on the directory `chain`."""

import os
import sys
from contextlib import suppress
from itertools import count


def kill_at_change(number, action):
    """Runs `action` in a child, killed just before that change to a file. False if none comes."""
    if not (child := os.fork()):
        changes = count()

        def hear(event, arguments):
            is_change = event in ("os.rename", "os.remove", "os.utime", "open")
            if is_change and str(arguments[0]).startswith("chain") and next(changes) == number:
                os.kill(os.getpid(), 9)

        with suppress(BaseException):
            sys.addaudithook(hear)
            action()
            os._exit(0)
        os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -9)
    return code == -9
