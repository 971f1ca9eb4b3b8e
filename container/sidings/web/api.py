"""Serves the admin operations as `POST /api/<operation>`."""

from __future__ import annotations

import asyncio
import io
import logging
from typing import Any

from aiohttp import web

from sidings.admin.operations import Admin
from sidings.admin.roles import Forbidden
from sidings.api import BYTES, CallFailed, DescriptorError, HttpHandler, Outage, Rejected, redact
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.descriptors.archives import ARCHIVE_LIMIT
from sidings.web.credentials import Unknown

# An archive of the largest size, in base64.
_REQUEST_LIMIT = ARCHIVE_LIMIT * 3 // 2
_STATUSES: dict[type[Exception], int] = {Unknown: 401, Forbidden: 403, WrongUsage: 400, DescriptorError: 400}
_STATUSES |= {Refused: 409, Rejected: 409, CallFailed: 409, Outage: 503}
log = logging.getLogger(__name__)


def _error_response(status: int, text: str) -> web.Response:
    return web.json_response({"error": redact(text)}, status=status)


def answering_errors(handler: HttpHandler) -> HttpHandler:
    """The handler, with each of its errors as JSON under the status that suits it."""

    async def serve(request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception as error:
            status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
            if status == 500:
                log.exception("%s failed", request.path)
            return _error_response(status, str(error) or type(error).__name__)

    return serve


async def answer(admin: Admin, request: web.BaseRequest) -> web.StreamResponse:
    """`admin` acts for the request's sender."""
    match request.method, request.path.split("/")[2:]:
        case "POST", ["attachments"]:
            return await _upload(admin, request)
        case "GET", ["attachments", token]:
            return await _download(admin, request, token)
        case "POST", [name]:
            # Before the body is read, since that may be large.
            admin.require_role_for(name)
            arguments = await request.clone(client_max_size=_REQUEST_LIMIT).read()
            body = await asyncio.to_thread(admin.run, name, arguments)
            return web.Response(body=body, content_type="application/json")
    return _error_response(405, "POST a JSON object to /api/<operation>.")


async def _upload(admin: Admin, request: web.BaseRequest) -> web.Response:
    body = io.BufferedReader(_Body(request, asyncio.get_running_loop()))
    name, media_type = request.query.get("name", "attachment"), request.headers.get("Content-Type", BYTES)
    return web.json_response({"token": await asyncio.to_thread(admin.upload, name, body, media_type)})


async def _download(admin: Admin, request: web.BaseRequest, token: str) -> web.StreamResponse:
    attachment = admin.redeem(token)
    response = web.StreamResponse(headers={"Content-Type": BYTES, "X-Content-Type-Options": "nosniff"})
    response.content_length = attachment.size
    with await asyncio.to_thread(attachment.open) as source:
        await response.prepare(request)
        while part := await asyncio.to_thread(source.read, 2**20):
            await response.write(part)
    return response


class _Body(io.RawIOBase):
    """A request's body, for a thread to read."""

    def __init__(self, request: web.BaseRequest, loop: asyncio.AbstractEventLoop) -> None:
        self._content, self._loop = request.content, loop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = asyncio.run_coroutine_threadsafe(self._content.read(len(buffer)), self._loop).result(60)
        buffer[: len(data)] = data
        return len(data)
