"""Sends to a broker over one connection, which is opened on first use and again when it is lost."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from sidings.api import Deadline, Message, Outage, OutcomeUnknown, Rejected, crash_point
from sidings_components.queue.connection import Connection, Delivery, settle
from sidings_components.queue.names import CORRELATION_ID, REPLY_TO, BrokerUrl
from sidings_components.queue.protocols import connect, connection_for


class Publisher:
    def __init__(self, url: BrokerUrl, seconds: float, *, persistent: bool) -> None:
        connection_for(url)  # So that a missing library refuses the deployment.
        self._url, self._seconds, self._persistent = url, seconds, persistent
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._reply_queue = ""
        self._requests: dict[str, Future[Any]] = {}

    def publish(self, queue: str, message: Message, *, create: bool = True) -> None:
        """Returns once the broker has confirmed it."""
        _refuse_attachments(message)
        deadline = Deadline(self._seconds)
        with self._connected(deadline) as connection:
            pass
        with crash_point("the confirm from a broker"):
            connection.publish(queue, message, deadline, persistent=self._persistent, create=create)

    def request(self, queue: str, message: Message) -> Message:
        """Returns the reply. Raises `Outage` only if nothing was sent."""
        _refuse_attachments(message)
        # New at each try, so that a late reply to one is never taken for the reply to another.
        deadline, correlation_id = Deadline(self._seconds), uuid4().hex
        with self._connected(deadline) as connection:
            self._reply_queue = self._reply_queue or connection.open_reply_queue(self._on_reply, deadline)
            request = message.with_properties({CORRELATION_ID: correlation_id, REPLY_TO: self._reply_queue})
        self._requests[correlation_id] = reply = connection.expect()
        try:
            with crash_point("the confirm of a request"):
                connection.publish(queue, request, deadline, persistent=self._persistent, create=True)
            delivery: Delivery = reply.result(deadline.left)
        except TimeoutError:
            raise no_reply(queue, self._seconds) from None
        except Outage as error:
            raise OutcomeUnknown(f"Outcome unknown: a request to {queue} was under way. {error}") from None
        finally:
            self._requests.pop(correlation_id).cancel()
        return delivery.message

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def _connected(self, deadline: Deadline) -> Iterator[Connection]:
        if not self._lock.acquire(timeout=deadline.left):
            raise Outage(f"The broker at {self._url}: no answer within {deadline.seconds:g} s.")
        try:
            if self._connection is None or self._connection.lost:
                self._connection, self._reply_queue = connect(self._url, deadline), ""
            yield self._connection
        finally:
            self._lock.release()

    def _on_reply(self, delivery: Delivery) -> None:
        if reply := self._requests.get(str(delivery.message.properties.get(CORRELATION_ID))):
            settle(reply, delivery)


def no_reply(queue: str, seconds: float) -> OutcomeUnknown:
    return OutcomeUnknown(f"Outcome unknown: the request is on {queue}, and no reply came within {seconds:g} s.")


def _refuse_attachments(message: Message) -> None:
    if message.attachments:
        raise Rejected(
            f'A broker carries content only, and this message has the attachment "{message.attachments[0].name}". '
            "For files from a folder, set transfer-mode to content or bytes."
        )
