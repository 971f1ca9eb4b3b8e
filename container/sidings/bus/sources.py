"""Has each consumer's `poll` called when it is due, and knows whether the consumer is down."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from math import inf
from queue import SimpleQueue
from typing import Any, TypeVar

from sidings.api import Consumer, Outage, Poll
from sidings.bus.binding import Binding
from sidings.bus.clock import Clock
from sidings.bus.journal import SUMMARY_LIMIT, fit_to_show
from sidings.bus.scheduler.work import Down, outage_delay
from sidings.bus.workers import WorkerPool

T = TypeVar("T")

_PAUSED = Poll(0.5)
log = logging.getLogger(__name__)


class _OwnThread:
    """Runs functions on one and the same thread if that is wanted, and else on the caller's."""

    def __init__(self, name: str, is_wanted: bool) -> None:
        self._requests: SimpleQueue[tuple[Callable[[], Any], Future[Any], bool]] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True) if is_wanted else None

    def run(self, function: Callable[[], T], *, is_last: bool = False) -> T:
        if self._thread is None:
            return function()
        if self._thread.ident is None:
            self._thread.start()
        self._requests.put((function, future := Future[T](), is_last))
        return future.result()

    def _serve(self) -> None:
        is_last = False
        while not is_last:
            function, future, is_last = self._requests.get()
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)


class Source:
    """When `on_demand`, it polls only on `request`: for `run --once`, and for tests on a fake clock."""

    def __init__(self, poller: Poller, binding: Binding, consumer: Consumer[Any], *, on_demand: bool) -> None:
        self._poller, self.binding, self.consumer, self.on_demand = poller, binding, consumer, on_demand
        self.thread = _OwnThread(binding.name, consumer.keeps_thread and type(consumer).poll is not Consumer.poll)
        self.last: Poll | None = None
        self.down: Down | None = None
        self.asked = self.answered = 0
        self.polling_since: float | None = None
        self.is_stopped = False

    def start(self) -> None:
        self._poller.start(self)

    def stop(self, patience: float) -> None:
        self._poller.stop(self, patience)

    def wake(self) -> None:
        if not self.on_demand:
            self.request()

    def request(self) -> Callable[[], object]:
        """Asks for a poll, and returns a function that waits for it."""
        return self._poller.request(self)


class Poller:
    """All sources share its threads, and a source polls on one at a time."""

    def __init__(self, clock: Clock, is_paused: Callable[[str], bool], why_closed: Callable[[], str | None]) -> None:
        self._clock, self._is_paused, self._why_closed = clock, is_paused, why_closed
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._due: dict[Source, float] = {}
        self._polling: set[Source] = set()
        self._workers = WorkerPool("source", self._lock, self)

    def start(self, source: Source) -> None:
        with self._lock:
            self._schedule(source, inf if source.on_demand else 0)

    def request(self, source: Source) -> Callable[[], object]:
        with self._lock:
            source.asked = ticket = source.asked + 1
            if source in self._due:
                self._schedule(source, 0)

        def wait() -> None:
            with self._lock:
                self._changed.wait_for(lambda: source.answered >= ticket or source.is_stopped)

        return wait

    def stop(self, source: Source, patience: float) -> None:
        """Stops the consumer once its last poll has ended, and waits so many seconds for that."""
        with self._lock:
            was_stopped, source.is_stopped = source.is_stopped, True
            if not was_stopped and source not in self._polling:
                self._schedule(source, 0)
            self._changed.notify_all()
            self._changed.wait_for(lambda: source not in self._polling and source not in self._due, patience)

    def close(self) -> None:
        with self._lock:
            self._workers.close()

    def stuck(self) -> list[tuple[str, float]]:
        with self._lock:
            now = self._clock.monotonic()
            ages = [(each.binding, now - (each.polling_since or now)) for each in self._polling]
        return [(binding.name, age) for binding, age in ages if age >= binding.stuck_after]

    # For the workers. All but `run` are called under the lock.

    def has_tasks(self) -> bool:
        delay = min(self._due.values(), default=inf) - time.monotonic()
        if delay > 0:
            self._workers.wake_in(delay)
        return delay <= 0

    def take(self) -> tuple[tuple[Source, int, bool], bool] | None:
        if not self.has_tasks():
            return None
        source = min(self._due, key=self._due.__getitem__)
        del self._due[source]
        self._polling.add(source)
        source.polling_since = self._clock.monotonic()
        return (source, source.asked, source.is_stopped), True

    def run(self, task: tuple[Source, int, bool]) -> Poll | None:
        source, _, stops = task
        if not stops:
            return self._poll(source)
        try:
            source.thread.run(source.consumer.stop, is_last=True)
        except BaseException:
            log.exception("%s did not stop cleanly", source.binding.name)
        return None

    def finish(self, task: tuple[Source, int, bool], result: Poll | None) -> None:
        source, ticket, has_stopped = task
        source.answered = ticket
        self._polling.remove(source)
        if not has_stopped:
            source.last = result
            self._schedule(source, result.again_in if result and not source.on_demand else inf)
        self._changed.notify_all()

    def _schedule(self, source: Source, delay: float) -> None:
        is_wanted = source.is_stopped or source.asked > source.answered
        self._due[source] = min(self._due.get(source, inf), time.monotonic() + (0 if is_wanted else delay))
        self._workers.wake()

    def _poll(self, source: Source) -> Poll | None:
        name = source.binding.name
        if self._is_paused(source.binding.address.key):
            source.down = None
            return _PAUSED
        try:
            if reason := self._why_closed():
                raise Outage(reason)
            result = source.thread.run(source.consumer.poll)
        except BaseException as error:
            foreseen = isinstance(error, Outage)
            reason = fit_to_show(str(error) if foreseen else f"{type(error).__name__}: {error}", SUMMARY_LIMIT)
            if source.down is None:
                log.warning("%s is down: %s", name, reason, exc_info=not foreseen)
            down = source.down = source.down or Down(reason, self._clock.time())
            down.reason, down.failures = reason, down.failures + 1
            return Poll(max(outage_delay(down.failures), getattr(error, "retry_after", 0)))
        if source.down:
            log.info("%s is up again", name)
            source.down = None
        return result
