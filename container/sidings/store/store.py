"""Opens a store, and reads and writes what the bus needs of it."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from sidings.api import Address, Exchange, Message, import_extra, redact
from sidings.exchange.exchange import new_id
from sidings.exchange.message import Blob
from sidings.store import changes
from sidings.store.blobs import Blobs, FileBlobs, TableBlobs
from sidings.store.changes import Change, Outgoing
from sidings.store.codec import DAMAGE, Codec, order_column
from sidings.store.database import Database, Row, StoreError
from sidings.store.membership import Alone, Member
from sidings.store.sqlite import Sqlite
from sidings.store.taking import Wanted, claim_next, read_next
from sidings.store.upgrade import upgrade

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

    def close(self) -> None:
        self.database.close()

    def write(self, batch: Sequence[Change], now: float) -> None:
        self.blobs.released.append(changes.write(self.database, batch, now))

    def take(self, wanted: Wanted) -> list[Row]:
        """Deferred, as the next two are."""
        claimant = self.membership.claimant
        return claim_next(self.database, wanted, claimant) if claimant else read_next(self.database, wanted)

    def last_position(self) -> list[Row]:
        """The sends of one `write` have consecutive positions, so this tells each of theirs."""
        return self.database.defer("SELECT coalesce(max(position), 0) FROM sidings_exchanges")

    def any_blocked(self, order_keys: Collection[str]) -> list[Row]:
        statement = "SELECT 1 FROM sidings_exchanges WHERE blocks AND order_key IN ({rows}) LIMIT 1"
        return self.database.defer_rows(statement, "text", [(key,) for key in order_keys])

    def exchange_or_husk(self, id: str, channel: str, body: bytes) -> Exchange:
        """For operators, who must be able to see and discard even a row that is damaged."""
        try:
            return self.codec.exchange(body)
        except DAMAGE:
            return Exchange(id, Address.of_channel(channel), Message(body, "application/octet-stream"))

    def release_blobs(self, holders: Sequence[str | None]) -> None:
        """For rows that were deleted other than by a step."""
        self.blobs.released.append(changes.release_blobs(self.database, [(each,) for each in holders if each]))

    def move_blobs(self, holder: str | None, blobs: Sequence[Blob]) -> str | None:
        """For a row whose body is rewritten. Returns its new holder."""
        self.release_blobs([holder])
        holder = new_id()
        changes.refer_to_blobs(self.database, list({(holder, blob.id) for blob in blobs}))
        return holder if blobs else None

    def channels(self) -> list[str]:
        return [channel for (channel,) in self.database.execute(_CHANNELS)]

    def fire_timers(self, now: float) -> Change:
        """The exchanges of the timers that are due. Each entry stays until its step, so it can still be cancelled."""
        due = "SELECT owner, key, value FROM sidings_state WHERE due <= ? ORDER BY due, key LIMIT ?"
        rows = self.database.execute(due, now, _TIMERS_PER_COMMIT)
        fired = "UPDATE sidings_state SET due = NULL WHERE (owner, key) IN ({rows})"
        self.database.defer_rows(fired, "text bytea", [row[:2] for row in rows])
        return Change(sends=[Outgoing.of(self.codec.exchange(value)) for _, _, value in rows])

    def next_due(self) -> list[Row]:
        """Deferred."""
        return self.database.defer("SELECT min(due) FROM sidings_state WHERE due IS NOT NULL")

    def count_crash(self, positions: Sequence[int]) -> None:
        statement = "UPDATE sidings_exchanges SET crashes = crashes + 1 WHERE position IN ({rows})"
        self.database.defer_rows(statement, "int8", [(each,) for each in positions])

    def first_outcome(self, key: str) -> list[bytes | None]:
        """Empty if no call had this key. The outcome is None while the reply is deferred."""
        return [each for (each,) in self.database.read("SELECT outcome FROM sidings_accepted WHERE key = ?", key)]

    def state_value(self, owner: str, key: bytes) -> bytes | None:
        rows = self.database.read("SELECT value FROM sidings_state WHERE owner = ? AND key = ?", owner, key)
        return rows[0][0] if rows else None

    def state_page(self, owner: str, start: bytes, end: bytes, count: int) -> list[tuple[bytes, bytes]]:
        statement = "SELECT key, value FROM sidings_state WHERE owner = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?"
        return self.database.read(statement, owner, start, end, count)

    def held_with_key(self, order_key: str) -> list[str]:
        query = "SELECT position, id FROM sidings_exchanges WHERE held_at IS NOT NULL AND order_key = ?"
        return [id for _, id in sorted(self.database.read(query, order_column(order_key)))]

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
        self.database.execute("DELETE FROM sidings_facts WHERE name = ?", name)
        if value is not None:
            self.database.execute("INSERT INTO sidings_facts VALUES (?, ?)", name, msgspec.json.encode(value).decode())
