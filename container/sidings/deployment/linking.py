"""Joins a node to the link: what it sends elsewhere, what it offers, and what it says of itself."""

from __future__ import annotations

import socket
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from sidings.api import Address, Outage, Provider, Rejected, import_extra
from sidings.bus.binding import Binding
from sidings.bus.journal import fit_to_show
from sidings.bus.sources import Source
from sidings.deployment.life_cycle import State
from sidings.deployment.refusals import WrongUsage
from sidings.exchange.address import QUEUES
from sidings.exchange.exchange import new_id
from sidings.link import names
from sidings.link.broker import Broker
from sidings.link.new_queues import NewQueues
from sidings.link.parts import Parts
from sidings.link.publisher import Publisher
from sidings.link.receiver import Intake, Receiver
from sidings.link.reporter import Reporter
from sidings.link.returns import Returns
from sidings.link.sending import Elsewhere
from sidings.link.sites import Sites
from sidings.link.tickets import Tickets
from sidings.link.wire import Report
from sidings.node.node import Node

_TIDY_SECONDS = 600
_STOP_SECONDS = 5
_SHARED_HEARTBEAT_SECONDS = 4
_BACKLOG = "SELECT channel, count(*) FROM sidings_exchanges WHERE held_at IS NULL GROUP BY channel"
_HELD = "SELECT count(*) FROM sidings_exchanges WHERE held_at IS NOT NULL"


def start_link(node: Node) -> None:
    try:
        broker = Broker(node.configuration.link, node.home.path)
        names.check_sender(node.name, broker.user)
        if node.mode.delivers:
            import_extra("pika", "amqp")
            if broker.is_secure:
                broker.tls()
    except Rejected as error:
        raise WrongUsage(f"SIDINGS_LINK: {error}") from None
    _Link(node, broker).start()


