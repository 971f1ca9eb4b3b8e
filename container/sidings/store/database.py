"""One connection that writes, and a pool for the rest. SQLite and PostgreSQL each fill in the little that differs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import sqlalchemy as sa

from sidings.api import Outage, Rejected

Row = tuple[Any, ...]
_WRAPPED_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError)


class StoreError(Rejected):
    """The store cannot be used as it is."""


class StoreDown(Outage):
    """The store cannot be reached or written for now."""


class Database(ABC):
    """`transaction`, and the `execute` methods inside one, belong to one thread at a time. Any thread may read.

    Statements have `?` for their values.
    """

    shared: bool
    _outages: tuple[type[Exception], ...]

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._writer: sa.Connection | None = None
        self._driver: Any = None

    @contextmanager
    def transaction(self, commit: AbstractContextManager[None] | None = None) -> Iterator[sa.Connection]:
        """`commit` names its crash point."""
        with self._reporting_outages():
            if self._writer is None:
                self._writer = self._connect_writer()
                self._driver = self._writer.connection.driver_connection
            try:
                self._begin()
                yield self._writer
                with commit or nullcontext():
                    self._commit()
            except BaseException:
                self._roll_back()
                raise

    def execute(self, statement: str, *values: Any) -> list[Row]:
        return self._run(self._driver, statement, values)

    @abstractmethod
    def execute_rows(self, statement: str, types: str, rows: Sequence[Row]) -> list[Row]:
        """For a statement in which `{rows}` is a SELECT of these rows, whose PostgreSQL types are given.

        One statement for all rows gives the interpreter up once, where `executemany` does so for each row.
        """

    @abstractmethod
    def append_rows(self, insert: str, types: str, rows: Sequence[Row]) -> int:
        """As `execute_rows`, and returns the last row's position. With one writer at a time, a run has no gaps."""

    def read(self, query: str, *values: Any) -> list[Row]:
        """Outside the transaction, so it sees only what is committed."""
        with self._reporting_outages():
            connection = self.engine.raw_connection()
            try:
                return self._run(connection.driver_connection, query, values)
            except self._outages:
                connection.invalidate()
                raise
            finally:
                connection.close()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """As `read`, for SQLAlchemy's statements."""
        with self._reporting_outages(), self.engine.connect() as connection:
            yield connection

    def is_outage(self, error: Exception) -> bool:
        # PostgreSQL's "program limit exceeded" is about what was written, and waiting would not help.
        is_limit = (getattr(getattr(error, "orig", error), "sqlstate", None) or "").startswith("54")
        return isinstance(error, (StoreDown, *self._outages, *_WRAPPED_OUTAGES)) and not is_limit

    def lift_deadlines(self) -> None:  # noqa: B027
        """For a transaction that may take any time. They apply again after `close`."""

    def close(self) -> None:
        # The writer goes last, since the last connection to close checkpoints a SQLite file.
        self.engine.dispose()
        self._close_writer()

    @abstractmethod
    def _connect_writer(self) -> sa.Connection: ...

    @abstractmethod
    def _run(self, driver: Any, statement: str, values: Sequence[Any]) -> list[Row]: ...

    @abstractmethod
    def _begin(self) -> None: ...

    def _commit(self) -> None:
        self._driver.commit()

    def _roll_back(self) -> None:
        try:
            self._driver.rollback()
        except Exception:
            self._close_writer()

    def _close_writer(self) -> None:
        if self._writer is not None:
            with suppress(Exception):
                self._writer.invalidate()
                self._writer.close()
            self._writer = None

    @contextmanager
    def _reporting_outages(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, StoreDown) or not self.is_outage(error):
                raise
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreDown(f"The store is not available: {cause}") from error
