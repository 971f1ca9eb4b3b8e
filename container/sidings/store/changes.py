"""What a step does to the store, and the handful of statements that write many steps at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import sqlalchemy as sa

from sidings.api import Exchange, JournalEntry
from sidings.exchange.exchange import derived_id, new_id
from sidings.exchange.message import Blob
from sidings.store import tables
from sidings.store.codec import encode, order_column
from sidings.store.database import Column, Database, Row
from sidings.store.search import search_text

_SEND_TYPES = dict.fromkeys(("id", "flow", "channel", "order_key", "reason", "place", "blob_holder"), "text")
_SEND_TYPES |= {"blocks": "bool", "body": "bytea", "search_text": "text"}
_EXCHANGE_TYPES = {"stored_at": "float8", "held_at": "float8"} | _SEND_TYPES
_JOURNAL_TYPES = dict.fromkeys(JournalEntry._fields, "text") | {"time": "float8", "seconds": "float8"}
_columns_of_send = attrgetter(*_SEND_TYPES)


class Stored(msgspec.Struct, gc=False):
    """An exchange as the store holds it. Each try decodes the body afresh."""

    position: int
    order_key: str | None
    stored_at: float
    attempts: int
    crashes: int
    blob_holder: str | None
    body: bytes


class Outgoing(msgspec.Struct, gc=False):
    """An exchange to be stored. With a reason, it is held from the start."""

    id: str
    flow: str
    channel: str
    order_key: str | None
    body: bytes
    blobs: list[Blob]
    reason: str | None
    place: str | None
    blocks: bool
    blob_holder: str | None = None
    """Set when it is written."""
    search_text: str | None = None

    @classmethod
    def of(cls, exchange: Exchange, reason: str | None = None, place: str | None = None) -> Outgoing:
        body, blobs = encode(exchange)
        order_key = order_column(exchange.order_key) if exchange.order_key else None
        blocks = exchange.strict and bool(reason)
        send = cls(exchange.id, exchange.flow, exchange.target.channel, order_key, body, blobs, reason, place, blocks)
        if reason:
            send.search_text = search_text(body, place, reason)
        return send


class Entry(msgspec.Struct):
    """A value of the state, or a timer."""

    value: bytes
    blobs: list[Blob]
    due: float | None = None


class Setback(msgspec.Struct):
    """A failed try, after which the exchange stays in the store."""

    position: int
    attempts: int
    reason: str
    place: str
    held: bool = False
    blocks: bool = False
    needs_confirmation: bool = False
    details: str | None = None
    """`Rejected.details`, as JSON."""


class Change(msgspec.Struct):
    done: list[int] = []
    """The positions of the exchanges that it ends."""
    blob_holders_gone: tuple[str, ...] = ()
    setback: Setback | None = None
    sends: list[Outgoing] = []
    owner: str = ""
    state: dict[bytes, Entry | None] = {}
    journal: list[JournalEntry] = []
    key: str | None = None
    """Recorded with the change. If it was known, `repeat` is set, and the sends are dropped unless `is_new`."""
    is_new: bool = False
    repeat: bool = False
    outcomes: dict[str, Entry] = {}
    """What calls came to, by their keys."""
    facts: dict[str, Any] = {}
    """By name. None removes one."""

    def end(self, stored: Stored) -> None:
        self.done.append(stored.position)
        if stored.blob_holder:
            self.blob_holders_gone += (stored.blob_holder,)


def write(database: Database, changes: Sequence[Change], now: float) -> list[Row]:
    """Deferred, in the open transaction. Returns the blobs that lose a reference."""
    _mark_repeats(database, [change for change in changes if change.key], now)
    done: list[int] = []
    sends: list[Outgoing] = []
    journal: list[JournalEntry] = []
    state: dict[tuple[str, bytes], Entry | None] = {}
    outcomes: dict[str, Entry] = {}
    holders_gone: list[Row] = []
    references: list[Row] = []

    for change in changes:
        done += change.done
        if change.blob_holders_gone:
            holders_gone += zip(change.blob_holders_gone)
        if change.setback:
            _write_setback(database, change.setback, now)
        if change.state:
            state.update(((change.owner, key), entry) for key, entry in change.state.items())
        if change.repeat:
            change.journal = [entry._replace(outcome="dropped as a repeat") for entry in change.journal[:1]]
        else:
            sends += change.sends
            outcomes |= change.outcomes
        journal += change.journal

    for send in sends:
        if send.blobs:
            send.blob_holder = new_id()
            references += {(send.blob_holder, blob.id) for blob in send.blobs}
    for (owner, key), entry in state.items():
        holder = state_holder(owner, key)
        holders_gone.append((holder,))
        if entry:
            references += {(holder, blob.id) for blob in entry.blobs}

    references += {(key, blob.id) for key, entry in outcomes.items() for blob in entry.blobs}

    run = database.defer_rows
    facts = {name: value for change in changes if change.facts for name, value in change.facts.items()}
    run("DELETE FROM sidings_facts WHERE name IN ({rows})", "text", [(name,) for name in facts])
    kept = [(name, msgspec.json.encode(value).decode()) for name, value in facts.items() if value is not None]
    run("INSERT INTO sidings_facts (name, value) {rows}", "text text", kept)
    run(
        "INSERT INTO sidings_accepted (key, time, outcome) {rows}"
        " ON CONFLICT (key) DO UPDATE SET outcome = excluded.outcome",
        "text float8 bytea",
        [(key, now, entry.value) for key, entry in outcomes.items()],
    )
    if done:
        statement = f"DELETE FROM sidings_exchanges WHERE position {database.among.format('{rows}')}"
        database.defer_columns(statement, "int8", [done])
    if sends:
        _insert(database, tables.exchanges, _EXCHANGE_TYPES, _exchange_columns(sends, now))
    if journal:
        _insert(database, tables.journal, _JOURNAL_TYPES, zip(*journal, strict=True))
    run(
        "DELETE FROM sidings_state WHERE (owner, key) IN ({rows})",
        "text bytea",
        [place for place, entry in state.items() if entry is None],
    )
    run(
        "INSERT INTO sidings_state (owner, key, due, value) {rows}"
        " ON CONFLICT (owner, key) DO UPDATE SET due = excluded.due, value = excluded.value",
        "text bytea float8 bytea",
        [(*place, entry.due, entry.value) for place, entry in state.items() if entry],
    )
    released = release_blobs(database, holders_gone)
    refer_to_blobs(database, references)
    return released


def state_holder(owner: str, key: bytes) -> str:
    """The name under which a state entry refers to its blobs."""
    return derived_id(owner, key.hex())


def release_blobs(database: Database, holders: Sequence[Row]) -> list[Row]:
    statement = "DELETE FROM sidings_blob_references WHERE holder IN ({rows}) RETURNING blob"
    return database.defer_rows(statement, "text", holders)


def refer_to_blobs(database: Database, references: Sequence[Row]) -> None:
    database.defer_rows(
        "INSERT INTO sidings_blob_references (holder, blob) {rows} ON CONFLICT DO NOTHING", "text text", references
    )


def _mark_repeats(database: Database, keyed: Sequence[Change], now: float) -> None:
    statement = "INSERT INTO sidings_accepted (key, time) {rows} ON CONFLICT DO NOTHING RETURNING key"
    fresh = {key for (key,) in database.execute_rows(statement, "text float8", [(each.key, now) for each in keyed])}
    for change in keyed:
        change.repeat = change.key not in fresh and not change.is_new
        fresh.discard(change.key)


def _exchange_columns(sends: Sequence[Outgoing], now: float) -> Iterator[Column]:
    yield [now] * len(sends)
    yield [now if send.reason else None for send in sends]
    yield from zip(*map(_columns_of_send, sends), strict=True)


def _insert(database: Database, table: sa.Table, types: Mapping[str, str], columns: Iterable[Column]) -> None:
    """An empty value costs as much to send as any, so a column with nothing else is left to its default."""
    required = _required_columns(table)
    given = {name: column for name, column in zip(types, columns, strict=True) if name in required or any(column)}
    statement = f"INSERT INTO {table.name} ({', '.join(given)}) {{rows}}"
    database.defer_columns(statement, " ".join([types[name] for name in given]), list(given.values()))


@cache
def _required_columns(table: sa.Table) -> set[str]:
    return {column.name for column in table.columns if not (column.nullable or column.server_default)}


def _write_setback(database: Database, setback: Setback, now: float) -> None:
    database.defer(
        "UPDATE sidings_exchanges SET crashes = 0, attempts = ?, reason = ?, place = ?, held_at = ?, blocks = ?,"
        " needs_confirmation = ?, details = ?, claimant = CASE WHEN ? THEN NULL ELSE claimant END WHERE position = ?",
        setback.attempts,
        setback.reason,
        setback.place,
        now if setback.held else None,
        setback.blocks,
        setback.needs_confirmation,
        setback.details,
        setback.held,
        setback.position,
    )
    if setback.held:
        for (body,) in database.execute("SELECT body FROM sidings_exchanges WHERE position = ?", setback.position):
            text = search_text(body, setback.place, setback.reason, setback.details)
            database.defer("UPDATE sidings_exchanges SET search_text = ? WHERE position = ?", text, setback.position)
