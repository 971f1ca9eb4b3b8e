"""Nothing starves, what hangs says so, and a node that cannot commit does not pretend to."""

import shutil
import threading
from contextlib import suppress

import pytest

from scripted import ScriptedProvider, provides, source, texts
from servers import wait_until
from sidings.api import Message, Offer, Outage, Poll, Rejected
from sidings.testing import Harness


def offers_to(node, service):
    built = []
    node.deploy_services(source(service, built=built.append), name="source")
    return built[-1].context


def test_callers_that_never_pause_do_not_starve_a_stored_message(with_scripted, live_node):
    stored, stop = threading.Event(), threading.Event()

    def handle(exchange, step):
        if exchange.message.content == b"stored":
            stored.set()
        step.reply(exchange.message)

    def keep_calling():
        while not stop.is_set():
            calls.append(live_node.call("A", "called"))

    live_node.deploy_services(provides("A", handle, workers=1))
    calls, callers = [], [threading.Thread(target=keep_calling) for _ in range(12)]
    for each in callers:
        each.start()
    try:
        wait_until(lambda: len(calls) > 100)
        live_node.send("A", "stored")
        assert stored.wait(30)
    finally:
        stop.set()
        for each in callers:
            each.join()


@pytest.mark.parametrize("count", [5000, 12_000])
def test_many_messages_behind_a_stuck_key_stop_no_other_key(any_node, count):
    seen, is_up = [], []

    def handle(exchange, step):
        if exchange.order_key == "stuck" and not is_up:
            raise Outage("No answer.")
        seen.append(int(exchange.message.content))

    any_node.deploy_services(provides("A", handle))
    context = offers_to(any_node, "A")
    context.accept(*(Offer("", Message(b"%d" % n), order_key="stuck") for n in range(count)))
    context.accept(Offer("", Message(b"-1"), order_key="other"))
    any_node.clock.advance(2)
    assert seen == [-1]
    is_up.append(True)
    any_node.clock.advance(11)
    assert seen == list(range(-1, count))


def test_steps_that_wait_in_one_partition_leave_workers_for_another(scripted_node):
    go, seen = threading.Event(), []

    def handle(exchange, step):
        assert exchange.message.content != b"locked" or go.wait(30)
        seen.append(exchange)

    # The bus looks at the class, to see whether it has to ask.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ScriptedProvider, "partition", lambda _, exchange: exchange.message.content.decode(), raising=False
        )
        scripted_node.deploy_services(provides("A", handle))
        for content in ["locked"] * 40 + ["free"]:
            scripted_node.send("A", content)
        wait_until(lambda: seen)
        assert texts(seen) == ["free"]
        go.set()
        scripted_node.drain()
    assert len(seen) == 41


def test_idle_endpoints_have_no_threads(with_scripted, live_node):
    before, polls = threading.active_count(), []
    units = [provides(f"A{n}", lambda *_: None) for n in range(50)]
    units += [source(f"A{n}", keeps_thread=False, poll=lambda: polls.append(1) or Poll(3600)) for n in range(50)]
    live_node.deploy_services("".join(units))
    for n in range(50):
        live_node.send(f"A{n}", "<a/>")
        live_node.drain()
    wait_until(lambda: len(polls) == 50)
    wait_until(lambda: threading.active_count() <= before + 10)


def test_a_source_keeps_one_thread_unless_it_says_otherwise(with_scripted, node, monkeypatch):
    threads = []
    monkeypatch.setattr("scripted.ScriptedConsumer.poll", lambda _: threads.append(threading.current_thread()))
    node.deploy_services(source("A", stop=lambda: threads.append(threading.current_thread())), name="source")
    node.drain()
    node.drain()
    node.ask("undeploy", name="source")
    assert (len(threads) > 2, [each.name for each in set(threads)]) == (True, ["source"])


def test_a_deployment_that_mends_hung_code_goes_in(scripted_node):
    node, go, hung, seen = scripted_node, threading.Event(), [], []

    def hang(exchange, step):
        hung.append(exchange)
        go.wait(60)
        raise Rejected("Too late.")

    node.deploy_services(provides("A", hang))
    for number in range(6):
        node.send("A", str(number))
    wait_until(lambda: len(hung) == 4)
    node.clock.jump(61)
    assert [each.endpoint for each in node.node.bus.stuck()] == ["A:main"]
    node.deploy_services(provides("A", lambda exchange, _: seen.append(exchange)))
    node.drain()
    go.set()
    assert (sorted(texts(seen)), node.held(), node.node.bus.stuck()) == (list("012345"), [], [])


def test_a_long_step_that_shows_progress_is_not_stuck(scripted_node):
    def handle(exchange, step):
        for _ in range(3):
            scripted_node.clock.jump(50)
            stuck.extend(scripted_node.node.bus.stuck())
            step.progress()
        done.set()

    stuck, done = [], threading.Event()
    scripted_node.deploy_services(provides("A", handle))
    scripted_node.send("A", "<a/>")
    assert (done.wait(30), stuck) == (True, [])


@pytest.mark.parametrize("gone", ["store.db", "store.db-wal", ""])
def test_nothing_is_accepted_once_the_store_is_gone(with_scripted, tmp_path, gone):
    with Harness(home := tmp_path / "home") as node:
        context = offers_to(node, "Nobody")
        (home / gone).unlink() if gone else shutil.rmtree(home)
        for _ in range(2):
            with pytest.raises(Outage):
                context.accept(Offer("", Message(b"<a/>")))
        assert "was deleted or replaced" in node.node.bus.trouble


def test_a_node_whose_commit_thread_dies_exits(site):
    (unit := site.folder / "unit").mkdir()
    (unit / "fatal.py").write_text(
        "import sys\ndef handle(exchange, step):\n    step._bus.call.__self__.observers.append(sys.exit)\n"
    )
    (unit / "jbi.xml").write_text(
        """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:p="urn:sidings:python"><services>
        <provides interface-name="K" service-name="K" endpoint-name="k"><p:function>fatal:handle</p:function></provides>
        </services></jbi>"""
    )
    running = site.start(unit)
    with suppress(AssertionError):
        site.run("send", "K", input="<a/>")
    assert running.process.wait(30) == 70
    assert "the thread that commits has died" in running.log


def test_a_step_can_supersede_a_held_exchange(any_node):
    built = []

    def handle(exchange, step):
        if exchange.message.content == b"bad":
            raise Rejected("Bad.")
        for each in built[-1].context.held_here():
            step.supersede(each.id, "a later one came")

    any_node.deploy_services(provides("A", handle, built=built.append, strict_order=True, blocks_later=lambda _: False))
    bad = any_node.send("A", "bad", order_key="one")
    assert len(any_node.held()) == 1
    any_node.send("A", "good", order_key="one")
    assert any_node.held() == []
    assert "a later one came" in str(any_node.ask("trace", name=bad))
