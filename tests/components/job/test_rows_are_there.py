"""A load counts only the rows that the table keeps, and holds the table as it read it."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from sidings.api import Outage, Rejected
from sidings_components.job.loader import Loader
from sidings_components.job.rules import DeclaredColumn, Rules
from sidings_components.job.sinks import SINKS
from sidings_components.job.tables import NoTable, find_table, hold_columns
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url
from sidings_kit.records.batches import ListBatch, Source
from sidings_kit.records.values.columns import ColumnReader, Conventions

ROWS = [("1", "a"), ("2", "b"), ("3", "c")]
PAIR = "id INTEGER PRIMARY KEY, v VARCHAR(5)"


def skipped(target, rows, *, name=None, key=(), streams=True):
    rules = Rules(table=name or target.name)
    table = find_table(target.database, rules)
    readers = [ColumnReader(each, each.kind, Conventions()) for each in table.columns(rules)]
    batch = ListBatch(list(zip(*rows, strict=True)), [Source(1, "")] * len(rows))
    with target.database.transaction() as connection:
        assert hold_columns(connection, table)
        sink = SINKS[table.dialect](connection, table, readers, key)
        sink.stream(iter([batch])) if streams else sink.write(batch)
    return sink.skipped


def add_trigger(target, when, name, action=""):
    """It does `action` with each row but that with the id 2, which it drops."""
    if target.kind == "sqlite":
        body = f"SELECT RAISE(IGNORE) WHERE NEW.id = 2; {action}"
        target.server.run(f"CREATE TRIGGER {name}_t {when} INSERT ON {name} BEGIN {body} END")
        return
    body = f"IF NEW.id = 2 THEN RETURN NULL; END IF; {action} RETURN NEW;"
    target.server.run(
        f"CREATE FUNCTION {name}_f() RETURNS trigger AS 'BEGIN {body} END' LANGUAGE plpgsql;"
        f"CREATE TRIGGER t {when} INSERT ON {name} FOR EACH ROW EXECUTE FUNCTION {name}_f()"
    )


@pytest.fixture(params=["sqlite", "postgresql"])
def with_triggers(request):
    return request.getfixturevalue(f"{request.param}_table")


@pytest.mark.parametrize("streams", [True, False])
def test_rows_that_are_new_changed_or_the_same_are_not_skipped(table, streams):
    target = table(PAIR)
    assert skipped(target, ROWS, streams=streams) == 0
    assert skipped(target, [("1", "a"), ("2", "x"), ("4", "d"), ("4", "e")], key=["id"], streams=streams) == 0
    assert sorted(target.rows()) == [(1, "a"), (2, "x"), (3, "c"), (4, "e")]


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("key", [(), ("id",)])
def test_a_row_that_a_trigger_drops_is_counted(with_triggers, key, streams):
    target = with_triggers(PAIR)
    add_trigger(target, "BEFORE", target.name)
    assert (skipped(target, ROWS, key=key, streams=streams), len(target.rows())) == (1, 2)


def test_so_is_one_that_the_trigger_of_a_view_drops(with_triggers):
    target = with_triggers(PAIR)
    view = f"{target.name}_view"
    target.server.run(f"CREATE VIEW {view} AS SELECT * FROM {target.name}")
    add_trigger(target, "INSTEAD OF", view, f"INSERT INTO {target.name} VALUES (NEW.id, NEW.v);")
    assert (skipped(target, ROWS, name=view), len(target.rows())) == (1, 2)


def test_rows_in_partitions_are_there_unless_one_is_unlogged(postgresql_table):
    target = postgresql_table(PAIR)
    name = f"{target.name}_all"
    target.server.run(
        f"CREATE TABLE {name} ({PAIR}) PARTITION BY LIST (id); CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT;"
        f"ALTER TABLE {name} ATTACH PARTITION {target.name} FOR VALUES IN (1)"
    )
    assert (skipped(target, ROWS, name=name), target.server.count(name)) == (0, 3)
    target.server.run(f"ALTER TABLE {target.name} SET UNLOGGED; CREATE VIEW {name}_view AS TABLE {name}")
    for each in (target.name, name, f"{name}_view"):
        assert f"ALTER TABLE {target.name} SET LOGGED" in target.refusal("id,v\n7,a\n", table=each)


def test_a_foreign_table_is_refused(postgresql_table):
    target = postgresql_table(PAIR)
    target.server.run(
        "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;"
        "CREATE FOREIGN TABLE afar (id INTEGER) SERVER nowhere"
    )
    assert "afar is a foreign table" in target.refusal("id\n1\n", table="afar")


@pytest.mark.parametrize("streams", [True, False])
def test_an_empty_string_is_not_null(table, streams):
    target = table(PAIR)
    assert skipped(target, [("1", ""), ("2", None)], key=["id"], streams=streams) == 0
    assert sorted(target.rows()) == [(1, ""), (2, None)]


def is_held(target, table):
    with target.database.transaction() as connection:
        return hold_columns(connection, table)


def test_a_table_that_was_altered_or_dropped_is_noticed(table):
    target = table("a DECIMAL(10, 2), id INTEGER PRIMARY KEY")
    if target.kind == "mariadb":
        target.server.run(f"ALTER TABLE {target.name} MODIFY id INTEGER AUTO_INCREMENT")
    found = find_table(target.database, Rules(table=target.name))
    target.load("a,id\n1,7\n")
    assert is_held(target, found)
    target.server.run(f"DROP TABLE {target.name}")
    assert not is_held(target, found)
    target.server.run(f"CREATE TABLE {target.name} (a DECIMAL(10, 1), id INTEGER PRIMARY KEY)")
    assert not is_held(target, found)


@pytest.mark.parametrize(
    ("kind", "alter"),
    [
        ("postgresql", "SET lock_timeout = 50; ALTER TABLE {} ALTER a TYPE DECIMAL(10, 1)"),
        ("mariadb", "ALTER TABLE {} NOWAIT MODIFY a DECIMAL(10, 1) NOT NULL"),
    ],
)
def test_a_table_that_is_held_cannot_be_altered(request, kind, alter):
    target = request.getfixturevalue(f"{kind}_table")("a DECIMAL(10, 2) NOT NULL")
    found = find_table(target.database, Rules(table=target.name))
    with target.database.transaction() as connection:
        assert hold_columns(connection, found)
        with pytest.raises(sa.exc.OperationalError, match=r"(?i)lock.* timeout"):
            target.server.run(alter.format(target.name))
    assert target.rows() == []
    target.server.run(alter.format(target.name))
    assert not is_held(target, found)


def test_a_table_is_created_only_if_it_may_be(database, tmp_path):
    rules = Rules(table="sales", column=(DeclaredColumn(name="a", type="integer"),))
    with closing(Database(database_url(database.url, tmp_path), creates_file=False)) as target:
        for each, may_create in [(rules, False), (Rules(table="sales"), True)]:
            with pytest.raises(NoTable, match='no table "sales"'):
                find_table(target, each, may_create)
        assert list(tmp_path.iterdir()) == []
        assert find_table(target, rules).label == find_table(target, rules, may_create=False).label == "sales"


def test_a_sqlite_file_that_is_gone_is_not_made_by_connecting(tmp_path):
    path = tmp_path / "50% of #1.db"
    with closing(Database(sa.URL.create("sqlite", database=str(path)), creates_file=False)) as target:
        target.create_file()
        receipts.prepare(target)
        path.rename(tmp_path / "away")
        with pytest.raises(Outage, match="is gone"):
            receipts.prepare(target)
        assert [each.name for each in tmp_path.iterdir()] == ["away"]


@pytest.fixture
def second_on_path(postgresql_table, tmp_path):
    """A table of `public`, loaded with another schema first on the search path."""
    target = postgresql_table("a INTEGER")
    target.server.run(f"CREATE SCHEMA {target.name}_first")
    url = f"{target.server.url}?options=-c%20search_path%3D{target.name}_first,public"
    with closing(Database(database_url(url, tmp_path))) as target.database:
        target.loader = Loader(target.database)
        yield target


@pytest.mark.parametrize("schemas", [("", "public."), ("public.", "")])
def test_a_table_is_the_same_with_and_without_its_schema(second_on_path, schemas):
    first, second = (each + second_on_path.name for each in schemas)
    second_on_path.load("a\n1\n", table=first)
    assert "duplicate" in second_on_path.refusal("a\n1\n", table=second)


@pytest.mark.parametrize("schemas", [[""], ["public."], ["", "public."]])
def test_receipts_under_either_name_are_still_known(second_on_path, schemas):
    target = second_on_path
    receipts.prepare(target.database)
    for number, schema in enumerate(schemas):
        file = target.order(f"a\n{number}\n").file
        receipt = receipts.Receipt(schema + target.name, schema + target.name, file.origin, file.name, file.sha256)
        with target.database.transaction() as connection:
            receipts.issue(connection, receipt)
    for number, schema in enumerate(schemas):
        for written in [schema] if len(schemas) > 1 else ["", "public."]:
            assert "duplicate" in target.refusal(f"a\n{number}\n", table=written + target.name)


def test_mariadb_does_not_upsert_by_the_start_of_a_key(mariadb_table):
    target = mariadb_table("k VARCHAR(10), v INTEGER, UNIQUE (k(4))")
    assert "only the start of k" in target.refusal("k,v\nSKU-001,1\nSKU-002,2\n", mode="upsert", key=("k",))


def test_postgresql_upserts_by_an_identity(postgresql_table):
    target = postgresql_table("id INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v TEXT")
    target.load("id,v\n1,a\n2,b\n", mode="upsert")
    target.load("id,v\n2,c\n", mode="upsert")
    assert sorted(target.rows()) == [(1, "a"), (2, "c")]


def test_the_last_row_wins_among_keys_that_are_equal_and_written_differently(postgresql_table):
    target = postgresql_table("id NUMERIC PRIMARY KEY, v TEXT")
    assert target.load("id,v\n1.5,a\n2,b\n1.50,c\n", mode="upsert").loaded == 3
    assert sorted(target.column("v")) == ["b", "c"]


def test_a_view_and_a_table_with_row_security_take_rows(postgresql_table, tmp_path):
    target = postgresql_table("id INTEGER, v TEXT, secret TEXT DEFAULT 'x'")
    name, server = target.name, target.server
    server.run(f"CREATE VIEW {name}_view AS SELECT id, v FROM {name}")
    target.load("id,v\n1,a\n", table=f"{name}_view")
    server.run(
        f"CREATE ROLE {name}; GRANT INSERT (id, v) ON {name} TO {name}; GRANT ALL ON sidings_receipts TO {name};"
        f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON {name} WITH CHECK (id < 10)"
    )
    try:
        with closing(Database(database_url(f"{server.url}?options=-c%20role%3D{name}", tmp_path))) as target.database:
            assert is_held(target, find_table(target.database, Rules(table=name)))
            Loader(target.database).load(target.order("id,v\n2,b\n3,\n"))
            with pytest.raises(Rejected, match="row-level security"):
                Loader(target.database).load(target.order("id,v\n4,c\n11,d\n"))
    finally:
        server.run(f"DROP OWNED BY {name}; DROP ROLE {name}")
    assert target.rows("id, v") == [(1, "a"), (2, "b"), (3, None)]
