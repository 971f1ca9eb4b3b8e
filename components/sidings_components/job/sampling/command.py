"""The command, which imports the rest only when it runs."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

import click

from sidings.api import DescriptorError
from sidings_components.job.options import options_for
from sidings_components.job.rules import Rules

# The settings that a sample may need before it can be read at all, and those that it may leave open.
_READING = (
    *("format", "sheet", "record", "width", "trailer", "encoding", "separator", "quote", "escape", "skip", "header"),
    *("null", "date_format", "date_order", "decimal_mark", "currency", "time_zone"),
)


@click.command("new flow")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE.yaml")
@click.option(
    "--from",
    "sample",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="SAMPLE",
    help="A real file, in any format that `sidings load` reads.",
)
@click.option(
    "--database",
    metavar="URL",
    envvar="SIDINGS_DATABASE",
    show_envvar=True,
    help="By default, a SQLite file named after the flow. A password is not written into the flow.",
)
@click.option("--table", metavar="NAME", help="By default, the flow's name. If it is missing, columns are proposed.")
def new_flow(file: Path, sample: Path, database: str | None, table: str | None, **options: Any) -> None:
    """Write a flow that watches the folder inbox, and loads files like the sample.

    What the sample shows is written down as settings, and what it cannot settle is said. Nothing is loaded.

    \b
      sidings new flow sales.yaml --from monday.csv
    """
    from sidings_components.job.sampling.flow_text import INBOX, database_setting, flow_text
    from sidings_components.job.sampling.proposal import propose
    from sidings_kit.databases.urls import database_url

    if file.suffix.lower() not in (".yaml", ".yml"):
        raise click.UsageError(f"The name of a file of flows ends in .yaml, as {file.stem}.yaml does.")
    if file.exists() or file.is_symlink():
        raise click.UsageError(f"{file} exists. Name a new file.")
    if not sample.is_file():
        raise click.UsageError(f"{sample} is not a regular file. Save it first: it is read more than once.")
    name = re.sub(r"^[\d-]+", "", re.sub(r"[^\w-]+", "-", file.stem))[:60] or "files"
    database = database or f"sqlite:///{name}.db"
    try:
        url = database_url(database, Path.cwd())
        said = {setting: value for setting, value in options.items() if value is not None}
        rules = Rules(table=table or name.replace("-", "_").lower(), **said)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--database") from None
    except DescriptorError as error:
        raise click.UsageError(error.problems[0].text) from None

    proposal = propose(sample, url, rules)
    text = flow_text(name, sample.name, database, proposal)
    Path(INBOX).mkdir(exist_ok=True)
    with file.open("x", encoding="utf-8") as written:
        written.write(text)
    made = ", which it will create" if proposal.rules.column else ""
    click.echo(f"Wrote {file}. It loads files from the folder {INBOX} into the table {rules.table}{made}.")
    for heading, lines in (("The sample could not settle", proposal.doubts), ("It would be refused", proposal.faults)):
        if lines:
            click.echo("\n  ".join([f"{heading}:", *lines]))
    secret = " --set-file DatabaseUrl=FILE" if database_setting(database) == "${DatabaseUrl}" else ""
    click.echo(f"Next: read it, copy files into {INBOX}, and run: sidings run {shlex.quote(str(file))}{secret}")


new_flow.params += [each for each in options_for(Rules, apart_from="table") if each.name in _READING]
