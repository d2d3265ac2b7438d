"""The connection to PostgreSQL. Every statement on it has a deadline.

psycopg is optional, so it is imported only once a mirror is opened.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from chain.text.display import printable
from node.mirror.url import connection_options
from node.mirror.watchdog import Watchdog

if TYPE_CHECKING:
    import psycopg

STATEMENT_SECONDS = 3.0
CONNECT_SECONDS = 3.0

# A role or a database can turn off the wait for the disk, and the warning that it was cut short.
# A backend that waits for a lock does not notice that its client has gone, so without a timeout,
# each retry behind a stalled commit would leave one more connection.
# These are set in each transaction, because a pooler shares a session with other clients.
SETTINGS = (
    "set_config('synchronous_commit', 'on', true), "
    "set_config('client_min_messages', 'warning', true), "
    "set_config('lock_timeout', '2s', true)"
)

_DEFAULTS = {
    "target_session_attrs": "read-write",  # A read-only replica may lack the newest blocks.
    "client_encoding": "utf8",  # Otherwise a database in SQL_ASCII would give text as bytes.
    "fallback_application_name": "lull",
}


class MirrorError(Exception):
    """The mirror cannot be relied on just now. A failed write may still land."""


class NoAnswer(MirrorError):
    """A statement ran past its deadline."""


class Database:
    """Makes one round trip at a time, each in its own transaction, and connects as needed.

    A call blocks its thread until it has committed, and raises `MirrorError` at any doubt.
    """

    def __init__(self, url: str) -> None:
        """Checks the URL, but does not connect. Raises `NodeError` if it can never work."""
        self._options: dict[str, Any] = _DEFAULTS | connection_options(url)
        self._link: tuple[psycopg.Cursor[Any], Watchdog] | None = None
        self._warning = ""
        host, port, name = (self._options.get(each) for each in ("host", "port", "dbname"))
        self.name = printable(f"{host or 'localhost'}{f':{port}' if port else ''}/{name or ''}")
        self._connect_seconds = float(self._options.get("connect_timeout", CONNECT_SECONDS))
        self._options.setdefault("connect_timeout", math.ceil(CONNECT_SECONDS))

    @property
    def reconnect_seconds(self) -> float:
        """The longest that it takes to give up on a dead server, and to find the next one."""
        hosts = self._options.get("host", "").split(",")
        return STATEMENT_SECONDS + self._connect_seconds * len(hosts)

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    def run(self, statements: str, values: Mapping[str, object] | None = None) -> list[Any]:
        """Runs statements under `SETTINGS`, and returns the rows of the last."""
        import psycopg

        with self._round_trip() as kept:
            # The server binds values to only one statement at a time, so the client binds these.
            cursor = psycopg.ClientCursor(kept.connection)
            cursor.execute(f"SELECT {SETTINGS}; {statements}", values)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.rownumber is not None else []

    def call(self, statement: str, values: Mapping[str, object]) -> list[Any]:
        """Calls a function that applies `SETTINGS` itself. Bytes travel as such, and not as hex."""
        with self._round_trip() as cursor:
            return cursor.execute(statement, values, binary=True).fetchall()

    def close(self) -> None:
        if self._link:
            (cursor, watchdog), self._link = self._link, None
            watchdog.close()
            cursor.connection.close()

    @contextmanager
    def _round_trip(self) -> "Iterator[psycopg.Cursor[Any]]":
        import psycopg

        try:
            (cursor, watchdog), self._warning = self._link or self._connect(), ""
            with watchdog:
                yield cursor
            # If its wait for a replica is cancelled, a commit succeeds with only a warning.
            if self._warning:
                raise MirrorError(f"PostgreSQL warned: {self._warning}")
        except (psycopg.Error, OSError, UnicodeError, MirrorError) as error:
            self.close()
            kind = NoAnswer if isinstance(error, TimeoutError) else MirrorError
            raise kind(printable(_cause_of(error))) from None

    def _connect(self) -> "tuple[psycopg.Cursor[Any], Watchdog]":
        import psycopg

        # Prepared statements would not survive a pooler that shares its connections.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
        connection.add_notice_handler(self._note)
        # One cursor serves every commit, since a new one would look up its types again.
        self._link = connection.cursor(), Watchdog(connection.fileno(), STATEMENT_SECONDS)
        return self._link

    def _note(self, notice: "psycopg.errors.Diagnostic") -> None:
        if notice.severity_nonlocalized == "WARNING":
            self._warning = notice.message_primary or "a commit may not be safe"


def _cause_of(error: Exception) -> str:
    """Returns an error as one line, with no full stop."""
    import psycopg

    if isinstance(error, psycopg.errors.LockNotAvailable):
        return "lock timeout, as when an earlier commit is waiting for a synchronous replica"
    # The client's own errors go on for several lines, with a hint or each host's failure.
    from_server = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    return " ".join((from_server or str(error)).split()).removesuffix(".")
