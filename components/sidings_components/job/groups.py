"""Small files that wait for one SQLite database share a commit, which costs more than loading one of them."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from sidings.api import Outage
from sidings_components.job.load import TableChanged
from sidings_components.job.loader import Loader
from sidings_components.job.orders import Order, Outcome
from sidings_kit.databases.connections import Database

WORKERS = 32
"""A group is no larger than the number of workers that wait."""

_SMALL_BYTES = 2**16
_GATHERING_SECONDS = 0.02


class _Ticket:
    def __init__(self, order: Order) -> None:
        self.order = order
        self.result: Outcome | Outage | None = None
        self.leads = False
        # One for each, so that a thread wakes only when there is something for it.
        self.bell = threading.Lock()
        self.bell.acquire()


class GroupingLoader(Loader):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._waiting: list[_Ticket] = []
        self._is_busy = False
        self._expected = 1
        self._lock = threading.Condition()

    def load(self, order: Order) -> Outcome:
        if order.file.size > _SMALL_BYTES or order.rejects or order.dry_run or order.only_new or order.first_load:
            return super().load(order)
        ticket = _Ticket(order)
        if group := self._join(ticket):
            self._try(group)
        if isinstance(ticket.result, Outage):
            raise Outage(str(ticket.result))
        return ticket.result or super().load(order)

    def _join(self, ticket: _Ticket) -> list[_Ticket]:
        """Waits until another thread has tried this ticket, or else takes all that wait, to try them on this one."""
        with self._lock:
            self._waiting.append(ticket)
            must_wait, self._is_busy = self._is_busy, True
            if self._has_gathered():
                self._lock.notify()
        if must_wait and ticket.bell.acquire() and not ticket.leads:
            return []
        with self._lock:
            # The last group's threads come back with their next files. Loading meanwhile would fight them for the
            # interpreter at every statement.
            self._lock.wait_for(self._has_gathered, _GATHERING_SECONDS)
            group, self._waiting = self._waiting, []
            return group

    def _has_gathered(self) -> bool:
        return len(self._waiting) >= self._expected

    def _try(self, group: list[_Ticket]) -> None:
        results: Sequence[Outcome | Outage | None] = [None] * len(group)
        try:
            results = self.load_together([each.order for each in group])
        except TableChanged:
            pass
        except Outage as outage:
            results = [outage] * len(group)
        except Exception:
            pass  # All is rolled back. Each file now loads alone, and the one at fault meets its error again.
        finally:
            self._pass_the_lead(len(group))
            for ticket, result in zip(group, results, strict=True):
                ticket.result = result
                ticket.bell.release()

    def _pass_the_lead(self, leaving: int) -> None:
        with self._lock:
            self._is_busy, self._expected = bool(self._waiting), leaving + len(self._waiting)
            if self._waiting:
                self._waiting[0].leads = True
                self._waiting[0].bell.release()
