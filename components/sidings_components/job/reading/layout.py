"""Finds the header, which gives the separator, and says which field fills which column."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from sidings.api import suggestion
from sidings_components.job.faults import FAULT_LIMIT, Flaw, Unreadable, quoted
from sidings_components.job.rules import SEPARATORS, Rules
from sidings_components.job.values.columns import Column
from sidings_components.job.values.kinds import Text
from sidings_components.job.values.numbers import Number

TITLE_LIMIT = 100
BLANKS = " \t\x1a"
"""A row of nothing but these is empty. DOS programs end a file with the last."""

_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t|]*[\r\n]*', re.IGNORECASE)
_LONGEST_NAME = 200
_HEADERS_KEPT = 20

# The limit is one for the whole process. Ours are checked per job, and give a line.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Sequence[str]
    """Of each field, up to the last that has one."""
    columns: Sequence[Column | None]
    """Likewise. None for a field that is ignored or has no name."""
    head: Sequence[str] = ()
    """The lines above the first row."""
    is_spaced: bool = False
    """A space follows each separator, and is no part of the cell."""
    header: str = ""
    """Without its line end. Empty unless it has several names: a lone one may well be a value too."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """What is left of a name without its case, spacing, punctuation and accents."""
    letters = unicodedata.normalize("NFKD", name[:_LONGEST_NAME].casefold())
    return "".join(each for each in letters if each.isalnum() or each in "%#") or name.strip()


def find_column(columns: Iterable[Column], name: str) -> Column | None:
    alike = [each for each in columns if plain_name(each.name) == plain_name(name)]
    return next((each for each in alike if each.name == name.strip()), alike[0] if len(alike) == 1 else None)


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip(BLANKS)


class LayoutFinder:
    """For all the files that go to one table by one set of rules."""

    def __init__(self, table: str, columns: Sequence[Column], rules: Rules) -> None:
        self._table = table
        self.columns = columns
        self.rules = rules
        self._renamed = {plain_name(each.from_): self.column(each.to, "rename") for each in rules.rename}
        self._ignored = {plain_name(each) for each in rules.ignore}
        self._filled = [self.column(each.column, "fill") for each in rules.fill]
        self._wanted = [
            each for each in columns if each not in self._filled and plain_name(each.name) not in self._ignored
        ]
        self._needed = [each for each in self._wanted if not each.optional]
        self._known = {plain_name(each.name) for each in columns} | self._ignored | self._renamed.keys()
        self._by_header: dict[str, Layout] = {}

    def column(self, name: str, setting: str) -> Column:
        if column := find_column(self.columns, name):
            return column
        hint = suggestion(name, (each.name for each in self.columns))
        cause = f"the setting {setting} names {quoted(name)}, which is not a column of {self._table}.{hint}"
        raise Unreadable(Flaw(None, "", cause))

    def find(self, lines: Sequence[str]) -> Layout:
        """`lines` are the first of the file."""
        if not (layout := self._by_header.get(lines[0])):
            layout = self._find(lines)
            if len(layout.head) == 1 and self.rules.header is not False and len(self._by_header) < _HEADERS_KEPT:
                self._by_header[lines[0]] = layout
        return layout

    def _find(self, lines: Sequence[str]) -> Layout:
        declared = _SEPARATOR_LINE.fullmatch(lines[0])
        given = self.rules.separator_mark or (declared and declared[1])
        separators = [given] if given else list(SEPARATORS.values())
        start = 1 if declared else 0
        if self.rules.header is False:
            return self._without_header(lines, start, separators)
        best: tuple[int, int, int, str, list[str]] = (0, 0, 0, "", [])
        for first in range(start, min(len(lines), TITLE_LIMIT + 1)):
            for separator in separators:
                length, cells = next(_records(lines[first : first + TITLE_LIMIT], separator), (0, []))
                score = len(self._known.intersection(map(plain_name, set(cells))))
                if score > best[0]:
                    best = (score, first, first + length, separator, cells)
                if score and score == len(cells) > 1:
                    break
            if best[0] > len(self._needed) / 2:
                break
        score, first, end, separator, cells = best
        if not score:
            wanted = ", ".join(each.name for each in self._wanted)
            cause = f"no line names the columns of {self._table}: {wanted}. Add a header, or use the setting "
            raise Unreadable(Flaw(None, "", cause + "header, separator or rename."))
        is_spaced = len(cells) > 1 and all(each.startswith(" ") for each in cells[1:])
        if is_spaced:
            cells = next(csv.reader(lines[first:end], delimiter=separator, skipinitialspace=True))
        names = [each.strip() for each in cells]
        while not names[-1]:
            names.pop()
        columns = self._match(names, first + 1)
        if len(cells) == 1 and not given and columns[0] and isinstance(columns[0].kind, Number):
            separator = ";"  # A lone name gives no separator, and a comma below it belongs to the number.
        header = "".join(lines[first:end]).rstrip("\r\n") if len(names) > 1 else ""
        layout = Layout(separator, names, columns, lines[:end], is_spaced, header)
        _refuse_rows_above(layout, lines[:first])
        return layout

    def _without_header(self, lines: Sequence[str], start: int, separators: Sequence[str]) -> Layout:
        names = list(self.rules.field) or [each.name for each in self._needed]

        def rows_that_fit(separator: str) -> int:
            rows = (cells for _, cells in _records(lines[start:], separator) if not is_blank(cells))
            return sum(len(cells) >= len(names) and is_blank(cells[len(names) :]) for cells in islice(rows, 20))

        fits = {each: rows_that_fit(each) for each in separators}
        likeliest = [each for each in separators if fits[each] == max(fits.values())]
        if len(likeliest) > 1 and len(names) > 1 and fits[likeliest[0]]:
            ways = " or ".join(map(quoted, likeliest))
            raise Unreadable(Flaw(start + 1, "", f"the separator may be {ways}. Name it in the setting separator."))
        _, top = next(_records(lines[start:], likeliest[0]), (0, []))
        if len(names) > 1 and sorted(map(plain_name, filter(None, top))) == sorted(map(plain_name, names)):
            raise Unreadable(Flaw(start + 1, "", "this line names the columns, but the setting header is false."))
        return Layout(likeliest[0], names, self._match(names, None), lines[:start])

    def _match(self, names: Sequence[str], line: int | None) -> list[Column | None]:
        matched: list[Column | None] = []
        flaws = []
        for name in names:
            column = None
            if name and plain_name(name) not in self._ignored:
                column = self._renamed.get(plain_name(name)) or find_column(self.columns, name)
                if objection := self._objection(name, column, matched):
                    flaws.append(Flaw(line, "", f"{quoted(name)} {objection}"))
            matched.append(column)
            if len(flaws) >= FAULT_LIMIT:
                raise Unreadable(*flaws)
        for each in self._needed:
            if each not in matched:
                way_out = ", or name it in the setting ignore" if each.nullable else ""
                flaws.append(Flaw(line, each.name, f"the file has no such column. Add it{way_out}."))
        if not flaws and not any(matched):
            flaws.append(Flaw(line, "", "every column of the file is ignored."))
        if flaws:
            raise Unreadable(*flaws)
        return matched

    def _objection(self, name: str, column: Column | None, matched: Sequence[Column | None]) -> str:
        if column is None:
            hint = suggestion(name[:_LONGEST_NAME].lower(), (each.name for each in self._wanted))
            return f"is not a column of {self._table}.{hint} Correct it, or use the setting rename or ignore."
        if column in matched:
            return f"is a second field for the column {column.name}."
        if column in self._filled:
            return "is filled by the job, so the file must not have it."
        if column.kind is None:
            return "is a generated or binary column, which a file cannot fill. Name it in the setting ignore."
        return ""


def _records(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator)
    for cells in reader:
        yield reader.line_num, cells


def _refuse_rows_above(layout: Layout, titles: Sequence[str]) -> None:
    """Title lines are skipped, so a row among them would be lost."""
    for line, cells in _records(titles, layout.separator):
        if len(cells) < len(layout.columns) or sum(map(bool, cells)) < 3:
            continue
        readable = [
            any(column.kind.parse(cell.strip(), each) is not None for each in column.kind.spellings)
            for column, cell in zip(layout.columns, cells, strict=False)
            if column and column.kind and cell and not isinstance(column.kind, Text)
        ]
        if all(readable) and (readable or all(cells[: len(layout.columns)])):
            raise Unreadable(Flaw(line, "", f"this looks like a row, but the header is on line {len(titles) + 1}."))
