"""RabbitMQ's streams, which keep what was read and do not remember who read it."""

import pytest


@pytest.fixture
def stream(amqp, rabbit):
    amqp.name = rabbit.queue(x_queue_type="stream")
    return amqp


def away(stream, action="stop"):
    stream.node.ask("move", name="In", action=action)


def test_what_came_while_the_node_was_away_is_read_once(stream, rabbit):
    rabbit.put(stream.name, b"before", b"same", b"same")
    received = stream.consumer(batch_size=2)
    stream.until(lambda: len(received) == 3)
    away(stream)
    rabbit.put(stream.name, b"same", b"meanwhile")
    # As when the keys have been pruned.
    bus = stream.node.node.bus
    bus.write(lambda _: bus.store.database.execute("DELETE FROM sidings_accepted"))
    stream.node.restart()
    away(stream, "start")
    stream.until(lambda: received[-1].message.content == b"meanwhile")
    assert stream.contents(received) == [b"before", b"same", b"same", b"same", b"meanwhile"]


def test_the_place_is_in_the_store_and_not_in_the_home(stream, rabbit):
    rabbit.put(stream.name, b"a", b"b")
    received = stream.consumer()
    stream.until(lambda: len(received) == 2)
    away(stream)
    assert not (stream.node.node.home.path / "streams").exists()
    assert [each["offset"] for each in stream.node.node.store.facts("kept:queue:stream:").values()] == [1]
    rabbit.put(stream.name, b"c")
    away(stream, "start")
    stream.until(lambda: received[-1].message.content == b"c")
    assert stream.contents(received) == [b"a", b"b", b"c"]


def remade(stream, rabbit, **settings):
    """After three messages were read, it has one. A minute has passed."""
    rabbit.put(stream.name, b"a", b"b", b"c")
    received = stream.consumer(**settings)
    stream.until(lambda: len(received) == 3)
    away(stream)
    with rabbit.channel() as channel:
        channel.queue_delete(stream.name)
        channel.queue_declare(stream.name, durable=True, arguments={"x-queue-type": "stream"})
    rabbit.put(stream.name, b"0")
    away(stream, "start")
    stream.node.drain()
    stream.node.clock.jump(60)
    return received


def test_a_shorter_stream_is_read_from_its_start_if_the_unit_says_so(stream, rabbit):
    received = remade(stream, rabbit, stream_rewind="true")
    stream.until(lambda: received[-1].message.content == b"0")
    assert stream.contents(received[3:]) == [b"0"]


def test_a_stream_that_was_made_anew_is_down_while_it_is_shorter_and_then_read_from_its_start(stream, rabbit):
    received = remade(stream, rabbit)
    assert "gives nothing at offset 2" in stream.until(stream.down)[0]

    rabbit.put(stream.name, b"1", b"2", b"3")
    stream.until(lambda: received[-1].message.content == b"3")
    assert (stream.contents(received[3:]), stream.down()) == ([b"0", b"1", b"2", b"3"], [])


def test_reading_begins_where_the_unit_says(stream, rabbit):
    rabbit.put(stream.name, b"0", b"1", b"2")
    received = stream.consumer(stream_offset=2)
    assert stream.contents(stream.until(lambda: received)) == [b"2"]
