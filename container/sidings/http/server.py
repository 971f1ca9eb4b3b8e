"""The node's listening ports, on one event loop. Routes come and go while it runs."""

from __future__ import annotations

import asyncio
import errno
import os
import socket
import ssl
import threading
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from aiohttp import web

from sidings.api import CONTENT_LIMIT, HttpHandler, Rejected
from sidings.exchange.system import new_event_loop
from sidings.http.connections import Connection, ConnectionPool

T = TypeVar("T")
_SHUTDOWN_SECONDS = 5
_BACKLOG = 4096
# Of the files that the node may open. A request with attachments opens one more, and the rest are for the node's work.
_SERVICES_SHARE = 1 / 3
_PRIVATE_SHARE = 1 / 16


class CannotListen(Rejected):
    pass


async def _not_running(request: web.BaseRequest) -> web.Response:
    return web.Response(status=503, text="This service is not running.\n", headers={"Retry-After": "1"})


async def _not_found(request: web.BaseRequest) -> web.Response:
    return web.Response(status=404, text="Nothing is served at this path.\n")


@dataclass
class _Listener:
    pool: ConnectionPool
    tls: ssl.SSLContext | None
    url: str = ""
    routes: dict[str, HttpHandler] = field(default_factory=dict)

    @property
    def in_use(self) -> bool:
        return any(handler is not _not_running for handler in self.routes.values())

    async def open(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise CannotListen(f'"{address}" is not an address to listen on. Write host:port, such as 127.0.0.1:8084.')
        loop = asyncio.get_running_loop()
        try:
            self._sockets = _bound(await loop.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM))
        except OSError as error:
            raise CannotListen(f"Cannot listen on {address}: {error.strerror}.") from None
        request = partial(web.BaseRequest, loop=loop, client_max_size=CONTENT_LIMIT)
        self._server = web.Server(self._serve, request_factory=request)
        self._accepting = [loop.create_task(self.pool.accept(each, self._server, self.tls)) for each in self._sockets]
        self.url = f"{'https' if self.tls else 'http'}://{host}:{self._sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        for task in self._accepting:
            task.cancel()
        await asyncio.wait(self._accepting)
        for each in self._sockets:
            each.close()
        self._server.pre_shutdown()
        await self._server.shutdown(_SHUTDOWN_SECONDS)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        connection.begin(request)
        try:
            response = await self._handler_for(request.path.rstrip("/"))(request)
        finally:
            connection.end()
        if self.pool.is_full:
            response.force_close()
        return response

    def _handler_for(self, path: str) -> HttpHandler:
        while path and path not in self.routes:
            path = path.rpartition("/")[0]
        return self.routes.get(path, _not_found)


def _bound(addresses: Sequence[tuple[Any, ...]]) -> list[socket.socket]:
    """Leaves out those that this machine lacks, such as localhost's ::1 with no IPv6."""
    sockets: list[socket.socket] = []
    for number, (family, *_, address) in enumerate(distinct := dict.fromkeys(addresses), 1):
        try:
            sockets.append(socket.create_server(address, family=family, backlog=_BACKLOG))
            sockets[-1].setblocking(False)
        except OSError as error:
            is_lacking = error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
            if not is_lacking or (number == len(distinct) and not sockets):
                for each in sockets:
                    each.close()
                raise OSError(error.errno, os.strerror(error.errno or 0)) from None
    return sockets


class HttpServer:
    def __init__(self) -> None:
        self._loop = new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="http", daemon=True)
        self._thread.start()
        self._listeners: dict[object, _Listener] = {}
        self._services_pool, self._private_pool = ConnectionPool(_SERVICES_SHARE), ConnectionPool(_PRIVATE_SHARE)

    def route(
        self, address: str, path: str, handler: HttpHandler, tls: ssl.SSLContext | None = None, *, private: bool = False
    ) -> str:
        """Returns the route's URL. A private listener shares neither its address nor its connections with services."""
        key, path = (address, private), path.rstrip("/")
        listener = self._listeners.get(key)
        if listener and not listener.in_use and (tls or listener.tls):
            self._run(self._listeners.pop(key).close())
            listener = None
        if listener is None:
            listener = _Listener(self._private_pool if private else self._services_pool, tls)
            self._run(listener.open(address))
            self._listeners[key] = listener
        if listener.tls is not tls:
            raise CannotListen(f"{address} is already served with other TLS settings. Give this service its own port.")
        if listener.routes.get(path, _not_running) is not _not_running:
            raise CannotListen(f"{listener.url}{path} is already served by another endpoint.")
        listener.routes[path] = handler
        return listener.url + path

    def unroute(self, address: str, path: str) -> None:
        """The path answers 503 until `prune`, so that callers ride out a redeploy."""
        self._listeners[address, False].routes[path.rstrip("/")] = _not_running

    def prune(self) -> None:
        for key, listener in list(self._listeners.items()):
            listener.routes = {
                path: handler for path, handler in listener.routes.items() if handler is not _not_running
            }
            if not listener.routes:
                self._run(self._listeners.pop(key).close())

    def close(self) -> None:
        while self._listeners:
            self._run(self._listeners.popitem()[1].close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
