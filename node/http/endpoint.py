"""This module opens the node's listening socket, and loads its access tokens and TLS files."""

import errno
import ipaddress
import socket
import ssl

from chain.encoding import Malformed
from node.config import Settings, parse_listen
from node.errors import BadInput, NodeError
from node.http.guard import Guard
from node.http.limits import MAX_CONNECTIONS


class Endpoint:
    """This is a listening socket, with the guard and TLS settings for its connections."""

    def __init__(self, settings: Settings, listen: str | None = None) -> None:
        """Listens on `listen`, or where the settings say.

        Raises `NodeError` if it cannot, or if others could reach the node with no token.
        """
        listen = listen or settings.listen
        try:
            host, port = parse_listen(listen)
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        except (Malformed, socket.gaierror, UnicodeError) as error:
            raise BadInput(f"Cannot listen on {listen}: {error}.") from None
        self.guard = Guard(settings.allowed_hosts, settings.token_file, own_name=host)
        if not settings.token_file and not ipaddress.ip_address(address[0]).is_loopback:
            raise BadInput(
                f"Others could reach {listen}, so it needs an access token. Put a long random one "
                "in a file. Name that file as `token_file` in the data directory's node.toml, or "
                "in LULL_NODE_TOKEN_FILE."
            )
        self.tls = _tls_context(settings) if settings.tls_certificate else None
        try:
            self.socket = socket.create_server(address, family=family, backlog=MAX_CONNECTIONS)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise NodeError(
                    f"The port of {listen} is already in use. Stop what is listening there, or "
                    "choose another with --listen HOST:PORT."
                ) from None
            raise NodeError(f"Cannot listen on {listen}: {error.strerror}.") from None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        return f"{'https' if self.tls else 'http'}://{host}:{port}"

    def close(self) -> None:
        self.socket.close()


def _tls_context(settings: Settings) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        files = f"{settings.tls_certificate} and {settings.tls_key}"
        raise BadInput(f"Cannot load a certificate and its key from {files}: {error}.") from None
    return context
