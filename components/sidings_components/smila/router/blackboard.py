"""The blackboard, in the router's state. Its keys and values are a stored format."""

from __future__ import annotations

from datetime import timedelta
from hashlib import sha256

import msgspec

from sidings.api import Key, Message, Step
from sidings_components.smila.blackboard import TICKET, VERSION, Changes, Release


class BlackboardEntry(msgspec.Struct, frozen=True):
    version: str
    record: Message


class Ticket(msgspec.Struct, frozen=True):
    record_id: str
    record: Message


def _record_key(record_id: str) -> Key:
    # An id is often a URL, which can be longer than a key.
    return "record", sha256(record_id.encode()).hexdigest()


class Blackboard:
    def __init__(self, step: Step, ticket_life: timedelta) -> None:
        self._step = step
        self._ticket_life = ticket_life

    def fetch(self, record_id: str, ticket: str = "") -> Message | None:
        """The record of that ticket, which then has the property `TICKET`, or else the record as it is now."""
        if ticket and (kept := self._step.state.get(("ticket", ticket), Ticket)) and kept.record_id == record_id:
            return kept.record.with_properties({TICKET: ticket})
        entry = self._step.state.get(_record_key(record_id), BlackboardEntry)
        return entry.record.with_properties({VERSION: entry.version}) if entry else None

    def apply(self, changes: Changes) -> None:
        state, key = self._step.state, _record_key(changes.record_id)
        if changes.basis is None or changes.basis == self._version(key):
            if changes.deletes:
                state.delete(key)
            elif changes.record:
                state.put(key, BlackboardEntry(changes.version, changes.record))
        for ticket, record in changes.tickets.items():
            state.put(("ticket", ticket), Ticket(changes.record_id, record))
            self._step.set_timer(ticket, self._step.now + self._ticket_life)
        changes.send(self._step)

    def save(self, changes: Changes) -> None:
        """A listener's changes. It asks again if it was cut off before its own commit, and they count once."""
        key = ("saved", changes.exchange, _record_key(changes.record_id)[1])
        if self._step.state.get(key, bool) is None:
            self._step.state.put(key, True)
            self.apply(changes)

    def release(self, release: Release) -> None:
        if release.ticket:
            self._step.state.delete(("ticket", release.ticket))
            self._step.cancel_timer(release.ticket)
        if release.saved:
            for key, _ in list(self._step.state.scan(("saved", release.saved), bool)):
                self._step.state.delete(key)

    def _version(self, key: Key) -> str:
        entry = self._step.state.get(key, BlackboardEntry)
        return entry.version if entry else ""
