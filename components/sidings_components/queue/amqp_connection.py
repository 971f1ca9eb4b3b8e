"""RabbitMQ, through pika's event loop."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Literal

import pika

from sidings.api import Message, Outage, Rejected
from sidings_components.queue.amqp_messages import from_amqp, to_amqp
from sidings_components.queue.connection import (
    CLOSE_SECONDS,
    Connection,
    Deadline,
    Delivery,
    Receiver,
    explained,
    settle,
)
from sidings_components.queue.names import BrokerUrl

SETTLE_SECONDS = 3.0
"""RabbitMQ writes a new quorum queue's name to disk up to this late. If it is killed before, the queue is lost."""
_ACCESS_REFUSED, _NOT_FOUND, _PRECONDITION_FAILED = 403, 404, 406
_OFFSET = "x-stream-offset"
_HEARTBEAT_SECONDS = 30
# The broker delivers to these, and then reports the message as not routed.
_DIRECT_REPLY = "amq.rabbitmq.reply-to."
_TOO_DEEP = "Its headers are nested more than 32 deep, and cannot be read. Only the content is kept."

# pika logs a traceback for each try while the broker is down. The cause is in the outage.
logging.getLogger("pika").setLevel(logging.CRITICAL)

# When each queue that this process has just made will be safe. One connection may make it, and another send to it.
_safe_at: dict[tuple[str, str], float] = {}


class _ChannelClosed(Outage):
    def __init__(self, url: BrokerUrl, reason: Any) -> None:
        self.code, self.text = reason.reply_code, reason.reply_text
        super().__init__(f"The broker at {url}: {self.text}.")


class _Channel:
    """Does one thing at a time, so a confirm, a return or a refusal can only be about that thing."""

    def __init__(self, url: BrokerUrl) -> None:
        self.url = url
        self.raw: Any = None
        self.answer: Future[Any] = Future()
        self.returned = False

    def on_answer(self, frame: Any) -> None:
        settle(self.answer, frame)

    def on_open(self, raw: Any) -> None:
        self.raw = raw
        raw.add_on_close_callback(self._on_close)
        raw.add_on_return_callback(lambda *_: setattr(self, "returned", True))
        raw.confirm_delivery(self.on_answer, self.on_answer)

    def _on_close(self, _: Any, reason: Exception) -> None:
        if isinstance(reason, pika.exceptions.ChannelClosedByBroker):
            settle(self.answer, _ChannelClosed(self.url, reason))


