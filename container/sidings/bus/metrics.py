"""What each endpoint has done since the node started, for `status` and the metrics."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter

from sidings.api import JournalEntry

BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0, 3600.0, float("inf"))
_place_and_outcome = attrgetter("place", "outcome")


class Latencies:
    def __init__(self) -> None:
        self.counts = [0] * len(BUCKETS)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.total += seconds


class Metrics:
    def __init__(self) -> None:
        self.steps: Counter[tuple[str, str]] = Counter()
        """By endpoint and outcome."""
        self.latencies: defaultdict[str, Latencies] = defaultdict(Latencies)

    def observe(self, entries: Sequence[JournalEntry]) -> None:
        self.steps.update(map(_place_and_outcome, entries))

    def steps_at(self, place: str) -> dict[str, int]:
        return {outcome: count for (where, outcome), count in list(self.steps.items()) if where == place}
