"""Joins a node to the link: what it sends elsewhere, what it offers, and what it says of itself."""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sidings.api import Address, Outage, Provider, import_extra
from sidings.bus.binding import Binding
from sidings.bus.bus import Bus
from sidings.bus.journal import fit_to_show
from sidings.bus.sources import Source
from sidings.exchange.address import QUEUES
from sidings.exchange.exchange import new_id
from sidings.link import names
from sidings.link.broker import Broker
from sidings.link.local_endpoint import LocalEndpoint
from sidings.link.new_queues import NewQueues
from sidings.link.parts import Parts
from sidings.link.publisher import Publisher
from sidings.link.receiver import Receiver, Subscription
from sidings.link.remote_endpoint import RemoteEndpoint
from sidings.link.reporter import Reporter
from sidings.link.sites import Sites
from sidings.link.tickets import Tickets
from sidings.link.wire import Report

_CLEANUP_SECONDS = 600
_STOP_SECONDS = 5
_SHARED_HEARTBEAT_SECONDS = 4


@dataclass(frozen=True)
class LocalNode:
    """What the link needs to know of the node that it runs on."""

    name: str
    home_id: str
    delivers: bool
    on_demand: bool
    bindings: Callable[[], list[Binding]]
    sources: Callable[[], list[Source]]
    assembly_problems: Callable[[], list[str]]
    administering: AbstractContextManager[object]
    """The lock under which those three hold still."""


def checked_broker(url: str, home: Path, node: LocalNode) -> Broker:
    """Raises `Rejected` if the node could never use it."""
    broker = Broker(url, home)
    names.check_sender(node.name, broker.user)
    if node.delivers:
        import_extra("pika", "amqp")
        if broker.is_secure:
            broker.tls()
    return broker


