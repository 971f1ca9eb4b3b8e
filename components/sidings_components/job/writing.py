"""Writes one pass of a file in the way that its mode asks, and counts what the table kept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.job.fingerprints import RowHashes
from sidings_components.job.orders import Order
from sidings_components.job.rejects import Rejects
from sidings_components.job.sinks import SINKS, Sink
from sidings_components.job.tables import Table
from sidings_kit.databases.connections import Database
from sidings_kit.databases.errors import WrongData
from sidings_kit.databases.receipts import Issued, Receipt
from sidings_kit.records.batches import Batch, ListBatch
from sidings_kit.records.faults import Flaw, Unreadable, counted
from sidings_kit.records.file import FileReader
from sidings_kit.records.matching import find_column


class BadRows(Exception):
    """Ends the transaction, so that the rest of the faults are looked for with no locks held."""


class Writer:
    def __init__(
        self,
        database: Database,
        connection: sa.Connection,
        table: Table,
        order: Order,
        reader: FileReader,
        rejects: Rejects,
        hashes: RowHashes,
    ) -> None:
        self._database, self._connection, self._table = database, connection, table
        self._order, self._reader, self._rejects, self._hashes = order, reader, rejects, hashes
        self._cells = reader.cells
        self.loaded = 0
        self.skipped = 0
        """Rows that were left out, or that a trigger dropped."""

    def delete(self, replaced: Sequence[Issued | Receipt]) -> int:
        """The rows that came with these receipts, if the table marks them."""
        marks = self._order.rules.marks_of_file if self._table.is_stored else []
        deleted = 0
        for earlier in replaced if marks else ():
            values = {"receipt": earlier.id, "file-name": earlier.name, "origin": earlier.origin}
            statement = sa.table(self._table.name, schema=self._table.schema).delete()
            for fill in marks:
                mark: sa.ColumnElement[str] = sa.column(self._cells.filled[fill][0].name)
                statement = statement.where(mark == values[fill.from_])
                if self._table.dialect == "mysql" and fill.from_ != "receipt":
                    # Its usual collations take Lyon for lyon.
                    statement = statement.where(sa.cast(mark, sa.CHAR).collate("utf8mb4_bin") == values[fill.from_])
            deleted += self._connection.execute(statement).rowcount
        return deleted

    def write(self, batches: Iterator[Batch], *, leave_out: int, row_by_row: bool) -> None:
        """Raises `BadRows`, `Unreadable`, and `WrongData` unless `row_by_row` finds the rows that it is about."""
        if not self._cells.readers:
            return
        if self._table.dialect == "postgresql" and row_by_row:
            self._connection.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")
        sink = self._table_sink()
        with self._checking_deferred_keys([self._table.name]):
            self._write_to(sink, self._after(leave_out, batches), row_by_row)
        self._count_dropped(sink)

    def apply_rules(self) -> None:
        """For a mapping: after `write`, and before the file is judged. Raises as `write` does."""

    def run_statements(self) -> list[int]:
        """For a mapping: after the file is judged. Returns how many rows each changed."""
        return []

    def _table_sink(self) -> Sink:
        return SINKS.get(self._table.dialect, Sink)(self._connection, self._table, self._cells.columns, self._key())

    def _write_to(self, sink: Sink, batches: Iterator[Batch], row_by_row: bool) -> None:
        if row_by_row:
            self._write_carefully(sink, batches)
        else:
            sink.stream(self._while_sound(batches))
        if self._rejects.rows and not self._order.rejects:
            raise BadRows

    def _count_dropped(self, sink: Sink) -> None:
        if sink.skipped and not self._order.rules.allow_skipped_rows:
            cause = (
                f"{self._table.label} kept {self.loaded - sink.skipped:,} of {counted(self.loaded, 'row')}, as when a "
                "trigger drops some. If that is meant, set allow-skipped-rows."
            )
            raise Unreadable(Flaw(None, "", cause, ["allow-skipped-rows"]))
        self.loaded -= sink.skipped
        self.skipped += sink.skipped

    def _after(self, count: int, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if left_out := min(count - self.skipped, len(batch)):
                self._hashes.add(batch.part(0, left_out))
                self.skipped += left_out
            yield batch.part(left_out, len(batch)) if left_out else batch

    def _while_sound(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self._rejects.rows and not self._order.rejects:
                raise BadRows
            self._rejects.end_batch()
            self._count(batch)
            yield batch

    def _write_carefully(self, sink: Sink, batches: Iterator[Batch]) -> None:
        """Halves each batch that the database refuses, down to the rows at fault."""
        rejects = self._rejects
        for batch in batches:
            assert isinstance(batch, ListBatch)
            if not batch:
                sink.keep_alive()
            parts = [batch] if batch else []
            while parts and (self._order.rejects or not rejects.is_full):
                part = parts.pop()
                try:
                    with self._database.translating_errors(), self._connection.begin_nested():
                        sink.write(part)
                    self._count(part)
                except WrongData as wrong:
                    if len(part) == 1:
                        cause = f"the database refused the row: {printable(wrong)}."
                        rejects.add(self._reader.bad_row(part.sources[0], cause))
                    else:
                        parts += [part.part(len(part) // 2, len(part)), part.part(0, len(part) // 2)]
            rejects.end_batch()
            if rejects.is_full and not self._order.rejects:
                return

    def _count(self, batch: Batch) -> None:
        self.loaded += len(batch)
        self._hashes.add(batch)

    @contextmanager
    def _checking_deferred_keys(self, tables: Sequence[str]) -> Iterator[None]:
        """A deferred key is checked only at the commit, which a dry run never reaches."""
        dialect = self._table.dialect if self._order.dry_run else None
        orphans = self._sqlite_orphans(tables) if dialect == "sqlite" else 0
        yield
        if dialect == "postgresql":
            self._connection.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")
        elif dialect == "sqlite" and self._sqlite_orphans(tables) > orphans:
            raise WrongData("FOREIGN KEY constraint failed")

    def _sqlite_orphans(self, tables: Sequence[str]) -> int:
        query = sa.text(
            "SELECT count(*) FROM sqlite_master m, pragma_foreign_key_check(m.name) WHERE m.name = :name COLLATE NOCASE"
        )
        return sum(self._connection.scalar(query, {"name": each}) for each in tables)

    def _key(self) -> list[str]:
        rules, table = self._order.rules, self._table
        if rules.mode != "upsert":
            return []
        columns = self._cells.table_columns
        key = [found.name if (found := find_column(columns, each)) else each for each in rules.key or table.primary_key]
        loaded = {each.name for each in self._cells.columns}
        if frozenset(key) not in table.unique_keys:
            lacks = f"no unique key on {', '.join(key)}" if key else "no primary key"
            raise Rejected(f"Cannot upsert: {table.label} has {lacks}. Add one, or name another in the setting key.")
        if missing := [each for each in key if each not in loaded]:
            raise Rejected(f"Cannot upsert: {self._order.file.name} does not have the key column {missing[0]}.")
        if table.dialect == "mysql" and any(each & loaded and not each >= set(key) for each in table.unique_keys):
            raise Rejected(f"Cannot upsert: {table.label} has a second unique key, by which MySQL would match too.")
        return key


def printable(error: Exception) -> str:
    return "".join(each if each.isprintable() else " " for each in str(error)[:500]).rstrip(".")
