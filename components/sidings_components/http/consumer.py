"""Serves a service at a path."""

import re
from typing import Any, Literal

from aiohttp import web

from sidings.api import Context, Fault, Message, Pattern, Secret, setting
from sidings_kit.http.failures import Refusal
from sidings_kit.http.headers import ID_HEADER, STATUS
from sidings_kit.http.serving import Service, response_with, sized
from sidings_kit.http.settings import ServingSettings
from sidings_kit.http.writing import body_of

_PATH = re.compile(r"(/[^/?#*{}\s]+)*(/\*?)?")
_RANDOM = re.compile(r"(?=[^/]*[0-9])[^/]{16,}")


class ServiceSettings(ServingSettings):
    """Serves the consumed service at a path. The pattern is InOptionalOut unless `mep` names another."""

    path: str = setting("Where it is served, such as /orders. With /orders/*, all below that too.")
    method: tuple[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], ...] = setting(
        "A method that it answers to. Unset, POST.", default=()
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _PATH.fullmatch(self.path):
            raise self.error("path", f'"{self.path}" is not a path to serve. Write one such as /orders or /orders/*.')
        # A webhook's path may be its password, and the log says where each service is served.
        for segment in filter(_RANDOM.fullmatch, self.path.split("/")):
            Secret(segment)


class HttpService(Service[ServiceSettings]):
    def __init__(self, settings: ServiceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._path = settings.path.rstrip("/*")
        self.paths = [self._path]
        self._methods = settings.method or ("POST",)
        self._pattern = context.outputs[0].pattern or Pattern.IN_OPTIONAL_OUT

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        environment = self._environment(request)
        message = (await self.read(request)).with_environment(environment)
        if message.content or request.method not in ("GET", "DELETE"):
            await sized(message, _parsed)
        if self._pattern is Pattern.IN_ONLY:
            return await self.store(request, message)
        exchange_id, outcome = await self.call(request, message, self._pattern)
        if outcome is None:
            return web.Response(status=204, headers={ID_HEADER: exchange_id})
        reply = outcome.message if isinstance(outcome, Fault) else outcome
        status = _fault_status(reply) if isinstance(outcome, Fault) else _reply_status(reply)
        body = await sized(reply, body_of) if reply.attachments else body_of(reply)
        return response_with(reply, body, status, message, exchange_id)

    def _environment(self, request: web.BaseRequest) -> dict[str, Any]:
        below = request.path[len(self._path) :].strip("/")
        if below and not self.settings.path.endswith("*"):
            raise Refusal(404, "Nothing is served at this path.")
        if request.method not in self._methods:
            allowed = ", ".join(self._methods)
            raise Refusal(405, f"This service answers to {allowed}.", {"Allow": allowed})
        environment = {"HTTP/Method": request.method, "HTTP/Path": below}
        if request.query_string:
            environment |= {f"HTTP/Query/{name}": ",".join(request.query.getall(name)) for name in request.query}
            if not request.raw_path.isascii() or "\ufffd" in str(environment):
                raise Refusal(400, "The query is not percent-encoded UTF-8.")
        return environment


def _parsed(message: Message) -> object:
    """Raises `Rejected` for content that is not what its media type says."""
    if message.is_xml:
        return message.xml
    return message.json if message.is_json else None


def _status(message: Message) -> int:
    text = str(message.environment.get(STATUS, ""))
    return int(text) if len(text) == 3 and text.isdecimal() else 0


def _reply_status(reply: Message) -> int:
    status = _status(reply)
    has_no_body = status in (204, 205, 304)
    return status if 200 <= status < 600 and not (has_no_body and (reply.content or reply.attachments)) else 200


def _fault_status(fault: Message) -> int:
    status = _status(fault) or 400
    # A service further on that refuses our credentials is no matter for the caller.
    return status if 400 <= status < 600 and status not in (401, 407) else 502
