"""Connections to users' databases, and transactions on them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

import sqlalchemy as sa

from sidings.api import Outage, Rejected, import_extra, redact
from sidings_components.common.database_errors import Busy, Deadlock, WrongData, explanation, meaning_of

T = TypeVar("T")

CONNECT_SECONDS = 10
LOCK_SECONDS = 10
IDLE_SECONDS = 60
"""The server ends a transaction that is silent for so long, which frees the locks of a frozen node."""

_TRIES = 3


class Database:
    """Connects on first use. Threads may share it."""

    def __init__(self, url: sa.URL, *, creates_file: bool = True) -> None:
        """Without `creates_file`, a SQLite file that is missing is an outage, until `create_file` is called."""
        self.creates_file = creates_file
        self.name = redact(url.set(drivername=url.get_backend_name(), query={}).render_as_string())
        self._file = _SqliteFile.at(url) if url.get_backend_name() == "sqlite" else None
        self.engine = self._file.engine if self._file else _server_engine(url)

    @property
    def lacks_file(self) -> bool:
        """Whether this is a SQLite file that is missing from its folder. A missing folder is an outage."""
        return self._file is not None and self._file.path.parent.is_dir() and not self._file.path.exists()

    def create_file(self) -> None:
        """Makes an empty SQLite file if there is none."""
        if self._file and self.lacks_file:
            try:
                self._file.path.touch(0o644)
            except OSError as error:
                raise Outage(f"Cannot create {self.name}: {error.strerror}") from error

    def transact(self, work: Callable[[sa.Connection], T]) -> T:
        """Runs `work` in a transaction, and again after a deadlock. Raises as `transaction` does."""
        for _ in range(_TRIES - 1):
            with suppress(Deadlock), self.transaction() as connection:
                return work(connection)
        with self.transaction() as connection:
            return work(connection)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commits unless the block raises.

        Errors, the bare driver's too, become `Outage` or `Busy`, `WrongData`, or else `Rejected`.
        """
        with self._turn(), self._connect() as connection:
            try:
                with self.translating_errors(), connection.begin():
                    yield connection
            except Busy:
                self._end_frozen_copies(connection)
                raise
            finally:
                # A COMMIT that SQLite refuses leaves its transaction open, where SQLAlchemy takes it for ended.
                if self._file and not connection.invalidated:
                    connection.connection.rollback()

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """For work inside a transaction that goes on after `WrongData`, by a savepoint."""
        try:
            yield
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = getattr(error, "orig", None) or error
            meaning = meaning_of(cause, self.engine.dialect.name)
            text = explanation(cause)
            raise meaning(text if meaning is WrongData else f"{self.name}: {text}") from error

    def close(self) -> None:
        with self._turn():
            self.engine.dispose()

    def _turn(self) -> AbstractContextManager[None]:
        return self._file.turn() if self._file else nullcontext()

    def _connect(self) -> sa.Connection:
        if self.creates_file:
            self.create_file()
        elif self.lacks_file:
            raise Outage(
                f"{self.name} is gone. Put the file back or, to start afresh, make an empty file in its place."
            )
        try:
            return self.engine.connect()
        except sa.exc.DBAPIError as error:
            raise Outage(f"Cannot connect to {self.name}: {explanation(error.orig or error)}") from error
        except TypeError as error:
            raise Rejected(f"The URL of {self.name} has an option that its driver does not know: {error}") from error

    def _end_frozen_copies(self, connection: sa.Connection) -> None:
        """PostgreSQL has no timeout for a client that stops in the middle of a COPY. Ours last seconds each."""
        if self.engine.dialect.name == "postgresql":
            with suppress(sa.exc.DBAPIError):
                connection.exec_driver_sql(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                    " WHERE application_name = 'sidings' AND usename = current_user AND datname = current_database()"
                    " AND state = 'active' AND wait_event = 'ClientRead' AND starts_with(query, 'COPY ')"
                    f" AND query_start < now() - interval '{IDLE_SECONDS} seconds'"
                )


