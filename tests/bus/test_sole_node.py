"""A node that has a PostgreSQL store to itself makes no claims, until another joins."""

import threading
import time
from contextlib import ExitStack

import pytest

from scripted import provides
from servers import wait_until
from sidings.api import Outage, Rejected
from sidings.testing import Harness

CLAIMS = "SELECT count(*) FROM sidings_exchanges WHERE claimant IS NOT NULL"


@pytest.fixture
def join(with_scripted, postgresql, tmp_path):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Harness(tmp_path / name, live=True, node=name, store=postgresql.url))


def test_what_it_has_begun_is_not_run_again_by_a_node_that_joins(join, postgresql, monkeypatch):
    begun, go = [], threading.Event()

    def handle(exchange, step):
        begun.append(exchange.message.content)
        assert exchange.message.content != b"slow" or go.wait(30)

    first = join("first")
    first.deploy_services(provides("A", handle, workers=2))
    first.send("A", "slow")
    wait_until(lambda: begun)
    assert postgresql.run(CLAIMS) == [(0,)]
    with monkeypatch.context() as patch:
        # With room, its next read would claim the exchange anyway.
        patch.setattr(first.node.bus._scheduler.lanes["{urn:example}A:main"], "wanted", lambda *_, **__: None)
        second = join("second")
        assert second.node.bus.wait_until_idle(10)
    assert (begun, postgresql.run(CLAIMS)) == ([b"slow"], [(1,)])
    go.set()
    wait_until(lambda: not first.ask("status")["waiting"])

    second.close()
    wait_until(lambda: postgresql.run("SELECT is_sole FROM sidings_nodes") == [(True,)])
    first.send("A", "alone again")
    first.drain()
    assert begun == [b"slow", b"alone again"]


def test_a_claim_from_before_it_was_alone_hides_no_exchange(join):
    seen, is_up = [], threading.Event()

    def handle(exchange, step):
        if not is_up.is_set():
            raise Outage("It is down.")
        seen.append(exchange.message.content)

    first = join("first")
    first.deploy_services(provides("A", handle))
    first.send("A", "1", order_key="key")
    first.drain()
    with join("second") as second:
        second.drain()
    first.drain()
    first.ask("pause", endpoint="A")
    first.drain()
    join("third").drain()
    is_up.set()
    first.send("A", "2", order_key="key")
    first.ask("pause", endpoint="A", paused=False)
    wait_until(lambda: b"2" in seen)
    assert seen == [b"1", b"2"]


def test_nodes_come_and_go_without_a_failed_commit(join, caplog):
    first = join("first")
    for name in ("second", "third"):
        first.drain()
        with join(name) as other:
            other.drain()
    first.drain()
    assert "a commit failed" not in caplog.text


def test_any_commit_shows_that_a_node_is_alive(join, postgresql):
    node = join("first").node

    def stall(_):
        node.store.database.execute("UPDATE sidings_nodes SET seen = seen - 60")
        with node.bus._lock:
            later.append(node.bus.committer.operate(lambda _: node.store.database.execute(silence)))
            node.bus.committer._next_heartbeat = time.monotonic() + 60

    later, silence = [], "SELECT extract(epoch FROM clock_timestamp()) - seen FROM sidings_nodes"
    node.bus.write(stall)
    assert later[0].result(30)[0][0] < 30


def test_a_node_that_joins_takes_nothing_until_the_sole_one_has_answered_or_is_expelled(join, postgresql):
    first, seen = join("first"), []
    first.deploy_services(provides("A", lambda exchange, _: seen.append(exchange.id)))
    first.close()
    # As a sole node leaves its row when it is killed. This one will not look silent until the test says so.
    postgresql.run("INSERT INTO sidings_nodes VALUES ('dead', 'dead', 'dead', 1e12, true, false)")
    second = join("second")
    id = second.send("A", "<a/>")
    assert (second.node.bus.wait_until_idle(0.3), seen) == (False, [])
    postgresql.run("UPDATE sidings_nodes SET seen = 0 WHERE name = 'dead'")
    second.drain()
    assert seen == [id]


def test_it_finds_what_a_visitor_retried_and_stored_behind_its_back(join):
    seen, mended = [], []

    def handle(exchange, step):
        if not mended:
            raise Rejected("Not yet.")
        seen.append(exchange.message.content)

    first = join("first")
    first.deploy_services(provides("A", handle, strict_order=True))
    first.send("A", "1", order_key="one")
    first.drain()
    mended.append(True)
    # The lock keeps the first node's committer still, so it never sees the visitor.
    with first.node.bus._lock, join("visitor") as visitor:
        visitor.ask("retry", all=True)
        visitor.send("A", "2", order_key="one")
    first.send("A", "3", order_key="one")
    wait_until(lambda: len(seen) == 3)
    assert seen == [b"1", b"2", b"3"]


def test_a_node_that_was_expelled_writes_nothing(join, postgresql):
    node = join("first").node

    def write(_):
        node.store.database.execute("INSERT INTO sidings_facts VALUES ('late', '1')")

    def expel_then_write(_):
        node.store.database.execute("DELETE FROM sidings_nodes")
        with node.bus._lock:
            later.append(node.bus.committer.operate(write))
            node.bus.committer._next_heartbeat = time.monotonic() + 60

    later = []
    node.bus.write(expel_then_write)
    assert "taken over" in str(later[0].exception(30))
    assert node.store.fact("late") is None
