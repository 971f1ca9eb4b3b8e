"""Receipts, modes, rejects and kinds of table."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from sidings.api import Outage, Rejected
from sidings_components.job import rejects, sinks, writing
from sidings_components.job.history import Unconfirmed
from sidings_components.job.loader import Loader
from sidings_components.job.rules import DeclaredColumn
from sidings_kit.databases import connections as databases
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url
from sidings_kit.records.rules import Fill, Rename

STOCK = "sku VARCHAR(10) PRIMARY KEY, amount INTEGER"


def test_the_same_order_again_is_a_silent_success(table):
    target = table("a INTEGER")
    assert [target.load("a\n1\n2\n", id=target.name).loaded for _ in range(2)] == [2, 2]
    assert target.load("a\n1\n2\n", id=target.name, ignore=("a",)).loaded == 2
    assert target.column("a") == [1, 2]


def test_the_same_bytes_from_one_origin_are_a_duplicate(table):
    target = table("a INTEGER")
    target.refusal("a\nx\n", name="sales.csv")
    target.load("a\n1\n", name="sales.csv")
    with pytest.raises(Unconfirmed, match=r"copy\.csv is a duplicate: the same bytes from lyon were loaded as sales"):
        target.load("a\n1\n", name="copy.csv")
    target.load("a\n2\n", name="sales.csv")
    target.load("a\n1\n", origin="Lyon")
    target.load("a\n1\n", again=True)
    target.load("a\n1\n", allow_repeats=True)
    assert target.column("a") == [1, 2, 1, 1, 1]


@pytest.mark.parametrize("same_id", [True, False])
def test_of_loads_that_race_only_one_commits(table, same_id):
    target = table("a INTEGER")
    start = threading.Barrier(4)

    def race(_):
        start.wait()
        try:
            return Loader(target.database).load(target.order("a\n1\n", id=same_id and target.name)).loaded
        except Unconfirmed:
            return 0

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(race, range(4))) == (4 if same_id else 1)
    assert target.column("a") == [1]


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_small_files_pass_a_large_one(request, kind, small_blocks):
    target = request.getfixturevalue(f"{kind}_table")("a INTEGER")
    large, seen = target.order("a\n" + "1\n" * 2000), []

    def halfway(offset):
        if offset > 3000 and not seen:
            target.load("a\n2\n")
            seen.append(target.column("a"))

    assert target.loader.load(replace(large, file=replace(large.file, progress=halfway))).loaded == 2000
    assert seen == [[2]]


def test_a_dry_run_keeps_nothing(table):
    target = table("a INTEGER")
    assert target.load("a\n1\n", dry_run=True).loaded == 1
    assert target.rows() == []
    target.load("a\n1\n")
    assert "duplicate" in target.refusal("a\n1\n", dry_run=True)


def test_upsert_updates_and_the_last_row_wins(table):
    target = table(STOCK)
    target.load("sku,amount\nA,1\nB,2\n", mode="upsert")
    target.load("sku,amount\nB,3\nC,4\nB,\n", mode="upsert", key=("SKU",))
    assert sorted(target.rows()) == [("A", 1), ("B", None), ("C", 4)]
    assert "no unique key on amount" in target.refusal("sku,amount\nD,1\n", mode="upsert", key=("amount",))


def test_mariadb_does_not_upsert_by_a_second_key(mariadb_table):
    target = mariadb_table(f"{STOCK} UNIQUE")
    assert "second unique key" in target.refusal("sku,amount\nA,1\n", mode="upsert")


@pytest.mark.parametrize("sources", [("receipt",), ("file-name", "origin")])
def test_replace_removes_only_what_that_name_and_origin_loaded(table, sources):
    marks = [f"mark{each}" for each in range(len(sources))]
    target = table("a INTEGER, " + ", ".join(f"{each} VARCHAR(64)" for each in marks))
    rules = {"mode": "replace", "fill": tuple(Fill(column=a, from_=b) for a, b in zip(marks, sources, strict=True))}
    target.load("a\n1\n2\n", **rules)
    target.load("a\n3\n", origin="Lyon", **rules)
    target.load("a\n4\n", name="other.csv", **rules)
    target.refusal("a\nx\n", **rules)
    assert "the file is empty" in target.refusal("", **rules)
    assert target.load("a\n5\n", **rules).replaced == 2
    assert target.load("a\n6\n", **rules).replaced == 1
    assert sorted(target.column("a")) == [3, 4, 6]


def test_good_rows_load_and_bad_ones_can_be_fixed_and_dropped_again(table, tmp_path):
    target = table(f"{STOCK}, shop VARCHAR(10)")
    rules = {"fill": (Fill(column="shop", from_="origin"),), "rejects": tmp_path / "bad.csv"}
    top, bad = "\ufeffStock é\r\nsku;amount\r\n", ['"B\r\nb";x\r\n', "A;4\r\n", "E\r\n"]
    outcome = target.load(f"{top}A;1\r\n{bad[0]}C;3\r\n{bad[1]}{bad[2]}".encode("utf-16-le"), **rules)
    assert (outcome.loaded, outcome.rejected) == (2, 3)
    rejected = (tmp_path / "bad.csv").read_bytes().decode("utf-16-le")
    assert rejected == top + "".join(bad)
    faults = (tmp_path / "bad.csv.faults.txt").read_text().splitlines()
    assert [each.split(":")[0] for each in faults] == [
        "shop.csv, line 4, column amount",
        "shop.csv, line 7",
        "shop.csv, line 8, column amount",
    ]
    fixed = rejected.replace(";x", ";2").replace("A;", "D;").replace("E", "E;5")
    assert target.load(fixed.encode("utf-16-le"), **rules).rejected == 0
    assert sorted(target.column("amount")) == [1, 2, 3, 4, 5]


def test_a_broken_quote_refuses_the_file_even_with_rejects(sqlite_table, tmp_path):
    assert "never closed" in sqlite_table(STOCK).refusal('sku,amount\nA,x\n"B,1\n', rejects=tmp_path / "bad.csv")
    assert list(tmp_path.iterdir()) == []


def test_renamed_ignored_and_filled_columns(table):
    target = table("price DECIMAL(6, 2), shop VARCHAR(10), sold DATE, unsent INTEGER")
    rules = {
        "rename": (Rename(from_="Prix unité", to="price"),),
        "ignore": ("Caisse", "unsent"),
        "currency": ("€",),
        "fill": (
            Fill(column="shop", from_="file-name", pattern="^([a-z]+)"),
            Fill(column="sold", from_="file-name", pattern=r"(\d+)"),
        ),
    }
    target.load("caisse;PRIX UNITE\n3;4,99 €\n", name="nice-20261214.csv", **rules)
    assert [str(each) for each in target.rows()[0]] == ["4.99", "nice", "2026-12-14", "None"]
    assert "does not match the pattern" in target.refusal("Prix unité\n1\n", name="nice.csv", **rules)


def test_files_without_a_header(table):
    target = table(STOCK)
    target.load("A;1\nB,b;2\n", header=False)
    target.load("3\tx\tC\n", header=False, field=("amount", "till", "sku"), ignore=("till",))
    assert sorted(target.rows()) == [("A", 1), ("B,b", 2), ("C", 3)]
    assert "the separator may be" in target.refusal("D,d;4\n", header=False)


def test_identity_generated_and_defaulted_columns_may_be_absent(table):
    identity = {"sqlite": "", "postgresql": "GENERATED ALWAYS AS IDENTITY", "mariadb": "AUTO_INCREMENT"}
    target = table(
        f"id INTEGER {identity[table('a INTEGER').kind]} PRIMARY KEY, a INTEGER, "
        "twice INTEGER GENERATED ALWAYS AS (a * 2) STORED, state VARCHAR(5) NOT NULL DEFAULT 'new'"
    )
    target.load("a\n4\n")
    target.load("id,a,state\n0,5,old\n")
    assert sorted(target.rows()) == [(0, 5, 10, "old"), (1, 4, 8, "new")]
    assert '"twice" is a generated' in target.refusal("a,twice\n1,2\n")


def test_a_key_that_nothing_counts_must_be_in_the_file(table):
    assert "column id: the file has no such" in table("id BIGINT PRIMARY KEY, a INTEGER").refusal("a\n1\n")


def test_a_table_is_named_with_its_schema(table):
    target = table("a INTEGER")
    schema = {"sqlite": "main", "postgresql": "public"}.get(target.kind) or target.server.engine.url.database
    target.load("a\n1\n", table=f"{schema}.{target.name}")
    assert "duplicate" in target.refusal("a\n1\n")
    assert f'Did you mean "{target.name}"?' in target.refusal("a\n1\n", table=target.name + "s")


def test_a_table_in_another_schema(postgresql_table):
    target = postgresql_table("a INTEGER")
    target.server.run("CREATE SCHEMA shops CREATE TABLE sales (a INTEGER)")
    assert target.load("a\n1\n", table="Shops.Sales").table == "shops.sales"
    assert target.server.run("SELECT a FROM shops.sales") == [(1,)]


@pytest.mark.parametrize("mode", ["insert", "upsert"])
def test_a_missing_table_is_created_and_odd_names_stay_names(table, mode):
    target = table("a INTEGER")
    names = ["order", 'VAT %s "x" :z?']
    columns = tuple(DeclaredColumn(name=each, type="decimal(4,1)") for each in names)
    rules = {"table": f"{target.name}_new", "column": columns, "key": ("order",), "mode": mode}
    target.load(f"{';'.join(names)}\n1;2.5\n", **rules)
    assert target.server.run(f"SELECT * FROM {target.name}_new") == [(1, 2.5)]


def test_a_column_added_just_now_is_seen(table):
    target = table("a INTEGER")
    target.load("a\n1\n")
    target.server.run(f"ALTER TABLE {target.name} ADD b INTEGER")
    target.load("b,a\n3,2\n")
    assert target.rows() == [(1, None), (2, 3)]


def test_types_of_postgresql(postgresql_table):
    server = postgresql_table("a INTEGER").server
    server.run("CREATE DOMAIN amount AS NUMERIC(6, 2); CREATE TYPE size AS ENUM ('S', 'M')")
    target = postgresql_table("price amount, size size, id UUID, seen TIMESTAMPTZ(0), weight REAL")
    top = "price,size,id,seen,weight\n"
    assert "column price" in target.refusal(top + "1.2345,,,,\n")
    assert '"L" is not one of: S, M' in target.refusal(top + ",L,,,\n")
    assert "line 2: the database refused the row: invalid input" in target.refusal(top + ",,x,,\n")
    assert "decimals of a second" in target.refusal(top + ",,,2026-12-14 18:00:00.5Z,\n")
    assert "more digits" in target.refusal(top + ",,,,0.123456789\n")
    target.load(top + f"1.5,M,{'a' * 32},2026-12-14 18:00,0.5\n", time_zone="Europe/Paris")
    assert target.rows("price::text, seen = '2026-12-14 17:00Z'") == [("1.50", True)]


def test_types_of_mariadb(mariadb_table):
    target = mariadb_table("a TINYINT UNSIGNED, b VARCHAR(5) CHARACTER SET latin1, c DATETIME, d TINYTEXT, e FLOAT")
    top = "a,b,c,d,e\n"
    assert "0 to 255" in target.refusal(top + "-1,,,,\n")
    assert "line 3: the database refused the row: Incorrect string" in target.refusal(top + "1,,,,\n2,日本,,,\n")
    assert "decimals of a second" in target.refusal(top + ",,2026-12-14 18:00:00.5,,\n")
    assert "has 256 bytes" in target.refusal(top + f",,,{'é' * 128},\n")
    assert "more digits" in target.refusal(top + ",,,,0.123456789\n")


def test_a_table_that_cannot_roll_back_is_refused(mariadb_table):
    target = mariadb_table("a INTEGER")
    target.server.run(f"ALTER TABLE {target.name} ENGINE=MyISAM")
    assert "cannot roll back" in target.refusal("a\n1\n")


def test_plain_inserts_serve_where_load_data_is_forbidden(mariadb_table, tmp_path):
    target = mariadb_table("a TEXT")
    database = Database(database_url(f"{target.server.url}?client_flag=2", tmp_path))
    with pytest.raises(Rejected, match="local infile"), database.transaction() as connection:
        connection.exec_driver_sql(f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {target.name}")
    Loader(database).load(target.order("a\nit's \\N 5%\n"))
    database.close()
    assert target.column("a") == ["it's \\N 5%"]


def test_sqlite_does_not_skip_a_row_in_silence(sqlite_table):
    assert "line 3" in sqlite_table("a INTEGER UNIQUE ON CONFLICT IGNORE").refusal("a\n1\n1\n")


def test_any_other_database_is_written_through_sqlalchemy(postgresql_table, monkeypatch):
    monkeypatch.setattr(writing, "SINKS", {})
    target = postgresql_table("a DATE, b DECIMAL(4, 2), c BOOLEAN, d TEXT")
    target.load("a;b;c;d\n14/12/2026;4,99;oui;\n")
    assert [str(each) for each in target.rows()[0]] == ["2026-12-14", "4.99", "True", "None"]


def test_a_long_load_is_many_copies_in_one_transaction(postgresql_table, small_blocks, monkeypatch):
    monkeypatch.setattr(sinks, "_STRETCH_SECONDS", 0)
    target = postgresql_table("a INTEGER")
    target.refusal("a\n" + "1\n" * 500 + "x\n")
    assert target.load("a\n" + "1\n" * 500).loaded == len(target.rows()) == 500


def test_a_trigger_that_breaks_is_no_outage(postgresql_table):
    target = postgresql_table("a INTEGER")
    target.server.run(
        "CREATE FUNCTION broken() RETURNS trigger AS 'BEGIN PERFORM FROM gone; END' LANGUAGE plpgsql;"
        f"CREATE TRIGGER broken BEFORE INSERT ON {target.name} FOR EACH ROW EXECUTE FUNCTION broken()"
    )
    with pytest.raises(Rejected, match='"gone" does not exist'):
        target.load("a\n1\n")


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_a_connection_lost_in_a_load_is_an_outage(request, kind, small_blocks):
    target = request.getfixturevalue(f"{kind}_table")("a INTEGER")
    ours = {
        "postgresql": "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'COPY%'",
        "mariadb": "SELECT id FROM information_schema.processlist WHERE db = database() AND info LIKE 'LOAD%'",
    }[kind]
    order = target.order("a\n" + "1\n" * 2000)

    def cut(offset):
        for (session,) in target.server.run(ours) if 3000 < offset < 3200 else ():
            target.server.run(f"KILL {session}" if kind == "mariadb" else f"SELECT pg_terminate_backend({session})")

    with pytest.raises(Outage):
        target.loader.load(replace(order, file=replace(order.file, progress=cut)))
    assert target.loader.load(order).loaded == len(target.rows()) == 2000


def test_sqlite_refuses_at_the_commit_and_goes_on(sqlite_table):
    parent = sqlite_table("id INTEGER PRIMARY KEY")
    child = sqlite_table(f"id INTEGER REFERENCES {parent.name} DEFERRABLE INITIALLY DEFERRED")
    assert "the database refused the rows: FOREIGN KEY" in child.refusal("id\n1\n")
    parent.load("id\n1\n")
    child.load("id\n1\n")
    assert child.rows() == [(1,)]


@pytest.mark.parametrize(
    ("kind", "mode", "first"),
    [("mariadb", "insert", "1"), ("mariadb", "upsert", "1"), ("postgresql", "insert", "1\n1")],
    ids=["in bulk", "by inserts", "row by row"],
)
def test_a_long_run_of_bad_rows_is_no_silence(request, kind, mode, first, small_blocks, monkeypatch, tmp_path):
    monkeypatch.setattr(databases, "IDLE_SECONDS", 1)
    monkeypatch.setattr(sinks, "_STRETCH_SECONDS", 0)
    target = request.getfixturevalue(f"{kind}_table")("a INTEGER PRIMARY KEY")
    order = target.order(f"a\n{first}\n" + "x\n" * 1500 + "2\n", mode=mode, rejects=tmp_path / "bad.csv")
    # The server's own clock is under test, so the reading must really be slow.
    monkeypatch.setattr(rejects.Rejects, "end_batch", lambda _: time.sleep(0.06))
    impatient = Database(database_url(target.server.url, tmp_path))
    try:
        assert Loader(impatient).load(order).loaded == 2
    finally:
        impatient.close()


def test_sqlite_finds_a_table_in_any_case(sqlite_table):
    target = sqlite_table("a INTEGER")
    assert target.load("a\n1\n", table=target.name.upper()).table == target.name