class _Link:
    """A borrowed node only makes calls. `run --once` also sends, takes in what waits for it, and reports at its end."""

    def __init__(self, node: Node, broker: Broker) -> None:
        self._node, self._broker, bus = node, broker, node.bus
        self._run, self._version = new_id(), version("sidings")
        self._publisher, self._tickets = Publisher(broker, node.name), Tickets(bus)
        self._sites, self._parts, self._new_queues = Sites(bus), Parts(bus), NewQueues(bus)
        self._returns = Returns(bus, self._publisher, self._tickets)
        self._reporter = Reporter(bus, node.home_id, self._publisher, self._own_report)
        self._replies_queue = names.replies_queue(broker.user, node.store.id)
        self._replies_declared_on: object = None
        self._offers: list[Intake] = []
        self._tidy_at = 0.0
        self._closed = False
        self._receivers: list[Receiver] = []
        # A step that waits for a reply keeps the node busy, so replies cannot wait to be polled for.
        self._replies = self._source("link replies", self._wanted_replies, on_demand=False)
        self._sources = [self._replies]
        if node.mode.delivers:
            self._sources.append(self._source("link", lambda: self._offers, on_demand=node.mode.on_demand))

    def start(self) -> None:
        node, bus = self._node, self._node.bus
        node.on_close(self._close)
        node.reports |= {"sites": self._sites_status, "link": self._link_status}
        node.own_sources += self._sources
        node.followers.append(self._follow_deployments)
        node.chores += [self._follow_deployments, self._keep_house]
        bus.activate([self._returns.binding])
        elsewhere = cache(self._elsewhere)
        bus.link(lambda address: elsewhere(names.plain_address(address)))
        self._offers = self._offered()
        for source in self._sources:
            source.start()
        if not node.mode.on_demand:
            self._reporter.start()
        elif node.mode.delivers:
            node.chores.append(self._reporter.report_if_due)

    def _close(self) -> None:
        self._closed = True
        self._reporter.stop()
        for receiver in self._receivers:
            receiver.stop_connecting()
        for source in self._sources:
            source.stop(_STOP_SECONDS)
        self._publisher.close()

    def _keep_house(self) -> None:
        if reason := self._node.bus.intake_closed:
            for receiver in self._receivers:
                receiver.give_way(f"this node had stopped reading ({reason})")
        if (now := self._node.clock.monotonic()) >= self._tidy_at:
            self._tidy_at = now + _TIDY_SECONDS
            self._parts.release_leftovers()

    # Sending

    def _elsewhere(self, address: Address) -> Binding:
        endpoint = Elsewhere(self._node.bus, address, self._publisher, self._tickets, self._await_replies)
        return Binding(endpoint, Address(names.LINK.service, address.channel), f"{names.SENDER}{address}")

    def _await_replies(self) -> None:
        if self._node.bus.intake_closed:
            raise Outage(self._node.bus.intake_closed)
        with self._publisher.channel() as channel:
            if self._replies_declared_on is not channel.line:
                self._new_queues.declare(channel.line, [self._replies_queue])
                self._replies_declared_on = channel.line
                self._replies.wake()

    # Receiving

    def _source(self, name: str, wanted: Callable[[], list[Intake]], *, on_demand: bool) -> Source:
        # The broker gives a frozen node's queues to another only once it has missed its heartbeats.
        heartbeat = _SHARED_HEARTBEAT_SECONDS if self._node.store.database.shared else self._broker.heartbeat
        receiver = Receiver(self._broker, f"sidings {self._node.name} ({name})", heartbeat, wanted, self._new_queues)
        binding = Binding(receiver, Address(names.LINK.service, name), name)
        source = Source(self._node.bus.poller, binding, receiver, on_demand=on_demand)
        receiver.wake = source.wake
        self._receivers.append(receiver)
        return source

    def _wanted_replies(self) -> list[Intake]:
        """A site that never asks for anything has no queue, which matters when there are thousands."""
        tickets = self._tickets
        has_asked = tickets.ever_issued if self._node.mode.delivers else tickets.issued_in_this_run
        return [Intake(self._replies_queue, self._returns.arrivals.take)] if has_asked else []

    def _follow_deployments(self) -> None:
        """Runs under `administering`, so what was offered before a deployment still is during it."""
        if (offers := self._offered()) != self._offers:
            self._offers = offers
            self._sources[-1].wake()

    def _offered(self) -> list[Intake]:
        bindings = [each.binding for each in self._node.endpoints if isinstance(each.binding.endpoint, Provider)]
        targets: dict[Address, Address] = {}
        for binding in sorted((each for each in bindings if each.offered), key=lambda each: each.address):
            for way in names.ways_to(binding.address):
                targets.setdefault(way, binding.own_address)
        intakes = [Intake(names.queue_for(way), self._returns.arrivals.take, to) for way, to in targets.items()]
        if intakes and not self._broker.user.startswith(names.OWN_USER):
            intakes.insert(0, Intake(names.reports_queue(self._node.store.id), self._sites.take, prefetch=256))
        return intakes

    # Reports

    def _own_report(self) -> Report:
        node, read = self._node, self._node.store.database.read
        parts: list[Any] = list(node.bus.lanes.values())
        with node.administering:
            if self._closed:
                raise Outage("The node is stopping.")
            parts += node.sources
            down = [f"{name}: {each.failure}" for name, each in node.assemblies.loaded.items() if each.failure]
            down += self._halted()
            waiting = sum(count for channel, count in read(_BACKLOG) if Address.of_channel(channel).service != QUEUES)
            [(held,)] = read(_HELD)
        down += [f"{each.binding.name}: {state.reason}" for each in parts if (state := each.down)]
        down += [f"{each.endpoint}: {each.what} is stuck" for each in node.bus.stuck()]
        down += filter(None, [store.reason if (store := node.bus.committer.down) else None, node.bus.intake_closed])
        return Report(
            self._version,
            waiting,
            held,
            tuple(fit_to_show(each, 300) for each in down[:10]),
            fit_to_show(socket.gethostname(), 255),
            node.home_id,
            self._run,
            serving=not node.mode.on_demand,
        )

    def _halted(self) -> list[str]:
        """What an operator has stopped or paused. Such a site sends nothing, and must not look well."""
        node = self._node
        running = {name: each for name, each in node.assemblies.loaded.items() if not each.failure}
        stopped = [name for name, each in running.items() if any(unit.state != State.STARTED for unit in each.units)]
        paused = [each.binding.name for each in node.endpoints if node.bus.is_paused(each.binding.address.key)]
        return [f"{name} is not started" for name in stopped] + [f"{name} is paused" for name in paused]

    def _sites_status(self) -> list[dict[str, Any]]:
        now = self._node.clock.time()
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

    def _link_status(self) -> dict[str, Any]:
        now = self._node.clock.time()
        reasons = [self._publisher.blocked, *(down.reason for each in self._sources if (down := each.down))]
        problems = [clash for site in self._sites.all() if (clash := site.clash(now))]
        problems += [problem for each in self._parts.arriving() if (problem := each.problem(now))]
        return {"down": next(filter(None, [*reasons, self._reporter.down]), None), "problems": problems}
