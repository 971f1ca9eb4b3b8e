"""Refuses a parameter that goes straight into a column which would change it."""

import re
import struct
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal

import sqlalchemy as sa

from sidings_components.sql import syntax
from sidings_kit.databases.errors import WrongData

_TYPES_SECONDS = 1.0
"""For so long the columns are taken to be as they were."""

_POSTGRESQL_TYPES = """
WITH RECURSIVE columns(position, name, type, size) AS (
    SELECT attnum, attname, atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT position, name, typbasetype, typtypmod FROM columns JOIN pg_type ON oid = type WHERE typtype = 'd')
SELECT name, CASE typname WHEN 'money' THEN format('money(19,%s) %s', scale(1::money::numeric), 1.5::money)
    ELSE format_type(type, size) END
FROM columns JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY position"""
_NUMBER = re.compile(r"\s*[-+]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][-+]?\d{1,3})?\s*", re.ASCII)
_CLOCK = re.compile(r"(\d\d?:\d\d(?::\d\d)?)(?:\.(\d+))?\s*(z|utc|[-+]\d[\d:]*)?", re.IGNORECASE)
_SQLITE_NUMBER_TYPES = re.compile(r"int(eger)?\d*\b|real|floa|doub|num|dec|money|bool")


class Destinations:
    """Those of one statement."""

    def __init__(self, sql: str, dialect: str) -> None:
        self._table, self._places = syntax.destinations(sql) if dialect in _READERS else ("", [])
        self._dialect = dialect
        self._known: tuple[float, list[tuple[str, str, str]]] = (float("-inf"), [])

    def check(self, connection: sa.Connection, bound: Sequence[Mapping[str, object]]) -> None:
        if self._places and time.monotonic() - self._known[0] > _TYPES_SECONDS:
            self._known = (time.monotonic(), self._look_up(connection))
        for parameter, column, type_ in self._known[1]:
            for value in {each.get(parameter) for each in bound} - {None}:
                if change := _change(value, type_, self._dialect):
                    # A retry after the column was mended must not meet the old type.
                    self._known = (float("-inf"), self._known[1])
                    raise WrongData(
                        f'The parameter "{parameter}" is {str(value)[:60]!r}, and the column {column} would {change}. '
                        "If that is meant, say so in the statement, with ROUND or CAST."
                    )

    def _look_up(self, connection: sa.Connection) -> list[tuple[str, str, str]]:
        """Each parameter with its column and that column's type."""
        columns = [(name, type_.lower()) for name, type_ in _READERS[self._dialect](connection, self._table)]
        by_place: dict[str | int, tuple[str, str]] = {each[0].lower(): each for each in columns}
        by_place.update(enumerate(columns))
        return [(parameter, *by_place[place]) for parameter, place in self._places if place in by_place]


def _postgresql_types(connection: sa.Connection, table: str) -> list[tuple[str, str]]:
    return [(name, type_) for name, type_ in connection.execute(sa.text(_POSTGRESQL_TYPES), {"table": table})]


def _mysql_types(connection: sa.Connection, table: str) -> list[tuple[str, str]]:
    rows = connection.exec_driver_sql(f"SHOW COLUMNS FROM {table}", execution_options={"no_parameters": True})
    # An invisible column has no position.
    return [(row[0], row[1]) for row in sorted(rows, key=lambda row: "INVISIBLE" in (row[5] or ""))]


def _sqlite_types(connection: sa.Connection, table: str) -> list[tuple[str, str]]:
    name = table.removeprefix("main.").strip('"`')
    query = (
        "SELECT name, CASE WHEN upper(type) = 'ANY' AND EXISTS"
        " (SELECT 1 FROM sqlite_master WHERE name = ?1 COLLATE NOCASE AND sql LIKE '%)%STRICT%') THEN '' ELSE type END"
        " FROM pragma_table_info(?1)"
    )
    return [(name, type_) for name, type_ in connection.exec_driver_sql(query, (name,))]


_READERS = {"postgresql": _postgresql_types, "mysql": _mysql_types, "sqlite": _sqlite_types}


def _change(value: object, type_: str, dialect: str) -> str | None:
    """What the column would do to the value, if it would not keep it."""
    if isinstance(value, bytes | bool) or type_.endswith("[]"):
        return None
    text = str(value)
    if dialect == "sqlite":
        return _change_in_sqlite(value, type_)
    name = re.split(r"[ (]", type_)[0]
    sizes = [int(each) for each in re.findall(r"(?<=[(,])-?\d+", type_)]
    if name in ("date", "time", "datetime", "timestamp"):
        decimals = sizes[0] if sizes else 6 if dialect == "postgresql" else 0
        return _change_of_time(value, name, decimals, keeps_zone="with time zone" in type_)
    if name == "money" and isinstance(value, str) and "." in text and "1.5" not in type_:
        return "take its point for a mark between thousands"
    if name in ("char", "character", "varchar") and sizes and sizes[0] < len(text):
        return "cut it"
    if not _NUMBER.fullmatch(text):
        return None
    return None if _keeps_number(Decimal(text), name, sizes, dialect) else "round it"


def _keeps_number(number: Decimal, name: str, sizes: Sequence[int], dialect: str) -> bool:
    _, digits, exponent = number.as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    decimals = -int(exponent) - (len(digits) - len(significant))
    if not number:
        return True
    if name in ("numeric", "decimal", "money", "float", "double") and len(sizes) == 2 and decimals > sizes[1]:
        return False
    if name in ("real", "float", "double"):
        stored = float(number)
        if name != "double" and abs(stored) < 3e38:
            (stored,) = struct.unpack("f", struct.pack("f", stored))
        # MySQL gives back six digits of a plain FLOAT.
        shown = 6 if (dialect, name) == ("mysql", "float") and not sizes else len(significant)
        return number in (Decimal(f"{stored:.{shown}g}"), Decimal(repr(stored)) if name == "double" else None)
    return decimals <= 0 or not re.fullmatch("(tiny|small|medium|big)?int(eger)?|year", name)


def _change_of_time(value: object, name: str, decimals: int, *, keeps_zone: bool) -> str | None:
    text = str(value)
    if name != "time" and re.match(r"\s*\d\d?[-/.]\d\d?[-/.]\d", text):
        return "have to guess the order of its day, month and year"
    clock = _CLOCK.search(text)
    if not clock:
        return None
    fraction = (clock[2] or "").rstrip("0")
    if name == "date":
        return "drop its time of day" if fraction or clock[1].strip("0:") else None
    if len(fraction) > decimals:
        return f"keep only {decimals} decimals of its second"
    if name == "time" and isinstance(value, datetime):
        return "drop its date"
    return "drop its offset" if clock[3] and re.search("[1-9]", clock[3]) and not keeps_zone else None


def _change_in_sqlite(value: object, type_: str) -> str | None:
    """It ignores sizes, but stores text that looks like a number as one, unless the column is for text."""
    is_for_text = "int" not in type_ and (not type_ or re.search("char|clob|text|blob", type_))
    if is_for_text or not isinstance(value, str) or not _NUMBER.fullmatch(value):
        return None
    number = Decimal(value)
    stored = str(int(number)) if abs(number) < 2**63 and number == int(number) else repr(float(number))
    if _SQLITE_NUMBER_TYPES.search(type_):
        return None if Decimal(stored) == number else "round it"
    return None if stored == value else f"store it as the number {stored}"
