"""The socket under stomp.py, whose own TLS hides why a connection failed and does not notice one that has ended."""

from __future__ import annotations

import selectors
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import stomp

from sidings_components.queue.names import BrokerUrl

T = TypeVar("T")
# stomp.py copies all that it has of a frame at each read.
_READ_BYTES = 4 * 2**20
_RECORD_BYTES = 2**14


class Transport(stomp.transport.Transport):  # type: ignore[misc]
    def __init__(self, url: BrokerUrl, seconds: float) -> None:
        super().__init__(
            [(url.host, url.port)],
            vhost=url.virtual_host,
            auto_decode=False,
            recv_bytes=_READ_BYTES,
            # Heartbeats that come in one read would otherwise spoil the frame after them.
            is_eol_fc=lambda data: bool(data) and not data.strip(b"\r\n"),
        )
        self._url, self.seconds = url, seconds

    def attempt_connection(self) -> None:
        url = self._url
        # Made for each connection, so that renewed files count.
        tls = ssl.create_default_context() if url.is_secure else None
        plain = socket.create_connection((url.host, url.port), self.seconds)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket: Any = _SharedTls(tls.wrap_socket(plain, server_hostname=url.host))
        else:
            plain.settimeout(None)
            self.socket = plain
        self.current_host_and_port = (url.host, url.port)


class _SharedTls:
    """Lets one thread read while another writes. OpenSSL serves one at a time, so they wait outside it."""

    def __init__(self, secured: ssl.SSLSocket) -> None:
        secured.setblocking(False)
        self._socket, self._lock = secured, threading.Lock()
        self.getsockname = secured.getsockname

    def recv(self, size: int) -> bytes:
        receive = partial(self._socket.recv, _RECORD_BYTES)
        data = bytearray(self._when_ready(receive))
        with self._lock, suppress(OSError):
            while len(data) < size and (more := receive()):
                data += more
        return bytes(data)

    def sendall(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            left = left[self._when_ready(partial(self._socket.send, left[:_RECORD_BYTES])) :]

    def shutdown(self, how: int) -> None:
        # SSLSocket's own would first turn TLS off, under a thread that may be about to write.
        socket.socket.shutdown(self._socket, how)

    def close(self) -> None:
        with self._lock:
            self._socket.close()

    def _when_ready(self, action: Callable[[], T]) -> T:
        while True:
            try:
                with self._lock:
                    return action()
            except ssl.SSLWantReadError:
                event = selectors.EVENT_READ
            except ssl.SSLWantWriteError:
                event = selectors.EVENT_WRITE
            with selectors.DefaultSelector() as selector:
                selector.register(self._socket, event)
                # Not for ever, since the other thread may have read what this one waits for, or closed the socket.
                selector.select(1)
