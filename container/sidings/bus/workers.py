"""A pool of threads that grows only while its threads wait for something.

Python runs one thread at a time, so quick tasks are done soonest by one thread, one after the other.
"""

import logging
import threading
import time
from math import inf
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")

STALL = 0.01
"""When no task has begun for so many seconds, the one that runs is not quick after all."""
_IDLE_SECONDS = 10
log = logging.getLogger(__name__)


class Work(Protocol[T, R]):
    """Only `run` is called without the lock."""

    def has_tasks(self) -> bool: ...

    def take(self) -> tuple[T, bool] | None:
        """The next task, and whether it should be quick."""

    def run(self, task: T, /) -> R: ...

    def finish(self, task: T, result: R, /) -> None: ...


class WorkerPool(Generic[T, R]):
    """Its methods need the lock."""

    def __init__(self, name: str, lock: threading.Lock, work: Work[T, R]) -> None:
        self._name, self._lock, self._work = name, lock, work
        self._idle: list[threading.Condition] = []
        self._back_soon: set[threading.Condition] = set()
        """The workers that are looking for a task, or running a quick one. Each is known by its condition."""
        self._taken = 0
        self._alarm_at = inf
        self._alarm = threading.Condition(lock)
        self._is_closed = self._was_refused = False
        threading.Thread(target=self._watch, name=f"{name} alarm", daemon=True).start()

    def wake(self, *, surely: bool = False) -> None:
        """Sees to it that the tasks get a thread. `surely` is for a worker that is about to wait for one of them."""
        if not self._work.has_tasks():
            return
        if surely or not self._back_soon:
            self._add_worker()
        else:
            self.wake_in(STALL)

    def wake_in(self, seconds: float) -> None:
        if (at := time.monotonic() + seconds) < self._alarm_at:
            self._alarm_at = at
            self._alarm.notify()

    def close(self) -> None:
        self._is_closed = True
        for each in [self._alarm, *self._idle]:
            each.notify()

    def _watch(self) -> None:
        with self._lock:
            while not self._is_closed:
                taken, delay = self._taken, self._alarm_at - time.monotonic()
                if delay > 0 and self._alarm.wait(min(delay, threading.TIMEOUT_MAX)):
                    continue
                self._alarm_at = inf
                if self._taken == taken:
                    self._back_soon.clear()
                self.wake()

    def _add_worker(self) -> None:
        if self._idle:
            (worker := self._idle.pop()).notify()
        else:
            worker = threading.Condition(self._lock)
            try:
                threading.Thread(target=self._serve, args=(worker,), name=self._name, daemon=True).start()
            except RuntimeError as error:
                if not self._was_refused:
                    log.warning("work waits for a thread: %s. Raise the limit on the node's tasks.", error)
                self._was_refused = True
                return self.wake_in(STALL)
            self._was_refused = False
        return self._back_soon.add(worker)

    def _serve(self, me: threading.Condition) -> None:
        with self._lock:
            while not self._is_closed:
                if not self._run_one(me) and not self._rest(me):
                    return

    def _run_one(self, me: threading.Condition) -> bool:
        """False if this worker is not needed for now."""
        work = self._work
        if not (taken := work.take()):
            return False
        task, is_quick = taken
        self._taken += 1
        if is_quick:
            self._back_soon.add(me)
        else:
            self._back_soon.discard(me)
        if not is_quick or self._alarm_at - STALL > time.monotonic():
            self.wake()
        self._lock.release()
        try:
            result = work.run(task)
        finally:
            self._lock.acquire()
        self._back_soon.add(me)
        work.finish(task, result)
        return not is_quick or len(self._back_soon) == 1

    def _rest(self, me: threading.Condition) -> bool:
        """False if nobody needed it in time, and the thread should end."""
        self._back_soon.discard(me)
        self.wake()
        self._idle.append(me)
        me.wait(_IDLE_SECONDS)
        if me not in self._idle:
            return True
        self._idle.remove(me)
        return False
