"""MySQL and MariaDB."""

from __future__ import annotations

import re
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.job.catalogs.standard import Catalog, Details
from sidings_components.job.rules import Rules
from sidings_components.job.values.guarded import Json, Unknown
from sidings_components.job.values.mysql import Instant, Members, ScaledFloating, ShortFloating, Year
from sidings_kit.records.values.kinds import Kind, Text
from sidings_kit.records.values.numbers import Floating, TruthOrWhole

_NO_SUCH_TABLE = 1146
_TEXT_BYTES = {"TINYTEXT": 2**8 - 1, "TEXT": 2**16 - 1, "MEDIUMTEXT": 2**24 - 1}
_THIS_TABLE = "table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name"


class MysqlCatalog(Catalog):
    def definition(self, *, lock: bool = False) -> str | None:
        driver: Any = self.connection.connection.driver_connection
        try:
            with closing(driver.cursor()) as cursor:
                if lock:
                    # It takes an INSERT's lock, and needs no right but an INSERT's.
                    cursor.execute(f"EXPLAIN INSERT IGNORE INTO {self.quoted} () VALUES ()")
                cursor.execute(f"SHOW CREATE TABLE {self.quoted}")
                return re.sub(r" AUTO_INCREMENT=\d+", "", cursor.fetchone()[1])
        except driver.Error as error:
            if error.args[0] != _NO_SUCH_TABLE:
                raise
            return None

    def details(self) -> Details:
        self._refuse_without_rollback()
        details = super().details()
        for each in details.columns:
            if isinstance(each["type"], sa.types.NullType):
                names = self._ask(f"SELECT column_name, data_type FROM information_schema.columns WHERE {_THIS_TABLE}")
                each["type"] = dict(names)[each["name"]].upper()
        prefixes = self._ask(
            f"SELECT column_name FROM information_schema.statistics WHERE {_THIS_TABLE} AND NOT non_unique AND sub_part"
        )
        return details._replace(prefix_keys=frozenset(name for (name,) in prefixes))

    def _refuse_without_rollback(self) -> None:
        [(engine, transactions)] = self._ask(
            "SELECT engine, transactions FROM information_schema.tables LEFT JOIN information_schema.engines"
            f" USING (engine) WHERE {_THIS_TABLE}"
        )
        if engine is None:
            raise Rejected(f"{self.name} is a view, which may not be able to roll back. Name the table behind it.")
        if transactions != "YES":
            raise Rejected(
                f"The table {self.name} uses {engine}, which cannot roll back, so a file could be left half loaded. "
                f"Run: ALTER TABLE {self.name} ENGINE=InnoDB"
            )

    def _ask(self, query: str) -> list[Any]:
        return list(self.connection.execute(sa.text(query), {"schema": self.schema, "name": self.name}))

    @staticmethod
    def kind(type_: Any, rules: Rules) -> Kind | None:
        """A type that SQLAlchemy does not know comes as its name."""
        signed = not getattr(type_, "unsigned", False)
        match name := type_ if isinstance(type_, str) else type(type_).__name__:
            case "TINYINT" if type_.display_width == 1:
                return TruthOrWhole(rules.currency, 8, signed=signed)
            case "FLOAT" | "DOUBLE" if type_.scale is not None:
                single = name == "FLOAT"
                return ScaledFloating(rules.currency, type_.precision, type_.scale, single=single, signed=signed)
            case "FLOAT":
                return ShortFloating(rules.currency, single=True)
            case "DOUBLE":
                return Floating(rules.currency)
            case "TIMESTAMP" if rules.time_zone:
                return Instant(rules.date_order, rules.time_zone, type_.fsp or 0, keeps_zone=True)
            case "YEAR":
                return Year()
            case "SET":
                return Members(type_.values)
            case "TINYTEXT" | "TEXT" | "MEDIUMTEXT":
                return Text(None, _TEXT_BYTES[name])
            case "JSON":
                return Json(has_exact_numbers=False)
            case "UUID" | "INET4" | "INET6":
                return Text()
            case "BIT":
                return None
        return Unknown(name) if isinstance(type_, str) else Catalog.kind(type_, rules)
