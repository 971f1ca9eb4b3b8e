"""Polling with `cursor` misses no committed row, and repeats none."""

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sidings_components.sql.polling import new_rows, pages, spans

BY_ID = {"query": "SELECT id, total FROM orders", "cursor": "id"}
BY_TIME = {"query": "SELECT id, total, changed FROM orders", "cursor": "changed"}


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROWS", 4)
    monkeypatch.setattr(spans, "_FULL", 3)


def pass_the_look_back(node, source):
    node.clock.jump(301)
    source.until_idle()


def test_a_lower_id_that_commits_late_is_taken_even_after_a_restart(node, database, orders, polling, small_pages):
    orders(database, range(2, 22, 2))
    source = polling(database, **BY_ID)
    assert len(source.ids()) == 10
    node.restart(down_for=3600)
    orders(database, [1, 9, 22])
    assert source.ids()[10:] == [1, 9, 22]


def test_a_row_that_changes_keeps_its_id_and_is_not_sent_again(database, orders, polling):
    orders(database, [1, 2])
    source = polling(database, **BY_ID)
    assert source.ids() == [1, 2]
    database.run("UPDATE orders SET total = 1")
    assert source.ids() == [1, 2]


@pytest.mark.parametrize("cursor", ["changed", ["changed", "id"]], ids=str)
def test_rows_that_share_the_last_timestamp_are_taken_whenever_they_come(
    node, database, orders, polling, small_pages, cursor
):
    orders(database, range(5, 15))
    source = polling(database, **BY_TIME | {"cursor": cursor})
    assert sorted(source.ids()) == list(range(5, 15))
    pass_the_look_back(node, source)
    orders(database, [1])
    assert source.ids()[10:] == [1]
    database.run("UPDATE orders SET total = 1 WHERE id = 6")
    database.run("UPDATE orders SET changed = '2026-01-01 10:00:01' WHERE id = 7")
    assert source.ids()[11:] == [6, 7]


def test_a_time_in_seconds_is_not_taken_for_an_id(sqlite, orders, polling):
    orders(sqlite, [1], changed="1767000000")
    source = polling(sqlite, **BY_TIME)
    assert source.ids() == [1]
    sqlite.run("UPDATE orders SET changed = 1767000001")
    orders(sqlite, [2], changed="1767000000")
    assert source.ids() == [1, 2, 1]


def test_rows_that_look_alike_each_count(sqlite, orders, polling):
    orders(sqlite, [1, 2])
    source = polling(sqlite, query="SELECT 7 AS id, changed FROM orders", cursor="changed")
    assert source.ids() == [7, 7]
    orders(sqlite, [3])
    assert source.ids() == [7, 7, 7]


def test_what_is_older_than_the_look_back_is_forgotten(node, sqlite, orders, polling, small_pages):
    orders(sqlite, range(2, 42, 2))
    source = polling(sqlite, **BY_ID)
    source.until_idle()
    remembered = len(node.node.store.facts("kept:sql:cursor:"))
    pass_the_look_back(node, source)
    orders(sqlite, [1, 42])
    assert source.ids()[20:] == [42]
    assert len(node.node.store.facts("kept:sql:cursor:")) <= 4 < remembered


def test_a_row_dated_in_the_future_hides_no_later_one(node, sqlite, orders, polling, small_pages):
    orders(sqlite, [1, 2, 3])
    orders(sqlite, [4], changed="2099-01-01 00:00:00")
    source = polling(sqlite, **BY_TIME)
    source.until_idle()
    pass_the_look_back(node, source)
    orders(sqlite, [5], changed="2026-01-05 12:05:00")
    assert source.ids() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("has_written", [True, False])
def test_postgresql_is_looked_back_on_while_an_older_transaction_is_open(
    node, postgresql, orders, polling, small_pages, has_written
):
    orders(postgresql, range(2, 12))
    source = polling(postgresql, **BY_ID)
    source.until_idle()
    with postgresql.engine.connect().execution_options(isolation_level="READ COMMITTED") as slow:
        insert = sa.text("INSERT INTO orders (id) VALUES (1)")
        slow.execute(insert if has_written else sa.text("SELECT 1"))
        pass_the_look_back(node, source)
        node.clock.jump(3601)
        assert "open for over an hour" in source.warnings()
        if not has_written:
            slow.execute(insert)
        slow.commit()
    assert source.ids()[10:] == [1]


