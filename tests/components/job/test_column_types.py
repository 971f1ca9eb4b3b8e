"""Every column type of each database, with values at its edges: each comes back the same, or is refused."""

import csv
import io
from typing import NamedTuple

import pytest
from sqlalchemy.dialects import mssql, oracle

from sidings.api import Rejected
from sidings_components.job.catalogs.standard import OracleCatalog, SqlServerCatalog
from sidings_components.job.rules import Rules
from sidings_kit.records.values.columns import Column, ColumnReader, Conventions
from sidings_kit.records.values.kinds import Unfit

pytestmark = pytest.mark.filterwarnings("ignore:Did not recognize type")


class Case(NamedTuple):
    types: str
    """Parted by bars."""
    kept: list
    """Each is a cell, or a cell with the way in which the database writes the same value."""
    refused: tuple = ()


def whole(types, lowest, highest):
    return Case(types, [str(lowest), str(highest)], (str(lowest - 1), str(highest + 1), "1.5"))


TEXTS = ["00123", "1e3", " a\t\\N'\"%s 😀"]
UUID = "123e4567-e89b-12d3-a456-426614174000"
DATE = Case("DATE", ["1000-01-01", "9999-12-31", ("03/04/2026", "2026-04-03")], ("2026-02-30", "2026-01-01 00:00:01"))
DOUBLE = (["0.1", "123456.789012345"], ("0.12345678901234567891", "1e999", "1e-999", "NaN"))

SQLITE = [
    whole("INTEGER|INT|TINYINT|SMALLINT|MEDIUMINT|BIGINT|INT2|INT8|UNSIGNED BIG INT", -(2**63), 2**63 - 1),
    Case("TEXT|CLOB|VARCHAR|NVARCHAR(50)|VARYING CHARACTER(50)|", TEXTS),
    Case("CHAR(3)|NCHAR(3)|VARCHAR(3)|CHARACTER(3)", ["007", "é😀 "], ("abcd",)),
    Case("REAL|FLOAT|DOUBLE|DOUBLE PRECISION", *DOUBLE),
    Case("NUMERIC|DECIMAL|NUMBER|MONEY", ["4.99", "9223372036854775807"], ("1234567890123456.5", "9" * 20, "x")),
    Case("DECIMAL(5,2)", ["-999.99"], ("4.999", "1000")),
    Case("BOOLEAN|BOOL", [("yes", "1"), "0"], ("2",)),
    DATE,
    Case("DATETIME|TIMESTAMP", ["2026-12-14 23:59:59.999999"], ("2026-12-14 23:59:59.9999999",)),
    Case("TIME", ["23:59:59.999999"], ("24:00:01", "12:00+02:00")),
    Case(
        "STRING|JSON|JSONB|UUID|ANY|POINT|INTERVAL|ENUM",
        [UUID, '{"a": 1}', "123", "-4.5", "0x10", "1,5", "0.0001"],
        ("00123", "1e3", "4.50", "1.0", " 7", "+7", "-0", ".5", "9" * 19, "0.00001", "0.1234567890123456789"),
    ),
    Case("BLOB", [], ("a",)),
]

