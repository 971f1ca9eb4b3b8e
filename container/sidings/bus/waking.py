"""Lets a coroutine wait for a thread. All waits on a loop share one timer, and many wake-ups one interruption."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

Wait = asyncio.Future[None]
# So many waits that end together cost one look at all of them.
_TIMER_GRAIN = 0.01


class _Waits:
    def __init__(self) -> None:
        self._deadlines: dict[Wait, float] = {}
        self._alarm_at = math.inf
        self._ended: deque[Wait] = deque()
        self._is_announced = False
        self.postponed: set[Callable[[], object]] = set()

    def run_postponed(self) -> None:
        while self.postponed:
            self.postponed.pop()()

    def add(self, wait: Wait, deadline: float) -> None:
        self._deadlines[wait] = deadline
        if deadline < self._alarm_at:
            self._set_alarm(wait.get_loop(), deadline)

    def end(self, wait: Wait) -> None:
        """From any thread."""
        self._ended.append(wait)
        if not self._is_announced:
            self._is_announced = True
            with suppress(RuntimeError):  # The loop has closed.
                wait.get_loop().call_soon_threadsafe(self._wake_the_ended)

    def _wake_the_ended(self) -> None:
        self._is_announced = False
        while self._ended:
            self._wake(self._ended.popleft())

    def _wake(self, wait: Wait) -> None:
        self._deadlines.pop(wait, None)
        if not wait.done():
            wait.set_result(None)

    def _set_alarm(self, loop: asyncio.AbstractEventLoop, at: float) -> None:
        self._alarm_at = at
        loop.call_later(max(at - time.monotonic(), _TIMER_GRAIN), self._ring, loop, at)

    def _ring(self, loop: asyncio.AbstractEventLoop, at: float) -> None:
        if at != self._alarm_at:
            return  # An earlier alarm has taken its place.
        self._alarm_at, now = math.inf, time.monotonic()
        for wait in [wait for wait, deadline in self._deadlines.items() if deadline <= now]:
            self._wake(wait)
        if self._deadlines:
            self._set_alarm(loop, min(self._deadlines.values()))


_waits: dict[asyncio.AbstractEventLoop, _Waits] = {}


def _waits_on(loop: asyncio.AbstractEventLoop) -> _Waits:
    if waits := _waits.get(loop):
        return waits
    # Weak keys would not do: a wait that never ended refers to its loop.
    for other in list(_waits):
        if other.is_closed():
            _waits.pop(other, None)
    return _waits.setdefault(loop, _Waits())


def postpone(action: Callable[[], object]) -> bool:
    """Has the caller's event loop do it once, after all that the loop has ready. False if there is no loop."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return False
    waits = _waits_on(loop)
    if not waits.postponed:
        loop.call_soon(waits.run_postponed)
    waits.postponed.add(action)
    return True


def wait_for_thread(arrange: Callable[[Callable[[], object]], bool], deadline: float) -> Wait | None:
    """`arrange` is given the function that ends the wait, and returns False if there is nothing to wait for."""
    loop = asyncio.get_running_loop()
    wait = loop.create_future()
    waits = _waits_on(loop)
    if not arrange(partial(waits.end, wait)):
        return None
    waits.add(wait, deadline)
    return wait
