"""The parts are stored in the commit that opens their aggregate, so no reply can come before it is awaited."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from sidings.api import (
    CONTENT_LIMIT,
    Answer,
    Context,
    Exchange,
    Fault,
    Message,
    MessagePath,
    Pattern,
    Rejected,
    Step,
)
from sidings_components.aggregate import joining
from sidings_components.aggregate.joining import Outcome
from sidings_components.aggregate.names import fan_out_named
from sidings_components.aggregate.parts import FAULT, Part, Splitter
from sidings_components.aggregate.settings import AggregateSettings
from sidings_kit.groups.engine import Group, GroupingEngine, Waiting, weight

# The rest is for the root element, which may list every part as missing.
SIZE_LIMIT = CONTENT_LIMIT - 2**20
_FROM_FAN_IN = "sidings-fan-in"
_PART_ID = "Aggregate/Id"
_CORRELATION = MessagePath("$Properties/JMSCorrelationID")
_ID_FORM = re.compile(r"([0-9a-f]{24})-([1-9][0-9]{0,8})")
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")


class Aggregate(Group):
    """It is named by the id of its request. Its `messages` are the parts that have an outcome."""

    parts: int
    due: datetime
    in_json: bool = False
    size: int = 0
    caller: str = ""
    """The token of the deferred reply, if a caller waits."""


class Aggregator(GroupingEngine[AggregateSettings, Aggregate]):
    group_class = Aggregate

    def __init__(self, settings: AggregateSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._splitter = Splitter(settings, context)
        if settings.fan_in:
            self.stateful, self.admin_operations = False, ()
        elif context.output("out"):
            self.needs_outputs = ("timeout",)

    def handle(self, exchange: Exchange, step: Step) -> None:
        if self.settings.fan_in:
            self._fan_in(exchange.message, step)
        elif exchange.operation == _FROM_FAN_IN:
            reply = exchange.message
            self._take(reply.environment.get(_PART_ID, ""), reply, str(reply.properties.get(FAULT, "")), step)
        else:
            self._fan_out(exchange, step)

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        self._take(answer.tag, message, answer.failure, step)

    def handle_timer(self, name: str, step: Step) -> None:
        if aggregate := self.register(step).get(name):
            self._finish(aggregate, step, cut_short="timeout")

    def waiting(self, group: Aggregate) -> Waiting:
        return Waiting(f"{group.parts - group.messages:,} of {group.parts:,} replies", group.due)

    def if_closed(self, group: Aggregate) -> str:
        if group.caller:
            return "Its caller gets a fault, with the replies that have come."
        return self.would_leave_by("timeout")

    def close_now(self, group: Aggregate, step: Step) -> str:
        self._finish(group, step, cut_short="closed")
        return f"it left without {self.waiting(group).what}"

    def _fan_in(self, reply: Message, step: Step) -> None:
        fan_out = fan_out_named(self.settings.fan_in, self.context.siblings)
        assert fan_out
        part_id = (self.settings.correlation_path or _CORRELATION).text(reply) or ""
        target = fan_out.context.address._replace(link_type="hard")
        step.send(target, reply.with_environment({_PART_ID: part_id}), operation=_FROM_FAN_IN, order_key="")

    def _fan_out(self, exchange: Exchange, step: Step) -> None:
        request, register = exchange.message, self.register(step)
        caller = step.defer() if exchange.pattern in (Pattern.IN_OUT, Pattern.IN_OPTIONAL_OUT) else ""
        if aggregate := register.get(exchange.id):
            # The caller's step is running again, and repeats its call.
            aggregate.caller = caller
            return register.save(aggregate)
        due = step.now + self._timeout_for(request)
        aggregate = Aggregate(name=exchange.id, opened=step.now, parts=0, due=due, in_json=request.is_json)
        for part in self._splitter.parts_of(request):
            aggregate.parts += 1
            self._send_part(part, f"{aggregate.name}-{aggregate.parts}", due, step)
        aggregate.caller = caller
        register.add(aggregate)
        step.state.put(
            ("request", aggregate.name), Message(b"", request.media_type, request.properties, request.environment)
        )
        step.set_timer(aggregate.name, due)
        step.note(f"sent {aggregate.parts:,} parts")
        return None if aggregate.parts else self._finish(aggregate, step)

    def _timeout_for(self, request: Message) -> timedelta:
        assert self.settings.timeout
        path = self.settings.timeout_path
        if path is None or (text := path.text(request)) is None:
            return self.settings.timeout
        if not _SECONDS.fullmatch(text) or not (timeout := timedelta(seconds=float(text))):
            raise Rejected(f"{text[:40]!r}, at {path}, is not a timeout. Give a number of seconds above 0.")
        return timeout

    def _send_part(self, part: Part, part_id: str, due: datetime, step: Step) -> None:
        message = part.message.with_environment({_PART_ID: part_id})
        if part.output.pattern is Pattern.IN_ONLY:
            headers = {"JMSMessageID": part_id, "JMSCorrelationID": part_id}
            if self.settings.reply_to:
                headers["JMSReplyTo"] = self.settings.reply_to
            step.send(part.output, message.with_properties(headers), order_key="")
        else:
            step.ask(part.output, message, tag=part_id, until=due)

    def _take(self, part_id: str, reply: Message, failure: str, step: Step) -> None:
        found = _ID_FORM.fullmatch(part_id)
        aggregate, number = (self.register(step).get(found[1]), int(found[2])) if found else (None, 0)
        if aggregate is None or number > aggregate.parts:
            if failure and not reply.content:
                return step.note(f"part {part_id} failed after its aggregate had left: {failure}")
            why = f"No open aggregate awaits a reply with the id {part_id[:100]!r}: it is late, or is for another."
            return self.divert("unknown", reply, why if part_id else "The reply has no correlation id.", step)
        key = ("part", aggregate.name, number)
        if step.state.get(key, Outcome):
            return self.divert("unknown", reply, f"Part {part_id} has had its reply already.", step)

        outcome = joining.failed(failure) if failure else self._judge(reply, number, aggregate, step)
        step.state.put(key, outcome)
        step.note(f"part {number} of {aggregate.parts} {'failed' if outcome.failure else 'has its reply'}")
        aggregate.messages += 1
        if aggregate.messages == aggregate.parts:
            return self._finish(aggregate, step)
        return self.register(step).save(aggregate)

    def _judge(self, reply: Message, number: int, aggregate: Aggregate, step: Step) -> Outcome:
        try:
            if self.settings.failed_when and self.settings.failed_when.is_true(reply):
                return joining.failed(f"Its reply is {reply.content[:2000].decode(errors='replace')}")
            outcome = joining.replied(reply, in_json=aggregate.in_json)
            assert outcome.reply
            if aggregate.size + weight(outcome.reply) > SIZE_LIMIT:
                raise Rejected(f"With its reply the aggregate would hold more than {SIZE_LIMIT // 2**20} MiB.")
        except Rejected as error:
            why = f"The reply to part {number} of {aggregate.name} cannot be joined. {error}"
            step.send("unknown", reply, order_key="", why=why)
            return joining.failed(str(error))
        aggregate.size += weight(outcome.reply)
        return outcome

    def _finish(self, aggregate: Aggregate, step: Step, *, cut_short: str = "") -> None:
        request = step.state.get(("request", aggregate.name), Message)
        assert request
        whole, trouble = joining.join(request, _take_outcomes(aggregate, step), cut_short=cut_short)
        step.state.delete(("request", aggregate.name))
        step.cancel_timer(aggregate.name)
        self.register(step).remove(aggregate)
        step.note(trouble or "the aggregate is complete")
        if aggregate.caller and step.answer(aggregate.caller, Fault(whole, trouble) if trouble else whole):
            return
        why = f"{'Its caller no longer waits for this aggregate.' if aggregate.caller else ''} {trouble}".strip()
        step.send("timeout" if trouble else "out", whole, order_key="", why=why)


def _take_outcomes(aggregate: Aggregate, step: Step) -> Iterator[Outcome | None]:
    for number in range(1, aggregate.parts + 1):
        if outcome := step.state.get(key := ("part", aggregate.name, number), Outcome):
            step.state.delete(key)
        yield outcome
