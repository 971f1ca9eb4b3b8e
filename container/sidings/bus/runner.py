"""Runs one step, and decides what its success or failure means."""

import json
import logging
import threading
import time
import traceback
from collections.abc import Sequence
from functools import partial

import msgspec

from sidings.api import JSON, Address, Answer, CallFailed, Exchange, Fault, Message, Outage, OutcomeUnknown, Rejected
from sidings.bus.binding import Binding
from sidings.bus.calls import PendingCall, Result, from_answer
from sidings.bus.in_flight import InFlight
from sidings.bus.journal import REASON_LIMIT, fit_to_show, journal_entry
from sidings.bus.registry import Registry
from sidings.bus.repeats import KeysUnderWay
from sidings.bus.scheduler.work import Down, Ending, Task, Write
from sidings.bus.step import RecordingStep, StepServices, answer_to
from sidings.exchange.address import QUEUES
from sidings.store.audit import AuditEntry
from sidings.store.changes import Change, Setback, Stored
from sidings.store.codec import DAMAGE, timer_key
from sidings.store.database import StoreDown

ATTEMPTS = 4
FIRST_DELAY = 0.5
CRASH_LIMIT = 8

Replies = Sequence[tuple[PendingCall, Result]]
log = logging.getLogger(__name__)


class Runner:
    def __init__(self, services: StepServices, registry: Registry, in_flight: InFlight) -> None:
        self._services, self._registry, self._in_flight = services, registry, in_flight
        self._store, self._decode = services.store, services.store.codec.exchange
        # Exchanges that were in flight at several crashes run one at a time, so that the innocent are not blamed.
        self._suspects = threading.Lock()
        self._keys = KeysUnderWay()
        self.running: dict[Task, RecordingStep] = {}

    def run(self, task: Task, binding: Binding) -> Write:
        stored, call = task.stored, task.call
        if call and not call.begin():
            return Write([], proves_up=False)
        try:
            exchange = self._decode(stored.body or self._store.body(stored.position)) if stored else call.exchange
        except (*DAMAGE, StoreDown) as error:
            return _unreadable(task, error)
        step = self.running[task] = RecordingStep(self._services, binding, exchange, stored or call)
        began, key = time.perf_counter(), ""
        try:
            if exchange.key:
                self._keys.enter(exchange.key, call.seconds_left if call else binding.settings.seconds)
                key = exchange.key
            if key and (first := self._store.first_outcome(key)):
                self._repeat(first[0], step)
            elif stored:
                self._handle_stored(binding, stored, exchange, step)
            else:
                self._handle(binding, exchange, step)
            write, verdict, summary = self._succeed(task, binding, exchange, step)
        except BaseException as error:  # A unit's own code may call sys.exit.
            try:
                write, verdict, summary = _fail(task, binding, exchange, step, error)
            except Exception as flaw:  # Its exception may be broken too.
                write, verdict, summary = _fail(task, binding, exchange, step, flaw)
        del self.running[task]
        write.seconds, change = time.perf_counter() - began, write.changes[0]
        if verdict:
            change.journal.append(journal_entry(step.time, exchange, binding.name, verdict, summary, write.seconds))
        if key or step.replies:
            write.on_end = partial(self._reply, step.replies, key, change)
        has_changes = (
            change.sends or change.key or change.outcomes or change.superseded or change.audit or change.keepings
        )
        # A stateful endpoint's reply may tell of changes that are not committed yet.
        if stored or has_changes or binding.endpoint.stateful:
            write.task = task
        return write

    def _reply(self, replies: Replies, key: str, change: Change, error: Exception | None) -> None:
        if key:
            self._keys.leave(key)
        if change.repeat:
            error = error or Outage("Another node took the same call at the same moment.")
        for call, result in replies:
            call.finish(OutcomeUnknown(f"{error} The outcome is unknown.") if error else result)

    def _repeat(self, first_outcome: bytes | None, step: RecordingStep) -> None:
        step.keeps_outcome = False
        step.note("a repeat, which got its first outcome")
        if first_outcome is None:
            step.defer()
            return
        result = from_answer(*self._store.codec.decode(first_outcome, tuple[Answer, Message]))
        if isinstance(result, Exception):
            raise result
        step.result = result

    def _handle_stored(self, binding: Binding, stored: Stored, exchange: Exchange, step: RecordingStep) -> None:
        if stored.crashes >= CRASH_LIMIT:
            raise Rejected(f"The node died {stored.crashes} times while it worked on this message.")
        if exchange.deadline is not None and exchange.deadline < step.time:
            raise Rejected("The caller's deadline passed before the call could start.")
        if exchange.expires is not None and exchange.expires <= step.time:
            raise Rejected("The request's time ran out before it could be delivered.")
        # A suspect that hangs must not stop the others for good.
        is_alone = stored.crashes > 1 and self._suspects.acquire(timeout=binding.stuck_after)
        slot = self._in_flight.add(stored.position)
        try:
            self._handle(binding, exchange, step)
        finally:
            self._in_flight.remove(slot)
            if is_alone:
                self._suspects.release()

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
        elif exchange.is_replay and endpoint.keeper:
            endpoint.keeper.replay(exchange, step)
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
        subscriber = self._registry.subscriber_for(exchange.target.endpoint, exchange.message)
        if subscriber is None:
            raise Rejected(f"No consumer of the queue {exchange.target.endpoint} wants this message.")
        return subscriber

    def _succeed(self, task: Task, binding: Binding, exchange: Exchange, step: RecordingStep) -> tuple[Write, str, str]:
        reply = step.result and binding.finished_reply(exchange.message, step.result, "out")
        if task.call and not step.deferred:
            step.replies.append((task.call, reply))
        elif exchange.reply_to and not step.deferred:
            step.sends.append(answer_to(exchange, exchange.reply_to, reply))
        change = Change(task.stored, sends=step.sends, outcomes=step.outcomes, superseded=step.superseded)
        change.keepings = step.keepings
        if binding.endpoint.stateful:
            change.owner, change.state = binding.address.key, step.state.changes
        # A source that gives a key wants it kept, since the effect may be outside.
        if exchange.key and step.keeps_outcome and (change.sends or change.state or not exchange.hops):
            change.key = exchange.key
            if not step.deferred:
                step.keep_outcome(exchange, reply)

        summary = "; ".join(step.notes)
        if step.warns or (summary and exchange.message.file_name):
            log.log(logging.WARNING if step.warns else logging.INFO, "%s", summary, extra={"flow": exchange.flow})
        write = Write([change])
        for send in step.sends:
            write.size += len(send.body)
            if send.reason:
                held = self._decode(send.body)
                change.journal.append(journal_entry(step.time, held, binding.name, "held", send.reason))
                log.warning("held %s: %s", send.id, send.reason, extra={"flow": exchange.flow})
        if exchange.admin and (asked := exchange.message.properties):
            entry = AuditEntry(step.time, asked["user"], asked["action"], asked["about"], summary)
            change.audit = (entry._replace(flow=exchange.flow, exchange=exchange.id),)
        if exchange.admin and not (change.sends or change.state):
            write.proves_up = False
            return write, "", ""
        return write, "replied" if reply and (task.call or exchange.reply_to) else "done", summary


