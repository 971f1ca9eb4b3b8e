"""Receipts make a write take effect once: each commits with its rows, in the user's own database.

The table is a stored format. Add only columns that may be NULL, and never change how the keys are made.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any

import sqlalchemy as sa

from sidings.api import Rejected, crash_point
from sidings_kit.databases.connections import LOCK_SECONDS, Database, create_table
from sidings_kit.databases.errors import Busy, Deadlock

_IDS_PER_QUERY = 500
RECEIPTS = sa.Table(
    "sidings_receipts",
    sa.MetaData(),
    sa.Column("id", sa.String(64), primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("sha256", sa.String(64), nullable=False),
    sa.Column("received_utc", sa.DateTime, nullable=False),
    sa.Column("rows_written", sa.BigInteger, nullable=False),
    sa.Column("rows_rejected", sa.BigInteger, nullable=False),
    # Hashes, so that neither a collation nor a limit on key length changes what counts as the same.
    sa.Column("content_key", sa.String(64)),
    sa.Column("name_key", sa.String(64), index=True),
    # Format 2 adds these, by which a job compares files. `upgrade` adds the last one last.
    sa.Column("taken", sa.BigInteger),
    sa.Column("folder", sa.String(64)),
    sa.Column("feed_key", sa.String(64)),
    sa.Column("file_key", sa.String(64)),
    sa.Column("rows_key", sa.String(64)),
    sa.Column("start_key", sa.String(64)),
    sa.Column("fingerprint", sa.Text),
)
"""For queries. `_definition` adds what creating it needs."""
_INDEXES_OF_FORMAT_2 = {
    "sidings_receipts_feed": ("feed_key", "taken"),
    "sidings_receipts_file": ("file_key", "received_utc"),
    "sidings_receipts_folder": ("folder", "taken"),
    "sidings_receipts_rows": ("rows_key",),
    "sidings_receipts_start": ("start_key", "received_utc"),
}

_FORMAT_1, _FORMAT_2 = RECEIPTS.columns.values()[:10], RECEIPTS.columns.values()[10:]
_FIND = sa.select(*_FORMAT_1).where(
    (RECEIPTS.c.id == sa.bindparam("id")) | (RECEIPTS.c.content_key == sa.bindparam("content_key"))
)
_NAMESAKES = sa.select(RECEIPTS).where(
    (RECEIPTS.c.name_key == sa.bindparam("name_key"))
    | (
        (RECEIPTS.c.file_key == sa.bindparam("file_key"))
        & ((RECEIPTS.c.feed_key == sa.bindparam("feed_key")) | (RECEIPTS.c.folder == sa.bindparam("folder")))
        & RECEIPTS.c.name_key.is_not(None)
    ),
    RECEIPTS.c.id != sa.bindparam("id"),
)
_INSERT = RECEIPTS.insert()
_UPDATE = RECEIPTS.update().where(RECEIPTS.c.id == sa.bindparam("receipt"))


@dataclass(frozen=True)
class Receipt:
    id: str
    """That of the exchange."""
    target: str
    """A table, or the name of a statement."""
    origin: str = ""
    name: str = ""
    sha256: str = ""
    """If given, the same content from the same origin reaches the target only once."""

    @property
    def content_key(self) -> str | None:
        return self._key(self.sha256)

    @property
    def name_key(self) -> str | None:
        return self._key(self.name)

    def _key(self, part: str) -> str | None:
        return key_of(self.target, self.origin, part) if part else None


@lru_cache(maxsize=256)
def key_of(target: str, *parts: str | int) -> str:
    return sha256(json.dumps([target.lower(), *parts]).encode()).hexdigest()


@dataclass(frozen=True)
class Issued:
    """A receipt that the database holds."""

    id: str
    origin: str
    name: str
    sha256: str
    received_utc: datetime
    rows_written: int
    rows_rejected: int
    taken: int | None = None
    file_key: str | None = None
    fingerprint: str | None = None


def prepare(database: Database) -> None:
    """Creates the receipts' table unless it exists."""
    try:
        create_table(database, _definition(database.engine.dialect.name))
    except Rejected as error:
        raise Rejected(
            f"Cannot create the table {RECEIPTS.name}. {error}. Have an administrator run what this prints: "
            f"sidings receipts-ddl {database.engine.dialect.name}"
        ) from error


