"""The record, whatever form it came in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from sidings.api import Attachment, Element, Rejected
from sidings_components.smila.records.values import copy_value, same, spell

ID, SOURCE, PROPERTIES = "_recordid", "_source", "_messageProperties"


class Form(Enum):
    XML_1 = "XML 1.0"
    XML_2 = "XML 2.0"
    JSON = "JSON"


@dataclass(frozen=True)
class Markup:
    """The elements of a version 1.0 record, which say more than its values do. They are never changed."""

    identity: Element | None = None
    attributes: Mapping[str, list[Element]] = field(default_factory=dict)
    annotations: tuple[Element, ...] = ()


@dataclass(eq=False)
class Record(MutableMapping[str, Any]):
    """Maps the names of its attributes, `_recordid` and `_source` among them, to their values."""

    attributes: dict[str, Any]
    form: Form = Form.JSON
    attachments: dict[str, Attachment | None] = field(default_factory=dict)
    """None where only the name is known."""
    markup: Markup = Markup()

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.attributes[name] = value

    def __delitem__(self, name: str) -> None:
        del self.attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.attributes)

    def __len__(self) -> int:
        return len(self.attributes)

    @property
    def id(self) -> str:
        if (id := self._name(ID)).strip():
            return id
        raise Rejected(f'A record needs an id. Give it the attribute "{ID}".')

    @property
    def source(self) -> str:
        return self._name(SOURCE)

    @property
    def is_bare(self) -> bool:
        return self.attributes.keys() <= {ID, SOURCE} and not (self.attachments or self.markup.annotations)

    @property
    def files(self) -> tuple[Attachment, ...]:
        return tuple(each for each in self.attachments.values() if each)

    def message_properties(self) -> dict[str, str]:
        """Those that the record itself carries. They are always strings, as in SMILA."""
        given = self.get(PROPERTIES) or {}
        if not isinstance(given, Mapping) or any(isinstance(each, Mapping | list) for each in given.values()):
            raise Rejected(f'Record "{self.id}": {PROPERTIES} must map each name to a single value.')
        annotated = {
            name: value.text or ""
            for annotation in self.markup.annotations
            if annotation.get("n") == "MessageProperties"
            for value in annotation.iterchildren("{*}V")
            if (name := value.get("n"))
        }
        return annotated | {name: spell(value)[1] for name, value in given.items() if value is not None}

    def copy(self) -> Record:
        return replace(self, attributes=copy_value(self.attributes), attachments=dict(self.attachments))

    def become(self, other: Record) -> None:
        self.attributes, self.attachments, self.markup = other.attributes, other.attachments, other.markup

    def merged_over(self, older: Record) -> Record:
        """With the attributes, annotations and attachments that only the older one has."""
        # A filter may have taken the annotations off an attribute that is otherwise the same.
        own = {
            name: elements
            for name, elements in self.markup.attributes.items()
            if name not in older.markup.attributes
            or not same(self.get(name), older.get(name))
            or any(each.find(".//{*}An") is not None for each in elements)
        }
        named = {each.get("n") for each in self.markup.annotations}
        markup = Markup(
            self.markup.identity,
            {**older.markup.attributes, **own},
            (*(each for each in older.markup.annotations if each.get("n") not in named), *self.markup.annotations),
        )
        attachments = {name: file or older.attachments.get(name) for name, file in self.attachments.items()}
        return Record(older.attributes | self.attributes, self.form, older.attachments | attachments, markup)

    def with_changes(self, before: Record, after: Record) -> Record:
        """Applies what was done to a view of this record, and keeps all that the view left out."""
        changed = {name: value for name, value in after.items() if name not in before or not same(value, before[name])}
        return Record(
            form=self.form,
            attributes={name: value for name, value in self.items() if name in after or name not in before} | changed,
            attachments={
                name: after.attachments.get(name) or self.attachments.get(name)
                for name in self.attachments | after.attachments
                if name in after.attachments or name not in before.attachments
            },
            markup=replace(after.merged_over(self).markup, identity=self.markup.identity),
        )

    def _name(self, attribute: str) -> str:
        value = self.get(attribute)
        if value is None or isinstance(value, str) or type(value) is int:
            return "" if value is None else str(value)
        raise Rejected(f'A record\'s "{attribute}" must be a string, and {value!r:.100} is none.')
