"""Keeps the parts of a transfer in the store until it is whole, and joins them."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO, TypeVar, cast

import msgspec

from sidings.api import BYTES, Attachment, Key, Message, Rejected, derived_id
from sidings.bus.bus import Bus
from sidings.link.joined import Joined, Piece
from sidings.link.memory import Memory
from sidings.link.wire import Enclosure, PartHeading, Reply, Request, digest, read_body
from sidings.store.blobs import INLINE_LIMIT
from sidings.store.changes import Change
from sidings.store.codec import VALUE_LIMIT

E = TypeVar("E", Request, Reply)
_STALLED_SECONDS = 3600
_DAMAGED = "was damaged on its way, or in the store of its site. Have the site send it again."


class Arriving(msgspec.Struct, frozen=True):
    """A transfer of which some parts are here."""

    site: str
    key: str
    subject: str
    latest: int
    parts: int
    time: float
    deadline: int = 0

    def problem(self, now: float) -> str | None:
        if now < self.time + _STALLED_SECONDS:
            return None
        what = f"{self.subject or 'A message'} from {self.site}"
        if self.latest == self.parts - 1:
            return f"{what} ended with parts missing or damaged. Have the site send it again."
        hours = (now - self.time) / 3600
        return (
            f"{what} stopped at part {self.latest + 1:,} of {self.parts:,}, {hours:,.0f} h ago. It waits for the rest."
        )


def repeat_key(site: str, key: str) -> str:
    return derived_id("link", site, key)


class Parts:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def is_accepted(self, site: str, key: str) -> bool:
        return self._bus.store.knows_key(repeat_key(site, key))

    def keep(self, heading: PartHeading, body: bytes) -> Change:
        memory, store = Memory(self._bus), self._bus.store
        memory.put((*_place(heading), heading.part), store.blobs.attach("", io.BytesIO(body), BYTES))
        now = self._bus.clock.time()
        arriving = Arriving(
            heading.site, heading.key, heading.subject, heading.part, heading.parts, now, heading.deadline
        )
        memory.put(("arriving", heading.site, heading.key), arriving)
        return memory.change()

    def has_last(self, heading: PartHeading) -> bool:
        return Memory(self._bus).get((*_place(heading), heading.parts - 1), Attachment) is not None

    def all_of(self, heading: PartHeading) -> list[Piece] | None:
        """None while one is missing."""
        kept = [(part.size, part.open) for _, part in Memory(self._bus).scan(_place(heading), Attachment)]
        return kept if len(kept) == heading.parts else None

    def release(self, site: str, key: str) -> Change:
        memory = Memory(self._bus)
        for place, _ in memory.scan(("part", site, key), Attachment):
            memory.delete(place)
        memory.delete(("arriving", site, key))
        return memory.change()

    def arriving(self, *site: str) -> Iterator[Arriving]:
        return (each for _, each in Memory(self._bus).scan(("arriving", *site), Arriving))

    def release_leftovers(self) -> None:
        """Of calls that were given up, and what a node that was cut off stored after another had joined the rest."""
        now = self._bus.clock.time()
        stale = [each for each in self.arriving() if 0 < each.deadline < now or self.is_accepted(each.site, each.key)]
        self._bus.commit([self.release(each.site, each.key) for each in stale])

    def join(self, heading: PartHeading, pieces: Sequence[Piece], kind: type[E]) -> tuple[E, Message]:
        stream = Joined(pieces)
        data = stream.take(heading.envelope_size)
        if digest(data) != heading.envelope_sha256:
            raise Rejected(f"It {_DAMAGED}")
        envelope = read_body(data, kind)
        contents = envelope.message
        sizes = [each.size for each in contents.attachments]
        if len(data) + sum(sizes) != sum(size for size, _ in pieces):
            raise Rejected(f"It {_DAMAGED}")
        if sum(size for size in sizes if size <= INLINE_LIMIT) > VALUE_LIMIT:
            raise Rejected(f"Its small attachments add up to more than {VALUE_LIMIT // 2**20} MiB.")
        files = tuple(self._attach(stream, each) for each in contents.attachments)
        return envelope, Message(
            contents.content, contents.media_type, contents.properties, contents.environment, files
        )

    def _attach(self, stream: Joined, enclosure: Enclosure) -> Attachment:
        stream.left = enclosure.size
        file = self._bus.store.blobs.attach(enclosure.name, cast(BinaryIO, stream), enclosure.media_type)
        if file.sha256 != enclosure.sha256:
            raise Rejected(f"The attachment {enclosure.name} {_DAMAGED}")
        return file


def _place(heading: PartHeading) -> Key:
    return "part", heading.site, heading.key, heading.envelope_sha256