POSTGRESQL = [
    whole("int2", -(2**15), 2**15 - 1),
    whole("int4", -(2**31), 2**31 - 1),
    whole("int8", -(2**63), 2**63 - 1),
    Case("numeric", ["9" * 60 + "." + "9" * 60], ("NaN",)),
    Case("numeric(5,2)|amount|nested_amount", ["-999.99"], ("4.999", "1000")),
    Case("numeric(3,-1)", ["9990"], ("15",)),
    Case("float4", ["0.1", "123456"], ("16777217", "1e39", "1e-46")),
    Case("float8", *DOUBLE),
    Case("money", [("4,99", "$4.99")], ("4.999", "9" * 18)),
    Case("bool", [("yes", "t")], ("2",)),
    Case("text|varchar|bpchar", TEXTS),
    Case("varchar(3)|char(3)", ["é😀a"], ("abcd", "abc ")),
    Case("name", ["a" * 63], ("a" * 64, "é" * 32)),
    Case('"char"', ["a"], ("ab", "é")),
    DATE,
    Case("timestamp", ["2026-12-14 23:59:59.999999"], ("2026-12-14 23:59:59.9999999", "2026-12-14 12:00Z")),
    Case("timestamptz(0)", [("2026-12-14 12:00+02:00", "2026-12-14 10:00:00+00")], ("2026-12-14 12:00:00.5Z",)),
    Case("time(1)", ["23:59:59.9"], ("23:59:59.99", "12:00+02:00")),
    Case("timetz(0)", ["12:00:01-02:30"], ("12:00:01.5+02", "12:00:01")),
    Case(
        "interval",
        ["1 year 2 mons 00:00:00.000001", ("1.5 hours", "01:30:00"), ("PT0.5S", "00:00:00.5")],
        ("00:00:00.0000001", "0.1 years", "P0.1Y", "0.5 microseconds"),
    ),
    Case("interval(0)", [("90 minutes", "01:30:00")], ("00:00:01.5", "1500 ms", "1.001 hours")),
    Case("interval year|interval day", [], ("1 year 2 mons 1 day 03:00:00",)),
    Case("uuid", [UUID], ("1",)),
    Case("json", ['{"a":1.10, "a":2}'], ("{",)),
    Case("jsonb", ['{"a": 0.10000000000000000001}'], ('[{"a": 1, "a": 2}]', "{", "NaN", "[" * 100_000)),
    Case("xml", ["<a  b='1'/>"], ("<a>",)),
    Case("inet", ["10.1.2.3/8", "::1"], ("10.1.2.256",)),
    Case("cidr", ["10.0.0.0/8"], ("10.1.2.3/8",)),
    Case("macaddr", ["08:00:2b:01:02:03"], ("08:00",)),
    Case("macaddr8", ["08:00:2b:01:02:03:04:05"], ("08:00",)),
    Case("bit(3)|varbit(3)", ["101"], ("1011", "2")),
    Case("size", ["S"], ("s",)),
    Case("bytea", [], ("a",)),
    Case("text[]", ['{a,"b c",NULL,007}']),
    Case("size[]", ["{S,M}"], ("{L}",)),
    Case("varchar(3)[]", [('{"abc", d}', "{abc,d}")], ("{abcd}", '{"abc "}')),
    Case("char(3)[]", [("{a}", '{"a  "}')], ("{abcd}",)),
    Case("name[]", ["{a}"], ("{" + "a" * 64 + "}",)),
    Case("int4[]", ["{{1,2},{3,NULL}}", "{}"], ("{1.5}", '{"1,234"}')),
    Case("numeric(5,2)[]|amount[]", [("{4.9, 1}", "{4.90,1.00}")], ("{4.999}", '{"4.999"}', "{4.9\\99}")),
    Case("float4[]", ["{0.1}"], ("{16777217}",)),
    Case("date[]", [("{03/04/2026}", "{2026-04-03}")], ("{04/13/2026}", "{today}")),
    Case("timestamp(0)[]", ['{"2026-12-14 12:00:00"}'], ('{"2026-12-14 12:00:00.5"}',)),
    Case("interval(0)[]", [("{1 hour}", "{01:00:00}")], ("{00:00:01.5}",)),
    Case("jsonb[]", ['{"{\\"a\\": 1}"}'], ('{"{\\"a\\": 1, \\"a\\": 2}"}',)),
    Case("int4range|int8range", ["[1,5)", "empty", "(,5)"], ("[1.5,2)",)),
    Case("numrange", ["[1.25,5]"]),
    Case("daterange", [("[03/04/2026,05/04/2026]", "[2026-04-03,2026-04-06)")], ("[2026-04-03 12:00,)",)),
    Case("tsrange", ['["2026-12-14 12:00:00",infinity)'], ("[2026-12-14 12:00Z,)",)),
    Case("tstzrange", [("[2026-12-14 12:00+02:00,)", '["2026-12-14 10:00:00+00",)')], ("[2026-12-14 12:00,)",)),
    Case("int4multirange|int8multirange|nummultirange", ["{[1,3),[5,7)}"]),
    Case("datemultirange", [("{[03/04/2026,)}", "{[2026-04-03,)}")]),
    Case("tsmultirange|tstzmultirange", ["{}"], ("{[2026-12-14 12:00:00.0000001Z,)}",)),
    Case("priced", [("(4.9, 2026-04-03)", "(4.90,2026-04-03)"), "(,)"], ("(4.999,)", "(1,03/04/2026)")),
    Case("priced[]", ['{"(4.90,)"}'], ('{"(4.999,)"}',)),
    Case("point", [("1.5, 2", "(1.5,2)")], ("(0.12345678901234567891,2)",)),
    Case("line", ["{1,2,3}"], ("{1,2,0.12345678901234567891}",)),
    Case("lseg|path", ["[(1,2),(3,4)]"], ("[(1,2),(3,0.12345678901234567891)]",)),
    Case("box", ["(3,4),(1,2)"], ("(1,4),(3,2)",)),
    Case("polygon", ["((1,2),(3,4),(5,0))"]),
    Case("circle", ["<(1,2),3>"]),
    Case("tsvector", ["'a':1 'b':2"], ("'a':20000",)),
    Case("tsquery", ["'a' & 'b'"]),
    Case("jsonpath", [("$.a", '$."a"')]),
    Case("oid|xid|cid|xid8", ["4294967295"], ("-1",)),
    Case("tid", ["(1,2)"]),
    Case("pg_lsn", ["16/B374D848"]),
    Case("pg_snapshot|txid_snapshot", ["10:20:10,14"]),
    Case("refcursor", ["a"]),
    Case("regclass", ["pg_class"]),
]

