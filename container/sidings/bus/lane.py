"""One endpoint's workers, and what they take up next."""

from __future__ import annotations

import logging
import threading
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from sidings.bus.binding import Binding
from sidings.bus.calls import PendingCall, Result
from sidings.bus.clock import outage_delay
from sidings.bus.crew import STALL, Crew, take_politely
from sidings.bus.turns import Turns
from sidings.bus.window import Window
from sidings.store.changes import Change, Stored

if TYPE_CHECKING:
    from sidings.bus.bus import Bus

WINDOW = 4096
WINDOW_BYTES = 16 * 2**20
# On a shared store a node claims about this much work at a time, and leaves the rest to the others.
_BITE_SECONDS = 0.1

log = logging.getLogger(__name__)


class Outcome(msgspec.Struct):
    """A step that has run, on its way to the commit."""

    change: Change
    lane: Lane | None = None
    stored: Stored | None = None
    replies: list[tuple[PendingCall, Result]] = []
    retry_in: float | None = None
    outage: str | None = None
    seconds: float = 0.0
    age: float = 0.0
    """How long ago its exchange was stored."""
    on_commit: threading.Event | None = None
    error: Exception | None = None
    """Why it was not committed, for whoever waits on `on_commit`."""
    size: int = 0
    """The bytes that it sends."""
    key: str = ""
    """That of its call, which is under way until this has landed."""
    retry_after: float = 0.0
    joins_next: bool = False
    """The one after it must be in the same commit."""

    @property
    def steps(self) -> int:
        return len(self.change.done) or 1

    def absorb(self, later: Outcome) -> bool:
        """Steps that only end an exchange and send others travel as one, which spares the pump a look at each."""
        own, other = self.change, later.change
        if not (self.lane is later.lane and own.done and other.done):
            return False
        if (
            self.replies
            or later.replies
            or later.key
            or other.outcomes
            or own.state
            or other.state
            or other.blob_holders_gone
        ):
            return False
        own.done += other.done
        own.sends += other.sends
        own.journal += other.journal
        self.size += later.size
        return True


@dataclass
class Down:
    reason: str
    since: float
    failures: int = 0
    retry_at: float = 0.0


