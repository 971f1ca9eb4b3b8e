"""Answers "who did this?" from the audit trail."""

from typing import Annotated, Any

import sqlalchemy as sa
from msgspec import Meta

from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.paging import Limit, Offset, holds_words, search_for
from sidings.admin.roles import Role
from sidings.admin.times import iso
from sidings.store import tables

_audit = tables.audit.c


def _described(row: sa.Row[Any]) -> dict[str, Any]:
    summary, _, changes = row.detail.partition("\n")
    entry = {"time": iso(row.time), "user": row.user_name, "action": row.action, "about": row.about}
    return entry | {"summary": summary, "changes": changes, "flow": row.flow or None, "id": row.exchange or None}


def _newest_first(search: str) -> sa.Select[Any]:
    matches = holds_words(_audit.search_text, search_for(search))
    return sa.select(tables.audit).where(matches).order_by(_audit.position.desc())


@operation
@open_to(Role.VIEWER)
def audit(admin: Admin, search: str = "", limit: Annotated[int, Meta(ge=1, le=2**31)] | None = None) -> Any:
    """The entries of the audit trail that match, or the latest `limit` of them, oldest first."""
    with admin.node.store.database.connect() as connection:
        return [_described(row) for row in connection.execute(_newest_first(search).limit(limit))][::-1]


@operation
@open_to(Role.VIEWER)
def audit_page(admin: Admin, search: str = "", offset: Offset = 0, limit: Limit = 50) -> Any:
    """A page of `audit`, newest first."""
    query = _newest_first(search)
    with admin.node.store.database.connect() as connection:
        rows = connection.execute(query.offset(offset).limit(limit)).all()
        total = connection.scalar(query.with_only_columns(sa.func.count(_audit.position)).order_by(None))
    return {"rows": [_described(row) | {"number": row.position} for row in rows], "total": total}
