"""What a step or a source does to the store, as data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import msgspec

from sidings.api import Attachment, Exchange, JournalEntry
from sidings.exchange.message import Blob
from sidings.store.audit import AuditEntry
from sidings.store.codec import encode, order_column

_NOTHING: Mapping[Any, Any] = MappingProxyType({})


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

    @classmethod
    def of(cls, exchange: Exchange, reason: str | None = None, place: str | None = None) -> Outgoing:
        body, blobs = encode(exchange)
        order_key = order_column(exchange.order_key) if exchange.order_key else None
        blocks = exchange.strict and bool(reason)
        return cls(exchange.id, exchange.flow, exchange.target.channel, order_key, body, blobs, reason, place, blocks)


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


class Keeping(msgspec.Struct):
    """A file to keep. Without `file`, it gives one that is kept a new receipt and notes."""

    owner: str
    id: str
    receipt: str
    notes: str
    file: Attachment | None = None
    flow: str = ""
    origin: str = ""
    days: int = 0


class Change(msgspec.Struct, gc=False):
    done: Stored | None = None
    """The exchange that it ends."""
    setback: Setback | None = None
    sends: Sequence[Outgoing] = ()
    journal: list[JournalEntry] = []
    outcomes: Mapping[str, Entry] = _NOTHING
    """What calls came to, by their keys."""
    superseded: Sequence[tuple[str, str]] = ()
    """The ids of the held exchanges that it discards, each with the reason."""
    owner: str = ""
    state: Mapping[bytes, Entry | None] = _NOTHING
    facts: Mapping[str, Any] = _NOTHING
    """By name. None removes one."""
    keepings: Sequence[Keeping] = ()
    audit: Sequence[AuditEntry] = ()
    key: str | None = None
    """Recorded with the change. If it was known, `repeat` is set, and the sends are dropped unless `is_new`."""
    is_new: bool = False
    repeat: bool = False
