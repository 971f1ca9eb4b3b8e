"""Finds writes that a rollback would not undo: those to MyISAM tables and the like, on MySQL and MariaDB."""

import re
import time
from collections import defaultdict

import sqlalchemy as sa

from sidings_components.sql import syntax

_KNOWN_SECONDS = 10.0
_TABLES = sa.text("""
SELECT table_name FROM information_schema.tables JOIN information_schema.engines USING (engine)
WHERE transactions = 'NO' AND table_schema = COALESCE(NULLIF(:schema, ''), DATABASE())""")
_DEFINITIONS = """
SELECT table_name, view_definition FROM information_schema.views WHERE table_schema = DATABASE()
UNION ALL SELECT event_object_table, action_statement FROM information_schema.triggers WHERE trigger_schema = DATABASE()
UNION ALL SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = DATABASE()"""


class UntransactedTables:
    """It goes by names alone, so it also finds a table that is only read."""

    def __init__(self) -> None:
        self._since = float("-inf")
        self._tables: dict[str, list[str]] = {}
        """By schema, where "" is the connection's own."""
        self._definitions: dict[str, set[str]] | None = None

    def reached_by(self, connection: sa.Connection, sql: str) -> str | None:
        """One that the SQL names, itself or through views, triggers and routines."""
        if connection.dialect.name != "mysql":
            return None
        if time.monotonic() - self._since > _KNOWN_SECONDS:
            self._since, self._tables, self._definitions = time.monotonic(), {}, None
        schemas = {"", *re.findall(r"\b(\w+)`?\.`?[^\W\d]", syntax.without_texts(sql))}
        tables = [table for schema in schemas for table in self._tables_in(connection, schema)]
        if not tables:
            return None
        definitions = self._definitions = _definitions(connection) if self._definitions is None else self._definitions
        reached, added = set[str](), _words(syntax.without_texts(sql))
        while added:
            reached |= added
            added = {word for name in added for word in definitions.get(name, ())} - reached
        return next((table for table in tables if _words(table) <= reached), None)

    def _tables_in(self, connection: sa.Connection, schema: str) -> list[str]:
        """One schema at a time, because the server opens every table that it lists."""
        if (tables := self._tables.get(schema)) is None:
            tables = self._tables[schema] = list(connection.scalars(_TABLES, {"schema": schema}))
        return tables


def _definitions(connection: sa.Connection) -> dict[str, set[str]]:
    """The words in the view or routine of each name, or in the triggers of that table."""
    definitions = defaultdict[str, set[str]](set)
    for name, definition in connection.exec_driver_sql(_DEFINITIONS):
        definitions[name.lower()] |= _words(definition or "")
    return definitions


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))
