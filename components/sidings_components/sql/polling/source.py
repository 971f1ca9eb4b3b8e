"""The endpoint that polls, on one node at a time."""

import sqlalchemy as sa

from sidings.api import Consumer, Context, Outage, Poll, Rejected
from sidings_components.sql.polling.cursor import CursorPoller
from sidings_components.sql.polling.marking import MarkingPoller
from sidings_components.sql.settings import SourceSettings
from sidings_components.sql.unit_database import UnitDatabase
from sidings_kit.leases import Lease


class TableSource(Consumer[SourceSettings]):
    keeps_thread = False

    def __init__(self, settings: SourceSettings, context: Context) -> None:
        super().__init__(settings, context)
        for name in sa.text(settings.query).compile().params:
            advice = r"Sidings adds the cursor's condition itself. Write \: for a colon in quoted text."
            raise settings.error("query", f'the query takes no parameter such as ":{name}". {advice}')
        self._database = UnitDatabase(settings, context, statement_seconds=context.timeout)
        self._poller = (MarkingPoller if settings.mark else CursorPoller)(settings, context, self._database)
        self._lease = Lease(context, f"sql:{context.address.key}")

    def poll(self) -> Poll:
        try:
            has_more = self._take_lease() and self._poller.poll()
        except BaseException as error:
            # The lease may be lost, or a commit unconfirmed: the next poll starts from what the store has.
            self._lease.end()
            self._database.prepare_again()
            if isinstance(error, Rejected):
                raise Outage(str(error)) from None
            raise
        return Poll(0, pending=True) if has_more else Poll(self.settings.polling_period.total_seconds())

    def stop(self) -> None:
        self._lease.end()

    def close(self) -> None:
        self._database.close()

    def _take_lease(self) -> bool:
        if not self._lease.is_held and self._lease.take():
            self._database.prepare(may_create_file=bool(self.settings.setup))
            self._poller.resume()
        return self._lease.is_held
