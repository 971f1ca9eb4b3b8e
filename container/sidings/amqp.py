"""The AMQP client of the link and the queue component: blocking calls over pika's event loop.

The loop has a thread of its own, so no caller can starve the heartbeats. pika is an optional dependency, and is
imported only when a connection is used.
"""

from __future__ import annotations

import logging
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from sidings.exchange.deadline import Deadline
from sidings.exchange.failures import Outage
from sidings.exchange.tls import tls_failure

_ANSWER_SECONDS = 20
"""How long the broker may take over one request, where the caller gives no deadline."""
_CLOSE_SECONDS = 2

# pika logs a traceback for each try while the broker is down. The cause is in the outage.
logging.getLogger("pika").setLevel(logging.CRITICAL)


class AmqpRefusal(Outage):
    """The broker refused a request, and closed its channel."""

    ACCESS_REFUSED, NOT_FOUND, PRECONDITION_FAILED = 403, 404, 406

    def __init__(self, broker: str, code: int, text: str) -> None:
        super().__init__(f"The broker at {broker}: {text.rstrip('.')}.")
        self.code, self.text = code, text


class AmqpConnection:
    """Any thread may use it. It never reconnects: once it is lost, calls raise `Outage`, and its owner makes another.

    `parameters` are pika's, `broker` names the broker in errors, and `on_loss` is given the cause.
    """

    NEW_QUEUE_SECONDS = 3.0
    """RabbitMQ writes a new quorum queue's name to disk up to this late. If it is killed before, the queue is lost."""

    def __init__(self, parameters: Any, broker: str, on_loss: Callable[[str], object] = lambda _: None) -> None:
        # A message past pika's own limit would end every connection, and so block its queue.
        parameters.max_inbound_message_body_size = parameters.MAX_INBOUND_MESSAGE_BODY_SIZE_LIMIT
        self._parameters, self.broker, self._on_loss = parameters, broker, on_loss
        self.lost = ""
        self.blocked = ""
        """Why the broker has stopped reading from this connection."""
        self.ended = threading.Event()
        self._opened_or_lost = threading.Event()
        self._lock = threading.RLock()
        self._channels: WeakSet[AmqpChannel] = WeakSet()
        self._idle: list[AmqpChannel] = []
        self._pika: Any = None
        self._thread = threading.Thread(target=self._run, name=f"amqp {broker}", daemon=True)

    @property
    def frame_size(self) -> int:
        """As agreed with the broker. A message's properties must fit in one frame."""
        return int(self._pika.params.frame_max)

    def open(self, deadline: Deadline | None = None) -> None:
        import pika

        deadline = deadline or Deadline(_ANSWER_SECONDS)
        with self._lock:
            if not self.lost:
                raw = pika.SelectConnection(
                    self._parameters, lambda _: self._opened_or_lost.set(), self._on_close, self._on_close
                )
                raw.add_on_connection_blocked_callback(self._on_blocked)
                raw.add_on_connection_unblocked_callback(lambda *_: setattr(self, "blocked", ""))
                self._pika = raw
                self._thread.start()
        if not self._opened_or_lost.wait(deadline.left):
            raise self._time_out(deadline)
        if self.lost:
            raise Outage(self.lost)

    def close(self) -> None:
        """What was asked before, such as an acknowledgement, goes out first."""
        if self.disconnect("the connection was closed") and self._pika:
            self._thread.join(_CLOSE_SECONDS)

    def disconnect(self, cause: str) -> bool:
        """Ends the connection and every wait on it, without waiting itself. False if it was lost already."""
        with self._lock:
            if self.lost:
                return False
            self._soon(lambda: self._pika.close())
            self.lost = self.blocked or f"The broker at {self.broker}: {cause.rstrip('.')}."
            for channel in self._channels:
                channel._changed.notify_all()
        self._on_loss(cause)
        self._opened_or_lost.set()
        self.ended.set()
        return True

    def call(self, method: str, *arguments: Any, deadline: Deadline | None = None, **options: Any) -> Any:
        """`AmqpChannel.call`, on a borrowed channel."""
        with self.borrow_channel(deadline) as channel:
            return channel.call(method, *arguments, **options)

    def open_channel(self, deadline: Deadline | None = None) -> AmqpChannel:
        """A channel for the caller to keep. The deadline covers all that is asked of it."""
        with self._lock:
            self._channels.add(channel := AmqpChannel(self, deadline))
        channel._open()
        return channel

    @contextmanager
    def borrow_channel(self, deadline: Deadline | None = None) -> Iterator[AmqpChannel]:
        """As `open_channel`, from a pool. Not for a consumer."""
        with self._lock:
            self._idle = [each for each in self._idle if not each._closed]
            channel = self._idle.pop() if self._idle else None
        channel = channel or self.open_channel(deadline)
        channel.deadline = deadline
        try:
            yield channel
        finally:
            # A late answer must not be taken for the answer to the next borrower's request.
            if channel.is_answered:
                with self._lock:
                    self._idle.append(channel)

    def _soon(self, action: Callable[[], object]) -> None:
        """Runs the action on the loop's thread."""
        from pika.exceptions import ChannelWrongStateError, ConnectionWrongStateError

        def run() -> None:
            try:
                action()
            except (ChannelWrongStateError, ConnectionWrongStateError):
                pass  # It is closed or closing, and its own callback tells those who wait.
            except Exception as error:
                self.disconnect(_cause(error))

        with self._lock:
            if self._pika and not self.lost:
                self._pika.ioloop.add_callback_threadsafe(run)

    def _time_out(self, deadline: Deadline) -> Outage:
        # A blocked connection is kept: each new one would leave another copy of a message with the broker.
        if blocked := self.blocked:
            return Outage(blocked)
        self.disconnect(f"no answer within {round(deadline.seconds, 2):g} s")
        return Outage(self.lost)

    def _run(self) -> None:
        try:
            self._pika.ioloop.start()
        except Exception as error:
            self.disconnect(_cause(error))
        finally:
            self._pika.ioloop.close()

    def _on_blocked(self, _: Any, frame: Any) -> None:
        self.blocked = f"The broker at {self.broker} takes nothing for now: {frame.method.reason}."

    def _on_close(self, _: Any, reason: BaseException) -> None:
        self.disconnect(_cause(reason))
        self._pika.ioloop.stop()


