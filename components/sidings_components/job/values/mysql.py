"""The kinds of column that only MySQL and MariaDB have."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal

from sidings_kit.records.values.dates import Moment, Timestamp
from sidings_kit.records.values.kinds import Kind, Unfit
from sidings_kit.records.values.numbers import DOUBLE_DIGITS, Exact, Floating

_SINGLE_DIGITS = 6
_TOO_MANY_DIGITS = "has more digits than the column's floating-point type keeps"


class ShortFloating(Floating):
    """FLOAT, of which the server gives back six digits."""

    def fit(self, meaning: Decimal) -> str:
        if Decimal(f"{meaning:.{_SINGLE_DIGITS}g}") != meaning:
            raise Unfit(_TOO_MANY_DIGITS)
        return super().fit(meaning)


class ScaledFloating(Exact):
    """FLOAT(p, s) and DOUBLE(p, s), which look like a DECIMAL and are binary."""

    def __init__(self, currencies: Sequence[str], precision: int, scale: int, *, single: bool, signed: bool) -> None:
        super().__init__(currencies, precision, scale, signed=signed)
        self._layout = "f" if single else "d"
        self._sure_digits = min(self._sure_digits, (_SINGLE_DIGITS if single else DOUBLE_DIGITS) - scale)

    def fit(self, meaning: Decimal) -> str:
        canonical = super().fit(meaning)
        try:
            (stored,) = struct.unpack(self._layout, struct.pack(self._layout, float(meaning)))
        except OverflowError:
            raise Unfit("is too large for the column") from None
        if Decimal(f"{stored:.{self._scale}f}") != meaning:
            raise Unfit(_TOO_MANY_DIGITS)
        return canonical


class Instant(Timestamp):
    """TIMESTAMP, which the server reads in the session's zone. The canonical text is in UTC, with no offset."""

    def fit(self, meaning: Moment) -> str:
        moment = datetime.fromisoformat(super().fit(meaning))
        if moment.timestamp() < 1 or moment.year > 2106:
            raise Unfit("is outside the years that a TIMESTAMP holds")
        return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ")

    def shortcut(self, spelling: str | None) -> None:
        return None


class Year(Kind):
    """The server would take 26 for 2026."""

    noun = "a year from 1901 to 2155"

    def parse(self, text: str, spelling: str) -> str | None:
        return text if re.fullmatch("[0-9]{4}", text) and 1901 <= int(text) <= 2155 else None


class Members(Kind):
    """SET. The server would take a number for a mask of bits."""

    def __init__(self, choices: Sequence[str]) -> None:
        self._choices = frozenset(choices)
        self.noun = f"a list, with commas and no repeats, of: {', '.join(choices)}"

    def parse(self, text: str, spelling: str) -> str | None:
        members = [each.strip() for each in text.split(",")]
        return ",".join(members) if len(self._choices.intersection(members)) == len(members) else None
