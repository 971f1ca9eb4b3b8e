"""`sidings groups`, for every engine that keeps groups."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import click

from sidings.api import AdminClient, Rejected

_endpoint = click.option("--endpoint", default="", metavar="NAME", help="Only this endpoint or service.")


@click.group(invoke_without_command=True)
@_endpoint
@click.option("--limit", type=click.IntRange(1, 10_000), default=100, show_default=True, help="Most per endpoint.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
@click.pass_context
def groups(context: click.Context, endpoint: str, limit: int, as_json: bool) -> None:
    """Show the open collections, sequences and aggregates, oldest first, and what each waits for.

    \b
      sidings groups
      sidings groups close 111
    """
    if context.invoked_subcommand:
        return
    client: AdminClient = context.obj
    answers = client.ask("administer", operation="groups", endpoint=endpoint, arguments={"limit": limit})
    rows = [{"endpoint": each["endpoint"]} | group for each in answers for group in each["result"]["groups"]]
    unseen = [] if endpoint else client.ask("groups_page", limit=0)["unseen"]
    empty = "No group is open in what runs." if unseen else "No group is open."
    client.show(rows if as_json else list(map(_for_table, rows)), as_json=as_json, empty=empty)
    if unseen:
        click.echo(f"The groups of {', '.join(unseen)} are not shown, since it does not run.", err=True)
    if more := sum(each["result"]["count"] for each in answers) - len(rows):
        click.echo(f"And {more:,} more. Raise --limit to see them.", err=True)


@groups.command()
@click.argument("group")
@_endpoint
@click.pass_context
def close(context: click.Context, group: str, endpoint: str) -> None:
    """Close a group now, with what it holds. If the output for that is not wired, it is held."""
    client: AdminClient = context.obj
    endpoint = endpoint or (context.parent.params["endpoint"] if context.parent else "")
    answers = client.ask("administer", operation="groups", endpoint=endpoint, arguments={"group": group})
    owners = [each["endpoint"] for each in answers if each["result"]["count"]]
    if len(owners) > 1:
        raise click.UsageError(f"{group!r} is open at {' and '.join(owners)}. Choose one with --endpoint.")
    for owner in owners:
        arguments = {"group": group}
        [answer] = client.ask("administer", operation="close_group", endpoint=endpoint or owner, arguments=arguments)
        if answer["result"]["closed"]:
            return click.echo(f"Closed {group!r} at {owner}: {answer['result']['outcome']}.")
    raise Rejected(f"No group {group!r} is open. `sidings groups` lists those that are.")


def _for_table(row: dict[str, Any]) -> dict[str, Any]:
    times = {name: datetime.fromisoformat(row[name]).astimezone() for name in ("opened", "due") if row[name]}
    shown = {name: value for name, value in row.items() if name not in ("version", "if_closed")}
    return shown | {name: f"{time:%Y-%m-%d %H:%M:%S}" for name, time in times.items()}
