"""Finds writes that a rollback would not undo: those to MyISAM tables and the like, on MySQL and MariaDB."""

import re
import time
from collections import defaultdict

import sqlalchemy as sa

_KNOWN_SECONDS = 10.0
_OURS = "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
_TABLES = f"""
SELECT table_schema, table_name, table_schema = DATABASE() FROM information_schema.tables
JOIN information_schema.engines USING (engine) WHERE transactions = 'NO' AND table_schema {_OURS}"""
_DEFINITIONS = """
SELECT table_name, view_definition FROM information_schema.views WHERE table_schema = DATABASE()
UNION ALL SELECT event_object_table, action_statement FROM information_schema.triggers WHERE trigger_schema = DATABASE()
UNION ALL SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = DATABASE()"""


class UntransactedTables:
    """It goes by names alone, so it also finds a table that is only read."""

    def __init__(self) -> None:
        self._known: tuple[float, dict[str, set[str]], dict[str, set[str]]] = (float("-inf"), {}, {})

    def reached_by(self, connection: sa.Connection, sql: str) -> str | None:
        """One that the SQL names, itself or through views, triggers and routines."""
        if connection.dialect.name != "mysql":
            return None
        if time.monotonic() - self._known[0] > _KNOWN_SECONDS:
            self._known = (time.monotonic(), *_look_up(connection))
        _, tables, definitions = self._known
        if not tables:
            return None
        reached, added = set[str](), _words(sql)
        while added:
            reached |= added
            added = {word for name in added for word in definitions.get(name, ())} - reached
        return next((table for table, words in tables.items() if words <= reached), None)


def _look_up(connection: sa.Connection) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The words that name each such table, and those in the definitions that belong to each name."""
    listed = connection.exec_driver_sql(_TABLES)
    tables = {
        f"{schema}.{name}": _words(name if is_default else f"{schema} {name}") for schema, name, is_default in listed
    }
    definitions = defaultdict[str, set[str]](set)
    for name, definition in connection.exec_driver_sql(_DEFINITIONS) if tables else ():
        definitions[name.lower()] |= _words(definition or "")
    return tables, definitions


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))
