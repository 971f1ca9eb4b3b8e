from collections import Counter
from typing import Any

import click

from sidings.cli.client import Client
from sidings.cli.options import as_json
from sidings.cli.output import counted, local_time, print_json, print_table, print_text, say
from sidings.deployment.refusals import Refused

_FINISHED = ("loaded", "sent")


def _file_rows(site: dict[str, Any]) -> list[dict[str, Any]]:
    absent = {"site": site["site"], "state": "absent", "file": None, "taken in": None, "summary": site["note"]}
    rows = [
        absent
        | {"state": each["state"], "file": each["name"], "taken in": local_time(each["time"])}
        | {"summary": each["summary"]}
        for each in site["files"]
    ]
    return rows or [absent]


@click.command()
@click.option("--day", default="", metavar="YYYY-MM-DD", help="The business day. The default is the current one.")
@click.option("--sites", multiple=True, metavar="NAME,…", help="The sites that should send. [SIDINGS_EXPECTED_SITES]")
@click.option("--cut-off", default="", metavar="HH:MM", help="When a business day ends. [SIDINGS_CUT_OFF; midnight]")
@click.option("--missing", is_flag=True, help="Leave out the sites whose files are all loaded.")
@as_json
@click.pass_obj
def files(client: Client, day: str, sites: tuple[str, ...], cut_off: str, missing: bool, as_json: bool) -> None:
    """Show whose files of the day are loaded, held, waiting, missing or absent.

    The exit status is 0 only if every site's files are loaded, or sent on over the link. Unless told otherwise, it
    expects each site that has reported or sent before.

    \b
      sidings files --cut-off 04:00 --missing
      sidings files --day 2026-12-14 --sites lyon,nice,paris
    """
    found = client.ask("files", day=day, sites=sites or None, cut_off=cut_off)
    states = Counter(each["state"] for each in found["sites"])
    shown = [each for each in found["sites"] if not missing or each["state"] not in _FINISHED]
    if as_json:
        print_json(found | {"sites": shown})
    if not states:
        raise Refused(f"No file came on {found['day']}, and no site is known. Name those you expect with --sites.")
    if not as_json:
        if shown:
            print_table([row for site in shown for row in _file_rows(site)])
            print_text()
        counts = [
            f"{states[state]:,} {state}"
            for state in (*_FINISHED, "held", "missing", "waiting", "absent")
            if states[state]
        ]
        print_text(f"{found['day']}: {counted(states.total(), 'site')}, {', '.join(counts)}.")
    for reason in found["unchecked"]:
        say(f"The receipts could not be checked, so a file that shows as loaded may be missing. {reason}")
    if states.keys() - _FINISHED or found["unchecked"]:
        raise SystemExit(1)


@click.group()
def site() -> None:
    """Set up a site on the link, or forget one."""


@site.command()
@click.argument("name")
@click.option("--broker", default="", metavar="URL", help="The broker as the site reaches it. [SIDINGS_LINK]")
@as_json
@click.pass_obj
def add(client: Client, name: str, broker: str, as_json: bool) -> None:
    """Print a site's sidings.toml, and the commands that give it a user of its own at the broker.

    With that user it can send, and can neither read nor pose as another site. Each run makes up a new password.

    \b
      (umask 077; sidings site add lyon --broker amqps://broker.example.com/shops > lyon.toml)
    """
    made = client.ask("site_add", name=name, broker=broker or ("" if client.is_remote else client.configuration.link))
    if as_json:
        return print_json(made)
    print_text(f"# On the broker, run these. The first asks for the password, which is {made['password']}")
    for command in made["commands"]:
        print_text(f"#   {command}")
    print_text(f"\n# At {name}, keep this as sidings.toml in the node's home, readable by its owner alone.")
    print_text(made["toml"].rstrip())
    for note in made["notes"]:
        say(note)
    return None


@site.command()
@click.argument("name")
@click.pass_obj
def remove(client: Client, name: str) -> None:
    """Forget a site that has closed for good, and the parts of any file that it never finished sending."""
    for subject in client.ask("site_remove", name=name)["unfinished"]:
        say(f"Dropped the first parts of {subject or 'a message'}.")
    say(f"Forgot {name}. If it had a user of its own, delete that at the broker.")


COMMANDS = [files, site]
