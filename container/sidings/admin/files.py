"""Answers "who has not sent today?" from the journal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.outcomes import OPERATOR, ending, steps_of, stored_in, wait_reason
from sidings.admin.roles import Role
from sidings.admin.times import iso
from sidings.api import redact
from sidings.deployment.refusals import WrongUsage
from sidings.link.sites import Site, Sites
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.kept_files import IS_MISSING
from sidings.store.kept_files import column as kept
from sidings.store.search import short_cause

_WORST_FIRST = ("held", "missing", "waiting", "sent", "loaded")
_CHECK_SECONDS = 15
_MISSING = "It was loaded, but its receipt is gone. Load it again with: sidings replay --missing"
_journal = tables.journal.c
_IS_ACCEPTED = _journal.outcome == "accepted"
BY_SITE_AND_TIME = _journal["origin", "taken_in", "position"]


class BusinessDay:
    """The current one, unless a `day` is given."""

    def __init__(self, node: Node, day: str = "", cut_off: str = "") -> None:
        self._node, offset = node, _offset(cut_off or node.configuration.cut_off)
        self.date = _date(day) if day else (datetime.fromtimestamp(node.clock.time()) - offset).date()
        # By the wall clock, so a day on which the clocks change has 23 or 25 hours.
        start = datetime.combine(self.date, time()) + offset
        self.start, self.end = start.timestamp(), (start + timedelta(days=1)).timestamp()
        # A file counts for the day on which its site took it in, however long it then took to get here.
        self.has_file = sa.and_(_IS_ACCEPTED, _journal.taken_in >= self.start, _journal.taken_in < self.end)

    def period(self, connection: sa.Connection) -> str:
        """`future`, `current`, `past`, or `unrecorded`: before the node was there, or pruned since."""
        node = self._node
        if (now := node.clock.time()) < self.end:
            return "current" if self.start <= now else "future"
        founded = min(node.started_at, (node.home.path / "node.json").stat().st_mtime)
        kept_since = max(founded, now - node.configuration.keep_journal.total_seconds())
        first_entry = connection.scalar(sa.select(_journal.time).order_by(_journal.position).limit(1))
        return "past" if self.end > min(kept_since, first_entry or now) else "unrecorded"

    def expected(self, connection: sa.Connection, named: str, senders: set[str], reported: Iterable[Site]) -> set[str]:
        """Those that are `named`, or else those that had reported or sent files by the end of the day."""
        if names := site_names(named):
            return names
        earlier = sa.select(_journal.origin).where(_IS_ACCEPTED, _journal.taken_in < self.start)
        origins = senders | set(connection.scalars(earlier.where(_journal.place != OPERATOR).distinct()))
        there = {site.name for site in reported if site.first_heard < self.end}
        # A site that only passes on the files of others owes none itself.
        return origins | (there - {origin.partition("/")[0] for origin in origins if "/" in origin})


@operation
@open_to(Role.VIEWER)
def files(admin: Admin, day: str = "", sites: list[str] | None = None, cut_off: str = "") -> Any:
    """Each site's files of one business day, and whether they are loaded, sent on, held, waiting, missing or absent."""
    node = admin.node
    chosen, now = BusinessDay(node, day, cut_off), node.clock.time()
    named = node.configuration.expected_sites if sites is None else ",".join(sites)
    reported = {each.name: each for each in Sites(node.bus).others()}
    by_site: dict[str, list[dict[str, Any]]] = defaultdict(list)
    unchecked = node.receipt_checks.check_within(
        _CHECK_SECONDS, kept.taken_in >= chosen.start, kept.taken_in < chosen.end
    )
    with node.store.database.connect() as connection:
        for file in describe_files(connection, chosen.has_file):
            by_site[file.pop("site")].append(file)
        expected = chosen.expected(connection, named, set(by_site), reported.values())
    notes = {name: note_on(site, now) for name, site in reported.items()}
    return {
        "day": chosen.date.isoformat(),
        "unchecked": [redact(each) for each in unchecked],
        "sites": [
            {
                "site": site,
                "state": _state(by_site[site]),
                "files": by_site[site],
                "note": notes.get(site, ""),
            }
            for site in sorted(expected | by_site.keys())
        ],
    }


def _offset(cut_off: str) -> timedelta:
    """From midnight to the start of the business day, which bears the date on which most of it lies."""
    found = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|24:00|", cut_off.strip())
    if not found:
        raise WrongUsage(f'"{cut_off}" will not do as the cut-off. Write a time of day, such as 04:00.')
    hours, minutes = int(found[1] or 0), int(found[2] or 0)
    return timedelta(hours=hours - 24 if hours >= 12 else hours, minutes=minutes)


def _date(day: str) -> date:
    try:
        if 1970 < (parsed := date.fromisoformat(day)).year < 9999:
            return parsed
    except ValueError:
        pass
    raise WrongUsage(f'"{day}" will not do as the day. Write it as YYYY-MM-DD.')


def site_names(text: str) -> set[str]:
    return {name.strip() for name in re.split(r"[,\r\n]", text)} - {""}


def describe_files(connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> Iterator[dict[str, Any]]:
    """The files whose first entries in the journal are `chosen`, by site and time."""
    arrived = sa.select(_journal.flow, _journal.subject, _journal.origin, _journal.taken_in).where(chosen)
    # In this order: a file that had arrived, and is then no longer in the store, has its ending in the journal.
    rows = connection.execute(arrived.order_by(*BY_SITE_AND_TIME)).all()
    held, waiting = _unfinished(connection, arrived.with_only_columns(_journal.flow))
    missing = set(connection.scalars(sa.select(kept.flow).where(IS_MISSING)))
    steps = defaultdict(list)
    for each in steps_of(connection, list({flow for flow, *_ in rows} - held.keys())):
        steps[each.flow].append(each)
    for flow, name, origin, taken_in in rows:
        if flow in held:
            state, summary = "held", held[flow]
        elif flow in waiting:
            state, summary = "waiting", wait_reason(steps[flow])
        elif flow in missing:
            state, summary = "missing", _MISSING
        else:
            state, summary = ending(steps[flow])
        state = "loaded" if state == "done" else state
        yield {"site": origin, "name": name, "time": iso(taken_in), "flow": flow, "state": state, "summary": summary}


def _unfinished(connection: sa.Connection, flows: sa.Select[Any]) -> tuple[dict[str, str], set[str]]:
    """The flows that have something held, each with its cause, and those in which something waits."""
    held, waiting = {}, set()
    for row in connection.execute(stored_in(flows, "flow", "held_at", "reason", "details")):
        if row.held_at is None:
            waiting.add(row.flow)
        else:
            held[row.flow] = short_cause(row.reason, row.details)
    return held, waiting


def note_on(site: Site | None, now: float) -> str:
    """What its reports say that may explain a file that has not come."""
    if site is None:
        return ""
    if site.is_silent(now):
        return f"Its node has been silent since {datetime.fromtimestamp(site.heard):%Y-%m-%d %H:%M}."
    report = site.report
    counts = [f"{count:,} {word}" for word, count in (("waiting", report.waiting), ("held", report.held)) if count]
    return f"At the site: {'; '.join([*counts, *report.down])}" if counts or report.down else ""


def _state(found: list[dict[str, Any]]) -> str:
    states = {file["state"] for file in found}
    return next((state for state in _WORST_FIRST if state in states), "absent")
