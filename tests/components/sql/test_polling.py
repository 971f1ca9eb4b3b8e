"""What both ways of polling share, and `mark`."""

import sys
import threading
from datetime import timedelta
from decimal import Decimal

import pytest
import sqlalchemy as sa

from servers import new_database, wait_until
from sidings.api import DescriptorError, Outage
from sidings.testing import Harness
from sidings_components.sql.polling import cursor

UNSENT = "SELECT id, total FROM orders WHERE sent = 0"
MARKED = {"query": UNSENT, "mark": "UPDATE orders SET sent = 1 WHERE id = :id"}
FOLLOWED = {"query": UNSENT, "cursor": "id"}
either_way = pytest.mark.parametrize("way", [MARKED, FOLLOWED], ids=["mark", "cursor"])

_at_crash_point = {}
sys.addaudithook(lambda event, about: event == "sidings.crash_point" and _at_crash_point.pop(about[0], int)())


@pytest.fixture
def at_crash_point():
    """A function to call, once, by the point's name."""
    yield _at_crash_point
    _at_crash_point.clear()


def die():
    raise Outage("the node died")


@either_way
def test_each_row_is_sent_once_and_in_order(node, database, orders, polling, way):
    orders(database, range(1, 1101))
    source = polling(database, **way)
    assert source.ids() == list(range(1, 1101))
    assert source.received[0].message.json == {"id": 1, "total": Decimal("4.99")}
    node.restart()
    orders(database, [1101])
    assert source.ids()[1100:] == [1101]


@either_way
def test_rows_may_come_in_batches(sqlite, orders, polling, way):
    orders(sqlite, range(1, 8))
    source = polling(sqlite, batch=3, **way)
    source.until_idle()
    assert [[row["id"] for row in each.message.json] for each in source.received] == [[1, 2, 3], [4, 5, 6], [7]]


@either_way
def test_an_empty_poll_commits_nothing_even_on_a_shared_store(tmp_path, postgresql, sqlite, orders, polling, way):
    def versions():
        tables = ("sidings_facts", "sidings_leases", "sidings_journal")
        return [postgresql.run(f"SELECT xmin::text FROM {each} ORDER BY 1") for each in tables]

    orders(sqlite, range(1, 601))
    with Harness(tmp_path / "shared", store=postgresql.url) as node:
        source = polling(sqlite, on=node, **way)
        assert len(source.ids()) == 600
        before, written = versions(), (tmp_path / sa.make_url(sqlite.url).database).read_bytes()
        node.clock.jump(400)
        assert len(source.ids()) == len(source.ids()) == 600
        assert (versions(), (tmp_path / sa.make_url(sqlite.url).database).read_bytes()) == (before, written)


@either_way
def test_one_node_of_two_takes_each_row_and_the_other_takes_over(
    tmp_path, monkeypatch, postgresql, orders, polling, way
):
    monkeypatch.setenv("Url", postgresql.url)
    orders(postgresql, range(1, 51))
    with (
        new_database("postgresql", tmp_path) as store,
        Harness(tmp_path / "b", live=True, store=store.url, node="b") as second,
    ):
        with Harness(tmp_path / "a", live=True, store=store.url, node="a") as first:
            source = polling(postgresql, on=first, polling_period="20ms", **way)
            wait_until(lambda: len(source.received) == 50 and second.ask("status")["endpoints"])
            at_second = second.record("Next")
            orders(postgresql, range(51, 101))
            wait_until(lambda: len(source.received + at_second) >= 100 and not first.ask("status")["waiting"])
        orders(postgresql, [101])
        wait_until(lambda: at_second and at_second[-1].message.json["id"] == 101)
    assert sorted(each.message.json["id"] for each in source.received + at_second) == list(range(1, 102))


@either_way
def test_a_missing_table_shows_the_source_as_down_until_it_is_there(sqlite, orders, polling, way):
    sqlite.run("CREATE TABLE other (a INTEGER)")
    source = polling(sqlite, **way)
    assert "no such table: orders" in source.down()
    orders(sqlite, [1])
    assert (source.ids(), source.down()) == ([1], "")


