"""The stored exchanges that one lane has read, kept in order."""

from collections import defaultdict, deque
from heapq import heapify, heappop, heappush

from sidings.bus.scheduler.work import Item, Limits


class Backlog:
    """An item waits for its keys, is ready, is started, and leaves when its end is committed. A retry delays it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.items: dict[int, Item] = {}
        """By position."""
        self.ready: defaultdict[str, list[int]] = defaultdict(list)
        """For each partition, a heap of positions."""
        self.started: set[int] = set()
        self.delayed: list[tuple[float, int]] = []
        """A heap of the times at which these positions are ready again."""
        self.crowded: set[str] = set()
        """The order keys that have had their share. No more of them is taken until all that are here have run."""
        self.bodies = self.bytes = 0
        self._queues: dict[str, deque[Item]] = {}
        """For each key. Only the first may start."""

    def add(self, items: list[Item]) -> list[int]:
        """Returns the positions of those that must stay in the store."""
        refused = []
        for item in items:
            stored = item.stored
            if stored.position in self.items:
                continue
            if stored.order_key in self.crowded:
                refused.append(stored.position)
                continue
            self.items[stored.position] = item
            self.bodies += 1
            self.bytes += len(stored.body)
            for key in item.keys:
                if queue := self._queues.get(key):
                    queue.append(item)
                    item.keys_awaited += 1
                    if len(queue) >= self._limits.per_key and key == stored.order_key:
                        self.crowded.add(key)
                else:
                    self._queues[key] = deque([item])
            if not item.keys_awaited:
                heappush(self.ready[item.partition], stored.position)
        return refused

    def start(self, partition: str) -> Item | None:
        """The oldest that is ready."""
        ready = self.ready[partition]
        while ready:
            item = self.items[position := heappop(ready)]
            # A timer runs after what was stored before it fell due.
            if item.is_timer and (earlier := [until for until, other in self.delayed if other < position]):
                heappush(self.delayed, (max(earlier), position))
            else:
                self.started.add(position)
                return item
        return None

    def start_probe(self, partition: str) -> Item | None:
        """The one that has met an outage least often, so that one that always meets it cannot keep the others back."""
        ready = self.ready[partition]
        messages = [each for each in ready if not self.items[each].is_timer]
        if not messages:
            return self.start(partition)
        position = min(messages, key=lambda each: (self.items[each].outages, each))
        ready.remove(position)
        heapify(ready)
        self.started.add(position)
        return self.items[position]

    def has_followers(self, item: Item) -> bool:
        return len(self._queues.get(item.stored.order_key or "", ())) > 1

    def pass_keys_on(self, item: Item) -> bool:
        """True if a crowded key has run dry, so that the store must be read again."""
        has_run_dry = False
        for key in item.keys:
            queue = self._queues[key]
            queue.popleft()
            if queue:
                following = queue[0]
                following.keys_awaited -= 1
                if not following.keys_awaited:
                    heappush(self.ready[following.partition], following.stored.position)
            else:
                del self._queues[key]
                has_run_dry |= key in self.crowded
                self.crowded.discard(key)
        return has_run_dry

    def remove(self, position: int) -> None:
        self.started.discard(position)
        if body := self.items.pop(position).stored.body:
            self.bodies -= 1
            self.bytes -= len(body)

    def delay(self, position: int, until: float) -> None:
        self.started.remove(position)
        heappush(self.delayed, (until, position))

    def end_delays(self, now: float) -> None:
        while self.delayed and self.delayed[0][0] <= now:
            _, position = heappop(self.delayed)
            heappush(self.ready[self.items[position].partition], position)

    def drop_bodies(self) -> None:
        """Makes room to read on. A step whose item has no body reads it from the store."""
        for position, item in self.items.items():
            if item.stored.body and position not in self.started:
                self.bodies -= 1
                self.bytes -= len(item.stored.body)
                item.stored.body = b""

    def drop_waiting(self, *, delayed_too: bool) -> list[int]:
        """Forgets what has not started, and returns its positions."""
        if delayed_too:
            self.delayed = []
        kept = self.started | {position for _, position in self.delayed}
        dropped = [position for position in self.items if position not in kept]
        for position in dropped:
            self.remove(position)
        self._queues = {
            key: deque([queue[0]]) for key, queue in self._queues.items() if queue[0].stored.position in kept
        }
        self.ready.clear()
        self.crowded.clear()
        return dropped
