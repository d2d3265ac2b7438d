"""Looks up a host's name within a timeout, which the system's resolver does not take."""

import socket
import threading
from contextlib import suppress
from typing import Any

Address = tuple[socket.AddressFamily, Any]  # The second is what `socket.connect` takes.


def resolve(host: str, port: int, seconds: float, shared: dict[object, Any]) -> list[Address]:
    """Returns a host's addresses. Raises `OSError`, and `TimeoutError` after `seconds`.

    A lookup that times out goes on, and the next caller joins it through `shared`. So a slow
    resolver still gets to answer, and a dead one holds only one thread for each name.
    """
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            socket.inet_pton(family, host)
            return [(family, (host, port))]
    lookup: _Lookup | None = shared.get((_Lookup, host, port))
    if lookup is None or lookup.done.is_set():
        lookup = shared[_Lookup, host, port] = _Lookup(host, port)
    if not lookup.done.wait(seconds):
        raise TimeoutError(None, "the lookup of its name timed out")
    if lookup.error:
        raise lookup.error
    return lookup.addresses


class _Lookup:
    """One call of `getaddrinfo`, in a thread that does not keep the process from exiting."""

    def __init__(self, host: str, port: int) -> None:
        self.done = threading.Event()
        self.addresses: list[Address] = []
        self.error: OSError | None = None
        threading.Thread(target=self._run, args=(host, port), daemon=True).start()

    def _run(self, host: str, port: int) -> None:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            self.addresses = [(family, address) for family, *_, address in found]
        except OSError as error:
            self.error = error
        finally:
            self.done.set()
