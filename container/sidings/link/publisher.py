"""A node's way out: one connection, opened when it is first needed and again after each loss."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from sidings.api import Outage, import_extra
from sidings.link.broker import Broker
from sidings.link.names import Route
from sidings.link.wire import Heading

if TYPE_CHECKING:
    from sidings.link.line import Channel, Line


class Publisher:
    """It shares no connection with a consumer: a broker that is short of room stops reading from those that publish."""

    def __init__(self, broker: Broker, site: str) -> None:
        self.broker, self.site = broker, site
        self._lock = threading.Lock()
        self._line: Line | None = None
        self._idle: list[Channel] = []
        self._closed = False

    @property
    def blocked(self) -> str | None:
        line = self._line
        return line.blocked if line and not line.lost else None

    @contextmanager
    def channel(self) -> Iterator[Channel]:
        channel = self._borrow()
        try:
            yield channel
        finally:
            self._idle.append(channel)

    def close(self) -> None:
        self._closed = True
        if self._line:
            self._line.close()

    def _borrow(self) -> Channel:
        before = self._line
        with self._lock:
            if self._closed:
                raise Outage("The node is stopping.")
            # Those who waited here during a try that failed do not each try again.
            if self._line is None or (self._line.lost and self._line is before):
                import_extra("pika", "amqp")
                from sidings.link.line import Line

                line = Line(self.broker, f"sidings {self.site}", self.broker.heartbeat)
                try:
                    line.open()
                except Outage as error:
                    line.lost = str(error)
                self._line = line
            if self._line.lost:
                raise Outage(self._line.lost)
            while self._idle:
                if not (channel := self._idle.pop()).closed and channel.line is self._line:
                    return channel
            return self._line.channel()


def publish(channel: Channel, route: Route, messages: Sequence[tuple[Heading, bytes]]) -> None:
    channel.publish(route, [(msgspec.structs.asdict(heading), body) for heading, body in messages])
