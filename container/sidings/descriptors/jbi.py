"""Reads a jbi.xml. Real descriptors break the schema, so it reads what it can and lists what it cannot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from sidings.descriptors.problems import DescriptorError, Problem
from sidings.exchange.address import QUEUES, Address
from sidings.exchange.xml import BadXml, Element, child_elements, local_name, namespace_of, parse_xml

JBI = "http://java.sun.com/xml/ns/jbi"
SIDINGS = "urn:sidings"
DEPLOYABLE_UNIT = "http://petals.ow2.org/extensions/jbi/1.0"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
DESCRIPTOR_LIMIT = 4 * 2**20


@dataclass(frozen=True)
class Port:
    """A `provides` or a `consumes`."""

    address: Address
    element: Element


@dataclass(frozen=True)
class UnitEntry:
    name: str
    artifact: str
    component: str
    line: int | None


@dataclass(frozen=True)
class Connection:
    consumer: Address
    provider: Address
    line: int | None


@dataclass(frozen=True)
class ShortStep:
    """A name that flows may use for a component with some of its settings given."""

    name: str
    description: str
    settings: dict[str, str]
    sets: str
    """The setting that its value gives, or that each branch's `when` gives."""
    branches: bool
    rejoins: bool
    """Each branch goes on to the next step. Otherwise that step is one more output."""


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    kind: ClassVar[str]
    file: str
    name: str
    description: str
    problems: tuple[Problem, ...]
    extensions: tuple[Element, ...]

    def problem(self, text: str, line: int | None = None, *, notice: bool = False) -> Problem:
        return Problem(self.file, line, text, notice)


@dataclass(frozen=True, kw_only=True)
class Services(Descriptor):
    kind = "services"
    unit_name: str
    component: str
    """These two are given by a Petals "deployable unit" alone."""
    provides: tuple[Port, ...]
    consumes: tuple[Port, ...]


@dataclass(frozen=True, kw_only=True)
class Assembly(Descriptor):
    kind = "service-assembly"
    units: tuple[UnitEntry, ...]
    connections: tuple[Connection, ...]


@dataclass(frozen=True, kw_only=True)
class Library(Descriptor):
    kind = "shared-library"
    class_path: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Component(Descriptor):
    kind = "component"
    type: str
    class_name: str
    class_path: tuple[str, ...]
    libraries: tuple[str, ...]

    def declared(self, name: str) -> list[str]:
        """The texts of one of our own extension elements, such as `alias` or `namespace`."""
        return [text_of(each) for each in self.extensions if each.tag == f"{{{SIDINGS}}}{name}"]

    @property
    def names(self) -> list[str]:
        return [self.name, *self.declared("alias")]

    @property
    def namespaces(self) -> list[str]:
        return self.declared("namespace")

    @property
    def is_binding(self) -> bool:
        return self.type == "binding-component"

    @property
    def is_confined(self) -> bool:
        """It reaches only the folders, databases and brokers that its settings name, and a case replaces those."""
        return bool(self.declared("confined"))

    @property
    def routes(self) -> bool:
        """It passes messages on to its outputs itself, for callers too, so a flow does not do that for it."""
        return bool(self.declared("routes"))

    @property
    def short_steps(self) -> list[ShortStep]:
        return [
            ShortStep(
                each.get("name", ""),
                each.get("about", ""),
                {local_name(given): text_of(given) for given in child_elements(each)},
                each.get("sets", ""),
                branches="branches" in each.attrib,
                rejoins=each.get("branches") == "rejoin",
            )
            for each in self.extensions
            if each.tag == f"{{{SIDINGS}}}step" and self.namespaces
        ]

    @property
    def commands(self) -> dict[str, str]:
        """Each command's summary, by name."""
        return {each.get("name", ""): text_of(each) for each in self.extensions if each.tag == f"{{{SIDINGS}}}command"}


