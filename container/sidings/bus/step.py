"""The step that a handler is given: it only records, and the committer writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from sidings.api import Address, Attachment, Exchange, KeptFile, Message, Output, Pattern, Rejected, derived_id, redact
from sidings.bus.binding import UNWIRED, Binding
from sidings.bus.calls import PendingCall, Result, as_answer, provider_move
from sidings.bus.clock import Clock
from sidings.bus.journal import REASON_LIMIT, SUMMARY_LIMIT, fit_to_show
from sidings.bus.repeats import key_of_call
from sidings.bus.state import StepState, UncommittedState
from sidings.exchange.address import QUEUES
from sidings.exchange.exchange import HOP_LIMIT, ReplyTo
from sidings.exchange.patterns import Move, allows
from sidings.store.changes import Entry, Keeping, Outgoing, Stored
from sidings.store.codec import encode, timer_key
from sidings.store.store import Store


def order_for_queue(target: Address) -> str:
    return f"queue:{target.endpoint}"


@dataclass
class StepServices:
    """What a step uses of the bus."""

    store: Store
    clock: Clock
    call: Callable[[PendingCall], PendingCall]
    uncommitted: UncommittedState = field(default_factory=UncommittedState)
    deferred_calls: WeakValueDictionary[str, PendingCall] = field(default_factory=WeakValueDictionary)
    """The calls whose reply a later step gives, by id."""
    site: str = ""
    """The node's name, if it has a link."""

    def awaiting_answer(self, id: str) -> PendingCall | None:
        call = self.deferred_calls.get(id)
        return call if call and call.is_open else None


