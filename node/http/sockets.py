"""Wraps a client's socket as a Trio stream that yields to the scheduler less often."""

import socket

import trio

from node.http import limits

RECEIVE_BYTES = 65_536


class PromptStream(trio.abc.Stream):
    """A socket stream whose `send_all`, unlike Trio's own, yields only if it has to wait.

    That saves two turns of the scheduler for each request. It raises `BrokenResourceError` if the
    client has not read the data within `SEND_SECONDS`.
    """

    def __init__(self, accepted: socket.socket) -> None:
        self._socket = accepted

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                return self._socket.recv(max_bytes or RECEIVE_BYTES)
            except BlockingIOError:
                continue
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        if unsent := self._send_some(data):
            with trio.move_on_after(limits.SEND_SECONDS):
                while unsent:
                    await self.wait_send_all_might_not_block()
                    unsent = self._send_some(unsent)
                return
            raise trio.BrokenResourceError("the client has stopped reading")

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.wait_writable(self._socket)

    async def aclose(self) -> None:
        trio.lowlevel.notify_closing(self._socket)
        self._socket.close()

    def has_unread_bytes(self) -> bool:
        """Returns whether bytes have arrived that nobody has read yet."""
        try:
            return bool(self._socket.recv(1, socket.MSG_PEEK))
        except OSError:
            return False

    def _send_some(self, data: bytes | bytearray | memoryview) -> bytes | bytearray | memoryview:
        try:
            return data[self._socket.send(data) :]
        except BlockingIOError:
            return data
        except OSError as error:
            raise trio.BrokenResourceError from error
