"""What a unit can set."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Literal

from sidings.api import Element, Secret, Settings, child_elements, local_name, setting
from sidings_kit.http.headers import is_header
from sidings_kit.http.settings import CallingSettings, ServingSettings

_AXIS = "it configures Axis2, which does not run here. Remove it"
_REST = "it is for the mode REST. Use the component http"
_PEM = "Java's key stores cannot be read. Export PEM files, and set {}"
_REFUSED_FOR_CALLING = {
    "https-truststore-file": _PEM.format("ca"),
    "https-truststore-password": _PEM.format("ca"),
    "https-keystore-file": _PEM.format("certificate and key"),
    "https-keystore-password": _PEM.format("certificate and key"),
    "proxy-domain": "NTLM is not supported. Use a proxy that takes Basic authentication",
    "headers-filter": "properties do not become SOAP headers. Send a whole envelope, which a stylesheet can build",
    "inject-headers": "properties do not become SOAP headers. Send a whole envelope, which a stylesheet can build",
    "add-root": "wrap the content with a stylesheet instead",
    "rest-http-method": _REST,
    "enable-compatibility-for": _AXIS,
    "modules": _AXIS,
}
_REFUSED_FOR_SERVING = {
    "remove-root": "unwrap the content with a stylesheet instead",
    "rest-add-namespace-uri": _REST,
    "rest-add-namespace-prefix": _REST,
    "rest-remove-prefix-on-response": _REST,
    "service-parameters": _AXIS,
    "modules": _AXIS,
}
_PETALS_ONLY = "Petals settings that have no counterpart: refused unless empty or false."


def _check_petals(settings: Settings, mode: str, elements: Iterable[Element], advice: dict[str, str]) -> None:
    if mode.upper() != "SOAP":
        raise settings.error("mode", f'the mode "{mode}" is not supported. For REST or JSON, use the component http.')
    for element in elements:
        text = (element.text or "").strip()
        if child_elements(element) or text not in ("", "false"):
            name = local_name(element)
            raise settings.error("petals_only", f'"{name}" cannot be honoured: {advice.get(name, "remove it")}.')


class CallerSettings(CallingSettings):
    """Sends each message to a SOAP service, and gives its reply or its fault."""

    java_tuning = ("chunked-mode", "cleanup-transport")

    address: str = setting("The URL to call. The one in the WSDL is never used.", default="")
    soap_version: Literal["1.1", "1.2", "11", "12"] = setting("The version of the envelope.", default="1.1")
    soap_action: str = setting("The action of every call. Unset, that of the operation in the WSDL.", default="")
    headers_to_inject: Element | None = setting("SOAP header blocks for every call, as its children.", default=None)
    soap_header: tuple[str, ...] = setting(
        "The local name of a reply's header block that is understood. It is put in the environment.", default=()
    )
    security_user: str = setting("The user name for a WS-Security UsernameToken.", default="")
    security_password: Secret | None = setting("That user's password.", default=None)
    security_digest: bool = setting("Sends a digest of that password, in place of its text.", default=False)
    enable_wsa: bool = setting("Adds the WS-Addressing headers To, Action and MessageID.", default=False)
    wsa_to: str = setting("The header To. Unset, the address; and the address, if that is unset.", default="")
    wsa_from: str = setting("The address in the header From.", default="")
    wsa_replyto: str = setting("The address in the header ReplyTo.", default="")
    wsa_faultto: str = setting("The address in the header FaultTo.", default="")
    mode: str = setting("Petals' mode, which must be SOAP.", default="SOAP")
    petals_only: tuple[Element, ...] = setting(_PETALS_ONLY, default=(), aka=tuple(_REFUSED_FOR_CALLING))

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_petals(self, self.mode, self.petals_only, _REFUSED_FOR_CALLING)
        if not self.url:
            raise self.error("address", 'the setting "address" is missing. Give the URL to call.')
        self.check_url("address", self.url)
        if not is_header("SOAPAction", self.soap_action) or '"' in self.soap_action:
            raise self.error("soap_action", "an action is a URI on one line, without quotes.")
        if bool(self.security_user) != bool(self.security_password):
            raise self.error("security_user", "security-user and security-password go together.")
        if self.headers_to_inject is not None and (self.headers_to_inject.text or "").strip():
            raise self.error("headers_to_inject", "write the header blocks as elements, and not as text.")

    @property
    def url(self) -> str:
        return self.address or self.wsa_to


class ServiceSettings(ServingSettings):
    """Serves the consumed service over SOAP 1.1 and 1.2, with its WSDL at ?wsdl."""

    service_name: str = setting(
        "It is served at /petals/services/ and this name. Unset, the service's own.", default="", aka=("address",)
    )
    http_services_redirection: str = setting("More paths at which it is served, with commas between.", default="")
    soap_header: tuple[str, ...] = setting(
        "The local name of a header block that the service understands. It is put in the environment.", default=()
    )
    soap_action: str = setting("The action of a request that names none.", default="")
    synchronous_timeout: timedelta | None = setting("In place of timeout, unless it is 0.", default=None, unit="ms")
    enable_wsa: bool = setting("Refuses requests that have no WS-Addressing Action.", default=False)
    enable_http_transport: bool = setting("With false, a certificate must be set.", default=True)
    enable_https_transport: bool = setting("With true and no certificate, gives a notice.", default=False)
    enable_jms_transport: bool = setting("With true, gives a notice: SOAP is not served over JMS.", default=False)
    mode: str = setting("Petals' mode, which must be SOAP.", default="SOAP")
    petals_only: tuple[Element, ...] = setting(_PETALS_ONLY, default=(), aka=tuple(_REFUSED_FOR_SERVING))

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_petals(self, self.mode, self.petals_only, _REFUSED_FOR_SERVING)
        if re.search(r"[\s?#:]", self.service_name):
            raise self.error("service_name", f'"{self.service_name}" cannot end a path. Write a name such as Orders.')
        if not (self.enable_http_transport or self.certificate):
            raise self.error("enable_http_transport", "to serve HTTPS alone, set certificate, key and listen.")
