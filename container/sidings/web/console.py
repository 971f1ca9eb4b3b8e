"""Serves the console's files, which hold no data, and signs browsers in.

A browser sends its session's key in a header. A cookie would also go to every other port of the host, and would be
sent on behalf of other sites' pages.
"""

from importlib.resources import files

from aiohttp import web

from sidings.admin.roles import Role
from sidings.web.credentials import Credentials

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


class Console:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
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
        """POST trades a link's code, or a token, for a session's key. DELETE ends the session."""
        if request.method == "DELETE":
            self._credentials.end_session(request)
            return web.json_response(None, headers=_HEADERS)
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST", "DELETE"])
        user = await self._credentials.sign_in(request)
        user.require(Role.VIEWER, "the console")
        return web.json_response({"key": self._credentials.open_session(user)}, headers=_HEADERS)
