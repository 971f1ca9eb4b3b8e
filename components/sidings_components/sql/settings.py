"""What a unit of the `sql` component may say."""

from dataclasses import fields
from datetime import timedelta
from typing import Literal

from sidings.api import MessagePath, Secret, Settings, setting
from sidings_components.sql import syntax
from sidings_kit.records.writing import WritingRules

PETALS = "http://petals.ow2.org/components/sql/version-1"
_EXPORTS = ("csv", "jsonl", "xlsx", "parquet")
_WRITING_RULES = {each.name for each in fields(WritingRules)}


class Parameter(Settings):
    """A value from the message, which statements use as `:name`."""

    name: str = setting("Its name in the statements.")
    path: MessagePath | None = setting(
        "Where the value is. Without a path, a `document` or `binary` is the whole content.", default=None, text=True
    )
    type: Literal["text", "integer", "decimal", "float", "boolean", "date", "timestamp", "document", "binary"] = (
        setting(
            "How the value is read. A `document` is an element or JSON value as text, and `binary` is Base64.",
            default="text",
        )
    )
    optional: bool = setting("A missing value is NULL. Otherwise the message is refused.", default=False)

    def __post_init__(self) -> None:
        if self.path is None and self.type not in ("document", "binary"):
            raise self.error("path", f'the parameter "{self.name}" needs a path as its text, such as $Body/order/id.')


class Statement(Settings):
    """One SQL statement. Those of one operation run in order, in one transaction."""

    sql: str = setting("The statement, with `:name` for each parameter.", text=True)
    operation: str = setting(
        "The operation that runs it. Without one, it serves those that no statement names.", default="", aka=("name",)
    )
    for_each: MessagePath | None = setting("Runs it once for each part of the message that this selects.", default=None)
    parameter: tuple[Parameter, ...] = setting("Its own parameters. With `for-each`, they read the part.", default=())
    writes: bool = setting("Says that a query changes data, as one that calls a function may.", default=False)


class DatabaseSettings(Settings):
    url: str = setting("The URL of the database. Its `jdbc:` form works too.", aka=("database",))
    user: str = setting("In place of the user in the URL.", default="")
    password: Secret | None = setting("In place of the password in the URL.", default=None)
    setup: tuple[str, ...] = setting(
        "A statement to run before the first message or poll after each start, such as `CREATE TABLE IF NOT EXISTS`.",
        default=(),
    )


class SqlSettings(WritingRules, DatabaseSettings):
    """Runs the unit's statements with values from each message, or the SQL that messages bring."""

    java_tuning = ("driver", "maxIdle", "minIdle", "maxWait", "timeBetweenEvictionRunsMillis")

    parameter: tuple[Parameter, ...] = setting("A parameter that any statement may use.", default=())
    statement: tuple[Statement, ...] = setting("A statement of an operation.", default=())
    result: Literal["xml", "json", "csv", "jsonl", "xlsx", "parquet"] | None = setting(
        "The form of replies, by default the request's. The last four export rows of any number, as an attachment.",
        default=None,
    )
    split_by: str = setting("A column. An export gives a message for each value, with it as a property.", default="")
    run_limit: timedelta = setting("An export that runs for longer is ended and held.", default=timedelta(hours=1))
    strict_order: bool = setting("A held message keeps later ones with its order key waiting.", default=False)
    repeatable: bool = setting(
        "The statements do no harm if they run twice: no receipts are kept, and one that is late is tried again.",
        default=False,
    )
    sql_from_messages: bool | None = setting(
        "Offers Petals' operations, which run any SQL that a sender writes. On by default in Petals' namespace alone.",
        default=None,
    )
    procedure: str = setting("What `storedProcedure` calls, if its message has no `name` attribute.", default="")
    metadata: bool = setting("The result of `select` has row numbers, and the columns' names and types.", default=False)
    max_active: int = setting("The most connections in use, if `workers` is not set.", default=8, aka=("maxActive",))

    def __post_init__(self) -> None:
        if not (self.statement or self.takes_sql):
            raise self.error("statement", "the unit has nothing to run. Add a <statement>.")
        super().__post_init__()
        for name in sorted(self.declared.lines.keys() & {"split_by", "run_limit", *_WRITING_RULES}):
            results = ["csv", "xlsx"] if name == "header" else ["csv"] if name in _WRITING_RULES else _EXPORTS
            if self.result not in results:
                raise self.error(name, f'"{name.replace("_", "-")}" needs the result {" or ".join(results)}.')
        if not self.run_limit:
            raise self.error("run_limit", "this must be more than 0.")

    @property
    def exports(self) -> bool:
        return self.result in _EXPORTS

    @property
    def takes_sql(self) -> bool:
        return self.declared.namespace == PETALS if self.sql_from_messages is None else self.sql_from_messages


class SourceSettings(DatabaseSettings):
    """Polls a query, and sends each new row once, as JSON."""

    query: str = setting("The query that gives the rows.")
    mark: str = setting(
        "A statement that flags or deletes a row, so that the query no longer gives it. `:name` is the row's column.",
        default="",
    )
    cursor: tuple[str, ...] = setting(
        "In place of `mark`: a column that only grows, such as an id or the time of the last change. "
        "A second one orders the rows that share the first.",
        default=(),
    )
    look_back: timedelta = setting(
        "How long after a higher `cursor` was read a lower one may still be committed.", default=timedelta(minutes=5)
    )
    batch: int | None = setting("Sends arrays of up to this many rows, in place of an object for each.", default=None)
    polling_period: timedelta = setting("The time between two polls.", default=timedelta(seconds=1))

    def __post_init__(self) -> None:
        if bool(self.mark) == bool(self.cursor):
            raise self.error("mark", 'give either "mark", which flags each row, or "cursor", which only reads.')
        if not syntax.is_query(self.query) or syntax.holds_several(self.query):
            raise self.error("query", "this must be one query, such as SELECT id, total FROM orders.")
        if syntax.has_clause(self.query, r"LIMIT|FETCH\s+(?:FIRST|NEXT)"):
            raise self.error("query", "leave out the limit. Rows are read a page at a time already.")
        if self.mark and (syntax.is_query(self.mark) or syntax.first_word(self.mark) not in syntax.CHANGES - {"CALL"}):
            raise self.error("mark", "this must be an UPDATE, DELETE or INSERT.")
        if syntax.holds_several(self.mark) or (self.mark and syntax.gives_rows(self.mark)):
            raise self.error("mark", "this must be one statement, and return no rows.")
        if self.mark and "look_back" in self.declared.lines:
            raise self.error("look_back", 'only "cursor" looks back. With "mark", no row can be missed.')
        if self.batch is not None and not 1 <= self.batch <= 100_000:
            raise self.error("batch", "this must be from 1 to 100,000.")
        if not self.polling_period:
            raise self.error("polling_period", "this must be more than 0.")
