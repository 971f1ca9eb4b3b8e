"""What the container lends to one endpoint: `sidings.api.Context`."""

from __future__ import annotations

import ssl
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from sidings.api import (
    BYTES,
    Address,
    Attachment,
    DescriptorError,
    Endpoint,
    Exchange,
    HttpHandler,
    KeptFile,
    Message,
    Offer,
    Outage,
    Output,
    Pattern,
    Problem,
    Wsdl,
    derived_id,
)
from sidings.bus import intake
from sidings.bus.bus import Bus
from sidings.bus.calls import PendingCall
from sidings.bus.registry import Subscription
from sidings.bus.sources import Source
from sidings.deployment.http_ports import HttpPorts
from sidings.deployment.module_spaces import ModuleSpace
from sidings.descriptors.placeholders import Placeholders
from sidings.store.changes import Change
from sidings.store.kept_files import column


@dataclass(frozen=True)
class Host:
    """What all of a node's endpoints share."""

    bus: Bus
    http: HttpPorts
    home: Path
    node_name: str


@dataclass(kw_only=True, eq=False)
class EndpointContext:
    host: Host
    name: str
    address: Address
    outputs: Sequence[Output]
    timeout: float
    unit_root: Path
    unit_name: str
    directory: Path
    parameters: Mapping[str, str]
    placeholders: Placeholders
    wsdl: Wsdl | None
    while_loaded: ExitStack
    while_started: ExitStack = field(default_factory=ExitStack)
    source: Source | None = None
    warnings: Sequence[str] = ()
    urls: list[str] = field(default_factory=list)
    find_siblings: Callable[[], list[Endpoint[Any]]] = list
    _modules: ModuleSpace | None = None
    _leased_in: list[int] = field(default_factory=list)
    """For each lease that it holds, the epoch of the bus. A failed commit ends both."""

    @property
    def home(self) -> Path:
        return self.host.home

    @property
    def node_name(self) -> str:
        return self.host.node_name

    @property
    def store_id(self) -> str:
        return self.host.bus.store.id

    @property
    def siblings(self) -> list[Endpoint[Any]]:
        return self.find_siblings()

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.host.bus.clock.time(), UTC)

    def monotonic(self) -> float:
        return self.host.bus.clock.monotonic()

    def output(self, name: str) -> Output | None:
        return next((output for output in self.outputs if output.name == name), None)

    def placeholder(self, name: str) -> str | None:
        return self.placeholders.get(name)

    def import_from_unit(self, module: str) -> ModuleType:
        if self._modules is None:
            self._modules = ModuleSpace([self.unit_root])
            self.while_loaded.callback(self._modules.close)
        try:
            return self._modules.load(module)
        except (Exception, SystemExit) as error:
            raise DescriptorError(self._import_problem(module, error)) from None

    def _import_problem(self, module: str, error: BaseException) -> Problem:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        text = str(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
            text = error.msg
        inside = [(Path(file), line) for file, line in places if Path(file).is_relative_to(self.unit_root)]
        file, line = inside[-1] if inside else (self.unit_root / f"{module}.py", None)
        shown = f"{self.unit_name}/{file.relative_to(self.unit_root).as_posix()}"
        return Problem(shown, line, f"{type(error).__name__}: {text}")

    def wsdl_of(self, output: Output) -> Wsdl | None:
        binding = self.host.bus.binding_for(output.address)
        # The lane of a queue that several units read belongs to no unit, and has no context.
        context = binding.endpoint.context if binding else None
        return context.wsdl if context else None

    def attach(self, name: str, source: BinaryIO, media_type: str = BYTES) -> Attachment:
        return self.host.bus.store.blobs.attach(name, source, media_type)

    def accept(self, *offers: Offer, keep: Mapping[str, Any] | None = None) -> list[str | None]:
        if self.host.bus.intake_closed:
            raise Outage(self.host.bus.intake_closed)
        self._refuse_while_paused()
        addressed = [(offer, self._output_for(offer)) for offer in offers]
        facts = {f"kept:{name}": value for name, value in (keep or {}).items()}
        epoch = min(self._leased_in, default=None)
        return intake.accept(self.host.bus, self.name, self.node_name, addressed, epoch, facts)

    def remember(self, key: str) -> bool:
        change = Change(key=derived_id(key))
        self.host.bus.commit([change])
        return not change.repeat

    def kept(self, name: str) -> Any:
        return self.host.bus.store.fact(f"kept:{name}")

    def kept_under(self, prefix: str) -> dict[str, Any]:
        return self.host.bus.store.facts(f"kept:{prefix}")

    def keep(self, name: str, value: Any) -> None:
        self.host.bus.write(lambda _: self.host.bus.store.set_fact(f"kept:{name}", value))

    def stamp(self, count: int = 1) -> int:
        return self.host.bus.write(lambda _: self.host.bus.store.stamp(self.host.bus.clock.time(), count))

    def held(self, order_key: str) -> list[str]:
        return self.host.bus.store.held_with_key(order_key)

    def held_here(self) -> list[Exchange]:
        return self.host.bus.store.held_at(self.name)

    def kept_files(self, *, after: int = 0, id: str = "") -> list[KeptFile]:
        kept, chosen = self.host.bus.store.kept_files, column.id == id if id else column.position > after
        return [kept.file(row, self.home) for row in kept.rows(column.owner == self.address.key, chosen)]

    def call(
        self,
        message: Message,
        *,
        operation: str = "",
        pattern: Pattern | None = None,
        timeout: float | None = None,
        key: str = "",
    ) -> PendingCall:
        self._refuse_while_paused()
        output = self._out
        key = key and derived_id(self.store_id, "call", key)
        exchange = intake.first_call(message, operation, pattern, output, self.node_name, key)
        return self.host.bus.call(PendingCall(exchange, timeout or output.timeout))

    def wake(self) -> None:
        if self.source:
            self.source.wake()

    def warn(self, warnings: Sequence[str]) -> None:
        self.warnings = warnings

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        store, bus, lease = self.host.bus.store, self.host.bus, f"work:{derived_id(name)}"
        if not store.database.shared:
            yield True
            return
        ours, epoch = bus.write(lambda _: (store.membership.lease(lease), bus.epoch))
        if not ours:
            yield False
            return
        self._leased_in.append(epoch)
        try:
            yield True
        finally:
            self._leased_in.remove(epoch)
            bus.write(lambda _: store.membership.end_lease(lease))

    def subscribe(self, queue: str, wants: Callable[[Message], bool] | None = None) -> None:
        bus, subscription = self.host.bus, Subscription(self.address.own, wants)
        bus.reroute(lambda registry: registry.subscribe(queue, subscription))
        if self.source:
            self.while_started.callback(bus.reroute, lambda _: setattr(subscription, "active", False))
        self.while_loaded.callback(bus.reroute, lambda registry: registry.unsubscribe(queue, subscription))

    def route(self, path: str, handler: HttpHandler, *, listen: str = "", tls: ssl.SSLContext | None = None) -> str:
        address = listen or self.host.http.default_address
        url = self.host.http.server.route(address, path, handler, tls)
        self.urls.append(url)
        self.while_started.callback(self.urls.remove, url)
        self.while_started.callback(self.host.http.server.unroute, address, path)
        return url

    def _refuse_while_paused(self) -> None:
        if self.source and self.host.bus.is_paused(self.address.key):
            raise Outage(f"{self.name} is paused.")

    def _output_for(self, offer: Offer) -> Output:
        if offer.queue:
            return Output("", Address.of_queue(offer.queue))
        return Output("", self.address.own) if offer.to_self else self._out

    @cached_property
    def _out(self) -> Output:
        output = self.output("out")
        if output is None:
            raise LookupError(f'{self.name} has no output named "out".')
        return output
