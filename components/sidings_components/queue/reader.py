"""Takes batches from a broker's queue, and acknowledges each once it is committed."""

from __future__ import annotations

import threading
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import ClassVar

from sidings.api import Context, Deadline, Outage, Poll, Rejected, crash_point
from sidings_components.queue.bookmark import Bookmark, Commit
from sidings_components.queue.connection import Connection, Delivery
from sidings_components.queue.names import BrokerUrl
from sidings_components.queue.protocols import connect
from sidings_components.queue.settings import ConsumerSettings
from sidings_kit.leases import Lease

_CONNECT_SECONDS = 5
_BOOKMARK_SECONDS = 20
# How long a poll waits before it calls the queue empty: longer when there is reason to think that it is not.
_GLANCE, _WAIT = 0.05, 0.5
_IDLE = Poll(1)


class Reader:
    """Of all that read one queue into one store, only the first connects. A second would break the order."""

    _started: ClassVar[list[Reader]] = []
    _lock = threading.Lock()

    def __init__(self, url: BrokerUrl, queue: str, settings: ConsumerSettings, context: Context) -> None:
        self._url, self._queue, self._batch_size, self._context = url, queue, settings.batch_size, context
        self._stream_offset, self._may_rewind = settings.stream_offset, settings.stream_rewind
        self._claim = (context.home, str(url), queue)
        self._lease = Lease(context, str(self._claim[1:]))
        self._connection: Connection | None = None
        self._inbox: SimpleQueue[Delivery] = SimpleQueue()
        self._batch: list[Delivery] = []
        self._expected = 0
        self._connected_at = 0.0
        self._bookmark: Bookmark

    def start(self) -> None:
        with self._lock:
            self._started.append(self)

    def stop(self) -> None:
        try:
            self._disconnect()
        finally:
            with self._lock, suppress(ValueError):
                self._started.remove(self)
            if successor := self._first():
                successor._context.wake()

    def poll(self, commit: Commit) -> Poll:
        if self._connection and (lost := self._connection.lost):
            self._disconnect()
            raise Outage(lost)
        if not (self._first() is self and self._lease.take()):
            self._disconnect()
            return _IDLE
        connection = self._connection or self._connect()
        # While the store is down the batch stays in hand: some queues count each return against a message.
        if not (batch := self._batch or self._take()):
            return self._await_bookmark() if self._bookmark.is_awaited else _IDLE
        try:
            unread = self._bookmark.unread(batch)
        except Outage:
            self._disconnect()
            raise
        try:
            self._bookmark.move_past(unread, commit)
        except Outage:
            # The lease may have gone with the store's connection, so the next try asks for it again.
            self._lease.end()
            raise
        with crash_point("the acknowledgement to a broker"):
            connection.acknowledge(batch)
        self._batch = []
        return Poll(0)

    def _await_bookmark(self) -> Poll:
        if self._context.monotonic() < self._connected_at + _BOOKMARK_SECONDS:
            return Poll(_GLANCE, pending=True)
        if not self._may_rewind:
            raise self._bookmark.missing()
        self._disconnect()
        raise self._bookmark.rewind()

    def _first(self) -> Reader | None:
        with self._lock:
            return next((each for each in self._started if each._claim == self._claim), None)

    def _connect(self) -> Connection:
        def receive(delivery: Delivery) -> None:
            inbox.put(delivery)
            self._context.wake()

        inbox: SimpleQueue[Delivery] = SimpleQueue()
        with ExitStack() as on_failure:
            on_failure.callback(self._lease.end)
            self._bookmark = Bookmark(self._context, f"{self._queue} at {self._url}", self._stream_offset)
            deadline = Deadline(_CONNECT_SECONDS)
            connection = connect(self._url, deadline, self._on_loss)
            on_failure.callback(connection.close)
            try:
                # Twice the batch, so that the next one comes in while this one is committed.
                self._expected = connection.consume(
                    self._queue, receive, 2 * self._batch_size, deadline, create=True, offset=self._bookmark.offset
                )
            except Rejected as error:
                raise Outage(str(error)) from None
            on_failure.pop_all()
        self._connection, self._inbox, self._batch = connection, inbox, []
        self._connected_at = self._context.monotonic()
        return connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
        self._lease.end()

    def _on_loss(self) -> None:
        # Not for a try that failed, or the next would come at once.
        if self._connection:
            self._context.wake()

    def _take(self) -> list[Delivery]:
        with suppress(Empty):
            self._batch.append(self._inbox.get(timeout=_WAIT if self._expected else _GLANCE))
            while len(self._batch) < self._batch_size:
                self._batch.append(self._inbox.get_nowait())
        is_full = len(self._batch) == self._batch_size
        self._expected = max(self._expected - len(self._batch), int(is_full)) if self._batch else 0
        return self._batch
