"""The harness: a node, and short ways to deploy on it, feed it and look at it."""

from __future__ import annotations

import base64
import io
import tempfile
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, cast

from sidings.admin.alerts import start_alerts
from sidings.admin.messaging import find_service
from sidings.admin.operations import Admin
from sidings.api import (
    BYTES,
    XML,
    Address,
    Attachment,
    Exchange,
    Message,
    Offer,
    Output,
    Pattern,
    Provider,
    Settings,
    Step,
)
from sidings.bus import intake
from sidings.bus.binding import NO_UNIT, Binding
from sidings.bus.calls import PendingCall
from sidings.bus.clock import Clock
from sidings.descriptors.archives import pack
from sidings.descriptors.jbi import JBI, SIDINGS
from sidings.node.configuration import Configuration
from sidings.node.node import SERVING, STEPPED, Node

EXAMPLE_NAMESPACE = "urn:example"
Reply = Callable[[Exchange], "Message | str | bytes | None"]


def _message(content: Message | str | bytes) -> Message:
    if isinstance(content, Message):
        return content
    return Message(content.encode() if isinstance(content, str) else content, XML)


class FakeClock(Clock):
    """Stands still until it is advanced. It starts on 5 January 2026 at noon UTC."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._time = datetime(2026, 1, 5, 12, tzinfo=UTC).timestamp()

    def time(self) -> float:
        return self._time

    def monotonic(self) -> float:
        return self._time

    def advance(self, seconds: float) -> None:
        """Stops at each timer and retry on the way, and lets the work of each finish."""
        end = self._time + seconds
        self._harness.drain()
        while self._time < end:
            self._time = min(end, self._harness.node.bus.next_time())
            self._harness.drain()

    def jump(self, seconds: float) -> None:
        """Moves at once and runs nothing, as when the node is down. See `Harness.restart`."""
        self._time += seconds


class _StandIn(Provider[Settings]):
    workers = 1

    def __init__(self, reply: Reply | None) -> None:
        super().__init__(*NO_UNIT)
        self._reply = reply
        self.received: list[Exchange] = []

    def handle(self, exchange: Exchange, step: Step) -> None:
        reply = self._reply(exchange) if self._reply else None
        self.received.append(exchange)
        if reply is not None:
            step.reply(_message(reply))


class Harness:
    """With `live`, the clock is real and sources poll by themselves. `settings` are those of sidings.toml."""

    def __init__(self, home: Path, *, live: bool = False, **settings: Any) -> None:
        defaults: dict[str, Any] = {
            "node": "test",
            "admin": "127.0.0.1:0",
            "http": "127.0.0.1:0",
            "patience": timedelta(seconds=10),
        }
        self._configuration = Configuration(home=home.absolute(), **(defaults | settings))
        self._mode = SERVING if live else STEPPED
        self.clock = FakeClock(self)
        self._stand_ins: list[Binding] = []
        self._open()

    def __enter__(self) -> Harness:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.node.close()

    def restart(self, *, down_for: float = 0) -> None:
        self.close()
        self.clock.jump(down_for)
        self._open()

    def ask(self, operation: str, /, **arguments: Any) -> Any:
        """Runs an admin operation, as the commands do."""
        return self.admin.ask(operation, **arguments)

    def install(self, path: Path | str) -> Any:
        """A component or library: its archive or its folder."""
        return self.ask("install", archive=pack(Path(path)))

    def deploy(self, path: Path | str, /, **placeholders: object) -> list[str]:
        """Returns the notices. Raises `DescriptorError`."""
        values = {name: str(value) for name, value in placeholders.items()}
        deployed = self.ask("deploy", archives=[pack(Path(path))], values=values)
        return [notice["text"] for notice in deployed["notices"]]

    def deploy_services(
        self, xml: str, /, *, files: Mapping[str, str | bytes] | None = None, name: str = "unit", **placeholders: object
    ) -> list[str]:
        """Deploys a unit of these `provides` and `consumes`, whose first line is line 1.

        The prefixes `s`, `my` (urn:example) and each component's name are declared.
        """
        components = self.node.components.catalog.by_name.values()
        prefixes = {"s": SIDINGS, "my": EXAMPLE_NAMESPACE} | {
            c.name: c.namespaces[0] for c in components if c.namespaces
        }
        declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in prefixes.items())
        descriptor = f'<jbi version="1.0" xmlns="{JBI}" {declarations}><services>{xml}</services></jbi>'
        with tempfile.TemporaryDirectory() as folder:
            for file, content in {**(files or {}), "jbi.xml": descriptor}.items():
                (path := Path(folder, name, file)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            return self.deploy(Path(folder, name), **placeholders)

    def record(self, service: str, reply: Reply | None = None) -> list[Exchange]:
        """Provides a service with a stand-in, and returns the list that its exchanges go into.

        The service is one that a deployed unit consumes, or else in urn:example. `reply` may raise, as a handler may.
        """
        outputs = [output.address for each in self.node.endpoints for output in each.binding.outputs]
        wanted = next((each for each in outputs if service in (str(each._replace(endpoint="")), each.service)), None)
        name = service if service.startswith("{") else f"{{{EXAMPLE_NAMESPACE}}}{service}"
        wanted = wanted or Address()
        address = Address(wanted.service or name, wanted.endpoint or "stand-in", wanted.interface or name)
        stand_in = _StandIn(reply)
        self._stand_ins.append(Binding(stand_in, address, str(address)))
        self.node.bus.activate(self._stand_ins[-1:])
        return stand_in.received

    def attach(self, name: str, content: bytes) -> Attachment:
        return self.node.store.blobs.attach(name, io.BytesIO(content), BYTES)

    def send(
        self,
        service: str,
        content: Message | str | bytes,
        *,
        operation: str = "",
        order_key: str = "",
        origin: str = "",
    ) -> str:
        """Stores a one-way message, and returns its id. Call `drain` before looking at what it did."""
        offer = Offer("", _message(content), operation, order_key, origin)
        return self._accept(offer, find_service(self.node, service))

    def call(self, service: str, content: Message | str | bytes, **options: Any) -> Message:
        """Returns the reply, or raises what the provider did. The options are those of `begin_call`."""
        return cast(Message, self.begin_call(service, content, **options).result())

    def begin_call(
        self,
        service: str,
        content: Message | str | bytes,
        *,
        operation: str = "",
        pattern: Pattern = Pattern.IN_OUT,
        timeout: float = 30,
        review: Callable[[Message], None] | None = None,
    ) -> PendingCall:
        output = Output("", find_service(self.node, service))
        exchange = intake.first_call(_message(content), operation, pattern, output, self.node.name)
        return self.node.bus.call(PendingCall(exchange, timeout, review=review))

    def put(self, queue: str, content: Message | str | bytes) -> str:
        return self._accept(Offer("", _message(content)), Address.of_queue(queue))

    def take(self, queue: str) -> list[Message]:
        """Drains, then takes all that waits on an embedded queue."""
        self.drain()
        return [
            Message(
                base64.b64decode(each["content"]),
                each["media_type"],
                each["properties"],
                each["environment"],
                tuple(self.admin.redeem(attachment["token"]) for attachment in each["attachments"]),
            )
            for each in self.ask("queue_get", name=queue, count=10_000)
        ]

    def held(self) -> list[dict[str, Any]]:
        """Drains, then lists what is held, each with `id` and `reason`."""
        self.drain()
        return list(self.ask("failed"))

    def drain(self) -> None:
        """Polls each source, and waits until nothing more can happen without time passing."""
        self.node.poll_until_idle(lambda: self.node.sources if self._mode is STEPPED else [])

    def _accept(self, offer: Offer, target: Address) -> str:
        return str(intake.accept(self.node.bus, "test", self.node.name, [(offer, Output("", target))])[0])

    def _open(self) -> None:
        self.node = Node(self._configuration, self._mode, self.clock if self._mode is STEPPED else None)
        self.admin = Admin(self.node)
        start_alerts(self.admin)
        self.node.bus.activate(self._stand_ins)
        self.node.start()
