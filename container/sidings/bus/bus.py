"""The bus as the rest of the container uses it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

import msgspec
import sqlalchemy as sa

from sidings.api import Address, Answer, JournalEntry, Message, NoProvider, Provider, Rejected, Settings, Step
from sidings.bus.binding import INTERNAL, NO_UNIT, Binding
from sidings.bus.calls import PendingCall, from_answer
from sidings.bus.clock import Clock
from sidings.bus.in_hand import InHand
from sidings.bus.lane import Lane, Outcome
from sidings.bus.pump import Pump
from sidings.bus.registry import Registry
from sidings.bus.routes import Routes
from sidings.bus.runner import Runner
from sidings.bus.tally import Tally
from sidings.exchange.address import QUEUES
from sidings.exchange.exchange import ReplyTo
from sidings.store.changes import Change, Outgoing
from sidings.store.database import StoreDown
from sidings.store.store import Store

T = TypeVar("T")
log = logging.getLogger(__name__)


class Stuck(NamedTuple):
    endpoint: str
    what: str
    """What has made no progress, such as "a step"."""
    seconds: float


class Bus:
    def __init__(self, store: Store, clock: Clock, home: Path, home_id: str) -> None:
        self.store, self.clock = store, clock
        self.runs_stored = False
        """Until `deliver`, only calls run."""
        self.site = ""
        """The node's name, if it has a link."""
        self.retries_outages = True
        self.intake_closed: str | None = None
        """Why sources may take nothing in for now."""
        self.on_death: Callable[[], object] = lambda: None
        """Called if the thread that commits dies."""
        self.polling: dict[Binding, float] = {}
        """The sources that are in a poll, and since when."""
        self.lock = threading.Lock()
        self.changed = threading.Condition(self.lock)
        self.registry = Registry()
        self.lanes: dict[str, Lane] = {}
        self.surrendered: list[int] = []
        """The positions that lanes have given back. The next commit ends their claims, before it makes any."""
        self.tally = Tally()
        self.observers: list[Callable[[Sequence[JournalEntry]], None]] = [self.tally.observe]
        self.link: Callable[[Address], Binding] | None = None
        """Makes the endpoint that takes exchanges for an address to another site. Set it with `reroute`."""
        self.in_hand = InHand(home / "in-hand")
        self.runner = Runner(self)
        self.pump = Pump(self)
        self.routes = Routes(self.lanes, self._resolve)
        self._leaving: set[str] = set()
        """A lane stays, with its lease, until its last step ends, so that a successor cannot run beside that step."""
        self._paused: Collection[str] = ()
        self._awaited: WeakValueDictionary[str, PendingCall] = WeakValueDictionary()
        self._stopping = threading.Event()
        self.answers = Binding(_Answers(self), Address(f"{INTERNAL}node", home_id), "answers")

    def start(self) -> None:
        self.pump.start()
        if crashed := self.in_hand.positions():
            self.write(lambda _: self.store.count_crash(crashed))
            self.in_hand.clear()
        if self.store.database.shared:
            self.activate([self.answers])
            threading.Thread(
                target=self.store.membership.listen, args=(self._hear, self._stopping), daemon=True
            ).start()

    def deliver(self) -> None:
        with self.lock:
            self.runs_stored = True
            self.pump.poke(thoroughly=True)

    def stop(self) -> None:
        """A step that is still running is cut off, and runs again at the next start."""
        keys = list(self.lanes)
        self.suspend(keys, 1)
        self.deactivate(keys)
        self._stopping.set()
        self.pump.stop()
        self.in_hand.clear()
        with suppress(StoreDown), self.store.database.transaction():
            self.store.membership.leave()
            self.store.blobs.sweep()

    # Endpoints

    def activate(self, bindings: Iterable[Binding], *, takes_stored: bool = True) -> None:
        """Puts endpoints on the bus, or in the place of suspended ones with the same address."""
        with self.lock:
            for binding in bindings:
                lane = self._lane(binding)
                lane.binding, lane.suspended, lane.down = binding, False, None
                lane.takes_stored = takes_stored
                lane.rewind()
                self._leaving.discard(binding.address.key)
                self.registry.active[binding.address.key] = binding.address
            self._reroute()

    def suspend(self, keys: Collection[str], patience: float) -> bool:
        """Starts no more steps at these endpoints, and waits for those in hand. Calls wait for `activate`."""
        with self.lock:
            lanes = [self.lanes[key] for key in keys if key in self.lanes]
            for lane in lanes:
                lane.suspended = True
            self.pump.poke()
            is_quiet = self.changed.wait_for(lambda: all(lane.is_quiet for lane in lanes), patience)
            for lane in lanes if is_quiet else ():
                lane.forget()
            return is_quiet

    def deactivate(self, keys: Collection[str]) -> None:
        """Takes suspended endpoints off the bus. Their exchanges and state stay in the store."""
        with self.lock:
            for key in keys:
                self.registry.active.pop(key, None)
                if lane := self.lanes.get(key):
                    lane.forget()
                    self._leaving.add(key)
                    for call in lane.drop_calls():
                        call.finish(NoProvider(f"{lane.binding.name} was shut down."))
            self._retire_quiet_lanes()
            self._reroute()

    def pause(self, keys: Collection[str]) -> None:
        """Replaces the set of endpoints that are paused."""
        with self.lock:
            self._paused = keys
            for key, lane in self.lanes.items():
                if lane.paused != (key in keys):
                    lane.paused = key in keys
                    lane.forget()
            self.pump.poke()

    def is_paused(self, key: str) -> bool:
        return key in self._paused

    def reroute(self, change: Callable[[Registry], object]) -> None:
        with self.lock:
            change(self.registry)
            self._reroute()

    # Work

    def commit(self, changes: Sequence[Change], generation: int | None = None) -> None:
        """Commits changes that no step made, all or none. With a generation, only if no lease was lost since."""
        outcomes = [Outcome(change, joins_next=True) for change in changes]
        if not outcomes:
            return
        landed = threading.Event()
        outcomes[-1].on_commit, outcomes[-1].joins_next = landed, False
        with self.lock:
            for outcome in outcomes:
                self.pump.submit(outcome, self.pump.generation if generation is None else generation)
        landed.wait()
        if error := outcomes[-1].error:
            raise error

    def call(self, call: PendingCall) -> PendingCall:
        target = call.exchange.target
        with self.lock:
            lane = self.routes.lane_of(target.channel)
            if lane is None or (lane.paused and not call.exchange.admin):
                call.finish(
                    NoProvider(f"{lane.binding.name} is paused." if lane else f"Nothing running provides {target}.")
                )
            elif lane.exclusive and lane in call.chain:
                call.finish(
                    Rejected(f"{lane.binding.name} runs one step at a time, and cannot be called from its own.")
                )
            elif lane.exclusive and not lane.leased:
                self._call_through_store(call, lane)
            else:
                call.on_consumer_fault = lane.binding.endpoint.handle_fault
                lane.enqueue(call)
        return call

    def expect_answer(self, call: PendingCall) -> None:
        self._awaited[call.id] = call

    def awaiting_answer(self, id: str) -> PendingCall | None:
        call = self._awaited.get(id)
        return call if call and call.is_open else None

    def write(self, job: Callable[[sa.Connection], T], *, rewind: bool = False) -> T:
        """Runs a function in a transaction of its own. Rewind if it lets held or blocked exchanges go."""

        def run(connection: sa.Connection) -> T:
            result = job(connection)
            if rewind:
                with self.lock:
                    for lane in self.lanes.values():
                        lane.rewind()
                    self.pump.poke(thoroughly=True)
            return result

        with self.lock:
            future = self.pump.run_job(run)
        return cast(T, future.result())

    def wait_until_idle(self, timeout: float | None = None, *, through_retries: bool = False) -> bool:
        def idle() -> bool:
            lanes = self.lanes.values()
            if self.pump.down and not self.retries_outages:
                return True
            settled = self.pump.is_idle and not self.pump.down and all(lane.is_idle for lane in lanes)
            return settled and not (through_retries and any(lane.awaits_retry for lane in lanes))

        with self.lock:
            self.pump.poke(thoroughly=True)
            return self.changed.wait_for(idle, timeout)

    @property
    def trouble(self) -> str:
        """Why nothing can be committed, if that is so."""
        down = self.pump.down
        return down.reason if down else ""

    def stuck(self) -> list[Stuck]:
        """What has made no progress for too long: for each endpoint, the oldest."""
        now, found = self.clock.monotonic(), {}
        waits = [(binding, "a step", step.last_progress) for step, binding in list(self.runner.running.items())]
        waits += [(binding, "a look for input", since) for binding, since in list(self.polling.items())]
        for binding, what, since in sorted(waits, key=lambda each: each[2], reverse=True):
            if now - since >= max(binding.endpoint.stuck_after, binding.settings.seconds):
                found[binding.name] = Stuck(binding.name, what, now - since)
        if (began := self.pump.busy_since) is not None and now - began >= Provider.stuck_after:
            found["store"] = Stuck("store", "a commit", now - began)
        return list(found.values())

    def binding_for(self, address: Address) -> Binding | None:
        with self.lock:
            lane = self.routes.lane_of(address.channel) if self.registry.key_for(address) else None
            return lane.binding if lane else None

    def lane_for(self, address: Address) -> Lane | None:
        """As `binding_for`, and the link's lanes too."""
        with self.lock:
            return self.routes.lane_of(address.channel)

    # For the pump, which holds the lock.

    def hear(self, channels: Iterable[str]) -> None:
        for channel in channels:
            if lane := self.routes.lane_of(channel):
                lane.more = True

    def tick(self, now: float, *, dispatch: bool = True) -> list[float]:
        """Between commits only. Returns the times at which lanes have something to do."""
        if self._leaving:
            self._retire_quiet_lanes()
        times = [at for lane in self.lanes.values() if (at := lane.tick(now, dispatch)) is not None]
        self.routes.finish_moves()
        return times

    def observe(self, entries: Sequence[JournalEntry]) -> None:
        for observer in self.observers if entries else ():
            try:
                observer(entries)
            except Exception:
                log.exception("an observer failed")

    def _hear(self, channel: str) -> None:
        with self.lock:
            self.hear([channel] if channel else [])
            self.pump.poke(thoroughly=not channel)

    def _lane(self, binding: Binding) -> Lane:
        key = binding.address.key
        if key not in self.lanes:
            self.lanes[key] = Lane(self, binding)
            self.lanes[key].paused = key in self._paused
        return self.lanes[key]

    def _resolve(self, channel: str) -> Lane | None:
        address = Address.of_channel(channel)
        if key := self.registry.key_for(address):
            if key == address.key and address.service == QUEUES:
                return self._lane(Binding(Provider(*NO_UNIT), address, str(address)))
            return self.lanes.get(key)
        if self.link and (remote := self.registry.elsewhere(address)):
            return self._lane(self.link(remote))
        return None

    def _reroute(self) -> None:
        self.routes.revise()
        self.pump.poke(thoroughly=True)

    def _retire_quiet_lanes(self) -> None:
        for key in [key for key in self._leaving if self.lanes[key].is_quiet]:
            self._leaving.remove(key)
            self.lanes.pop(key).retire()
            self.pump.run_job(partial(self._end_lease, key))

    def _end_lease(self, key: str, _: sa.Connection) -> None:
        if key not in self.lanes:
            self.store.membership.end_lease(key)

    def _call_through_store(self, call: PendingCall, lane: Lane) -> None:
        """Another node runs that endpoint."""
        request = msgspec.structs.replace(
            call.exchange,
            target=lane.binding.own_address if self.registry.key_for(call.exchange.target) else call.exchange.target,
            reply_to=ReplyTo(self.answers.own_address, None),
            deadline=self.clock.time() + call.timeout,
        )
        call.begin()
        self.expect_answer(call)
        self.pump.submit(Outcome(Change(sends=[Outgoing.of(request)])), self.pump.generation)


class _Answers(Provider[Settings]):
    """Hands the answers to calls that went through the store back to those who wait."""

    def __init__(self, bus: Bus) -> None:
        super().__init__(*NO_UNIT)
        self._bus = bus

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        if call := self._bus.awaiting_answer(answer.request):
            call.finish(from_answer(answer, message))
