"""A number is given in the commit that sends its message on, so none is skipped or given twice."""

from __future__ import annotations

from datetime import datetime

from sidings.api import Exchange, Message, MessagePath, Pattern, Rejected, Step, setting
from sidings_kit.groups.engine import Group, GroupingEngine, Waiting
from sidings_kit.groups.numbering import LARGEST, NumberingSettings, labelled, whole_number

_OVERRIDE = MessagePath("$LocalEnvironment/Sequence/StartOfSequenceNumber")


class SequenceSettings(NumberingSettings):
    """Numbers the messages of each group, with no gap or repeat."""

    number_path: MessagePath = setting("Where to write the number: in the body, a header or the environment.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.number_path.writable:
            raise self.error("number_path", f"{self.number_path} cannot be written to. Name one place, as in /doc/seq.")


class Sequence(Group):
    next: int
    due: datetime | None = None


class Sequencer(GroupingEngine[SequenceSettings, Sequence]):
    group_class = Sequence
    needs_outputs = ("out",)

    def handle(self, exchange: Exchange, step: Step) -> None:
        settings, message, register = self.settings, exchange.message, self.register(step)
        name = settings.group_of(message)
        group = register.get(name) or register.add(Sequence(name=name, opened=step.now, next=self._start(message)))
        number = group.next
        numbered = labelled(
            settings.number_path.set(message, number), name, number, is_first=not group.messages, is_last=False
        )
        # The flag may look at the number.
        is_last = settings.says_last(numbered) or number >= (LARGEST if settings.end is None else settings.end)
        numbered = numbered.with_environment({"Sequence/End": is_last})

        if is_last:
            self.close_now(group, step)
        else:
            group.next, group.messages = number + 1, group.messages + 1
            self._wait(group, step)
        if self.context.output("out") or exchange.pattern is not Pattern.IN_OUT:
            step.send("out", numbered, order_key=self.order_key(name), strict=True)
        step.reply(numbered)
        step.note(f"number {number} of {name}{', its last' if is_last else ''}")

    def handle_timer(self, name: str, step: Step) -> None:
        if group := self.register(step).get(name.removeprefix("idle ")):
            self.close_now(group, step)
            step.note(f"{group.name} ended: it was idle")

    def waiting(self, group: Sequence) -> Waiting:
        return Waiting(f"a message to give the number {group.next}", group.due)

    def if_closed(self, group: Sequence) -> str:
        return "Its next message begins a new sequence."

    def close_now(self, group: Sequence, step: Step) -> str:
        self.register(step).remove(group)
        if group.due:
            step.cancel_timer(f"idle {group.name}")
        return "its next message begins a new sequence"

    def _wait(self, group: Sequence, step: Step) -> None:
        if self.settings.end_idle:
            group.due = step.now + self.settings.end_idle
            step.set_timer(f"idle {group.name}", group.due)
        elif group.due:
            group.due = None
            step.cancel_timer(f"idle {group.name}")
        self.register(step).save(group)

    def _start(self, message: Message) -> int:
        override, end = _OVERRIDE.text(message), self.settings.end
        start = self.settings.start if override is None else whole_number(override, _OVERRIDE)
        if end is not None and start > end:
            raise Rejected(f"{_OVERRIDE} is {start}, which is past the end, {end}.")
        return start
