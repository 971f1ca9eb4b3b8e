"""What the target table is like: its columns as kinds of value, and its keys."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedColumn

from sidings.api import Rejected, suggestion
from sidings_components.common.databases import Database, create_table
from sidings_components.job.rules import DeclaredColumn, Rules
from sidings_components.job.values.columns import Column
from sidings_components.job.values.dates import Day, TimeOfDay, Timestamp
from sidings_components.job.values.kinds import Choice, Kind, Text, Truth
from sidings_components.job.values.numbers import Exact, Floating, SqliteExact, TruthOrWhole, Whole

_DECLARED = re.compile(r"\s*([A-Z ]+?)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?\s*")
_PLAIN_TYPES: dict[str, type[sa.types.TypeEngine[Any]]] = {
    "TEXT": sa.Text,
    "SMALLINT": sa.SmallInteger,
    "INT": sa.Integer,
    "INTEGER": sa.Integer,
    "BIGINT": sa.BigInteger,
    "DOUBLE": sa.Double,
    "DOUBLE PRECISION": sa.Double,
    "BOOLEAN": sa.Boolean,
    "DATE": sa.Date,
    "TIME": sa.Time,
    "TIMESTAMP": sa.DateTime,
    "DATETIME": sa.DateTime,
}
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INTEGER": 32}
_MYSQL_TEXT_BYTES = {"TINYTEXT": 2**8 - 1, "TEXT": 2**16 - 1, "MEDIUMTEXT": 2**24 - 1}


@dataclass(frozen=True, eq=False)
class Table:
    schema: str | None
    name: str
    dialect: str
    reflected: Sequence[ReflectedColumn]
    primary_key: Sequence[str]
    unique_keys: Sequence[frozenset[str]]
    """The primary key among them."""
    label: str
    """The same however the table was written: receipts carry it."""

    def columns(self, rules: Rules) -> list[Column]:
        return [self._column(each, rules) for each in self.reflected]

    def _column(self, reflected: ReflectedColumn, rules: Rules) -> Column:
        name, type_ = reflected["name"], reflected["type"]
        is_row_id = self.dialect == "sqlite" and list(self.primary_key) == [name] and isinstance(type_, sa.INTEGER)
        has_default = str(reflected.get("default") or "NULL").upper().partition("::")[0] != "NULL"
        is_generated = "computed" in reflected
        is_counted = is_row_id or "identity" in reflected or reflected.get("autoincrement") is True
        kind = None if is_generated else _kind(type_, self.dialect, rules)
        nullable = reflected["nullable"] and name not in self.primary_key
        return Column(name, kind, nullable, has_default or is_generated or is_counted)


def _kind(type_: Any, dialect: str, rules: Rules) -> Kind | None:
    type_name = type(type_).__name__
    signed = not getattr(type_, "unsigned", False)
    if isinstance(type_, sa.Boolean):
        return Truth()
    if isinstance(type_, sa.Integer):
        whole = TruthOrWhole if type_name == "TINYINT" and getattr(type_, "display_width", 0) == 1 else Whole
        return whole(rules.currency, 64 if dialect == "sqlite" else _INTEGER_BITS.get(type_name, 64), signed=signed)
    if isinstance(type_, sa.Float):
        if dialect == "mysql" and type_.scale is not None:
            return Exact(rules.currency, type_.precision, type_.scale, signed=signed)
        return Floating(rules.currency, single=(dialect, type_name) in (("postgresql", "REAL"), ("mysql", "FLOAT")))
    if isinstance(type_, sa.Numeric):
        if dialect == "sqlite":
            return SqliteExact(rules.currency, type_.precision, type_.scale)
        return Exact(rules.currency, type_.precision, type_.scale, signed=signed)
    if type_name == "MONEY":
        return Exact(rules.currency, 18, 2)
    if isinstance(type_, sa.Date):
        return Day(rules.date_order)
    if isinstance(type_, sa.DateTime):
        precision = _second_decimals(type_, dialect)
        return Timestamp(rules.date_order, rules.time_zone, precision, keeps_zone=bool(type_.timezone))
    if isinstance(type_, sa.Time) and not type_.timezone:
        return TimeOfDay(_second_decimals(type_, dialect))
    if isinstance(type_, sa.Enum):
        return Choice(type_.enums)
    if isinstance(type_, sa.String):
        return Text(type_.length, _MYSQL_TEXT_BYTES.get(type_name) if dialect == "mysql" else None)
    is_binary = re.search("BLOB|BINARY|BYTEA", type_name) or (dialect, type_name) == ("mysql", "BIT")
    return None if is_binary else Text()


def _second_decimals(type_: Any, dialect: str) -> int:
    declared = getattr(type_, "fsp" if dialect == "mysql" else "precision", None)
    return int(declared) if declared is not None else 0 if dialect == "mysql" else 6


def declared_table(rules: Rules) -> sa.Table:
    """Raises `DescriptorError`."""
    schema, name = _split(rules.table or "")
    names = [each.name for each in rules.column]
    for each in rules.column:
        if names.count(each.name) > 1:
            raise each.error("name", f'the column "{each.name}" is declared twice.')
    for key in rules.key:
        if key not in names:
            raise rules.error("key", f'the key "{key}" is not a declared column.{suggestion(key, names)}')
    columns = [
        sa.Column(each.name, _declared_type(each), nullable=not each.required and each.name not in rules.key)
        for each in rules.column
    ]
    for column in columns:
        column.autoincrement = False
    options: dict[str, Any] = {"schema": schema, "mysql_engine": "InnoDB", "mysql_charset": "utf8mb4"}
    return sa.Table(name, sa.MetaData(), *columns, sa.PrimaryKeyConstraint(*rules.key), **options)


def _declared_type(column: DeclaredColumn) -> sa.types.TypeEngine[Any]:
    found = _DECLARED.fullmatch(column.type.upper())
    match found.groups() if found else None:
        case ("VARCHAR" | "CHAR" as name, str(length), None):
            return (sa.VARCHAR if name == "VARCHAR" else sa.CHAR)(int(length))
        case ("DECIMAL" | "NUMERIC", str(precision), scale):
            return sa.DECIMAL(int(precision), int(scale or 0))
        case (str(name), None, None) if name in _PLAIN_TYPES:
            return _PLAIN_TYPES[name]()
    known = ", ".join(["VARCHAR(n)", "CHAR(n)", "DECIMAL(p, s)", *_PLAIN_TYPES])
    raise column.error("type", f'"{column.type}" is not a type. Use one of: {known}.')


def find_table(database: Database, rules: Rules) -> Table:
    """Creates it if it is missing and its columns are declared."""

    def reflect(connection: sa.Connection) -> Table:
        return _reflect(connection, rules.table or "", database.name)

    try:
        return database.transact(reflect)
    except _NoTable:
        if not rules.column:
            raise
    create_table(database, declared_table(rules))
    return database.transact(reflect)


class _NoTable(Rejected):
    pass


def _split(written: str) -> tuple[str | None, str]:
    schema, _, name = written.rpartition(".")
    return schema.strip('"`') or None, name.strip('"`')


def _reflect(connection: sa.Connection, written: str, database: str) -> Table:
    inspector, dialect = sa.inspect(connection), connection.dialect.name
    schema, name = _split(written)
    if dialect == "sqlite" and schema not in (None, "main"):
        raise Rejected(f'SQLite has no schema "{schema}". Give the name of the table alone.')
    if dialect == "sqlite":
        # SQLite ignores the case of a name, and SQLAlchemy's reflection does not.
        known = [*inspector.get_table_names(), *inspector.get_view_names()]
        name = next((each for each in known if each.encode().lower() == name.encode().lower()), name)
    if dialect == "postgresql" and not inspector.has_table(name, schema):
        # PostgreSQL puts a name in lower case when its CREATE TABLE does not quote it.
        folded = _split(written.lower())
        schema, name = folded if inspector.has_table(folded[1], folded[0]) else (schema, name)
    if not inspector.has_table(name, schema):
        hint = suggestion(name, inspector.get_table_names(schema))
        raise _NoTable(f'{database} has no table "{written}".{hint or " Create it first."}')
    if dialect == "mysql":
        _refuse_without_rollback(connection, schema, name)
    primary_key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    keys = [primary_key]
    if dialect in ("sqlite", "postgresql", "mysql"):
        indexes = inspector.get_indexes(name, schema, include_auto_indexes=True)
        keys += [[column or "" for column in each["column_names"]] for each in indexes if each["unique"]]
    label = name if schema in (None, inspector.default_schema_name) else f"{schema}.{name}"
    unique_keys = list({frozenset(each) for each in keys if each})
    columns = inspector.get_columns(name, schema)
    for each in columns:
        if type(each["type"]).__name__ == "DOMAIN":
            each["type"] = _behind_domain(connection, each["type"])
    return Table(schema, name, dialect, columns, primary_key, unique_keys, label)


def _behind_domain(connection: sa.Connection, domain: Any) -> Any:
    """SQLAlchemy leaves out the length and scale of a domain's type, and PostgreSQL would round to them."""
    while type(domain.data_type).__name__ == "DOMAIN":
        domain = domain.data_type
    name = connection.dialect.identifier_preparer.format_type(domain)  # type: ignore[attr-defined]
    query = sa.text("SELECT format_type(typbasetype, typtypmod) FROM pg_type WHERE oid = to_regtype(:name)")
    sizes = [int(each) for each in re.findall(r"-?\d+", connection.scalar(query, {"name": name}))]
    type_ = domain.data_type
    for attribute, size in zip(
        ["length"] if isinstance(type_, sa.String) else ["precision", "scale"], sizes, strict=False
    ):
        setattr(type_, attribute, size)
    return type_


def _refuse_without_rollback(connection: sa.Connection, schema: str | None, name: str) -> None:
    engine, transactions = connection.execute(
        sa.text(
            "SELECT engine, transactions FROM information_schema.tables LEFT JOIN information_schema.engines"
            " USING (engine) WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name"
        ),
        {"schema": schema, "name": name},
    ).one()
    if engine is None:
        raise Rejected(f"{name} is a view, which may not be able to roll back. Name the table behind it.")
    if transactions != "YES":
        raise Rejected(
            f"The table {name} uses {engine}, which cannot roll back, so a file could be left half loaded. "
            f"Run: ALTER TABLE {name} ENGINE=InnoDB"
        )
