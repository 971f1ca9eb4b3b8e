"""Sends an envelope and its attachments in parts, and goes on from where an earlier try stopped."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Sequence

import msgspec

from sidings.api import Attachment
from sidings.bus.bus import Bus
from sidings.link.concatenation import Concatenation, Piece
from sidings.link.names import Route
from sidings.link.publisher import Publisher
from sidings.link.state import LinkState
from sidings.link.wire import PART_SIZE, RESUME_SECONDS, PartHeaders, Reply, Request, digest

STUCK_SECONDS = 600.0
"""A few parts may take this long on the slowest network."""
_PARTS_AT_ONCE = 4


class _Progress(msgspec.Struct, frozen=True):
    attempt: str
    """Parts count only if they were of the same bytes, and went the same way."""
    confirmed: int
    time: float


class Transfer:
    def __init__(
        self, bus: Bus, site: str, key: str, envelope: Request | Reply, files: Sequence[Attachment], subject: str = ""
    ) -> None:
        data = msgspec.msgpack.encode(envelope)
        self._bus, self.subject = bus, subject
        self._pieces: list[Piece] = [(len(data), lambda: io.BytesIO(data)), *((each.size, each.open) for each in files)]
        self.parts = -(-sum(size for size, _ in self._pieces) // PART_SIZE)
        self._headers = PartHeaders(
            site,
            bus.store.id,
            "",
            key=key,
            envelope_size=len(data),
            envelope_sha256=digest(data),
            part=0,
            parts=self.parts,
            subject=subject,
            deadline=math.ceil(envelope.deadline or 0) if isinstance(envelope, Request) else 0,
        )

    def send(self, publisher: Publisher, route: Route, on_progress: Callable[[], object] = lambda: None) -> None:
        broker, headers = publisher.broker, self._headers
        state, place = LinkState(self._bus), ("sent", headers.key)
        attempt = digest(
            repr((str(broker), broker.virtual_host, route, headers.site, headers.envelope_sha256)).encode()
        )
        resumable = not headers.deadline and self.parts > _PARTS_AT_ONCE
        earlier = state.get(place, _Progress) if resumable else None
        done, now = 0, self._bus.clock.time
        if earlier and earlier.attempt == attempt and now() < earlier.time + RESUME_SECONDS:
            done = earlier.confirmed
        stream = Concatenation(self._pieces, done * PART_SIZE)
        while done < self.parts:
            # The first part goes alone, since it comes all the way back if nobody offers the service.
            numbers = range(done, min(done + (_PARTS_AT_ONCE if done else 1), self.parts))
            publisher.publish(route, [self._part(number, stream.take(PART_SIZE)) for number in numbers])
            done = numbers.stop
            on_progress()
            if resumable:
                if done < self.parts:
                    state.put(place, _Progress(attempt, done, now()))
                else:
                    state.delete(place)
                state.commit()

    def _part(self, number: int, body: bytes) -> tuple[PartHeaders, bytes]:
        return msgspec.structs.replace(self._headers, part=number, sha256=digest(body)), body
