"""Reads one column of one file, which has one spelling from top to bottom."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.values.dates import Day
from sidings_kit.records.values.formulas import unguarded
from sidings_kit.records.values.kinds import Kind, Shortcut, Text, Unfit
from sidings_kit.records.values.numbers import Number
from sidings_kit.records.values.typed import EMPTY_TEXT, Boolean, Broken, Code, IsoDate, JsonText, Numeral, Typed

_REMEMBERED_CELLS = 20_000
_REMEMBERED_LENGTH = 40
_FORMULA = re.compile(r'="([^"]*)"')
_EXPONENT = re.compile(r"-?[0-9](?:[.,]([0-9]+))?[Ee]\+([0-9]{2,3})")
_MYSQL_NULL = "\\N"
# As both MySQL and PostgreSQL write them. Any other character that is escaped stands for itself.
_BACKSLASHED = dict(zip("0bfnrtvZ", "\0\b\f\n\r\t\v\x1a", strict=True))


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind | None
    """None if no file can fill it: it is generated, or binary."""
    nullable: bool = True
    optional: bool = False
    """The database has a value for it when the file has none."""


class Conventions(NamedTuple):
    """What the settings say about the cells of one column."""

    spelling: str | None = None
    nulls: frozenset[str] = frozenset()
    empty: str | None = None
    """The canonical text of an empty cell."""
    escape: str = ""
    as_written: bool = False
    is_typed: bool = False
    """The format keeps text as it is, so only a number can have lost its digits."""


class Undecided(Exception):
    """The cell reads in two ways, and the column has not shown which so far."""

    def __init__(self, reader: ColumnReader, text: str, line: int | None) -> None:
        self.reader = reader
        self.text = text
        self.line = line


@lru_cache(maxsize=1024)
def _shortcut(kind: Kind, spelling: str | None) -> tuple[Shortcut | None, Callable[[str], object] | None]:
    shortcut = kind.shortcut(spelling)
    return shortcut, re.compile(shortcut.pattern).fullmatch if shortcut else None


class ColumnReader:
    def __init__(self, column: Column, kind: Kind, conventions: Conventions) -> None:
        self._column = column
        self.name = column.name
        self.nullable = column.nullable
        self.kind = kind
        self.is_text = isinstance(kind, Text)
        self.proof: tuple[str, int | None] | None = None
        """The cell and line that last narrowed the spellings."""
        self._known: dict[str, str | None] = {}
        self.conventions = conventions
        self.takes_empty = self.nullable or conventions.empty is not None
        self._is_literal = is_literal = conventions.as_written or conventions.is_typed
        self.marks = [*conventions.nulls, *conventions.escape, *([] if is_literal else "=\\+'")]
        """A cell with none of these in it is what it seems."""
        self._year_first: dict[tuple[date, date], str] | None = {}
        """The cells so far, by their usual reading and that with the year first. None once one has no such reading."""
        self._allow([conventions.spelling] if conventions.spelling else list(kind.spellings))

    def _allow(self, spellings: list[str]) -> None:
        self.possible = spellings
        self.is_settled = len(spellings) == 1
        self.shortcut, self._is_plain = _shortcut(self.kind, spellings[0] if self.is_settled else None)

    def for_cell(self, cell: str) -> ColumnReader:
        """A number or a date that its format typed has one spelling, whatever the text around it has."""
        if isinstance(cell, Numeral):
            return self._of_typed if self.is_text or isinstance(self.kind, Number) else self
        return self._of_typed if isinstance(cell, IsoDate) and isinstance(self.kind, Day) else self

    @cached_property
    def _of_typed(self) -> ColumnReader:
        kind = self.kind.with_formats(()) if isinstance(self.kind, Day) else self.kind
        conventions = self.conventions._replace(spelling=next(iter(kind.spellings)), is_typed=False)
        return ColumnReader(self._column, kind, conventions)

    def observe(self, text: str, line: int | None) -> None:
        """Rules out the spellings in which this cell means nothing."""
        if self.is_settled or (self._is_plain and self._is_plain(text)) or text in self.conventions.nulls:
            return
        if isinstance(text, Typed):
            return
        remaining = list(self._meanings(self._unwrapped(text).strip()))
        if remaining and remaining != self.possible:
            self._allow(remaining)
            self.proof = (text, line)

    def takes_unchanged(self, cells: Sequence[str]) -> bool:
        """Whether these are all certain to fit, and already canonical."""
        if not ((self.nullable and self.conventions.empty is None) or all(cells)):
            return False
        if self.conventions.is_typed and not {str, Numeral, IsoDate}.issuperset(map(type, cells)):
            return False
        together = "".join(cells)
        if self.conventions.is_typed and "E+" in together:
            return False
        if any(map(together.__contains__, self.marks)):
            return False
        if not isinstance(self.kind, Text):
            is_canonical = self.shortcut and not self.shortcut.replacements and self._is_plain
            return bool(is_canonical and all(map(is_canonical, set(filter(None, cells)))))
        return self.kind.safe_length is None or max(map(len, cells), default=0) <= self.kind.safe_length

    def read_typed(self, cell: str, line: int | None) -> str | None:
        """As `read`, for a cell that may be of a class in `typed`."""
        if isinstance(cell, Broken) and cell not in self.conventions.nulls:
            raise Unfit(cell.complaint)
        if isinstance(cell, Code) and self.is_text:
            return self.read(cell.shown, line)
        if isinstance(cell, Boolean | JsonText) and self.is_text and cell not in self.conventions.nulls:
            return self.kind.fit(cell)
        return self.for_cell(cell).read(cell, line)

    def read(self, text: str, line: int | None = None) -> str | None:
        """The canonical text of a cell that has been observed. Raises `Unfit`, `Undecided` or `Unreadable`."""
        if text is EMPTY_TEXT and self.is_text:
            return ""
        if text in self._known:
            return self._known[text]
        value = self._read(text, line)
        if len(self._known) < _REMEMBERED_CELLS and len(text) <= _REMEMBERED_LENGTH:
            self._known[text] = value
        return value

    def _read(self, written: str, line: int | None) -> str | None:
        if written in self.conventions.nulls:
            if not self.nullable:
                raise Unfit("stands for no value, and the column needs one")
            return None
        if not self._is_literal:
            self._refuse_leftovers(written)
        text = self._unwrapped(written) if self.is_text else self._unwrapped(written).strip()
        if not text:
            if not self.takes_empty:
                raise Unfit("is empty, and the column needs a value. The setting empty can give it one", "empty")
            return self.conventions.empty
        if "\0" in text:
            raise Unfit("holds a NUL character")
        if self.shortcut and self._is_plain and self._is_plain(text):
            for old, new in self.shortcut.replacements:
                text = text.replace(old, new)
            return text
        meanings = self._meanings(text)
        if not meanings:
            self._refuse_other_spelling(text, line)
            raise self.kind.complaint(text)
        if len(meanings) < len(self.possible) or len(set(meanings.values())) > 1:
            raise Undecided(self, text, line)
        meaning = meanings[self.possible[0]]
        if isinstance(self.kind, Day) and self._year_first is not None:
            if other := self.kind.year_first(text):
                self._year_first.setdefault((meaning.day, other), written)
            else:
                self._year_first = None
        return self.kind.fit(meaning)

    def _refuse_leftovers(self, written: str) -> None:
        """What another program left in place of the value. A text column would take it without a word."""
        if written == _MYSQL_NULL:
            raise Unfit(
                "is how MySQL and PostgreSQL write no value. Set null to \\N and escape to \\. "
                "If it is text, name the column in the setting as-written",
                *("null", "escape", "as-written"),
            )
        if self.is_text and (found := _EXPONENT.fullmatch(written.strip())) and int(found[2]) > len(found[1] or ""):
            raise Unfit(
                "has an exponent, as when a spreadsheet has dropped digits of a barcode. Save the number in full. "
                "If it is text, name the column in the setting as-written",
                "as-written",
            )

    def _unwrapped(self, written: str) -> str:
        if (escape := self.conventions.escape) and escape in written:
            special = _BACKSLASHED if escape == "\\" else {}
            written = re.sub(f"(?s){re.escape(escape)}(.)", lambda each: special.get(each[1], each[1]), written)
        if self._is_literal:
            return written
        return formula[1] if (formula := _FORMULA.fullmatch(written)) else unguarded(written)

    def may_begin_with_year(self) -> tuple[str, Flaw] | None:
        """Once the whole column is read: a cell, if all would be nearer to today with the year first."""
        if not (readings := self._year_first):
            return None
        today = date.today()
        if sum(abs(usual - today).days - abs(other - today).days for usual, other in readings) <= 0:
            return None
        (usual, other), text = next(each for each in readings.items() if each[0][0] != each[0][1])
        cause = f"{quoted(text)} may be {other} or {usual}. Set date-order to YMD or {self.possible[0]}."
        return text, Flaw(None, self.name, cause, ["date-order"])

    def _meanings(self, text: str) -> dict[str, Any]:
        return {each: meaning for each in self.possible if (meaning := self.kind.parse(text, each)) is not None}

    def _refuse_other_spelling(self, text: str, line: int | None) -> None:
        for spelling, described in self.kind.spellings.items():
            if self.kind.parse(text, spelling) is not None:
                if self.proof:
                    other = f"{quoted(self.proof[0])} on line {self.proof[1]} is not. Write the column in one way"
                else:
                    other = f"the setting {self.kind.setting} is {self.possible[0]}. Correct the file or the setting"
                cause = f"{quoted(text)} is written with {described}, but {other}."
                raise Unreadable(Flaw(line, self.name, cause, [] if self.proof else [self.kind.setting]))

    def ambiguity(self, text: str, line: int | None) -> Flaw:
        ways = " or ".join(self.kind.spellings[each] for each in self.possible)
        return Flaw(
            line,
            self.name,
            f"{quoted(text)} can be read with {ways}, and nothing in the column tells which. "
            f"Set {self.kind.setting} to {' or '.join(self.possible)}.",
            [self.kind.setting],
        )

    def is_ambiguous(self, text: str) -> bool:
        return len(set(self._meanings(text).values())) > 1
