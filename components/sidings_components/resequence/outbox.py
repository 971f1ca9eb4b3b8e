"""Sends the messages that the rules have let go, a bounded number in each step, so that memory stays flat."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import msgspec

from sidings.api import Key, Message, Step
from sidings_components.resequence.rules import Departure, Ordering, Span
from sidings_kit.groups.engine import BYTES_PER_STEP, SENDS_PER_STEP, weight
from sidings_kit.groups.numbering import labelled

TIMER = "outbox"


class _Batch(msgspec.Struct):
    """A stored format. It outlives its group, whose name may be in use again."""

    group: str
    serial: int
    start: int | None
    end: int | None
    low: int
    high: int
    output: str


class _Ends(msgspec.Struct):
    head: int = 0
    tail: int = 0


def message_key(serial: int, number: int) -> Key:
    return "message", serial, number


class Outbox:
    def __init__(self, step: Step, order_key: Callable[[str], str]) -> None:
        self._step, self._state, self._order_key = step, step.state, order_key
        self._ends = self._state.get(("outbox",), _Ends) or _Ends()
        self._sends = self._bytes = 0

    def add(self, group: Ordering, departures: list[Departure]) -> None:
        for span, output in departures:
            batch = _Batch(group.name, group.serial, group.start, group.end, span.low, span.high, output)
            if self._ends.head == self._ends.tail and self._send(batch):
                continue
            if self._ends.head == self._ends.tail:
                self._step.set_timer(TIMER, self._step.now)
            self._state.put(("outbox", self._ends.tail), batch)
            self._ends.tail += 1
            self._state.put(("outbox",), self._ends)

    def carry_on(self) -> None:
        while batch := self._state.get(key := ("outbox", self._ends.head), _Batch):
            if not self._send(batch):
                self._state.put(key, batch)
                self._state.put(("outbox",), self._ends)
                return self._step.set_timer(TIMER, self._step.now)
            self._state.delete(key)
            self._ends.head += 1
        return self._state.delete(("outbox",))

    def _send(self, batch: _Batch) -> bool:
        """False if this step has sent its share, in which case the batch is what is left of it."""
        for number, message in self._messages(batch):
            if self._sends >= SENDS_PER_STEP or self._bytes >= BYTES_PER_STEP:
                return False
            self._state.delete(message_key(batch.serial, number))
            self._send_one(batch, number, message)
            self._sends, self._bytes, batch.low = self._sends + 1, self._bytes + weight(message), number + 1
        return True

    def _messages(self, batch: _Batch) -> Iterator[tuple[int, Message]]:
        if batch.low == batch.high and (only := self._state.get(message_key(batch.serial, batch.low), Message)):
            yield batch.low, only
            return
        after = message_key(batch.serial, batch.low - 1)
        for key, message in self._state.scan(after[:-1], Message, after=after):
            if int(key[-1]) > batch.high:
                return
            yield int(key[-1]), message

    def _send_one(self, batch: _Batch, number: int, message: Message) -> None:
        message = labelled(message, batch.group, number, is_first=number == batch.start, is_last=number == batch.end)
        why = ""
        if batch.output == "failure":
            why = f'Number {number} of the group "{batch.group}" turned out to lie outside it.'
            message = message.with_environment({"Sequence/Failure": why})
        elif batch.output == "expire":
            why = f'Number {number} of the group "{batch.group}" follows a number that did not come in time.'
            if number > batch.low:
                message = message.with_environment({"Sequence/Missing": str(Span(batch.low, number - 1))})
        key = self._order_key(batch.group)
        self._step.send(batch.output, message, order_key=key, strict=batch.output != "failure", why=why)
