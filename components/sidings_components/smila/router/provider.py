"""Applies the first rule that holds for each record, and serves the blackboard to listeners."""

from __future__ import annotations

from datetime import timedelta

import msgspec

from sidings.api import Context, Exchange, Pattern, Rejected, Step, setting
from sidings_components.smila.blackboard import FETCH, RELEASE, SAVE, STORE, TICKET, VERSION, Changes, Release
from sidings_components.smila.provider import RecordProvider, own_properties, passed_on
from sidings_components.smila.records.messages import read_records
from sidings_components.smila.records.record import Record
from sidings_components.smila.router.blackboard import Blackboard
from sidings_components.smila.rulebook import Rulebook
from sidings_components.smila.settings import RuleSettings
from sidings_components.smila.task_context import OPERATION
from sidings_components.smila.tasks import LoadedRecord, TaskRun

OPERATIONS = ("ADD", "DELETE", "NONE")


class RouterSettings(RuleSettings):
    """Routes records by the rules in RouterConfig.xml, and keeps the blackboard."""

    ticket_days: int = setting(
        "How many days the blackboard keeps what a Send left out, if no listener comes for it.", default=14
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.ticket_days <= 3650:
            raise self.error("ticket_days", "ticket-days must be between 1 and 3650.")


class RecordRouter(RecordProvider[RouterSettings]):
    stateful = True

    def __init__(self, settings: RouterSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._rulebook = Rulebook("Router", settings, context)
        self.notices = self._rulebook.refuse_errors()
        self.companions = list(self._rulebook.senders.values())

    def handle(self, exchange: Exchange, step: Step) -> None:
        if exchange.operation == FETCH:
            self._fetch(exchange, step)
        elif exchange.operation == RELEASE:
            self._blackboard(step).release(_decoded_release(exchange))
        elif exchange.operation == SAVE:
            if exchange.message.environment.get(STORE) != self.context.store_id:
                raise Rejected("Only a listener that shares the router's store can change its blackboard.")
            self._blackboard(step).save(Changes.from_message(exchange.message))
        else:
            super().handle(exchange, step)

    def handle_timer(self, name: str, step: Step) -> None:
        self._blackboard(step).release(Release(ticket=name))
        step.note("a ticket expired")

    def route(self, record: Record, exchange: Exchange, step: Step) -> Record:
        headers, blackboard = exchange.message.properties, self._blackboard(step)
        operation = str(exchange.operation or headers.get(OPERATION) or "NONE")
        if operation.upper() not in OPERATIONS:
            raise Rejected(f'"{operation[:100]}" is not an operation of the router. Use ADD, DELETE or NONE.')
        properties = headers | {OPERATION: operation.upper()} | own_properties(record)

        def load(given: Record) -> LoadedRecord:
            if properties[OPERATION] != "NONE" or not given.is_bare:
                return LoadedRecord(given, exchange.id)
            if (stored := blackboard.fetch(given.id)) is None:
                return LoadedRecord(given, exchange.id, is_stored=True)
            return LoadedRecord(read_records(stored)[0], stored.properties[VERSION], is_stored=True)

        rule = self._rulebook.first_match(self._rulebook.rules, properties, f'Record "{record.id[:200]}"')
        tasks = TaskRun(self._rulebook, self.context, exchange, step, record, passed_on(properties))
        blackboard.apply(tasks.run(rule, load))
        return tasks.record

    def _fetch(self, exchange: Exchange, step: Step) -> None:
        records = read_records(exchange.message)
        if len(records) != 1:
            raise Rejected(f"{FETCH} takes one record, of which it reads the id.")
        if found := self._blackboard(step).fetch(records[0].id, str(exchange.message.properties.get(TICKET, ""))):
            step.reply(found)
        elif exchange.pattern is not Pattern.IN_OPTIONAL_OUT:
            raise Rejected(f'Record "{records[0].id[:200]}" is not on the blackboard.')

    def _blackboard(self, step: Step) -> Blackboard:
        return Blackboard(step, timedelta(days=self.settings.ticket_days))


def _decoded_release(exchange: Exchange) -> Release:
    try:
        return msgspec.json.decode(exchange.message.content, type=Release)
    except msgspec.DecodeError:
        raise Rejected(f"{RELEASE} is for listeners. Use ADD, DELETE or NONE.") from None