class Lane:
    """Outlives a redeploy, which only swaps its binding. Its methods need the bus's lock."""

    def __init__(self, bus: Bus, binding: Binding) -> None:
        self._bus = bus
        self._crew = Crew(bus.lock, binding.name, self._run_next)
        self._turns = Turns(bus.lock, self.dispatch)
        self.binding = binding
        self.channels: list[str] = []
        self.blockers: list[str] = []
        """The channels in which a held exchange with a strict key keeps this lane's back."""
        self.cursor = 0
        self.more = False
        """The store may hold exchanges for it past the cursor."""
        self.takes_stored = True
        self.paused = False
        self.suspended = False
        self.leased = not bus.store.database.shared
        self.draining = False
        """It has dropped its window, and reads a new one once what is in flight has landed."""
        self.down: Down | None = None
        self.uncommitted_state: dict[bytes, Change] = {}
        """For each key, the latest change to it that is not committed."""

        self._window = Window()
        self._known: dict[int, int] = {}
        """The size of each exchange that was read and whose end is not committed, by position."""
        self._outages: Counter[int] = Counter()
        self._calls: defaultdict[int, deque[PendingCall]] = defaultdict(deque)
        self._running: defaultdict[int, int] = defaultdict(int)
        """By depth of nesting. Each depth has workers of its own, so a call never waits for its caller's."""
        self._busy = self._uncommitted = self._known_bytes = 0
        self._watched = False
        """Work waits for a thread, so the pump must tick soon, in case the busy one stalls."""

    @property
    def exclusive(self) -> bool:
        return self.binding.workers == 1

    @property
    def is_quiet(self) -> bool:
        return not self._busy and not self._uncommitted

    @property
    def is_flowing(self) -> bool:
        stopped = self.paused or self.suspended or self.draining or (not self.leased and self.binding.workers == 1)
        return self.takes_stored and not stopped and (self._bus.runs_stored or self.binding is self._bus.answers)

    @property
    def is_idle(self) -> bool:
        """Nothing more happens here until time passes or something comes in."""
        return self.is_quiet and not self.draining and not self._can_start_stored() and not self.appetite()

    @property
    def has_backlog(self) -> bool:
        return bool(self._window.ready)

    @property
    def awaits_retry(self) -> bool:
        return self.is_flowing and not self.down and any(not self._outages[entry[1]] for entry in self._window.delayed)

    @property
    def positions(self) -> list[int]:
        return list(self._known)

    def room(self) -> tuple[int, int]:
        """How many more exchanges, and bytes, it can hold now."""
        store = self._bus.store
        if not (self.is_flowing and store.membership.may_take):
            return 0, 0
        count = WINDOW - len(self._known)
        if store.database.shared:
            bite = int(self.binding.workers * max(_BITE_SECONDS / max(self._crew.step_seconds, 1e-5), 1))
            count = min(count, bite - len(self._window.ready))
        return count, WINDOW_BYTES - self._known_bytes

    def appetite(self) -> tuple[int, int] | None:
        """How much to read from the store now. It leaves room, so that the next lanes can be handed all it sends."""
        if not (self.more and self.channels):
            return None
        count, size = self.room()
        count = min(count, WINDOW // 2 - len(self._known))
        return (count, size) if count > 0 and size > 0 else None

    def fill(self, taken: list[Stored]) -> None:
        """Starts no worker: the pump chooses the moment."""
        if not self.is_flowing:
            self._bus.surrendered += [stored.position for stored in taken]
            self.rewind()
            return
        known, add = self._known, self._window.add
        for stored in taken:
            if stored.position not in known:
                known[stored.position] = size = len(stored.body)
                self._known_bytes += size
                add(stored)

    def rewind(self) -> None:
        self.cursor, self.more = 0, True

    def forget(self) -> None:
        self._give_back(self._window.contents())
        self._window = Window()
        self.draining = True

    def enqueue(self, call: PendingCall) -> None:
        waiting = self._calls[len(call.chain)]
        while waiting and not waiting[0].is_open:
            waiting.popleft()
        waiting.append(call)
        if self._crew.is_quick and self._turns.postpone():
            call.hurry = self._turns.hurry
        else:
            self.dispatch()

    def retire(self) -> None:
        self._crew.dismiss()

    def drop_calls(self) -> list[PendingCall]:
        """Returns those that never started."""
        calls = [call for waiting in self._calls.values() for call in waiting]
        self._calls.clear()
        return calls

    def tick(self, now: float, dispatch: bool) -> float | None:
        """Ends what waits on time or on quiet, and returns when to tick next."""
        if self.draining and self.is_quiet:
            self.draining = False
            self.uncommitted_state.clear()
            self._outages.clear()
            self.rewind()
        self._window.end_delays(now)
        if dispatch:
            self.dispatch()
        times = [entry[0] for entry in self._window.delayed[:1]]
        if self._watched:
            times.append(now + STALL)
        if self.down and self._window.ready and self.down.retry_at > now:
            times.append(self.down.retry_at)
        return min(times, default=None)

    def landed(self, outcome: Outcome, committed: bool) -> None:
        self._uncommitted -= outcome.steps
        change, stored = outcome.change, outcome.stored
        if committed:
            for key in change.state:
                if self.uncommitted_state.get(key) is change:
                    del self.uncommitted_state[key]
        if stored is None or (outcome.retry_in is not None and not self.draining):
            return
        for position in change.done or [stored.position]:
            self._known_bytes -= self._known.pop(position, 0)
            if self._outages:
                self._outages.pop(position, None)
        if outcome.retry_in is not None:
            self._bus.surrendered.append(stored.position)
        elif change.setback and change.setback.blocks and stored.order_key:
            # From now on the store keeps these back.
            self._give_back(list(self._window.behind.pop(stored.order_key, ())))

    def dispatch(self) -> None:
        if self._can_start_stored() or self._next_call():
            if not self._crew.muster(self._busy) and not self._watched:
                self._watched = True
                self._bus.pump.poke()
        else:
            self._watched = False

    def _give_back(self, dropped: list[Stored]) -> None:
        for stored in dropped:
            self._known_bytes -= self._known.pop(stored.position, 0)
            self._bus.surrendered.append(stored.position)

    def _has_room(self, depth: int) -> bool:
        workers = self.binding.workers
        return (self._busy if workers == 1 else self._running[depth]) < workers

    def _can_start_stored(self) -> bool:
        if not (self._window.ready and self.is_flowing and (not self._busy or self._has_room(0))):
            return False
        # While the outside is down, one exchange at a time finds out whether it is back.
        down = self.down
        return not down or (
            self._bus.retries_outages and not self._busy and down.retry_at <= self._bus.clock.monotonic()
        )

    def _next_call(self) -> PendingCall | None:
        for depth, waiting in self._calls.items():
            if waiting and self._has_room(depth):
                if self.exclusive and not self.leased:
                    return None
                if self.draining and (self.exclusive or not depth):
                    continue
                for call in waiting:
                    # A suspended lane still serves the steps that were suspended with it, so that they can finish.
                    if not self.suspended or any(caller.suspended for caller in call.chain):
                        return call
        return None

    def _run_next(self) -> bool:
        bus, binding = self._bus, self.binding
        work: PendingCall | Stored | None
        if self._calls and (work := self._next_call()):
            depth = len(work.chain)
            self._calls[depth].remove(work)
            if not work.begin():
                return True
        elif self._can_start_stored():
            depth, work = 0, self._window.least_tried(self._outages) if self.down else self._window.next()
            if work is None:
                return False
        else:
            return False

        self._busy += 1
        self._running[depth] += 1
        self._crew.step_begins()
        if not self._watched:
            self.dispatch()
        generation = bus.pump.generation
        bus.lock.release()
        try:
            outcome = bus.runner.run(self, binding, work)
        finally:
            take_politely(bus.lock)
            self._busy -= 1
            self._running[depth] -= 1
        self._finish(outcome)
        bus.pump.submit(outcome, generation)
        if self._turns.bell and not self._calls[0]:
            self._turns.end()
        return True

    def _finish(self, outcome: Outcome) -> None:
        self._uncommitted += 1
        stored, seconds = outcome.stored, outcome.seconds
        self._crew.step_took(seconds)
        if outcome.change.state:
            self.uncommitted_state.update(dict.fromkeys(outcome.change.state, outcome.change))
        if outcome.retry_in is None:
            self._bus.tally.latencies[self.binding.name].add(outcome.age if outcome.age > seconds else seconds)
        if outcome.outage or (self.down and outcome.change.journal):
            self._note_outage(outcome.outage, outcome.retry_after)
        if stored is None or self.draining:
            return
        if outcome.outage and outcome.retry_in is not None:
            self._outages[stored.position] += 1
            outcome.retry_in = outage_delay(self._outages[stored.position])
            if self._outages[stored.position] > 1:
                outcome.change.journal = []
        if outcome.retry_in is not None:
            forever = outcome.outage and not self._bus.retries_outages
            self._window.delay(stored, float("inf") if forever else self._bus.clock.monotonic() + outcome.retry_in)
        elif stored.order_key and not (outcome.change.setback and outcome.change.setback.blocks):
            self._window.pass_key_on(stored.order_key)

    def _note_outage(self, reason: str | None, retry_after: float) -> None:
        if reason is None:
            log.info("%s is up again", self.binding.name)
            self.down = None
            return
        if self.down is None:
            log.warning("%s is down: %s", self.binding.name, reason)
            self.down = Down(reason, self._bus.clock.time())
        self.down.reason = reason
        self.down.failures += 1
        self.down.retry_at = self._bus.clock.monotonic() + max(outage_delay(self.down.failures), retry_after)
