"""Gives a transaction a total deadline, which holds even when the server or the network falls silent."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from enum import Enum, auto
from typing import Generic, TypeVar

import sqlalchemy as sa

from sidings.api import Outage, OutcomeUnknown, Rejected, crash_point
from sidings_components.sql.dialects import stopping_at
from sidings_kit.databases.connections import Database

T = TypeVar("T")


class Late(Rejected):
    """The statements ran past the deadline, and will never be committed."""


class _Phase(Enum):
    CONNECTING = auto()
    RUNNING = auto()
    COMMITTING = auto()


class TimedTransaction(Generic[T]):
    """It runs on a thread of its own, because no driver can be made to return from every kind of wait."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database, self._seconds = database, seconds
        self._deadline = time.monotonic() + seconds
        self._phase = _Phase.CONNECTING
        self._lock = threading.Lock()

    def run(self, prepare: Callable[[], None], work: Callable[[sa.Connection], T]) -> T:
        future: Future[T] = Future()

        def transact() -> None:
            try:
                prepare()
                future.set_result(self._database.transact(lambda connection: self._attempt(connection, work)))
            except BaseException as error:
                future.set_exception(error if time.monotonic() < self._deadline else self._lateness())

        threading.Thread(target=transact, name=self._database.name, daemon=True).start()
        while not future.done() and (remaining := self._deadline - time.monotonic()) > 0:
            wait([future], remaining)
        if future.done():
            return future.result()
        raise self._lateness()

    def _attempt(self, connection: sa.Connection, work: Callable[[sa.Connection], T]) -> T:
        self._enter(_Phase.RUNNING)
        with stopping_at(connection, self._deadline):
            result = work(connection)
        self._enter(_Phase.COMMITTING)
        with crash_point("the commit of SQL statements"):
            connection.commit()
        return result

    def _enter(self, phase: _Phase) -> None:
        """The phase stands still from the deadline on, so what `_lateness` says of it stays true."""
        with self._lock:
            if time.monotonic() >= self._deadline:
                raise TimeoutError
            self._phase = phase

    def _lateness(self) -> Exception:
        name, seconds = self._database.name, f"{self._seconds:g} s"
        with self._lock:
            phase = self._phase
        if phase is _Phase.CONNECTING:
            return Outage(f"{name} was not ready for work within {seconds}.")
        if phase is _Phase.RUNNING:
            return Late(f"{name} took longer than {seconds}, and nothing was committed. Retry, or raise the timeout.")
        return OutcomeUnknown(f"{name} did not confirm the commit within {seconds}: outcome unknown.")
