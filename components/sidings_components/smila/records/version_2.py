"""Record XML 2.0: `Val`, `Seq` and `Map`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from lxml import etree

from sidings.api import Element, local_name
from sidings_components.smila.records.record import ID, SOURCE, Form, Record
from sidings_components.smila.records.values import (
    BadRecord,
    children_of,
    read_value,
    spell,
    tag,
    text_of,
)

VALUES = ("Val", "Seq", "Map")


def read(element: Element) -> Record:
    children = children_of(element, *VALUES, "Attachment")
    names = [text_of(each).strip() for each in children if local_name(each) == "Attachment"]
    values = read_map(each for each in children if local_name(each) != "Attachment")
    for name in (ID, SOURCE):
        # An editor that lays the file out must not make it another record.
        if isinstance(text := values.get(name), str) and "\n" in text:
            values[name] = text.strip()
    return Record(values, Form.XML_2, dict.fromkeys(names))


def read_map(children: Iterable[Element]) -> dict[str, Any]:
    values = {}
    for child in children:
        if (key := child.get("key")) is None:
            raise BadRecord(child, f'this <{local_name(child)}> needs key="…".')
        if key in values:
            raise BadRecord(child, f'the key "{key}" is given twice. Put several values in a <Seq>.')
        values[key] = _read_any(child)
    return values


def _read_any(element: Element) -> Any:
    if local_name(element) == "Val":
        return read_value(element, "type", "key")
    children = children_of(element, *VALUES)
    return read_map(children) if local_name(element) == "Map" else [_read_any(child) for child in children]


def write(record: Record, element: Element) -> None:
    element.set("version", "2.0")
    for key, value in record.items():
        _write_any(value, element, {"key": key})


def _write_any(value: Any, parent: Element, named: dict[str, str]) -> None:
    if isinstance(value, Mapping):
        element = etree.SubElement(parent, tag("Map"), named)
        for key, each in value.items():
            _write_any(each, element, {"key": key})
    elif isinstance(value, list):
        element = etree.SubElement(parent, tag("Seq"), named)
        for each in value:
            _write_any(each, element, {})
    elif value is not None:
        kind, text = spell(value)
        etree.SubElement(parent, tag("Val"), named if kind == "string" else named | {"type": kind}).text = text
