"""Finds the kept files whose receipts are gone, as when their target was restored from a backup."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any

import sqlalchemy as sa

from sidings.api import Keeper, Outage, Rejected
from sidings.bus.bus import Bus
from sidings.store.kept_files import IS_MISSING, column

_SAMPLE = 100
_NAMED = column["position", "receipt", "is_missing"]


class ReceiptChecks:
    """What it finds is marked in the store, so it is still known while a target is down, and on every node."""

    def __init__(self, bus: Bus, keepers: Callable[[], Mapping[str, Keeper]]) -> None:
        self._bus, self._keepers = bus, keepers
        self._lock = threading.Lock()
        self._glances: dict[str, Future[str]] = {}

    def check(self, owner: str, keeper: Keeper, *chosen: sa.ColumnElement[bool]) -> bool:
        """Whether any mark changed. Raises `Outage` or `Rejected`."""
        return self._check(keeper, self._read(sa.select(*_NAMED).where(column.owner == owner, *chosen)))

    def check_within(self, seconds: float, *chosen: sa.ColumnElement[bool]) -> list[str]:
        """Returns why some could not be checked."""
        checks = [_beside(self.check, owner, keeper, *chosen) for owner, keeper in self._keepers().items()]
        late = f"The database gave no answer in {seconds:.0f} s."
        wait(checks, seconds)
        return sorted({each.result() if each.done() else late for each in checks} - {""})

    def glance(self, seconds: float) -> None:
        """Quick enough for each `status`. A target that hangs gets no second question until it answers the first."""
        with self._lock:
            fresh = {
                owner: _beside(self._glance, owner, keeper)
                for owner, keeper in self._keepers().items()
                if owner not in self._glances or self._glances[owner].done()
            }
            self._glances |= fresh
        wait(fresh.values(), seconds)

    def _glance(self, owner: str, keeper: Keeper) -> None:
        """A restore takes away the latest receipts, so all are checked only if one of those has changed."""
        own = sa.select(*_NAMED).where(column.owner == owner).limit(_SAMPLE)
        sample = [*self._read(own.order_by(column.receipt_at.desc())), *self._read(own.where(IS_MISSING))]
        if self._check(keeper, sample):
            self.check(owner, keeper)

    def _read(self, query: sa.Select[Any]) -> Sequence[sa.Row[Any]]:
        with self._bus.store.database.connect() as connection:
            return connection.execute(query).all()

    def _check(self, keeper: Keeper, rows: Sequence[sa.Row[Any]]) -> bool:
        gone = keeper.missing([row.receipt for row in rows]) if rows else set()
        changed = [row for row in rows if row.is_missing != (row.receipt in gone)]
        if changed:
            marks = [(row.position, row.receipt, row.receipt in gone) for row in changed]
            self._bus.write(lambda _: self._bus.store.kept_files.mark(marks))
        return bool(changed)


def _beside(check: Callable[..., object], *arguments: object) -> Future[str]:
    """Runs it on a thread that the node need not wait for. The result is why it failed, if it did."""
    future: Future[str] = Future()

    def run() -> None:
        try:
            check(*arguments)
            future.set_result("")
        except (Outage, Rejected) as error:
            future.set_result(str(error))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="receipts", daemon=True).start()
    return future
