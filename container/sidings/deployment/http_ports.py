"""The node's HTTP server, which is imported and started only when something is served."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sidings.http.server import HttpServer


class HttpPorts:
    def __init__(self, default_address: str) -> None:
        self.default_address = default_address
        self._server: HttpServer | None = None

    @property
    def server(self) -> HttpServer:
        if self._server is None:
            from sidings.http.server import HttpServer

            self._server = HttpServer()
        return self._server

    def prune(self) -> None:
        """Drops the routes that were ended, and closes the ports that have none left."""
        if self._server:
            self._server.prune()

    def close(self) -> None:
        if self._server:
            self._server.close()
