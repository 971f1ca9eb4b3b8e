import select
import socket
import threading
from contextlib import suppress

import pytest
import sqlalchemy as sa

from servers import Database, wait_until
from sidings.api import Outage, Rejected
from sidings_components.sql.provider import SqlProvider

ITEM = "<item><id>1</id></item>"
COUNTER = "<sql:statement>INSERT INTO items SELECT count(*), 'x' FROM items {}</sql:statement>"
NEXT = '<consumes interface-name="my:Next" service-name="my:Next"/>'
SLOW = {
    "sqlite": "(WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r)",
    "postgresql": "pg_sleep(60)",
    "mariadb": "SLEEP(60)",
}


class Line:
    """A relay to the test's database, which can drop its connections or fall silent at a commit."""

    def __init__(self, database):
        url = sa.make_url(database.url)
        self._server = (url.host, url.port or {"postgresql": 5432, "mariadb": 3306}[database.kind])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.set(host="127.0.0.1", port=self._listener.getsockname()[1]).render_as_string(False)
        self.url += "?sslmode=disable" if database.kind == "postgresql" else "?ssl_disabled=true"
        self.is_up, self.at_commit, self.is_silent = True, None, False
        self._closed = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            while self.is_up:
                [source, *_], _, _ = select.select([client, server], [], [])
                if not (data := source.recv(65536)) or (self.is_silent and self._closed.wait()):
                    return
                (server if source is client else client).sendall(data)
                if source is client and b"COMMIT" in data and self.at_commit:
                    action, self.at_commit = self.at_commit, None
                    server.recv(65536)
                    if action == "drop" or self._closed.wait():
                        return


