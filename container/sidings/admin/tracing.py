"""Answers "what happened to this file, or this message?" from the journal."""

import re
from typing import Annotated, Any

import sqlalchemy as sa
from msgspec import Meta

from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.outcomes import LET_GO, OPERATOR, stored_in
from sidings.admin.roles import Role
from sidings.admin.times import iso
from sidings.api import Address
from sidings.store import tables
from sidings.store.codec import storable

STEP_LIMIT = 2000
_journal, _exchanges, _audit = tables.journal.c, tables.exchanges.c, tables.audit.c


@operation
@open_to(Role.VIEWER)
def trace(admin: Admin, name: str, limit: Annotated[int, Meta(ge=1, le=10_001)] = 20) -> Any:
    """The latest flows of a file's name or of an id, each with its steps and what is still in the store."""
    with admin.node.store.database.connect() as connection:
        flows = _latest(connection, _journal.subject == storable(name)) or flows_of_id(connection, storable(name))
        return describe_flows(connection, flows[:limit][::-1])


def flows_of_id(connection: sa.Connection, id: str) -> list[str]:
    """By the id of a flow or an exchange, or by the start of it. The newest comes first."""
    flows = _latest(connection, _journal.flow == id)
    if flows or not re.fullmatch("[0-9A-Za-z]{6,}", id):
        return flows
    # These have no index, and read the whole table.
    flows = _latest(connection, _journal.exchange.startswith(id) | _journal.flow.startswith(id))
    return flows or list(connection.scalars(sa.select(_exchanges.flow).where(_exchanges.id == id).distinct()))


def _latest(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[str]:
    flows = sa.select(_journal.flow).where(condition).group_by(_journal.flow)
    return list(connection.scalars(flows.order_by(sa.func.max(_journal.position).desc())))


def describe_flows(connection: sa.Connection, flows: list[str]) -> list[dict[str, Any]]:
    open_ends = stored_in(flows, "flow", "id", "channel", "held_at", "reason")
    stored = connection.execute(open_ends.limit(STEP_LIMIT)).all() if flows else []
    return [_flow(connection, flow, [row for row in stored if row.flow == flow]) for flow in flows]


def _step(row: sa.Row[Any], user: str | None) -> dict[str, Any]:
    # Below its first line, the entry of a correction says what was changed.
    summary, _, changes = row.summary.partition("\n") if row.outcome in LET_GO else (row.summary, "", "")
    step = {"time": iso(row.time), "endpoint": row.place, "id": row.exchange, "cause": row.cause, "user": user}
    return step | {"outcome": row.outcome, "summary": summary, "changes": changes, "seconds": row.seconds}


def _flow(connection: sa.Connection, flow: str, stored: list[sa.Row[Any]]) -> dict[str, Any]:
    query = sa.select(tables.journal).where(_journal.flow == flow).order_by(_journal.time, _journal.position)
    steps = connection.execute(query.limit(STEP_LIMIT + 1)).all()
    entries = sa.select(*_audit["exchange", "time", "user_name", "action"]).where(_audit.flow == flow)
    audit = list(connection.execute(entries.order_by(_audit.position)))

    def user_of(step: sa.Row[Any]) -> str | None:
        """A step that a user caused has its time and exchange in common with their entry."""
        entry = next((each for each in audit if each[:2] == (step.exchange, step.time)), None)
        if entry is None or not (step.place == OPERATOR or entry.action == "administer"):
            return None
        audit.remove(entry)
        return str(entry.user_name)

    return {
        "flow": flow,
        "subject": next((step.subject for step in steps if step.subject), None),
        "origin": next((step.origin for step in steps if step.origin), None),
        "steps": [_step(step, user_of(step)) for step in steps[:STEP_LIMIT]],
        "has_more_steps": len(steps) > STEP_LIMIT,
        "open": [
            {
                "id": row.id,
                "state": "held" if row.held_at else "waiting",
                "target": str(Address.of_channel(row.channel)),
                "reason": row.reason,
            }
            for row in stored
        ],
    }
