"""Polling with `mark`. The marks and the messages are in two databases, and a receipt decides for both.

1. Lock the rows, mark them and write a receipt, all in one open transaction.
2. Keep the rows in the store, unsent.
3. Commit the transaction.
4. Send the rows, in the commit that stops keeping them.

After a crash, kept rows are sent if their receipt exists. If not, they were never marked and the query gives them
again. So no row is ever compared with an earlier one, and one that is flagged anew cannot be taken for a repeat.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
import sqlalchemy as sa

from sidings.api import Context, Rejected, crash_point
from sidings_components.sql import syntax
from sidings_components.sql.dialects import changed_by, stopping_at
from sidings_components.sql.polling.pages import PAGE_BYTES, offers_of, page_rows, streamed
from sidings_components.sql.results import json_object, places_of
from sidings_components.sql.settings import SourceSettings
from sidings_components.sql.unit_database import UnitDatabase
from sidings_components.sql.untransacted import UntransactedTables
from sidings_kit.databases import receipts


class _Unsent(msgspec.Struct):
    """A stored format."""

    receipt: str
    database: str
    rows: list[str]


class _Row(NamedTuple):
    key: tuple[Any, ...]
    """The values by which the mark finds it."""
    parameters: dict[str, Any]
    content: bytes


class MarkingPoller:
    def __init__(self, settings: SourceSettings, context: Context, database: UnitDatabase) -> None:
        self._settings, self._context, self._database = settings, context, database
        self._kept_as = f"sql:unsent:{context.address.key}"
        self._mark = sa.text(syntax.with_casts_apart(settings.mark))
        self._parameters = list(self._mark.compile().params)
        self._key = [each for each in syntax.parameters_after_where(settings.mark) if each in self._parameters]
        self._key = self._key or self._parameters
        if not self._key:
            raise settings.error("mark", "the mark must name its row by the query's columns, as in WHERE id = :id.")
        self._untransacted = UntransactedTables()
        self._page_rows = page_rows(settings.batch)
        self._query, self._lock = syntax.split_lock(settings.query)
        if not syntax.has_clause(self._query, r"ORDER\s+BY"):
            self._query += f"\nORDER BY {', '.join(map(database.engine.dialect.identifier_preparer.quote, self._key))}"
        self._lock = self._lock or ("" if database.dialect == "sqlite" else "FOR UPDATE")

    def resume(self) -> None:
        if kept := self._context.kept(self._kept_as):
            unsent = msgspec.convert(kept, _Unsent)
            # Another database has no receipt to go by, and rows are better sent twice than never.
            is_marked = unsent.database != self._database.name or self._has_receipt(unsent.receipt)
            self._send([each.encode() for each in unsent.rows] if is_marked else [])

    def poll(self) -> bool:
        """Tells whether there may be more."""
        with self._database.transaction(read_only=True) as connection, stopping_at(connection, self._deadline()):
            if not self._read(connection, 1):
                return False
        self._database.prepare(with_receipts=True)
        with self._database.transaction() as connection:
            with stopping_at(connection, self._deadline()):
                self._require_transactions(connection)
                rows, has_more = self._lock_page(connection)
                if not rows:
                    return False
                receipts.issue(connection, receipt := self._receipt(uuid4().hex))
                self._mark_all(connection, rows)
                receipts.count(connection, receipt, len(rows))
            unsent = _Unsent(receipt.id, self._database.name, [each.content.decode() for each in rows])
            self._context.accept(keep={self._kept_as: unsent})
            with crash_point("the commit of marked rows"):
                connection.commit()
        self._send([each.content for each in rows])
        return has_more

    def _require_transactions(self, connection: sa.Connection) -> None:
        self._database.require_durability(connection)
        if table := self._untransacted.reached_by(connection, self._settings.mark):
            raise Rejected(f"The table {table} has no transactions, so a crash could lose rows. Change it to InnoDB.")

    def _lock_page(self, connection: sa.Connection) -> tuple[list[_Row], bool]:
        """Rows that one mark flags together, such as the lines of an order, are never parted."""
        rows = self._read(connection, self._page_rows + 1, self._lock)
        if len(rows) <= self._page_rows and sum(len(each.content) for each in rows[:-1]) <= PAGE_BYTES:
            return rows, False
        whole = [each for each in rows if each.key != rows[-1].key]
        if not whole:
            raise Rejected(
                f"One mark would flag more than {self._page_rows:,} rows or {PAGE_BYTES // 2**20} MiB at once. "
                "Let it name each row by its primary key."
            )
        return whole, True

    def _read(self, connection: sa.Connection, limit: int, lock: str = "") -> list[_Row]:
        """It goes one row past the limit on bytes, which shows that there are more."""
        rows, size = [], 0
        with streamed(connection, f"{self._query}\nLIMIT {limit} {lock}") as (names, result):
            places = dict(zip(self._parameters, places_of(self._parameters, names, "mark"), strict=True))
            for values in result:
                parameters = {name: values[place] for name, place in places.items()}
                rows.append(_Row(tuple(map(parameters.get, self._key)), parameters, json_object(names, values)))
                if size > PAGE_BYTES:
                    break
                size += len(rows[-1].content)
        return rows

    def _mark_all(self, connection: sa.Connection, rows: Sequence[_Row]) -> None:
        by_key = {each.key: each.parameters for each in rows}
        changed = changed_by(connection, connection.execute(self._mark, list(by_key.values())))
        if changed > len(rows):
            raise Rejected(
                f"The mark changed {changed:,} rows where the query gave {len(rows):,}, so it was undone. "
                "Let it name each row by its primary key, and give it the query's condition too."
            )
        for again in (each for each in self._read(connection, len(rows)) if each.key in by_key):
            row = ", ".join(f"{name} = {value}" for name, value in zip(self._key, again.key, strict=True))
            raise Rejected(f"After the mark, the query still gives the row with {row}. Nothing was marked or sent.")

    def _has_receipt(self, id: str) -> bool:
        """An insert, unlike a query, waits for a commit that is still on its way."""
        self._database.prepare(with_receipts=True)

        def look(connection: sa.Connection) -> bool:
            earlier = receipts.issue(connection, self._receipt(id))
            connection.rollback()
            return earlier is not None

        return self._database.transact(look)

    def _send(self, rows: Sequence[bytes]) -> None:
        self._context.accept(*offers_of(rows, self._settings.batch, self._context), keep={self._kept_as: None})

    def _receipt(self, id: str) -> receipts.Receipt:
        return receipts.Receipt(id, f"mark by {self._context.address.endpoint}", self._context.node_name)

    def _deadline(self) -> float:
        return time.monotonic() + self._context.timeout
