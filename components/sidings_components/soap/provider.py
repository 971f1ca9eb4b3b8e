"""Calls a SOAP service."""
# mypy: allow-untyped-calls

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from sidings.api import (
    XML,
    Context,
    Element,
    Exchange,
    Fault,
    Message,
    OutcomeUnknown,
    Pattern,
    Provider,
    Rejected,
    Step,
    child_elements,
    parse_xml,
    serialize,
)
from sidings_components.soap.addressing import WSA, request_headers
from sidings_components.soap.envelopes import (
    FAULT_CODE,
    FAULT_STRING,
    SOAP_11,
    SOAP_12,
    VERSIONS,
    Envelope,
    SoapFault,
    as_fault_content,
    body_with,
    wrap,
)
from sidings_components.soap.settings import CallerSettings
from sidings_kit.http.calling import Client, Response
from sidings_kit.http.failures import BadGateway
from sidings_kit.http.urls import as_written
from sidings_kit.wsdl.contracts import Contract, Operation

if TYPE_CHECKING:
    from sidings_components.soap.json_mapping import JsonMapping

_SHOWN = 4000
_WS_SECURITY = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"


class SoapCaller(Provider[CallerSettings]):
    def __init__(self, settings: CallerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.workers = settings.workers
        self._url = as_written(settings.url)
        self.notices = settings.check_tls()
        self._version = SOAP_12 if settings.soap_version.endswith("2") else SOAP_11
        self._contract = context.wsdl and Contract(context.wsdl, context.unit_name, context.address.interface)
        injected = [] if settings.headers_to_inject is None else child_elements(settings.headers_to_inject)
        self._injected = [serialize(each) for each in injected]

    def open(self) -> None:
        self._client = Client(self.settings, self.settings.url, self.context, repeatable=self.settings.repeatable)

    def close(self) -> None:
        self._client.close()

    def handle(self, exchange: Exchange, step: Step) -> None:
        message = exchange.message
        operation, request = self._request(exchange)
        if operation.is_one_way and exchange.pattern is Pattern.IN_OUT:
            raise Rejected(f'The operation "{operation.name}" has no reply, so nothing was sent. Send it one-way.')
        action = self.settings.soap_action or operation.action or operation.addressing_action
        body = body_with(request.version, self._envelope(request, operation, action, exchange.id), message, action)
        headers = {"SOAPAction": f'"{action}"'} if request.version is SOAP_11 else {}
        response = self._client.request("POST", self._url, body, exchange, step, headers)
        if (reply := _reply_in(response, self.settings)) is not None and self._client.wants_reply(exchange):
            step.respond(self._mapping.to_json(operation, reply) if message.is_json else reply)

    def _request(self, exchange: Exchange) -> tuple[Operation, Envelope]:
        message, contract = exchange.message, self._contract
        if message.is_json:
            operation, payload = self._mapping.to_xml(exchange.operation, message)
            return operation, Envelope(self._version, [], payload)
        root: Element | None = message.xml if message.content else None
        request = Envelope.of(root) if root is not None and root.tag in VERSIONS else Envelope(self._version, [], root)
        if not (contract and contract.operations):
            return Operation(exchange.operation), request
        tag = "" if request.payload is None else str(request.payload.tag)
        return contract.named(exchange.operation) or contract.find(tag), request

    def _envelope(self, request: Envelope, operation: Operation, action: str, exchange_id: str) -> bytes:
        settings = self.settings
        headers = [*map(serialize, request.headers), *self._injected]
        if settings.enable_wsa:
            headers += request_headers(settings, operation.addressing_action or action or operation.name, exchange_id)
        envelope = wrap(request.version, request.content, headers)
        if not settings.security_user:
            return envelope
        from zeep.wsse.username import UsernameToken

        token = UsernameToken(
            settings.security_user, str(settings.security_password), use_digest=settings.security_digest
        )
        return serialize(token.apply(parse_xml(envelope), {})[0])

    @cached_property
    def _mapping(self) -> JsonMapping:
        from sidings_components.soap.json_mapping import JsonMapping

        if self._contract is None:
            raise Rejected("To send JSON to a SOAP service, its unit must name a WSDL.")
        return JsonMapping(self._contract)


def _reply_in(response: Response, settings: CallerSettings) -> Message | None:
    message = response.message
    if response.is_success and not message.content.strip():
        return None
    try:
        envelope = Envelope.of(message.xml)
    except Rejected as error:
        if response.is_success:
            reason = f"{response.with_body} That is no SOAP reply, so the outcome is unknown. {error}"
            raise OutcomeUnknown(reason, needs_confirmation=True) from None
        raise BadGateway(response.with_body) from None
    if envelope.payload is not None and (fault := SoapFault.of(envelope.payload)):
        text = response.place.hide(fault.reason)
        details = response.place.hide(b"".join(fault.details).decode(errors="replace"))[:_SHOWN]
        reason = f"{response.summary}, with the SOAP fault {fault.code}: {text[:_SHOWN]}"
        about = message.with_environment({FAULT_CODE: fault.code, FAULT_STRING: text})
        raise Fault(as_fault_content(envelope.payload, about), f"{reason}\nDetail: {details}" if details else reason)
    if not response.is_success:
        raise BadGateway(response.with_body)
    # A service answers a UsernameToken with a mandatory Security block, which holds a timestamp.
    if tag := envelope.not_understood(settings.soap_header, [WSA, _WS_SECURITY] if settings.security_user else [WSA]):
        raise OutcomeUnknown(
            f"{response.summary}, but the reply has the mandatory header {tag}, which is not understood: outcome "
            "unknown. Find out whether the call took effect. To accept that header, name it in soap-header.",
            needs_confirmation=True,
        )
    return message.with_content(envelope.content, XML).with_environment(envelope.environment(settings.soap_header))
