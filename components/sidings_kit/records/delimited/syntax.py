"""How the lines of a delimited file become cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from sidings_kit.records.faults import Flaw

# `csv` takes a separator of one character. No decoded text holds this one, so it can stand for a longer one.
_STAND_IN = "\udc00"
_LINE_END = re.compile(r"\r\n|\r|\n")

# The limit is one for the whole process. Ours are checked per job, and give a line.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Syntax:
    separator: str
    quote: str = '"'
    """Empty if no field is quoted."""
    escape: str = ""
    skip: Sequence[re.Pattern[str]] = ()
    is_spaced: bool = False
    """A space follows each separator, and is no part of the cell."""

    too_many_fields: ClassVar[str] = "Quote a field that holds the separator."

    def records(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each record's cells, with the count of lines read so far. A skipped line has no cells.

        Cells keep their escapes, so that `\\N` can be told from `\\\\N`. Raises `csv.Error` if `strict`.
        """
        done = 0

        def prepared() -> Iterator[str]:
            for index, line in enumerate(lines):
                # A line inside a quoted field is never skipped.
                yield "\n" if index == done and self.skips(line) else self._marks.sub(self._for_csv, line)

        is_long = len(self.separator) > 1
        reader = csv.reader(
            prepared() if self.skip or self.escape or is_long else lines,
            delimiter=_STAND_IN if is_long else self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )
        for cells in reader:
            done = reader.line_num
            yield done, [each.replace(_STAND_IN, self.separator) for each in cells] if is_long else cells

    @property
    def suits_arrow(self) -> bool:
        return self.quote.isascii() and not self.is_spaced

    def first_record(self, lines: Sequence[str]) -> tuple[int, list[str]]:
        return next(self.records(lines), (0, []))

    def skips(self, line: str) -> bool:
        return any(each.search(line.rstrip("\r\n")) for each in self.skip)

    def cells_between_spaces(self, record: str) -> list[str]:
        """As `records` reads them, except that spaces may stand around a quoted field, as in `1, "Shop"`."""
        return [
            each[0] if each["quoted"] is None else self._doubled_quotes.sub(self._undoubled, each["quoted"])
            for each in self._fields(record)
        ]

    def located(self, flaw: Flaw, record: str) -> Flaw:
        """With the span of its field in the record that begins on its line."""
        for number, found in enumerate(self._fields(record), 1):
            if number == flaw.field and flaw.line:
                start, end = (_position(record, flaw.line, each) for each in found.span())
                return flaw._replace(span=(start, end))
        return flaw

    def _fields(self, record: str) -> Iterator[re.Match[str]]:
        start = 0
        while found := self._field.match(record, start):
            yield found
            if not record.startswith(self.separator, found.end()):
                return
            start = found.end() + len(self.separator)

    def _for_csv(self, found: re.Match[str]) -> str:
        return _STAND_IN if found[0] == self.separator else self.escape * 2 + found[0]

    def _undoubled(self, found: re.Match[str]) -> str:
        return self.quote if found[0] == self.quote * 2 else found[0]

    @cached_property
    def _escaped(self) -> str:
        return f"{re.escape(self.escape)}(?s:.)" if self.escape else "(?!)"

    @cached_property
    def _marks(self) -> re.Pattern[str]:
        return re.compile(f"{self._escaped}|{re.escape(self.separator) if len(self.separator) > 1 else '(?!)'}")

    @cached_property
    def _doubled_quotes(self) -> re.Pattern[str]:
        return re.compile(f"{self._escaped}|{re.escape(self.quote * 2)}")

    @cached_property
    def _field(self) -> re.Pattern[str]:
        separator, quote = re.escape(self.separator), re.escape(self.quote) or "(?!)"
        spaces = rf"(?:(?!{separator}) )*+"
        inside = rf"(?:{self._escaped}|{quote}{quote}|(?!{quote})(?s:.))*+"
        quoted = rf"{spaces}{quote}(?P<quoted>{inside}){quote}{spaces}(?={separator}|[\r\n]|\Z)"
        return re.compile(rf"{quoted}|(?:{self._escaped}|(?!{separator})[^\r\n])*+")


def _position(record: str, line: int, offset: int) -> tuple[int, int]:
    lines = _LINE_END.split(record[:offset])
    return line + len(lines) - 1, len(lines[-1])
