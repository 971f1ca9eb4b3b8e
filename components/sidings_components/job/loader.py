"""Loads a file into a table, with its receipt, in one transaction."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.common import receipts
from sidings_components.common.database_errors import Deadlock, WrongData
from sidings_components.common.databases import Database
from sidings_components.common.receipts import RECEIPTS, Issued, Receipt
from sidings_components.job.faults import Flaw, Refused, Unreadable, counted
from sidings_components.job.reading.batches import BadRow, Batch, ListBatch
from sidings_components.job.reading.file import FileReader, InputFile
from sidings_components.job.reading.layout import LayoutFinder, find_column
from sidings_components.job.rejects import Rejects, RejectsFile
from sidings_components.job.rules import Rules
from sidings_components.job.sinks import SINKS, Sink
from sidings_components.job.tables import Table, find_table
from sidings_components.job.values.columns import Undecided

_TABLE_SECONDS = 1.0
"""For so long a table is taken to be as it was, which spares a burst of small files most of their queries."""


@dataclass(frozen=True)
class Outcome:
    table: str
    loaded: int
    rejected: int = 0
    replaced: int = 0
    flaws: Sequence[Flaw] = ()
    notices: Sequence[str] = ()


class Duplicate(Rejected):
    def __init__(self, file: InputFile, earlier: Issued) -> None:
        self.what = (
            f"{file.name} is a duplicate: the same bytes from {file.origin} were loaded as {earlier.name} "
            f"on {earlier.received_utc:%Y-%m-%d at %H:%M} UTC. Nothing was loaded."
        )
        super().__init__(f"{self.what} To load it again, retry it by its id.", needs_confirmation=True)


@dataclass(frozen=True)
class Order:
    """One request to load a file."""

    id: str
    file: InputFile
    rules: Rules
    again: bool = False
    rejects: Path | None = None
    """With this file for the bad rows, the good ones load."""
    dry_run: bool = False


class Loader:
    """Threads may share it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tables: dict[str | None, tuple[float, Table]] = {}

    def load(self, order: Order) -> Outcome:
        """Raises `Outage`, or `Rejected` with nothing loaded. An order that was done before gives its old outcome."""
        if not (recent := self._recent(order)):
            return _Load(self._database, self._prepare(order), order).run()
        try:
            return _Load(self._database, recent, order).run()
        except Duplicate:
            raise
        except Rejected as rejection:
            # A table may have been altered or dropped just now.
            table = self._prepare(order)
            if isinstance(rejection, Refused) and repr(table) == repr(recent):
                raise
        return _Load(self._database, table, order).run()

    def load_together(self, orders: Sequence[Order]) -> list[Outcome]:
        """All in one transaction and one pass, or none. Only `load` can say what is wrong with a file."""
        loads = [_Load(self._database, self._recent(each) or self._prepare(each), each) for each in orders]
        with self._database.transaction() as connection:
            outcomes = [each.run_within(connection) for each in loads]
            receipts.commit(connection)
        return outcomes

    def _recent(self, order: Order) -> Table | None:
        seen, table = self._tables.get(order.rules.table, (0, None))
        return table if time.monotonic() - seen < _TABLE_SECONDS else None

    def _prepare(self, order: Order) -> Table:
        table = find_table(self._database, order.rules)
        if not order.dry_run:
            receipts.prepare(self._database)
            self._tables[order.rules.table] = (time.monotonic(), table)
        return table


@lru_cache(maxsize=64)
def _finder(table: Table, rules: Rules) -> LayoutFinder:
    return LayoutFinder(table.label, table.columns(rules), rules)


class _BadRows(Exception):
    """Ends the transaction, so that the rest of the faults are looked for with no locks held."""


