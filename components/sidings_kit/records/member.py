"""What all formats share: from a scanner's cells to checked rows, and the checks at the end of a file."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from typing import TYPE_CHECKING

from sidings_kit.records import ending
from sidings_kit.records.batches import BadRow, Batch, ListBatch, Source
from sidings_kit.records.cells import Cells
from sidings_kit.records.faults import FAULT_LIMIT, Flaw, Unreadable, counted, quoted
from sidings_kit.records.scanning import Checked, Rows, Scanner
from sidings_kit.records.trailer import Totals, trailer_of
from sidings_kit.records.values.columns import ColumnReader, Undecided
from sidings_kit.records.values.numbers import Number

if TYPE_CHECKING:
    from sidings_kit.records.arrow import FastPath


class Member:
    """A file that is not packed, or one of those that a packed file holds. Its lines count from 1."""

    def __init__(self, scanner: Scanner, fills: Mapping[str, str], like: Cells | None) -> None:
        self.scanner = scanner
        self.cells = Cells(scanner.matcher, scanner.columns, fills, like=like, is_typed=scanner.is_typed)
        self._trailer = trailer_of(scanner.rules.trailer)
        if self._trailer and not scanner.may_have_trailer:
            cause = "the setting trailer asks for a last line, which a file of this format cannot have."
            raise Unreadable(Flaw(None, "", cause, ["trailer"]))
        self._summed = {each: self._place_of(each) for each in self._trailer.summed} if self._trailer else {}
        self._last_cells: Sequence[str] = ()
        # As of the last whole pass. The scanner's own are reset by one that only looks for some rows.
        self.skipped = 0
        self._found_trailer: Source | None = None

    def batches(self, reject: Callable[[BadRow], None], fast: FastPath | None) -> Generator[Batch]:
        totals, faults = self.new_totals(), 0

        def count_and_reject(bad: BadRow) -> None:
            nonlocal faults
            faults += 1
            self.count(bad.source, totals)
            # To find a cell in a line of text is slow, and only the first faults are shown with their spans.
            is_worth_it = faults <= FAULT_LIMIT or self.scanner.is_typed
            reject(BadRow(bad.source, self.located(bad.source, bad.flaws)) if is_worth_it else bad)

        with closing(self.scanner.scan(fast)) as scanned:
            for each in scanned:
                batch, last_cells = each if isinstance(each, Checked) else self._checked(each, count_and_reject)
                self._last_cells = last_cells or self._last_cells
                totals.rows += len(batch)
                for name, place in self._summed.items():
                    totals.add(name, batch.values(place))
                yield batch
        self.skipped, self._found_trailer = self.scanner.skipped, self.scanner.trailer
        self._check_trailer(totals)
        self._refuse_year_first()
        self._refuse_total()

    def settle(self, doubt: Undecided) -> None:
        index = next(index for index, reader in self.cells.readers if reader is doubt.reader)
        flaw = doubt.reader.ambiguity(doubt.text, doubt.line)
        with closing(self.sources()) as sources:
            for source in sources:
                doubt.reader.observe(source.cells[index], source.line)
                if not doubt.reader.is_ambiguous(doubt.text):
                    return
                if source.line == doubt.line:
                    [flaw] = self.located(source, [flaw._replace(field=index + 1)])
        raise Unreadable(flaw._replace(cause=doubt.reader.ambiguity(doubt.text, doubt.line).cause))

    def sources(self) -> Generator[Source]:
        """A slow pass of its own, for what few files need."""
        with closing(self.scanner.scan(None)) as scanned:
            for rows in scanned:
                assert isinstance(rows, Rows)
                yield from rows.sources
                if rows.ending:
                    raise rows.ending

    def located(self, source: Source, flaws: Iterable[Flaw]) -> list[Flaw]:
        return [self.scanner.located(each, source) for each in flaws]

    def sign_of_cut(self) -> str:
        last = self._last_cells[-1]
        with closing(self.sources()) as sources:
            usual = ending.lost_decimals(last, (each.cells[-1] for each, _ in pairwise(sources)))
        return f"its last value is {quoted(last)}, where all above it have {counted(usual, 'decimal')}" if usual else ""

    def new_totals(self) -> Totals:
        return Totals({name: self.cells.readers[place][1].possible for name, place in self._summed.items()})

    def count(self, source: Source, totals: Totals) -> None:
        """Of a row that is in no batch. A cell that is no number adds nothing."""
        totals.rows += 1
        for name, place in self._summed.items():
            index, reader = self.cells.readers[place]
            if index < len(source.cells) and (number := _number(reader, source.cells[index])) is not None:
                totals.add(name, [str(number)])

    def trailer_for(self, totals: Totals) -> str:
        found = self._found_trailer
        return self._trailer.rewritten(found.text, totals) if self._trailer and found else ""

    def _place_of(self, summed: str) -> int:
        column = self.scanner.matcher.column(summed, "trailer")
        for place, (_, reader) in enumerate(self.cells.readers):
            if reader.name == column.name and isinstance(reader.kind, Number):
                return place
        cause = "the setting trailer adds it up, so it must be a column of numbers that the file fills."
        raise Unreadable(Flaw(None, column.name, cause, ["trailer"]))

    def _checked(self, rows: Rows, reject: Callable[[BadRow], None]) -> tuple[ListBatch, Sequence[str]]:
        batch, bad_rows, stop = self.cells.read(rows.sources)
        for bad in sorted([*rows.bad, *bad_rows]):
            if not stop or bad.source < stop.source:
                reject(bad)
        if stop and isinstance(stop.error, Unreadable):
            raise Unreadable(*self.located(stop.source, stop.error.flaws))
        if error := stop.error if stop else rows.ending:
            raise error
        return batch, rows.sources[-1].cells if rows.sources else ()

    def _check_trailer(self, totals: Totals) -> None:
        if not self._trailer:
            return
        if not (found := self._found_trailer):
            raise self._trailer.missing()
        totals.marks = self.new_totals().marks
        try:
            self._trailer.check(found.line, found.text, totals)
        except Unreadable as wrong:
            raise Unreadable(*self.located(found, wrong.flaws)) from None

    def _refuse_year_first(self) -> None:
        for index, reader in self.cells.readers:
            if doubt := reader.may_begin_with_year():
                text, flaw = doubt
                source = next(each for each in self.sources() if each.cells[index] == text)
                raise Unreadable(*self.located(source, [flaw._replace(line=source.line, field=index + 1)]))

    def _refuse_total(self) -> None:
        last = self._last_cells
        label = ending.total_label(last) if self.scanner.may_end_in_total else None
        if label is None or self.cells.is_as_written(self.scanner.columns[label]):
            return
        if ending.is_total(last, label, (each.cells for each, _ in pairwise(self.sources()))):
            [source] = deque(self.sources(), maxlen=1)
            cause = (
                f"the last row is called {quoted(last[label])}, and holds the sums of the rows above. Remove it, or "
                "match it with the setting skip. If it is a row like the others, name the column in as-written."
            )
            flaw = Flaw(source.line, self.scanner.names[label], cause, ["skip", "as-written"], label + 1)
            raise Unreadable(*self.located(source, [flaw]))


def _number(reader: ColumnReader, cell: str) -> object:
    reader = reader.for_cell(cell)
    return reader.kind.parse(cell.strip(), reader.possible[0]) if cell not in reader.conventions.nulls else None
