"""The state machine. Events go in, and the methods that begin with `next_` give the actions."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf

from sidings.bus.scheduler.backlog import Backlog
from sidings.bus.scheduler.lane import Lane
from sidings.bus.scheduler.work import Call, Ending, Item, Limits, Mode, Read, Sharing, Task, Write
from sidings.store.changes import Outgoing

GATHERING = 0.01
"""While more steps are ready, a finished one waits so long for others to share its commit."""
JOURNAL_DELAY = 0.2
"""The journal's lines for calls that changed nothing wait this long for a commit to share."""


class Scheduler:
    def __init__(self, limits: Limits | None = None, *, retries_outages: bool = True) -> None:
        self._limits = limits or Limits()
        self.retries_outages = retries_outages
        self.lanes: dict[str, Lane] = {}
        self.sharing = Sharing.WAITING
        self.leases: set[str] = set()
        self.epoch = 0
        """Goes up when a commit fails. A step that began before may have seen what was never committed."""
        self.startable: dict[str, Lane] = {}
        """The lanes that may have a step to start, in the order of their turns."""
        self.commit_due = inf
        self._pending: deque[Write] = deque()
        self._released: list[int] = []
        self._one_by_one = 0
        """So many more writes commit alone, to find the one that the store refuses."""
        self._routes: dict[str, str] = {}
        self._moving: dict[str, list[tuple[Lane, set[int]]]] = {}
        """For a channel that has a new lane: what its old lanes had started, and must end first."""

    # Events: deployment

    def configure(self, key: str, mode: Mode, workers: int, *, needs_lease: bool) -> None:
        """Makes the lane, or changes it."""
        if key not in self.lanes:
            self.lanes[key] = Lane(key, self._limits)
        lane = self.lanes[key]
        if lane.mode is not mode:
            self._released += lane.drop_waiting()
        if lane.mode in (Mode.SUSPENDED, Mode.RETIRING):
            for slot in lane.slots.values():
                slot.down = None
        lane.mode, lane.workers, lane.needs_lease = mode, workers, needs_lease
        self._consider(self.lanes.values() if mode is Mode.SUSPENDED else [lane])

    def abandon(self, task: Task) -> None:
        """Gives up on a step that hangs. Whatever it comes to is dropped, and its exchange runs again."""
        lane = self.lanes[task.lane]
        if self._end(lane, task) and task.item:
            lane.backlog.delay(task.item.stored.position, inf)
            self._released += lane.drop_waiting()
            self._finish_moves()

    def drop_calls(self, key: str) -> list[Call]:
        """Returns those that never started."""
        return self.lanes[key].drop_calls()

    def route(self, channel: str, key: str | None) -> None:
        """Says which lane reads a channel from now on."""
        if (old := self._routes.pop(channel, None)) not in (None, key) and (lane := self.lanes.get(old or "")):
            self._released += lane.drop_waiting()
            self._moving.setdefault(channel, []).append((lane, lane.in_hand))
        if key:
            self._routes[channel] = key
        if old != key:
            self._finish_moves()
            self._assign_channels()

    # Events: the store

    def stored(self, channels: Iterable[str]) -> None:
        for lane in self._lanes_of(channels):
            lane.may_have_more = True

    def rewind(self) -> None:
        """Exchanges behind the cursors may run now, as after a retry."""
        for lane in self.lanes.values():
            lane.rewind()

    def share(self, sharing: Sharing, leases: Collection[str] = ()) -> None:
        """After a look at the other nodes, with the leases that it gained."""
        if sharing is not self.sharing:
            self.sharing = sharing
            self.rewind()
        self.leases.update(leases)
        self._consider(self.lanes[key] for key in leases if key in self.lanes)

    def committed(self, writes: Sequence[Write], now: float) -> None:
        for write in writes:
            if task := write.task:
                lane = self.lanes[task.lane]
                lane.uncommitted -= 1
                if task.item and write.ending is Ending.DONE:
                    lane.backlog.remove(task.item.stored.position)
                elif task.item:
                    self._released += lane.failure_committed(
                        task.item, write, now, retries_outages=self.retries_outages
                    )
                    if self._is_moving_away(lane, task.item.stored.position):
                        self._released += lane.drop_waiting()
                    self._consider([lane])
        self._finish_moves()

    def read(self, read: Read, items: list[Item], last_position: int, now: float) -> None:
        """The store has given these, and has looked as far as that position."""
        lane = self.lanes[read.lane]
        self._released += lane.fill(read, items, last_position, now)
        self._consider([lane])

    def commit_refused(self, writes: Sequence[Write], released: Sequence[int]) -> None:
        """It was rolled back because of one of its writes. These go again, one to a commit, to find which."""
        self._pending.extendleft(reversed(writes))
        self._one_by_one = max(self._one_by_one, len(writes))
        self._released += released
        self.commit_due = -inf
        self.rewind()

    def commit_failed(self, writes: Sequence[Write]) -> list[Write]:
        """It failed, or nobody knows. Returns all the writes that are dropped.

        Later steps may have built on these, so every lane forgets what it has, and reads again what the store still
        holds. Steps that are still running belong to the old epoch, and what they come to is dropped. The node joins
        the store anew, without its claims and leases, and nothing is read until `share` says that it has.
        """
        dropped, self._pending, self.commit_due = [*writes, *self._pending], deque(), inf
        self.epoch += 1
        self.sharing, self._one_by_one, self._released = Sharing.WAITING, 0, []
        self.leases.clear()
        for lane in self.lanes.values():
            lane.backlog, lane.uncommitted, lane.stale = Backlog(self._limits), 0, set(lane.running)
            lane.rewind()
        self._finish_moves()
        return dropped

    # Events: work and time

    def called(self, key: str, call: Call) -> None:
        self.lanes[key].add_call(call)
        self.startable[key] = self.lanes[key]

    def finished(self, task: Task, write: Write, now: float) -> bool:
        """False if the write is dropped. Give one without a task for a step that leaves nothing but journal lines."""
        lane = self.lanes.get(task.lane)
        if lane is None or not self._end(lane, task):
            return False
        lane.note_outcome(task, write, now, retries_outages=self.retries_outages)
        if lane.has_waiting:
            self.startable[task.lane] = lane
        if write.task is None:
            self.submit(write, now + JOURNAL_DELAY)
        else:
            lane.uncommitted += 1
            self.submit(write, now + GATHERING if self.startable and not write.on_end else now)
        return True

    def submit(self, write: Write, due: float) -> None:
        self._pending.append(write)
        if due < self.commit_due:
            self.commit_due = due

    def time_passed(self, now: float) -> None:
        for lane in self.lanes.values():
            if lane.backlog.items:
                lane.time_passed(now)
                self._consider([lane])

    # Actions

    def next_step(self, now: float) -> Task | None:
        while self.startable:
            lane = self.startable.pop(next(iter(self.startable)))
            if task := lane.start(now, self.has_lease(lane), self._is_suspended):
                if lane.has_waiting:
                    self.startable[lane.key] = lane
                return task
        return None

    def next_writes(self) -> list[Write]:
        """Those for one commit, in the order in which they came."""
        writes: list[Write] = []
        size, most = 0, 1 if self._one_by_one else self._limits.commit_steps
        while self._pending and len(writes) < most and size < self._limits.commit_bytes:
            writes.append(write := self._pending.popleft())
            size += write.size
        self._one_by_one = max(self._one_by_one - len(writes), 0)
        self.commit_due = -inf if self._pending else inf
        return writes

    def next_reads(
        self, sends: Mapping[str, Sequence[Outgoing]], *, may_hand_over: bool = True
    ) -> tuple[list[int], list[Read]]:
        """For the same commit, given what it sends to each channel: the claims to give up, and then what to read."""
        only_unread: dict[str, Sequence[Outgoing]] = {}
        for lane in self._lanes_of(sends):
            if may_hand_over and not lane.may_have_more and len(sent_to := sends.keys() & lane.channels) == 1:
                only_unread[lane.key] = sends[sent_to.pop()]
        self.stored(sends)
        reads = self._reads(only_unread)
        for read in reads:
            # Unless more is stored before its result comes, this read will have seen all there is.
            self.lanes[read.lane].may_have_more = False
        released, self._released = self._released, []
        return released, reads

    def next_time(self, now: float) -> float:
        """When `time_passed` is next needed."""
        return min((lane.next_time(now) for lane in self.lanes.values() if lane.backlog.items), default=inf)

    def next_retired(self) -> list[str]:
        """The lanes that are gone now, whose leases can end."""
        keys = [key for key, lane in self.lanes.items() if lane.mode is Mode.RETIRING and lane.is_quiet]
        for key in keys:
            del self.lanes[key]
            self.startable.pop(key, None)
            self.leases.discard(key)
        return keys

    # Questions

    def has_lease(self, lane: Lane) -> bool:
        return not lane.needs_lease or lane.key in self.leases

    def wants_leases(self) -> list[str]:
        return [key for key, lane in self.lanes.items() if not self.has_lease(lane) and lane.mode is not Mode.RETIRING]

    def wants_to_read(self) -> bool:
        return bool(self._released or self._reads({}))

    def is_idle(self) -> bool:
        """Nothing more happens until time passes or something comes in."""
        is_busy = self._pending or self.startable or self.sharing is Sharing.WAITING or self.wants_to_read()
        return not is_busy and all(lane.is_quiet for lane in self.lanes.values())

    def positions(self) -> list[int]:
        return [position for lane in self.lanes.values() for position in lane.backlog.items]

    def _lanes_of(self, channels: Iterable[str]) -> list[Lane]:
        return [lane for channel in channels if (lane := self.lanes.get(self._routes.get(channel, "")))]

    def _reads(self, only_unread: Mapping[str, Sequence[Outgoing]]) -> list[Read]:
        if self.sharing is Sharing.WAITING:
            return []
        claims = self.sharing is Sharing.CLAIMING
        lanes = [lane for lane in self.lanes.values() if lane.may_have_more and self.has_lease(lane)]
        return [read for lane in lanes if (read := lane.wanted(only_unread.get(lane.key, ()), claims=claims))]

    def _end(self, lane: Lane, task: Task) -> bool:
        """False if what the step came to no longer counts."""
        if task not in lane.running:
            return False
        lane.end(task)
        if task not in lane.stale:
            return True
        lane.stale.remove(task)
        self._finish_moves()
        self._consider([lane])
        return False

    def _consider(self, lanes: Iterable[Lane]) -> None:
        self.startable.update((lane.key, lane) for lane in lanes if lane.has_waiting)

    def _is_suspended(self, key: str) -> bool:
        return key in self.lanes and self.lanes[key].mode is Mode.SUSPENDED

    def _is_moving_away(self, lane: Lane, position: int) -> bool:
        return any(old is lane and position in started for each in self._moving.values() for old, started in each)

    def _finish_moves(self) -> None:
        if self._moving:
            for olds in self._moving.values():
                for old, started in olds:
                    started &= old.in_hand
            self._moving = {name: olds for name, olds in self._moving.items() if any(each for _, each in olds)}
            self._assign_channels()

    def _assign_channels(self) -> None:
        channels: dict[str, list[str]] = {key: [] for key in self.lanes}
        for channel, key in self._routes.items():
            if channel not in self._moving and key in channels:
                channels[key].append(channel)
        for key, lane in self.lanes.items():
            if lane.channels != channels[key]:
                lane.channels = channels[key]
                lane.rewind()
