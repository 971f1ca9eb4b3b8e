"""Adds the files that endpoints keep."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "sidings_kept_files",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("owner", name, nullable=False),
        sa.Column("id", name, nullable=False),
        sa.Column("flow", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("taken_in", sa.Double(), nullable=False),
        sa.Column("kept_at", sa.Double(), nullable=False),
        sa.Column("days", sa.BigInteger(), nullable=False),
        sa.Column("receipt", sa.Text(), nullable=False),
        sa.Column("receipt_at", sa.Double(), nullable=False),
        sa.Column("is_missing", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("path", sa.Text()),
        sa.Column("notes", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("owner", "id", name="sidings_kept_once"),
        sqlite_autoincrement=True,
    )
    op.create_index("sidings_kept_latest", "sidings_kept_files", ["owner", "receipt_at"])
    partial = [("sidings_kept_new", "position", "form = 'as it came'"), ("sidings_kept_missing", "owner", "is_missing")]
    for index, column, where in partial:
        only = sa.text(where)
        op.create_index(index, "sidings_kept_files", [column], sqlite_where=only, postgresql_where=only)
