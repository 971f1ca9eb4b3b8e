"""Reads a file for which there is no table yet: its layout, and the values of each field."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from sidings_components.job.rules import Rules
from sidings_kit.records.delimited.layout import BLANKS, TITLE_LIMIT, Layout, LayoutFinder, is_blank
from sidings_kit.records.delimited.syntax import Syntax
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.file import InputFile
from sidings_kit.records.formats import format_of
from sidings_kit.records.matching import OpenMatcher
from sidings_kit.records.rules import SEPARATORS
from sidings_kit.records.scanning import Content, Rows
from sidings_kit.records.unpacking import packing_of
from sidings_kit.records.values.columns import Column
from sidings_kit.records.values.kinds import Text

_MOST_CELLS = 500_000


@dataclass(frozen=True)
class Field:
    name: str
    values: Sequence[str]
    """Each once, without the empty one."""

    @property
    def is_blank(self) -> bool:
        return not (self.name or self.values)


@dataclass(frozen=True)
class Sample:
    rules: Rules
    """Those given, with the layout that was found."""
    fields: Sequence[Field]
    is_typed: bool
    has_header_line: bool
    doubts: Sequence[str]


class _AnyNames(OpenMatcher):
    """Takes every field, even one with no name or with the name of another."""

    def match(self, names: Sequence[str], line: int | None) -> list[Column | None]:
        return [Column(f"#{place}", Text()) for place, _ in enumerate(names, 1)]

    def must_be_empty(self, names: Sequence[str]) -> list[int]:
        return []


class _ByShape(LayoutFinder):
    """With no names to look for, the separator is the one that gives the most rows of one width."""

    separator = ""

    def find(self, lines: Sequence[str], syntax: Syntax | None = None) -> Layout:
        layout = super().find(lines, syntax)
        self.separator = "" if syntax or len(layout.names) < 2 else layout.syntax.separator
        return layout

    def _likeliest_header(self, lines: Sequence[str], start: int, syntaxes: Sequence[Syntax]) -> tuple[int, Syntax]:
        shapes = [(_shape(lines[start:], each), each) for each in syntaxes]
        (_, _, first), syntax = max(shapes, key=lambda each: each[0][:2])
        return start + first, syntax


def _shape(lines: Sequence[str], syntax: Syntax) -> tuple[int, int, int]:
    """How many records have the usual width, that width, and the index of the first line that is no title."""
    records = [(line, cells) for line, cells in syntax.records(lines) if not is_blank(cells)]
    if not records:
        return 0, 0, 0
    counts = Counter(len(cells) for _, cells in records)
    width = max(counts, key=lambda each: (counts[each], each))
    filled = [sum(bool(each.strip(BLANKS)) for each in cells) for _, cells in records]
    most = max(count for count, (_, cells) in zip(filled, records, strict=True) if len(cells) == width)
    first = next(
        line
        for count, (line, cells) in zip(filled, records, strict=True)
        # A column of row numbers often has no name.
        if count >= most or (len(cells) == width and (count > most / 2 or all(cells[1:])))
    )
    return counts[width] if width > 1 else 0, width, min(first - 1, TITLE_LIMIT)


def read_sample(file: InputFile, rules: Rules) -> Sample:
    """Of a zip, the first file. Raises `Unreadable`."""
    limit = rules.most_unpacked(file.size)
    content = packing_of(Content(file.name, file.size, file.open, file.progress, limit), rules).members()[0]
    try:
        return _read(content, rules)
    except Unreadable as unreadable:
        [flaw, *_] = unreadable.flaws
        if "encoding" in flaw.settings and not rules.encoding and flaw.line is None and unreadable.encoding:
            found, doubt = replace(rules, encoding=unreadable.encoding), f"The encoding: {flaw.cause}"
        elif "sheet" in flaw.settings and not rules.sheet and (sheets := _sheets(content)):
            found = replace(rules, sheet=sheets[0])
            doubt = f"Which sheet to load. The first is set, of: {', '.join(sheets)}."
        else:
            raise
    sample = _read(content, found)
    return replace(sample, doubts=[doubt, *sample.doubts])


def _sheets(content: Content) -> Sequence[str]:
    from sidings_kit.records.workbooks.sheets import Workbook

    return Workbook(content).visible


def _read(content: Content, rules: Rules) -> Sample:
    finder = _ByShape(_AnyNames(rules))
    scanner = format_of(content, rules).scanner(content, finder)
    if not scanner.names:
        raise Unreadable(Flaw(None, "", "it has no fields. Give a sample with some rows."))
    # A number that a workbook typed is another value than the same digits as text.
    seen: list[dict[tuple[type, str], str]] = [{} for _ in scanner.names]
    count, is_ascii, doubts = 0, "".join(scanner.names).isascii(), []
    with closing(scanner.scan(None)) as scanned:
        for rows in scanned:
            assert isinstance(rows, Rows)
            if count * len(seen) > _MOST_CELLS:
                doubts.append(f"Whether the first {count:,} rows, from which the settings come, are like the rest.")
                break
            count += len(rows.sources)
            for source in rows.sources:
                is_ascii = is_ascii and source.text.isascii()
                for values, cell in zip(seen, source.cells, strict=False):
                    if cell.strip() and cell not in rules.null:
                        values[type(cell), cell] = cell
            if rows.ending:
                break
    if not (scanner.is_typed or rules.encoding):
        # The mark at the start of each file tells UTF-16's byte order.
        rules = replace(rules, encoding=scanner.encoding.removesuffix("-le").removesuffix("-be"))
        if is_ascii and rules.encoding == "utf-8":
            doubts.append("The encoding, as it has no accents. UTF-8 is set, and a file in another will be held.")
    if len(scanner.names) == 1 and not (scanner.is_typed or rules.separator):
        doubts.append("The separator. None was found, so each line is one field. If there is one, give --separator.")
    if finder.separator and not rules.separator:
        names = {mark: name for name, mark in SEPARATORS.items()}
        rules = replace(rules, separator=names.get(finder.separator, finder.separator))
    fields = [Field(name, list(values.values())) for name, values in zip(scanner.names, seen, strict=True)]
    return Sample(rules, fields, scanner.is_typed, bool(scanner.header_lines), doubts)
