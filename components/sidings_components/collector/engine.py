"""Keeps collections in the endpoint's state, and sends each as the rules close it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sidings.api import Answer, Context, Exchange, Key, Message, Pattern, Rejected, Step, suggestion
from sidings_components.collector import document, rules
from sidings_components.collector.rules import SIZE_LIMIT, Gate, Gathering, Line
from sidings_components.collector.settings import CONTROL, CollectorSettings, Input
from sidings_kit.groups.engine import (
    BYTES_PER_STEP,
    SENDS_PER_STEP,
    GroupingEngine,
    Waiting,
    refuse_calls,
    weight,
)

# Timers that are due together fire in the order of their names, so a timeout wins over an expiry.
_TIMEOUT, _EXPIRY, _RELEASE = "a-timeout", "b-expiry", "release"


class Collector(GroupingEngine[CollectorSettings, Gathering]):
    group_class = Gathering

    def __init__(self, settings: CollectorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._inputs = {each.name: each for each in settings.input}
        self.operations = [*self._inputs, CONTROL]
        self.needs_outputs = ("out", "expire") if settings.expiry else ("out",)

    def handle(self, exchange: Exchange, step: Step) -> None:
        refuse_calls(exchange, "collector")
        if exchange.operation == CONTROL:
            return self._control(step)
        source = self._input_for(exchange.operation)
        correlation = source.correlation_of(exchange.message)
        member = document.as_member(source.name, exchange.message)
        gathering = self._taker(source.name, correlation, weight(member), step)
        gathering.take(source.name, weight(member))
        step.state.put(("member", gathering.serial, gathering.messages), member)
        step.note(f"joined the collection {gathering.name} as {source.name}")
        slot = gathering.slots[source.name]
        if slot.seconds and slot.count == 1:
            slot.due = step.now + timedelta(seconds=slot.seconds)
            step.set_timer(_timer(_TIMEOUT, gathering, source.name), slot.due)
        return self._settle(gathering, step)

    def handle_timer(self, name: str, step: Step) -> None:
        if name == _RELEASE:
            return self._release(step)
        kind, _, input_name, group = name.split(" ", 3)
        gathering = self.register(step).get(group)
        assert gathering
        if kind == _EXPIRY:
            return self._send(gathering, "expired", step)
        slot = gathering.slots[input_name]
        slot.satisfied_by = slot.satisfied_by or "timeout"
        return self._settle(gathering, step)

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        collection = step.state.get(("sent", answer.tag), Message)
        step.state.delete(("sent", answer.tag))
        if collection and answer.failure:
            caught = collection.with_environment({"Collection/Failure": answer.failure})
            step.send("catch", caught, why=answer.failure)
            step.note(f"sent to catch: {answer.failure}")

    def waiting(self, group: Gathering) -> Waiting:
        return group.waiting()

    def if_closed(self, group: Gathering) -> str:
        is_complete = all(slot.satisfied_by or slot.may_end_early for slot in group.slots.values())
        return self.would_leave_by("out" if is_complete else "expire")

    def close_now(self, group: Gathering, step: Step) -> str:
        for slot in group.slots.values():
            if slot.may_end_early and not slot.satisfied_by:
                slot.satisfied_by = "closed"
        self._send(group, "closed" if group.missing else group.reason, step)
        if group.missing:
            return f"it lacked {', '.join(group.missing)}, and {self.left_by('expire')}"
        return f"it {self.left_by('out')}"

    def _input_for(self, operation: str) -> Input:
        if not operation and len(self._inputs) == 1:
            return self.settings.input[0]
        if operation not in self._inputs:
            unknown = f'The collector has no input "{operation}".{suggestion(operation, self._inputs)}'
            cause = unknown if operation else "The message has no operation, by which to choose an input."
            raise Rejected(f"{cause} Send with one of these operations: {', '.join(self._inputs)}.")
        return self._inputs[operation]

    def _at(self, step: Step, correlation: str, place: int) -> Gathering | None:
        return self.register(step).get(rules.name_at(correlation, place))

    def _taker(self, input_name: str, correlation: str, size: int, step: Step) -> Gathering:
        line = step.state.get(_line_key(correlation), Line) or Line()
        gathering = line.taker(input_name, partial(self._at, step, correlation))
        if (gathering.size if gathering else 0) + size > SIZE_LIMIT:
            if not (gathering and gathering.slots[input_name].may_end_early):
                raise Rejected(
                    f"With this message its collection would hold more than {round(SIZE_LIMIT / 2**20)} MiB. "
                    "Send large content as an attachment."
                )
            gathering.slots[input_name].satisfied_by = "full"
            self._settle(gathering, step)
            return self._taker(input_name, correlation, size, step)
        if gathering is None:
            gathering = self.register(step).add(rules.begin(self.settings, correlation, line.end, step.now))
            line.end += 1
            if gathering.expires:
                step.set_timer(_timer(_EXPIRY, gathering), gathering.expires)
        step.state.put(_line_key(correlation), line)
        return gathering

    def _settle(self, gathering: Gathering, step: Step) -> None:
        """Keeps a collection that has changed, or sends it on its way."""
        if gathering.missing:
            return self.register(step).save(gathering)
        gate = self._gate(step)
        if self.settings.coordination == "disabled" and not gate.turns:
            return self._send(gathering, gathering.reason, step)
        self._cancel_timers(gathering, step)
        gathering.turn = gate.turns = gate.turns + 1
        self.register(step).save(gathering)
        step.state.put(("turn", gathering.turn), gathering.name)
        # Disabled here, it was on before a redeploy: those that still wait go first.
        passes = gate.is_ajar or self.settings.coordination == "disabled"
        step.state.put(("gate",), Gate(gate.turns, gate.turns) if passes else gate)
        return self._release(step) if passes else None

    def _control(self, step: Step) -> None:
        gate = self._gate(step)
        if self.settings.coordination != "first":
            gate.released = gate.turns
        elif waiting := next(step.state.scan(("turn",), str, after=("turn", gate.released)), None):
            gate.released = int(waiting[0][1])
        else:
            gate.is_ajar = True
        step.state.put(("gate",), gate)
        self._release(step)

    def _release(self, step: Step) -> None:
        released, messages, size = self._gate(step).released, 0, 0
        for _, name in step.state.scan(("turn",), str):
            gathering = self.register(step).get(name)
            if gathering is None or gathering.turn > released:
                break
            if messages >= SENDS_PER_STEP or size >= BYTES_PER_STEP:
                return step.set_timer(_RELEASE, step.now)
            self._send(gathering, gathering.reason, step)
            messages, size = messages + gathering.messages, size + gathering.size
        return None

    def _gate(self, step: Step) -> Gate:
        return step.state.get(("gate",), Gate) or Gate()

    def _send(self, gathering: Gathering, reason: str, step: Step) -> None:
        about = {
            "name": self.settings.collection_name.replace("*", gathering.correlation),
            "correlation": gathering.correlation,
            "reason": reason,
            "missing": " ".join(gathering.missing),
        }
        collection = document.compose(about, self._take_members(gathering, step))
        self._forget(gathering, step)
        output, summary = "out", f"The collection {gathering.name} is complete."
        if gathering.missing:
            ending = "expired" if reason == "expired" else "was closed"
            output, summary = "expire", f"The collection {gathering.name} {ending} without {gathering.waiting().what}."
        step.note(summary)
        if (wired := self.context.output(output)) and self.context.output("catch"):
            step.state.put(("sent", gathering.serial), collection)
            step.ask(replace(wired, pattern=Pattern.ROBUST_IN_ONLY), collection, tag=gathering.serial)
        else:
            step.send(output, collection, order_key=self.order_key(gathering.correlation), why=summary)

    def _take_members(self, gathering: Gathering, step: Step) -> Iterator[Message]:
        for number in range(1, gathering.messages + 1):
            member = step.state.get(key := ("member", gathering.serial, number), Message)
            assert member
            step.state.delete(key)
            yield member

    def _forget(self, gathering: Gathering, step: Step) -> None:
        self.register(step).remove(gathering)
        self._cancel_timers(gathering, step)
        if gathering.turn:
            step.state.delete(("turn", gathering.turn))
        key = _line_key(gathering.correlation)
        line = step.state.get(key, Line) or Line()
        line.close_up(partial(self._at, step, gathering.correlation))
        if line.first < line.end:
            step.state.put(key, line)
        else:
            step.state.delete(key)

    def _cancel_timers(self, gathering: Gathering, step: Step) -> None:
        if gathering.expires:
            step.cancel_timer(_timer(_EXPIRY, gathering))
        for name, slot in gathering.slots.items():
            if slot.due:
                step.cancel_timer(_timer(_TIMEOUT, gathering, name))


def _line_key(correlation: str) -> Key:
    return "line", rules.name_at(correlation, 1)


def _timer(kind: str, gathering: Gathering, input_name: str = "") -> str:
    return f"{kind} {gathering.serial:020} {input_name} {gathering.name}"
