"""Writes CSV."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, BinaryIO

from sidings.api import Rejected
from sidings_kit.records.faults import quoted
from sidings_kit.records.values.formulas import needs_guard
from sidings_kit.records.writing import RecordWriter, Row, WritingRules, as_text

_SHOWS_TIME = re.compile("%[HIT]")
_MAY_NEED_GUARD = re.compile(r"\n(?:['=@\t\r]|[-+](?![0-9.]*\n))")
# The same, in a block of CSV whose bytes were reduced to their classes. One first byte makes the search quick.
_SUSPECT = re.compile(rb'\n(?:"+[-=]|=|-(?!0+\n))')


class CsvWriter(RecordWriter):
    def __init__(self, stream: BinaryIO, names: Sequence[str], rules: WritingRules) -> None:
        super().__init__(stream, names, rules)
        self.separator = separator = rules.separator_mark
        self.takes_csv = (rules.decimal_mark, rules.line_end) == ("point", "lf") and not (
            rules.date_format or rules.null
        )
        self._guards = rules.read_by == "person"
        self._line_end = "\n" if rules.line_end == "lf" else "\r\n"
        self._encoder = codecs.getincrementalencoder(rules.encoding)()
        self._is_utf_8 = codecs.lookup(rules.encoding).name in ("utf-8", "utf-8-sig")
        # Where a spreadsheet splits at semicolons or tabs, what follows one would else begin a cell.
        self._needs_quotes = re.compile(rf'[{re.escape(separator)}"\r\n;\t]').search
        self._field = re.compile(rf'"((?:[^"]|"")*+)"|[^\n{re.escape(separator)}]+')
        classes = {b"0123456789.": b"0", b"\"'": b'"', b"=@\t\r": b"=", b"-+": b"-", f"\n{separator}".encode(): b"\n"}
        self._classes = bytes.maketrans(b"".join(classes), b"".join(to * len(of) for of, to in classes.items()))
        self._put(separator.join(map(self._cell, names)) + self._line_end if rules.header else "")

    def write_batch(self, rows: Sequence[Row]) -> None:
        columns = [self._column(each) for each in zip(*rows, strict=True)]
        try:
            self._put(self._line_end.join([*map(self.separator.join, zip(*columns, strict=True)), ""]))
        except Rejected:
            for column, cells in enumerate(columns):
                for row, cell in enumerate(cells):
                    if cell.encode(self.rules.encoding, "replace") != cell.encode(self.rules.encoding, "ignore"):
                        raise self.refusal(row, column, f"{quoted(cell)} {self._not_in_encoding}") from None
            raise

    def write_csv(self, block: bytes, rows: int) -> None:
        if self._guards and _SUSPECT.search(b"\n" + block.translate(self._classes)):
            self._put(self._field.sub(self._guarded_field, block.decode()))
        elif self._is_utf_8:
            self.stream.write(block)
        else:
            self._put(block.decode())
        self.rows += rows

    def _guarded_field(self, field: re.Match[str]) -> str:
        if not needs_guard(field[1] or field[0]):
            return field[0]
        self.guarded += 1
        return f"\"'{field[0][1:]}" if field[1] else f"'{field[0]}"

    def _column(self, values: Sequence[Any]) -> Sequence[str]:
        """Most columns have one type and nothing to quote, and are done without a call for each cell."""
        types = set(map(type, values))
        if types == {int}:
            return list(map(str, values))
        if types == {str} and all(values) and not self.rules.null and not self._needs_quotes("".join(values)):
            is_safe = not self._guards or not _MAY_NEED_GUARD.search("\n".join(["", *values, ""]))
            if is_safe:
                return values
        if types == {date}:
            return list(map({each: self._cell(each) for each in set(values)}.__getitem__, values))
        return list(map(self._cell, values))

    def _cell(self, value: Any) -> str:
        if value is None:
            return self.rules.null or ""
        text = value if type(value) is str else self._text(value)
        if self._guards and needs_guard(text):
            self.guarded += 1
            text = f"'{text}"
        if not text or text == self.rules.null or self._needs_quotes(text):
            return '"' + text.replace('"', '""') + '"'
        return text

    def _text(self, value: Any) -> str:
        if isinstance(value, float | Decimal) and self.rules.decimal_mark == "comma":
            return as_text(value).replace(".", ",")
        if not (isinstance(value, date) and (form := self.rules.date_format)):
            return as_text(value)
        if isinstance(value, datetime) and not _SHOWS_TIME.search(form):
            return f"{value.strftime(form)} {as_text(value).partition(' ')[2]}"
        return value.strftime(form)

    def _put(self, text: str) -> None:
        try:
            self.stream.write(self._encoder.encode(text))
        except UnicodeEncodeError as error:
            around = text[max(error.start - 20, 0) : error.end + 20]
            raise Rejected(f"The text {quoted(around)} {self._not_in_encoding}.") from None

    @property
    def _not_in_encoding(self) -> str:
        return f"has a character that {self.rules.encoding} lacks. Set encoding to utf-8"
