"""Ends a wait on a server that has stopped answering and keeps its connection open, which TCP never notices."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

CONNECT_SECONDS = 10
QUIET_SECONDS = 20
"""After each such stretch of a wait, a new connection tells a busy server from a frozen one."""

_waits: set[_Wait] = set()
_started = threading.Lock()


class Watched:
    """Mixed into a driver's connection, which passes each wait on its socket through `watch`."""

    patience: float | None = None
    """The longest wait on a server that is alive. Outside a transaction it is None, and means `CONNECT_SECONDS`."""
    connect_again: Callable[[], Any] | None = None
    """Opens another connection to the same server."""
    given_up_after: int | None = None
    """The seconds of the wait that was ended. The driver knows only that its connection is lost."""
    fileno: Callable[[], int]

    def watch(self, call: Callable[..., T], *arguments: Any, **options: Any) -> T:
        if _started.acquire(blocking=False):
            threading.Thread(target=_keep_watch, name="sidings-databases", daemon=True).start()
        wait = _Wait(self)
        _waits.add(wait)
        try:
            return call(*arguments, **options)
        finally:
            _waits.discard(wait)


@dataclass(eq=False, slots=True)
class _Wait:
    connection: Watched
    seconds: int = 0
    """Counted, and not read from a clock, so that a pause of this process is not held against the server."""

    def end(self) -> None:
        # The driver may be closing the connection just now.
        with suppress(Exception):
            if self in _waits:
                self.connection.given_up_after = self.seconds
                with socket.socket(fileno=os.dup(self.connection.fileno())) as line:
                    line.shutdown(socket.SHUT_RDWR)

    def end_if_frozen(self) -> None:
        if self._new_connection_times_out() and self._new_connection_times_out():
            self.end()

    def _new_connection_times_out(self) -> bool:
        """A refusal, such as of one connection too many, is an answer."""
        start = time.monotonic()
        with suppress(Exception):
            if self in _waits and self.connection.connect_again:
                self.connection.connect_again().close()
            return False
        return time.monotonic() - start >= CONNECT_SECONDS


def _keep_watch() -> None:
    while True:
        time.sleep(1)
        for wait in _waits.copy():
            wait.seconds += 1
            if wait.seconds > (wait.connection.patience or CONNECT_SECONDS):
                wait.end()
            elif wait.seconds % QUIET_SECONDS == 0:
                threading.Thread(target=wait.end_if_frozen, name="sidings-databases-probe", daemon=True).start()
