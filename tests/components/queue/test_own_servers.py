"""Cases that need a broker or a node of their own."""

import pika
import pytest

from brokers import Rabbit, verify_strictly
from servers import wait_until
from sidings.api import CONTENT_LIMIT, Message

ON_RABBITMQ = pytest.mark.xdist_group("rabbitmq")
UNIT = """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:queue="urn:sidings:queue"
  xmlns:my="urn:example"><services binding-component="true">{}</services></jbi>"""


@pytest.fixture(
    params=[
        pytest.param("private_rabbit", marks=ON_RABBITMQ),
        pytest.param("activemq", marks=pytest.mark.xdist_group("activemq")),
    ]
)
def own_broker(request):
    return request.getfixturevalue(request.param)


def test_a_broker_that_is_killed_under_load_loses_doubles_and_reorders_nothing(live_node, wire, own_broker):
    def count_and_kill(exchange):
        if exchange.message.content == b"50":
            own_broker.kill()
            killed.append(live_node.ask("status")["waiting"])

    killed = []
    wiring = wire(live_node, own_broker.url, own_broker.name)
    wiring.provider()
    received = wiring.consumer(reply=count_and_kill, batch_size=5)
    live_node.ask("pause", endpoint="Out:main")
    for number in range(400):
        live_node.send("Out", str(number), order_key="one")
    live_node.ask("pause", endpoint="Out:main", paused=False)

    assert wait_until(lambda: killed)[0] > 10
    wait_until(lambda: len(wiring.down()) == 2)
    own_broker.start()
    wait_until(lambda: received[-1].message.content == b"399")
    assert wiring.contents(received) == [b"%d" % number for number in range(400)]
    assert live_node.held() == []


def test_a_node_that_is_killed_under_load_loses_nothing_and_repeats_only_under_the_same_id(site, wire, rabbit):
    source, target, total = rabbit.queue(), rabbit.queue(), 1000
    with rabbit.channel() as channel:
        for number in range(total):
            channel.basic_publish("", source, b"%d" % number, pika.BasicProperties(message_id=str(number)))
    wiring = wire(None, rabbit.url, lambda: source)
    (unit := site.folder / "relay").mkdir()
    (unit / "jbi.xml").write_text(UNIT.format(wiring.provides(name=target) + wiring.consumes("Out", batch_size=5)))

    for reached in (20, 150):
        running = site.start(unit)
        wait_until(lambda reached=reached: rabbit.count(target) > reached)
        running.kill()
        assert rabbit.count(target) < total
    site.run("run", "--once")

    first_of_each = {properties.headers["sidings-id"]: body for body, properties in rabbit.take(target)}
    assert list(first_of_each.values()) == [b"%d" % number for number in range(total)]
    assert rabbit.count(source) == 0


@ON_RABBITMQ
def test_a_message_past_a_size_limit_is_held_whole_and_the_rest_flow_on(node, wire, private_rabbit):
    wiring = wire(node, private_rabbit.url, private_rabbit.queue)
    private_rabbit.put(wiring.name, b"x" * (CONTENT_LIMIT + 1), b"<next/>")
    received = wiring.consumer()
    assert wiring.contents(wiring.until(lambda: received)) == [b"<next/>"]
    [held] = node.held()
    assert "more than 32 MiB" in held["reason"]
    node.ask("retry", ids=[held["id"]])
    assert wiring.until(lambda: received[1:])[0].message.attachments[0].size == CONTENT_LIMIT + 1

    wiring.provider()
    for content in (b"x" * (private_rabbit.size_limit + 1), b"<last/>"):
        node.send("Out", Message(content), order_key="one")
    assert wiring.contents(wiring.until(lambda: received[2:])) == [b"<last/>"]
    assert "refuses this message" in node.held()[0]["reason"]