class Link:
    """A borrowed node only makes calls. `run --once` also sends, takes in what waits for it, and reports at its end."""

    def __init__(self, bus: Bus, broker: Broker, node: LocalNode) -> None:
        self._bus, self._broker, self._node = bus, broker, node
        self._run, self._version = new_id(), version("sidings")
        self._publisher, self._tickets = Publisher(broker, node.name), Tickets(bus)
        self._sites, self._parts, self._new_queues = Sites(bus), Parts(bus), NewQueues(bus)
        self._endpoint = LocalEndpoint(bus, self._publisher, self._tickets)
        self._reporter = Reporter(bus, node.home_id, self._publisher, self._own_report)
        self._replies_queue = names.replies_queue(broker.user, bus.store.id)
        self._replies_declared_on: object = None
        self._offers: list[Subscription] = []
        self._next_cleanup = 0.0
        self._closed = False
        self._receivers: list[Receiver] = []
        # A step that waits for a reply keeps the node busy, so replies cannot wait to be polled for.
        self._replies = self._source("link replies", self._wanted_replies, on_demand=False)
        self.sources = [self._replies]
        if node.delivers:
            self.sources.append(self._source("link", lambda: self._offers, on_demand=node.on_demand))
        self.chores: list[Callable[[], object]] = [self.follow_deployments, self._clean_up]
        """For the node to run about once a second, under `administering`."""
        if node.on_demand and node.delivers:
            self.chores.append(self._reporter.report_if_due)

    def start(self) -> None:
        bus = self._bus
        bus.activate([self._endpoint.binding])
        binding_for = cache(self._remote_binding)
        bus.link(lambda address: binding_for(names.plain_address(address)))
        self._offers = self._offered()
        for source in self.sources:
            source.start()
        if not self._node.on_demand:
            self._reporter.start()

    def close(self) -> None:
        self._closed = True
        self._reporter.stop()
        for receiver in self._receivers:
            receiver.stop_connecting()
        for source in self.sources:
            source.stop(_STOP_SECONDS)
        self._publisher.close()

    def _clean_up(self) -> None:
        if reason := self._bus.intake_closed:
            for receiver in self._receivers:
                receiver.disconnect(f"this node had stopped reading ({reason})")
        if (now := self._bus.clock.monotonic()) >= self._next_cleanup:
            self._next_cleanup = now + _CLEANUP_SECONDS
            self._parts.release_leftovers()

    # Sending

    def _remote_binding(self, address: Address) -> Binding:
        endpoint = RemoteEndpoint(self._bus, address, self._publisher, self._tickets, self._await_replies)
        return Binding(endpoint, Address(names.LINK.service, address.channel), f"{names.SENDER}{address}")

    def _await_replies(self) -> None:
        if self._bus.intake_closed:
            raise Outage(self._bus.intake_closed)
        if (connection := self._publisher.connect()) is not self._replies_declared_on:
            self._new_queues.declare(connection, [self._replies_queue])
            self._replies_declared_on = connection
            self._replies.wake()

    # Receiving

    def _source(self, name: str, wanted: Callable[[], list[Subscription]], *, on_demand: bool) -> Source:
        # The broker gives a frozen node's queues to another only once it has missed its heartbeats.
        heartbeat = _SHARED_HEARTBEAT_SECONDS if self._bus.store.database.shared else self._broker.heartbeat
        receiver = Receiver(self._broker, f"sidings {self._node.name} ({name})", heartbeat, wanted, self._new_queues)
        binding = Binding(receiver, Address(names.LINK.service, name), name)
        source = Source(self._bus.poller, binding, receiver, on_demand=on_demand)
        receiver.wake = source.wake
        self._receivers.append(receiver)
        return source

    def _wanted_replies(self) -> list[Subscription]:
        """A site that never asks for anything has no queue, which matters when there are thousands."""
        tickets = self._tickets
        has_asked = tickets.ever_issued if self._node.delivers else tickets.issued_in_this_run
        return [Subscription(self._replies_queue, self._endpoint.arrivals.take)] if has_asked else []

    def follow_deployments(self) -> None:
        """Runs under `administering`, so what was offered before a deployment still is during it."""
        if (offers := self._offered()) != self._offers:
            self._offers = offers
            self.sources[-1].wake()

    def _offered(self) -> list[Subscription]:
        bindings = [each for each in self._node.bindings() if isinstance(each.endpoint, Provider)]
        targets: dict[Address, Address] = {}
        for binding in sorted((each for each in bindings if each.offered), key=lambda each: each.address):
            for address in names.addresses_of(binding.address):
                targets.setdefault(address, binding.own_address)
        take = self._endpoint.arrivals.take
        subscriptions = [Subscription(names.queue_for(address), take, target) for address, target in targets.items()]
        if subscriptions and not self._broker.user.startswith(names.OWN_USER):
            reports = names.reports_queue(self._bus.store.id)
            subscriptions.insert(0, Subscription(reports, self._sites.take, prefetch=256))
        return subscriptions

    # Reports

    def _own_report(self) -> Report:
        node, bus = self._node, self._bus
        watched: list[Any] = list(bus.lanes.values())
        with node.administering:
            if self._closed:
                raise Outage("The node is stopping.")
            watched += node.sources()
            # A site that an operator has stopped or paused sends nothing, and must not look well.
            down = node.assembly_problems()
            down += [f"{each.name} is paused" for each in node.bindings() if bus.is_paused(each.address.key)]
            by_channel, held = bus.store.count_waiting(), bus.store.count_held()
        waiting = sum(count for channel, count in by_channel.items() if Address.of_channel(channel).service != QUEUES)
        down += [f"{each.binding.name}: {state.reason}" for each in watched if (state := each.down)]
        down += [f"{each.endpoint}: {each.what} is stuck" for each in bus.stuck()]
        down += filter(None, [bus.trouble, bus.intake_closed])
        return Report(
            self._version,
            waiting,
            held,
            tuple(fit_to_show(each, 300) for each in down[:10]),
            fit_to_show(socket.gethostname(), 255),
            node.home_id,
            self._run,
            serving=not node.on_demand,
        )

    def sites_status(self) -> list[dict[str, Any]]:
        now = self._bus.clock.time()
        return [
            {
                "name": site.name,
                "version": site.report.version,
                "heard": datetime.fromtimestamp(site.heard, UTC).isoformat(timespec="milliseconds"),
                "waiting": site.report.waiting,
                "held": site.report.held,
                "down": site.report.down,
                "silent": site.is_silent(now),
                "user": site.user,
                "host": site.report.host,
            }
            for site in self._sites.others()
        ]

    def status(self) -> dict[str, Any]:
        now = self._bus.clock.time()
        reasons = [self._publisher.blocked, *(down.reason for each in self.sources if (down := each.down))]
        problems = [clash for site in self._sites.all() if (clash := site.clash(now))]
        problems += [problem for each in self._parts.arriving() if (problem := each.problem(now))]
        return {"down": next(filter(None, [*reasons, self._reporter.down]), None), "problems": problems}
