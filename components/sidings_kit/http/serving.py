"""What any service that is exposed over HTTP does: admit a request, read it, and hand it to the bus."""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidings.api import (
    CallFailed,
    Consumer,
    Context,
    Endpoint,
    Fault,
    Message,
    NoProvider,
    Offer,
    Outage,
    OutcomeUnknown,
    Pattern,
    Problem,
    Rejected,
    derived_id,
    redact,
)
from sidings_kit.http.failures import BadGateway, Refusal, TooLarge
from sidings_kit.http.headers import ID_HEADER, headers_of, properties_of
from sidings_kit.http.reading import check_length, read_message
from sidings_kit.http.settings import ServingSettings
from sidings_kit.http.writing import Body

T = TypeVar("T")
SettingsT = TypeVar("SettingsT", bound=ServingSettings)
_SMALL = 2**16
_UPLOAD_SECONDS = 600


class Service(Consumer[SettingsT]):
    listens = True
    paths: Sequence[str] = ()
    seconds: float | None = None
    """How long a call may take, in place of the unit's timeout."""

    def __init__(self, settings: SettingsT, context: Context) -> None:
        super().__init__(settings, context)
        self.listen = settings.listen
        self.notices = settings.check_tls()
        self._scheme, _, credentials = settings.authorization.partition(" ")
        self._credentials = credentials.encode()

    def start(self) -> None:
        settings = self.settings
        tls = settings.tls() if settings.certificate else None
        for path in self.paths:
            self.context.route(path, self._serve, listen=self.listen, tls=tls)

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        """May raise `Refusal`, or `Rejected` for a bad request."""
        raise NotImplementedError

    def refuse(self, request: web.BaseRequest, refusal: Refusal) -> web.StreamResponse:
        return web.Response(status=refusal.status, text=f"{refusal}\n", headers=refusal.headers)

    async def read(self, request: web.BaseRequest) -> Message:
        headers, limit = request.headers, self.settings.max_size
        if headers.get("Expect", "").lower() == "100-continue":
            check_length(headers, limit)
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        try:
            reading = read_message(headers, request.content, limit, self.context)
            # Most bodies are here already, and need no timer.
            body = await (reading if request.content.is_eof() else asyncio.wait_for(reading, _UPLOAD_SECONDS))
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {_UPLOAD_SECONDS} s.") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise Refusal(400, "The body is cut short, or is not encoded as its headers say.") from None
        properties = properties_of(headers)
        return body.with_properties(properties) if properties else body

    def distinguishing(self, message: Message) -> list[str]:
        """What else makes a request another one, beside its method, URL, content and attachments."""
        return []

    async def store(self, request: web.BaseRequest, message: Message, operation: str = "") -> web.Response:
        """Answers 202 once a one-way message is stored, or is known to have been."""
        key = await self._key("http", request, message, operation)
        [stored] = await asyncio.to_thread(self.context.accept, Offer(key, message, operation))
        return web.Response(status=202, headers={ID_HEADER: stored} if stored else {"sidings-repeat": "true"})

    async def call(
        self, request: web.BaseRequest, message: Message, pattern: Pattern, operation: str = ""
    ) -> tuple[str, Message | Fault | None]:
        """The exchange's id, and its outcome. What went wrong inside is for the journal, and not for a stranger."""
        key = "" if request.method == "GET" else await self._key("http-call", request, message, operation)
        call = self.context.call(message, operation=operation, pattern=pattern, timeout=self.seconds, key=key)
        headers = {ID_HEADER: call.id}
        try:
            return call.id, await call
        except Fault as fault:
            return call.id, fault
        except OutcomeUnknown:
            status, text = 504, "The service gave no answer: outcome unknown."
        except BadGateway:
            status, text = 502, "A service further on refused the call."
        except Rejected as error:
            status, text = 400, redact(str(error))
        except NoProvider as error:
            status, text = 503, str(error)
        except Outage as error:
            status, text = 503, "The service is down. Try again later."
            headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
        except CallFailed:
            status, text = 500, "The service failed. Its operator can look the cause up by the header sidings-id."
        raise Refusal(status, text, headers)

    async def _key(self, source: str, request: web.BaseRequest, message: Message, operation: str) -> str:
        """Senders reuse ids by mistake, so only the same request under the same id is a repeat."""
        if not (given := request.headers.get(ID_HEADER) or request.headers.get("Idempotency-Key")):
            return ""
        content = await sized(message, lambda _: hashlib.sha256(message.content).hexdigest())
        files = (each.sha256 for each in message.attachments)
        place = self.context.address.key, request.method, request.path_qs, operation
        return f"{source}:{derived_id(given, *place, content, *files, *self.distinguishing(message))}"

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._admit(request)
            return await self.answer(request)
        except Refusal as error:
            refusal = error
        except Rejected as error:
            refusal = Refusal(413 if isinstance(error, TooLarge) else 400, str(error))
        except Outage:
            refusal = Refusal(503, "The node cannot store messages now. Try again later.")
        if refusal.status == 503:
            refusal.headers.setdefault("Retry-After", "1")
        return self.refuse(request, refusal)

    def _admit(self, request: web.BaseRequest) -> None:
        if self._credentials:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(errors="surrogateescape"), self._credentials)
            if not is_right or scheme.lower() != self._scheme.lower():
                challenge = {"WWW-Authenticate": f'{self._scheme} realm="sidings"'}
                raise Refusal(401, "The credentials are missing or wrong.", challenge)
        # Any web page can make its visitor's browser post to loopback.
        if request.method != "GET" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise Refusal(403, "Requests that another site's page makes are refused.")


def paths_served_twice(endpoints: Sequence[Endpoint[Any]]) -> Iterator[Problem]:
    taken = set()
    for service in (each for each in endpoints if isinstance(each, Service)):
        for path in service.paths:
            if (service.listen, path) in taken:
                yield service.settings.problem("path", f"{path or '/'} is already served by another endpoint.")
            taken.add((service.listen, path))


async def sized(message: Message, work: Callable[[Message], T]) -> T:
    """Does the work for a large message on a thread, so that other requests are served meanwhile."""
    return work(message) if len(message.content) < _SMALL else await asyncio.to_thread(work, message)


def response_with(reply: Message, body: Body, status: int, request: Message, exchange_id: str) -> web.Response:
    """The properties that the service added or changed become headers. The caller's own do not come back."""
    headers = {ID_HEADER: exchange_id}
    if reply.properties and reply.properties is not request.properties:
        added = {name: value for name, value in reply.properties.items() if request.properties.get(name) != value}
        headers |= headers_of(added)[0]
    return web.Response(status=status, body=body.data, headers=headers | body.headers)
