import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

import servers
from sidings.api import MissingExtra, Outage, Rejected
from sidings_kit.databases import connections as databases
from sidings_kit.databases.connections import Database
from sidings_kit.databases.errors import Busy, WrongData
from sidings_kit.databases.urls import database_url


def opened(url):
    return closing(Database(database_url(url, Path.cwd())))


def run(database, statement):
    return database.transact(lambda connection: connection.exec_driver_sql(statement).rowcount)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(databases, "LOCK_SECONDS", 1)
    monkeypatch.setattr(databases, "IDLE_SECONDS", 1)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("sqlite:///data/shop.db", "sqlite:////srv/data/shop.db"),
        ("sqlite:////var/shop.db", "sqlite:////var/shop.db"),
        ("jdbc:sqlite:shop.db", "sqlite:////srv/shop.db"),
        ("postgres://me:p%40ss@db/shop?sslmode=require", "postgresql+psycopg://me:p%40ss@db/shop?sslmode=require"),
        ("postgresql+psycopg2://db/shop", "postgresql+psycopg://db/shop"),
        ("jdbc:postgresql:shop", "postgresql+psycopg://localhost/shop"),
        ("jdbc:postgresql://db:5433/shop?user=me&password=x", "postgresql+psycopg://me:x@db:5433/shop"),
        ("jdbc:postgresql://db/shop?ssl=true", "postgresql+psycopg://db/shop?sslmode=verify-full"),
        ("jdbc:mysql://db/shop?useSSL=false&serverTimezone=UTC&user=me", "mysql+pymysql://me@db/shop"),
        ("jdbc:mysql://db/shop?sslMode=DISABLED", "mysql+pymysql://db/shop?ssl_disabled=true"),
        ("jdbc:mariadb://db/shop?sslMode=verify-full", "mysql+pymysql://db/shop?ssl_verify_cert=true"),
        ("jdbc:mysql://db/shop?useSSL=false&verifyServerCertificate=false", "mysql+pymysql://db/shop"),
        ("jdbc:postgresql://db/shop?ssl=true&sslmode=require", "postgresql+psycopg://db/shop?sslmode=require"),
        ("postgresql://me:a,b@db/shop", "postgresql+psycopg://me:a%2Cb@db/shop"),
        (
            "jdbc:postgresql://one,[::1]:5433/shop?targetServerType=preferSecondary",
            "postgresql+psycopg:///shop?host=one%2C%3A%3A1&port=5432%2C5433&target_session_attrs=prefer-standby",
        ),
        (" mariadb://me@db/shop ", "mysql+pymysql://me@db/shop"),
    ],
)
def test_urls_as_people_write_them(written, meant):
    assert database_url(written, Path("/srv")).render_as_string(hide_password=False) == meant


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("shop.db", "not given as a URL"),
        ("sqlite://", "in memory"),
        ("db2://db/shop", "not a known kind"),
        ("jdbc:mysql://one,two/shop", "several hosts"),
        ("jdbc:mysql://db/shop?sslMode=strict", "must be one of"),
        ("jdbc:mysql://db/shop?useSSL=maybe", "true or false"),
        ("postgresql://db/shop?read_timeout=soon", "seconds"),
        ("mysql://db/shop?time_zone=CET", "only be UTC"),
    ],
)
def test_a_url_that_cannot_work_says_why(written, cause):
    with pytest.raises(ValueError, match=cause):
        database_url(written, Path("/srv"))


