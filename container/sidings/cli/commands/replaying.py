import sys
import time
from collections.abc import Callable
from typing import Any

import click

from sidings.cli.client import Client
from sidings.cli.options import as_json
from sidings.cli.output import counted, local_time, print_json, print_table, print_text, say
from sidings.deployment.refusals import Refused

_REFUSALS_SHOWN = 20


def _choosing(command: Callable[..., None]) -> Callable[..., None]:
    day = click.option("--day", default="", metavar="YYYY-MM-DD", help="Only the files taken in on this business day.")
    origin = click.option("--origin", default="", help="Only those of this site or shop, and its subfolders.")
    return day(origin(click.option("--file", default="", metavar="NAME", help="Only those of this name.")(command)))


def _progress(text: str) -> None:
    """On a terminal it rewrites one line."""
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{text}", nl=False, err=True)
    elif text:
        say(text)


@click.command()
@click.argument("text")
@_choosing
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, show_default=True, help="Stop at so many.")
@as_json
@click.pass_obj
def find(client: Client, /, text: str, limit: int, as_json: bool, **chosen: str) -> None:
    """List the kept files and lines that hold some text.

    Case does not matter. The exit status is 1 if a file could not be searched.

    \b
      sidings find A-10442
      sidings find "Crème brûlée" --day 2026-12-14 --origin lyon
    """
    matches: list[dict[str, Any]] = []
    unsearched: list[dict[str, Any]] = []
    searched = after = 0
    while True:
        found = client.ask("find", text=text, after=after, limit=limit + 1 - len(matches), **chosen)
        matches, unsearched = matches + found["matches"], unsearched + found["unsearched"]
        searched, after = searched + found["searched"], found["after"]
        if len(matches) > limit or not found["left"]:
            break
        _progress(f"Searched {searched:,} of {counted(searched + found['left'], 'file')}: {len(matches):,} found.")
    _progress("")
    rows = [
        {"taken in": local_time(each["time"]), "origin": each["origin"]}
        | {"file": ", ".join(filter(None, [each["file"], each["part"]])), "line": each["line"], "text": each["text"]}
        for each in matches[:limit]
    ]
    nothing = f"It is not in the {counted(searched - len(unsearched), 'kept file')} searched."
    client.show(matches[:limit] if as_json else rows, as_json=as_json, empty=nothing)
    if len(matches) > limit:
        say(f"These are the first {limit:,}. Raise --limit to see more.")
    if unsearched:
        raise Refused(f"{_reasons(unsearched)}\n{counted(len(unsearched), 'file')} could not be searched.")


@click.command()
@_choosing
@click.option("--missing", is_flag=True, help="Only those whose receipt is gone, as after a restore.")
@click.option("--dry-run", is_flag=True, help="List what it would load, and change nothing.")
@as_json
@click.pass_obj
def replay(client: Client, /, missing: bool, dry_run: bool, as_json: bool, **chosen: str) -> None:
    """Load kept files again, under today's settings.

    They load in their first order, and their later versions follow. If any would double rows, none is replayed.
    It waits for a running node to finish, and the node goes on if it is interrupted.

    \b
      sidings replay --day 2026-12-15 --origin lyon --dry-run
      sidings replay --missing
    """
    found = client.ask("replay", missing=missing, dry_run=dry_run, **chosen)
    files = counted(len(found["files"]), "file")
    if as_json:
        print_json(found)
    if found["refused"]:
        raise Refused(f"{_reasons(found['refused'])}\nNothing {'would be' if dry_run else 'was'} replayed.")
    if found["files"] and not as_json:
        print_table(
            [
                {"taken in": local_time(each["time"])} | {name: each[name] for name in ("origin", "file", "why")}
                for each in found["files"]
            ]
        )
    tell = say if as_json else print_text
    if not found["files"]:
        tell("No kept file has lost its receipt." if missing else "There is nothing to replay.")
    elif dry_run:
        tell(f"{files} would be replayed, in this order.")
    elif not client.is_running:
        tell(f"{files} will be replayed. The node is not running: start it with `sidings run`.")
    else:
        _wait(client)
        tell(f"Replayed {files}.")


def _reasons(files: list[dict[str, Any]]) -> str:
    lines = [f"{each['file']} from {each['origin']}: {each['why']}" for each in files[:_REFUSALS_SHOWN]]
    return "\n".join(lines + [f"… and {len(files) - len(lines):,} more."] * (len(files) > len(lines)))


def _wait(client: Client) -> None:
    """Raises `Refused` if it cannot finish now."""
    pause, shown_at = 0.05, time.monotonic()
    while (left := client.ask("replays"))["waiting"] and not left["stalls"]:
        time.sleep(pause := min(2 * pause, 1))
        if time.monotonic() > shown_at + 2:
            _progress(f"{counted(left['waiting'], 'step')} to go.")
            shown_at = time.monotonic()
    _progress("")
    if left["waiting"]:
        raise Refused(f"The replay waits, and will go on by itself. {' '.join(left['stalls'])}")
    if left["held"]:
        behind = " Until then, later versions wait, and the table may hold an earlier one." if left["blocked"] else ""
        raise Refused(f"{left['held']:,} held. See why with `sidings failed`, and retry or discard each.{behind}")


COMMANDS = [find, replay]
