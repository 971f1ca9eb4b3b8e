"""What the engines that keep groups share: a register of the open ones, and the operations that show and close them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from sidings.api import Exchange, Message, MessagePath, Pattern, Provider, Rejected, Settings, State, Step, derived_id

DEFAULT_GROUP = "default"
NAME_LIMIT = 200
SENDS_PER_STEP = 256
BYTES_PER_STEP = 8 * 2**20
"""A long backlog leaves in steps of about this much, so that memory stays flat."""
_LISTED = 100
_MOST_LISTED = 10_000


class Group(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Its fields, and those of each kind of group, are a stored format: add to them, with defaults; never rename."""

    name: str
    opened: datetime
    serial: int = 0
    """Given by the register. It tells apart the groups that have had one name."""
    messages: int = 0


GroupT = TypeVar("GroupT", bound=Group)
SettingsT = TypeVar("SettingsT", bound=Settings)


class Waiting(NamedTuple):
    what: str
    due: datetime | None


class _Totals(msgspec.Struct):
    opened: int = 0
    closed: int = 0


class Register(Generic[GroupT]):
    """The open groups in an endpoint's state, by name and by age."""

    def __init__(self, state: State, kind: type[GroupT]) -> None:
        self._state, self._kind = state, kind

    def get(self, name: str) -> GroupT | None:
        return self._state.get(("group", name), self._kind)

    def add(self, group: GroupT) -> GroupT:
        totals = self._totals()
        group.serial = totals.opened = totals.opened + 1
        self._state.put(("totals",), totals)
        self._state.put(("age", group.serial), group.name)
        self.save(group)
        return group

    def save(self, group: GroupT) -> None:
        self._state.put(("group", group.name), group)

    def remove(self, group: GroupT) -> None:
        totals = self._totals()
        totals.closed += 1
        self._state.put(("totals",), totals)
        self._state.delete(("age", group.serial))
        self._state.delete(("group", group.name))

    def count(self) -> int:
        totals = self._totals()
        return totals.opened - totals.closed

    def oldest_first(self, after: int = 0) -> Iterator[GroupT]:
        """Those whose serial is above `after`."""
        return filter(None, (self.get(name) for _, name in self._state.scan(("age",), str, after=("age", after))))

    def _totals(self) -> _Totals:
        return self._state.get(("totals",), _Totals) or _Totals()


class GroupingEngine(Provider[SettingsT], Generic[SettingsT, GroupT]):
    stateful = True
    admin_operations: tuple[str, ...] = ("groups", "close_group")
    group_class: type[GroupT]

    def waiting(self, group: GroupT) -> Waiting:
        raise NotImplementedError

    def close_now(self, group: GroupT, step: Step) -> str:
        """For an operator. Returns what became of its messages."""
        raise NotImplementedError

    def if_closed(self, group: GroupT) -> str:
        """What `close_now` would do, as a sentence."""
        return self.would_leave_by("expire") if group.messages else "Its next message begins a new group."

    def would_leave_by(self, output: str) -> str:
        if self.context.output(output):
            return f"Any message that it holds leaves by the output {output}."
        return f"Any message that it holds will be held, since the output {output} is not wired."

    def register(self, step: Step) -> Register[GroupT]:
        return Register(step.state, self.group_class)

    def order_key(self, name: str) -> str:
        return f"group:{derived_id(self.context.address.key, name)}"

    def left_by(self, output: str) -> str:
        return f"left by {output}" if self.context.output(output) else f"is held, since {output} is not wired"

    def divert(self, output: str, message: Message, why: str, step: Step) -> None:
        """Sends away the message in hand. With nowhere to go, it is held where a retry offers it again."""
        if self.context.output(output) is None:
            raise Rejected(why)
        step.send(output, message)
        step.note(f"sent to {output}: {why}")

    def administer(self, operation: str, arguments: Mapping[str, Any], step: Step) -> Any:
        register, name, limit = self.register(step), arguments.get("group"), arguments.get("limit")
        if not isinstance(name, str) and (name is not None or operation == "close_group"):
            raise Rejected('"group" must be the name of a group, as text.')
        if limit is not None and (not isinstance(limit, int) or not 0 <= limit <= _MOST_LISTED):
            raise Rejected(f'"limit" must be a whole number from 0 to {_MOST_LISTED:,}.')
        version, after = arguments.get("version"), arguments.get("after", 0)
        if not (isinstance(after, int) and 0 <= after < 2**63):
            raise Rejected('"after" must be the version of a group, as it was listed.')
        named = None if name is None else register.get(name)
        if operation == "close_group":
            if named and version not in (None, named.serial):
                step.note(outcome := "that group has ended, and another of its name is open")
                return {"closed": False, "outcome": outcome}
            outcome = self.close_now(named, step) if named else "there is no such group"
            step.note(f"an operator closed {name}: {outcome}")
            return {"closed": named is not None, "outcome": outcome}
        if name is not None:
            return {"count": int(named is not None), "groups": [self._describe(named)] if named else []}
        listed = islice(register.oldest_first(after), _LISTED if limit is None else limit)
        return {"count": register.count(), "groups": [self._describe(each) for each in listed]}

    def _describe(self, group: GroupT) -> dict[str, Any]:
        what, due = self.waiting(group)
        return {
            "group": group.name,
            "version": group.serial,
            "opened": group.opened.isoformat(),
            "messages": group.messages,
            "waits_for": what,
            "due": due and due.isoformat(),
            "if_closed": self.if_closed(group),
        }


def identifying_value(path: MessagePath, message: Message, role: str) -> str:
    """The text that says which group a message belongs to. `role` is what a refusal calls it."""
    value = path.text(message)
    if not value:
        raise Rejected(f"The message has no {role}: {path} {'selects nothing' if value is None else 'is empty'}.")
    if len(value) > NAME_LIMIT:
        raise Rejected(f"The {role} at {path} has {len(value):,} characters, and may have {NAME_LIMIT}.")
    if any(each < " " or "\ud800" <= each <= "\udfff" or each in "\ufffe\uffff" for each in value):
        raise Rejected(f"The {role} at {path} holds a line break or a control character: {value!r}.")
    return value


def refuse_calls(exchange: Exchange, engine: str) -> None:
    """Otherwise the caller would be told of a failure, though its message had been taken."""
    if exchange.pattern is Pattern.IN_OUT:
        raise Rejected(f"A {engine} gives no reply. Send the message one-way.")


def weight(message: Message) -> int:
    """About how many bytes it takes in the store."""
    beside = sum(len(each.inline) + len(each.name) + 200 for each in message.attachments)
    return len(message.content) + beside