class AmqpChannel:
    """It has one request under way at a time, so a confirm, a return or a refusal can only be about that request."""

    def __init__(self, connection: AmqpConnection, deadline: Deadline | None) -> None:
        self._connection, self.deadline = connection, deadline
        self._changed = threading.Condition(connection._lock)
        self._pika: Any = None
        self._answer: Any = None
        self._closed: AmqpRefusal | None = None
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._was_returned = self._was_nacked = False

    @property
    def is_answered(self) -> bool:
        """Whether the broker has answered the last request."""
        return self._answer is not None

    def close(self) -> None:
        self._connection._soon(self._pika.close)

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Calls that method of pika's channel, such as "queue_declare", and returns the broker's answer."""
        self.request(method, *arguments, **options)
        return self.wait().method

    def request(self, method: str, *arguments: Any, **options: Any) -> None:
        """As `call`, without waiting."""
        self._start(lambda: getattr(self._pika, method)(*arguments, **options, callback=self._on_answer))

    def wait(self) -> Any:
        """Waits for the answer to the last request. A broker that lets the deadline pass is disconnected."""
        deadline = self.deadline or Deadline(_ANSWER_SECONDS)
        if not self.is_answered_within(deadline.left):
            raise self._connection._time_out(deadline)
        return self._answer

    def is_answered_within(self, seconds: float) -> bool:
        """Raises `Outage` if the request is refused, or the connection is lost."""
        connection = self._connection
        with self._changed:
            self._changed.wait_for(lambda: self.is_answered or self._closed or connection.lost, seconds)
            if not self.is_answered and (self._closed or connection.lost):
                raise self._closed or Outage(connection.lost)
            return self.is_answered

    def publish(self, exchange: str, key: str, messages: Sequence[tuple[Any, bytes]], mandatory: bool = True) -> bool:
        """Sends each message's properties and body, and waits for the confirms. False if no queue took them."""
        self._was_returned = self._was_nacked = False
        self._unconfirmed = set(range(self._published + 1, self._published + len(messages) + 1))
        self._published += len(messages)

        def send() -> None:
            for properties, body in messages:
                self._pika.basic_publish(exchange, key, body, properties, mandatory)

        self._start(send)
        self.wait()
        if self._was_nacked:
            broker = self._connection.broker
            raise Outage(f'The broker at {broker} takes nothing for the queue "{key}" now. It may be full.')
        return not self._was_returned

    def consume(self, queue: str, deliver: Callable[[Any, Any, bytes], object], **options: Any) -> None:
        """Requests deliveries, without waiting. If the broker ends them, the connection is lost.

        `deliver` runs on the loop's thread, with pika's method, properties and body. The properties are None if their
        headers are nested too deep to read.
        """
        disconnect = self._connection.disconnect

        def start() -> None:
            # pika has the broker delete a message whose headers it cannot read, and has no hook to prevent that.
            pikas_own = self._pika._on_deliver
            self._pika._on_deliver = lambda frame, header, body: (
                deliver(frame.method, None, body) if header.decode_error else pikas_own(frame, header, body)
            )
            self._pika.add_on_close_callback(lambda _, reason: disconnect(_cause(reason)))
            self._pika.add_on_cancel_callback(lambda _: disconnect(f'the queue "{queue}" is gone'))
            self._pika.basic_consume(queue, lambda _, *message: deliver(*message), **options, callback=self._on_answer)

        self._start(start)

    def acknowledge(self, tag: int) -> None:
        """That delivery and all before it, without waiting."""
        self._connection._soon(lambda: self._pika.basic_ack(tag, multiple=True))

    def _open(self) -> None:
        def start() -> None:
            self._pika = self._connection._pika.channel(on_open_callback=self._on_answer)
            self._pika.add_on_close_callback(self._on_close)
            self._pika.add_on_return_callback(lambda *_: setattr(self, "_was_returned", True))

        self._start(start)
        self.wait()
        self.call("confirm_delivery", self._on_confirm)

    def _start(self, request: Callable[[], object]) -> None:
        self._answer = None
        self._connection._soon(request)

    def _on_answer(self, answer: Any) -> None:
        with self._changed:
            self._answer = answer
            self._changed.notify_all()

    def _on_confirm(self, frame: Any) -> None:
        method, last = frame.method, frame.method.delivery_tag
        self._was_nacked |= method.NAME == "Basic.Nack"
        self._unconfirmed = {each for each in self._unconfirmed if (each > last if method.multiple else each != last)}
        if not self._unconfirmed:
            self._on_answer(frame)

    def _on_close(self, _: Any, reason: Any) -> None:
        from pika.exceptions import ChannelClosedByBroker

        if isinstance(reason, ChannelClosedByBroker):
            with self._changed:
                self._closed = AmqpRefusal(self._connection.broker, reason.reply_code, reason.reply_text)
                self._changed.notify_all()


def _cause(error: Any) -> str:
    """pika wraps the cause in several layers, each in its own way."""
    inner = [*getattr(error, "exceptions", ()), getattr(error, "exception", None), *error.args[:1]]
    if found := [each for each in inner if isinstance(each, BaseException)]:
        return _cause(found[-1])
    if isinstance(error, ssl.SSLCertVerificationError):
        return tls_failure(error)
    return str(getattr(error, "reply_text", "") or getattr(error, "strerror", "") or error) or repr(error)
