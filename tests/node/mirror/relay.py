"""A TCP relay between one node and PostgreSQL, which a test can break in several ways."""

import socket
import threading
import time
from contextlib import suppress

_WRITE_OF_BLOCKS = b"finality"  # The reason in the header of an empty block that follows a payment.


class Relay:
    """Set `fault` to break the link, and call `mend` to end that.

    silence      passes nothing on, and closes nothing
    lose_reply   lets the next write of blocks commit, and closes the link before its reply
    land_late    closes the link at the next write of blocks, which arrives only at `mend`
    """

    def __init__(self, port):
        self.fault = None
        self.target_port = port  # For new connections.
        self.bits_per_second = None  # In each direction.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._mended = threading.Event()
        self._clients = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Closes every connection, and refuses new ones."""
        self.fault = "cut"
        for client in list(self._clients):
            _shut(client)

    def mend(self):
        self.fault = None
        mended, self._mended = self._mended, threading.Event()
        mended.set()

    def close(self):
        self.mend()
        self.cut()
        _shut(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        self._clients.add(client)
        target = "127.0.0.1", self.target_port
        with suppress(OSError), client, socket.create_connection(target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            replies = threading.Thread(target=self._pass_replies, args=[server, client])
            replies.start()
            try:
                self._pass_requests(client, server, replies)
            finally:
                _shut(server)
                replies.join()
        self._clients.discard(client)

    def _pass_requests(self, client, server, replies):
        while self.fault != "cut" and (data := client.recv(2**20)):
            fault, mended = self.fault, self._mended
            if fault in ("lose_reply", "land_late") and _WRITE_OF_BLOCKS in data:
                self.cut()
                if fault == "land_late":
                    mended.wait()
                server.sendall(data)
                replies.join()  # It ends at the reply, which it cannot pass on.
                return
            if fault != "silence":
                self._send(server, data)

    def _pass_replies(self, server, client):
        with suppress(OSError):
            while data := server.recv(2**20):
                self._send(client, data)
        _shut(client)

    def _send(self, link, data):
        if self.bits_per_second:
            time.sleep(8 * len(data) / self.bits_per_second)
        link.sendall(data)


def _shut(link):
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
