"""One connection to RabbitMQ. pika's event loop has a thread of its own, and other threads wait for it."""

from __future__ import annotations

import logging
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pika

from sidings.api import NoProvider, Outage, Rejected, crash_point
from sidings.exchange.tls import tls_failure
from sidings.link.broker import Broker
from sidings.link.names import Queue, Route

_ANSWER_SECONDS = 20
# A confirm may take this long, and as long again as the slowest line needs for all that is under way.
_CONFIRM_SECONDS = 70
_SLOWEST_BYTES_PER_SECOND = 8000
_BLOCKED_SECONDS = 60
_CLOSE_SECONDS = 2
_NOT_FOUND = 404

# pika logs a traceback for each try while the broker is down. The cause is in the outage.
logging.getLogger("pika").setLevel(logging.CRITICAL)


class Line:
    """Once lost it stays lost: make another."""

    def __init__(self, broker: Broker, name: str, heartbeat: int, on_loss: Callable[[], object] = lambda: None) -> None:
        self.broker = broker
        self.lost: str | None = None
        self.blocked: str | None = None
        """Why the broker has stopped reading from it."""
        self.changed = threading.Condition()
        self._unconfirmed_bytes = 0
        self._name, self._heartbeat, self._on_loss = name, heartbeat, on_loss
        self._raw: Any = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def open(self) -> None:
        self._raw = pika.SelectConnection(self._parameters(), lambda _: self.notify(), self._end, self._end)
        self._raw.add_on_connection_blocked_callback(lambda _, frame: self._block(frame.method.reason))
        self._raw.add_on_connection_unblocked_callback(lambda *_: self._block(None))
        self._thread.start()
        self.wait_for(lambda: self._raw.is_open, _ANSWER_SECONDS)

    def close(self) -> None:
        """What was asked of it before, such as an acknowledgement, goes out first."""
        self._on_loss = lambda: None
        if self._thread.is_alive():
            self.soon(self._raw.close)
            self._thread.join(_CLOSE_SECONDS)
        self.lose("the connection was closed")

    def channel(self) -> Channel:
        channel = Channel(self)
        channel.open(self._raw)
        return channel

    def soon(self, action: Callable[[], object]) -> None:
        def run() -> None:
            # It is closed or closing, which its own callback tells those who wait.
            with suppress(pika.exceptions.ChannelWrongStateError, pika.exceptions.ConnectionWrongStateError):
                action()

        with self.changed:
            if self._raw and not self.lost:
                self._raw.ioloop.add_callback_threadsafe(run)

    def wait_for(self, condition: Callable[[], object], seconds: float) -> None:
        if not self.comes_true(condition, seconds):
            self.lose(f"it did not answer within {seconds:.0f} s")
            raise Outage(self.lost)

    def comes_true(self, condition: Callable[[], object], seconds: float) -> bool:
        """Raises `Outage` if the line is lost first."""
        with self.changed:
            self.changed.wait_for(lambda: self.lost or condition(), seconds)
        if not (holds := bool(condition())) and self.lost:
            raise Outage(self.lost)
        return holds

    @contextmanager
    def carrying(self, size: int) -> Iterator[float]:
        """Gives the seconds that the confirm of this many bytes may take, behind those that went before."""
        with self.changed:
            self._unconfirmed_bytes += size
            seconds = _CONFIRM_SECONDS + self._unconfirmed_bytes / _SLOWEST_BYTES_PER_SECOND
        try:
            yield seconds
        finally:
            with self.changed:
                self._unconfirmed_bytes -= size

    def notify(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def lose(self, cause: str) -> None:
        with self.changed:
            if self.lost:
                return
            self.soon(lambda: self._raw.close())
            self.lost = self.blocked or f"The broker at {self.broker}: {cause.rstrip('.')}."
            self.changed.notify_all()
        self._on_loss()

    def _parameters(self) -> Any:
        broker = self.broker
        try:
            tls = broker.tls() if broker.is_secure else None
        except Rejected as error:
            raise Outage(str(error)) from None
        parameters = pika.ConnectionParameters(
            broker.host,
            broker.port,
            broker.virtual_host,
            pika.PlainCredentials(broker.user, broker.password),
            heartbeat=self._heartbeat,
            ssl_options=tls and pika.SSLOptions(tls, broker.options.get("server_name_indication", broker.host)),
            blocked_connection_timeout=_BLOCKED_SECONDS,
            client_properties={"connection_name": self._name},
        )
        # A message past pika's own limit would end every connection, and so block its queue.
        parameters.max_inbound_message_body_size = parameters.MAX_INBOUND_MESSAGE_BODY_SIZE_LIMIT
        return parameters

    def _block(self, reason: str | None) -> None:
        self.blocked = reason and f"The broker at {self.broker} takes nothing for now: {reason}."

    def _run(self) -> None:
        try:
            self._raw.ioloop.start()
        except Exception as error:
            self.lose(_cause(error))
        finally:
            self._raw.ioloop.close()

    def _end(self, _: Any, reason: BaseException) -> None:
        self.lose(_cause(reason))
        self._raw.ioloop.stop()


class Channel:
    """For one thread at a time, so a confirm, a return or a refusal can only be about what that thread asked."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.closed: Any = None
        self.is_consuming = False
        self._raw: Any = None
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._returned = self._refused = False

    def open(self, connection: Any) -> None:
        def start(done: Callable[[Any], None]) -> None:
            self._raw = connection.channel(on_open_callback=done)
            self._raw.add_on_close_callback(self._on_close)
            self._raw.add_on_return_callback(lambda *_: setattr(self, "_returned", True))

        self._ask(start)
        self._ask(lambda done: self._raw.confirm_delivery(self._on_confirm, done))

    def close(self) -> None:
        self.line.soon(self._raw.close)

    def finds(self, queue: Queue) -> bool:
        """If not, the broker closes the channel."""
        try:
            self._ask(lambda done: self._raw.queue_declare(queue.name, passive=True, callback=done))
        except Outage:
            if getattr(self.closed, "reply_code", None) != _NOT_FOUND:
                raise
        return not self.closed

    def declare(self, queue: Queue) -> int:
        """Returns how many messages wait there for want of a consumer."""
        found = self._ask(
            lambda done: self._raw.queue_declare(queue.name, False, True, arguments=queue.arguments, callback=done)
        )
        return 0 if found.method.consumer_count else int(found.method.message_count)

    def bind(self, queue: Queue) -> None:
        exchange, key = queue.route
        if exchange:
            self._ask(lambda done: self._raw.exchange_declare(exchange, "direct", durable=True, callback=done))
            self._ask(lambda done: self._raw.queue_bind(queue.name, exchange, key, callback=done))

    def delete(self, queue: Queue) -> None:
        self._ask(lambda done: self._raw.queue_delete(queue.name, callback=done))

    def can_consume(self, queue: Queue, seconds: float) -> bool:
        """Whether the broker takes a consumer in that time. Close the channel afterwards."""
        self._ask(lambda done: self._raw.basic_qos(0, 1, callback=done))
        self.line.soon(lambda: self._raw.basic_consume(queue.name, lambda *_: None, callback=self._on_consuming))
        if self.line.comes_true(lambda: self.is_consuming or self.closed, seconds) and not self.is_consuming:
            raise self._outage()
        return self.is_consuming

    def consume(
        self, queue: str, prefetch: int, deliver: Callable[[int, dict[str, Any], str, bytes, bool], None]
    ) -> None:
        """Does not wait for `is_consuming`. `deliver` gets the tag, headers, user, body, and whether it came before."""

        def on_message(_: Any, method: Any, properties: Any, body: bytes) -> None:
            user = properties.user_id if isinstance(properties.user_id, str) else ""
            deliver(method.delivery_tag, properties.headers or {}, user, body, method.redelivered)

        def start() -> None:
            self._raw.add_on_close_callback(lambda _, reason: self.line.lose(_cause(reason)))
            self._raw.add_on_cancel_callback(lambda _: self.line.lose(f"it stopped delivering from {queue}"))
            self._raw.basic_consume(queue, on_message, callback=self._on_consuming)

        self._ask(lambda done: self._raw.basic_qos(0, prefetch, callback=done))
        self.line.soon(start)

    def acknowledge(self, tag: int) -> None:
        """This one and all before it."""
        with crash_point("the acknowledgement of what the link took"):
            self.line.soon(lambda: self._raw.basic_ack(tag, multiple=True))

    def publish(self, route: Route, messages: Sequence[tuple[Mapping[str, Any], bytes]]) -> None:
        """Returns once the broker has them all on disk. Raises `NoProvider` if no queue takes that route."""
        self._returned = self._refused = False
        self._unconfirmed = set(range(self._published + 1, self._published + len(messages) + 1))
        self._published += len(messages)

        def send() -> None:
            for headers, body in messages:
                properties = pika.BasicProperties(headers=headers, delivery_mode=2, user_id=self.line.broker.user)
                self._raw.basic_publish(*route, body, properties, mandatory=True)

        size = sum(len(body) for _, body in messages)
        with crash_point("the confirm of what the link sent"), self.line.carrying(size) as seconds:
            self.line.soon(send)
            self.line.wait_for(lambda: self.closed or not self._unconfirmed, seconds)
        # The exchange is missing until the first provider has started.
        if self._returned or getattr(self.closed, "reply_code", None) == _NOT_FOUND:
            raise NoProvider(f"The broker at {self.line.broker} has no queue for it.")
        if self._unconfirmed:
            raise self._outage()
        if self._refused:
            raise Outage(f"The broker at {self.line.broker} refuses it for now. Its queue may be full or unavailable.")

    def _ask(self, request: Callable[[Callable[[Any], None]], object]) -> Any:
        answers: list[Any] = []

        def done(answer: Any) -> None:
            answers.append(answer)
            self.line.notify()

        self.line.soon(lambda: request(done))
        self.line.wait_for(lambda: answers or self.closed, _ANSWER_SECONDS)
        if not answers:
            raise self._outage()
        return answers[0]

    def _outage(self) -> Outage:
        return Outage(self.line.blocked or f"The broker at {self.line.broker}: {_cause(self.closed).rstrip('.')}.")

    def _on_confirm(self, frame: Any) -> None:
        method = frame.method
        self._refused |= isinstance(method, pika.spec.Basic.Nack)
        last = method.delivery_tag
        self._unconfirmed = {each for each in self._unconfirmed if (each > last if method.multiple else each != last)}
        self.line.notify()

    def _on_consuming(self, _: Any) -> None:
        self.is_consuming = True
        self.line.notify()

    def _on_close(self, _: Any, reason: Exception) -> None:
        self.closed = reason
        self.line.notify()


def _cause(error: Any) -> str:
    """pika wraps the cause in several layers, each in its own way."""
    while True:
        inner = [*getattr(error, "exceptions", ()), getattr(error, "exception", None), *error.args[:1]]
        if not (found := [each for each in inner if isinstance(each, BaseException)]):
            return _explained(error)
        error = found[-1]


def _explained(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return tls_failure(error)
    return str(getattr(error, "reply_text", "") or getattr(error, "strerror", "") or error) or repr(error)
