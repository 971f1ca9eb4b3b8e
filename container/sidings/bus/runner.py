"""Runs one step, and decides what its success or failure means."""

from __future__ import annotations

import json
import logging
import threading
import time
import traceback
from typing import TYPE_CHECKING

import msgspec

from sidings.api import JSON, Address, Answer, CallFailed, Exchange, Fault, Message, Outage, Rejected
from sidings.bus.binding import Binding
from sidings.bus.calls import PendingCall, Result, from_answer
from sidings.bus.journal import REASON_LIMIT, fit_to_show, journal_entry
from sidings.bus.lane import Lane, Outcome
from sidings.bus.repeats import KeysUnderWay
from sidings.bus.step import RecordingStep, answer_to
from sidings.exchange.address import QUEUES
from sidings.store.changes import Change, Setback, Stored
from sidings.store.codec import DAMAGE, timer_key

if TYPE_CHECKING:
    from sidings.bus.bus import Bus

ATTEMPTS = 4
FIRST_DELAY = 0.5
CRASH_LIMIT = 8

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._decode = bus, bus.store.codec.exchange
        # Exchanges that were in hand at several crashes run one at a time, so that the innocent are not blamed.
        self._suspects = threading.Lock()
        self.keys = KeysUnderWay()
        self.running: dict[RecordingStep, Binding] = {}

    def run(self, lane: Lane, binding: Binding, work: Stored | PendingCall) -> Outcome:
        if isinstance(work, Stored):
            try:
                stored, call, exchange = work, None, self._decode(work.body)
            except DAMAGE as error:
                setback = Setback(work.position, work.attempts, f"Damaged in the store: {error}", "store", held=True)
                return Outcome(Change(setback=setback), lane, work)
        else:
            stored, call, exchange = None, work, work.exchange
        step = RecordingStep(self._bus, lane, binding, exchange, work)
        outcome = Outcome(Change(sends=step.sends), lane, stored, step.replies)
        began = time.perf_counter()
        self.running[step] = binding
        try:
            if exchange.key:
                self.keys.enter(exchange.key, call.seconds_left if call else binding.settings.seconds)
                outcome.key = exchange.key
            if exchange.key and (first := self._bus.store.first_outcome(exchange.key)):
                self._repeat(first[0], step)
            elif stored:
                self._handle_stored(binding, stored, exchange, step)
            else:
                self._handle(binding, exchange, step)
            verdict, summary = self._succeed(binding, exchange, call, step, outcome)
        except BaseException as error:  # A unit's own code may call sys.exit.
            try:
                verdict, summary = self._fail(binding, exchange, call, error, outcome)
            except Exception as flaw:  # Its exception may be broken too.
                verdict, summary = self._fail(binding, exchange, call, flaw, outcome)
        del self.running[step]
        outcome.seconds = seconds = time.perf_counter() - began
        if stored:
            outcome.age = step.time + seconds - stored.stored_at
        if verdict:
            outcome.change.journal.append(journal_entry(step.time, exchange, binding.name, verdict, summary, seconds))
        return outcome

    def _repeat(self, first_outcome: bytes | None, step: RecordingStep) -> None:
        step.is_repeat = True
        step.note("a repeat, which got its first outcome")
        if first_outcome is None:
            step.defer()
        elif isinstance(
            result := from_answer(*self._bus.store.codec.decode(first_outcome, tuple[Answer, Message])), Exception
        ):
            raise result
        elif result:
            step.reply(result)

    def _handle_stored(self, binding: Binding, stored: Stored, exchange: Exchange, step: RecordingStep) -> None:
        if stored.crashes >= CRASH_LIMIT:
            raise Rejected(f"The node died {stored.crashes} times while it worked on this message.")
        if exchange.deadline is not None and exchange.deadline < step.time:
            raise Rejected("The caller's deadline passed before the call could start.")
        if exchange.expires is not None and exchange.expires <= step.time:
            raise Rejected("The request's time ran out before it could be delivered.")
        if stored.crashes > 1:
            with self._suspects:
                self._handle_in_hand(binding, stored, exchange, step)
        else:
            self._handle_in_hand(binding, stored, exchange, step)

    def _handle_in_hand(self, binding: Binding, stored: Stored, exchange: Exchange, step: RecordingStep) -> None:
        slot = self._bus.in_hand.take(stored.position)
        try:
            self._handle(binding, exchange, step)
        finally:
            self._bus.in_hand.put_down(slot)

    def _handle(self, binding: Binding, exchange: Exchange, step: RecordingStep) -> None:
        endpoint = binding.endpoint
        if exchange.timer:
            current = step.state.raw(timer_key(exchange.timer))
            if current and self._decode(current).id == exchange.id:
                step.cancel_timer(exchange.timer)
                endpoint.handle_timer(exchange.timer, step)
            else:
                step.note("the timer was cancelled")
        elif exchange.answer and exchange.target.key == binding.address.key:
            endpoint.handle_answer(exchange.answer, exchange.message, step)
        elif exchange.admin:
            result = endpoint.administer(exchange.operation, msgspec.json.decode(exchange.message.content), step)
            step.reply(Message(msgspec.json.encode(result), JSON))
        elif exchange.target.service == QUEUES and (subscriber := self._subscriber(exchange)) != binding.own_address:
            step.send(subscriber, exchange.message, operation=exchange.operation)
        elif added := binding.request_properties:
            endpoint.handle(msgspec.structs.replace(exchange, message=exchange.message.with_properties(added)), step)
        else:
            endpoint.handle(exchange, step)

    def _subscriber(self, exchange: Exchange) -> Address:
        subscriber = self._bus.registry.subscriber_for(exchange.target.endpoint, exchange.message)
        if subscriber is None:
            raise Rejected(f"No consumer of the queue {exchange.target.endpoint} wants this message.")
        return subscriber

    def _succeed(
        self, binding: Binding, exchange: Exchange, call: PendingCall | None, step: RecordingStep, outcome: Outcome
    ) -> tuple[str, str]:
        reply = step.result and binding.finished_reply(exchange.message, step.result, "out")
        if not step.deferred:
            if call:
                step.replies.append((call, reply))
            elif exchange.reply_to:
                step.sends.append(answer_to(exchange, exchange.reply_to, reply))
        change = outcome.change
        if outcome.stored:
            change.end(outcome.stored)
        if binding.endpoint.stateful:
            change.owner, change.state = binding.address.key, step.state.changes
        # A source that gives a key wants it kept, since the effect may be outside.
        if exchange.key and not step.is_repeat and (change.sends or change.state or not exchange.hops):
            change.key = exchange.key
            if not step.deferred:
                step.keep_outcome(exchange, reply)
        change.outcomes = step.outcomes

        summary = "; ".join(step.notes)
        if step.warns or (summary and "File/Name" in exchange.message.environment):
            log.log(logging.WARNING if step.warns else logging.INFO, "%s", summary, extra={"flow": exchange.flow})
        for send in step.sends:
            if send.reason:
                held = self._decode(send.body)
                change.journal.append(journal_entry(step.time, held, binding.name, "held", send.reason))
                log.warning("held %s: %s", send.id, send.reason, extra={"flow": exchange.flow})
        if exchange.admin and not (change.sends or change.state):
            return "", ""
        return "replied" if reply and (call or exchange.reply_to) else "done", summary

    def _fail(
        self, binding: Binding, exchange: Exchange, call: PendingCall | None, error: BaseException, outcome: Outcome
    ) -> tuple[str, str]:
        foreseen = isinstance(error, Rejected | Outage)
        summary = fit_to_show(str(error) if foreseen else f"{type(error).__name__}: {error}", REASON_LIMIT)
        summary = summary or type(error).__name__
        reason = summary
        if not foreseen:
            reason += "\n" + fit_to_show("".join(traceback.format_exception(error)), REASON_LIMIT)
        result: Result
        if isinstance(error, Fault):
            result = Fault(binding.finished_reply(exchange.message, error.message, "fault"), summary)
        elif isinstance(error, Rejected | Outage):
            result, error.args = error, (summary,)
        else:
            result = CallFailed(f"{binding.name} failed: {summary}")
        if isinstance(error, Outage):
            outcome.outage, outcome.retry_after = summary, error.retry_after
        change = outcome.change = Change()
        outcome.replies = []
        stored, extra = outcome.stored, {"flow": exchange.flow}

        if stored and exchange.deadline is None:
            if outcome.outage:
                if stored.crashes:
                    # A try that ended shows that the message does not kill the process, and a setback records that.
                    change.setback, stored.crashes = Setback(stored.position, stored.attempts, reason, binding.name), 0
                outcome.retry_in = 0.0
                return "waiting", summary
            policy = binding.settings.retrypolicy
            attempts, delay = (policy.attempts, policy.delay.total_seconds()) if policy else (ATTEMPTS, FIRST_DELAY)
            stored.attempts += 1
            if not foreseen and stored.attempts < attempts:
                change.setback = Setback(stored.position, stored.attempts, reason, binding.name)
                outcome.retry_in = delay * 2.0 ** min(stored.attempts - 1, 10)
                return "retrying", summary
            if not exchange.reply_to:
                blocks = binding.keeps_later_back(exchange)
                change.setback = Setback(stored.position, stored.attempts, reason, binding.name, True, blocks)
                if isinstance(error, Rejected):
                    change.setback.needs_confirmation = error.needs_confirmation
                    change.setback.details = json.dumps(error.details) if error.details else None
                log.warning("held %s at %s: %s", exchange.id, binding.name, reason, extra=extra)
                return "held", summary

        if not foreseen:
            log.error("%s failed: %s", binding.name, reason, extra=extra)
        if stored:
            change.end(stored)
        if call:
            outcome.replies = [(call, result)]
        elif exchange.reply_to:
            try:
                change.sends = [answer_to(exchange, exchange.reply_to, result)]
            except (Rejected, TypeError, ValueError):
                change.sends = [answer_to(exchange, exchange.reply_to, Rejected(summary))]
        return "fault" if isinstance(error, Fault) else "failed", summary
