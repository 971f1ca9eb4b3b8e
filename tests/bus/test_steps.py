import threading
from datetime import timedelta
from itertools import pairwise

import pytest

from scripted import forward, output, provides, source, texts
from servers import wait_until
from sidings.api import Address, Message, Offer, Outage, Output, Rejected


def test_a_message_waits_through_a_restart_for_a_provider_that_comes_later(any_node):
    any_node.deploy_services(provides("A", forward) + output("B"))
    any_node.send("A", "<a/>")
    any_node.drain()
    assert any_node.ask("status")["unprovided"][0]["waiting"] == 1
    any_node.restart()
    received = any_node.record("B")
    any_node.drain()
    assert texts(received) == ["<a/>"]
    assert any_node.ask("status")["waiting"] == 0


def test_a_step_that_raises_has_no_effects_and_the_rest_flow_on(any_node):
    def handle(exchange, step):
        count = (step.state.get(("count",), int) or 0) + 1
        step.state.put(("count",), count)
        step.send("out", Message(str(count).encode()))
        if exchange.message.content == b"bad":
            raise Rejected("It is bad.")

    any_node.deploy_services(provides("A", handle, stateful=True) + output("B"))
    received = any_node.record("B")
    for content in ("good", "bad", "good"):
        any_node.send("A", content, order_key="same")
    assert [held["reason"] for held in any_node.held()] == ["It is bad."]
    assert texts(received) == ["1", "2"]


def test_an_unforeseen_failure_is_tried_again_with_the_same_ids_and_then_held(any_node):
    ids = []

    def handle(exchange, step):
        ids.append(step.send("out", exchange.message))
        raise KeyError("oops")

    any_node.deploy_services(provides("A", handle) + output("B"))
    any_node.send("A", "<a/>")
    any_node.clock.advance(0.6)
    assert len(ids) == 2
    any_node.restart()
    any_node.clock.advance(60)
    [held] = any_node.held()
    assert (len(ids), len(set(ids)), held["attempts"]) == (4, 1, 4)
    assert "KeyError: 'oops'\nTraceback" in held["reason"]


def test_the_cdk_retry_policy_sets_the_number_of_tries(scripted_node):
    policy = "<s:retrypolicy><s:attempts>2</s:attempts><s:delay>30000</s:delay></s:retrypolicy>"
    scripted_node.deploy_services(provides("A", lambda *_: 1 / 0, xml=policy))
    scripted_node.send("A", "<a/>")
    scripted_node.clock.advance(29)
    assert not scripted_node.held()
    scripted_node.clock.advance(1)
    assert scripted_node.held()[0]["attempts"] == 2


def test_an_outage_is_tried_for_as_long_as_it_takes_at_most_ten_seconds_apart(any_node):
    tries, down = [], True

    def reply(exchange):
        tries.append(any_node.clock.time())
        if down:
            raise Outage("No line to postgresql://shop:hunter2@central/shops")

    any_node.deploy_services(provides("A", lambda exchange, _: reply(exchange)))
    for number in range(3):
        any_node.send("A", str(number), order_key="one")
    any_node.clock.advance(120)
    [endpoint] = any_node.ask("endpoints")
    assert endpoint["down"]["reason"] == "No line to postgresql://shop:***@central/shops"
    assert (endpoint["waiting"], endpoint["held"]) == (3, 0)
    assert max(later - earlier for earlier, later in pairwise(tries)) == 10
    down = False
    any_node.clock.advance(10)
    [endpoint] = any_node.ask("endpoints")
    assert (endpoint["down"], endpoint["waiting"]) == (None, 0)


def test_one_message_that_always_meets_an_outage_does_not_stop_the_others(scripted_node):
    def reply(exchange):
        if exchange.message.content == b"stuck":
            raise Outage("503")

    received = scripted_node.record("A", reply)
    for content in ("stuck", "1", "2"):
        scripted_node.send("A", content)
    scripted_node.clock.advance(30)
    assert texts(received) == ["1", "2"]


def test_order_holds_per_key_across_workers_and_hops(any_node):
    any_node.deploy_services(provides("A", forward, workers=8) + output("B"), name="a")
    any_node.deploy_services(provides("B", forward, workers=8) + output("C"), name="b")
    received = any_node.record("C")
    contexts = []
    any_node.deploy_services(source("A", built=lambda own: contexts.append(own.context)), name="in")
    contexts[0].accept(*(Offer("", Message(str(n).encode()), order_key=str(n % 7)) for n in range(3000)))
    any_node.drain()
    numbers = list(map(int, texts(received)))
    for key in range(7):
        assert [n for n in numbers if n % 7 == key] == list(range(key, 3000, 7))


