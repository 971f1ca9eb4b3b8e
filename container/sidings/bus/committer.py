"""The one thread that writes to the store. Each commit carries all that is pending, and reads more for the lanes."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from math import inf
from typing import Any, TypeVar

import sqlalchemy as sa

from sidings.api import JournalEntry, crash_point
from sidings.bus.binding import Binding
from sidings.bus.endpoints import Endpoints
from sidings.bus.journal import REASON_LIMIT, fit_to_show
from sidings.bus.scheduler.scheduler import GATHERING, Scheduler
from sidings.bus.scheduler.work import Down, Item, Read, Sharing, Write, outage_delay
from sidings.bus.step import StepServices
from sidings.store.changes import Change, Setback, Stored
from sidings.store.codec import is_timer
from sidings.store.database import StoreDown
from sidings.store.membership import HEARTBEAT

T = TypeVar("T")

# While it waits for a sole node to make room for it.
_QUICK_HEARTBEAT = 0.05
log = logging.getLogger(__name__)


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
        self.busy_since: float | None = None
        self.next_timer = inf
        self._operations: deque[tuple[Callable[[sa.Connection], Any], Future[Any]]] = deque()
        self._next_heartbeat = 0.0
        self._must_survey = True
        self._sleeps_until = -inf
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
            _end(write, StoreDown("The store failed, or the node is stopping. Nothing was stored."))
        else:
            self._scheduler.submit(write, -inf)
            self.wake()

    def operate(self, operation: Callable[[sa.Connection], T]) -> Future[T]:
        """Has it run in a transaction of its own."""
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
                writes: list[Write] = []
                try:
                    if time.monotonic() >= self._next_heartbeat:
                        self._heartbeat()
                    self._commit(writes)
                    self._run_operations()
                except Exception as error:
                    self._recover(error, writes)
        except BaseException as error:
            log.critical("the thread that commits has died, so the node cannot go on", exc_info=True)
            self.on_death()
            self._is_stopping = True
            self._recover(StoreDown(f"The thread that commits has died: {error!r}."), [])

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
        if scheduler.commit_due > now + GATHERING and scheduler.wants_to_read(now):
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
            self._endpoints.hear(channels)

    def _commit(self, writes: list[Write]) -> None:
        """Fills `writes` with those under way, until they are committed."""
        store, scheduler, endpoints = self._store, self._scheduler, self._endpoints
        with self._lock:
            writes += scheduler.next_writes()
            changes = [change for write in writes for change in write.changes]
            endpoints.hear(channels := {send.channel for change in changes for send in change.sends})
            given_back, reads = scheduler.next_reads(self._clock.monotonic())
            asked = [(read, endpoints.blockers(read.channels), endpoints.bindings[read.lane]) for read in reads]
        fires = self._timer_is_due()

        def write_and_read(_: sa.Connection) -> list[tuple[list[Stored], int]]:
            if fires:
                changes.insert(0, store.fire_timers(self._clock.time()))
                channels.update(send.channel for send in changes[0].sends)
            store.write(changes, self._clock.time())
            if fires or any(change.state for change in changes):
                self.next_timer = store.next_due()
            store.membership.release(given_back)
            store.membership.announce(channels)
            return [
                store.take(read.channels, blockers, read.except_keys, read.after, read.most, read.size)
                for read, blockers, _ in asked
            ]

        found = (
            self._transact(write_and_read, _crash_point(writes, fires))
            if changes or reads or given_back or fires
            else []
        )
        items = [self._items(binding, stored) for (_, _, binding), (stored, _) in zip(asked, found, strict=True)]
        self._land(writes, changes, zip(reads, items, [last for _, last in found], strict=True))
        if fires:
            with self._lock:
                endpoints.hear(channels)
        self._observe([entry for change in changes for entry in change.journal])
        if self.down:
            self._note_up(has_written=bool(changes))

    def _items(self, binding: Binding, found: list[Stored]) -> list[Item]:
        items = [Item(each, (each.order_key,) if each.order_key else ()) for each in found]
        for item in items if binding.endpoint.stateful else ():
            item.is_timer = is_timer(item.stored.body)
        for item in items if binding.sorts_exchanges else ():
            series, item.partition = binding.series_and_partition(self._store.exchange_or_placeholder(item.stored.body))
            item.keys += (f"\0{series}",) if series else ()
        return items

    def _land(self, writes: list[Write], changes: list[Change], reads: Iterable[tuple[Read, list[Item], int]]) -> None:
        scheduler = self._scheduler
        with self._lock:
            scheduler.committed(writes, now := self._clock.monotonic())
            for read, items, last_position in reads:
                scheduler.read(read, items, last_position, now)
            for change in changes:
                if change.state:
                    self._uncommitted.remove(change)
                if change.superseded:
                    scheduler.rewind()
            self.commits += any(each.done or each.setback or each.sends or each.key for each in changes)
            self._on_change()
        for write in writes:
            if write.on_end:
                write.on_end(None)
        writes.clear()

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

    def _note_up(self, *, has_written: bool) -> None:
        # A full disk lets a transaction that writes nothing through.
        if not has_written:
            self._transact(lambda _: self._store.set_fact("recovered", self._clock.time()))
        log.info("the store is up again")
        self.down = None

    def _recover(self, error: Exception, writes: list[Write]) -> None:
        """Drops all that was not committed for certain. What the store still holds is then read and run again."""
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
            for write in self._scheduler.commit_failed(writes):
                _end(write, StoreDown(reason))
            while self._operations:
                self._operations.popleft()[1].set_exception(StoreDown(reason))
            if len(writes) == 1 and not isinstance(error, StoreDown):
                self._hold_refused(writes[0], reason)
            self._on_change()

    def _hold_refused(self, write: Write, reason: str) -> None:
        """The store is up, and refused this write when it came alone. So its cause would only fail again."""
        if not (job := write.job):
            return
        stored, key = (job.item.stored, job.lane) if job.item else (job.call.root, next(iter(job.call.chain), ""))
        if stored and (binding := self._endpoints.bindings.get(key)):
            blocks = binding.keeps_later_back(self._store.exchange_or_placeholder(stored.body))
            reason = f"The store refused this step: {reason}"
            setback = Setback(stored.position, stored.attempts, reason, binding.name, held=True, blocks=blocks)
            self._scheduler.submit(Write([Change(setback=setback)]), -inf)


def _end(write: Write, error: Exception) -> None:
    if write.on_end:
        write.on_end(error)


def _crash_point(writes: list[Write], fires_timers: bool) -> AbstractContextManager[None] | None:
    if fires_timers:
        return crash_point("the commit of due timers")
    if any(write.job for write in writes):
        return crash_point("the commit of steps")
    return crash_point("the commit of what a source took") if any(write.on_end for write in writes) else None
