"""Writes xlsx."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from sidings.api import Rejected, import_extra
from sidings_kit.records.values.numbers import DOUBLE_DIGITS
from sidings_kit.records.values.typed import Broken, Code, IsoDate, Numeral
from sidings_kit.records.writing import RecordWriter, Row, WritingRules, as_text

_ROWS, _COLUMNS, _CHARACTERS = 2**20, 2**14, 2**15 - 1
# Excel's calendar has a 29th of February 1900.
_FIRST_DAY = (1900, 3, 1)
_SHOWN_AS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
_WIDTH = 19
_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")


class XlsxWriter(RecordWriter):
    """A value that a number or a date of Excel's would change is written as text."""

    def __init__(self, stream: BinaryIO, names: Sequence[str], rules: WritingRules, sheet: str | None = None) -> None:
        super().__init__(stream, names, rules)
        xlsxwriter = import_extra("xlsxwriter", "excel")
        if len(names) > _COLUMNS:
            raise Rejected(f"A sheet holds {_COLUMNS:,} columns. Write CSV or Parquet.")
        self._folder = TemporaryDirectory(prefix="sidings-")
        self._path = Path(self._folder.name, "new.xlsx")
        options = {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(self._path, options)
        self._sheet = self._book.add_worksheet(sheet)
        self._sheet.set_column(0, max(len(names) - 1, 0), _WIDTH)
        self._styles = {kind: self._book.add_format({"num_format": each}) for kind, each in _SHOWN_AS.items()}
        self._top = int(rules.header)
        for column, name in enumerate(names if rules.header else ()):
            self._write_text(0, column, name)

    def write_batch(self, rows: Sequence[Row]) -> None:
        first = self._top + self.rows
        if first + len(rows) > _ROWS:
            raise Rejected(
                f"A sheet holds {_ROWS:,} rows, and there are more. Write CSV or Parquet, or split the file."
            )
        for index, row in enumerate(rows):
            for column, value in enumerate(row):
                if value is not None and not self._write_typed(first + index, column, value):
                    if len(text := as_text(value)) > _CHARACTERS:
                        raise self.refusal(index, column, f"is longer than the {_CHARACTERS:,} characters of a cell")
                    self._write_text(first + index, column, text)

    def finish(self) -> None:
        self._book.close()
        with self._path.open("rb") as written:
            copyfileobj(written, self.stream)

    def release(self) -> None:
        self._sheet.row_data_fh.close()
        self._folder.cleanup()

    def _write_typed(self, row: int, column: int, value: Any) -> bool:
        kind = type(value)
        if kind is bool:
            self._sheet.write_boolean(row, column, value)
        elif kind in (int, float, Decimal) and _is_kept_as_number(value):
            self._sheet.write_number(row, column, float(value))
        elif kind in _SHOWN_AS and _is_kept_as_date(value):
            self._sheet.write_datetime(row, column, value, self._styles[kind])
        else:
            return False
        return True

    def _write_text(self, row: int, column: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take it for markup of its own.
            self._sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(row, column, text)


def _is_kept_as_number(value: int | float | Decimal) -> bool:
    exact = Decimal(str(value))
    return exact.is_finite() and abs(exact) < 10**DOUBLE_DIGITS and Decimal(f"{float(value):.15g}") == exact


def _is_kept_as_date(value: Any) -> bool:
    if getattr(value, "tzinfo", None) or getattr(value, "microsecond", 0):
        return False
    return isinstance(value, time) or (value.year, value.month, value.day) >= _FIRST_DAY


class SheetOfSources(XlsxWriter):
    """Rows of a workbook as they came, under their header. A cell that was at fault is an error cell."""

    def __init__(self, stream: BinaryIO, sheet: str, top: Sequence[Sequence[str]]) -> None:
        super().__init__(stream, (), WritingRules(header=False), re.sub(r"[][:*?/\\']", "_", sheet)[:31])
        for each in top:
            self._copy(["" if isinstance(cell, Broken) else cell for cell in each])

    def write(self, source: Any) -> None:
        self._copy(source.record)

    def close(self, trailer: str) -> None:
        with self:
            if trailer:
                self._copy(next(csv.reader([trailer])))

    def _copy(self, cells: Sequence[str]) -> None:
        for column, cell in enumerate(cells):
            if isinstance(cell, Broken):
                error = cell if cell in _ERRORS else "#N/A"
                self._sheet.write_formula(self.rows, column, f"={error}", None, error)
            elif type(cell) is Numeral:
                self._sheet.write_number(self.rows, column, float(cell))
            elif cell and not (isinstance(cell, IsoDate) and self._write_typed(self.rows, column, _moment(cell))):
                self._write_text(self.rows, column, cell.shown if isinstance(cell, Code) else str(cell))
        self.rows += 1


def _moment(text: str) -> date | None:
    if not re.match("[0-9]{4}-", text):
        return None
    return datetime.fromisoformat(text) if " " in text else date.fromisoformat(text)
