"""RabbitMQ, with another program at the other end."""

import struct
from datetime import UTC, datetime
from decimal import Decimal

import pika
import pytest

from servers import wait_until
from sidings.api import BYTES, JSON, XML, Message
from sidings.testing import Harness


def test_another_program_finds_each_part_in_its_usual_place(amqp, rabbit):
    amqp.provider()
    properties = {"JMSMessageID": "m", "JMSCorrelationID": "c", "JMSReplyTo": "r", "shop": 12}
    sent = amqp.node.send("Out", Message(b"<a/>", properties=properties))
    [(body, found)] = amqp.until(lambda: rabbit.take(amqp.name))

    assert (body, found.content_type, found.delivery_mode) == (b"<a/>", XML, 2)
    assert (found.message_id, found.correlation_id, found.reply_to) == ("m", "c", "r")
    assert found.headers == {"shop": 12, "sidings-id": sent, "traceparent": found.headers["traceparent"]}


def test_persistence_can_be_turned_off(amqp, rabbit):
    amqp.provider(persistent="false")
    amqp.node.send("Out", "<a/>")
    assert amqp.until(lambda: rabbit.take(amqp.name))[0][1].delivery_mode == 1


def test_another_programs_headers_become_plain_values(amqp, rabbit):
    headers = {
        "when": datetime(2026, 1, 5, tzinfo=UTC),
        "price": Decimal("4.90"),
        "raw": b"\xff\x00",
        "x-death": [{"count": 2**40}],
        "operation": "{urn:shop}add",
    }
    rabbit.put(queue := rabbit.queue(), b"<a/>", b" [1]", b"a,b", headers=headers)
    received = amqp.consumer(name=queue)
    amqp.node.drain()

    assert [each.message.media_type for each in received] == [XML, JSON, BYTES]
    assert received[0].operation == "add"
    plain = {"when": "2026-01-05T00:00:00+00:00", "price": "4.90", "raw": "/wA="}
    assert received[0].message.properties == headers | plain


def test_a_timestamp_header_in_milliseconds_blocks_nothing(amqp, rabbit, monkeypatch):
    queue = rabbit.queue()
    encode = pika.BasicProperties.encode
    seconds, too_many = struct.pack(">Q", 1_767_571_200), struct.pack(">Q", 1_767_571_200_000)
    with monkeypatch.context() as patch:
        patch.setattr(pika.BasicProperties, "encode", lambda self: [b"".join(encode(self)).replace(seconds, too_many)])
        rabbit.put(queue, b"<odd/>", headers={"when": datetime(2026, 1, 5, tzinfo=UTC)})
    rabbit.put(queue, b"<good/>")
    received = amqp.consumer(name=queue)
    amqp.node.drain()
    assert amqp.contents(received) == [b"<odd/>", b"<good/>"], amqp.down()


def test_a_header_that_is_nested_too_deep_to_read_loses_no_content_and_blocks_nothing(amqp, rabbit, monkeypatch):
    queue, nested = rabbit.queue(), {}
    for _ in range(40):
        nested = {"a": nested}
    with monkeypatch.context() as patch:
        patch.setattr(pika.data, "_MAX_FIELD_NESTING_DEPTH", 50)
        rabbit.put(queue, b"<deep/>", headers=nested)
    rabbit.put(queue, b"<good/>")
    received = amqp.consumer(name=queue)
    amqp.node.drain()
    assert amqp.contents(received) == [b"<good/>"]

    [held] = amqp.node.held()
    assert "nested more than 32 deep" in held["reason"]
    amqp.node.ask("retry", ids=[held["id"]])
    assert amqp.contents(amqp.until(lambda: received[1:])) == [b"<deep/>"]


@pytest.mark.parametrize("arguments", [{"x_queue_type": "quorum"}, {"x_max_priority": 5, "x_message_ttl": 600_000}])
def test_a_queue_that_exists_is_used_as_it_is(amqp, rabbit, arguments):
    amqp.name = rabbit.queue(**arguments)
    amqp.provider()
    received = amqp.consumer()
    amqp.node.send("Out", "<a/>")
    assert amqp.contents(amqp.until(lambda: received)) == [b"<a/>"]
    assert "x-delivery-count" not in received[0].message.properties


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_backlog_keeps_its_order_through_cuts(live_node, wire, rabbit, rabbit_proxy, kind):
    wiring = wire(live_node, rabbit_proxy.url, lambda: rabbit.queue(x_queue_type=kind))
    bodies = [b"%d" % number for number in range(600)]
    with rabbit.channel() as channel:
        # A quorum queue drops what is unconfirmed when the channel closes.
        channel.confirm_delivery()
        for body in bodies:
            channel.basic_publish("", wiring.name, body, pika.BasicProperties(message_id=body.decode()))
    received = wiring.consumer(batch_size=3)
    for count in (50, 250):
        wait_until(lambda count=count: len(received) > count)
        rabbit_proxy.cut()
    wait_until(lambda: len(received) >= len(bodies))
    assert wiring.contents(received) == bodies


