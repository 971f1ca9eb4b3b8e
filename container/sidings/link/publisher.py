"""A node's way out: one connection, opened when it is first needed and again after each loss."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from sidings.api import AmqpConnection, AmqpRefusal, Deadline, NoProvider, Outage, crash_point, import_extra
from sidings.link.broker import Broker
from sidings.link.names import Route
from sidings.link.wire import Headers

# A confirm may take this long, and as long again as the slowest network needs for all that is under way.
_CONFIRM_SECONDS = 70
_SLOWEST_BYTES_PER_SECOND = 8000


class Publisher:
    """It shares no connection with a consumer: a broker that is short of room stops reading from those that publish."""

    def __init__(self, broker: Broker, site: str) -> None:
        self.broker, self.site = broker, site
        self._connecting = threading.Lock()
        self._connection: AmqpConnection | None = None
        self._unconfirmed_sizes: list[int] = []
        self._closed = False

    @property
    def blocked(self) -> str:
        connection = self._connection
        return connection.blocked if connection and not connection.lost else ""

    def connect(self) -> AmqpConnection:
        before = self._connection
        with self._connecting:
            if self._closed:
                raise Outage("The node is stopping.")
            # Those who waited here during a try that failed do not each try again.
            if self._connection is None or (self._connection.lost and self._connection is before):
                connection = self.broker.new_connection(f"sidings {self.site}", self.broker.heartbeat)
                with suppress(Outage):
                    connection.open()
                self._connection = connection
            if self._connection.lost:
                raise Outage(self._connection.lost)
            return self._connection

    def publish(self, route: Route, messages: Sequence[tuple[Headers, bytes]]) -> None:
        """Returns once the broker has them all on disk. Raises `NoProvider` if no queue takes that route."""
        properties, user = import_extra("pika", "amqp").BasicProperties, self.broker.user
        persistent = [
            (properties(headers=msgspec.structs.asdict(headers), delivery_mode=2, user_id=user), body)
            for headers, body in messages
        ]
        size = sum(len(body) for _, body in messages)
        with self.connect().borrow_channel() as channel, self._confirm_deadline(size) as deadline:
            channel.deadline = deadline
            try:
                with crash_point("the confirm of what the link sent"):
                    if channel.publish(*route, persistent):
                        return
            except AmqpRefusal as refusal:
                # The exchange is missing until the first provider has started.
                if refusal.code != refusal.NOT_FOUND:
                    raise
        raise NoProvider(f"The broker at {self.broker} has no queue for it.")

    def close(self) -> None:
        self._closed = True
        if self._connection:
            self._connection.close()

    @contextmanager
    def _confirm_deadline(self, size: int) -> Iterator[Deadline]:
        self._unconfirmed_sizes.append(size)
        try:
            yield Deadline(_CONFIRM_SECONDS + sum(self._unconfirmed_sizes) / _SLOWEST_BYTES_PER_SECOND)
        finally:
            self._unconfirmed_sizes.remove(size)
