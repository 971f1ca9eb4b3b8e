"""The rules of a router or a listener, in both of SMILA's dialects."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sidings.api import Element, Selector, local_name
from sidings_components.smila.config_file import ConfigFile

Role = Literal["Router", "Listener"]
THREAD_LIMIT = 256
BLOCK_LIMIT = 1000


class BrokerQueue(NamedTuple):
    broker: str
    name: str

    def __str__(self) -> str:
        return f"{self.broker}/{self.name}"


@dataclass(frozen=True)
class Synchronize:
    element: Element
    filter: str


@dataclass(frozen=True)
class Process:
    element: Element
    workflow: str


@dataclass(frozen=True)
class Send:
    element: Element
    queue: BrokerQueue
    filter: str
    persistent: bool
    with_attachments: bool
    properties: dict[str, str]


@dataclass(frozen=True)
class RuleSource:
    element: Element
    queue: BrokerQueue
    block_size: int


@dataclass
class Rule:
    element: Element
    name: str
    condition: Selector
    source: RuleSource | None = None
    threads: int = 1
    synchronizes: bool = False
    """Uses the blackboard before its first task, as rules of the later dialect do unless told not to."""
    initially_set: bool = False
    tasks: list[Synchronize | Process | Send] = field(default_factory=list)


def read_rules(file: ConfigFile, role: Role) -> list[Rule]:
    file.expect_root(f"{role}Config", f"QueueWorker{role}Config")
    seen: dict[str, int | None] = {}
    rules = [_rule(file, element, role, seen) for element in file.children(file.root, ["Rule"])]
    if not rules:
        file.report(file.root, "there is no <Rule>, so every record will be held.", notice=True)
    if waiting := next((rule for rule in rules if rule.element.get("WaitMessageTimeout")), None):
        file.report(waiting.element, "WaitMessageTimeout only tunes Java, and has no effect here.", notice=True)

    taking_all: dict[BrokerQueue | None, Rule] = {}
    for rule in rules:
        queue = rule.source.queue if rule.source else None
        if earlier := taking_all.get(queue):
            text = f'this rule is never used, as "{earlier.name}" before it takes every record.'
            file.report(rule.element, text, notice=True)
        elif not rule.condition.source:
            taking_all[queue] = rule
    return rules


def _rule(file: ConfigFile, element: Element, role: Role, seen: dict[str, int | None]) -> Rule:
    listens = role == "Listener"
    children = file.children(
        element,
        ["Condition", "Task", *(["Source"] if listens else [])],
        ["Name", *(["Threads", "Workers", "WaitMessageTimeout", "MaxMessageBlockSize"] if listens else [])],
    )
    rule = Rule(element, file.unique(element, "Name", seen), _condition(file, file.one(element, children, "Condition")))
    if listens:
        threads = "Workers" if "Workers" in element.attrib else "Threads"
        rule.threads = file.number(element, threads, least=1, most=THREAD_LIMIT)
        block_size = file.number(element, "MaxMessageBlockSize", least=1, most=BLOCK_LIMIT)
        if (source := file.one(element, children, "Source")) is not None:
            file.children(source, [], ["BrokerId", "Queue"])
            rule.source = RuleSource(source, _queue(file, source), block_size)
    if (task := file.one(element, children, "Task")) is not None:
        attributes = ["BlackboardSync", *(["InitiallySet"] if listens else [])]
        tasks = file.children(task, ["Synchronize", "Fetch", "Process", "Send"], attributes)
        rule.tasks = [_task(file, each) for each in tasks]
        rule.synchronizes = file.flag(task, "BlackboardSync", local_name(file.root).startswith("QueueWorker"))
        rule.initially_set = file.flag(task, "InitiallySet", False)
    return rule


def _condition(file: ConfigFile, element: Element | None) -> Selector:
    if element is not None:
        try:
            return Selector(file.text(element), missing_is_value=True)
        except ValueError as error:
            file.report(element, f"the condition is not usable. {error}")
    return Selector("FALSE")


def _queue(file: ConfigFile, element: Element) -> BrokerQueue:
    return BrokerQueue(file.required(element, "BrokerId"), file.required(element, "Queue"))


def _task(file: ConfigFile, element: Element) -> Synchronize | Process | Send:
    if local_name(element) == "Process":
        file.children(element, [], ["Workflow"])
        return Process(element, file.required(element, "Workflow"))
    if local_name(element) != "Send":
        file.children(element, [], ["Filter"])
        return Synchronize(element, element.get("Filter", "").strip())
    attributes = ["BrokerId", "Queue", "RecordFilter", "PersistentDelivery", "WithAttachments"]
    seen: dict[str, int | None] = {}
    return Send(
        element,
        _queue(file, element),
        element.get("RecordFilter", "").strip(),
        file.flag(element, "PersistentDelivery", True),
        file.flag(element, "WithAttachments", False),
        {
            file.unique(each, "Name", seen): file.text(each, ["Name"])
            for each in file.children(element, ["SetProperty"], attributes)
        },
    )