def test_a_backlog_is_taken_in_batches_by_one_drain(amqp, rabbit):
    rabbit.put(queue := rabbit.queue(), *[b"<a/>"] * 250)
    received = amqp.consumer(name=queue, batch_size=50)
    context, sizes = amqp.node.node.sources[0].binding.endpoint.context, []
    accept = context.accept
    context.accept = lambda *offers, keep: sizes.append(len(offers)) or accept(*offers, keep=keep)
    amqp.node.drain()
    assert (len(received), max(sizes)) == (250, 50)

    amqp.node.ask("undeploy", name="In")
    assert rabbit.take(queue) == []


def test_a_producer_may_reuse_an_id_and_even_copy_ours(amqp, rabbit):
    queue = rabbit.queue()
    rabbit.put(queue, b"<same/>", b"<same/>", message_id="1")
    rabbit.put(queue, b"<part-1/>", b"<part-2/>", b"<part-2/>", headers={"sidings-id": "copied"})
    received = amqp.consumer(name=queue)
    amqp.node.drain()
    assert amqp.contents(received) == [b"<same/>", b"<same/>", b"<part-1/>", b"<part-2/>"]


def test_a_redelivered_foreign_message_is_dropped_only_if_id_and_body_match(amqp, rabbit):
    def put_all(*messages):
        for body, id in messages:
            rabbit.put(queue, body, message_id=id)

    queue = rabbit.queue()
    put_all((b"<a/>", "1"), (b"<no-id/>", None))
    received = amqp.consumer(name=queue)
    amqp.node.drain()
    amqp.node.ask("move", name="In", action="stop")

    put_all((b"<a/>", "1"), (b"<b/>", "1"), (b"<a/>", "2"), (b"<no-id/>", None))
    with rabbit.channel() as channel:
        for _ in range(4):
            channel.basic_get(queue)
    wait_until(lambda: rabbit.count(queue) == 4)
    amqp.node.ask("move", name="In", action="start")
    amqp.node.drain()
    assert amqp.contents(received[2:]) == [b"<b/>", b"<a/>", b"<no-id/>"]


def test_one_id_on_two_queues_is_two_messages(amqp, rabbit):
    queues = [rabbit.queue(), rabbit.queue()]
    received = [amqp.consumer(f"In{number}", name=queue) for number, queue in enumerate(queues)]
    for queue in queues:
        rabbit.put(queue, b"<a/>", headers={"sidings-id": "1"})
    amqp.until(lambda: all(received))


def test_a_full_queue_is_waited_for(amqp, rabbit):
    amqp.provider(name=(queue := rabbit.queue(x_max_length=1, x_overflow="reject-publish")))
    for content in "12":
        amqp.node.send("Out", content, order_key="one")
    assert amqp.node.held() == []
    assert "It may be full" in amqp.down()[0]
    assert [body for body, _ in rabbit.take(queue)] == [b"1"]
    assert amqp.until(lambda: rabbit.take(queue))[0][0] == b"2"


def test_a_queue_that_is_deleted_under_both_ends_is_made_again(amqp, rabbit):
    amqp.provider()
    received = amqp.consumer()
    for count in (1, 2):
        amqp.node.send("Out", "<a/>")
        amqp.until(lambda count=count: len(received) == count)
        rabbit.close()


def test_a_wrong_password_is_named_and_not_shown(amqp, caplog):
    amqp.consumer(password="not/the:pass@word")
    amqp.node.drain()
    [reason] = amqp.down()
    assert "ACCESS_REFUSED" in reason
    assert "pass@word" not in reason + caplog.text


def test_one_of_the_nodes_that_share_a_store_reads_and_another_takes_over(tmp_path, postgresql, wire, rabbit):
    def consumers():
        with rabbit.channel() as channel:
            return channel.queue_declare(queue, passive=True).method.consumer_count

    queue = rabbit.queue()
    with Harness(tmp_path / "b", store=postgresql.url, node="b") as second:
        with Harness(tmp_path / "a", store=postgresql.url, node="a") as first:
            first.deploy_services(wire(first, rabbit.url, lambda: queue).consumes())
            first.drain()
            second.restart()
            second.drain()
            assert (len(second.node.sources), consumers()) == (1, 1)

        received = second.record("In")
        rabbit.put(queue, b"<a/>")
        wait_until(lambda: second.drain() or received)


def test_a_reader_goes_on_in_order_after_the_stores_connection_drops(tmp_path, postgresql, wire, rabbit):
    with Harness(tmp_path, live=True, store=postgresql.url) as node:
        wiring = wire(node, rabbit.url, rabbit.queue)
        received = wiring.consumer()
        rabbit.put(wiring.name, b"0")
        wait_until(lambda: received and not node.ask("status")["waiting"])
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        postgresql.run(f"SELECT pg_terminate_backend(pid) FROM {others}")
        rabbit.put(wiring.name, b"1", b"2")
        wait_until(lambda: len(received) == 3, 20)
        assert wiring.contents(received) == [b"0", b"1", b"2"]
