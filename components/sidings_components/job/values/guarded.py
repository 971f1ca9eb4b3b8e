"""Columns that take text, but would change some of it."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sidings_kit.records.faults import quoted
from sidings_kit.records.values.kinds import Kind, Text, Unfit
from sidings_kit.records.values.numbers import DOUBLE_DIGITS

_SQLITE_NUMBER = re.compile(r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*", re.ASCII)
_PLAIN_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PLAIN_FRACTION = re.compile(r"-?(?!0\.0000)(?:0|[1-9][0-9]*)\.[0-9]*[1-9]")


class Unknown(Kind):
    """Only an empty cell fits."""

    def __init__(self, type_name: str) -> None:
        self._type_name = type_name

    def fit(self, meaning: str) -> str:
        raise Unfit(
            f"may be changed by the column's type, {self._type_name}. "
            "Load it into a text column, or name the column in the setting ignore"
        )


class Guarded(Text):
    """Every cell has to be looked at, however short."""

    @property
    def safe_length(self) -> int:
        return 0


class SqliteText(Guarded):
    """Under a type that it does not know, such as STRING, UUID or JSON, SQLite stores what it can as a number."""

    def fit(self, meaning: str) -> str:
        if _SQLITE_NUMBER.fullmatch(meaning) and not (
            _PLAIN_WHOLE.fullmatch(meaning) or (len(meaning) <= DOUBLE_DIGITS and _PLAIN_FRACTION.fullmatch(meaning))
        ):
            raise Unfit("would be turned into a number by the column's type. Declare the column as TEXT")
        return super().fit(meaning)


class Ascii(Guarded):
    """SQL Server stores a question mark for a letter that a column's code page lacks."""

    def fit(self, meaning: str) -> str:
        if not meaning.isascii():
            raise Unfit("has letters that the column's code page may lack. Declare the column as NVARCHAR")
        return super().fit(meaning)


@dataclass(frozen=True)
class Json(Guarded):
    """JSON that is stored parsed, which drops a repeated key."""

    has_exact_numbers: bool = True

    def fit(self, meaning: str) -> str:
        number = str if self.has_exact_numbers else _refuse_if_rounded
        try:
            json.loads(meaning, object_pairs_hook=_refuse_repeats, parse_float=number, parse_int=number)
        except ValueError:
            raise Unfit("is not JSON") from None
        except RecursionError:
            raise Unfit("is nested too deeply") from None
        return meaning


def _refuse_repeats(members: list[tuple[str, Any]]) -> None:
    if len(dict(members)) < len(members):
        [(key, _)] = Counter(key for key, _ in members).most_common(1)
        raise Unfit(f"repeats the key {quoted(key)}, and the column would keep only one")


def _refuse_if_rounded(number: str) -> None:
    if not _PLAIN_WHOLE.fullmatch(number) and Decimal(repr(float(number))) != Decimal(number):
        raise Unfit(f"holds the number {quoted(number)}, which the column would round")