def _unreadable(task: Task, error: Exception) -> Write:
    assert task.item
    if isinstance(error, StoreDown):
        return Write([], task, Ending.RETRY, retry_in=FIRST_DELAY, proves_up=False)
    stored = task.item.stored
    setback = Setback(stored.position, stored.attempts, f"Damaged in the store: {error}", "store", held=True)
    return Write([Change(setback=setback)], task, Ending.HELD, proves_up=False)


def _fail(
    task: Task, binding: Binding, exchange: Exchange, step: RecordingStep, error: BaseException
) -> tuple[Write, str, str]:
    """Nothing that the step recorded is kept."""
    foreseen = isinstance(error, Rejected | Outage)
    summary = fit_to_show(str(error) if foreseen else f"{type(error).__name__}: {error}", REASON_LIMIT)
    reason = summary = summary or type(error).__name__
    if not foreseen:
        reason += "\n" + fit_to_show("".join(traceback.format_exception(error)), REASON_LIMIT)
    write = Write([change := Change()])
    if isinstance(error, Outage):
        write.outage, write.retry_in = Down(summary, step.time), error.retry_after
    step.replies = []
    if (
        task.item
        and exchange.deadline is None
        and (verdict := _set_back(task, binding, exchange, error, reason, write))
    ):
        # Only the first of an outage's tries gets a line in the journal.
        return write, "" if write.outage and task.item.outages else verdict, summary

    if not foreseen:
        log.error("%s failed: %s", binding.name, reason, extra={"flow": exchange.flow})
    result: Result
    if isinstance(error, Fault):
        result = Fault(binding.finished_reply(exchange.message, error.message, "fault"), summary)
    elif isinstance(error, Rejected | Outage):
        result, error.args = error, (summary,)
    else:
        result = CallFailed(f"{binding.name} failed: {summary}")
    change.done = task.stored
    if task.call:
        step.replies = [(task.call, result)]
    elif exchange.reply_to:
        try:
            change.sends = [answer_to(exchange, exchange.reply_to, result)]
        except (Rejected, TypeError, ValueError):
            change.sends = [answer_to(exchange, exchange.reply_to, Rejected(summary))]
    return write, "fault" if isinstance(error, Fault) else "failed", summary


def _set_back(task: Task, binding: Binding, exchange: Exchange, error: BaseException, reason: str, write: Write) -> str:
    """Keeps a stored exchange for another try, or holds it. Empty if its asker is to be told of the failure instead."""
    assert task.item
    stored, change = task.item.stored, write.changes[0]
    if write.outage:
        if stored.crashes:
            # A try that ended shows that the message does not kill the process, and a setback records that.
            change.setback, stored.crashes = Setback(stored.position, stored.attempts, reason, binding.name), 0
        write.ending = Ending.RETRY
        return "waiting"
    policy = binding.settings.retrypolicy
    attempts, delay = (policy.attempts, policy.delay.total_seconds()) if policy else (ATTEMPTS, FIRST_DELAY)
    stored.attempts += 1
    setback = Setback(stored.position, stored.attempts, reason, binding.name)
    if not isinstance(error, Rejected) and stored.attempts < attempts:
        change.setback, write.ending, write.retry_in = (
            setback,
            Ending.RETRY,
            delay * 2.0 ** min(stored.attempts - 1, 10),
        )
        return "retrying"
    if exchange.reply_to:
        return ""
    setback.held, setback.blocks = True, binding.keeps_later_back(exchange)
    if isinstance(error, Rejected):
        setback.needs_confirmation = error.needs_confirmation
        setback.details = json.dumps(error.details) if error.details else None
    change.setback, write.ending = setback, Ending.HELD_BLOCKING if setback.blocks else Ending.HELD
    log.warning("held %s at %s: %s", exchange.id, binding.name, reason, extra={"flow": exchange.flow})
    return "held"
