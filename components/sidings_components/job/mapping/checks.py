"""What a mapping needs of its own SQL, of the file's name and of the tables that it writes to."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from sidings.api import Rejected, suggestion
from sidings_components.job.mapping.statements import Sql, parsed
from sidings_components.job.orders import Order
from sidings_components.job.rules import Rules
from sidings_components.job.tables import NoTable, find_table
from sidings_kit.databases.connections import Database

_DIALECTS = ("sqlite", "postgresql", "mysql")


def statements_of(rules: Rules, dialect: str) -> list[Sql]:
    return [parsed(each, dialect) for each in rules.statement]


def conditions_of(rules: Rules, dialect: str) -> list[Sql]:
    return [parsed(each.where, dialect) for each in rules.reject]


def check_sql(rules: Rules, dialect: str) -> None:
    """Raises `DescriptorError`."""
    if rules.is_mapped and dialect not in _DIALECTS:
        raise rules.error("statement", f"a mapping runs on SQLite, PostgreSQL, MySQL and MariaDB, not on {dialect}.")
    for number, statement in enumerate(statements_of(rules, dialect), 1):
        try:
            statement.check_as_statement()
        except ValueError as error:
            raise rules.error("statement", f"statement {number}: {error}") from None
    for rule, condition in zip(rules.reject, conditions_of(rules, dialect), strict=True):
        try:
            condition.check_as_condition()
        except ValueError as error:
            raise rule.error("where", f'the rule "{rule.because}": {error}') from None


def parts_in_use(order: Order, dialect: str) -> list[tuple[str, str]]:
    """The parts of the file's name that reach the database or say what is replaced. Raises `Rejected` if one lacks.

    Only these tell two files apart. Any other, such as the time of an export, would hide a repeat.
    """
    rules, values = order.rules, order.parameters
    used = {*rules.replace_by, *_parameters(statements_of(rules, dialect))}
    for name in sorted({*used, *_parameters(conditions_of(rules, dialect))} - values.keys()):
        raise Rejected(
            f'The job needs the part "{name}" of the name of {order.file.name}, and was not given it.'
            f"{suggestion(name, values)} Put {{{name}}} in the folder's filename or, for `sidings load`, "
            f"add --part {name}=VALUE."
        )
    return [(name, values[name]) for name in sorted(used) if name in order.parts]


def _parameters(sql: Iterable[Sql]) -> list[str]:
    return [name for each in sql for name in each.parameters]


def check_written_tables(database: Database, rules: Rules) -> None:
    """Raises `Rejected` for one that cannot roll back, or that a crash would empty."""
    dialect = database.engine.dialect.name
    written = {name for each in statements_of(rules, dialect) for name in each.changes}
    for name in sorted(written) if dialect != "sqlite" else ():
        # The database says best what is wrong with a name that it does not know.
        with suppress(NoTable):
            if name.lower() != "incoming":
                find_table(database, Rules(table=name))
