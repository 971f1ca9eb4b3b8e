"""Compiles the schemas inside a WSDL into one."""

from typing import Any

from lxml import etree

from sidings.api import Element, serialize, xml_parser
from sidings_kit.units.xml import XSD
from sidings_kit.wsdl.contracts import WSDL, Contract


class _Documents(etree.Resolver):
    def __init__(self, contents: dict[str, bytes]) -> None:
        self._contents = contents

    def resolve(self, system_url: str | None, public_id: str | None, context: Any, /) -> Any:
        return self.resolve_string(self._contents[system_url or ""], context, base_url=system_url)


def schema_of(contract: Contract) -> etree.XMLSchema:
    """libxml2 imports one document for a namespace, so each namespace gets one that includes its inline schemas."""
    contents = {path.as_uri(): serialize(root) for path, root in contract.documents.items()}
    by_namespace: dict[str | None, Element] = {}
    for path, root in contract.documents.items():
        for number, inline in enumerate(root.iterfind(f"{WSDL}types/{XSD}schema")):
            url = f"{path.as_uri()}.{number}"
            contents[url] = serialize(inline)
            namespace = inline.get("targetNamespace")
            gathering = etree.Element(f"{XSD}schema", {"targetNamespace": namespace} if namespace else {})
            etree.SubElement(by_namespace.setdefault(namespace, gathering), f"{XSD}include", schemaLocation=url)
    main = etree.Element(f"{XSD}schema", targetNamespace="urn:sidings:soap:schemas")
    for number, (namespace, gathering) in enumerate(by_namespace.items()):
        url = f"{contract.main.as_uri()}.namespace-{number}"
        contents[url] = serialize(gathering)
        etree.SubElement(main, f"{XSD}import", {"namespace": namespace} if namespace else {}, schemaLocation=url)
    parser = xml_parser()
    parser.resolvers.add(_Documents(contents))
    return etree.XMLSchema(etree.fromstring(serialize(main), parser))
