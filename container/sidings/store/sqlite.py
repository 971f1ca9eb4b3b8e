"""The store as a SQLite file."""

import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache
from heapq import merge
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from sidings.store.database import Database, Row, StoreDown, StoreError

_ROWS_PER_STATEMENT = 512
# SQLite stores a NaN as NULL, and the driver binds it many times quicker than None.
_NULL = float("nan")
_WRITER = (
    *("query_only=OFF", "page_size=8192", "journal_mode=WAL", "synchronous=FULL", "journal_size_limit=67108864"),
    # Room for the largest usual commit, so that no page is written twice.
    *("cache_size=-12000", "wal_autocheckpoint=4000", "temp_store=MEMORY", "secure_delete=FAST"),
)


class Sqlite(Database):
    shared = False
    _outages = (sqlite3.OperationalError,)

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
        self._files: dict[Path, int | None] = {}

    def execute_rows(self, statement: str, types: str, rows: Sequence[Row]) -> list[Row]:
        returned: list[Row] = []
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            some = rows[start : start + _ROWS_PER_STATEMENT]
            # Padded to a power of two, because preparing a statement costs more than running it.
            width, padded = len(some[0]), 1 << (len(some) - 1).bit_length()
            values = [_NULL if value is None else value for row in some for value in row]
            values += [*[0] * (width * (padded - len(some))), len(some)]
            returned += self._run(self._driver, _with_values(statement, width, padded), values)
        return returned

    def append_rows(self, insert: str, types: str, rows: Sequence[Row]) -> int:
        self.execute_rows(insert, types, rows)
        return int(self.execute("SELECT last_insert_rowid()")[0][0])

    def first_rows(self, query: str, each_with: Sequence[Row], most: int, size: int) -> list[Row]:
        """Merges the sorted results of several runs, up to so many rows, or bytes in their last column."""
        with ExitStack() as stack:
            cursors = [stack.enter_context(closing(self._driver.execute(query, values))) for values in each_with]
            rows = []
            for row in islice(merge(*cursors), most):
                rows.append(row)
                if (size := size - len(row[-1])) <= 0:
                    break
            return rows

    def _run(self, driver: Any, statement: str, values: Sequence[Any]) -> list[Row]:
        rows: list[Row] = driver.execute(statement, values).fetchall()
        return rows

    def _connect_writer(self) -> sa.Connection:
        # Before 3.51.3, SQLite can lose commits when two connections write and checkpoint at once.
        self._refuse_if_gone()
        connection = self.engine.connect()
        for pragma in _WRITER:
            connection.exec_driver_sql(f"PRAGMA {pragma}").close()
        return connection

    def _begin(self) -> None:
        self._driver.execute("BEGIN IMMEDIATE")

    def _commit(self) -> None:
        super()._commit()
        # After the commit, since one that went to a deleted file has stored nothing.
        self._refuse_if_gone()
        if len(self._files) < 2:
            self._files = {each: _inode(each) for each in (self.path, Path(f"{self.path}-wal"))}

    def _refuse_if_gone(self) -> None:
        for path, inode in self._files.items():
            if _inode(path) != inode:
                raise StoreDown(f"The store's file {path} was deleted or replaced. Put it back, or restart the node.")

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
    return statement.replace("{rows}", f"SELECT * FROM (VALUES {values}) WHERE true LIMIT ?")
