"""Checks whole columns with pyarrow, if nothing in them is wrong or out of the ordinary.

It never judges: rows that it declines go to the standard path. Values get the same grammar on both.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sidings_kit.records.batches import ESCAPES, NULL, python_values, with_plain_line_ends
from sidings_kit.records.cells import Cells
from sidings_kit.records.faults import Unreadable
from sidings_kit.records.values.columns import ColumnReader, Undecided
from sidings_kit.records.values.kinds import Kind, Text, Unfit
from sidings_kit.records.values.numbers import DOUBLE_DIGITS, Floating, SqliteExact, Whole
from sidings_kit.records.values.typed import EMPTY_TEXT, Typed, numeral

_LEFTOVER = r'^="|^\x27|^\\N$|[0-9][Ee]\+[0-9]'
"""Finds at least the cells that a column's reader unwraps or refuses."""


class Declined(Exception):
    pass


class FastPath:
    def __init__(self, cells: Cells, lines_from: int | None) -> None:
        """With `lines_from`, batches end in a column of lines, to which it is added."""
        self.readers = cells.readers
        self.wants_lines = lines_from is not None
        self._constants = cells.constants
        self._lines_from = lines_from or 0

    def batch(
        self, fields: Sequence[Any], line: int, heights: Any = None, types: Mapping[int, type[Typed]] | None = None
    ) -> ArrowBatch:
        """Raises `Declined`. `fields` are arrays of text, plain or as dictionaries, with nulls for empty cells.

        The rows begin on `line`, and take one each unless `heights` has their counts of lines.
        `types` has, by index, the fields whose cells are typed.
        """
        samples = {index: each() for index, each in (types or {}).items()}
        try:
            columns = [_column(fields[at], reader.for_cell(samples.get(at, ""))) for at, reader in self.readers]
        except (Unfit, Undecided, Unreadable):
            raise Declined from None
        count = len(columns[0])
        columns += [pa.repeat(pa.scalar(each, pa.string()), count) for each in self._constants]
        if self.wants_lines:
            heights = pa.repeat(1, count) if heights is None else heights
            ends = pc.cumulative_sum(heights, start=self._lines_from + line)
            columns.append(pc.subtract(ends, heights).cast(pa.string()))
        return ArrowBatch(columns)


class ArrowBatch:
    def __init__(self, columns: Sequence[Any]) -> None:
        """Each is an array of text or, if it was converted, a dictionary array."""
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def part(self, start: int, end: int) -> ArrowBatch:
        return ArrowBatch([each[start:end] for each in self._columns])

    def comparable(self, columns: Sequence[int], numbers: Collection[int]) -> bytes:
        chosen = [_trimmed(self._escaped[each]) if each in numbers else self._escaped[each] for each in columns]
        # A search for one byte is many times quicker than one for several.
        may_differ = any(b"\r" in text or b"\\" in text for text in map(text_of, map(_distinct, self._columns)))
        return with_plain_line_ends(_tab_separated(chosen)) if may_differ else _tab_separated(chosen)

    def tab_separated(self) -> bytes:
        return _tab_separated(self._escaped)

    @cached_property
    def _escaped(self) -> list[Any]:
        return [_escaped(each) for each in self._columns]

    def values(self, column: int, kind: Kind | None = None, null: Any = None) -> list[Any]:
        array = self._columns[column]
        if pa.types.is_dictionary(array.type):
            if (numbers := _numbers(array.dictionary, kind)) is None:
                distinct = python_values(array.dictionary.to_pylist(), kind, null)
                return [distinct[each] for each in array.indices.to_pylist()]
            array, kind = numbers.take(array.indices), None
        elif (numbers := _numbers(array, kind)) is not None:
            array, kind = numbers, None
        values: list[Any] = array.to_pylist()
        return python_values(values, kind, null) if kind or array.null_count else values


def _numbers(canonical: Any, kind: Kind | None) -> Any:
    """What `to_python` would give, if pyarrow can make it."""
    if not isinstance(kind, Whole | Floating | SqliteExact):
        return None
    if longest(canonical) > DOUBLE_DIGITS:
        return None
    return canonical.cast(pa.int64() if isinstance(kind, Whole) else pa.float64())


def _column(cells: Any, reader: ColumnReader) -> Any:
    if cells.null_count and not reader.takes_empty:
        raise Declined
    is_encoded = pa.types.is_dictionary(cells.type)
    if is_encoded and (cells.null_count or reader.is_text):
        cells, is_encoded = cells.dictionary_decode(), False
    if isinstance(reader.kind, Text) and not _has_marked_cell(cells, reader):
        limit = reader.kind.safe_length
        if limit is not None and longest(cells) > limit:
            for each in cells.filter(pc.greater(pc.utf8_length(cells), limit)).to_pylist():
                reader.kind.fit(each)
        return cells if reader.conventions.empty is None else cells.fill_null(reader.conventions.empty)
    encoded = cells if is_encoded else pc.dictionary_encode(cells, null_encoding="encode")
    return pa.DictionaryArray.from_arrays(encoded.indices, _canonical(encoded.dictionary, reader), safe=False)


