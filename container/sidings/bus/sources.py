"""Runs a consumer's `poll` on a thread of its own, and knows whether it is down."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from typing import Any

from sidings.api import Consumer, Outage, Poll
from sidings.bus.binding import Binding
from sidings.bus.bus import Bus
from sidings.bus.clock import outage_delay
from sidings.bus.journal import SUMMARY_LIMIT, fit_to_show
from sidings.bus.lane import Down

_PAUSED = Poll(0.5)
log = logging.getLogger(__name__)


class Source:
    """When `on_demand`, it polls only on `request`: for `run --once`, and for tests on a fake clock."""

    def __init__(self, bus: Bus, binding: Binding, consumer: Consumer[Any], *, on_demand: bool) -> None:
        self._bus, self.binding, self._consumer, self._on_demand = bus, binding, consumer, on_demand
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=binding.name, daemon=True)
        self._asked = self._answered = 0
        self._stopping = False
        self.last: Poll | None = None
        self.down: Down | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.ident is None:
            self._stop_consumer()
        else:
            self._thread.join(patience)

    def wake(self) -> None:
        if not self._on_demand:
            self.request()

    def request(self) -> Callable[[], object]:
        """Has it poll, and returns a function that waits for that poll."""
        with self._changed:
            self._asked = ticket = self._asked + 1
            self._changed.notify_all()

        def wait() -> None:
            with self._changed:
                self._changed.wait_for(lambda: self._answered >= ticket or self._stopping)

        return wait

    def _run(self) -> None:
        delay = None if self._on_demand else 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or self._asked > self._answered, delay)
                if self._stopping:
                    break
                ticket = self._asked
            self._bus.polling[self.binding] = self._bus.clock.monotonic()
            self.last = self._poll()
            self._bus.polling.pop(self.binding, None)
            delay = self.last.again_in if self.last and not self._on_demand else None
            with self._changed:
                self._answered = ticket
                self._changed.notify_all()
        self._stop_consumer()

    def _stop_consumer(self) -> None:
        try:
            self._consumer.stop()
        except Exception:
            log.exception("%s did not stop cleanly", self.binding.name)

    def _poll(self) -> Poll | None:
        name = self.binding.name
        if self._bus.is_paused(self.binding.address.key):
            self.down = None
            return _PAUSED
        try:
            if self._bus.intake_closed:
                raise Outage(self._bus.intake_closed)
            result = self._consumer.poll()
        except BaseException as error:
            foreseen = isinstance(error, Outage)
            reason = fit_to_show(str(error) if foreseen else f"{type(error).__name__}: {error}", SUMMARY_LIMIT)
            if self.down is None:
                log.warning("%s is down: %s", name, reason, exc_info=not foreseen)
                self.down = Down(reason, self._bus.clock.time())
            self.down.reason = reason
            self.down.failures += 1
            return Poll(outage_delay(self.down.failures))
        if self.down:
            log.info("%s is up again", name)
            self.down = None
        return result
