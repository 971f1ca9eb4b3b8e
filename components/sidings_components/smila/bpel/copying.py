"""The `copy` of an `assign`."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from lxml import etree

from sidings.api import Element, Rejected
from sidings_components.smila.bpel.expressions import Expression, ProcessInstance, as_xml
from sidings_components.smila.records.messages import from_xml, is_record_xml
from sidings_components.smila.records.record import Record
from sidings_components.smila.records.values import detached

_text = etree.XPath("string($value)")


@dataclass(frozen=True)
class Copy:
    source: Callable[[ProcessInstance], Any]
    """Gives a variable's value, a literal, or what an expression selects."""
    variable: str
    place: Expression | None
    """Where in the variable. None for the whole of it."""
    ignores_missing: bool = False
    keeps_name: bool = False

    def __call__(self, instance: ProcessInstance) -> None:
        value = self.source(instance)
        if value is None:
            if self.ignores_missing:
                return
            raise Rejected('selectionFailure: <from> selects nothing. To allow that, set ignoreMissingFromData="yes".')
        if self.place:
            self._copy_into(self.place, as_xml(value) if isinstance(value, list) else value, instance)
        elif not etree.iselement(value):
            instance.variables[self.variable] = value
        else:
            instance.variables[self.variable] = from_xml(value) if is_record_xml(value) else detached(value)

    def _copy_into(self, place: Expression, value: Any, instance: ProcessInstance) -> None:
        root, held = instance.node(self.variable), instance.value(self.variable)
        before = from_xml(deepcopy(root)) if isinstance(held, list) else []
        target = single(place, place.evaluate(instance, within=(self.variable, root)))
        if etree.iselement(target):
            self._replace_content(target, value)
        elif (owner := target.getparent() if hasattr(target, "getparent") else None) is None:
            raise Rejected(f'selectionFailure: "{place.text}" selects no place to copy to.')
        elif target.is_attribute:
            owner.set(target.attrname, _text(owner, value=value))
        else:
            setattr(owner, "tail" if target.is_tail else "text", _text(owner, value=value))
        if isinstance(held, list):
            instance.variables[self.variable] = _updated(held, before, from_xml(root))

    def _replace_content(self, target: Element, value: Any) -> None:
        if not etree.iselement(value):
            target.text, target[:] = str(_text(target, value=value)), []
            return
        value = detached(value)
        target.clear(keep_tail=True)
        target.attrib.update(value.attrib)
        target.text, target[:] = value.text, list(value)
        if self.keeps_name:
            target.tag = value.tag


def single(expression: Expression, selected: Any) -> Any:
    """The one node or value, or None."""
    if not isinstance(selected, list):
        return selected
    if len(selected) > 1:
        raise Rejected(f'selectionFailure: "{expression.text}" selects {len(selected)} nodes, and must select one.')
    return selected[0] if selected else None


def _updated(records: list[Record], before: list[Record], after: list[Record]) -> list[Record]:
    known = {seen.id: (record, seen) for record, seen in zip(records, before, strict=True)}
    updated = []
    for each in after:
        if each.id in known:
            record, seen = known[each.id]
            record.become(record.with_changes(seen, each))
            each = record
        updated.append(each)
    return updated
