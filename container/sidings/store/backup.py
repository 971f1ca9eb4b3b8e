"""Consistent copies of a store that is in use."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from sidings.store import tables
from sidings.store.blobs import FileBlobs
from sidings.store.database import Database, StoreError
from sidings.store.sqlite import Sqlite


def copy_sqlite(database: Sqlite, target: Path) -> None:
    target.touch(0o600)
    with database.connect() as connection, closing(sqlite3.connect(target)) as copy:
        driver: Any = connection.connection.driver_connection
        driver.backup(copy)


def copy_with_attachments(database: Sqlite, blobs: FileBlobs, target: Path) -> None:
    folder = target.with_suffix(".attachments")
    folder.mkdir()
    with blobs.all_kept():
        copy_sqlite(database, target)
        with closing(sqlite3.connect(target)) as copy:
            for (id,) in copy.execute("SELECT DISTINCT blob FROM sidings_blob_references"):
                shutil.copyfile(blobs.folder / id, folder / id)


def dump_postgresql(database: Database, target: Path) -> None:
    """Of the store's own tables alone: receipts in the same database must never go back in time."""
    url = database.engine.url
    address = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
    environment = dict(os.environ) | ({"PGPASSWORD": url.password} if url.password else {})
    if secret := address.query.get("password"):
        address, environment["PGPASSWORD"] = address.difference_update_query(["password"]), str(secret)
    key_password = address.query.get("sslpassword")
    address = address.difference_update_query(["sslpassword"])
    chosen = [f"--table={name}" for name in (*tables.metadata.tables, tables.VERSION_TABLE)]
    command = ["pg_dump", "--format=custom", "--no-password", f"--file={target}", *chosen, f"--dbname={address}"]
    try:
        with tempfile.NamedTemporaryFile("w", buffering=1) as service:
            # No variable carries this one, and `ps` would show it in the address.
            if key_password:
                service.write(f"[sidings]\nsslpassword={key_password}\n")
                environment |= {"PGSERVICEFILE": service.name, "PGSERVICE": "sidings"}
            subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise StoreError(
            "A backup of a PostgreSQL store needs pg_dump. Install PostgreSQL's client programs."
        ) from None
    except subprocess.CalledProcessError as error:
        raise StoreError(f"pg_dump failed: {error.stderr.strip()}") from None
