"""Keeps why an exchange is held as data, and what a call with a key came to."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("sidings_exchanges", sa.Column("details", sa.Text(), nullable=True))
    op.add_column("sidings_accepted", sa.Column("outcome", sa.LargeBinary(), nullable=True))
