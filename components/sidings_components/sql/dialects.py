"""Where the databases differ: deadlines, read-only work, single statements and the names of types."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from sidings.api import Rejected

# Read as Python values, these would lose digits, months, or the database's own spelling.
_POSTGRESQL_AS_TEXT = ("json", "jsonb", "interval", "record")
_SQLITE_TYPES = {int: "integer", float: "real", str: "text", bytes: "blob"}
_MYSQL_TYPES = {
    0: "decimal", 1: "tinyint", 2: "smallint", 3: "int", 4: "float", 5: "double", 7: "timestamp", 8: "bigint",
    9: "mediumint", 10: "date", 11: "time", 12: "datetime", 13: "year", 16: "bit", 245: "json", 246: "decimal",
    253: "varchar", 254: "char",
}  # fmt: skip


def keep_servers_text(engine: sa.Engine) -> None:
    if engine.dialect.name == "postgresql":
        sa.event.listen(engine, "connect", lambda driver, _record: _load_as_text(driver.adapters))


def _load_as_text(adapters: Any) -> None:
    from psycopg.types.string import TextLoader

    for kind in adapters.types:
        if kind.array_oid:
            adapters.register_loader(kind.array_oid, TextLoader)
    for name in _POSTGRESQL_AS_TEXT:
        adapters.register_loader(name, TextLoader)


@contextmanager
def stopping_at(connection: sa.Connection, deadline: float) -> Iterator[None]:
    """Starts no statement after the deadline, and interrupts SQLite, which has no server to keep the time."""

    @sa.event.listens_for(connection, "before_cursor_execute")
    def refuse_if_late(*_: object) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    driver = connection.connection.driver_connection
    if not isinstance(driver, sqlite3.Connection):
        yield
        return
    driver.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    try:
        yield
    finally:
        driver.set_progress_handler(None, 0)


@contextmanager
def read_only(connection: sa.Connection) -> Iterator[None]:
    """For the start of a transaction. A query that wrote would have no receipt, and so might write twice."""
    dialect = connection.dialect.name
    if dialect in ("postgresql", "mysql"):
        connection.exec_driver_sql(f"{'SET' if dialect == 'postgresql' else 'START'} TRANSACTION READ ONLY")
    with refusing_writes('If it should, give it writes="true".'):
        yield


@contextmanager
def refusing_writes(advice: str) -> Iterator[None]:
    """In a read-only transaction. The server's refusal would else pass for that of a standby, and be waited out."""
    try:
        yield
    except Exception as error:
        if getattr(getattr(error, "orig", error), "sqlstate", None) != "25006":
            raise
        raise Rejected(f"The query tried to write, or to lock rows. {advice}") from None


def change_once(connection: sa.Connection, sql: str) -> int:
    """Runs text that must be one statement and has no parameters. Returns how many rows it changed."""
    if connection.dialect.name == "postgresql":
        # Only the protocol that binary results need refuses a second statement.
        driver: Any = connection.connection.driver_connection
        return max(int(driver.execute(sql, binary=True).rowcount), 0)
    with connection.exec_driver_sql(sql, execution_options={"no_parameters": True}) as result:
        return changed_by(connection, result)


def changed_by(connection: sa.Connection, result: sa.CursorResult[Any]) -> int:
    if connection.dialect.name != "sqlite":
        return max(result.rowcount, 0)
    if result.returns_rows:
        return len(result.all())
    # The driver does not count for a statement that begins with WITH.
    return result.rowcount if result.rowcount >= 0 else int(connection.scalar(sa.text("SELECT changes()")))


def type_name(connection: sa.Connection, code: Any, value: object) -> str:
    if connection.dialect.name == "postgresql":
        driver: Any = connection.connection.driver_connection
        known = driver.adapters.types.get(code)
        return "other" if known is None else known.name if known.oid == code else f"_{known.name}"
    by_code = _MYSQL_TYPES if connection.dialect.name == "mysql" else {}
    return by_code.get(code) or _SQLITE_TYPES.get(type(value), "null" if value is None else "other")
