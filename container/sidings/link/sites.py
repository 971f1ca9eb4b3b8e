"""What is known of each site from its reports."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence

import msgspec

from sidings.api import Rejected
from sidings.bus.bus import Bus
from sidings.bus.journal import SUMMARY_LIMIT, fit_to_show
from sidings.link.names import check_sender
from sidings.link.state import LinkState
from sidings.link.wire import Delivery, Headers, Report, read_body, read_headers
from sidings.store.changes import Change

REPORT_SECONDS = 60
_SILENCE_SECONDS = 3 * REPORT_SECONDS
_SILENCE_SECONDS_FROM_CRON = 26 * 3600
_REMEMBERED_MARKS = 8

log = logging.getLogger(__name__)


class Site(msgspec.Struct, frozen=True):
    """A stored format."""

    name: str
    store: str
    user: str
    heard: float
    report: Report
    first_heard: float = 0.0
    superseded: tuple[str, ...] = ()
    """The homes and runs that reported under this name before. One that comes back was never replaced."""
    rival: str = ""
    rival_until: float = 0.0
    abandoned: tuple[str, ...] = ()
    """Runs that the next one to report did not go on from, as after a restore. If one is gone on from, it is a copy."""

    def is_silent(self, now: float) -> bool:
        return now > self.heard + _silence_limit(self.report)

    def clash(self, now: float) -> str | None:
        if now >= self.rival_until:
            return None
        return f"Two nodes are named {self.name}: {self.rival}. Give each its own SIDINGS_NODE, and its own home."


def _silence_limit(report: Report) -> float:
    return _SILENCE_SECONDS if report.serving else _SILENCE_SECONDS_FROM_CRON


def _marks(report: Report) -> set[str]:
    # The run tells copies of one disk apart, and the home tells nodes apart that start anew each time.
    return {report.run, f"{report.home} {report.host}"}


def _following(before: Site, site: Site, *, in_order: bool) -> Site:
    old, new = _marks(before.report), _marks(site.report)
    superseded = (*(each for each in before.superseded if each not in new), *sorted(old - new))[-_REMEMBERED_MARKS:]
    rival, until = before.rival, before.rival_until
    run, previous = site.report.run, site.report.previous_run
    abandoned = tuple(each for each in before.abandoned if each != run)
    is_fork = previous is not None and before.report.run not in (run, previous)
    if is_fork:
        abandoned = (*abandoned, before.report.run)[-_REMEMBERED_MARKS:]
    if in_order and (new.intersection(before.superseded) or (is_fork and previous in abandoned)):
        first, second = sorted([before.report.host, site.report.host])
        rival = f"both on {first}" if first == second else f"one on {first}, and one on {second}"
        until = site.heard + max(_silence_limit(before.report), _silence_limit(site.report))
    return msgspec.structs.replace(
        site, first_heard=before.first_heard, superseded=superseded, rival=rival, rival_until=until, abandoned=abandoned
    )


class Sites:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def all(self) -> Iterator[Site]:
        return (site for _, site in LinkState(self._bus).scan(("site",), Site))

    def others(self) -> list[Site]:
        """Without the nodes on this store."""
        return [site for site in self.all() if site.store != self._bus.store.id]

    def take(self, deliveries: Sequence[Delivery]) -> None:
        state, now = LinkState(self._bus), self._bus.clock.time()
        for delivery in deliveries:
            try:
                headers = read_headers(delivery, Headers)
                check_sender(headers.site, delivery.user)
                report = read_body(delivery.body, Report)
            except Rejected as error:
                # Unlike an exchange, a report is soon replaced by the next.
                log.warning("ignored a site's report: %s", fit_to_show(str(error), SUMMARY_LIMIT))
                continue
            site = Site(headers.site, headers.store, delivery.user, now, report, first_heard=now)
            if before := state.get(("site", site.name), Site):
                site = _following(before, site, in_order=not delivery.redelivered)
            state.put(("site", site.name), site)
        state.commit()

    def forgetting(self, name: str) -> Change | None:
        """For the caller to commit. None if the site has not reported."""
        state = LinkState(self._bus)
        known = state.get(("site", name), Site) is not None
        state.delete(("site", name))
        return state.change() if known else None
