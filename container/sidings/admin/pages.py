"""The console's lists. Each takes a `search`, an `offset` and a `limit`, and gives a page of what matches."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any

import sqlalchemy as sa

from sidings.admin.files import BY_SITE_AND_TIME, BusinessDay, describe_files, note_on
from sidings.admin.held import read_held
from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.outcomes import LARGE_BATCH, batches
from sidings.admin.paging import Limit, Offset, holds_words, page_of, search_for
from sidings.admin.roles import Role
from sidings.admin.status import unheard_sites
from sidings.admin.tracing import describe_flows, flows_of_id
from sidings.deployment.life_cycle import State
from sidings.link.sites import Sites
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.codec import storable
from sidings.store.search import CAUSE_LENGTH, Search, fold

_GROUPS_PER_STEP = 1000
_FILES_WORST_FIRST = ("held", "missing", "failed", "unknown", "absent", "waiting", "discarded", "sent", "loaded")
_SITES_WORST_FIRST = ("silent", "unheard", "down", "held", "waiting", "running")
_journal, _exchanges = tables.journal.c, tables.exchanges.c


@operation
@open_to(Role.VIEWER)
def failed_page(admin: Admin, search: str = "", endpoint: str = "", offset: Offset = 0, limit: Limit = 50) -> Any:
    """A page of `failed`, newest first and with reasons cut short, and the `ids` and `versions` of all that match."""
    is_held = _exchanges.held_at.is_not(None)
    conditions = [holds_words(_exchanges.search_text, search_for(search))]
    conditions += [_exchanges.place == endpoint] if endpoint else []
    matching = sa.select(*_exchanges["position", "id", "version"]).where(is_held, *conditions)
    counts = sa.select(sa.func.coalesce(_exchanges.place, ""), sa.func.count()).where(is_held)
    with admin.node.store.database.connect() as connection:
        rows = connection.execute(matching.order_by(_exchanges.held_at.desc(), _exchanges.position.desc())).all()
        endpoints = dict(connection.execute(counts.group_by(_exchanges.place)).all())
    wanted = [position for position, _, _ in rows[offset : offset + limit]]
    found = {each.row.position: each.summary() for each in read_held(admin.node, wanted)}
    return {
        "held": [
            held | {"reason": held["reason"].partition("\n")[0][:CAUSE_LENGTH]}
            for held in filter(None, map(found.get, wanted))
        ],
        "total": len(rows),
        "ids": [id for _, id, _ in rows],
        "versions": [version for _, _, version in rows],
        "endpoints": endpoints,
    }


@operation
@open_to(Role.VIEWER)
def files_page(
    admin: Admin, day: str = "", state: str = "", search: str = "", offset: Offset = 0, limit: Limit = 50
) -> Any:
    """A row for each file of a day and each absent site, worst first, and the `counts` of their states."""
    node, wanted = admin.node, search_for(search)
    chosen = BusinessDay(node, day)
    with node.store.database.connect() as connection:
        # Files that are held may be many, so the store searches those, and only the page's own are described.
        arrived = sa.select(_journal.position, _journal.origin, _held_and_matches(wanted)).where(chosen.has_file)
        by_match: dict[int | None, list[int]] = {1: [], 0: [], None: []}
        senders = set()
        for position, origin, matches in connection.execute(arrived.order_by(*BY_SITE_AND_TIME)):
            by_match[matches].append(position)
            senders.add(origin)
        held = by_match[1] if state in ("", "held") else []
        period, others = chosen.period(connection), _files_at(connection, by_match[None])
        others += _absent(node, connection, chosen, senders) if period in ("past", "current") else []
        rows = _files_at(connection, held[offset : offset + limit])
    others.sort(key=lambda row: _FILES_WORST_FIRST.index(row["state"]))
    matching = [
        row
        for row in others
        if state in ("", row["state"]) and wanted.matches(row["state"], row["site"], row["name"], row["summary"])
    ]
    return {
        "rows": rows + matching[max(offset - len(held), 0) :][: limit - len(rows)],
        "total": len(held) + len(matching),
        "day": chosen.date.isoformat(),
        "period": period,
        "counts": Counter(held=len(by_match[1]) + len(by_match[0])) + Counter(row["state"] for row in others),
        "senders": len(senders),
    }


def _held_and_matches(search: Search) -> sa.ScalarSelect[Any]:
    """For a file's entry in the journal: 1 if it is held and matches, 0 if it is held and does not, or else NULL."""
    found = [
        _exchanges.search_text.contains(word, autoescape=True) | _journal.search_text.contains(word, autoescape=True)
        for word in search.words
        if word not in "held"
    ]
    matches = sa.func.max(sa.case((sa.and_(sa.true(), *found), 1), else_=0))
    return sa.select(matches).where(_exchanges.flow == _journal.flow, _exchanges.held_at.is_not(None)).scalar_subquery()


