"""1 KiB messages through three stored hops: on Sidings, and on RabbitMQ with confirms and acknowledgements."""

import statistics
import tempfile
import threading
import time
import uuid
from collections import deque
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path

import pika

import servers
from brokers import RABBITMQ
from sidings.api import Address, Message, Offer, Output
from sidings.bus import intake
from sidings.node.configuration import Configuration
from sidings.node.node import Node
from sidings.testing import Harness

BODY = b"<m>" + b"x" * 1017 + b"</m>"
MESSAGES = 20_000
SINGLES = 200
PASS_ON = "def forward(exchange, step):\n    step.send('out', exchange.message)\n"


def store_many(node, target, count, body=BODY):
    for start in range(0, count, 2000):
        offers = [(Offer("", Message(body)), Output("", target)) for _ in range(min(2000, count - start))]
        intake.accept(node.bus, "benchmark", "benchmark", offers)


def add_backlog(node, count):
    """Copies of one small exchange, for a service that nothing provides."""
    columns = "channel, id, flow, stored_at, body"
    numbers = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 50000)"
    first = f"SELECT {columns} FROM sidings_exchanges ORDER BY position LIMIT 1"
    copies = f"{numbers} INSERT INTO sidings_exchanges ({columns}) SELECT {columns} FROM numbers, ({first}) AS first"
    store_many(node, Address("{urn:example}Elsewhere"), min(count, 1), b"<m/>")
    for _ in range(count // 50_000):
        node.bus.write(lambda _: node.store.database.execute(copies))


@contextmanager
def sidings_hops(kind, backlog=0, *, company=False):
    """Yields a function that times a backlog through the hops, and one that times a single message.

    With `company`, a second node is a member of the store and takes no work, so the first must make claims.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.new_database(kind, Path(folder)) as store,
        Harness(Path(folder, "home"), live=True, store=store.url) as harness,
        Node(Configuration(home=Path(folder, "other"), store=store.url)) if company else nullcontext(),
    ):
        for here, following in zip("ABC", "BCD", strict=True):
            harness.deploy_services(
                f'<provides interface-name="my:{here}" service-name="my:{here}" endpoint-name="main">'
                "<python:function>hop:forward</python:function></provides>"
                f'<consumes interface-name="my:{following}" service-name="my:{following}"/>',
                files={"hop.py": PASS_ON},
                name=here,
            )
        node, first, arrived, wanted = harness.node, Address("{urn:example}A"), threading.Event(), [0]
        add_backlog(node, backlog)

        def watch(_):
            if node.bus.metrics.steps["C:main", "done"] >= wanted[0]:
                arrived.set()

        def timed(count, action):
            harness.drain()
            wanted[0] += count
            arrived.clear()
            began = time.perf_counter()
            action()
            arrived.wait()
            return time.perf_counter() - began

        def rate():
            harness.ask("pause", endpoint="A")
            store_many(node, first, MESSAGES)
            return MESSAGES / timed(MESSAGES, lambda: harness.ask("pause", endpoint="A", paused=False))

        def latency():
            return statistics.median(timed(1, lambda: store_many(node, first, 1)) for _ in range(SINGLES))

        node.bus.observers.append(watch)
        yield rate, latency


class RabbitHops:
    """One asynchronous connection. Each hop acknowledges a message when its copy has been confirmed."""

    def __init__(self, queue_type, prefetch):
        self._queues = [f"sidings-bench-{uuid.uuid4().hex}" for _ in range(4)]
        self._type, self._prefetch = queue_type, prefetch
        self._properties = pika.BasicProperties(delivery_mode=2)

    def __enter__(self):
        with pika.BlockingConnection(pika.URLParameters(RABBITMQ)) as connection:
            channel = connection.channel()
            for name in self._queues:
                channel.queue_declare(name, durable=True, arguments={"x-queue-type": self._type})
        return self

    def __exit__(self, *_):
        with pika.BlockingConnection(pika.URLParameters(RABBITMQ)) as connection:
            channel = connection.channel()
            for name in self._queues:
                channel.queue_delete(name)

    def rate(self):
        with pika.BlockingConnection(pika.URLParameters(RABBITMQ)) as connection:
            channel = connection.channel()
            for _ in range(MESSAGES):
                channel.basic_publish("", self._queues[0], BODY, self._properties)
            servers.wait_until(
                lambda: channel.queue_declare(self._queues[0], passive=True).method.message_count == MESSAGES
            )
        times = self._run(MESSAGES, one_by_one=False)
        return MESSAGES / (times[-1] - times[0])

    def latency(self):
        times = self._run(SINGLES, one_by_one=True)
        return statistics.median(later - earlier for earlier, later in pairwise(times))

    def _run(self, count, *, one_by_one):
        """The time of the start, and of each message's last confirm."""
        times, channels = [], []

        def feed():
            if one_by_one:
                channels[0].basic_publish("", self._queues[0], BODY, self._properties)

        def arrived(_):
            times.append(time.perf_counter())
            connection.close() if len(times) > count else feed()

        def open_hop(number, channel):
            unconfirmed, confirmed = deque(), [0]

            def on_message(_, method, properties, body):
                unconfirmed.append(method.delivery_tag)
                channel.basic_publish("", self._queues[number + 1], body, self._properties)

            def on_confirm(frame):
                tags = [unconfirmed.popleft() for _ in range(frame.method.delivery_tag - confirmed[0])]
                if tags:
                    confirmed[0] = frame.method.delivery_tag
                    channel.basic_ack(tags[-1], multiple=True)
                for tag in tags if number == 2 else ():
                    arrived(tag)

            channel.confirm_delivery(on_confirm)
            channel.basic_qos(prefetch_count=self._prefetch)
            channel.basic_consume(self._queues[number], on_message)

        def on_open(_):
            for number in range(3):
                connection.channel(on_open_callback=lambda channel, number=number: open_hop(number, channel))
            connection.channel(on_open_callback=lambda channel: (channels.append(channel), arrived(None)))

        connection = pika.SelectConnection(
            pika.URLParameters(RABBITMQ), on_open, on_close_callback=lambda *_: connection.ioloop.stop()
        )
        connection.ioloop.start()
        return times
