"""The store's operations by name, each with its SQL. A result is there when the call returns."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from itertools import starmap
from math import inf
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from sidings.api import Address, Exchange, JournalEntry, Message, import_extra, redact
from sidings.exchange.exchange import new_id
from sidings.exchange.message import Blob
from sidings.store.blobs import Blobs, FileBlobs, TableBlobs
from sidings.store.changes import Change, Outgoing, Stored
from sidings.store.codec import DAMAGE, Codec, order_column
from sidings.store.database import Database, Row, StoreDown, StoreError
from sidings.store.kept_files import KeptFiles
from sidings.store.membership import Alone, Member
from sidings.store.sqlite import Sqlite
from sidings.store.taking import ANY_BLOCKS, CLAIM_ON_POSTGRESQL, READ_ON_POSTGRESQL, READ_ON_SQLITE
from sidings.store.upgrade import upgrade
from sidings.store.writing import Writer

_TIMERS_PER_COMMIT = 1000
# Skips along the index, so that a long backlog costs nothing.
_CHANNELS = """
    WITH RECURSIVE found(channel) AS (
        SELECT (SELECT channel FROM sidings_exchanges WHERE held_at IS NULL ORDER BY channel LIMIT 1)
        UNION ALL
        SELECT (SELECT channel FROM sidings_exchanges WHERE held_at IS NULL AND channel > found.channel
                ORDER BY channel LIMIT 1)
        FROM found WHERE channel IS NOT NULL)
    SELECT channel FROM found WHERE channel IS NOT NULL"""


def open_database(url: str, directory: Path) -> Database:
    try:
        parsed = sa.make_url(url.removeprefix("jdbc:"))
    except (sa.exc.ArgumentError, ValueError):
        raise StoreError("SIDINGS_STORE is not a URL. Write sqlite:///FILE or postgresql://HOST/DATABASE.") from None
    if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return Sqlite(directory / str(parsed.database))
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        import_extra("psycopg", "postgresql")
        from sidings.store.postgresql import Postgresql

        return Postgresql(parsed)
    raise StoreError(f"The store must be a SQLite file or PostgreSQL, and SIDINGS_STORE is {redact(url)}.")


class Store:
    """Methods that write need the writer's open transaction, which the bus lends with `Bus.write`."""

    def __init__(self, database: Database, home_id: str, node_name: str) -> None:
        self.database = database
        try:
            upgrade(database)
            with database.transaction():
                first_id = json.dumps(new_id())
                database.execute("INSERT INTO sidings_facts VALUES ('id', ?) ON CONFLICT DO NOTHING", first_id)
        except sa.exc.DBAPIError as error:
            database.close()
            raise StoreError(f"The store cannot be opened: {error.orig}") from error
        except BaseException:
            database.close()
            raise
        self.id: str = self.fact("id")
        self.blobs: Blobs
        if isinstance(database, Sqlite):
            self.blobs = FileBlobs(database, database.path.with_suffix(".attachments"))
            self.membership = Alone(database)
        else:
            self.blobs = TableBlobs(database)
            self.membership = Member(database, home_id, node_name)
        self.codec = Codec(self.blobs)
        self.kept_files = KeptFiles(database, self.blobs, self.codec)
        self._writer = Writer(database, self.blobs)
        self._timers_wanted: tuple[str, float] = ("", inf)

    def close(self) -> None:
        self.database.close()

    # Exchanges

    def write(self, changes: Sequence[Change], now: float, taken: Collection[str] = ()) -> dict[str, list[Stored]]:
        """Returns what now waits in the channels that are `taken`. It is claimed as it is written."""
        return self._writer.write(changes, now, dict.fromkeys(taken, self.membership.claimant))

    def take(
        self,
        channels: list[str],
        blockers: list[str],
        except_keys: list[str],
        after: int,
        most: int,
        size: int,
        written: list[Stored] | None,
    ) -> tuple[list[Stored], int]:
        """A lane's next exchanges, and the position up to which it has now looked.

        If `written` is all there is, that spares the query, unless a held exchange may keep some of it back.
        """
        run, lists = self.database.execute, (channels, blockers, except_keys)
        if not self.membership.may_take:
            return [], after
        if written and not (any(each.order_key for each in written) and run(ANY_BLOCKS)):
            return written, written[-1].position
        if self.membership.claimant:
            rows = run(CLAIM_ON_POSTGRESQL, *lists, self.membership.claimant, most, size)
        elif isinstance(self.database, Sqlite):
            values = [json.dumps(each, ensure_ascii=False) for each in (blockers, except_keys)]
            rows = self.database.first_rows(READ_ON_SQLITE, [(each, *values, after) for each in channels], most, size)
        else:
            rows = run(READ_ON_POSTGRESQL, *lists, after, most, size)
        rows.sort()
        # Whatever is blocked then lies behind the cursor, and costs nothing until a rewind.
        last = rows[-1][0] if rows else run("SELECT max(position) FROM sidings_exchanges")[0][0]
        return list(starmap(Stored, rows)), max(last or 0, after)

    def body(self, position: int) -> bytes:
        for (body,) in self.database.read("SELECT body FROM sidings_exchanges WHERE position = ?", position):
            return bytes(body)
        raise StoreDown("Another node has taken this exchange over.")

    def exchange_or_placeholder(self, body: bytes, id: str = "", channel: str = "|||") -> Exchange:
        """For operators, who must be able to see and discard even a row that is damaged."""
        try:
            return self.codec.exchange(body)
        except DAMAGE:
            return Exchange(id, Address.of_channel(channel), Message(body, "application/octet-stream"))

    def move_blobs(self, holder: str | None, blobs: Sequence[Blob]) -> str | None:
        """For a row whose body is rewritten. Returns its new holder."""
        self.blobs.release([holder])
        self.blobs.refer([(holder := new_id(), blobs)])
        return holder if blobs else None

    def held_with_key(self, order_key: str) -> list[str]:
        query = "SELECT position, id FROM sidings_exchanges WHERE held_at IS NOT NULL AND order_key = ?"
        return [id for _, id in sorted(self.database.read(query, order_column(order_key)))]

    def held_at(self, place: str) -> list[Exchange]:
        query = "SELECT position, id, channel, body FROM sidings_exchanges WHERE held_at IS NOT NULL AND place = ?"
        rows = sorted(self.database.read(query, place))
        return [self.exchange_or_placeholder(body, id, channel) for _, id, channel, body in rows]

    def count_crash(self, positions: Sequence[int]) -> None:
        statement = "UPDATE sidings_exchanges SET crashes = crashes + 1 WHERE position IN ({rows})"
        self.database.execute_rows(statement, "int8", list(zip(positions)))

    def channels(self) -> list[str]:
        return [channel for (channel,) in self.database.execute(_CHANNELS)]

    # Timers

    def postpone_timers(self, owners: str, after: float) -> None:
        """Leaves for another run the timers that fall due after this time, of the owners whose names begin so."""
        self._timers_wanted = owners, after

    def fire_timers(self, now: float) -> Change:
        """The exchanges of the timers that are due. Each entry stays until its step, so it can still be cancelled."""
        rows = self._next_timers(now, _TIMERS_PER_COMMIT, "due, key")
        fired = "UPDATE sidings_state SET due = NULL WHERE (owner, key) IN ({rows})"
        self.database.execute_rows(fired, "text bytea", [(owner, key) for _, owner, key, _ in rows])
        return Change(sends=[self._timer(value) for *_, value in rows])

    def _timer(self, value: bytes) -> Outgoing:
        try:
            return Outgoing.of(self.codec.exchange(value))
        except DAMAGE as error:
            return Outgoing.of(self.exchange_or_placeholder(value, new_id()), f"Damaged in the store: {error}", "store")

    def next_due(self) -> float:
        # Not by key too: that would sort all the timers that share the first time.
        return min((float(due) for due, *_ in self._next_timers(inf, 1, "due")), default=inf)

    def _next_timers(self, until: float, most: int, order: str) -> list[Row]:
        query = f"""SELECT due, owner, key, value FROM sidings_state
            WHERE due <= ? AND (substr(owner, 1, ?) <> ? OR due <= ?) ORDER BY {order} LIMIT ?"""
        owners, after = self._timers_wanted
        return self.database.execute(query, until, len(owners), owners, after, most)

    # Keys, and the journal

    def first_outcome(self, key: str) -> list[bytes | None]:
        """Empty if the key is not known. The outcome is None for an offer, and while a call's reply is deferred."""
        return [each for (each,) in self.database.read("SELECT outcome FROM sidings_accepted WHERE key = ?", key)]

    def prune_keys(self, before: float, most: int) -> int:
        statement = """DELETE FROM sidings_accepted
            WHERE key IN (SELECT key FROM sidings_accepted WHERE time < ? LIMIT ?) RETURNING key, outcome IS NOT NULL"""
        pruned = self.database.execute(statement, before, most)
        self.blobs.release([key for key, has_outcome in pruned if has_outcome])
        return len(pruned)

    def prune_journal(self, before: float, latest: float, most: int) -> int:
        """Its time has no index. Its oldest rows are its first, but for those that a wrong clock put past `latest`."""
        statement = """DELETE FROM sidings_journal WHERE time < ?
            AND position IN (SELECT position FROM sidings_journal WHERE time <= ? ORDER BY position LIMIT ?)
            RETURNING 1"""
        return len(self.database.execute(statement, before, latest, most))

    # State and facts

    def state_value(self, owner: str, key: bytes) -> bytes | None:
        rows = self.database.read("SELECT value FROM sidings_state WHERE owner = ? AND key = ?", owner, key)
        return rows[0][0] if rows else None

    def state_page(self, owner: str, start: bytes, end: bytes, count: int) -> list[tuple[bytes, bytes]]:
        statement = "SELECT key, value FROM sidings_state WHERE owner = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?"
        return self.database.read(statement, owner, start, end, count)

    def stamp(self, now: float, count: int) -> int:
        last = self.database.execute("SELECT value FROM sidings_facts WHERE name = 'stamp'")
        first = max(int(now * 1e6), int(last[0][0]) + 1 if last else 0)
        self.set_fact("stamp", first + count - 1)
        return first

    def fact(self, name: str) -> Any:
        rows = self.database.read("SELECT value FROM sidings_facts WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def facts(self, prefix: str) -> dict[str, Any]:
        """Those whose names begin so, by the rest of the name."""
        rows = self.database.read(
            "SELECT name, value FROM sidings_facts WHERE substr(name, 1, ?) = ?", len(prefix), prefix
        )
        return {name.removeprefix(prefix): json.loads(value) for name, value in sorted(rows)}

    def set_fact(self, name: str, value: Any) -> None:
        """None removes it."""
        self._writer.set_facts({name: value})

    def set_fact_once(self, name: str, value: Any) -> None:
        """Of several nodes that set it, the first wins."""
        self.database.execute("INSERT INTO sidings_facts VALUES (?, ?) ON CONFLICT DO NOTHING", name, json.dumps(value))

    # For the link

    def knows_key(self, key: str) -> bool:
        return bool(self.database.read("SELECT 1 FROM sidings_accepted WHERE key = ?", key))

    def first_entry(self, flow: str) -> JournalEntry | None:
        query = """SELECT time, flow, exchange, cause, place, outcome, summary, seconds, subject, origin
            FROM sidings_journal WHERE flow = ? ORDER BY position LIMIT 1"""
        return next(starmap(JournalEntry, self.database.read(query, flow)), None)

    def first_subject(self, flow: str) -> tuple[float, str] | None:
        """When the flow's file was taken in, and its name."""
        query = """SELECT time, subject FROM sidings_journal
            WHERE flow = ? AND subject IS NOT NULL ORDER BY position LIMIT 1"""
        return next(iter(self.database.read(query, flow)), None)

    def count_waiting(self) -> dict[str, int]:
        """By channel."""
        query = "SELECT channel, count(*) FROM sidings_exchanges WHERE held_at IS NULL GROUP BY channel"
        return dict(self.database.read(query))

    def count_held(self) -> int:
        return int(self.database.read("SELECT count(*) FROM sidings_exchanges WHERE held_at IS NOT NULL")[0][0])
