"""Connections to users' databases, and transactions on them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import ClassVar, TypeVar
from weakref import WeakValueDictionary

import sqlalchemy as sa

from sidings.api import Outage, Rejected, import_extra, redact
from sidings_kit.databases.errors import Busy, Deadlock, WrongData, explanation, meaning_of
from sidings_kit.databases.servers import Server, Session
from sidings_kit.databases.urls import OWN_OPTIONS, is_on
from sidings_kit.databases.watchdog import CONNECT_SECONDS, Watched

T = TypeVar("T")

LOCK_SECONDS = 10
IDLE_SECONDS = 60
READ_SECONDS = 1800
"""The longest that a server which is alive may take over one statement of a load."""

_TRIES = 3


class Database:
    """Connects on first use. Threads may share it."""

    def __init__(
        self, url: sa.URL, *, creates_file: bool = True, statement_seconds: float | None = None, in_utc: bool = False
    ) -> None:
        """Without `creates_file`, a SQLite file that is missing is an outage, until `create_file` is called.

        With `statement_seconds`, the server ends a statement that lasts longer, and a lock wait before that.
        """
        self.creates_file = creates_file
        hosts = ",".join(url.normalized_query.get("host", ()))
        shown = url.set(drivername=url.get_backend_name(), host=url.host or hosts or None, query={})
        self.name = redact(shown.render_as_string())
        self._allows_lost_commits = is_on(url.query, "allow_lost_commits")
        self._patience = statement_seconds + CONNECT_SECONDS if statement_seconds else READ_SECONDS
        self._patience = float(str(url.query.get("read_timeout", self._patience)))
        self._file: _SqliteFile | None = None
        self._server: Server | None = None
        if url.get_backend_name() == "sqlite":
            self._file = _SqliteFile.at(url)
            self.engine = self._file.engine
        else:
            lock_seconds = min(LOCK_SECONDS, statement_seconds / 2) if statement_seconds else LOCK_SECONDS
            self._server = _server(
                url, Session(lock_seconds, IDLE_SECONDS, statement_seconds, in_utc or "time_zone" in url.query)
            )
            self.engine = self._server.engine

    @property
    def lacks_file(self) -> bool:
        """Whether this is a SQLite file that is missing from its folder. A missing folder is an outage."""
        return self._file is not None and self._file.path.parent.is_dir() and not self._file.path.exists()

    @property
    def has_file(self) -> bool:
        return self._file is not None and self._file.path.exists()

    def create_file(self) -> None:
        """Makes an empty SQLite file if there is none."""
        if self._file and self.lacks_file:
            try:
                self._file.path.touch(0o644)
            except OSError as error:
                raise Outage(f"Cannot create {self.name}: {error.strerror}") from error

    def require_durability(self, connection: sa.Connection) -> None:
        """For work that writes. Raises `Outage`, so that it waits until the server is set right."""
        if self._server and not self._allows_lost_commits and (flaw := self._server.durability_flaw(connection)):
            raise Outage(
                f"A crash of {self.name} could lose rows that it has confirmed, because {flaw} or, to accept "
                "that risk, add allow_lost_commits=true to the database's URL."
            )

    def transact(self, work: Callable[[sa.Connection], T]) -> T:
        """Runs `work` in a transaction, and again after a deadlock. Raises as `transaction` does."""
        for _ in range(_TRIES - 1):
            with suppress(Deadlock), self.transaction() as connection:
                return work(connection)
        with self.transaction() as connection:
            return work(connection)

    @contextmanager
    def transaction(self, *, read_only: bool = False) -> Iterator[sa.Connection]:
        """Commits unless the block raises. With `read_only`, it cannot write to a server, and does not lock SQLite.

        Errors, the bare driver's too, become `Outage` or `Busy`, `WrongData`, or else `Rejected`.
        """
        with self._turn(), self._connect() as connection:
            driver = connection.connection.driver_connection
            connection.execution_options(read_only=read_only)
            try:
                with self._waiting_long(driver), self.translating_errors(), connection.begin():
                    if self._server:
                        self._server.begin(driver, read_only=read_only)
                    yield connection
            except Busy:
                if self._server:
                    self._server.free_locks(connection)
                raise
            except Outage:
                # A session can stay read-only, or on the old primary, when a new one would work.
                connection.invalidate()
                self.engine.pool.dispose()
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

    @contextmanager
    def _waiting_long(self, driver: object) -> Iterator[None]:
        if not isinstance(driver, Watched):
            yield
            return
        driver.patience = self._patience
        try:
            yield
        except Outage as outage:
            if driver.given_up_after:
                raise Outage(f"{self.name} gave no answer for {driver.given_up_after} s.") from outage
            raise
        finally:
            driver.patience = None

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
        except (TypeError, ValueError) as error:
            raise Rejected(f"The URL of {self.name} has an option that its driver does not take: {error}") from error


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
        # With a rollback journal, a commit outlasts a power cut only at EXTRA.
        pragmas = "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA"
        sa.event.listen(self.engine, "connect", lambda driver, _record: driver.executescript(pragmas))
        sa.event.listen(self.engine, "begin", _begin_in_sqlite)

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


def _begin_in_sqlite(connection: sa.Connection) -> None:
    """A writer takes its lock at once, because SQLite does not wait for one in the middle of a transaction."""
    connection.connection.execute("BEGIN" if connection.get_execution_options().get("read_only") else "BEGIN IMMEDIATE")


def _server(url: sa.URL, session: Session) -> Server:
    match url.get_backend_name():
        case "postgresql":
            import_extra("psycopg", "postgresql")
            from sidings_kit.databases.postgresql import Postgresql

            return Postgresql(url.difference_update_query(OWN_OPTIONS), session)
        case "mysql":
            import_extra("pymysql", "mysql")
            from sidings_kit.databases.mysql import Mysql

            return Mysql(url.difference_update_query(OWN_OPTIONS), session)
    return Server(url, session)


def create_table(database: Database, table: sa.Table) -> None:
    """Creates it unless it exists, in a transaction of its own, since on MySQL any DDL commits."""
    try:
        database.transact(lambda connection: table.create(connection, checkfirst=True))
    except Rejected:
        # Another node may have been quicker.
        if not database.transact(lambda connection: sa.inspect(connection).has_table(table.name, table.schema)):
            raise
