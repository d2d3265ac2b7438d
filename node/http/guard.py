"""Keeps out strangers, and web pages that would drive the node through a visitor's browser."""

import hmac
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress

from node.errors import Refusal

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOW_TO_ALLOW = "add the name to `allowed_hosts` under [node] in the data directory's node.toml"


class Guard:
    def __init__(
        self,
        allowed_hosts: Iterable[str] = (),
        token: str | None = None,
        own_name: str = "localhost",
    ) -> None:
        self._allowed = {_host_name(host) for host in allowed_hosts}
        self._names = {*_LOOPBACK_NAMES, own_name.lower(), *self._allowed}
        self._token = token.encode() if token else None

    def check(self, headers: Mapping[str, str], own_address: str) -> None:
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
        if self._token and not hmac.compare_digest(_offered_token(headers), self._token):
            detail = "This node needs its access token, as a Bearer token or a Basic password."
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
