import random
from contextlib import contextmanager, suppress

import pytest

from scripted import forward, output, provides, source, texts
from sidings.api import Address, Message, Offer, Outage
from sidings.bus.scheduler.scheduler import Scheduler
from sidings.bus.scheduler.work import Item, Mode, Sharing, Write
from sidings.store.changes import Stored
from sidings.store.database import StoreDown
from sidings.testing import Harness


def number_them(exchange, step):
    count = (step.state.get(("count",), int) or 0) + 1
    step.state.put(("count",), count)
    step.send("out", Message(exchange.message.content + b":%d" % count))


@pytest.mark.parametrize("outcome", ["rolled back", "committed"])
def test_state_and_sends_stay_exact_when_commits_fail_or_their_outcome_is_unknown(any_node, monkeypatch, outcome):
    contexts, chance, failures = [], random.Random(7), []
    any_node.deploy_services(source("A", built=lambda own: contexts.append(own.context)), name="in")
    contexts[0].accept(*(Offer("", Message(b"%d" % n), order_key="one") for n in range(1, 301)))
    store = any_node.node.store
    write, transaction, doomed = store.write, store.membership.transaction, []

    def fail():
        failures.append(doomed.pop())
        raise StoreDown("The line broke.")

    def unreliable_write(changes, *rest):
        written = write(changes, *rest)
        if any(change.state for change in changes) and len(failures) < 4 and (not failures or chance.random() < 0.3):
            doomed.append(outcome)
            if outcome == "rolled back":
                fail()
        return written

    @contextmanager
    def unreliable_transaction(commit):
        with transaction(commit) as connection:
            yield connection
        if doomed:
            fail()

    monkeypatch.setattr(store, "write", unreliable_write)
    monkeypatch.setattr(store.membership, "transaction", unreliable_transaction)
    with suppress(StoreDown):
        any_node.deploy_services(provides("A", number_them, stateful=True) + output("B"), name="a")
    any_node.drain()
    received = any_node.record("B")
    any_node.drain()
    assert failures
    assert texts(received) == [f"{n}:{n}" for n in range(1, 301)]


def test_a_step_that_the_store_refuses_is_held_and_its_neighbours_commit(any_node, monkeypatch):
    any_node.deploy_services(provides("A", forward) + output("B"))
    any_node.ask("pause", endpoint="A")
    for content in ("1", "poison", "2"):
        any_node.send("A", content, order_key="one")
    store, real = any_node.node.store, any_node.node.store.write

    def picky(changes, *rest):
        if any(b"poison" in send.body for change in changes for send in change.sends):
            raise ValueError("value too strange")
        return real(changes, *rest)

    monkeypatch.setattr(store, "write", picky)
    any_node.ask("pause", endpoint="A", paused=False)
    assert ["value too strange" in held["reason"] for held in any_node.held()] == [True]
    received = any_node.record("B")
    any_node.drain()
    assert texts(received) == ["1", "2"]


def test_crashes_during_a_long_outage_do_not_add_up_to_a_hold(scripted_node):
    def down(exchange, step):
        raise Outage("No answer.")

    scripted_node.deploy_services(provides("A", down))
    scripted_node.send("A", "innocent")
    for _ in range(10):
        scripted_node.node.bus.write(lambda _: scripted_node.node.store.count_crash([1]))
        scripted_node.restart()
        assert scripted_node.held() == []
    assert scripted_node.ask("status")["waiting"] == 1


def test_a_message_that_keeps_killing_the_process_ends_up_held(site):
    unit = site.folder / "killer"
    unit.mkdir()
    (unit / "killer.py").write_text(
        "import os\ndef handle(exchange, step):\n    if exchange.message.content == b'die':\n        os._exit(9)\n"
    )
    (unit / "jbi.xml").write_text(
        """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:p="urn:sidings:python"><services>
        <provides interface-name="K" service-name="K" endpoint-name="k">
        <p:function>killer:handle</p:function></provides>
        </services></jbi>"""
    )
    site.run("deploy", unit)
    site.run("send", "K", input="die")
    site.run("send", "K", input="live")
    statuses = [site.run("run", "--once", status=None).returncode for _ in range(9)]
    assert statuses == [9] * 8 + [1]
    assert [held["reason"] for held in site.json("failed")] == [
        "The node died 8 times while it worked on this message."
    ]


@pytest.mark.parametrize("service", ["Callee", "Caller"])
def test_a_step_past_a_limit_of_postgresql_is_held_and_not_waited_out(with_scripted, postgresql, tmp_path, service):
    def callee(exchange, step):
        step.send(Address.of_queue(random.Random(1).randbytes(3000).hex()), exchange.message)
        step.reply(exchange.message)

    with Harness(tmp_path, store=postgresql.url) as node:
        caller = provides("Caller", lambda exchange, step: step.call("out", exchange.message).result())
        node.deploy_services(provides("Callee", callee) + caller + output("Callee"))
        node.send(service, "")
        assert "The store refused this step" in node.held()[0]["reason"]


def test_no_step_runs_again_while_the_store_can_be_read_and_not_written(scripted_node, monkeypatch):
    ran, refusals, database = [], [], scripted_node.node.store.database

    def full(statement, types, rows, real=database.execute_rows):
        if rows and ran and len(refusals) < 3:
            refusals.append(statement)
            raise StoreDown("The disk is full.")
        return real(statement, types, rows)

    monkeypatch.setattr(database, "execute_rows", full)
    scripted_node.deploy_services(provides("A", lambda *_: ran.append(len(refusals))))
    scripted_node.send("A", "<a/>")
    scripted_node.drain()
    assert ran == [0, 3]


def test_a_damaged_timer_is_held_and_stops_nothing_else(any_node):
    store = any_node.node.store
    any_node.node.bus.write(
        lambda _: store.database.execute("INSERT INTO sidings_state VALUES ('x', ?, 1, ?)", b"k", b"\xc1")
    )
    assert ["Damaged in the store" in each["reason"] for each in any_node.held()] == [True]
    received = any_node.record("B")
    any_node.send("B", "<b/>")
    any_node.drain()
    assert texts(received) == ["<b/>"]


def test_a_channel_moves_only_when_the_step_that_a_failed_commit_left_running_has_ended():
    scheduler = Scheduler()
    for key in ("old", "new"):
        scheduler.configure(key, Mode.RUNNING, 2, needs_lease=False)
    scheduler.route("channel", "old")
    scheduler.share(Sharing.ALONE)
    _, [read] = scheduler.next_reads({})
    scheduler.read(read, [Item(Stored(1, None, 0, 0, 0, None, b"x"), ())], 1, 0)
    task = scheduler.next_step(0)
    scheduler.commit_failed([])
    scheduler.share(Sharing.ALONE)
    scheduler.route("channel", "new")
    assert scheduler.next_reads({}) == ([], [])
    assert not scheduler.finished(task, Write([], task), 0)
    assert [each.lane for each in scheduler.next_reads({})[1]] == ["new"]