def test_tls_needs_a_trusted_certificate_for_that_host(node, wire, own_broker, monkeypatch):
    verify_strictly(monkeypatch)
    wiring = wire(node, own_broker.tls_url, own_broker.name)
    wiring.provider()
    node.send("Out", "<a/>")
    assert wiring.until(lambda: "certificate verify failed" in wiring.down()[0])

    monkeypatch.setenv("SSL_CERT_FILE", str(own_broker.folder / "plain-authority.pem"))
    assert wiring.until(lambda: "-addext keyUsage=critical,keyCertSign" in wiring.down()[0])

    monkeypatch.setenv("SSL_CERT_FILE", str(own_broker.authority))
    received = wiring.consumer()
    assert wiring.contents(wiring.until(lambda: received)) == [b"<a/>"]

    wiring.consumer("Other", broker=wiring.url.replace("127.0.0.1", "localhost"))
    assert "Hostname mismatch" in wiring.until(wiring.down)[0]


def test_a_frozen_broker_shows_as_down_at_both_ends(live_node, wire, own_broker, monkeypatch):
    monkeypatch.setattr("sidings_components.queue.stomp_connection._HEARTBEATS", (30_000, 500))
    monkeypatch.setattr("sidings_components.queue.amqp_connection._HEARTBEAT_SECONDS", 1)
    wiring = wire(live_node, own_broker.url, own_broker.name)
    wiring.provider(common="<s:timeout>2000</s:timeout>")
    received = wiring.consumer()
    live_node.send("Out", "<a/>")
    wait_until(lambda: received)
    with own_broker.frozen():
        live_node.send("Out", "<b/>")
        wait_until(lambda: len(wiring.down()) == 2)
    wait_until(lambda: len(received) == 2 and not wiring.down())


@ON_RABBITMQ
@pytest.mark.parametrize("maker", ["provider", "consumer"])
def test_a_quorum_queue_that_was_just_made_keeps_what_it_confirmed(node, wire, private_rabbit, maker):
    private_rabbit.control("add_vhost", maker, "--default-queue-type", "quorum")
    private_rabbit.control("set_permissions", "-p", maker, "guest", ".*", ".*", ".*")
    host = Rabbit(private_rabbit.url.replace("%2F", maker))
    wiring = wire(node, host.url, host.name)
    wiring.provider()
    if maker == "consumer":
        wiring.consumer()
        node.drain()
        node.ask("move", name="In", action="stop")
    node.send("Out", "<a/>")
    wiring.until(lambda: not node.ask("status")["waiting"])
    private_rabbit.kill()
    private_rabbit.start()
    wait_until(lambda: host.count(wiring.name) == 1, 20)


@ON_RABBITMQ
def test_the_right_to_read_a_queue_is_enough(node, wire, private_rabbit, monkeypatch):
    private_rabbit.put(name := private_rabbit.queue(), b"<a/>")
    private_rabbit.control("add_user", "reader", "secret")
    private_rabbit.control("set_permissions", "reader", "^$", "^$", ".*")
    # So this broker checks the right to configure, as 4.2.6 and 4.3.0 do for a passive declare.
    declare = pika.channel.Channel.queue_declare
    monkeypatch.setattr(
        pika.channel.Channel, "queue_declare", lambda *given, passive, **more: declare(*given, durable=True, **more)
    )
    wiring = wire(node, private_rabbit.url.replace("guest:guest", "reader:secret"), lambda: name)
    received = wiring.consumer()
    assert wiring.contents(wiring.until(lambda: received)) == [b"<a/>"]


@ON_RABBITMQ
def test_a_broker_that_is_short_of_memory_is_waited_for_and_gets_no_pile_of_copies(node, wire, private_rabbit):
    wiring = wire(node, private_rabbit.url, private_rabbit.queue)
    wiring.provider(common="<s:timeout>1000</s:timeout>")
    private_rabbit.control("set_vm_memory_high_watermark", "0")
    try:
        sent = node.send("Out", "<a/>")
        node.clock.advance(120)
        assert "takes nothing for now: low on memory" in wiring.down()[0]
    finally:
        private_rabbit.control("set_vm_memory_high_watermark", "0.4")
    wiring.until(lambda: not wiring.down())
    assert [properties.message_id for _, properties in private_rabbit.take(wiring.name)] == [sent, sent]
