"""The database that a unit names, and what is made in it before the first use."""

import threading
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from sidings.api import Context, Outage, Rejected
from sidings_components.sql.dialects import keep_servers_text
from sidings_components.sql.settings import DatabaseSettings
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url


class UnitDatabase(Database):
    def __init__(self, settings: DatabaseSettings, context: Context, **options: Any) -> None:
        self.url = _url_of(settings, context)
        self.dialect = self.url.get_backend_name()
        super().__init__(self.url, creates_file=False, **options)
        keep_servers_text(self.engine)
        self._setup, self._context = settings.setup, context
        self._preparing = threading.Lock()
        self._is_set_up = self._has_receipts = False

    def prepare(self, *, with_receipts: bool = False, may_create_file: bool = True) -> None:
        if self._is_set_up and (self._has_receipts or not with_receipts):
            return
        if not self._preparing.acquire(timeout=self._context.timeout):
            raise Outage(f"{self.name} is still being set up.")
        try:
            if not self._is_set_up:
                if self.dialect == "sqlite" and may_create_file:
                    self._create_file_once()
                for sql in self._setup:
                    self._set_up(sql)
                self._is_set_up = True
            if with_receipts and not self._has_receipts:
                receipts.prepare(self)
                self._has_receipts = True
        finally:
            self._preparing.release()

    def prepare_again(self) -> None:
        """After a failure. The database may have been replaced, and its tables be missing."""
        self._is_set_up = self._has_receipts = False

    def _create_file_once(self) -> None:
        """Rows in a second file would be lost when the first came back."""
        was_there = f"sql:file:{self.url.database}"
        if not self._context.kept(was_there):
            self.create_file()
            if self.has_file:
                self._context.keep(was_there, True)

    def _set_up(self, sql: str) -> None:
        def run(connection: sa.Connection) -> None:
            connection.exec_driver_sql(sql, execution_options={"no_parameters": True})

        # On PostgreSQL, IF NOT EXISTS fails when another node creates the table at the same moment.
        with suppress(Rejected):
            return self.transact(run)
        try:
            return self.transact(run)
        except Rejected as error:
            raise Rejected(f"A <setup> statement failed. {error}") from error


def _url_of(settings: DatabaseSettings, context: Context) -> sa.URL:
    try:
        url = database_url(settings.url, context.directory)
    except ValueError as error:
        raise settings.error("url", str(error)) from None
    if url.get_backend_name() == "sqlite":
        return url
    return url.set(username=settings.user or None, password=settings.password and str(settings.password))
