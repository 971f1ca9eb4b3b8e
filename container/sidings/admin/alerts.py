"""Tells a service of each held exchange, lasting outage, stuck step, and silent or absent site."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from lxml import etree
from msgspec.structs import replace

from sidings.admin.absences import Absences
from sidings.admin.messaging import find_service
from sidings.admin.operations import Admin
from sidings.admin.status import describe_stuck
from sidings.admin.times import iso
from sidings.api import Address, Message, Offer, Output, derived_id, serialize
from sidings.bus import intake
from sidings.bus.bus import LaneStatus
from sidings.bus.journal import journal_entry
from sidings.bus.sources import Source
from sidings.deployment.refusals import WrongUsage
from sidings.exchange.exchange import ALERT_FLOW
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.changes import Change, Outgoing

_LOOK_EVERY = 5
# Commits from several nodes may land a little out of time order.
_OVERLAP = 60
_PER_COMMIT = 500


def start_alerts(admin: Admin) -> None:
    node = admin.node
    if node.configuration.alerts and node.mode.delivers:
        node.chores.append(Alerts(node, Absences(admin)).look)


class Alerts:
    """Each alert has a key that the store remembers, so restarts and other nodes do not repeat it."""

    def __init__(self, node: Node, absences: Absences) -> None:
        self._node, self._absences = node, absences
        self._next_look = 0.0
        self._held_since = self._node.clock.time() - self._node.configuration.keep_keys.total_seconds()
        self._sent: set[str] = set()
        self._stuck_since: dict[str, float] = {}

    def look(self) -> None:
        node = self._node
        if node.clock.monotonic() < self._next_look:
            return
        self._next_look, began = node.clock.monotonic() + _LOOK_EVERY, node.clock.time()
        try:
            target = find_service(node, node.configuration.alerts)
        except WrongUsage as error:
            node.problems["alerts"] = f"Alerts cannot be sent. {error}"
            return
        node.problems.pop("alerts", None)
        found = dict([*self._held(), *self._lasting(), *self._stuck()]) | self._absences.alerts()
        fresh = [key for key in found if key not in self._sent]
        for start in range(0, len(fresh), _PER_COMMIT):
            node.bus.commit([self._change(target, key, found[key]) for key in fresh[start : start + _PER_COMMIT]])
        self._sent, self._held_since = set(found), began - _OVERLAP

    def _held(self) -> Iterator[tuple[str, dict[str, Any]]]:
        column = tables.exchanges.c
        query = sa.select(column.id, column.flow, column.place, column.held_at, sa.func.substr(column.reason, 1, 2000))
        query = query.where(column.held_at.is_not(None), column.held_at >= self._held_since)
        with self._node.store.database.connect() as connection:
            rows = connection.execute(query.where(~column.flow.startswith(ALERT_FLOW))).all()
        for id, flow, place, held_at, reason in rows:
            facts = {"kind": "held", "about": place, "since": iso(held_at), "reason": reason, "id": id, "flow": flow}
            yield f"held {id} {held_at}", facts

    def _lasting(self) -> Iterator[tuple[str, dict[str, Any]]]:
        node = self._node
        before = node.clock.time() - node.configuration.alert_after.total_seconds()
        watched: list[LaneStatus | Source] = [*node.bus.lanes.values(), *node.sources]
        for each in watched:
            if (down := each.down) and down.since <= before:
                name = each.binding.name
                facts = {"kind": "down", "about": name, "since": iso(down.since), "reason": down.reason}
                yield f"down {node.home_id} {name} {down.since}", facts
        for site in node.reports.get("sites", list)():
            if site["silent"]:
                reason = (
                    f"Nothing has been heard from it since {datetime.fromisoformat(site['heard']):%Y-%m-%d %H:%M} UTC."
                )
                facts = {"kind": "silent", "about": site["name"], "since": site["heard"], "reason": reason}
                yield f"silent {site['name']} {site['heard']}", facts

    def _stuck(self) -> Iterator[tuple[str, dict[str, Any]]]:
        node, now = self._node, self._node.clock.time()
        found = [each for each in node.bus.stuck() if each.seconds >= node.configuration.alert_after.total_seconds()]
        # Kept from one look to the next, since it would come out a little different each time, and so would the key.
        self._stuck_since = {each.endpoint: self._stuck_since.get(each.endpoint, now - each.seconds) for each in found}
        for each in found:
            since = self._stuck_since[each.endpoint]
            facts = {"kind": "stuck", "about": each.endpoint, "since": iso(since), "reason": describe_stuck(each)}
            yield f"stuck {node.home_id} {each.endpoint} {since}", facts

    def _change(self, target: Address, key: str, facts: dict[str, Any]) -> Change:
        node, alert = self._node, etree.Element("alert")
        for name, value in (facts | {"node": node.name}).items():
            etree.SubElement(alert, name).text = "".join(c if c.isprintable() or c == "\n" else " " for c in str(value))
        message = Message(serialize(alert), properties={"kind": facts["kind"]})
        id = derived_id(node.store.id, "alert", key)
        exchange = intake.first_exchange(id, Offer("", message), Output("", target), node.name)
        exchange = replace(exchange, flow=ALERT_FLOW + id)
        entry = journal_entry(node.clock.time(), exchange, "alerts", "accepted", f"{facts['kind']}: {facts['about']}")
        return Change(sends=[Outgoing.of(exchange)], journal=[entry], key=id)