MARIADB = [
    *(
        each
        for name, bits in {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}.items()
        for each in (whole(name, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1), whole(f"{name} unsigned", 0, 2**bits - 1))
    ),
    Case("boolean", [("yes", "1"), "127"], ("128",)),
    Case("decimal(65,30)", ["9" * 35 + "." + "9" * 30], ("0." + "1" * 31, "1" + "0" * 35)),
    Case("decimal", ["9999999999"], ("1.5",)),
    Case("decimal(5,2) unsigned", ["999.99"], ("4.999", "-1")),
    Case("float", ["0.1", "123456"], ("1234567", "12345.67", "1e39", "1e-46")),
    Case("double|real|float(30)", *DOUBLE),
    Case("float(10,2)", ["1234.56", "65536.01"], ("12345678.91", "1.234")),
    Case("double(30,10)", ["1.0000000001"], ("1234567890.0123456789",)),
    Case("float unsigned|double unsigned", ["1"], ("-1",)),
    Case("varchar(50)|tinytext|text|mediumtext|longtext", TEXTS),
    Case("char(3)|varchar(3)", ["é😀a"], ("abcd", "abc ")),
    Case("tinytext", ["é" * 127], ("é" * 128,)),
    Case("varchar(9) charset latin1|text charset latin1", ["Nîmes"], ("Łódź",)),
    Case("varchar(9) charset utf8mb3|varchar(9) charset ucs2", ["Łódź"], ("😀",)),
    Case("tinytext charset utf16", ["a" * 127], ("a" * 128, "a" * 127 + " ")),
    DATE,
    Case("datetime|timestamp null", ["2026-12-14 23:59:59"], ("2026-12-14 23:59:59.5", "2026-12-14 12:00Z")),
    Case("datetime(6)", ["9999-12-31 23:59:59.999999"], ("2026-12-14 23:59:59.9999999",)),
    Case("timestamp null", [], ("1969-01-01 00:00:00", "2107-01-01 00:00:00")),
    Case("time(1)", ["23:59:59.9"], ("23:59:59.99", "1234")),
    Case("year", ["1901", "2155"], ("26", "0", "1900", "2156", "2026.4")),
    Case("enum('2','1','a')", ["1", "a"], ("3", "A")),
    Case("set('red','blue')", ["red,blue", ("blue, red", "red,blue")], ("3", "red,red", "RED", "red,green")),
    Case("json", ['{"a":1.10, "a":2}'], ("{",)),
    Case("uuid", [UUID], ("1",)),
    Case("inet4", ["10.1.2.3"], ("10.1.2.256",)),
    Case("inet6", ["::1"], ("x",)),
    Case("bit(8)|binary(3)|varbinary(3)|tinyblob|blob|mediumblob|longblob", [], ("1",)),
    Case(
        "geometry|point|linestring|polygon|multipoint|multilinestring|multipolygon|geometrycollection",
        [],
        ("POINT(1 2)",),
    ),
]

CASES = {"sqlite": SQLITE, "postgresql": POSTGRESQL, "mariadb": MARIADB}
AS_TEXT = {
    # How many digits a cast gives differs between versions of SQLite.
    "sqlite": "iif(typeof(v) = 'real', printf('%!.15g', v), CAST(v AS TEXT))",
    "postgresql": "format('%s', v)",
    "mariadb": "CONCAT(v)",
}


@pytest.fixture(scope="module")
def own_types(postgresql_table):
    server = postgresql_table("a INTEGER").server
    server.run(
        "CREATE SCHEMA edge; SET search_path = edge; CREATE DOMAIN amount AS numeric(5, 2);"
        "CREATE DOMAIN nested_amount AS amount; CREATE TYPE size AS ENUM ('S', 'M');"
        "CREATE TYPE priced AS (price numeric(5, 2), day date)"
    )
    server.run(f"ALTER DATABASE {server.engine.url.database} SET TimeZone = 'UTC'")
    return ("amount", "nested_amount", "size", "priced")


