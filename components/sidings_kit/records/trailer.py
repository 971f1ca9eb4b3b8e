"""A last line that says how many rows came before it, or what they add up to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache

from sidings_kit.records.faults import Flaw, Unreadable, counted, quoted
from sidings_kit.records.values.numbers import Exact

LONGEST_TRAILER = 1000

_PART = re.compile(r"\{([^{}]*)\}")
_SEPARATOR = re.compile(r"[,;]|\\[|\t]")
_PATTERNS = {"rows": " *([0-9]{1,18})", "sum": " *([-+]?[0-9](?:[0-9.,' ]{0,60}[0-9])?-?)", "any": "(.*?)"}
_MOST_WILDCARDS = 2
_ANY_NUMBER = Exact((), None, None)
_EXACT = Context(prec=MAX_PREC)


class Trailer:
    def __init__(self, template: str) -> None:
        """Raises `ValueError`."""
        self.template = template
        pieces = _PART.split(template.strip())
        self._parts = [(kind, column) for kind, _, column in (each.partition(":") for each in pieces[1::2])]
        for (kind, column), written in zip(self._parts, pieces[1::2], strict=True):
            if kind not in _PATTERNS or bool(column) != (kind == "sum"):
                raise ValueError(f"{{{written}}} is not a part of a trailer. Use {{rows}}, {{sum:COLUMN}} or {{any}}.")
        if [kind for kind, _ in self._parts].count("any") > _MOST_WILDCARDS:
            raise ValueError(f"a trailer may have {{any}} {_MOST_WILDCARDS} times. One can stand for several fields.")
        pieces[::2] = [_SEPARATOR.sub(r'"?\g<0>"?', re.escape(each)) for each in pieces[::2]]
        pieces[1::2] = [_PATTERNS[kind] for kind, _ in self._parts]
        # A spreadsheet pads the line with separators, and some programs quote every field.
        self._pattern = re.compile(f'"?{"".join(pieces)}"?[,;|\\s\x1a]*')
        self.summed = [column for kind, column in self._parts if kind == "sum"]

    def matches(self, line: str) -> bool:
        return len(line) <= LONGEST_TRAILER and bool(self._pattern.fullmatch(line))

    def missing(self) -> Unreadable:
        cause = f"the file does not end with its trailer, {quoted(self.template)}. It may be cut short."
        return Unreadable(Flaw(None, "", cause, ["trailer"]))

    def check(self, line: int, text: str, totals: Totals) -> None:
        found = self._pattern.fullmatch(text)
        assert found
        for (kind, column), claim in zip(self._parts, found.groups(), strict=True):
            if kind == "rows" and int(claim) != totals.rows:
                said = f"the trailer says {counted(int(claim), 'row')}, and the file has {totals.rows:,}"
            elif kind == "sum" and totals.sums[column] not in totals.readings(column, claim):
                said = f"the trailer says that {column} adds up to {claim}, and the rows give {totals.sums[column]:f}"
            else:
                continue
            raise Unreadable(Flaw(line, "", f"{said}. Rows may be missing or changed.", ["trailer"]))

    def rewritten(self, text: str, totals: Totals) -> str:
        """The trailer `text`, for other rows."""
        found = self._pattern.fullmatch(text)
        assert found
        for group, (kind, column) in reversed(list(enumerate(self._parts, 1))):
            if kind != "any":
                value = str(totals.rows) if kind == "rows" else totals.written(column)
                text = text[: found.start(group)] + value + text[found.end(group) :]
        return text.rstrip("\r\n\x1a")


@lru_cache(maxsize=64)
def trailer_of(template: str | None) -> Trailer | None:
    return Trailer(template) if template else None


class Totals:
    def __init__(self, marks: Mapping[str, list[str]]) -> None:
        """`marks` has the summed columns, each with the decimal marks that it may be written with."""
        self.rows = 0
        self.sums = dict.fromkeys(marks, Decimal(0))
        self.marks = dict(marks)

    def add(self, column: str, canonical: Iterable[str | None]) -> None:
        for value, times in Counter(filter(None, canonical)).items():
            self.sums[column] = _EXACT.fma(Decimal(value), times, self.sums[column])

    def readings(self, column: str, claim: str) -> list[Decimal | None]:
        """In the column's spelling. Only what means nothing in that is read in the other."""
        own = [_ANY_NUMBER.parse(claim, each) for each in self.marks[column]]
        return own if own.count(None) < len(own) else [_ANY_NUMBER.parse(claim, each) for each in ("point", "comma")]

    def written(self, column: str) -> str:
        return f"{self.sums[column]:f}".replace(".", "," if self.marks[column] == ["comma"] else ".")
