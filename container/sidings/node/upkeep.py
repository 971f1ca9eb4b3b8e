"""The chores that let a node run for years: pruning by age, returning memory, and watching the disk."""

from __future__ import annotations

import logging
import shutil

import msgspec

from sidings.bus.bus import Bus
from sidings.exchange.ages import ClockHistory
from sidings.exchange.system import return_freed_memory
from sidings.node.configuration import Configuration
from sidings.store.sqlite import Sqlite

_PRUNE_EVERY = 600
_ROWS_PER_COMMIT = 5000
_COMMITS_PER_TURN = 20
_DAYS_WORTH_A_WARNING = 1.5
log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, bus: Bus, configuration: Configuration) -> None:
        self._bus, self._configuration = bus, configuration
        self._next_pruning = 0.0
        self._looked_at = bus.clock.monotonic()
        database = bus.store.database
        # For a store that has no history of the clock yet. It is read before this run adds to the journal.
        last_step = database.read("SELECT time FROM sidings_journal ORDER BY position DESC LIMIT 1")
        self._first_history = ClockHistory(last_step[0][0] if last_step else bus.clock.time())
        self._folders = {configuration.home, *([database.path.parent] if isinstance(database, Sqlite) else [])}

    def watch_disk(self) -> None:
        """Sources stop while there is room left to deliver what they took."""
        bus, least = self._bus, self._configuration.least_free_mb
        full = next((each for each in self._folders if shutil.disk_usage(each).free < least * 2**20), None)
        reason = f"The disk of {full} has less than {least:,} MB free, so nothing is taken in." if full else None
        if reason != bus.intake_closed:
            log.warning(reason or "The disk has room again.")
            bus.intake_closed = reason

    def prune(self) -> None:
        """Only the journal and the keys of what was taken in. Exchanges, state and receipts are never pruned."""
        bus = self._bus
        if bus.clock.monotonic() >= self._next_pruning:
            history = self._look_at_clock()
            for _ in range(_COMMITS_PER_TURN):
                if bus.write(lambda _: self._prune_some(history)) < _ROWS_PER_COMMIT:
                    self._next_pruning = bus.clock.monotonic() + _PRUNE_EVERY
                    bus.store.blobs.look_for_orphans()
                    return_freed_memory()
                    return

    def _look_at_clock(self) -> ClockHistory:
        """The history is in the store, so that a node which joins with a wrong clock sees the gap too."""
        bus, settings = self._bus, self._configuration
        before = msgspec.convert(bus.store.fact("clock"), ClockHistory | None) or self._first_history
        now, monotonic = bus.clock.time(), bus.clock.monotonic()
        measured = monotonic - self._looked_at
        history = before.at(now, measured).within(max(settings.keep_journal, settings.keep_keys).total_seconds())
        bus.write(lambda _: bus.store.set_fact("clock", history))
        self._looked_at = monotonic
        if abs(days := (now - before.seen - measured) / 86400) >= _DAYS_WORTH_A_WARNING:
            log.warning(
                "the clock is %.0f days %s the node's last look at it. If the node was not off for that long, check "
                "the clock. Nothing is pruned early because of it",
                abs(days),
                "ahead of" if days > 0 else "behind",
            )
        return history

    def _prune_some(self, history: ClockHistory) -> int:
        store, settings = self._bus.store, self._configuration
        journal = store.prune_journal(
            history.cutoff(settings.keep_journal.total_seconds()), history.seen, _ROWS_PER_COMMIT
        )
        keys = store.prune_keys(history.cutoff(settings.keep_keys.total_seconds()), _ROWS_PER_COMMIT)
        return max(journal, keys)
