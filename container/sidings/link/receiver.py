"""The source that reads the link's queues. A message leaves the broker only after the commit that stores it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sidings.api import Address, AmqpChannel, AmqpConnection, Consumer, Outage, Poll, Settings, crash_point
from sidings.bus.binding import NO_UNIT
from sidings.link.broker import Broker
from sidings.link.names import Queue
from sidings.link.new_queues import NewQueues
from sidings.link.wire import Delivery

# `run --once` stays for what was waiting when it connected, unless nothing comes for this long.
_BACKLOG_WAIT_SECONDS = 120
_ANSWER_SECONDS = 10


class Subscription(NamedTuple):
    """A queue to consume, and what takes its deliveries."""

    queue: Queue
    take: Callable[[Sequence[Delivery]], None]
    target: Address | None = None
    prefetch: int = 16
    """Bounds the memory, at one part each."""


class _QueueConsumer:
    """Each queue has a channel to itself, so that one which the broker cannot serve keeps no other back."""

    def __init__(
        self, channel: AmqpChannel, subscription: Subscription, expected: int, wake: Callable[[], None]
    ) -> None:
        self.channel, self.subscription, self._wake = channel, subscription, wake
        self._delivered: deque[tuple[int, Delivery]] = deque()
        self._expected = expected
        self._since = time.monotonic()
        channel.call("basic_qos", prefetch_count=subscription.prefetch)
        channel.consume(subscription.queue.name, self._deliver)

    @property
    def is_pending(self) -> bool:
        return self._expected > 0 and time.monotonic() < self._since + _BACKLOG_WAIT_SECONDS

    @property
    def is_stuck(self) -> bool:
        return not self.channel.is_answered and time.monotonic() > self._since + _ANSWER_SECONDS

    def take_delivered(self) -> None:
        if batch := [self._delivered.popleft() for _ in range(len(self._delivered))]:
            self.subscription.take([delivery for _, delivery in batch])
            with crash_point("the acknowledgement of what the link took"):
                self.channel.acknowledge(batch[-1][0])
            self._expected, self._since = self._expected - len(batch), time.monotonic()

    def _deliver(self, method: Any, properties: Any, body: bytes) -> None:
        headers, user = (properties.headers, properties.user_id) if properties else ({}, "")
        user = user if isinstance(user, str) else ""
        delivery = Delivery(headers or {}, user, body, self.subscription.target, method.redelivered)
        self._delivered.append((method.delivery_tag, delivery))
        self._wake()


class Receiver(Consumer[Settings]):
    # One poll joins the parts of a file, however large. Its waits for the broker have their own deadlines.
    stuck_after = 3600.0
    keeps_thread = False

    def __init__(
        self, broker: Broker, name: str, heartbeat: int, wanted: Callable[[], list[Subscription]], new_queues: NewQueues
    ) -> None:
        super().__init__(*NO_UNIT)
        self._new_queues = new_queues
        self.wake: Callable[[], None] = lambda: None
        self._broker, self._name, self._heartbeat, self._wanted = broker, name, heartbeat, wanted
        self._connection: AmqpConnection | None = None
        self._consumers: list[_QueueConsumer] = []

    def poll(self) -> Poll:
        try:
            if self._connection and self._connection.lost:
                raise Outage(self._connection.lost)
            if (wanted := self._wanted()) != [each.subscription for each in self._consumers]:
                self.stop()
                self._subscribe(wanted)
            for consumer in self._consumers:
                consumer.take_delivered()
        except BaseException:
            # The broker then delivers again, in order, whatever was not acknowledged.
            self.stop()
            raise
        if stuck := [each.subscription.queue.name for each in self._consumers if each.is_stuck]:
            raise Outage(f"The broker at {self._broker} does not serve the queue {stuck[0]}. Look at its log.")
        pending = any(each.is_pending for each in self._consumers)
        return Poll(0.02 if pending else 1, pending)

    def disconnect(self, reason: str) -> None:
        """From any thread: disconnects, so that another node can have the queues."""
        if connection := self._connection:
            connection.disconnect(reason)

    def stop_connecting(self) -> None:
        """From any thread: ends a wait for a broker that does not answer."""
        if not self._consumers:
            self.disconnect("the node is stopping")

    def stop(self) -> None:
        connection, self._connection, self._consumers = self._connection, None, []
        if connection:
            connection.close()

    def _subscribe(self, subscriptions: list[Subscription]) -> None:
        if subscriptions:
            self._connection = connection = self._broker.new_connection(self._name, self._heartbeat, self._on_loss)
            connection.open()
            waiting = self._new_queues.declare(connection, [each.queue for each in subscriptions])
            self._consumers = [
                _QueueConsumer(connection.open_channel(), subscription, count, self.wake)
                for subscription, count in zip(subscriptions, waiting, strict=True)
            ]

    def _on_loss(self, _: str) -> None:
        # Not for a try that failed, or the next would come at once.
        if self._consumers:
            self.wake()
