"""RabbitMQ, through the container's AMQP client."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, Literal

import pika

from sidings.api import AmqpChannel, AmqpConnection, AmqpRefusal, Deadline, Message, Outage, Rejected
from sidings_components.queue.amqp_messages import from_amqp, to_amqp
from sidings_components.queue.connection import Connection, Delivery, Receiver
from sidings_components.queue.names import BrokerUrl

_OFFSET = "x-stream-offset"
_HEARTBEAT_SECONDS = 30
_CONSUMER_TAG = "sidings"
# The broker delivers to these, and then reports the message as not routed.
_DIRECT_REPLY = "amq.rabbitmq.reply-to."
_TOO_DEEP = "Its headers are nested more than 32 deep, and cannot be read. Only the content is kept."

# When each queue that this process has just made will be safe. One connection may make it, and another send to it.
_safe_at: dict[tuple[str, str], float] = {}


class RabbitConnection(Connection):
    def __init__(self, url: BrokerUrl, on_loss: Callable[[], object]) -> None:
        super().__init__(url, on_loss)
        try:
            parameters = pika.URLParameters(url.parts.geturl())
        except (ValueError, TypeError, SyntaxError, OSError) as error:
            raise Rejected(f"The URL of the broker at {url} will not do: {error}") from None
        if parameters.heartbeat is None:
            parameters.heartbeat = _HEARTBEAT_SECONDS
        self._amqp = AmqpConnection(parameters, str(url), self._lose)
        self._reading: AmqpChannel

    def open(self, deadline: Deadline) -> None:
        self._amqp.open(deadline)

    def publish(self, queue: str, message: Message, deadline: Deadline, *, persistent: bool, create: bool) -> None:
        properties = to_amqp(message, self._amqp.frame_size, persistent=persistent)
        if not self._publish(queue, properties, message.content, deadline):
            self._create(queue, deadline, allowed=create)
            if not self._publish(queue, properties, message.content, deadline):
                raise Outage(f'The broker at {self.url} has no way to the queue "{queue}".')
        self._wait_until_safe(queue, deadline)

    def consume(
        self, queue: str, receiver: Receiver, prefetch: int, deadline: Deadline, *, create: bool, offset: int = 0
    ) -> int:
        waiting = self._count(queue, deadline, create=create)
        is_stream = self._type_of(queue, deadline) == "stream"
        self._reading = channel = self._amqp.open_channel(deadline)
        channel.call("basic_qos", prefetch_count=prefetch)
        _consume(channel, queue, receiver, offset=offset if is_stream else None)
        return 1 if is_stream else waiting

    def browse(self, queue: str, receiver: Receiver, prefetch: int, deadline: Deadline, *, create: bool) -> int:
        self._count(queue, deadline, create=create)
        if self._type_of(queue, deadline) == "quorum":
            raise Rejected(
                f'"{queue}" at {self.url} is a quorum queue. It counts each look as a failed delivery, '
                "and deletes a message that has had too many. Nothing was read."
            )
        return self.consume(queue, receiver, prefetch, deadline, create=create)

    def stop_consuming(self, deadline: Deadline) -> None:
        self._reading.deadline = deadline
        self._reading.call("basic_cancel", _CONSUMER_TAG)

    def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        self._reading.acknowledge(deliveries[-1].tag)

    def open_reply_queue(self, receiver: Receiver, deadline: Deadline) -> str:
        name = str(self._amqp.call("queue_declare", "", exclusive=True, deadline=deadline).queue)
        _consume(self._amqp.open_channel(deadline), name, receiver, auto_ack=True)
        return name

    def close(self) -> None:
        self._amqp.close()

    def _publish(self, queue: str, properties: Any, body: bytes, deadline: Deadline) -> bool:
        """False if there is no such queue."""
        if blocked := self._amqp.blocked:
            raise Outage(blocked)
        try:
            with self._amqp.borrow_channel(deadline) as channel:
                return channel.publish("", queue, [(properties, body)], mandatory=not queue.startswith(_DIRECT_REPLY))
        except AmqpRefusal as refusal:
            if refusal.code == refusal.PRECONDITION_FAILED:
                raise Rejected(f"The broker at {self.url} refuses this message: {refusal.text}.") from None
            raise

    def _count(self, queue: str, deadline: Deadline, *, create: bool) -> int:
        try:
            return int(self._amqp.call("queue_declare", queue, passive=True, deadline=deadline).message_count)
        except AmqpRefusal as refusal:
            # RabbitMQ 4.2.6 and 4.3.0 tell only those who may configure the queue. Others can still read it.
            if refusal.code == refusal.ACCESS_REFUSED:
                return 1
            if refusal.code != refusal.NOT_FOUND:
                raise
        self._create(queue, deadline, allowed=create)
        return 0

    def _type_of(self, queue: str, deadline: Deadline) -> Literal["classic", "quorum", "stream"]:
        """AMQP cannot ask. But only a stream may be read from an offset, and the refusal names the type."""
        with closing(self._amqp.open_channel(deadline)) as channel:
            channel.call("basic_qos", prefetch_count=1)
            try:
                channel.call("basic_consume", queue, lambda *_: None, arguments={_OFFSET: "next"})
            except AmqpRefusal as refusal:
                if refusal.code != refusal.PRECONDITION_FAILED:
                    raise
                # A long name can crowd the type out of the text.
                return "classic" if refusal.text.endswith("classic_queue") else "quorum"
        return "stream"

    def _create(self, queue: str, deadline: Deadline, *, allowed: bool) -> None:
        if not allowed or queue.startswith("amq."):
            raise Rejected(f'The broker at {self.url} has no queue "{queue}".')
        place = (str(self.url), queue)
        _safe_at[place] = time.monotonic() + AmqpConnection.NEW_QUEUE_SECONDS
        self._amqp.call("queue_declare", queue, durable=True, deadline=deadline)
        _safe_at[place] = time.monotonic() + AmqpConnection.NEW_QUEUE_SECONDS
        # Its type is the virtual host's default. A user who may not read it cannot find that out, and waits.
        with suppress(AmqpRefusal):
            if self._type_of(queue, deadline) == "classic":
                _safe_at.pop(place, None)

    def _wait_until_safe(self, queue: str, deadline: Deadline) -> None:
        """A confirm from a new queue counts only if the broker is still there once the queue is on its disk."""
        if (place := (str(self.url), queue)) not in _safe_at:
            return
        while time.monotonic() < _safe_at.get(place, 0) and not self._amqp.ended.wait(0.01):
            if not deadline.left:
                raise Outage(f'The queue "{queue}" at {self.url} is new, and not safe on the broker\'s disk yet.')
        self._amqp.call("basic_qos", deadline=deadline)  # Any answer shows that the broker is there.
        _safe_at.pop(place, None)


def _consume(
    channel: AmqpChannel, queue: str, receiver: Receiver, *, auto_ack: bool = False, offset: int | None = None
) -> None:
    def deliver(method: Any, properties: Any, body: bytes) -> None:
        message = from_amqp(properties or pika.BasicProperties(), body)
        place = None if offset is None else message.properties.get(_OFFSET)
        receiver(Delivery(message, method.redelivered, method.delivery_tag, "" if properties else _TOO_DEEP, place))

    arguments = None if offset is None else {_OFFSET: offset}
    channel.consume(queue, deliver, auto_ack=auto_ack, consumer_tag=_CONSUMER_TAG, arguments=arguments)
    channel.wait()
