"""What each activity does. An activity is a function of the running instance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from lxml import etree

from sidings.api import Fault, Message, Output, Pattern, Rejected
from sidings_components.smila.bpel.expressions import Expression, ProcessInstance, Value
from sidings_components.smila.bpel.pipelets import Pipelet
from sidings_components.smila.records.messages import holds_records, read_records, write_records
from sidings_components.smila.records.record import Record
from sidings_components.smila.task_context import TaskContext

Activity: TypeAlias = Callable[[ProcessInstance], None]


class _Exit(Exception):
    pass


def exit_process(instance: ProcessInstance) -> None:
    raise _Exit


@dataclass(frozen=True)
class BpelProcess:
    name: str
    activity: Activity

    def run(self, records: list[Record], task_context: TaskContext) -> list[Record]:
        instance = ProcessInstance(task_context, records)
        with suppress(_Exit):
            self.activity(instance)
        if instance.reply is None:
            raise Rejected(f"missingReply: {self.name} ended before its <reply>.")
        return instance.reply


@dataclass(frozen=True)
class Located:
    """Has a failure say where it happened."""

    place: str
    activity: Activity

    def __call__(self, instance: ProcessInstance) -> None:
        try:
            self.activity(instance)
        except Rejected as error:
            error.args = (f"{self.place}: {error}",)
            raise


@dataclass(frozen=True)
class InOrder:
    activities: Sequence[Activity]

    def __call__(self, instance: ProcessInstance) -> None:
        for activity in self.activities:
            activity(instance)


@dataclass(frozen=True)
class If:
    place: str
    condition: Expression
    then: Activity
    otherwise: Activity

    def __call__(self, instance: ProcessInstance) -> None:
        try:
            result = self.condition.evaluate(instance)
        except Rejected as error:
            raise Rejected(f"{self.place}: {error}") from None
        is_nan = isinstance(result, float) and result != result
        (self.then if result and not is_nan else self.otherwise)(instance)


@dataclass(frozen=True)
class Receive:
    variable: str

    def __call__(self, instance: ProcessInstance) -> None:
        instance.variables[self.variable] = instance.request


@dataclass(frozen=True)
class Reply:
    variable: str

    def __call__(self, instance: ProcessInstance) -> None:
        instance.reply = instance.records(self.variable) if self.variable else instance.request


@dataclass(frozen=True)
class Throw:
    fault: str
    variable: str

    def __call__(self, instance: ProcessInstance) -> None:
        if not self.variable:
            raise Rejected(f"the pipeline threw {self.fault}.")
        data = _as_message(instance.value(self.variable))
        raise Fault(data, f"the pipeline threw {self.fault}: {data.content[:500].decode(errors='replace')}")


@dataclass(frozen=True)
class Invoke:
    partner: Output | Pipelet | BpelProcess
    operation: str
    input: str
    output: str
    pattern: Pattern

    def __call__(self, instance: ProcessInstance) -> None:
        result: Value
        if isinstance(self.partner, Pipelet):
            result = self.partner.run(instance.records(self.input), instance.task_context.context)
        elif isinstance(self.partner, BpelProcess):
            result = self.partner.run(instance.records(self.input), instance.task_context)
        else:
            result = self._ask(self.partner, instance)
        if self.output:
            instance.variables[self.output] = result

    def _ask(self, service: Output, instance: ProcessInstance) -> Value:
        given = instance.value(self.input)
        if isinstance(given, list) and not given:
            return given
        reply = instance.task_context.invoke(service, _as_message(given), self.operation, self.pattern)
        if reply is None:
            return given
        if holds_records(reply):
            return adopt(read_records(reply), given if isinstance(given, list) else [])
        if self.pattern is not Pattern.IN_OUT or not self.output:
            return given
        return reply.xml


def adopt(replied: list[Record], sent: list[Record]) -> list[Record]:
    """A service's reply changes the records that it was sent. Their attachments need not come back."""
    by_id = {each.id: each for each in sent}
    for each in replied:
        if original := by_id.get(each.id):
            each.attachments = each.merged_over(original).attachments
            original.become(each if each.form is original.form else original.with_changes(original, each))
    return [by_id.get(each.id, each) for each in replied]


def _as_message(value: Value) -> Message:
    if isinstance(value, list):
        return write_records(value)
    if etree.iselement(value):
        return Message().with_xml(value)
    return Message(str(value).encode(), "text/plain; charset=utf-8")