class _SqliteFile:
    """The one connection of this process to a file: two that write can corrupt it in SQLite before 3.51.3."""

    _open: ClassVar[WeakValueDictionary[sa.URL, _SqliteFile]] = WeakValueDictionary()
    _opening = threading.Lock()

    @classmethod
    def at(cls, url: sa.URL) -> _SqliteFile:
        with cls._opening:
            return cls._open.get(url) or cls._open.setdefault(url, cls(url))

    def __init__(self, url: sa.URL) -> None:
        self.path = Path(url.database or "")
        self._lock = threading.Lock()
        self._inode: int | None = None
        options = {"check_same_thread": False, "timeout": LOCK_SECONDS, "isolation_level": None}
        # In this mode, connecting never makes the file.
        existing = url.set(database=self.path.absolute().as_uri(), query={"mode": "rw", "uri": "true"})
        self.engine = sa.create_engine(existing, poolclass=sa.StaticPool, connect_args=options, hide_parameters=True)
        _on_connect(self.engine, "PRAGMA foreign_keys = ON", "PRAGMA synchronous = FULL")
        sa.event.listen(self.engine, "begin", lambda connection: connection.connection.execute("BEGIN IMMEDIATE"))

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._lock:
            # Rows written to a file that has since been moved or deleted would be lost.
            if self._inode != self._current_inode():
                self.engine.dispose()
            try:
                yield
            finally:
                self._inode = self._current_inode()

    def _current_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except OSError:
            return None


def _server_engine(url: sa.URL) -> sa.Engine:
    options: dict[str, Any]
    match url.get_backend_name():
        case "postgresql":
            import_extra("psycopg", "postgresql")
            options = {"connect_timeout": CONNECT_SECONDS, "application_name": "sidings", "client_encoding": "utf8"}
            options |= {"keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 120_000}
            session = [
                f"SET lock_timeout = '{LOCK_SECONDS}s'",
                f"SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'",
            ]
        case "mysql":
            flags = import_extra("pymysql", "mysql").constants.CLIENT
            # The flag lets a load stream rows. PyMySQL's own `local_infile` stays off, so it never opens a file.
            options = {"connect_timeout": CONNECT_SECONDS, "client_flag": flags.FOUND_ROWS | flags.LOCAL_FILES}
            options |= {"read_timeout": 600, "write_timeout": 600}
            url = url.update_query_dict({"charset": "utf8mb4"})
            session = [
                f"SET SESSION innodb_lock_wait_timeout = {LOCK_SECONDS}, lock_wait_timeout = {LOCK_SECONDS},"
                f" wait_timeout = {IDLE_SECONDS}, net_read_timeout = {IDLE_SECONDS}, sql_notes = 1,"
                " sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')",
                # The default level locks gaps, so that one large transaction would stop the others' inserts.
                "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
            ]
        case _:
            options, session = {}, []
    options = {name: value for name, value in options.items() if name not in url.query}
    try:
        engine = sa.create_engine(url, connect_args=options, pool_pre_ping=True, max_overflow=-1, hide_parameters=True)
    except ModuleNotFoundError as error:
        raise Rejected(f"The driver for {url.drivername} is not installed. Run: pip install {error.name}") from None
    _on_connect(engine, *session)
    return engine


def _on_connect(engine: sa.Engine, *statements: str) -> None:
    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _record: object) -> None:
        cursor = connection.cursor()
        for statement in statements:
            cursor.execute(statement)
        cursor.close()
        connection.commit()


def create_table(database: Database, table: sa.Table) -> None:
    """Creates it unless it exists, in a transaction of its own, since on MySQL any DDL commits."""
    try:
        database.transact(lambda connection: table.create(connection, checkfirst=True))
    except Rejected:
        # Another node may have been quicker.
        if not database.transact(lambda connection: sa.inspect(connection).has_table(table.name, table.schema)):
            raise
