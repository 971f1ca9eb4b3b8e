"""Makes the temporary table `incoming`, anew for each load."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from sidings_components.job.catalogs.sqlite import SqliteCatalog
from sidings_components.job.catalogs.standard import Catalog
from sidings_components.job.rules import Rules
from sidings_components.job.tables import Table, declared_table

INCOMING = "incoming"
REJECTED = "sidings_rejected"
LINE = "sidings_line"

_SCHEMAS = {"sqlite": "temp", "postgresql": "pg_temp"}
_MYSQL_COLLATIONS = sa.text(
    "SELECT table_name, column_name, collation_name FROM information_schema.columns"
    " WHERE table_schema = DATABASE() AND table_name IN :names AND collation_name IS NOT NULL"
).bindparams(sa.bindparam("names", expanding=True))
_SQLITE_COLLATION = re.compile(r"""[(,]\s*["`\[]?(\w+)["`\]]?\s[^,]*?\bCOLLATE\s+"?(\w+)""", re.IGNORECASE)


def declared_columns(rules: Rules, dialect: sa.Dialect) -> Table:
    """For a job with no table: what its files are read against, under the job's name."""
    is_sqlite = dialect.name == "sqlite"
    columns = []
    for each in declared_table(rules).columns:
        type_ = _wide_types(dialect.name).get(type(each.type), each.type)
        sql = type_.compile(dialect)
        column = {"name": str(each.name), "nullable": each.nullable, "sql": sql}
        columns.append(column | {"type": sql if is_sqlite else type_})
    catalog = SqliteCatalog if is_sqlite else Catalog
    return Table(None, INCOMING, dialect.name, catalog, columns, rules.target, is_stored=False)


def _wide_types(dialect: str) -> dict[type, Any]:
    """Wider than in a table that a job creates, since only the statements know what the targets keep."""
    if dialect == "postgresql":
        from sqlalchemy.dialects import postgresql

        return {sa.DateTime: postgresql.TIMESTAMP(precision=6), sa.Time: postgresql.TIME(precision=6)}
    if dialect == "mysql":
        from sqlalchemy.dialects import mysql

        return {sa.DateTime: mysql.DATETIME(fsp=6), sa.Time: mysql.TIME(fsp=6), sa.Text: mysql.LONGTEXT()}
    return {}


def create(connection: sa.Connection, table: Table, columns: Sequence[str], words: Sequence[str]) -> Table:
    """With these columns of `table`. `words` are those of the job's SQL, among which are the targets' names."""
    if table.dialect == "mysql":
        drop(connection)  # There it outlives a rollback.
    quote = connection.dialect.identifier_preparer.quote_identifier
    if table.is_stored:
        source = ".".join(quote(each) for each in (table.schema, table.name) if each)
        line = f"{2**62} AS {LINE}"  # A number that only a BIGINT holds.
        _create(connection, INCOMING, query=f"SELECT {', '.join(map(quote, columns))}, {line} FROM {source} LIMIT 0")
    else:
        collations = _collations(connection, table, words)
        definitions = [f"{quote(each['name'])} {each['sql']}{collations[each['name']]}" for each in table.reflected]
        # In SQLite that is the row's own id, which costs nothing.
        line = f"{LINE} {'INTEGER PRIMARY KEY' if table.dialect == 'sqlite' else 'BIGINT'}"
        _create(connection, INCOMING, f"({', '.join(definitions)}, {line})")
    _create(connection, REJECTED, f"({LINE} BIGINT, rule_number INTEGER, PRIMARY KEY ({LINE}, rule_number))")
    return replace(table, schema=_SCHEMAS.get(table.dialect), name=INCOMING, takes_bulk=True)


def drop(connection: sa.Connection) -> None:
    """Never a table of the user's that has the same name."""
    schema = _SCHEMAS.get(connection.dialect.name)
    for name in (INCOMING, REJECTED):
        connection.exec_driver_sql(
            f"DROP TABLE {schema}.{name}" if schema else f"DROP TEMPORARY TABLE IF EXISTS {name}"
        )


def _create(connection: sa.Connection, name: str, definitions: str = "", query: str = "") -> None:
    options = "ENGINE=InnoDB CHARSET=utf8mb4" if connection.dialect.name == "mysql" else ""
    connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {name} {definitions} {options} {query and f'AS {query}'}")


def _collations(connection: sa.Connection, table: Table, words: Sequence[str]) -> Mapping[str, str]:
    """Each column's COLLATE clause, so that a rule and a join compare it alike. PostgreSQL sees to that by itself.

    A column takes after its namesake in the first table named. Others take what is usual there, if that is Unicode.
    """
    found: list[Any] = []
    if table.dialect == "mysql":
        found = list(connection.execute(_MYSQL_COLLATIONS, {"names": list(set(words))}))
    elif table.dialect == "sqlite":
        tables = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        found = [(name, *each) for name, sql in tables for each in _SQLITE_COLLATION.findall(sql)]
    order = [each.lower() for each in words]
    found = sorted((each for each in found if each[0].lower() in order), key=lambda each: order.index(each[0].lower()))
    namesakes = {column.lower(): collation for _, column, collation in reversed(found)}
    counts = Counter(collation for _, _, collation in found if collation.startswith("utf8mb4"))
    usual = max(counts, key=counts.__getitem__, default=None)
    clauses = {}
    for each in table.reflected:
        collation = namesakes.get(each["name"].lower(), usual)
        clauses[each["name"]] = f" COLLATE {collation}" if collation and re.search("CHAR|TEXT", each["sql"]) else ""
    return clauses
