"""Runs a rule's tasks on one record, and gathers what they change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from sidings.api import Context, Exchange, Message, Outage, Rejected, Step, derived_id
from sidings_components.smila.blackboard import TICKET, VERSION, Changes, PendingSend
from sidings_components.smila.filters import Filter
from sidings_components.smila.records.messages import write_records
from sidings_components.smila.records.record import Record
from sidings_components.smila.rules import Process, Rule, Send, Synchronize
from sidings_components.smila.task_context import OPERATION, TaskContext

if TYPE_CHECKING:
    from sidings_components.smila.rulebook import Rulebook


class LoadedRecord(NamedTuple):
    """A record after it has met the blackboard."""

    record: Record
    version: str
    basis: str | None = None
    is_stored: bool = False
    """The blackboard has it just so, and needs to hear only of changes."""


class TaskRun:
    def __init__(
        self,
        rulebook: Rulebook,
        context: Context,
        exchange: Exchange,
        step: Step,
        record: Record,
        properties: dict[str, Any],
    ) -> None:
        self.record = record
        self._rulebook = rulebook
        self._task_context = TaskContext(context, step, dict(properties), exchange.message.environment)
        self._changes = Changes(exchange=exchange.id, record_id=record.id, sends=self._task_context.sends)
        self._loaded: LoadedRecord | None = None
        self._filter: Filter | None = None

    def run(self, rule: Rule, load: Callable[[Record], LoadedRecord]) -> Changes:
        place = f'Record "{self.record.id[:200]}", rule "{rule.name}"'
        try:
            if rule.synchronizes:
                self._load(load)
            for task in rule.tasks:
                if isinstance(task, Synchronize):
                    self._load(load)
                    self._filter = self._rulebook.filters.get(task.filter)
                elif isinstance(task, Process):
                    self._process(task)
                else:
                    self._send(task)
            self._store()
        except (Rejected, Outage) as error:
            error.args = (f"{place}: {error}",)
            raise
        except Exception as error:
            error.add_note(place)
            raise
        self._task_context.step.note(place)
        return self._changes

    @property
    def _view(self) -> Record:
        """What `Synchronize` lets the tasks after it see."""
        return self._filter.apply(self.record) if self._filter else self.record

    def _load(self, load: Callable[[Record], LoadedRecord]) -> None:
        if self._loaded is None:
            self._loaded = load(self.record)
            self.record = self._loaded.record
            self._task_context.properties.pop(TICKET, None)
            self._task_context.properties[VERSION] = self._loaded.version

    def _process(self, task: Process) -> None:
        before = self._view
        after = self._rulebook.pipelines[task.workflow](before.copy(), self._task_context)
        if after.id != before.id:
            raise Rejected(f"{task.workflow} changed the record's id. Have it return a new record instead.")
        if self._filter or after.form is not before.form:
            after = self.record.with_changes(before, after)
        self.record = after

    def _send(self, task: Send) -> None:
        sent = self._rulebook.filters[task.filter].apply(self._view) if task.filter else self._view
        if task.with_attachments:
            sent = replace(sent, attachments=self.record.attachments)
        # A broker carries no attachments. With no blackboard either, the queue component holds the message.
        with_files = task.with_attachments and (self._rulebook.is_embedded(task.queue) or not self._loaded)
        message = write_records([sent], with_files=with_files)
        properties = dict(self._task_context.properties)
        if self._leaves_out(message, sent):
            if self._loaded:
                properties[TICKET] = derived_id(self._changes.exchange, self.record.id, len(self._changes.tickets))
                self._changes.tickets[properties[TICKET]] = write_records([self.record])
            elif TICKET not in properties:
                properties.pop(VERSION, None)
        output = self._rulebook.queue_output(task.queue)
        self._task_context.sends.append(
            PendingSend(output.address, message.with_properties(properties | task.properties))
        )

    def _leaves_out(self, message: Message, sent: Record) -> bool:
        if message.attachments != self.record.files:
            return True
        # A name that stands for no attachment is not worth a ticket.
        whole = replace(self.record, attachments=sent.attachments)
        return sent is not self.record and message.content != write_records([whole]).content

    def _store(self) -> None:
        if (loaded := self._loaded) is None:
            return
        changes = self._changes
        changes.version, changes.basis = loaded.version, loaded.basis
        if self._task_context.properties.get(OPERATION) == "DELETE":
            changes.deletes = not loaded.is_stored
        elif not loaded.is_stored:
            changes.record = write_records([self.record])
        elif self.record is not loaded.record:
            written = write_records([self.record])
            changes.record = written if written != write_records([loaded.record]) else None
