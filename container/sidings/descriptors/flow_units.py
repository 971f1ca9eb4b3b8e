"""Writes flows out as what they are short for: a JBI assembly, with a unit for each source and each step.

The elements carry the lines of the YAML, so all that reads units reports those.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from sidings.descriptors.archives import STANDARD_DESCRIPTOR, Tree, files_beside_flows, inside, zipped
from sidings.descriptors.flows import NAME, PROVIDING, SENDING, TO, TO_KEYS, Flow, FlowReader, Flows, FlowStep
from sidings.descriptors.jbi import JBI, SIDINGS, XML_SPACE, Component, ShortStep
from sidings.descriptors.problems import DescriptorError, Problem, refuse_errors, suggestion
from sidings.descriptors.yaml_tree import SIZE_LIMIT, Fields, Items, Node, Text, listed
from sidings.exchange.address import Address
from sidings.exchange.xml import Element, namespace_of

FLOWS = "urn:sidings:flows"
"""Each flow is a service in this namespace, and its steps are that service's endpoints."""
# The others that a `consumes` takes are given to the step's `provides`.
_ON_THE_WAY_IN = ("operation", "mep", "timeout")
_QUALIFIED = re.compile(r"(?:\{(?P<uri>[^{}|\s]+)\}|(?P<prefix>[\w-]+):)?(?P<local>[\w.-]+)")


class Target(NamedTuple):
    """Where an output leads, with the settings of that `consumes`."""

    namespace: str
    service: str
    endpoint: str
    line: int
    options: Mapping[str, Node]


@dataclass(frozen=True)
class FlowUnit:
    flow: str
    step: str
    component: str
    line: int
    descriptor: Element
    is_source: bool

    @property
    def name(self) -> str:
        return f"{self.flow}:{self.step}"

    @property
    def artifact(self) -> str:
        return f"{self.flow}.{self.step}.zip"

    def reworded(self, problem: Problem) -> Problem:
        """Components speak of XML elements, which in a flow are keys."""
        text = re.sub(r"<([a-z-]+)>([^<>]+)</\1>", r'"\1: \2"', problem.text).replace("<consumes>", "outputs")
        text = re.sub(r"(?<![\w\"])<([a-z-]+)>", r'"\1"', text)
        return replace(problem, text=f"flow {self.flow}, step {self.step}: {text}")


@dataclass
class WrittenOut:
    assembly: Element
    units: list[FlowUnit] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def is_step(address: Address) -> bool:
    return bool(address.endpoint) and namespace_of(address.service) == FLOWS


def write_out(flows: Flows, folder: Path, components: Iterable[Component]) -> WrittenOut:
    """`folder` holds the files that the flows name."""
    root = _element(None, "jbi", 1, {"version": "1.0"}, {None: JBI, "flow": FLOWS})
    assembly, written = _element(root, "service-assembly", 1), WrittenOut(root)
    _texts(assembly, "identification", 1, {"name": flows.name, "description": flows.description})
    components, entries = list(components), []
    for flow in flows.flows:
        try:
            entries.append((flow, _FlowWriter(flows, flow, folder, components, written).write()))
        except DescriptorError as error:
            written.units = [each for each in written.units if each.flow != flow.name]
            written.problems += [replace(each, text=f"flow {flow.name}: {each.text}") for each in error.problems]
    written.units.sort(key=lambda each: each.line)
    for unit in written.units:
        entry = _element(assembly, "service-unit", unit.line)
        _texts(entry, "identification", unit.line, {"name": unit.name, "description": ""})
        _texts(entry, "target", unit.line, {"artifacts-zip": unit.artifact, "component-name": unit.component})
    connections = _element(assembly, "connections", 1)
    for flow, first in entries:
        if flow.steps[0].kind != TO:
            # What is sent to the flow goes to whichever step is first today.
            connection, name = _element(connections, "connection", flow.line), f"flow:{flow.name}"
            _element(connection, "consumer", flow.line, {"interface-name": name})
            _element(connection, "provider", flow.line, {"service-name": name, "endpoint-name": first.endpoint})
    return written


