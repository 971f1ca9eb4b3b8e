"""PostgreSQL. Its own catalog gives the types, since SQLAlchemy leaves out sizes to which the server would round."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.job.catalogs.standard import Catalog, Details
from sidings_components.job.rules import Rules
from sidings_components.job.values.guarded import Json
from sidings_components.job.values.postgresql import Duration, Elements, Money, ReadBack, ZonedTime
from sidings_kit.databases.receipts import RECEIPTS
from sidings_kit.records.values.dates import Day, TimeOfDay, Timestamp
from sidings_kit.records.values.kinds import Choice, Kind, Text, Truth
from sidings_kit.records.values.numbers import Exact, Floating, Whole

# The server refuses what these cannot keep.
_KEPT_AS_GIVEN = {"text", "citext", "json", "xml", "uuid", "inet", "cidr", "macaddr", "macaddr8", "bit", "varbit"}
_NO_SUCH_TABLE = ("42P01", "3F000")

_DEFINITION = """
SELECT concat_ws(' ', oid, relpersistence, relrowsecurity, current_setting('lc_monetary'),
    ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid AND indisunique ORDER BY 1),
    ARRAY(SELECT (attname, atttypid, atttypmod, attnotnull, atthasdef, attidentity, attgenerated)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum))
FROM pg_class c WHERE oid = to_regclass({})"""
_TABLE = """
SELECT nspname, pg_table_is_visible(c.oid), nspname = current_schema(), relkind = 'v' OR row_security_active(c.oid)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(%s)"""
# The receipts, the table, its partitions, and the tables behind a view.
_NOT_DURABLE = """
WITH RECURSIVE parts(oid) AS (
    SELECT unnest(ARRAY[to_regclass(%s), to_regclass(%s)])::oid
    UNION SELECT part FROM parts, LATERAL (
        SELECT inhrelid FROM pg_inherits JOIN pg_class c ON c.oid = inhparent
        WHERE inhparent = parts.oid AND relkind = 'p'
        UNION ALL SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
        WHERE ev_class = parts.oid AND ev_type = '1' AND refclassid = 'pg_class'::regclass) AS behind(part))