@pytest.mark.parametrize("ending", ["retry", "discard"])
def test_a_held_exchange_with_a_strict_key_keeps_back_only_its_own(any_node, ending):
    done, broken = [], True

    def handle(exchange, step):
        if broken and exchange.message.content == b"a1":
            raise Rejected("Not yet.")
        done.append(exchange.message.content.decode())

    any_node.deploy_services(provides("A", handle, strict_order=True))
    for content in ("a1", "a2", "b1"):
        any_node.send("A", content, order_key=content[0])
    [held] = any_node.held()
    any_node.restart()
    any_node.send("A", "a3", order_key="a")
    any_node.drain()
    assert done == ["b1"]
    broken = False
    any_node.ask(ending, ids=[held["id"]])
    any_node.drain()
    assert done == ["b1", *(["a1"] if ending == "retry" else []), "a2", "a3"]


def test_workers_are_bounded_and_a_slow_step_delays_no_other(scripted_node):
    running, go = [], threading.Event()

    def handle(exchange, step):
        running.append(exchange.id)
        go.wait(30)

    scripted_node.deploy_services(provides("A", handle, xml="<s:workers>3</s:workers>"))
    received = scripted_node.record("B")
    for _ in range(6):
        scripted_node.send("A", "<a/>")
    wait_until(lambda: len(running) == 3)
    scripted_node.send("B", "<b/>")
    wait_until(lambda: received)
    assert len(running) == 3
    go.set()
    scripted_node.drain()
    assert len(running) == 6


def test_work_waits_while_the_system_refuses_a_thread(scripted_node, monkeypatch, caplog):
    start, refused = threading.Thread.start, []

    def start_after_three_refusals(thread):
        if thread.name == "worker" and len(refused) < 3:
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_after_three_refusals)
    received = scripted_node.record("B")
    scripted_node.send("B", "<b/>")
    wait_until(lambda: received)
    scripted_node.drain()
    assert (texts(received), len(refused)) == (["<b/>"], 3)
    assert caplog.text.count("work waits for a thread") == 1


def test_a_known_key_is_dropped_and_the_journal_says_so(any_node):
    contexts = []
    any_node.deploy_services(source("A", built=lambda own: contexts.append(own.context)))
    received = any_node.record("A")
    offer = Offer("file:1", Message(b"<a/>"), subject="a.csv")
    first, repeat = contexts[-1].accept(offer, offer)
    any_node.restart()
    assert (repeat, contexts[-1].accept(offer)) == (None, [None])
    any_node.drain()
    assert [each.id for each in received] == [first]
    outcomes = [step["outcome"] for flow in any_node.ask("trace", name="a.csv") for step in flow["steps"]]
    assert sorted(outcomes) == ["accepted", "done", "dropped as a repeat", "dropped as a repeat"]


def test_timers_can_be_replaced_and_cancelled_and_fire_after_a_restart(any_node):
    fired = []

    def handle(exchange, step):
        name, seconds = exchange.message.content.decode().split()
        if seconds == "never":
            step.cancel_timer(name)
        else:
            step.set_timer(name, step.now + timedelta(seconds=int(seconds)))

    any_node.deploy_services(provides("A", handle, stateful=True, handle_timer=lambda name, _: fired.append(name)))
    for order in ("a 10", "b 10", "c 10", "a 100", "b never"):
        any_node.send("A", order)
    any_node.clock.advance(99)
    assert fired == ["c"]
    any_node.restart(down_for=3600)
    any_node.drain()
    assert fired == ["c", "a"]


def test_a_timer_runs_after_what_was_stored_before_it_fell_due(any_node):
    seen = []

    def handle(exchange, step):
        seen.append(content := exchange.message.content.decode())
        if content == "set":
            step.set_timer("kept", step.now + timedelta(seconds=5))
            step.set_timer("cancelled", step.now + timedelta(seconds=5))
        if content == "last":
            step.cancel_timer("cancelled")

    any_node.deploy_services(provides("A", handle, stateful=True, handle_timer=lambda name, _: seen.append(name)))
    any_node.send("A", "set")
    any_node.drain()
    any_node.ask("pause", endpoint="A")
    for content in ("first", "second", "last"):
        any_node.send("A", content, order_key="same")
    any_node.clock.advance(10)
    any_node.ask("pause", endpoint="A", paused=False)
    any_node.drain()
    assert seen == ["set", "first", "second", "last", "kept"]