def file_of(cells):
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows([("id", "v"), *enumerate(cells)])
    return text.getvalue()


@pytest.mark.parametrize(
    ("kind", "type_", "case"),
    [
        pytest.param(kind, type_, case, id=f"{kind} {type_}")
        for kind, cases in CASES.items()
        for case in cases
        for type_ in case.types.split("|")
    ],
)
def test_a_value_comes_back_the_same_or_is_refused(request, kind, type_, case):
    if kind == "postgresql" and type_.removesuffix("[]") in request.getfixturevalue("own_types"):
        type_ = f"edge.{type_}"
    target = request.getfixturevalue(f"{kind}_table")(f"id INTEGER PRIMARY KEY, v {type_}")
    pairs = [each if isinstance(each, tuple) else (each, each) for each in case.kept]
    # An upsert goes by INSERTs, and an insert by the bulk path.
    for mode in ("insert", "upsert"):
        rules = {"mode": mode, "date_order": "DMY", "again": True}
        for cell in case.refused:
            with pytest.raises(Rejected, match=r"line [12]"):
                target.load(file_of([cell]), decimal_mark="point", **rules)
                pytest.fail(f"{cell} became {target.column(AS_TEXT[kind])}")
        if pairs:
            target.load(file_of(cell for cell, _ in pairs), **rules)
        assert sorted(target.rows(f"id, {AS_TEXT[kind]}")) == list(enumerate(stored for _, stored in pairs))


def test_no_type_of_postgresql_is_left_out(postgresql):
    found = postgresql.run(
        "SELECT typname FROM pg_type WHERE typtype IN ('b', 'r', 'm') AND typelem = 0 AND typcategory <> 'Z'"
        " AND typname NOT LIKE 'reg%' AND typname NOT IN ('aclitem', 'gtsvector')"
    )
    tested = {each.partition("(")[0].lower() for case in POSTGRESQL for each in case.types.split("|")}
    assert {name for (name,) in found} - tested == set()


def test_any_in_a_strict_sqlite_table_keeps_text(sqlite_table):
    target = sqlite_table("a INTEGER")
    target.server.run(f"CREATE TABLE {target.name}_strict (v ANY) STRICT")
    target.load("v\n00123\n", table=f"{target.name}_strict")
    assert target.server.run(f"SELECT v FROM {target.name}_strict") == [("00123",)]


def test_a_date_in_an_array_that_reads_in_two_ways_needs_the_setting(postgresql_table):
    assert "Set date-order" in postgresql_table("v DATE[]").refusal("v\n{03/04/2026}\n")


@pytest.mark.parametrize(
    ("catalog", "type_", "kept", "refused"),
    [
        (OracleCatalog, oracle.NUMBER(10, 2), "4.99", "4.999"),
        (OracleCatalog, oracle.NUMBER(), "4.99", "0." + "1" * 40),
        (OracleCatalog, oracle.DATE(), "2026-12-14 12:00:01", "2026-12-14 12:00:01.5"),
        (OracleCatalog, oracle.BINARY_FLOAT(), "0.5", "16777217"),
        (OracleCatalog, oracle.INTERVAL(), "", "1 2:03:04"),
        (SqlServerCatalog, mssql.TINYINT(), "255", "-1"),
        (SqlServerCatalog, mssql.MONEY(), "4.9999", "4.99999"),
        (SqlServerCatalog, mssql.REAL(), "0.5", "16777217"),
        (SqlServerCatalog, mssql.DATETIME(), "2026-12-14 12:00:01", "2026-12-14 12:00:01.001"),
        (SqlServerCatalog, mssql.SMALLDATETIME(), "", "2026-12-14 12:00:01"),
        (SqlServerCatalog, mssql.VARCHAR(9), "Lyon", "Łódź"),
        (SqlServerCatalog, mssql.NVARCHAR(4), "Łódź", "Nîmes"),
    ],
)
def test_types_as_the_dialects_of_other_databases_give_them(catalog, type_, kept, refused):
    kind = catalog.kind(type_, Rules(table="t"))
    reader = ColumnReader(Column("v", kind), kind, Conventions(next(iter(kind.spellings))))
    assert reader.read(kept) == (kept or None)
    with pytest.raises(Unfit):
        reader.read(refused)
