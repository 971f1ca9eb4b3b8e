"""A node: one home, its store and bus, and what is deployed on them."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sidings.api import Consumer, Keeper, Outage, Rejected
from sidings.bus.bus import Bus
from sidings.bus.clock import Clock
from sidings.bus.sources import Source
from sidings.deployment.assemblies import Assemblies
from sidings.deployment.context import Host
from sidings.deployment.hot_deploy import HotDeploy
from sidings.deployment.http_ports import HttpPorts
from sidings.deployment.installations import Installations
from sidings.deployment.installed import Installed
from sidings.deployment.kept_values import KeptValues
from sidings.deployment.life_cycle import State
from sidings.deployment.plans import Planner
from sidings.deployment.reconciler import Reconciler
from sidings.deployment.records import Records
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.deployment.scratch import Scratch
from sidings.deployment.unit_builder import SOURCES, PlannedEndpoint
from sidings.deployment.units import Units
from sidings.node.configuration import Configuration
from sidings.node.home import FileLock, Home
from sidings.node.keeping import Keeping
from sidings.node.receipt_checks import ReceiptChecks
from sidings.node.spans import Spans
from sidings.node.upkeep import Upkeep
from sidings.store.sqlite import Sqlite
from sidings.store.store import Store, open_database

if TYPE_CHECKING:
    from sidings.http.server import HttpServer

_BORROWER_WAIT = 30
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mode:
    name: str
    delivers: bool = True
    listens: bool = True
    on_demand: bool = False
    """Sources poll, and chores run, only when asked to."""

    def starts(self, consumer: Consumer[Any]) -> bool:
        return self.delivers and (self.listens or not consumer.listens)


SERVING = Mode("serving")
ONCE = Mode("once", listens=False, on_demand=True)
BORROWED = Mode("borrowed", delivers=False, on_demand=True)
"""A command does its work on a home whose node is not running."""
STEPPED = Mode("stepped", on_demand=True)


class HomeInUse(Refused):
    pass


class Node:
    """Locks the home and opens the store. Nothing is delivered until `start`, so deployments can come first."""

    def __init__(self, configuration: Configuration, mode: Mode = SERVING, clock: Clock | None = None) -> None:
        self.configuration, self.mode, self.clock = configuration, mode, clock or Clock()
        self.home = Home(configuration.home)
        self.administering = threading.RLock()
        self.chores: list[Callable[[], object]] = []
        """Run about once a second, under `administering`."""
        self.followers: list[Callable[[], object]] = []
        """Run after each operation that may have changed what is deployed, under `administering`."""
        self.reports: dict[str, Callable[[], Any]] = {}
        """Further parts of `status`, by name."""
        self.problems: dict[str, str] = {}
        """For `status`, by whoever found each."""
        self.own_sources: list[Source] = []
        """Sources that belong to no unit, such as the link's."""
        self.started_at = self.clock.time()
        self._closing = threading.Event()
        self._cleanup = ExitStack()
        try:
            self._open()
        except BaseException:
            self._cleanup.close()
            raise

    def __enter__(self) -> Node:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        if self.configuration.unreadable:
            raise WrongUsage("\n".join(self.configuration.unreadable))
        self.home.create()
        self._lock_home()
        self.home_id, self.name = self.home.identity(self.configuration.node)
        self.kept_values = KeptValues(self.home)

        database = open_database(self.configuration.store, self.home.path)
        if isinstance(database, Sqlite):
            self._lock_store(database.path)
        self.store = Store(database, self.home_id, self.name)
        if self.mode is ONCE:
            # A flow that is slower than its timer would otherwise never catch up.
            self.store.postpone_timers(f"{SOURCES}:", after=self.started_at)
        self._cleanup.callback(self.store.close)
        self.bus = Bus(self.store, self.clock, self.home.path, self.home_id, retries_outages=self.mode is not ONCE)
        self.bus.services.site = self.name if self.configuration.link else ""
        if self.mode is not STEPPED:
            self.bus.committer.on_death = lambda: os._exit(os.EX_SOFTWARE)
        if self.configuration.traces and self.mode.delivers:
            spans = Spans(self.configuration.traces, self.name)
            self._cleanup.callback(spans.close)
            self.bus.observers.append(spans.observe)
        self._upkeep = Upkeep(self.bus, self.configuration)
        self._upkeep.watch_disk()
        self.bus.start()
        self._cleanup.callback(self.bus.stop)

        self._open_deployment()
        self.receipt_checks = ReceiptChecks(self.bus, self.keepers)

    def _open_deployment(self) -> None:
        bus, configuration = self.bus, self.configuration
        scratch = Scratch(self.home.path / "work")
        self._cleanup.callback(scratch.remove)
        self.records = records = Records(bus)
        installed = Installed(records, scratch, self._node_values)
        self._cleanup.callback(installed.close)
        self._http = HttpPorts(configuration.http)
        self._cleanup.callback(self._http.close)

        host = Host(bus, self._http, self.home.path, self.name)
        planner = Planner(host, scratch, configuration.surroundings, self._node_values)
        units = Units(bus, configuration.patience.total_seconds(), self.mode.starts, on_demand=self.mode.on_demand)
        self.assemblies = Assemblies(planner, units, records, self.kept_values, installed)
        self._cleanup.callback(self.assemblies.close)

        self._reconciler = Reconciler(records, installed, self.assemblies)
        self.components = Installations(installed, self.assemblies, records, scratch, self.reconcile)
        self.hot_deploy = HotDeploy(
            self.home.path / "deploy",
            self.home_id,
            bus=bus,
            records=records,
            scratch=scratch,
            assemblies=self.assemblies,
            components=self.components,
            reconciler=self._reconciler,
        )
        self.chores.append(self._reconciler.follow_store)
        bus.observers.append(installed.observe)
        installed.reconcile()

    def start(self) -> None:
        with self.administering:
            self.reconcile()
            if self.mode.delivers:
                self.hot_deploy.scan()
                self.chores += [self.hot_deploy.scan, self.assemblies.retry_failed]
                self.chores += [self._upkeep.watch_disk, self._upkeep.prune]
                self._start_keeping()
                self.store.blobs.look_for_orphans()
            if self.configuration.link:
                self._start_link()
            if self.mode.delivers:
                self.bus.deliver()
            else:
                # A command's call must find the leases taken.
                self.bus.wait_until_idle(_BORROWER_WAIT)
        if not self.mode.on_demand:
            threading.Thread(target=self._do_chores_until_closed, name="chores", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        with self.administering:
            self._cleanup.close()

    def on_close(self, action: Callable[[], object]) -> None:
        """Has it run before the assemblies stop."""
        self._cleanup.callback(action)

    def reconcile(self) -> bool:
        """Makes what runs here match the store. False if running steps stood in the way. The chores try again."""
        return self._reconciler.reconcile()

    def distrust(self) -> None:
        """Makes the next chores reconcile. Call it after a change that failed part of the way."""
        self._reconciler.invalidate()

    def do_chores(self) -> None:
        for chore in self.chores:
            with self.administering:
                if self._closing.is_set():
                    return
                try:
                    chore()
                except Outage as error:
                    log.debug("a chore must wait: %s", error)
                except Exception:
                    log.exception("a chore failed")

    @property
    def http(self) -> HttpServer:
        return self._http.server

    @property
    def endpoints(self) -> list[PlannedEndpoint]:
        return self.assemblies.endpoints

    @property
    def sources(self) -> list[Source]:
        return [each.context.source for each in self.endpoints if each.context.source] + self.own_sources

    def keepers(self) -> dict[str, Keeper]:
        """By the key of each one's address."""
        return {each.binding.address.key: keeper for each in self.endpoints if (keeper := each.binding.endpoint.keeper)}

    def poll_until_idle(self, sources: Callable[[], list[Source]], *, through_retries: bool = False) -> None:
        """Polls and works until a whole round brings nothing new."""
        while True:
            before = self.bus.committer.commits
            for wait in [source.request() for source in sources()]:
                wait()
            self.bus.wait_until_idle(through_retries=through_retries)
            if self.bus.committer.commits == before:
                return

    def _start_keeping(self) -> None:
        keeping = Keeping(self.bus, self.home.path, self.keepers, self._closing)
        if self.mode.on_demand:
            self.chores.append(keeping.tidy)
        else:
            self.on_close(keeping.start(self.receipt_checks))

    def _start_link(self) -> None:
        from sidings.link.link import Link, LocalNode, checked_broker

        local = LocalNode(
            self.name,
            self.home_id,
            delivers=self.mode.delivers,
            on_demand=self.mode.on_demand,
            bindings=lambda: [each.binding for each in self.endpoints],
            sources=lambda: self.sources,
            assembly_problems=self._assembly_problems,
            administering=self.administering,
        )
        try:
            broker = checked_broker(self.configuration.link, self.home.path, local)
        except Rejected as error:
            raise WrongUsage(f"SIDINGS_LINK: {error}") from None
        link = Link(self.bus, broker, local)
        self.on_close(link.close)
        self.reports |= {"sites": link.sites_status, "link": link.status}
        self.own_sources += link.sources
        self.followers.append(link.follow_deployments)
        self.chores += link.chores
        link.start()

    def _assembly_problems(self) -> list[str]:
        return [
            f"{name}: {each.failure}" if each.failure else f"{name} is not started"
            for name, each in self.assemblies.loaded.items()
            if each.failure or any(unit.state != State.STARTED for unit in each.units)
        ]

    def _node_values(self) -> dict[str, str]:
        """The placeholders' values that hold for every assembly. Later ones win."""
        configuration = self.configuration
        return {**configuration.placeholders, **configuration.surroundings.environment, **self.kept_values.for_node()}

    def _do_chores_until_closed(self) -> None:
        while not self._closing.wait(1):
            self.do_chores()

    def _lock_home(self) -> None:
        lock, deadline = self.home.lock, time.monotonic() + _BORROWER_WAIT
        while not lock.acquire(mode=self.mode.name):
            note = lock.note()
            if self.mode is BORROWED or note.get("mode", "borrowed") != "borrowed" or time.monotonic() > deadline:
                raise HomeInUse(
                    f"Another node (process {note.get('pid')}) is already running on {self.home.path}. "
                    "To give it a new or changed flow, use: sidings deploy"
                )
            time.sleep(0.05)
        self._cleanup.callback(lock.release)

    def _lock_store(self, file: Path) -> None:
        lock = FileLock(file.with_suffix(".lock"))
        try:
            if not lock.acquire():
                raise Refused(f"Another node already uses {file}. Nodes can share only a PostgreSQL store.")
            if not file.exists():
                # Closing a file that SQLite has open would drop its locks, so only a new one is touched.
                file.touch(0o600)
        except OSError as error:
            raise Refused(f"The store {file} cannot be opened: {error.strerror}.") from None
        self._cleanup.callback(lock.release)
