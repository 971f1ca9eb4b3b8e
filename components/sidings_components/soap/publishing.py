"""The WSDL that callers get: the provider's own with our address in it, or one that fits any service."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from lxml import etree
from lxml.builder import ElementMaker

from sidings.api import Element, local_name, namespace_of
from sidings_kit.units.xml import XSD
from sidings_kit.wsdl.contracts import (
    BINDING_11,
    BINDING_12,
    IMPORTS,
    WSDL,
    Contract,
    qualified,
    soap_child,
)

GENERIC = "urn:sidings:soap"
_HTTP = "http://schemas.xmlsoap.org/soap/http"
_wsdl = ElementMaker(namespace=WSDL.strip("{}"))
_xsd = ElementMaker(namespace=XSD.strip("{}"))


def published(contract: Contract, name: str, service: str, url: str) -> bytes | None:
    """The main document, or the one of that name among those that it imports."""
    paths = {_name(contract, path): path for path in contract.documents} | {"": contract.main}
    if name not in paths:
        return None
    root = contract.unit.parse(paths[name])
    for element in root.iter(*IMPORTS):
        if element.get(attribute := IMPORTS[str(element.tag)]):
            element.set(attribute, f"{url}?document={quote(_name(contract, contract.unit.follow(element, attribute)))}")
    # The other ports, and any comment, may tell of addresses that are not for callers.
    etree.strip_tags(root, etree.Comment)
    for each in root.findall(f"{WSDL}service"):
        for port in each.findall(f"{WSDL}port"):
            if _is_ours(contract, port) and (address := soap_child(port, "address")) is not None:
                address.set("location", url)
            else:
                each.remove(port)
        if each.find(f"{WSDL}port") is None:
            root.remove(each)
    ports = (port for each in contract.documents.values() for port in each.iterfind(f"{WSDL}service/{WSDL}port"))
    if paths[name] == contract.main and not any(_is_ours(contract, port) for port in ports):
        _add_service(root, service, url, contract.bindings or _add_bindings(root, contract.port_types))
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True)


def generic(operation: str, service: str, url: str, *, is_one_way: bool) -> bytes:
    """For a provider with no WSDL: one operation, whose request and reply each hold any element."""
    prefixes = {"wsdl": WSDL.strip("{}"), "xsd": XSD.strip("{}"), "tns": GENERIC}
    root = etree.Element(f"{WSDL}definitions", name=service, targetNamespace=GENERIC, nsmap=prefixes)
    names = {"input": operation} | ({} if is_one_way else {"output": f"{operation}Response"})
    elements = [
        _xsd.element(_xsd.complexType(_xsd.sequence(_xsd.any(processContents="skip", minOccurs="0"))), name=name)
        for name in names.values()
    ]
    root.append(_wsdl.types(_xsd.schema(*elements, targetNamespace=GENERIC)))
    root.extend([_wsdl.message(_wsdl.part(name="body", element=f"tns:{name}"), name=name) for name in names.values()])
    directions = [_wsdl(direction, message=f"tns:{name}") for direction, name in names.items()]
    root.append(port_type := _wsdl.portType(_wsdl.operation(*directions, name=operation), name=service))
    _add_service(root, service, url, _add_bindings(root, {f"{{{GENERIC}}}{service}": port_type}))
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _name(contract: Contract, path: Path) -> str:
    return path.relative_to(contract.unit.root).as_posix()


def _is_ours(contract: Contract, port: Element) -> bool:
    return qualified(port, "binding") in contract.bindings and soap_child(port, "address") is not None


def _referring(parent: Element, tag: str, name: str, attribute: str, target: str) -> Element:
    """A new child with an attribute that refers to a qualified name."""
    namespace = namespace_of(target)
    element = etree.SubElement(parent, WSDL + tag, name=name, nsmap={"ref": namespace} if namespace else None)
    element.set(attribute, f"ref:{local_name(target)}" if namespace else target)
    return element


def _add_bindings(root: Element, port_types: dict[str, Element]) -> dict[str, Element]:
    """Document and literal, in both versions."""
    bindings, namespace = {}, root.get("targetNamespace")
    for interface, port_type in port_types.items():
        for suffix, version in ("Soap11", BINDING_11), ("Soap12", BINDING_12):
            soap, name = ElementMaker(namespace=version, nsmap={"soap": version}), local_name(interface) + suffix
            binding = _referring(root, "binding", name, "type", interface)
            binding.append(soap.binding(style="document", transport=_HTTP))
            binding.extend([_bound(operation, soap) for operation in port_type.iterfind(f"{WSDL}operation")])
            bindings[f"{{{namespace}}}{name}" if namespace else name] = binding
    return bindings


def _bound(operation: Element, soap: ElementMaker[Element]) -> Element:
    directions: Iterable[Element] = operation.iterchildren(f"{WSDL}input", f"{WSDL}output")
    faults = [each.get("name", "") for each in operation.iterfind(f"{WSDL}fault")]
    return _wsdl.operation(
        soap.operation(soapAction=""),
        *(_wsdl(local_name(each), soap.body(use="literal")) for each in directions),
        *(_wsdl.fault(soap.fault(name=name, use="literal"), name=name) for name in faults),
        name=operation.get("name", ""),
    )


def _add_service(root: Element, name: str, url: str, bindings: dict[str, Element]) -> None:
    service = etree.SubElement(root, f"{WSDL}service", name=name)
    for binding_name, binding in bindings.items():
        version = BINDING_11 if binding.find(f"{{{BINDING_11}}}binding") is not None else BINDING_12
        port = _referring(service, "port", local_name(binding_name), "binding", binding_name)
        etree.SubElement(port, f"{{{version}}}address", location=url, nsmap={"soap": version})
