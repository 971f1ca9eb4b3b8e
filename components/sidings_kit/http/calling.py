"""Makes outside calls, each within a total deadline, and tells an outage from an unknown outcome."""

from __future__ import annotations

import asyncio
import ssl
import threading
from collections.abc import Mapping
from types import SimpleNamespace
from typing import NamedTuple, cast

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from sidings.api import (
    Context,
    DescriptorError,
    Exchange,
    Message,
    Outage,
    OutcomeUnknown,
    Pattern,
    Rejected,
    Step,
    tls_failure,
)
from sidings_kit.http.headers import ID_HEADER, STATUS, basic, headers_of, next_link, properties_of, retry_after
from sidings_kit.http.oauth import Tokens
from sidings_kit.http.pacing import Pacer
from sidings_kit.http.reading import read_message, readable
from sidings_kit.http.settings import CallingSettings
from sidings_kit.http.urls import ShownUrl
from sidings_kit.http.writing import Body

_SHOWN = 2000
_HEADER_BYTES = 2**16
_HEADERS = 256
# Shorter than servers keep an idle connection: one that closes as we send leaves the outcome unknown.
_IDLE_SECONDS = 1


class Response(NamedTuple):
    place: ShownUrl
    status: int
    reason: str
    message: Message
    """With the properties and environment of the request."""
    retry_after: float
    """The seconds for which the server asks to be left alone."""
    next_link: str

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def summary(self) -> str:
        return f"{self.place} answered {self.status} {self.place.hide(self.reason)}".rstrip()

    @property
    def with_body(self) -> str:
        moved = self.message.properties.get("location") if 300 <= self.status < 400 else None
        detail = " ".join(self.place.hide(readable(self.message, 2 * _SHOWN))[:_SHOWN].split())
        if moved:
            detail = f"it has moved to {self.place.hide(moved)}. Redirects are not followed: correct the URL."
        return f"{self.summary}: {detail}" if detail else f"{self.summary}."


