"""Fills a settings class from XML, and reports every problem with its line."""

from __future__ import annotations

import re
import typing
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from sidings.descriptors import values
from sidings.descriptors.archives import Tree, inside
from sidings.descriptors.jbi import XML_SPACE
from sidings.descriptors.placeholders import Placeholders
from sidings.descriptors.problems import DescriptorError, Problem, suggestion
from sidings.descriptors.settings import Declaration, SettingField, Settings, UnitFile, fields_of
from sidings.descriptors.surroundings import Surroundings
from sidings.exchange.paths import MessagePath
from sidings.exchange.secrets import redact
from sidings.exchange.xml import BadXml, Element, child_elements, local_name, namespace_of, parse_xml

SettingsT = TypeVar("SettingsT", bound=Settings)
_PLAIN: dict[type, Any] = {str: str, bool: values.boolean, int: values.integer, float: values.number}
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


class _Written(NamedTuple):
    element: Element
    attribute: str | None = None
    """The value, if it was written as an attribute of the element."""

    def text_for(self, declared: SettingField | None) -> str:
        """Without the white space around it, which is layout unless it is all that there is."""
        if self.attribute is not None:
            return self.attribute
        text = "".join([self.element.text or "", *(child.tail or "" for child in self.element)])
        if self.element.get(XML_SPACE) == "preserve":
            return text
        if declared and not len(self.element):
            is_tab = text == "\t" and declared.type is str
            if is_tab or (declared.takes_spaces and not text.strip(" \t")):
                return text
        return text.strip()


def choices_of(kind: Any) -> list[str]:
    if typing.get_origin(kind) is Literal:
        return list(typing.get_args(kind))
    return [each.value for each in kind] if isinstance(kind, type) and issubclass(kind, Enum) else []


