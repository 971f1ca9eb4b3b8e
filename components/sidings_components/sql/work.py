"""What an exchange asks of the database, and how it is done once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from sidings.api import Message, Rejected
from sidings_kit.databases import receipts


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

    def run_once(self, connection: sa.Connection, receipt: receipts.Receipt, *, needs_reply: bool) -> Outcome:
        earlier = receipts.issue(connection, receipt)
        if earlier is None:
            outcome = self.run(connection)
            receipts.count(connection, receipt, outcome.row_count)
            return outcome
        if needs_reply and self.reply_for_count is None:
            raise Rejected(
                f"This took effect already, at {earlier.received_utc:%Y-%m-%d %H:%M:%S} UTC, and was not run again. "
                "The rows that it returned then were not kept."
            )
        reply = self.reply_for_count(earlier.rows_written) if self.reply_for_count else None
        return Outcome(reply, earlier.rows_written, is_repeat=True)
