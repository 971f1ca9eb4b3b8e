"""Writes batches through each driver's quickest path, inside the transaction that holds the receipt."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import Any, TypeVar

import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.job.tables import Table
from sidings_components.job.values.mysql import Instant
from sidings_components.job.values.postgresql import ReadBack
from sidings_kit.databases.errors import WrongData, mysql_warning
from sidings_kit.records.batches import Batch
from sidings_kit.records.faults import quoted
from sidings_kit.records.values.columns import ColumnReader
from sidings_kit.records.values.kinds import Kind, Truth
from sidings_kit.records.values.numbers import Number

T = TypeVar("T")

_STRETCH_SECONDS = 10
_SQLITE_ROWS = 250
# SQLite stores a NaN as NULL, and the driver binds it many times quicker than None.
_SQLITE_NULL = float("nan")
_POSTGRESQL_VALUES = 2000
_STAGE_FROM_ROWS = 1000
_STAGED_BATCHES = 6
_MYSQL_PACKET_BYTES = 2**19
_MYSQL_QUERY = 3
_MYSQL_FORBIDS_LOCAL = (1148, 3948, 4166)


@lru_cache(maxsize=16)
def _quoting(dialect: sa.Dialect) -> Callable[[str], str]:
    return lru_cache(maxsize=1024)(dialect.identifier_preparer.quote_identifier)


class Sink:
    """For any database that SQLAlchemy knows."""

    def __init__(
        self, connection: sa.Connection, table: Table, columns: Sequence[ColumnReader], key: Sequence[str]
    ) -> None:
        """With a `key`, rows that exist are updated."""
        self.connection = connection
        self.driver: Any = connection.connection.driver_connection
        self.table = table
        self.columns = columns
        self.key = key
        self.skipped = 0
        """How many rows the database took without an error and did not keep, as when a trigger drops them."""
        self.quote = _quoting(connection.dialect)
        self.target = ".".join(self.quote(each) for each in (table.schema, table.name) if each)
        self.names = ", ".join(self.quote(each.name) for each in columns)

    def stream(self, batches: Iterator[Batch]) -> None:
        """A batch is empty if all its rows were bad."""
        for batch in batches:
            if batch:
                self.write(batch)
            else:
                self.keep_alive()

    def keep_alive(self) -> None:
        """A server ends a transaction that stays silent, as ours would through a long run of bad rows."""
        self.connection.scalar(sa.select(1))

    def write(self, batch: Batch) -> None:
        if self.key:
            raise Rejected(f"Upsert works on SQLite, PostgreSQL, MySQL and MariaDB, not on {self.table.dialect}.")
        names = [each.name for each in self.columns]
        table = sa.table(self.table.name, *map(sa.column, names), schema=self.table.schema)
        rows = _rows(batch, [each.kind for each in self.columns])
        result = self.connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
        if self.connection.dialect.supports_sane_multi_rowcount and result.rowcount >= 0:
            self.count(len(batch), result.rowcount)

    def take_from(self, staged: str, count: int) -> None:
        """Writes the `count` rows of a temporary table that has these columns and `sidings_line`."""
        # Without a WHERE, SQLite would take ON CONFLICT for part of a join.
        rows = f"SELECT {self.names} FROM {staged} WHERE 1 = 1 ORDER BY sidings_line"
        self.count(count, self._insert_selected(rows))

    def _insert_selected(self, query: str) -> int:
        raise NotImplementedError

    def count(self, sent: int, kept: int) -> None:
        """Once nothing more can fail in a `write`, since the rows of one that fails are written again."""
        self.skipped += max(sent - kept, 0)

    def on_conflict(self, fixed: Sequence[str] = ()) -> str:
        """The columns in `fixed` are not updated."""
        if not self.key:
            return ""
        names = [self.quote(each.name) for each in self.columns if each.name not in fixed]
        updates = ", ".join(f"{each} = excluded.{each}" for each in names)
        return f" ON CONFLICT ({', '.join(map(self.quote, self.key))}) DO UPDATE SET {updates}"


class SqliteSink(Sink):
    def stream(self, batches: Iterator[Batch]) -> None:
        # SQLite works on the caller's thread.
        with closing(_read_ahead(filter(None, batches))) as ready:
            for batch in ready:
                self.write(batch)

    def write(self, batch: Batch) -> None:
        self._insert(self._flat(batch))

    def _insert_selected(self, query: str) -> int:
        statement = f"INSERT OR ABORT INTO {self.target} ({self.names}) {query}{self.on_conflict()}"
        before = self.driver.total_changes
        kept = self.driver.execute(statement).rowcount
        return int(kept if self.table.takes_bulk else self.driver.total_changes - before)

    def _flat(self, batch: Batch) -> list[Any]:
        width = len(self.columns)
        values = [None] * (len(batch) * width)
        for index, column in enumerate(self.columns):
            is_number = isinstance(column.kind, Number | Truth)
            values[index::width] = batch.values(index, column.kind if is_number else None, _SQLITE_NULL)
        return values

    def _insert(self, values: list[Any]) -> None:
        width = len(self.columns)
        if self.table.takes_bulk:
            step = width * min(_SQLITE_ROWS, self.driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width)
            whole = len(values) - len(values) % step
            kept = self._execute(values, range(0, whole, step))
            kept += self._execute(values, range(whole, len(values), len(values) - whole or 1))
        else:
            # SQLite counts no rows for a view. One is kept if the view's trigger changed anything for it.
            kept = 0
            for start in range(0, len(values), width):
                before = self.driver.total_changes
                self._execute(values, range(start, start + width, width))
                kept += self.driver.total_changes > before
        self.count(len(values) // width, kept)

    def _execute(self, values: list[Any], starts: range) -> int:
        if not starts:
            return 0
        step = starts.step
        width = len(self.columns)
        rows = ",".join([f"({','.join('?' * width)})"] * (step // width))
        # OR ABORT overrules a table that would ignore or replace rows in silence.
        statement = f"INSERT OR ABORT INTO {self.target} ({self.names}) VALUES {rows}{self.on_conflict()}"
        return int(self.driver.executemany(statement, (values[start : start + step] for start in starts)).rowcount)


class PostgresqlSink(Sink):
    def stream(self, batches: Iterator[Batch]) -> None:
        if any(isinstance(each.kind, ReadBack) for each in self.columns):
            super().stream(batches)
        elif self.key:
            self._upsert(batches)
        elif self.table.takes_bulk:
            with closing(_read_ahead(batches)) as ready:
                self.count(*self._copy(self.target, ready))
        else:
            super().stream(batches)

    def take_from(self, staged: str, count: int) -> None:
        from psycopg.errors import CardinalityViolation

        if not self.key:
            super().take_from(staged, count)
            return
        # One INSERT may update a row only once. Few files have a key twice, so that is not looked for first.
        rows = f"SELECT {self.names} FROM {staged} ORDER BY sidings_line"
        try:
            with self.driver.transaction():
                kept = self._insert_selected(rows)
        except CardinalityViolation:
            count -= self._keep_last_of_each_key(staged)
            kept = self._insert_selected(rows)
        self.count(count, kept)

    def _upsert(self, batches: Iterator[Batch]) -> None:
        """A large file goes by COPY into a temporary table, part by part, if the account may make one."""
        parts = iter(lambda: list(islice(batches, _STAGED_BATCHES)), [])
        first = next(parts, [])
        may_stage = "SELECT has_database_privilege(current_database(), 'TEMPORARY')"
        if sum(map(len, first)) < _STAGE_FROM_ROWS or not self.connection.exec_driver_sql(may_stage).scalar():
            super().stream(chain(first, batches))
            return
        types = {each["name"]: each["type"].sql.replace("%", "%%") for each in self.table.reflected}
        columns = ", ".join(f"{self.quote(each.name)} {types[each.name]}" for each in self.columns)
        line = "sidings_line bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)"
        self.connection.exec_driver_sql(f"CREATE TEMPORARY TABLE sidings_upsert ({columns}, {line}) ON COMMIT DROP")
        with closing(_read_ahead(chain([first], parts))) as ready:
            for part in ready:
                sent, _ = self._copy("sidings_upsert", iter(part))
                self.take_from("sidings_upsert", sent)
                self.connection.exec_driver_sql("TRUNCATE sidings_upsert")

    def _keep_last_of_each_key(self, staged: str) -> int:
        key = [self.quote(each) for each in self.key]
        listed, same = ", ".join(key), " AND ".join(f"earlier.{each} = repeated.{each}" for each in key)
        repeated = (
            f"SELECT {listed}, max(sidings_line) AS sidings_last FROM {staged} GROUP BY {listed} HAVING count(*) > 1"
        )
        removal = (
            f"DELETE FROM {staged} earlier USING ({repeated}) repeated WHERE {same} AND sidings_line < sidings_last"
        )
        return self.connection.exec_driver_sql(removal).rowcount

    def write(self, batch: Batch) -> None:
        for index, column in enumerate(self.columns):
            if isinstance(column.kind, ReadBack):
                self._read_back(column.name, column.kind, batch.values(index))
        if self.key or not self.table.takes_bulk:
            self.count(len(batch), sum(map(self._insert, self._runs(batch))))
        else:
            self.count(*self._copy(self.target, iter([batch])))

    def _read_back(self, name: str, kind: ReadBack, values: list[str | None]) -> None:
        # In another style, a date whose day was taken for its month would look unchanged.
        self.driver.execute("SET LOCAL DateStyle = ISO")
        query = f"SELECT v, format('%%s', v::{kind.sql_type.replace('%', '%%')}) FROM unnest(%s::text[]) AS v"
        for written, stored in self.driver.execute(query, [list(set(values) - {None})]):
            if not kind.is_same(written, stored):
                raise WrongData(
                    f"the column {name}, of type {kind.sql_type}, would store {quoted(written)} as {quoted(stored)}"
                )

    def _runs(self, batch: Batch) -> Iterator[list[tuple[Any, ...]]]:
        """The rows for each INSERT, which may update a row only once."""
        positions = [index for index, each in enumerate(self.columns) if each.name in self.key]
        run: dict[object, tuple[Any, ...]] = {}
        for number, row in enumerate(_rows(batch, [None] * len(self.columns))):
            key = tuple(row[each] for each in positions) or number
            if key in run or len(run) * len(row) >= _POSTGRESQL_VALUES:
                yield list(run.values())
                run = {}
            run[key] = row
        if run:
            yield list(run.values())

    def _insert(self, rows: list[tuple[Any, ...]]) -> int:
        marks = _numbered_marks(len(rows), len(self.columns))
        return self._insert_selected(f"VALUES {marks}", [*chain.from_iterable(rows)])

    def _insert_selected(self, query: str, values: Sequence[Any] = ()) -> int:
        from psycopg import RawCursor

        # An identity that is always generated cannot be set, even to itself.
        fixed = [each["name"] for each in self.table.reflected if "identity" in each and each["name"] in self.key]
        conflict = self.on_conflict(fixed if len(fixed) < len(self.columns) else ())
        statement = f"INSERT INTO {self.target} ({self.names}) OVERRIDING SYSTEM VALUE {query}{conflict}"
        with RawCursor(self.driver) as cursor:
            return int(cursor.execute(statement.replace("%%", "%").encode(), values).rowcount)

    def _copy(self, target: str, batches: Iterator[Batch]) -> tuple[int, int]:
        """How many rows were sent, and how many kept."""
        statement = f"COPY {target} ({self.names}) FROM STDIN".replace("%%", "%")
        sent = kept = 0
        # Each COPY is short, so that one which lasts can only be a frozen node's, and may be ended.
        for stretch in _stretches(batches):
            with self.driver.cursor() as cursor:
                with cursor.copy(statement) as copy:
                    for batch in filter(None, stretch):
                        copy.write(batch.tab_separated())
                        sent += len(batch)
                kept += cursor.rowcount
        return sent, kept


@lru_cache(maxsize=16)
def _numbered_marks(rows: int, width: int) -> str:
    return ",".join(f"({','.join(f'${row * width + each + 1}' for each in range(width))})" for row in range(rows))


class MysqlSink(Sink):
    def stream(self, batches: Iterator[Batch]) -> None:
        # A LOAD DATA that has no rows to send can only show that we are alive by ending.
        for stretch in _stretches(batches):
            if self.key or self._instants_to_shift or not self._load_data(stretch):
                super().stream(stretch)

    def write(self, batch: Batch) -> None:
        columns = [batch.values(index) for index in range(len(self.columns))]
        for index in self._instants_to_shift:
            columns[index] = self._in_session_zone(self.columns[index].name, columns[index])
        rows = ",".join(map(self.driver.escape, zip(*columns, strict=True)))
        self.count(len(batch), self._insert(f"VALUES {rows}"))

    def _insert_selected(self, query: str) -> int:
        return self._insert(query.replace("%%", "%"))

    def _insert(self, rows: str) -> int:
        """A row that was updated counts twice, so for an upsert the count finds the least that was skipped."""
        if self.key and (cut := [each.name for each in self.columns if each.name in self.table.prefix_keys]):
            raise Rejected(
                f"Cannot upsert: a unique key of {self.table.label} compares only the start of {cut[0]}, "
                "so different rows would be taken for one. Put the whole column in the key."
            )
        names = [f"{self.target}.{self.quote(each.name)}" for each in self.columns]
        updates = f" ON DUPLICATE KEY UPDATE {', '.join(f'{each} = VALUES({each})' for each in names)}"
        start, end = f"INSERT INTO {self.target} ({self.names}) ", updates if self.key else ""
        with closing(self.driver.cursor()) as cursor:
            cursor.execute(start.replace("%%", "%") + rows + end.replace("%%", "%"))
            self._refuse_warnings(cursor.warning_count)
            return int(cursor.rowcount)

    @cached_property
    def _instants_to_shift(self) -> list[int]:
        """The TIMESTAMP columns, unless the session is in UTC. It keeps its zone, which defaults and triggers use."""
        instants = [index for index, each in enumerate(self.columns) if isinstance(each.kind, Instant)]
        zone = "SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)"
        return instants if instants and self.connection.exec_driver_sql(zone).scalar() not in ("UTC", "+00:00") else []

    def _in_session_zone(self, name: str, instants: list[str | None]) -> list[str | None]:
        seconds = {
            each: int(datetime.fromisoformat(each[:19]).replace(tzinfo=UTC).timestamp()) for each in instants if each
        }
        local: dict[int, str | None] = {}
        if seconds:
            listed = " UNION ALL ".join(f"SELECT {each} AS s" for each in set(seconds.values()))
            query = (
                f"SELECT s, IF(UNIX_TIMESTAMP(FROM_UNIXTIME(s)) = s, FROM_UNIXTIME(s), NULL) FROM ({listed}) AS given"
            )
            local = {second: moment and str(moment) for second, moment in self.connection.exec_driver_sql(query)}
        for instant, second in seconds.items():
            if local[second] is None:
                raise WrongData(
                    f"the column {name} cannot be given {instant} UTC, which is out of its range, or in the hour that "
                    "the server's zone repeats. For that hour, add time_zone=UTC to the database's URL"
                )
        return [each and f"{local[seconds[each]]}{each[19:]}" for each in instants]

    def _load_data(self, batches: Iterator[Batch]) -> bool:
        """False if the server forbids it.

        PyMySQL would open whichever file the server names, so this speaks the exchange itself, and sends our rows.
        """
        from pymysql.protocol import OKPacketWrapper

        statement = (
            f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {self.target} CHARACTER SET utf8mb4"
            f" FIELDS TERMINATED BY X'09' ESCAPED BY X'5C' LINES TERMINATED BY X'0A' ({self.names})"
        )
        self.driver._execute_command(_MYSQL_QUERY, statement.replace("%%", "%"))
        try:
            self.driver._read_packet()
        except self.driver.Error as error:
            if error.args[0] in _MYSQL_FORBIDS_LOCAL:
                return False
            raise
        sent = 0
        try:
            for batch in filter(None, batches):
                text = batch.tab_separated()
                for start in range(0, len(text), _MYSQL_PACKET_BYTES):
                    self.driver.write_packet(text[start : start + _MYSQL_PACKET_BYTES])
                sent += len(batch)
        finally:
            if self.driver.open:
                self.driver.write_packet(b"")
                answer = OKPacketWrapper(self.driver._read_packet())
        self._refuse_warnings(answer.warning_count)
        self.count(sent, answer.affected_rows)
        return True

    def _refuse_warnings(self, count: int) -> None:
        if warning := mysql_warning(self.driver, count):
            raise WrongData(warning)


SINKS: dict[str, type[Sink]] = {"sqlite": SqliteSink, "postgresql": PostgresqlSink, "mysql": MysqlSink}


def _rows(batch: Batch, kinds: Sequence[Kind | None]) -> Iterator[tuple[Any, ...]]:
    return zip(*(batch.values(index, each) for index, each in enumerate(kinds)), strict=True)


def _read_ahead(items: Iterator[T]) -> Generator[T]:
    """From the third on, another thread makes each item while the database works on the one before."""
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from first
        return
    yield first.pop(0)
    following: T | None = first.pop()
    with ThreadPoolExecutor(1, "sidings-read") as reader:
        while following is not None:
            coming = reader.submit(lambda: next(items, None))
            yield following
            following = coming.result()


def _stretches(batches: Iterator[Batch]) -> Iterator[Iterator[Batch]]:
    """The batches in runs of some seconds, each for one statement."""
    for first in batches:
        yield chain([first], _for_a_while(batches))


def _for_a_while(items: Iterator[T]) -> Iterator[T]:
    deadline = time.monotonic() + _STRETCH_SECONDS
    while time.monotonic() < deadline and (following := list(islice(items, 1))):
        yield following[0]
