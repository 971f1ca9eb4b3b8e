"""Brings a store's schema up to date: in one transaction, under the writer's lock, and after a backup."""

import logging
import threading
from pathlib import Path

import sqlalchemy as sa

from sidings.store import tables
from sidings.store.backup import copy_sqlite
from sidings.store.database import Database, StoreError
from sidings.store.membership import SILENCE_LIMIT
from sidings.store.sqlite import Sqlite

MIGRATIONS = Path(__file__).with_name("migrations")
# Alembic keeps the migration under way in a global.
_alembic = threading.Lock()
log = logging.getLogger(__name__)


def upgrade(database: Database) -> None:
    with database.transaction() as connection:
        found, wanted = None, tables.REVISION
        if sa.inspect(connection).has_table(tables.VERSION_TABLE):
            found = connection.exec_driver_sql(f"SELECT version_num FROM {tables.VERSION_TABLE}").scalar()
        if found == wanted:
            return
        if found and found > wanted:
            raise StoreError(f"The store has format {found}, and this Sidings knows up to {wanted}. Upgrade Sidings.")
        database.lift_deadlines()
        if found:
            log.warning("upgrading the store to format %s. Its backup is %s", wanted, _back_up(database, found))

        # Imported here because it doubles the time to start.
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with _alembic:
            command.upgrade(config, wanted)
    database.close()


def _back_up(database: Database, revision: str) -> str:
    if isinstance(database, Sqlite):
        target = database.path.with_stem(f"{database.path.stem}-format-{revision}")
        copy_sqlite(database, target)
        return str(target)
    alive = "SELECT name FROM sidings_nodes WHERE seen > extract(epoch FROM clock_timestamp()) - ?"
    if names := [name for (name,) in database.execute(alive, SILENCE_LIMIT)]:
        raise StoreError(f"The store must be upgraded, and older nodes use it: {', '.join(names)}. Stop them first.")
    existing = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    for name in {name for (name,) in existing} & {*tables.metadata.tables, tables.VERSION_TABLE}:
        database.execute(f"DROP TABLE IF EXISTS {name}_format_{revision}")
        database.execute(f"CREATE TABLE {name}_format_{revision} AS TABLE {name}")
    return f"in the tables sidings_*_format_{revision}"
