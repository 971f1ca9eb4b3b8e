"""Fetches rows, and writes their values as text that loses nothing."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import sqlalchemy as sa
from lxml import etree

from sidings.api import CONTENT_LIMIT, JSON, Element, Message, Rejected, suggestion

XSI = "http://www.w3.org/2001/XMLSchema-instance"
NIL = f"{{{XSI}}}nil"
SIZE_LIMIT = CONTENT_LIMIT
_MARKUP_PER_VALUE = 32
_AS_IN_JSON = frozenset({int, str, bool, type(None)})
_encode_json = msgspec.json.Encoder(decimal_format="number").encode


@dataclass
class Rows:
    names: Sequence[str]
    type_codes: Sequence[Any]
    """As the driver gives them."""
    values: list[Sequence[Any]] = field(default_factory=list)
    size: int = 0
    """About how many bytes they take in a message."""


def fetch(result: sa.CursorResult[Any], earlier: Rows | None = None) -> Rows:
    """Its rows, after any `earlier` ones of the same statement."""
    rows = earlier or Rows(list(result.keys()), [column[1] for column in result.cursor.description])
    markup = sum(2 * len(name) + _MARKUP_PER_VALUE for name in rows.names)
    with result:
        for row in result:
            rows.size += markup + sum(len(value) for value in row if isinstance(value, str | bytes))
            if rows.size > SIZE_LIMIT:
                raise Rejected(f"The result is larger than {SIZE_LIMIT // 2**20} MiB. Select fewer rows or columns.")
            rows.values.append(row)
    return rows


def text_of(value: object) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case Decimal():
            return format(value, "f")
        case bytes():
            return base64.b64encode(value).decode()
        case datetime():
            return value.isoformat()
        case timedelta():
            # MySQL's TIME, which may be negative or pass 24 hours.
            hours, rest = divmod(abs(value), timedelta(hours=1))
            return f"{'-' if value < timedelta(0) else ''}{hours:02}:{str(rest).partition(':')[2]}"
    return str(value)


def set_value(element: Element, value: object, column: str) -> None:
    try:
        if value is None:
            element.set(NIL, "true")
        else:
            element.text = text_of(value)
    except ValueError:
        raise Rejected(f'A value in the column "{column}" holds a control character, which XML cannot.') from None


def as_xml(rows: Rows, request: Message) -> Message:
    root = etree.Element("result", nsmap={"xsi": XSI})
    for name in rows.names:
        try:
            etree.Element(name.replace("{", " "))
        except ValueError:
            raise Rejected(f'The column "{name}" cannot be an element\'s name. Give it another with AS.') from None
    for values in rows.values:
        row = etree.SubElement(root, "row")
        for name, value in zip(rows.names, values, strict=True):
            set_value(etree.SubElement(row, name), value, name)
    etree.cleanup_namespaces(root)
    return reply_to(request).with_xml(root)


def as_json(rows: Rows, request: Message) -> Message:
    require_distinct(rows.names)
    content = b",".join(json_object(rows.names, values) for values in rows.values)
    return reply_to(request).with_content(b"[%b]" % content, JSON)


def json_object(names: Sequence[str], values: Sequence[Any]) -> bytes:
    plain = [each if type(each) in _AS_IN_JSON else _json_value(each) for each in values]
    return _encode_json(dict(zip(names, plain, strict=True)))


def places_of(wanted: Sequence[str], names: Sequence[str], setting: str) -> list[int]:
    lowered = [each.lower() for each in names]
    for each in wanted:
        if each.lower() not in lowered:
            hint = suggestion(each, names) or " Add it to what the query selects."
            raise Rejected(f'The setting {setting} uses "{each}", and the query has no such column.{hint}')
    return [names.index(each) if each in names else lowered.index(each.lower()) for each in wanted]


def require_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Rejected(f'Two columns are named "{repeated[0]}". Give one another name with AS.')


def reply_to(request: Message) -> Message:
    return Message(properties=request.properties, environment=request.environment)


def _json_value(value: object) -> object:
    is_number = value.is_finite() if isinstance(value, Decimal) else isinstance(value, float) and math.isfinite(value)
    return value if is_number else text_of(value)