def text_of(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def read_descriptor(content: bytes, file: str) -> Descriptor:
    if len(content) > DESCRIPTOR_LIMIT:
        raise DescriptorError(Problem(file, None, f"a descriptor may hold at most {DESCRIPTOR_LIMIT // 2**20} MiB."))
    try:
        root = parse_xml(content)
    except BadXml as error:
        raise DescriptorError(Problem(file, error.line, f"not usable as XML: {error.cause}")) from None
    return descriptor_of(root, file)


def descriptor_of(root: Element, file: str) -> Descriptor:
    return _Reader(file).read(root)


def _children(element: Element, path: str) -> list[Element]:
    return element.findall(path, {"": JBI})


def _text(element: Element, path: str) -> str:
    return text_of(element.find(path, {"": JBI}))


class _Reader:
    _KINDS: ClassVar = {
        "services": ("provides", "consumes"),
        "service-assembly": ("identification", "service-unit", "connections"),
        "component": (),
        "shared-library": (),
    }

    def __init__(self, file: str) -> None:
        self.file = file
        self.problems: list[Problem] = []

    def read(self, root: Element) -> Descriptor:
        body = self._body(root)
        kind = local_name(body)
        if known := self._KINDS[kind]:
            for stray in _children(body, f"{{{JBI}}}*"):
                if local_name(stray) not in known:
                    self._report(stray, f"<{local_name(stray)}> has no place in <{kind}>: use {' or '.join(known)}.")
        name = _text(body, "identification/name")
        if not name and kind != "services":
            self._report(body, "<identification> needs a <name>.")
        description = _text(body, "identification/description")
        extensions = tuple(each for each in child_elements(body) if namespace_of(each) != JBI)

        if kind == "services":
            provides = tuple(self._port(each, provides=True) for each in _children(body, "provides"))
            consumes = tuple(self._port(each, provides=False) for each in _children(body, "consumes"))
            return Services(
                file=self.file,
                name="",
                unit_name=_text(body, f"{{{DEPLOYABLE_UNIT}}}identification/name"),
                description=_text(body, f"{{{DEPLOYABLE_UNIT}}}identification/description"),
                component=_text(body, f"{{{DEPLOYABLE_UNIT}}}component-name"),
                provides=provides,
                consumes=consumes,
                extensions=tuple(each for each in extensions if namespace_of(each) != DEPLOYABLE_UNIT),
                problems=tuple(self.problems),
            )
        if kind == "service-assembly":
            units = tuple(map(self._unit, _children(body, "service-unit")))
            connections = tuple(map(self._connection, _children(body, "connections/connection")))
            return Assembly(
                file=self.file,
                name=name,
                description=description,
                units=units,
                connections=connections,
                extensions=extensions,
                problems=tuple(self.problems),
            )
        class_path = tuple(filter(None, map(text_of, _children(body, f"{kind}-class-path/path-element"))))
        if kind == "shared-library":
            return Library(
                file=self.file,
                name=name,
                description=description,
                class_path=class_path,
                extensions=extensions,
                problems=tuple(self.problems),
            )
        return Component(
            file=self.file,
            name=name,
            description=description,
            type=body.get("type", ""),
            class_name=_text(body, "component-class-name"),
            class_path=class_path,
            libraries=tuple(map(text_of, _children(body, "shared-library"))),
            extensions=extensions,
            problems=tuple(self.problems),
        )

    def _body(self, root: Element) -> Element:
        bodies = [each for each in _children(root, f"{{{JBI}}}*") if local_name(each) in self._KINDS]
        if root.tag != f"{{{JBI}}}jbi":
            text = f'not a JBI descriptor: the root must be <jbi xmlns="{JBI}">, and is {root.tag!s}.'
        elif len(bodies) != 1:
            text = f"<jbi> must hold exactly one of {', '.join(self._KINDS)}, and holds {len(bodies) or 'none'}."
        else:
            return bodies[0]
        raise DescriptorError(Problem(self.file, root.sourceline, text))

    def _port(self, element: Element, *, provides: bool) -> Port:
        address = self._address(element)
        if provides and not (address.service and address.endpoint and address.interface):
            self._report(element, "<provides> needs interface-name, service-name and endpoint-name.")
        elif not (address.interface or address.service):
            self._report(element, "<consumes> needs an interface-name or a service-name.")
        elif address.endpoint and not address.service:
            self._report(element, "an endpoint-name needs a service-name beside it.")
        if address.service == QUEUES and not provides:
            return Port(Address.of_queue(address.endpoint), element)
        link_type = element.get("link-type", "standard")
        if link_type in ("hard", "soft"):
            address = address._replace(link_type=link_type)
        elif link_type != "standard":
            self._report(element, f'link-type is "{link_type}". Use standard, hard or soft.')
        return Port(address, element)

    def _unit(self, element: Element) -> UnitEntry:
        parts = ("identification/name", "target/artifacts-zip", "target/component-name")
        name, artifact, component = values = [_text(element, part) for part in parts]
        for part, value in zip(parts, values, strict=True):
            if not value:
                self._report(element, f"<service-unit> needs {part}.")
        return UnitEntry(name, artifact, component, element.sourceline)

    def _connection(self, element: Element) -> Connection:
        consumer, provider = (
            self._address(found[0]) if (found := _children(element, side)) else Address()
            for side in ("consumer", "provider")
        )
        if not (provider.service and provider.endpoint):
            self._report(element, "a connection's <provider> needs service-name and endpoint-name.")
        if not (consumer.interface or (consumer.service and consumer.endpoint)):
            self._report(element, "a connection's <consumer> needs interface-name, or service-name and endpoint-name.")
        return Connection(consumer, provider, element.sourceline)

    def _address(self, element: Element) -> Address:
        service, interface = (self._qualified(element, name) for name in ("service-name", "interface-name"))
        return Address(service, element.get("endpoint-name", "").strip(), interface)

    def _qualified(self, element: Element, attribute: str) -> str:
        written = element.get(attribute, "").strip()
        prefix, _, local = written.rpartition(":")
        namespace = element.nsmap.get(prefix or None)
        if prefix and namespace is None:
            self._report(element, f'{attribute} "{written}" has a prefix that is not declared. Add xmlns:{prefix}="…".')
            return written
        name = f"{{{namespace}}}{local}" if namespace and local else local
        if "|" in name:
            self._report(element, f'{attribute} "{written}" may not hold "|".')
        return name

    def _report(self, element: Element, text: str) -> None:
        self.problems.append(Problem(self.file, element.sourceline, text))
