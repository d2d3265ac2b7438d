"""This module is the connection to PostgreSQL. Every statement on it has a deadline.

psycopg is optional, so it is imported only once a mirror is opened.
"""

import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from chain.display import printable
from node.errors import BadInput, NodeError
from node.mirror.watchdog import Watchdog

if TYPE_CHECKING:
    import psycopg

STATEMENT_SECONDS = 3.0

_DEFAULTS = {
    "connect_timeout": "3",
    "target_session_attrs": "read-write",  # A read-only replica may lack the newest blocks.
    "client_encoding": "utf8",  # Otherwise a database in SQL_ASCII would give text as bytes.
    "fallback_application_name": "lull",
}


class MirrorError(Exception):
    """This means that the mirror cannot be relied on just now. A failed write may still land."""


class Database:
    """This runs statements one at a time, each in its own transaction, and connects as needed."""

    def __init__(self, url: str) -> None:
        """Checks the URL, but does not connect. Raises `NodeError` if it can never work."""
        self._options: dict[str, Any] = _DEFAULTS | _parse(url)
        self._link: tuple[psycopg.Cursor[Any], Watchdog] | None = None
        self._warning = ""
        host, port, name = (self._options.get(each) for each in ("host", "port", "dbname"))
        self.name = printable(f"{host or 'localhost'}{f':{port}' if port else ''}/{name or ''}")

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    def run(self, statement: str, values: Mapping[str, object] | None = None) -> list[Any]:
        """Returns a statement's rows once it has committed. Raises `MirrorError` at any doubt.

        It blocks the calling thread.
        """
        import psycopg

        try:
            (cursor, watchdog), self._warning = self._link or self._connect(), ""
            with watchdog:
                cursor.execute(statement, values, binary=values is not None)
                rows = cursor.fetchall() if cursor.rownumber is not None else []
            # If its wait for a replica is cancelled, a commit succeeds with only a warning.
            if self._warning:
                raise MirrorError(f"PostgreSQL warned: {self._warning}")
            return rows
        except (psycopg.Error, OSError, UnicodeError, MirrorError) as error:
            self.close()
            raise MirrorError(printable(str(error).strip().partition("\n")[0])) from None

    def close(self) -> None:
        if self._link:
            (cursor, watchdog), self._link = self._link, None
            watchdog.close()
            cursor.connection.close()

    def _connect(self) -> "tuple[psycopg.Cursor[Any], Watchdog]":
        import psycopg

        # Prepared statements would not survive a pooler that shares its connections.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
        connection.add_notice_handler(self._note)
        self._link = connection.cursor(), Watchdog(connection.fileno(), STATEMENT_SECONDS)
        return self._link

    def _note(self, notice: "psycopg.errors.Diagnostic") -> None:
        if notice.severity_nonlocalized == "WARNING":
            self._warning = notice.message_primary or "a commit may not be safe"


def _parse(url: str) -> dict[str, Any]:
    """Returns a URL's connection options. Its errors quote nothing, as any part may be secret."""
    try:
        import psycopg
    except ImportError:
        command = shlex.join([sys.executable, "-m", "pip", "install", "psycopg[binary]>=3.3,<4"])
        raise NodeError(
            f"A mirror needs psycopg, which Lull's extra `postgres` includes. Install it: {command}"
        ) from None
    with suppress(psycopg.Error, ValueError):
        options = psycopg.conninfo.conninfo_to_dict(url)
        # A password with a bare @ or / in it would be read as a host or port, and then be logged.
        scheme, _, rest = url.partition("://")
        is_unambiguous = rest.count("@") <= 1 and "/" not in rest.rpartition("@")[0]
        has_ports = not str(options.get("port", "")).strip("0123456789,")
        if scheme in ("postgresql", "postgres") and is_unambiguous and has_ports:
            return options
    raise BadInput(
        "The mirror's URL cannot be used. Write `mirror` or LULL_MIRROR as "
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE. In a password, write @ as %40, / as %2F, "
        "% as %25, and a space as %20."
    )
