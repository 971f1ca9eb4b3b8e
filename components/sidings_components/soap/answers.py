"""Puts a reply, a fault or a refusal in the form that the caller expects."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape

from aiohttp import web

from sidings.api import (
    BadXml,
    Fault,
    Message,
    redact,
    serialize,
)
from sidings_components.soap import publishing
from sidings_components.soap.addressing import reply_headers
from sidings_components.soap.envelopes import (
    FAULT_CODE,
    FAULT_STRING,
    SoapFault,
    Version,
    body_with,
    wrap,
)
from sidings_kit.http.failures import Refusal
from sidings_kit.http.headers import STATUS
from sidings_kit.http.writing import Body
from sidings_kit.wsdl.contracts import Operation


@dataclass
class Conversation:
    """What a request tells of how to answer it."""

    version: Version
    addressing: dict[str, str] = field(default_factory=dict)
    operation: Operation = field(default=Operation(""))
    is_wrapped: bool = False
    """It follows the generic WSDL."""

    def reply(self, message: Message) -> Body:
        try:
            payload = serialize(message.xml) if message.content else b""
        except BadXml:
            raise Faulted(SoapFault("Server", f"The service replied with {message.media_type}, and not XML.")) from None
        if self.is_wrapped:
            tag = f"tns:{self.operation.name}Response"
            payload = f'<{tag} xmlns:tns="{publishing.GENERIC}">'.encode() + payload + f"</{tag}>".encode()
        headers = reply_headers(self.addressing, self.operation.reply_action, is_fault=False)
        return body_with(self.version, wrap(self.version, payload, headers), message)

    def fault(self, fault: SoapFault, source: Message) -> Body:
        headers = reply_headers(self.addressing, "", is_fault=True)
        return body_with(self.version, wrap(self.version, fault.content(self.version), headers), source)

    def refusal(self, fault: SoapFault, status: int = 0, headers: dict[str, str] | None = None) -> web.Response:
        body = self.fault(fault, Message())
        return web.Response(
            status=status or fault.status(self.version), body=body.data, headers=body.headers | (headers or {})
        )


class Faulted(Exception):
    def __init__(self, fault: SoapFault) -> None:
        self.fault = fault


def fault_for(refusal: Refusal) -> SoapFault:
    return SoapFault("Client" if refusal.status < 500 else "Server", str(refusal))


def as_soap(fault: Fault) -> SoapFault:
    message = fault.message
    try:
        if whole := SoapFault.of(message.xml):
            return whole
        details = serialize(message.xml)
    except BadXml:
        text = message.content[:2000].decode(errors="replace")
        details = escape("".join(each for each in text if each.isprintable())).encode()
    code, reason = message.environment.get(FAULT_CODE, "Client"), message.environment.get(FAULT_STRING)
    if reason is None and (status := str(message.environment.get(STATUS, ""))) >= "300":
        # The fault's own text would tell the caller which URL stands behind this service.
        code, reason = "Client" if status in ("400", "404", "409", "422") else "Server", f"HTTP status {status}"
    return SoapFault(str(code), redact(str(fault if reason is None else reason)), (details,) if details else ())