class AmqpConnection(Connection):
    def __init__(self, url: BrokerUrl, on_loss: Callable[[], object]) -> None:
        super().__init__(url, on_loss)
        try:
            self._parameters = parameters = pika.URLParameters(url.parts.geturl())
        except (ValueError, TypeError, SyntaxError, OSError) as error:
            raise Rejected(f"The URL of the broker at {url} will not do: {error}") from None
        if parameters.heartbeat is None:
            parameters.heartbeat = _HEARTBEAT_SECONDS
        # A message past pika's limit would end every connection, and so block its queue.
        parameters.max_inbound_message_body_size = parameters.MAX_INBOUND_MESSAGE_BODY_SIZE_LIMIT
        self._raw: Any = None
        self._thread = threading.Thread(target=self._run, name=str(url), daemon=True)
        self._idle: list[_Channel] = []
        self._reading = _Channel(url)
        self._blocked = ""

    def open(self, deadline: Deadline) -> None:
        opened = self.expect()
        self._raw = pika.SelectConnection(self._parameters, lambda _: settle(opened, None), self._end, self._end)
        self._raw.add_on_connection_blocked_callback(lambda _, frame: setattr(self, "_blocked", frame.method.reason))
        self._raw.add_on_connection_unblocked_callback(lambda *_: setattr(self, "_blocked", ""))
        self._thread.start()
        self._result(opened, deadline)

    def publish(self, queue: str, message: Message, deadline: Deadline, *, persistent: bool, create: bool) -> None:
        properties = to_amqp(message, self._raw.params.frame_max, persistent=persistent)
        try:
            routed = self._publish(queue, message.content, properties, deadline)
        except _ChannelClosed as error:
            if error.code == _PRECONDITION_FAILED:
                raise Rejected(f"The broker at {self.url} refuses this message: {error.text}.") from None
            raise
        if not routed:
            self._create(queue, deadline, allowed=create)
            if not self._publish(queue, message.content, properties, deadline):
                raise Outage(f'The broker at {self.url} has no way to the queue "{queue}".')
        self._wait_until_safe(queue, deadline)

    def consume(
        self, queue: str, receiver: Receiver, prefetch: int, deadline: Deadline, *, create: bool, offset: int = 0
    ) -> int:
        waiting = self._count(queue, deadline, create=create)
        is_stream = self._type_of(queue, deadline) == "stream"
        self._reading = channel = self._borrow(deadline)
        self._set_prefetch(channel, prefetch, deadline)
        self._consume(channel, queue, receiver, deadline, auto_ack=False, offset=offset if is_stream else None)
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
        channel = self._reading
        self._ask(channel, deadline, lambda: channel.raw.basic_cancel(channel.raw.consumer_tags[0], channel.on_answer))

    def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        self._soon(lambda: self._reading.raw.basic_ack(deliveries[-1].tag, multiple=True))

    def open_reply_queue(self, receiver: Receiver, deadline: Deadline) -> str:
        name = str(self._declare("", deadline, exclusive=True).queue)
        self._consume(self._borrow(deadline), name, receiver, deadline, auto_ack=True)
        return name

    def close(self) -> None:
        if not self.lost:
            self._lose("the connection was closed")
            self._thread.join(CLOSE_SECONDS)

    def _publish(self, queue: str, body: bytes, properties: Any, deadline: Deadline) -> bool:
        """False if there is no such queue."""
        self._refuse_while_blocked()
        channel, mandatory = self._borrow(deadline), not queue.startswith(_DIRECT_REPLY)
        channel.returned = False
        frame = self._ask(channel, deadline, lambda: channel.raw.basic_publish("", queue, body, properties, mandatory))
        routed = not channel.returned
        self._idle.append(channel)
        if isinstance(frame.method, pika.spec.Basic.Nack):
            raise Outage(f'The broker at {self.url} takes nothing for the queue "{queue}" now. It may be full.')
        return routed

    def _count(self, queue: str, deadline: Deadline, *, create: bool) -> int:
        try:
            return int(self._declare(queue, deadline, passive=True).message_count)
        except _ChannelClosed as error:
            # RabbitMQ 4.2.6 and 4.3.0 tell only those who may configure the queue. Others can still read it.
            if error.code == _ACCESS_REFUSED:
                return 1
            if error.code != _NOT_FOUND:
                raise
        self._create(queue, deadline, allowed=create)
        return 0

    def _type_of(self, queue: str, deadline: Deadline) -> Literal["classic", "quorum", "stream"]:
        """AMQP cannot ask. But only a stream may be read from an offset, and the refusal names the type."""
        channel = self._borrow(deadline)
        raw, done = channel.raw, channel.on_answer
        self._set_prefetch(channel, 1, deadline)
        try:
            self._ask(
                channel,
                deadline,
                lambda: raw.basic_consume(queue, lambda *_: None, arguments={_OFFSET: "next"}, callback=done),
            )
        except _ChannelClosed as error:
            if error.code != _PRECONDITION_FAILED:
                raise
            # A long name can crowd the type out of the text.
            return "classic" if error.text.endswith("classic_queue") else "quorum"
        self._soon(raw.close)
        return "stream"

    def _create(self, queue: str, deadline: Deadline, *, allowed: bool) -> None:
        if not allowed or queue.startswith("amq."):
            raise Rejected(f'The broker at {self.url} has no queue "{queue}".')
        place = (str(self.url), queue)
        _safe_at[place] = time.monotonic() + SETTLE_SECONDS
        self._declare(queue, deadline, durable=True)
        _safe_at[place] = time.monotonic() + SETTLE_SECONDS
        # Its type is the virtual host's default. A user who may not read it cannot find that out, and waits.
        with suppress(_ChannelClosed):
            if self._type_of(queue, deadline) == "classic":
                _safe_at.pop(place, None)

    def _wait_until_safe(self, queue: str, deadline: Deadline) -> None:
        """A confirm from a new queue counts only if the broker is still there once the queue is on its disk."""
        if (place := (str(self.url), queue)) not in _safe_at:
            return
        while time.monotonic() < _safe_at.get(place, 0) and not self.lost:
            if not deadline.left:
                raise Outage(f'The queue "{queue}" at {self.url} is new, and not safe on the broker\'s disk yet.')
            time.sleep(0.01)
        channel = self._borrow(deadline)
        self._set_prefetch(channel, 0, deadline)
        self._idle.append(channel)
        _safe_at.pop(place, None)

    def _set_prefetch(self, channel: _Channel, count: int, deadline: Deadline) -> None:
        self._ask(channel, deadline, lambda: channel.raw.basic_qos(0, count, callback=channel.on_answer))

    def _declare(self, queue: str, deadline: Deadline, **options: bool) -> Any:
        channel = self._borrow(deadline)
        frame = self._ask(
            channel, deadline, lambda: channel.raw.queue_declare(queue, callback=channel.on_answer, **options)
        )
        self._idle.append(channel)
        return frame.method

    def _consume(
        self,
        channel: _Channel,
        queue: str,
        receiver: Receiver,
        deadline: Deadline,
        auto_ack: bool,
        offset: int | None = None,
    ) -> None:
        def deliver(_: Any, method: Any, properties: Any, body: bytes, refusal: str = "") -> None:
            message = from_amqp(properties, body)
            place = None if offset is None else message.properties.get(_OFFSET)
            receiver(Delivery(message, method.redelivered, method.delivery_tag, refusal, place))

        def deliver_unreadable_too(frame: Any, header: Any, body: bytes) -> None:
            if getattr(header, "decode_error", None):
                deliver(None, frame.method, header.properties, body, _TOO_DEEP)
            else:
                deliver_readable(frame, header, body)

        def start() -> None:
            # pika has the broker delete a message whose headers it cannot read, and has no hook to prevent that.
            channel.raw._on_deliver = deliver_unreadable_too
            channel.raw.add_on_close_callback(lambda _, reason: self._lose(_cause(reason)))
            channel.raw.add_on_cancel_callback(lambda _: self._lose(f'the queue "{queue}" is gone'))
            arguments = None if offset is None else {_OFFSET: offset}
            channel.raw.basic_consume(queue, deliver, auto_ack, arguments=arguments, callback=channel.on_answer)

        deliver_readable = channel.raw._on_deliver
        self._ask(channel, deadline, start)

    def _borrow(self, deadline: Deadline) -> _Channel:
        with suppress(IndexError):
            return self._idle.pop()
        channel = _Channel(self.url)
        self._ask(channel, deadline, lambda: self._raw.channel(on_open_callback=channel.on_open))
        return channel

    def _ask(self, channel: _Channel, deadline: Deadline, request: Callable[[], object]) -> Any:
        channel.answer = answer = self.expect()
        self._soon(request)
        with suppress(TimeoutError):
            return answer.result(deadline.left)
        # A blocked connection is kept: each new one would leave another copy of the message with the broker.
        self._refuse_while_blocked()
        return self._result(answer, deadline)

    def _refuse_while_blocked(self) -> None:
        if self._blocked:
            raise Outage(f"The broker at {self.url} takes nothing for now: {self._blocked}.")

    def _soon(self, action: Callable[[], object]) -> None:
        def run() -> None:
            try:
                action()
            except pika.exceptions.AMQPError as error:
                self._lose(_cause(error))

        self._raw.ioloop.add_callback_threadsafe(run)

    def _run(self) -> None:
        try:
            self._raw.ioloop.start()
        except Exception as error:
            self._lose(_cause(error))
        finally:
            self._raw.ioloop.close()

    def _end(self, _: Any, reason: BaseException) -> None:
        self._lose(_cause(reason))
        self._raw.ioloop.stop()

    def _hang_up(self) -> None:
        self._soon(self._raw.close)


def _cause(error: Any) -> str:
    """pika wraps the cause in several layers, each in its own way."""
    while True:
        inner = [*getattr(error, "exceptions", ()), getattr(error, "exception", None), *error.args[:1]]
        if not (found := [each for each in inner if isinstance(each, BaseException)]):
            return explained(error)
        error = found[-1]
