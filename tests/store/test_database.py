"""Statements of many rows, and transactions, on both databases."""

import random
from contextlib import closing

import pytest
import sqlalchemy as sa

import servers
from private_servers import pgbouncer
from sidings.store.database import StoreDown, StoreError
from sidings.store.store import open_database
from sidings.testing import Harness

TYPES = "int8 text bytea float8 bool"
INSERT = "INSERT INTO t {rows}"
ROW = (1, "a", b"a", 1.0, True)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    with servers.new_database(request.param, tmp_path) as made, closing(open_database(made.url, tmp_path)) as opened:
        with opened.transaction():
            opened.execute("CREATE TABLE t (n int8 PRIMARY KEY, a text, b bytea, c float8, d bool)")
        yield opened


@pytest.mark.parametrize("count", [1, 2, 3, 513, 1500])
@pytest.mark.parametrize("variety", [1, 2, 5])
def test_rows_come_back_as_they_went_in(database, count, variety):
    chance = random.Random(count)
    choices = [
        ["é", "ab", None, "", "'?{rows}\\\"%b\U0001f600"],
        [b"\0\xff", b"ab", None, b"", bytes(3000)],
        [0.1, -1e300, None, 0.0, 1798683513.6094356],
        [True, False, None],
    ]
    rows = [(2**40 + n, *(chance.choice(each[:variety]) for each in choices)) for n in range(count)]
    with database.transaction():
        database.execute_rows(INSERT, TYPES, rows)
        found = database.execute("SELECT * FROM t WHERE n > ? ORDER BY n", 0)
    assert found == rows


def test_a_failure_of_the_caller_undoes_what_it_wrote(database):
    with pytest.raises(KeyError), database.transaction():
        database.execute_rows(INSERT, TYPES, [ROW])
        raise KeyError
    with database.transaction():
        assert database.execute("SELECT n FROM t") == []


def test_sqlalchemy_shares_the_transaction(database):
    with pytest.raises(KeyError), database.transaction() as connection:
        database.execute_rows(INSERT, TYPES, [ROW])
        assert connection.execute(sa.text("UPDATE t SET n = 2")).rowcount == 1
        assert database.execute("SELECT n FROM t") == [(2,)]
        raise KeyError
    assert database.read("SELECT n FROM t") == []


def test_postgresql_takes_lists_and_null_as_values(postgresql, tmp_path):
    with closing(open_database(postgresql.url, tmp_path)) as database, database.transaction():
        for value in ([], [1], [2**40, 3], None):
            assert database.execute("SELECT ?::int8[]", value) == [(value,)]


def test_a_writer_that_stops_loses_the_lock(postgresql, tmp_path):
    with closing(open_database(postgresql.url, tmp_path)) as database:
        with pytest.raises(StoreDown), database.transaction():
            database.execute("SET LOCAL idle_in_transaction_session_timeout = 200")
            database.execute("SELECT length(?::bytea)", bytes(100_000))
            servers.wait_until(lambda: postgresql.run("SELECT pg_try_advisory_xact_lock(8316298452147593587)")[0][0])
        with database.transaction():
            assert database.execute("SELECT 1") == [(1,)]


def test_a_server_that_gives_no_answer_is_an_outage(postgresql, tmp_path, monkeypatch):
    with closing(open_database(postgresql.url, tmp_path)) as database:
        with monkeypatch.context() as patch, pytest.raises(StoreDown, match="no answer"):
            patch.setattr("sidings.store.postgresql._Connection.answer_seconds", 2)
            database.read("SELECT pg_sleep(30)")
        assert database.read("SELECT 1") == [(1,)]


def test_a_pooler_that_shares_sessions_is_refused_as_the_store(postgresql, tmp_path):
    with pgbouncer(postgresql) as pooled, pytest.raises(StoreError, match="pool by session"):
        Harness(tmp_path, store=pooled.url)
