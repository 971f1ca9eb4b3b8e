"""When a collection takes a message and when it is complete. Nothing here touches the store or the clock."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

import msgspec

from sidings.api import CONTENT_LIMIT
from sidings_components.collector.settings import CollectorSettings
from sidings_kit.groups.engine import DEFAULT_GROUP, Group, Waiting

# The rest is for the root element.
SIZE_LIMIT = CONTENT_LIMIT - 2**16


class Slot(msgspec.Struct, omit_defaults=True):
    """One input's part in one collection. It keeps the rules under which the collection was opened."""

    wanted: int
    seconds: float = 0.0
    count: int = 0
    due: datetime | None = None
    satisfied_by: str = ""

    @property
    def may_end_early(self) -> bool:
        return bool(self.seconds and self.count)


class Gathering(Group):
    """An open collection."""

    correlation: str
    place: int
    """In the line of those with its correlation value."""
    slots: dict[str, Slot]
    expires: datetime | None = None
    size: int = 0
    turn: int = 0
    """Among the complete ones that wait for a control message."""

    @property
    def missing(self) -> list[str]:
        return [name for name, slot in self.slots.items() if not slot.satisfied_by]

    @property
    def reason(self) -> str:
        """Why it is complete."""
        causes = {slot.satisfied_by for slot in self.slots.values()}
        return next((cause for cause in ("closed", "full", "timeout") if cause in causes), "complete")

    def wants(self, input_name: str) -> bool:
        return input_name in self.slots and not self.slots[input_name].satisfied_by

    def take(self, input_name: str, size: int) -> None:
        slot = self.slots[input_name]
        slot.count += 1
        self.messages += 1
        self.size += size
        if slot.count == slot.wanted:
            slot.satisfied_by = "quantity"

    def waiting(self) -> Waiting:
        if not self.missing:
            return Waiting("a control message", None)
        deadlines = [self.expires, *(self.slots[name].due for name in self.missing)]
        what = ", ".join(_shortfall(name, self.slots[name]) for name in self.missing)
        return Waiting(what, min(filter(None, deadlines), default=None))


class Line(msgspec.Struct, omit_defaults=True):
    """The open collections of one correlation value, oldest first. Those that an input has satisfied lead it."""

    first: int = 1
    end: int = 1
    offers_from: dict[str, int] = {}
    """By input, the place before which none wants its messages, so that a surplus is never walked twice."""

    def taker(self, input_name: str, at: Callable[[int], Gathering | None]) -> Gathering | None:
        """The oldest that wants a message of this input."""
        for place in range(max(self.first, self.offers_from.get(input_name, 0)), self.end):
            if (gathering := at(place)) and gathering.wants(input_name):
                self.offers_from[input_name] = place
                return gathering
        self.offers_from[input_name] = self.end
        return None

    def close_up(self, at: Callable[[int], Gathering | None]) -> None:
        while self.first < self.end and at(self.first) is None:
            self.first += 1


class Gate(msgspec.Struct, omit_defaults=True):
    """Complete collections take turns. Those up to `released` may leave."""

    turns: int = 0
    released: int = 0
    is_ajar: bool = False
    """A control message found none waiting, so the next leaves at once."""


def begin(settings: CollectorSettings, correlation: str, place: int, now: datetime) -> Gathering:
    return Gathering(
        name=name_at(correlation, place),
        opened=now,
        correlation=correlation,
        place=place,
        slots={each.name: Slot(each.wanted, each.timeout.total_seconds()) for each in settings.input},
        expires=now + settings.expiry if settings.expiry else None,
    )


def name_at(correlation: str, place: int) -> str:
    """What operators call it: `111`, then `111#2`. A `#` in the value is doubled, so that no two have one name."""
    name = correlation.replace("#", "##") or DEFAULT_GROUP
    return name if place == 1 else f"{name}#{place}"


def _shortfall(name: str, slot: Slot) -> str:
    if not slot.count:
        return name if slot.wanted <= 1 else f"{slot.wanted:,} of {name}"
    return f"{slot.wanted - slot.count:,} more of {name}" if slot.wanted else f"the timeout of {name}"
