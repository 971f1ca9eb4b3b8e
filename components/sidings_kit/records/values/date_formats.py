"""Dates in a spelling that the setting date-format gives, in the codes of strptime."""

import re
from datetime import UTC, datetime

_EXAMPLE = datetime(2026, 11, 23, 18, 45, 56, tzinfo=UTC)
_SIDE_BY_SIDE = re.compile(r"(?:%[dmyYjHIMS]){2,}")


def names_a_day(codes: str) -> bool:
    try:
        return datetime.strptime(_EXAMPLE.strftime(codes), codes).date() == _EXAMPLE.date() and "%Z" not in codes
    except (ValueError, re.error):
        return False


def _shape(text: str) -> str:
    """With each number as 0 and each word as a, and without an offset, which has several spellings."""
    plain = re.sub(r"(?<=\d)\s?(z|[-+]\d\d:?\d\d)$", "", text) if ":" in text else text
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", plain))


class DateFormat:
    """Reads text that is in lower case, with single spaces."""

    def __init__(self, codes: str) -> None:
        self._codes = codes
        self._example = " ".join(_EXAMPLE.strftime(codes).lower().split())
        self.has_short_year = "%y" in codes

    def looks_like(self, text: str) -> bool:
        return _shape(text) == _shape(self._example) or self.read(text) is not None

    def read(self, text: str) -> datetime | None:
        try:
            found = datetime.strptime(re.sub(r"(?<=\d)z$", "Z", text), self._codes)
        except ValueError:
            return None
        # strptime takes 1122026 for the 11th of February, so numbers side by side must have all their digits.
        return found if all(found.strftime(each) in text for each in _SIDE_BY_SIDE.findall(self._codes)) else None
