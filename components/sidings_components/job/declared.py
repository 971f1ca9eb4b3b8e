"""A job that its unit declares: a file goes into a table, or through a mapping."""

from __future__ import annotations

from pathlib import PurePosixPath

from sidings.api import Context, Exchange, Message, Outage, Pattern, Rejected, Step, derived_id
from sidings_components.job import reports
from sidings_components.job.arrivals import Arrival
from sidings_components.job.groups import GroupingLoader
from sidings_components.job.keeper import JobKeeper, notes_on
from sidings_components.job.loader import Loader
from sidings_components.job.mapping.checks import check_sql
from sidings_components.job.messages import Request
from sidings_components.job.orders import Order, Outcome, summary
from sidings_components.job.settings import JobSettings
from sidings_components.job.tables import NoTable, declared_table, find_table
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url
from sidings_kit.records.file import InputFile


class DeclaredJob:
    def __init__(self, settings: JobSettings, context: Context) -> None:
        settings = settings.named(str(context.address))
        self._settings, self._context = settings, context
        self._tables_used: set[str] = set()
        if not settings.database:
            raise settings.error(
                "database", "a job needs a database and a table, or the class-name of a Talend export."
            )
        for name in ("context", "output_attachment", "java"):
            if getattr(settings, name):
                raise settings.error(name, f"{name.replace('_', '-')} is only for a Talend export, with a class-name.")
        self._all_rules = [settings, *map(settings.overridden_by, settings.files)]
        for rules in self._all_rules:
            rules.check_together()
            if rules.column:
                declared_table(rules)
        if not any(each.target for each in self._all_rules):
            raise settings.error("table", "a job needs a table, or a statement.")
        if context.output(reports.OUTPUT) and not any(each.rejects for each in self._all_rules):
            raise settings.error("rejects", "the output rejects needs the setting rejects: a folder for those rows.")
        try:
            self._database = Database(database_url(settings.database, context.directory), creates_file=False)
        except (ValueError, Rejected) as error:
            raise settings.error("database", str(error)) from None
        for rules in self._all_rules:
            check_sql(rules, self._database.engine.dialect.name)
        self.shares_commits = self._database.engine.dialect.name == "sqlite"
        self._loader = (GroupingLoader if self.shares_commits else Loader)(self._database)
        self.keeper = JobKeeper(settings, context, self._database, self._load)

    def run(self, exchange: Exchange, request: Request, step: Step) -> Message | None:
        attachment = request.only_file()
        name = PurePosixPath(attachment.name).name
        rules = self._settings.rules_for(name, exchange.origin)
        if not rules.target:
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
        rejects = reports.path_for(rules, exchange.id, name)
        arrival = Arrival(exchange, name, rules)
        order = Order(
            exchange.id,
            file,
            rules,
            again=exchange.confirmed,
            rejects=rejects,
            only_new=exchange.only_new,
            may_create=bool(rules.table) and not self._has_loaded(rules.target),
            now=step.now,
            taken=arrival.taken,
            folder=arrival.folder,
            # An operator who asks for the new rows has read any doubt about the file's end.
            is_marked_whole=arrival.is_marked_whole or exchange.only_new,
            held_namesakes=lambda: self._context.held(exchange.order_key),
            parts=arrival.parts,
        )
        reports.refuse_report(order)
        outcome = self._load(order)
        step.keep_file(attachment, outcome.receipt, notes_on(order, outcome))
        if outcome.rejected and rejects and self._context.output(reports.OUTPUT):
            step.send(reports.OUTPUT, reports.report(order, outcome, rejects, self._context), order_key="")
        if rules.replace_by and (outcome.loaded or not outcome.rejected):
            self._supersede_held(arrival, step)
        note = " ".join([summary(outcome, order), *outcome.notices])
        step.note(note, warn=bool(outcome.rejected or outcome.notices))
        if exchange.pattern is Pattern.IN_ONLY and not self._context.output("out"):
            return None
        return request.reply([["0", str(outcome.loaded), str(outcome.rejected)]], {})

    def series(self, exchange: Exchange) -> str:
        """Files of one origin that update one table load in the order in which they were taken."""
        if exchange.is_replay:
            return "replay"
        arrival = self._arrival(exchange)
        return arrival.feed if arrival.rules.mode in ("upsert", "replace") else ""

    def blocks_later(self, exchange: Exchange) -> bool:
        """With `replace-by`, a later file is the cure for a held one."""
        rules = self._arrival(exchange).rules
        return rules.mode in ("upsert", "replace") and not (rules.replace_by or exchange.is_replay)

    def start_afresh(self) -> list[str]:
        """Creates again the declared tables that are gone, and returns their names."""
        gone = []
        for rules in self._all_rules:
            if rules.table and rules.column and rules.table not in gone:
                try:
                    find_table(self._database, rules, may_create=False)
                except NoTable:
                    find_table(self._database, rules)
                    gone.append(rules.table)
        return gone

    def _arrival(self, exchange: Exchange) -> Arrival:
        """For any message, even one that would be refused."""
        name = next((PurePosixPath(each.name).name for each in exchange.message.attachments), "")
        try:
            return Arrival(exchange, name, self._settings.rules_for(name, exchange.origin))
        except Rejected:
            return Arrival(exchange, name, self._settings)

    def _supersede_held(self, loaded: Arrival, step: Step) -> None:
        for held in self._context.held_here():
            if loaded.replaces(self._arrival(held)):
                step.supersede(held.id, f"The later file {loaded.name} was loaded in its place.")

    def _load(self, order: Order) -> Outcome:
        table = order.rules.target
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
