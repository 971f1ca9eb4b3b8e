"""Checks requests against the unit's WSDL, for validate-exchange-by-wsdl."""

from __future__ import annotations

import threading
from copy import deepcopy

from lxml import etree

from sidings.api import Context, Element, Rejected, Wsdl
from sidings_kit.wsdl.contracts import Contract
from sidings_kit.wsdl.schemas import schema_of
from sidings_kit.wsdl.xop import XOP_INCLUDE


class WsdlValidator:
    def __init__(self, wsdl: Wsdl, context: Context) -> None:
        self._contract = contract = Contract(wsdl, context.unit_name, context.address.interface)
        try:
            self._schema = schema_of(contract)
        except etree.XMLSchemaParseError as error:
            raise contract.unit.refusal(error, contract.main) from None
        # A schema has one error log.
        self._lock = threading.Lock()

    def check(self, operation: str, request: Element | None) -> None:
        """Either operation may carry the other's element, as in Petals' own example."""
        if operation and not self._contract.named(operation):
            raise Rejected(f'The job\'s WSDL has no operation "{operation}".')
        elements = [each.element for each in self._contract.operations]
        if request is None or request.tag not in elements:
            raise Rejected(f"The content is no request of the job's WSDL, which takes {' or '.join(elements)}.")
        request = deepcopy(request)
        # The schema describes a file as base64, which may be empty.
        etree.strip_elements(request, XOP_INCLUDE, with_tail=False)
        with self._lock:
            try:
                self._schema.assertValid(request)
            except etree.DocumentInvalid as error:
                raise Rejected(f"The request does not fit the WSDL of the job: {error}") from None
