"""Reads text whose fields have fixed widths."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from sidings_kit.records.delimited.layout import Layout, LayoutFinder
from sidings_kit.records.delimited.scanner import DelimitedScanner
from sidings_kit.records.delimited.syntax import Syntax
from sidings_kit.records.faults import Flaw, Unreadable


@dataclass(frozen=True)
class FixedSyntax(Syntax):
    widths: Sequence[int] = ()

    suits_arrow = False
    too_many_fields = "Check the setting width."

    @cached_property
    def _bounds(self) -> list[tuple[int, int]]:
        return list(pairwise(accumulate(self.widths, initial=0)))

    def records(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """What lies beyond the last width is one more cell. A line may lack its last field, as blanks are trimmed."""
        last_start, last_end = self._bounds[-1]
        for done, line in enumerate(lines, 1):
            text = "" if self.skip and self.skips(line) else line.rstrip("\r\n")
            bounds = self._bounds if len(text) >= last_start else [each for each in self._bounds if each[0] < len(text)]
            cells = [text[start:end].strip(" ") for start, end in bounds]
            yield done, [*cells, rest] if (rest := text[last_end:].strip()) else cells

    def located(self, flaw: Flaw, record: str) -> Flaw:
        if not (flaw.line and flaw.field and flaw.field <= len(self.widths)):
            return flaw
        start, end = (min(each, len(record.rstrip("\r\n"))) for each in self._bounds[flaw.field - 1])
        return flaw._replace(span=((flaw.line, start), (flaw.line, end)))


class FixedWidthScanner(DelimitedScanner):
    def _layout_of(self, lines: Sequence[str], finder: LayoutFinder) -> Layout:
        widths = self.rules.width
        if not widths:
            raise Unreadable(Flaw(None, "", "give the width of each field in the setting width.", ["width"]))
        layout = finder.find(lines, FixedSyntax("\0", "", skip=tuple(map(re.compile, self.rules.skip)), widths=widths))
        if len(layout.names) != len(widths):
            cause = f"the setting width gives {len(widths)} fields, and {len(layout.names)} are named. Correct one."
            raise Unreadable(Flaw(None, "", cause, ["width", "field"]))
        return layout