def _files_at(connection: sa.Connection, positions: Sequence[int]) -> list[dict[str, Any]]:
    found = (describe_files(connection, _journal.position.in_(each)) for each in batches(positions, LARGE_BATCH))
    return list(chain.from_iterable(found))


def _absent(node: Node, connection: sa.Connection, day: BusinessDay, senders: set[str]) -> list[dict[str, Any]]:
    reported, now = {each.name: each for each in Sites(node.bus).others()}, node.clock.time()
    expected = day.expected(connection, node.configuration.expected_sites, senders, reported.values())
    return [
        {"site": site, "state": "absent", "name": None, "summary": note_on(reported.get(site), now)}
        for site in sorted(expected - senders)
    ]


@operation
@open_to(Role.VIEWER)
def trace_page(admin: Admin, search: str = "", offset: Offset = 0, limit: Limit = 20) -> Any:
    """The flows that have an id, or else those whose file's name and origin match, newest first."""
    text = storable(search.strip().lower())
    named = sa.select(_journal.flow).where(holds_words(_journal.search_text, search_for(search)))
    with admin.node.store.database.connect() as connection:
        flows = []
        # A flow's whole id has an index, so it needs no search.
        if not re.fullmatch("[0-9a-f]{32}", text) or not (flows := flows_of_id(connection, text)):
            found = connection.scalars(named.order_by(_journal.position.desc())).all() if fold(text).strip() else ()
            flows = list(dict.fromkeys(found)) or flows_of_id(connection, text)
        return {"rows": describe_flows(connection, flows[offset : offset + limit]), "total": len(flows)}


@operation
@open_to(Role.VIEWER)
def sites_page(admin: Admin, search: str = "", offset: Offset = 0, limit: Limit = 50) -> Any:
    """The sites that have reported, and those that are expected and never have, worst first."""
    reported = admin.node.reports.get("sites", list)()
    rows: list[dict[str, Any]] = [
        *reported,
        *({"name": name, "unheard": True} for name in unheard_sites(admin.node, reported)),
    ]
    rows = [row | {"state": next(filter(row.get, _SITES_WORST_FIRST), "running")} for row in rows]
    rows.sort(key=lambda row: _SITES_WORST_FIRST.index(row["state"]))
    matches = search_for(search).matches
    matching = [row for row in rows if matches(row["state"], row["name"], row.get("version"), *row.get("down", ()))]
    return page_of(matching, offset, limit)


@operation
@open_to(Role.VIEWER)
def groups_page(admin: Admin, search: str = "", offset: Offset = 0, limit: Limit = 50) -> Any:
    """The open groups, oldest first, and as `unseen` the assemblies that cannot be asked for theirs."""
    counted = admin.ask("administer", operation="groups", arguments={"limit": 0})
    each_endpoint = [_groups_at(admin, each["endpoint"]) for each in counted if each["result"]["count"]]
    groups = heapq.merge(*each_endpoint, key=lambda group: datetime.fromisoformat(group["opened"]))
    if (wanted := search_for(search)).words:
        matching = [each for each in groups if wanted.matches(each["group"], each["endpoint"], each["waits_for"])]
        page = page_of(matching, offset, limit)
    else:
        total = sum(each["result"]["count"] for each in counted)
        page = {"rows": list(islice(groups, offset, offset + limit)), "total": total}
    return page | {"unseen": sorted(set(_unable_to_list_groups(admin)))}


def _groups_at(admin: Admin, endpoint: str) -> Iterator[dict[str, Any]]:
    """In several steps, so that the endpoint's messages get their turn."""
    arguments = {"limit": _GROUPS_PER_STEP, "after": 0}
    while True:
        [answer] = admin.ask("administer", operation="groups", endpoint=endpoint, arguments=arguments)
        groups = answer["result"]["groups"]
        yield from (each | {"endpoint": endpoint} for each in groups)
        if len(groups) < _GROUPS_PER_STEP:
            return
        arguments["after"] = groups[-1]["version"]


def _unable_to_list_groups(admin: Admin) -> Iterator[str]:
    for name, loaded in list(admin.node.assemblies.loaded.items()):
        shut_down = [each for unit in loaded.units if unit.state == State.SHUTDOWN for each in unit.endpoints]
        if loaded.failure or any("groups" in each.binding.endpoint.admin_operations for each in shut_down):
            yield name
