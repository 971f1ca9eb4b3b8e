"""Reads the queues that the rules name, and applies the first rule that holds for each message."""

from __future__ import annotations

from collections import defaultdict
from threading import Semaphore

from sidings.api import Companion, Context, Exchange, Step
from sidings_components.smila.blackboard import OUTPUT
from sidings_components.smila.listener.blackboard import HOW_TO_WIRE, BlackboardVisit
from sidings_components.smila.provider import RecordProvider, own_properties, passed_on
from sidings_components.smila.records.record import Record
from sidings_components.smila.rulebook import Rulebook
from sidings_components.smila.rules import THREAD_LIMIT, Rule, RuleSource, Synchronize
from sidings_components.smila.settings import RuleSettings
from sidings_components.smila.task_context import OPERATION
from sidings_components.smila.tasks import TaskRun

# Begins the operation with which a queue's reader feeds the listener. Waiting exchanges store it.
_FROM = "from/"


class ListenerSettings(RuleSettings):
    """Applies the rules in ListenerConfig.xml to the records on the queues that they name."""


class Listener(RecordProvider[ListenerSettings]):
    def __init__(self, settings: ListenerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._rulebook = rulebook = Rulebook("Listener", settings, context)
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        sources: dict[str, list[RuleSource]] = defaultdict(list)
        for rule in rulebook.rules:
            if rule.source:
                self._rules[f"{_FROM}{rule.source.queue}"].append(rule)
                sources[f"{_FROM}{rule.source.queue}"].append(rule.source)
        self.companions = [*rulebook.senders.values(), *self._readers(sources)]
        if context.output(OUTPUT) is None:
            self._report_missing_blackboard()
        self.notices = rulebook.refuse_errors()
        self.workers = max(min(sum(rule.threads for rule in rulebook.rules), THREAD_LIMIT), 1)
        self._threads = {rule.name: Semaphore(rule.threads) for rule in rulebook.rules}

    def route(self, record: Record, exchange: Exchange, step: Step) -> Record:
        properties = own_properties(record) | exchange.message.properties
        subject, rules = f'Record "{record.id[:200]}"', self._rulebook.rules
        if exchange.operation.startswith(_FROM):
            subject += f" from {exchange.operation.removeprefix(_FROM)}"
            rules = self._rules.get(exchange.operation, [])
        elif exchange.operation:
            properties[OPERATION] = exchange.operation
        rule = self._rulebook.first_match(rules, properties, subject)
        visit = BlackboardVisit(self.context, exchange, step, rule.initially_set)
        tasks = TaskRun(self._rulebook, self.context, exchange, step, record, passed_on(properties))
        with self._threads[rule.name]:
            changes = tasks.run(rule, visit.load)
        visit.commit(changes)
        return tasks.record

    def _readers(self, sources: dict[str, list[RuleSource]]) -> list[Companion]:
        """One for each queue, whatever the number of its rules, so that the queue's order is kept."""
        file, readers = self._rulebook.file, []
        places: dict[tuple[str, str], str] = {}
        for operation, same_queue in sources.items():
            first = same_queue[0]
            broker = self._rulebook.brokers.find(file, first.element, first.queue.broker)
            if (
                other := places.setdefault((broker["broker"], first.queue.name), first.queue.broker)
            ) != first.queue.broker:
                file.report(
                    first.element, f'this is the same queue as that of the broker "{other}". Use one id for it.'
                )
            size = max(each.block_size for each in same_queue)
            readers.append(
                Companion("queue", operation, broker | {"name": first.queue.name, "batch-size": str(size)}, operation)
            )
        return readers

    def _report_missing_blackboard(self) -> None:
        file, rules = self._rulebook.file, self._rulebook.rules
        for task in (task for rule in rules for task in rule.tasks if isinstance(task, Synchronize)):
            file.report(task.element, f"this task needs the blackboard. {HOW_TO_WIRE}")
        if rule := next((each for each in rules if each.synchronizes), None):
            text = f"no blackboard is wired, so records are taken as they come, and none is stored. {HOW_TO_WIRE}"
            file.report(rule.element, text, notice=True)
