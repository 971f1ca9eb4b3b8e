"""Assemblies that are offered for deployment, and their checks against each other and against what is deployed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sidings.api import Problem, suggestion
from sidings.bus.registry import connection_key, resolve
from sidings.deployment.life_cycle import State
from sidings.deployment.plans import Plan
from sidings.deployment.records import Record, SiteValues, Version
from sidings.descriptors.archives import Archive
from sidings.descriptors.flow_units import FLOWS
from sidings.exchange.address import QUEUES
from sidings.exchange.xml import namespace_of
from sidings.plugins import Catalog


@dataclass
class Candidate:
    archive: Archive
    plan: Plan
    site: SiteValues
    version: Version = field(init=False)

    def __post_init__(self) -> None:
        self.version = replace(
            Version.of(self.archive),
            provides=self.plan.provides,
            connections=tuple((each.consumer, each.provider) for each in self.plan.connections),
            components=tuple(dict.fromkeys(each.binding.component for each in self.plan.endpoints)),
        )


def build_candidate(
    archive: Archive, plan: Plan, given: SiteValues, kept: SiteValues | None, catalog: Catalog
) -> Candidate:
    """Builds the plan with the values that are given now, over those kept from the version that is deployed."""
    kept = kept or given
    values = {**kept.values, **given.values}
    # Values that are kept may be relative paths, so their folder stays unless all are given again.
    directory = kept.directory if kept.values.keys() - given.values.keys() else given.directory
    plan.build(catalog, SiteValues(values, directory))
    used = {name: value for name, value in values.items() if name in plan.placeholders_used}
    return Candidate(archive, plan, SiteValues(used, directory))


def _others(deployed: Mapping[str, Record], plans: Sequence[Plan]) -> dict[str, Version]:
    names = {plan.name for plan in plans}
    return {name: each.version for name, each in deployed.items() if each.version and name not in names}


def _flows_deployed_already(plan: Plan, connected: Mapping[str, str]) -> list[Problem]:
    """As when a file of flows is copied or renamed. Each of their steps would conflict too."""
    return [
        plan.tree.descriptor.problem(
            f'the assembly "{owner}" has a flow named "{each.consumer}" too. '
            f"Rename this flow, or else stop that one with: sidings undeploy {owner}",
            each.line,
        )
        for each in plan.connections
        if namespace_of(each.consumer.interface) == FLOWS and (owner := connected.get(connection_key(each.consumer)))
    ]


def conflicts(deployed: Mapping[str, Record], plans: Sequence[Plan], state_of: Callable[[str], State]) -> list[Problem]:
    problems = []
    others = _others(deployed, plans)
    owners = {address.key: name for name, version in others.items() for address in version.provides}
    connected = {connection_key(each): name for name, version in others.items() for each, _ in version.connections}
    for index, plan in enumerate(plans):
        problem = plan.tree.descriptor.problem
        if any(plan.name == earlier.name for earlier in plans[:index]):
            problems.append(problem(f'two of these assemblies are named "{plan.name}".'))
        if twins := _flows_deployed_already(plan, connected):
            problems += twins
            continue
        for each in plan.endpoints:
            if (owner := owners.setdefault(each.binding.address.key, plan.name)) != plan.name:
                problems.append(each.problem(f'{each.binding.name} is already provided by "{owner}".'))
        for connection in plan.connections:
            if owner_name := connected.get(key := connection_key(connection.consumer)):
                problems.append(
                    problem(f'{connection.consumer} already has a connection, in "{owner_name}".', connection.line)
                )
            connected[key] = plan.name
        for component in {unit.component.name for unit in plan.units}:
            if (state := state_of(component)) is not State.STARTED:
                problems.append(problem(f'the component "{component}" is {state}. Run: sidings start {component}'))
    return problems


def loose_ends(deployed: Mapping[str, Record], plans: Sequence[Plan], values: Collection[str]) -> list[Problem]:
    others = _others(deployed, plans).values()
    provided = [address for version in others for address in version.provides]
    provided += [address for plan in plans for address in plan.provides]
    connections = {consumer: provider for each in others for consumer, provider in each.connections}
    connections |= {each.consumer: each.provider for plan in plans for each in plan.connections}
    used = {name for plan in plans for name in plan.placeholders_used}
    problems = [
        Problem(f"--set {name}", None, f"no descriptor has this placeholder.{suggestion(name, used)}")
        for name in values
        if name not in used
    ]
    problems += [notice for plan in plans for folder, notice in plan.folders if not _is_folder(folder)]
    consumes = [each for plan in plans for unit in plan.units for each in unit.consumes if each[0].service != QUEUES]
    return problems + [notice for address, notice in consumes if not resolve(address, provided, connections)]


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False


def lasting_pauses(paused: Collection[str], plans: Sequence[Plan]) -> list[Problem]:
    return [
        each.problem(f"{each.binding.name} stays paused. Run: sidings resume {each.binding.name}", notice=True)
        for plan in plans
        for each in plan.endpoints
        if each.binding.address.key in paused
    ]
