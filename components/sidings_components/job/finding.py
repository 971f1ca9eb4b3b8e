"""Finds the lines of a file that hold some text."""

from __future__ import annotations

import io
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import cast

from sidings.api import KeptFile, Match, Rejected
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.encodings import find_encoding
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.formats import format_of
from sidings_kit.records.matching import OpenMatcher
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.scanning import Content, Rows, Scanner
from sidings_kit.records.unpacking import packing_of
from sidings_kit.records.values.typed import Code

_PLAIN_TEXT = ("csv", "fixed")
_WORKBOOKS = ("xlsx", "xls", "ods")
_BLOCK_CHARACTERS = 2**18
_SHOWN_AROUND = 150


def find(file: KeptFile, text: str, rules: ReadingRules) -> Iterator[Match]:
    """In any case, and also in the fields and rows that the job leaves out."""
    rules = replace(rules, rename=(), ignore=(), fill=(), empty=(), as_written=(), skip=(), trailer=None)
    wanted = _folded(text)
    try:
        packing = packing_of(
            Content(file.name, file.size, file.open, lambda _: None, rules.most_unpacked(file.size)), rules
        )
        for content in packing.members():
            kind = format_of(content, rules)
            if kind.name in _PLAIN_TEXT:
                matches = _in_text(content, wanted, rules)
            elif kind.name in _WORKBOOKS:
                matches = _in_workbook(content, wanted)
            else:
                matches = _in_records(kind.scanner(content, LayoutFinder(OpenMatcher(rules))), wanted)
            for line, whole, sheet in matches:
                part = ", ".join(filter(None, [content.name if packing.names_members else "", sheet]))
                yield Match(line, _around(whole, wanted), part)
    except Unreadable as unreadable:
        raise Rejected(unreadable.flaws[0].describe(file.name)) from None


def _in_text(content: Content, wanted: str, rules: ReadingRules) -> Iterator[Match]:
    """Without splitting it into rows, which is many times quicker."""
    quote = rules.quote or '"'
    spellings = {wanted, wanted.replace(quote, quote * 2), wanted.replace(quote, f"{rules.escape or quote}{quote}")}
    with content.open() as stream:
        encoding = find_encoding(stream, rules.encoding)
    with io.TextIOWrapper(io.BufferedReader(cast(io.RawIOBase, content.open())), encoding, errors="replace") as lines:
        first = 1
        while block := lines.read(_BLOCK_CHARACTERS) + lines.readline():
            folded = _folded(block)
            if any(each in folded for each in spellings):
                for number, (line, plain) in enumerate(zip(block.split("\n"), folded.split("\n"), strict=True), first):
                    if any(each in plain for each in spellings):
                        yield Match(number, line.lstrip("\ufeff"))
            first += block.count("\n")


def _in_workbook(content: Content, wanted: str) -> Iterator[Match]:
    from sidings_kit.records.workbooks.sheets import Workbook

    book = Workbook(content)
    for name in book.names:
        for number, row in enumerate(map(_joined, book.sheet(name).rows()), 1):
            if wanted in _folded(row):
                yield Match(number, row, f"sheet {name}")


def _in_records(scanner: Scanner, wanted: str) -> Iterator[Match]:
    with closing(scanner.scan(None)) as scanned:
        for rows in scanned:
            assert isinstance(rows, Rows)
            for source in sorted([*rows.sources, *(bad.source for bad in rows.bad)], key=lambda each: each.line):
                for text in (source.text, _joined(source.cells)):
                    if wanted in _folded(text):
                        yield Match(scanner.located(Flaw(source.line, "", ""), source).line or source.line, text)
                        break
            if rows.ending:
                raise rows.ending


def _folded(text: str) -> str:
    """The same for any case, any way of writing an accent, and a space that does not break."""
    return unicodedata.normalize("NFKC", text).casefold()


def _joined(cells: Sequence[str]) -> str:
    return ",".join(each.shown if isinstance(each, Code) else each for each in cells)


def _around(line: str, wanted: str) -> str:
    at = max(_folded(line).find(wanted), 0)
    start, end = max(at - _SHOWN_AROUND, 0), at + len(wanted) + _SHOWN_AROUND
    return "…" * (start > 0) + " ".join(line[start:end].splitlines()) + "…" * (end < len(line))
