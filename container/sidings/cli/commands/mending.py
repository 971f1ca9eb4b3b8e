import base64
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sidings.cli.client import Client
from sidings.cli.messages import read_content, save_attachments, unused_name
from sidings.cli.options import EXISTING_FILE, as_json
from sidings.cli.output import counted, local_time, print_json, print_text, say

_WHERE = click.option(
    "--where", default="", metavar="SELECTOR", help="Only those that match, as in \"origin = 'lyon'\"."
)
_SHOWN_LINES = 3
_SHOWN_BYTES = 4000


def _choosing(command: Callable[..., None]) -> Callable[..., None]:
    everything = click.option("--all", "everything", is_flag=True, help="Every held exchange.")
    return click.argument("ids", nargs=-1, metavar="[ID]...")(everything(_WHERE(command)))


@click.command()
@_WHERE
@as_json
@click.pass_obj
def failed(client: Client, where: str, as_json: bool) -> None:
    """List the held exchanges, with the reason for each.

    A selector can use id, reason, endpoint, operation, origin, file, attempts and the message's properties.

    \b
      sidings failed --where "file LIKE 'lyon-%'"
    """
    found = client.ask("failed", where=where)
    if as_json:
        return print_json(found)
    for held in found:
        print_text(f"{held['id']}  {local_time(held['held_at'])}  {held['endpoint']}  {held['file'] or ''}".rstrip())
        lines = held["reason"].partition("\nTraceback (most")[0].splitlines()
        more = (
            [f"… and {counted(len(lines) - _SHOWN_LINES, 'more line')}"]
            if len(lines) > _SHOWN_LINES + 1
            else lines[_SHOWN_LINES:]
        )
        for line in lines[:_SHOWN_LINES] + more:
            print_text(f"    {line}")
        if held["blocks_later"]:
            print_text("    Later messages with its order key wait behind it.")
    return say("Next: sidings show ID, sidings retry ID or sidings discard ID." if found else "Nothing is held.")


@click.command()
@click.argument("id")
@click.option(
    "--save", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Write it to files there."
)
@as_json
@click.pass_obj
def show(client: Client, id: str, save: Path | None, as_json: bool) -> None:
    """Show a held exchange in full, or save its content and attachments.

    \b
      sidings show 3f9a1c --save fix
      sidings retry 3f9a1c --attach fix/lyon-2026-12-14.csv
    """
    held = client.ask("show", id=id)
    message = held["message"]
    content = base64.b64decode(message["content"])
    if save:
        saved = save_attachments(client, message, save)
        suffix = mimetypes.guess_extension(
            message["media_type"].partition(";")[0].replace("application/xml", "text/xml")
        )
        (file := unused_name(save, f"content{suffix or '.bin'}")).write_bytes(content)
        return print_text("\n".join(map(str, [file, *saved])))
    if as_json:
        return print_json(held)
    facts: dict[str, Any] = {name: held[name] for name in ("id", "endpoint", "operation", "origin", "flow", "attempts")}
    facts |= {"held": local_time(held["held_at"]), **message["environment"], **message["properties"]}
    facts |= {f"attachment {each['name']}": counted(each["size"], "byte") for each in message["attachments"]}
    print_text("\n".join(f"{name}: {value}" for name, value in facts.items() if value != ""))
    print_text(f"\n{held['reason']}\n\n{content[:_SHOWN_BYTES].decode(errors='backslashreplace')}")
    return say("… Use --save for the rest.") if len(content) > _SHOWN_BYTES else None


@click.command()
@_choosing
@click.option("--content", type=click.File("rb"), help="Corrected content, in place of the message's.")
@click.option("--attach", type=EXISTING_FILE, help="A corrected file, in place of the message's attachment.")
@click.option("--only-new", is_flag=True, help="Of a file that has grown, load only the rows that are new.")
@click.pass_obj
def retry(
    client: Client,
    ids: tuple[str, ...],
    everything: bool,
    where: str,
    content: Any,
    attach: Path | None,
    only_new: bool,
) -> None:
    """Let held exchanges go again, as they are or corrected.

    The start of an id is enough. A duplicate file is loaded only by a retry that names its id.

    \b
      sidings retry --all
      sidings retry 3f9a1c --attach corrected.csv
      sidings retry 3f9a1c --only-new
    """
    corrections = {
        "content": read_content(content) if content else None,
        "attachment": attach and client.upload(attach),
    }
    result = client.ask("retry", ids=ids, all=everything, where=where, only_new=only_new, **corrections)
    for each in result["skipped"]:
        print_text(f"Skipped {each['id']}: {each['why']}.")
    later = (
        "" if client.is_running or not result["retried"] else " The node is not running: start it with `sidings run`."
    )
    print_text(f"Retried {counted(len(result['retried']), 'exchange')}.{later}")
    raise SystemExit(1 if ids and result["skipped"] else 0)


@click.command()
@_choosing
@click.option("--waiting-for", metavar="SERVICE", help="Instead, what waits for a service that nothing provides.")
@click.pass_obj
def discard(client: Client, ids: tuple[str, ...], everything: bool, where: str, waiting_for: str | None) -> None:
    """Delete held exchanges for good."""
    if waiting_for and (ids or everything or where):
        raise click.UsageError("--waiting-for goes alone.")
    if waiting_for:
        result = client.ask("discard_waiting", target=waiting_for)
    else:
        result = client.ask("discard", ids=ids, all=everything, where=where)
    print_text(f"Discarded {counted(len(result['discarded']), 'exchange')}.")


COMMANDS = [failed, show, retry, discard]