def test_a_source_that_is_slow_to_stop_keeps_its_successor_waiting(tmp_path, sqlite, orders, polling, monkeypatch):
    def held_up(*arguments):
        if not is_reading.is_set():
            is_reading.set()
            may_go_on.wait()
        return offers_of(*arguments)

    is_reading, may_go_on, offers_of = threading.Event(), threading.Event(), cursor.offers_of
    monkeypatch.setattr(cursor, "offers_of", held_up)
    orders(sqlite, [1])
    with Harness(tmp_path / "live", live=True, patience=timedelta(seconds=0.05)) as node:
        source = polling(sqlite, on=node, polling_period="10ms", **FOLLOWED)
        is_reading.wait()
        source.deploy(polling_period="20ms", **FOLLOWED)
        node.node.sources[0].request()()
        may_go_on.set()
        orders(sqlite, [2])
        wait_until(lambda: 2 in source.ids())
        assert source.ids() == [1, 2]


def test_a_mark_may_delete(database, orders, polling):
    orders(database, [1, 2])
    source = polling(
        database, query="SELECT id FROM orders ORDER BY id DESC;", mark="DELETE FROM orders WHERE id = :id"
    )
    assert (source.ids(), database.count("orders")) == ([2, 1], 0)


@pytest.mark.parametrize(("side", "expected"), [("before", [1]), ("after", [1, 1])])
def test_a_row_that_is_flagged_anew_is_told_from_one_whose_mark_was_lost(
    node, database, orders, polling, at_crash_point, side, expected
):
    def die_and_flag():
        if side == "after":
            database.run("UPDATE orders SET sent = 0")
        die()

    orders(database, [1])
    at_crash_point[f"{side} the commit of marked rows"] = die_and_flag
    source = polling(database, **MARKED)
    source.until_idle()
    assert not at_crash_point
    node.restart()
    assert (source.ids(), database.run("SELECT sent FROM orders")) == (expected, [(1,)])


def test_a_change_made_while_the_row_is_being_taken_is_not_marked_away(database, orders, polling, at_crash_point):
    orders(database, [1])
    change = threading.Thread(target=database.run, args=("UPDATE orders SET total = 7, sent = 0",))
    at_crash_point["before the commit of marked rows"] = change.start
    source = polling(database, **MARKED)
    source.until_idle()
    change.join()
    source.until_idle()
    assert [each.message.json["total"] for each in source.received] == [Decimal("4.99"), 7]


@pytest.mark.parametrize(
    ("mark", "reason"),
    [
        ("UPDATE orders SET total = 1 WHERE id = :id", "still gives the row with id = 1"),
        ("UPDATE orders SET sent = 1 WHERE id >= :id", "changed 5 rows where the query gave 2"),
        ("UPDATE orders SET sent = 1 WHERE id = :ide", "no such column: ide"),
    ],
)
def test_a_wrong_mark_sends_and_changes_nothing(sqlite, orders, polling, mark, reason):
    orders(sqlite, [1, 2, 3])
    source = polling(sqlite, query=f"{UNSENT} AND id != 3", mark=mark)
    assert reason in source.down()
    assert (source.ids(), sqlite.run("SELECT DISTINCT total, sent FROM orders")) == ([], [(4.99, 0)])


def test_lines_that_one_mark_flags_together_are_never_parted(sqlite, orders, polling):
    orders(sqlite, range(1, 401))
    lines = "SELECT id, n FROM (SELECT 1 AS n UNION SELECT 2 UNION SELECT 3) CROSS JOIN orders WHERE sent = 0"
    assert polling(sqlite, query=lines, mark=MARKED["mark"]).ids() == sorted(3 * list(range(1, 401)))


def test_a_table_without_transactions_is_not_marked(mariadb, orders, polling):
    orders(mariadb, [1])
    mariadb.run("ALTER TABLE orders ENGINE = MyISAM")
    source = polling(mariadb, **MARKED)
    assert "orders has no transactions" in source.down()
    assert (source.ids(), mariadb.run("SELECT sent FROM orders")) == ([], [(0,)])


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"query": UNSENT}, 'give either "mark"'),
        (MARKED | FOLLOWED, 'give either "mark"'),
        (FOLLOWED | {"query": "DELETE FROM orders"}, "must be one query"),
        (FOLLOWED | {"query": f"{UNSENT} LIMIT 10"}, "leave out the limit"),
        (FOLLOWED | {"query": f"{UNSENT} AND id > :last"}, "takes no parameter"),
        (MARKED | {"mark": "UPDATE orders SET sent = 1"}, "must name its row"),
        (MARKED | {"look_back": "1min"}, 'only "cursor" looks back'),
    ],
)
def test_settings_that_cannot_work_are_refused(sqlite, polling, settings, problem):
    with pytest.raises(DescriptorError, match=problem):
        polling(sqlite, **settings)
