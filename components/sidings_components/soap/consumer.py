"""Serves a service over SOAP."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

from aiohttp import web

from sidings.api import (
    XML,
    Context,
    DescriptorError,
    Fault,
    Message,
    Pattern,
    Problem,
    Rejected,
    Wsdl,
    child_elements,
    local_name,
    serialize,
)
from sidings_components.soap import publishing
from sidings_components.soap.addressing import WSA, addressing_of
from sidings_components.soap.answers import Conversation, Faulted, as_soap, fault_for
from sidings_components.soap.envelopes import (
    HEADER,
    SOAP_11,
    SOAP_12,
    VERSIONS,
    Envelope,
    SoapFault,
    Version,
)
from sidings_components.soap.settings import ServiceSettings
from sidings_kit.http.failures import Refusal
from sidings_kit.http.headers import ID_HEADER
from sidings_kit.http.reading import split_media_type
from sidings_kit.http.serving import Service, response_with, sized
from sidings_kit.wsdl.contracts import Contract, Operation


class SoapService(Service[ServiceSettings]):
    def __init__(self, settings: ServiceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._target = context.outputs[0]
        self._name = local_name(self._target.address.service or self._target.address.interface)
        self._generic_operation = self._target.operation or "call"
        self._known: tuple[Wsdl, Contract] | None = None
        self.paths = [self._main_path(), *filter(None, map(_as_path, settings.http_services_redirection.split(",")))]
        self.listen = settings.listen or self._installed_address()
        self.seconds = settings.synchronous_timeout.total_seconds() if settings.synchronous_timeout else None
        self.notices = [*self.notices, *self._notices()]
        if context.parameters.get("https-enabled", "false") != "false" and not settings.certificate:
            text = "the installed Petals archive enables HTTPS. Set certificate, key and listen here, with PEM files."
            raise settings.error("certificate", text)

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path.rstrip("/") not in self.paths:
            raise Refusal(404, "Nothing is served at this path.")
        contract = await self._contract()
        if request.method in ("GET", "HEAD"):
            return await asyncio.to_thread(self._describe, request, contract)
        if request.method != "POST":
            raise Refusal(405, "Post a SOAP envelope, or get ?wsdl.", {"Allow": "GET, POST"})
        posted = await self.read(request)
        conversation = Conversation(_version_of(request))
        try:
            message = await sized(posted, lambda _: self._open(request, posted, contract, conversation))
            return await self._deliver(request, message, conversation)
        except Faulted as error:
            return conversation.refusal(error.fault)
        except Refusal as error:
            fault = fault_for(error)
            return conversation.refusal(fault, 0 if error.status == 400 else error.status, error.headers)

    def refuse(self, request: web.BaseRequest, refusal: Refusal) -> web.StreamResponse:
        if request.method != "POST" or refusal.status not in (400, 413, 500, 503):
            return super().refuse(request, refusal)
        return Conversation(_version_of(request)).refusal(fault_for(refusal), refusal.status, refusal.headers)

    def distinguishing(self, message: Message) -> list[str]:
        return [f"{name}={value}" for name, value in message.environment.items() if name.startswith(HEADER)]

    def _open(
        self, request: web.BaseRequest, posted: Message, contract: Contract | None, conversation: Conversation
    ) -> Message:
        if local_name(posted.xml) == "Envelope" and posted.xml.tag not in VERSIONS:
            raise Faulted(SoapFault("VersionMismatch", "The envelope's namespace is neither SOAP 1.1's nor 1.2's."))
        envelope = Envelope.of(posted.xml)
        conversation.version = envelope.version
        understood = self.settings.soap_header
        if tag := envelope.not_understood(understood, [WSA]):
            raise Faulted(SoapFault("MustUnderstand", f"The header {tag} is not understood."))
        try:
            conversation.addressing = addressing_of(envelope.headers)
            if self.settings.enable_wsa and "Action" not in conversation.addressing:
                raise Rejected("This service needs the WS-Addressing header Action.")
            content = self._choose_operation(request, envelope, contract, conversation)
        except Rejected as error:
            raise Faulted(SoapFault("Client", str(error))) from None
        return posted.with_content(content, XML).with_environment(envelope.environment(understood))

    def _choose_operation(
        self, request: web.BaseRequest, envelope: Envelope, contract: Contract | None, conversation: Conversation
    ) -> bytes:
        """Returns the content for it."""
        payload, fixed = envelope.payload, self._target.operation
        tag = "" if payload is None else str(payload.tag)
        if contract and contract.operations:
            action = conversation.addressing.get("Action") or _action_of(request) or self.settings.soap_action
            conversation.operation = contract.named(fixed) or contract.find(tag, action=action)
        elif payload is not None and tag == f"{{{publishing.GENERIC}}}{self._generic_operation}":
            if len(children := child_elements(payload)) > 1:
                raise Rejected(f"<{self._generic_operation}> holds one element, and this has {len(children)}.")
            conversation.operation, conversation.is_wrapped = Operation(self._generic_operation), True
            return serialize(children[0]) if children else b""
        return envelope.content

    async def _deliver(self, request: web.BaseRequest, message: Message, conversation: Conversation) -> web.Response:
        operation, name = conversation.operation, self._target.operation
        if operation.name and not conversation.is_wrapped:
            name, usual = name or operation.name, Pattern.IN_ONLY if operation.is_one_way else Pattern.IN_OUT
        else:
            name, usual = name or await sized(message, _root_name), Pattern.IN_OPTIONAL_OUT
        if (pattern := self._target.pattern or usual) is Pattern.IN_ONLY:
            return await self.store(request, message, name)
        exchange_id, outcome = await self.call(request, message, pattern, name)
        if outcome is None:
            return web.Response(status=202, headers={ID_HEADER: exchange_id})
        if isinstance(outcome, Fault):
            fault = as_soap(outcome)
            body = conversation.fault(fault, outcome.message)
            return response_with(outcome.message, body, fault.status(conversation.version), message, exchange_id)
        return response_with(outcome, await sized(outcome, conversation.reply), 200, message, exchange_id)

    async def _contract(self) -> Contract | None:
        if (wsdl := self.context.wsdl_of(self._target)) is None:
            return None
        if self._known is None or self._known[0] != wsdl:
            try:
                self._known = wsdl, await asyncio.to_thread(Contract, wsdl, self._name, self._target.address.interface)
            except DescriptorError as error:
                self.context.warn([f"The provider's WSDL cannot be used. {error}"])
                raise Refusal(500, "The service's WSDL cannot be used: its operator sees why in the status.") from None
            self.context.warn([])
        return self._known[1]

    def _describe(self, request: web.BaseRequest, contract: Contract | None) -> web.Response:
        try:
            scheme = "https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme
            url = str(request.url.with_query(None).with_scheme(scheme))
        except ValueError:
            raise Refusal(400, "The header Host names no host.") from None
        name = request.query.get("document", "")
        if not (name or "wsdl" in map(str.lower, request.query)):
            return web.Response(text=f"This is the SOAP service {self._name}. Its description is at {url}?wsdl\n")
        if contract:
            document = publishing.published(contract, name, self._name, url)
        else:
            is_one_way = self._target.pattern in (Pattern.IN_ONLY, Pattern.ROBUST_IN_ONLY)
            document = (
                None if name else publishing.generic(self._generic_operation, self._name, url, is_one_way=is_one_way)
            )
        if document is None:
            raise Refusal(404, "The WSDL imports no document of this name.")
        return web.Response(body=document, content_type="text/xml", charset="utf-8")

    def _installed_address(self) -> str:
        host, port = (self.context.parameters.get(name, "") for name in ("http-host", "http-port"))
        return f"{'127.0.0.1' if host in ('', 'localhost') else host}:{port or 8084}" if host or port else ""

    def _main_path(self) -> str:
        given = self.context.parameters
        parts = [
            given.get(f"http-services-{name}") or given.get(f"http-service-{name}") or default
            for name, default in (("context", "petals"), ("mapping", "services"))
        ]
        return "".join(map(_as_path, (*parts, self.settings.service_name or self._name)))

    def _notices(self) -> Iterator[Problem]:
        settings = self.settings
        if settings.enable_jms_transport:
            yield settings.problem("enable_jms_transport", "it is served over HTTP, and not over JMS.", notice=True)
        if settings.enable_https_transport and not settings.certificate:
            yield settings.problem("enable_https_transport", "with no certificate, HTTPS is not served.", notice=True)


def _as_path(text: str) -> str:
    return f"/{text.strip().strip('/')}".rstrip("/")


def _root_name(message: Message) -> str:
    return local_name(message.xml) if message.content else ""


def _version_of(request: web.BaseRequest) -> Version:
    return SOAP_12 if SOAP_12.media_type in request.headers.get("Content-Type", "").lower() else SOAP_11


def _action_of(request: web.BaseRequest) -> str:
    parameters = split_media_type(request.headers.get("Content-Type", ""))[1]
    return parameters.get("action") or request.headers.get("SOAPAction", "").strip('" ')
