"""This module gives a deadline to blocking calls on a socket that a library owns.

psycopg's `execute` has no deadline. A frozen server outlasts keepalives and `statement_timeout`,
and only shutting the socket down ends the call.
"""

import os
import socket
import threading
import time
from contextlib import suppress


class Watchdog:
    """This is a context that shuts the socket down and raises `TimeoutError` if it lasts too long.

    It can be entered many times. One thread serves them all, so entering costs a commit nothing.
    """

    def __init__(self, descriptor: int, seconds: float) -> None:
        self._seconds = seconds
        self._deadline: float | None = None
        self._has_fired = False
        self._closed = threading.Event()
        link = socket.socket(fileno=os.dup(descriptor))  # The library may close its own any time.
        threading.Thread(target=self._watch, args=[link], daemon=True).start()

    def __enter__(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def __exit__(self, *exception: object) -> None:
        self._deadline = None
        if self._has_fired:
            raise TimeoutError(f"no answer came within {self._seconds:g} seconds")

    def close(self) -> None:
        self._closed.set()

    def _watch(self, link: socket.socket) -> None:
        with link, suppress(OSError):
            while (left := self._seconds_left()) > 0:
                if self._closed.wait(left):
                    return
            self._has_fired = True
            link.shutdown(socket.SHUT_RDWR)

    def _seconds_left(self) -> float:
        """Returns how long the thread may wait. A call that begins later cannot be due sooner."""
        now, deadline = time.monotonic(), self._deadline
        return self._seconds if deadline is None else deadline - now