def test_what_leaves_by_an_unwired_output_is_held_until_it_is_wired(any_node):
    notices = any_node.deploy_services(provides("A", forward, needs_outputs=["out"]))
    assert 'the output "out" is not wired' in notices[0]
    any_node.send("A", "<a/>")
    assert "not wired" in any_node.held()[0]["reason"]
    assert any_node.ask("retry", all=True)["skipped"]
    any_node.deploy_services(provides("A", forward) + output("B"))
    received = any_node.record("B")
    any_node.ask("retry", all=True)
    any_node.drain()
    assert texts(received) == ["<a/>"]


def test_a_loop_of_services_ends_at_the_hop_limit(scripted_node):
    scripted_node.deploy_services(provides("A", forward) + output("A"))
    scripted_node.send("A", "<a/>")
    assert "passed through 100 endpoints" in scripted_node.held()[0]["reason"]


def test_an_embedded_queue_is_shared_by_selector_and_holds_what_nobody_wants(any_node):
    def subscriber(letter, got):
        def built(own):
            own.start = lambda: own.context.subscribe("Q", lambda message: message.content.startswith(letter))

        return source("Unused", built=built, handle=lambda exchange, _: got.append(exchange))

    first, second = [], []
    any_node.deploy_services(subscriber(b"a", first), name="first")
    any_node.deploy_services(subscriber(b"b", second), name="second")
    any_node.ask("move", name="second", action="stop")
    for content in ("a1", "b1", "c1", "a2", "b2"):
        any_node.put("Q", content)
    assert ["No consumer" in held["reason"] for held in any_node.held()] == [True]
    assert (texts(first), second) == (["a1", "a2"], [])
    any_node.ask("move", name="second", action="start")
    any_node.drain()
    assert texts(second) == ["b1", "b2"]


def test_a_queue_that_several_units_read_has_no_wsdl(scripted_node):
    contexts = []

    def built(own):
        contexts.append(own.context)
        own.start = lambda: own.context.subscribe("Q")

    scripted_node.deploy_services(source("Unused", built=built) + source("Unused", built=built))
    assert contexts[0].wsdl_of(Output("", Address.of_queue("Q"))) is None


def test_a_stored_request_brings_back_its_reply_or_its_failure(any_node):
    answers = {}

    def reply(exchange):
        if exchange.message.content == b"bad":
            raise Rejected("No.")
        return "<yes/>"

    def handle(exchange, step):
        step.ask(Address("{urn:example}B"), exchange.message, tag=exchange.message.content.decode())

    def handle_answer(answer, message, step):
        answers[answer.tag] = answer.failure or message.content

    any_node.deploy_services(provides("A", handle, handle_answer=handle_answer))
    any_node.send("A", "good")
    any_node.send("A", "bad")
    any_node.drain()
    any_node.restart()
    any_node.record("B", reply)
    assert not any_node.held()
    assert answers == {"good": b"<yes/>", "bad": "No."}


def test_a_strict_key_keeps_its_order_when_its_output_is_wired_late(any_node):
    def handle(exchange, step):
        step.send("out", exchange.message, order_key="group", strict=True)

    any_node.deploy_services(provides("A", handle, stateful=True))
    any_node.send("A", "1")
    any_node.drain()
    any_node.deploy_services(provides("A", handle, stateful=True) + output("B"))
    received = any_node.record("B")
    any_node.send("A", "2")
    any_node.drain()
    any_node.ask("retry", all=True)
    any_node.drain()
    assert texts(received) == ["1", "2"]


def test_an_exception_that_cannot_describe_itself_is_held_too(scripted_node):
    class Broken(Exception):
        def __str__(self):
            return 404

    def handle(exchange, step):
        raise Broken

    scripted_node.deploy_services(provides("A", handle))
    scripted_node.send("A", "")
    scripted_node.clock.advance(10)
    assert "__str__" in scripted_node.held()[0]["reason"]
