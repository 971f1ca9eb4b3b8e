"""`sidings load` and `sidings receipts-ddl`, which need no node, and `sidings start-afresh`."""

from __future__ import annotations

import gc
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sidings.api import AdminClient, DescriptorError, Outage, Rejected
from sidings_components.job.options import options_for
from sidings_components.job.rules import Rules

if TYPE_CHECKING:
    from sidings_components.job.loader import Loader
    from sidings_components.job.orders import Order, Outcome

_BAR_FROM_BYTES = 2**20


def _parts(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each for each in given):
        raise click.BadParameter("write it as NAME=VALUE.")
    return dict(each.partition("=")[::2] for each in given)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--database",
    required=True,
    metavar="URL",
    envvar="SIDINGS_DATABASE",
    show_envvar=True,
    help="Such as sqlite:///shop.db or postgresql://host/shop.",
)
@click.option("--dry-run", is_flag=True, help="Check everything, the table's constraints too, and keep nothing.")
@click.option("--again", is_flag=True, help="Load the file even if it repeats an earlier one, or seems cut short.")
@click.option("--only-new", is_flag=True, help="Of a file that has grown, load only the rows that are new.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome and the counts as JSON, for scripts.")
@click.option("--origin", default="local", show_default=True, help="Who sent the file. Repeats count per origin.")
@click.option(
    "--part",
    "parts",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parts,
    help="A part of the file's name, for statements and --replace-by.",
)
@click.option(
    "--rejects",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Load the good rows, and write the others to this new file.",
)
def load(
    file: Path,
    database: str,
    dry_run: bool,
    again: bool,
    only_new: bool,
    as_json: bool,
    origin: str,
    parts: dict[str, str],
    **options: Any,
) -> None:
    """Load one file into a table, or map it with statements, with no node.

    The file is loaded whole or not at all, and only once. Exits with 1 if it is refused or rows are rejected.
    """
    rules = _rules(options)
    if not file.is_file():
        raise click.UsageError(f"{file} is not a regular file. Save it first: a load reads it more than once.")
    if rules.rejects and rules.rejects.exists():
        raise click.UsageError(f"{rules.rejects} exists, and may hold rows. Give --rejects a new name.")
    before = file.stat()
    # The imports and the rows make many objects, and hardly any that need collecting.
    gc.set_threshold(50_000)
    # After each call to pyarrow, the thread that reads waits this long for the one that writes.
    sys.setswitchinterval(0.0002)
    # The hash is taken while the libraries are imported.
    digest = ThreadPoolExecutor(1).submit(_sha256, file)

    from sidings_components.job.loader import Loader
    from sidings_components.job.mapping.checks import check_sql
    from sidings_components.job.orders import Order, Outcome, summary
    from sidings_components.job.reports import refuse_report
    from sidings_components.job.tables import declared_table
    from sidings_kit.databases.connections import Database
    from sidings_kit.databases.urls import database_url
    from sidings_kit.records.file import InputFile

    try:
        url = database_url(database, Path.cwd())
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--database") from None
    with _as_wrong_usage():
        check_sql(rules, url.get_backend_name())
        if rules.column:
            declared_table(rules)

    name, size = click.format_filename(file.name), before.st_size
    hidden = size < _BAR_FROM_BYTES or not sys.stderr.isatty()
    try:
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
            raise Rejected(f"{url.database} does not exist. Create the database and its table first.")
        with click.progressbar(length=size, label=name, file=sys.stderr, hidden=hidden) as bar:
            watch = _watching(file, before, lambda offset: bar.update(max(0, offset - bar.pos)))
            source = InputFile(name, size, digest.result(), lambda: file.open("rb"), origin, watch)
            order = Order(os.urandom(12).hex(), source, rules, again, rules.rejects, dry_run, only_new, parts=parts)
            refuse_report(order)
            with closing(Database(url)) as target:
                outcome = _load_when_free(Loader(target), order)
    except (Rejected, Outage, OSError) as error:
        kind, reason = _failure(error)
        if as_json:
            _print_json(kind, name, Outcome(rules.target, 0), reason=reason, **getattr(error, "details", {}))
        raise click.ClickException(reason) from None
    for line in [*(flaw.describe(name) for flaw in outcome.flaws), *outcome.notices]:
        click.echo(line, err=True)
    if as_json:
        _print_json("partial" if outcome.rejected else "loaded", name, outcome, dry_run=dry_run)
    else:
        click.echo(summary(outcome, order))
    if outcome.rejected:
        sys.exit(1)


