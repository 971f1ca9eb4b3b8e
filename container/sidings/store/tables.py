"""The store's schema as it is today. A change here needs a migration, and a new `REVISION`."""

import sqlalchemy as sa

REVISION = "0006"
VERSION_TABLE = "sidings_version"

metadata = sa.MetaData()
_Position = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# Under the rules of a language, PostgreSQL takes far longer to keep an index.
_Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _partial_index(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


exchanges = sa.Table(
    "sidings_exchanges",
    metadata,
    sa.Column("position", _Position, primary_key=True),
    sa.Column("channel", _Name, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("flow", _Name, nullable=False),
    sa.Column("order_key", _Name),
    sa.Column("stored_at", sa.Double, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
    sa.Column("crashes", sa.Integer, nullable=False, server_default="0"),
    sa.Column("held_at", sa.Double),
    sa.Column("reason", sa.Text),
    sa.Column("place", sa.Text),
    sa.Column("blocks", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("needs_confirmation", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("claimant", _Name),
    sa.Column("blob_holder", sa.Text),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("details", sa.Text),
    # Goes up with each retry, so that an operator acts only on what they saw.
    sa.Column("version", sa.Integer, nullable=False, server_default="1"),
    sa.Column("search_text", sa.Text),
    sa.CheckConstraint("held_at IS NULL OR reason IS NOT NULL", name="held_with_reason"),
    sa.CheckConstraint("held_at IS NOT NULL OR NOT blocks", name="only_held_blocks"),
    _partial_index("sidings_waiting", "channel", "position", where="held_at IS NULL"),
    _partial_index("sidings_held", "id", where="held_at IS NOT NULL"),
    # Has all that a search needs: in SQLite, a column that follows the body is read by way of the body.
    _partial_index(
        "sidings_held_list", "held_at", "position", "id", "version", "place", "search_text", where="held_at IS NOT NULL"
    ),
    _partial_index("sidings_held_flows", "flow", "held_at", "search_text", where="held_at IS NOT NULL"),
    _partial_index("sidings_blocking", "order_key", where="blocks"),
    _partial_index("sidings_claimed", "claimant", where="claimant IS NOT NULL"),
    # Readers keep a cursor, so a position must never be given twice.
    sqlite_autoincrement=True,
)

# A timer is an entry with a due time, whose value is the exchange to deliver then.
state = sa.Table(
    "sidings_state",
    metadata,
    sa.Column("owner", _Name, primary_key=True),
    sa.Column("key", sa.LargeBinary, primary_key=True),
    sa.Column("due", sa.Double),
    sa.Column("value", sa.LargeBinary, nullable=False),
    _partial_index("sidings_due", "due", where="due IS NOT NULL"),
)

accepted = sa.Table(
    "sidings_accepted",
    metadata,
    sa.Column("key", _Name, primary_key=True),
    sa.Column("time", sa.Double, nullable=False, index=True),
    sa.Column("outcome", sa.LargeBinary),
    sqlite_with_rowid=False,
)

journal = sa.Table(
    "sidings_journal",
    metadata,
    sa.Column("position", _Position, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("flow", _Name, nullable=False, index=True),
    sa.Column("exchange", sa.Text, nullable=False),
    sa.Column("cause", sa.Text, nullable=False, server_default=""),
    sa.Column("place", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("summary", sa.Text, nullable=False, server_default=""),
    sa.Column("seconds", sa.Double, nullable=False, server_default="0"),
    sa.Column("subject", sa.Text),
    sa.Column("origin", sa.Text),
    sa.Column("taken_in", sa.Double),
    sa.Column("search_text", sa.Text),
    _partial_index("sidings_taken_in", "taken_in", where="taken_in IS NOT NULL"),
    _partial_index("sidings_subjects", "subject", where="subject IS NOT NULL"),
    _partial_index("sidings_operated", "exchange", where="place = 'operator'"),
)

audit = sa.Table(
    "sidings_audit",
    metadata,
    sa.Column("position", _Position, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("user_name", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("about", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("flow", sa.Text, nullable=False, index=True),
    sa.Column("exchange", sa.Text, nullable=False),
    sa.Column("search_text", sa.Text, nullable=False),
)

kept_files = sa.Table(
    "sidings_kept_files",
    metadata,
    sa.Column("position", _Position, primary_key=True),
    sa.Column("owner", _Name, nullable=False),
    sa.Column("id", _Name, nullable=False),
    sa.Column("flow", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("taken_in", sa.Double, nullable=False),
    sa.Column("kept_at", sa.Double, nullable=False),
    sa.Column("days", sa.BigInteger, nullable=False),
    sa.Column("receipt", sa.Text, nullable=False),
    sa.Column("receipt_at", sa.Double, nullable=False),
    sa.Column("is_missing", sa.Boolean, nullable=False, server_default=sa.false()),
    # The body is an attachment, as it came or as gzip. A file that is in the archive has its path instead.
    sa.Column("form", sa.Text, nullable=False),
    sa.Column("path", sa.Text),
    sa.Column("notes", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("owner", "id", name="sidings_kept_once"),
    sa.Index("sidings_kept_latest", "owner", "receipt_at"),
    _partial_index("sidings_kept_new", "position", where="form = 'as it came'"),
    _partial_index("sidings_kept_missing", "owner", where="is_missing"),
    sqlite_autoincrement=True,
)

users = sa.Table(
    "sidings_users",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("token_digest", sa.Text, nullable=False, unique=True),
    sa.Column("added_at", sa.Double, nullable=False),
)

# These two are used on PostgreSQL alone: beside SQLite, a blob is a file.
blobs = sa.Table(
    "sidings_blobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("touched_at", sa.Double, nullable=False),
)
blob_parts = sa.Table(
    "sidings_blob_parts",
    metadata,
    sa.Column("blob", sa.Text, sa.ForeignKey(blobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

blob_references = sa.Table(
    "sidings_blob_references",
    metadata,
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("blob", sa.Text, sa.ForeignKey(blobs.c.id), primary_key=True, index=True),
)

archives = sa.Table(
    "sidings_archives",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# Small JSON documents by name: the store's id, what is deployed and its wanted state, what is paused.
facts = sa.Table(
    "sidings_facts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

nodes = sa.Table(
    "sidings_nodes",
    metadata,
    sa.Column("instance", sa.Text, primary_key=True),
    sa.Column("home", sa.Text, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
    sa.Column("is_sole", sa.Boolean, nullable=False),
    sa.Column("has_company", sa.Boolean, nullable=False),
)

leases = sa.Table(
    "sidings_leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, sa.ForeignKey(nodes.c.instance, ondelete="CASCADE"), nullable=False),
)
