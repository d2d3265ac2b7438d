"""This module keeps SIGHUP, the signal to reload files, from killing a starting or stopping node.

It is imported before the rest of the node, so it must stay quick to import.
"""

import os
import signal

_STANDARD_ERROR = 2
_HAD_TERMINAL = os.isatty(_STANDARD_ERROR)


def defer_hangups() -> None:
    """Holds SIGHUP back until `deliver_hangups`, so that an early reload is delayed, not lost."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    # Trio puts this handler back when the node stops. SIG_IGN here could discard a pending signal.
    signal.signal(signal.SIGHUP, lambda number, frame: None)


def deliver_hangups() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})


def ignore_hangups() -> None:
    """Ignores SIGHUP from here on. A handler would not do, since Python drops those as it exits."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def has_lost_terminal() -> bool:
    """Returns whether the node was started in a terminal that has since been closed."""
    return _HAD_TERMINAL and not os.isatty(_STANDARD_ERROR)