load.params += options_for(Rules, apart_from="rejects")


def _failure(error: Exception) -> tuple[str, str]:
    """The outcome's name, and the reason in the command's own words."""
    from sidings_components.job.history import Unconfirmed

    if not isinstance(error, Unconfirmed):
        return "refused" if isinstance(error, Rejected) else "failed", str(error)
    reason = f"{error.what} {error.remedy('add --again', 'add --only-new')}"
    return "refused" if error.concern.kind == "cut" else "duplicate", reason


def _print_json(kind: str, file: str, outcome: Outcome, **more: Any) -> None:
    counts = {
        name: int(getattr(outcome, name)) for name in ("lines", "header", "skipped", "loaded", "rejected", "replaced")
    }
    facts = {"encoding": outcome.encoding or None, "faults": [each._asdict() for each in outcome.flaws]}
    report = {"outcome": kind, "file": file, "table": outcome.table, **counts, **facts, "notices": outcome.notices}
    click.echo(json.dumps(report | {"statements": outcome.statements} | more, indent=2))


def _rules(options: dict[str, Any]) -> Rules:
    if not (options["table"] or options["statement"]):
        raise click.UsageError("Give --table, or --column and --statement for a mapping.")
    if options["table"] and options["column"]:
        raise click.UsageError("--column is for a mapping with no table. This command creates no table.")
    if options["key"] and options["mode"] != "upsert":
        raise click.UsageError("--key is for upserts, and rows would be added whatever their key. Add --mode upsert.")
    with _as_wrong_usage():
        rules = Rules(**{name: value for name, value in options.items() if value is not None})
        rules.check_together()
    return rules


@contextmanager
def _as_wrong_usage() -> Iterator[None]:
    try:
        yield
    except DescriptorError as error:
        raise click.UsageError(error.problems[0].text) from None


def _sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        # Large reads, because the thread waits for the interpreter after each.
        while block := stream.read(2**23):
            digest.update(block)
    return digest.hexdigest()


def _watching(file: Path, before: os.stat_result, show: Callable[[int], None]) -> Callable[[int], None]:
    """The receipt holds a hash that was taken first, so the file must stay as it was."""

    def on_progress(offset: int) -> None:
        now = file.stat()
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise Rejected(f"{file.name} changed while it was read. Nothing was loaded.")
        show(offset)

    return on_progress


def _load_when_free(loader: Loader, order: Order) -> Outcome:
    from sidings_kit.databases.errors import Busy

    while True:
        try:
            return loader.load(order)
        except Busy as busy:
            click.echo(f"Waiting for another transaction. {busy}", err=True)


@click.command("receipts-ddl")
@click.argument("database")
@click.option("--upgrade", is_flag=True, help="For a table that Sidings 0.1 made: add what is new.")
def receipts_ddl(database: str, upgrade: bool) -> None:
    """Print the SQL that creates the receipts' table.

    DATABASE is sqlite, postgresql, mysql, mariadb or a URL: nothing connects to it. An account that may not create
    tables needs this run once, and SELECT, INSERT and UPDATE on the table.
    """
    from sidings_kit.databases.receipts import ddl
    from sidings_kit.databases.urls import database_url

    try:
        url = database_url(database if ":" in database else f"{database}:///any", Path.cwd())
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="DATABASE") from None
    click.echo(ddl(url.get_dialect()(), as_upgrade=upgrade), nl=False)


@click.command("start-afresh")
@click.argument("service", default="")
@click.pass_obj
def start_afresh(client: AdminClient, service: str) -> None:
    """Create again a job's table that is gone for good.

    A job creates its table only the first time. Later, files wait while it is missing, since it may come back.
    """
    answers = client.ask("administer", operation="start_afresh", endpoint=service, arguments={})
    made = [f"Created {table} for {each['endpoint']}." for each in answers for table in each["result"]]
    click.echo("\n".join(made) or "No declared table is missing.")
