"""The unit's own statements, by operation."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import sqlalchemy as sa
from msgspec.structs import replace

from sidings.api import XML, Message, Rejected, suggestion
from sidings_components.sql import parameters, syntax
from sidings_components.sql.columns import Destinations
from sidings_components.sql.dialects import changed_by, read_only
from sidings_components.sql.exports.reading import Query
from sidings_components.sql.results import Rows, as_json, as_xml, fetch, reply_to
from sidings_components.sql.settings import Parameter, SqlSettings, Statement
from sidings_components.sql.work import Outcome, Work

PART_LIMIT = 100_000

Values = dict[str, object]


class Prepared:
    """A statement that has been checked against its parameters."""

    def __init__(self, statement: Statement, shared: Sequence[Parameter], dialect: str) -> None:
        _check_kind(statement)
        self.sql = statement.sql
        self._for_each, self._dialect = statement.for_each, dialect
        self._clause = sa.text(syntax.with_casts_apart(statement.sql))
        self._is_query = syntax.is_query(statement.sql)
        self.writes = statement.writes or not self._is_query
        self.gives_rows = syntax.gives_rows(statement.sql)
        # In a batch, PyMySQL fills no parameter after ON DUPLICATE KEY, and SQLite counts no rows after WITH.
        self._can_batch = "DUPLICATE" not in statement.sql.upper() and syntax.first_word(statement.sql) != "WITH"
        self.names = set(self._clause.compile().params)
        self._destinations = Destinations(statement.sql, dialect)

        own, common = _by_name(statement.parameter), _by_name(shared)
        for name in sorted(self.names - {*own, *common}):
            hint = suggestion(name, [*own, *common]) or r" Add a <parameter>, or write \: for a colon in quoted text."
            raise statement.error("sql", f'the statement uses ":{name}", which is no parameter.{hint}')
        for name in sorted(own.keys() - self.names):
            raise own[name].error("name", f'the statement does not use ":{name}".')
        self._own = list(own.values())
        self._shared = [common[name] for name in sorted(self.names - own.keys())]

    def bind(self, message: Message) -> list[Values]:
        """The values for each time that it runs."""
        shared = self._read(self._shared, message)
        if self._for_each is None:
            return [shared | self._read(self._own, message)]
        bound = []
        for number, part in enumerate(self._for_each.split(message, PART_LIMIT), 1):
            try:
                # A copy is read, so that the parsed trees of all the parts are not kept at once.
                bound.append(shared | self._read(self._own, replace(part)))
            except Rejected as error:
                raise Rejected(f"{self._for_each}, number {number}: {error}") from None
        return bound

    def run(self, connection: sa.Connection, bound: list[Values]) -> tuple[int, Rows | None]:
        """How many rows it wrote, and those that it returned."""
        self._destinations.check(connection, bound)
        if not self.gives_rows:
            batches = [bound] if bound and self._can_batch else [[values] for values in bound]
            return sum(changed_by(connection, connection.execute(self._clause, each)) for each in batches), None
        rows = None
        for values in bound:
            # PostgreSQL streams through a cursor, which only a plain query can have.
            result = connection.execute(self._clause, values, execution_options={"stream_results": not self.writes})
            if result.returns_rows:
                rows = fetch(result, rows)
        return len(rows.values) if rows and not self._is_query else 0, rows or Rows((), ())

    def _read(self, wanted: Sequence[Parameter], message: Message) -> Values:
        return {each.name: parameters.read(each, message, self._dialect) for each in wanted}


class Operations:
    def __init__(self, settings: SqlSettings, dialect: str) -> None:
        self._form = None if settings.exports else settings.result
        self.by_name: dict[str, list[Prepared]] = {}
        for statement in settings.statement:
            self.by_name.setdefault(statement.operation, []).append(Prepared(statement, settings.parameter, dialect))
        self._exports = {name: each[0] for name, each in self.by_name.items() if any(one.gives_rows for one in each)}
        self._exports = self._exports if settings.exports else {}
        for statement in (each for each in settings.statement if each.operation in self._exports):
            _check_export(statement, is_alone=len(self.by_name[statement.operation]) == 1)
        used = {name for statements in self.by_name.values() for each in statements for name in each.names}
        for unused in (each for each in settings.parameter if each.name not in used):
            raise unused.error("name", f'no statement uses ":{unused.name}".')

    def work_for(self, operation: str, request: Message) -> Work | Query:
        """Every value is read first, so that a wrong message is refused even while the database is down."""
        statements = self.by_name[operation]
        if export := self._exports.get(operation):
            return Query(sa.text(syntax.without_ending(syntax.with_casts_apart(export.sql))), *export.bind(request))
        bound = [(each, each.bind(request)) for each in statements]
        in_json = self._form == "json" if self._form else request.is_json
        writes, reply_for_count = any(each.writes for each in statements), partial(_updated, request, in_json)

        def run(connection: sa.Connection) -> Outcome:
            with nullcontext() if writes else read_only(connection):
                results = [each.run(connection, values) for each, values in bound]
            written = sum(count for count, _ in results)
            rows = next((rows for _, rows in reversed(results) if rows), None)
            if rows is None:
                return Outcome(reply_for_count(written), written)
            return Outcome((as_json if in_json else as_xml)(rows, request), written if writes else len(rows.values))

        gives_rows, sql = any(each.gives_rows for each in statements), "\n".join(each.sql for each in statements)
        return Work(run, writes, None if gives_rows else reply_for_count, sql)


def _updated(request: Message, in_json: bool, count: int) -> Message:
    reply = reply_to(request)
    return reply.with_json({"updated": count}) if in_json else reply.with_content(b"<updated>%d</updated>" % count, XML)


def _by_name(declared: Sequence[Parameter]) -> dict[str, Parameter]:
    by_name: dict[str, Parameter] = {}
    for each in declared:
        if by_name.setdefault(each.name, each) is not each:
            raise each.error("name", f'the parameter "{each.name}" is given twice.')
    return by_name


def _check_export(statement: Statement, *, is_alone: bool) -> None:
    if statement.writes or not syntax.is_query(statement.sql):
        # A crash between the database's commit and ours would lose the file, and leave the rows changed.
        raise statement.error("sql", 'an export only reads. To flag the rows that are sent, poll them with "mark".')
    if statement.for_each or not is_alone or syntax.first_word(statement.sql) == "SHOW":
        raise statement.error("sql", "an export is one SELECT that runs once. Join several with UNION ALL.")


def _check_kind(statement: Statement) -> None:
    word = syntax.first_word(statement.sql)
    if syntax.holds_several(statement.sql):
        raise statement.error("sql", "give each statement a <statement> of its own, with the same operation.")
    if word in syntax.TRANSACTION_CONTROL:
        raise statement.error("sql", f"leave out {word}: an operation's statements share a transaction already.")
    if word not in syntax.QUERIES | syntax.CHANGES:
        raise statement.error(
            "sql",
            f'a statement must read or change rows, and this one begins with "{word or statement.sql[:20]}". '
            "Put one that makes a table in <setup>.",
        )
