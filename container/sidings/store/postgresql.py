"""The store on PostgreSQL, where many rows travel as one array for each column."""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count, starmap
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.adapt import Dumper
from psycopg.pq import Format

from sidings.store.database import Database, Row, StoreError

_SESSION = (
    # A frozen node must not keep the writers' lock.
    "SET idle_in_transaction_session_timeout = '5s'; SET synchronous_commit = on;"
    # A queue's statistics are always out of date, and only a plain index scan learns to skip deleted rows.
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off"
)
_CONNECTION = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "client_encoding": "utf8"}
# Each type's id, and its binary form.
_TYPES: dict[str, tuple[int, Callable[[Any], bytes]]] = {
    "bool": (16, struct.Struct("!?").pack),
    "bytea": (17, bytes),
    "int8": (20, struct.Struct("!q").pack),
    "text": (25, str.encode),
    "float8": (701, struct.Struct("!d").pack),
}
_length = struct.Struct("!i").pack
_NULL = _length(-1)


class Postgresql(Database):
    shared = True
    _outages = (psycopg.OperationalError, psycopg.InterfaceError, psycopg.InternalError)

    def __init__(self, url: sa.URL) -> None:
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            isolation_level="AUTOCOMMIT",
            max_overflow=15,
            pool_reset_on_return=None,
            connect_args=_CONNECTION,
        )
        sa.event.listen(engine, "do_connect", lambda _, __, given, named: _Connection.connect(*given, **named))
        super().__init__(engine)

    def execute_rows(self, statement: str, types: str, rows: Sequence[Row]) -> list[Row]:
        if not rows:
            return []
        if len(rows) == 1:
            return self.execute(_with_select(statement, types, "?::{}"), *rows[0])
        arrays = starmap(_array, zip(types.split(), zip(*rows, strict=True), strict=True))
        return self.execute(_with_select(statement, types, "unnest(?::{}[])"), *arrays)

    def append_rows(self, insert: str, types: str, rows: Sequence[Row]) -> int:
        statement = f"WITH added AS ({insert} RETURNING position) SELECT max(position) FROM added"
        return int(self.execute_rows(statement, types, rows)[0][0])

    def lift_deadlines(self) -> None:
        self.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        self._driver.answer_seconds = None

    def _connect_writer(self) -> sa.Connection:
        # If the writer had to reconnect, the idle readers are dead too.
        self.engine.dispose()
        connection = self.engine.connect()
        # Through a pooler that shares sessions, two connections reach the same one, or one reaches two.
        with self.engine.connect() as second:
            *own, other = [each.scalar(sa.text("SELECT pg_backend_pid()")) for each in [connection] * 3 + [second]]
        if len(set(own)) > 1 or other in own:
            connection.close()
            raise StoreError(
                "The store is behind a pooler that shares sessions, as PgBouncer does in transaction mode. "
                "Connect to the server itself, or pool by session."
            )
        connection.exec_driver_sql(_SESSION)
        return connection

    def _begin(self) -> None:
        # One writer at a time across all nodes makes position order commit order. Group commit keeps that cheap.
        statement = "BEGIN; SELECT pg_advisory_xact_lock(8316298452147593587)"
        self._driver.cursor_for(statement).execute(statement, prepare=False)

    def _run(self, driver: Any, statement: str, values: Sequence[Any]) -> list[Row]:
        # Prepared first, so that the server's idle timeout still runs if this node freezes while it sends the values.
        cursor = driver.cursor_for(statement).execute(_numbered(statement), values, prepare=True, binary=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.ntuples else []


class _Connection(psycopg.Connection[Any]):
    answer_seconds: float | None = 30.0
    """A server that is silent for so long is taken to be down."""

    @cached_property
    def cursor_for(self) -> Callable[[str], psycopg.RawCursor[Any]]:
        """A cursor that runs the same statement again has less to set up."""
        return cache(lambda _: psycopg.RawCursor(self))

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, self.answer_seconds if timeout is None else timeout)
        except psycopg.errors._WaitTimeout:
            if timeout is not None:
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError(f"the server gave no answer for {self.answer_seconds:g} s") from None


@dataclass
class _Array:
    """In binary form. psycopg's own dumper of lists takes longer than the server does to store the rows."""

    data: bytes


class _ArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: _Array) -> bytes:
        return obj.data


psycopg.adapters.register_dumper(_Array, _ArrayDumper)


def _array(kind: str, values: Sequence[Any]) -> _Array:
    oid, encode = _TYPES[kind]
    head = struct.pack("!5i", 1, 0, oid, len(values), 1)
    if values.count(values[0]) == len(values):
        return _Array(head + _element(encode, values[0]) * len(values))
    if None in values:
        return _Array(head + b"".join([_element(encode, value) for value in values]))
    encoded = list(map(encode, values))
    parts = [head] * (2 * len(encoded) + 1)
    parts[1::2], parts[2::2] = map(_length, map(len, encoded)), encoded
    return _Array(b"".join(parts))


def _element(encode: Callable[[Any], bytes], value: Any) -> bytes:
    return _NULL if value is None else _length(len(encoded := encode(value))) + encoded


@cache
def _with_select(statement: str, types: str, column: str) -> str:
    return statement.replace("{rows}", f"SELECT {', '.join(map(column.format, types.split()))}")


@cache
def _numbered(statement: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement)
