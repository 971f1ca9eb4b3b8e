"""Answers "who has not sent today?" from the journal."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.outcomes import OPERATOR, ending, steps_of, wait_reason
from sidings.admin.roles import Role
from sidings.admin.times import iso
from sidings.deployment.refusals import WrongUsage
from sidings.link.sites import Site, Sites
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.search import short_cause

_WORST_FIRST = ("held", "waiting", "sent", "loaded")
_journal, _exchanges = tables.journal.c, tables.exchanges.c
_IS_FILE = sa.and_(_journal.subject.is_not(None), _journal.outcome == "accepted")


@operation
@open_to(Role.VIEWER)
def files(admin: Admin, day: str = "", sites: list[str] | None = None, cut_off: str = "") -> Any:
    """Each site's files of one business day, and whether they are loaded, sent on, held, waiting or absent."""
    node, configuration = admin.node, admin.node.configuration
    offset = _offset(cut_off or configuration.cut_off)
    chosen = _date(day) if day else (datetime.fromtimestamp(node.clock.time()) - offset).date()
    start, end = _bounds(chosen, offset)
    named = configuration.expected_sites if sites is None else ",".join(sites)
    reported, now = {each.name: each for each in Sites(node.bus).others()}, node.clock.time()
    with node.store.database.connect() as connection:
        there_by_then = {name for name, site in reported.items() if site.first_heard < end}
        expected = site_names(named) or _known_sites(connection, there_by_then, end)
        by_site: dict[str, list[dict[str, Any]]] = {site: [] for site in expected}
        for site, file in _files(connection, start, end):
            by_site.setdefault(site, []).append(file)
    return {
        "day": chosen.isoformat(),
        "sites": [
            {"site": site, "state": _state(found), "files": found, "note": _note(reported.get(site), now)}
            for site, found in sorted(by_site.items())
        ],
    }


def period_of(node: Node, day: str) -> str:
    """Whether a day is `future`, `current`, `past`, or `unrecorded`: before the node was there, or pruned since."""
    start, end = _bounds(_date(day), _offset(node.configuration.cut_off))
    if (now := node.clock.time()) < end:
        return "current" if start <= now else "future"
    founded = min(node.started_at, (node.home.path / "node.json").stat().st_mtime)
    kept_since = max(founded, now - node.configuration.keep_journal.total_seconds())
    with node.store.database.connect() as connection:
        first_entry = connection.scalar(sa.select(_journal.time).order_by(_journal.position).limit(1))
    return "past" if end > min(kept_since, first_entry or now) else "unrecorded"


def last_day_ended(node: Node) -> tuple[str, float]:
    """The business day before the current one, and the time of its cut-off."""
    offset = _offset(node.configuration.cut_off)
    day = (datetime.fromtimestamp(node.clock.time()) - offset).date() - timedelta(days=1)
    return day.isoformat(), _bounds(day, offset)[1]


def _bounds(day: date, offset: timedelta) -> tuple[float, float]:
    # By the wall clock, so a day on which the clocks change has 23 or 25 hours.
    start = datetime.combine(day, time()) + offset
    return start.timestamp(), (start + timedelta(days=1)).timestamp()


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


def _known_sites(connection: sa.Connection, reported: set[str], before: float) -> set[str]:
    """Those that have reported, and those that the journal knows to have sent files."""
    earlier = sa.select(_journal.origin).where(_IS_FILE, _journal.time < before, _journal.place != OPERATOR)
    origins = set(connection.scalars(earlier.distinct()))
    # A site that only passes on the files of others owes none itself.
    return origins | (reported - {origin.partition("/")[0] for origin in origins})


def _files(connection: sa.Connection, start: float, end: float) -> Iterator[tuple[str, dict[str, Any]]]:
    # A file counts for the day on which its site took it in, however long it then took to get here.
    step = tables.journal.alias().c
    same_exchange = sa.and_(step.flow == _journal.flow, step.exchange == _journal.exchange)
    began = sa.select(sa.func.min(step.time)).where(same_exchange).scalar_subquery().label("began")
    since = sa.select(_journal.flow, _journal.subject, _journal.origin, began).where(_IS_FILE, _journal.time >= start)
    arrived = since.subquery().c
    query = sa.select(*arrived).where(arrived.began >= start, arrived.began < end).order_by(arrived.began)
    # In this order: a file that had arrived, and is then no longer in the store, has its ending in the journal.
    rows = connection.execute(query).all()
    held, waiting = _unfinished(connection, since.with_only_columns(_journal.flow))
    steps = defaultdict(list)
    for each in steps_of(connection, list({flow for flow, *_ in rows} - held.keys())):
        steps[each.flow].append(each)
    for flow, name, origin, taken_in in rows:
        if flow in held:
            state, summary = "held", held[flow]
        elif flow in waiting:
            state, summary = "waiting", wait_reason(steps[flow])
        else:
            state, summary = ending(steps[flow])
        state = "loaded" if state == "done" else state
        yield origin, {"name": name, "time": iso(taken_in), "flow": flow, "state": state, "summary": summary}


def _unfinished(connection: sa.Connection, flows: sa.Select[Any]) -> tuple[dict[str, str], set[str]]:
    """The flows that have something held, each with its cause, and those in which something waits."""
    stored = sa.select(*_exchanges["flow", "held_at", "reason", "details"]).where(_exchanges.flow.in_(flows))
    held, waiting = {}, set()
    for flow, held_at, reason, details in connection.execute(stored):
        if held_at is None:
            waiting.add(flow)
        else:
            held[flow] = short_cause(reason, details)
    return held, waiting


def _note(site: Site | None, now: float) -> str:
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
