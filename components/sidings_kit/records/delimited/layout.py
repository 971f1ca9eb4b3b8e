"""Finds the header of a delimited file, which gives its separator."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from sidings_kit.records.delimited.syntax import Syntax
from sidings_kit.records.faults import Flaw, NoHeader, Unreadable, quoted
from sidings_kit.records.matching import Matcher, plain_name
from sidings_kit.records.rules import SEPARATORS
from sidings_kit.records.values.columns import Column
from sidings_kit.records.values.kinds import Text
from sidings_kit.records.values.numbers import Number

TITLE_LIMIT = 100
BLANKS = " \t\x1a\u00a0"
"""A row of nothing but these is empty. DOS programs end a file with the third."""

_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t|]*[\r\n]*', re.IGNORECASE)
_HEADERS_KEPT = 20


@dataclass(frozen=True)
class Layout:
    syntax: Syntax
    names: Sequence[str] = ()
    """Of each field, up to the last that has one."""
    columns: Sequence[Column | None] = ()
    """Likewise. None for a field that is not loaded."""
    must_be_empty: Sequence[int] = ()
    """The indexes of the fields that nothing names."""
    titles: Sequence[str] = ()
    """The lines above the header, or above the first row."""
    header: Sequence[str] = ()
    """Its lines."""

    def typed_cells(self, cells: Sequence[str]) -> list[bool]:
        """For each cell that is for a number, a date or the like: whether it is one."""
        return [
            any(column.kind.parse(cell.strip(), each) is not None for each in column.kind.spellings)
            for column, cell in zip(self.columns, cells, strict=False)
            if column and column.kind and cell.strip() and not isinstance(column.kind, Text)
        ]


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip(BLANKS)


class LayoutFinder:
    """For all the files that go to one table by one set of rules."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self._rules = rules = matcher.rules
        self._syntax = Syntax("", rules.quote_mark, rules.escape_mark, tuple(map(re.compile, rules.skip)))
        self._by_header: dict[str, Layout] = {}

    def find(self, lines: Sequence[str], syntax: Syntax | None = None) -> Layout:
        """`lines` are the first of the file. Its `syntax` is looked for, unless the format fixes it."""
        if syntax:
            return self._find_among(lines, 0, [syntax], is_given=True)
        if not (layout := self._by_header.get(lines[0])):
            layout = self._find(lines)
            if len(layout.header) == 1 and not layout.titles and len(self._by_header) < _HEADERS_KEPT:
                self._by_header[lines[0]] = layout
        return layout

    def _find(self, lines: Sequence[str]) -> Layout:
        declared = _SEPARATOR_LINE.fullmatch(lines[0])
        given = self._rules.separator_mark or (declared and declared[1])
        taken = (self._syntax.quote, self._syntax.escape)
        separators = [given] if given else [each for each in SEPARATORS.values() if each not in taken]
        syntaxes = [replace(self._syntax, separator=each) for each in dict.fromkeys(separators)]
        return self._find_among(lines, 1 if declared else 0, syntaxes, is_given=bool(given))

    def _find_among(self, lines: Sequence[str], start: int, syntaxes: Sequence[Syntax], *, is_given: bool) -> Layout:
        if self._rules.header is False:
            return self._without_header(lines, start, syntaxes)
        first, syntax = self._likeliest_header(lines, start, syntaxes)
        length, cells = syntax.first_record(lines[first : first + TITLE_LIMIT])
        header = lines[first : first + length]
        if len(cells) > 1 and all(each.startswith(" ") for each in cells[1:]):
            syntax = replace(syntax, is_spaced=True)
            _, cells = syntax.first_record(header)
        names = self._names(cells)
        try:
            columns = self.matcher.match(names, first + 1)
        except Unreadable as wrong:
            raise Unreadable(*(syntax.located(each, "".join(header)) for each in wrong.flaws)) from None
        if len(cells) == 1 and not is_given and columns[0] and isinstance(columns[0].kind, Number):
            # A lone name gives no separator, and a comma below it belongs to the number.
            syntax = replace(syntax, separator=";")
        layout = Layout(syntax, names, columns, self.matcher.must_be_empty(names), lines[:first], header)
        if not self.matcher.known_names(cells) and any(layout.typed_cells(cells)):
            raise self._no_header()
        self._refuse_rows_above(layout, lines[first + length :], start)
        return layout

    def _likeliest_header(self, lines: Sequence[str], start: int, syntaxes: Sequence[Syntax]) -> tuple[int, Syntax]:
        """The index of the first line that names most of the columns, or else of the one that names the most."""
        matcher = self.matcher
        best_score, best = 0, None
        for first in range(start, min(len(lines), TITLE_LIMIT + 1)):
            for syntax in syntaxes:
                _, cells = syntax.first_record(lines[first : first + TITLE_LIMIT])
                score = matcher.known_names(cells)
                if (score or len(matcher.places) >= len(matcher.needed)) and not is_blank(cells):
                    score += sum(each <= len(cells) for each in matcher.places)
                if score > best_score:
                    best_score, best = score, (first, syntax)
                if score >= len(cells) > 1 and not matcher.is_open:
                    break
            if best_score > max(len(matcher.needed) / 2, len(matcher.places) - 1):
                break
        if best is None:
            raise self._no_header()
        return best

    def _no_header(self) -> NoHeader:
        wanted = ", ".join(each.name for each in self.matcher.wanted)
        cause = (
            f"no line names the columns of {self.matcher.table}: {wanted}. "
            "Add a header, or use the setting header, separator or rename."
        )
        return NoHeader(Flaw(None, "", cause, ["header", "separator", "rename"]))

    def _names(self, cells: Sequence[str]) -> list[str]:
        names = [each.strip() for each in cells]
        while names and not names[-1]:
            names.pop()
        return names + [""] * (max(self.matcher.places, default=0) - len(names))

    def _without_header(self, lines: Sequence[str], start: int, syntaxes: Sequence[Syntax]) -> Layout:
        is_open = self.matcher.is_open
        names = self._names(
            self._rules.field or (_numbered(lines[start:], syntaxes) if is_open else self._columns_in_turn())
        )

        def rows_that_fit(syntax: Syntax) -> int:
            rows = (cells for _, cells in syntax.records(lines[start:]) if not is_blank(cells))
            return sum(len(cells) >= len(names) and is_blank(cells[len(names) :]) for cells in islice(rows, 20))

        fits = list(map(rows_that_fit, syntaxes))
        syntax, *as_likely = [each for each, count in zip(syntaxes, fits, strict=True) if count == max(fits)]
        if as_likely and len(names) > 1 and (max(fits) or self._rules.short_rows) and any(lines):
            ways = " or ".join(quoted(each.separator) for each in (syntax, *as_likely))
            cause = f"the separator may be {ways}. Name it in the setting separator."
            raise Unreadable(Flaw(start + 1, "", cause, ["separator"]))
        _, top = syntax.first_record(lines[start:])
        if len(names) > 1 and sorted(map(plain_name, filter(None, top))) == sorted(map(plain_name, names)):
            cause = "this line names the columns, but the setting header is false."
            raise Unreadable(Flaw(start + 1, "", cause, ["header"]))
        return Layout(syntax, names, self.matcher.match(names, None), self.matcher.must_be_empty(names), lines[:start])

    def _columns_in_turn(self) -> list[str]:
        """The table's columns fill the places that no setting speaks of."""
        placed = [self.matcher.column(each.to, "rename") for each in self._rules.rename if each.from_.startswith("#")]
        names = [each.name for each in self.matcher.needed if each not in placed]
        for place in sorted(self.matcher.places):
            names.insert(place - 1, "")
        return names

    def _refuse_rows_above(self, layout: Layout, below: Sequence[str], start: int) -> None:
        """Title lines are skipped, so a row among them would be lost."""
        # Line by line, since a title may hold a stray quote, and then by record, since a row may hold a line break.
        titles = layout.titles[start:]
        lines = [(at, layout.syntax.first_record([each])[1]) for at, each in enumerate(titles, 1)]
        for line, cells in [*lines, *layout.syntax.records(titles)]:
            if self._is_row(layout, cells, below):
                cause = (
                    f"this looks like a row, but the header is on line {len(layout.titles) + 1}. "
                    "Move it below the header. If it is a title, match it with the setting skip."
                )
                raise Unreadable(Flaw(start + line, "", cause, ["skip"]))

    def _is_row(self, layout: Layout, cells: Sequence[str], below: Sequence[str]) -> bool:
        width = len(layout.columns)
        if is_blank(cells) or (len(cells) < width and not self._rules.short_rows) or not is_blank(cells[width:]):
            return False
        if typed := layout.typed_cells(cells):
            return sum(typed) > len(typed) / 2
        if any(each and not each.nullable and not cell for each, cell in zip(layout.columns, cells, strict=False)):
            return bool(self._rules.empty) and _filled(cells) > 1
        # A spreadsheet pads a title with empty cells. It passes for a row only where rows look the same.
        return _filled(cells) > 1 or width == 1 or any(_filled(each) == 1 for _, each in layout.syntax.records(below))


def _numbered(lines: Sequence[str], syntaxes: Sequence[Syntax]) -> list[str]:
    """A name for each field of the first row."""
    firsts = (next((cells for _, cells in each.records(lines) if not is_blank(cells)), []) for each in syntaxes)
    return [f"field{number + 1}" for number in range(max(map(len, firsts)))]


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(each.strip(BLANKS)) for each in cells)