def upgrade(database: Database) -> None:
    """Adds what format 2 has, which only a job needs. Each statement commits, since on MySQL it would anyway."""
    if database.transact(are_current):
        return None
    statements = database.transact(lambda connection: _upgrades(connection.dialect, sa.inspect(connection)))
    try:
        for each in statements:
            with database.transaction() as connection:
                connection.exec_driver_sql(each)
    except Rejected as error:
        # Another node may have been quicker.
        if database.transact(lambda connection: _upgrades(connection.dialect, sa.inspect(connection))) != statements:
            return upgrade(database)
        raise Rejected(
            f"Cannot add columns to the table {RECEIPTS.name}. {error}. Have an administrator run this, which "
            f"`sidings receipts-ddl {database.engine.dialect.name} --upgrade` prints too:\n{_script(statements)}"
        ) from error


def exist(connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(RECEIPTS.name)


def are_current(connection: sa.Connection) -> bool:
    nothing = sa.text(f"SELECT * FROM {RECEIPTS.name} WHERE 1 = 0")
    return exist(connection) and _FORMAT_2[-1].name in map(str.lower, connection.execute(nothing).keys())


def missing(database: Database, ids: Sequence[str]) -> set[str]:
    """Those that have no receipt."""
    gone = set(ids)
    if database.lacks_file:
        return gone
    with database.transaction(read_only=True) as connection:
        for start in range(0, len(ids), _IDS_PER_QUERY) if exist(connection) else ():
            some = RECEIPTS.c.id.in_(ids[start : start + _IDS_PER_QUERY])
            gone.difference_update(connection.scalars(sa.select(RECEIPTS.c.id).where(some)))
    return gone


def issue(
    connection: sa.Connection, receipt: Receipt, *, may_repeat: bool = False, now: datetime | None = None
) -> Issued | None:
    """Inserts the receipt, as the first statement of the work. If it returns an earlier one, do not do the work.

    An earlier one with the same id means that the work is done. Any other is for the same content.
    """
    content_key = None if may_repeat else receipt.content_key
    if found := select(connection, _FIND, {"id": receipt.id, "content_key": content_key}):
        return max(found, key=lambda each: each.id == receipt.id)
    values = vars(receipt) | {"content_key": content_key, "name_key": receipt.name_key}
    received = (now or datetime.now(UTC)).astimezone(UTC).replace(tzinfo=None)
    values |= {"received_utc": received, "rows_written": 0, "rows_rejected": 0}
    try:
        _execute(connection, _INSERT, values)
    except connection.dialect.loaded_dbapi.IntegrityError as error:
        # The unique keys are the real check. The next try finds the receipt that won.
        raise Deadlock("Another load committed the same receipt at the same moment.") from error
    return None


def select(connection: sa.Connection, query: sa.Select[Any], values: Mapping[str, Any]) -> list[Issued]:
    """Few queries find anything, so the bare driver looks first."""
    if not _execute(connection, query, values):
        return []
    found = connection.execute(query, values).mappings()
    return [Issued(**{each.name: row[each.name] for each in fields(Issued) if each.name in row}) for row in found]


def count(
    connection: sa.Connection, receipt: Receipt, written: int, rejected: int = 0, more: Mapping[str, Any] | None = None
) -> None:
    """Records what the work came to, and `more` columns. Content that gave no rows may come again."""
    values = {"receipt": receipt.id, "rows_written": written, "rows_rejected": rejected, **(more or {})}
    _execute(connection, _UPDATE, values if written else values | {"content_key": None})


@contextmanager
def lock(connection: sa.Connection, target: str, name: str) -> Iterator[None]:
    """Keeps out other transactions that ask for this lock. Commit inside the block. SQLite has one writer anyway."""
    key, dialect = key_of(target, name), connection.dialect.name
    if dialect == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({int(key[:15], 16)})")
    if dialect != "mysql":
        yield
        return
    driver = connection.connection.cursor()
    if not connection.exec_driver_sql(f"SELECT GET_LOCK('{key}', {LOCK_SECONDS})").scalar():
        raise Busy(f"Another load into {target} is slow to commit.")
    try:
        yield
    finally:
        # A connection that is lost has let go already.
        with suppress(connection.dialect.loaded_dbapi.Error), closing(driver):
            driver.execute(f"DO RELEASE_LOCK('{key}')")


def commit(connection: sa.Connection) -> None:
    """The last statement of a transaction that holds receipts, unless it was rolled back."""
    if connection.in_transaction():
        with crash_point("the commit of rows with their receipt"):
            connection.commit()


def supersede(connection: sa.Connection, receipt: Receipt, keys: Mapping[str, str | None]) -> list[Issued]:
    """Takes the name from the receipts that this one replaces, and returns them.

    They have its target, origin and name, or else the `file_key` in `keys`, with its `feed_key` or `folder`.
    """
    namesakes = select(connection, _NAMESAKES, {**keys, "id": receipt.id, "name_key": receipt.name_key})
    if ids := [each.id for each in namesakes]:
        release = RECEIPTS.update().where(RECEIPTS.c.name_key.is_not(None), RECEIPTS.c.id.in_(ids))
        if connection.execute(release.values(name_key=None)).rowcount != len(ids):
            raise Deadlock("Another load replaced the same file at the same moment.")
    return namesakes


def _execute(connection: sa.Connection, statement: sa.ClauseElement, values: Mapping[str, Any]) -> bool:
    """On the bare driver, which halves the cost of a small file's receipt. Tells whether there was a row."""
    text, positions, constants = _compiled(statement, connection.dialect, tuple(values))
    values = {**constants, **values}
    if connection.dialect.name == "sqlite":
        values |= {name: each.isoformat(" ", "microseconds") for name, each in values.items() if type(each) is datetime}
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute(text, values if positions is None else [values[each] for each in positions])
        return bool(cursor.description and cursor.fetchall())


@lru_cache(maxsize=64)
def _compiled(
    statement: Any, dialect: sa.Dialect, names: tuple[str, ...]
) -> tuple[str, Sequence[str] | None, Mapping[str, Any]]:
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    return str(compiled), compiled.positiontup, compiled.params


def ddl(dialect: sa.Dialect, *, as_upgrade: bool = False) -> str:
    """Creates the table or, `as_upgrade`, brings one of format 1 up to date."""
    if as_upgrade:
        return _script(_upgrades(dialect))
    table = _definition(dialect.name)
    indexes = sorted(table.indexes, key=_name)
    statements: list[sa.ClauseElement] = [sa.schema.CreateTable(table), *map(sa.schema.CreateIndex, indexes)]
    return _script([str(each.compile(dialect=dialect)) for each in statements])


@cache
def _definition(dialect: str) -> sa.Table:
    """With this dialect's options alone, since SQLAlchemy imports each dialect that an option names."""
    table = RECEIPTS.to_metadata(sa.MetaData())

    def leaving_out_nulls(key: str) -> dict[str, Any]:
        return {f"{dialect}_where": sa.text(f"{key} IS NOT NULL")}

    if dialect == "mssql":
        # SQL Server would allow only one NULL in a unique key.
        sa.Index("sidings_receipts_content", table.c.content_key, unique=True, **leaving_out_nulls("content_key"))
    else:
        table.append_constraint(sa.UniqueConstraint("content_key"))
    if dialect == "mysql":
        table.dialect_kwargs.update(mysql_engine="InnoDB", mysql_charset="utf8mb4")
    for name, keys in _INDEXES_OF_FORMAT_2.items():
        # A receipt gets these keys only at the end of a load, and need not be indexed twice.
        options = leaving_out_nulls(keys[0]) if dialect in ("sqlite", "postgresql") else {}
        sa.Index(name, *(table.c[each] for each in keys), **options)
    return table


def _upgrades(dialect: sa.Dialect, inspector: sa.Inspector | None = None) -> list[str]:
    """With an inspector, only those that have not been run."""
    there = [*inspector.get_columns(RECEIPTS.name), *inspector.get_indexes(RECEIPTS.name)] if inspector else []
    indexes = sorted(
        (each for each in _definition(dialect.name).indexes if each.name in _INDEXES_OF_FORMAT_2), key=_name
    )
    parts: list[sa.Column[Any] | sa.Index] = [*_FORMAT_2[:-1], *indexes, _FORMAT_2[-1]]
    return [
        str(sa.schema.CreateIndex(part).compile(dialect=dialect))
        if isinstance(part, sa.Index)
        else f"ALTER TABLE {RECEIPTS.name} ADD {sa.schema.CreateColumn(part).compile(dialect=dialect)}"
        for part in parts
        if all(str(each["name"]).lower() != part.name for each in there)
    ]


def _name(index: sa.Index) -> str:
    return str(index.name)


def _script(statements: Sequence[str]) -> str:
    return "".join(f"{each.strip()};\n" for each in statements).replace(" \n", "\n")
