"""A running pipeline's variables, and XPath over them."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from lxml import etree

from sidings.api import Element, Rejected
from sidings_components.smila.config_file import hint
from sidings_components.smila.records.messages import to_xml
from sidings_components.smila.records.record import Record
from sidings_components.smila.records.values import copy_value
from sidings_components.smila.task_context import TaskContext

Value: TypeAlias = list[Record] | Element | str | float | bool

_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_VARIABLE = re.compile(r"\$([\w-]+(?:\.[\w.-]+)?)")
_PREFIX = re.compile(r"(?<![\w.:-])([^\W\d][\w.-]*):(?!:)")
_FUNCTION = re.compile(r"([^\W\d][\w.-]*(?::[\w.-]+)?)\s*\(")
_NOT_FUNCTIONS = {"and", "or", "div", "mod", "text", "node", "comment", "processing-instruction"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_xml(records: list[Record]) -> Element:
    """JSON can hold characters that XML cannot. They must not keep a condition on another attribute from running."""

    def printable(value: Any) -> Any:
        return _NOT_XML.sub("\ufffd", value) if isinstance(value, str) else value

    try:
        return to_xml([replace(each, attributes=copy_value(each.attributes, printable)) for each in records])
    except (ValueError, TypeError) as error:
        raise Rejected(f"The record cannot be seen as XML: {error}") from None


@dataclass
class ProcessInstance:
    """One run of a pipeline. Variables share the records that they hold, as they would on SMILA's blackboard."""

    task_context: TaskContext
    request: list[Record]
    variables: dict[str, Value] = field(default_factory=dict)
    reply: list[Record] | None = None

    def value(self, name: str) -> Value:
        if name not in self.variables:
            raise Rejected(f'uninitializedVariable: "{name}" is read before it has a value.')
        return self.variables[name]

    def records(self, name: str) -> list[Record]:
        value = self.value(name)
        if not isinstance(value, list):
            raise Rejected(f'The variable "{name}" holds no records.')
        return value

    def node(self, name: str) -> Any:
        """What XPath sees. For records, it is a new `RecordList`."""
        value = self.value(name)
        return as_xml(value) if isinstance(value, list) else value


class Expression:
    """Raises ValueError for what is wrong whatever the record."""

    def __init__(self, text: str, place: Element, declared: Collection[str]) -> None:
        self.text = " ".join(text.split())
        namespaces = {prefix: uri for prefix, uri in place.nsmap.items() if prefix}
        code = _STRING.sub("''", text)
        self.references = {each: each.partition(".")[0] for each in _VARIABLE.findall(code)}
        """The variable that each `$variable.part` means, in the order written."""
        try:
            self._xpath = etree.XPath(text, namespaces=namespaces, regexp=False)
        except etree.XPathError:
            raise ValueError(f'"{self.text[:200]}" is not an XPath 1.0 expression.') from None
        for name in self.references.values():
            if name not in declared:
                raise ValueError(f'the variable "{name}" is not declared.{hint(name, declared)}')
        for prefix in set(_PREFIX.findall(code)) - {"xml", *namespaces}:
            raise ValueError(f'the prefix "{prefix}" is not declared. Add xmlns:{prefix}="…" to the process.')
        for function in set(_FUNCTION.findall(code)) - _NOT_FUNCTIONS:
            if _is_unknown(function, namespaces):
                raise ValueError(f"{function}() is not a function of XPath 1.0.")

    def evaluate(self, instance: ProcessInstance, within: tuple[str, Any] | None = None) -> Any:
        """What it selects is a copy, except `within` this variable and its tree."""
        nodes = dict([within]) if within else {}
        context = within[1] if within and etree.iselement(within[1]) else etree.Element("none")
        nodes |= {name: instance.node(name) for name in set(self.references.values()) - nodes.keys()}
        arguments = {reference: nodes[name] for reference, name in self.references.items()}
        try:
            return self._xpath(context, **arguments)
        except (etree.XPathError, TypeError) as error:
            raise Rejected(f'"{self.text[:200]}" failed: {error}') from None


def _is_unknown(function: str, namespaces: dict[str, str]) -> bool:
    # libxml2 looks a function up only when it gets to it, which may be for one record in a million.
    try:
        etree.Element("none").xpath(f"{function}()", namespaces=namespaces)
    except etree.XPathError as error:
        return "unregistered" in str(error).lower()
    return False
