import click

from sidings.admin.roles import Role
from sidings.cli.client import Client
from sidings.cli.options import as_json
from sidings.cli.output import local_time, print_text, say


@click.group()
def user() -> None:
    """Add, list or remove those who may use the console, the API and a remote command line."""


@user.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice([each.value for each in Role]), help="What the user may do.")
@click.pass_obj
def add(client: Client, name: str, role: str) -> None:
    """Add a user, and print their token. It is shown only this once.

    A viewer looks. An operator also retries, corrects, discards and pauses. An admin also deploys, and manages users.
    The role metrics reads only /metrics.

    \b
      (umask 077; sidings user add ana --role operator > ana.token)
    """
    added = client.creating().ask("user_add", name=name, role=role)
    print_text(added["token"])
    say(f"Added {added['name']}, with the role {role}. The token cannot be shown again.")


@user.command("list")
@as_json
@click.pass_obj
def list_(client: Client, as_json: bool) -> None:
    """List the users and their roles."""
    found = client.ask("users")
    rows = [{"name": each["name"], "role": each["role"], "added": local_time(each["added_at"])} for each in found]
    client.show(found if as_json else rows, as_json=as_json, empty="There are no users. Add one with: sidings user add")


@user.command()
@click.argument("name")
@click.pass_obj
def remove(client: Client, name: str) -> None:
    """Remove a user. Their token and their sessions end at once, on every node of the store."""
    client.ask("user_remove", name=name)
    say(f"Removed {name}.")


@click.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--limit", type=click.IntRange(1, 2**31 - 1), help="Show the latest so many. [100; all with --json]")
@click.option("--changes", is_flag=True, help="Show the lines that each correction changed.")
@as_json
@click.pass_obj
def audit(client: Client, words: tuple[str, ...], limit: int | None, changes: bool, as_json: bool) -> None:
    """Show who changed what, and when.

    \b
      sidings audit discard lyon-2026-12-14.csv
      sidings audit ana --changes
    """
    limit = limit or (None if as_json else 100)
    found = client.ask("audit", search=" ".join(words), limit=limit and limit + 1)
    entries = found[-limit:] if limit else found
    rows = [
        {"time": local_time(each["time"])} | {name: each[name] for name in ("user", "action", "about", "summary")}
        for each in entries
    ]
    client.show(entries if as_json else rows, as_json=as_json, empty="The audit trail has no such entry.")
    for each in entries if changes and not as_json else ():
        if each["changes"]:
            print_text(f"\nChanged by {each['user']} at {local_time(each['time'])}: {each['changes']}")
    if len(found) > len(entries):
        say(f"These are the latest {limit:,}. Raise --limit to see earlier ones.")


COMMANDS = [user, audit]