def _has_marked_cell(cells: Any, reader: ColumnReader) -> bool:
    text = text_of(cells)
    found = [each for each in reader.marks if each.encode() in text]
    if found == ["'"] and "'" not in (*reader.conventions.nulls, reader.conventions.escape):
        # Names are full of apostrophes, and only one that begins a cell is a mark.
        return bool(pc.any(pc.starts_with(cells, "'")).as_py())
    return bool(found and pc.any(_is_marked(cells, reader)).as_py())


def _is_marked(cells: Any, reader: ColumnReader) -> Any:
    marked = pc.or_(
        pc.is_in(cells, pa.array(list(reader.conventions.nulls), pa.string())),
        pc.match_substring_regex(cells, _LEFTOVER),
    )
    return pc.or_(marked, pc.match_substring(cells, reader.conventions.escape)) if reader.conventions.escape else marked


def _trimmed(numbers: Any) -> Any:
    if b"." not in text_of(numbers):
        return numbers
    return pc.if_else(pc.match_substring(numbers, "."), pc.ascii_rtrim(pc.ascii_rtrim(numbers, "0"), "."), numbers)


def _distinct(column: Any) -> Any:
    return column.dictionary if pa.types.is_dictionary(column.type) else column


def _tab_separated(columns: Sequence[Any]) -> bytes:
    options = {"null_handling": "replace", "null_replacement": NULL}
    last = pc.binary_join_element_wise(columns[-1], "", "\n", **options)
    return text_of(pc.binary_join_element_wise(*columns[:-1], last, "\t", **options))


def _canonical(distinct: Any, reader: ColumnReader) -> Any:
    if not reader.shortcut:
        return pa.array(_read_each(distinct, reader), pa.string())
    is_plain = pc.match_substring_regex(distinct, rf"\A(?:{reader.shortcut.pattern})\z")
    is_plain = pc.fill_null(is_plain, False)
    if reader.conventions.nulls or reader.conventions.escape:
        is_plain = pc.and_not(is_plain, pc.fill_null(_is_marked(distinct, reader), False))
    canonical, text = distinct, text_of(distinct)
    for old, new in reader.shortcut.replacements:
        if old.encode() in text:
            canonical = pc.replace_substring(canonical, old, new)
    if not is_plain.false_count:
        return canonical
    is_other = pc.invert(is_plain)
    others = _read_each(distinct.filter(is_other), reader)
    return pc.replace_with_mask(canonical, is_other, pa.array(others, pa.string()))


def _read_each(cells: Any, reader: ColumnReader) -> list[str | None]:
    return [reader.read(EMPTY_TEXT if each == "" else each or "") for each in cells.to_pylist()]


def _escaped(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        return _escaped(column.dictionary).take(column.indices)
    text = text_of(column)
    for special, escape in ESCAPES.items():
        if special.encode() in text:
            column = pc.replace_substring(column, special, escape)
    return column


def text_of(array: Any) -> bytes:
    """All of an array's values, end to end."""
    _, offsets, data = array.buffers()
    ends = memoryview(offsets).cast("i")
    return bytes(memoryview(data)[ends[array.offset] : ends[array.offset + len(array)]]) if data else b""


def longest(texts: Any) -> int:
    return int(pc.max(pc.binary_length(texts)).as_py() or 0)


def as_cells(values: Any) -> Any:
    """Typed values as text, in the spellings of `typed`. Each distinct value is converted once."""
    types = pa.types
    if types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if types.is_nested(values.type) or types.is_duration(values.type) or isinstance(values.type, pa.BaseExtensionType):
        raise Declined
    if not types.is_primitive(values.type) and not types.is_decimal(values.type):
        return values.cast(pa.string())
    encoded = pc.dictionary_encode(values)
    distinct, of = encoded.dictionary, values.type
    is_zoned = types.is_timestamp(of) and of.tz is not None
    texts = (distinct.cast(pa.timestamp(of.unit)) if is_zoned else distinct).cast(pa.string())
    if types.is_timestamp(of) or types.is_time(of):
        texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".") if of.unit != "s" else texts
        texts = pc.binary_join_element_wise(texts, "+00:00", "") if is_zoned else texts
    elif (types.is_floating(of) or types.is_decimal(of)) and b"e" in text_of(texts).lower():
        texts = pa.array([str(numeral(each)) for each in texts.to_pylist()], pa.string())
    return pa.DictionaryArray.from_arrays(encoded.indices, texts, safe=False)
