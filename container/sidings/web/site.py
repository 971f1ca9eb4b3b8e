"""What the admin port serves."""

from aiohttp import web

from sidings.admin.operations import Admin
from sidings.api import HttpHandler
from sidings.web.api import AdminApi
from sidings.web.console import Console
from sidings.web.metrics import metrics_handler


def serve_admin(admin: Admin) -> str:
    """Opens the port, and returns its URL."""
    node = admin.node

    async def health(request: web.BaseRequest) -> web.Response:
        is_well = not node.bus.trouble
        return web.Response(status=200 if is_well else 503, text="ok\n" if is_well else "the store is down\n")

    api = AdminApi(admin, node.home.token())
    console = Console(admin, api)
    routes: dict[str, HttpHandler] = {
        "/": console.serve_file,
        "/session": console.serve_session,
        "/api": console.serve_api,
        "/healthz": health,
        "/metrics": api.guarded(metrics_handler(admin)),
    }
    for path, handler in routes.items():
        url = node.http.route(node.configuration.admin, path, handler, private=True).removesuffix(path)
    return url
