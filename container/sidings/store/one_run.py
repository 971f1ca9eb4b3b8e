"""The store as `sidings run --once` sees it."""

from sidings.store.changes import Change, Outgoing
from sidings.store.database import Database, Row
from sidings.store.store import Store

_TIMERS_PER_COMMIT = 1000
_IN_THIS_RUN = "(due <= ? OR substr(owner, 1, ?) != ?)"


class StoreForOneRun(Store):
    """A source's timer that falls due after the run began waits for the next, or a slow flow would never catch up."""

    def __init__(self, database: Database, home_id: str, node_name: str, *, began: float, sources: str) -> None:
        """`sources` is how the owners that are sources begin."""
        super().__init__(database, home_id, node_name)
        self._this_run = began, len(sources), sources

    def fire_timers(self, now: float) -> Change:
        due = f"SELECT owner, key, value FROM sidings_state WHERE due <= ? AND {_IN_THIS_RUN} ORDER BY due, key LIMIT ?"
        rows = self.database.execute(due, now, *self._this_run, _TIMERS_PER_COMMIT)
        fired = "UPDATE sidings_state SET due = NULL WHERE (owner, key) IN ({rows})"
        self.database.defer_rows(fired, "text bytea", [row[:2] for row in rows])
        return Change(sends=[Outgoing.of(self.codec.exchange(value)) for _, _, value in rows])

    def next_due(self) -> list[Row]:
        statement = f"SELECT min(due) FROM sidings_state WHERE due IS NOT NULL AND {_IN_THIS_RUN}"
        return self.database.defer(statement, *self._this_run)
