"""Pipelets: functions in the unit's Python files, which take a record and their configuration."""

from __future__ import annotations

import inspect
import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sidings.api import Context, Rejected
from sidings_components.smila.records.messages import from_json
from sidings_components.smila.records.record import Record
from sidings_components.smila.records.values import copy_value
from sidings_kit.units.functions import FunctionName, NoSuchFile

_NO_JAVA = "Java pipelets do not run here: write a function in a Python file of the unit, and name it as file.function."


@dataclass(frozen=True)
class Pipelet:
    name: str
    function: Callable[[Record, dict[str, Any]], object]
    configuration: dict[str, Any]

    def run(self, records: list[Record], context: Context) -> list[Record]:
        results = [result for record in records for result in self._results(record)]
        for record in (*records, *results):
            record.id  # noqa: B018 (it rejects a record that has none)
            for name, given in record.attachments.items():
                content: object = given
                if isinstance(content, bytes):
                    record.attachments[name] = context.attach(name, io.BytesIO(content))
        return results

    def _results(self, record: Record) -> list[Record]:
        returned = self.function(record, copy_value(self.configuration))
        if returned is None:
            return [record]
        results = list(returned) if isinstance(returned, Iterable) and not isinstance(returned, Mapping) else [returned]
        if not all(isinstance(each, Record | dict) for each in results):
            raise Rejected(f"{self.name} returned a {type(returned).__name__}. Return nothing, a record or a list.")
        return [each if isinstance(each, Record) else from_json(each) for each in results]


def find_function(name: str, context: Context) -> Callable[[Record, dict[str, Any]], object]:
    """Raises ValueError, or DescriptorError for a mistake in the Python file."""
    module_name, _, function_name = name.replace(":", ".").rpartition(".")
    try:
        named = FunctionName(f"{module_name}:{function_name}")
    except ValueError:
        raise ValueError(f'the pipelet "{name}" is not in the unit. {_NO_JAVA}') from None
    try:
        function = named.find(context)
    except NoSuchFile as error:
        raise ValueError(f'for the pipelet "{name}", {error} {_NO_JAVA}') from None
    try:
        inspect.signature(function).bind("record", "configuration")
        is_plain = not (inspect.isclass(function) or inspect.iscoroutinefunction(function))
    except TypeError:
        is_plain = False
    if not is_plain:
        raise ValueError(f'the pipelet "{name}" must be a plain function that takes (record, configuration).')
    return function
