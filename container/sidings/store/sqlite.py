"""The store as a SQLite file, where deferred statements run back to back."""

import sqlite3
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from sidings.store.database import Column, Database, Row, StoreDown, StoreError

_ROWS_PER_STATEMENT = 512
_WRITER = (
    *("query_only=OFF", "page_size=8192", "journal_mode=WAL", "synchronous=FULL", "journal_size_limit=67108864"),
    # Room for the largest usual commit, so that no page is written twice.
    *("cache_size=-12000", "wal_autocheckpoint=4000", "temp_store=MEMORY", "secure_delete=FAST"),
)
_Statement = tuple[str, Sequence[Any], list[Row]]


class Sqlite(Database):
    shared = False
    among = "IN ({})"
    _begin = ("BEGIN IMMEDIATE",)
    _outages = (sqlite3.OperationalError,)
    _driver: Any

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(
                f"The store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
                "Use a newer Python, or a PostgreSQL store."
            )
        self.path = path
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            isolation_level="AUTOCOMMIT",
            max_overflow=-1,
            pool_reset_on_return=None,
        )
        sa.event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA query_only=ON"))
        super().__init__(engine)
        self._deferred: list[_Statement] = []
        self._last: list[_Statement] = []
        self._files: dict[Path, int | None] = {}

    def defer(self, statement: str, *values: Any) -> list[Row]:
        returned: list[Row] = []
        self._deferred.append((statement, values, returned))
        return returned

    def defer_to_the_end(self, query: str, *values: Any) -> list[Row]:
        # After COMMIT, which would otherwise wait while each row takes the interpreter lock from the workers.
        returned: list[Row] = []
        self._last.append((query, values, returned))
        return returned

    def defer_columns(self, statement: str, types: str, columns: Sequence[Column]) -> list[Row]:
        returned: list[Row] = []
        width, total = len(columns), len(columns[0])
        for start in range(0, total, _ROWS_PER_STATEMENT):
            count = min(total - start, _ROWS_PER_STATEMENT)
            # Padded to a power of two, because preparing a statement costs more than running it.
            padded = 1 << (count - 1).bit_length()
            values: list[Any] = [count] * (width * padded + 1)
            for place, column in enumerate(columns):
                values[place : width * count : width] = column[start : start + count]
            self._deferred.append((_with_values(statement, width, padded), values, returned))
        return returned

    def _connect_writer(self) -> sa.Connection:
        # Before 3.51.3, SQLite can lose commits when two connections write and checkpoint at once.
        self._refuse_if_gone()
        connection = self.engine.connect()
        for pragma in _WRITER:
            connection.exec_driver_sql(f"PRAGMA {pragma}").close()
        self._driver = connection.connection.driver_connection
        return connection

    def _settle(self) -> None:
        deferred, self._deferred = self._deferred, []
        for statement, values, returned in deferred:
            returned += self._driver.execute(statement, values).fetchall()

    def _commit(self) -> None:
        self.defer("COMMIT")
        self._deferred, self._last = self._deferred + self._last, []
        self._settle()
        # After the commit, since one that went to a deleted file has stored nothing.
        self._refuse_if_gone()
        self._files = self._files or {each: _inode(each) for each in (self.path, Path(f"{self.path}-wal"))}

    def _refuse_if_gone(self) -> None:
        for path, inode in self._files.items():
            if _inode(path) != inode:
                raise StoreDown(f"The store's file {path} was deleted or replaced. Put it back, or restart the node.")

    def _roll_back(self) -> None:
        self._deferred, self._last = [], []
        if self._driver.in_transaction:
            super()._roll_back()

    def _close_writer(self) -> None:
        super()._close_writer()
        # The last connection to close removes the log.
        self._files.pop(Path(f"{self.path}-wal"), None)


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


@cache
def _with_values(statement: str, width: int, count: int) -> str:
    values = ",".join([f"({','.join('?' * width)})"] * count)
    return statement.format(rows=f"SELECT * FROM (VALUES {values}) WHERE true LIMIT ?")
