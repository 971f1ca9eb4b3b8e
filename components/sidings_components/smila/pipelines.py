"""Finds what a `Workflow` names: a BPEL file in the unit, or a service that the unit consumes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from sidings.api import Context, Element, Output, Pattern, Problem, UnitFile
from sidings_components.smila.blackboard import OUTPUT
from sidings_components.smila.bpel.activities import BpelProcess, adopt
from sidings_components.smila.bpel.reading import ProcessReader
from sidings_components.smila.config_file import ConfigFile, hint
from sidings_components.smila.records.messages import holds_records, read_records, write_records
from sidings_components.smila.records.record import Record
from sidings_components.smila.task_context import TaskContext, services_by_name

Pipeline: TypeAlias = Callable[[Record, TaskContext], Record]


class Pipelines:
    """Reads only the BPEL files that are used, since SMILA keeps search pipelines in the same folder."""

    def __init__(self, context: Context, problems: list[Problem]) -> None:
        self._context = context
        self._services = services_by_name([each for each in context.outputs if each.name != OUTPUT])
        self._files: dict[str, ConfigFile] = {}
        self._processes: dict[str, BpelProcess | None] = {}
        for path in sorted(context.unit_root.rglob("[!.]*.[bB][pP][eE][lL]")):
            shown = f"{context.unit_name}/{path.relative_to(context.unit_root).as_posix()}"
            file = ConfigFile(UnitFile(path, shown), problems)
            name = file.required(file.root, "name")
            if (first := self._files.setdefault(name, file)) is not file:
                file.report(file.root, f'the pipeline "{name}" is also in {first.name}. Keep one.')

    def find(self, file: ConfigFile, element: Element, name: str) -> Pipeline | None:
        found = self._partner(file, element, name, "workflow")
        if found is None:
            return None
        return partial(_run_process, found) if isinstance(found, BpelProcess) else partial(_call_service, found)

    def _partner(
        self, file: ConfigFile, element: Element, name: str, kind: str = "partner"
    ) -> Output | BpelProcess | None:
        if name and name not in self._files and name not in self._services:
            advice = f' Add a BPEL file with <process name="{name}">, or a <consumes> with <s:output>{name}</s:output>.'
            file.report(element, f'unknown {kind} "{name}".{hint(name, [*self._files, *self._services]) or advice}')
        if name not in self._files:
            return self._services.get(name)
        if name not in self._processes:
            self._processes[name] = None
            self._processes[name] = ProcessReader(self._files[name], self._context, self._partner).read()
        elif self._processes[name] is None:
            file.report(element, f'the pipeline "{name}" would invoke itself.')
        return self._processes[name]


def _run_process(process: BpelProcess, record: Record, task_context: TaskContext) -> Record:
    return next((each for each in process.run([record], task_context) if each.id == record.id), record)


def _call_service(service: Output, record: Record, task_context: TaskContext) -> Record:
    reply = task_context.invoke(service, write_records([record]), "", Pattern.IN_OPTIONAL_OUT)
    if reply and holds_records(reply):
        adopt(read_records(reply), [record])
    return record
