"""Reads a parameter from a message, as a value that the database takes without a change."""

import base64
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal

from sidings.api import Message, MessagePath, Rejected, serialize
from sidings_components.sql.settings import Parameter

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,200}(?:\.[0-9]{0,200})?|\.[0-9]{1,200})(?:[eE][+-]?[0-9]{1,3})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIMESTAMP = re.compile(_DATE.pattern + r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6}0*)?)?(?:Z|[+-][0-9:]{2,5})?")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def read(parameter: Parameter, message: Message, dialect: str) -> object:
    path, kind = parameter.path, parameter.type
    if kind == "binary" and path is None:
        return message.content
    try:
        text = _document(path, message) if kind == "document" or path is None else path.text(message)
        if text is not None:
            text.encode()
    except UnicodeError:
        raise Rejected(f'The parameter "{parameter.name}" is not UTF-8 text.') from None
    if text is None or (not text and kind not in ("text", "document", "binary")):
        if parameter.optional:
            return None
        cause = f"{path} {'selects nothing' if text is None else 'is empty'}"
        raise Rejected(f'The parameter "{parameter.name}" has no value: {cause}. If NULL will do, make it optional.')
    if kind not in _READERS:
        return text
    convert, expected = _READERS[kind]
    try:
        value = convert(text)
    except (ValueError, KeyError, OverflowError):
        raise Rejected(f'The parameter "{parameter.name}" must be {expected}, and {path} is {text[:60]!r}.') from None
    return _for_database(value, parameter, dialect)


def _document(path: MessagePath | None, message: Message) -> str | None:
    if path is None:
        return (serialize(message.xml) if message.is_xml else message.content).decode("utf-8-sig")
    parts = path.split(message, limit=1)
    return parts[0].content.decode() if parts else None


def _shaped(shape: re.Pattern[str], text: str) -> str:
    """Python's own readers also take the likes of 1_000, NaN and 2026-W02."""
    if not shape.fullmatch(text):
        raise ValueError(text)
    return text


def _integer(text: str) -> int:
    if not -(2**63) <= (value := int(_shaped(_INTEGER, text))) < 2**63:
        raise OverflowError(text)
    return value


def _float(text: str) -> float:
    value, written = float(_shaped(_NUMBER, text)), Decimal(text)
    digits = len("".join(map(str, written.as_tuple().digits)).strip("0"))
    if not math.isfinite(value) or written not in (Decimal(f"{value:.{digits}g}"), Decimal(repr(value))):
        raise OverflowError(text)
    return value


def _timestamp(text: str) -> datetime:
    value = datetime.fromisoformat(_shaped(_TIMESTAMP, text))
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


_READERS: dict[str, tuple[Callable[[str], object], str]] = {
    "integer": (_integer, "a whole number of at most 64 bits"),
    "decimal": (lambda text: Decimal(_shaped(_NUMBER, text)), "a number such as 4.99"),
    "float": (_float, "a number such as 4.99, with no more digits than floating point keeps"),
    "boolean": (lambda text: _BOOLEANS[text.lower()], "true or false"),
    "date": (lambda text: date.fromisoformat(_shaped(_DATE, text)), "a date such as 2026-01-31"),
    "timestamp": (_timestamp, "a time such as 2026-01-31T18:30:00Z, to the microsecond at most"),
    "binary": (lambda text: base64.b64decode("".join(text.split()), validate=True), "Base64"),
}


def _for_database(value: object, parameter: Parameter, dialect: str) -> object:
    if dialect == "mysql" and isinstance(value, Decimal):
        whole, _, fraction = f"{value.copy_abs():f}".partition(".")
        if len(fraction := fraction.rstrip("0")) > 30 or len(whole + fraction) > 65:
            raise Rejected(f'The parameter "{parameter.name}" is {value}, which has more digits than MySQL keeps.')
    if dialect != "sqlite":
        return value
    if isinstance(value, date):
        return str(value)
    if not isinstance(value, Decimal):
        return value
    if abs(value) < 2**63 and value == int(value):
        return int(value)
    if Decimal(repr(float(value))) != value:
        raise Rejected(f'The parameter "{parameter.name}" is {value}, which has more digits than SQLite keeps.')
    return float(value)
