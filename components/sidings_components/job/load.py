"""Loads one file into its table, with its receipt, in one transaction."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import compress

import sqlalchemy as sa

from sidings.api import derived_id
from sidings_components.job.fingerprints import Fingerprint, RowHashes
from sidings_components.job.history import Concern, History, Unconfirmed, duplicate_of
from sidings_components.job.mapping.checks import parts_in_use
from sidings_components.job.mapping.writer import MappingWriter
from sidings_components.job.orders import Order, Outcome
from sidings_components.job.rejects import Rejects, RejectsFile
from sidings_components.job.reports import REJECTED_BEFORE
from sidings_components.job.rules import Rules
from sidings_components.job.tables import Table, hold_columns
from sidings_components.job.writing import BadRows, Writer, printable
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.databases.errors import Busy, Deadlock, WrongData
from sidings_kit.databases.receipts import Issued, Receipt
from sidings_kit.records.batches import BadRow, Batch, ListBatch
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.faults import Flaw, NoHeader, Refused, Unreadable, counted
from sidings_kit.records.file import FileReader
from sidings_kit.records.matching import Matcher
from sidings_kit.records.values.columns import Undecided

_TINY_BYTES = 2**13


class TableChanged(Busy):
    """It was altered after its columns were read. Nothing was loaded."""


@lru_cache(maxsize=64)
def _finder(table: Table, rules: Rules) -> LayoutFinder:
    return LayoutFinder(Matcher(table.label, table.columns(rules), rules))


class Load:
    def __init__(self, database: Database, table: Table, order: Order) -> None:
        self._database = database
        self._table = table
        self._order = order
        file = order.file
        self._receipt = Receipt(order.id, table.label, file.origin, file.name, file.sha256)
        self._parts = parts_in_use(order, table.dialect)
        self._row_by_row = False
        self._loaded_before = 0
        """How many rows at the start are left out, because an earlier file brought them."""

    def run(self) -> Outcome:
        reader = None
        try:
            return self._in_passes(reader := self._reader())
        except _OtherContent:
            other = replace(self._order, id=derived_id(self._order.id, self._order.file.sha256))
            return Load(self._database, self._table, other).run()
        except Unreadable as unreadable:
            return self._refuse(unreadable, reader.encoding if reader else unreadable.encoding)

    @staticmethod
    def run_together(database: Database, loads: Sequence[Load]) -> list[Outcome]:
        """On SQLite, in one transaction and one pass.

        Each stage is done for all the files before the next, which is a third quicker: its code stays in the cache.
        """
        with ExitStack() as until_commit:
            readers = [each._resting_reader() for each in loads]
            passes = [each._begin_pass(reader, until_commit) for each, reader in zip(loads, readers, strict=True)]
            with database.transaction() as connection:
                for one_of_its_table in {each._table: each for each in loads}.values():
                    one_of_its_table._hold_table(connection)
                outcomes = [
                    each._issue(connection) or each._write(connection, reader, *begun, until_commit)
                    for each, reader, begun in zip(loads, readers, passes, strict=True)
                ]
                receipts.commit(connection)
        return outcomes

    def _resting_reader(self) -> FileReader:
        reader = self._reader()
        reader.rest()
        return reader

    def _begin_pass(self, reader: FileReader, until_commit: ExitStack) -> tuple[Iterator[Batch], Rejects]:
        """A tiny file is read now. Any other might take much memory, and is read as it is written."""
        rejects = Rejects()
        batches = self._batches(reader, rejects.add, with_lines=self._order.rules.is_mapped)
        if self._order.file.size <= _TINY_BYTES and reader.cells.readers and not reader.is_compressed:
            return iter(list(batches)), rejects
        return until_commit.enter_context(closing(batches)), rejects

    def _hold_table(self, connection: sa.Connection) -> None:
        if not hold_columns(connection, self._table):
            raise TableChanged(f"{self._table.label} was altered while {self._order.file.name} was on its way.")

    def _reader(self) -> FileReader:
        return FileReader(self._order.file, _finder(self._table, self._order.rules), self._receipt.id)

    def _refuse(self, unreadable: Unreadable, encoding: str | None) -> Outcome:
        """Unless this very order was done, under other settings, and its outcome was lost in a crash."""
        with self._database.transaction() as connection:
            with suppress(_OtherContent):
                if done := self._issue(connection):
                    connection.rollback()
                    return done
            history = self._history(connection) if isinstance(unreadable, NoHeader) else None
            earlier = history and history.namesake()
            connection.rollback()
        first_part = ""
        if isinstance(unreadable, NoHeader) and (held := self._order.held_namesakes()):
            first_part = f"held as {held[-1]}"
        elif earlier:
            first_part = f"loaded on {earlier.received_utc:%Y-%m-%d at %H:%M} UTC"
        flaws = list(unreadable.flaws)
        if first_part:
            hint = f"It may be the rest of the {self._order.file.name} that was {first_part}, and was taken too soon."
            flaws[0] = flaws[0]._replace(cause=f"{flaws[0].cause} {hint}")
        raise Refused(self._order.file.name, flaws, encoding) from None

    def _in_passes(self, reader: FileReader) -> Outcome:
        """One pass, as a rule. Another follows when a spelling shows late, or the database refuses an unnamed row."""
        deadlocks = 0
        while True:
            try:
                # A repeat that a unique key refuses should be called a repeat.
                if self._order.only_new or self._row_by_row:
                    self._look_ahead(reader)
                return self._pass(reader)
            except Undecided as doubt:
                reader.settle(doubt)
            except WrongData as wrong:
                if self._row_by_row:
                    raise Unreadable(Flaw(None, "", f"the database refused the rows: {printable(wrong)}.")) from None
                self._row_by_row = True
            except Deadlock:
                if (deadlocks := deadlocks + 1) > 2:
                    raise

    def _look_ahead(self, reader: FileReader) -> None:
        """Judges the file before any of it is written."""
        with closing(self._hashes(reader)) as hashes:
            for batch in self._batches(reader, lambda _: None):
                hashes.add(batch)
            with self._database.transaction() as connection:
                if not self._issue(connection) and (history := self._history(connection)):
                    rows = hashes.fingerprint(reader.names, reader.has_line_end)
                    self._loaded_before = history.rows_loaded_before(hashes, rows) if self._order.only_new else 0
                    self._judge(history, reader, hashes, rows, ())
                connection.rollback()

    def _pass(self, reader: FileReader) -> Outcome:
        order = self._order
        to_file = None if order.dry_run else order.rejects
        rejects = RejectsFile(to_file, reader, order.file.name) if to_file else Rejects()
        with closing(
            self._batches(reader, rejects.add, fast=not self._row_by_row, with_lines=order.rules.is_mapped)
        ) as batches:
            try:
                with self._database.transaction() as connection, ExitStack() as until_commit:
                    if not (outcome := self._issue(connection)):
                        self._hold_table(connection)
                        outcome = self._write(connection, reader, batches, rejects, until_commit)
                    receipts.commit(connection)
                return outcome
            except BadRows:
                raise Unreadable(*_more_flaws(batches, rejects)) from None
            except Unreadable as unreadable:
                raise Unreadable(*([] if order.rejects else rejects.flaws), *unreadable.flaws) from None
            finally:
                rejects.discard()

    def _batches(
        self, reader: FileReader, reject: Callable[[BadRow], None], *, fast: bool = True, with_lines: bool = False
    ) -> Generator[Batch]:
        """A replay that adds rows rejects what was rejected before, even if it would load now."""
        first = self._order.first_load
        lines = set(first.bad_lines if first and self._adds_rows else ())
        with closing(reader.batches(reject, fast=fast and not lines, with_lines=with_lines)) as batches:
            for batch in batches:
                if lines and isinstance(batch, ListBatch):
                    for source in (each for each in batch.sources if each.line in lines):
                        reject(reader.bad_row(source, REJECTED_BEFORE))
                    yield _without(lines, batch)
                else:
                    yield batch

    @property
    def _adds_rows(self) -> bool:
        return self._order.rules.mode in (None, "insert")

    def _issue(self, connection: sa.Connection) -> Outcome | None:
        """The old outcome, if the order was done before."""
        order, rules = self._order, self._order.rules
        if order.dry_run and not receipts.exist(connection):
            return None
        # The same bytes are a repeat for certain only where rows are added, and the name is no part of them.
        has_parts = rules.parts_of_name or self._parts
        is_confirmed = order.again or (order.first_load and order.first_load.was_confirmed)
        may_repeat = is_confirmed or rules.allow_repeats or not self._adds_rows or has_parts
        earlier = receipts.issue(connection, self._receipt, may_repeat=bool(may_repeat), now=order.now)
        if earlier is None:
            return None
        if earlier.id != self._receipt.id:
            raise Unconfirmed(order, [duplicate_of(earlier, self._receipt)])
        if earlier.sha256 == self._receipt.sha256:
            return Outcome(self._table.label, earlier.rows_written, earlier.rows_rejected, receipt=earlier.id)
        if order.again or order.only_new:
            raise _OtherContent
        cause = "was loaded{when} with other content, before the node's home was restored"
        raise Unconfirmed(order, [Concern("similar", cause, earlier)])

    def _write(
        self,
        connection: sa.Connection,
        reader: FileReader,
        batches: Iterator[Batch],
        rejects: Rejects,
        until_commit: ExitStack,
    ) -> Outcome:
        order, history = self._order, self._history(connection)
        hashes = until_commit.enter_context(closing(self._hashes(reader, with_lines=bool(order.rules.reject))))
        writing = MappingWriter if order.rules.is_mapped else Writer
        writer = writing(self._database, connection, self._table, order, reader, rejects, hashes)
        # Files that load side by side are judged one at a time, so that each sees the other's receipt and rows.
        turn = receipts.lock(connection, self._table.label, order.folder or order.file.origin)
        replaced = []
        if history and order.rules.mode == "replace":
            until_commit.enter_context(turn)
            replaced = history.supersede()
        # Its own rows may be there without their receipt, if that was deleted or restored apart from them.
        own = order.first_load and order.rules.mode == "replace" and replace(self._receipt, id=order.first_load.receipt)
        deleted = writer.delete([*replaced, own] if own else replaced)
        writer.write(batches, leave_out=self._loaded_before, row_by_row=self._row_by_row)
        if history and order.rules.mode != "replace":
            until_commit.enter_context(turn)
        writer.apply_rules()
        if rejects.rows and not writer.loaded and any(each.rows_written for each in replaced):
            cause = "every row is rejected, so it would leave nothing in place of the earlier file's rows."
            raise Unreadable(Flaw(None, "", cause), *rejects.flaws)
        rows = hashes.fingerprint(reader.names, reader.has_line_end, rejects.first_cells)
        if history:
            self._judge(history, reader, hashes, rows, replaced)
        self._judge_replay(rejects)
        changes = writer.run_statements()
        if history and not order.dry_run:
            receipts.count(connection, self._receipt, writer.loaded, rejects.rows, history.entries(rows, replaced))
            rejects.keep()
        else:
            connection.rollback()
        return Outcome(
            self._table.label,
            writer.loaded,
            rejects.rows,
            reader.skipped + writer.skipped,
            reader.header_lines,
            deleted,
            reader.detected_encoding,
            rejects.flaws,
            reader.notices(),
            changes,
            self._receipt.id,
            rejects.bad_lines,
            rejects.ruled_lines,
        )

    def _history(self, connection: sa.Connection) -> History | None:
        """None for a dry run that would have to create or alter the receipts' table."""
        if self._order.dry_run and not receipts.are_current(connection):
            return None
        return History(connection, self._order, self._receipt)

    def _hashes(self, reader: FileReader, *, with_lines: bool = False) -> RowHashes:
        filled = [reader.cells.filled[each] for each in self._order.rules.parts_of_name]
        parts = [(column.name, value) for column, value in filled] + [(f":{name}", each) for name, each in self._parts]
        return RowHashes([each for _, each in reader.cells.readers], parts, with_lines)

    def _judge(
        self, history: History, reader: FileReader, hashes: RowHashes, rows: Fingerprint, replaced: Sequence[Issued]
    ) -> None:
        order = self._order
        if order.again:
            return
        if order.only_new and history.rows_loaded_before(hashes, rows) > self._loaded_before:
            raise Deadlock("Another load brought some of these rows at the same moment.")
        concerns = history.concerns(hashes, rows, replaced)
        if not (rows.has_line_end or order.is_marked_whole or order.rules.allow_no_line_end):
            sign = "recent files like it had one" if history.usually_ends_a_line(rows) else reader.sign_of_cut()
            if sign and not any(each.kind == "same" for each in concerns):
                concerns.append(Concern("cut", f"may be cut short: its last line has no line end, and {sign}"))
        if concerns:
            raise Unconfirmed(order, concerns)

    def _judge_replay(self, rejects: Rejects) -> None:
        """It must add no row that its first load left out."""
        order, first = self._order, self._order.first_load
        if not first or order.again or not self._adds_rows:
            return
        if first.only_new and not self._loaded_before:
            cause = "had only its new rows loaded, and no file that brought the others is found now"
        elif first.rejected > rejects.rows:
            cause = f"had {counted(first.rejected, 'row')} rejected, which may have been sent again, and would load now"
        else:
            return
        raise Unconfirmed(order, [Concern("similar", cause)])


def _without(lines: set[int], batch: ListBatch) -> ListBatch:
    stays = [each.line not in lines for each in batch.sources]
    return ListBatch([list(compress(each, stays)) for each in batch.columns], list(compress(batch.sources, stays)))


class _OtherContent(Exception):
    """An operator wants it loaded, though its id has a receipt for other content. It needs a receipt of its own."""


def _more_flaws(batches: Iterator[Batch], rejects: Rejects) -> list[Flaw]:
    try:
        with suppress(StopIteration):
            while not rejects.is_full:
                next(batches)
    except Unreadable as unreadable:
        return [*rejects.flaws, *unreadable.flaws]
    return rejects.flaws
