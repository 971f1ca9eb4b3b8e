"""Operations that change what is deployed and installed, or its state.

`move`, `undeploy` and `rollback` take an optional `version`: the one that the operator saw, as `versions` gave it.
They are refused if another version of the assembly is deployed by then.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from sidings.admin.held import discard_waiting_exchanges
from sidings.admin.operations import Admin, exclusive_operation, open_to, operation
from sidings.admin.roles import Role
from sidings.admin.times import iso
from sidings.api import Address, Problem, suggestion
from sidings.bus.registry import resolve
from sidings.deployment.life_cycle import Action
from sidings.deployment.records import Record, Version
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.deployment.unit_builder import PlannedEndpoint
from sidings.descriptors.archives import Archive
from sidings.store import tables
from sidings.store.writing import state_holder


def _described(problems: Sequence[Problem]) -> list[dict[str, Any]]:
    return [{"file": each.file, "line": each.line, "notice": each.notice, "text": str(each)} for each in problems]


def _version_facts(version: Version) -> dict[str, Any]:
    return {"version": version.digest, "deployed_at": iso(version.deployed_at), "source": version.label}


def describe_versions(record: Record) -> dict[str, Any]:
    assert record.version
    return _version_facts(record.version) | {"rollback_to": record.previous and _version_facts(record.previous)}


def _refuse_another_version(admin: Admin, name: str, seen: str) -> None:
    if seen and describe_versions(admin.node.assemblies.record(name))["version"] != seen:
        raise Refused(f"Another version of {name} has been deployed since you looked. Nothing was changed.")


@operation
@open_to(Role.VIEWER)
def versions(admin: Admin) -> Any:
    """Lists the assemblies. Each has its `name`, `version`, `deployed_at`, `source` and `rollback_to`.

    `version` is the SHA-256 of the deployed archive, in hex. `deployed_at` is null if the time was not recorded.
    `rollback_to` has the `version`, `deployed_at` and `source` that a rollback would bring, or is null.
    """
    return [{"name": name} | describe_versions(each) for name, each in admin.node.records.all("assembly").items()]


@exclusive_operation
def check(admin: Admin, archives: list[Archive], values: dict[str, str] | None = None, directory: str = "") -> Any:
    """Every problem and notice that deploying these would give."""
    return _described(admin.node.assemblies.check(archives, values or {}, Path(directory).absolute()))


@exclusive_operation
def deploy(admin: Admin, archives: list[Archive], values: dict[str, str] | None = None, directory: str = "") -> Any:
    """Deploys and starts assemblies. Relative paths in their settings start from `directory`."""
    names, notices = admin.node.assemblies.deploy(archives, values or {}, Path(directory).absolute())
    return {"deployed": names, "notices": _described(notices)}


@exclusive_operation
def rollback(admin: Admin, name: str, version: str = "") -> None:
    """Brings back an assembly's previous version, with the values that it had. The one it replaces is not kept."""
    _refuse_another_version(admin, name, version)
    admin.node.assemblies.roll_back(name)


@exclusive_operation
def undeploy(admin: Admin, name: str, discard: bool = False, version: str = "") -> Any:
    """Removes an assembly and its pauses. Its exchanges and state are kept for its return, unless `discard` is set."""
    node = admin.node
    _refuse_another_version(admin, name, version)
    deployed = node.assemblies.record(name).version
    assert deployed
    provided = [*deployed.provides, *(each.binding.address for each in node.endpoints if each.binding.assembly == name)]
    connections = dict(node.bus.registry.connections)
    node.assemblies.undeploy(name)
    exchanges, state, registry = tables.exchanges, tables.state, node.bus.registry

    def is_left_behind(address: Address) -> bool:
        return bool(resolve(address, provided, connections)) and not resolve(
            address, registry.deployed, registry.connections
        )

    def tidy(connection: sa.Connection) -> dict[str, Any]:
        channels = connection.scalars(sa.select(exchanges.c.channel).distinct())
        ours = exchanges.c.channel.in_([each for each in channels if is_left_behind(Address.of_channel(each))])
        owned = state.c.owner.in_([address.key for address in provided])
        counts = {
            "exchanges": connection.scalar(sa.select(sa.func.count()).where(ours)),
            "state": connection.scalar(sa.select(sa.func.count()).where(owned)),
        }
        if discard:
            discard_waiting_exchanges(admin, connection, ours)
            detail = f"discarded what it left: {counts['exchanges']:,} messages, {counts['state']:,} values of state"
            admin.record(admin.audit_entry(name, detail))
            places = connection.execute(sa.delete(state).where(owned).returning(state.c.owner, state.c.key))
            node.store.blobs.release([state_holder(owner, key) for owner, key in places])
        return counts | {"discarded": discard}

    return node.bus.write(tidy)


@exclusive_operation
def install(admin: Admin, archive: Archive) -> Any:
    """Installs and starts a component or shared library, or replaces the one of that name."""
    kind, name, notices = admin.node.components.install(archive)
    return {"kind": kind, "name": name, "notices": _described(notices)}


@exclusive_operation
def uninstall(admin: Admin, name: str) -> None:
    """Removes a component or shared library that nothing uses."""
    admin.node.components.uninstall(name)


@exclusive_operation
def move(admin: Admin, name: str, action: Action, component: bool = False, version: str = "") -> Any:
    """Starts, stops or shuts down an assembly, `assembly/unit` or a component. An assembly's name goes first."""
    node = admin.node
    assembly, _, unit = name.partition("/")
    _refuse_another_version(admin, assembly, version)
    known = node.components.catalog.named(name)
    if assembly in node.assemblies.loaded and not component:
        node.assemblies.move(assembly, unit or None, action)
        record = node.assemblies.record(assembly)
        return {"name": name, "state": record.units.get(unit, record.wanted)}
    if known is None:
        hint = suggestion(name, [*node.assemblies.loaded, *node.components.catalog.names])
        raise WrongUsage(f'There is no assembly or component "{name}".{hint}')
    node.components.move(known, action)
    return {"name": known.name, "state": node.components.state(known.name)}


@exclusive_operation
@open_to(Role.OPERATOR)
def pause(admin: Admin, endpoint: str, paused: bool = True) -> Any:
    """Pauses or resumes one endpoint. A paused provider's exchanges wait, and a paused source takes nothing in."""
    binding = find_endpoint(admin.node.endpoints, endpoint).binding
    admin.node.records.set_paused(binding.address.key, binding.assembly, paused, binding.name)
    admin.node.reconcile()
    return {"name": binding.name, "paused": paused}


def spellings(address: Address) -> set[str]:
    """The ways in which an operator may name a service or an endpoint."""
    service = Address(address.service, interface=address.interface)
    return {str(address), address.key, str(service), address.service or address.interface}


def find_endpoint(endpoints: Sequence[PlannedEndpoint], name: str) -> PlannedEndpoint:
    found = [each for each in endpoints if name == each.binding.name or name in spellings(each.binding.address)]
    if len(found) > 1:
        raise WrongUsage(f'"{name}" could be any of: {", ".join(each.binding.address.key for each in found)}.')
    if not found:
        hint = suggestion(name, [each.binding.name for each in endpoints]) or " `sidings endpoints` lists them."
        raise WrongUsage(f'There is no endpoint "{name}".{hint}')
    return found[0]
