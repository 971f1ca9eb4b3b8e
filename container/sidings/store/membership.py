"""How nodes that share a store divide its work: claims on exchanges, leases on names, and fencing."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy as sa

from sidings.exchange.exchange import new_id
from sidings.store.database import Database, StoreDown

HEARTBEAT = 1.0
SILENCE_LIMIT = 8.0
_NOW = "date_part('epoch', clock_timestamp())"
_OWN_ROW = f"SELECT has_company, seen < {_NOW} - 2 FROM sidings_nodes WHERE instance = ?"
_TAKEN_OVER = "This node's work was taken over: it was silent too long, or a copy of its home is running."

log = logging.getLogger(__name__)


class Fenced(StoreDown):
    """The others took this node for dead, and took over its work."""


class Alone:
    """The only node that its store can have. The methods run in the writer's transaction."""

    claimant: str | None = None
    """The name under which it claims what it takes. A node that has the store to itself needs none."""
    may_take = True

    def __init__(self, database: Database) -> None:
        self._database = database

    def transaction(self, commit: AbstractContextManager[None] | None) -> AbstractContextManager[sa.Connection]:
        return self._database.transaction(commit)

    def review(self, taken: Callable[[], Sequence[int]]) -> None:
        """At each heartbeat, with the positions that the lanes hold."""

    def start_over(self) -> None: ...

    def leave(self) -> None: ...

    def release(self, positions: Sequence[int]) -> None: ...

    def announce(self, channels: Iterable[str]) -> None: ...

    def listen(self, hear: Callable[[str], None], stopping: threading.Event) -> None: ...

    def lease(self, name: str) -> bool:
        return True

    def end_lease(self, name: str) -> None: ...


class Member(Alone):
    """One of the nodes on a PostgreSQL store. Every transaction begins by proving that it still is one.

    A node that is alone on the store skips claiming, because a claim costs a second write of the row. A node that
    joins says so in the others' rows, and takes nothing until the sole one has claimed what it holds, or has been
    expelled.
    """

    def __init__(self, database: Database, home: str, name: str) -> None:
        super().__init__(database)
        self._home, self._name = home, name
        self.start_over()

    def start_over(self) -> None:
        """Gives up every claim and lease, by joining anew."""
        self._instance, self._joined = new_id(), False
        self.claimant, self.may_take = self._instance, False

    @contextmanager
    def transaction(self, commit: AbstractContextManager[None] | None) -> Iterator[sa.Connection]:
        with self._database.transaction(commit) as connection:
            if not self._joined:
                self._join()
            if not (own := self._database.execute(_OWN_ROW, self._instance)):
                raise Fenced(_TAKEN_OVER)
            [(has_company, is_late)] = own
            if is_late:
                self._database.execute(f"UPDATE sidings_nodes SET seen = {_NOW} WHERE instance = ?", self._instance)
            if has_company and not self.claimant:
                self.may_take = False
            yield connection
        self._joined = True

    def review(self, taken: Callable[[], Sequence[int]]) -> None:
        run = self._database.execute
        for name in self._expel(f"instance <> ? AND seen < {_NOW} - ?", self._instance, SILENCE_LIMIT):
            log.warning("node %s has been silent for %d s: its work goes to the others", name, SILENCE_LIMIT)
        others = run("SELECT is_sole FROM sidings_nodes WHERE instance <> ?", self._instance)
        if others and not self.claimant:
            claim = "UPDATE sidings_exchanges SET claimant = ? WHERE position = ANY(?::int8[]) AND held_at IS NULL"
            run(claim, self._instance, list(taken()))
        elif self.claimant and not others:
            # While it is alone it releases nothing, and a claim left over would hide its row once it claims again.
            self._release_all(self._instance)
        alive = f"UPDATE sidings_nodes SET seen = {_NOW}, is_sole = ?, has_company = false WHERE instance = ?"
        self._database.execute(alive, not others, self._instance)
        self.claimant = self._instance if others else None
        self.may_take = not any(is_sole for (is_sole,) in others)

    def leave(self) -> None:
        self._expel("home = ?", self._home)

    def _join(self) -> None:
        self.leave()
        self._database.execute("UPDATE sidings_nodes SET has_company = true")
        join = f"INSERT INTO sidings_nodes VALUES (?, ?, ?, {_NOW}, false, false)"
        self._database.execute(join, self._instance, self._home, self._name)
        self.announce([""])

    def _expel(self, condition: str, *values: Any) -> list[str]:
        gone = self._database.execute(f"DELETE FROM sidings_nodes WHERE {condition} RETURNING instance, name", *values)
        for instance, _ in gone:
            self._release_all(instance)
        return [name for _, name in gone]

    def _release_all(self, instance: str) -> None:
        self._database.execute("UPDATE sidings_exchanges SET claimant = NULL WHERE claimant = ?", instance)

    def lease(self, name: str) -> bool:
        self._database.execute("INSERT INTO sidings_leases VALUES (?, ?) ON CONFLICT DO NOTHING", name, self._instance)
        is_ours = "SELECT 1 FROM sidings_leases WHERE name = ? AND holder = ?"
        return bool(self._database.execute(is_ours, name, self._instance))

    def end_lease(self, name: str) -> None:
        self._database.execute("DELETE FROM sidings_leases WHERE name = ? AND holder = ?", name, self._instance)

    def release(self, positions: Sequence[int]) -> None:
        if positions and self.claimant:
            statement = "UPDATE sidings_exchanges SET claimant = NULL WHERE position = ANY(?::int8[]) AND claimant = ?"
            self._database.execute(statement, list(positions), self._instance)

    def announce(self, channels: Iterable[str]) -> None:
        """An empty name says that this node has joined."""
        statement = "SELECT pg_notify('sidings', note) FROM ({rows}) AS notes(note)"
        notes = [(self._home + channel[:1900],) for channel in set(channels)] if self.claimant else []
        self._database.execute_rows(statement, "text", notes)

    def listen(self, hear: Callable[[str], None], stopping: threading.Event) -> None:
        """Passes on what other nodes announce. It only cuts the delay: each heartbeat looks for work too."""
        while not stopping.is_set():
            try:
                with self._database.connect() as connection:
                    driver: Any = connection.connection.driver_connection
                    connection.detach()
                    driver.execute("LISTEN sidings")
                    while not stopping.is_set():
                        for notice in driver.notifies(timeout=0.2):
                            if not notice.payload.startswith(self._home):
                                hear(notice.payload[len(self._home) :])
            except StoreDown:
                stopping.wait(HEARTBEAT)
