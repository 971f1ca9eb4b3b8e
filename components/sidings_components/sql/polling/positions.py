"""A row's position: the values of the cursor's columns. How it is stored, and whether it is a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

from sidings.api import Rejected

Position: TypeAlias = tuple[Any, ...]

_READERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
    "UUID": UUID,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


def position_of(values: Sequence[Any], places: Sequence[int]) -> Position:
    return tuple([value if type(value := values[place]) is int else _comparable(value) for place in places])


def _comparable(value: object) -> object:
    if type(value).__name__ not in _READERS:
        raise Rejected(f"A cursor must be a number, a date, a timestamp or text, and this one is {value!r:.60}.")
    # Python compares two times of one zone by the wall clock, which repeats an hour each autumn.
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value


def encode(position: Position) -> list[str | int]:
    return [each if type(each) is int else f"{type(each).__name__}:{each}" for each in position]


def decode(stored: Sequence[str | int]) -> Position:
    return tuple([each if isinstance(each, int) else _decoded(*each.split(":", 1)) for each in stored])


def _decoded(kind: str, text: str) -> object:
    return _READERS[kind](text)


def shown(position: Position) -> str:
    return ", ".join(map(str, position))


def moment_of(position: Position) -> float | None:
    """In Unix time, or None if it is an id. A time without a zone is taken for UTC."""
    value = position[0]
    if isinstance(value, int | float | Decimal):
        # Seconds, milliseconds or microseconds since 1970, for the years from 2001 to 2096.
        return next((float(value) / unit for unit in (1, 1e3, 1e6) if 1e9 <= float(value) / unit < 4e9), None)
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if not isinstance(value, date):
        return None
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
