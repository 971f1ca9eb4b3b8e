"""Writes Parquet."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from sidings_kit.records.writing import RecordWriter, Row, WritingRules, as_text

_GROUP_BYTES = 16 * 2**20
_OWN_TYPES = {bool, int, float, Decimal, str, bytes, date, datetime, time}
_DOUBLE_WHOLES = 2**53


class ParquetWriter(RecordWriter):
    """A column's type must suit all its values, so the batches wait in a temporary file until the last is seen."""

    def __init__(self, stream: BinaryIO, names: Sequence[str], rules: WritingRules) -> None:
        super().__init__(stream, names, rules)
        self.require_distinct_names()
        self._waiting = TemporaryFile()  # noqa: SIM115
        self._batches = 0
        self._types: list[set[Any]] = [set() for _ in names]
        self._has_long_wholes = [False] * len(names)

    def write_batch(self, rows: Sequence[Row]) -> None:
        arrays = [_array(each) for each in zip(*rows, strict=True)]
        for index, array in enumerate(arrays):
            self._types[index].add(array.type)
            if pa.types.is_integer(array.type):
                self._has_long_wholes[index] |= any(abs(each or 0) > _DOUBLE_WHOLES for each in array.to_pylist())
        pickle.dump(arrays, self._waiting)
        self._batches += 1

    def finish(self) -> None:
        types = map(_common_type, self._types, self._has_long_wholes)
        schema = pa.schema(list(zip(self.names, types, strict=True)))
        self._waiting.seek(0)
        with pq.ParquetWriter(self.stream, schema) as writer:
            group, size = [], 0
            for number in range(1, self._batches + 1):
                group.append(pa.record_batch(list(map(_cast, pickle.load(self._waiting), schema.types)), schema=schema))
                size += group[-1].nbytes
                if size >= _GROUP_BYTES or number == self._batches:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0

    def release(self) -> None:
        self._waiting.close()


def _array(values: Sequence[Any]) -> Any:
    """Text, where pyarrow would refuse a value or change it."""
    types = set(map(type, values)) - {type(None)}
    is_one_type = (len(types) <= 1 and types <= _OWN_TYPES) or types in ({int, float}, {int, Decimal})
    if is_one_type and types & {datetime, time}:
        zoned = {each.tzinfo is not None for each in values if each is not None}
        is_one_type = zoned == {False} or (zoned == {True} and types == {datetime})
        if is_one_type and True in zoned:
            return pa.array(values, pa.timestamp("us", "UTC"))
    if Decimal in types and not all(each.is_finite() for each in values if isinstance(each, Decimal)):
        is_one_type = False
    try:
        return pa.array(values) if is_one_type else _texts(values)
    except (pa.ArrowException, OverflowError):
        return _texts(values)


def _texts(values: Sequence[Any]) -> Any:
    return pa.array([None if each is None else as_text(each) for each in values], pa.string())


def _common_type(types: set[Any], has_long_wholes: bool) -> Any:
    types = types - {pa.null()}
    if decimals := [each for each in types if pa.types.is_decimal(each)]:
        scale = max(0, *(each.scale for each in decimals))
        digits = max(19 if pa.int64() in types else 1, *(each.precision - each.scale for each in decimals))
        fits = types - set(decimals) <= {pa.int64()} and digits + scale <= 38
        return pa.decimal128(38, scale) if fits else pa.string()
    if types == {pa.int64(), pa.float64()} and not has_long_wholes:
        return pa.float64()
    return types.pop() if len(types) == 1 else pa.string()


def _cast(array: Any, to: Any) -> Any:
    return _texts(array.to_pylist()) if to == pa.string() != array.type else array.cast(to)
