"""How far a stream has been read. The broker keeps that for no AMQP reader."""

from __future__ import annotations

import hashlib
import logging
import os
from pathlib import Path

import msgspec

from sidings.api import Outage
from sidings_components.queue.connection import Delivery

log = logging.getLogger("sidings.queue")


class _Place(msgspec.Struct, frozen=True):
    """A stored format."""

    offset: int
    sha256: str = ""
    """Of the message there, if that one was taken."""


class Bookmark:
    """It moves after the commit, so it may lag. What is then read again is dropped by its key.

    Reading resumes at the last message taken, and not after it: that shows whether this is still the same stream.
    """

    def __init__(self, file: Path, stream: str, first_offset: int) -> None:
        self._file, self._stream = file, stream
        self._has_resumed = False
        try:
            self._place = msgspec.json.decode(file.read_bytes(), type=_Place)
        except FileNotFoundError:
            self._place = _Place(first_offset)

    @property
    def offset(self) -> int:
        return self._place.offset

    @property
    def is_awaited(self) -> bool:
        """The last message taken has not come again yet."""
        return bool(self._place.sha256) and not self._has_resumed

    def missing(self) -> Outage:
        return Outage(
            f"{self._stream} gives nothing at offset {self.offset:,}, where this node stopped. "
            f"If the stream was made anew, delete {self._file} and restart, to read it from its start."
        )

    def unread(self, batch: list[Delivery]) -> list[Delivery]:
        """Raises `Outage` if the stream must be read again, from `offset`."""
        first, last_taken = _place_of(batch[0]), self._place
        if first and self.is_awaited:
            if first.offset > last_taken.offset:
                log.warning("%s has dropped all before offset %d, read or not", self._stream, first.offset)
            elif first != last_taken:
                self._write(_Place(0))
                raise Outage(f"The stream {self._stream} was made anew. It will be read from its start.")
        self._has_resumed = True
        start = last_taken.offset + bool(last_taken.sha256)
        return [each for each in batch if each.offset is None or each.offset >= start]

    def move_past(self, taken: list[Delivery]) -> None:
        if place := next(filter(None, map(_place_of, reversed(taken))), None):
            self._write(place)

    def _write(self, place: _Place) -> None:
        self._file.parent.mkdir(exist_ok=True)
        with (draft := self._file.with_suffix(".new")).open("wb") as file:
            file.write(msgspec.json.encode(place))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)
        self._place = place


def _place_of(delivery: Delivery) -> _Place | None:
    if delivery.offset is None:
        return None
    return _Place(delivery.offset, hashlib.sha256(delivery.message.content).hexdigest())
