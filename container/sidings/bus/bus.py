"""The bus as the rest of the container uses it: a thin shell of threads around the scheduler."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import msgspec
import sqlalchemy as sa

from sidings.api import (
    Address,
    Answer,
    Endpoint,
    Message,
    NoProvider,
    OutcomeUnknown,
    Provider,
    Rejected,
    Settings,
    Step,
)
from sidings.bus.binding import INTERNAL, NO_UNIT, Binding
from sidings.bus.calls import PendingCall, from_answer
from sidings.bus.clock import Clock
from sidings.bus.committer import Committer
from sidings.bus.dispatcher import Dispatcher
from sidings.bus.endpoints import Endpoints
from sidings.bus.in_flight import InFlight
from sidings.bus.metrics import Metrics
from sidings.bus.registry import Registry
from sidings.bus.runner import Runner
from sidings.bus.scheduler.scheduler import Scheduler
from sidings.bus.scheduler.work import Down, Mode, Write
from sidings.bus.sources import Poller
from sidings.bus.step import StepServices
from sidings.bus.waking import postpone
from sidings.bus.workers import STALL, WorkerPool
from sidings.exchange.exchange import ReplyTo
from sidings.store.changes import Change, Outgoing
from sidings.store.database import StoreDown
from sidings.store.store import Store

T = TypeVar("T")
_LONGEST_TURN = 0.003
log = logging.getLogger(__name__)


class LaneStatus(NamedTuple):
    binding: Binding
    down: Down | None
    awaits_retry: bool


class Stuck(NamedTuple):
    endpoint: str
    what: str
    """What has made no progress, such as "a step"."""
    seconds: float


class Bus:
    """Any thread may call it. One lock guards the scheduler and the endpoints, and is never held during I/O."""

    def __init__(self, store: Store, clock: Clock, home: Path, home_id: str, *, retries_outages: bool = True) -> None:
        self.store, self.clock = store, clock
        self.intake_closed: str | None = None
        """Why sources may take nothing in for now."""
        self.metrics = Metrics()
        self.services = StepServices(store, clock, self.call)
        self.poller = Poller(clock, self.is_paused, lambda: self.intake_closed)
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._scheduler = Scheduler(retries_outages=retries_outages)
        self._endpoints = Endpoints(self._scheduler, shares_store=store.database.shared)
        self.registry = self._endpoints.registry
        self._in_flight = InFlight(home / "in-hand")
        self.committer = Committer(self._lock, self._scheduler, self._endpoints, self.services, self._on_change)
        runner = Runner(self.services, self.registry, self._in_flight)
        self._dispatcher = Dispatcher(
            self._scheduler,
            self._endpoints,
            runner,
            self.services,
            self.metrics,
            self.committer.notice_writes,
            self._changed.notify_all,
        )
        self._workers = WorkerPool("worker", self._lock, self._dispatcher)
        self.observers = self.committer.observers
        self.observers.append(self.metrics.observe)
        self._stopping = threading.Event()
        self.answers = Binding(_Answers(self.services), Address(f"{INTERNAL}node", home_id), "answers")
        self._endpoints.always = [self.answers.address.key]

    def start(self) -> None:
        self.committer.start()
        if crashed := self._in_flight.positions():
            self.write(lambda _: self.store.count_crash(crashed))
            self._in_flight.clear()
        if self.store.database.shared:
            self.activate([self.answers])
            listen = self.store.membership.listen
            threading.Thread(target=listen, args=(self._notified, self._stopping), name="listener", daemon=True).start()

    def deliver(self) -> None:
        """Until this, only calls run."""
        with self._lock:
            self._endpoints.delivers = True
            self._endpoints.revise_modes()
            self.committer.wake(thoroughly=True)

    def stop(self) -> None:
        """A step that is still running is cut off, and runs again at the next start."""
        keys = list(self._endpoints.bindings)
        self.suspend(keys, 1)
        self.deactivate(keys)
        self._stopping.set()
        self.committer.stop()
        self.poller.close()
        with self._lock:
            self._workers.close()
        self._in_flight.clear()
        with suppress(StoreDown), self.store.database.transaction():
            self.store.membership.leave()
            self.store.blobs.sweep()

    # Endpoints

    def activate(self, bindings: Iterable[Binding], *, takes_stored: bool = True) -> None:
        """Puts endpoints on the bus, or in the place of suspended ones with the same address."""
        with self._lock:
            for binding in bindings:
                key = self._endpoints.add(binding, Mode.RUNNING if takes_stored else Mode.CALLS_ONLY)
                self.registry.active[key] = binding.address
            self._reroute()

    def suspend(self, keys: Collection[str], patience: float) -> bool:
        """Starts no more steps at these endpoints, and waits for those that run, unless they are stuck."""
        with self._lock:
            lanes = [self._scheduler.lanes[key] for key in keys if key in self._scheduler.lanes]
            for lane in lanes:
                self._endpoints.set_mode(lane.key, Mode.SUSPENDED)

            def is_quiet() -> bool:
                for task, name, seconds in self._dispatcher.stuck():
                    if task.lane in keys:
                        log.warning("a step of %s has hung for %d s: it will run again", name, seconds)
                        self._scheduler.abandon(task)
                return all(lane.is_quiet for lane in lanes)

            self._workers.wake()
            self.committer.wake()
            return self._changed.wait_for(is_quiet, patience)

    def deactivate(self, keys: Collection[str]) -> None:
        """Takes suspended endpoints off the bus. Their exchanges and state stay in the store."""
        with self._lock:
            for key in keys:
                self.registry.active.pop(key, None)
                if binding := self._endpoints.bindings.get(key):
                    self._endpoints.set_mode(key, Mode.RETIRING)
                    for call in self._scheduler.drop_calls(key):
                        cast(PendingCall, call).finish(NoProvider(f"{binding.name} was shut down."))
            self._reroute()

    def pause(self, keys: Collection[str]) -> None:
        """Replaces the set of endpoints that are paused."""
        with self._lock:
            self._endpoints.paused = keys
            self._endpoints.revise_modes()
            self.committer.wake()

    def is_paused(self, key: str) -> bool:
        return key in self._endpoints.paused

    def reroute(self, change: Callable[[Registry], object]) -> None:
        with self._lock:
            change(self.registry)
            self._reroute()

    def link(self, endpoint_for: Callable[[Address], Binding] | None) -> None:
        """Has exchanges for an address that nothing here provides go to the endpoint that this makes."""
        with self._lock:
            self._endpoints.link = endpoint_for
            self._reroute()

    # Work

    @property
    def epoch(self) -> int:
        """Changes when a commit fails, and with it the node loses its leases."""
        return self._scheduler.epoch

    def commit(self, changes: Sequence[Change], epoch: int | None = None) -> None:
        """Commits changes that no step made, all or none. With an epoch, only if that has not ended."""
        if not changes:
            return
        ended: Future[Exception | None] = Future()
        size = sum(len(send.body) for change in changes for send in change.sends)
        with self._lock:
            self.committer.submit(
                Write(changes, size=size, on_end=ended.set_result), self.epoch if epoch is None else epoch
            )
        if error := ended.result():
            raise error

    def write(self, operation: Callable[[sa.Connection], T], *, rewind: bool = False) -> T:
        """Runs a function in a transaction of its own. Rewind if it lets held or blocked exchanges go."""

        def run(connection: sa.Connection) -> T:
            result = operation(connection)
            if rewind:
                with self._lock:
                    self._scheduler.rewind()
                    self.committer.wake(thoroughly=True)
            return result

        with self._lock:
            future = self.committer.operate(run)
        return future.result()

    def call(self, call: PendingCall) -> PendingCall:
        exchange, scheduler = call.exchange, self._scheduler
        with self._lock:
            if (key := self._endpoints.key_for(exchange.target.channel)) is None:
                call.finish(NoProvider(f"Nothing running provides {exchange.target}."))
                return call
            binding = self._endpoints.bindings[key]
            if self.is_paused(key) and not exchange.admin:
                call.finish(NoProvider(f"{binding.name} is paused."))
            elif binding.workers == 1 and key in call.chain:
                call.finish(Rejected(f"{binding.name} runs one step at a time, and cannot be called from its own."))
            elif binding.workers == 1 and not scheduler.has_lease(scheduler.lanes[key]):
                self._call_through_store(call, binding)
            else:
                call.on_consumer_fault = binding.endpoint.handle_fault
                call.partition = binding.series_and_partition(exchange)[1] if binding.has_series_or_partitions else ""
                scheduler.called(key, call)
                if not call.chain and scheduler.lanes[key].is_quick and postpone(self._give_workers_a_turn):
                    self._workers.wake_in(STALL)  # The caller may block its loop.
                else:
                    self._workers.wake(surely=bool(call.chain))
        return call

    # Questions

    def wait_until_idle(self, timeout: float | None = None, *, through_retries: bool = False) -> bool:
        """Until nothing more can happen without time passing, or without something coming in."""
        scheduler, committer = self._scheduler, self.committer

        def is_idle() -> bool:
            if committer.down and not scheduler.retries_outages:
                return True
            is_settled = committer.is_idle and scheduler.is_idle()
            return is_settled and not (through_retries and any(each.awaits_retry for each in scheduler.lanes.values()))

        with self._lock:
            committer.wake(thoroughly=True)
            return self._changed.wait_for(is_idle, timeout)

    def next_time(self) -> float:
        """When the next timer or retry is due, for a clock on which `time` and `monotonic` are the same."""
        with self._lock:
            timer, now = self.committer.next_timer, self.clock.monotonic()
            return min(self._scheduler.next_time(now), timer if timer > now else float("inf"))

    @property
    def lanes(self) -> dict[str, LaneStatus]:
        """By key, as they are now."""
        with self._lock:
            return {
                key: self._status(key) for key, lane in self._scheduler.lanes.items() if lane.mode is not Mode.RETIRING
            }

    def lane(self, key: str) -> LaneStatus | None:
        with self._lock:
            return self._status(key) if key in self._scheduler.lanes else None

    def lane_for(self, address: Address) -> LaneStatus | None:
        """The link's lanes too."""
        with self._lock:
            return self._status(key) if (key := self._endpoints.key_for(address.channel)) else None

    def binding_for(self, address: Address) -> Binding | None:
        with self._lock:
            return self._endpoints.bindings.get(self.registry.key_for(address) or "")

    @property
    def trouble(self) -> str:
        """Why nothing can be committed, if that is so."""
        down = self.committer.down
        return down.reason if down else ""

    def stuck(self) -> list[Stuck]:
        """What has made no progress for too long: for each endpoint, the oldest."""
        with self._lock:
            found = [Stuck(name, "a step", seconds) for _, name, seconds in self._dispatcher.stuck()]
        found += [Stuck(name, "a look for input", seconds) for name, seconds in self.poller.stuck()]
        began = self.committer.busy_since
        if began is not None and (seconds := self.clock.monotonic() - began) >= Endpoint.stuck_after:
            found.append(Stuck("store", "a commit", seconds))
        return list({each.endpoint: each for each in sorted(found, key=lambda each: each.seconds)}.values())

    def _give_workers_a_turn(self) -> None:
        """An event loop stands by while its quick calls run, or the two would trade the interpreter at each."""
        with self._lock:
            self._workers.wake()
            self._changed.wait_for(lambda: not self._scheduler.startable, _LONGEST_TURN)

    def _on_change(self) -> None:
        self._workers.wake()
        self._changed.notify_all()

    def _notified(self, channel: str) -> None:
        """Another node has stored something there. No channel means that a node has joined."""
        with self._lock:
            self._endpoints.stored([channel] if channel else [])
            self.committer.wake(thoroughly=not channel)

    def _reroute(self) -> None:
        self._endpoints.revise_routes()
        self.committer.wake(thoroughly=True)

    def _status(self, key: str) -> LaneStatus:
        lane = self._scheduler.lanes[key]
        return LaneStatus(self._endpoints.bindings[key], lane.down, lane.awaits_retry)

    def _call_through_store(self, call: PendingCall, binding: Binding) -> None:
        """Another node runs that endpoint."""
        request = msgspec.structs.replace(
            call.exchange,
            target=binding.own_address if self.registry.key_for(call.exchange.target) else call.exchange.target,
            reply_to=ReplyTo(self.answers.own_address, None),
            deadline=self.clock.time() + call.timeout,
        )
        call.begin()
        self.services.deferred_calls[call.id] = call

        def on_end(error: Exception | None) -> None:
            if error:
                call.finish(OutcomeUnknown(f"{error} The outcome is unknown."))

        self.committer.submit(Write([Change(sends=[Outgoing.of(request)])], on_end=on_end), self.epoch)


class _Answers(Provider[Settings]):
    """Hands the answers to calls that went through the store back to those who wait."""

    def __init__(self, services: StepServices) -> None:
        super().__init__(*NO_UNIT)
        self._services = services

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        if call := self._services.awaiting_answer(answer.request):
            call.finish(from_answer(answer, message))