@pytest.mark.parametrize(("kind", "driver"), [("postgresql", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_driver_names_its_extra(monkeypatch, kind, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(MissingExtra, match=rf"\[{kind}\]"):
        opened(f"{kind}://127.0.0.1/shop")


@pytest.mark.parametrize("kind", ["postgresql", "mysql"])
def test_a_server_that_is_down_is_an_outage_and_no_password_shows(kind):
    with opened(f"{kind}://me:hunter2@127.0.0.1:{servers.free_port()}/shop") as down, pytest.raises(Outage) as outage:
        run(down, "SELECT 1")
    assert "Cannot connect" in str(outage.value)
    assert "hunter2" not in str(outage.value)


def test_errors_are_told_apart(database):
    database.run("CREATE TABLE t (a INTEGER PRIMARY KEY)")
    with opened(database.url) as target:
        run(target, "INSERT INTO t VALUES (1)")
        with pytest.raises(WrongData):
            run(target, "INSERT INTO t VALUES (1)")
        with pytest.raises(Rejected) as rejected:
            run(target, "INSERT INTO missing VALUES (1)")
        assert not isinstance(rejected.value, WrongData)


def test_a_lock_wait_is_a_wait(database, monkeypatch):
    monkeypatch.setattr(databases, "LOCK_SECONDS", 1)
    database.run("CREATE TABLE t (a INTEGER PRIMARY KEY)")
    with opened(database.url) as target, database.engine.connect() as other:
        other.exec_driver_sql("BEGIN")
        other.exec_driver_sql("INSERT INTO t VALUES (1)")
        with pytest.raises(Busy):
            run(target, "INSERT INTO t VALUES (1)")
        other.exec_driver_sql("ROLLBACK")
        assert run(target, "INSERT INTO t VALUES (1)") == 1


def test_the_loser_of_a_deadlock_runs_again(mariadb):
    mariadb.run("CREATE TABLE t (a INTEGER PRIMARY KEY, n INTEGER)")
    mariadb.run("INSERT INTO t VALUES (0, 0), (1, 0)")
    both_hold_one, tries = threading.Barrier(2), []

    def cross(first):
        def work(connection):
            tries.append(first)
            connection.exec_driver_sql(f"UPDATE t SET n = n + 1 WHERE a = {first}")
            if tries.count(first) == 1:
                both_hold_one.wait()
            connection.exec_driver_sql(f"UPDATE t SET n = n + 1 WHERE a = {1 - first}")

        target.transact(work)

    with opened(mariadb.url) as target, ThreadPoolExecutor(2) as threads:
        list(threads.map(cross, (0, 1)))
    assert (len(tries), mariadb.run("SELECT n FROM t")) == (3, [(2,), (2,)])


def inserts(target):
    with suppress(Busy):
        return run(target, "INSERT INTO t VALUES (1)")


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_the_locks_of_a_frozen_node_time_out(request, kind, impatient):
    server = request.getfixturevalue(kind)
    server.run("CREATE TABLE t (a INTEGER PRIMARY KEY)")
    with opened(server.url) as target, pytest.raises(Outage), target.transaction() as frozen:
        frozen.exec_driver_sql("INSERT INTO t VALUES (1)")
        servers.wait_until(lambda: inserts(target))
    assert server.count("t") == 1


def test_so_do_those_of_one_frozen_in_the_middle_of_a_copy(postgresql, impatient):
    postgresql.run("CREATE TABLE t (a INTEGER PRIMARY KEY)")
    with opened(postgresql.url) as target, pytest.raises(Outage), target.transaction() as frozen:
        frozen.exec_driver_sql("INSERT INTO t VALUES (1)")
        with frozen.connection.driver_connection.cursor().copy("COPY t FROM STDIN"):
            servers.wait_until(lambda: inserts(target))
    assert postgresql.count("t") == 1


def test_mariadb_is_never_given_a_file(mariadb, tmp_path):
    mariadb.run("CREATE TABLE t (a TEXT)")
    (tmp_path / "private").write_text("private\n")
    with opened(mariadb.url) as target, pytest.raises((RuntimeError, Outage)):
        run(target, f"LOAD DATA LOCAL INFILE '{tmp_path / 'private'}' INTO TABLE t")
    assert mariadb.count("t") == 0


def test_one_sqlite_file_has_one_connection(tmp_path):
    with opened(f"sqlite:///{tmp_path}/a.db") as one, opened(f"jdbc:sqlite:{tmp_path}/./a.db") as other:
        run(one, "CREATE TEMPORARY TABLE t (a INTEGER)")
        with ThreadPoolExecutor(4) as threads:
            assert sum(threads.map(inserts, [one, other] * 20)) == 40


def test_a_sqlite_file_that_was_moved_is_written_no_more(tmp_path):
    with opened(f"sqlite:///{tmp_path}/a.db") as target:
        run(target, "CREATE TABLE t (a INTEGER)")
        (tmp_path / "a.db").rename(tmp_path / "old.db")
        with pytest.raises(Rejected, match="no such table"):
            inserts(target)


def test_a_commit_that_a_reader_blocks_leaves_nothing_behind(sqlite, impatient):
    sqlite.run("CREATE TABLE t (a INTEGER)")
    with opened(sqlite.url) as target, sqlite.engine.connect() as reader:
        reader.exec_driver_sql("BEGIN")
        reader.exec_driver_sql("SELECT * FROM t").all()
        assert inserts(target) is None
        reader.exec_driver_sql("ROLLBACK")
        assert (inserts(target), sqlite.count("t")) == (1, 1)


def test_a_server_that_goes_while_rows_are_streamed_leaves_no_traceback(postgresql, caplog):
    with opened(postgresql.url) as database, pytest.raises(Outage), database.transaction() as connection:
        streaming = {"stream_results": True}
        with connection.exec_driver_sql("SELECT pg_backend_pid()", execution_options=streaming) as rows:
            postgresql.run("SELECT pg_terminate_backend(:pid, 60000)", pid=rows.fetchone()[0])
    assert not [each for each in caplog.records if each.exc_info]
