"""Serves the console's files, which hold no data, and signs browsers in.

A browser sends its session's key in a header. A cookie would also go to every other port of the host, and would be
sent on behalf of other sites' pages.
"""

from importlib.resources import files

from aiohttp import web

from sidings.admin.console import IDLE_SECONDS, LINK_SECONDS, Passes, sign_in_codes
from sidings.admin.operations import Admin
from sidings.web.api import AdminApi, error_response

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _credential(request: web.BaseRequest, scheme: str) -> str:
    given, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret if given == scheme else ""


class Console:
    def __init__(self, admin: Admin, api: AdminApi) -> None:
        self._api = api
        self._codes = sign_in_codes[admin] = Passes(admin.node.clock, LINK_SECONDS)
        self._sessions = Passes(admin.node.clock, IDLE_SECONDS)
        # Read once, so that an upgrade on disk does not give this node the pages of another version.
        self._files = {
            "/" if file.name == "index.html" else f"/static/{file.name}": (file.read_bytes(), media_type)
            for file in (files("sidings.web") / "static").iterdir()
            if (media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]))
        }

    async def serve_file(self, request: web.BaseRequest) -> web.Response:
        if request.path not in self._files:
            return web.Response(status=404, text="Nothing is served at this path.\n", headers=_HEADERS)
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        content, media_type = self._files[request.path]
        return web.Response(body=content, content_type=media_type, charset="utf-8", headers=_HEADERS)

    async def serve_session(self, request: web.BaseRequest) -> web.Response:
        """POST trades a link's code, or the admin token, for a session's key. DELETE ends the session."""
        if request.method == "DELETE":
            self._sessions.spend(_credential(request, "Session"))
            return web.json_response(None, headers=_HEADERS)
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST", "DELETE"])
        if self._api.has_token(request) or self._codes.spend(_credential(request, "Bearer")):
            return web.json_response({"key": self._sessions.issue()}, headers=_HEADERS)
        return error_response(401, "That link was used, has lapsed or is cut short, or that token is wrong.")

    async def serve_api(self, request: web.BaseRequest) -> web.StreamResponse:
        if self._sessions.renew(_credential(request, "Session")):
            return await self._api.answer(request)
        if _credential(request, "Session"):
            return error_response(401, "The session has ended.")
        return await self._api.guarded(self._api.answer)(request)
