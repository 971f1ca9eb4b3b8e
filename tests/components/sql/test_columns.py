import json
from xml.sax.saxutils import escape

import pytest

from sidings.api import JSON, Message, Rejected

ON_SERVERS = [
    ("DECIMAL(10,2)", "decimal", "4.990", "4.999"),
    ("DECIMAL(10,2)", "text", "4.99", "4.999"),
    ("DECIMAL(10,2)", "float", "4.99", "4.999"),
    ("INTEGER", "decimal", "40.0", "4.5"),
    ("FLOAT(24)", "float", "0.1", "16777217"),
    ("DOUBLE PRECISION", "decimal", "0.1", "0.12345678901234567891"),
    ("DOUBLE PRECISION", "float", "0.30000000000000004", "0.12345678901234567891"),
    ("VARCHAR(3)", "text", "abc", "abc "),
    ("DATE", "text", "2026-04-03", "03/04/26"),
    ("DATE", "timestamp", "2026-04-03T00:00", "2026-04-03T12:00"),
    ("TIME(0)", "text", "12:00:01.0", "12:00:01.5"),
]
CASES = {
    "sqlite": [("STRING", "text", "123", "00123"), ("DECIMAL(30,2)", "text", "4.90", "12345678901234567.89")],
    "postgresql": [
        *ON_SERVERS,
        ("TIMESTAMP(3)", "timestamp", "2026-04-03T12:00:00.123Z", "2026-04-03T12:00:00.1234Z"),
        ("TIMESTAMP", "text", "2026-04-03T12:00:00Z", "2026-04-03T12:00:00+02:00"),
        ("MONEY", "decimal", "4.99", "4.999"),
        ("information_schema.time_stamp", "text", "2026-04-03 12:00:00.12+02", "2026-04-03 12:00:00.123+02"),
    ],
    "mariadb": [
        *ON_SERVERS,
        ("DATETIME", "timestamp", "2026-04-03T12:00:00Z", "2026-04-03T12:00:00.5Z"),
        ("FLOAT(10,2)", "decimal", "1234.56", "12345678.91"),
        ("TEXT", "decimal", "1." + "1" * 30, "1." + "1" * 80),
    ],
}


def call(node, value, operation=""):
    return node.call("Db", Message(json.dumps({"v": value}).encode(), JSON), operation=operation)


def statement(sql, kind="decimal", name=""):
    parameter = f'<sql:parameter name="v" type="{kind}">/v</sql:parameter>'
    return f'<sql:statement name="{name}">{escape(sql)}{parameter}</sql:statement>'


def test_a_parameter_that_its_column_would_change_is_refused(node, deploy, database):
    cases = list(enumerate(CASES[database.kind]))
    database.run(f"CREATE TABLE t ({', '.join(f'c{number} {case[0]}' for number, case in cases)})")
    deploy(database, "".join(statement(f"INSERT INTO t (c{n}) VALUES (:v)", case[1], f"c{n}") for n, case in cases))
    for number, (type_, _, kept, changed) in cases:
        call(node, kept, f"c{number}")
        with pytest.raises(Rejected, match='The parameter "v"'):
            call(node, changed, f"c{number}")
            pytest.fail(f"{type_} took {changed}")
    assert database.count("t") == len(cases)


def test_wherever_it_is_a_columns_whole_value(node, deploy, postgresql):
    postgresql.run('CREATE TABLE t (id INTEGER UNIQUE, note TEXT, "Price" DECIMAL(10,2))')
    refused = [
        "INSERT INTO t VALUES (coalesce(NULL, (1)), 'a, (b', :v)",
        "INSERT INTO t VALUES (1, ARRAY[1, 2], :v)",
        '/* new */ insert into public.t as x ("Price", id) values (1, 2), (:v, 3) returning id',
        'INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET "Price" = :v',
        'UPDATE t SET note = (SELECT max(note) FROM t WHERE id = 1), "Price"=:v WHERE id = 1',
    ]
    taken = [
        "INSERT INTO t (id, note, \"Price\") SELECT 9, 'x', 1 WHERE :v < 0",
        "INSERT INTO t VALUES (1, :v, ROUND(:v, 2))",
        'UPDATE t SET "Price" = :v * 2 WHERE "Price" = :v',
        'UPDATE t SET id = CASE WHEN "Price" = :v THEN 5 ELSE id END RETURNING id, "Price" = :v AS same',
        'DELETE FROM t WHERE "Price" = :v',
    ]
    deploy(postgresql, "".join(statement(sql, name=f"s{n}") for n, sql in enumerate(refused + taken)))
    for number in range(len(refused)):
        with pytest.raises(Rejected, match="the column Price would round it"):
            call(node, "4.999", f"s{number}")
    for number in range(len(taken)):
        call(node, "4.999", f"s{number + len(refused)}")
    assert postgresql.run('SELECT note, "Price"::text FROM t') == [("4.999", "5.00")]
