"""The endpoint: one transaction for each exchange."""

import threading
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa

from sidings.api import Context, Exchange, Outage, OutcomeUnknown, Pattern, Provider, Rejected, Step, suggestion
from sidings_components.sql import petals
from sidings_components.sql.deadline import Late, TimedTransaction
from sidings_components.sql.dialects import keep_servers_text
from sidings_components.sql.settings import SqlSettings
from sidings_components.sql.statements import Operations
from sidings_components.sql.work import Outcome, Work
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.databases.errors import WrongData
from sidings_kit.databases.urls import database_url

_MOST_CONNECTIONS = 256


class SqlProvider(Provider[SqlSettings]):
    def __init__(self, settings: SqlSettings, context: Context) -> None:
        super().__init__(settings, context)
        url = _url_of(settings, context)
        declared = [*settings.parameter, *(own for each in settings.statement for own in each.parameter)]
        in_utc = any(each.type == "timestamp" for each in declared)
        self._database = Database(url, creates_file=False, statement_seconds=context.timeout, in_utc=in_utc)
        keep_servers_text(self._database.engine)
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self._operations = Operations(settings, url.get_backend_name())
        self._names = [*filter(None, self._operations.by_name), *(petals.OPERATIONS if settings.takes_sql else ())]
        self._preparing = threading.Lock()
        self._is_set_up = self._has_receipts = False
        self.strict_order = settings.strict_order
        self.workers = settings.max_active if 0 < settings.max_active <= _MOST_CONNECTIONS else _MOST_CONNECTIONS

    def close(self) -> None:
        self._database.close()

    def handle(self, exchange: Exchange, step: Step) -> None:
        name, work = self._work_for(exchange)
        replies = exchange.pattern in (Pattern.IN_OUT, Pattern.IN_OPTIONAL_OUT)
        # A one-way query with nowhere to send its rows is held, and a write simply ends here.
        responds = replies or not work.writes or self.context.output("out") is not None
        outcome = self._transact(work, receipts.Receipt(exchange.id, name, exchange.origin), responds)
        count = outcome.row_count
        rows = f"{count:,} {'row' if count == 1 else 'rows'} {'written' if work.writes else 'read'}"
        step.note(f"{name}: {rows}{' earlier, so not run again' if outcome.is_repeat else ''}")
        if responds and outcome.reply:
            step.respond(outcome.reply)

    def _work_for(self, exchange: Exchange) -> tuple[str, Work]:
        name = exchange.operation or (self._names[0] if len(self._operations.by_name) == len(self._names) == 1 else "")
        if name not in self._operations.by_name and name in self._names:
            return name, petals.work_for(name, exchange.message, self.settings)
        for served in (name, ""):
            if served in self._operations.by_name:
                return name or str(self.context.address), self._operations.work_for(served, exchange.message)
        problem = f'has no operation "{name}"' if name else "needs an operation"
        advice = suggestion(name, self._names) or f" Use one of: {', '.join(self._names)}."
        raise Rejected(f"{self.context.address} {problem}.{advice}")

    def _transact(self, work: Work, receipt: receipts.Receipt, needs_reply: bool) -> Outcome:
        once = work.writes and not self.settings.repeatable

        def run(connection: sa.Connection) -> Outcome:
            if work.writes:
                self._database.require_durability(connection)
            return work.run_once(connection, receipt, needs_reply=needs_reply) if once else work.run(connection)

        transaction = TimedTransaction[Outcome](self._database, self.context.timeout)
        try:
            return transaction.run(partial(self._prepare, with_receipts=once), run)
        except (Late, OutcomeUnknown) as error:
            if self.settings.repeatable:
                raise Outage(str(error)) from None
            raise
        except (Rejected, Outage) as error:
            if self._database.lacks_file or (isinstance(error, Rejected) and not isinstance(error, WrongData)):
                # The database may have been replaced, and its tables be missing: a retry then makes them again.
                self._is_set_up = self._has_receipts = False
            raise

    def _prepare(self, *, with_receipts: bool) -> None:
        if self._is_set_up and (self._has_receipts or not with_receipts):
            return
        if not self._preparing.acquire(timeout=self.context.timeout):
            raise Outage(f"{self._database.name} is still being set up.")
        try:
            if not self._is_set_up:
                self._create_file_once()
                for sql in self.settings.setup:
                    self._set_up(sql)
                self._is_set_up = True
            if with_receipts and not self._has_receipts:
                receipts.prepare(self._database)
                self._has_receipts = True
        finally:
            self._preparing.release()

    def _create_file_once(self) -> None:
        """Rows in a second file would be lost when the first came back, so the home keeps a mark for each."""
        if self._file is None:
            return
        mark = self.context.home / "sqlite-files" / sha256(bytes(self._file)).hexdigest()
        if not mark.exists():
            self._database.create_file()
            if self._file.exists():
                mark.parent.mkdir(exist_ok=True)
                mark.write_bytes(bytes(self._file))

    def _set_up(self, sql: str) -> None:
        def run(connection: sa.Connection) -> None:
            connection.exec_driver_sql(sql, execution_options={"no_parameters": True})

        # On PostgreSQL, IF NOT EXISTS fails when another node creates the table at the same moment.
        with suppress(Rejected):
            return self._database.transact(run)
        try:
            return self._database.transact(run)
        except Rejected as error:
            raise Rejected(f"A <setup> statement failed. {error}") from error


def _url_of(settings: SqlSettings, context: Context) -> sa.URL:
    try:
        url = database_url(settings.url, context.directory)
    except ValueError as error:
        raise settings.error("url", str(error)) from None
    if url.get_backend_name() == "sqlite":
        return url
    return url.set(username=settings.user or None, password=settings.password and str(settings.password))
