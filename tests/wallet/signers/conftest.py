import socket

import pytest


@pytest.fixture
def no_node():
    """A URL at which nothing can listen, since the test holds its port."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
