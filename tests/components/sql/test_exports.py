"""`result` as a file, whole or split."""

import io
import json
import zipfile

import pytest

from sidings.api import DescriptorError, Rejected
from sidings_components.sql.exports import export, splitting

NEXT = '<consumes interface-name="my:Next" service-name="my:Next"/>'
COLUMNS = "id INTEGER, shop VARCHAR(40), price DECIMAL(10, 2), day DATE, seen {time}, active BOOLEAN"
ROWS = """(1, 'b', 4.5, '2026-01-31', '2026-01-31 18:30:00', true), (2, '=1+1', -20.5, NULL, NULL, false),
    (3, 'b', NULL, '2026-02-01', '2026-02-01 00:00:00', NULL), (4, 'Győr, "00123"', 7, NULL, NULL, true)"""
ALL = "SELECT * FROM prices ORDER BY id"
NUMBERS = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r {})"


def make(database, table="prices"):
    columns = COLUMNS.format(time="DATETIME" if database.kind == "mariadb" else "TIMESTAMP")
    database.run(f"CREATE TABLE {table} ({columns})")


@pytest.fixture
def exporting(deploy):
    def exporting(database, statement=ALL, result="csv", more="", **settings):
        if not database.count("prices"):
            make(database)
            database.run(f"INSERT INTO prices VALUES {ROWS}".replace(":", r"\:"))
        tags = {name.replace("_", "-"): value for name, value in (settings | {"result": result}).items()}
        written = "".join(f"<sql:{name}>{value}</sql:{name}>" for name, value in tags.items())
        deploy(database, f"<sql:statement>{statement}</sql:statement>{written}{more}", NEXT)

    return exporting


def file_of(message):
    [attachment] = message.attachments
    with attachment.open() as stream:
        return stream.read()


def test_csv_is_alike_on_every_database_and_a_formula_is_guarded_and_counted(node, exporting, database):
    exporting(database, "SELECT id, shop, price, day, seen FROM prices ORDER BY id; -- all")
    reply = node.call("Db", "<a/>")
    assert file_of(reply).decode().splitlines() == [
        "id,shop,price,day,seen",
        "1,b,4.50,2026-01-31,2026-01-31 18:30:00",
        "2,'=1+1,-20.50,,",
        "3,b,,2026-02-01,2026-02-01 00:00:00",
        '4,"Győr, ""00123""",7.00,,',
    ]
    assert (reply.attachments[0].name, reply.environment) == ("Db.csv", {"Export/Rows": 4, "Export/Guarded": 1})


def test_the_conventions_suit_the_receiver(node, exporting, database):
    conventions = {"decimal_mark": "comma", "date_format": "%d.%m.%Y", "encoding": "cp1250", "read_by": "program"}
    exporting(database, "SELECT shop, price, day FROM prices WHERE id != 3 ORDER BY id", **conventions)
    expected = 'shop;price;day\nb;4,50;31.01.2026\n=1+1;-20,50;\n"Győr, ""00123""";7,00;\n'
    assert file_of(node.call("Db", "<a/>")) == expected.encode("cp1250")


@pytest.mark.parametrize("result", ["csv", "jsonl", "xlsx", "parquet"])
def test_the_loader_reads_back_the_same_values(node, exporting, database, result):
    exporting(database, result=result)
    make(database, "copied")
    node.deploy_services(
        '<provides interface-name="my:Next" service-name="my:Next" endpoint-name="main">'
        "<job:database>${Url}</job:database><job:table>copied</job:table></provides>",
        name="loader",
        Url=database.url,
    )
    node.send("Db", "<a/>")
    assert node.held() == []
    assert database.run("SELECT * FROM copied ORDER BY id") == database.run(ALL)


def test_text_in_a_workbook_is_no_formula(node, exporting, sqlite):
    exporting(sqlite, result="xlsx")
    with zipfile.ZipFile(io.BytesIO(file_of(node.call("Db", "<a/>")))) as book:
        parts = b"".join(map(book.read, book.namelist()))
    assert b">=1+1</t>" in parts and b"<f>" not in parts


def test_parameters_stay_values(node, exporting, database):
    parameter = '<sql:parameter name="shop">/a</sql:parameter>'
    exporting(database, "SELECT id FROM prices WHERE shop = :shop AND shop LIKE '%' ORDER BY id", more=parameter)
    assert file_of(node.call("Db", "<a>b</a>")) == b"id\n1\n3\n"
    assert file_of(node.call("Db", r"<a>\' OR true) TO STDOUT; --%s</a>")) == b"id\n"