@dataclass
class SettingsReader:
    unit: Tree
    placeholders: Placeholders
    directory: Path
    problems: list[Problem] = field(default_factory=list)
    surroundings: Surroundings = field(default_factory=Surroundings)
    folders: list[tuple[Path, Problem]] = field(default_factory=list)
    """Those that should exist, each with the notice to give if it does not. A share may hang, so none is looked at."""

    def read(self, kind: type[SettingsT], port: Element, elements: list[Element]) -> SettingsT | None:
        """The settings that some children of a `provides` or `consumes` give. None if there were errors."""
        written = [(local_name(each), _Written(each)) for each in elements]
        return self._build(kind, port, namespace_of(elements[0]) if elements else "", written)

    def report(self, element: Element, text: str, *, notice: bool = False) -> None:
        self.problems.append(self.unit.descriptor.problem(text, element.sourceline, notice=notice))

    def _nested(self, kind: type[Settings], element: Element) -> Settings | None:
        written = [(name, _Written(element, value)) for name, value in element.items() if not namespace_of(name)]
        written += [(local_name(each), _Written(each)) for each in child_elements(element)]
        text_field = next((each for each in fields_of(kind) if each.is_text), None)
        if text := _Written(element).text_for(text_field):
            if not text_field:
                self.report(element, f"<{local_name(element)}> takes attributes or elements, and no text.")
                return None
            written.append((text_field.names[0], _Written(element, text)))
        return self._build(kind, element, namespace_of(element), written)

    def _build(
        self, kind: type[SettingsT], anchor: Element, namespace: str, written: Iterable[tuple[str, _Written]]
    ) -> SettingsT | None:
        before = len(self.problems)
        by_name = {name: each for each in fields_of(kind) for name in each.names}
        found: dict[str, list[Any]] = defaultdict(list)
        lines: dict[str, int | None] = {}
        failed: set[str] = set()
        for name, place in written:
            if (declared := by_name.get(name)) is None:
                self._unknown(kind, name, place, by_name)
                continue
            count = len(self.problems)
            value = self._value(declared, name, place)
            if value is not None:
                if found[declared.attribute] and not declared.repeats:
                    self.report(place.element, f'"{name}" is given twice.')
                found[declared.attribute].append(value)
                lines.setdefault(declared.attribute, place.element.sourceline)
            elif len(self.problems) > count:
                failed.add(declared.attribute)

        arguments: dict[str, Any] = {}
        for declared in fields_of(kind):
            if given := found[declared.attribute]:
                arguments[declared.attribute] = tuple(given) if declared.repeats else given[0]
            elif declared.required and declared.attribute not in failed:
                self.report(anchor, f'the setting "{declared.names[0]}" is missing. {declared.doc}'.strip())
            elif isinstance(declared.default, str) and declared.default and not declared.repeats:
                arguments[declared.attribute] = self._convert(declared, declared.default, anchor)
        if any(not problem.notice for problem in self.problems[before:]):
            return None
        try:
            declaration = Declaration(self.unit.descriptor.file, anchor.sourceline, namespace, lines)
            return kind(**arguments, declared=declaration)
        except DescriptorError as error:
            self.problems += error.problems
            return None

    def _unknown(self, kind: type[Settings], name: str, place: _Written, known: Iterable[str]) -> None:
        if name in kind.java_tuning:
            self.report(place.element, f'"{name}" only tunes Java, and has no effect here.', notice=True)
        else:
            self.report(place.element, f'unknown setting "{name}".{suggestion(name, known)}')

    def _value(self, declared: SettingField, name: str, place: _Written) -> Any:
        if declared.is_nested or declared.type is Element:
            if place.attribute is not None:
                return self.report(place.element, f'"{name}" must be written as an element.')
            return self._nested(declared.type, place.element) if declared.is_nested else self._xml(name, place)
        if place.attribute is None and (child_elements(place.element) or _own_attributes(place.element)):
            return self.report(place.element, f"<{name}> takes text alone. To give it XML, wrap that in <![CDATA[ ]]>.")
        try:
            text = self.placeholders.fill(place.text_for(declared))
        except ValueError as error:
            return self.report(place.element, str(error))
        try:
            if declared.type is Path and _URL.match(text) and not declared.takes_url:
                raise ValueError("Write a path on this machine, not a URL. Mount a remote folder first.")
            text = text and self.surroundings.setting(declared, text)
            return self._convert(declared, text, place.element) if text else None
        except ValueError as error:
            return self.report(place.element, f'"{redact(text)[:200]}" will not do for "{name}". {error}')

    def _xml(self, name: str, place: _Written) -> Element | None:
        """A flow can only give XML as text."""
        element, text = place.element, place.text_for(None)
        if len(element) or not text.startswith("<"):
            return element
        try:
            parsed = parse_xml(f"<{name}>{text}</{name}>".encode())
        except BadXml as error:
            self.report(element, f'"{name}" is not usable as XML: {error.cause}')
            return None
        element.text = None
        element.extend(parsed)
        return element

    def _convert(self, declared: SettingField, text: str, element: Element) -> Any:
        kind = declared.type
        if kind in _PLAIN:
            return _PLAIN[kind](text)
        if choices := choices_of(kind):
            chosen = values.choice(text, choices)
            return kind(chosen) if isinstance(kind, type) else chosen
        if kind is timedelta:
            return values.duration(text, declared.unit)
        if kind is Path:
            return text if declared.takes_url and _URL.match(text) else self._path(declared, text, element)
        if kind is MessagePath:
            return MessagePath(text, {prefix: uri for prefix, uri in element.nsmap.items() if prefix})
        if kind is UnitFile:
            path = inside(self.unit.root, text)
            if path is None or not path.is_file():
                raise ValueError("There is no such file in the unit.")
            return UnitFile(path, f"{self.unit.label}/{text}")
        return kind(text)

    def _path(self, declared: SettingField, text: str, element: Element) -> Path:
        path = self.directory / Path(text).expanduser()
        if declared.is_existing_folder:
            notice = f"there is no folder {path}. Create or mount it: until then, this endpoint cannot work."
            self.folders.append((path, self.unit.descriptor.problem(notice, element.sourceline, notice=True)))
        return path


def _own_attributes(element: Element) -> list[str]:
    return [name for name in element.attrib if not namespace_of(name)]
