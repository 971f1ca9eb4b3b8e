"""Keeps the parts of a transfer in the store until it is whole, and joins them."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO, TypeVar, cast

import msgspec

from sidings.api import BYTES, Attachment, Key, Message, Rejected, derived_id
from sidings.bus.bus import Bus
from sidings.link.concatenation import Concatenation, Piece
from sidings.link.state import LinkState
from sidings.link.wire import AttachmentInfo, PartHeaders, Reply, Request, digest, read_body
from sidings.store.blobs import INLINE_LIMIT
from sidings.store.changes import Change
from sidings.store.codec import VALUE_LIMIT

E = TypeVar("E", Request, Reply)
_STALLED_SECONDS = 3600
_DAMAGED = "was damaged on its way, or in the store of its site. Have the site send it again."


class IncomingTransfer(msgspec.Struct, frozen=True):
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

    def keep(self, headers: PartHeaders, body: bytes) -> Change:
        state, store = LinkState(self._bus), self._bus.store
        state.put((*_place(headers), headers.part), store.blobs.attach("", io.BytesIO(body), BYTES))
        now = self._bus.clock.time()
        arriving = IncomingTransfer(
            headers.site, headers.key, headers.subject, headers.part, headers.parts, now, headers.deadline
        )
        state.put(("arriving", headers.site, headers.key), arriving)
        return state.change()

    def has_last(self, headers: PartHeaders) -> bool:
        return LinkState(self._bus).get((*_place(headers), headers.parts - 1), Attachment) is not None

    def all_of(self, headers: PartHeaders) -> list[Piece] | None:
        """None while one is missing."""
        kept = [(part.size, part.open) for _, part in LinkState(self._bus).scan(_place(headers), Attachment)]
        return kept if len(kept) == headers.parts else None

    def release(self, site: str, key: str) -> Change:
        state = LinkState(self._bus)
        for place, _ in state.scan(("part", site, key), Attachment):
            state.delete(place)
        state.delete(("arriving", site, key))
        return state.change()

    def arriving(self, *site: str) -> Iterator[IncomingTransfer]:
        return (each for _, each in LinkState(self._bus).scan(("arriving", *site), IncomingTransfer))

    def release_leftovers(self) -> None:
        """Of calls that were given up, and what a node that was cut off stored after another had joined the rest."""
        now = self._bus.clock.time()
        stale = [each for each in self.arriving() if 0 < each.deadline < now or self.is_accepted(each.site, each.key)]
        self._bus.commit([self.release(each.site, each.key) for each in stale])

    def join(self, headers: PartHeaders, pieces: Sequence[Piece], kind: type[E]) -> tuple[E, Message]:
        stream = Concatenation(pieces)
        data = stream.take(headers.envelope_size)
        if digest(data) != headers.envelope_sha256:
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

    def _attach(self, stream: Concatenation, info: AttachmentInfo) -> Attachment:
        stream.left = info.size
        file = self._bus.store.blobs.attach(info.name, cast(BinaryIO, stream), info.media_type)
        if file.sha256 != info.sha256:
            raise Rejected(f"The attachment {info.name} {_DAMAGED}")
        return file


def _place(headers: PartHeaders) -> Key:
    return "part", headers.site, headers.key, headers.envelope_sha256
