"""A call that is made again, a lease that is lost, and many offers at once."""

import threading
from datetime import timedelta

import pytest

import servers
from scripted import output, provides, source, texts
from servers import wait_until
from sidings.api import Message, Offer, Outage, OutcomeUnknown, Rejected
from sidings.testing import Harness


def fails_after_its_call(replies, times=2):
    def caller(exchange, step):
        replies.append(step.call("out", exchange.message).result())
        if len(replies) <= times:
            raise KeyError("after the call")

    return provides("A", caller) + output("B")


def count(exchange, step):
    step.state.put(("n",), n := (step.state.get(("n",), int) or 0) + 1)
    step.reply(Message(str(n).encode()))


def a_source(node, service):
    built = []
    node.deploy_services(source(service, built=built.append), name="source")
    return built[-1].context


def test_a_repeated_call_sends_once_even_if_the_callee_would_send_something_else(any_node):
    def callee(exchange, step):
        step.send("out", stamped := Message(step.now.isoformat().encode()))
        step.reply(stamped.with_attachments(any_node.attach("large", b"x" * 100_000)))

    any_node.deploy_services(fails_after_its_call(replies := []), name="a")
    any_node.deploy_services(provides("B", callee) + output("C"), name="b")
    received = any_node.record("C")
    any_node.send("A", "<a/>")
    any_node.drain()
    first = replies[0].content
    replies[0] = None
    any_node.restart()
    any_node.clock.advance(10)
    assert texts(received) == [first.decode()]
    assert [(each.content, each.attachments[0].open().read()) for each in replies[1:]] == [(first, b"x" * 100_000)] * 2


def test_a_stateful_callee_takes_a_repeated_call_once(any_node):
    any_node.deploy_services(fails_after_its_call(replies := []), name="a")
    any_node.deploy_services(provides("B", count, stateful=True), name="b")
    any_node.send("A", "<a/>")
    any_node.clock.advance(10)
    assert [each.content for each in replies] == [b"1"] * 3
    assert any_node.call("B", "<b/>").content == b"2"


def test_a_corrected_message_makes_a_new_call(scripted_node):
    def caller(exchange, step):
        step.call("out", exchange.message).result()
        if exchange.message.content == b"wrong":
            raise Rejected("Wrong.")

    scripted_node.deploy_services(provides("A", caller) + output("B"), name="a")
    scripted_node.deploy_services(provides("B", count, stateful=True), name="b")
    scripted_node.send("A", "wrong")
    scripted_node.ask("retry", ids=[scripted_node.held()[0]["id"]])
    scripted_node.ask("retry", ids=[scripted_node.held()[0]["id"]], content=b"right")
    scripted_node.drain()
    assert scripted_node.call("B", "<b/>").content == b"3"


def test_a_repeat_waits_for_a_first_call_that_is_still_running(any_node):
    go, ran = threading.Event(), []

    def slow(exchange, step):
        ran.append(exchange.id)
        go.wait(30)
        step.reply(Message(f"{len(ran)}".encode()))

    any_node.deploy_services(provides("B", slow), name="b")
    context = a_source(any_node, "B")
    first = context.call(Message(b"<a/>"), key="k")
    wait_until(lambda: ran)
    second = context.call(Message(b"<a/>"), key="k")
    go.set()
    assert (first.result().content, second.result().content, len(ran)) == (b"1", b"1", 1)
    assert context.call(Message(b"<a/>"), key="other").result().content == b"2"
    assert context.call(Message(b"<a/>")).result().content == b"3"


def test_a_repeat_gets_a_reply_that_was_deferred(any_node):
    def later(exchange, step):
        step.state.put(("token", exchange.id), step.defer())
        step.set_timer(exchange.id, step.now + timedelta(seconds=5))
        ran.append(exchange.id)

    def answer(name, step):
        step.answer(step.state.get(("token", name), str), Message(b"late"))

    ran = []
    any_node.deploy_services(provides("B", later, stateful=True, handle_timer=answer), name="b")
    context = a_source(any_node, "B")
    with pytest.raises(OutcomeUnknown):
        context.call(Message(b"<a/>"), key="k", timeout=0.5).result()
    waiting = context.call(Message(b"<a/>"), key="k")
    any_node.clock.advance(5)
    assert waiting.result().content == context.call(Message(b"<a/>"), key="k").result().content == b"late"
    assert len(ran) == 1


def test_an_endpoint_that_was_told_to_wait_is_not_tried_sooner(scripted_node):
    tries = []

    def busy(exchange, step):
        tries.append(exchange.id)
        if len(tries) == 1:
            raise Outage("Busy.", retry_after=120)

    scripted_node.deploy_services(provides("A", busy))
    scripted_node.send("A", "<a/>")
    scripted_node.clock.advance(119)
    assert len(tries) == 1
    scripted_node.clock.advance(2)
    assert len(tries) == 2


def test_many_offers_are_stored_all_or_none(with_scripted, postgresql, tmp_path):
    with Harness(tmp_path / "home", store=postgresql.url) as node:
        context = a_source(node, "Nobody")
        postgresql.run("ALTER TABLE sidings_exchanges ADD CHECK (order_key <> 'last')")
        offers = [Offer(f"offer {n}", Message(b"<a/>"), order_key="last" if n == 4999 else "") for n in range(5000)]
        with pytest.raises(Outage):
            context.accept(*offers)
        assert postgresql.count("sidings_exchanges") == 0


def test_nothing_is_accepted_under_a_lease_that_was_lost(with_scripted, postgresql, tmp_path):
    def accepts():
        try:
            return context.accept(Offer("", Message(b"<a/>")))
        except Outage:
            return False

    with Harness(tmp_path / "home", store=postgresql.url) as node:
        context = a_source(node, "Nobody")
        with context.exclusive("folder") as alone:
            assert alone and accepts()
            name = postgresql.engine.url.database
            server = servers.Database("postgresql", servers.SERVERS["postgresql"])
            server.run("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = :name", name=name)
            assert not accepts()
            node.drain()
            assert not accepts()
        assert accepts()
        assert postgresql.count("sidings_exchanges") == 2


def test_a_source_keeps_its_place_in_the_commit_of_its_offers(any_node):
    context = a_source(any_node, "Nobody")
    context.accept(Offer("1", Message(b"<a/>")), keep={"test:a": {"at": 1}, "test:b": 2, "other": 3})
    context.accept(keep={"test:b": None})
    any_node.restart()
    assert a_source(any_node, "Nobody").kept_under("test:") == {"a": {"at": 1}}
