"""Gives held exchanges a version and a text to search, and finds what operators did by an exchange's id."""

import sqlalchemy as sa
from alembic import op

from sidings.store.search import search_text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("sidings_exchanges", sa.Column("version", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("sidings_exchanges", sa.Column("search_text", sa.Text(), nullable=True))
    connection = op.get_bind()
    held = sa.text("SELECT position FROM sidings_exchanges WHERE held_at IS NOT NULL")
    read = sa.text("SELECT body, place, reason, details FROM sidings_exchanges WHERE position = :position")
    write = sa.text("UPDATE sidings_exchanges SET search_text = :text WHERE position = :position")
    for position in connection.scalars(held).all():
        row = connection.execute(read, {"position": position}).one()
        connection.execute(write, {"position": position, "text": search_text(*row)})
    listed = ["held_at", "position", "id", "version", "place", "search_text"]
    _partial_index("sidings_held_list", "sidings_exchanges", listed, "held_at IS NOT NULL")
    _partial_index("sidings_operated", "sidings_journal", ["exchange"], "place = 'operator'")


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