def test_postgresql_spells_booleans_and_bytes_as_the_others_do(node, exporting, postgresql):
    exporting(postgresql, r"SELECT active, decode('00ff', 'hex') AS raw, '' AS empty FROM prices WHERE id = 1")
    assert file_of(node.call("Db", "<a/>")) == b'active,raw,empty\ntrue,AP8=,""\n'


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_result_may_be_larger_than_a_message(request, node, exporting, kind):
    exporting(
        request.getfixturevalue(kind), f"{NUMBERS.format('WHERE n != 9000')} SELECT n, '{'x' * 4000}' AS x FROM r"
    )
    lines = file_of(node.call("Db", "<a/>")).splitlines()
    assert lines[1:] == [b"%d,%b" % (n, b"x" * 4000) for n in range(1, 9001)]


def test_split_by_gives_a_message_for_each_value_in_whatever_order_the_rows_come(node, exporting, database):
    exporting(database, "SELECT id, shop FROM prices ORDER BY id", "jsonl", split_by="shop")
    received = node.record("Next")
    assert node.call("Db", "<a/>").json == {"files": 3, "rows": 4, "guarded": 0}
    node.drain()
    ids = {
        each.message.properties["shop"]: [json.loads(line)["id"] for line in file_of(each.message).splitlines()]
        for each in received
    }
    assert (len(received), ids) == (3, {"b": [1, 3], "=1+1": [2], 'Győr, "00123"': [4]})


@pytest.mark.parametrize(
    ("column", "limit", "reason"),
    [
        ("day", None, "A row has no day to split by"),
        ("shops", None, 'Did you mean "shop"'),
        ("id", (splitting, "VALUE_LIMIT"), "id has more than 3 values"),
        ("id", (export, "SMALL_FILES_LIMIT"), "of small files"),
    ],
)
def test_a_split_that_fails_sends_nothing(node, exporting, sqlite, monkeypatch, column, limit, reason):
    if limit:
        monkeypatch.setattr(*limit, 3)
    exporting(sqlite, split_by=column)
    received = node.record("Next")
    node.send("Db", "<a/>")
    assert (reason in node.held()[0]["reason"], received) == (True, [])


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT 1 / (50000 - n) FROM generate_series(1, 60000) AS n", "division by zero"),
        ("SELECT 'ő' FROM generate_series(1, 1000000)", "ascii lacks"),
        ("SELECT * FROM prices FOR UPDATE", "An export only reads"),
    ],
)
def test_a_failure_in_the_middle_gives_no_file_and_spoils_no_connection(node, exporting, postgresql, query, reason):
    exporting(postgresql, query, encoding="ascii")
    for _ in range(2):
        with pytest.raises(Rejected, match=reason):
            node.call("Db", "<a/>")


def test_an_export_is_ended_at_its_own_limit(node, exporting, database):
    slow = {"sqlite": f"({NUMBERS.format('')} SELECT count(*) FROM r)", "postgresql": "pg_sleep(60)"}
    exporting(database, f"SELECT {slow.get(database.kind, 'SLEEP(60)')} FROM prices", run_limit="200ms")
    with pytest.raises(Rejected, match=r"longer than 0\.2 s"):
        node.call("Db", "<a/>")


def test_the_timeout_of_statements_does_not_end_an_export(node, exporting, postgresql):
    exporting(postgresql, "SELECT 1 AS n FROM pg_sleep(0.3)", more="<s:timeout>100ms</s:timeout>")
    assert file_of(node.call("Db", "<a/>")) == b"n\n1\n"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"statement": "DELETE FROM prices RETURNING *"}, "an export only reads"),
        ({"more": f"<sql:statement>{ALL}</sql:statement>"}, "one SELECT that runs once"),
        ({"result": "json", "split_by": "shop"}, '"split-by" needs the result csv or'),
        ({"result": "xlsx", "separator": ";"}, '"separator" needs the result csv'),
    ],
)
def test_settings_that_cannot_work_are_refused(exporting, sqlite, settings, problem):
    with pytest.raises(DescriptorError, match=problem):
        exporting(sqlite, **settings)


def test_with_no_rows_there_is_a_header_and_nothing_to_split(node, exporting, sqlite):
    exporting(sqlite, "SELECT id FROM prices WHERE id = 0")
    assert file_of(node.call("Db", "<a/>")) == b"id\n"
    exporting(sqlite, "SELECT id FROM prices WHERE id = 0", split_by="id")
    received = node.record("Next")
    node.send("Db", "<a/>")
    assert (node.held(), received) == ([], [])