SELECT oid::regclass::text, relkind = 'f' FROM parts JOIN pg_class USING (oid)
WHERE relkind = 'f' OR (relkind = 'r' AND relpersistence <> 'p')"""
_COLUMNS = "SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0"
_TYPE = """
SELECT typname, format_type(t.oid, %s), typbasetype, typtypmod,
    CASE WHEN typinput = 'array_in'::regproc THEN typelem ELSE (
        SELECT rngsubtype FROM pg_range r WHERE t.oid::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid')) END,
    ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
FROM pg_type t WHERE t.oid = %s::oid"""


class Type(NamedTuple):
    """A column's type or, for a domain, the type behind it."""

    name: str
    sql: str
    """With its sizes, as in numeric(5,2)[]."""
    element: Type | None = None
    """Of an array or a range."""
    labels: tuple[str, ...] = ()
    """Of an enum."""
    money: tuple[int, str] = (2, ".")
    """The decimals and the decimal mark that `lc_monetary` gives to money."""


class PostgresqlCatalog(Catalog):
    @classmethod
    def find(cls, connection: sa.Connection, schema: str | None, name: str) -> Catalog | None:
        # PostgreSQL puts a name in lower case when its CREATE TABLE does not quote it.
        return super().find(connection, schema, name) or super().find(
            connection, schema and schema.lower(), name.lower()
        )

    def definition(self, *, lock: bool = False) -> str | None:
        from psycopg.sql import quote

        driver: Any = self.connection.connection.driver_connection
        # It takes an INSERT's lock and, unlike LOCK TABLE, needs no right but an INSERT's.
        locking = f"EXPLAIN INSERT INTO {self.quoted} DEFAULT VALUES;" if lock else ""
        try:
            cursor = driver.execute(locking + _DEFINITION.format(quote(self.quoted, driver)))
        except driver.Error as error:
            if error.sqlstate not in _NO_SUCH_TABLE:
                raise
            return None
        cursor.nextset()
        return str(row[0]) if (row := cursor.fetchone()) else None

    def details(self) -> Details:
        self._refuse_if_not_durable()
        columns = sa.inspect(self.connection).get_columns(self.name, self.schema)
        ids = {name: (oid, modifier) for name, oid, modifier in self._ask(_COLUMNS, self.quoted)}
        types = {each: self._type(*each) for each in {ids[column["name"]] for column in columns}}
        [(schema, is_visible, is_first, refuses_copy)] = self._ask(_TABLE, self.quoted)
        label = self.name if is_first else self._label(f"{schema}.{self.name}", is_visible)
        return Details(label, [{**each, "type": types[ids[each["name"]]]} for each in columns], not refuses_copy)

    def _label(self, qualified: str, is_visible: bool) -> str:
        """A table further down the search path has two names. Its receipts keep the one that they began with."""
        if not is_visible:
            return qualified
        # The search reads all receipts, and its answer does not change.
        known = self.connection.info.setdefault("labels in receipts", {})
        if qualified not in known and sa.inspect(self.connection).has_table(RECEIPTS.name):
            query = sa.select(RECEIPTS.c.target).where(
                RECEIPTS.c.target.in_([self.name, qualified]), RECEIPTS.c.sha256 != ""
            )
            known[qualified] = set(self.connection.scalars(query.distinct()))
        used = known.get(qualified, ())
        return qualified if qualified in used and (self.schema or self.name not in used) else self.name

    def _refuse_if_not_durable(self) -> None:
        for name, is_foreign in self._ask(_NOT_DURABLE, self.quoted, RECEIPTS.name):
            if is_foreign:
                raise Rejected(
                    f"{name} is a foreign table, whose rows cannot commit together with their receipt. "
                    "Load into the database that holds it."
                )
            raise Rejected(
                f"The table {name} is UNLOGGED or temporary, so a crash of the server would empty it. "
                f"Run: ALTER TABLE {name} SET LOGGED"
            )

    def _type(self, oid: int, modifier: int) -> Type:
        [(name, sql, base, base_modifier, element, labels)] = self._ask(_TYPE, modifier, oid)
        if base:
            return self._type(base, base_modifier)
        if name == "money":
            [(scale, sample)] = self._ask("SELECT scale(1::money::numeric), 1.5::money::text")
            return Type(name, sql, money=(scale, mark[1] if (mark := re.search(r"1(\D+)5", sample)) else "."))
        return Type(name, sql, self._type(element, modifier) if element else None, tuple(labels))

    def _ask(self, query: str, *values: object) -> list[Any]:
        driver: Any = self.connection.connection.driver_connection
        return list(driver.execute(query, values))

    @staticmethod
    def kind(type_: Type, rules: Rules) -> Kind | None:
        if type_.labels:
            return Choice(type_.labels)
        if type_.element:
            element = PostgresqlCatalog.kind(type_.element, rules)
            if isinstance(element, Choice) or element == Text() or type_.element.name == "bpchar":
                return Text()
            if element and not isinstance(element, Text):
                return Elements(element, rules.date_order)
        size, scale, *_ = *map(int, re.findall(r"(?<=[(,])-?\d+", type_.sql)), None, None
        decimals = 6 if size is None else size
        match type_.name:
            case "bool":
                return Truth()
            case "int2" | "int4" | "int8":
                return Whole(rules.currency, 8 * int(type_.name[-1]))
            case "numeric":
                return Exact(rules.currency, size, scale)
            case "float4" | "float8":
                return Floating(rules.currency, single=type_.name == "float4")
            case "money":
                return Money(rules.currency, *type_.money)
            case "date":
                return Day(rules.date_order)
            case "timestamp" | "timestamptz":
                return Timestamp(rules.date_order, rules.time_zone, decimals, keeps_zone=type_.name == "timestamptz")
            case "time":
                return TimeOfDay(decimals)
            case "timetz":
                return ZonedTime(decimals)
            case "interval" if re.fullmatch(r"interval( day to second)?(\(\d\))?", type_.sql):
                return Duration(decimals)
            case "varchar" | "bpchar":
                return Text(size)
            case "name":
                return Text(None, 63)
            case "jsonb":
                return Json()
            case "bytea":
                return None
        return Text() if type_.name in _KEPT_AS_GIVEN else ReadBack(sql_type=type_.sql)
