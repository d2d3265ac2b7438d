import socketserver
import threading

import pytest


@pytest.fixture
def serve(commands):
    """Starts a server that calls `handle(connection)` for each client, and gives its address."""

    def start(handle):
        server = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), lambda client, *_: handle(client)
        )
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        commands.callback(server.server_close)
        commands.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_address[1]}"

    return start
