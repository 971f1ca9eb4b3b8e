"""What an exchange asks of the database, and how it is done once."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from sidings.api import Message, Rejected
from sidings_components.sql.untransacted import UntransactedTables
from sidings_kit.databases import receipts

_UNFINISHED = -1
"""A receipt's count while its work runs. It is committed only with work that a rollback cannot undo."""


class Outcome(NamedTuple):
    reply: Message | None
    row_count: int
    """The rows that were written, or else read."""
    is_repeat: bool = False


@dataclass(frozen=True)
class Work:
    run: Callable[[sa.Connection], Outcome]
    writes: bool
    reply_for_count: Callable[[int], Message] | None = None
    """Makes the reply again from a receipt. None if the reply holds more than the count of rows."""
    sql: str = ""
    """All that it runs, if it writes."""

    def run_once(
        self,
        connection: sa.Connection,
        receipt: receipts.Receipt,
        untransacted: UntransactedTables,
        *,
        needs_reply: bool,
        confirmed: bool,
    ) -> Outcome:
        earlier = receipts.issue(connection, receipt)
        if earlier is None or (earlier.rows_written == _UNFINISHED and confirmed):
            outcome = self._run_with_receipt(connection, receipt, untransacted)
            receipts.count(connection, receipt, outcome.row_count)
            return outcome
        if earlier.rows_written == _UNFINISHED:
            raise Rejected(
                f"This began at {earlier.received_utc:%Y-%m-%d %H:%M:%S} UTC and did not finish. Part of it may have "
                "taken effect, through a procedure that commits or a table with no transactions. "
                "Look at the data, and retry it by its id to run it all again.",
                needs_confirmation=True,
            )
        if needs_reply and self.reply_for_count is None:
            raise Rejected(
                f"This took effect already, at {earlier.received_utc:%Y-%m-%d %H:%M:%S} UTC, and was not run again. "
                "The rows that it returned then were not kept."
            )
        reply = self.reply_for_count(earlier.rows_written) if self.reply_for_count else None
        return Outcome(reply, earlier.rows_written, is_repeat=True)

    def _run_with_receipt(
        self, connection: sa.Connection, receipt: receipts.Receipt, untransacted: UntransactedTables
    ) -> Outcome:
        """On MySQL, a procedure can end the transaction, and some tables take no part in it."""
        may_commit = connection.dialect.name == "mysql" and re.search(r"(?i)\bCALL\b", self.sql)
        cannot_roll_back = untransacted.reached_by(connection, self.sql)
        if may_commit or cannot_roll_back:
            receipts.count(connection, receipt, _UNFINISHED)
        if cannot_roll_back:
            connection.exec_driver_sql("COMMIT")
        outcome = self.run(connection)
        if may_commit:
            # It may have rolled the receipt back.
            receipts.issue(connection, receipt)
        return outcome
