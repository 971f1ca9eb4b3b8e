"""The endpoint: one transaction for each exchange."""

from functools import partial

import sqlalchemy as sa

from sidings.api import Context, Exchange, Outage, OutcomeUnknown, Pattern, Provider, Rejected, Step, suggestion
from sidings_components.sql import petals
from sidings_components.sql.deadline import Late, TimedTransaction
from sidings_components.sql.exports.export import Export, hand_over
from sidings_components.sql.exports.reading import Query
from sidings_components.sql.settings import SqlSettings
from sidings_components.sql.statements import Operations
from sidings_components.sql.unit_database import UnitDatabase
from sidings_components.sql.untransacted import UntransactedTables
from sidings_components.sql.work import Outcome, Work
from sidings_kit.databases import receipts
from sidings_kit.databases.errors import WrongData

_MOST_CONNECTIONS = 256


class SqlProvider(Provider[SqlSettings]):
    def __init__(self, settings: SqlSettings, context: Context) -> None:
        super().__init__(settings, context)
        declared = [*settings.parameter, *(own for each in settings.statement for own in each.parameter)]
        in_utc = any(each.type == "timestamp" for each in declared)
        self._database = UnitDatabase(settings, context, statement_seconds=context.timeout, in_utc=in_utc)
        # An export has a longer deadline, which the sessions are set up with.
        limit = settings.run_limit.total_seconds()
        self._exporting = (
            UnitDatabase(settings, context, statement_seconds=limit, in_utc=in_utc) if settings.exports else None
        )
        self._operations = Operations(settings, self._database.dialect)
        self._names = [*filter(None, self._operations.by_name), *(petals.OPERATIONS if settings.takes_sql else ())]
        self._untransacted = UntransactedTables()
        self.needs_outputs = ("out",) if settings.split_by else ()
        self.strict_order = settings.strict_order
        self.workers = settings.max_active if 0 < settings.max_active <= _MOST_CONNECTIONS else _MOST_CONNECTIONS

    def close(self) -> None:
        self._database.close()
        if self._exporting:
            self._exporting.close()

    def handle(self, exchange: Exchange, step: Step) -> None:
        name, work = self._work_for(exchange)
        replies = exchange.pattern in (Pattern.IN_OUT, Pattern.IN_OPTIONAL_OUT)
        if isinstance(work, Query):
            self._export(name, work, exchange, step)
            return
        # A one-way query with nowhere to send its rows is held, and a write simply ends here.
        responds = replies or not work.writes or self.context.output("out") is not None
        outcome = self._transact(
            work, receipts.Receipt(exchange.id, name, exchange.origin), responds, exchange.confirmed
        )
        count = outcome.row_count
        rows = f"{count:,} {'row' if count == 1 else 'rows'} {'written' if work.writes else 'read'}"
        step.note(f"{name}: {rows}{' earlier, so not run again' if outcome.is_repeat else ''}")
        if responds and outcome.reply:
            step.respond(outcome.reply)

    def _export(self, name: str, query: Query, exchange: Exchange, step: Step) -> None:
        database = self._exporting or self._database
        file_name = name if name in self._names else self.context.address.service.rpartition("}")[2]
        try:
            database.prepare()
            files = Export(self.settings, self.context, file_name, step.progress).run(database, query)
        except (Rejected, Outage):
            database.prepare_again()
            raise
        hand_over(files, exchange.message, step, is_split=bool(self.settings.split_by))

    def _work_for(self, exchange: Exchange) -> tuple[str, Work | Query]:
        name = exchange.operation or (self._names[0] if len(self._operations.by_name) == len(self._names) == 1 else "")
        if name not in self._operations.by_name and name in self._names:
            return name, petals.work_for(name, exchange.message, self.settings)
        for served in (name, ""):
            if served in self._operations.by_name:
                return name or str(self.context.address), self._operations.work_for(served, exchange.message)
        problem = f'has no operation "{name}"' if name else "needs an operation"
        advice = suggestion(name, self._names) or f" Use one of: {', '.join(self._names)}."
        raise Rejected(f"{self.context.address} {problem}.{advice}")

    def _transact(self, work: Work, receipt: receipts.Receipt, needs_reply: bool, confirmed: bool) -> Outcome:
        once = work.writes and not self.settings.repeatable

        def run(connection: sa.Connection) -> Outcome:
            if work.writes:
                self._database.require_durability(connection)
            if not once:
                return work.run(connection)
            return work.run_once(connection, receipt, self._untransacted, needs_reply=needs_reply, confirmed=confirmed)

        transaction = TimedTransaction[Outcome](self._database, self.context.timeout)
        try:
            return transaction.run(partial(self._database.prepare, with_receipts=once), run)
        except (Late, OutcomeUnknown) as error:
            if self.settings.repeatable:
                raise Outage(str(error)) from None
            raise
        except (Rejected, Outage) as error:
            if self._database.lacks_file or (isinstance(error, Rejected) and not isinstance(error, WrongData)):
                self._database.prepare_again()
            raise
