"""Decides whether an arriving exchange may keep the flow id that its site gave it."""

from collections.abc import Sequence

from sidings.api import JournalEntry
from sidings.bus.bus import Bus
from sidings.exchange.exchange import ALERT_FLOW
from sidings.store.changes import Change

_FLOW_LENGTH = 32


def may_keep_flow(bus: Bus, arrival: JournalEntry, uncommitted: Sequence[Change]) -> bool:
    """A file's state is that of its flow. So a flow that is known here must have begun with the same site and file."""
    flow = arrival.flow
    if len(flow) != _FLOW_LENGTH or flow.startswith(ALERT_FLOW):
        return False
    pending = (entry for change in uncommitted for entry in change.journal if entry.flow == flow)
    first = bus.store.first_entry(flow) or next(pending, None)
    return first is None or _whose(first) == _whose(arrival)


def _whose(entry: JournalEntry) -> tuple[str | None, ...]:
    return entry.place, entry.summary, entry.subject, entry.origin
