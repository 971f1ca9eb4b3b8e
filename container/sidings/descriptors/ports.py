"""The settings that any `provides` or `consumes` may carry: those of Petals' CDK, and a few of our own."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Literal

from sidings.descriptors.jbi import SIDINGS
from sidings.descriptors.settings import Settings, UnitFile, setting
from sidings.exchange.message import Message
from sidings.exchange.patterns import Pattern
from sidings.exchange.xml import Element

CDK_NAMESPACES = (
    "http://petals.ow2.org/components/extensions/version-5",
    "http://petals.ow2.org/components/extensions/version-4.0",
)
PORT_NAMESPACES = (SIDINGS, *CDK_NAMESPACES)
WORKER_LIMIT = 256
SUBJECT = "javax.jbi.security.subject"


class ExchangeProperty(Settings):
    name: str = setting("The property's name.")
    value: str = setting("Its value.", default="", text=True, spaces=True)


class MessageProperty(ExchangeProperty):
    message: Literal["in", "out", "fault"] = setting("Which message gets it.", default="in")


class ExchangeProperties(Settings):
    exchange_property: tuple[ExchangeProperty, ...] = setting("One property.", default=())


class MessageProperties(Settings):
    message_property: tuple[MessageProperty, ...] = setting("One property.", default=())


class RetryPolicy(Settings):
    attempts: int = setting("How many tries an unforeseen failure gets before the message is held.", default=4)
    delay: timedelta = setting("The wait before the second try. It doubles after that.", default="500ms", unit="ms")


class PortSettings(Settings):
    timeout: timedelta = setting("How long a call may take. 0 means a day.", default=timedelta(seconds=30), unit="ms")
    workers: int | None = setting("How many steps may run at once. The default is the component's.", default=None)
    retrypolicy: RetryPolicy | None = setting("How unforeseen failures are tried again.", default=None)
    exchange_properties: ExchangeProperties | None = setting("Properties for each request.", default=None)
    message_properties: MessageProperties | None = setting("Properties for requests, replies or faults.", default=None)
    su_interceptors: Element | None = setting("Petals' Java interceptors: refused unless empty.", default=None)

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= WORKER_LIMIT:
            raise self.error("workers", f'"workers" must be between 1 and {WORKER_LIMIT}.')
        if self.su_interceptors is not None and self.su_interceptors.xpath(".//*[@name]"):
            raise self.error("su_interceptors", "interceptors are Java classes. Put a python unit in their place.")

    @property
    def seconds(self) -> float:
        return (self.timeout or timedelta(days=1)).total_seconds()

    def properties(self, message: str) -> dict[str, str]:
        """Those to set on the `in`, `out` or `fault` message."""
        general = self.exchange_properties.exchange_property if self.exchange_properties and message == "in" else ()
        particular = self.message_properties.message_property if self.message_properties else ()
        return {each.name: each.value for each in (*general, *(own for own in particular if own.message == message))}


class ProvidesSettings(PortSettings):
    """Settings of any `provides`, in the namespace `urn:sidings` or that of the Petals CDK."""

    wsdl: UnitFile | None = setting("The service's description, which `soap` serves.", default=None)
    validate_wsdl: bool = setting("Check that the WSDL describes this interface and service.", default=True)
    wsdl_imports_download: bool = setting("Nothing is downloaded, so `true` gives a notice.", default=False)
    offered: bool | None = setting("Other sites may reach it. The default is the component's.", default=None)
    pass_on: Literal["reply", "request"] | None = setting(
        "What goes on to the output `out` after each message, as in a [flow](../flows.md#from-step-to-step).",
        default=None,
    )
    forward_attachments: bool = setting("Copy the request's attachments to the reply.", default=False)
    forward_message_properties: bool = setting("Copy the request's properties to the reply.", default=False)
    forward_security_subject: bool = setting("Copy `javax.jbi.security.subject` to the reply.", default=False)

    def finished_reply(self, request: Message, reply: Message, kind: str) -> Message:
        """Adds what the unit wants on each `out` or `fault`."""
        added: dict[str, Any] = {}
        if self.forward_message_properties:
            added = request.properties | reply.properties
        elif self.forward_security_subject and SUBJECT in request.properties:
            added = {SUBJECT: request.properties[SUBJECT]}
        if self.forward_attachments:
            reply = reply.with_attachments(*(each for each in request.attachments if each not in reply.attachments))
        added |= self.properties(kind)
        return reply.with_properties(added) if added else reply


class ConsumesSettings(PortSettings):
    """Settings of any `consumes`, in the namespace `urn:sidings` or that of the Petals CDK."""

    output: str = setting("Makes this an output of the unit's endpoints, under this name.", default="")
    operation: str = setting("The operation to ask for. A prefix is allowed, and plays no part.", default="")
    mep: Pattern | None = setting("The exchange pattern. The default is the component's.", default=None)
