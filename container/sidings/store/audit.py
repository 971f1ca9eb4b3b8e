"""The audit trail's entries. Each is part of the `Change` that it tells of, and none is ever pruned."""

from typing import NamedTuple

from sidings.api import redact
from sidings.store.codec import storable
from sidings.store.search import searchable

HOT_DEPLOY = "hot deploy"
_TEXT_LIMIT = 50_000


class AuditEntry(NamedTuple):
    time: float
    user: str
    action: str
    """The admin operation's name."""
    about: str
    detail: str = ""
    """A summary in its first line. For a correction, the changed lines follow."""
    flow: str = ""
    exchange: str = ""

    def as_row(self) -> tuple[float, str, str, str, str, str, str, str]:
        """Its columns, without secrets, and then the text to search."""
        about, detail = (storable(redact(text))[:_TEXT_LIMIT] for text in (self.about, self.detail))
        shown = searchable(self.user, self.action, about, detail.partition("\n")[0])
        return self.time, self.user, self.action, about, detail, self.flow, self.exchange, shown
