"""What the admin port serves."""

from aiohttp import web

from sidings.admin.operations import Admin
from sidings.api import HttpHandler
from sidings.web.api import answer, answering_errors
from sidings.web.console import Console
from sidings.web.credentials import Credentials
from sidings.web.metrics import metrics_handler
from sidings.web.tls import admin_tls


def serve_admin(admin: Admin) -> str:
    """Opens the port, and returns its URL."""
    node = admin.node
    tls, credentials = admin_tls(node), Credentials(node)
    console, serve_metrics = Console(credentials), metrics_handler(admin)

    async def health(request: web.BaseRequest) -> web.Response:
        is_well = not node.bus.trouble
        return web.Response(status=200 if is_well else 503, text="ok\n" if is_well else "the store is down\n")

    async def api(request: web.BaseRequest) -> web.StreamResponse:
        return await answer(admin.acting_for(await credentials.user_of(request)), request)

    async def metrics(request: web.BaseRequest) -> web.StreamResponse:
        await credentials.scraper_of(request)
        return await serve_metrics(request)

    routes: dict[str, HttpHandler] = {
        "/": console.serve_file,
        "/session": console.serve_session,
        "/api": api,
        "/healthz": health,
        "/metrics": metrics,
    }
    for path, handler in routes.items():
        url = node.http.route(node.configuration.admin, path, answering_errors(handler), tls, private=True)
    return url.removesuffix(path)
