"""What is asked of a connection to a broker, whatever its protocol."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from sidings.api import Deadline, Message, Outage
from sidings_components.queue.names import BrokerUrl


class Delivery(NamedTuple):
    message: Message
    redelivered: bool
    tag: Any
    """What the broker knows it by, on this connection."""
    refusal: str = ""
    """Why the message is not whole, if it is not."""
    offset: int | None = None
    """Its place, if it is from a stream."""


Receiver: TypeAlias = Callable[[Delivery], object]


class Connection(ABC):
    """Any thread may use it. Its I/O has a thread of its own, so no handler can starve the heartbeats.

    It never reconnects: once it is lost, everything raises `Outage`, and its owner opens another.
    """

    def __init__(self, url: BrokerUrl, on_loss: Callable[[], object]) -> None:
        self.url = url
        self.lost = ""
        self._on_loss = on_loss
        self._awaited: set[Future[Any]] = set()
        self._lock = threading.Lock()

    @abstractmethod
    def open(self, deadline: Deadline) -> None: ...

    @abstractmethod
    def publish(self, queue: str, message: Message, deadline: Deadline, *, persistent: bool, create: bool) -> None:
        """Returns once the broker has confirmed it."""

    @abstractmethod
    def consume(
        self, queue: str, receiver: Receiver, prefetch: int, deadline: Deadline, *, create: bool, offset: int = 0
    ) -> int:
        """Has the receiver called on the I/O thread. Returns how many wait, or 1 if the broker does not say.

        A stream is read from `offset`.
        """

    @abstractmethod
    def browse(self, queue: str, receiver: Receiver, prefetch: int, deadline: Deadline, *, create: bool) -> int:
        """As `consume`, for a look that leaves them there. Raises `Rejected` if a look could cost a message."""

    @abstractmethod
    def stop_consuming(self, deadline: Deadline) -> None:
        """Asks for no more deliveries, where the protocol still lets those in hand be acknowledged."""

    @abstractmethod
    def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        """Takes the oldest deliveries that are not acknowledged yet, and does not wait."""

    @abstractmethod
    def open_reply_queue(self, receiver: Receiver, deadline: Deadline) -> str:
        """Returns the name of a queue that ends with this connection, and needs no acknowledgements."""

    @abstractmethod
    def close(self) -> None:
        """The broker takes back what was not acknowledged."""

    def expect(self) -> Future[Any]:
        """A future that fails if the connection is lost first."""
        future: Future[Any] = Future()
        with self._lock:
            if self.lost:
                raise Outage(self.lost)
            self._awaited.add(future)
        future.add_done_callback(self._forget)
        return future

    def _forget(self, future: Future[Any]) -> None:
        with self._lock:
            self._awaited.discard(future)

    def _lose(self, cause: str) -> None:
        with self._lock:
            if self.lost:
                return
            self.lost, awaited = f"The broker at {self.url}: {cause.rstrip('.')}.", list(self._awaited)
        for future in awaited:
            settle(future, Outage(self.lost))
        self._on_loss()


def settle(future: Future[Any], outcome: object) -> None:
    """Gives a future its result or exception, unless it has one."""
    with suppress(InvalidStateError):
        future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)
