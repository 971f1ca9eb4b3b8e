"""A unit's rules, with every broker, filter and pipeline that they name found and checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from sidings.api import Companion, Context, DescriptorError, Output, Problem, Rejected, UnitFile
from sidings_components.smila.brokers import Brokers, read_connections
from sidings_components.smila.config_file import ConfigFile, hint
from sidings_components.smila.filters import read_filters
from sidings_components.smila.pipelines import Pipeline, Pipelines
from sidings_components.smila.rules import BrokerQueue, Process, Role, Rule, Send, read_rules
from sidings_components.smila.settings import RuleSettings

_CONNECTION_FILES = ("QueueWorkerConnectionConfig.xml", "ConnectionsConfig.xml")
_SHOWN_PROPERTIES = 12


class Rulebook:
    """Add what else is wrong to `file`, then call `refuse_errors`."""

    def __init__(self, role: Role, settings: RuleSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._problems: list[Problem] = []
        file = self._open("rules", f"{role}Config.xml", f"QueueWorker{role}Config.xml")
        if file is None:
            raise settings.error("rules", f'the unit has no {role}Config.xml. Add it, or name another file in "rules".')
        self.file = file
        self.rules = read_rules(file, role)
        filters, connections = self._open("filters", "RecordFilters.xml"), self._open("connections", *_CONNECTION_FILES)
        self.filters = read_filters(filters) if filters else {}
        self.brokers = Brokers(settings.broker, read_connections(connections) if connections else {}, context)
        self.pipelines: dict[str, Pipeline] = {}
        self.senders: dict[BrokerQueue, Companion] = {}

        pipelines = Pipelines(context, self._problems)
        advice = f" Add it to {filters.name}." if filters else " The unit has no RecordFilters.xml."
        for task in (task for rule in self.rules for task in rule.tasks):
            if isinstance(task, Process):
                if pipeline := pipelines.find(file, task.element, task.workflow):
                    self.pipelines[task.workflow] = pipeline
            elif task.filter and task.filter not in self.filters:
                file.report(task.element, f'unknown filter "{task.filter}".{hint(task.filter, self.filters) or advice}')
            if isinstance(task, Send):
                self._add_sender(task)

    def refuse_errors(self) -> list[Problem]:
        """Returns the notices."""
        problems = sorted(self._problems, key=lambda each: (each.file, each.line or 0))
        if not all(each.notice for each in problems):
            raise DescriptorError(*problems)
        return problems

    def queue_output(self, queue: BrokerQueue) -> Output:
        output = self._context.output(self.senders[queue].name)
        assert output is not None
        return output

    def is_embedded(self, queue: BrokerQueue) -> bool:
        return not self.senders[queue].settings["broker"]

    def first_match(self, rules: Iterable[Rule], properties: Mapping[str, Any], subject: str) -> Rule:
        if rule := next((each for each in rules if each.condition.matches(properties)), None):
            return rule
        # Only these values are shown: another header may be a secret.
        tested = [
            f"{name}={value!r:.100}"
            for name, value in properties.items()
            if name in ("Operation", "DataSourceID") or any(name in each.condition.source for each in self.rules)
        ]
        shown = ", ".join(tested[:_SHOWN_PROPERTIES]) or "no property that they test"
        raise Rejected(f"{subject} matches no rule of {self.file.name}. It has {shown}.")

    def _add_sender(self, task: Send) -> None:
        # One endpoint for each queue keeps a record's messages in order, so one persistent Send makes them all so.
        broker = self.brokers.find(self.file, task.element, task.queue.broker)
        earlier = self.senders.get(task.queue)
        persistent = task.persistent or (earlier is not None and earlier.settings["persistent"] == "true")
        settings = broker | {"name": task.queue.name, "persistent": str(persistent).lower()}
        self.senders[task.queue] = Companion("queue", f"to/{task.queue}", settings)
        if task.with_attachments and not self.is_embedded(task.queue):
            text = "a broker carries no attachments, so they reach only a listener that uses the blackboard."
            self.file.report(task.element, text, notice=True)

    def _open(self, setting: str, *usual_names: str) -> ConfigFile | None:
        context = self._context
        found = [
            UnitFile(context.unit_root / name, f"{context.unit_name}/{name}")
            for name in usual_names
            if (context.unit_root / name).is_file()
        ]
        given: UnitFile | None = getattr(self._settings, setting)
        if given is None and len(found) > 1:
            raise self._settings.error(setting, f'the unit has {" and ".join(usual_names)}. Name one in "{setting}".')
        file = given or next(iter(found), None)
        return ConfigFile(file, self._problems) if file else None
