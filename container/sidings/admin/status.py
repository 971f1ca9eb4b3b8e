"""Operations that show what runs, waits, is down or is held."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import msgspec
import sqlalchemy as sa

from sidings.admin.deploying import describe_versions
from sidings.admin.files import site_names
from sidings.admin.messaging import ask_endpoint
from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.roles import Role
from sidings.admin.times import duration, iso
from sidings.api import Address, CallFailed, Consumer, Outage, Rejected, redact
from sidings.bus.bus import Stuck
from sidings.bus.registry import resolve
from sidings.bus.scheduler.work import Down
from sidings.deployment.life_cycle import State
from sidings.deployment.unit_builder import PlannedEndpoint, PlannedUnit
from sidings.exchange.address import QUEUES
from sidings.node.node import SERVING, Node
from sidings.store import tables
from sidings.store.kept_files import IS_MISSING
from sidings.store.kept_files import column as kept

_BACKLOG_SECONDS = 2
# A node that serves goes on with a slow check, and tells the next `status`. A command has only this one.
_GLANCE_SECONDS, _BORROWED_SECONDS = 1, 10


@dataclass
class _Backlog:
    waiting: int = 0
    oldest: float | None = None

    def add(self, count: int, oldest: float) -> None:
        self.waiting += count
        self.oldest = min(self.oldest or oldest, oldest)


class _Counts:
    """What waits in the store, by the endpoint that it is for."""

    def __init__(self, node: Node) -> None:
        column = tables.exchanges.c
        by_channel = (
            sa.select(column.channel, sa.func.count().label("count"), sa.func.min(column.position).label("first"))
            .where(column.held_at.is_(None))
            .group_by(column.channel)
            .subquery()
        )
        waiting = sa.select(by_channel.c.channel, by_channel.c.count, column.stored_at).where(
            column.position == by_channel.c.first
        )
        held = sa.select(column.place, sa.func.count()).where(column.held_at.is_not(None)).group_by(column.place)
        with node.store.database.connect() as connection:
            rows = connection.execute(waiting).all()
            self.held: dict[str, int] = dict(connection.execute(held).all())
        self.local: dict[str, _Backlog] = {}
        self.queues: dict[str, _Backlog] = {}
        self.elsewhere: dict[Address, _Backlog] = {}
        provided = [each.binding.address for each in node.endpoints]
        for channel, count, oldest in rows:
            address = Address.of_channel(channel)
            if address.service == QUEUES:
                backlog = self.queues.setdefault(address.endpoint, _Backlog())
            elif provider := resolve(address, provided, node.bus.registry.connections):
                backlog = self.local.setdefault(provider.key, _Backlog())
            else:
                backlog = self.elsewhere.setdefault(address, _Backlog())
            backlog.add(count, oldest)


def _down(down: Down | None) -> dict[str, Any] | None:
    return {"reason": down.reason, "since": iso(down.since)} if down else None


def _untaken(node: Node, unit: PlannedUnit, planned: PlannedEndpoint) -> int | None:
    """What waits outside for a source that is paused or stopped, if the source can count it."""
    binding = planned.binding
    is_halted = unit.state == State.STOPPED or (unit.state == State.STARTED and node.bus.is_paused(binding.address.key))
    if not (is_halted and "backlog" in binding.endpoint.admin_operations):
        return None
    try:
        return msgspec.json.decode(ask_endpoint(node, binding, "backlog", {}, _BACKLOG_SECONDS), type=int)
    except (Rejected, Outage, CallFailed, msgspec.DecodeError):
        return None


def _endpoint(node: Node, unit: PlannedUnit, planned: PlannedEndpoint, counts: _Counts) -> dict[str, Any]:
    binding, context = planned.binding, planned.context
    key, registry = binding.address.key, node.bus.registry
    lane, backlog = node.bus.lane(key), counts.local.get(key, _Backlog())
    is_source = isinstance(binding.endpoint, Consumer)
    address = binding.outputs[0].address if is_source else binding.address
    return {
        "name": binding.name,
        "role": "consumer" if is_source else "provider",
        "service": address.service,
        "endpoint": address.endpoint,
        "interface": address.interface,
        "assembly": binding.assembly,
        "unit": unit.name,
        "component": binding.component,
        "state": unit.state,
        "paused": node.bus.is_paused(key),
        "waiting": backlog.waiting,
        "oldest": iso(backlog.oldest),
        "held": counts.held.get(binding.name, 0),
        "untaken": _untaken(node, unit, planned),
        "down": _down((context.source and context.source.down) or (lane.down if lane else None)),
        "warnings": [redact(each) for each in context.warnings],
        "steps": node.bus.metrics.steps_at(binding.name),
        "urls": list(context.urls),
        "outputs": [
            {
                "name": each.name,
                "to": str(resolve(each.address, registry.deployed, registry.connections) or each.address),
            }
            for each in binding.outputs
        ],
    }


def _endpoints(node: Node, counts: _Counts) -> list[dict[str, Any]]:
    units = [unit for loaded in node.assemblies.loaded.values() for unit in loaded.units]
    return [_endpoint(node, unit, each, counts) for unit in units for each in unit.endpoints]


def _assemblies(node: Node) -> Iterator[dict[str, Any]]:
    loaded = node.assemblies.loaded
    for name, record in node.records.all("assembly").items():
        here = loaded.get(name)
        yield {
            "name": name,
            "state": record.wanted if here and not here.failure else State.SHUTDOWN,
            "failure": here.failure if here else None,
            **describe_versions(record),
            "can_roll_back": record.previous is not None,
            "units": [
                {"name": unit.name, "component": unit.component.name, "state": unit.state}
                for unit in (here.units if here else ())
            ],
        }


def _elsewhere(node: Node, address: Address, backlog: _Backlog) -> dict[str, Any]:
    lane = node.bus.lane_for(address)
    if lane:
        reason = lane.down.reason if lane.down else "It is leaving over the link."
    elif resolve(address, node.bus.registry.deployed, node.bus.registry.connections):
        reason = "The assembly that provides it cannot run."
    else:
        reason = "Nothing that is deployed here provides it."
    return {"target": str(address), "waiting": backlog.waiting, "oldest": iso(backlog.oldest), "reason": reason}


def _queue(node: Node, name: str, backlog: _Backlog) -> dict[str, Any]:
    keys = {each.key for each in list(node.bus.registry.subscriptions.get(name, ()))}
    return {
        "name": name,
        "waiting": backlog.waiting,
        "oldest": iso(backlog.oldest),
        "is_read": node.bus.binding_for(Address.of_queue(name)) is not None,
        "readers": [each.binding.name for each in node.endpoints if each.binding.address.key in keys],
        "sender": _sender(node, Address.of_queue(name)),
    }


def _sender(node: Node, address: Address) -> str | None:
    """The endpoint that sent the oldest of what waits for an address. No descriptor says who writes to a queue."""
    column, journal = tables.exchanges.c, tables.journal.c
    waiting = sa.select(*column["id", "channel", "body"]).where(
        column.channel == address.channel, column.held_at.is_(None)
    )
    sender: str | None = None
    with node.store.database.connect() as connection:
        for row in connection.execute(waiting.order_by(column.position).limit(1)).all():
            oldest = node.store.exchange_or_placeholder(row.body, row.id, row.channel)
            steps = sa.select(journal.place).where(journal.flow == oldest.flow, journal.exchange == oldest.cause)
            sender = connection.scalar(steps.order_by(journal.position.desc()).limit(1))
    return sender


def unheard_sites(node: Node, reported: list[dict[str, Any]]) -> list[str]:
    """The expected sites that have never reported. A name with a slash is an origin behind a site, and never does."""
    expected = site_names(node.configuration.expected_sites) if "sites" in node.reports else set()
    return sorted(name for name in expected - {node.name, *(each["name"] for each in reported)} if "/" not in name)


def _missing(node: Node) -> dict[str, int]:
    """By endpoint, how many of its kept files have lost their receipts."""
    node.receipt_checks.glance(_GLANCE_SECONDS if node.mode is SERVING else _BORROWED_SECONDS)
    with node.store.database.connect() as connection:
        by_owner = sa.select(kept.owner, sa.func.count()).where(IS_MISSING).group_by(kept.owner)
        counts = dict(connection.execute(by_owner).all())
    bindings = (each.binding for each in node.endpoints)
    return {each.name: counts[each.address.key] for each in bindings if each.address.key in counts}


def describe_stuck(stuck: Stuck) -> str:
    return f"{stuck.endpoint} is stuck: {stuck.what} has made no progress for {duration(stuck.seconds)}."


@operation
@open_to(Role.VIEWER)
def status(admin: Admin) -> Any:
    """The node, its assemblies, endpoints and queues, and all that waits, is down or is held."""
    node = admin.node
    database, stuck, trouble = node.store.database, node.bus.stuck(), node.bus.trouble
    try:
        counts = _Counts(node)
    except Outage as error:
        raise Outage(trouble or str(error)) from error
    with database.connect() as connection:
        members = sorted(connection.scalars(sa.select(tables.nodes.c.name)))
    reports = {name: report() for name, report in node.reports.items()}
    problems = [f"deploy/{name}: {text}" for name, text in node.hot_deploy.problems.items()]
    problems += [f"component {name}: {text}" for name, text in node.components.failures.items()]
    problems += list(node.problems.values())
    missing = _missing(node)
    problems += [
        f"{name}: the receipt is gone for {count:,} of the files that it loaded, as after a restore of its database. "
        "Load what is missing with: sidings replay --missing"
        for name, count in missing.items()
    ]
    problems += filter(None, [trouble, node.bus.intake_closed, *map(describe_stuck, stuck)])
    return {
        "node": {
            "name": node.name,
            "version": version("sidings"),
            "running": node.mode.delivers,
            "since": iso(node.started_at) if node.mode.delivers else None,
            "time": iso(node.clock.time()),
            "trouble": trouble,
            "home": str(node.home.path),
            "store": "PostgreSQL" if database.shared else f"SQLite {sqlite3.sqlite_version}",
            "members": members,
        },
        "user": {"name": admin.user.name, "role": admin.user.role},
        "assemblies": list(_assemblies(node)),
        "endpoints": _endpoints(node, counts),
        "unprovided": [_elsewhere(node, address, backlog) for address, backlog in counts.elsewhere.items()],
        "queues": [_queue(node, name, backlog) for name, backlog in counts.queues.items()],
        "waiting": sum(each.waiting for each in (*counts.local.values(), *counts.elsewhere.values())),
        "held": sum(counts.held.values()),
        "missing": sum(missing.values()),
        "stuck": [each._asdict() for each in stuck],
        "problems": problems,
        "unheard": unheard_sites(node, reports.get("sites", [])),
    } | reports


@operation
@open_to(Role.VIEWER)
def endpoints(admin: Admin) -> Any:
    """Each provider and source, with its state, backlog and outputs."""
    return _endpoints(admin.node, _Counts(admin.node))


@operation
@open_to(Role.VIEWER)
def components(admin: Admin) -> Any:
    """The components and shared libraries that are installed."""
    node = admin.node
    listed: list[dict[str, Any]] = [
        {
            "name": each.name,
            "type": each.descriptor.type,
            "state": node.components.state(each.name),
            "aliases": each.descriptor.names[1:],
            "source": each.source,
            "description": each.descriptor.description,
        }
        for each in node.components.catalog.by_name.values()
    ]
    for name, record in node.records.all("library").items():
        source = record.version.label if record.version else ""
        listed.append(
            {"name": name, "type": "shared-library", "state": None, "aliases": [], "source": source, "description": ""}
        )
    return listed