def archive_of(tree: Tree, components: Iterable[Component]) -> bytes:
    """The standard JBI archive that a file of flows is short for."""
    if not isinstance(tree.descriptor, Flows):
        raise DescriptorError(tree.descriptor.problem("this is no file of flows."))
    written, files = write_out(tree.descriptor, tree.root, components), files_beside_flows(tree)
    refuse_errors(written.problems)
    units = {
        unit.artifact: zipped({**files, STANDARD_DESCRIPTOR: _document(unit.descriptor)}, tree.label)
        for unit in written.units
    }
    return zipped({**units, STANDARD_DESCRIPTOR: _document(written.assembly)}, tree.label)


def _document(root: Element) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


class _FlowWriter:
    def __init__(self, flows: Flows, flow: Flow, folder: Path, components: list[Component], into: WrittenOut) -> None:
        self._flows, self._flow, self._folder, self._into = flows, flow, folder, into
        self._reader = FlowReader(flows.file)
        self._components = {name: each for each in components for name in each.names}
        self._short = {step.name: (each, step) for each in components for step in each.short_steps}
        self._lines: dict[str, int] = {}

    def write(self) -> Target:
        """Returns the way in."""
        flow, step = self._flow, self._flow.steps[0]
        if not flow.sources:
            if step.kind == TO:
                raise self._reader.refusal(step.line, 'with no "from", it needs a step of its own before "to".')
            for key in {"operation", "mep"} & step.options.values.keys():
                raise self._reader.refusal(step.options.lines[key], f'the sender chooses the first step\'s "{key}".')
        first = self._chain(flow.steps, None)
        for source in flow.sources:
            self._source(source, first)
        return first

    def _chain(self, steps: list[FlowStep], following: Target | None) -> Target:
        for step in reversed(steps):
            following = self._destination(step) if step.kind == TO else self._step(step, following)
        assert following
        return following

    def _destination(self, step: FlowStep) -> Target:
        written, options = self._reader.text(step.settings, TO).value, dict(step.options.values)
        name = _QUALIFIED.fullmatch(written)
        if not name or (name["prefix"] and name["prefix"] not in self._flows.namespaces):
            advice = 'Name a flow, or a service as "{namespace}Name" or with a prefix from "namespaces".'
            raise self._reader.refusal(step.line, f'"{written}" will not do for "to". {advice}')
        namespace = name["uri"] or self._flows.namespaces.get(name["prefix"], FLOWS)
        own = {each.name: each for each in self._flows.flows}
        if written in own and own[written].steps[0].kind == TO:
            raise self._reader.refusal(step.line, f"the flow {written} has no step to send to. Send where it sends.")
        if namespace == FLOWS and written not in own and (hint := suggestion(written, own)):
            notice = self._flows.problem(f'this file has no flow "{written}".{hint}', step.line, notice=True)
            self._into.problems.append(notice)
        endpoint = self._reader.text(options["endpoint"], "endpoint").value if "endpoint" in options else ""
        return Target(namespace, name["local"], endpoint, step.line, _only(options, TO_KEYS[1:]))

    def _source(self, source: FlowStep, first: Target) -> None:
        component = self._component(source, list(self._components))
        services = self._unit(source, component, is_source=True)
        port = self._consumes(services, first._replace(line=source.line), source.options)
        self._own_settings(port, component, source)
        for name, steps in source.outputs.items():
            self._output(services, name, self._chain(steps, None))

    def _step(self, step: FlowStep, following: Target | None) -> Target:
        component, short = self._short.get(step.kind, (None, None))
        if component is None or step.kind in self._components:
            component, short = self._component(step, [*self._components, *self._short, TO]), None
        services, service, options = self._unit(step, component), f"flow:{self._flow.name}", step.options.values
        names = {"interface-name": service, "service-name": service, "endpoint-name": step.name}
        port = _element(services, "provides", step.line, names)
        targets = {name: self._chain(steps, None) for name, steps in step.outputs.items()}
        if short:
            targets = self._short_step(port, component, short, step, following) | targets
        else:
            self._own_settings(port, component, step)
        if following and "out" in step.outputs:
            raise self._reader.refusal(step.line, f'the output "out" of {step.name} is the next step. Give it once.')
        if following and not (short and short.rejoins):
            targets["out"] = following
        defaults = {"pass-on": "reply"} if "out" in targets and not component.routes else {}
        if step is not self._flow.steps[0] or self._flow.sources:
            defaults["offered"] = "false"
        self._settings(port, SIDINGS, _as_nodes(defaults, step.line) | _only(options, PROVIDING))
        for name, target in targets.items():
            self._output(services, name, target)
        return Target(FLOWS, self._flow.name, step.name, step.line, _only(options, _ON_THE_WAY_IN))

    def _short_step(
        self, port: Element, component: Component, short: ShortStep, step: FlowStep, following: Target | None
    ) -> dict[str, Target]:
        """Returns the targets of its branches."""
        namespace = component.namespaces[0]
        self._settings(port, namespace, _as_nodes(short.settings, step.line))
        if not short.branches:
            value = step.settings
            self._settings(port, namespace, value.values if isinstance(value, Fields) else {short.sets: value})
            return {}
        branches, targets = list(self._reader.branches(step)), {}
        for number, branch in enumerate(branches, 1):
            if branch.when and short.sets:
                self._settings(port, namespace, {short.sets: self._reader.text(branch.when, "when")})
            elif branch.when:
                raise self._reader.refusal(branch.when.line, f'a branch of "{step.kind}" takes no "when".')
            elif short.sets and (number < len(branches) or number == 1):
                raise self._reader.refusal(branch.steps[0].line, 'this branch needs a "when". Only a last has none.')
            targets[f"branch-{number}"] = self._chain(branch.steps, following if short.rejoins else None)
        if short.rejoins and following and all(each.when for each in branches):
            targets["out"] = following
        return targets

    def _component(self, step: FlowStep, known: list[str]) -> Component:
        if step.kind not in self._components:
            hint = suggestion(step.kind, known) or " `sidings components` lists those that are."
            raise self._reader.refusal(step.line, f'the component "{step.kind}" is not installed.{hint}')
        return self._components[step.kind]

    def _unit(self, step: FlowStep, component: Component, *, is_source: bool = False) -> Element:
        if step.name.lower() in self._lines:
            first, second = sorted([step.line, self._lines[step.name.lower()]])
            why = "Waiting messages belong to a step's name, so give the new one its own"
            raise self._reader.refusal(second, f'line {first} has a step "{step.name}" too. {why}, as "name: …".')
        self._lines[step.name.lower()] = step.line
        prefixes = {None: JBI, "s": SIDINGS, "flow": FLOWS}
        for prefix in prefixes.keys() & self._flows.namespaces.keys():
            raise self._reader.refusal(step.line, f'the prefix "{prefix}" is taken. Choose another in "namespaces".')
        if component.namespaces and NAME.fullmatch(component.name):
            prefixes.setdefault(component.name, component.namespaces[0])
        prefixes.update(self._flows.namespaces.items())
        try:
            root = _element(None, "jbi", step.line, {"version": "1.0"}, prefixes)
        except ValueError as error:
            raise self._reader.refusal(step.line, f'"namespaces" will not do: {error}.') from None
        self._into.units.append(FlowUnit(self._flow.name, step.name, component.name, step.line, root, is_source))
        return _element(root, "services", step.line, {"binding-component": str(component.is_binding).lower()})

    def _output(self, services: Element, name: str, target: Target) -> None:
        self._settings(self._consumes(services, target), SIDINGS, _as_nodes({"output": name}, target.line))

    def _consumes(self, services: Element, target: Target, options: Fields | None = None) -> Element:
        prefix = "flow" if target.namespace == FLOWS else "to"
        while prefix in self._flows.namespaces:
            prefix += "_"
        names = {"service-name": f"{prefix}:{target.service}"}
        if target.endpoint:
            names["endpoint-name"] = target.endpoint
        try:
            port = _element(services, "consumes", target.line, names, {prefix: target.namespace})
        except ValueError as error:
            raise self._reader.refusal(target.line, f'this will not do for "to": {error}.') from None
        self._settings(port, SIDINGS, _only({**target.options, **(options.values if options else {})}, SENDING))
        return port

    def _own_settings(self, port: Element, component: Component, step: FlowStep) -> None:
        if isinstance(step.settings, Text) and step.settings.is_missing:
            return
        settings = self._reader.fields(step.settings, f'the settings of "{step.kind}"')
        if settings.values and not component.namespaces:
            raise self._reader.refusal(step.line, f'"{step.kind}" takes no settings.')
        if settings.values:
            self._settings(port, component.namespaces[0], settings.values, settings.lines)

    def _settings(
        self, parent: Element, namespace: str, values: Mapping[str, Node], lines: Mapping[str, int] | None = None
    ) -> None:
        for name, given in values.items():
            line = (lines or {}).get(name, given.line)
            if not NAME.fullmatch(name) or not name.isascii():
                raise self._reader.refusal(line, f'unknown setting "{name[:80]}". If it is text, put it in quotes.')
            for node in listed(given):
                element = etree.SubElement(parent, f"{{{namespace}}}{name}")
                element.sourceline = line if node is given else node.line  # type: ignore[misc]
                if isinstance(node, Items):
                    raise self._reader.refusal(node.line, f'"{name}" takes no list in a list. Put a text in quotes.')
                if isinstance(node, Fields):
                    self._settings(element, namespace, node.values, node.lines)
                elif isinstance(node, Text):
                    self._fill(element, name, node)

    def _fill(self, element: Element, name: str, text: Text) -> None:
        if text.is_missing:
            advice = 'Put a text that begins with # in quotes, and write "" for none.'
            raise self._reader.refusal(text.line, f'"{name}" has no value. {advice}')
        value = self._file_text(text) if text.is_file else text.value
        try:
            element.text = value
        except ValueError:
            raise self._reader.refusal(text.line, f'"{name}" holds a control character, as no setting may.') from None
        if text.is_quoted and not text.is_file and value != value.strip():
            element.set(XML_SPACE, "preserve")

    def _file_text(self, name: Text) -> str:
        path = inside(self._folder, name.value)
        if path is None or not path.is_file():
            raise self._reader.refusal(name.line, f'there is no file "{name.value}" beside the flow, or below it.')
        if path.stat().st_size > SIZE_LIMIT:
            raise self._reader.refusal(name.line, f"{name.value} holds more than 1 MiB.")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise self._reader.refusal(name.line, f"{name.value} is not UTF-8. Save it as that.") from None


def _only(options: Mapping[str, Node], names: Iterable[str]) -> dict[str, Node]:
    return {name: options[name] for name in names if name in options}


def _as_nodes(values: Mapping[str, str], line: int) -> dict[str, Node]:
    return {name: Text(line=line, value=value) for name, value in values.items()}


def _element(
    parent: Element | None,
    name: str,
    line: int,
    attributes: dict[str, str] | None = None,
    prefixes: Mapping[str | None, str] | Mapping[str, str] | None = None,
) -> Element:
    tag = f"{{{JBI}}}{name}"
    made = (
        etree.Element(tag, attributes, prefixes)
        if parent is None
        else etree.SubElement(parent, tag, attributes, prefixes)
    )
    made.sourceline = line  # type: ignore[misc]
    return made


def _texts(parent: Element, name: str, line: int, texts: Mapping[str, str]) -> None:
    element = _element(parent, name, line)
    for tag, text in texts.items():
        _element(element, tag, line).text = text