class Client:
    """Any number of threads may call at once. They share one event loop and its connections."""

    def __init__(self, settings: CallingSettings, url: str, context: Context, *, repeatable: bool) -> None:
        if settings.tls_files:
            settings.tls()
        self._place = ShownUrl(url)
        self._settings, self._context, self._repeatable = settings, context, repeatable
        self._headers = {each.name: each.value for each in settings.header}
        if settings.authorization:
            self._headers["Authorization"] = settings.authorization
        self._proxy = f"http://{settings.proxy_host}:{settings.proxy_port}" if settings.proxy_host else None
        self._pacer = Pacer(settings.rate_limit, context)
        self._tokens = settings.oauth and Tokens(settings.oauth, context, settings.tls, self._proxy_with_login())
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=f"{context.address} calls", daemon=True)
        self._thread.start()
        self._session = asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def wants_reply(self, exchange: Exchange) -> bool:
        """The response to a one-way message goes to the output `out` if there is one."""
        return exchange.pattern in (Pattern.IN_OUT, Pattern.IN_OPTIONAL_OUT) or self._context.output("out") is not None

    def request(
        self,
        method: str,
        url: URL,
        body: Body | None,
        exchange: Exchange,
        step: Step,
        own: Mapping[str, str] = {},
        *,
        noted: bool = True,
    ) -> Response:
        """Raises `Outage` and `OutcomeUnknown`. Any other status is for the caller to judge."""
        forwarded, unfit = headers_of(exchange.message.properties if self._settings.forward_properties else {})
        if unfit:
            step.note(f"not sent, since no header can hold them: the properties {', '.join(unfit)}")
        headers = CIMultiDict(forwarded)
        for more in (body.headers if body else {}, own, self._headers):
            headers.update(more)
        headers.update({ID_HEADER: exchange.id, "traceparent": exchange.traceparent})
        response = self._send(method, url, body, headers, exchange.message)
        if response.status == 401 and self._tokens:
            # A token may be revoked before its time.
            response = self._send(method, url, body, headers, exchange.message)
        if response.status in (429, 503):
            pause = f" It asks for a pause of {response.retry_after:,.0f} s." if response.retry_after else ""
            self._pacer.pause(response.retry_after, response.with_body + pause)
            raise Outage(response.with_body + pause, retry_after=response.retry_after)
        if response.status in (502, 504):
            raise self._unknown(f"{response.with_body.rstrip('.')}. That is a gateway's answer")
        if noted:
            step.note(response.summary)
        return response

    def _send(self, method: str, url: URL, body: Body | None, headers: CIMultiDict[str], request: Message) -> Response:
        self._pacer.wait_turn()
        if token := self._tokens and self._tokens.current():
            headers["Authorization"] = f"Bearer {token}"
        call = self._request(method, url, body, headers, request)
        response = asyncio.run_coroutine_threadsafe(call, self._loop).result()
        if response.is_success or not (self._tokens and token):
            return response
        if response.status == 401:
            self._tokens.refused(token)
        # An error page may quote the token, and goes into the journal.
        page = response.message
        return response._replace(
            message=page.with_content(page.content.replace(token.encode(), b"***"), page.media_type)
        )

    def _proxy_with_login(self) -> str | None:
        user, password = self._settings.proxy_user, self._settings.proxy_password
        return str(URL(self._proxy).with_user(user).with_password(password)) if self._proxy and user else self._proxy

    async def _request(
        self, method: str, url: URL, body: Body | None, headers: CIMultiDict[str], request: Message
    ) -> Response:
        settings, seconds = self._settings, self._context.timeout
        place, progress = self._place, SimpleNamespace(sent=False)
        proxy_headers: dict[str, str] = {}
        if settings.proxy_user:
            # In a tunnel, the request's own headers would reach the server.
            for_proxy = proxy_headers if url.scheme == "https" else headers
            for_proxy["Proxy-Authorization"] = basic(settings.proxy_user, settings.proxy_password or "")
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method,
                    url,
                    data=body.data if body else None,
                    headers=headers,
                    allow_redirects=False,
                    ssl=settings.tls() if url.scheme == "https" else True,
                    proxy=self._proxy,
                    proxy_headers=proxy_headers,
                    trace_request_ctx=progress,
                ) as response,
            ):
                return await self._read(response, request)
        except DescriptorError as error:
            raise Outage(str(error)) from None
        except aiohttp.ClientConnectorCertificateError as error:
            refusal = cast(ssl.SSLCertVerificationError, error.certificate_error)
            raise Outage(f"Cannot reach {place}: {tls_failure(refusal)}") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            late = isinstance(error, TimeoutError)
            cause = place.hide(str(getattr(error, "message", "") or error)) or type(error).__name__
            if not progress.sent:
                raise Outage(
                    f"Cannot reach {place}: {f'no connection within {seconds:g} s.' if late else cause}"
                ) from None
            raise self._unknown(
                f"{place} did not answer in full within {seconds:g} s" if late else f"{place} broke off ({cause})"
            ) from None

    async def _read(self, response: aiohttp.ClientResponse, request: Message) -> Response:
        place, status = self._place, response.status
        try:
            reply = await read_message(response.headers, response.content, self._settings.max_size, self._context)
        except (Rejected, aiohttp.ClientPayloadError) as error:
            if response.ok and not isinstance(error, Rejected):
                raise
            if response.ok:
                raise OutcomeUnknown(
                    f"{place} answered {status}, and its reply cannot be used. {error}", needs_confirmation=True
                ) from None
            reply = Message(str(error).encode(), "text/plain")
        properties = request.properties | properties_of(response.headers, withheld=self._headers)
        environment = request.environment | {STATUS: status}
        message = Message(reply.content, reply.media_type, properties, environment, reply.attachments)
        reason = (response.reason or "").encode(errors="replace").decode()
        pause = retry_after(response.headers, self._context.now()) if status in (429, 503) else 0
        return Response(place, status, reason, message, pause, next_link(response.headers.getall("Link", ())))

    def _unknown(self, what: str) -> Exception:
        if self._repeatable:
            return Outage(f"{what}.")
        return OutcomeUnknown(
            f"{what}: outcome unknown. Find out whether it took effect before you retry, or set repeatable.",
            needs_confirmation=True,
        )

    async def _open(self) -> aiohttp.ClientSession:
        async def mark_sent(_: object, trace: SimpleNamespace, __: object) -> None:
            if trace.trace_request_ctx.sent and not self._repeatable:
                # aiohttp sends a PUT or a DELETE again by itself.
                raise aiohttp.ClientConnectionError("Server disconnected")
            trace.trace_request_ctx.sent = True

        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(mark_sent)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": "Sidings"},
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
            max_headers=_HEADERS,
            trace_configs=[tracing],
        )

    async def _close(self) -> None:
        await self._session.close()
        await self._loop.shutdown_asyncgens()
        await self._loop.shutdown_default_executor()
