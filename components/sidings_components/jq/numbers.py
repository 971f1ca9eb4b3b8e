"""jq keeps the digits of a number that passes through, and computes in binary floats, which hold 15 digits."""

import re
from decimal import Decimal
from functools import cached_property

from sidings.api import Rejected

_DIGITS = 15
_LARGEST_WHOLE = 2**53 - 1
# From here up, 15 digits leave fewer than three decimals.
_LARGEST_FRACTION = 10**12
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,9})?")
_TEXT_OR_NUMBER = re.compile(rf'"(?:[^"\\]|\\.)*+"|({_NUMBER.pattern})')
_LONG_OR_WITH_EXPONENT = re.compile(r"[0-9.]{16}|[0-9][eE][+-]")


class Numbers:
    """Tells the numbers that a program computed from those that are written in these sources."""

    def __init__(self, *sources: str) -> None:
        self._sources = sources

    def checked(self, result: str) -> str:
        """The JSON, with computed numbers rounded to 15 digits. Raises `Rejected` where digits that count are lost."""
        if not _LONG_OR_WITH_EXPONENT.search(result):
            return result
        return _TEXT_OR_NUMBER.sub(lambda found: self._checked(found[1]) if found[1] else found[0], result)

    def _checked(self, text: str) -> str:
        if not _LONG_OR_WITH_EXPONENT.search(text):
            return text
        number = Decimal(text)
        if number not in self._written:
            is_whole = number == number.to_integral_value()
            if number > (_LARGEST_WHOLE if is_whole else _LARGEST_FRACTION) or float(number) in self._too_long:
                raise Rejected(
                    f"The jq program computed {text}, and jq computes with only {_DIGITS} digits. "
                    "Pass a long number on as it is, or compute it in SQL or Python."
                )
            if not is_whole:
                number = Decimal(f"{float(number):.{_DIGITS}g}")
        # jq writes 0.00000001 as 1E-8.
        return f"{number:f}" if -100 < number.adjusted() < 0 else str(number)

    @cached_property
    def _written(self) -> set[Decimal]:
        return {Decimal(each) for source in self._sources for each in _NUMBER.findall(source)}

    @cached_property
    def _too_long(self) -> set[float]:
        """What the written numbers that no float can hold turn into."""
        return {float(each) for each in self._written if Decimal(repr(float(each))) != each}
