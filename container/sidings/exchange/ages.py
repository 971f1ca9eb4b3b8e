"""Tells what is old enough to prune, by a clock that may be wrong.

A gap is time that the clock shows and the node did not see pass. The node may have been off, or the clock may have
jumped, and nothing tells which. So the longest gap in an item's life adds nothing to its age. The others add up to a
week each, or a node that runs from cron would never prune.
"""

from __future__ import annotations

import msgspec

_SHORTEST_GAP = 3600
_MOST_PER_GAP = 7 * 86400


class ClockHistory(msgspec.Struct, frozen=True):
    """What a node has seen of its clock, in seconds. A stored format."""

    seen: float
    """What the clock showed at the last look."""
    gaps: tuple[tuple[float, float], ...] = ()
    """The start and end of each, oldest first."""

    def at(self, now: float, measured: float) -> ClockHistory:
        """After a look at the clock, when `measured` seconds are known to have passed since the last."""
        gaps = [(start, min(end, now)) for start, end in self.gaps if start < now]
        if now - self.seen - measured > _SHORTEST_GAP:
            gaps.append((self.seen + measured, now))
        return ClockHistory(now, tuple(gaps))

    def cutoff(self, age: float) -> float:
        """What is stamped before this time has that age."""
        cutoff, longest = self.seen - age, 0.0
        for start, end in reversed(self.gaps):
            if end <= cutoff:
                break
            worth = min(end - start, _MOST_PER_GAP)
            # Summed over the gaps, `min(worth, longest)` is the worth of all but the longest.
            cutoff -= end - start - min(worth, longest)
            longest = max(worth, longest)
        return cutoff

    def within(self, age: float) -> ClockHistory:
        """Without the gaps that nothing younger has lived through."""
        cutoff = self.cutoff(age)
        return ClockHistory(self.seen, tuple(gap for gap in self.gaps if gap[1] > cutoff))
