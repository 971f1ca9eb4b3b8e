"""Reads a block of JSON Lines with pyarrow, if its records are flat and of the types that the first ones had."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from sidings_kit.records.arrow import ArrowBatch, Declined, FastPath, as_cells, longest
from sidings_kit.records.keyed import KeyedScanner
from sidings_kit.records.values.columns import ColumnReader
from sidings_kit.records.values.numbers import DOUBLE_DIGITS, Number, Whole
from sidings_kit.records.values.typed import Boolean, Numeral

# Decimals are read as doubles, which give back all their digits unless this is found.
_TOO_MANY_DIGITS = "|".join(rf"[0-9]{{{each}}}\.[0-9]{{{DOUBLE_DIGITS + 1 - each}}}" for each in range(1, 16))
_UNUSUAL = rf"{_TOO_MANY_DIGITS}|:\s*-?[0-9.]+[eE]|\\u0000|\r[^\n]|\n[^{{]|[^}}\r]\r?\n"


class ArrowLines:
    def __init__(self, scanner: KeyedScanner, fast: FastPath) -> None:
        self._scanner, self._fast = scanner, fast
        self._loaded = {scanner.names[index]: index for index, _ in fast.readers}
        types = {at: _type(scanner.cell_types[scanner.names[at]], reader) for at, reader in fast.readers}
        self._numerals = {at: Numeral for at, each in types.items() if each in (pa.int64(), pa.float64())}
        schema = pa.schema([(scanner.names[at], each) for at, each in types.items()])
        self._parsing = pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="infer")

    def read(self, block: bytes, line: int) -> ArrowBatch | None:
        try:
            return self._fast.batch(self._fields(block), line, types=self._numerals)
        except (Declined, pa.ArrowException):
            return None

    def _fields(self, block: bytes) -> list[Any]:
        if not block.startswith(b"{") or pc.match_substring_regex(pa.scalar(block, pa.binary()), _UNUSUAL).as_py():
            raise Declined
        reading = pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        table = pa.json.read_json(pa.BufferReader(block), reading, self._parsing)
        if table.num_rows != block.count(b"\n") + (not block.endswith(b"\n")):
            raise Declined
        fields: list[Any] = [None] * len(self._scanner.names)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name in self._loaded:
                fields[self._loaded[name]] = self._cells(column.combine_chunks())
            elif name not in self._scanner.names and not self._scanner.matcher.ignores(name):
                raise Declined
        return fields

    def _cells(self, values: Any) -> Any:
        if values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= 10**DOUBLE_DIGITS:
            raise Declined
        if values.type == pa.string() and longest(values) > self._scanner.rules.limits[0]:
            raise Declined
        return as_cells(values)


def _type(seen: set[type], reader: ColumnReader) -> Any:
    is_number = isinstance(reader.kind, Number)
    if seen == {Numeral} or (not seen and is_number):
        # Text keeps a decimal's zeros, which a double would lose.
        return pa.float64() if is_number and not isinstance(reader.kind, Whole) else pa.int64()
    return pa.bool_() if seen == {Boolean} else pa.string()
