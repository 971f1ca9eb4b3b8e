"""One endpoint's work: which step starts next, and how much to read for it."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf

from sidings.bus.scheduler.backlog import Backlog
from sidings.bus.scheduler.work import Call, Down, Ending, Item, Limits, Mode, Read, Task, Write, outage_delay
from sidings.store.changes import Outgoing

QUICK_STEP = 0.0005
STANDSTILL = 1.0
"""A window that has had no room for so many seconds is read past."""
# Where nodes claim their work, each takes about so many seconds of it at a time, and leaves the rest to the others.
_CLAIM_SECONDS = 0.1


@dataclass
class Slot:
    """Each partition, and each depth of nested calls, has workers of its own, so that none waits for another's."""

    running: int = 0
    calls: deque[Call] = field(default_factory=deque)
    is_calls_turn: bool = True
    down: Down | None = None


class Lane:
    """The calls and stored exchanges of one endpoint. A redeploy changes only its mode and its workers."""

    def __init__(self, key: str, limits: Limits) -> None:
        self.key = key
        self._limits = limits
        self.mode = Mode.CALLS_ONLY
        self.workers = 1
        self.needs_lease = False
        self.backlog = Backlog(limits)
        self.slots: defaultdict[tuple[str, int], Slot] = defaultdict(Slot)
        self.running: set[Task] = set()
        self.uncommitted = 0
        self.stale: set[Task] = set()
        """The running steps that began before a commit failed. No stored exchange starts beside them."""
        self.channels: list[str] = []
        self.cursor = 0
        """The position up to which it has read."""
        self.may_have_more = True
        self._calls_waiting = self._rewinds = 0
        self._last_read = -inf
        self._step_seconds, self._part_slow = 0.1, 1.0

    @property
    def is_quick(self) -> bool:
        """Few of its recent steps took longer than `QUICK_STEP`."""
        return self._part_slow < 0.25

    @property
    def is_quiet(self) -> bool:
        return not self.running and not self.uncommitted

    @property
    def in_hand(self) -> set[int]:
        """The positions of the exchanges whose steps are running, or wait for their commit."""
        return self.backlog.started | {task.stored.position for task in self.stale if task.stored}

    @property
    def down(self) -> Down | None:
        return next((slot.down for slot in self.slots.values() if slot.down), None)

    @property
    def has_waiting(self) -> bool:
        return bool(self._calls_waiting) or any(self.backlog.ready.values())

    @property
    def awaits_retry(self) -> bool:
        """After a failure that was no outage."""
        items = self.backlog.items
        return not self.down and any(not items[position].outages for _, position in self.backlog.delayed)

    # Steps

    def add_call(self, call: Call) -> None:
        calls = self.slots[("", 0) if self.workers == 1 else (call.partition, len(call.chain))].calls
        while calls and not calls[0].is_open:
            calls.popleft()
            self._calls_waiting -= 1
        calls.append(call)
        self._calls_waiting += 1

    def drop_calls(self) -> list[Call]:
        calls = [call for slot in self.slots.values() for call in slot.calls]
        for slot in self.slots.values():
            slot.calls.clear()
        self._calls_waiting = 0
        return calls

    def start(self, now: float, has_lease: bool, is_suspended: Callable[[str], bool]) -> Task | None:
        if self.workers == 1 and (self.running or not has_lease):
            return None
        for (partition, depth), slot in self.slots.items():
            if slot.running >= self.workers:
                continue
            # Calls and stored exchanges take turns, so that neither can starve the other.
            call = self._next_call(slot, is_suspended) if slot.calls else None
            takes_stored = has_lease and not self.stale and not depth and not (call and slot.is_calls_turn)
            item = self._start_item(partition, slot, now) if takes_stored else None
            if item:
                call = None
            elif call:
                slot.calls.remove(call)
                self._calls_waiting -= 1
            else:
                continue
            slot.is_calls_turn = call is None
            slot.running += 1
            self.running.add(task := Task(self.key, item, call, (partition, depth), item.stored if item else None))
            return task
        return None

    def _next_call(self, slot: Slot, is_suspended: Callable[[str], bool]) -> Call | None:
        if self.mode is Mode.SUSPENDED:
            return next((call for call in slot.calls if any(map(is_suspended, call.chain))), None)
        return slot.calls[0]

    def _start_item(self, partition: str, slot: Slot, now: float) -> Item | None:
        if not slot.down:
            return self.backlog.start(partition)
        # While the outside is down, one exchange at a time finds out whether it is back.
        return None if slot.running or slot.down.retry_at > now else self.backlog.start_probe(partition)

    def end(self, task: Task) -> None:
        self.running.remove(task)
        self.slots[task.slot].running -= 1

    def note_outcome(self, task: Task, write: Write, now: float, *, retries_outages: bool) -> None:
        """The next step of a key starts without waiting for the commit. If that fails, both run again."""
        self._step_seconds += (write.seconds - self._step_seconds) / 4
        self._part_slow += ((write.seconds > QUICK_STEP) - self._part_slow) / 8
        slot = self.slots[task.slot[0], 0]
        if write.outage:
            down = slot.down = slot.down or write.outage
            down.reason, down.failures = write.outage.reason, down.failures + 1
            down.retry_at = now + max(outage_delay(down.failures), write.retry_in) if retries_outages else inf
        elif write.proves_up:
            slot.down = None
        if task.item and write.ending is Ending.DONE and task.item.keys and self.backlog.pass_keys_on(task.item):
            self.rewind()

    def failure_committed(self, item: Item, write: Write, now: float, *, retries_outages: bool) -> list[int]:
        """Returns the positions that it gives back to the store."""
        backlog, position = self.backlog, item.stored.position
        if write.ending is Ending.RETRY:
            item.outages += bool(write.outage)
            delay = write.retry_in if not write.outage else outage_delay(item.outages) if retries_outages else inf
            backlog.delay(position, now + delay)
            return [] if self.mode is Mode.RUNNING else self.drop_waiting()
        dropped = []
        if write.ending is Ending.HELD_BLOCKING and backlog.has_followers(item):
            dropped = self.drop_waiting(delayed_too=False)
        if backlog.pass_keys_on(item):
            self.rewind()
        backlog.remove(position)
        return dropped

    def time_passed(self, now: float) -> None:
        """A window that is full of what cannot start makes room, so that one stuck key holds up no other."""
        self.backlog.end_delays(now)
        if self.may_have_more and self._is_half_full():
            is_stuck = self.backlog.delayed or self.down or now >= self._last_read + STANDSTILL
            if is_stuck and all(slot.down or not ready for slot, ready in self._partitions()):
                self.backlog.drop_bodies()

    def next_time(self, now: float) -> float:
        """When something here can go on, with no other event."""
        probes = [slot.down.retry_at for slot, ready in self._partitions() if slot.down and ready]
        standstill = [self._last_read + STANDSTILL] if self.may_have_more else []
        times = [until for until, _ in self.backlog.delayed[:1]] + probes + standstill
        return min((each for each in times if each > now), default=inf)

    # Reading

    def rewind(self) -> None:
        """What a read under way brings is then of no use."""
        self.cursor, self.may_have_more = 0, True
        self._rewinds += 1

    def drop_waiting(self, *, delayed_too: bool = True) -> list[int]:
        self.rewind()
        return self.backlog.drop_waiting(delayed_too=delayed_too)

    def wanted(self, only_unread: Sequence[Outgoing], *, claims: bool) -> Read | None:
        """`only_unread` is what the coming commit sends here, if the lane has read everything else."""
        if self.mode is not Mode.RUNNING or not self.channels:
            return None
        backlog, limits = self.backlog, self._limits
        most = min(limits.window - backlog.bodies, limits.lookahead - len(backlog.items))
        if claims:
            ready = sum(len(positions) for slot, positions in self._partitions() if not slot.down)
            most = min(most, int(self.workers * max(_CLAIM_SECONDS / max(self._step_seconds, 1e-5), 1)) - ready)
        after, size = 0 if claims else self.cursor, limits.window_bytes - backlog.bytes
        read = Read(self.key, self.channels, after, most, size, sorted(backlog.crowded), self._rewinds)
        fits = 0 < len(only_unread) <= most and sum([len(each.body) for each in only_unread]) <= size
        # Only the store knows whether another node has stored or claimed something that must go first.
        is_in_doubt = claims and (self.needs_lease or any(each.order_key for each in only_unread))
        if fits and not backlog.crowded and not is_in_doubt:
            read.handed_over = only_unread[0].channel
        return read if read.handed_over or (most > 0 and not self._is_half_full()) else None

    def _is_half_full(self) -> bool:
        """Reading waits for this much room, so that it goes in large pieces."""
        return 2 * self.backlog.bodies > self._limits.window or 2 * self.backlog.bytes > self._limits.window_bytes

    def fill(self, read: Read, items: list[Item], last_position: int, now: float) -> list[int]:
        """Returns the positions that it gives back to the store."""
        if read.rewinds != self._rewinds:
            return [each.stored.position for each in items if each.stored.position not in self.backlog.items]
        self._last_read, self.cursor = now, last_position
        self.may_have_more |= len(items) == read.most or sum([len(each.stored.body) for each in items]) >= read.size
        for partition in {each.partition for each in items}:
            self.slots.setdefault((partition, 0), Slot())
        return self.backlog.add(items)

    def _partitions(self) -> list[tuple[Slot, list[int]]]:
        """Each with the positions that are ready in it."""
        return [(slot, self.backlog.ready[name]) for (name, depth), slot in self.slots.items() if not depth]
