"""Keeps each group's early messages in the endpoint's state, and its one deadline as a timer."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import msgspec

from sidings.api import Context, Exchange, Message, Step
from sidings_components.resequence import outbox
from sidings_components.resequence.outbox import Outbox, message_key
from sidings_components.resequence.rules import Departure, Ordering, Span
from sidings_components.resequence.settings import ResequenceSettings
from sidings_kit.groups.engine import GroupingEngine, Waiting, refuse_calls
from sidings_kit.groups.numbering import labelled

_GROUP_TIMER = "group "


class Resequencer(GroupingEngine[ResequenceSettings, Ordering]):
    group_class = Ordering

    def __init__(self, settings: ResequenceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.needs_outputs = ("out", "expire") if settings.missing_timeout else ("out",)

    def handle(self, exchange: Exchange, step: Step) -> None:
        refuse_calls(exchange, "resequencer")
        settings, message, register = self.settings, exchange.message, self.register(step)
        name, number = settings.group_of(message), settings.number_of(message)
        start = settings.start if settings.has_fixed_start else None
        group = register.get(name) or Ordering(name=name, opened=step.now, start=start, next=start, end=settings.end)
        if output_and_cause := self._refusal(group, number, step):
            output, cause = output_and_cause
            message = labelled(message, name, number, is_first=number == group.start, is_last=number == group.end)
            return self._turn_away(output, message, f'Number {number} of the group "{name}" {cause}.', group, step)

        if not group.serial:
            register.add(group)
        is_first = group.next is None and settings.start_when is not None and settings.start_when.is_true(message)
        before = group.wait, group.next
        step.state.put(message_key(group.serial, number), message)
        stored = partial(_stored_from, step, group)
        departures = group.arrive(number, stored, is_first=is_first, is_last=settings.says_last(message))
        step.note(f"number {number} of {name}" + ("" if group.has_passed(number) else f" waits for {_awaited(group)}"))
        return self._move_on(group, departures, step, restart=before != (group.wait, group.next) or not group.due)

    def handle_timer(self, name: str, step: Step) -> None:
        if name == outbox.TIMER:
            return Outbox(step, self.order_key).carry_on()
        group = self.register(step).get(name.removeprefix(_GROUP_TIMER))
        assert group
        stored = partial(_stored_from, step, group)
        if not group.messages:
            step.note(f"{group.name} ended: nothing more came")
            return self._forget(group, step)
        if group.wait == "start" and self.settings.start_wait:
            step.note(f"{group.name} starts at {group.lowest}")
            return self._move_on(group, group.start_at_lowest(stored), step)
        step.note(f"{group.name} gave up waiting for {_awaited(group)}")
        for gap in group.gaps(stored):
            _remember_gap(gap, group, step)
        return self._move_on(group, group.give_up(), step)

    def waiting(self, group: Ordering) -> Waiting:
        return Waiting(_awaited(group), group.due)

    def close_now(self, group: Ordering, step: Step) -> str:
        waiting = group.messages
        Outbox(step, self.order_key).add(group, group.give_up())
        self._forget(group, step)
        if waiting:
            return f"what waited ({waiting:,}) {self.left_by('expire')}"
        return "its next message begins a new sequence"

    def _refusal(self, group: Ordering, number: int, step: Step) -> tuple[str, str] | None:
        """The output for a message that cannot join, and the cause. A late one is struck off as missing."""
        if cause := group.outside(number):
            return "failure", cause
        if group.has_passed(number):
            is_late = _strike_off(number, group, step)
            return ("missing", "came after it was given up") if is_late else ("failure", "has come before")
        if group.may_hold(number) and step.state.get(message_key(group.serial, number), msgspec.Raw) is not None:
            return "failure", "has come before"
        return None

    def _turn_away(self, output: str, message: Message, why: str, group: Ordering, step: Step) -> None:
        if output == "failure":
            return self.divert(output, message.with_environment({"Sequence/Failure": why}), why, step)
        # Held or not, it has come: the group must not wait for it any longer.
        step.send(output, message, order_key="", why=why)
        step.note(why)
        return self._move_on(group, [], step, restart=False)

    def _move_on(self, group: Ordering, departures: list[Departure], step: Step, *, restart: bool = True) -> None:
        if departures:
            Outbox(step, self.order_key).add(group, departures)
        if group.is_finished:
            return self._forget(group, step)
        if restart and (patience := self._patience(group)):
            group.due = step.now + patience
            step.set_timer(_GROUP_TIMER + group.name, group.due)
        elif restart and group.due:
            group.due = None
            step.cancel_timer(_GROUP_TIMER + group.name)
        return self.register(step).save(group)

    def _patience(self, group: Ordering) -> timedelta | None:
        settings = self.settings
        return {
            "start": settings.start_wait or settings.missing_timeout,
            "gap": settings.missing_timeout,
            "late": settings.late_timeout,
            "idle": settings.end_idle,
        }[group.wait]

    def _forget(self, group: Ordering, step: Step) -> None:
        self.register(step).remove(group)
        if group.due:
            step.cancel_timer(_GROUP_TIMER + group.name)
        for key, _ in step.state.scan(("gap", group.serial), int) if group.skipped else ():
            step.state.delete(key)


def _awaited(group: Ordering) -> str:
    if group.next is None:
        return "its first message"
    if group.has_ended:
        return "the numbers that it gave up"
    span = Span(group.next, group.lowest - 1 if group.messages else group.next)
    return f"number {span}" if span.size == 1 else f"numbers {span}"


def _stored_from(step: Step, group: Ordering, number: int) -> Iterator[int]:
    after = message_key(group.serial, number - 1)
    return (int(key[-1]) for key, _ in step.state.scan(after[:-1], msgspec.Raw, after=after))


def _remember_gap(gap: Span, group: Ordering, step: Step) -> None:
    if gap.size > 0:
        step.state.put(("gap", group.serial, gap.high), gap.low)


def _strike_off(number: int, group: Ordering, step: Step) -> bool:
    """False if the number is in no gap."""
    gaps = step.state.scan(("gap", group.serial), int, after=("gap", group.serial, number - 1)) if group.skipped else ()
    for key, low in gaps:
        if low > number:
            break
        step.state.delete(key)
        _remember_gap(Span(low, number - 1), group, step)
        _remember_gap(Span(number + 1, int(key[-1])), group, step)
        group.skipped -= 1
        return True
    return False
