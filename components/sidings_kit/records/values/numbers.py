"""Numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
import struct
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, ClassVar

from sidings_kit.records.faults import counted
from sidings_kit.records.values.kinds import TRUTHS, Kind, Shortcut, Unfit

DOUBLE_DIGITS = 15
"""So many digits always come back from a binary double."""

_LONGEST = 1000
_SPACES = " \u00a0\u202f"
_MINUS = "-\u2212"
_CURRENCY_CODE = re.compile(r"\d\s?[A-Z]{3}$|^[A-Z]{3}\s?\d")
_MARKS = {"point": (".", ","), "comma": (",", ".")}


def _grammar(decimal: str, grouping: str) -> re.Pattern[str]:
    return re.compile(
        rf"""(?=[{decimal}]?[0-9])
        (?P<whole> [0-9]*
            | [1-9][0-9]{{0,2}} (?P<mark>[{grouping}{_SPACES}\u2009'\u2019]) [0-9]{{3}} (?:(?P=mark)[0-9]{{3}})*
            | [1-9][0-9]? (?:,[0-9]{{2}})+ ,[0-9]{{3}} {"" if grouping == "," else "(?!)"} )  # lakhs and crores
        (?:[{decimal}](?P<fraction>[0-9]*))?
        (?:[eE](?P<exponent>[-+]?[0-9]{{1,3}}))?""",
        re.VERBOSE,
    )


_GRAMMARS = {spelling: _grammar(*marks) for spelling, marks in _MARKS.items()}
_NOT_DIGITS = re.compile("[^0-9]")


class Number(Kind):
    noun = "a number"
    setting = "decimal-mark"
    spellings: ClassVar = {"point": "a decimal point", "comma": "a decimal comma"}
    is_exact = True

    def __init__(self, currencies: Sequence[str], sure_digits: int, sure_scale: int, *, signed: bool = True) -> None:
        """A number with at most `sure_digits` before its mark and `sure_scale` after it is certain to fit."""
        self._currencies = sorted(currencies, key=len, reverse=True)
        self._sure_digits = sure_digits
        self.sure_scale = sure_scale
        self._signed = signed

    def parse(self, text: str, spelling: str) -> Decimal | None:
        if len(text) > _LONGEST:
            return None
        # An apostrophe in front keeps a spreadsheet from taking -20.50 for a formula.
        sign, digits = _split_sign(self._without_currency(text.removeprefix("'")))
        found = _GRAMMARS[spelling].fullmatch(self._without_currency(digits))
        if not found:
            return None
        whole, fraction = _NOT_DIGITS.sub("", found["whole"]), found["fraction"] or ""
        exponent = int(found["exponent"] or 0)
        # 1.23457E+11 is what a spreadsheet leaves of a long number: the zeros that it implies were other digits.
        if found["exponent"] and (whole != found["whole"] or (self.is_exact and exponent > len(fraction))):
            return None
        return Decimal(f"{sign}{whole}.{fraction}e{exponent}")

    def _without_currency(self, text: str) -> str:
        for currency in self._currencies:
            if text.startswith(currency):
                return text.removeprefix(currency).strip()
            if text.endswith(currency):
                return text.removesuffix(currency).strip()
        return text

    def complaint(self, text: str) -> Unfit:
        rest = self._without_currency(_split_sign(text)[1])
        if any(unicodedata.category(each) == "Sc" for each in rest) or _CURRENCY_CODE.search(rest):
            return Unfit("is not a number. If it is an amount, name its sign in the setting currency", "currency")
        if re.fullmatch(r"-?[0-9.,]+[eE][-+]?[0-9]+", text):
            return Unfit("has an exponent, as when a spreadsheet has dropped digits. Save the number in full")
        return super().complaint(text)

    def shortcut(self, spelling: str | None) -> Shortcut | None:
        if self._sure_digits < 1:
            return None
        whole = f"[1-9][0-9]{{0,{min(self._sure_digits, 100) - 1}}}"
        fraction, below_one, replacements = "", "", []
        if spelling:
            decimal, grouping = _MARKS[spelling]
            if (groups := min(self._sure_digits, 100) // 3 - 1) > 0:
                marks = grouping + _SPACES
                whole += "".join(f"|[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}}){{1,{groups}}}" for mark in marks)
                replacements = [(mark, "") for mark in marks]
            if self.sure_scale:
                decimals = f"[{decimal}][0-9]{{1,{min(self.sure_scale, 100)}}}"
                fraction, below_one = f"(?:{decimals})?", f"|0{decimals}"
                replacements += [(",", ".")] if decimal == "," else []
        return Shortcut(f"{'-?' if self._signed else ''}(?:{whole}){fraction}|0{below_one}", replacements)


def _split_sign(text: str) -> tuple[str, str]:
    if text.startswith("(") and text.endswith(")"):
        return "-", text[1:-1].strip()
    if text.startswith(tuple(_MINUS)):
        return "-", text[1:]
    if text.endswith(tuple(_MINUS)):
        return "-", text[:-1]
    return "", text.removeprefix("+")


def _significant_digits(number: Decimal) -> int:
    return len("".join(map(str, number.as_tuple().digits)).strip("0"))


class Whole(Number):
    def __init__(self, currencies: Sequence[str], bits: int, *, signed: bool = True) -> None:
        self._lowest = -(1 << (bits - 1)) if signed else 0
        self._highest = self._lowest + (1 << bits) - 1
        super().__init__(currencies, len(str(self._highest)) - 1, 0, signed=signed)

    def fit(self, meaning: Decimal) -> str:
        if meaning != int(meaning):
            raise Unfit("is not a whole number")
        if not self._lowest <= meaning <= self._highest:
            raise Unfit(f"is outside the column's range, {self._lowest} to {self._highest}")
        return str(int(meaning))

    def to_python(self, canonical: str) -> int:
        return int(canonical)


class Exact(Number):
    def __init__(self, currencies: Sequence[str], precision: int | None, scale: int | None, *, signed: bool = True):
        self._scale = _LONGEST if precision is None else scale or 0
        self._digits = _LONGEST if precision is None else precision - self._scale
        super().__init__(currencies, self._digits if self._scale >= 0 else 0, self._scale, signed=signed)

    def fit(self, meaning: Decimal) -> str:
        whole, _, fraction = f"{meaning.copy_abs():f}".partition(".")
        if len(fraction.rstrip("0")) > max(self._scale, 0):
            raise Unfit(f"has {counted(len(fraction.rstrip('0')), 'decimal')}, and the column keeps {self._scale}")
        if self._scale < 0 and int(whole) % 10**-self._scale:
            raise Unfit("would be rounded by the column")
        if len(whole.lstrip("0")) > self._digits:
            raise Unfit(f"is too large: the column keeps {self._digits} digits before the decimal mark")
        if meaning < 0 and not self._signed:
            raise Unfit("is negative, and the column is unsigned")
        return f"{'-' if meaning < 0 else ''}{whole}.{fraction[: max(self._scale, 0)]}".rstrip(".")

    def to_python(self, canonical: str) -> Any:
        return Decimal(canonical)


class SqliteExact(Exact):
    """SQLite keeps a DECIMAL as a 64-bit integer if it can, and else as a binary double."""

    def __init__(self, currencies: Sequence[str], precision: int | None, scale: int | None) -> None:
        super().__init__(currencies, precision, scale)
        self.sure_scale = min(self.sure_scale, 6)
        self._sure_digits = min(self._sure_digits, DOUBLE_DIGITS - self.sure_scale)

    def fit(self, meaning: Decimal) -> str:
        canonical = super().fit(meaning)
        is_integer = meaning == int(meaning) and abs(meaning) < 2**63
        if is_integer and len(canonical) > DOUBLE_DIGITS:
            return str(int(meaning))
        if _significant_digits(meaning) > DOUBLE_DIGITS or Decimal(repr(float(meaning))) != meaning:
            raise Unfit(f"has more than {DOUBLE_DIGITS} digits, which SQLite would round. Use a TEXT column")
        return canonical

    def to_python(self, canonical: str) -> int | float:
        return float(canonical) if "." in canonical else int(canonical)


class Floating(Number):
    is_exact = False

    def __init__(self, currencies: Sequence[str], *, single: bool = False) -> None:
        self._layout = "f" if single else "d"
        super().__init__(currencies, *((4, 2) if single else (9, 6)))

    def fit(self, meaning: Decimal) -> str:
        try:
            (stored,) = struct.unpack(self._layout, struct.pack(self._layout, float(meaning)))
        except OverflowError:
            raise Unfit("is too large for the column") from None
        if Decimal(f"{stored:.{_significant_digits(meaning)}g}") != meaning:
            raise Unfit("has more digits than the column's floating-point type keeps")
        return f"{meaning:f}"

    def to_python(self, canonical: str) -> float:
        return float(canonical)


class TruthOrWhole(Whole):
    """MySQL's BOOLEAN, which is a TINYINT."""

    noun = "true, false or a number"

    def parse(self, text: str, spelling: str) -> Decimal | None:
        return super().parse(TRUTHS.get(text.lower(), text), spelling)
