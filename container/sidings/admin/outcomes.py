"""What became of a flow or an exchange. It is read from the journal: to have left the store is no proof of success."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.roles import Role
from sidings.link.names import SENDER
from sidings.store import tables
from sidings.store.search import short_cause

T = TypeVar("T")
OPERATOR = "operator"
LET_GO = ("retried", "replaced", "let through")
"""The journal's words for the ways in which an operator lets a held exchange go."""

REPLAYED = "replayed"
LARGE_BATCH = 15_000
"""For `stored_in`, which reads all that waits each time. It is as large as the databases allow."""

_VALUES_PER_QUERY = 500
_ENDINGS = {"done": "done", "replied": "done", "taken": "sent", "failed": "failed", "fault": "failed"}
_journal, _exchanges = tables.journal.c, tables.exchanges.c
# Written out, since a database uses a partial index only for a condition that it can read.
_BY_OPERATOR = _journal.place == sa.literal_column(f"'{OPERATOR}'")


class Ending(NamedTuple):
    state: str
    """held, waiting, done, sent, failed, discarded, or unknown."""
    summary: str = ""


def batches(values: Sequence[T], size: int = _VALUES_PER_QUERY) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))


def steps_of(connection: sa.Connection, flows: Sequence[str]) -> Iterator[sa.Row[Any]]:
    """Those of each flow come in order."""
    columns = _journal["flow", "exchange", "cause", "place", "outcome", "summary"]
    for batch in batches(flows):
        yield from connection.execute(sa.select(*columns).where(_journal.flow.in_(batch)).order_by(_journal.position))


def stored_in(flows: Sequence[str] | sa.Select[Any], *columns: str) -> sa.CompoundSelect[Any]:
    """The exchanges of these flows. The held ones have an index by flow, so they are asked for apart."""
    query = sa.select(*_exchanges[columns]).where(_exchanges.flow.in_(flows))
    return query.where(_exchanges.held_at.is_not(None)).union_all(query.where(_exchanges.held_at.is_(None)))


def ending(steps: Iterable[sa.Row[Any]]) -> Ending:
    """Of steps that have left nothing in the store."""
    state, summary, replays = "unknown", "", set()
    for step in steps:
        if step.outcome == REPLAYED:
            replays.add(step.exchange)
        # A replay that is given up leaves its file as it was.
        if step.outcome == "discarded" and step.exchange not in replays:
            return Ending("discarded", "An operator discarded it.")
        if step.outcome in _ENDINGS:
            has_left = step.outcome == "done" and (step.place.startswith(SENDER) or state == "sent")
            state, summary = "sent" if has_left else _ENDINGS[step.outcome], step.summary or summary
    return Ending(state, summary)


def wait_reason(steps: Sequence[sa.Row[Any]]) -> str:
    """Why the latest try did not succeed, if that is where the steps end."""
    return steps[-1].summary if steps and steps[-1].outcome in ("waiting", "retrying") else ""


@operation
@open_to(Role.VIEWER)
def outcomes(admin: Admin, ids: list[str]) -> Any:
    """The `state` and `summary` of exchanges that were held, with all that they caused."""
    with admin.node.store.database.connect() as connection:
        # In this order: what is let go meanwhile is then in the journal, and so is what leaves the store.
        held = {row.id: row for row in _held(connection, ids)}
        flows = _flows_of_operated(connection, [id for id in ids if id not in held])
        wanted = sorted(set(flows.values()))
        stored = list(_stored(connection, wanted))
        steps, root_of = _since_let_go(steps_of(connection, wanted), flows)
    is_held = {root_of.get(row.id) for row in stored if row.held_at is not None}
    # Until its first step, the journal does not tell what caused an exchange.
    waiting = {root_of.get(row.id, row.flow) for row in stored if row.held_at is None}

    def outcome(id: str) -> Ending:
        if id in held:
            return Ending("held", short_cause(held[id].reason, held[id].details))
        if id in is_held:
            return Ending("held")
        found = ending(steps[id])
        if found.state != "discarded" and (id in waiting or flows.get(id) in waiting):
            return Ending("waiting", wait_reason(steps[id]))
        return found

    flows |= {id: row.flow for id, row in held.items()}
    versions = {id: row.version for id, row in held.items()}
    return [{"id": id, "flow": flows.get(id), "version": versions.get(id)} | outcome(id)._asdict() for id in ids]


def _held(connection: sa.Connection, ids: Sequence[str]) -> Iterator[sa.Row[Any]]:
    query = sa.select(*_exchanges["id", "flow", "version", "reason", "details"]).where(_exchanges.held_at.is_not(None))
    for batch in batches(ids):
        yield from connection.execute(query.where(_exchanges.id.in_(batch)))


def _stored(connection: sa.Connection, flows: Sequence[str]) -> Iterator[sa.Row[Any]]:
    for batch in batches(flows, LARGE_BATCH):
        yield from connection.execute(stored_in(batch, "id", "flow", "held_at"))


def _flows_of_operated(connection: sa.Connection, ids: Sequence[str]) -> dict[str, str]:
    query = sa.select(_journal.exchange, _journal.flow).where(_BY_OPERATOR)
    found = (connection.execute(query.where(_journal.exchange.in_(batch))) for batch in batches(ids))
    return {row.exchange: row.flow for rows in found for row in rows}


def _since_let_go(
    steps: Iterable[sa.Row[Any]], ids: Iterable[str]
) -> tuple[dict[str, list[sa.Row[Any]]], dict[str, str]]:
    """By id, its steps since its last retry with those of all that it caused; and the id that caused each exchange."""
    root_of = {id: id for id in ids}
    found: dict[str, list[sa.Row[Any]]] = defaultdict(list)
    for step in steps:
        if root := root_of.get(step.exchange) or root_of.get(step.cause):
            root_of[step.exchange] = root
            if step.exchange == root and step.outcome in LET_GO:
                found[root].clear()
            found[root].append(step)
    return found, root_of
