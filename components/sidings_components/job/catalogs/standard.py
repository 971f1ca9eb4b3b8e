"""What SQLAlchemy can tell of a table in any database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sidings_components.job.rules import Rules
from sidings_components.job.values.guarded import Ascii, Unknown
from sidings_kit.records.values.dates import Day, TimeOfDay, Timestamp
from sidings_kit.records.values.kinds import Choice, Kind, Text, Truth
from sidings_kit.records.values.numbers import Exact, Floating, Whole

_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INTEGER": 32}


class Details(NamedTuple):
    label: str
    columns: Sequence[Any]
    """As SQLAlchemy reflects them, but each "type" is whatever the catalog's `kind` takes."""
    takes_bulk: bool = True
    """False where rows must go by plain INSERTs."""
    prefix_keys: frozenset[str] = frozenset()
    """The columns of which a unique key compares only the start."""


class Catalog:
    """One table, as a transaction sees it."""

    def __init__(self, connection: sa.Connection, schema: str | None, name: str) -> None:
        self.connection = connection
        self.schema = schema
        self.name = name

    @classmethod
    def find(cls, connection: sa.Connection, schema: str | None, name: str) -> Catalog | None:
        return cls(connection, schema, name) if sa.inspect(connection).has_table(name, schema) else None

    @property
    def quoted(self) -> str:
        """For the bare driver, in a statement without parameters."""
        quote = self.connection.dialect.identifier_preparer.quote_identifier
        return ".".join(quote(each) for each in (self.schema, self.name) if each).replace("%%", "%")

    def definition(self, *, lock: bool = False) -> str | None:
        """Text that changes whenever the columns do, or None if the table is gone. A `lock` lasts until the commit."""
        try:
            return repr(sa.inspect(self.connection).get_columns(self.name, self.schema))
        except sa.exc.NoSuchTableError:
            return None

    def details(self) -> Details:
        """Raises `Rejected` for a table that could lose rows."""
        inspector = sa.inspect(self.connection)
        label = self.name if self.schema in (None, inspector.default_schema_name) else f"{self.schema}.{self.name}"
        return Details(label, inspector.get_columns(self.name, self.schema))

    @staticmethod
    def kind(type_: Any, rules: Rules) -> Kind | None:
        """None for a binary type."""
        type_name = type(type_).__name__
        signed = not getattr(type_, "unsigned", False)
        if isinstance(type_, sa.Boolean):
            return Truth()
        if isinstance(type_, sa.Float):
            return Floating(rules.currency, single=type_name in ("REAL", "BINARY_FLOAT"))
        # Before the integers, since Oracle's NUMBER is both.
        if isinstance(type_, sa.Numeric):
            return Exact(rules.currency, type_.precision or 38, type_.scale, signed=signed)
        if isinstance(type_, sa.Integer):
            return Whole(rules.currency, _INTEGER_BITS.get(type_name, 64), signed=signed)
        if isinstance(type_, sa.Date):
            return Day(rules.date_order)
        if isinstance(type_, sa.DateTime):
            return Timestamp(rules.date_order, rules.time_zone, _decimals(type_), keeps_zone=bool(type_.timezone))
        if isinstance(type_, sa.Time) and not type_.timezone:
            return TimeOfDay(_decimals(type_))
        if isinstance(type_, sa.Enum):
            return Choice(type_.enums)
        if isinstance(type_, sa.String):
            return Text(type_.length)
        if isinstance(type_, sa.Uuid):
            return Text()
        is_binary = isinstance(type_, sa.LargeBinary) or "BLOB" in type_name or "BINARY" in type_name
        return None if is_binary else Unknown(type_name)


class OracleCatalog(Catalog):
    @staticmethod
    def kind(type_: Any, rules: Rules) -> Kind | None:
        if type(type_).__name__ == "INTEGER":
            return Exact(rules.currency, 38, 0)
        if type(type_).__name__ == "NUMBER" and type_.precision is None and type_.scale is None:
            # It keeps 38 digits, wherever the mark is.
            return Exact(rules.currency, 38, 18)
        return Catalog.kind(type_, rules)


class SqlServerCatalog(Catalog):
    @staticmethod
    def kind(type_: Any, rules: Rules) -> Kind | None:
        match type(type_).__name__:
            case "TINYINT":
                return Whole(rules.currency, 8, signed=False)
            case "MONEY" | "SMALLMONEY":
                return Exact(rules.currency, 19, 4)
            case "SMALLDATETIME":
                return Unknown("SMALLDATETIME")
            case "DATETIMEOFFSET":
                return Timestamp(rules.date_order, rules.time_zone, _decimals(type_), keeps_zone=True)
            case "CHAR" | "VARCHAR" | "TEXT" if "UTF8" not in (type_.collation or ""):
                return Ascii(type_.length)
        return Catalog.kind(type_, rules)


def _decimals(type_: Any) -> int:
    """Of a second. Only those that the type declares are certain, and Python carries six."""
    return min(getattr(type_, "fsp", None) or getattr(type_, "precision", None) or 0, 6)
