"""What a WSDL 1.1 says of one interface: its operations, and how to know which one a message is for."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sidings.api import DescriptorError, Element, Rejected, Wsdl, local_name, suggestion
from sidings_kit.units.xml import SCHEMA_IMPORTS, UnitXml

WSDL = "{http://schemas.xmlsoap.org/wsdl/}"
BINDING_11 = "http://schemas.xmlsoap.org/wsdl/soap/"
BINDING_12 = "http://schemas.xmlsoap.org/wsdl/soap12/"
IMPORTS = SCHEMA_IMPORTS | {f"{WSDL}import": "location"}


class Operation(NamedTuple):
    name: str
    element: str = ""
    """The tag of a request's content."""
    action: str = ""
    addressing_action: str = ""
    reply_action: str = ""
    is_one_way: bool = False
    is_rpc: bool = False


def qualified(element: Element, attribute: str) -> str:
    """The name that an attribute refers to."""
    prefix, _, name = element.get(attribute, "").strip().rpartition(":")
    namespace = element.nsmap.get(prefix or None)
    return f"{{{namespace}}}{name}" if namespace and name else name


def soap_child(element: Element | None, name: str) -> Element | None:
    if element is None:
        return None
    return next(element.iterchildren(f"{{{BINDING_11}}}{name}", f"{{{BINDING_12}}}{name}"), None)


class Contract:
    """Raises `DescriptorError`. If no port type has the interface's name, all of them count."""

    def __init__(self, wsdl: Wsdl, label: str, interface: str) -> None:
        self.unit = UnitXml(wsdl.unit_root, label)
        self.main: Path = wsdl.file.resolve()
        self.documents = self.unit.with_imports(self.main, IMPORTS)
        if (root := self.documents[self.main]).tag != f"{WSDL}definitions":
            raise DescriptorError(self.unit.problem(root, f"<{local_name(root)}> is not the root of a WSDL 1.1."))
        port_types = self._defined("portType")
        self.port_types = {interface: port_types[interface]} if interface in port_types else port_types
        self.bindings = {
            name: binding
            for name, binding in self._defined("binding").items()
            if qualified(binding, "type") in self.port_types and soap_child(binding, "binding") is not None
        }
        self._messages = self._defined("message")
        self.operations = list(self._operations())

    def named(self, name: str) -> Operation | None:
        return next((each for each in self.operations if each.name == name), None)

    def find(self, tag: str, *, action: str = "") -> Operation:
        """The content decides. An action only settles which of several with the same content is meant."""
        fitting = [each for each in self.operations if each.element == tag]
        if len(fitting) > 1:
            chosen = [each for each in fitting if action and action in (each.action, each.addressing_action)]
            if len(chosen) != 1:
                raise Rejected(
                    f"It could be for {' or '.join(each.name for each in fitting)}. Name the operation, or its action."
                )
            return chosen[0]
        if not fitting:
            elements = list(dict.fromkeys(each.element for each in self.operations))
            hint = suggestion(tag, elements) or f" They take: {', '.join(elements)}."
            same_name = next((each for each in elements if local_name(each) == local_name(tag)), None)
            hint = f' Did you mean "{same_name}"?' if same_name else hint
            raise Rejected(f"No operation in the WSDL takes {tag or 'an empty body'}.{hint}")
        return fitting[0]

    def _defined(self, kind: str) -> dict[str, Element]:
        found = {}
        for root in self.documents.values():
            namespace = root.get("targetNamespace")
            for each in root.iterfind(WSDL + kind):
                found[f"{{{namespace}}}{each.get('name')}" if namespace else each.get("name", "")] = each
        return found

    def _operations(self) -> Iterator[Operation]:
        for interface, port_type in self.port_types.items():
            binding = next((each for each in self.bindings.values() if qualified(each, "type") == interface), None)
            bound = {
                each.get("name"): each for each in ([] if binding is None else binding.findall(f"{WSDL}operation"))
            }
            style = _attribute(soap_child(binding, "binding"), "style")
            for operation in port_type.iterfind(f"{WSDL}operation"):
                if operation.find(f"{WSDL}input") is not None:
                    yield self._operation(operation, bound.get(operation.get("name")), style)

    def _operation(self, abstract: Element, bound: Element | None, style: str) -> Operation:
        name, request, reply = (
            abstract.get("name", ""),
            abstract.findall(f"{WSDL}input")[0],
            abstract.find(f"{WSDL}output"),
        )
        details = soap_child(bound, "operation")
        bound_request = None if bound is None else bound.find(f"{WSDL}input")
        is_rpc = (_attribute(details, "style") or style) == "rpc"
        if is_rpc:
            namespace = _attribute(soap_child(bound_request, "body"), "namespace")
            element = f"{{{namespace}}}{name}" if namespace else name
        else:
            element = self._element(request, bound_request)
        action = _attribute(details, "soapAction")
        return Operation(name, element, action, _addressing(request), _addressing(reply), reply is None, is_rpc)

    def _element(self, request: Element, bound: Element | None) -> str:
        if (message := self._messages.get(qualified(request, "message"))) is None:
            raise DescriptorError(self.unit.problem(request, f'the message "{request.get("message")}" is not defined.'))
        in_body = _attribute(soap_child(bound, "body"), "parts").split()
        in_header = [each.get("part") for each in ([] if bound is None else bound.findall("{*}header"))]
        for part in message.iterfind(f"{WSDL}part"):
            if part.get("name") in in_body or not (in_body or part.get("name") in in_header):
                return qualified(part, "element") or part.get("name", "")
        return ""


def _attribute(element: Element | None, name: str) -> str:
    return "" if element is None else element.get(name, "").strip()


def _addressing(element: Element | None) -> str:
    items = [] if element is None else element.items()
    return next((value for name, value in items if local_name(name) == "Action"), "")
