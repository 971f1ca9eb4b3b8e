"""The kinds of column that only PostgreSQL has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from sidings_kit.records.faults import quoted
from sidings_kit.records.values.dates import Clock, Day, TimeOfDay
from sidings_kit.records.values.kinds import Kind, Shortcut, Text, Unfit
from sidings_kit.records.values.numbers import Exact, Number

_ELEMENT = re.compile(r'"[^"]*"|[^{}\[\](),]+')
_NO_VALUE = ("", "null", "empty", "infinity", "-infinity")
_TOKEN = re.compile(
    r"""(-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)
    | ([^\s"()] | (?<=[^\s,{(])\s+(?="))  # A cast cuts the spaces at the end of a text without a word.""",
    re.VERBOSE,
)
_FRACTION = re.compile(r"\.([0-9]+)\s*([a-z]*)")
_BELOW_A_SECOND = re.compile(r"(?<![a-z])(?:ms|us|millis|micros)")


class Money(Exact):
    """The server reads it in the way of `lc_monetary`, where a point may only group digits."""

    def __init__(self, currencies: Sequence[str], scale: int, mark: str) -> None:
        super().__init__(currencies, 18, scale)
        self._mark = mark

    def fit(self, meaning: Decimal) -> str:
        return super().fit(meaning).replace(".", self._mark)

    def shortcut(self, spelling: str | None) -> Shortcut | None:
        return super().shortcut(spelling) if self._mark == "." else None


class ZonedTime(Kind):
    noun = "a time of day"

    def __init__(self, precision: int) -> None:
        self._time = TimeOfDay(precision)

    def parse(self, text: str, spelling: str) -> Clock | None:
        return self._time.parse(text, spelling)

    def fit(self, meaning: Clock) -> str:
        if not meaning.zone:
            raise Unfit("has no offset, and the column needs one")
        offset = meaning.whole.replace(tzinfo=meaning.zone).isoformat()[8:]
        return self._time.fit(meaning._replace(zone=None)) + offset


class Duration(Kind):
    """The server reads an interval, and rounds only what has a fraction or a unit below the second."""

    def __init__(self, precision: int) -> None:
        self._precision = precision

    def fit(self, meaning: str) -> str:
        text = meaning.lower()
        if any(len(digits.rstrip("0")) > self._decimals(unit) for digits, unit in _FRACTION.findall(text)) or (
            self._precision < 6 and _BELOW_A_SECOND.search(text)
        ):
            raise Unfit(f"may be rounded by the column, which keeps {self._precision} decimals of a second")
        return meaning

    def _decimals(self, unit: str) -> int:
        if unit in ("", "ago") or unit.startswith("s"):
            return self._precision
        # So many decimals of these units make whole seconds.
        return 2 if unit == "d" or unit.startswith(("h", "day", "w")) else 1 if unit.startswith("min") else 0


class Elements(Kind):
    """An array or a range. Each element is checked as a column of its type would be, and the server checks the rest."""

    def __init__(self, element: Kind, date_order: str | None) -> None:
        self._element = element
        setting = "point" if isinstance(element, Number) else date_order if isinstance(element, Day) else None
        self._spellings = [setting] if setting else list(element.spellings)

    def fit(self, meaning: str) -> str:
        return _ELEMENT.sub(self._canonical, meaning)

    def _canonical(self, found: re.Match[str]) -> str:
        text = found[0].strip().strip('"')
        if text.lower() in _NO_VALUE:
            return found[0]
        try:
            meanings = {self._element.parse(text, each) for each in self._spellings} - {None}
            if not meanings or (isinstance(self._element, Number) and "," in text):
                raise self._element.complaint(text)
            if len(meanings) > 1:
                raise Unfit(f"can be read in two ways. Set {self._element.setting}")
            return '"{}"'.format(self._element.fit(meanings.pop()).replace("\\", "\\\\").replace('"', '\\"'))
        except Unfit as unfit:
            raise Unfit(f"holds {quoted(text)}, which {unfit}") from None


@dataclass(frozen=True)
class ReadBack(Text):
    """Any type that is not known to keep a value. The sink asks the server what it would make of each."""

    sql_type: str = ""

    @staticmethod
    def is_same(written: str, stored: str) -> bool:
        """Spaces, quotes, round brackets and the zeros that pad a number do not count."""
        return written == stored or _tokens(written) == _tokens(stored)


def _tokens(text: str) -> list[Decimal | str]:
    return [Decimal(number) if number else other for number, other in _TOKEN.findall(text)]
