"""The setting `pass-on`, which makes any provider a step of a flow: what it gives goes on to its output `out`."""

from __future__ import annotations

import dataclasses
from typing import Any, cast

from msgspec.structs import replace

from sidings.api import Address, Answer, Endpoint, Exchange, Fault, Message, Output, Pattern, Rejected, Step
from sidings.descriptors.jbi import Component
from sidings.descriptors.ports import ProvidesSettings
from sidings.exchange.address import QUEUES

_OUT = "out"
_CALLER = "sidings-pass-on"
"""In the tag of a request that takes a deferred reply on: the token of the caller that still waits."""


def pass_on(endpoint: Endpoint[Any], settings: ProvidesSettings, component: Component) -> None:
    """The endpoint stays the same object, since its component may check it with others."""
    out = endpoint.context.output(_OUT)
    if out is None:
        raise settings.error("pass_on", '"pass-on" needs a next step: the output "out".')
    if component.routes:
        raise settings.error("pass_on", f'{component.name} passes messages on itself, and takes no "pass-on".')
    handlers = _Handlers(endpoint, out, settings, is_binding=component.is_binding)
    vars(endpoint).update(
        handle=handlers.handle, handle_timer=handlers.handle_timer, handle_answer=handlers.handle_answer
    )


class _Handlers:
    """Stand between the bus and an endpoint's own."""

    def __init__(self, endpoint: Endpoint[Any], out: Output, settings: ProvidesSettings, *, is_binding: bool) -> None:
        self._out, self._settings, self._is_binding = out, settings, is_binding
        self._sends_itself = _OUT in endpoint.needs_outputs
        # A binding with no reply has delivered the message. An engine with none has kept it, or filtered it out.
        self._silence_passes = is_binding and not self._sends_itself
        self._handle, self._handle_timer = endpoint.handle, endpoint.handle_timer
        self._handle_answer = endpoint.handle_answer

    def handle(self, exchange: Exchange, step: Step) -> None:
        watched = _WatchedStep(step, self._out)
        self._handle(exchange, cast(Step, watched))
        # What comes from a queue that the provider reads, such as replies, is its own business.
        if watched.is_deferred or exchange.target.service == QUEUES:
            return
        # One that sends to `out` itself may have had nothing to send. Its `reply` is still for the caller alone.
        if watched.has_sent or (self._sends_itself and watched.has_replied):
            self._reply(exchange, step, watched.replies[-1] if watched.replies else None)
            return
        onward = self._onward(exchange.message, watched.replies)
        waits = exchange.pattern in (Pattern.IN_OUT, Pattern.IN_OPTIONAL_OUT)
        if waits and len(onward) == 1 and self._out.pattern is not Pattern.IN_ONLY:
            pattern = self._out.pattern or Pattern.IN_OPTIONAL_OUT
            self._reply(exchange, step, step.call(self._out, onward[0], pattern=pattern).result())
            return
        for message in onward:
            step.send(self._out, message)
        self._reply(exchange, step, None)

    def handle_timer(self, name: str, step: Step) -> None:
        self._handle_timer(name, cast(Step, _WatchedStep(step, self._out)))

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        if not (isinstance(answer.tag, dict) and _CALLER in answer.tag):
            self._handle_answer(answer, message, cast(Step, _WatchedStep(step, self._out)))
        elif answer.failure:
            failure = Fault(message, answer.failure) if answer.is_fault else Rejected(answer.failure)
            if not step.answer(answer.tag[_CALLER], failure):
                raise failure
        else:
            step.answer(answer.tag[_CALLER], message)

    def _onward(self, request: Message, replies: list[Message]) -> list[Message]:
        if self._settings.pass_on == "request" or (self._silence_passes and not replies):
            return [request]
        return [self._settings.finished_reply(request, self._with_context(request, each), "out") for each in replies]

    def _with_context(self, request: Message, reply: Message) -> Message:
        """A reply from outside knows nothing of the request's headers. An engine chooses its own."""
        properties = request.properties | reply.properties if self._is_binding else reply.properties
        return replace(reply, properties=properties, environment=request.environment | reply.environment)

    @staticmethod
    def _reply(exchange: Exchange, step: Step, reply: Message | None) -> None:
        if reply is not None:
            step.reply(reply)
        elif exchange.pattern is Pattern.IN_OUT:
            step.reply(Message())


class _WatchedStep:
    """Keeps a handler's replies back, and sees whether it uses `out` itself. All else goes to the real step."""

    def __init__(self, step: Step, out: Output) -> None:
        self._step, self._out = step, out
        self.replies: list[Message] = []
        self.has_sent = self.has_replied = self.is_deferred = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._step, name)

    def reply(self, message: Message) -> None:
        self.replies, self.has_replied = [message], True

    def respond(self, message: Message) -> None:
        self.replies.append(message)

    def send(self, output: str | Output | Address, message: Message, **options: Any) -> str:
        return self._step.send(self._seen(output), message, **options)

    def ask(self, output: str | Output | Address, message: Message, **options: Any) -> str:
        return self._step.ask(self._seen(output), message, **options)

    def call(self, output: str | Output | Address, message: Message, **options: Any) -> Any:
        return self._step.call(self._seen(output), message, **options)

    def defer(self) -> str:
        self.is_deferred = True
        return self._step.defer()

    def answer(self, token: str, reply: Message | Rejected | None) -> bool:
        if not isinstance(reply, Message):
            return self._step.answer(token, reply)
        if self._out.pattern is Pattern.IN_ONLY:
            self._step.send(self._out, reply)
            self._step.answer(token, Message())
        else:
            out = dataclasses.replace(self._out, pattern=self._out.pattern or Pattern.IN_OPTIONAL_OUT)
            self._step.ask(out, reply, tag={_CALLER: token})
        return True

    def _seen(self, output: str | Output | Address) -> str | Output | Address:
        self.has_sent |= (output.name if isinstance(output, Output) else output) == _OUT
        return output
