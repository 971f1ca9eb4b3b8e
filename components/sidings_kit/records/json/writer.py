"""Writes JSON Lines, and JSON."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, BinaryIO

from sidings_kit.records.writing import JSON_ENCODER, RecordWriter, Row, WritingRules, as_text

_MAY_BE_ODD = {float, Decimal, timedelta}


class JsonLinesWriter(RecordWriter):
    def __init__(self, stream: BinaryIO, names: Sequence[str], rules: WritingRules) -> None:
        super().__init__(stream, names, rules)
        self.require_distinct_names()

    def write_batch(self, rows: Sequence[Row]) -> None:
        self.stream.write(self._lines(rows))

    def _lines(self, rows: Sequence[Row]) -> bytes:
        columns = [
            each if _MAY_BE_ODD.isdisjoint(map(type, each)) else list(map(_for_json, each))
            for each in zip(*rows, strict=True)
        ]
        return JSON_ENCODER.encode_lines(
            [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]
        )


class JsonWriter(JsonLinesWriter):
    """One array, with a record on each line."""

    def write_batch(self, rows: Sequence[Row]) -> None:
        self.stream.write((b",\n" if self.rows else b"[\n") + self._lines(rows)[:-1].replace(b"\n", b",\n"))

    def finish(self) -> None:
        self.stream.write(b"\n]\n" if self.rows else b"[]\n")


def _for_json(value: Any) -> Any:
    """JSON has no number for NaN or infinity, and null would hide them."""
    is_no_number = isinstance(value, float | Decimal) and not Decimal(value).is_finite()
    return as_text(value) if is_no_number or isinstance(value, timedelta) else value
