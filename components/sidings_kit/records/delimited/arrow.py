"""Reads a block with pyarrow, if nothing in it is wrong or out of the ordinary.

It never judges: a block that it declines goes to the standard path. Values get the same grammar on both.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sidings_kit.records.batches import ESCAPES, NULL, python_values
from sidings_kit.records.delimited.layout import BLANKS, Layout
from sidings_kit.records.delimited.text import count_lines
from sidings_kit.records.faults import Unreadable
from sidings_kit.records.values.columns import ColumnReader, Undecided
from sidings_kit.records.values.kinds import Kind, Text, Unfit
from sidings_kit.records.values.numbers import DOUBLE_DIGITS, Floating, SqliteExact, Whole

_LINES_TO_GIVE_BACK = 20
_STAND_IN = b"\x1f"
"""For a separator of several bytes, which pyarrow does not take."""
_LEFTOVER = r'^="|^\\N$|[0-9][Ee]\+[0-9]'
"""Finds at least the cells that a column's reader unwraps or refuses."""
_LINE_END = r"\r\n|\r|\n"


class _Declined(Exception):
    pass


class ArrowBatch:
    def __init__(self, columns: Sequence[Any]) -> None:
        """Each is an array of text or, if it was converted, a dictionary array."""
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def part(self, start: int, end: int) -> ArrowBatch:
        return ArrowBatch([each[start:end] for each in self._columns])

    def comparable(self, columns: Sequence[int], numbers: Collection[int]) -> ArrowBatch:
        return ArrowBatch(
            [_trimmed(self._columns[each]) if each in numbers else self._columns[each] for each in columns]
        )

    def tab_separated(self) -> bytes:
        columns = [_escaped(each) for each in self._columns]
        options = {"null_handling": "replace", "null_replacement": NULL}
        columns[-1] = pc.binary_join_element_wise(columns[-1], "", "\n", **options)
        return _text_of(pc.binary_join_element_wise(*columns, "\t", **options))

    def values(self, column: int, kind: Kind | None = None, null: Any = None) -> list[Any]:
        array = self._columns[column]
        if pa.types.is_dictionary(array.type):
            if (numbers := _numbers(array.dictionary, kind)) is None:
                distinct = python_values(array.dictionary.to_pylist(), kind, null)
                return [distinct[each] for each in array.indices.to_pylist()]
            array, kind = numbers.take(array.indices), None
        values: list[Any] = array.to_pylist()
        return python_values(values, kind, null) if kind or array.null_count else values


def _numbers(canonical: Any, kind: Kind | None) -> Any:
    """What `to_python` would give, if pyarrow can make it."""
    if not isinstance(kind, Whole | Floating | SqliteExact):
        return None
    if (pc.max(pc.binary_length(canonical)).as_py() or 0) > DOUBLE_DIGITS:
        return None
    return canonical.cast(pa.int64() if isinstance(kind, Whole) else pa.float64())


class Taken(NamedTuple):
    batch: ArrowBatch
    size: int
    """How many bytes of the block its rows took."""
    lines: int
    empty_lines: int
    last_cells: list[str]


class ArrowReader:
    def __init__(
        self, layout: Layout, width: int, readers: Sequence[tuple[int, ColumnReader]], constants: Sequence[str | None]
    ) -> None:
        self._syntax = syntax = layout.syntax
        self._readers = readers
        self._named = len(layout.names)
        self._must_be_empty = [*layout.must_be_empty, *range(len(layout.names), width)]
        self._constants = constants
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

    def read(self, block: bytes) -> Taken | None:
        try:
            self._decline_the_unusual(block)
            rows = block[: self._whole_rows(block)]
            fields = self._fields(rows.replace(self._separator, _STAND_IN) if len(self._separator) > 1 else rows)
            columns = [_column(fields[index], reader) for index, reader in self._readers]
        except (_Declined, pa.ArrowInvalid, Unfit, Undecided, Unreadable):
            return None
        count, lines = len(fields[0]), count_lines(rows)
        # The lines that begin no row are empty, or inside a quoted field.
        if empty_lines := lines + (not rows.endswith((b"\n", b"\r"))) - count:
            several_lines = [pc.filter(each, _has_line_end(each)) for each in fields if _may_have_line_end(each)]
            if any(self._may_swallow_rows(each) for each in several_lines):
                return None
            empty_lines -= sum(pc.sum(pc.count_substring_regex(each, _LINE_END)).as_py() for each in several_lines)
        columns += [pa.repeat(pa.scalar(each, pa.string()), count) for each in self._constants]
        last_cells = [each[-1].as_py() or "" for each in fields[: self._named]]
        return Taken(ArrowBatch(columns), len(rows), lines, empty_lines, last_cells)

    def _decline_the_unusual(self, block: bytes) -> None:
        syntax = self._syntax
        if (
            b"\0" in block
            or block.startswith(codecs.BOM_UTF8)
            or (syntax.escape and self._escaped_syntax.search(block))
            or (len(self._separator) > 1 and (_STAND_IN in block or (self._quote and self._quote in block)))
            or (syntax.skip and any(map(syntax.skips, map(bytes.decode, block.splitlines()))))
        ):
            raise _Declined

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
        raise _Declined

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
            raise _Declined
        # An empty row fails a column that needs a typed value. Without such a column, it has to be looked for.
        if all(reader.takes_empty or reader.is_text for _, reader in self._readers):
            blank = (pc.fill_null(pc.equal(pc.utf8_trim(each, BLANKS), ""), True) for each in fields)
            if pc.any(reduce(pc.and_, blank)).as_py():
                raise _Declined
        return fields


