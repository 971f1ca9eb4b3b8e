"""Record XML 1.0: an `Id`, attributes `A` of literals `L` or objects `O`, and annotations `An`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from lxml import etree

from sidings.api import Element, Rejected, local_name
from sidings_components.smila.records.record import ID, SOURCE, Form, Markup, Record
from sidings_components.smila.records.values import (
    VERSION_1_TYPES,
    BadRecord,
    children_of,
    detached,
    read_value,
    same,
    spell,
    tag,
    text_of,
)

_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ";": "%3B"})


def read(element: Element) -> Record:
    children = children_of(element, "Id", "A", "An", "Attachment")
    identities = _named("Id", children)
    if len(identities) != 1:
        raise BadRecord(element, "a record of version 1.0 needs one <Id>, with a <Source> and a <Key>.")
    markup = Markup(identities[0], _by_name(children), tuple(_named("An", children)))
    for name in markup.attributes.keys() & {ID, SOURCE}:
        raise BadRecord(markup.attributes[name][0], f'"{name}" is taken from the <Id>, and cannot name an attribute.')
    values = _read_identity(identities[0]) | {name: _read_attribute(each) for name, each in markup.attributes.items()}
    names = [text_of(each).strip() for each in _named("Attachment", children)]
    return Record(values, Form.XML_1, dict.fromkeys(names), markup)


def _named(name: str, elements: Iterable[Element]) -> list[Element]:
    return [each for each in elements if local_name(each) == name]


def _by_name(children: list[Element]) -> dict[str, list[Element]]:
    found: dict[str, list[Element]] = {}
    for each in _named("A", children):
        if (name := each.get("n")) is None:
            raise BadRecord(each, 'this <A> needs n="…".')
        found.setdefault(name, []).append(each)
    return found


def _read_identity(element: Element) -> dict[str, Any]:
    """This spelling of the id is a stored format."""
    children = children_of(element, "Source", "Key", "Element", "Fragment")
    sources, keys = _named("Source", children), _named("Key", children)
    if len(sources) != 1 or not keys or not any(text_of(each).strip() for each in keys):
        raise BadRecord(element, "an <Id> needs one <Source> and a <Key>.")
    source = text_of(sources[0]).strip()
    if len(children) == 2:
        return {ID: f"{source.translate(_ESCAPES)}:{text_of(keys[0]).strip()}", SOURCE: source}
    parts = [
        [local_name(part), part.get("name", ""), (part.text or "").strip()]
        for part in element.iterdescendants("{*}Key", "{*}Element", "{*}Fragment")
    ]
    return {ID: f"{source.translate(_ESCAPES)};{json.dumps(parts, ensure_ascii=False)}", SOURCE: source}


def _read_attribute(elements: list[Element]) -> Any:
    values: list[Any] = []
    for child in (child for each in elements for child in children_of(each, "L", "O", "An")):
        if local_name(child) == "L":
            values += [read_value(each, "t", "st", "n") for each in _named("V", children_of(child, "V", "An"))]
        elif local_name(child) == "O":
            inner = _by_name(children_of(child, "A", "An"))
            values.append({name: _read_attribute(each) for name, each in inner.items()})
    return values[0] if len(values) == 1 else values


def write(record: Record, element: Element) -> None:
    element.set("version", "1.0")
    if record.markup.identity is not None:
        element.append(detached(record.markup.identity))
    for name, value in record.items():
        written = record.markup.attributes.get(name, [])
        if written and same(value, _read_attribute(written)):
            element.extend([detached(each) for each in written])
        elif name not in (ID, SOURCE) and value is not None:
            annotations = [detached(each) for attribute in written for each in attribute.iterchildren("{*}An")]
            _write_attribute(name, value, element, annotations)
    element.extend([detached(each) for each in record.markup.annotations])


def _write_attribute(name: str, value: Any, parent: Element, annotations: list[Element]) -> None:
    attribute = etree.SubElement(parent, tag("A"), n=name)
    attribute.extend(annotations)
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, list):
            raise Rejected(f'"{name}" holds a list in a list, which a record of version 1.0 cannot.')
        if isinstance(each, Mapping):
            inner = etree.SubElement(attribute, tag("O"))
            for key, member in each.items():
                _write_attribute(key, member, inner, [])
        elif each is not None:
            kind, text = spell(each)
            typed = {} if kind == "string" else {"t": VERSION_1_TYPES.get(kind, kind)}
            etree.SubElement(etree.SubElement(attribute, tag("L")), tag("V"), typed).text = text
