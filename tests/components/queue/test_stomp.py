"""ActiveMQ, with a Java program or plain STOMP frames at the other end."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from brokers import Proxy, send_frame
from servers import wait_until
from sidings.api import BYTES, Message

pytestmark = pytest.mark.xdist_group("activemq")


def test_a_selector_reads_another_programs_text_as_the_number_that_it_asks_for(jms, activemq):
    received = jms.consumer(selector="NOT (size < 10) AND urgent = TRUE AND code = '007' AND shop LIKE '1%'")
    for size in (9, 20):
        send_frame(activemq, f"/queue/{jms.name}", size, size=size, urgent="true", code="007", shop=12)
    assert jms.contents(jms.until(lambda: received)) == [b"20"]
    assert received[0].message.properties["size"] == "20"
    assert len(jms.node.held()) == 1


def test_a_header_that_only_looks_like_ours_harms_nothing(jms, activemq):
    received = jms.consumer()
    for listed in ("{", "7", '[["a"]]', '["a", "b"]'):
        send_frame(activemq, f"/queue/{jms.name}", "<a/>", sidings_json=listed, a="not JSON")
    unstorable = ["9" * 30, "1e999", '"\\\\ud800"', "[" * 900 + "]" * 900]
    for value in unstorable:
        send_frame(activemq, f"/queue/{jms.name}", "<a/>", sidings_json='["a"]', a=value)
    jms.until(lambda: len(received) == 8)
    assert [each.message.properties["a"][:3] for each in received] == [*["not"] * 4, "999", "1e9", '"\\u', "[[["]


def test_a_topic(jms, activemq):
    received = jms.consumer(name=f"/topic/{jms.name}")
    jms.node.drain()
    send_frame(activemq, f"/topic/{jms.name}", "<a/>")
    assert jms.contents(jms.until(lambda: received)) == [b"<a/>"]


def test_a_name_from_a_message_is_one_queue(jms):
    jms.provider(name="")
    jms.node.send("Out", Message(b"<a/>", environment={"Queue/Name": "A,B"}))
    assert "a list of queues" in jms.node.held()[0]["reason"]


def test_a_java_program_gets_text_and_bytes_and_its_request_is_answered(live_node, wire, activemq):
    wiring, outgoing = wire(live_node, activemq.url, activemq.name), activemq.name()
    wiring.provider(name=outgoing)
    wiring.consumer(common="<s:mep>InOut</s:mep>", selector="size > 10", reply=lambda _: "<answer/>")
    live_node.send("Out", Message("<é/>".encode(), properties={"shop": "12", "JMSCorrelationID": "c"}), order_key="one")
    live_node.send("Out", Message(b"\xff\x00", BYTES), order_key="one")

    program = Path(__file__).with_name("JmsPeer.java")
    command = ["java", "-cp", activemq.class_path, program, activemq.java_url, outgoing, wiring.name]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == ["text true 12 c", "bytes 2", "reply <answer/> true"], done.stderr


def test_a_line_that_falls_silent_is_noticed_and_replaced(node, wire, activemq, monkeypatch):
    monkeypatch.setattr("sidings_components.queue.stomp_connection._HEARTBEATS", (30_000, 200))
    with Proxy(activemq.url) as line:
        wiring = wire(node, line.url, activemq.name)
        received = wiring.consumer()
        node.drain()
        line.swallow()
        wait_until(lambda: node.node.sources[0].request()() or wiring.down())

        line.restore()
        send_frame(activemq, f"/queue/{wiring.name}", "<a/>")
        assert wiring.contents(wiring.until(lambda: received)) == [b"<a/>"]


def test_frames_say_whether_they_mean_a_queue_or_a_topic_as_artemis_needs(node, wire, activemq):
    def typed(command):
        frames = [each for each in b"".join(seen).decode().split("\0") if each.lstrip().startswith(command)]
        return sorted(re.findall(r"\n(?:destination|subscription)-type:(\w+)", "".join(frames)))

    seen = []
    with Proxy(activemq.url) as line:
        line.rewrite = lambda data: seen.append(data) or data
        wiring = wire(node, line.url, activemq.name)
        wiring.provider()
        wiring.provider("News", name=f"/topic/{wiring.name}")
        received = wiring.consumer()
        node.drain()
        node.send("Out", Message(b"<a/>", properties={"destination-type": "mine"}))
        assert wiring.until(lambda: received)[0].message.properties["destination-type"] == "mine"
        node.send("News", "<b/>")
        node.drain()
        assert (typed("SEND"), typed("SUBSCRIBE")) == (["ANYCAST", "MULTICAST"], ["ANYCAST"])


def test_tls_carries_large_messages_both_ways_and_a_broker_that_goes_is_noticed(live_node, wire, activemq, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(activemq.authority))
    contents = [random.Random(size).randbytes(size) for size in (5 * 2**20, *range(1, 40_000, 1000))]
    with Proxy(activemq.tls_url) as line:
        wiring = wire(live_node, line.url, activemq.name)
        wiring.provider()
        received = wiring.consumer(batch_size=3)
        for content in contents:
            live_node.send("Out", Message(content, BYTES))
        wait_until(lambda: len(received) == len(contents))
        assert sorted(wiring.contents(received)) == sorted(contents)
        line.down()
        wait_until(wiring.down, 10)
