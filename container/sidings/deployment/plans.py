"""Checks an assembly and builds its endpoints, without putting any on the bus."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sidings.api import (
    Address,
    DescriptorError,
    Endpoint,
    Problem,
    Rejected,
    namespace_of,
)
from sidings.bus.binding import INTERNAL
from sidings.bus.registry import resolve
from sidings.deployment.context import Host
from sidings.deployment.records import SiteValues
from sidings.deployment.scratch import Scratch
from sidings.deployment.unit_builder import PlannedEndpoint, PlannedUnit, UnitBuilder, component_named, own_elements
from sidings.descriptors.archives import Archive, Tree, Unpacker
from sidings.descriptors.flow_units import is_step, write_out
from sidings.descriptors.flows import Flows
from sidings.descriptors.jbi import Assembly, Connection, Services, descriptor_of
from sidings.descriptors.placeholders import Placeholders
from sidings.descriptors.settings_reader import SettingsReader
from sidings.descriptors.surroundings import Surroundings
from sidings.plugins import Catalog, KnownComponent


@dataclass(frozen=True)
class Planner:
    """What every plan on one node is made with."""

    host: Host
    scratch: Scratch
    surroundings: Surroundings
    node_values: Callable[[], Mapping[str, str]]
    """The placeholders' values that hold for the whole node."""

    def open(self, archive: Archive) -> Plan:
        return Plan(self, archive)


