"""A JMS broker such as ActiveMQ, through stomp.py."""

from __future__ import annotations

import itertools
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import stomp

from sidings.api import Deadline, Message, Outage, Rejected, tls_failure
from sidings_components.queue.connection import Connection, Delivery, Receiver, settle
from sidings_components.queue.names import BrokerUrl
from sidings_components.queue.stomp_messages import destination_of, escaped, from_stomp, routing_type, to_stomp
from sidings_components.queue.stomp_transport import Transport

_REPLIES = "/temp-queue/replies"
# What we promise and what we ask for, in ms. We beat far more often, as ActiveMQ allows no lateness.
_HEARTBEATS = (30_000, 10_000)
_BEAT_SECONDS = 5
_CLOSE_SECONDS = 2
_BROWSE_AGAIN_SECONDS = 0.2

# stomp.py logs each try while the broker is down.
logging.getLogger("stomp.py").setLevel(logging.CRITICAL)


class BrokerError(Exception):
    """An ERROR frame. STOMP has no codes to tell a bad message from a bad moment, so it gets a few more tries."""


class StompConnection(Connection):
    """Frames leave on a thread of their own, since stomp.py's send has no time limit."""

    def __init__(self, url: BrokerUrl, on_loss: Callable[[], object]) -> None:
        super().__init__(url, on_loss)
        self._transport: Any = None
        self._opened: Future[Any] = Future()
        self._outgoing: SimpleQueue[Any] = SimpleQueue()
        self._numbers = itertools.count()
        self._receipts: dict[str, Future[Any]] = {}
        self._receivers: dict[str, Receiver] = {}
        self._can_browse = False
        self._empty_browses: dict[str, Mapping[str, Any]] = {}

    def open(self, deadline: Deadline) -> None:
        self._opened = self.expect()
        self._transport = Transport(self.url, deadline.seconds)
        self._transport.set_listener("sidings", self)
        threading.Thread(target=self._write, name=str(self.url), daemon=True).start()
        self._result(self._opened, deadline)

    def publish(self, queue: str, message: Message, deadline: Deadline, *, persistent: bool, create: bool) -> None:
        if "," in queue or "?" in queue:
            raise Rejected(f'To the broker, "{queue}" is a list of queues or has options. Leave out , and ?.')
        destination = destination_of(queue)
        where = {"destination": destination, "destination-type": routing_type(destination)}
        self._ask("SEND", to_stomp(message, persistent=persistent) | where, deadline, message.content)

    def consume(
        self, queue: str, receiver: Receiver, prefetch: int, deadline: Deadline, *, create: bool, offset: int = 0
    ) -> int:
        self._subscribe(destination_of(queue), receiver, _acknowledged(prefetch), deadline)
        return 1

    def browse(self, queue: str, receiver: Receiver, prefetch: int, deadline: Deadline, *, create: bool) -> int:
        if queue.startswith("/topic/"):
            return self.consume(queue, receiver, prefetch, deadline, create=create)
        if not self._can_browse:
            raise Rejected(
                f"The broker at {self.url} may count each look as a failed delivery, and remove a message that has "
                "had too many. Over STOMP, only ActiveMQ Classic can be browsed. Nothing was read."
            )
        self._subscribe(destination_of(queue), receiver, _acknowledged(prefetch) | {"browser": "true"}, deadline)
        return 1

    def stop_consuming(self, deadline: Deadline) -> None:
        """Ending the subscription would give back what is in hand."""

    def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            self._send("ACK", {"id": delivery.tag})

    def open_reply_queue(self, receiver: Receiver, deadline: Deadline) -> str:
        self._subscribe(_REPLIES, receiver, {"ack": "auto"}, deadline)
        return _REPLIES

    def close(self) -> None:
        with suppress(Outage, BrokerError):
            self._ask("DISCONNECT", {}, Deadline(_CLOSE_SECONDS))
        self._lose("the connection was closed")

    # What stomp.py calls, on its own thread.

    def on_connected(self, frame: Any) -> None:
        self._can_browse = frame.headers.get("server", "").startswith("ActiveMQ/")
        settle(self._opened, None)

    def on_message(self, frame: Any) -> None:
        headers = frame.headers
        empty_browse = self._empty_browses.pop(headers["subscription"], None)
        if headers.get("browser") == "end" and headers.get("message-id") == "0":
            # A browse shows only what was there when it began.
            if empty_browse:
                time.sleep(_BROWSE_AGAIN_SECONDS)
                self._empty_browses[empty_browse["id"]] = empty_browse
                self._send("UNSUBSCRIBE", {"id": empty_browse["id"]})
                self._send("SUBSCRIBE", empty_browse)
            return
        delivery = Delivery(from_stomp(headers, frame.body), headers.get("redelivered") == "true", headers.get("ack"))
        self._receivers[headers["subscription"]](delivery)

    def on_receipt(self, frame: Any) -> None:
        if awaited := self._receipts.pop(frame.headers["receipt-id"], None):
            settle(awaited, None)

    def on_error(self, frame: Any) -> None:
        cause = frame.headers.get("message") or frame.body.decode(errors="replace").partition("\n")[0]
        if awaited := self._receipts.pop(frame.headers.get("receipt-id"), None):
            settle(awaited, BrokerError(f"The broker at {self.url} says: {cause}"))
        self._lose(cause)

    def on_disconnected(self) -> None:
        self._lose("the connection was lost")

    def on_heartbeat_timeout(self) -> None:
        self._lose("its heartbeats stopped")

    def _subscribe(self, destination: str, receiver: Receiver, options: Mapping[str, Any], deadline: Deadline) -> None:
        self._receivers[id := str(next(self._numbers))] = receiver
        headers = {"destination": destination, "subscription-type": routing_type(destination), "id": id, **options}
        if "browser" in options:
            self._empty_browses[id] = headers
        try:
            self._ask("SUBSCRIBE", headers, deadline)
        except BrokerError as error:
            raise Outage(str(error)) from None

    def _ask(self, command: str, headers: Mapping[str, Any], deadline: Deadline, body: bytes = b"") -> None:
        self._receipts[receipt := str(next(self._numbers))] = awaited = self.expect()
        self._send(command, {**headers, "receipt": receipt}, body)
        self._result(awaited, deadline)

    def _result(self, future: Future[Any], deadline: Deadline) -> None:
        try:
            future.result(deadline.left)
        except TimeoutError:
            self._lose(f"no answer within {deadline.seconds:g} s")
            raise Outage(self.lost) from None

    def _send(self, command: str, headers: Mapping[str, Any], body: bytes = b"") -> None:
        self._outgoing.put(stomp.utils.Frame(command, escaped(headers), body))

    def _write(self) -> None:
        transport = self._transport
        try:
            protocol = stomp.protocol.Protocol12(transport, _HEARTBEATS, heart_beat_receive_scale=3)
            transport.start()
            protocol.connect(self.url.user or None, self.url.password or None)
            while not self.lost:
                try:
                    if frame := self._outgoing.get(timeout=_BEAT_SECONDS):
                        transport.transmit(frame)
                except Empty:
                    transport.send(b"\n")
        except TimeoutError:
            self._lose(f"no answer within {transport.seconds:g} s")
        except ssl.SSLCertVerificationError as error:
            self._lose(tls_failure(error))
        except OSError as error:
            self._lose(error.strerror or str(error) or repr(error))
        except Exception:  # stomp.py takes its socket away under us, so what it raises then varies.
            self._lose("the connection was lost")
        finally:
            transport.disconnect_socket()

    def _lose(self, cause: str) -> None:
        super()._lose(cause)
        self._outgoing.put(None)
        if open_socket := self._transport.socket:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)


def _acknowledged(prefetch: int) -> dict[str, Any]:
    return {"ack": "client-individual", "activemq.prefetchSize": prefetch, "prefetch-count": prefetch}
