"""The endpoint that polls, on one node at a time."""

import threading
from contextlib import ExitStack
from pathlib import Path

import sqlalchemy as sa

from sidings.api import Consumer, Context, Outage, Poll, Rejected
from sidings_components.sql.polling.cursor import CursorPoller
from sidings_components.sql.polling.marking import MarkingPoller
from sidings_components.sql.settings import SourceSettings
from sidings_components.sql.unit_database import UnitDatabase

_turns: dict[tuple[Path, str], threading.Lock] = {}
"""After a redeploy, the old source may still be in a slow query. The node's lease would let both in."""


class TableSource(Consumer[SourceSettings]):
    def __init__(self, settings: SourceSettings, context: Context) -> None:
        super().__init__(settings, context)
        for name in sa.text(settings.query).compile().params:
            advice = r"Sidings adds the cursor's condition itself. Write \: for a colon in quoted text."
            raise settings.error("query", f'the query takes no parameter such as ":{name}". {advice}')
        self._database = UnitDatabase(settings, context, statement_seconds=context.timeout)
        self._poller = (MarkingPoller if settings.mark else CursorPoller)(settings, context, self._database)
        self._lease: ExitStack | None = None

    def poll(self) -> Poll:
        try:
            has_more = self._take_lease() and self._poller.poll()
        except BaseException as error:
            # The lease may be lost, or a commit unconfirmed: the next poll starts from what the store has.
            self._end_lease()
            self._database.prepare_again()
            if isinstance(error, Rejected):
                raise Outage(str(error)) from None
            raise
        return Poll(0, pending=True) if has_more else Poll(self.settings.polling_period.total_seconds())

    def stop(self) -> None:
        self._end_lease()

    def close(self) -> None:
        self._database.close()

    def _take_lease(self) -> bool:
        """It is held between polls, since taking it costs a commit."""
        turn = _turns.setdefault((self.context.home, self.context.address.key), threading.Lock())
        if self._lease is None and turn.acquire(blocking=False):
            with ExitStack() as lease:
                lease.callback(turn.release)
                if lease.enter_context(self.context.exclusive(f"sql:{self.context.address.key}")):
                    self._database.prepare(may_create_file=bool(self.settings.setup))
                    self._poller.resume()
                    self._lease = lease.pop_all()
        return self._lease is not None

    def _end_lease(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            lease.close()