def _may_have_line_end(cells: Any) -> bool:
    text = _text_of(cells)
    return b"\n" in text or b"\r" in text


def _has_line_end(cells: Any) -> Any:
    return pc.or_(pc.match_substring(cells, "\n"), pc.match_substring(cells, "\r"))


def _column(cells: Any, reader: ColumnReader) -> Any:
    if cells.null_count and not reader.takes_empty:
        raise _Declined
    if isinstance(reader.kind, Text) and not _has_marked_cell(cells, reader):
        limit = reader.kind.safe_length
        if limit is not None and (pc.max(pc.binary_length(cells)).as_py() or 0) > limit:
            for each in cells.filter(pc.greater(pc.utf8_length(cells), limit)).to_pylist():
                reader.kind.fit(each)
        return cells if reader.conventions.empty is None else cells.fill_null(reader.conventions.empty)
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return pa.DictionaryArray.from_arrays(encoded.indices, _canonical(encoded.dictionary, reader), safe=False)


def _has_marked_cell(cells: Any, reader: ColumnReader) -> bool:
    text = _text_of(cells)
    return any(each.encode() in text for each in reader.marks) and pc.any(_is_marked(cells, reader)).as_py()


def _is_marked(cells: Any, reader: ColumnReader) -> Any:
    marked = pc.or_(
        pc.is_in(cells, pa.array(list(reader.conventions.nulls), pa.string())),
        pc.match_substring_regex(cells, _LEFTOVER),
    )
    return pc.or_(marked, pc.match_substring(cells, reader.conventions.escape)) if reader.conventions.escape else marked


def _trimmed(numbers: Any) -> Any:
    if pa.types.is_dictionary(numbers.type):
        return pa.DictionaryArray.from_arrays(numbers.indices, _trimmed(numbers.dictionary), safe=False)
    return pc.if_else(pc.match_substring(numbers, "."), pc.ascii_rtrim(pc.ascii_rtrim(numbers, "0"), "."), numbers)


def _canonical(distinct: Any, reader: ColumnReader) -> Any:
    if not reader.shortcut:
        return pa.array([reader.read(each or "") for each in distinct.to_pylist()], pa.string())
    is_plain = pc.match_substring_regex(distinct, rf"\A(?:{reader.shortcut.pattern})\z")
    is_plain = pc.fill_null(is_plain, False)
    if reader.conventions.nulls or reader.conventions.escape:
        is_plain = pc.and_not(is_plain, pc.fill_null(_is_marked(distinct, reader), False))
    canonical, text = distinct, _text_of(distinct)
    for old, new in reader.shortcut.replacements:
        if old.encode() in text:
            canonical = pc.replace_substring(canonical, old, new)
    if not is_plain.false_count:
        return canonical
    is_other = pc.invert(is_plain)
    others = [reader.read(each or "") for each in distinct.filter(is_other).to_pylist()]
    return pc.replace_with_mask(canonical, is_other, pa.array(others, pa.string()))


def _escaped(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        return _escaped(column.dictionary).take(column.indices)
    text = _text_of(column)
    for special, escape in ESCAPES.items():
        if special.encode() in text:
            column = pc.replace_substring(column, special, escape)
    return column


def _text_of(array: Any) -> bytes:
    """All of an array's values, end to end."""
    _, offsets, data = array.buffers()
    ends = memoryview(offsets).cast("i")
    return bytes(memoryview(data)[ends[array.offset] : ends[array.offset + len(array)]]) if data else b""
