"""SQLite, where a column's declared type only says what a value is turned into."""

from __future__ import annotations

import re
from typing import Any

import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.job.catalogs.standard import Catalog, Details
from sidings_components.job.rules import Rules
from sidings_components.job.values.guarded import SqliteText
from sidings_kit.records.values.dates import Day, TimeOfDay, Timestamp
from sidings_kit.records.values.kinds import Kind, Text, Truth
from sidings_kit.records.values.numbers import Floating, SqliteExact, Whole

_DEFINITION = "SELECT group_concat(sql, ';') FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE"


class SqliteCatalog(Catalog):
    @classmethod
    def find(cls, connection: sa.Connection, schema: str | None, name: str) -> Catalog | None:
        if schema not in (None, "main"):
            raise Rejected(f'SQLite has no schema "{schema}". Give the name of the table alone.')
        # SQLite ignores the case of a name, and SQLAlchemy's reflection does not.
        query = "SELECT name FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')"
        found = connection.exec_driver_sql(query, (name,)).scalar()
        return None if found is None else cls(connection, schema, found)

    def definition(self, *, lock: bool = False) -> str | None:
        """Each of our transactions has locked the whole file already."""
        driver: Any = self.connection.connection.driver_connection
        definition: str | None = driver.execute(_DEFINITION, (self.name,)).fetchone()[0]
        return definition

    def details(self) -> Details:
        definition = (self.definition() or "").upper()
        if definition.startswith("CREATE VIRTUAL") and not re.search(r"\bUSING\s+FTS", definition):
            raise Rejected(f"{self.name} is a virtual table, which may not keep what it is given. Use a plain table.")
        is_strict = re.search(r"\)[\w\s,]*\bSTRICT\b[\w\s,]*(;|$)", definition)
        found = self.connection.exec_driver_sql("SELECT name, upper(type), pk FROM pragma_table_xinfo(?)", (self.name,))
        declared = {name: (type_, key) for name, type_, key in found}
        has_row_id = [type_ for type_, key in declared.values() if key] == ["INTEGER"]
        columns = []
        for each in sa.inspect(self.connection).get_columns(self.name):
            type_, key = declared[each["name"]]
            # In a STRICT table, ANY converts nothing, like a column without a type.
            type_ = "" if is_strict and type_ == "ANY" else type_
            columns.append({**each, "type": type_, "autoincrement": bool(key and has_row_id)})
        return Details(self.name, columns, takes_bulk=not definition.startswith("CREATE VIEW"))

    @staticmethod
    def kind(type_: str, rules: Rules) -> Kind | None:
        name, _, rest = (each.strip() for each in type_.partition("("))
        size, scale, *_ = *map(int, re.findall(r"\d+", rest)), None, None
        decimals = 6 if size is None else size
        if re.search(r"\b(TINY|SMALL|MEDIUM|BIG|U)?(INT(EGER)?|SERIAL)\d*\b", name):
            return Whole(rules.currency, 64)
        if "INT" in name:
            # SQLite looks for these letters first, and finds them in POINT and INTERVAL too.
            return SqliteText()
        if not name or re.search("CHAR|CLOB|TEXT", name):
            return Text(size)
        if "BLOB" in name:
            return None
        if re.search("REAL|FLOA|DOUB", name):
            return Floating(rules.currency)
        if re.search(r"\b(NUM|DEC|CURRENCY)|MONEY", name):
            return SqliteExact(rules.currency, size, scale)
        match name:
            case "BOOL" | "BOOLEAN":
                return Truth()
            case "DATE":
                return Day(rules.date_order)
            case "DATETIME" | "TIMESTAMP":
                return Timestamp(rules.date_order, rules.time_zone, decimals, keeps_zone=False)
            case "TIME":
                return TimeOfDay(decimals)
        return SqliteText(size)
