"""What a database server's connections and transactions are set up with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sidings.api import Rejected


@dataclass(frozen=True)
class Session:
    lock_seconds: float
    idle_seconds: int
    """The server ends a transaction that is silent for so long, which frees the locks of a frozen node."""
    statement_seconds: float | None = None
    """None for a load, which takes as long as its file does, whatever limit the account has."""
    in_utc: bool = False

    @property
    def statement_milliseconds(self) -> int:
        return min(max(round(self.statement_seconds * 1000), 1), 2**31 - 1) if self.statement_seconds else 0


class Server:
    """Any database that SQLAlchemy knows. It is used as its driver sets it up."""

    def __init__(self, url: sa.URL, session: Session) -> None:
        self.session = session
        try:
            self.engine = sa.create_engine(url, pool_pre_ping=True, max_overflow=-1, hide_parameters=True)
        except ModuleNotFoundError as error:
            raise Rejected(f"The driver for {url.drivername} is not installed. Run: pip install {error.name}") from None

    def begin(self, driver: Any, *, read_only: bool = False) -> None:
        """The first thing in each transaction."""

    def durability_flaw(self, connection: sa.Connection) -> str | None:
        """The server's setting by which a crash can undo a commit, with its remedy, if a session cannot overrule it."""
        return None

    def free_locks(self, connection: sa.Connection) -> None:
        """Called after a lock was in the way."""
