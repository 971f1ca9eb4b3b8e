"""What a cursor remembers. The positions that may still gain a late row are cut into spans, each with its rows.

A span runs from its `low` position up to the next span's, and the last has no end. Only the spans' bounds are held in
memory. The names and values that are kept here are a stored format.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from sidings.api import Context, Offer
from sidings_components.sql.polling.positions import Position, decode, encode, moment_of

Taken: TypeAlias = dict[Position, list[str]]
"""The digest of each row that was taken, by its position."""

_FULL = 500


class Span(NamedTuple):
    number: int
    low: Position | None
    """None for the very first."""
    since: float
    """When a row at `low` was taken. Any row below it had its position by then."""


class Spans:
    def __init__(self, context: Context, prefix: str, longest_seconds: float) -> None:
        self._context, self._prefix, self._longest_seconds = context, prefix, longest_seconds
        kept = context.kept_under(f"{prefix}span:").items()
        spans = [Span(int(number), low and decode(low), since) for number, (low, since) in kept]
        self._spans = sorted(spans, key=lambda each: each.low or ()) or [Span(0, None, context.now().timestamp())]
        self._highest_number = max(each.number for each in self._spans)
        self._forgotten: list[Span] = []

    def __len__(self) -> int:
        return len(self._spans)

    def bounds(self, index: int) -> tuple[Position | None, Position | None]:
        return self._spans[index].low, self._spans[index + 1].low if index + 1 < len(self) else None

    def taken(self, index: int) -> Taken:
        rows = self._context.kept(f"{self._prefix}rows:{self._spans[index].number}") or ()
        return {decode(position): digests for position, digests in rows}

    def commit(self, index: int, offers: Sequence[Offer], taken: Taken, reached: Position) -> bool:
        """Stores the offers with the span's rows. A span that is full or old is cut at `reached`: tells if it was."""
        span, now = self._spans[index], self._context.now().timestamp()
        below = {position: digests for position, digests in taken.items() if position < reached}
        is_cut = bool(below) and (sum(map(len, taken.values())) >= _FULL or now - span.since > self._longest_seconds)
        parts = {span: taken}
        if is_cut:
            self._highest_number += 1
            rest = {position: digests for position, digests in taken.items() if position >= reached}
            parts = {span: below, Span(self._highest_number, reached, now): rest}
        keep: dict[str, Any] = {f"{kind}:{each.number}": None for each in self._forgotten for kind in ("span", "rows")}
        for part, rows in parts.items():
            keep[f"span:{part.number}"] = [part.low and encode(part.low), part.since]
            keep[f"rows:{part.number}"] = [[encode(position), digests] for position, digests in rows.items()]
        self._context.accept(*offers, keep={self._prefix + name: value for name, value in keep.items()})
        self._spans[index : index + 1], self._forgotten = list(parts), []
        return is_cut

    def settled(self, before: float) -> int:
        """How many spans, from the first on, can gain no more rows, if all that began `before` then has ended."""
        # A row that is dated in the future must not carry the cursor past those that are still to come.
        old = (each.low for each in reversed(self._spans) if each.low and each.since <= before)
        # More rows may always come with the highest value of the cursor's first column.
        floor = next((low[:1] for low in old if (moment_of(low) or 0) <= before), None)
        return sum(1 for each in self._spans[1:] if floor and each.low and each.low <= floor)

    def forget(self, count: int) -> None:
        """They leave the store with the next rows that are taken, so that an empty poll commits nothing."""
        self._forgotten += self._spans[:count]
        del self._spans[:count]
