"""Finds each file's table, and has the file loaded into it."""

from __future__ import annotations

import time
from collections.abc import Sequence

from sidings.api import Rejected
from sidings_components.job.history import Unconfirmed
from sidings_components.job.load import Load, TableChanged
from sidings_components.job.mapping.checks import check_written_tables
from sidings_components.job.mapping.incoming import declared_columns
from sidings_components.job.orders import Order, Outcome
from sidings_components.job.rules import Rules
from sidings_components.job.tables import Table, find_table
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.records.faults import Refused

_TABLE_SECONDS = 1.0
"""For so long a table's description is used again, which spares a burst of small files most of their queries."""


class Loader:
    """Threads may share it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tables: dict[Rules, tuple[float, Table]] = {}

    def load(self, order: Order) -> Outcome:
        """Raises `Outage`, or `Rejected` with nothing loaded. An order that was done before gives its old outcome."""
        table = self._recent(order)
        try:
            return Load(self._database, table or self._prepare(order), order).run()
        except TableChanged:
            pass
        except Unconfirmed:
            raise
        except Rejected as rejection:
            # The table may have been altered or dropped just now.
            if not table or (isinstance(rejection, Refused) and repr(table) == repr(self._prepare(order))):
                raise
        return Load(self._database, self._prepare(order), order).run()

    def load_together(self, orders: Sequence[Order]) -> list[Outcome]:
        """All in one transaction and one pass, or none. Only `load` can say what is wrong with a file."""
        loads = [Load(self._database, self._recent(each) or self._prepare(each), each) for each in orders]
        return Load.run_together(self._database, loads)

    def _recent(self, order: Order) -> Table | None:
        seen, table = self._tables.get(order.rules, (0, None))
        return table if time.monotonic() - seen < _TABLE_SECONDS else None

    def _prepare(self, order: Order) -> Table:
        rules = order.rules
        self._tables.pop(rules, None)
        if rules.table:
            table = find_table(self._database, rules, order.may_create)
        else:
            self._database.transact(self._database.require_durability)
            table = declared_columns(rules, self._database.engine.dialect)
        check_written_tables(self._database, rules)
        if not order.dry_run:
            receipts.prepare(self._database)
            receipts.upgrade(self._database)
            self._tables[rules] = (time.monotonic(), table)
        return table
