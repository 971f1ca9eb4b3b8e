"""Reads a query's rows in batches of a bounded size, as Python's values."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

Batch: TypeAlias = Sequence[Sequence[Any]]

_BATCH_ROWS = 5000
_BATCH_BYTES = 4 * 2**20
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?")


class Query(NamedTuple):
    clause: sa.TextClause
    values: dict[str, object]


@contextmanager
def batches_of(connection: sa.Connection, query: Query) -> Iterator[tuple[list[str], Iterator[Batch]]]:
    """With the columns' names."""
    readers = _sqlite_readers(connection, query) if connection.dialect.name == "sqlite" else {}
    with connection.execute(*query, execution_options={"stream_results": True}) as result:
        batches = _fetch(result)
        yield list(result.keys()), (_typed(each, readers) for each in batches) if readers else batches


def _fetch(result: sa.CursorResult[Any]) -> Iterator[Batch]:
    count = 1
    while batch := result.fetchmany(count):
        yield batch
        sample = batch[:: len(batch) // 20 + 1]
        size = sum(len(value) if isinstance(value, str | bytes) else 50 for row in sample for value in row)
        count = min(4 * count, _BATCH_ROWS, _BATCH_BYTES * len(sample) // (size + 1) + 1)


def _typed(batch: Batch, readers: dict[int, Callable[[Any], Any]]) -> Batch:
    columns = enumerate(zip(*batch, strict=True))
    return list(zip(*(map(readers[at], values) if at in readers else values for at, values in columns), strict=True))


def _sqlite_readers(connection: sa.Connection, query: Query) -> dict[int, Callable[[Any], Any]]:
    """SQLite has no dates, decimals or booleans, and its driver shows a column's declared type only for a view."""
    nulls = [sa.bindparam(name, None, sa.Integer) for name in query.values]
    sql = query.clause.bindparams(*nulls).compile(connection, compile_kwargs={"literal_binds": True})
    connection.exec_driver_sql(f"CREATE TEMP VIEW sidings_export AS {sql}")
    declared = connection.exec_driver_sql("SELECT cid, lower(type) FROM pragma_table_info('sidings_export')").all()
    connection.exec_driver_sql("DROP VIEW temp.sidings_export")
    readers: dict[int, Callable[[Any], Any]] = {}
    for place, type_ in declared:
        if type_.startswith(("date", "timestamp")):
            readers[place] = _time
        elif type_.startswith("bool"):
            readers[place] = lambda value: bool(value) if value in (0, 1) else value
        elif scale := re.fullmatch(r"(?:decimal|numeric)\s*\(\s*\d+\s*,\s*(\d\d?)\s*\)", type_):
            readers[place] = partial(_decimal, int(scale[1]))
    return readers


def _time(value: object) -> object:
    if isinstance(value, str):
        with suppress(ValueError):
            if len(value) == 10 and value[4] == value[7] == "-":
                return date.fromisoformat(value)
            if _TIMESTAMP.fullmatch(value):
                return datetime.fromisoformat(value)
    return value


def _decimal(scale: int, value: object) -> object:
    """With the column's decimals, or with more if SQLite holds more."""
    if not isinstance(value, int | float):
        return value
    exact = Decimal(repr(value))
    padded = Decimal(f"{exact:.{scale}f}")
    return padded if padded == exact else exact
