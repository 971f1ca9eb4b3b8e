"""What the target table is like: its columns as kinds of value, and its keys."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sidings.api import Rejected, suggestion
from sidings_components.job.catalogs.mysql import MysqlCatalog
from sidings_components.job.catalogs.postgresql import PostgresqlCatalog
from sidings_components.job.catalogs.sqlite import SqliteCatalog
from sidings_components.job.catalogs.standard import Catalog, OracleCatalog, SqlServerCatalog
from sidings_components.job.rules import DeclaredColumn, Rules
from sidings_kit.databases.connections import Database, create_table
from sidings_kit.records.values.columns import Column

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
_CATALOGS: dict[str, type[Catalog]] = {
    "sqlite": SqliteCatalog,
    "postgresql": PostgresqlCatalog,
    "mysql": MysqlCatalog,
    "oracle": OracleCatalog,
    "mssql": SqlServerCatalog,
}

# The catalogs deal with the types that SQLAlchemy does not know.
warnings.filterwarnings("ignore", "Did not recognize type|Could not instantiate type", sa.exc.SAWarning)


class NoTable(Rejected):
    """The table is missing, or its SQLite file is, and it was not to be created."""


@dataclass(frozen=True, eq=False)
class Table:
    schema: str | None
    name: str
    dialect: str
    catalog: type[Catalog]
    reflected: Sequence[Any]
    label: str
    """The same however the table was written: receipts carry it."""
    primary_key: Sequence[str] = ()
    unique_keys: Sequence[frozenset[str]] = ()
    """The primary key among them."""
    definition: str | None = None
    """Changes whenever the columns do."""
    takes_bulk: bool = True
    """False where rows must go by plain INSERTs."""
    prefix_keys: frozenset[str] = frozenset()
    """The columns of which a unique key compares only the start."""
    is_stored: bool = True
    """False for the columns that a mapping declares."""

    def columns(self, rules: Rules) -> list[Column]:
        return [self._column(each, rules) for each in self.reflected]

    def _column(self, reflected: Any, rules: Rules) -> Column:
        name, type_ = reflected["name"], reflected["type"]
        has_default = str(reflected.get("default") or "NULL").upper().partition("::")[0] != "NULL"
        is_generated = "computed" in reflected
        is_counted = "identity" in reflected or reflected.get("autoincrement") is True
        kind = None if is_generated else self.catalog.kind(type_, rules)
        nullable = reflected["nullable"] and name not in self.primary_key
        return Column(name, kind, nullable, has_default or is_generated or is_counted)


def _catalog(dialect: str) -> type[Catalog]:
    return _CATALOGS.get(dialect, Catalog)


def declared_table(rules: Rules) -> sa.Table:
    """Raises `DescriptorError`."""
    schema, name = _split(rules.target)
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


def find_table(database: Database, rules: Rules, may_create: bool = True) -> Table:
    """With `may_create` and declared columns, it creates a missing table and its SQLite file. Else raises `NoTable`."""

    def reflect(connection: sa.Connection) -> Table:
        database.require_durability(connection)
        return _reflect(connection, rules.table or "", database.name)

    try:
        if database.lacks_file:
            raise NoTable(f'{database.name} does not exist, so it has no table "{rules.table}". Create it first.')
        return database.transact(reflect)
    except NoTable:
        if not (may_create and rules.column):
            raise
    database.create_file()
    create_table(database, declared_table(rules))
    return database.transact(reflect)


def hold_columns(connection: sa.Connection, table: Table) -> bool:
    """Keeps the table from being altered until the commit, and tells whether it is still as `table` has it.

    After False, roll the transaction back: on PostgreSQL, a table that is gone has aborted it.
    """
    if not table.is_stored:
        return True
    definition = table.catalog(connection, table.schema, table.name).definition(lock=True)
    return definition is not None and definition == table.definition


def _split(written: str) -> tuple[str | None, str]:
    schema, _, name = written.rpartition(".")
    return schema.strip('"`') or None, name.strip('"`')


def _reflect(connection: sa.Connection, written: str, database: str) -> Table:
    inspector, dialect = sa.inspect(connection), connection.dialect.name
    schema, name = _split(written)
    catalog = _catalog(dialect).find(connection, schema, name)
    if catalog is None:
        hint = suggestion(name, inspector.get_table_names(schema))
        raise NoTable(f'{database} has no table "{written}".{hint or " Create it first."}')
    schema, name = catalog.schema, catalog.name
    # First, so that a change in the middle of what follows makes `hold_columns` say no.
    definition = catalog.definition()
    label, columns, takes_bulk, prefix_keys = catalog.details()
    primary_key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    keys = [primary_key]
    if dialect in ("sqlite", "postgresql", "mysql"):
        indexes = inspector.get_indexes(name, schema, include_auto_indexes=True)
        keys += [[column or "" for column in each["column_names"]] for each in indexes if each["unique"]]
    unique_keys = list({frozenset(each) for each in keys if each})
    return Table(
        schema,
        name,
        dialect,
        type(catalog),
        columns,
        label,
        primary_key,
        unique_keys,
        definition,
        takes_bulk,
        prefix_keys,
    )
