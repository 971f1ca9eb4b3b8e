"""Keeps one stored timer, and begins a flow each time that it falls due."""

import re
from datetime import datetime, timedelta

import msgspec

from sidings.api import Consumer, Context, Exchange, Message, Offer, Rejected, Step, parse_xml
from sidings_components.timer.cron import Zone
from sidings_components.timer.settings import TimerSettings

LATENESS = timedelta(minutes=1)
"""A tick that is later than this counts as missed."""
_NEXT = ("next",)
# The descriptor's own encoding has been applied already.
_DECLARATION = re.compile(r"\A<\?xml\s[^>]*\?>\s*")


class NextTick(msgspec.Struct, frozen=True):
    """A stored format."""

    schedule: str
    due: datetime | None


class TimerSource(Consumer[TimerSettings]):
    stateful = True

    def __init__(self, settings: TimerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._zone = settings.time_zone or Zone()
        self._schedule = f"{settings.cron.text} {self._zone.name}" if settings.cron else str(settings.interval)
        self._message = _message_of(settings)
        if self._after(context.now(), context.now()) is None:
            self.notices = [settings.problem("cron", "this names no time to come, so it never ticks.", notice=True)]

    def start(self) -> None:
        self.context.accept(Offer("", Message(), to_self=True))

    def handle(self, exchange: Exchange, step: Step) -> None:
        """Runs at each start. The stored tick stands for as long as the schedule is the same."""
        stored = self._due(step)
        coming = self._after(stored or step.now, step.now)
        # A stored tick that lies beyond the coming one was set by a clock that was ahead.
        self._set(min(stored, coming) if stored and coming else stored or coming, step)

    def handle_timer(self, name: str, step: Step) -> None:
        if (due := self._due(step)) is None:
            step.note("no tick: the schedule has changed")
            self._set(self._after(step.now, step.now), step)
        elif self.settings.missed == "skip" and step.now - due > LATENESS:
            step.note(f"skipped the ticks missed since {due.isoformat()}")
            self._set(self._after(due, step.now), step)
        else:
            # Accepted, and not sent, so that each tick has a flow of its own. The key drops a rerun's.
            source = f"timer:{self.context.address.key}"
            message = self._message.with_environment({"Timer/Due": due.isoformat()})
            self.context.accept(Offer(f"{source}:{due.isoformat()}", message, order_key=source))
            self._set(self._after(due, due if self.settings.missed == "all" else max(due, step.now)), step)

    def _due(self, step: Step) -> datetime | None:
        stored = step.state.get(_NEXT, NextTick)
        return stored.due if stored and stored.due and stored.schedule == self._schedule else None

    def _after(self, last: datetime, moment: datetime) -> datetime | None:
        """The first tick after `moment`. Intervals count from the `last` tick, so they do not drift."""
        if interval := self.settings.interval:
            return last + interval * ((moment - last) // interval + 1)
        return self.settings.cron.after(moment, self._zone) if self.settings.cron else None

    def _set(self, due: datetime | None, step: Step) -> None:
        step.state.put(_NEXT, NextTick(self._schedule, due))
        if due:
            step.set_timer("tick", due)
        else:
            step.cancel_timer("tick")
        step.note(f"next tick at {due.isoformat()}" if due else "the schedule has no more ticks")


def _message_of(settings: TimerSettings) -> Message:
    message = Message(_DECLARATION.sub("", settings.content).encode(), settings.media_type)
    try:
        if message.is_json:
            _ = message.json
        elif message.is_xml:
            parse_xml(message.content)
    except Rejected as error:
        raise settings.error(
            "content", f'"content" must be {settings.media_type}, as "media-type" says. {error}'
        ) from None
    return message