def test_it_needs_only_the_right_to_read(postgresql, orders, polling, small_pages):
    orders(postgresql, range(1, 11))
    reader = f"{sa.make_url(postgresql.url).database}_reader"
    postgresql.run(f"CREATE ROLE {reader} LOGIN PASSWORD 'only-reads'; GRANT SELECT ON orders TO {reader}")
    try:
        source = polling(postgresql, user=reader, password="only-reads", **BY_ID)
        assert (len(source.ids()), source.down()) == (10, "")
    finally:
        postgresql.run(f"DROP OWNED BY {reader}; DROP ROLE {reader}")


def test_a_writer_in_sqlite_does_not_keep_it_waiting(sqlite, orders, polling):
    orders(sqlite, [1])
    with sqlite.engine.connect() as writer:
        writer.exec_driver_sql("BEGIN IMMEDIATE")
        assert polling(sqlite, **BY_ID).ids() == [1]


def test_a_query_that_gains_a_column_repeats_no_row(sqlite, orders, polling):
    orders(sqlite, [1, 2])
    source = polling(sqlite, **BY_TIME)
    assert source.ids() == [1, 2]
    source.deploy(query="SELECT * FROM orders", cursor="changed")
    orders(sqlite, [3], changed="2026-01-02 00:00:00")
    assert source.ids() == [1, 2, 3]


def test_another_table_is_read_from_its_start(sqlite, orders, polling):
    orders(sqlite, [1, 2])
    sqlite.run("CREATE TABLE returns AS SELECT * FROM orders")
    source = polling(sqlite, **BY_ID)
    assert source.ids() == [1, 2]
    source.deploy(query="SELECT id, total FROM returns", cursor="id")
    assert source.ids() == [1, 2, 1, 2]


def test_a_null_cursor_is_reported(sqlite, orders, polling):
    orders(sqlite, [1, 2])
    sqlite.run("UPDATE orders SET changed = NULL WHERE id = 1")
    source = polling(sqlite, **BY_TIME)
    assert source.ids() == [2]
    assert "NULL cursor" in source.warnings()


@pytest.mark.parametrize(
    ("query", "cursor", "reason"),
    [
        ("SELECT total FROM orders", "id", "the query has no such column"),
        ("SELECT id, changed, CURRENT_TIMESTAMP AS seen FROM orders", "changed", "look changed at every poll"),
        ("SELECT id, substr('aBc', id, 1) COLLATE NOCASE AS code FROM orders", "code", "binary collation"),
        ("SELECT id, changed FROM orders", "changed", "More than 2 rows have the cursor"),
    ],
)
def test_a_cursor_that_cannot_be_followed_says_why(sqlite, orders, polling, monkeypatch, query, cursor, reason):
    monkeypatch.setattr(new_rows, "TIE_LIMIT", 3 if "seen" in query else 2)
    orders(sqlite, [1, 2, 3])
    source = polling(sqlite, query=query, cursor=cursor)
    assert reason in source.down()
    assert source.ids() == []


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=12), max_size=4))
def test_rows_in_any_order_of_commits_are_each_taken_once(node, sqlite, orders, polling, small_pages, commits):
    """Each example goes on where the last one ended, ten seconds further."""
    orders(sqlite, [])
    source, first = polling(sqlite, **BY_TIME), sqlite.count("orders")
    expected = []
    for seconds in commits:
        for second in seconds:
            expected.append(first + len(expected))
            orders(sqlite, expected[-1:], changed=str(1767000000 + 10 * first + second))
        node.clock.jump(70)
        assert sorted(source.ids()) == expected


@pytest.mark.parametrize(
    "position",
    [
        "timestamptz '2025-10-26 00:00Z' + id * interval '10 min'",
        "date '2025-01-01' + id",
        "id / 3.0",
        "lpad(id::text, 32, '0')::uuid",
        "'A-' || lpad(id::text, 3, '0')",
    ],
)
def test_each_kind_of_cursor_is_kept_exactly(node, postgresql, orders, polling, small_pages, position):
    """The first runs through the hour that Paris repeats."""
    postgresql.run(f"ALTER DATABASE {sa.make_url(postgresql.url).database} SET TimeZone = 'Europe/Paris'")
    orders(postgresql, range(2, 13))
    source = polling(postgresql, query=f'SELECT id, {position} AS "At 1%" FROM orders', cursor="At 1%")
    assert source.ids() == list(range(2, 13))
    node.restart()
    orders(postgresql, [1, 13])
    assert source.ids()[11:] == [1, 13]
