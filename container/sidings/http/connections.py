"""Accepts connections within a share of the node's open files, so that callers who never finish cannot stop it."""

from __future__ import annotations

import asyncio
import logging
import socket
import ssl
import time
from contextlib import suppress

from aiohttp import web

from sidings.exchange.system import most_open_files
from sidings.exchange.tls import tls_failure

HEAD_SECONDS = 20.0
"""For a TLS handshake and a request's headers."""
GRACE_SECONDS = 1.0
"""A caller that is silent for longer may lose its connection to one that waits."""
MOST = 10_000
_WARNING_SECONDS = 60
log = logging.getLogger(__name__)


class Connection(web.RequestHandler):
    """Knows whether it waits for its caller, and since when."""

    def __init__(self, server: web.Server, accepted: socket.socket, pool: ConnectionPool) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), access_log=None)  # type: ignore[arg-type]
        self._socket, self._pool = accepted, pool
        self._request: web.BaseRequest | None = None
        self.silent_since = time.monotonic()
        self.head_since: float | None = self.silent_since

    @property
    def is_working(self) -> bool:
        """A whole request has come, and is not answered yet."""
        return self._request is not None and self._request.content.is_eof()

    @property
    def is_sending(self) -> bool:
        return bool(self.transport and self.transport.get_write_buffer_size())

    def begin(self, request: web.BaseRequest) -> None:
        self._request, self.head_since = request, None

    def end(self) -> None:
        self._request, self.silent_since = None, time.monotonic()

    def cut_off(self) -> None:
        # By the socket, since there is no transport during a handshake.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._pool.leave(self)

    def data_received(self, data: bytes) -> None:
        self.silent_since = time.monotonic()
        if data and self._request is None and self.head_since is None:
            self.head_since = self.silent_since
        super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._pool.leave(self)
        super().connection_lost(exc)


class ConnectionPool:
    """The connections of some listeners. For use on their event loop."""

    def __init__(self, share_of_files: float) -> None:
        self._limit = max(1, min(MOST, int(most_open_files() * share_of_files)))
        self._connections: set[Connection] = set()
        self._someone_left = asyncio.Event()
        self._warned_at: dict[str, float] = {}

    @property
    def is_full(self) -> bool:
        return len(self._connections) >= self._limit

    def leave(self, connection: Connection) -> None:
        self._connections.discard(connection)
        self._someone_left.set()

    async def accept(self, listening: socket.socket, server: web.Server, tls: ssl.SSLContext | None) -> None:
        """Until it is cancelled. While there is no room, callers wait in the system's queue."""
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cut_off_late_heads())
            while True:
                try:
                    accepted, _ = await loop.sock_accept(listening)
                except OSError as error:
                    self._warn("cannot accept a connection: %s", error)
                    await asyncio.sleep(0.1)
                    continue
                try:
                    await self._make_room()
                except asyncio.CancelledError:
                    accepted.close()
                    raise
                self._connections.add(connection := Connection(server, accepted, self))
                tasks.create_task(self._open(connection, accepted, tls))

    async def _open(self, connection: Connection, accepted: socket.socket, tls: ssl.SSLContext | None) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted, ssl=tls)
        except Exception as error:  # No caller may end the listener.
            self.leave(connection)
            accepted.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                self._warn("a caller's certificate is refused: %s", tls_failure(error))

    async def _make_room(self) -> None:
        while self.is_full:
            self._warn("all %d HTTP connections are in use, so callers wait. `ulimit -n` sets how many", self._limit)
            before = time.monotonic() - GRACE_SECONDS
            silent = [each for each in self._connections if each.silent_since < before and not each.is_working]
            # Several at once, since each search goes through them all.
            for each in sorted(silent, key=lambda each: (each.is_sending, each.silent_since))[: 1 + self._limit // 100]:
                each.cut_off()
            if not silent:
                self._someone_left.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._someone_left.wait(), GRACE_SECONDS / 4)

    async def _cut_off_late_heads(self) -> None:
        while True:
            await asyncio.sleep(HEAD_SECONDS / 10)
            before = time.monotonic() - HEAD_SECONDS
            for each in list(self._connections):
                if each.head_since is not None and each.head_since < before and not each.is_sending:
                    each.cut_off()

    def _warn(self, text: str, detail: object) -> None:
        if time.monotonic() >= self._warned_at.get(text, -_WARNING_SECONDS) + _WARNING_SECONDS:
            self._warned_at[text] = time.monotonic()
            log.warning(text, detail)
