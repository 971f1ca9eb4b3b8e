"""Cells whose type the format knows. Each is text in one fixed spelling, whatever the settings say of the others."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Self

_LARGEST_EXPONENT = 400
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Typed(str):
    __slots__ = ()


class Numeral(Typed):
    """With a decimal point."""

    __slots__ = ()


class IsoDate(Typed):
    """A date, a time, or both."""

    __slots__ = ()


class Boolean(Typed):
    __slots__ = ()


class JsonText(Typed):
    __slots__ = ()


class Code(Numeral):
    """A number that a spreadsheet shows as a code, such as 00042. A text column takes what is shown."""

    shown: str

    def __new__(cls, number: str, shown: str) -> Self:
        code = super().__new__(cls, number)
        code.shown = shown
        return code


class Broken(Typed):
    """A cell that no column may take."""

    complaint: str

    def __new__(cls, text: str, complaint: str) -> Self:
        """`complaint` continues a sentence that begins with the cell."""
        broken = super().__new__(cls, text)
        broken.complaint = complaint
        return broken


EMPTY_TEXT = Typed("")
"""Text of no characters, in a format that tells it from no value."""
TRUE, FALSE = Boolean("true"), Boolean("false")


def numeral(text: str) -> Numeral:
    """Without the exponent, which here is no sign of lost digits."""
    _, mark, exponent = text.lower().partition("e")
    if mark and len(exponent) < 6 and abs(int(exponent)) < _LARGEST_EXPONENT:
        return Numeral(f"{Decimal(text):f}")
    return Numeral(text)


def iso_date(value: date | time | timedelta) -> IsoDate:
    if isinstance(value, timedelta):
        minutes, rest = divmod(abs(value), timedelta(minutes=1))
        seconds = f"{rest.seconds:02}.{rest.microseconds:06}".removesuffix(".000000")
        return IsoDate(f"{'-' if value < timedelta() else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds}")
    return IsoDate(value.isoformat(" ") if isinstance(value, datetime) else value.isoformat())


def screened(cell: str, limit: int) -> str:
    """The cell, unless no database should be given it."""
    if len(cell) > limit:
        return Broken(cell, f"has {len(cell)} characters, and field-limit is {limit}")
    if found := _UNSTORABLE.search(cell):
        return Broken(cell, "holds a NUL character" if found[0] == "\0" else "holds half of a surrogate pair")
    return cell
