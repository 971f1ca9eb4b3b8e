"""How far a cursor must look back: for the stated time and, on PostgreSQL, while older transactions are open."""

from typing import NamedTuple

import sqlalchemy as sa

# Any user may read these. A transaction has a virtual id from its start, and a real one from its first write.
# Real ids also cover prepared transactions and, on a standby, the primary's.
_OPEN_TRANSACTIONS = """
SELECT pg_snapshot_xmin(snapshot)::text::bigint, pg_snapshot_xmax(snapshot)::text::bigint, (
    SELECT string_agg(virtualtransaction, ' ') FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid())
FROM pg_current_snapshot() AS snapshot"""


class _Open(NamedTuple):
    """The transactions that were open at one time."""

    time: float
    oldest_id: int = 0
    next_id: int = 0
    virtual_ids: frozenset[str] = frozenset()

    def have_ended_by(self, later: "_Open") -> bool:
        return later.oldest_id >= self.next_id and not self.virtual_ids & later.virtual_ids


class LookBack:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._awaited: _Open | None = None
        self.ended_before = float("-inf")
        """A row that got its position before this time is committed by now, or never will be."""

    def update(self, connection: sa.Connection, now: float) -> float:
        """Returns the seconds for which an open transaction has held it up.

        Transactions are noted when the stated time is over, since `nextval` can give an id before one is open.
        """
        current = _Open(now)
        if connection.dialect.name == "postgresql":
            oldest_id, next_id, virtual_ids = connection.exec_driver_sql(_OPEN_TRANSACTIONS).one()
            current = _Open(now, oldest_id, next_id, frozenset((virtual_ids or "").split()))
        for noted in filter(None, (self._awaited, current)):
            if not noted.have_ended_by(current):
                self._awaited = noted
                return now - noted.time
            self._awaited, self.ended_before = None, noted.time - self._seconds
        return 0
