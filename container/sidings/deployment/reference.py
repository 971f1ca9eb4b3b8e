"""Reference pages and XSDs, made from the settings classes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from functools import partial
from pathlib import Path

from lxml import etree
from lxml.builder import ElementMaker

from sidings.api import Element, MessagePath, Secret, Selector, Settings, UnitFile
from sidings.descriptors.jbi import SIDINGS
from sidings.descriptors.ports import CDK_NAMESPACES, ConsumesSettings, ProvidesSettings
from sidings.descriptors.settings import SettingField, fields_of
from sidings.descriptors.settings_reader import choices_of
from sidings.plugins import KnownComponent, pip_installed

_XSD = "http://www.w3.org/2001/XMLSchema"
_xs = ElementMaker(namespace=_XSD, nsmap={"xs": _XSD})
_LEAST_REPEATS = 5
"""With fewer, a section is easier to read if it says them again."""
_KINDS: dict[object, str] = {
    bool: "true or false",
    int: "whole number",
    float: "number",
    Secret: "secret",
    UnitFile: "file in the unit",
    Path: "path",
    Element: "XML",
    MessagePath: "[message path](../paths.md)",
    Selector: "[selector](../selectors.md)",
}
_PATTERNS: dict[object, str] = {
    bool: "true|false|1|0|yes|no",
    int: r"[+\-]?[0-9]+",
    float: r"[+\-]?[0-9]+(\.[0-9]+)?",
    timedelta: r"[0-9]+(\.[0-9]+)? ?(ms|s|m|min|h|d)?",
}


@dataclass
class Reference:
    name: str
    description: str
    namespaces: list[str]
    aliases: list[str]
    roles: dict[str, type[Settings]]

    def markdown(self) -> str:
        lines = [f"# Settings: {self.name}", "", f"<!-- Made by `sidings schema {self.name} --markdown`. -->", ""]
        lines += [self.description, "", f"Namespace: `{self.namespaces[0]}` ([XSD](xsd/{self.name}.xsd))."]
        if others := [*self.aliases, *self.namespaces[1:]]:
            lines.append(f"It also answers to {', '.join(f'`{each}`' for each in others)}.")
        described: set[object] = set()
        for role, settings in self.roles.items():
            lines += _section(f"## In `{role}`", settings, described)
        return "\n".join(lines) + "\n"

    def xsd(self) -> str:
        fields = [each for settings in self.roles.values() for each in fields_of(settings)]
        elements = {name: _element(name, each) for each in reversed(fields) for name in each.names}
        tuning = {name for settings in self.roles.values() for name in settings.java_tuning} - elements.keys()
        elements |= {name: _xs.element(name=name) for name in tuning}
        declared = [elements[name] for name in sorted(elements)]
        schema = _xs.schema(*declared, targetNamespace=self.namespaces[0], elementFormDefault="qualified")
        return etree.tostring(schema, pretty_print=True, encoding="unicode")


def references(components: Iterable[KnownComponent] | None = None) -> dict[str, Callable[[], Reference]]:
    """By name, for those that pip installed unless others are given. Making one imports its component."""
    roles: dict[str, type[Settings]] = {"provides": ProvidesSettings, "consumes": ConsumesSettings}
    about = "The settings that the container reads itself, beside those of the unit's component."
    unit: dict[str, Callable[[], Reference]] = {
        "unit": partial(Reference, "unit", about, [SIDINGS, *CDK_NAMESPACES], [], roles)
    }
    return unit | {each.name: partial(_reference_of, each) for each in components or pip_installed() if each.namespaces}


def _reference_of(component: KnownComponent) -> Reference:
    classes = {"provides": component.class_for("provider"), "consumes": component.class_for("consumer")}
    roles = {role: kind.settings_class for role, kind in classes.items() if kind}
    descriptor = component.descriptor
    return Reference(
        component.name, " ".join(descriptor.description.split()), component.namespaces, descriptor.names[1:], roles
    )


def _section(heading: str, settings: type[Settings], described: set[object]) -> Iterator[str]:
    """`described` has the classes and the rows that the page shows already."""
    described.add(settings)
    yield from ("", heading, "")
    # A dataclass with no docstring is given its signature as one.
    if (doc := inspect.cleandoc(settings.__doc__ or "")) and not doc.startswith(f"{settings.__name__}("):
        yield from (doc if settings is not Settings else "It has no settings.", "")
    fields = fields_of(settings)
    rows = {_row(each): each for each in fields}
    repeated = [row for row in rows if row in described]
    if len(repeated) >= _LEAST_REPEATS:
        yield from (f"It takes these as above: {', '.join(f'`{rows.pop(row).names[0]}`' for row in repeated)}.", "")
    if rows:
        yield from ("| Setting | Value | Default | Meaning |", "|---|---|---|---|", *rows)
    described.update(rows)
    if settings.java_tuning:
        yield from (
            "",
            f"These only tune Java, and give a notice: {', '.join(f'`{n}`' for n in settings.java_tuning)}.",
        )
    for each in fields:
        if each.is_nested and each.type not in described:
            yield from _section(f"### In `{each.names[0]}`", each.type, described)


def _row(field: SettingField) -> str:
    name = "(its text)" if field.is_text else " or ".join(f"`{name}`" for name in field.names)
    cells = (name, _kind(field) + (", repeats" if field.repeats else ""), _default(field), field.doc)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _kind(field: SettingField) -> str:
    if choices := choices_of(field.type):
        return ", ".join(f"`{each}`" for each in choices)
    if field.type is timedelta:
        return f"duration (a bare number is in {field.unit})"
    return "see below" if field.is_nested else _KINDS.get(field.type, "text")


def _default(field: SettingField) -> str:
    value = field.default
    if field.required:
        return "required"
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        unit, size = next(
            (each for each in (("d", 86400), ("h", 3600), ("min", 60)) if seconds and not seconds % each[1]), ("s", 1)
        )
        value = f"{seconds / size:g}{unit}"
    elif isinstance(value, bool | Enum):
        value = value.value if isinstance(value, Enum) else str(value).lower()
    elif isinstance(value, tuple):
        value = ", ".join(map(str, value))
    return "" if value in (None, "") or isinstance(value, Settings) else f"`{value}`"


def _element(name: str, field: SettingField, depth: int = 0) -> Element:
    element = _xs.element(_xs.annotation(_xs.documentation(field.doc)), name=name, nillable="true")
    if field.is_nested and depth < 8:
        inner = [(name, each) for each in fields_of(field.type) for name in each.names]
        children = _xs.choice(*(_element(*each, depth + 1) for each in inner), minOccurs="0", maxOccurs="unbounded")
        plain = [(name, each) for name, each in inner if not each.is_nested and each.type is not Element]
        attributes = [_xs.attribute(_simple_type(each), name=name) for name, each in plain]
        element.append(
            _xs.complexType(children, *attributes, mixed=str(any(each.is_text for _, each in inner)).lower())
        )
    elif not field.is_nested and field.type is not Element:
        element.append(_simple_type(field))
    return element


def _simple_type(field: SettingField) -> Element:
    def restricted(*facets: Element) -> Element:
        return _xs.simpleType(_xs.restriction(*facets, base="xs:token"))

    empty_or_placeholder = restricted(_xs.pattern(value=r"(.*\$\{.*\}.*)?"))
    if choices := choices_of(field.type):
        return _xs.simpleType(
            _xs.union(restricted(*(_xs.enumeration(value=each) for each in choices)), empty_or_placeholder)
        )
    if field.type in _PATTERNS:
        return _xs.simpleType(_xs.union(restricted(_xs.pattern(value=_PATTERNS[field.type])), empty_or_placeholder))
    return restricted()
