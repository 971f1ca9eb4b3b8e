"""Lets the store find the files of a day, and search their names."""

import sqlalchemy as sa
from alembic import op

from sidings.store.search import searchable

revision = "0005"
down_revision = "0004"

_FILES = "SELECT position, subject, origin FROM sidings_journal WHERE position > :after AND subject IS NOT NULL"


def upgrade() -> None:
    op.add_column("sidings_journal", sa.Column("taken_in", sa.Double(), nullable=True))
    op.add_column("sidings_journal", sa.Column("search_text", sa.Text(), nullable=True))
    op.execute(
        "UPDATE sidings_journal SET taken_in = (SELECT min(step.time) FROM sidings_journal AS step"
        " WHERE step.flow = sidings_journal.flow AND step.exchange = sidings_journal.exchange)"
        " WHERE subject IS NOT NULL"
    )
    connection, after = op.get_bind(), 0
    write = sa.text("UPDATE sidings_journal SET search_text = :text WHERE position = :position")
    while rows := connection.execute(sa.text(f"{_FILES} ORDER BY position LIMIT 10000"), {"after": after}).all():
        connection.execute(write, [{"position": position, "text": searchable(*shown)} for position, *shown in rows])
        after = rows[-1].position
    _partial_index("sidings_taken_in", "sidings_journal", ["taken_in"], "taken_in IS NOT NULL")
    _partial_index("sidings_held_flows", "sidings_exchanges", ["flow", "held_at", "search_text"], "held_at IS NOT NULL")


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
