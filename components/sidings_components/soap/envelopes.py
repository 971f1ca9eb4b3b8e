"""SOAP envelopes and faults, in both versions."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from html import escape
from typing import NamedTuple

from sidings.api import XML, Element, Message, Rejected, child_elements, local_name, namespace_of, serialize
from sidings_kit.http.writing import Body, body_of

HEADER = "SOAP/Header/"
FAULT_CODE = "SOAP/FaultCode"
FAULT_STRING = "SOAP/FaultString"


class Version(NamedTuple):
    namespace: str
    media_type: str
    role_attribute: str
    own_roles: tuple[str, ...]

    def tag(self, name: str) -> str:
        return f"{{{self.namespace}}}{name}"


_NAMESPACE_12 = "http://www.w3.org/2003/05/soap-envelope"
SOAP_11 = Version(
    "http://schemas.xmlsoap.org/soap/envelope/", "text/xml", "actor", ("http://schemas.xmlsoap.org/soap/actor/next",)
)
SOAP_12 = Version(
    _NAMESPACE_12,
    "application/soap+xml",
    "role",
    (f"{_NAMESPACE_12}/role/next", f"{_NAMESPACE_12}/role/ultimateReceiver"),
)
VERSIONS = {version.tag("Envelope"): version for version in (SOAP_11, SOAP_12)}
_FAULTS = {version.tag("Fault"): version for version in (SOAP_11, SOAP_12)}
_CODES_12 = {"Client": "Sender", "Server": "Receiver"}
_CODES_11 = {"Sender": "Client", "Receiver": "Server"}
_STANDARD_CODES = ("Client", "Server", "MustUnderstand", "VersionMismatch")


class Envelope(NamedTuple):
    version: Version
    headers: list[Element]
    payload: Element | None

    @classmethod
    def of(cls, root: Element) -> Envelope:
        if (version := VERSIONS.get(str(root.tag))) is None:
            raise Rejected(f"This is no envelope of SOAP 1.1 or 1.2: its root is {root.tag!s}.")
        bodies = root.findall(version.tag("Body"))
        if len(bodies) != 1:
            raise Rejected(f"An envelope has one Body, and this has {len(bodies)}.")
        children = child_elements(bodies[0])
        if len(children) > 1:
            raise Rejected(
                f"The Body has {len(children)} elements, and may have one: the encoded style is not supported."
            )
        return cls(version, root.findall(f"{version.tag('Header')}/*"), children[0] if children else None)

    @property
    def content(self) -> bytes:
        return b"" if self.payload is None else serialize(self.payload)

    def not_understood(self, names: Collection[str], namespaces: Collection[str]) -> str | None:
        """The tag of a mandatory header block that has none of these local names and namespaces."""
        blocks = (each for each in self._mandatory_headers if namespace_of(each) not in namespaces)
        return next((str(each.tag) for each in blocks if local_name(each) not in names), None)

    def environment(self, names: Collection[str]) -> dict[str, str]:
        """The header blocks with these local names."""
        kept = (each for each in self.headers if local_name(each) in names)
        return {HEADER + local_name(each): _text_or_xml(each) for each in kept}

    @property
    def _mandatory_headers(self) -> list[Element]:
        version = self.version
        return [
            each
            for each in self.headers
            if each.get(version.tag("mustUnderstand"), "").strip() in ("1", "true")
            and each.get(version.tag(version.role_attribute), "") in ("", *version.own_roles)
        ]


class SoapFault(NamedTuple):
    code: str
    """`Client`, `Server` or another standard name, as SOAP 1.1 spells it; or a service's own, as `{namespace}name`."""
    reason: str
    details: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, element: Element | None) -> SoapFault | None:
        if element is None or element.tag not in _FAULTS:
            return None
        if _FAULTS[str(element.tag)] is SOAP_11:
            values, reason, detail = element.findall("{*}faultcode"), "{*}faultstring", element.find("{*}detail")
        else:
            values, reason, detail = (
                element.findall("{*}Code//{*}Value"),
                "{*}Reason/{*}Text",
                element.find("{*}Detail"),
            )
        details: tuple[bytes, ...] = ()
        if detail is not None:
            text = escape((detail.text or "").strip(), quote=False).encode()
            details = (*([text] if text else []), *map(serialize, child_elements(detail)))
        return cls(_code(values[-1]) if values else "Server", element.findtext(reason, "").strip(), details)

    def status(self, version: Version) -> int:
        return 400 if version is SOAP_12 and self.code.partition(".")[0] == "Client" else 500

    def content(self, version: Version) -> bytes:
        reason = escape("".join(each if each.isprintable() or each == "\n" else " " for each in self.reason))
        name, namespace = escape(local_name(self.code)), escape(namespace_of(self.code))
        own = f' xmlns:own="{namespace}">own:{name}' if namespace else ""
        if version is SOAP_11:
            start, detail = (
                f"<faultcode{own or f'>soap:{name}'}</faultcode><faultstring>{reason}</faultstring>",
                "detail",
            )
        else:
            kind = "Server" if namespace else name.partition(".")[0]
            kind = kind if kind in _STANDARD_CODES else "Server"
            subcode = (
                "" if kind == name else f"<soap:Subcode><soap:Value{own or f'>{name}'}</soap:Value></soap:Subcode>"
            )
            start, detail = (
                f"<soap:Code><soap:Value>soap:{_CODES_12.get(kind, kind)}</soap:Value>{subcode}</soap:Code>"
                f'<soap:Reason><soap:Text xml:lang="en">{reason}</soap:Text></soap:Reason>',
                "soap:Detail",
            )
        details = [f"<{detail}>".encode(), *self.details, f"</{detail}>".encode()] if self.details else []
        return b"".join([b"<soap:Fault>", start.encode(), *details, b"</soap:Fault>"])


def _code(value: Element) -> str:
    prefix, _, name = (value.text or "").strip().rpartition(":")
    namespace = value.nsmap.get(prefix or None)
    if namespace in (None, SOAP_11.namespace, SOAP_12.namespace):
        return _CODES_11.get(name, name) or "Server"
    return f"{{{namespace}}}{name}"


def wrap(version: Version, payload: bytes, headers: Iterable[bytes] = ()) -> bytes:
    """Joins bytes: to move a tree into another drops prefixes that only its text uses, as in xsi:type."""
    blocks = b"".join(headers)
    return b"".join(
        [
            f'<soap:Envelope xmlns:soap="{version.namespace}">'.encode(),
            b"<soap:Header>%s</soap:Header>" % blocks if blocks else b"",
            b"<soap:Body>%s</soap:Body></soap:Envelope>" % payload,
        ]
    )


def body_with(version: Version, envelope: bytes, source: Message, action: str = "") -> Body:
    """An envelope with a message's attachments."""
    media_type = f"{version.media_type}; charset=utf-8" + (
        f'; action="{action}"' if action and version is SOAP_12 else ""
    )
    return body_of(source.with_content(envelope, media_type))


def as_fault_content(element: Element, source: Message) -> Message:
    """JBI's fault is the element that the WSDL declares: the one in the detail. Any other is kept whole."""
    details = element.findall("{*}detail/*") + element.findall("{*}Detail/*")
    return source.with_content(serialize(details[0] if len(details) == 1 else element), XML)


def _text_or_xml(block: Element) -> str:
    return serialize(block).decode() if child_elements(block) else (block.text or "").strip()
