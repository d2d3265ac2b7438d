"""This module refuses requests that lack an access token, or that come from another website.

Without the second check, any web page could call a node on loopback through its visitor's browser.
"""

import logging
from base64 import b64decode
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from chain.text.display import counted, printable
from node.errors import Refusal
from node.http.access import FULL, Access
from node.http.tokens import Tokens, digest, read_token_file, read_tokens

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOW_TO_ALLOW = "add the name to `allowed_hosts` in the node's node.toml, or to LULL_ALLOWED_HOSTS"
_MAX_NAMED = 20

MayGoOn = Callable[[Mapping[str, str]], bool]  # Judges a request in progress by its headers.

log = logging.getLogger(__name__)


class Guard:
    """This checks a request's `Host`, `Origin` and access token, before any route sees it."""

    def __init__(
        self, allowed_hosts: Iterable[str] = (), token_file: str = "", own_name: str = "localhost"
    ) -> None:
        """Reads the token file, or raises `BadInput`. With no file, nobody needs a token."""
        self._allowed = {_host_name(host) for host in allowed_hosts}
        self._names = {*_LOOPBACK_NAMES, own_name.lower(), *self._allowed}
        self._token_file = token_file
        self._tokens = read_tokens(Path(token_file)) if token_file else {}
        self._has_had_limits = False
        self.on_tokens_replaced: Callable[[MayGoOn], None] = lambda _: None

    async def reload(self) -> None:
        """Reads the access tokens again, and logs the result. A bad file only takes access away."""
        if not self._token_file:
            log.warning("There are no tokens to read again: the node started with no `token_file`.")
            return
        # A file that is cut short after its first token must not make that a full one.
        self._has_had_limits |= any(holder.access.is_limited for holder in self._tokens.values())
        file = await trio.to_thread.run_sync(
            read_token_file, Path(self._token_file), self._has_had_limits, abandon_on_cancel=True
        )
        old = self._tokens
        new = _still_given(old, file.tokens) if file.faults else file.tokens
        self._tokens = new
        self.on_tokens_replaced(partial(_has_lost_nothing, old, new))
        if file.faults:
            log.error("%s", printable(_after_faults(old, new, file.faults)))
        else:
            log.info("%s", printable(_after_sound_file(old, new)))

    def check(self, headers: Mapping[str, str], own_address: str) -> Access:
        """Returns what a request may see, or raises `Refusal`. It reached the IP `own_address`."""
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
        if not self._token_file:
            return FULL
        if not (holder := self._tokens.get(digest(_offered_token(headers)))):
            detail = "This node needs its access token, as a Bearer token or a Basic password."
            if _offered_token(headers):
                detail = "This node does not take that access token. It may have been removed."
            raise Refusal("unauthorized", detail)
        return holder.access


def _still_given(old: Tokens, sound: Tokens) -> Tokens:
    """Returns the part of each old token's access that a sound line gives too.

    A token on a faulty line gets nothing, since that line may have been meant to narrow it.
    """
    kept: Tokens = {}
    for key, holder in old.items():
        access = holder.access.shared_with(sound[key].access) if key in sound else None
        if access is not None:
            kept[key] = replace(holder, access=access)
    return kept


def _after_sound_file(old: Tokens, new: Tokens) -> str:
    added, removed = _names(new, new.keys() - old), _names(old, old.keys() - new)
    words = f"Read {counted(len(new), 'token')}. Added {added}. Removed {removed}."
    if changed := _changed(old, new):
        words += f" Changed the accounts of {_names(new, changed)}."
    return words


def _after_faults(old: Tokens, new: Tokens, faults: list[str]) -> str:
    words = (
        f"The token file has {counted(len(faults), 'fault')}, so the node added and widened "
        f"nothing. Removed {_names(old, old.keys() - new)}."
    )
    if narrowed := _changed(old, new):
        words += f" Narrowed {_names(new, narrowed)}."
    return f"{words} Kept {counted(len(new), 'token')}. {faults[0]} Mend the file, and reload."


def _changed(old: Tokens, new: Tokens) -> set[bytes]:
    return {key for key in new.keys() & old if new[key].access != old[key].access}


def _has_lost_nothing(old: Tokens, new: Tokens, headers: Mapping[str, str]) -> bool:
    key = digest(_offered_token(headers))
    return key in new and (key not in old or new[key].access.covers(old[key].access))


def _names(tokens: Tokens, keys: Container[bytes]) -> str:
    holders = (holder for key, holder in tokens.items() if key in keys)
    names = [f"{holder.name or 'one with no name':.60}" for holder in holders]
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more if names else "none"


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
            return b64decode(credentials).partition(b":")[2].strip()
    return b""
