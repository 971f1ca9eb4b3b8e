"""Decides whether an arriving exchange may keep the flow id that its site gave it."""

from collections.abc import Sequence

from sidings.api import JournalEntry
from sidings.bus.bus import Bus
from sidings.exchange.exchange import ALERT_FLOW
from sidings.store.changes import Change

_FLOW_LENGTH = 32
_BEGINNING = "SELECT place, summary, subject, origin FROM sidings_journal WHERE flow = ? ORDER BY position LIMIT 1"


def may_keep_flow(bus: Bus, arrival: JournalEntry, uncommitted: Sequence[Change]) -> bool:
    """A file's state is that of its flow. So a flow that is known here must have begun with the same site and file."""
    flow = arrival.flow
    if len(flow) != _FLOW_LENGTH or flow.startswith(ALERT_FLOW):
        return False
    beginnings = bus.store.database.read(_BEGINNING, flow) or [
        _whose(entry) for change in uncommitted for entry in change.journal if entry.flow == flow
    ]
    return not beginnings or tuple(beginnings[0]) == _whose(arrival)


def _whose(entry: JournalEntry) -> tuple[str | None, ...]:
    return entry.place, entry.summary, entry.subject, entry.origin
