"""Reads the one sheet of a workbook that has the records."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO

from sidings.api import suggestion
from sidings_kit.records.batches import BadRow, Source
from sidings_kit.records.delimited.layout import TITLE_LIMIT, Layout, LayoutFinder, is_blank
from sidings_kit.records.delimited.syntax import Syntax
from sidings_kit.records.faults import Flaw, NoHeader, Unreadable, quoted
from sidings_kit.records.scanning import BATCH_ROWS, Checked, Content, Rows, Scanner, SourceWriter
from sidings_kit.records.trailer import trailer_of
from sidings_kit.records.values.typed import screened
from sidings_kit.records.workbooks.marks import cell_name
from sidings_kit.records.workbooks.sheets import Sheet, Workbook

if TYPE_CHECKING:
    from sidings_kit.records.arrow import FastPath


class WorkbookScanner(Scanner):
    """For the header, and for the settings skip and trailer, a row is its cells with commas between them."""

    is_typed = may_end_in_total = may_have_trailer = True

    def __init__(self, content: Content, finder: LayoutFinder) -> None:
        super().__init__(content, finder)
        self.size = 0
        self._finder = finder
        self._syntax = Syntax(",", skip=tuple(map(re.compile, self.rules.skip)))
        book = Workbook(content)
        sheet, layout = self._choose(book)
        self._name, self._first_column, self._totals = sheet.name, sheet.first_column, sheet.totals
        self._top = list(islice(sheet.rows(), len(layout.titles) + len(layout.header)))
        self._must_be_empty = self.matcher.must_be_empty([*layout.names, *[""] * (sheet.width - len(layout.names))])
        self.names, self.columns, self.header_lines = layout.names, layout.columns, len(layout.header)
        others = [quoted(each) for each in book.visible if each != sheet.name and not self.rules.sheet]
        self.notices = book.notices + [
            f"Only the sheet {quoted(sheet.name)} was read, not {', '.join(others)}."
        ] * bool(others)
        self._sheet: Sheet | None = sheet

    def rest(self) -> None:
        self._sheet = None

    def scan(self, fast: FastPath | None) -> Generator[Rows | Checked]:
        self.skipped, self.trailer = len(self._top) - self.header_lines, None
        sources = self._sources()
        while batch := list(islice(sources, BATCH_ROWS)):
            rows = Rows([], [])
            for source in batch:
                if source.line - 1 in self._totals:
                    self._refuse_total(source)
                if flaws := self._flaws(source):
                    rows.bad.append(BadRow(source, flaws))
                else:
                    rows.sources.append(source)
            yield rows

    def located(self, flaw: Flaw, source: Source) -> Flaw:
        return _in_sheet(flaw, self._name, self._first_column)

    def source_writer(self, stream: BinaryIO) -> SourceWriter:
        from sidings_kit.records.workbooks.writer import SheetOfSources

        return SheetOfSources(stream, self._name, self._top)

    def _sources(self) -> Iterator[Source]:
        self._sheet = self._sheet or Workbook(self.content).sheet(self._name)
        width, last, (limit, _) = len(self.names), None, self.rules.limits
        for line, cells in islice(enumerate(self._sheet.rows(), 1), len(self._top), None):
            if is_blank(cells) or (self._syntax.skip and self._syntax.skips(_line(cells))):
                self.skipped += 1
                continue
            if "\0" in (together := "".join(cells)) or len(together) > limit:
                cells = [screened(each, limit) for each in cells]
            if last:
                yield last
            last = Source(line, "", cells if len(cells) == width else (cells + [""] * width)[:width], cells)
        trailer = trailer_of(self.rules.trailer)
        if last and trailer and trailer.matches(text := _line(last.record)):
            self.trailer, self.skipped = Source(last.line, text), self.skipped + 1
        elif last:
            yield last

    def _refuse_total(self, source: Source) -> None:
        """The whole file, since a reject file keeps no formulas, and the row would load from there."""
        for at in (each - self._first_column for each in self._totals[source.line - 1]):
            if 0 <= at < len(self.columns) and self.columns[at]:
                cause = (
                    "the row is a total, since this cell's formula sums up its column. Remove the row, or match it "
                    "with the setting skip. If it is a row like the others, replace the formula with its value."
                )
                raise Unreadable(self.located(Flaw(source.line, self.names[at], cause, ["skip"], at + 1), source))

    def _flaws(self, source: Source) -> list[Flaw]:
        if self.header_lines and len(self.names) > 1 and source.record == self._top[-1]:
            return [Flaw(source.line, "", "the header comes again, as where sheets were joined. Remove this row.")]
        cause = "is in a column that has no name. Name it #{} in the setting ignore or rename."
        return [
            Flaw(source.line, "", f"{quoted(source.record[at])} {cause.format(at + 1)}", ["ignore", "rename"], at + 1)
            for at in self._must_be_empty
            if not is_blank(source.record[at : at + 1])
        ]

    def _choose(self, book: Workbook) -> tuple[Sheet, Layout]:
        """A sheet whose header is nearly right counts as fitting, or its rows would be left out without a word."""
        fitting: list[tuple[Sheet, Layout | Unreadable]] = []
        others: list[Unreadable] = []
        for sheet in map(book.sheet, self._candidates(book)):
            lines = [_line(each) + "\n" for each in islice(sheet.rows(), 2 * TITLE_LIMIT + 1)]
            if not "".join(lines).strip():
                empty = sheet
                continue
            try:
                fitting.append((sheet, self._finder.find(self._padded(lines, sheet.width), self._syntax)))
            except Unreadable as wrong:
                placed = type(wrong)(*(_in_sheet(each, sheet.name, sheet.first_column) for each in wrong.flaws))
                missing = sum(bool(each.column) for each in wrong.flaws)
                if isinstance(wrong, NoHeader) or 2 * missing >= len(self.matcher.needed):
                    others.append(placed)
                else:
                    fitting.append((sheet, placed))
            if len(fitting) > 1:
                first, second = (quoted(each.name) for each, _ in fitting)
                cause = f"the sheets {first} and {second} both fit. Name one in the setting sheet."
                raise Unreadable(Flaw(None, "", cause, ["sheet"]))
        if not fitting:
            if others:
                raise min(others, key=lambda each: isinstance(each, NoHeader))
            if self.rules.allow_empty and not self.rules.trailer:
                return empty, Layout(self._syntax)
            cause = "the workbook is empty. Check that its export worked. If that means no rows, set allow-empty."
            raise Unreadable(Flaw(None, "", cause, ["allow-empty"]))
        sheet, found = fitting[0]
        if isinstance(found, Unreadable):
            raise found
        return sheet, found

    def _candidates(self, book: Workbook) -> list[str]:
        wanted = self.rules.sheet
        found = (
            [each for each in book.names if each.strip().casefold() == wanted.casefold()] if wanted else book.visible
        )
        if not found:
            lacks = f"no sheet {quoted(wanted)}.{suggestion(wanted, book.names)}" if wanted else "no visible sheet."
            cause = f"the workbook has {lacks} Name one in the setting sheet: {', '.join(map(quoted, book.names))}."
            raise Unreadable(Flaw(None, "", cause, ["sheet"]))
        return found

    def _padded(self, lines: Sequence[str], width: int) -> list[str]:
        """A row has all its cells, however many are empty."""
        return [each if self._syntax.skips(each) else each[:-1] + "," * width + "\n" for each in lines]


def _line(cells: Sequence[str]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="").writerow(re.sub("[\r\n]", " ", each) for each in [*cells, ""])
    return text.getvalue().rstrip(",") if cells else ""


def _in_sheet(flaw: Flaw, sheet: str, first_column: int) -> Flaw:
    row = f", row {flaw.line}" if flaw.line else ""
    cell = f", cell {cell_name(flaw.line - 1, first_column + flaw.field - 1)}" if flaw.line and flaw.field else row
    return flaw._replace(place=f"sheet {quoted(sheet)}{cell}", span=None)