class _Load:
    def __init__(self, database: Database, table: Table, order: Order) -> None:
        self._database = database
        self._table = table
        self._order = order
        file = order.file
        self._receipt = Receipt(order.id, table.label, file.origin, file.name, file.sha256)
        self._row_by_row = False
        self._loaded = 0

    def run(self) -> Outcome:
        try:
            return self._in_passes(self._reader())
        except Unreadable as unreadable:
            # Settings may have changed since this very order was done, and its outcome was lost in a crash.
            with self._database.transaction() as connection:
                earlier = self._issue(connection)
                connection.rollback()
            if earlier:
                return earlier
            raise Refused(self._order.file.name, unreadable.flaws) from None

    def run_within(self, connection: sa.Connection) -> Outcome:
        reader, rejects = self._reader(), Rejects()
        with closing(reader.batches(rejects.add)) as batches:
            return self._issue(connection) or self._write(connection, reader, batches, rejects)

    def _reader(self) -> FileReader:
        order = self._order
        reader = FileReader(order.file, _finder(self._table, order.rules), order.id)
        if reader.is_empty and order.rules.mode == "replace":
            raise Unreadable(Flaw(None, "", "the file is empty. To replace rows with none, send the header."))
        return reader

    def _in_passes(self, reader: FileReader) -> Outcome:
        """One pass, as a rule. Another follows when a spelling shows late, or the database refuses an unnamed row."""
        deadlocks = 0
        while True:
            try:
                return self._pass(reader)
            except Undecided as doubt:
                reader.settle(doubt)
            except WrongData as wrong:
                if self._row_by_row:
                    raise Unreadable(_refusal(None, wrong)) from None
                self._row_by_row = True
            except Deadlock:
                if (deadlocks := deadlocks + 1) > 2:
                    raise

    def _pass(self, reader: FileReader) -> Outcome:
        order = self._order
        to_file = None if order.dry_run else order.rejects
        rejects = RejectsFile(to_file, reader, order.file.name) if to_file else Rejects()
        with closing(reader.batches(rejects.add, fast=not self._row_by_row)) as batches:
            try:
                with self._database.transaction() as connection:
                    outcome = self._issue(connection) or self._write(connection, reader, batches, rejects)
                    receipts.commit(connection)
                return outcome
            except _BadRows:
                raise Unreadable(*_more_flaws(batches, rejects)) from None
            except Unreadable as unreadable:
                raise Unreadable(*([] if order.rejects else rejects.flaws), *unreadable.flaws) from None
            finally:
                rejects.discard()

    def _issue(self, connection: sa.Connection) -> Outcome | None:
        order = self._order
        if not self._has_receipts(connection):
            return None
        earlier = receipts.issue(connection, self._receipt, may_repeat=order.again or bool(order.rules.allow_repeats))
        if earlier and earlier.id != order.id:
            raise Duplicate(order.file, earlier)
        return Outcome(self._table.label, earlier.rows_written, earlier.rows_rejected) if earlier else None

    def _has_receipts(self, connection: sa.Connection) -> bool:
        return not self._order.dry_run or sa.inspect(connection).has_table(RECEIPTS.name)

    def _write(
        self, connection: sa.Connection, reader: FileReader, batches: Iterator[Batch], rejects: Rejects
    ) -> Outcome:
        order = self._order
        replaced = self._delete_earlier(connection, reader) if order.rules.mode == "replace" else 0
        self._loaded = 0
        if self._table.dialect == "postgresql" and (self._row_by_row or order.dry_run):
            connection.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")
        if not reader.is_empty:
            sink = SINKS.get(self._table.dialect, Sink)(connection, self._table, reader.columns, self._key(reader))
            if self._row_by_row:
                self._write_carefully(sink, batches, rejects)
            else:
                sink.stream(self._while_sound(batches, rejects))
        if rejects.rows and not order.rejects:
            raise _BadRows
        if order.dry_run:
            connection.rollback()
        else:
            receipts.count(connection, self._receipt, self._loaded, rejects.rows)
            rejects.keep()
        return Outcome(self._table.label, self._loaded, rejects.rows, replaced, rejects.flaws, reader.notices())

    def _while_sound(self, batches: Iterator[Batch], rejects: Rejects) -> Iterator[Batch]:
        for batch in batches:
            if rejects.rows and not self._order.rejects:
                raise _BadRows
            rejects.end_batch()
            self._loaded += len(batch)
            yield batch

    def _write_carefully(self, sink: Sink, batches: Iterator[Batch], rejects: Rejects) -> None:
        """Halves each batch that the database refuses, down to the rows at fault."""
        for batch in batches:
            assert isinstance(batch, ListBatch)
            if not batch:
                sink.keep_alive()
            parts = [batch] if batch else []
            while parts and (self._order.rejects or not rejects.is_full):
                part = parts.pop()
                try:
                    with self._database.translating_errors(), sink.connection.begin_nested():
                        sink.write(part)
                    self._loaded += len(part)
                except WrongData as wrong:
                    if len(part) == 1:
                        rejects.add(BadRow(part.sources[0], [_refusal(part.sources[0].line, wrong)]))
                    else:
                        parts += [part.part(len(part) // 2, len(part)), part.part(0, len(part) // 2)]
            rejects.end_batch()
            if rejects.is_full and not self._order.rejects:
                return

    def _key(self, reader: FileReader) -> list[str]:
        rules, table = self._order.rules, self._table
        if rules.mode != "upsert":
            return []
        columns = _finder(table, rules).columns
        key = [found.name if (found := find_column(columns, each)) else each for each in rules.key or table.primary_key]
        loaded = {each.name for each in reader.columns}
        if frozenset(key) not in table.unique_keys:
            lacks = f"no unique key on {', '.join(key)}" if key else "no primary key"
            raise Rejected(f"Cannot upsert: {table.label} has {lacks}. Add one, or name another in the setting key.")
        if missing := [each for each in key if each not in loaded]:
            raise Rejected(f"Cannot upsert: {self._order.file.name} does not have the key column {missing[0]}.")
        if table.dialect == "mysql" and any(each & loaded and not each >= set(key) for each in table.unique_keys):
            raise Rejected(f"Cannot upsert: {table.label} has a second unique key, by which MySQL would match too.")
        return key

    def _delete_earlier(self, connection: sa.Connection, reader: FileReader) -> int:
        earlier = receipts.supersede(connection, self._receipt) if self._has_receipts(connection) else []
        if not earlier:
            return 0
        statement = sa.table(self._table.name, schema=self._table.schema).delete()
        for fill in self._order.rules.marks_of_file:
            column, value = reader.filled[fill]
            mark: sa.ColumnElement[str] = sa.column(column.name)
            statement = statement.where(mark.in_(earlier if fill.from_ == "receipt" else [value]))
            if self._table.dialect == "mysql" and fill.from_ != "receipt":
                # Its usual collations take Lyon for lyon.
                statement = statement.where(sa.cast(mark, sa.CHAR).collate("utf8mb4_bin") == value)
        return connection.execute(statement).rowcount


def _more_flaws(batches: Iterator[Batch], rejects: Rejects) -> list[Flaw]:
    try:
        with suppress(StopIteration):
            while not rejects.is_full:
                next(batches)
    except Unreadable as unreadable:
        return [*rejects.flaws, *unreadable.flaws]
    return rejects.flaws


def _refusal(line: int | None, wrong: WrongData) -> Flaw:
    said = "".join(each if each.isprintable() else " " for each in str(wrong)[:500])
    return Flaw(line, "", f"the database refused {'the row' if line else 'the rows'}: {said.rstrip('.')}.")


def summary(outcome: Outcome, order: Order) -> str:
    """One line, which begins with the count of rows."""
    verb = "would be loaded" if order.dry_run else "loaded"
    text = f"{counted(outcome.loaded, 'row')} {verb} from {order.file.name} into {outcome.table}"
    if outcome.replaced:
        text += f", in place of {outcome.replaced:,}"
    if outcome.rejected:
        text += f"; {outcome.rejected:,} rejected" + ("" if order.dry_run else f", in {order.rejects}")
    return f"{text}."