@pytest.fixture(params=["postgresql", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def line(server):
    line = Line(server)
    yield line
    line.close()


@pytest.fixture
def failing_once(monkeypatch):
    """The first step is lost after the database has committed, as when the node is killed."""
    handle, failures = SqlProvider.handle, [Outage("the node died")]

    def handle_and_fail(self, exchange, step):
        handle(self, exchange, step)
        if failures:
            raise failures.pop()

    monkeypatch.setattr(SqlProvider, "handle", handle_and_fail)


def test_a_write_that_is_delivered_again_takes_effect_once_and_gives_the_same_reply(
    node, deploy, database, failing_once
):
    deploy(database, COUNTER.format(""), NEXT)
    received = node.record("Next")
    node.send("Db", "<a/>")
    node.drain()
    assert (database.count("items"), received) == (1, [])
    node.restart()
    assert node.held() == []
    assert (database.count("items"), [each.message.content for each in received]) == (1, [b"<updated>1</updated>"])


def test_rows_that_were_returned_and_lost_are_not_passed_over_in_silence(node, deploy, sqlite, failing_once):
    deploy(sqlite, COUNTER.format("WHERE true RETURNING id"), NEXT)
    node.send("Db", "<a/>")
    node.clock.advance(10)
    assert "took effect already" in node.held()[0]["reason"]
    assert sqlite.count("items") == 1


def test_repeatable_statements_need_no_receipts(node, deploy, sqlite, add):
    deploy(sqlite, f"{add}<sql:repeatable>true</sql:repeatable>")
    node.call("Db", ITEM)
    assert sqlite.run("SELECT name FROM sqlite_master") == [("items",)]


def test_messages_wait_out_an_outage_and_a_commit_whose_answer_is_lost(node, deploy, server, line):
    line.is_up = False
    deploy(line, COUNTER.format(""))
    node.send("Db", "<a/>")
    node.clock.advance(5)
    with pytest.raises(Outage, match="Cannot connect"):
        node.call("Db", "<a/>")
    line.is_up = True
    node.clock.advance(15)
    assert server.count("items") == 1
    line.at_commit = "drop"
    node.send("Db", "<a/>")
    node.clock.advance(15)
    assert (line.at_commit, node.held(), server.count("items")) == (None, [], 2)


def test_a_silent_server_cannot_outlast_the_deadline(node, deploy, server, line):
    deploy(line, COUNTER.format("") + "<s:timeout>700</s:timeout>")

    def works():
        with suppress(Outage, Rejected):
            return node.call("Db", "<a/>")

    wait_until(works)
    before, line.at_commit = server.count("items"), "hang"
    node.send("Db", "<a/>")
    [held] = node.held()
    assert "outcome unknown" in held["reason"]
    node.ask("retry", ids=[held["id"]])
    assert (node.held(), server.count("items")) == ([], before + 1)
    line.is_silent = True
    with pytest.raises(Outage, match="not ready for work within"):
        node.call("Db", "<a/>")


def test_a_slow_statement_is_rolled_back_and_stopped(node, deploy, database, add):
    slow = f'<sql:statement name="add">SELECT {SLOW[database.kind]} AS a</sql:statement>'
    listing = '<sql:statement name="list">SELECT * FROM items</sql:statement>'
    deploy(database, add)
    node.call("Db", "<item><id>0</id></item>")
    deploy(database, f"{add}{slow}{listing}<s:timeout>500</s:timeout>")
    node.send("Db", ITEM, operation="add")
    wait_until(lambda: node.clock.advance(10) or node.held())
    assert "longer than 0.5 s, and nothing was committed" in node.held()[0]["reason"]
    # This waits for the row's lock, which a statement that ran on would keep for a minute.
    database.run("INSERT INTO items VALUES (1, 'free')")
    assert len(node.call("Db", "<a/>", operation="list").xml) == 2


def test_a_repeatable_statement_that_is_late_is_an_outage(node, deploy, sqlite):
    settings = "<s:timeout>100</s:timeout><sql:repeatable>true</sql:repeatable>"
    deploy(sqlite, f"<sql:statement>SELECT {SLOW['sqlite']} AS a</sql:statement>{settings}")
    with pytest.raises(Outage):
        node.call("Db", "<a/>")


def test_a_lock_is_waited_for_even_past_the_deadline(node, deploy, postgresql, add):
    deploy(postgresql, add + "<s:timeout>1000</s:timeout>")
    node.send("Db", "<item><id>0</id></item>")
    node.clock.advance(10)
    with postgresql.engine.connect().execution_options(isolation_level="READ COMMITTED") as other:
        other.exec_driver_sql("LOCK TABLE items")
        node.send("Db", ITEM)
        assert node.held() == []
    node.clock.advance(10)
    assert postgresql.count("items") == 2


def test_tables_that_were_dropped_are_made_again_on_a_retry(node, deploy, sqlite, add):
    deploy(sqlite, add)
    node.call("Db", ITEM)
    for table in ("items", "sidings_receipts"):
        sqlite.run(f"DROP TABLE {table}")
    node.send("Db", ITEM)
    node.ask("retry", ids=[each["id"] for each in node.held()])
    assert (node.held(), sqlite.count("items")) == ([], 1)


def test_a_sqlite_file_that_is_gone_is_waited_for_even_after_a_restart(node, deploy, tmp_path):
    path, away = tmp_path / "shop.db", tmp_path / "away.db"
    deploy(f"sqlite:///{path}", COUNTER.format(""))
    node.call("Db", "<a/>")
    path.rename(away)
    node.restart()
    with pytest.raises(Outage, match="is gone"):
        node.call("Db", "<a/>")
    node.send("Db", "<a/>")
    assert not path.exists()
    away.rename(path)
    node.clock.advance(60)
    assert Database("sqlite", f"sqlite:///{path}").count("items") == 2

    path.unlink()
    node.send("Db", "<a/>")
    node.drain()
    path.touch()
    node.clock.advance(60)
    assert (node.held(), Database("sqlite", f"sqlite:///{path}").count("items")) == ([], 1)


@pytest.mark.parametrize(
    ("made", "statement"),
    [
        ("CREATE TABLE log (n INTEGER) ENGINE = MyISAM", "INSERT INTO log VALUES (1)"),
        (
            "CREATE TABLE log (n INTEGER) ENGINE = MyISAM/CREATE TABLE front (n INTEGER)/"
            "CREATE TRIGGER copy AFTER INSERT ON front FOR EACH ROW INSERT INTO log VALUES (NEW.n)",
            "INSERT INTO front VALUES (1)",
        ),
        (
            "CREATE TABLE log (n INTEGER)/CREATE PROCEDURE note() BEGIN INSERT INTO log VALUES (1); COMMIT; END",
            "CALL note()",
        ),
    ],
    ids=["MyISAM", "MyISAM by a trigger", "a procedure that commits"],
)
def test_work_that_a_rollback_leaves_half_done_runs_again_only_when_confirmed(node, deploy, mariadb, made, statement):
    for each in made.split("/"):
        mariadb.run(each)
    deploy(mariadb, f"<sql:statement>{statement}</sql:statement><sql:statement>DELETE FROM later</sql:statement>")
    node.send("Db", "<a/>")
    assert "later" in node.held()[0]["reason"]
    mariadb.run("CREATE TABLE later (n INTEGER)")
    node.ask("retry", ids=[node.held()[0]["id"]])
    [held] = node.held()
    assert ("Part of it may have taken effect" in held["reason"], mariadb.count("log")) == (True, 1)
    node.ask("retry", ids=[held["id"]])
    node.send("Db", "<a/>")
    assert (node.held(), mariadb.count("log")) == ([], 3)
