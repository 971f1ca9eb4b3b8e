"""The one thread that writes to the store. Each commit carries all that is pending, and reads more for the lanes."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any, TypeVar

import sqlalchemy as sa

from sidings.api import JournalEntry, crash_point
from sidings.bus.binding import Binding
from sidings.bus.endpoints import Endpoints
from sidings.bus.journal import REASON_LIMIT, fit_to_show
from sidings.bus.scheduler.scheduler import GATHERING, Scheduler
from sidings.bus.scheduler.work import Down, Item, Read, Sharing, Task, Write, outage_delay
from sidings.bus.step import StepServices
from sidings.store.changes import Change, Outgoing, Setback, Stored
from sidings.store.codec import is_timer
from sidings.store.database import StoreDown
from sidings.store.membership import HEARTBEAT

T = TypeVar("T")

# While it waits for a sole node to make room for it.
_QUICK_HEARTBEAT = 0.05
log = logging.getLogger(__name__)


@dataclass
class _Reading:
    read: Read
    binding: Binding
    blocking_channels: list[str]
    found: list[Stored] = field(default_factory=list)
    last_position: int = 0


@dataclass
class _Commit:
    changes: list[Change]
    channels: list[str]
    """Those that the changes send to."""
    released: list[int]
    readings: list[_Reading]
    timers: Change = field(default_factory=Change)
    written: Mapping[str, list[Stored]] = field(default_factory=dict)
    """What it stored in the channels that are handed over."""


class _Refused(Exception):
    """The store would not take what was written, and waiting would not help."""


class Committer:
    """The public methods need the lock, but for `start` and `stop`. The scheduler's times are those of the clock."""

    def __init__(
        self,
        lock: threading.Lock,
        scheduler: Scheduler,
        endpoints: Endpoints,
        services: StepServices,
        on_change: Callable[[], None],
    ) -> None:
        """`on_change` is called under the lock when steps may be able to start, or the bus may be idle."""
        self._lock, self._scheduler, self._endpoints, self._on_change = lock, scheduler, endpoints, on_change
        self._store, self._clock, self._uncommitted = services.store, services.clock, services.uncommitted
        self.observers: list[Callable[[Sequence[JournalEntry]], None]] = []
        self.on_death: Callable[[], object] = lambda: None
        self.down: Down | None = None
        self.commits = 0
        """Those that did more than add to the journal."""
        self.busy_since: float | None = None
        self.next_timer = inf
        self._operations: deque[tuple[Callable[[sa.Connection], Any], Future[Any]]] = deque()
        self._under_way: list[Write] = []
        self._next_heartbeat = 0.0
        self._must_survey = True
        """The next heartbeat looks at every channel of the store."""
        self._sleeps_until = -inf
        """-inf while it is awake."""
        self._is_stopping = False
        self._wake = threading.Condition(lock)
        self._thread = threading.Thread(target=self._run, name="committer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._is_stopping = True
            self.wake()
        self._thread.join()

    @property
    def is_idle(self) -> bool:
        return self._sleeps_until > -inf and not self.down and not self._timer_is_due()

    def wake(self, *, thoroughly: bool = False) -> None:
        """Thoroughly: with a heartbeat, which takes leases and looks at every channel."""
        if thoroughly:
            self._next_heartbeat, self._must_survey = 0.0, True
        self._sleeps_until = -inf
        self._wake.notify()

    def notice_writes(self) -> None:
        if self._scheduler.commit_due < self._sleeps_until:
            self.wake()

    def submit(self, write: Write, epoch: int) -> None:
        """For a write that no step made. It is refused if a commit has failed since that epoch."""
        if epoch != self._scheduler.epoch or self._is_stopping:
            _tell(write, StoreDown("The store failed, or the node is stopping. Nothing was stored."))
        else:
            self._scheduler.submit(write, -inf)
            self.wake()

    def operate(self, operation: Callable[[sa.Connection], T]) -> Future[T]:
        """Queues a function that runs in a transaction of its own."""
        future: Future[T] = Future()
        if self._is_stopping:
            future.set_exception(StoreDown("The node is stopping."))
        else:
            self._operations.append((operation, future))
            self.wake()
        return future

    # The rest runs on its own thread.

    def _run(self) -> None:
        try:
            while self._wait_for_work():
                try:
                    if time.monotonic() >= self._next_heartbeat:
                        self._heartbeat()
                    self._commit()
                    self._run_operations()
                except Exception as error:
                    self._start_over(error)
        except BaseException as error:
            log.critical("the thread that commits has died, so the node cannot go on", exc_info=True)
            self.on_death()
            self._is_stopping = True
            self._start_over(StoreDown(f"The thread that commits has died: {error!r}."))

    def _wait_for_work(self) -> bool:
        """False once the node stops, and nothing is left to write."""
        with self._lock:
            while True:
                for key in self._endpoints.remove_retired():
                    self._operations.append((partial(self._end_lease, key), Future()))
                self._scheduler.time_passed(now := self._clock.monotonic())
                delay = self._delay(now)
                if self._is_stopping:
                    return self._scheduler.commit_due < inf or bool(self._operations)
                self._sleeps_until = now + delay if delay > 0 else -inf
                self._on_change()
                if delay <= 0 or not self._wake.wait(delay):
                    self._sleeps_until = -inf
                    return True

    def _delay(self, now: float) -> float:
        """Seconds until there is something to do."""
        scheduler, real_now = self._scheduler, time.monotonic()
        if self._operations:
            return 0
        if self.down:
            return min(scheduler.commit_due - now, self.down.retry_at - real_now)
        # A commit that is about to come will read too.
        if scheduler.commit_due > now + GATHERING and scheduler.wants_to_read():
            return 0
        timer_in = self.next_timer - self._clock.time() if self._endpoints.delivers else inf
        due = min(scheduler.commit_due, scheduler.next_time(now))
        return min(due - now, timer_in, self._next_heartbeat - real_now)

    def _timer_is_due(self) -> bool:
        return self._endpoints.delivers and self.next_timer <= self._clock.time()

    def _transact(self, work: Callable[[sa.Connection], T], commit: AbstractContextManager[None] | None = None) -> T:
        membership = self._store.membership
        self.busy_since = self._clock.monotonic()
        try:
            with membership.transaction(commit) as connection:
                result = work(connection)
        finally:
            self.busy_since = None
        if not membership.may_take:
            with self._lock:
                self._scheduler.share(Sharing.WAITING)
                self._next_heartbeat = min(self._next_heartbeat, time.monotonic() + _QUICK_HEARTBEAT)
        return result

    def _heartbeat(self) -> None:
        """Looks at the other nodes, at the leases that the lanes want, and at what the store holds."""
        store, scheduler, membership = self._store, self._scheduler, self._store.membership
        with self._lock:
            self._next_heartbeat = time.monotonic() + HEARTBEAT
            must_survey, self._must_survey = self._must_survey, False
            wanted = scheduler.wants_leases()

        def positions() -> list[int]:
            with self._lock:
                return scheduler.positions()

        def look(_: sa.Connection) -> tuple[bool, list[str], list[str]]:
            had_company = not membership.may_take or bool(membership.claimant)
            membership.review(positions)
            self.next_timer = store.next_due()
            # A node that has the store to itself knows of each exchange that is stored.
            channels = store.channels() if must_survey or had_company or membership.claimant else []
            return had_company, channels, [key for key in wanted if membership.lease(key)]

        had_company, channels, leases = self._transact(look)
        sharing = Sharing.CLAIMING if membership.claimant else Sharing.ALONE
        with self._lock:
            scheduler.share(sharing if membership.may_take else Sharing.WAITING, leases)
            if had_company and sharing is Sharing.ALONE:
                scheduler.rewind()
            self._endpoints.stored(channels)

    def _commit(self) -> None:
        scheduler, endpoints = self._scheduler, self._endpoints
        with self._lock:
            writes = self._under_way = scheduler.next_writes()
            changes = [change for write in writes for change in write.changes]
            sends = sends_by_channel(changes)
            for channel in sends:
                endpoints.key_for(channel)  # Routes one that is new.
            # A timer's exchange is stored first, and only a query would find it.
            fires_timers = self._timer_is_due()
            released, reads = scheduler.next_reads(sends, may_hand_over=not fires_timers)
            readings = [_Reading(each, *endpoints.how_to_read(each)) for each in reads]
        commit = _Commit(changes, list(sends), released, readings)
        try:
            if changes or reads or released or fires_timers or self.down:
                self._transact(lambda _: self._write_and_read(commit, fires_timers), _crash_point(writes, fires_timers))
        except _Refused as refused:
            return self._after_refusal(writes, released, refused)
        return self._after_commit(writes, commit)

    def _write_and_read(self, commit: _Commit, fires_timers: bool) -> None:
        store, now = self._store, self._clock.time()
        if self.down:
            # A full disk lets a transaction that writes nothing through, and steps would then run in vain.
            store.set_fact("recovered", now)
        if fires_timers:
            commit.timers = store.fire_timers(now)
            store.write([commit.timers], now)
        try:
            commit.written = store.write(commit.changes, now, {each.read.handed_over for each in commit.readings})
        except Exception as error:
            raise error if store.database.is_outage(error) else _Refused(error) from None
        if fires_timers or any(change.state for change in commit.changes):
            self.next_timer = store.next_due()
        store.membership.release(commit.released)
        channels = {*commit.channels, *(send.channel for send in commit.timers.sends)}
        store.membership.announce(channels - commit.written.keys())
        for each in commit.readings:
            read, written = each.read, commit.written.get(each.read.handed_over)
            each.found, each.last_position = self._store.take(
                read.channels, each.blocking_channels, read.except_keys, read.after, read.most, read.size, written
            )

    def _after_commit(self, writes: list[Write], commit: _Commit) -> None:
        scheduler = self._scheduler
        items = [self._items(each.binding, each.found) for each in commit.readings]
        with self._lock:
            scheduler.committed(writes, now := self._clock.monotonic())
            for change in commit.changes:
                if change.state:
                    self._uncommitted.remove(change)
                if change.superseded:
                    scheduler.rewind()  # It voids these reads, which have passed what the held exchange kept back.
            for reading, found in zip(commit.readings, items, strict=True):
                scheduler.read(reading.read, found, reading.last_position, now)
            self._endpoints.stored({send.channel for send in commit.timers.sends})
            self.commits += bool(commit.timers.sends) or any(write.task or write.on_end for write in writes)
            was_down, self.down, self._under_way = self.down, None, []
            self._on_change()
        for write in writes:
            if write.on_end:
                write.on_end(None)
        self._observe([entry for change in commit.changes for entry in change.journal])
        if was_down:
            log.info("the store is up again")

    def _after_refusal(self, writes: list[Write], released: list[int], refused: _Refused) -> None:
        """The store is up, and has rolled back because of what one of these writes holds."""
        reason = fit_to_show(str(refused), REASON_LIMIT)
        if len(writes) == 1 and (task := writes[0].task):
            # Later steps may have built on this one. Its exchange is held, since it would only be refused again.
            hold = self._hold_for(task, f"The store refused this step: {reason}")
            self._start_over(refused)
            with self._lock:
                self._scheduler.submit(Write(hold), -inf)
            return
        if len(writes) == 1:
            _tell(writes.pop(), StoreDown(f"The store refused it: {reason}"))
        with self._lock:
            self._under_way = []
            self._scheduler.commit_refused(writes, released)

    def _hold_for(self, task: Task, reason: str) -> list[Change]:
        """For a call, it holds the stored exchange whose step began the chain of calls."""
        stored, key = (task.stored, task.lane) if task.stored else (task.call.root, next(iter(task.call.chain), ""))
        if not (stored and (binding := self._endpoints.bindings.get(key))):
            return []
        exchange = self._store.exchange_or_placeholder(stored.body or self._store.body(stored.position))
        blocks = binding.keeps_later_back(exchange)
        return [Change(setback=Setback(stored.position, stored.attempts, reason, binding.name, True, blocks))]

    def _items(self, binding: Binding, found: list[Stored]) -> list[Item]:
        items = [Item(each, (each.order_key,) if each.order_key else ()) for each in found]
        if binding.endpoint.stateful:
            for item in items:
                item.is_timer = is_timer(item.stored.body)
        if binding.has_series_or_partitions:
            for item in items:
                exchange = self._store.exchange_or_placeholder(item.stored.body)
                series, item.partition = binding.series_and_partition(exchange)
                # No order key holds a NUL.
                item.keys += (f"\0{series}",) if series else ()
        return items

    def _observe(self, entries: Sequence[JournalEntry]) -> None:
        for observer in self.observers if entries else ():
            try:
                observer(entries)
            except Exception:
                log.exception("an observer failed")

    def _run_operations(self) -> None:
        for _ in range(len(self._operations)):
            operation, future = self._operations.popleft()
            try:
                future.set_result(self._transact(operation, crash_point("the commit of an operator's change")))
            except Exception as error:
                future.set_exception(error)
                if isinstance(error, StoreDown):
                    raise
        if self._store.blobs.needs_sweeping():
            self._transact(lambda _: self._store.blobs.sweep())

    def _end_lease(self, key: str, _: sa.Connection) -> None:
        if key not in self._scheduler.leases:
            self._store.membership.end_lease(key)

    def _start_over(self, error: Exception) -> None:
        """After any transaction that failed, or whose outcome is unknown. See `Scheduler.commit_failed`."""
        reason = fit_to_show(str(error), REASON_LIMIT)
        if not self.down:
            log.error("a commit failed: %s", reason, exc_info=not isinstance(error, StoreDown))
        with self._lock:
            down = self.down = self.down or Down(reason, self._clock.time())
            down.retry_at = time.monotonic() + min(outage_delay(down.failures), HEARTBEAT)
            down.failures += 1
            self._next_heartbeat, self._must_survey = 0.0, True
            self._store.membership.start_over()
            self._uncommitted.by_owner.clear()
            for write in self._scheduler.commit_failed(self._under_way):
                _tell(write, StoreDown(reason))
            self._under_way = []
            while self._operations:
                self._operations.popleft()[1].set_exception(StoreDown(reason))
            self._on_change()


def sends_by_channel(changes: Sequence[Change]) -> dict[str, list[Outgoing]]:
    sends = defaultdict(list)
    for change in changes:
        for send in change.sends:
            sends[send.channel].append(send)
    return sends


def _tell(write: Write, error: Exception) -> None:
    if write.on_end:
        write.on_end(error)


def _crash_point(writes: list[Write], fires_timers: bool) -> AbstractContextManager[None] | None:
    if fires_timers:
        return crash_point("the commit of due timers")
    if any(write.task for write in writes):
        return crash_point("the commit of steps")
    return crash_point("the commit of what a source took") if any(write.on_end for write in writes) else None
