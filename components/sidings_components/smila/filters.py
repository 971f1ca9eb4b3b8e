"""RecordFilters.xml: each filter lists the top-level names that pass."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field

from lxml import etree

from sidings.api import Element, local_name
from sidings_components.smila.config_file import ConfigFile
from sidings_components.smila.records.record import ID, SOURCE, Markup, Record


@dataclass(frozen=True)
class Filter:
    attributes: set[str] = field(default_factory=set)
    annotated: set[str] = field(default_factory=set)
    """The attributes that keep their annotations."""
    annotations: set[str] = field(default_factory=set)

    def apply(self, record: Record) -> Record:
        """The id and the source always pass, and attachments never do."""
        kept = {name: value for name, value in record.items() if name in (ID, SOURCE) or _among(name, self.attributes)}
        markup = Markup(
            record.markup.identity,
            {
                name: elements if _among(name, self.annotated) else [_without_annotations(each) for each in elements]
                for name, elements in record.markup.attributes.items()
                if name in kept
            },
            tuple(each for each in record.markup.annotations if _among(each.get("n", ""), self.annotations)),
        )
        return Record(kept, record.form, {}, markup)


def _among(name: str, names: set[str]) -> bool:
    return name in names or "*" in names


def _without_annotations(attribute: Element) -> Element:
    copy = deepcopy(attribute)
    etree.strip_elements(copy, "{*}An")
    return copy


def read_filters(file: ConfigFile) -> dict[str, Filter]:
    file.expect_root("RecordFilters")
    filters: dict[str, Filter] = {}
    seen: dict[str, int | None] = {}
    for element in file.children(file.root, ["Filter"]):
        found = filters[file.unique(element, "name", seen)] = Filter()
        for entry in file.children(element, ["Element", "Attribute", "Annotation"], ["name"]):
            kind, name = local_name(entry), file.required(entry, "name")
            file.children(entry, [], ["name", "keepAnnotations"] if kind == "Attribute" else ["name"])
            if "*" in name and name != "*":
                file.report(entry, f'"{name}" is no pattern: only * alone stands for other names.', notice=True)
            if kind != "Annotation":
                found.attributes.add(name)
            if kind != "Attribute":
                found.annotations.add(name)
            if file.flag(entry, "keepAnnotations", kind == "Element"):
                found.annotated.add(name)
    return filters
