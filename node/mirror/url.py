"""Reads the mirror's URL. An error quotes no part of it that could be a password."""

import shlex
import sys
from contextlib import suppress
from typing import Any

from node.errors import BadInput, NodeError

_CANNOT_USE = "The mirror's URL cannot be used"


def connection_options(url: str) -> dict[str, Any]:
    """Returns the options of PostgreSQL's client that a URL sets. Raises `NodeError`."""
    _require_psycopg()
    # A password with a bare @ or / in it would be read as a host or port, and then be logged.
    scheme, _, rest = url.partition("://")
    is_unambiguous = rest.count("@") <= 1 and "/" not in rest.rpartition("@")[0]
    if scheme in ("postgresql", "postgres") and is_unambiguous:
        options = _parsed(url)
        if options is None:
            _check_option_names(rest.rpartition("@")[2].partition("?")[2])
        elif not options.get("connect_timeout", "0").isdecimal():
            raise BadInput(f"{_CANNOT_USE}: connect_timeout is a whole number of seconds.")
        elif not options.get("port", "").strip("0123456789,"):
            return options
    raise BadInput(
        f"{_CANNOT_USE}. Write `mirror` or LULL_MIRROR as "
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE. In a password, write @ as %40, / as %2F, "
        "% as %25, and a space as %20."
    )


def _check_option_names(query: str) -> None:
    """Raises `BadInput` at an option that is meant for another client, such as `pgbouncer`."""
    for option in query.split("&"):
        name, equals, _ = option.partition("=")
        if equals and _parsed(f"postgresql://?{name}=") is None:
            if "password=" in query:  # This may be the rest of a password that has a bare &.
                which = "one of the options after its ?. In a password, write & as %26"
            else:
                which = f"the option {name!r:.40}. Remove it"
            raise BadInput(f"{_CANNOT_USE}: PostgreSQL's client does not know {which}.")


def _parsed(url: str) -> dict[str, Any] | None:
    import psycopg

    with suppress(psycopg.Error, ValueError):
        return psycopg.conninfo.conninfo_to_dict(url)
    return None


def _require_psycopg() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError:
        command = shlex.join([sys.executable, "-m", "pip", "install", "psycopg[binary]>=3.3,<4"])
        raise NodeError(
            f"A mirror needs psycopg, which Lull's extra `postgres` includes. Install it: {command}"
        ) from None
