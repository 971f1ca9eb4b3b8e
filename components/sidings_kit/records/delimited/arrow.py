"""Splits a block into fields with pyarrow, if nothing in it is wrong or out of the ordinary."""

from __future__ import annotations

import codecs
import re
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sidings_kit.records.arrow import ArrowBatch, Declined, FastPath, text_of
from sidings_kit.records.delimited.layout import BLANKS, Layout
from sidings_kit.records.delimited.text import count_lines

_LINES_TO_GIVE_BACK = 20
_STAND_IN = b"\x1f"
"""For a separator of several bytes, which pyarrow does not take."""
_LINE_END = r"\r\n|\r|\n"


class Taken(NamedTuple):
    batch: ArrowBatch
    size: int
    """How many bytes of the block its rows took."""
    lines: int
    empty_lines: int
    last_cells: list[str]


class ArrowReader:
    def __init__(self, layout: Layout, width: int, fast: FastPath) -> None:
        self._syntax = syntax = layout.syntax
        self._fast = fast
        self._named = len(layout.names)
        self._must_be_empty = [*layout.must_be_empty, *range(len(layout.names), width)]
        self._names = [str(each) for each in range(width)]
        self._separator, self._quote = syntax.separator.encode(), syntax.quote.encode()
        delimiter = self._separator if len(self._separator) == 1 else _STAND_IN
        self._parsing = pa.csv.ParseOptions(
            delimiter=delimiter.decode(), quote_char=syntax.quote or False, newlines_in_values=True
        )
        self._converting = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(self._names, pa.string()),
            check_utf8=False,
            strings_can_be_null=True,
            null_values=[""],
        )
        ends, quote = rf"\x{delimiter.hex()}\r\n", rf"\x{self._quote.hex()}"
        field = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}| *(?:[^ {quote}{ends}][^{ends}]*)?)"
        self._well_formed = rf"\A{field}(?:[{ends}]{field})*\z"
        special = re.escape(self._separator[:1] + self._quote + b"\r\n")
        self._escaped_syntax = re.compile(re.escape(syntax.escape.encode()) + rb"(?:[" + special + rb"]|\Z)")

    def read(self, block: bytes, line: int) -> Taken | None:
        try:
            self._decline_the_unusual(block)
            return self._read(block[: self._whole_rows(block)], line)
        except (Declined, pa.ArrowInvalid):
            return None

    def _read(self, rows: bytes, line: int) -> Taken:
        fields = self._fields(rows.replace(self._separator, _STAND_IN) if len(self._separator) > 1 else rows)
        lines, heights = count_lines(rows), None
        # The lines that begin no row are empty, or inside a quoted field.
        if empty_lines := lines + (not rows.endswith((b"\n", b"\r"))) - len(fields[0]):
            tall = [each for each in fields if _may_have_line_end(each)]
            several_lines = [pc.filter(each, _has_line_end(each)) for each in tall]
            if any(self._may_swallow_rows(each) for each in several_lines):
                raise Declined
            empty_lines -= sum(pc.sum(pc.count_substring_regex(each, _LINE_END)).as_py() for each in several_lines)
            if self._fast.wants_lines:
                if empty_lines:
                    raise Declined
                heights = reduce(pc.add, (pc.count_substring_regex(each, _LINE_END).fill_null(0) for each in tall), 1)
        last_cells = [each[-1].as_py() or "" for each in fields[: self._named]]
        return Taken(self._fast.batch(fields, line, heights), len(rows), lines, empty_lines, last_cells)

    def _decline_the_unusual(self, block: bytes) -> None:
        syntax = self._syntax
        if (
            b"\0" in block
            or block.startswith(codecs.BOM_UTF8)
            or (syntax.escape and self._escaped_syntax.search(block))
            or (len(self._separator) > 1 and (_STAND_IN in block or (self._quote and self._quote in block)))
            or (syntax.skip and any(map(syntax.skips, map(bytes.decode, block.splitlines()))))
        ):
            raise Declined

    def _whole_rows(self, block: bytes) -> int:
        """pyarrow accepts broken quotes, and swallows the rows after them, so it gets only what is well formed."""
        if not self._quote or self._quote not in block or self._is_well_formed(block):
            return len(block)
        # The block may end inside a field that has several lines.
        size, quotes = len(block), block.count(self._quote)
        for _ in range(_LINES_TO_GIVE_BACK):
            start = block.rfind(b"\n", 0, size - 1) + 1
            size, quotes = start, quotes - block.count(self._quote, start, size)
            if size and quotes % 2 == 0:
                if self._is_well_formed(block[:size]):
                    return size
                break
        raise Declined

    def _is_well_formed(self, block: bytes) -> bool:
        return bool(pc.match_substring_regex(pa.scalar(block, pa.binary()), self._well_formed).as_py())

    def _may_swallow_rows(self, cells: Any) -> bool:
        separators = pc.max(pc.count_substring(cells, self._syntax.separator)).as_py()
        return len(self._names) > 1 and separators >= len(self._names) - 1

    def _fields(self, rows: bytes) -> list[Any]:
        reading = pa.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(rows) + 1)
        table = pa.csv.read_csv(pa.BufferReader(rows), reading, self._parsing, self._converting)
        fields = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]
        if not table.num_rows or any(fields[each].null_count < table.num_rows for each in self._must_be_empty):
            raise Declined
        # An empty row fails a column that needs a typed value. Without such a column, it has to be looked for.
        if all(reader.takes_empty or reader.is_text for _, reader in self._fast.readers):
            blank = (pc.fill_null(pc.equal(pc.utf8_trim(each, BLANKS), ""), True) for each in fields)
            if pc.any(reduce(pc.and_, blank)).as_py():
                raise Declined
        return fields


def _may_have_line_end(cells: Any) -> bool:
    text = text_of(cells)
    return b"\n" in text or b"\r" in text


def _has_line_end(cells: Any) -> Any:
    return pc.or_(pc.match_substring(cells, "\n"), pc.match_substring(cells, "\r"))
