"""The sheets of a workbook, as rows of cells. calamine holds a whole sheet in memory."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from functools import lru_cache
from typing import Any
from zipfile import ZipFile

from lxml import etree

from sidings.api import BadXml, import_extra
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.scanning import Content
from sidings_kit.records.unpacking import ZIP_ERRORS, check_entries, too_large
from sidings_kit.records.values.numbers import DOUBLE_DIGITS
from sidings_kit.records.values.typed import FALSE, TRUE, Broken, Code, Numeral, iso_date, numeral
from sidings_kit.records.workbooks.marks import Marks, cell_name, error_cell, shown_as
from sidings_kit.records.workbooks.ods import OdsParts
from sidings_kit.records.workbooks.xlsx import XlsxParts

_XLS_NOTICE = (
    "In an xls workbook, formulas with no saved value and codes shown with leading zeros cannot be noticed. "
    "Save it as xlsx to have them checked."
)


class Workbook:
    def __init__(self, content: Content) -> None:
        self._calamine = calamine = import_extra("python_calamine", "excel")
        if content.size > content.unpacked_limit:
            raise too_large(content.unpacked_limit)
        with content.open() as stream:
            data = stream.read()
        content.progress(len(data))
        self._parts: OdsParts | XlsxParts | None = None
        with self._refusing_damage():
            if data.startswith(b"PK"):
                archive = ZipFile(io.BytesIO(data))
                check_entries(archive.infolist(), content.unpacked_limit)
                parts = OdsParts if "content.xml" in archive.namelist() else XlsxParts
                self._parts = parts(archive, content.unpacked_limit)
            self._book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [each for each in self._book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        self.names = [each.name for each in sheets]
        self.visible = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
        self.notices = [] if self._parts else [_XLS_NOTICE]

    def sheet(self, name: str) -> Sheet:
        with self._refusing_damage():
            marks = self._parts.marks(name) if self._parts else Marks()
            tells_merges = not isinstance(self._parts, OdsParts)
            grid = self._book.get_sheet_by_name(name, load_merged_cells=tells_merges)
            if tells_merges:
                marks.merged = grid.merged_cell_ranges
        return Sheet(name, grid, marks)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        damage = (self._calamine.CalamineError, *ZIP_ERRORS, BadXml, etree.XMLSyntaxError, LookupError, ValueError)
        try:
            yield
        except self._calamine.PasswordError:
            raise Unreadable(Flaw(None, "", "the workbook is encrypted. Save it without a password.")) from None
        except BaseException as error:
            # A panic of calamine's comes as a class that cannot be imported.
            if not isinstance(error, damage) and type(error).__name__ != "PanicException":
                raise
            cause = f"the file is no workbook that can be read, or is damaged ({str(error)[:200]!a}). Save it as xlsx."
            raise Unreadable(Flaw(None, "", cause)) from None


class Sheet:
    def __init__(self, name: str, grid: Any, marks: Marks) -> None:
        self.name, self.totals = name, marks.totals
        self._grid, self._marks = grid, marks
        # A formula with no value may lie outside of what calamine saw.
        broken = [column for row in marks.broken.values() for column in row]
        start, end = (grid.start[1], grid.end[1] + 1) if grid.start else (0, 0)
        self.first_column = min([start, *broken])
        self.width = max([end, *(each + 1 for each in broken)]) - self.first_column
        self._padding = [""] * (start - self.first_column)

    def rows(self) -> Iterator[list[str]]:
        """From the sheet's first row, and from the first column that is used."""
        marks, merged, spanning = self._marks, sorted(self._marks.merged, reverse=True), []
        values = self._grid.iter_rows(preserve_errors=True) if self._grid.start else iter(())
        height = max(self._grid.end[0] if self._grid.start else -1, max(marks.broken, default=-1)) + 1
        for row in range(height):
            cells = self._padding + [each if type(each) is str else _cell(each) for each in next(values, ())]
            cells += [""] * (self.width - len(cells))
            for column, pattern in marks.codes.get(row, {}).items():
                if 0 <= (at := column - self.first_column) < self.width and type(cells[at]) is Numeral:
                    cells[at] = Code(cells[at], shown_as(pattern, cells[at])) if cells[at].isdigit() else cells[at]
            for column, text in marks.texts.get(row, {}).items():
                if 0 <= (at := column - self.first_column) < self.width:
                    cells[at] = text
            for column, broken in marks.broken.get(row, {}).items():
                cells[column - self.first_column] = broken
            while merged and merged[-1][0][0] <= row:
                spanning.append(merged.pop())
            if spanning:
                spanning = [each for each in spanning if each[1][0] >= row]
                self._cover(cells, row, spanning)
            yield cells

    def _cover(self, cells: list[str], row: int, spanning: Sequence[Any]) -> None:
        """A merged value may be meant for each of its cells, as a name is, or for all together, as an amount is."""
        for (top, left), (_, right) in spanning:
            covered = Broken("", f"is merged with {cell_name(top, left)}. Unmerge them, and fill each cell")
            start = max(left + (row == top) - self.first_column, 0)
            for at in range(start, min(right + 1 - self.first_column, self.width)):
                cells[at] = covered


@lru_cache(maxsize=2**15, typed=True)
def _value_cell(value: Any) -> str:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, date | time | timedelta):
        return iso_date(value)
    # A longer number keeps its exponent, by which the columns that need all its digits refuse it.
    return numeral(f"{value + 0:.15g}") if abs(value) < 10**DOUBLE_DIGITS else Numeral(f"{value:.15G}")


def _cell(value: Any) -> str:
    return error_cell(value.value) if type(value).__name__ == "CellError" else _value_cell(value)
