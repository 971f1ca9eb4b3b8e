"""Builds one unit's endpoints from its descriptor, and reports what stands in the way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from lxml import etree

from sidings.api import (
    Address,
    BadXml,
    Companion,
    DescriptorError,
    Element,
    Endpoint,
    Output,
    Problem,
    Rejected,
    Wsdl,
    child_elements,
    derived_id,
    local_name,
    namespace_of,
    parse_xml,
    suggestion,
)
from sidings.bus.binding import INTERNAL, Binding
from sidings.deployment.context import EndpointContext, Host
from sidings.deployment.life_cycle import State
from sidings.deployment.passing_on import pass_on
from sidings.descriptors.jbi import Port, Services
from sidings.descriptors.ports import PORT_NAMESPACES, ConsumesSettings, PortSettings, ProvidesSettings
from sidings.descriptors.settings import fields_of
from sidings.descriptors.settings_reader import SettingsReader
from sidings.exchange.address import COMPANIONS
from sidings.plugins import Catalog, KnownComponent

SOURCES = f"{INTERNAL}source"
"""The service under which every source has its address."""
_WSDL = "{http://schemas.xmlsoap.org/wsdl/}"


@dataclass(eq=False)
class PlannedEndpoint:
    binding: Binding
    context: EndpointContext
    build: Callable[[], Endpoint[Any]]
    """Makes a new one, since an endpoint that was closed is never opened again."""
    problem: Callable[..., Problem]
    was_opened: bool = False


@dataclass(eq=False)
class PlannedUnit:
    name: str
    component: KnownComponent
    endpoints: list[PlannedEndpoint] = field(default_factory=list)
    consumes: list[tuple[Address, Problem]] = field(default_factory=list)
    """Each with the notice to give if nothing provides it."""
    state: State = State.SHUTDOWN


def component_named(name: str, catalog: Catalog, problem: Callable[[str], Problem]) -> KnownComponent:
    if component := catalog.named(name):
        return component
    if name.startswith(("petals-", "servicemix-")) and not get_close_matches(name, catalog.names, cutoff=0.93):
        raise DescriptorError(problem(f'"{name}" is a Java component, of which Sidings has no version.'))
    hint = suggestion(name, catalog.names) or " `sidings components` lists those that are."
    raise DescriptorError(problem(f'the component "{name}" is not installed.{hint}'))


def own_elements(port: Port) -> list[Element]:
    return [each for each in child_elements(port.element) if namespace_of(each) not in PORT_NAMESPACES]


@dataclass
class UnitBuilder:
    host: Host
    assembly: str
    cleanup: ExitStack
    """Closed when the assembly is unloaded."""
    unit: PlannedUnit
    reader: SettingsReader
    catalog: Catalog

    def build(self) -> None:
        descriptor, component = self.reader.unit.descriptor, self.unit.component
        if not isinstance(descriptor, Services):
            raise DescriptorError(descriptor.problem(f"a unit needs <services>, and this holds <{descriptor.kind}>."))
        self.reader.problems += descriptor.problems
        for stray in descriptor.extensions:
            self.reader.report(stray, f"<{local_name(stray)}> belongs inside a <provides> or a <consumes>.")
        if not (descriptor.provides or descriptor.consumes):
            self.reader.problems.append(descriptor.problem("the unit has no <provides> and no <consumes>."))

        sources, outputs = self._sort_consumes(descriptor)
        for port in descriptor.provides:
            if (kind := component.class_for("provider")) is None:
                self.reader.report(port.element, f'"{component.name}" provides no services.')
                continue
            address = port.address
            if address.endpoint == "autogenerate":
                address = address._replace(endpoint=derived_id(self.assembly, self.unit.name, address.service)[:8])
            settings = self._port_settings(ProvidesSettings, port)
            self._add(component, kind, port, address, str(address), settings, outputs)
        for number, (port, own, target) in enumerate(sources, 1):
            name = "/".join(dict.fromkeys([self.assembly, self.unit.name])) + (f"#{number}" if number > 1 else "")
            address = Address(SOURCES, name)
            if self.unit.name.startswith(f"{self.assembly}:"):
                # A flow that is named after its file.
                name = name.removeprefix(f"{self.assembly}/")
            self._add(component, component.class_for("consumer"), port, address, name, own, [target, *outputs])

    def _may_be_source(self, descriptor: Services, port: Port) -> bool:
        """Beside a `provides`, a `consumes` that has none of the settings which a source needs is an output."""
        consumer = self.unit.component.class_for("consumer")
        if consumer is None:
            return False
        needs_settings = any(each.required for each in fields_of(consumer.settings_class))
        return not (descriptor.provides and needs_settings and not own_elements(port))

    def _sort_consumes(self, descriptor: Services) -> tuple[list[tuple[Port, ConsumesSettings, Output]], list[Output]]:
        sources: list[tuple[Port, ConsumesSettings, Output]] = []
        outputs: list[Output] = []
        for port in descriptor.consumes:
            own = self._port_settings(ConsumesSettings, port)
            is_source = not own.output and self._may_be_source(descriptor, port)
            name = "out" if is_source else own.output or (str(len(outputs) + 1) if outputs else "out")
            operation = local_name(own.operation).rpartition(":")[2]
            output = Output(name, port.address, operation, own.mep, own.seconds, own.properties("in"))
            notice = (
                f"nothing here provides {port.address}. Its messages wait until something does, here or over the link."
            )
            self.unit.consumes.append((port.address, descriptor.problem(notice, port.element.sourceline, notice=True)))
            if is_source:
                sources.append((port, own, output))
                continue
            if any(each.name == name for each in outputs):
                self.reader.report(port.element, f'two outputs are named "{name}".')
            for stray in own_elements(port):
                self.reader.report(stray, f'an output takes no setting "{local_name(stray)}".')
            outputs.append(output)
        if outputs and not (sources or descriptor.provides):
            self.reader.report(descriptor.consumes[0].element, "this unit has outputs, and no <provides> to use them.")
        return sources, outputs

    def _port_settings(self, kind: Any, port: Port) -> Any:
        elements = [each for each in child_elements(port.element) if namespace_of(each) in PORT_NAMESPACES]
        return self.reader.read(kind, port.element, elements) or kind()

    def _add(
        self,
        component: KnownComponent,
        kind: Any,
        port: Port,
        address: Address,
        name: str,
        common: PortSettings,
        outputs: list[Output],
    ) -> None:
        reader, elements = self.reader, own_elements(port)
        foreign = [each for each in elements if namespace_of(each) not in component.namespaces]
        for each in foreign:
            expected = " or ".join(component.namespaces) or "none"
            found = namespace_of(each) or "none"
            reader.report(
                each, f'"{local_name(each)}" has the namespace {found}, and {component.name} reads {expected}.'
            )
        if foreign or (settings := reader.read(kind.settings_class, port.element, elements)) is None:
            return

        def problem(text: str, *, notice: bool = False) -> Problem:
            return reader.unit.descriptor.problem(text, port.element.sourceline, notice=notice)

        context = EndpointContext(
            host=self.host,
            name=name,
            address=address,
            outputs=outputs,
            timeout=common.seconds,
            unit_root=reader.unit.root,
            unit_name=reader.unit.label,
            directory=reader.directory,
            parameters=component.parameters,
            placeholders=reader.placeholders,
            wsdl=self._wsdl(common, address) if isinstance(common, ProvidesSettings) else None,
            while_loaded=self.cleanup,
        )

        def build() -> Any:
            endpoint = reader.surroundings.endpoint(component.descriptor, kind(settings, context))
            if isinstance(common, ProvidesSettings) and common.pass_on:
                pass_on(endpoint, common, component.descriptor)
            return endpoint

        try:
            endpoint = build()
        except DescriptorError as error:
            self.reader.problems += error.problems
            return
        except (Exception, SystemExit) as error:
            self.reader.problems.append(problem(str(error) if isinstance(error, Rejected) else f"{error!r}"))
            return
        context.outputs = outputs = [*outputs, *self._add_companions(endpoint.companions, port, address, name, problem)]
        binding = Binding(endpoint, address, name, common, outputs, self.assembly, component.name)
        self.unit.endpoints.append(PlannedEndpoint(binding, context, build, problem))
        self.reader.problems += endpoint.notices
        if common.workers and common.workers != binding.workers:
            self.reader.problems.append(problem(f'{name} runs one step at a time, so "workers" must be 1.'))
        for needed in endpoint.needs_outputs:
            if binding.output(needed) is None:
                hint = suggestion(needed, [each.name for each in outputs if each.name not in endpoint.needs_outputs])
                text = f'the output "{needed}" is not wired: what leaves by it will be held.'
                self.reader.problems.append(
                    problem(text + hint.replace("Did you mean", "Is it misspelt as"), notice=True)
                )

    def _add_companions(
        self,
        companions: Sequence[Companion],
        port: Port,
        owner: Address,
        owner_name: str,
        problem: Callable[[str], Problem],
    ) -> Iterator[Output]:
        for each in companions:
            component = component_named(each.component, self.catalog, problem)
            element = etree.Element("companion")
            for setting, value in each.settings.items():
                etree.SubElement(element, f"{{{component.namespaces[0]}}}{setting}").text = value
            for written in element.iter():
                written.sourceline = port.element.sourceline  # type: ignore[misc]
            address, name = Address(COMPANIONS, f"{owner.key}/{each.name}"), f"{owner_name}/{each.name}"
            role = "consumer" if each.feeds else "provider"
            outputs = [Output("out", owner.own, each.feeds)] if each.feeds else []
            self._add(
                component, component.class_for(role), Port(address, element), address, name, PortSettings(), outputs
            )
            if not each.feeds:
                yield Output(each.name, address)

    def _wsdl(self, settings: ProvidesSettings, address: Address) -> Wsdl | None:
        if settings.wsdl_imports_download:
            text = "Sidings downloads nothing. Put what the WSDL imports in the unit, and import it by a relative path."
            self.reader.problems.append(settings.problem("wsdl_imports_download", text, notice=True))
        if settings.wsdl is None:
            return None
        try:
            root = parse_xml(settings.wsdl.path.read_bytes())
        except BadXml as error:
            self.reader.problems.append(Problem(settings.wsdl.name, error.line, f"not usable as XML: {error.cause}"))
            return None
        # What an imported document defines is not known here.
        if settings.validate_wsdl and root.tag == f"{_WSDL}definitions" and root.find(f"{_WSDL}import") is None:
            for tag, wanted in (("portType", address.interface), ("service", address.service)):
                defined = [
                    f"{{{root.get('targetNamespace')}}}{each.get('name')}" for each in root.iterfind(_WSDL + tag)
                ]
                if wanted not in defined:
                    text = f"the WSDL has no {tag} {wanted}, only: {', '.join(defined) or 'none'}."
                    self.reader.problems.append(settings.problem("wsdl", text))
        return Wsdl(settings.wsdl.path, self.reader.unit.root)