class RecordingStep:
    result: Message | None = None
    deferred = warns = False
    keeps_outcome = True
    """False where the outcome of its call is kept already, here or at another site."""
    superseded: Sequence[tuple[str, str]] = ()
    keepings: Sequence[Keeping] = ()
    _count = 0

    def __init__(self, bus: StepServices, binding: Binding, exchange: Exchange, work: Stored | PendingCall) -> None:
        self._bus, self._binding, self._exchange, self._work = bus, binding, exchange, work
        self.pending = work if isinstance(work, PendingCall) else None
        self.time = bus.clock.time()
        self.sends: list[Outgoing] = []
        self.replies: list[tuple[PendingCall, Result]] = []
        self.notes: list[str] = []
        self.outcomes: dict[str, Entry] = {}
        self.last_progress = bus.clock.monotonic()

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.time, UTC)

    @cached_property
    def state(self) -> StepState:
        if not self._binding.endpoint.stateful:
            raise TypeError("State and timers need `stateful = True` on the endpoint's class.")
        return StepState(self._bus.store, self._binding.address.key, self._bus.uncommitted)

    def send(
        self,
        output: str | Output | Address,
        message: Message,
        *,
        operation: str = "",
        order_key: str | None = None,
        strict: bool = False,
        why: str = "",
    ) -> str:
        if order_key is None:
            order_key, strict = self._exchange.order_key, strict or self._exchange.strict
        wired = self._output(output) or Output("", self._binding.unwired(str(output)))
        if wired.address.service == QUEUES:
            order_key, strict = order_for_queue(wired.address), False
        exchange = self._caused(wired, message, operation, wired.pattern or Pattern.IN_ONLY, order_key, strict)
        return self._store(exchange, output, why)

    def ask(
        self,
        output: str | Output | Address,
        message: Message,
        *,
        operation: str = "",
        tag: Any = None,
        until: datetime | None = None,
    ) -> str:
        wired = self._output(output) or Output("", self._binding.unwired(str(output)))
        exchange = self._caused(wired, message, operation, wired.pattern or Pattern.IN_OUT)
        reply_to, expires = ReplyTo(self._binding.own_address, tag), until.timestamp() if until else None
        return self._store(msgspec.structs.replace(exchange, reply_to=reply_to, expires=expires), output)

    def call(
        self,
        output: str | Output | Address,
        message: Message,
        *,
        operation: str = "",
        pattern: Pattern | None = None,
        timeout: float | None = None,
        review: Callable[[Message], None] | None = None,
    ) -> PendingCall:
        wired = self._output(output)
        if wired is None:
            raise Rejected(self._not_wired(str(output)))
        exchange = self._caused(wired, message, operation, pattern or wired.pattern or Pattern.IN_OUT)
        # A callee's refusal is what held this exchange, so the operator's answer is for the callee.
        exchange = msgspec.structs.replace(
            exchange, confirmed=self._exchange.confirmed, only_new=self._exchange.only_new
        )
        if not self.pending or self._exchange.key:
            exchange = msgspec.structs.replace(exchange, key=key_of_call(exchange))
        chain = (*(self.pending.chain if self.pending else ()), self._binding.address.key)
        call = PendingCall(exchange, timeout or wired.timeout, chain, review)
        self.last_progress = self._bus.clock.monotonic() + call.timeout
        call.root = self._work.root if isinstance(self._work, PendingCall) else self._work
        return self._bus.call(call)

    def reply(self, message: Message) -> None:
        self.result = message

    def respond(self, message: Message) -> None:
        if allows(self._exchange.pattern, Move.IN, Move.OUT):
            self.reply(message)
        else:
            self.send("out", message, why="The message came one-way, so nobody waits for a reply: InOut would.")

    def defer(self) -> str:
        self.deferred = True
        if self.pending:
            self._bus.deferred_calls[self.pending.id] = self.pending
        return msgspec.json.encode(msgspec.structs.replace(self._exchange, message=Message())).decode()

    def answer(self, token: str, reply: Message | Rejected | None) -> bool:
        request = msgspec.json.decode(token, type=Exchange)
        self.keep_outcome(request, reply)
        if request.reply_to:
            self.sends.append(answer_to(request, request.reply_to, reply))
            return request.deadline is None or self.time < request.deadline
        call = self._bus.awaiting_answer(request.id)
        if call:
            self.replies.append((call, reply))
        return call is not None

    def set_timer(self, name: str, due: datetime) -> None:
        cause = self._exchange
        timer = Exchange(
            self._next_id(),
            self._binding.own_address,
            Message(),
            flow=cause.flow,
            cause=cause.id,
            origin=cause.origin,
            timer=name,
        )
        self.state.changes[timer_key(name)] = Entry(*encode(timer), due.timestamp())

    def cancel_timer(self, name: str) -> None:
        self.state.changes[timer_key(name)] = None

    def note(self, summary: str, *, warn: bool = False) -> None:
        self.notes.append(summary)
        self.warns |= warn

    def supersede(self, exchange_id: str, why: str) -> None:
        self.superseded = [*self.superseded, (exchange_id, fit_to_show(why, SUMMARY_LIMIT))]

    def keep_file(self, file: Attachment, receipt: str, notes: Any) -> None:
        keeper, exchange = self._binding.endpoint.keeper, self._exchange
        if keeper is None:
            raise TypeError("Only an endpoint with a `keeper` can keep files.")
        owner, text = self._binding.address.key, msgspec.json.encode(notes).decode()
        keeping = Keeping(owner, receipt, receipt, text, file, exchange.flow, exchange.origin, keeper.days)
        self.keepings = [*self.keepings, keeping]

    def renew_file(self, file: KeptFile, receipt: str, notes: Any) -> None:
        keeping = Keeping(self._binding.address.key, file.id, receipt, msgspec.json.encode(notes).decode())
        self.keepings = [*self.keepings, keeping]

    def progress(self) -> None:
        self.last_progress = self._bus.clock.monotonic()

    def keep_outcome(self, call: Exchange, result: Result) -> None:
        if call.key:
            self.outcomes[call.key] = Entry(*encode(as_answer(call.id, None, result)))

    def _next_id(self) -> str:
        self._count += 1
        return derived_id(self._exchange.id, self._count)

    def _output(self, output: str | Output | Address) -> Output | None:
        if isinstance(output, str):
            return self._binding.output(output)
        return output if isinstance(output, Output) else Output("", output, timeout=self._binding.settings.seconds)

    def _not_wired(self, name: str) -> str:
        remedy = f"Add a <consumes> with <s:output>{name}</s:output> to its unit"
        if self._binding.address.service.startswith("{urn:sidings:flows}"):
            remedy = f'Add a step after it, or name {name} under its "outputs"'
        return f'The output "{name}" of {self._binding.name} is not wired. {remedy}, deploy it, and retry.'

    def _store(self, exchange: Exchange, output: object, why: str = "") -> str:
        if exchange.target.service == UNWIRED:
            reason = fit_to_show(f"{why} {self._not_wired(str(output))}".strip(), REASON_LIMIT)
            self.sends.append(Outgoing.of(exchange, reason, self._binding.name))
        else:
            self.sends.append(Outgoing.of(exchange))
        return exchange.id

    def _caused(
        self,
        output: Output,
        message: Message,
        operation: str,
        pattern: Pattern,
        order_key: str = "",
        strict: bool = False,
    ) -> Exchange:
        cause = self._exchange
        if cause.hops >= HOP_LIMIT:
            raise Rejected(f"This message has passed through {HOP_LIMIT} endpoints. Look for a loop of services.")
        return Exchange(
            self._next_id(),
            output.address,
            message.with_properties(dict(output.properties)) if output.properties else message,
            operation or output.operation,
            pattern,
            cause.flow,
            cause.id,
            cause.origin,
            order_key,
            strict,
            cause.hops + 1,
            site=cause.site or self._bus.site,
        )


def answer_to(request: Exchange, reply_to: ReplyTo, result: Result) -> Outgoing:
    """The exchange that takes the outcome of a stored request back."""
    answer, message = as_answer(request.id, reply_to.tag, provider_move(request.pattern, result)[1])
    return Outgoing.of(
        Exchange(
            derived_id(request.id, "answer"),
            reply_to.address,
            message,
            flow=request.flow,
            cause=request.id,
            origin=request.origin,
            hops=request.hops,
            answer=msgspec.structs.replace(answer, failure=redact(answer.failure)),
        )
    )
