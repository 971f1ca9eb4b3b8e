"""Which numbers of a group may leave, and by which output. Nothing here writes to the store or reads the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

from sidings_kit.groups.engine import Group
from sidings_kit.groups.numbering import LARGEST

StoredFrom: TypeAlias = Callable[[int], Iterator[int]]
"""The numbers of a group's stored messages, ascending from the one given."""
Wait: TypeAlias = Literal["start", "gap", "late", "idle"]


class Span(NamedTuple):
    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    def __str__(self) -> str:
        return str(self.low) if self.size == 1 else f"{self.low} to {self.high}"


class Departure(NamedTuple):
    """The stored messages within the span leave, in order."""

    span: Span
    output: str


class Ordering(Group):
    """A group. Its `messages` are those that wait, which lie from `lowest` to `highest`."""

    start: int | None = None
    end: int | None = None
    next: int | None = None
    """Unknown until the start is."""
    lowest: int = 0
    highest: int = 0
    has_expired: bool = False
    skipped: int = 0
    """How many numbers were given up, and have not come since."""
    due: datetime | None = None

    @property
    def has_ended(self) -> bool:
        return self.next is not None and self.end is not None and self.next > self.end

    @property
    def is_finished(self) -> bool:
        return self.has_ended and not self.skipped

    @property
    def wait(self) -> Wait:
        if self.next is None:
            return "start"
        return "gap" if self.messages else "late" if self.has_ended else "idle"

    @property
    def output(self) -> str:
        return "expire" if self.has_expired else "out"

    def outside(self, number: int) -> str:
        """Why a number has no place in the group, or nothing."""
        if self.start is not None and number < self.start:
            return f"is below its start, {self.start}"
        return f"is past its end, {self.end}" if self.end is not None and number > self.end else ""

    def has_passed(self, number: int) -> bool:
        return self.next is not None and number < self.next

    def may_hold(self, number: int) -> bool:
        return bool(self.messages) and self.lowest <= number <= self.highest

    def arrive(self, number: int, stored: StoredFrom, *, is_first: bool, is_last: bool) -> list[Departure]:
        """For a message that has a place in the group, and has just been stored."""
        self.lowest = min(self.lowest, number) if self.messages else number
        self.highest = max(self.highest, number) if self.messages else number
        self.messages += 1
        departures = []
        if is_last:
            self.end = number
            if self.highest > number:
                departures.append(self._evict(Span(number + 1, self.highest), stored))
                self.highest = number
        if is_first and self.next is None:
            self.start = self.next = number
            if self.lowest < number:
                departures.append(self._evict(Span(self.lowest, number - 1), stored))
                self.lowest = number
        return departures + self._run_on(stored)

    def start_at_lowest(self, stored: StoredFrom) -> list[Departure]:
        self.start = self.next = self.lowest
        return self._run_on(stored)

    def gaps(self, stored: StoredFrom) -> Iterator[Span]:
        """The numbers that the waiting messages wait for. With no start, that is any below them."""
        expected = -LARGEST if self.next is None else self.next
        for number in self._within(Span(self.lowest, self.highest), stored):
            if number > expected:
                yield Span(expected, number - 1)
            expected = number + 1

    def give_up(self) -> list[Departure]:
        """All that waits leaves by `expire`, as does whatever comes after it."""
        if not self.messages:
            return []
        low = self.lowest if self.next is None else self.next
        self.skipped += Span(-LARGEST if self.next is None else low, self.highest).size - self.messages
        self.has_expired, self.messages, self.next = True, 0, self.highest + 1
        return [Departure(Span(low, self.highest), "expire")]

    def _run_on(self, stored: StoredFrom) -> list[Departure]:
        first = following = self.lowest
        if first != self.next:
            return []
        for number in self._within(Span(first, self.highest), stored) if self.messages > 1 else [first]:
            if number != following:
                self.lowest = number
                break
            following += 1
        self.messages -= following - first
        self.next = following
        return [Departure(Span(first, following - 1), self.output)]

    def _evict(self, span: Span, stored: StoredFrom) -> Departure:
        self.messages -= sum(1 for _ in self._within(span, stored))
        return Departure(span, "failure")

    @staticmethod
    def _within(span: Span, stored: StoredFrom) -> Iterator[int]:
        for number in stored(span.low):
            if number > span.high:
                return
            yield number
