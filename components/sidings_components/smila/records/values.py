"""The values of a record's attributes, and how XML spells them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from sidings.api import Element, Rejected, child_elements, local_name

NAMESPACE = "http://www.eclipse.org/smila/record"
DEPTH_LIMIT = 100
_WHOLE = re.compile(r"[+-]?[0-9]{1,100}")
_FRACTION = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?|Infinity|INF)|NaN")


class Timestamp(datetime):
    """Remembers its spelling, which may have more digits than a `datetime` holds."""

    text = ""


def _moment(text: str) -> Timestamp:
    moment = Timestamp.fromisoformat(text)
    moment.text = text
    return moment


def _whole(text: str) -> int:
    if not _WHOLE.fullmatch(text):
        raise ValueError
    return int(text)


def _fraction(text: str) -> Decimal:
    if not _FRACTION.fullmatch(text):
        raise ValueError
    return Decimal(text)


def _boolean(text: str) -> bool:
    return ("false", "true", "0", "1").index(text.lower()) % 2 == 1


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "long": (_whole, "1234"),
    "double": (_fraction, "3.14"),
    "boolean": (_boolean, "true"),
    "date": (date.fromisoformat, "2026-01-31"),
    "time": (time.fromisoformat, "16:20:00"),
    "datetime": (_moment, "2026-01-31T16:20:00+01:00"),
}
VERSION_1_TYPES = {"long": "int", "double": "fp", "boolean": "bool"}
_READERS |= {old: _READERS[new] for new, old in VERSION_1_TYPES.items()}


class BadRecord(Rejected):
    def __init__(self, element: Element, cause: str) -> None:
        line = f", line {element.sourceline}" if element.sourceline else ""
        super().__init__(f"Not usable as a record{line}: {cause}")
        self.element = element
        self.cause = cause


def tag(name: str) -> str:
    return f"{{{NAMESPACE}}}{name}"


def detached(element: Element) -> Element:
    copy = deepcopy(element)
    copy.tail = None
    return copy


def text_of(element: Element) -> str:
    if len(element) == 0:
        return element.text or ""
    if inner := child_elements(element):
        cause = f"<{local_name(element)}> holds text, and not <{local_name(inner[0])}>. Wrap markup in <![CDATA[ ]]>."
        raise BadRecord(inner[0], cause)
    return "".join([element.text or "", *(comment.tail or "" for comment in element)])


def children_of(element: Element, *allowed: str) -> list[Element]:
    children = child_elements(element)
    for child in children:
        if local_name(child) not in allowed:
            expected = ", ".join(f"<{name}>" for name in allowed)
            raise BadRecord(child, f"<{local_name(element)}> holds {expected}, and not <{local_name(child)}>.")
    if any(text and not text.isspace() for text in (element.text, *(child.tail for child in element))):
        raise BadRecord(element, f"<{local_name(element)}> has text outside any value.")
    return children


def read_value(element: Element, type_attribute: str, *other_attributes: str) -> Any:
    for name in map(str, element.attrib):
        if name != type_attribute and name not in other_attributes and not name.startswith("{"):
            raise BadRecord(element, f'<{local_name(element)}> has no attribute "{name}".')
    text, kind = text_of(element), (element.get(type_attribute) or "string").lower()
    if kind == "string":
        return text
    if kind not in _READERS:
        raise BadRecord(element, f'"{kind}" is not a type. Use string, long, double, boolean, date or datetime.')
    read, example = _READERS[kind]
    try:
        return read(text.strip())
    except ValueError:
        raise BadRecord(element, f'"{text[:100]}" is not of the type {kind}. Write it like {example}.') from None


def spell(value: Any) -> tuple[str, str]:
    """The type and the text of a single value."""
    match value:
        case str():
            return "string", value
        case bool():
            return "boolean", str(value).lower()
        case int():
            return "long", str(value)
        case float() | Decimal():
            return "double", str(Decimal(str(value)))
        case datetime():
            return "datetime", getattr(value, "text", "") or value.isoformat()
        case date():
            return "date", value.isoformat()
        case time():
            return "time", value.isoformat()
    raise Rejected(f"A record cannot hold a value of the type {type(value).__name__}.")


def copy_value(value: Any, convert: Callable[[Any], Any] = lambda single: single, depth: int = 0) -> Any:
    if depth > DEPTH_LIMIT:
        raise Rejected(f"A record's values may nest {DEPTH_LIMIT} deep at most.")
    if isinstance(value, Mapping):
        return {key: copy_value(each, convert, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [copy_value(each, convert, depth + 1) for each in value]
    return convert(value)


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, tells 1 from true and from 1.0."""
    return one is other or repr(one) == repr(other)
