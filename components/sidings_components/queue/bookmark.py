"""How far a stream has been read. The broker keeps that for no AMQP reader."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

import msgspec

from sidings.api import Context, Outage
from sidings_components.queue.connection import Delivery

log = logging.getLogger("sidings.queue")

Commit: TypeAlias = Callable[[list[Delivery], dict[str, Any]], object]
"""Stores deliveries, and in the same commit keeps some values."""


class _Place(msgspec.Struct, frozen=True):
    """A stored format."""

    offset: int
    sha256: str = ""
    """Of the message there, if that one was taken."""


class Bookmark:
    """It is kept in the store, and moves in the commit that takes the messages.

    Reading resumes at the last message taken, and not after it: that shows whether this is still the same stream.
    """

    def __init__(self, context: Context, stream: str, first_offset: int) -> None:
        self._context, self._stream, self._kept_as = context, stream, f"queue:stream:{stream}"
        self._has_resumed = False
        kept = context.kept(self._kept_as)
        self._place = msgspec.convert(kept, _Place) if kept else _Place(first_offset)

    @property
    def offset(self) -> int:
        return self._place.offset

    @property
    def is_awaited(self) -> bool:
        """The last message taken has not come again yet."""
        return bool(self._place.sha256) and not self._has_resumed

    def missing(self) -> Outage:
        return Outage(
            f"{self._stream} gives nothing at offset {self.offset:,}, where reading stopped. "
            "If the stream was made anew, deploy with stream-rewind, to read it from its start."
        )

    def rewind(self) -> Outage:
        self._context.keep(self._kept_as, _Place(0))
        return Outage(f"The stream {self._stream} was made anew. It will be read from its start.")

    def unread(self, batch: list[Delivery]) -> list[Delivery]:
        """Raises `Outage` if the stream must be read again, from `offset`."""
        first, last_taken = _place_of(batch[0]), self._place
        if first and self.is_awaited:
            if first.offset > last_taken.offset:
                log.warning("%s has dropped all before offset %d, read or not", self._stream, first.offset)
            elif first != last_taken:
                raise self.rewind()
        self._has_resumed = True
        start = last_taken.offset + bool(last_taken.sha256)
        return [each for each in batch if each.offset is None or each.offset >= start]

    def move_past(self, taken: list[Delivery], commit: Commit) -> None:
        place = next(filter(None, map(_place_of, reversed(taken))), None)
        commit(taken, {self._kept_as: place} if place else {})
        self._place = place or self._place


def _place_of(delivery: Delivery) -> _Place | None:
    if delivery.offset is None:
        return None
    return _Place(delivery.offset, hashlib.sha256(delivery.message.content).hexdigest())
