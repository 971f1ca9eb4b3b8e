"""Dates and times, with the day, the month or the year first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from copy import copy
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import ClassVar, NamedTuple, Self
from zoneinfo import ZoneInfo

from sidings_kit.records.values.date_formats import DateFormat
from sidings_kit.records.values.kinds import Kind, Shortcut, Unfit

_LONGEST = 80
_YEARS_AHEAD = 10
_MONTH_NAMES = (
    "january janvier januar jänner enero gennaio janeiro januari",
    "february février fevrier februar febrero febbraio fevereiro februari",
    "march mars märz mrz marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juin juni junio giugno junho",
    "july juillet juli julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october octobre oktober octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december décembre decembre dezember diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # juin or juillet
}

_TIME = r"""(?P<hour>\d{1,2}) (?: [:h](?P<minute>\d\d) (?::(?P<second>\d\d) (?:[.,](?P<fraction>\d+))?)? | (?=\s?[ap]) )
    (?:\s?(?P<half>[ap])\.?\s?m\.?)?
    (?:\s?(?P<zone>z|utc|gmt|[-+](?:[01]\d):?(?:[0-5]\d)?) | \s(?![ap]m)(?P<zone_name>[a-z]{3,5}))?"""
_DATES = (
    r"(?P<year>\d{4}) (?P<mark>[-/.]?) (?P<month>\d\d) (?P=mark) (?P<day>\d\d)",
    r"(?P<year>\d{4}) (?P<mark>[-/.])\s? (?P<month>\d\d?) (?P=mark)\s? (?P<day>\d\d?) \.?",
    r"(?P<first>\d\d?) (?P<mark>[-/.])\s? (?P<middle>\d\d?) (?P=mark)\s? (?P<year>\d{4}|\d\d) \.?",
    r"(?P<day>\d\d?) (?:st|nd|rd|th|er|\.)? [-/\s]? (?:de\s)? (?P<name>[a-zà-ü]+) \.?,? [-/\s]? (?:de\s)?"
    r"(?P<year>\d{4}|\d\d)",
    r"(?P<name>[a-zà-ü]+) \.? [-/\s] (?P<day>\d\d?) (?:st|nd|rd|th)? ,? [-/\s] (?P<year>\d{4}|\d\d)",
)
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,?\s)?"
_MOMENTS = [re.compile(rf"{_WEEKDAY}{each} (?:(?:t|,?\s){_TIME})?", re.VERBOSE | re.ASCII) for each in _DATES]
_THREE_PAIRS = re.compile(r"(\d\d)[-/.]\s?(\d\d?)[-/.]\s?(\d\d?)(?!\d)", re.ASCII)
_CLOCK = re.compile(_TIME, re.VERBOSE | re.ASCII)

# Every date of these years but the 29th of February, which takes the long way.
_PLAIN_DATE = (
    "[12][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_PLAIN_TIME = "(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"


class Clock(NamedTuple):
    whole: time = time()
    fraction: str = ""
    zone: tzinfo | None = None
    zone_name: str = ""
    """Such as PDT, which means something only in a given zone."""


class Moment(NamedTuple):
    day: date
    clock: Clock
    century_in_doubt: bool = False


def _tidy(text: str) -> str:
    return " ".join(text.lower().split()) if len(text) <= _LONGEST else ""


def _clock(found: re.Match[str]) -> Clock:
    """Raises `ValueError`."""
    if found["hour"] is None:
        return Clock()
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    zone = None
    if written := found["zone"]:
        digits = written[1:].replace(":", "") if written[0] in "+-" else "0"
        offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
        zone = timezone(-offset if written[0] == "-" else offset)
    minute, second = int(found["minute"] or 0), int(found["second"] or 0)
    return Clock(time(hour, minute, second), (found["fraction"] or "").rstrip("0"), zone, found["zone_name"] or "")


def _fraction(clock: Clock, precision: int) -> str:
    if len(clock.fraction) > precision:
        raise Unfit(f"has {len(clock.fraction)} decimals of a second, and the column keeps {precision}")
    return f".{clock.fraction}" if clock.fraction else ""


class Day(Kind):
    noun = "a date"
    setting = "date-order"
    spellings: ClassVar = {"DMY": "the day first", "MDY": "the month first", "YMD": "the year first"}

    def __init__(self, order: str | None) -> None:
        self._order = order
        self._latest_short_year = date.today().year + _YEARS_AHEAD
        self._formats: Sequence[DateFormat] = ()

    def with_formats(self, formats: Sequence[str]) -> Self:
        other = copy(self)
        other._formats = list(map(DateFormat, formats))
        return other

    def parse(self, text: str, spelling: str) -> Moment | None:
        tidy = _tidy(text)
        # What looks like a format is read by it alone, so that a column is never read in two ways.
        if alike := [each for each in self._formats if each.looks_like(tidy)]:
            return next(filter(None, (self._by_format(tidy, each) for each in alike)), None)
        found = next(filter(None, (each.fullmatch(tidy) for each in _MOMENTS)), None)
        if not found:
            return None
        parts = found.groupdict()
        year, month, day = parts["year"], parts.get("month"), parts.get("day")
        if "name" in parts:
            month = _MONTHS.get(parts["name"], 0)
        elif "first" in parts and spelling != "YMD":
            day, month = found.group("first", "middle") if spelling == "DMY" else found.group("middle", "first")
        elif "first" in parts:
            # 26-12-14 may begin with its year. 26/12/14 does so only where the setting says it.
            if len(year) != 2 or len(parts["first"]) != 2 or (parts["mark"] != "-" and self._order != "YMD"):
                return None
            year, month, day = found.group("first", "middle", "year")
        full_year = int(year) + (2000 if len(year) == 2 else 0)
        try:
            when = date(full_year, int(month or 0), int(day or 0))
            return Moment(when, _clock(found), len(year) == 2 and full_year > self._latest_short_year)
        except ValueError:
            return None

    def _by_format(self, text: str, form: DateFormat) -> Moment | None:
        if not (found := form.read(text)):
            return None
        clock = Clock(found.time().replace(microsecond=0), f"{found.microsecond:06}".rstrip("0"), found.tzinfo)
        return Moment(found.date(), clock, form.has_short_year and not 2000 <= found.year <= self._latest_short_year)

    def year_first(self, text: str) -> date | None:
        """What a date such as 26/11/16 is if it begins with its year, where no setting says how to read it."""
        found = None if self._order or self._formats else _THREE_PAIRS.match(text)
        try:
            return date(2000 + int(found[1]), int(found[2]), int(found[3])) if found else None
        except ValueError:
            return None

    def fit(self, meaning: Moment) -> str:
        if meaning.clock.whole != time() or meaning.clock.fraction:
            raise Unfit("has a time of day, and the column keeps only the date")
        return self._day(meaning).isoformat()

    def _day(self, meaning: Moment) -> date:
        if meaning.century_in_doubt:
            raise Unfit("has a year of two digits that may be of either century. Write it with four")
        return meaning.day

    def complaint(self, text: str) -> Unfit:
        if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", text):
            return Unfit(f"is not {self.noun}. If it is a spreadsheet's count of days, format the column as dates")
        if (plain := super().complaint(text)).settings or not re.search("[0-9]", text):
            return plain
        return Unfit(f"{plain}. If it is one in another spelling, give that in the setting date-format", "date-format")

    def shortcut(self, spelling: str | None) -> Shortcut | None:
        return None if self._formats else Shortcut(_PLAIN_DATE)

    def to_python(self, canonical: str) -> date:
        return date.fromisoformat(canonical)


class Timestamp(Day):
    noun = "a date and time"

    def __init__(self, order: str | None, zone: str | None, precision: int, *, keeps_zone: bool) -> None:
        super().__init__(order)
        self._zone = ZoneInfo(zone) if zone else None
        self._precision = precision
        self._keeps_zone = keeps_zone

    def fit(self, meaning: Moment) -> str:
        moment = datetime.combine(self._day(meaning), meaning.clock.whole, meaning.clock.zone)
        try:
            if name := meaning.clock.zone_name:
                moment = self._in_named_zone(moment, name.upper())
            moment = self._with_zone(moment) if self._keeps_zone else self._without_zone(moment)
        except OverflowError:
            raise Unfit("is outside the calendar") from None
        text = moment.isoformat(" ")
        return text[:19] + _fraction(meaning.clock, self._precision) + text[19:]

    def _in_named_zone(self, moment: datetime, name: str) -> datetime:
        if not self._zone:
            raise Unfit(f"is in the zone {name}. Say where that is in the setting time-zone", "time-zone")
        for fold in (0, 1):
            if (local := moment.replace(tzinfo=self._zone, fold=fold)).tzname() == name:
                return local.astimezone(UTC)
        raise Unfit(f"is in {name}, which {self._zone} was not then. Check the setting time-zone", "time-zone")

    def _with_zone(self, moment: datetime) -> datetime:
        if moment.tzinfo:
            return moment
        if not self._zone:
            raise Unfit(
                "has no offset, and the column needs one. Say where it is in the setting time-zone", "time-zone"
            )
        moment = moment.replace(tzinfo=self._zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise Unfit(f"falls where the clocks change in {self._zone}. Write it with an offset")
        return moment.astimezone(UTC)

    def _without_zone(self, moment: datetime) -> datetime:
        if not moment.tzinfo:
            return moment
        if not self._zone:
            raise Unfit(
                "has an offset, which the column would lose. Name the column's zone in the setting time-zone",
                "time-zone",
            )
        return moment.astimezone(self._zone).replace(tzinfo=None)

    def shortcut(self, spelling: str | None) -> Shortcut | None:
        if self._formats:
            return None
        fraction = f"(?:[.][0-9]{{0,{self._precision - 1}}}[1-9])?" if self._precision else ""
        offset = "[+][01][0-9]:[0-5][0-9]" if self._keeps_zone else ""
        return Shortcut(f"{_PLAIN_DATE}[ T]{_PLAIN_TIME}{fraction}{offset}", [("T", " ")])

    def to_python(self, canonical: str) -> datetime:
        return datetime.fromisoformat(canonical)


class TimeOfDay(Kind):
    noun = "a time of day"

    def __init__(self, precision: int) -> None:
        self._precision = precision

    def parse(self, text: str, spelling: str) -> Clock | None:
        found = _CLOCK.fullmatch(_tidy(text))
        try:
            return _clock(found) if found else None
        except ValueError:
            return None

    def fit(self, meaning: Clock) -> str:
        if meaning.zone or meaning.zone_name:
            raise Unfit("has an offset, which the column would lose")
        return meaning.whole.isoformat() + _fraction(meaning, self._precision)

    def shortcut(self, spelling: str | None) -> Shortcut:
        return Shortcut(_PLAIN_TIME)

    def to_python(self, canonical: str) -> time:
        return time.fromisoformat(canonical)
