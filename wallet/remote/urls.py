"""Parses a node's URL."""

import os
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from chain.api import wire
from wallet.errors import BadInput

DEFAULT_URL = f"http://{wire.DEFAULT_ADDRESS}"


class NodeAddress(NamedTuple):
    """A node's URL, in its parts."""

    url: str  # Pins are filed under this, so its form is a stored format.
    is_tls: bool
    authority: str
    host: str
    port: int
    path: str


def default_url(otherwise: str = DEFAULT_URL) -> str:
    return os.environ.get("LULL_NODE") or otherwise


def split_url(url: str) -> NodeAddress:
    """Returns a URL's parts. Raises `BadInput` unless it is a plain http or https URL."""
    if "@" in url:  # Never repeated in the message, since it holds a secret.
        raise BadInput("A node's URL must not contain an access token.", code="token_in_address")
    with suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        is_plain = parts.scheme in ("http", "https") and not (parts.query or parts.fragment)
        if is_plain and parts.hostname and " " not in parts.netloc:
            host, is_tls = parts.hostname.encode("idna").decode(), parts.scheme == "https"
            authority = f"[{host}]" if ":" in host else host
            authority += "" if parts.port is None else f":{parts.port}"
            path = quote(parts.path.rstrip("/"), safe="/%!$&'()*+,;=:")
            port = parts.port or (443 if is_tls else 80)
            return NodeAddress(
                f"{parts.scheme}://{authority}{path}", is_tls, authority, host, port, path
            )
    raise BadInput(f"That is not a node's URL, which looks like {DEFAULT_URL}.")
