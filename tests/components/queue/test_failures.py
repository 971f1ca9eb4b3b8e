"""Poison messages, slow handlers and lines that fail."""

import threading
import time

from servers import free_port, wait_until
from sidings.api import Outage, Rejected


def outcomes(node, id):
    return [step["outcome"] for flow in node.ask("trace", name=id) for step in flow["steps"]]


def test_a_message_that_is_always_refused_is_held_with_its_cause_and_the_rest_flow_on(anywhere):
    def refuse_bad(exchange):
        tries.append(exchange.message.content)
        exchange.message.xml  # noqa: B018

    tries = []
    anywhere.provider()
    received = anywhere.consumer(reply=refuse_bad)
    for content in (b"<good/>", b"<bad\xff", b"<better/>"):
        anywhere.node.send("Out", content, order_key="one")
    anywhere.until(lambda: len(received) == 2)
    anywhere.node.restart()
    anywhere.node.clock.advance(60)

    [held] = anywhere.node.held()
    assert "Not usable as XML" in held["reason"]
    assert tries == [b"<good/>", b"<bad\xff", b"<better/>"]


def test_tries_are_counted_across_a_restart(amqp, rabbit):
    def crash(exchange):
        tries.append(exchange.id)
        raise RuntimeError("bug")

    tries = []
    rabbit.put(queue := rabbit.queue(), b"<a/>")
    amqp.consumer(reply=crash, name=queue)
    amqp.node.clock.advance(0.5)
    assert len(tries) == 2
    amqp.node.restart()
    amqp.node.clock.advance(60)
    assert (len(tries), len(set(tries)), len(amqp.node.held())) == (4, 1, 1)


def test_stuck_work_shows_in_status_and_is_retried_or_discarded_by_id(anywhere):
    def refuse(exchange):
        if exchange.message.content in refused:
            raise Rejected("not today")

    refused = {b"1", b"2"}
    anywhere.provider()
    received = anywhere.consumer(reply=refuse)
    for content in "123":
        anywhere.node.send("Out", content, order_key="one")
    anywhere.until(lambda: received)
    assert anywhere.node.ask("status")["held"] == 2

    refused.clear()
    first, second = anywhere.node.held()
    anywhere.node.ask("retry", ids=[first["id"]])
    anywhere.node.ask("discard", ids=[second["id"]])
    assert anywhere.node.held() == []
    assert anywhere.contents(received) == [b"3", b"1"]


def test_a_handler_slower_than_the_heartbeat_costs_no_connection_and_keeps_nothing_on_the_broker(
    live_node, wire, rabbit, rabbit_proxy
):
    def dawdle(exchange):
        began.set()
        may_end.wait(30)

    began, may_end = threading.Event(), threading.Event()
    wiring = wire(live_node, rabbit_proxy.url + "?heartbeat=1", rabbit.queue)
    received = wiring.consumer(reply=dawdle)
    rabbit.put(wiring.name, b"<a/>")
    assert began.wait(30)
    # RabbitMQ hangs up after three silent beats, and only real time can show that it did not.
    time.sleep(3.5)
    assert (rabbit_proxy.connections, wiring.down()) == (1, [])

    live_node.ask("move", name="In", action="stop")
    assert rabbit.take(wiring.name) == []
    may_end.set()
    assert len(wait_until(lambda: received)) == 1


def test_what_is_sent_while_the_broker_is_away_arrives_in_order(outside):
    outside.proxy.down()
    outside.provider()
    received = outside.consumer()
    for number in range(10):
        outside.node.send("Out", str(number), order_key="one")
    outside.node.clock.advance(1)
    assert len(outside.down()) == 2
    assert all(f"127.0.0.1:{outside.proxy.port}" in reason and "guest" not in reason for reason in outside.down())

    outside.proxy.restore()
    outside.until(lambda: len(received) == 10)
    assert outside.contents(received) == [b"%d" % number for number in range(10)]
    assert (outside.down(), outside.node.held()) == ([], [])


def test_a_publish_whose_confirm_is_lost_is_repeated_and_the_repeat_is_dropped(outside):
    outside.provider(common="<s:timeout>1000</s:timeout>")
    received = outside.consumer(broker=outside.direct_url)
    outside.node.send("Out", "<first/>")
    outside.until(lambda: received)

    outside.proxy.swallow(to_broker=False)
    sent = outside.node.send("Out", "<second/>", order_key="one")
    outside.node.drain()
    assert "no answer within 1 s" in outside.down()[0]

    outside.proxy.cut()
    outside.proxy.restore()
    outside.node.send("Out", "<third/>", order_key="one")
    outside.until(lambda: len(received) >= 3)
    assert outside.contents(received) == [b"<first/>", b"<second/>", b"<third/>"]
    assert outcomes(outside.node, sent).count("dropped as a repeat") == 1


def test_a_message_whose_acknowledgement_is_lost_is_taken_once(outside):
    outside.provider(broker=outside.direct_url)
    received = outside.consumer()
    outside.node.drain()
    outside.proxy.swallow(from_broker=False)
    sent = outside.node.send("Out", "<a/>")
    outside.until(lambda: received)

    outside.proxy.cut()
    outside.proxy.restore()
    outside.until(lambda: "dropped as a repeat" in outcomes(outside.node, sent))
    assert len(received) == 1


def test_nothing_is_acknowledged_while_the_store_refuses_it(outside, monkeypatch):
    def refuse(*offers, keep):
        refused.extend(offers)
        raise Outage("the disk is full")

    refused = []
    outside.provider()
    received = outside.consumer()
    [source] = outside.node.node.sources
    monkeypatch.setattr(source.binding.endpoint.context, "accept", refuse)
    outside.node.send("Out", "<a/>")
    outside.until(lambda: len(refused) > 1)
    assert (received, outside.down(), outside.proxy.connections) == ([], ["the disk is full"], 2)

    outside.node.restart()
    assert outside.contents(outside.until(lambda: received)) == [b"<a/>"]


def test_a_broker_that_never_answers_is_an_outage_within_the_deadline(outside):
    outside.proxy.swallow()
    outside.provider(common="<s:timeout>200</s:timeout>")
    outside.node.send("Out", "<a/>")
    assert outside.node.held() == []
    assert "no answer within 0.2 s" in outside.down()[0]


def test_failed_tries_leave_no_threads_behind(node, wire):
    for scheme in ("amqp", "stomp"):
        wire(node, f"{scheme}://127.0.0.1:{free_port()}", lambda: "Q").consumer(scheme)
    node.drain()
    before = threading.active_count()
    for _ in range(3):
        node.drain()
    wait_until(lambda: threading.active_count() <= before, 10)
    assert all(each["down"] for each in node.ask("status")["endpoints"])
