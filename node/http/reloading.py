"""Reads the token file again while the node runs."""

import logging
from pathlib import Path

import trio

from chain.display import counted, printable
from node.errors import BadInput
from node.http.guard import Guard
from node.http.tokens import Tokens, read_tokens

_MAX_NAMED = 20

log = logging.getLogger(__name__)


async def reload_tokens(guard: Guard, token_file: str) -> None:
    """Reads the access tokens again and logs the result. A bad file changes nothing."""
    if not token_file:
        log.warning("There are no tokens to read again: the node started with no `token_file`.")
        return
    try:
        new = await trio.to_thread.run_sync(read_tokens, Path(token_file), abandon_on_cancel=True)
    except BadInput as error:
        log.warning("Kept the old tokens, and removed nobody. %s", printable(str(error)))
        return
    old = guard.replace_tokens(new)
    changes = f"Added {_only_in(new, old)}. Removed {_only_in(old, new)}."
    log.info("Read %s. %s", counted(len(new), "token"), printable(changes))


def _only_in(these: Tokens, those: Tokens) -> str:
    names = [f"{name or 'one with no name':.60}" for key, name in these.items() if key not in those]
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more if names else "none"
