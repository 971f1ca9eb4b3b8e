"""`sidings load` and `sidings receipts-ddl`, which need no node, and `sidings start-afresh`."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sidings.api import AdminClient, DescriptorError, Outage, Rejected
from sidings_components.job.rules import Rules
from sidings_kit.records.rules import Empty, Fill, Rename

if TYPE_CHECKING:
    from sidings_components.job.loader import Loader
    from sidings_components.job.orders import Order, Outcome

_BAR_FROM_BYTES = 2**20
_SOURCES = ("file-name", "origin", "receipt")


def _pairs(_context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    if not all("=" in each for each in given):
        raise click.BadParameter(f"write it as {parameter.metavar}.")
    # The side that is the user's own text may hold an = too.
    split = str.partition if parameter.name == "empty" else str.rpartition
    return [split(each, "=")[::2] for each in given]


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
@click.option("--table", required=True, metavar="NAME", help="An existing table, as NAME or SCHEMA.NAME.")
@click.option("--dry-run", is_flag=True, help="Check everything, the table's constraints too, and keep nothing.")
@click.option("--again", is_flag=True, help="Load the file even if it repeats an earlier one, or seems cut short.")
@click.option("--only-new", is_flag=True, help="Of a file that has grown, load only the rows that are new.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome and the counts as JSON, for scripts.")
@click.option("--origin", default="local", show_default=True, help="Who sent the file. Repeats count per origin.")
@click.option("--mode", type=click.Choice(["insert", "upsert", "replace"]), help="What to do with earlier rows.")
@click.option("--key", multiple=True, metavar="COLUMN", help="For upsert, if not the primary key.")
@click.option(
    "--rejects",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Load the good rows, and write the others to this new file.",
)
@click.option("--format", metavar="NAME", help="By default the file's content or name gives it.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook.")
@click.option("--record", metavar="PATH", help="Where the records are in JSON or XML, such as data/orders.")
@click.option("--width", multiple=True, type=int, metavar="CHARACTERS", help="For fixed width: each field's in turn.")
@click.option("--trailer", metavar="LINE", help="The last line, such as TRAILER,{rows},{sum:amount}.")
@click.option("--unpacked-limit", type=int, metavar="BYTES", help="The most that a packed file may unpack to.")
@click.option("--date-order", type=click.Choice(["DMY", "MDY", "YMD"]), help="How to read 03/04/2026.")
@click.option("--date-format", multiple=True, metavar="CODES", help="For another spelling, such as %d%m%Y.")
@click.option("--decimal-mark", type=click.Choice(["point", "comma"]), help="How to read 1,234 and 1.234.")
@click.option("--currency", multiple=True, metavar="SIGN", help="A sign or code that amounts may carry.")
@click.option("--time-zone", metavar="ZONE", help="Where a time has an offset and its column none, or the reverse.")
@click.option("--encoding", metavar="NAME", help="Needed if not UTF-8, UTF-16 or Windows-1252.")
@click.option("--separator", metavar="TEXT", help="By default the header gives it.")
@click.option("--quote", metavar="CHARACTER", help='The quote character, or none. By default ".')
@click.option("--escape", metavar="CHARACTER", help="A character that escapes the next.")
@click.option("--skip", multiple=True, metavar="REGEX", help="Lines in which this is found are not rows.")
@click.option("--short-rows", is_flag=True, help="A row that ends early has empty cells for the rest.")
@click.option("--null", multiple=True, metavar="TEXT", help="A cell that is written exactly so is NULL.")
@click.option("--empty", multiple=True, metavar="COLUMN=VALUE", callback=_pairs, help="What an empty cell loads as.")
@click.option("--as-written", multiple=True, metavar="COLUMN", help="Take even 5.01235E+12, \\N or Total as text.")
@click.option("--allow-empty", is_flag=True, help="Take a file of no bytes as a file of no rows.")
@click.option("--allow-no-line-end", is_flag=True, help="Never take a missing line end as a sign of a cut file.")
@click.option("--allow-skipped-rows", is_flag=True, help="Let the table's triggers drop rows.")
@click.option("--allow-repeats", is_flag=True, help="Never compare the file's rows with those of earlier files.")
@click.option("--no-header", is_flag=True, help="No line names the columns.")
@click.option("--field", multiple=True, metavar="NAME", help="With --no-header: each field's name in turn.")
@click.option(
    "--rename",
    multiple=True,
    metavar="HEADER=COLUMN",
    callback=_pairs,
    help="Map a header, or a place such as #4, to a column.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="NAME",
    help="A column to leave out: a name, #4, or * for all that the table lacks.",
)
@click.option(
    "--fill",
    multiple=True,
    metavar="COLUMN=SOURCE",
    callback=_pairs,
    help="Fill a column from file-name, origin or receipt.",
)
@click.option("--field-limit", type=int, metavar="CHARACTERS", help="The longest field.")
@click.option("--row-limit", type=int, metavar="BYTES", help="The longest row.")
def load(
    file: Path, database: str, dry_run: bool, again: bool, only_new: bool, as_json: bool, origin: str, **options: Any
) -> None:
    """Load one file into a table, with no node.

    The file is loaded whole or not at all, and only once. Exits with 1 if it is refused or rows are rejected.
    """
    rules = _rules(options)
    if not file.is_file():
        raise click.UsageError(f"{file} is not a regular file. Save it first: a load reads it more than once.")
    if rules.rejects and rules.rejects.exists():
        raise click.UsageError(f"{rules.rejects} exists, and may hold rows. Give --rejects a new name.")
    before = file.stat()
    # The hash is taken while the libraries are imported.
    digest = ThreadPoolExecutor(1).submit(_sha256, file)

    from sidings_components.job.loader import Loader
    from sidings_components.job.orders import Order, Outcome, summary
    from sidings_kit.databases.connections import Database
    from sidings_kit.databases.urls import database_url
    from sidings_kit.records.file import InputFile

    try:
        url = database_url(database, Path.cwd())
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--database") from None

    name, size = click.format_filename(file.name), before.st_size
    hidden = size < _BAR_FROM_BYTES or not sys.stderr.isatty()
    try:
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
            raise Rejected(f"{url.database} does not exist. Create the database and its table first.")
        with click.progressbar(length=size, label=name, file=sys.stderr, hidden=hidden) as bar:
            watch = _watching(file, before, lambda offset: bar.update(max(0, offset - bar.pos)))
            source = InputFile(name, size, digest.result(), lambda: file.open("rb"), origin, watch)
            order = Order(os.urandom(12).hex(), source, rules, again, rules.rejects, dry_run, only_new)
            with closing(Database(url)) as target:
                outcome = _load_when_free(Loader(target), order)
    except (Rejected, Outage, OSError) as error:
        kind, reason = _failure(error)
        if as_json:
            _print_json(kind, name, Outcome(rules.table or "", 0), reason=reason, **getattr(error, "details", {}))
        raise click.ClickException(reason) from None
    for line in [*(flaw.describe(name) for flaw in outcome.flaws), *outcome.notices]:
        click.echo(line, err=True)
    if as_json:
        _print_json("partial" if outcome.rejected else "loaded", name, outcome, dry_run=dry_run)
    else:
        click.echo(summary(outcome, order))
    if outcome.rejected:
        sys.exit(1)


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
    click.echo(json.dumps(report | more, indent=2))


def _rules(options: dict[str, Any]) -> Rules:
    if not all(source in _SOURCES for _, source in options["fill"]):
        raise click.BadParameter(f"the source must be one of: {', '.join(_SOURCES)}.", param_hint="--fill")
    if options["key"] and options["mode"] != "upsert":
        raise click.UsageError("--key is for upserts, and rows would be added whatever their key. Add --mode upsert.")
    options["header"] = not options.pop("no_header")
    options["rename"] = tuple(Rename(from_=header, to=column) for header, column in options["rename"])
    options["empty"] = tuple(Empty(column=column, value=value) for column, value in options["empty"])
    options["fill"] = tuple(Fill(column=column, from_=source) for column, source in options["fill"])
    try:
        rules = Rules(**options)
        rules.check_together()
    except DescriptorError as error:
        raise click.UsageError(error.problems[0].text) from None
    return rules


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
