"""What the writers of all formats share."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO, Literal, Self

import msgspec

from sidings.api import Rejected, Settings, setting
from sidings_kit.records.rules import SEPARATORS
from sidings_kit.records.values.date_formats import names_a_day
from sidings_kit.records.values.typed import iso_date

Row = Sequence[Any]
JSON_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=str)


class WritingRules(Settings):
    """How a file is written. All but `header` are for CSV."""

    separator: str | None = setting(
        "One character, or `comma`, `semicolon`, `tab` or `bar`. By default a comma, or with a decimal comma a "
        "semicolon.",
        default=None,
        spaces=True,
    )
    encoding: str = setting("Excel knows UTF-8 only as `utf-8-sig`, with a mark at the start.", default="utf-8")
    decimal_mark: Literal["point", "comma"] = setting("How 1.5 is written.", default="point")
    date_format: str | None = setting("In strftime's codes, such as `%d.%m.%Y`. By default 2026-12-31.", default=None)
    line_end: Literal["lf", "crlf"] = setting("What ends each row.", default="lf")
    header: bool = setting("Whether the first row of a CSV file or a workbook names the columns.", default=True)
    null: str | None = setting("What stands for no value. By default, nothing.", default=None)
    read_by: Literal["person", "program"] = setting(
        "For a person, text that a spreadsheet would run as a formula gets an apostrophe in front.", default="person"
    )

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise self.error("encoding", f'"{self.encoding}" is not an encoding, such as cp1250.') from None
        if len(mark := self.separator_mark) != 1 or not mark.isascii() or mark in '"\r\n':
            raise self.error("separator", "the separator must be one ASCII character, and no quote or line end.")
        if self.date_format and not names_a_day(self.date_format):
            raise self.error("date_format", f'"{self.date_format}" does not give a year, a month and a day.')
        if set(self.null or "") & {mark, '"', "\r", "\n"}:
            raise self.error("null", "null cannot hold the separator, a quote or a line end.")

    @property
    def separator_mark(self) -> str:
        given = self.separator or (";" if self.decimal_mark == "comma" else ",")
        return "\t" if given == "\\t" else SEPARATORS.get(given, given)


class RecordWriter:
    """Writes batches of Python's values to a stream, in flat memory. Leaving its `with` block finishes the file."""

    takes_csv = False
    """Whether `write_csv` may be used."""
    separator = ","

    def __init__(self, stream: BinaryIO, names: Sequence[str], rules: WritingRules) -> None:
        self.stream, self.names, self.rules = stream, names, rules
        self.rows = 0
        self.guarded = 0
        """How many cells got an apostrophe, lest a spreadsheet run them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if not failure:
                self.finish()
        finally:
            self.release()

    def write(self, rows: Sequence[Row]) -> None:
        """Raises `Rejected` for a value that the format cannot hold."""
        if rows:
            self.write_batch(rows)
            self.rows += len(rows)

    def write_csv(self, block: bytes, rows: int) -> None:
        """Whole rows that are CSV already: in UTF-8, with `separator`, each ended by a line feed."""
        raise NotImplementedError

    def write_batch(self, rows: Sequence[Row]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Writes what follows the last row."""

    def release(self) -> None:
        """Removes temporary files."""

    def refusal(self, row: int, column: int, complaint: str) -> Rejected:
        """About a value of the batch that is being written, by its indexes."""
        return Rejected(f"Row {self.rows + row + 1:,}, column {self.names[column]}: the value {complaint}.")

    def require_distinct_names(self) -> None:
        if twice := [each for each in self.names if self.names.count(each) > 1]:
            raise Rejected(f"Two columns are named {twice[0]}. Give each a name of its own.")


def as_text(value: Any) -> str:
    """In a spelling that the readers know."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | Decimal):
        return f"{Decimal(str(value)):f}"
    if isinstance(value, date | time | timedelta):
        return str(iso_date(value))
    if isinstance(value, bytes | bytearray | memoryview):
        return b64encode(value).decode()
    return JSON_ENCODER.encode(value).decode() if isinstance(value, dict | list | tuple | msgspec.Raw) else str(value)
