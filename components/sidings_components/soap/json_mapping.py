"""Turns JSON into an operation's request, and its reply into JSON, by the WSDL's types. zeep does both.

zeep writes any text for a number, and reads a bad value as nothing. So the XML is checked against the schema too.
"""
# mypy: allow-untyped-calls

from __future__ import annotations

import base64
import threading
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

import zeep
import zeep.helpers
from lxml import etree

from sidings.api import CONTENT_LIMIT, Element, Message, OutcomeUnknown, Rejected, parse_xml, serialize, suggestion
from sidings_kit.units.xml import XSD
from sidings_kit.wsdl.contracts import Contract, Operation
from sidings_kit.wsdl.schemas import schema_of
from sidings_kit.wsdl.xop import XOP_INCLUDE

_EXPONENT_LIMIT = 1000
# zeep's parser never leaves a group that repeats without limit and can be empty, even in a valid reply.
_ENDLESS = (
    "(//x:sequence[not(x:element[not(@minOccurs = 0)])] | //x:group[@ref])"
    "[@maxOccurs = 'unbounded' or @maxOccurs > 100]"
)


class _UnitTransport(zeep.Transport):
    """Reads what the contract has read already, and nothing else."""

    def __init__(self, contract: Contract) -> None:
        super().__init__()
        self._contract = contract

    def load(self, url: str) -> bytes:
        if (path := self._contract.unit.find(url)) not in self._contract.documents:
            raise Rejected(f"The WSDL needs {self._contract.unit.shown(url)}, which is not in the unit.")
        return serialize(self._contract.documents[path])


class JsonMapping:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._lock = threading.Lock()
        for root in contract.documents.values():
            for group in root.xpath(_ENDLESS, namespaces={"x": XSD.strip("{}")}):
                text = "JSON cannot be mapped to a repeated group that may be empty. Send this service XML."
                raise Rejected(str(contract.unit.problem(group, text)))
        transport: Any = _UnitTransport(contract)
        settings = zeep.Settings(forbid_dtd=True, forbid_external=True)
        try:
            self._schema = schema_of(contract)
            self._types = zeep.wsdl.Document(contract.main.as_uri(), transport, settings=settings).types
        except (etree.XMLSchemaParseError, zeep.exceptions.Error) as error:
            raise Rejected(f"The WSDL's types cannot be used for JSON: {contract.unit.shown(str(error))}") from None

    def to_xml(self, name: str, message: Message) -> tuple[Operation, Element]:
        operation = self._operation(name)
        values = _as_text(message.json)
        parent = etree.Element("parent")
        try:
            with self._lock:
                element = self._types.get_element(operation.element)
                element.render(parent, element(**values) if isinstance(values, dict) else values)
                self._schema.assertValid(parent[0])
        except (zeep.exceptions.Error, etree.DocumentInvalid, TypeError, ValueError, AttributeError) as error:
            raise Rejected(f'The JSON does not fit the operation "{operation.name}": {error}') from None
        written = {text for each in parent.iter() for text in (each.text or "", *each.values())}
        if changed := [text for text in _texts(values) if text not in written]:
            raise Rejected(
                f'The JSON does not fit the operation "{operation.name}": "{changed[0]}" is of another type.'
            )
        return operation, parent[0]

    def to_json(self, operation: Operation, reply: Message) -> Message:
        if not reply.content:
            return reply.with_json(None)
        try:
            root, unused = _with_attachments_inside(reply)
            with self._lock:
                self._schema.assertValid(root)
                value = self._types.get_element(root.tag).parse(root, self._types)
            mapped = reply.with_json(_plain(zeep.helpers.serialize_object(value, dict)))
        except (zeep.exceptions.Error, etree.DocumentInvalid, ValueError) as error:
            reason = f'"{operation.name}" was called, and its reply does not fit the WSDL: {error}'
            raise OutcomeUnknown(reason, needs_confirmation=True) from None
        attachments = tuple(each for each in reply.attachments if each.name in unused)
        return Message(mapped.content, mapped.media_type, reply.properties, reply.environment, attachments)

    def _operation(self, name: str) -> Operation:
        operations = self._contract.operations
        operation = self._contract.named(name) or (operations[0] if len(operations) == 1 else None)
        if operation is None:
            names = [each.name for each in operations]
            raise Rejected(f"JSON needs the name of an operation: {', '.join(names)}.{suggestion(name, names)}")
        if operation.is_rpc or not operation.element:
            raise Rejected(f'The operation "{operation.name}" takes no declared element, so send it XML.')
        return operation


def _as_text(value: Any, depth: int = 0) -> Any:
    """With each value spelled as XML Schema spells it."""
    if depth > 100 or (isinstance(value, Decimal) and abs(value.adjusted()) > _EXPONENT_LIMIT):
        raise Rejected("The JSON is nested more than 100 deep, or has a number of more than 1,000 digits.")
    if isinstance(value, dict):
        return {name: _as_text(each, depth + 1) for name, each in value.items()}
    if isinstance(value, list):
        return [_as_text(each, depth + 1) for each in value]
    if isinstance(value, bool | int):
        return str(value).lower()
    return f"{value:f}" if isinstance(value, Decimal) else value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif value:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _plain(value: Any) -> Any:
    """What JSON has no form for becomes text. msgspec writes dates, times and bytes."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, timedelta) or hasattr(value, "tdelta"):
        return zeep.xsd.Duration().xmlvalue(value)
    if isinstance(value, float) and not Decimal(value).is_finite():
        return str(value).upper().replace("NAN", "NaN")
    return serialize(value).decode() if isinstance(value, Element) else value


def _with_attachments_inside(reply: Message) -> tuple[Element, set[str]]:
    """The content with base64 for each reference, and the names of the attachments that none refers to."""
    root, attachments = parse_xml(reply.content), {each.name: each for each in reply.attachments}
    unused, size = set(attachments), 0
    for holder in root.findall(f".//{XOP_INCLUDE}/.."):
        reference = holder.findall(XOP_INCLUDE)[0]
        attachment = attachments.get(unquote(reference.get("href", "").removeprefix("cid:")))
        if attachment is None or (size := size + attachment.size * 4 // 3) > CONTENT_LIMIT:
            raise ValueError("an attachment is missing, or too large for JSON.")
        holder.remove(reference)
        with attachment.open() as file:
            holder.text = base64.b64encode(file.read()).decode()
        unused.discard(attachment.name)
    return root, unused
