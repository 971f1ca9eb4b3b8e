"""PostgreSQL, reached directly or through a pooler. Nothing is set or prepared for longer than a transaction."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.sql import quote

from sidings_kit.databases import watchdog
from sidings_kit.databases.servers import Server, Session

_OPTIONS = {"application_name": "sidings", "client_encoding": "utf8"}
_KEEPALIVE = {"keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 120_000}
_COMMIT_DURABLY = (
    "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
)
_SEARCH_PATH = re.compile(r"-c ?search_path=([^\s\\]+)")


class _Connection(watchdog.Watched, psycopg.Connection[Any]):
    fileno = psycopg.Connection.fileno

    def wait(self, *arguments: Any, **options: Any) -> Any:
        return self.watch(super().wait, *arguments, **options)


class _ServerCursor(psycopg.ServerCursor[Any]):
    def close(self) -> None:
        """SQLAlchemy would log a lost connection here, with a traceback. The end of the transaction reports it."""
        try:
            super().close()
        except psycopg.OperationalError:
            if not self.connection.closed:
                raise
            super().close()


class Postgresql(Server):
    def __init__(self, url: sa.URL, session: Session) -> None:
        settings = {
            "lock_timeout": str(max(round(session.lock_seconds * 1000), 1)),
            "idle_in_transaction_session_timeout": f"{session.idle_seconds}s",
            "statement_timeout": str(session.statement_milliseconds),
        }
        if session.in_utc:
            settings["TimeZone"] = "UTC"
        # PgBouncer refuses a connection that has `options`, or ignores them.
        if path := _SEARCH_PATH.fullmatch(str(url.query.get("options"))):
            settings["search_path"] = path[1]
            url = url.difference_update_query(["options"])
        # A load must see the columns as they are once it has its lock. A unit's own statements keep the server's level.
        level = "" if session.statement_seconds else "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
        changes = [f"set_config('{name}', {quote(value)}, true)" for name, value in settings.items()]
        self._begin = f"{level}SELECT {', '.join(changes)}, {_COMMIT_DURABLY}"
        super().__init__(url, session)
        sa.event.listen(self.engine, "do_connect", _connect)

    def begin(self, driver: Any, *, read_only: bool = False) -> None:
        driver.execute(f"SET TRANSACTION READ ONLY;{self._begin}" if read_only else self._begin)

    def durability_flaw(self, connection: sa.Connection) -> str | None:
        return "fsync is off. Turn it on" if connection.exec_driver_sql("SHOW fsync").scalar() == "off" else None

    def free_locks(self, connection: sa.Connection) -> None:
        """PostgreSQL has no timeout for a client that stops in the middle of a COPY. Ours last seconds each."""
        with suppress(sa.exc.DBAPIError):
            connection.exec_driver_sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE application_name = 'sidings' AND usename = current_user AND datname = current_database()"
                " AND state = 'active' AND wait_event = 'ClientRead' AND starts_with(query, 'COPY ')"
                f" AND query_start < now() - interval '{self.session.idle_seconds} seconds'"
            )


def _connect(_dialect: object, _record: object, arguments: Any, given: dict[str, Any]) -> _Connection:
    timeout = {"connect_timeout": watchdog.CONNECT_SECONDS}
    options: dict[str, Any] = timeout | _OPTIONS | _KEEPALIVE | given | {"prepare_threshold": None}
    try:
        connection = _Connection.connect(*arguments, **options)
    except psycopg.Error as error:
        if wrong := re.search(r'invalid (connection option|\w+ value:) "[^"]*"', str(error)):
            raise ValueError(wrong[0]) from None
        raise
    connection.server_cursor_factory = _ServerCursor
    info = connection.info
    this_host = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port, "target_session_attrs": "any"}
    options |= this_host | timeout
    connection.connect_again = partial(psycopg.connect, *arguments, **options)
    return connection
