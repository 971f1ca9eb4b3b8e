"""Tells the other sites how this one is doing: once a minute, and sooner when that changes."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from sidings.api import NoProvider, Outage
from sidings.bus.bus import Bus
from sidings.link.names import REPORTS
from sidings.link.publisher import Publisher
from sidings.link.sites import REPORT_SECONDS
from sidings.link.state import LinkState
from sidings.link.wire import Headers, Report, digest

LOOK_SECONDS = 5.0

log = logging.getLogger(__name__)


class Reporter:
    """It is no source, since it must go on while the intake is closed: a full disk is worth reporting."""

    def __init__(self, bus: Bus, home: str, publisher: Publisher, look: Callable[[], Report]) -> None:
        self._bus, self._publisher, self._look = bus, publisher, look
        self._last_run_key = ("reported", home)
        self._previous_run = self._noted_run = LinkState(bus).get(self._last_run_key, str)
        self._sent: Report | None = None
        self._due = 0.0
        self._stopping = threading.Event()
        self.down: str | None = None

    def start(self) -> None:
        threading.Thread(target=self._run, name="link reports", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def report_if_due(self) -> None:
        try:
            # Asked for each time, so that a connection that was lost is noticed and opened again.
            self._publisher.connect()
            report = msgspec.structs.replace(self._look(), previous_run=self._previous_run)
            if report != self._sent or time.monotonic() >= self._due:
                body = msgspec.msgpack.encode(report)
                headers = Headers(self._publisher.site, self._bus.store.id, digest(body))
                self._publisher.publish(REPORTS, [(headers, body)])
                self._sent, self._due = report, time.monotonic() + REPORT_SECONDS
                self._note(report.run)
            self.down = None
        except NoProvider:
            self.down = None  # No site collects reports yet.
        except Outage as error:
            self.down, self._sent = str(error), None

    def _note(self, run: str) -> None:
        if run != self._noted_run:
            state = LinkState(self._bus)
            state.put(self._last_run_key, run)
            # A full disk must not show the link as down. The next report tries again.
            with suppress(Outage):
                state.commit()
                self._noted_run = run

    def _run(self) -> None:
        while not self._stopping.is_set():
            before = self.down
            try:
                self.report_if_due()
            except Exception:
                if not self._stopping.is_set():
                    log.exception("this site's report failed")
            if self.down and not before and not self._stopping.is_set():
                log.warning("this site's reports cannot be sent: %s", self.down)
            elif before and not self.down:
                log.info("this site's reports are sent again")
            # Thousands of sites that lost the broker at the same moment must not come back at the same moment.
            self._stopping.wait(LOOK_SECONDS * random.uniform(0.5, 1.5))
