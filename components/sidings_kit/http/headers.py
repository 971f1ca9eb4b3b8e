"""Which HTTP headers are a message's properties, in both directions."""

import base64
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

ID_HEADER = "sidings-id"
STATUS = "HTTP/Status"
# A server with a wrong clock or unit must not stop an endpoint for days.
_LONGEST_PAUSE = 3600

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}")
_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]{0,8000}")
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^"<])*)')
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*("[^"]*"|[^;,\s]*)')
_OF_ONE_HOP = re.compile(
    r"connection|keep-alive|te|trailer|transfer-encoding|upgrade|http2-settings|expect|via|host|forwarded|x-real-ip"
    r"|content-(type|length|encoding|md5|digest|range|transfer-encoding)|digest|range|mime-version|accept|accept-"
    r"(charset|encoding|ranges)|user-agent|server|date|origin|referer|alt-svc|strict-transport-security|soapaction"
    r"|x-(http-method|method-override|original-url|rewrite-url).*|(proxy|sec|x-forwarded|access-control)-.*"
    r"|priority|sidings-(id|repeat|fault)|idempotency-key|javax\.jbi\..*"
)
_CREDENTIAL = re.compile(
    r"authoriz|authentic|cookie|passw|secret|credential|(api|access|private|subscription|functions)[-_]?key"
    r"|token$|(^|[-_])(auth|jwt|session|signature)([-_]|id$|$)"
)


def is_header(name: str, value: str) -> bool:
    return bool(_TOKEN.fullmatch(name) and _VALUE.fullmatch(value))


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name.lower()))


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@lru_cache(maxsize=1024)
def _travels(name: str) -> bool:
    return not (_OF_ONE_HOP.fullmatch(name.lower()) or is_credential(name))


def properties_of(headers: Mapping[str, str], withheld: Iterable[str] = ()) -> dict[str, Any]:
    """Names are in lower case, and the values of a repeated header are joined by commas."""
    properties: dict[str, Any] = {}
    for name, value in headers.items():
        if _travels(name):
            name = name.lower()
            if _NOT_UTF8.search(value):
                value = value.encode(errors="surrogateescape").decode("latin-1")
            properties[name] = f"{properties[name]}, {value}" if name in properties else value
    if properties:
        for name in (*headers.get("Connection", "").split(","), *withheld):
            properties.pop(name.strip().lower(), None)
    return properties


def headers_of(properties: Mapping[str, Any]) -> tuple[dict[str, str], list[str]]:
    """The headers, and the names of the properties that no header can hold."""
    headers, unfit = {}, []
    for name, value in properties.items():
        if value is None or not _travels(name):
            continue
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if is_header(name, text) and not isinstance(value, dict | list | bytes):
            headers[name] = text
        else:
            unfit.append(name)
    return headers, unfit


def next_link(headers: Iterable[str]) -> str:
    """Where these Link headers say that the next page is, as they spell it."""
    for target, parameters in _LINK.findall(", ".join(headers)):
        for name, value in _LINK_PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in value.strip('"').lower().split():
                return str(target).strip()
    return ""


def retry_after(headers: Mapping[str, str], now: datetime) -> float:
    """The seconds that Retry-After asks for, by the server's own clock if it gives a Date. 0 if it makes no sense."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return min(float(value), _LONGEST_PAUSE)
    if (until := _time(value)) is None:
        return 0
    return max(0, min((until - (_time(headers.get("Date", "")) or now)).total_seconds(), _LONGEST_PAUSE))


def _time(text: str) -> datetime | None:
    try:
        time = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
