"""What a lane reads from the store, and in what order."""

import threading

import pytest

from scripted import forward, output, provides, texts
from servers import wait_until
from sidings.api import Address, Message, Offer, Output, Rejected
from sidings.bus import intake
from sidings.bus.scheduler.work import Limits


def store(node, *offers, to="A"):
    target = Output("", Address(f"{{urn:example}}{to}"))
    intake.accept(node.node.bus, "test", "test", [(offer, target) for offer in offers])


def numbered(numbers, key="one"):
    return [Offer("", Message(b"%d" % number), order_key=key) for number in numbers]


@pytest.mark.parametrize(("limit", "value"), [("window", 8), ("window_bytes", 2000)])
def test_order_holds_when_a_lane_has_room_for_only_some(any_node, monkeypatch, limit, value):
    def fan_out(exchange, step):
        for part in range(int(exchange.message.content) % 13):
            step.send("out", Message(b"%s.%d" % (exchange.message.content, part)))

    monkeypatch.setattr(any_node.node.bus._scheduler, "_limits", Limits(**{limit: value}))
    any_node.deploy_services(provides("A", fan_out) + output("B"))
    received = any_node.record("B")
    for number in range(0, 60, 2):
        store(any_node, *numbered([number, number + 1]))
    any_node.drain()
    assert texts(received) == [f"{number}.{part}" for number in range(60) for part in range(number % 13)]


def test_a_lane_that_has_read_everything_gets_what_is_sent_to_it_without_a_query(any_node, monkeypatch):
    any_node.deploy_services(provides("A", forward) + output("B"))
    received = any_node.record("B")
    store(any_node, *numbered([1]))
    any_node.drain()
    for name in ("READ_ON_SQLITE", "READ_ON_POSTGRESQL"):
        monkeypatch.setattr(f"sidings.store.store.{name}", "SELECT FROM nowhere")
    store(any_node, *numbered([2, 3]))
    wait_until(lambda: texts(received) == ["1", "2", "3"])
    monkeypatch.undo()


def test_it_waits_behind_a_held_exchange_with_its_strict_key(any_node):
    seen, mended = [], []

    def handle(exchange, step):
        if exchange.message.content == b"1" and not mended:
            raise Rejected("Not yet.")
        seen.append(int(exchange.message.content))

    any_node.deploy_services(provides("A", handle, strict_order=True))
    for offers in (numbered([1]), numbered([2]), numbered([9], "another")):
        store(any_node, *offers)
        any_node.drain()
    assert seen == [9]
    mended.append(True)
    any_node.ask("retry", all=True)
    any_node.drain()
    assert seen == [9, 1, 2]


def test_what_a_superseded_exchange_kept_back_goes_before_what_the_same_step_sends(any_node):
    def handle(exchange, step):
        if exchange.message.content == b"1":
            raise Rejected("That is wrong.")
        seen.append(exchange.message.content)

    def cure(exchange, step):
        if exchange.message.content == b"3":
            step.supersede(held, "Cured.")
        step.send("out", exchange.message)

    seen = []
    any_node.deploy_services(provides("A", handle, strict_order=True) + provides("Cure", cure) + output("A"))
    for content in "123":
        held = any_node.held()[0]["id"] if content == "3" else None
        any_node.send("Cure", content, order_key="key")
        any_node.drain()
    assert seen == [b"2", b"3"]


def test_a_repeat_and_a_held_exchange_in_one_commit_shift_no_other(any_node):
    def handle(exchange, step):
        seen.append(exchange.message.content)
        if exchange.message.content == b"bad":
            raise Rejected("That is bad.")

    seen = []
    any_node.deploy_services(provides("A", handle, workers=1))
    store(any_node, Offer("key", Message(b"first")))
    any_node.drain()
    refused, repeat = Offer("", Message(b"refused"), refusal="Too large."), Offer("key", Message(b"repeat"))
    store(any_node, Offer("", Message(b"bad")), repeat, refused, Offer("", Message(b"last")))
    held = [any_node.ask("show", id=each["id"]) for each in any_node.held()]
    assert [(each["reason"], each["message"]["content"]) for each in held] == [
        ("That is bad.", "YmFk"),
        ("Too large.", "cmVmdXNlZA=="),
    ]
    assert (seen, any_node.ask("status")["waiting"]) == ([b"first", b"bad", b"last"], 0)


def test_a_lane_reads_hundreds_of_channels_in_order(any_node):
    targets = [Output("", Address("{urn:example}A", interface=f"{{urn:é}}I{number}")) for number in range(600)]
    intake.accept(any_node.node.bus, "test", "test", list(zip(numbered(range(600)), targets, strict=True)))
    received = any_node.record("A")
    any_node.drain()
    assert texts(received) == [str(number) for number in range(600)]


def test_a_step_is_committed_though_the_next_one_stalls(scripted_node):
    def handle(exchange, step):
        assert exchange.message.content == b"1" or arrived.wait(30)
        forward(exchange, step)

    arrived = threading.Event()
    scripted_node.deploy_services(provides("A", handle, workers=1) + output("B"))
    received = scripted_node.record("B", lambda _: arrived.set())
    store(scripted_node, *numbered([1, 2, 3]))
    wait_until(lambda: len(received) == 3)
    scripted_node.drain()
    assert scripted_node.ask("endpoints")[0]["steps"] == {"done": 3}


def test_each_try_gets_the_message_as_it_was_sent(scripted_node):
    def handle(exchange, step):
        seen.append(list(exchange.message.properties["marks"]))
        exchange.message.properties["marks"].append("tried")
        if len(seen) == 1:
            raise OSError

    seen = []
    scripted_node.deploy_services(provides("A", handle))
    scripted_node.send("A", Message(properties={"marks": ["sent"]}))
    scripted_node.clock.advance(1)
    assert seen == [["sent"], ["sent"]]
