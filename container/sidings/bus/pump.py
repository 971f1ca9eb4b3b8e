"""The one thread that writes to the store: it commits steps in groups, fires timers and refills the lanes."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from itertools import chain
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from sidings.api import JournalEntry, OutcomeUnknown, crash_point
from sidings.bus.clock import outage_delay
from sidings.bus.journal import REASON_LIMIT, fit_to_show
from sidings.bus.lane import Down, Lane, Outcome
from sidings.bus.refill import Refill
from sidings.store.changes import Change, Setback
from sidings.store.database import Row, StoreDown
from sidings.store.membership import HEARTBEAT

if TYPE_CHECKING:
    from sidings.bus.bus import Bus

_STEPS_PER_COMMIT = 2048
_BYTES_PER_COMMIT = 32 * 2**20
# The journal's lines for calls that changed nothing wait this long for a commit to share.
_JOURNAL_DELAY = 0.2
# A step whose lane has more to do waits this long for others to share its commit. Nothing else does.
_GATHERING = 0.01
# While it waits for a sole node to make room for it.
_QUICK_HEARTBEAT = 0.05

log = logging.getLogger(__name__)


def _crash_point_for(batch: list[Outcome], fires_timers: bool) -> AbstractContextManager[None] | None:
    if fires_timers:
        return crash_point("the commit of due timers")
    if any(outcome.lane for outcome in batch):
        return crash_point("the commit of steps")
    return crash_point("the commit of what a source took") if batch else None


class Pump:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._store = bus, bus.store
        self._wake = threading.Condition(bus.lock)
        self._thread = threading.Thread(target=self._run, name="pump", daemon=True)
        self.generation = 0
        """Changes when a commit fails. A step begun before that may have seen what was never committed."""
        self.down: Down | None = None
        self.commits = 0
        self.busy_since: float | None = None
        self._pending: deque[Outcome] = deque()
        self._journal: list[JournalEntry] = []
        self._journal_due = self._commit_due = 0.0
        self._jobs: deque[tuple[Callable[[sa.Connection], Any], Future[Any]]] = deque()
        self.next_timer: float | None = None
        self._next_heartbeat = 0.0
        self._must_survey = True
        self._alone_for = 0
        """So many more steps commit one by one, to find the one that the store refuses."""
        self._asleep = self._stopping = self._owes_dispatch = False

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._bus.lock:
            self._stopping = True
            self._wake.notify()
        self._thread.join()

    # These need the bus's lock.

    @property
    def is_idle(self) -> bool:
        has_work = self._pending or self._jobs or self._journal or self._timer_is_due()
        return self._asleep and not has_work and self._store.membership.may_take

    def poke(self, *, thoroughly: bool = False) -> None:
        """Thoroughly: with a heartbeat, which takes leases and looks at every channel."""
        if thoroughly:
            self._next_heartbeat = self._journal_due = 0.0
            self._must_survey = True
        self._asleep = False
        self._wake.notify()

    def submit(self, outcome: Outcome, generation: int) -> None:
        change, lane = outcome.change, outcome.lane
        if generation != self.generation or self._stopping:
            self._land(outcome, StoreDown("The store failed while this step ran."))
        elif lane and not (
            outcome.stored or change.sends or change.key or change.outcomes or lane.binding.endpoint.stateful
        ):
            first = not self._journal
            if first:
                self._journal_due = time.monotonic() + _JOURNAL_DELAY
            self._journal += change.journal
            self._land(outcome, None)
            if not (first or lane.draining or lane.suspended):
                return
        else:
            for send in change.sends:
                outcome.size += len(send.body)
            was_empty = not self._pending
            if was_empty or self._alone_for or not self._merge(outcome):
                self._pending.append(outcome)
            if not (was_empty or self._commit_due):
                return
            if outcome.replies or not (lane and lane.has_backlog):
                self._commit_due = 0.0
            elif was_empty:
                self._commit_due = time.monotonic() + _GATHERING
            else:
                return
        self.poke()

    def _merge(self, outcome: Outcome) -> bool:
        last = self._pending[-1]
        return len(last.change.done) < _STEPS_PER_COMMIT and last.size < _BYTES_PER_COMMIT and last.absorb(outcome)

    def run_job(self, job: Callable[[sa.Connection], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        if self._stopping:
            future.set_exception(StoreDown("The node is stopping."))
        else:
            self._jobs.append((job, future))
            self.poke()
        return future

    # The rest runs on the pump's thread.

    def _run(self) -> None:
        try:
            while self._wait_for_work():
                try:
                    self._turn()
                except Exception as error:
                    self._recover(error)
        except BaseException as error:
            log.critical("the thread that commits has died, so the node cannot go on", exc_info=True)
            self._bus.on_death()
            self._stopping = True
            self._recover(StoreDown(f"The thread that commits has died: {error!r}."))

    def _turn(self) -> None:
        if time.monotonic() >= self._next_heartbeat:
            self._heartbeat()
        self._commit()
        for _ in range(len(self._jobs)):
            self._run_job(*self._jobs.popleft())
        if self._store.blobs.needs_sweeping():
            self._transact(lambda _: self._store.blobs.sweep())

    def _wait_for_work(self) -> bool:
        bus = self._bus
        with bus.lock:
            if self._pending and self._commit_due <= time.monotonic():
                # Workers that start only once this commit is on its way run beside the database, not before it.
                bus.tick(bus.clock.monotonic(), dispatch=False)
                self._owes_dispatch = True
                return True
            while True:
                now, real = bus.clock.monotonic(), time.monotonic()
                waits, self._owes_dispatch = [at - now for at in bus.tick(now)], False
                waits.append(self._next_heartbeat - real)
                if self._journal:
                    waits.append(self._journal_due - real)
                if self.next_timer is not None and bus.runs_stored:
                    waits.append(self.next_timer - bus.clock.time())
                if self._stopping and not (self._pending or self._jobs or self._journal):
                    return False
                if self._jobs or self._stopping:
                    return True
                if self._pending:
                    waits.append(self._commit_due - real)
                elif self.down:
                    waits = [self.down.retry_at - real]
                elif bus.surrendered or any(lane.appetite() for lane in bus.lanes.values()):
                    return True
                if min(waits) <= 0:
                    return True
                self._asleep = True
                bus.changed.notify_all()
                self._wake.wait(min(waits))
                self._asleep = False

    def _timer_is_due(self) -> bool:
        return self._bus.runs_stored and self.next_timer is not None and self.next_timer <= self._bus.clock.time()

    def _transact(
        self, work: Callable[[sa.Connection], Any], commit: AbstractContextManager[None] | None = None
    ) -> Any:
        membership = self._store.membership
        self.busy_since = self._bus.clock.monotonic()
        try:
            with membership.transaction(commit) as connection:
                result = work(connection)
        finally:
            self.busy_since = None
        if not membership.may_take:
            with self._bus.lock:
                self._next_heartbeat = min(self._next_heartbeat, time.monotonic() + _QUICK_HEARTBEAT)
        return result

    def _heartbeat(self) -> None:
        bus, store = self._bus, self._store
        with bus.lock:
            self._next_heartbeat = time.monotonic() + HEARTBEAT
            must_survey, self._must_survey = self._must_survey, False
            unleased = {key: lane for key, lane in bus.lanes.items() if lane.exclusive and not lane.leased}

        def taken() -> list[int]:
            with bus.lock:
                return [position for lane in bus.lanes.values() for position in lane.positions]

        def look_around(_: sa.Connection) -> tuple[bool, list[str], list[Lane], list[Row]]:
            afresh = store.membership.review(taken)
            # A node that has the store to itself knows of each exchange that is stored.
            channels = store.channels() if must_survey or afresh or store.membership.claimant else []
            leased = [lane for key, lane in unleased.items() if store.membership.lease(key)]
            return afresh, channels, leased, store.next_due()

        afresh, channels, leased, [(self.next_timer,)] = self._transact(look_around)
        with bus.lock:
            for lane in leased:
                lane.leased = True
            for lane in bus.lanes.values() if afresh else ():
                lane.rewind()
            bus.hear(channels)

    def _run_job(self, job: Callable[[sa.Connection], Any], future: Future[Any]) -> None:
        try:
            future.set_result(self._transact(job, crash_point("the commit of an operator's change")))
        except Exception as error:
            future.set_exception(error)
            if isinstance(error, StoreDown):
                raise

    def _commit(self) -> None:
        bus, store = self._bus, self._store
        with bus.lock:
            batch = self._next_batch()
            journal, self._journal = self._journal, []
            changes = [outcome.change for outcome in batch] + [Change(journal=journal)]
            refill = Refill(bus, changes)
        fire = self._timer_is_due()
        if not (batch or journal or refill.is_needed or fire):
            return self._note_up(wrote=False)

        def write(_: sa.Connection) -> list[Row]:
            now = bus.clock.time()
            if fire:
                changes.insert(0, store.fire_timers(now))
            store.write(changes, now)
            refill.ask([*chain.from_iterable(change.sends for change in changes if not change.repeat)], now)
            due = store.next_due() if fire or any(change.state for change in changes) else [(self.next_timer,)]
            if self._owes_dispatch:
                with bus.lock:
                    for lane in bus.lanes.values():
                        lane.dispatch()
            return due

        try:
            [(self.next_timer,)] = self._transact(write, _crash_point_for(batch, fire))
        except Exception as error:
            self._recover(error, batch)
            return None
        with bus.lock:
            for outcome in batch:
                self._land(outcome, None)
            if fire:
                bus.hear({send.channel for send in changes[0].sends})
            refill.deliver()
            self.commits += bool(batch or fire)
            bus.changed.notify_all()
        bus.observe([*chain.from_iterable(change.journal for change in changes)])
        return self._note_up(wrote=bool(batch))

    def _next_batch(self) -> list[Outcome]:
        batch: list[Outcome] = []
        steps, size, most = 0, 0, 1 if self._alone_for else _STEPS_PER_COMMIT
        while self._pending and ((steps < most and size < _BYTES_PER_COMMIT) or batch[-1].joins_next):
            batch.append(outcome := self._pending.popleft())
            steps, size = steps + outcome.steps, size + outcome.size
        self._alone_for = max(self._alone_for - steps, 0)
        return batch

    def _land(self, outcome: Outcome, error: Exception | None) -> None:
        if outcome.lane:
            outcome.lane.landed(outcome, committed=error is None)
        if outcome.key:
            self._bus.runner.keys.leave(outcome.key)
            if outcome.change.repeat:
                error = error or OutcomeUnknown("Another node took the same call at the same moment.")
        for call, result in outcome.replies:
            call.finish(OutcomeUnknown(f"{error} The outcome is unknown.") if error else result)
        if outcome.on_commit:
            outcome.error = error
            outcome.on_commit.set()

    def _note_up(self, *, wrote: bool) -> None:
        if self.down:
            # A full disk lets a transaction that writes nothing through.
            if not wrote:
                self._transact(lambda _: self._store.set_fact("recovered", self._bus.clock.time()))
            log.info("the store is up again")
            self.down = None

    def _recover(self, error: Exception, batch: list[Outcome] | None = None) -> None:
        """Drops all that was not committed for certain. What the store still holds is then read and run again."""
        bus, batch = self._bus, batch or []
        steps = sum(outcome.steps for outcome in batch)
        reason = fit_to_show(str(error), REASON_LIMIT)
        if not self.down:
            log.error("a commit failed: %s", reason, exc_info=not isinstance(error, StoreDown))
        with bus.lock:
            self.generation += 1
            self.down = self.down or Down(reason, bus.clock.time())
            self.down.failures += 1
            self.down.retry_at = time.monotonic() + min(outage_delay(self.down.failures - 1), HEARTBEAT)
            self._next_heartbeat, self._must_survey, self._alone_for = 0.0, True, 2 * steps
            self._store.membership.start_over()
            for lane in bus.lanes.values():
                lane.forget()
                lane.leased = not self._store.database.shared
            dropped, self._pending, self._journal = [*batch, *self._pending], deque(), []
            for outcome in dropped:
                self._land(outcome, StoreDown(reason))
            while self._jobs:
                self._jobs.popleft()[1].set_exception(StoreDown(reason))
            if steps == 1 and not isinstance(error, StoreDown):
                self._blame(batch[0], reason)

    def _blame(self, outcome: Outcome, reason: str) -> None:
        stored, lane = outcome.stored, outcome.lane
        if not stored and outcome.replies and (call := outcome.replies[-1][0]).root:
            stored, lane = call.root, call.chain[0]
        if stored and lane:
            binding = lane.binding
            blocks = binding.keeps_later_back(self._store.exchange_or_husk("", "|||", stored.body))
            reason = f"The store refused this step: {reason}"
            setback = Setback(stored.position, stored.attempts, reason, binding.name, held=True, blocks=blocks)
            self._pending.append(Outcome(Change(setback=setback)))