class Plan:
    """An assembly, unpacked. Close it to remove its files and modules."""

    def __init__(self, planner: Planner, archive: Archive) -> None:
        self._planner = planner
        self.cleanup = ExitStack()
        self.units: list[PlannedUnit] = []
        self.connections: tuple[Connection, ...] = ()
        self.problems: list[Problem] = []
        self.placeholders_used: set[str] = set()
        self.folders: list[tuple[Path, Problem]] = []
        """Those that should exist, each with the notice to give if it does not."""
        self._unpacker = Unpacker(planner.scratch.folder(self.cleanup))
        try:
            self.tree = self._unpacker.open(archive)
            descriptor = self.tree.descriptor
            if not isinstance(descriptor, Assembly | Services | Flows):
                raise DescriptorError(descriptor.problem(f"this is a {descriptor.kind}. Use `sidings install`."))
        except BaseException:
            self.close()
            raise
        self.name = (
            descriptor.unit_name or archive.default_name if isinstance(descriptor, Services) else descriptor.name
        )

    def close(self) -> None:
        self.cleanup.close()

    @property
    def endpoints(self) -> list[PlannedEndpoint]:
        return [endpoint for unit in self.units for endpoint in unit.endpoints]

    @property
    def provides(self) -> tuple[Address, ...]:
        addresses = [each.binding.address for each in self.endpoints]
        return tuple(address for address in addresses if not address.service.startswith(INTERNAL))

    def build(self, catalog: Catalog, site: SiteValues) -> None:
        """Fills `units` and `problems`."""
        descriptor = self.tree.descriptor
        if not self.name.isprintable() or "/" in self.name or len(self.name) > 200:
            self.problems.append(
                descriptor.problem(f"{self.name[:200]!r} will not do as a name. Use letters and digits.")
            )
        if isinstance(descriptor, Services):
            with self._collecting():
                self._add_unit(self.name, self.tree, _component_of(descriptor, catalog), catalog, site)
        elif isinstance(descriptor, Assembly):
            self.problems += descriptor.problems
            self.connections = descriptor.connections
            self._add_units(descriptor, catalog, site)
        elif isinstance(descriptor, Flows):
            self._add_flows(descriptor, catalog, site)
        self._check_together()

    def _add_flows(self, flows: Flows, catalog: Catalog, site: SiteValues) -> None:
        written = write_out(flows, self.tree.root, [each.descriptor for each in catalog.by_name.values()])
        assembly = descriptor_of(written.assembly, flows.file)
        assert isinstance(assembly, Assembly)
        self.problems += written.problems
        self.connections = assembly.connections
        for unit in written.units:
            tree = Tree(self.tree.root, self.tree.label, descriptor_of(unit.descriptor, flows.file))
            before = len(self.problems)
            with self._collecting():
                component = catalog.by_name[unit.component]
                if unit.is_source and component.class_for("consumer") is None:
                    raise DescriptorError(flows.problem(f'"{unit.component}" is no source. Make it a step.', unit.line))
                self._add_unit(unit.name, tree, component, catalog, site)
            self.problems[before:] = map(unit.reworded, self.problems[before:])
        for planned in self.units:
            # A step that is missing has a problem of its own.
            planned.consumes = [each for each in planned.consumes if not is_step(each[0])]

    def _add_units(self, descriptor: Assembly, catalog: Catalog, site: SiteValues) -> None:
        names: Counter[str] = Counter()
        for entry in descriptor.units:
            names[entry.name] += 1
            if names[entry.name] > 1:
                self.problems.append(descriptor.problem(f'two units are named "{entry.name}".', entry.line))
            elif entry.artifact and entry.component:
                with self._collecting():
                    component = component_named(entry.component, catalog, partial(descriptor.problem, line=entry.line))
                    self._add_unit(entry.name, self._unpacker.open_unit(self.tree, entry), component, catalog, site)
        if not (descriptor.units or descriptor.connections):
            self.problems.append(descriptor.problem("the assembly has no <service-unit>."))

    def _add_unit(self, name: str, tree: Tree, component: KnownComponent, catalog: Catalog, site: SiteValues) -> None:
        planner = self._planner
        placeholders = Placeholders(ChainMap(dict(site.values), dict(planner.node_values()), component.placeholders))
        reader = SettingsReader(tree, placeholders, site.directory, self.problems, planner.surroundings)
        unit = PlannedUnit(name, component)
        self.units.append(unit)
        UnitBuilder(planner.host, self.name, self.cleanup, unit, reader, catalog).build()
        self.placeholders_used |= placeholders.used
        self.folders += reader.folders

    def _check_together(self) -> None:
        seen: set[str] = set()
        for each in self.endpoints:
            if each.binding.address.key in seen:
                self.problems.append(each.problem(f"{each.binding.name} is provided twice."))
            seen.add(each.binding.address.key)
        self.problems += self._refused_requests()
        for each in self.endpoints:
            each.context.find_siblings = partial(self._endpoints_of, each.binding.component)
        for component in {unit.component: None for unit in self.units}:
            if own := self._endpoints_of(component.name):
                with self._collecting():
                    self.problems += component.call("sidings_check", endpoints=own) or ()

    def _endpoints_of(self, component: str) -> list[Endpoint[Any]]:
        return [each.binding.endpoint for each in self.endpoints if each.binding.component == component]

    def _refused_requests(self) -> Iterator[Problem]:
        known = {each.binding.address: each.binding.endpoint for each in self.endpoints}
        connections = {each.consumer: each.provider for each in self.connections}
        for sender in self.endpoints:
            for output in sender.binding.outputs:
                if (provider := resolve(output.address, known, connections)) is None:
                    continue
                operations, sample = known[provider].operations, sender.binding.endpoint.sample
                if output.operation and operations and output.operation not in operations:
                    choices = ", ".join(operations)
                    yield sender.problem(f'{provider} has no operation "{output.operation}". Use one of: {choices}.')
                elif sample and output.name == "out":
                    try:
                        known[provider].check_request(output.operation, sample)
                    except Rejected as error:
                        yield sender.problem(f"{provider} would refuse what this sends. {error}")

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except DescriptorError as error:
            self.problems += error.problems


def _component_of(descriptor: Services, catalog: Catalog) -> KnownComponent:
    """A unit that is deployed alone is known by the namespace of its settings."""
    if descriptor.component:
        return component_named(descriptor.component, catalog, descriptor.problem)
    ports = (*descriptor.provides, *descriptor.consumes)
    used = [namespace_of(each) for port in ports for each in own_elements(port)]
    used += map(namespace_of, descriptor.extensions)
    declared = {each for port in ports for uri in port.element.nsmap.values() if (each := catalog.for_namespace(uri))}
    if not used and len(declared) == 1:
        return declared.pop()
    if used and (component := catalog.for_namespace(used[0])):
        return component
    text = (
        f"no installed component has the namespace {used[0] or '(none)'}."
        if used
        else "it has no component's settings."
    )
    raise DescriptorError(descriptor.problem(f"this unit's component is not known: {text} `sidings install` adds one."))
