"""Records as the content of messages."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

from lxml import etree

from sidings.api import Element, Message, Rejected, local_name, namespace_of
from sidings_components.smila.records import version_1, version_2
from sidings_components.smila.records.record import ID, Form, Record
from sidings_components.smila.records.values import NAMESPACE, BadRecord, children_of, copy_value, spell, tag

ATTACHMENTS = "_attachments"
_NAMESPACES = (NAMESPACE, "http://www.eclipse.org/eilf/record", "")
# A queue's producer or `sidings send` often gives no media type.
_JSON_START = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*[\[{]")


def is_json(message: Message) -> bool:
    return _JSON_START.match(message.content) is not None


def holds_records(message: Message) -> bool:
    """Whether a service's reply is meant as records."""
    try:
        if not is_json(message):
            return is_record_xml(message.xml)
        return any(isinstance(each, dict) and ID in each for each in _listed(message.json))
    except Rejected:
        return False


def is_record_xml(root: Element) -> bool:
    return local_name(root) in ("Record", "RecordList") and namespace_of(root) in _NAMESPACES


def read_records(message: Message) -> list[Record]:
    """Each has an id, and those of the message's attachments that it names. A lone record has them all."""
    if b"<" not in message.content[:1000] and not is_json(message):
        raise Rejected("The content is no record. A record is XML that begins with <, or JSON that begins with { or [.")
    records = [from_json(each) for each in _listed(message.json)] if is_json(message) else from_xml(message.xml)
    files = {each.name: each for each in message.attachments}
    if len(files) < len(message.attachments):
        raise Rejected("Two attachments have one name. A record's attachments need a name each.")
    for number, record in enumerate(records, 1):
        try:
            record.id.encode()
        except (Rejected, UnicodeError) as error:
            raise Rejected(f"Record {number} of {len(records)}: {error}" if len(records) > 1 else str(error)) from None
        record.attachments = {name: files.get(name) for name in record.attachments}
    if len(records) == 1:
        records[0].attachments |= files
    elif stray := files.keys() - {name for record in records for name in record.attachments}:
        raise Rejected(f'No record of the list names the attachment "{min(stray)}".')
    return records


def write_records(records: Sequence[Record], *, with_files: bool = True) -> Message:
    """In the form that they came in: one record alone, and any other number as a list."""
    files = {each.name: each for record in records for each in record.files if with_files}
    if with_files and any(files[each.name] != each for record in records for each in record.files):
        raise Rejected("Records whose attachments differ and share a name cannot travel in one message.")
    message = Message(attachments=tuple(files.values()))
    try:
        if records and all(record.form is Form.JSON for record in records):
            objects = [_to_json(record) for record in records]
            return message.with_json(objects[0] if len(objects) == 1 else objects)
        listed = to_xml(records)
    except (ValueError, TypeError) as error:
        raise Rejected(f'Record "{records[0].id}" cannot be written as {records[0].form.value}: {error}') from None
    return message.with_xml(listed[0] if len(records) == 1 else listed)


def from_xml(root: Element) -> list[Record]:
    if not is_record_xml(root):
        raise BadRecord(root, f"the root is {root.tag!s}, and must be Record or RecordList in {NAMESPACE}.")
    return [_from_element(each) for each in (children_of(root, "Record") if local_name(root) != "Record" else [root])]


def _from_element(element: Element) -> Record:
    if (version := element.get("version", "2.0")) not in ("1.0", "2.0"):
        raise BadRecord(element, f'version "{version}" is not known. Use 2.0 or 1.0.')
    # SMILA 0.9 itself labels some records of version 2.0 as 1.0.
    is_old = next(element.iterchildren("{*}Id", "{*}A"), None) is not None
    return version_1.read(element) if is_old else version_2.read(element)


def to_xml(records: Sequence[Record]) -> Element:
    listed = etree.Element(tag("RecordList"), nsmap={None: NAMESPACE})
    for record in records:
        element = etree.SubElement(listed, tag("Record"))
        (version_1 if record.form is Form.XML_1 else version_2).write(record.copy(), element)
        for name in record.attachments:
            etree.SubElement(element, tag("Attachment")).text = name
    return listed


def from_json(value: Any) -> Record:
    if not isinstance(value, dict):
        raise Rejected(f"A record in JSON is an object, and {value!r:.100} is none.")
    attributes = copy_value(value)
    names = attributes.pop(ATTACHMENTS, None) or []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Rejected(f"{ATTACHMENTS} must be a list of names.")
    return Record(attributes, Form.JSON, dict.fromkeys(names))


def _to_json(record: Record) -> dict[str, Any]:
    members: dict[str, Any] = copy_value(record.attributes, _json_value)
    return members | {ATTACHMENTS: list(record.attachments)} if record.attachments else members


def _json_value(value: Any) -> Any:
    if value is None:
        return None
    kind, text = spell(value)
    if kind == "double" and not Decimal(text).is_finite():
        raise ValueError(f"{text} is not a JSON number.")
    return text if isinstance(value, date | time) else value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
