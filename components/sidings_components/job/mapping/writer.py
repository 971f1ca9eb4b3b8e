"""Writes one pass of a file into `incoming`, and runs the job's rules and statements on it."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from operator import itemgetter

from sidings.api import Rejected, crash_point
from sidings_components.job.mapping import incoming
from sidings_components.job.mapping.checks import conditions_of, statements_of
from sidings_components.job.mapping.incoming import INCOMING, LINE, REJECTED
from sidings_components.job.sinks import SINKS, Sink
from sidings_components.job.writing import BadRows, Writer, printable
from sidings_kit.records.batches import BadRow, Batch
from sidings_kit.records.cells import line_column
from sidings_kit.records.faults import FAULT_LIMIT, Flaw, Unreadable

_PAGE_ROWS = 50_000
_ALIVE_SECONDS = 10


class MappingWriter(Writer):
    def write(self, batches: Iterator[Batch], *, leave_out: int, row_by_row: bool) -> None:
        table, rules = self._table, self._order.rules
        self._statements = statements_of(rules, table.dialect)
        self._conditions = conditions_of(rules, table.dialect)
        words = [word for each in (*self._conditions, *self._statements) for word in each.names]
        # A file of no bytes has no columns of its own.
        columns = self._cells.columns if self._cells.readers else self._cells.table_columns
        staged = incoming.create(self._connection, table, [each.name for each in columns], words)
        if self._conditions:
            self._rejects.postpone()
        self._staging = SINKS[table.dialect](self._connection, staged, [*self._cells.columns, line_column()], ())
        if self._cells.readers:
            self._write_to(self._staging, self._after(leave_out, batches), row_by_row)

    def apply_rules(self) -> None:
        if self._table.dialect == "postgresql":
            # Nothing else gathers statistics on a temporary table. A small sample will do.
            self._connection.exec_driver_sql(f"SET LOCAL default_statistics_target = 10; ANALYZE {INCOMING}")
        matches = 0
        for number, (rule, condition) in enumerate(zip(self._order.rules.reject, self._conditions, strict=True)):
            where, values = condition.bind(self._order.parameters)
            # A database can turn a bare EXISTS into a join.
            where = where if condition.is_never_null else f"({where}) IS NOT FALSE"
            listing = f"INSERT INTO {REJECTED} SELECT {LINE}, {number} FROM {INCOMING} WHERE {where}"
            matches += self._run(f'the rule "{rule.because}"', listing, values)
        if matches or (self._conditions and self._rejects.rows):
            self._take_out_rejected()

    def run_statements(self) -> list[int]:
        order, table = self._order, self._table
        watched = [name.strip('"`') for each in self._statements for name in each.changes]
        with self._checking_deferred_keys([*watched, *([table.name] if table.is_stored else [])]):
            counts = []
            for number, statement in enumerate(self._statements, 1):
                with crash_point("a statement of a mapping"):
                    counts.append(self._run(f"statement {number}", *statement.bind(order.parameters)))
            if table.is_stored and self._cells.readers and not self._adds_to_the_table():
                sink = self._table_sink()
                with self._naming(f"the rows for {table.label}"):
                    sink.take_from(INCOMING, self.loaded)
                self._count_dropped(sink)
        incoming.drop(self._connection)
        return counts

    def _adds_to_the_table(self) -> bool:
        added = [name.rpartition(".")[2].strip('"`').lower() for each in self._statements for name in each.adds_to]
        return self._table.name.lower() in added

    def _take_out_rejected(self) -> None:
        lines, rules = self._matches()
        with _keeping_alive(self._staging):
            self._rejects.merge(self._bad_rows(lines, rules), self._reader)
            if not self._order.rejects:
                raise BadRows
            self._hashes.take_out(lines)
        removal = f"DELETE FROM {INCOMING} WHERE {LINE} IN (SELECT {LINE} FROM {REJECTED})"
        self.loaded -= self._connection.exec_driver_sql(removal).rowcount

    def _matches(self) -> tuple[Sequence[int], Sequence[int]]:
        """The line and the rule's number of each, by line. Where they refuse the file, the first few will do."""
        lines, rules = array("q"), array("H")
        size = _PAGE_ROWS if self._order.rejects else FAULT_LIMIT
        after = "1 = 1"
        while page := self._connection.exec_driver_sql(
            f"SELECT {LINE}, rule_number FROM {REJECTED} WHERE {after} ORDER BY 1, 2 LIMIT {size}"
        ).all():
            lines.extend(map(itemgetter(0), page))
            rules.extend(map(itemgetter(1), page))
            if len(page) < _PAGE_ROWS:
                break
            after = f"{LINE} >= {lines[-1]} AND ({LINE} > {lines[-1]} OR rule_number > {rules[-1]})"
        return lines, rules

    def _bad_rows(self, lines: Sequence[int], rules: Sequence[int]) -> Iterator[BadRow]:
        causes = [f"{each.because.rstrip('.')}." for each in self._order.rules.reject]
        sources = self._reader.sources(line for line, _ in groupby(lines))
        for source, (_, matches) in zip(sources, groupby(zip(lines, rules, strict=True), itemgetter(0)), strict=True):
            yield BadRow(source, [flaw for _, at in matches for flaw in self._reader.bad_row(source, causes[at]).flaws])

    def _run(self, what: str, sql: str, values: Sequence[str]) -> int:
        """Returns how many rows it changed or, for a query, gave."""
        driver = self._staging.driver
        with self._naming(what), closing(driver.cursor()) as cursor:
            # Only the protocol that binary results need refuses a second statement.
            cursor.execute(sql, values, **({"binary": True} if self._table.dialect == "postgresql" else {}))
            if self._table.dialect != "sqlite":
                return max(int(cursor.rowcount), 0)
            # SQLite works as its rows are fetched, and its driver does not count for a statement that begins with WITH.
            return (
                sum(1 for _ in cursor) if cursor.description else int(cursor.execute("SELECT changes()").fetchone()[0])
            )

    @contextmanager
    def _naming(self, what: str) -> Iterator[None]:
        try:
            with self._database.translating_errors():
                yield
        except Rejected as error:
            raise Unreadable(Flaw(None, "", f"the database refused {what}: {printable(error)}.")) from None


@contextmanager
def _keeping_alive(sink: Sink) -> Iterator[None]:
    """For a block that does not use the connection. Looking for a large file's rejected rows can take minutes."""
    done = threading.Event()

    def show_life() -> None:
        # The load meets a lost connection at its next statement.
        with suppress(Exception):
            while not done.wait(_ALIVE_SECONDS):
                sink.driver.cursor().execute("SELECT 1")

    thread = threading.Thread(target=show_life, name="sidings-alive")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
