"""This module refuses requests that lack an access token, or that come from another website.

Without the second check, any web page could call a node on loopback through its visitor's browser.
"""

from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from node.errors import Refusal
from node.http.tokens import Tokens, digest

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOW_TO_ALLOW = "add the name to `allowed_hosts` in the node's node.toml, or to LULL_ALLOWED_HOSTS"


class Guard:
    """This checks a request's `Host`, `Origin` and access token, before any route sees it."""

    def __init__(
        self,
        allowed_hosts: Iterable[str] = (),
        tokens: Tokens | None = None,
        own_name: str = "localhost",
    ) -> None:
        self._allowed = {_host_name(host) for host in allowed_hosts}
        self._names = {*_LOOPBACK_NAMES, own_name.lower(), *self._allowed}
        self._tokens = tokens  # None lets everybody in. An empty table lets nobody in.
        self.on_tokens_replaced: Callable[[], None] = lambda: None

    def replace_tokens(self, tokens: Tokens) -> Tokens:
        """Puts new tokens in force at once, and returns the old ones."""
        old, self._tokens = self._tokens or {}, tokens
        self.on_tokens_replaced()
        return old

    def has_token(self, headers: Mapping[str, str]) -> bool:
        """Returns whether the request has a valid access token, or needs none."""
        return self._tokens is None or digest(_offered_token(headers)) in self._tokens

    def check(self, headers: Mapping[str, str], own_address: str) -> None:
        """Raises `Refusal` unless the request is allowed. `own_address` is the IP it reached."""
        host = headers.get("host", "").lower()
        name = _host_name(host)
        if name not in self._names and name != own_address:
            detail = f"This node does not answer to {name!r:.80}. To allow that, {_HOW_TO_ALLOW}."
            raise Refusal("foreign_host", detail)
        if (origin := headers.get("origin")) is not None:
            site = origin.lower().partition("://")[2]
            if site != host and _host_name(site) not in self._allowed:
                detail = (
                    f"Pages from {origin!r:.80} are refused: only the node's own may call it. If "
                    f"that is the name of a proxy before this node, {_HOW_TO_ALLOW}."
                )
                raise Refusal("foreign_origin", detail)
        if not self.has_token(headers):
            detail = "This node needs its access token, as a Bearer token or a Basic password."
            if _offered_token(headers):
                detail = "This node does not take that access token. It may have been removed."
            raise Refusal("unauthorized", detail)


def _host_name(host: str) -> str:
    host = host.lower()
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 else host


def _offered_token(headers: Mapping[str, str]) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(credentials).partition(b":")[2]
    return b""
