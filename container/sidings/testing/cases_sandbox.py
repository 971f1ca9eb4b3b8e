"""The closed world in which a case runs: scratch folders and databases, embedded queues, and stand-ins."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from sidings.admin.deploying import spellings
from sidings.api import (
    Address,
    Consumer,
    Exchange,
    Fault,
    Message,
    MessagePath,
    Outage,
    OutcomeUnknown,
    Pattern,
    Rejected,
    Step,
    derived_id,
)
from sidings.descriptors.jbi import Component
from sidings.descriptors.settings import SettingField
from sidings.descriptors.surroundings import Surroundings
from sidings.testing.cases_file import Line
from sidings.testing.cases_matching import media_type_of

_DATABASE = re.compile(r"jdbc:|(sqlite|postgres|postgresql|mysql|mariadb)(\+\w+)?:/", re.IGNORECASE)


def message_of(line: Line) -> Message:
    content = line.body or b""
    return Message(content, line.options.get("type") or media_type_of(content), dict(line.headers))


class StandIn:
    """Takes the place of one service. The latest of its `rules` that fits a request says what it does."""

    def __init__(self, address: Address, *, passes_on: bool = False) -> None:
        self.address = address
        self.rules: list[Line] = []
        self.received: deque[Exchange] = deque()
        self._passes_on = passes_on

    def handle(self, exchange: Exchange, step: Step) -> None:
        request = exchange.message
        rule = next((each for each in reversed(self.rules) if _fits(each, request)), None)
        behaviour = rule.options.get("as", "reply") if rule else ""
        if behaviour == "outage":
            raise Outage(f"The stand-in for {self.address} is down.")
        self.received.append(exchange)
        if rule is None:
            if exchange.pattern is Pattern.IN_OUT:
                raise Rejected(f"No stand-in replies for {self.address}. Add a line: stand-in {self.address}")
        elif behaviour == "silence":
            if not exchange.reply_to:
                raise OutcomeUnknown(f"The stand-in for {self.address} did not answer: outcome unknown.")
            step.defer()
        else:
            self._answer(rule, request, step)

    def _answer(self, rule: Line, request: Message, step: Step) -> None:
        reply = request.with_properties(dict(rule.headers))
        if rule.body is not None:
            reply = Message(rule.body, message_of(rule).media_type, reply.properties, reply.environment)
        if rule.options.get("as") == "fault":
            raise Fault(reply)
        (step.respond if self._passes_on else step.reply)(reply)


def _fits(rule: Line, request: Message) -> bool:
    return "when" not in rule.options or MessagePath(rule.options["when"]).xpath_boolean(request)


class Sandbox(Surroundings):
    def __init__(self, root: Path, placeholders: Mapping[str, str], replaced: Collection[str]) -> None:
        """`replaced` names the services that the case gives stand-ins, beside those that lead outside."""
        self.environment = {}
        self.root = root
        self.stand_ins: dict[str, StandIn] = {}
        self.databases: dict[str, str] = {}
        """The URL in use for each that a setting gave."""
        self._named = set(placeholders.values())
        self._replaced = set(replaced)

    def place(self, path: str) -> Path:
        """Where a folder or file lies for the case. No path leads out."""
        return self.root / "files" / posixpath.normpath("/" + path.replace("\\", "/")).lstrip("/")

    def setting(self, declared: SettingField, text: str) -> str:
        name = declared.names[0]
        if declared.is_unset_in_cases:
            return ""
        if declared.type is Path:
            place = self.place(text)
            (place if name.endswith(("folder", "directory")) else place.parent).mkdir(parents=True, exist_ok=True)
            return str(place)
        if "database" in declared.names or _DATABASE.match(text):
            is_real = text in self._named and "://" in text and "sqlite" not in text.partition("/")[0].lower()
            return self.databases.setdefault(text, text if is_real else f"sqlite:///{self.root / derived_id(text)}.db")
        return text

    def endpoint(self, component: Component, endpoint: Any) -> Any:
        """The object stays, since its component may check it with others, and only what it does is replaced."""
        address = endpoint.context.address
        leads_out = component.is_binding and not component.is_confined
        if not (leads_out or self._replaced & spellings(address)):
            return endpoint
        endpoint.open = endpoint.close = endpoint.start = endpoint.stop = endpoint.poll = lambda: None
        if not isinstance(endpoint, Consumer):
            stand_in = StandIn(address, passes_on=endpoint.context.output("out") is not None)
            endpoint.handle = self.stand_ins.setdefault(address.key, stand_in).handle
        return endpoint
