"""Ends a wait that a library would let last for ever."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable


class Deadline:
    """Calls `abort` from another thread if the block goes for so many seconds without `renew`."""

    def __init__(self, seconds: float, abort: Callable[[], None]) -> None:
        self._seconds = seconds
        self._abort = abort
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="deadline", daemon=True)
        self.has_passed = False

    def __enter__(self) -> Deadline:
        self.renew()
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self.has_passed:
            self._watcher.join()

    def renew(self) -> None:
        self._due = time.monotonic() + self._seconds

    def _watch(self) -> None:
        while not self._ended.wait(self._due - time.monotonic()):
            if time.monotonic() >= self._due:
                self.has_passed = True
                self._abort()
                return
