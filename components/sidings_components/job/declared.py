"""A job that its unit declares: a delimited file goes into a table."""

from __future__ import annotations

from pathlib import PurePosixPath

from sidings.api import Context, Exchange, Message, Outage, Pattern, Rejected, Step, derived_id
from sidings_components.job.groups import GroupingLoader
from sidings_components.job.loader import Loader
from sidings_components.job.messages import Request
from sidings_components.job.orders import Order, Outcome, summary
from sidings_components.job.settings import JobSettings
from sidings_components.job.tables import NoTable, declared_table, find_table
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url
from sidings_kit.records.file import InputFile


class DeclaredJob:
    def __init__(self, settings: JobSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._tables_used: set[str] = set()
        if not settings.database:
            raise settings.error(
                "database", "a job needs a database and a table, or the class-name of a Talend export."
            )
        for name in ("context", "output_attachment", "java"):
            if getattr(settings, name):
                raise settings.error(name, f"{name.replace('_', '-')} is only for a Talend export, with a class-name.")
        for rules in (settings, *map(settings.overridden_by, settings.files)):
            rules.check_together()
            if rules.column:
                declared_table(rules)
        if not any(each.table for each in (settings, *settings.files)):
            raise settings.error("table", "a job needs a table.")
        try:
            self._database = Database(database_url(settings.database, context.directory), creates_file=False)
        except (ValueError, Rejected) as error:
            raise settings.error("database", str(error)) from None
        self.shares_commits = self._database.engine.dialect.name == "sqlite"
        self._loader = (GroupingLoader if self.shares_commits else Loader)(self._database)

    def run(self, exchange: Exchange, request: Request, step: Step) -> Message | None:
        attachment = request.only_file()
        name = PurePosixPath(attachment.name).name
        rules = self._settings.rules_for(name, exchange.origin)
        if not rules.table:
            raise Rejected(f"No table is set for {name} from {exchange.origin}: it matches none of the job's files.")
        rules.check_together()
        file = InputFile(
            attachment.name,
            attachment.size,
            attachment.sha256,
            attachment.open,
            exchange.origin,
            lambda _: step.progress(),
        )
        # The name stays, so that the fixed file meets the same rules.
        rejects = rules.rejects and rules.rejects / exchange.id / (name.lstrip(".") or "rows.csv")
        about = exchange.message.environment
        order = Order(
            exchange.id,
            file,
            rules,
            again=exchange.confirmed,
            rejects=rejects,
            only_new=exchange.only_new,
            may_create=not self._has_loaded(rules.table),
            now=step.now,
            taken=taken if isinstance(taken := about.get("File/Taken"), int) and 0 < taken < 2**62 else None,
            folder=str(about.get("File/Folder", ""))[:64],
            is_marked_whole=bool(about.get("File/Marker")),
            held_namesakes=lambda: self._context.held(exchange.order_key),
        )
        outcome = self._load(order, rules.table)
        note = " ".join([summary(outcome, order), *outcome.notices])
        step.note(note, warn=bool(outcome.rejected or outcome.notices))
        if exchange.pattern is Pattern.IN_ONLY:
            return None
        return request.reply([["0", str(outcome.loaded), str(outcome.rejected)]], {})

    def series(self, exchange: Exchange) -> str:
        """Files of one origin that update one table load in the order in which they were taken."""
        names = [PurePosixPath(each.name).name for each in exchange.message.attachments]
        rules = self._settings.rules_for(names[0], exchange.origin) if names else self._settings
        return f"{rules.table} {exchange.origin}" if rules.mode in ("upsert", "replace") else ""

    def start_afresh(self) -> list[str]:
        """Creates again the declared tables that are gone, and returns their names."""
        gone = []
        for rules in (self._settings, *map(self._settings.overridden_by, self._settings.files)):
            if rules.table and rules.column and rules.table not in gone:
                try:
                    find_table(self._database, rules, may_create=False)
                except NoTable:
                    find_table(self._database, rules)
                    gone.append(rules.table)
        return gone

    def _load(self, order: Order, table: str) -> Outcome:
        try:
            outcome = self._loader.load(order)
        except NoTable:
            if order.may_create:
                raise
            remedy = ", or run `sidings start-afresh` to have an empty one made" if order.rules.column else ""
            gone = f"The table {table} of {self._database.name} is gone, and files were loaded into it before."
            raise Outage(f"{gone} Put it back{remedy}.") from None
        if order.may_create:
            self._context.keep(self._fact(table), True)
            self._tables_used.add(table)
        return outcome

    def _has_loaded(self, table: str) -> bool:
        """A table that is made anew would take rows that are lost when the real one comes back."""
        if table not in self._tables_used and self._context.kept(self._fact(table)):
            self._tables_used.add(table)
        return table in self._tables_used

    def _fact(self, table: str) -> str:
        return f"job:{derived_id(self._database.name, table)}"

    def close(self) -> None:
        self._database.close()
